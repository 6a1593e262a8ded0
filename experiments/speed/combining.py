"""Time the combining of many sources: `python experiments/speed/combining.py [--files]`."""

import random
import resource
import tempfile
import time
from contextlib import suppress
from dataclasses import replace

import typer

from weaktag.cli import main as weaktag_command
from weaktag.datasets.benchmarks import load
from weaktag.datasets.files import write_records
from weaktag.options import SourceOptions
from weaktag.sources.catalogue import SourceSet
from weaktag.sources.combining import combine, describe
from weaktag.sources.labelling import run_source
from weaktag.sources.source import Labelling, Text


def speed(copies: int = 5, sources: int = 10, files: bool = False) -> None:
    """Combine noisy copies of CoNLL03's three sources, on its text repeated. With `files`, as `weaktag label` does."""
    once = Text(load("conll03-ds:text").for_scoring().records())
    given = SourceSet(SourceOptions.of(labels="conll03-ds"))
    for named in given:
        named.source.prepare({"input": once.records})
    three = [run_source(named, once) for named in given]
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
    typer.run(speed)
