"""Conf-MPU (Zhou et al. 2022, ACL): multi-class positive and unlabelled learning, guided by a confidence score.

A first model learns how likely each word is to be any entity. The tagger's risk then leaves out the unlabelled words
that are likely ones. The loss is the absolute error, which for a probability p of the right tag is 1 - p.
"""

from collections.abc import Sequence
from dataclasses import dataclass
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
    known_tags,
    known_types,
    marginals,
    setting,
    type_priors,
)


@dataclass(frozen=True)
class BinaryRisk:
    """The non-negative risk of positive and unlabelled data: γ π R_P⁺ + max(0, R_U⁻ - π R_P⁻)."""

    labelled: Tensor
    """[words]."""
    prior: float
    gamma: float

    def loss(self, scores: Scores) -> Tensor:
        outside = scores.log_probabilities()[:, 0].exp()
        missed = scores.mean(outside, self.labelled)
        negative = scores.mean(1 - outside, ~self.labelled) - self.prior * scores.mean(1 - outside, self.labelled)
        return self.gamma * self.prior * missed + negative.clamp(min=0)


def labelled_risk(as_label: Tensor, as_outside: Tensor, confidence: Tensor, threshold: float) -> Tensor:
    """[words]: max(0, ℓ(label) + 1[λ > τ] ℓ(O) / λ - ℓ(O)), from the losses ℓ and the confidence λ."""
    weight = (confidence > threshold) / confidence.clamp(min=1e-6)
    return (as_label + (weight - 1) * as_outside).clamp(min=0)


@dataclass(frozen=True)
class ConfidentRisk:
    """γ Σ_i π_i · the mean `labelled_risk` of type i, plus the mean of 1[λ ≤ τ] ℓ(O) over the unlabelled words."""

    allowed: Tensor
    """[words, tags]."""
    types: Tensor
    confidence: Tensor
    """[words] each."""
    priors: tuple[float, ...]
    gamma: float
    threshold: float

    def loss(self, scores: Scores) -> Tensor:
        probabilities = scores.log_probabilities().exp()
        as_label, as_outside = 1 - (probabilities * self.allowed).sum(1), 1 - probabilities[:, 0]
        risk = labelled_risk(as_label, as_outside, self.confidence, self.threshold)
        by_type = [prior * scores.mean(risk, self.types == number) for number, prior in enumerate(self.priors, 1)]
        unlabelled = scores.mean((self.confidence <= self.threshold) * as_outside, self.types == 0)
        return self.gamma * torch.stack(by_type).sum() + unlabelled


@dataclass(frozen=True, kw_only=True)
class ConfMPU(Algorithm):
    """`steps` or `epochs` is the length of each of the two fits."""

    gamma: float = setting(15.0, above=0, search={"low": 1.0, "high": 30.0, "log": True})
    """γ, the weight of the labelled words: the authors' for CoNLL03. With much less, rare types are lost to O."""
    confidence_gamma: float | None = setting(None, above=0)
    """The same for the first model."""
    threshold: float = setting(0.5, above=0, most=1)
    """τ."""
    entity_rate: float = setting(0.16, above=0, below=1)
    """Σπ, unless `priors` gives each π."""
    priors: str | None = None

    LENGTHS: ClassVar = {**Algorithm.LENGTHS, "frozen": Length(1, 150, 2000)}

    def resolved(self, task: Task) -> dict[str, Any]:
        # On a frozen encoder, a first model with the tagger's γ takes too many words for entities.
        derived = self.gamma if task.architecture.layers else 2.5
        return super().resolved(task) | {"confidence_gamma": self.confidence_gamma or derived}

    def first_fits(self, task: Task) -> Sequence[Fit]:
        prior = float(type_priors(task, self.priors, self.entity_rate).sum())
        risk = BinaryRisk(known_types(task) > 0, prior, self.resolved(task)["confidence_gamma"])
        return [self.fit(task, "confidence", Stage("confidence", risk, self.length(task)), predict=task.all_sentences)]

    def train(self, task: Task, runner: Runner) -> Outcome:
        [binary] = runner.run(self.first_fits(task))
        confidence = 1 - marginals(binary.predicted, task.corpus.sentences)[:, 0]
        types, priors = known_types(task), tuple(type_priors(task, self.priors, self.entity_rate).tolist())
        risk = ConfidentRisk(known_tags(task), types, confidence, priors, self.gamma, self.threshold)
        left_out = int((confidence[types == 0] > self.threshold).sum())
        return Outcome(
            members=runner.run([self.fit(task, "final", Stage("training", risk, self.length(task)))]),
            details={"priors": dict(zip(task.architecture.types, priors, strict=True))},
            metrics={"unlabelled_words_left_out": left_out},
        )
