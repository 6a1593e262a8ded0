"""Negative sampling (Li et al. 2021, ICLR): a span classifier that takes only a few unlabelled spans for no entity.

A sentence has many spans and few missed entities, so a small sample of its unlabelled spans seldom holds one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor

from weaktag.plugin import (
    Algorithm,
    Fit,
    Outcome,
    Runner,
    Scores,
    SpanScores,
    Stage,
    Task,
    known_tags,
    only,
    setting,
    unknown_as_outside,
)

_PRIME = 32_749


@dataclass(frozen=True)
class SampledSpans:
    """Cross-entropy on the labelled spans, and on a new sample of the others at each step."""

    allowed: Tensor
    """[words, tags]."""
    chance: Tensor
    """[words]: the probability that an unlabelled span of the word's sentence is in a sample."""
    draws: Tensor
    """[words, widths, 2]: random a and b. A span draws (a + b × step) mod a prime, which a GPU can replay."""

    def loss(self, scores: Scores) -> Tensor:
        assert isinstance(scores, SpanScores)
        start, stride = self.draws.long().unbind(2)
        sampled = (start + stride * scores.step.long()) % _PRIME < _PRIME * self.chance[:, None]
        counted = (sampled | scores.of_spans(self.allowed).any(2)) & scores.fits
        return -(scores.span_log_likelihood(only(self.allowed)) * counted).sum() / counted.sum().clamp(min=1)


def chances(lengths: Tensor, labelled: Tensor, longest: int, rate: float) -> Tensor:
    """[sentences]: the probability with which ⌈λn⌉ unlabelled spans are expected, of a sentence with n words."""
    spans = (lengths[:, None] - torch.arange(longest)).clamp(min=0).sum(1)
    return ((rate * lengths.double()).ceil() / (spans - labelled).clamp(min=1)).clamp(max=1).float()


@dataclass(frozen=True, kw_only=True)
class NegativeSampling(Algorithm):
    decoder: Literal["spans"] = "spans"
    rate: float = setting(0.35, above=0, search={"low": 0.1, "high": 4.0, "log": True})
    """λ: how many unlabelled spans a step takes for each word."""

    learns_spans: ClassVar[bool] = True

    def first_fits(self, task: Task) -> Sequence[Fit]:
        text, longest = task.corpus.sentences, task.architecture.longest
        starts = [span.start for span in task.corpus.entities if span.end - span.start <= longest]
        labelled = torch.bincount(torch.tensor(text.bounds.searchsorted(starts, "right") - 1), minlength=len(text))
        lengths, random = torch.tensor(text.lengths), torch.Generator().manual_seed(task.seed)
        objective = SampledSpans(
            unknown_as_outside(known_tags(task)),
            chances(lengths, labelled, longest, self.rate).repeat_interleave(lengths),
            torch.randint(_PRIME, (text.word_count, longest, 2), generator=random, dtype=torch.int16),
        )
        return [self.fit(task, "final", Stage("training", objective, self.length(task)))]

    def train(self, task: Task, runner: Runner) -> Outcome:
        return Outcome(members=runner.run(self.first_fits(task)))
