"""The figures of docs/sources.md: how well several sources combine, what a tagger makes of them, and how long it takes.

python experiments/sources.py labels conll03-ds bc5cdr-ds
python experiments/sources.py train bc5cdr-ds --source chatgpt --set effort=quick
python experiments/sources.py speed
"""

import random
import resource
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.cli import main as weaktag_command
from weaktag.cli.options import Settings, parse_settings
from weaktag.datasets import benchmarks
from weaktag.datasets.corpus import Corpus, Span
from weaktag.datasets.files import ReadOptions, write_records
from weaktag.datasets.options import METHODS, NONE, sources_of
from weaktag.datasets.preparation import prepare
from weaktag.datasets.sources.combining.combine import combine
from weaktag.datasets.sources.labelling import MODEL, Labelling
from weaktag.datasets.sources.span_files import SpanFile
from weaktag.datasets.sources.summary import describe
from weaktag.datasets.sources.text import Text
from weaktag.evaluation.scores import score
from weaktag.platform.execution.runners import open_runner
from weaktag.platform.execution.store import Store
from weaktag.platform.runs.attempts import attempt, task_for

app = typer.Typer(add_completion=False)


def labellings_of(name: str, gold: Corpus) -> tuple[Text, list[Labelling]]:
    text, options = Text(record.without_labels() for record in gold.records()), ReadOptions(texts={})
    return text, [SpanFile(it, f"{name}:{it}", options).label(text) for it in benchmarks.BENCHMARKS[name].sources]


def random_source(text: Text, types: Sequence[str], count: int, seed: int) -> Labelling:
    """Spans of one to three words that do not overlap, each within a sentence."""
    draw, places = random.Random(seed), []
    for record, offset in zip(text.records, text.offsets, strict=False):
        for first, last in zip((0, *record.sentence_ends), record.sentence_ends, strict=False):
            places += [(offset + at, offset + last) for at in range(first + draw.randrange(3), last, 3)]
    chosen = sorted(draw.sample(places, count))
    spans = [Span(start, min(limit, start + draw.randint(1, 3)), draw.choice(types)) for start, limit in chosen]
    return Labelling("random", spans, text.everywhere())


def f1(gold: Corpus, entities: Sequence[Span]) -> str:
    """An ambiguous span is scored as its first type."""
    return f"{100 * score(gold, [replace(span, alternatives=()) for span in entities])['strict']['f1']:.1f}"


@app.command()
def labels(names: list[str], split: str = "gold", seed: int = 0) -> None:
    """F1 of the combined labels themselves. Only WRENCH's sources cover the split `test`."""
    for name in names:
        gold = benchmarks.load(f"{name}:{split}").for_scoring()
        text, sources = labellings_of(name, gold)
        rows = {it.name: ([it], METHODS[0]) for it in sources} | {method: (sources, method) for method in METHODS}
        rows["estimate, with random spans"] = (
            [*sources, random_source(text, gold.types, len(gold.gold), seed)],
            "estimate",
        )
        rows["estimate, the first twice"] = [*sources, replace(sources[0], name="copy")], "estimate"
        for title, (some, method) in rows.items():
            print(f"{name}\t{title}\t{f1(gold, combine(some, text.words, method).entities)}", flush=True)
        combined = combine(sources, text.words, "estimate")
        assert combined.probabilities is not None
        for source, agrees in zip(sources, combined.candidates.agrees, strict=True):
            true = score(gold, source.spans)["strict"]["precision"]
            print(f"{name}\tprecision of {source.name}\t{combined.probabilities[agrees].mean():.2f}, truly {true:.2f}")


@app.command()
def train(
    name: str,
    source: Annotated[list[str] | None, typer.Option(help="By default, all of the benchmark's.")] = None,
    method: Annotated[str, typer.Option("--combine")] = METHODS[0],
    noise: Annotated[bool, typer.Option(help="Add a source of as many random spans as there are entities.")] = False,
    test: Annotated[str | None, typer.Option(help="Another set to score on.")] = None,
    seed: int = 0,
    settings: Settings = None,
) -> None:
    """F1 of `auto`, with no clean sentence; and with the sources on the test text too, where they cover it."""
    files = [f"{name}:{it}" for it in source] if source else [name]
    with tempfile.TemporaryDirectory() as folder:
        if noise:
            gold = benchmarks.load(f"{name}:gold").for_scoring()
            text = Text(record.without_labels() for record in gold.records())
            files.append(str(Path(folder, "random.parquet")))
            write_records(text.labelled(random_source(text, gold.types, len(gold.gold), seed).spans), files[-1])
        data = prepare(sources_of(name, labels=files, combine=method, dev=NONE, test=test), seed)
    assert data.test is not None
    algorithm, store = make_algorithm("auto", parse_settings(settings)), Store()
    with open_runner("local", store) as runner:
        made = attempt("auto", algorithm, task_for(algorithm, data, seed, runner.device), data, runner, store)
        entities = made.entities(data.test.sentences)
    title = f"{name}\t{'+'.join(source or ['all'])}{'+random' * noise}\t{method}\tseed {seed}"
    print(f"{title}\ttagger {f1(data.test, entities)}")
    if name.endswith("wrench"):
        text, sources = labellings_of(name, data.test)
        both = combine([Labelling(MODEL, entities, text.everywhere(), MODEL), *sources], text.words, "estimate")
        print(f"{title}\tsources {f1(data.test, data.alone['test'])}\tboth {f1(data.test, both.entities)}")


@app.command()
def speed(copies: int = 5, sources: int = 10, files: bool = False) -> None:
    """Combine noisy copies of CoNLL03's three sources, on its text repeated. With `files`, as `weaktag label` does."""
    once, three = labellings_of("conll03-ds", benchmarks.load("conll03-ds"))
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


if __name__ == "__main__":
    app()
