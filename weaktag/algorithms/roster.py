"""RoSTER (Meng et al. 2021, EMNLP): noise-robust voters, a student of their mean, and self-training with augmentation.

The authors' network has two outputs: whether a word is an entity, and if so its type. Here both are read from one
distribution over the tags, of which O is the first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from weaktag.plugin import (
    Algorithm,
    Fit,
    Length,
    Outcome,
    Runner,
    Scores,
    Stage,
    Task,
    generalised_cross_entropy,
    known_tags,
    known_types,
    marginals,
    only,
    setting,
    sharpened,
)

_MOST_REMOVED = 0.9
"""A type that would lose more of its labels than this loses none: the model has not learnt it yet."""
_SURE_ENTITY = 0.8
"""Self-training gives a type only to words that are at least this likely to be an entity."""


def factorised(log_probabilities: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The log probabilities of O and of any entity, [words] each, and of the other tags given an entity."""
    others = log_probabilities[:, 1:]
    return log_probabilities[:, 0], others.logsumexp(1), others.log_softmax(1)


def given_entity(probabilities: Tensor) -> Tensor:
    """[words, tags - 1]: the probabilities of the tags other than O, if the word is an entity."""
    return probabilities[:, 1:] / probabilities[:, 1:].sum(1, keepdim=True).clamp(min=1e-30)


def trusted_types(agreement: Tensor, types: Tensor, threshold: float) -> Tensor:
    """[words]: the labelled words whose type the model gives a probability, `agreement`, above the threshold."""
    agrees, size = agreement > threshold, int(types.max()) + 1
    removed = types[~agrees].bincount(minlength=size) / types.bincount(minlength=size).clamp(min=1)
    return (types > 0) & (agrees | (removed[types] > _MOST_REMOVED))


@dataclass(frozen=True)
class RobustLoss:
    """The generalised cross-entropy of being an entity, plus that of the type."""

    allowed: Tensor
    """[words, tags - 1]: the tags other than O that the labels allow."""
    for_entity: Tensor
    for_type: Tensor
    """[words] each: the words that count in that term."""
    exponent: float

    def loss(self, scores: Scores) -> Tensor:
        outside, entity, tags = factorised(scores.log_probabilities())
        entity_loss = generalised_cross_entropy(torch.where(self.allowed.any(1), entity, outside), self.exponent)
        type_loss = generalised_cross_entropy((tags + only(self.allowed)).logsumexp(1), self.exponent)
        return scores.mean(entity_loss, self.for_entity) + scores.mean(type_loss, self.for_type)


@dataclass(frozen=True)
class NoisyLabelRemoval:
    """Leaves out the labels that the model does not agree with. A labelled word stays an entity, of whatever type."""

    whole: RobustLoss
    types: Tensor
    threshold: float

    def renewed(self, probabilities: Tensor) -> RobustLoss:
        agreement = (given_entity(probabilities) * self.whole.allowed).sum(1)
        predicted = probabilities.sum(1) > 0
        return replace(
            self.whole,
            for_entity=self.whole.for_entity & ((self.types > 0) | (probabilities[:, 0] > self.threshold)),
            for_type=trusted_types(agreement, self.types * predicted, self.threshold),
        )


@dataclass(frozen=True)
class SoftLoss:
    """The cross-entropy of being an entity, plus the KL divergence of the type."""

    entity: Tensor
    """[words]: the probability of any entity."""
    tags: Tensor
    """[words, tags - 1]. A word whose row is zero has no type to learn."""

    def loss(self, scores: Scores) -> Tensor:
        outside, entity, tags = factorised(scores.log_probabilities())
        entity_loss = -self.entity * entity - (1 - self.entity) * outside
        type_loss = (torch.xlogy(self.tags, self.tags) - self.tags * tags).sum(1)
        return scores.mean(entity_loss) + scores.mean(type_loss, self.tags.sum(1) > 0)


@dataclass(frozen=True)
class SelfTraining:
    """The types are the model's own, sharpened. Whether a word is an entity stays as the voters had it."""

    entity: Tensor

    def renewed(self, probabilities: Tensor) -> SoftLoss:
        sure = probabilities[:, 1:].sum(1, keepdim=True) >= _SURE_ENTITY
        return SoftLoss(self.entity, sharpened(given_entity(probabilities) * sure))


@dataclass(frozen=True, kw_only=True)
class RoSTER(Algorithm):
    """`steps`, `epochs` and `learning_rate` are a voter's. The later fits' follow in the authors' proportions."""

    voters: int = setting(5, least=1, most=100)
    """K."""
    exponent: float | None = setting(None, least=0, most=1, search={"low": 0.3, "high": 1.0})
    """q."""
    threshold: float = setting(0.7, least=0, below=1, search={"low": 0.5, "high": 0.9})
    """τ."""
    drop_outside: float = setting(0.5, least=0, below=1)
    period: int | None = setting(None, least=1)
    """The steps after which labels are removed afresh, or the soft labels renewed."""
    student_steps: int | None = setting(None, least=1, most=10_000_000)
    self_training_steps: int | None = setting(None, least=0, most=10_000_000)

    PRESETS: ClassVar = {"wikigold": {"layers": "all", "epochs": 5, "learning_rate": 3e-5}}
    LENGTHS: ClassVar = {**Algorithm.LENGTHS, "frozen": Length(1, 150, 2000)}

    def resolved(self, task: Task) -> dict[str, Any]:
        shared = super().resolved(task)
        steps, rate = shared["steps"], shared["learning_rate"]
        # 0.7 is the paper's. With it, a head on a frozen encoder learns no entity where few words are labelled.
        exponent = 0.7 if task.architecture.layers else 0.3
        return shared | {
            "exponent": exponent if self.exponent is None else self.exponent,
            "period": self.period or max(1, steps // 3),
            "student_steps": self.student_steps or 2 * steps,
            "student_learning_rate": rate / 3,
            "self_training_steps": steps if self.self_training_steps is None else self.self_training_steps,
            "self_training_learning_rate": rate / 60,
        }

    def first_fits(self, task: Task) -> Sequence[Fit]:
        settings, random = self.resolved(task), torch.Generator().manual_seed(task.seed)
        allowed, types, fits = known_tags(task)[:, 1:], known_types(task), []
        for index in range(self.voters):
            kept = (types > 0) | (torch.rand(len(types), generator=random) >= self.drop_outside)
            whole = RobustLoss(allowed, kept, types > 0, settings["exponent"])
            removal = NoisyLabelRemoval(whole, types, self.threshold)
            first, *later = Stage("robust training", removal, settings["steps"]).split(settings["period"])
            stages = replace(first, objective=whole), *later
            fits.append(self.fit(task, "voter", *stages, index=index, predict=task.all_sentences))
        return fits

    def train(self, task: Task, runner: Runner) -> Outcome:
        settings, voters = self.resolved(task), runner.run(self.first_fits(task))
        mean = torch.stack([marginals(voter.predicted, task.corpus.sentences) for voter in voters]).mean(0)
        entity = 1 - mean[:, 0]

        stage = Stage("distillation", SoftLoss(entity, given_entity(mean)), settings["student_steps"])
        [student] = runner.run([self.fit(task, "final", stage, learning_rate=settings["student_learning_rate"])])
        if not settings["self_training_steps"]:
            return Outcome(members=[student], steps={"voters": voters})

        stage = Stage("self-training", SelfTraining(entity), settings["self_training_steps"], augment=True)
        stages, rate = stage.split(settings["period"]), settings["self_training_learning_rate"]
        fit = self.fit(task, "final", *stages, index=1, start=student.checkpoint, learning_rate=rate)
        return Outcome(members=runner.run([fit]), steps={"voters": voters, "before self-training": [student]})
