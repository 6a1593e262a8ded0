"""The students of `export` beside their teacher, spaCy and transformers: `python experiments/speed/small.py -h`.

Each part adds rows to `small.jsonl`. Times are the CPU time of a process with one thread.
"""

import argparse
import json
import logging
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from statistics import median
from typing import Any

os.environ["OMP_NUM_THREADS"] = "1"


import weaktag
from weaktag.commands.distillation import Distillation
from weaktag.datasets.benchmarks import load
from weaktag.datasets.corpus import Corpus, Sentences
from weaktag.datasets.spans import Span
from weaktag.evaluation.scores import calibration_error, judged, score
from weaktag.models.distillation import SMALL, TINY
from weaktag.models.exports import onnx
from weaktag.models.loading import ExportedTagger
from weaktag.models.tagger import Tagger

RESULTS = Path(__file__).with_suffix(".jsonl")
CORPORA = ("wikigold", "conll03-kb", "bc5cdr")
_TIMED_WORDS = 20_000
_ROUNDS = 3
Rows = Iterator[dict[str, Any]]


def run_of(corpus: str, work: Path) -> Path:
    """The default `auto`."""
    if not (folder := work / f"{corpus}-run").exists():
        dictionary = corpus if corpus == "bc5cdr" else None
        weaktag.train(corpus, folder, dictionary=dictionary, test="none", runner="local")
    return folder


def run_in(precision: Any, corpus: str, options: argparse.Namespace) -> Tagger:
    tagger = Tagger.load(run_of(corpus, options.work) / "model", "cpu")
    for network in tagger.networks:
        network.precision = precision
    return tagger


def quantised(tagger: Tagger, text: Sentences, work: Path) -> ExportedTagger:
    with tempfile.TemporaryDirectory(dir=work) as folder:
        onnx.write(tagger, Path(folder), int8_on=text)
        return ExportedTagger(Path(folder))


def export_of(corpus: str, work: Path, kind: str) -> Path:
    """`kind` is `small`, `tiny` or `huggingface`."""
    folder, format = work / f"{corpus}-{kind}", "huggingface" if kind == "huggingface" else "onnx"
    if not (folder / format).exists():
        weaktag.export(run_of(corpus, work), folder, format=format, small=kind == "small", tiny=kind == "tiny")
    return folder / format


def spacy_of(corpus: str, work: Path) -> Path:
    """Trained on the run's weak labels, and on its clean sentences as often as weaktag's student sees them."""
    from small_baselines import train_spacy

    if not (folder := work / f"{corpus}-spacy").exists():
        from weaktag.options import DataOptions
        from weaktag.sources.preparation import prepare

        sources = DataOptions.of(corpus, dictionary=corpus if corpus == "bc5cdr" else None, test="none")
        data = prepare(sources, 0)
        assert data.dev is not None
        train_spacy([data.train, *[data.dev] * round(0.1 * len(data.train) / len(data.dev))], folder, seed=0)
    return folder


def sample(reference: str, words: int) -> Corpus:
    records = list(load(reference).records())
    count = round(len(records) * min(1, words / sum(len(record.words) for record in records)))
    return Corpus.of(random.Random(0).sample(records, count), complete=True)


def measured(gold: Corpus, found: list[Span]) -> dict[str, float]:
    row = {"f1": round(100 * score(gold, found)["strict"]["f1"], 2)}
    if found and found[0].score is not None:
        row["calibration_error"] = round(calibration_error(*judged(gold, found)), 3)
    return row


def megabytes(folder: Path) -> float:
    return round(sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6, 1)


def choose(corpus: str, options: argparse.Namespace) -> Rows:
    """Validation F1 of each `--student`, such as `small:layers=0.25` or `tiny:units=256,epochs=2`."""
    run, gold = run_of(corpus, options.work), sample(f"{corpus}:holdout", options.words)
    teacher, text = Tagger.load(run / "model"), load(f"{corpus}:text").sentences
    yield {"model": "run", **measured(gold, teacher.entities(gold.sentences, cache=True))}
    for given in options.student:
        name, _, pairs = given.partition(":")
        changes = {key: json.loads(value) for key, value in (pair.split("=") for pair in pairs.split(",") if pair)}
        student, began = replace({"small": SMALL, "tiny": TINY}[name], **changes), time.process_time()
        tagger = Distillation(run / "model", teacher, student, [text]).train(bio=False)
        row = {"model": name, "student": asdict(student), "seconds": round(time.process_time() - began)}
        row |= measured(gold, tagger.entities(gold.sentences))
        if options.int8:
            row["int8"] = measured(gold, quantised(tagger, text, options.work).entities(gold.sentences))
        yield row


def test(corpus: str, options: argparse.Namespace) -> Rows:
    """Test F1 of each `--model`, on the corpus's own words. The pipeline splits the text itself."""
    from small_baselines import pipeline_entities, spacy_entities

    gold = load(f"{corpus}:test")
    for model in options.model:
        if model == "run":
            folder = run_of(corpus, options.work) / "model"
            found = Tagger.load(folder).entities(gold.sentences, cache=True)
        elif model == "spacy":
            found = spacy_entities(folder := spacy_of(corpus, options.work), gold.sentences)
        elif model == "huggingface":
            found = pipeline_entities(folder := export_of(corpus, options.work, model), gold)
        else:
            found = weaktag.load(folder := export_of(corpus, options.work, model)).entities(gold.sentences)
        row = {"model": model, **measured(gold, found), "megabytes": megabytes(folder)}
        if (folder / "student.json").exists():
            row["agreement"] = round(100 * json.loads((folder / "student.json").read_bytes())["agreement"], 1)
        yield row


def speed(corpus: str, options: argparse.Namespace) -> Rows:
    """From raw text to spans. The models take turns, and each starts a round with nothing remembered of the text."""
    from small_baselines import pipeline_tagger, spacy_tagger

    loaders: dict[str, Callable[[], Callable[[list[str]], Any]]] = {
        "run": lambda: run_in("float32", corpus, options).tag,
        "run, bfloat16": lambda: run_in("bfloat16", corpus, options).tag,
        "run, int8": lambda: run_in("int8", corpus, options).tag,
        "small": lambda: weaktag.load(export_of(corpus, options.work, "small")).tag,
        "tiny": lambda: weaktag.load(export_of(corpus, options.work, "tiny")).tag,
        "spacy": lambda: spacy_tagger(spacy_of(corpus, options.work)),
        "huggingface": lambda: pipeline_tagger(export_of(corpus, options.work, "huggingface")),
    }
    records = list(sample(f"{corpus}:text", 3 * _TIMED_WORDS).records())
    texts, counts = [record.text for record in records], [len(record.words) for record in records]
    speeds: dict[str, list[float]] = {name: [] for name in loaders if name.split(",")[0] in options.model}
    taggers = {name: loaders[name]() for name in speeds}
    for tag in taggers.values():
        tag(texts[:8])
    share = len(texts) // _ROUNDS
    for first in range(0, share * _ROUNDS, share):
        for name, tag in taggers.items():
            # The slow ones get a tenth of the round's text.
            last = first + (share if name in ("small", "tiny", "spacy") else share // 10)
            began = time.process_time()
            tag(texts[first:last])
            speeds[name].append(sum(counts[first:last]) / (time.process_time() - began))
    for name, each in speeds.items():
        yield {"model": name, "words_per_second": round(median(each)), "rounds": [round(one) for one in each]}


def features(corpus: str, options: argparse.Namespace) -> Rows:
    """The run's heads on validation text, with the frozen encoder in each `--precision`."""
    gold = sample(f"{corpus}:holdout", options.words)
    for name in options.precision:
        tagger = run_in(name, corpus, options)
        tagger.tag("The first text also prepares the encoder.")
        began = time.process_time()
        found = tagger.entities(gold.sentences)
        speed = round(gold.sentences.word_count / (time.process_time() - began))
        row = {"precision": name, "words": gold.sentences.word_count, "words_per_second": speed}
        yield row | measured(gold, found) | {"instructions": os.environ.get("ONEDNN_MAX_CPU_ISA", "all")}


def main() -> None:
    parts = {part.__name__: part for part in (choose, test, speed, features)}
    about = "\n".join(f"{name}: {part.__doc__}" for name, part in parts.items())
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--corpus", nargs="+", default=CORPORA)
    parser.add_argument("--model", nargs="+", default=["run", "small", "tiny", "spacy", "huggingface"])
    parser.add_argument("--student", nargs="+", default=["small", "tiny"])
    parser.add_argument("--precision", nargs="+", default=["float32", "bfloat16", "int8"])
    parser.add_argument("--words", type=int, default=25_000, help="of validation text, at most")
    parser.add_argument("--int8", action="store_true", help="choose also scores the quantised export")
    parser.add_argument("--work", type=Path, default=Path("runs/small"), help="keeps the runs and exports")
    parser.add_argument("-o", "--output", type=Path, default=RESULTS)
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("weaktag").setLevel(logging.INFO)
    for corpus in options.corpus:
        for row in parts[options.part](corpus, options):
            line = json.dumps({"part": options.part, "corpus": corpus, **row})
            print(line, flush=True)
            with options.output.open("a", encoding="utf-8") as file:
                print(line, file=file)


if __name__ == "__main__":
    main()
