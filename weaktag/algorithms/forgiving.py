"""`auto`'s loss. It expects the labels to miss entities, and so forgives unlabelled words more than labelled ones."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from weaktag.algorithms.risks import generalised_cross_entropy
from weaktag.algorithms.task import Task, hard_labels, known_types
from weaktag.models.heads import BioesHead
from weaktag.models.inference import OUTSIDE
from weaktag.models.objectives import Scores, WordRows

_LABELLED_EXPONENT, _UNLABELLED_EXPONENT = 0.3, 0.7
_DOUBT = 0.3
"""An unlabelled word may be part of an entity if the voter gives that this probability."""


@dataclass(frozen=True)
class ForgivingLoss:
    """The weighted mean of (1 - p^r) / r, where p is the probability of a word's label, or of O if it has none."""

    log_q: WordRows
    """[words, tags]."""
    weight: Tensor
    labelled: Tensor
    unknown: Tensor
    """[words] each. An unknown word is neither labelled nor known to be O."""
    first: Tensor
    """[words]: whether it opens a sentence."""
    open_edges_after: int | None
    """From this step on, `half_labelled` words are left out."""

    def loss(self, scores: Scores) -> Tensor:
        right = scores.word_log_likelihood(self.log_q)
        weight = self.weight
        if self.open_edges_after is not None:
            doubted = self.unknown & scores.real & (right.detach().exp() < 1 - _DOUBT)
            half = half_labelled(self.labelled & scores.real, doubted, self.first)
            weight = weight * ~(half & (scores.step >= self.open_edges_after))
        exponent = torch.where(self.labelled, _LABELLED_EXPONENT, _UNLABELLED_EXPONENT)
        return scores.mean(weight * generalised_cross_entropy(right, exponent))


@dataclass(frozen=True)
class StudentLoss(ForgivingLoss):
    """Cross-entropy with the voters' probabilities, plus half of the loss that the voters had.

    From the voters alone, a student can at best copy them. From the labels alone, it learns their gaps.
    """

    taught: Tensor
    """[words, tags]."""

    def loss(self, scores: Scores) -> Tensor:
        return scores.mean(scores.cross_entropy(self.taught)) + 0.5 * super().loss(scores)


def half_labelled(labelled: Tensor, doubted: Tensor, first: Tensor) -> Tensor:
    """[words]: those in a run of both labelled and doubted words, such as "renal failure" with a label on "failure".

    Such a run would teach the wrong edges.
    """
    inside = labelled | doubted
    run = (first | ~inside | ~inside.roll(1)).cumsum(0)
    counts = torch.zeros(len(run) + 1, 2, device=run.device)
    counts.index_add_(0, run, torch.stack([labelled, doubted], dim=1).float())
    return (counts[run] > 0).all(1)


def forgiving_loss(
    task: Task, share: float, held_out: np.ndarray | None, open_edges_after: int | None
) -> ForgivingLoss:
    """The labelled words together weigh `share` times the others, and each type by the square root of its count.

    The `held_out` words leave the loss. Were they trained as O, the voter would learn that instead.
    """
    text, outside = task.corpus.sentences, torch.from_numpy(task.corpus.known_outside)
    types = known_types(task)
    labelled = types > 0
    taught = labelled if held_out is None else labelled & torch.from_numpy(~held_out)
    weight = (
        taught * torch.bincount(types[taught], minlength=1 + len(task.architecture.types)).clamp(min=1)[types].rsqrt()
    )
    weight *= share / weight.sum()
    weight[~labelled] = usual = 1 / max(1, int((~labelled).sum()))
    # A word that is known to be O counts as much as a labelled one, unless there are more of those words.
    weight[outside & ~labelled] = max(usual, share / max(int(labelled.sum()), int(outside.sum())))
    # Not the soft labels of several sources: this loss would take the O that they leave room for.
    log_q = hard_labels(task)
    first = torch.from_numpy(np.isin(np.arange(text.word_count), text.bounds))
    return ForgivingLoss(log_q, weight * len(weight), labelled, ~labelled & ~outside, first, open_edges_after)


def student_loss(task: Task, own: ForgivingLoss, probabilities: np.ndarray) -> StudentLoss:
    """`probabilities` are the voters'. They have four tags for each type, even if the student has one.

    An unknown word counts as O only so far as the voters agree, since a fine-tuned encoder could learn every gap.
    """
    if task.architecture.decoder == "softmax":
        probabilities = BioesHead(task.architecture.types).by_class(probabilities)
    taught = torch.from_numpy(probabilities)
    weight = torch.where(own.unknown, own.weight * taught[:, OUTSIDE], own.weight)
    return StudentLoss(**vars(replace(own, weight=weight)), taught=taught.half())
