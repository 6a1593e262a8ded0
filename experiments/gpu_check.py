"""Checks the GPU path, with no download: `python experiments/gpu_check.py`. It exits with 1 if anything is wrong.

Every algorithm's fits are trained on the CPU, and again from the same weights on the GPU, uncaptured and captured.
Then a step of RoBERTa-base's size is timed. Without a GPU the same steps run on the CPU, small.
"""

import os
import string
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from transformers import BertConfig, BertForMaskedLM, BertTokenizer

from weaktag.algorithms.catalogue import NAMES, make_algorithm
from weaktag.algorithms.conformance import InMemoryRunner
from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import Span
from weaktag.models.architecture import Device
from weaktag.models.batches import shuffled
from weaktag.models.networks import bilstm, transformer
from weaktag.models.networks.pretrained import quiet
from weaktag.models.training.fit import Fit, FitResult

SMALL = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
BASE = {"vocab_size": 50_265}
"""BERT's other defaults are RoBERTa-base's sizes."""
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
WORDS = [first + second for first in string.ascii_lowercase for second in "aeiou"]

WAYS: dict[str, tuple[dict[str, Any], float]] = {
    "uncaptured": ({"cuda_graphs": False}, 0.02),
    "captured": ({"cuda_graphs": True}, 0.02),
    "captured, bfloat16": ({"cuda_graphs": True, "precision": "bfloat16"}, 0.25),
}
"""The changes to a float32 fit, and how far its losses and scores may then be from the CPU's."""
SETTINGS: dict[str, dict[str, Any]] = {
    "auto": {"voters": 1, "dev_use": "mixed"},
    "cupul": {"voters": 2, "curricula": 2, "self_training": True},
    "kfold-hard": {"rounds": 1},
    "kfold-soft": {"rounds": 1},
}
CASES: list[tuple[str, dict[str, Any]]] = [
    *((name, {"layers": "all"}) for name in NAMES),
    *((name, {"layers": 0}) for name in ("cupul", "complete")),
    ("simple", {"layers": 1}),
    ("complete", {"encoder": "bilstm"}),
]


def write_encoder(folder: Path, **config: Any) -> str:
    """A BERT with random weights, for which each of `WORDS` is one piece."""
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    torch.manual_seed(0)
    with quiet():
        BertTokenizer(vocab={piece: index for index, piece in enumerate(pieces)}).save_pretrained(folder)
        BertForMaskedLM(BertConfig(**{"vocab_size": len(pieces)} | config)).save_pretrained(folder)
    return str(folder)


def made_up(sentences: int, longest: int, complete: bool) -> Corpus:
    """A word that ends in a or e is an entity of that type."""
    random, records = np.random.default_rng(sentences), []
    for length in random.integers(2, longest, sentences).tolist():
        words = random.choice(WORDS, length).tolist()
        spans = [Span(3 * i, 3 * i + 2, word[1]) for i, word in enumerate(words) if word[1] in "ae"]
        edges = [(3 * i, 3 * i + 2) for i in range(length)]
        records.append(Record(" ".join(words), edges, [length], spans if complete else spans[::2]))
    return Corpus.of(records, complete=complete)


@contextmanager
def without_dropout() -> Iterator[None]:
    """A CPU and a GPU draw different masks from one seed."""
    with ExitStack() as stack:
        for module in (transformer, bilstm):
            stack.enter_context(patch.object(module, "dropout", lambda values, rate, training: values))
        yield


class Reference(InMemoryRunner):
    """Trains on the CPU. Each fit gets stored starting weights, since a GPU would draw others."""

    def __init__(self) -> None:
        super().__init__()
        self.trained: list[tuple[Fit, FitResult]] = []

    def run(self, fits: Sequence[Fit]) -> list[FitResult]:
        for fit in fits:
            fit = replace(fit, device="cpu", predict=np.arange(len(fit.text)) if fit.predict is None else fit.predict)
            if fit.start is None:
                idle = replace(fit, stages=(replace(fit.stages[0], steps=1),), learning_rate=0.0, keep_weights=True)
                fit = replace(fit, start=super().run([idle])[0].checkpoint)
            self.trained.append((fit, super().run([fit])[0]))
        return [result for _, result in self.trained[-len(fits) :]]


def difference(result: FitResult, expected: FitResult) -> float:
    """The larger relative difference, of the losses or of the predicted scores."""
    losses = [np.array([loss for _, loss in each.facts["curve"]]) for each in (result, expected)]
    legal = expected.predicted.emissions > -1000
    scores = [each.predicted.emissions[legal] for each in (result, expected)]
    pairs = (losses, scores) if expected.facts["curve"] else (scores,)  # A fit may have no steps.
    return float(np.max([np.linalg.norm(found - right) / np.linalg.norm(right) for found, right in pairs]))


def graph_faults(results: Sequence[FitResult]) -> set[str]:
    return {notice for result in results for notice in result.facts["notices"] if "CUDA graphs" in notice}


def compare(encoder: str, device: Device, cases: Sequence[tuple[str, dict[str, Any]]]) -> list[str]:
    """Print each case's difference from the CPU, and return the faults."""
    steps, longest = (12, 70) if device == "cuda" else (3, 8)
    corpus, dev = made_up(32, longest, complete=False), made_up(8, longest, complete=True)
    faults = []
    print(f"\n| Difference from the CPU | {' | '.join(WAYS)} |\n|---|{'---|' * len(WAYS)}")
    for name, network in cases:
        label = " ".join([name, *(f"{key}={value}" for key, value in network.items())])
        shared = {"encoder": encoder, "steps": steps, "batch_size": 8, "learning_rate": 1e-3, "precision": "float32"}
        algorithm, reference = make_algorithm(name, shared | SETTINGS.get(name, {}) | network), Reference()
        cells = []
        with without_dropout():
            algorithm.train(algorithm.task(corpus, dev, 0, device), reference)
            for way, (changes, tolerance) in WAYS.items():
                runner = InMemoryRunner()  # A new one, since `cuda_graphs` is no part of a key.
                runner.weights |= reference.weights
                results = runner.run([replace(fit, device=device, **changes) for fit, _ in reference.trained])
                worst = np.max([*map(difference, results, (expected for _, expected in reference.trained))])
                cells.append(f"{worst:.1e}")
                faults += [f"{label}, {way}: {notice}" for notice in graph_faults(results)]
                if not worst <= tolerance:
                    faults.append(f"{label}, {way}: {worst:.1%} from the CPU, where {tolerance:.0%} is allowed.")
        print(f"| {label} | {' | '.join(cells)} |", flush=True)
    return faults


def measure(encoder: str, device: Device) -> list[str]:
    """Print the time of a step and the peak memory when all layers train in bfloat16, and return the faults."""
    steps, batch_size, longest = (150, 32, 40) if device == "cuda" else (3, 4, 8)
    corpus = made_up(steps * batch_size, longest, complete=True)
    text, results = corpus.sentences, list[FitResult]()

    def report(name: str, seconds: float) -> None:
        memory = "not measured"
        if device == "cuda":
            memory = f"{torch.cuda.max_memory_reserved() / 1e9:.1f} GB"
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        print(f"| {name} | {1000 * seconds / steps:.1f} ms | {memory} |", flush=True)

    sys.path.append(str(Path(__file__).with_name("speed")))
    from baselines import plain_loop

    print("\n| bfloat16 | A step | Peak GPU memory |\n|---|---|---|")
    batches = list(islice(shuffled(np.arange(len(text)), batch_size, np.random.default_rng(0)), steps))
    with quiet():
        report("plain loop", plain_loop(encoder, text, np.arange(text.word_count) % 3, batches, device, True))
    settings = {"encoder": encoder, "layers": "all", "precision": "bfloat16", "steps": steps, "batch_size": batch_size}
    for way in ("uncaptured", "captured"):
        algorithm = make_algorithm("simple", settings | WAYS[way][0])
        for _ in range(2):  # The first run warms up, and records the graphs that the second replays.
            results += algorithm.train(algorithm.task(corpus, None, 0, device), InMemoryRunner()).members
        report(f"weaktag, {way}", results[-1].facts["stages"][0]["seconds"])
    capturing = [result.facts["capture_seconds"] for result in results]
    print(f"\nCapturing took {sum(capturing):.1f} s.")
    faults = sorted(graph_faults(results))
    if [seconds > 0 for seconds in capturing] != [False, False, device == "cuda", False]:
        faults.append("Graphs should be recorded once, and only with cuda_graphs=true on a GPU.")
    return faults


def check(device: Device, cases: Sequence[tuple[str, dict[str, Any]]] = CASES) -> list[str]:
    """The faults found."""
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, WEAKTAG_HOME=folder):
        faults = compare(write_encoder(Path(folder, "compared"), **SMALL, **NO_DROPOUT), device, cases)
        return faults + measure(write_encoder(Path(folder, "timed"), **BASE if device == "cuda" else SMALL), device)


def main() -> int:
    if gpu := torch.cuda.is_available():
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    else:
        print("There is no CUDA GPU. These steps run small on the CPU, capture nothing and say nothing about a GPU.")
    faults = check("cuda" if gpu else "cpu")
    print("", *faults or [f"No fault was found on the {'GPU' if gpu else 'CPU'}."], sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
