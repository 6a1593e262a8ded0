"""Algorithms of a single fit: the baselines for incomplete labels, and the upper bound."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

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
    only,
    sparse_known_tags,
    unknown_as_anything,
)
from weaktag.models.architecture import Decoder
from weaktag.models.objectives import Scores, WordRows
from weaktag.models.training.fit import Fit, Objective, Stage


@dataclass(frozen=True, kw_only=True)
class SingleFit(Algorithm):
    """Trains one model on the subclass's objective."""

    def objective(self, task: Task) -> Objective:
        raise NotImplementedError

    def first_fits(self, task: Task) -> Sequence[Fit]:
        return [self.fit(task, "final", Stage("training", self.objective(task), self.length(task)))]

    def train(self, task: Task, runner: Runner) -> Outcome:
        return Outcome(members=runner.run(self.first_fits(task)))


@dataclass(frozen=True, kw_only=True)
class Simple(SingleFit):
    """Takes every unlabelled word for O."""

    decoder: Decoder | None = None
    learns_spans: ClassVar[bool] = True

    def objective(self, task: Task) -> Objective:
        return WeightedPaths(labels_as_given(task))


@dataclass(frozen=True, kw_only=True)
class Complete(Simple):
    """Simple on the full labels."""

    flat_decoder: ClassVar[Decoder] = "crf"
    uses_gold: ClassVar[bool] = True


@dataclass(frozen=True, kw_only=True)
class MCRF(SingleFit):
    """The missing-label CRF (Bellare and McCallum 2007): every completion of the labels is as good as any other."""

    decoder: Decoder = "crf"

    def objective(self, task: Task) -> Objective:
        return WeightedPaths(sparse_known_tags(task).map(unknown_as_anything).map(only))


@dataclass(frozen=True)
class PartialLoss:
    """The best path's score minus the labels', both counted only at and between labelled words."""

    known: WordRows

    def loss(self, scores: Scores) -> Tensor:
        labelled = self.known.any(1)
        labels = scores.best_path(only(unknown_as_anything(self.known)))
        gap = scores.path_score(scores.best_path(), labelled) - scores.path_score(labels, labelled)
        return gap / scores.real.sum()


@dataclass(frozen=True)
class TransductiveLoss:
    """max_y [score(y) + Hamming(y, y*)] - score(y*), where y* is the best path that agrees with the labels."""

    known: WordRows
    labelled_cost: float
    unlabelled_cost: float

    def loss(self, scores: Scores) -> Tensor:
        completed = scores.best_path(only(unknown_as_anything(self.known)))
        tags = torch.arange(self.known.shape[1], device=completed.device)
        costs = torch.where(self.known.any(1, keepdim=True), self.labelled_cost, self.unlabelled_cost)
        hamming = costs * (tags != completed.unsqueeze(1))
        rival = scores.best_path(hamming)
        gap = scores.path_score(rival, scores.real) - scores.path_score(completed, scores.real)
        return gap / scores.real.sum() + scores.mean(hamming.gather(1, rival.unsqueeze(1)).squeeze(1))


@dataclass(frozen=True, kw_only=True)
class PartialPerceptron(SingleFit):
    """The structured perceptron for partial labels of Carlson et al. (2009)."""

    decoder: Decoder = "crf"

    def objective(self, task: Task) -> Objective:
        return PartialLoss(sparse_known_tags(task))


@dataclass(frozen=True, kw_only=True)
class TransductivePerceptron(SingleFit):
    """The transductive perceptron of Fernandes and Brefeld (2011)."""

    decoder: Decoder = "crf"
    labelled_cost: float = setting(1.0, above=0)
    unlabelled_cost: float = setting(0.2, least=0)

    def objective(self, task: Task) -> Objective:
        return TransductiveLoss(sparse_known_tags(task), self.labelled_cost, self.unlabelled_cost)
