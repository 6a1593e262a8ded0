"""What the platform relies on in an algorithm, checked on a small made-up corpus in a few seconds."""

import dataclasses
import json
import math
import pickle
from collections.abc import Iterator, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import torch

from weaktag.algorithms.algorithm import Algorithm
from weaktag.algorithms.catalogue import parse
from weaktag.algorithms.task import Outcome, Task
from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import Span
from weaktag.errors import WeaktagError
from weaktag.models.architecture import BILSTM
from weaktag.models.batches import Feed
from weaktag.models.hardware import to_device
from weaktag.models.heads import HEADS, head_of
from weaktag.models.objectives import tensors_of
from weaktag.models.tagger import Tagger
from weaktag.models.training.fit import Fit, FitResult, Renewable, Weights, with_evaluations
from weaktag.models.training.loop import execute


class InMemoryRunner:
    """A runner with no store, for checks and benchmarks."""

    def __init__(self) -> None:
        self.fits: list[Fit] = []
        """All that were asked for, in order."""
        self.results: dict[str, FitResult] = {}
        self.weights: dict[str, Weights] = {}

    def run(self, fits: Sequence[Fit]) -> list[FitResult]:
        self.fits += fits
        for fit in fits:
            if fit.key not in self.results:
                start = None if fit.start is None else self.weights[fit.start.key]
                self.results[fit.key], weights = execute(fit, start, lambda event: None)
                if weights is not None:
                    self.weights[fit.key] = weights
        return with_evaluations(fits, [self.results[fit.key] for fit in fits], self.run)


def check_algorithm(algorithm: Algorithm) -> None:
    """Raise WeaktagError, naming the rule, unless the algorithm can be cached, swept and run on Ray and on a GPU.

    It must also train with every decoder that its `decoder` setting accepts.
    """
    require = partial(_require, algorithm)
    require(_is_json(dataclasses.asdict(algorithm)), "its settings must be JSON values, so that they can be logged")
    small = dataclasses.replace(algorithm, encoder=BILSTM, layers=None, steps=3, epochs=None, batch_size=4, device=None)
    task, outcome, runner = _check_training(small)
    for other in _with_other_decoders(small):
        try:
            _check_training(other)
        except Exception as error:
            raise WeaktagError(
                f"{type(algorithm).__name__} fails with decoder={other.decoder}: {_described(error)} Under the CRF a "
                "type has four tags, and under softmax one. Correct that, or allow only one decoder with the field "
                f'`decoder: Literal["{small.decoder}"] = "{small.decoder}"`.'
            ) from error

    keys = list(runner.results)
    require(list(_train(small, task, runner)[1].results) == keys, "the same task must ask for the same fits")
    reseeded = _train(small, dataclasses.replace(task, seed=1))[0]
    require(reseeded.members[0].key not in keys, "another seed must give another model")
    if not small.uses_dev:
        assert task.dev is not None
        relabelled = dataclasses.replace(task, dev=task.dev.with_entities(task.dev.entities[::3], complete=True))
        again = _train(small, relabelled, runner)[0]
        same = [m.key for m in again.members] == [m.key for m in outcome.members]
        require(same and again.outside_bias == outcome.outside_bias, "unless uses_dev, dev labels must change nothing")
    alone, runner = _train(small, dataclasses.replace(task, dev=None))
    Tagger.of(task.architecture, [runner.weights[m.key] for m in alone.members], alone.outside_bias).tag(["a b"])


def _require(algorithm: Algorithm, holds: bool, rule: str) -> None:
    if not holds:
        raise WeaktagError(f"{type(algorithm).__name__} does not conform: {rule}.")


def _check_training(algorithm: Algorithm) -> tuple[Task, Outcome, InMemoryRunner]:
    """Train once, and check what came of it."""
    require = partial(_require, algorithm)
    task = algorithm.task(_corpus(0, complete=False), _corpus(1, complete=True), seed=0, device="cpu")
    outcome, runner = _train(algorithm, task)
    require(isinstance(outcome, Outcome) and len(outcome.members) > 0, "train must return an Outcome with members")
    require(all(member.key in runner.weights for member in outcome.members), "members must keep their weights")
    require(all(member.has_evaluated() for member in outcome.members), "members must be evaluated on the dev set")
    require(_is_json([dict(outcome.details), algorithm.resolved(task)]), "details and `resolved` must be JSON values")
    require(all(isinstance(value, Real) for value in outcome.metrics.values()), "metrics must be plain numbers")
    used_dev = outcome.trained_on_dev or any(result.chose_on_dev for result in runner.results.values())
    require(algorithm.uses_dev or not used_dev, "an algorithm that trains or chooses on the dev set must set uses_dev")
    for fit in runner.fits:
        for stage in fit.stages:
            fault = _objective_fault(stage.objective, fit)
            require(fault is None, f"the objective {type(stage.objective).__name__} {fault}")
    require(
        _can_travel(runner.fits), "its objectives must be classes at the top of a module, so that workers find them"
    )
    return task, outcome, runner


def _with_other_decoders(algorithm: Algorithm) -> Iterator[Algorithm]:
    for decoder in (name for name in HEADS if name != algorithm.decoder):
        try:
            other = dataclasses.replace(algorithm, **parse(type(algorithm), {"decoder": decoder}))
        except WeaktagError:  # A user who asks for it is refused before any training.
            continue
        yield other


def _described(error: Exception) -> str:
    message = str(error).strip().rstrip(".")
    return f"{message}." if isinstance(error, WeaktagError) else f"{type(error).__name__}: {message}."


def _train(algorithm: Algorithm, task: Task, runner: InMemoryRunner | None = None) -> tuple[Outcome, InMemoryRunner]:
    runner = runner or InMemoryRunner()
    return algorithm.train(task, runner), runner


def _objective_fault(objective: Any, fit: Fit) -> str | None:
    """A loss must have a row for each word, be finite, and ignore the padding that a GPU's fixed shapes add."""
    head, feed = head_of(fit.architecture), Feed(fit.text)
    emissions = torch.randn(fit.text.word_count, len(head), generator=torch.Generator().manual_seed(0))
    if isinstance(objective, Renewable):
        objective = objective.renewed((3 * emissions).softmax(1))
    tables = tensors_of(objective)
    if any(len(table) != fit.text.word_count for table in tables.values()):
        return "must have one row for each word in every tensor"
    losses = []
    for capacity in (None, 64):
        batch = to_device(feed.layout(np.arange(min(3, len(fit.text))), capacity), "cpu")
        rows = emissions[batch["word"]].requires_grad_()
        batched = dataclasses.replace(objective, **{name: table[batch["word"]] for name, table in tables.items()})
        loss = batched.loss(head.scores(head.layer(1), rows, batch, torch.zeros(())))
        if loss.dim() or not loss.requires_grad or not torch.autograd.grad(loss, rows)[0].isfinite().all():
            return "must give one number with finite gradients"
        losses.append(loss.item())
    return None if math.isclose(*losses, rel_tol=1e-3, abs_tol=1e-5) else "must count only the words in scores.real"


def _corpus(seed: int, complete: bool) -> Corpus:
    """Sentences of eight one-letter words, in which X and Y are entities."""
    random = np.random.default_rng(seed)
    records = []
    for _ in range(24):
        letters = random.permutation(list("abcdefXY"))
        spans = [Span(2 * i, 2 * i + 1, str(letter)) for i, letter in enumerate(letters) if letter.isupper()]
        known = [span for span in spans if complete or random.random() < 0.6]
        records.append(Record(" ".join(letters), [(2 * i, 2 * i + 1) for i in range(8)], [8], known))
    return Corpus.of(records, complete=complete)


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value)
    except TypeError:
        return False
    return True


def _can_travel(fits: list[Fit]) -> bool:
    try:
        pickle.dumps(fits)
    except (pickle.PicklingError, AttributeError):
        return False
    return True
