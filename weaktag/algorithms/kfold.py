"""Estimating q by k-fold cross-validation (Jie et al. 2019, §3.1)."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from weaktag.algorithms.algorithm import Algorithm
from weaktag.algorithms.catalogue import setting
from weaktag.algorithms.task import (
    Outcome,
    Runner,
    Task,
    WeightedPaths,
    labels_as_given,
    marginals,
    only,
    sparse_known_tags,
    unknown_as_anything,
)
from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import Span
from weaktag.errors import OptionError
from weaktag.models.architecture import Decoder
from weaktag.models.digests import derive_seed
from weaktag.models.inference import FORBIDDEN
from weaktag.models.objectives import SparseRows, WordRows
from weaktag.models.training.fit import Fit, Prediction, Stage

log = logging.getLogger(__name__)

_LEAST_GAIN = 1.002


def split_into_folds(corpus: Corpus, folds: int, seed: int) -> list[np.ndarray]:
    """Each fold's sentences. Documents stay whole, unless there are fewer of them than folds."""
    if folds > len(corpus.sentences):
        raise OptionError(
            ("folds",), f"folds={folds}, but the training text has {len(corpus.sentences)} sentences. Use fewer."
        )
    groups = corpus.documents
    if len(np.unique(groups)) < folds:
        groups = np.arange(len(groups))
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(sizes))
    fold_of = np.empty(len(sizes), dtype=np.int64)
    fold_of[order[np.argsort(-sizes[order], kind="stable")]] = np.arange(len(sizes)) % folds
    return [np.flatnonzero(fold_of[groups] == fold) for fold in range(folds)]


def agreement(known: Sequence[Span], predicted: Sequence[Span]) -> dict[str, float]:
    """How good held-out predictions are, judged by the known spans alone (Lee and Liu 2003).

    If the known spans are a random sample of all entities, recall on them is recall, and their share of the
    predictions is proportional to precision. So the product rises and falls as precision times recall does.
    """
    labels = {(span.start, span.end): span.labels for span in known}
    hits = sum(span.label in labels.get((span.start, span.end), ()) for span in predicted)
    recall = hits / len(known)
    return {"known_recall": recall, "predicted": len(predicted), "agreement": recall * hits / max(1, len(predicted))}


@dataclass(frozen=True)
class HeldOut:
    """Each fold's sentences, and the prediction for them of the model that did not see them."""

    task: Task
    folds: Sequence[np.ndarray]
    predictions: Sequence[Prediction]

    def soft_log_q(self, constraints: SparseRows) -> Tensor:
        """[words, tags]: the constrained marginals."""
        text = self.task.corpus.sentences
        log_q = np.empty((len(constraints), len(self.task.head)), dtype=np.float32)
        for fold, prediction in zip(self.folds, self.predictions, strict=True):
            words = text.positions(fold)
            bias = constraints[words].numpy()
            probabilities = marginals(prediction, text.select(fold), bias).numpy()
            log_q[words] = np.minimum(np.log(probabilities.clip(min=1e-30)), bias)
        return torch.from_numpy(log_q)

    def hard_log_q(self, constraints: SparseRows) -> SparseRows:
        """[words, tags]: the constrained best path."""
        text, tags = self.task.corpus.sentences, len(self.task.head)
        # A word's row depends only on its constraint and its tag, so each such pair is one distinct row.
        pairs = constraints.codes.numpy().astype(np.int64) * tags
        for fold, prediction in zip(self.folds, self.predictions, strict=True):
            words = text.positions(fold)
            pairs[words] += prediction.plus(constraints[words].numpy()).best_path(text.select(fold).bounds)
        distinct = np.unique(pairs)
        on_path = ((np.arange(tags) != distinct[:, None] % tags) * FORBIDDEN).astype(np.float32)
        rows = np.minimum(on_path, constraints.rows.numpy()[distinct // tags])
        return SparseRows.of(rows, np.searchsorted(distinct, pairs))

    def entities(self, constraints: SparseRows | None = None) -> list[Span]:
        text, found = self.task.corpus.sentences, []
        for fold, prediction in zip(self.folds, self.predictions, strict=True):
            words = text.positions(fold)
            bias = 0.0 if constraints is None else constraints[words].numpy()
            for span in self.task.head.decode([prediction.plus(bias)], text.select(fold)):
                found.append(replace(span, start=int(words[span.start]), end=int(words[span.end - 1]) + 1))
        return sorted(found, key=lambda span: span.start)

    def completed(self, constraints: SparseRows) -> list[Span]:
        """The known spans as they were given, and the entities recovered between them."""
        known = self.task.corpus.entities
        labelled = constraints.map(lambda rows: rows.amin(1) < 0)[:].numpy()
        recovered = [span for span in self.entities(constraints) if not labelled[span.start : span.end].any()]
        return sorted([*(replace(span, score=1.0) for span in known), *recovered], key=lambda span: span.start)


@dataclass(frozen=True, kw_only=True)
class KFoldSoft(Algorithm):
    decoder: Decoder = "crf"
    q: Literal["soft", "hard"] = setting("soft", search={"choices": ["soft", "hard"]})
    folds: int = setting(2, least=2, most=100)
    rounds: int | None = setting(None, least=1, most=100)
    """Exactly this many. By default they go on while `agreement` rises, up to `most_rounds`."""
    most_rounds: int = setting(8, least=1, most=100)

    def train(self, task: Task, runner: Runner) -> Outcome:
        constraints = sparse_known_tags(task).map(unknown_as_anything).map(only)
        folds = self._folds(task)

        log_q: WordRows = labels_as_given(task)
        rounds: list[dict[str, Any]] = []
        for number in range(self.rounds or self.most_rounds):
            results = runner.run(self._round(task, folds, log_q, number))
            held_out = HeldOut(task, folds, [result.predicted for result in results])
            rounds.append(agreement(task.corpus.entities, held_out.entities()))
            log.info(
                f"Round {number}: the held-out folds find {rounds[-1]['predicted']:,} entities, "
                f"among them {rounds[-1]['known_recall']:.0%} of the known ones."
            )
            if self.rounds is None and number and rounds[-1]["agreement"] <= rounds[-2]["agreement"] * _LEAST_GAIN:
                break
            best, chosen = held_out, number
            log_q = held_out.hard_log_q(constraints) if self.q == "hard" else held_out.soft_log_q(constraints)

        final = self.fit(task, "final", Stage("training", WeightedPaths(log_q), self.length(task)))
        details = {"rounds": rounds, "q_from_round": chosen}
        return Outcome(members=runner.run([final]), completed=best.completed(constraints), details=details)

    def first_fits(self, task: Task) -> Sequence[Fit]:
        return self._round(task, self._folds(task), labels_as_given(task), 0)

    def _folds(self, task: Task) -> list[np.ndarray]:
        return split_into_folds(task.corpus, self.folds, derive_seed(task.seed, "folds"))

    def _round(self, task: Task, folds: list[np.ndarray], log_q: WordRows, number: int) -> list[Fit]:
        fits = []
        for index, fold in enumerate(folds):
            others = np.setdiff1d(np.arange(len(task.corpus.sentences)), fold)
            stage = Stage("training", WeightedPaths(log_q), self.length(task, len(others)))
            serial = number * len(folds) + index
            fits.append(self.fit(task, "fold", stage, index=serial, subset=others, predict=fold, evaluate_on=None))
        return fits


@dataclass(frozen=True, kw_only=True)
class KFoldHard(KFoldSoft):
    q: Literal["soft", "hard"] = "hard"
