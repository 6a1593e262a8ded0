"""Structured perceptrons for partial labels (Carlson et al. 2009; Fernandes and Brefeld 2011)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from weaktag.algorithms.algorithm import Algorithm, sparse_known_tags
from weaktag.algorithms.paths import only, unknown_as_anything
from weaktag.algorithms.protocols import Outcome, Runner, Task
from weaktag.algorithms.settings import setting
from weaktag.models.architecture import Decoder
from weaktag.models.objectives import Scores, WordRows
from weaktag.models.training.fit import Stage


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
class PartialPerceptron(Algorithm):
    decoder: Decoder = "crf"

    def train(self, task: Task, runner: Runner) -> Outcome:
        stage = Stage("training", PartialLoss(sparse_known_tags(task)), self.length(task))
        return Outcome(members=runner.run([self.fit(task, "final", stage)]))


@dataclass(frozen=True, kw_only=True)
class TransductivePerceptron(Algorithm):
    decoder: Decoder = "crf"
    labelled_cost: float = setting(1.0, above=0)
    unlabelled_cost: float = setting(0.2, least=0)

    def train(self, task: Task, runner: Runner) -> Outcome:
        objective = TransductiveLoss(sparse_known_tags(task), self.labelled_cost, self.unlabelled_cost)
        return Outcome(members=runner.run([self.fit(task, "final", Stage("training", objective, self.length(task)))]))
