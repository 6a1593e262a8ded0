"""Speed beside plain transformers, on CoNLL03: `python experiments/speed/training.py [PART]...`. It prints Markdown."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from baselines import batched_pipeline, clock, plain_loop
from transformers.utils import logging

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.conformance import InMemoryRunner
from weaktag.algorithms.task import known_tags, unknown_as_outside
from weaktag.datasets.benchmarks import load
from weaktag.datasets.corpus import Corpus
from weaktag.datasets.files import write_records
from weaktag.models.architecture import DEFAULT_ENCODER
from weaktag.models.batches import shuffled
from weaktag.models.hardware import default_device, default_precision
from weaktag.models.tagger import Tagger

SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
DEVICE = default_device()
Rows = Iterator[tuple[str, str]]


def sample(reference: str, sentences: int | None) -> Corpus:
    records = list(load(reference).records())
    return Corpus.of(random.Random(0).sample(records, sentences or len(records)), complete=True)


def training(options: argparse.Namespace) -> Rows:
    """One epoch of full fine-tuning, on the same batches."""
    corpus = sample("conll03", options.sentences)
    for encoder in (DEFAULT_ENCODER, SMALL_ENCODER):
        algorithm = make_algorithm("simple", {"encoder": encoder, "layers": "all", "epochs": 1})
        task, runner = algorithm.task(corpus, None, 0, DEVICE), InMemoryRunner()
        warm_up = make_algorithm("simple", {"steps": 2}) if DEVICE == "cpu" else algorithm
        warm_up.train(task, InMemoryRunner())
        ours = algorithm.train(task, runner).members[0].facts["stages"][0]["seconds"]
        (fit,) = runner.fits
        order = shuffled(np.arange(len(fit.text)), fit.batch_size, np.random.default_rng(fit.seed))
        batches, tags = list(islice(order, fit.steps)), unknown_as_outside(known_tags(task)).numpy().argmax(1)
        yield f"Training step, {encoder}: weaktag", f"{1000 * ours / fit.steps:.1f} ms"
        for precision in dict.fromkeys(["float32", task.precision]):
            plain = plain_loop(encoder, fit.text, tags, batches, DEVICE, precision == "bfloat16")
            yield f"the plain {precision} loop", f"{1000 * plain / fit.steps:.1f} ms, {plain / ours:.1f}× as long"


def cupul(options: argparse.Namespace) -> Rows:
    """The paper's run on CoNLL03. On a CPU it would take hours."""
    if DEVICE != "cuda":
        yield "CuPUL on CoNLL03 with the paper's settings", "not measured: no GPU"
        return
    algorithm, runner = make_algorithm("cupul", {"preset": "conll03"}), InMemoryRunner()
    algorithm.train(algorithm.task(load("conll03-kb"), None, 0, DEVICE), runner)
    facts = [result.facts for result in runner.results.values()]
    capture = sum(fact["capture_seconds"] for fact in facts)
    seconds = facts[-1]["ended"] - facts[0]["started"] - capture
    yield "CuPUL on CoNLL03 with the paper's settings", f"{seconds:.1f} s, and {capture:.1f} s of graph capture"


def tagging(options: argparse.Namespace) -> Rows:
    """From raw text to spans."""
    texts = [record.text for record in sample("conll03", options.sentences).records()]
    words, seconds = sum(len(text.split()) for text in texts), {}
    for layers in (0, "all"):
        algorithm, runner = make_algorithm("simple", {"layers": layers, "steps": 1}), InMemoryRunner()
        task = algorithm.task(sample("conll03", 32), None, 0, DEVICE)
        tagger = Tagger.of(task.architecture, [runner.weights[algorithm.train(task, runner).members[0].key]])
        tagger.tag(texts[:16])
        started = clock(DEVICE)
        tagger.tag(texts)
        seconds[layers] = clock(DEVICE) - started
        yield f"Tagging: weaktag, layers={layers}", f"{words / seconds[layers]:,.0f} words/s"
    for precision in dict.fromkeys(["float32", default_precision(DEVICE)]):
        for by_length in (False, True):
            theirs = batched_pipeline(DEFAULT_ENCODER, texts, DEVICE, precision == "bfloat16", by_length)
            yield (
                f"the pipeline, {precision}{', texts sorted by length' if by_length else ''}",
                f"{words / theirs:,.0f} words/s, {theirs / seconds['all']:.1f}× as long as layers=all",
            )


def scale(options: argparse.Namespace) -> Rows:
    """`train` on CoNLL03's training text, and on ten times as much."""
    corpus = load("conll03")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for copies in (1, 10):
            write_records((r for _ in range(copies) for r in corpus.records()), folder / f"{copies}.conll")
        line = "train {}.conll --algorithm cupul --runner local -o run --overwrite --encoder"
        (small, low), (large, high) = (
            _command([*line.format(n).split(), options.scale_encoder], folder) for n in (1, 10)
        )
        yield (
            "`train` on 2 million words, against a tenth",
            f"{large:.0f} CPU s, {large / small:.1f}× as long; {high:.2f} GB against {low:.2f} GB",
        )


def _command(arguments: list[str], folder: Path) -> tuple[float, float]:
    """CPU seconds, and the peak of resident memory in GB. A small process starts it, as a child inherits the peak."""
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(*resource.getrusage(resource.RUSAGE_CHILDREN)[:3])"
    )
    usage = subprocess.check_output(
        [sys.executable, "-c", measure, sys.executable, "-m", "weaktag", *arguments],
        cwd=folder,
        env=os.environ | {"WEAKTAG_HOME": str(folder / "home")},
    )
    user, system, peak = map(float, usage.split())
    return user + system, peak / (1e9 if sys.platform == "darwin" else 1e6)


PARTS: dict[str, Callable[[argparse.Namespace], Rows]] = {
    part.__name__: part for part in (training, cupul, tagging, scale)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all")
    parser.add_argument("--sentences", type=int, default=None if DEVICE == "cuda" else 512, help="a random sample")
    parser.add_argument("--scale-encoder", default=SMALL_ENCODER)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    hardware = torch.cuda.get_device_name() if DEVICE == "cuda" else f"{DEVICE}, {torch.get_num_threads()} threads"
    print(f"| {hardware}, {default_precision(DEVICE)}, torch {torch.__version__} | |\n|---|---|", flush=True)
    for name in options.parts or PARTS:
        for what, figure in PARTS[name](options):
            print(f"| {what} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
