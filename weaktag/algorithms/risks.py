"""CuPUL's losses (the voters' risk, Conf-MPU and soft targets), and the priors that weigh their classes."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from weaktag.algorithms.task import Task, known_types
from weaktag.errors import OptionError
from weaktag.models.inference import FORBIDDEN, OUTSIDE
from weaktag.models.objectives import Scores, WordRows

Clamp = Literal["word", "batch", "none"]
FIRST_EXPONENT = 0.3


def generalised_cross_entropy(log_probability: Tensor, exponent: Tensor | float) -> Tensor:
    """(1 - p^r) / r: cross-entropy (Eq. 12) as r goes to 0, and the absolute error (Eq. 13) at r = 1."""
    exponent = exponent.clamp(min=1e-6) if isinstance(exponent, Tensor) else max(exponent, 1e-6)
    return -torch.expm1(exponent * log_probability) / exponent


def ramped(exponent: float, ramp: int, step: Tensor) -> Tensor:
    """The exponent rises over `ramp` steps: from a random start, the absolute error can lose a type for good."""
    first = min(exponent, FIRST_EXPONENT) if ramp else exponent
    return first + (exponent - first) * (step / max(ramp, 1)).clamp(max=1)


def type_priors(task: Task, given: str | None, entity_rate: float) -> Tensor:
    """[types]: each type's share of all words, as `given` in a setting, or else assumed."""
    types = task.architecture.types
    return assumed_priors(known_types(task), len(types), entity_rate) if given is None else given_priors(given, types)


def assumed_priors(group: Tensor, types: int, entity_rate: float) -> Tensor:
    """[types]: an assumed total, shared by the square root of the label counts.

    The counts themselves say more about the dictionary than about the text, and starve the rare types.
    """
    roots = torch.bincount(group, minlength=types + 1)[1:].sqrt()
    return entity_rate * roots / roots.sum()


def given_priors(text: str, types: tuple[str, ...]) -> Tensor:
    """[types], from text such as `PER:0.04,LOC:0.03`."""
    example = ",".join(f"{name}:0.03" for name in types)
    try:
        given = {name.strip(): float(value) for name, _, value in (item.rpartition(":") for item in text.split(","))}
        priors = torch.tensor([given[name] for name in types])
    except (ValueError, KeyError):
        problem = (
            f"priors={text} must give a share for each type, as in priors={example}. Or set priors=auto to "
            "derive them from your labels, as you must under the preset of a corpus with other types."
        )
        raise OptionError(("priors",), problem) from None
    if not (priors.min() > 0 and priors.sum() < 1):
        raise OptionError(("priors",), f"priors={text} must be above 0, and add up to less than 1.")
    return priors


def class_means(group: Tensor, weight: Tensor, classes: int) -> Tensor:
    """[words]: coefficients that turn a sum over words into Σ_i weight_i · (mean over the words of class i).

    Words with weight 0 do not count, and a class with no word adds nothing.
    """
    members = (group.unsqueeze(1) == torch.arange(classes, device=group.device)) & (weight > 0).unsqueeze(1)
    return weight / members.sum(0)[group].clamp(min=1)


@dataclass(frozen=True)
class ClassRisk:
    """Eq. 5: Σ_i γ π_i · mean loss on class i + (1 - Σπ) · mean loss on O, with means over the batch."""

    target: WordRows
    """[words, tags]: the tags that count as right, or with soft labels each tag's probability."""
    group: Tensor
    """[words]: 0 for unlabelled, else the type's number."""
    weight: Tensor
    """[words]: the factor of the word's class, or 0 for a word that is left out."""
    exponent: float
    ramp: int

    def terms(self, scores: Scores) -> tuple[Tensor, Tensor, Tensor]:
        """[words] each: the coefficient, the loss against the label and the loss against O."""
        log_probabilities = scores.log_probabilities()
        exponent = ramped(self.exponent, self.ramp, scores.step)
        if self.target.is_floating_point():
            as_label = (self.target * generalised_cross_entropy(log_probabilities, exponent)).sum(1)
        else:
            right = torch.where(self.target, log_probabilities, FORBIDDEN).logsumexp(1)
            as_label = generalised_cross_entropy(right, exponent)
        return (
            class_means(self.group, self.weight * scores.real, self.target.shape[1]),
            as_label,
            generalised_cross_entropy(log_probabilities[:, OUTSIDE], exponent),
        )

    def loss(self, scores: Scores) -> Tensor:
        coefficient, as_label, _ = self.terms(scores)
        return (coefficient * as_label).sum()


@dataclass(frozen=True)
class ConfMPU(ClassRisk):
    """Eq. 9. The weight of a labelled word is γ π_i, and that of an unlabelled one 1."""

    confidence: Tensor
    """[words]: λ, the probability of being any entity (Eq. 11)."""
    threshold: float
    """ε."""
    clamp: Clamp

    def loss(self, scores: Scores) -> Tensor:
        coefficient, as_label, as_outside = self.terms(scores)
        labelled, confident = self.group > 0, self.confidence > self.threshold
        positive = as_label + (confident / self.confidence.clamp(min=1e-6) - 1) * as_outside
        if self.clamp == "word":
            positive = positive.clamp(min=0)
        positive_risk = (coefficient * labelled * positive).sum()
        if self.clamp == "batch":
            positive_risk = positive_risk.clamp(min=0)
        return positive_risk + (coefficient * (~labelled & ~confident) * as_outside).sum()


@dataclass(frozen=True)
class SoftTargets:
    """The mean KL divergence from given distributions. A word whose row is zero is left out."""

    targets: Tensor
    """[words, tags]."""

    def loss(self, scores: Scores) -> Tensor:
        divergence = (torch.xlogy(self.targets, self.targets) - self.targets * scores.log_probabilities()).sum(1)
        return scores.mean(divergence, self.targets.sum(1) > 0)


def sharpened(probabilities: Tensor) -> Tensor:
    """[words, tags]: squared, divided by each tag's total, and normalised (§4.5). Rows of zeros stay so."""
    weights = probabilities.square() / probabilities.sum(0).clamp(min=1e-12)
    return weights / weights.sum(1, keepdim=True).clamp(min=1e-30)


@dataclass(frozen=True)
class OwnTypes:
    """Self-training: the network's own sharpened predictions say which type a word has, if it is an entity."""

    outside: Tensor
    """[words]: the probability of O. It is never renewed, or ever more words would become entities."""

    def renewed(self, probabilities: Tensor) -> SoftTargets:
        is_outside, outside = torch.arange(probabilities.shape[1]) == OUTSIDE, self.outside.unsqueeze(1)
        return SoftTargets(torch.where(is_outside, outside, (1 - outside) * sharpened(probabilities * ~is_outside)))
