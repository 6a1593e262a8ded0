"""The loss that Simple, M-CRF and both k-fold methods share (Jie et al. 2019, §3). They differ only in q."""

from dataclasses import dataclass

import torch
from torch import Tensor

from weaktag.models.inference import FORBIDDEN, OUTSIDE
from weaktag.models.objectives import Scores, WordRows


@dataclass(frozen=True)
class WeightedPaths:
    """log Z - log Σ_y exp(score(y) + Σ_t log q_t(y_t)), for each word of the batch."""

    log_q: WordRows
    """[words, tags]."""

    def loss(self, scores: Scores) -> Tensor:
        return -scores.log_likelihood(self.log_q) / scores.real.sum()


def only(allowed: Tensor) -> Tensor:
    """[words, tags]: the log q that is 1 for allowed tags and 0 for the others."""
    return torch.where(allowed, 0.0, FORBIDDEN)


def unknown_as_outside(known: Tensor) -> Tensor:
    allowed = known.clone()
    allowed[:, OUTSIDE] |= ~known.any(1)
    return allowed


def unknown_as_anything(known: Tensor) -> Tensor:
    return known | ~known.any(1, keepdim=True)
