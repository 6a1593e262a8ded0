"""For docs/results.md: how well several sources combine, what a tagger makes of them, and how long it takes.

python experiments/sources.py labels conll03-ds bc5cdr-ds --skweak
python experiments/sources.py train bc5cdr-ds estimate vote dictionary --seeds 0 1 --layers all
python experiments/sources.py report
python experiments/sources.py speed --files
"""

import argparse
import json
import platform
import random
import resource
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from weaktag.datasets import benchmarks
from weaktag.datasets.corpus import Corpus, attach
from weaktag.datasets.files import write_records
from weaktag.datasets.spans import Span
from weaktag.evaluation.scores import score
from weaktag.options import NONE, DataOptions, SourceOptions
from weaktag.sources.catalogue import SourceSet
from weaktag.sources.combining import combine, describe
from weaktag.sources.labelling import run_source
from weaktag.sources.preparation import Data, prepare
from weaktag.sources.source import Labelling, Text
from weaktag.sources.tagging import tag_with_sources

RESULTS = Path(__file__).parent / "results" / "sources.jsonl"
METHODS = ("estimate", "vote", "union")
ADDED = ("random", "twice")


@cache
def gold_of(name: str, split: str) -> Corpus:
    return benchmarks.load(f"{name}:{split}").for_scoring()


@cache
def labellings_of(name: str, split: str) -> tuple[Corpus, Text, list[Labelling]]:
    gold = gold_of(name, split)
    text, sources = Text(record.without_labels() for record in gold.records()), SourceSet(SourceOptions.of(labels=name))
    for named in sources:
        named.source.prepare({"input": text.records})
    return gold, text, [replace(run_source(named, text), name=named.name.partition(":")[2]) for named in sources]


def random_source(text: Text, types: Sequence[str], count: int, seed: int) -> Labelling:
    """Spans of one to three words that do not overlap, each within a sentence."""
    draw, places = random.Random(seed), []
    for record, offset in zip(text.records, text.offsets, strict=False):
        for first, last in zip((0, *record.sentence_ends), record.sentence_ends, strict=False):
            places += [(offset + at, offset + last) for at in range(first + draw.randrange(3), last, 3)]
    chosen = sorted(draw.sample(places, count))
    spans = [Span(start, min(limit, start + draw.randint(1, 3)), draw.choice(types)) for start, limit in chosen]
    return Labelling("random", spans, text.everywhere())


def added_source(row: str, name: str, split: str) -> Labelling:
    """`random` has as many spans as there are entities. `twice` is a copy of the first source."""
    gold, text, sources = labellings_of(name, split)
    return random_source(text, gold.types, len(gold.gold), 0) if row == "random" else replace(sources[0], name="copy")


def f1(gold: Corpus, entities: Sequence[Span]) -> float:
    """An ambiguous span is scored as its first type."""
    return round(100 * float(score(gold, [replace(span, alternatives=()) for span in entities])["strict"]["f1"]), 2)


def skweak_hmm(text: Text, sources: Sequence[Labelling], types: Sequence[str]) -> list[Span]:
    """With its default settings, fitted on the text that it labels. A record is a `Doc`."""
    import spacy
    from skweak.generative import HMM
    from spacy.tokens import Doc
    from spacy.tokens import Span as DocSpan

    vocabulary, words = spacy.blank("en").vocab, text.words.to_pylist()
    docs = [Doc(vocabulary, words[start:end]) for start, end in zip(text.offsets, text.offsets[1:], strict=False)]
    rows = [row for row, doc in enumerate(docs) for _ in doc]
    for source in sources:
        own = defaultdict(list)
        for span in source.spans:
            row = rows[span.start]
            own[row].append(
                DocSpan(docs[row], span.start - text.offsets[row], span.end - text.offsets[row], span.label)
            )
        for row, doc in enumerate(docs):
            doc.spans[source.name] = own[row]
    with redirect_stdout(sys.stderr):
        model = HMM("hmm", list(types))
        model.fit(docs)
    found = (
        (offset, span) for offset, doc in zip(text.offsets, docs, strict=False) for span in model(doc).spans["hmm"]
    )
    return [Span(offset + span.start, offset + span.end, span.label_) for offset, span in found]


def labels(names: list[str], split: str, skweak: bool) -> None:
    """F1 of the combined labels themselves. Only WRENCH's sources cover the splits `valid` and `test`."""
    for name in names:
        gold, text, sources = labellings_of(name, split)
        rows = {it.name: ([it], METHODS[0]) for it in sources} | {method: (sources, method) for method in METHODS}
        rows |= {row: ([*sources, added_source(row, name, split)], "estimate") for row in ADDED}
        for row, (some, method) in rows.items():
            print(f"{name}\t{row}\t{f1(gold, combine(some, text.words, method).entities):.1f}", flush=True)
        combined = combine(sources, text.words, "estimate")
        assert combined.probabilities is not None
        for source, agrees in zip(sources, combined.candidates.agrees, strict=True):
            true = score(gold, source.spans)["strict"]["precision"]
            print(f"{name}\tprecision of {source.name}\t{combined.probabilities[agrees].mean():.2f}, truly {true:.2f}")
        if skweak:
            print(f"{name}\tskweak\t{f1(gold, skweak_hmm(text, sources, gold.types)):.1f}", flush=True)


def data_of(name: str, row: str) -> Data:
    """As `weaktag train NAME --labels ... --dev none --test none` prepares it."""
    files = [name if row in (*METHODS, *ADDED) else f"{name}:{row}"]
    with tempfile.TemporaryDirectory() as folder:
        if row in ADDED:
            files.append(str(Path(folder, f"{row}.parquet")))
            write_records(labellings_of(name, "gold")[1].labelled(added_source(row, name, "gold").spans), files[-1])
        method = row if row in METHODS else METHODS[0]
        return prepare(DataOptions.of(name, labels=files, combine=method, dev=NONE, test=NONE))


def scores_of(name: str, row: str, split: str, entities: Sequence[Span]) -> dict[str, float]:
    """The tagger's F1. Where the sources cover the scored text, also that of both, as `weaktag tag` adds them."""
    gold = gold_of(name, split)
    scores = {"tagger": f1(gold, entities)}
    if name.endswith("wrench") and row == "estimate":
        tagged = attach((record.without_labels() for record in gold.records()), entities)
        both = Corpus.of(tag_with_sources(tagged, SourceSet(SourceOptions.of(labels=name)), gold.types), complete=True)
        scores["with sources"] = f1(gold, both.entities)
    return scores


def train(name: str, rows: list[str], splits: list[str], seeds: list[int], layers: str, output: Path) -> None:
    """F1 of `auto` with no clean sentence. Each result is added to `output` as it arrives."""
    import torch

    from weaktag.algorithms.catalogue import make_algorithm
    from weaktag.platform.attempts import attempt, task_for
    from weaktag.platform.runners import open_runner
    from weaktag.platform.store import Store

    algorithm, store = make_algorithm("auto", {"layers": layers, "mend_labels": False}), Store()
    with open_runner("local", store) as runner:
        machine = torch.cuda.get_device_name() if runner.device == "cuda" else f"{platform.machine()} {runner.device}"
        for row in rows:
            data = data_of(name, row)
            for seed in seeds:
                made = attempt("auto", algorithm, task_for(algorithm, data, seed, runner.device), data, runner, store)
                record = {"name": name, "row": row, "layers": layers, "seed": seed}
                record["hardware"] = f"{machine}, {made.task.precision}"
                for split in splits:
                    scores = scores_of(name, row, split, made.entities(gold_of(name, split).sentences))
                    with output.open("a", encoding="utf-8") as file:
                        print(line := json.dumps({**record, "split": split, "f1": scores}), file=file)
                    print(line, flush=True)


def report(results: Path) -> None:
    """The mean and standard deviation over the seeds, and their number, of what `train` has saved."""
    groups: dict[tuple[Any, ...], dict[int, float]] = defaultdict(dict)
    for record in map(json.loads, results.read_text(encoding="utf-8").splitlines()):
        for what, value in record["f1"].items():
            key = (*(record[it] for it in ("name", "split", "layers", "row")), what)
            groups[key][record["seed"]] = value
    for key, by_seed in sorted(groups.items()):
        values = list(by_seed.values())
        spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
        print(*key, f"{statistics.mean(values):.1f}{spread} ({len(values)})", sep="\t")


def speed(copies: int, sources: int, files: bool) -> None:
    """Combine noisy copies of CoNLL03's three sources, on its text repeated. With `files`, as `weaktag label` does."""
    from weaktag.cli import main as weaktag_command

    _, once, three = labellings_of("conll03-ds", "gold")
    text, draw = Text(once.records * copies), random.Random(0)
    shifts = range(0, text.word_count, once.word_count)

    def noisy(number: int) -> Labelling:
        spans = (span.moved(span.start + by, span.end + by) for by in shifts for span in three[number % 3].spans)
        return Labelling(str(number), [span for span in spans if draw.random() < 0.7], text.everywhere())

    with tempfile.TemporaryDirectory() as folder:
        if files:
            paths = [f"{folder}/{number}.jsonl" for number in range(sources)]
            for number, path in enumerate(paths):
                write_records((replace(it, presplit=False) for it in text.labelled(noisy(number).spans)), path)
            began = time.process_time()
            with suppress(SystemExit):
                weaktag_command(["label", paths[0], *(f"--labels={it}" for it in paths), "-o", f"{folder}/out.jsonl"])
        else:
            labellings = list(map(noisy, range(sources)))
            began = time.process_time()
            describe(combine(labellings, text.words, "estimate"), text, {})
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{text.word_count:,} words: {time.process_time() - began:.0f} s of CPU, and at most {memory:.2f} GB on Linux"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    functions, commands = (labels, train, report, speed), parser.add_subparsers(required=True)
    add = {}
    for function in functions:
        command = commands.add_parser(function.__name__, description=function.__doc__)
        command.set_defaults(function=function)
        add[function.__name__] = command.add_argument
    add["labels"]("names", nargs="+")
    add["labels"]("--split", default="gold")
    add["labels"]("--skweak", action="store_true", help="It needs `pip install skweak`.")
    add["train"]("name")
    add["train"]("rows", nargs="+", help="A source, a method of combining them all, `random` or `twice`.")
    add["train"]("--splits", nargs="+", default=["test"])
    add["train"]("--seeds", nargs="+", type=int, default=[0])
    add["train"]("--layers", default="0")
    add["train"]("--output", type=Path, default=RESULTS)
    add["report"]("--results", type=Path, default=RESULTS)
    add["speed"]("--copies", type=int, default=5)
    add["speed"]("--sources", type=int, default=10)
    add["speed"]("--files", action="store_true")
    arguments = vars(parser.parse_args())
    arguments.pop("function")(**arguments)


if __name__ == "__main__":
    main()
