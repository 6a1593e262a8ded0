"""The span head's layer, and the scores that it gives a loss. `inference.SpanSet` has their layout, and decodes them.

Throughout, [words, widths] stands for the spans that start at each word, the shortest first.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from weaktag.models.inference import FORBIDDEN, OUTSIDE, SpanSet
from weaktag.models.objectives import Scores

_UNITS = 64
_PRIOR = -4.0
"""Every span's score before training. Few spans are entities, and a robust loss learns nothing from a wild start."""
_SCORE_RANGE = 40
"""Sums of odds are several times as fast as `logsumexp`. Within this range, their products stay in float32's."""


class SpanLayer(nn.Module):
    """A span's score is the mean of its words' own, plus a small network's for its two ends and its width.

    A span then competes with those that it conflicts with: its odds are divided by 1 plus the sum of theirs. Without
    that, the parts of an entity outscore the whole when the labels are weak.
    """

    bias: Tensor
    """[tags]: where a bias towards O goes."""
    widths: Tensor
    rivals: Tensor
    """[width, other's width, other's start]: 1 for the spans that one starting in the middle conflicts with."""

    def __init__(self, inputs: int, spans: SpanSet) -> None:
        super().__init__()
        self.spans = spans
        self.first, self.last = nn.Linear(inputs, _UNITS), nn.Linear(inputs, _UNITS)
        self.each = nn.Linear(inputs, 1 + len(spans.types))
        self.width = nn.Parameter(torch.zeros(spans.longest, _UNITS))
        self.types = nn.Linear(_UNITS, 1 + len(spans.types))
        widths, starts = torch.arange(1, 1 + spans.longest), torch.arange(1 - spans.longest, spans.longest)
        width, other_width, start = torch.meshgrid(widths, widths, starts, indexing="ij")
        rivals = spans.conflict((0, width), (start, start + other_width)) & ((start != 0) | (other_width != width))
        self.register_buffer("bias", torch.zeros(len(spans.labels)))
        self.register_buffer("widths", widths[:, None].float(), persistent=False)
        self.register_buffer("rivals", rivals.float(), persistent=False)

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.width)
        nn.init.zeros_(self.bias)

    def forward(self, words: Tensor, linked: Tensor) -> Tensor:
        """From [words, inputs] to [words, tags]. A span that runs out of its window is `FORBIDDEN`."""
        longest, fits = self.spans.longest, fitting(linked, self.spans.longest)[:, :, None]
        scores = self.own_scores(words)
        odds = _odds(scores).sum(2) * fits[:, :, 0]
        rivals = functional.conv1d(odds.T[None], self.rivals, padding=longest - 1)[0].T
        scores = torch.where(fits, scores - rivals.float().log1p()[:, :, None], FORBIDDEN)
        return functional.pad(scores.flatten(1), (1 + len(self.spans.types), 0)) + self.bias

    def own_scores(self, words: Tensor) -> Tensor:
        """[words, widths, types], before the spans compete. The types share one output, and so what edges look like."""
        first, longest = self.first(words), self.spans.longest
        hidden = first[:, None] + _ahead(self.last(words), longest) + self.width.to(first.dtype)
        mean = _ahead(self.each(words).float(), longest).cumsum(1) / self.widths
        outputs = self.types(functional.gelu(hidden)).float() + mean
        return _PRIOR + outputs[:, :, :1] + outputs[:, :, 1:]


def _odds(scores: Tensor) -> Tensor:
    """The gradient passes the clamp, or clean sentences could never teach a span that weak labels have ruled out."""
    scores = scores.clamp(min=FORBIDDEN)  # The log of a weight of 0 is infinite.
    return (scores.detach().clamp(-_SCORE_RANGE, _SCORE_RANGE) + (scores - scores.detach())).exp()


def _ahead(rows: Tensor, count: int) -> Tensor:
    """From [words, n] to [words, count, n]: each row and those after it, with zeros past the end."""
    padded = functional.pad(rows, (0, 0, 0, count - 1))
    return torch.stack([padded[step : step + rows.shape[0]] for step in range(count)], dim=1)


def fitting(linked: Tensor, longest: int) -> Tensor:
    """[words, widths]: whether all of the span's words are in one window."""
    windows = _ahead((~linked).long().cumsum(0)[:, None], longest)[:, :, 0]
    return windows == windows[:, :1]


@dataclass(frozen=True)
class SpanScores(Scores):
    """Scores under a softmax for each span. There is no path of tags, so there are only likelihoods to ask for."""

    spans: SpanSet
    fits: Tensor
    """[words, widths]: the spans that count, which are those of real words within one window."""

    def of_spans(self, rows: Tensor) -> Tensor:
        """From [words, tags] to [words, widths, types]."""
        return rows[:, 1 + len(self.spans.types) :].unflatten(1, (self.spans.longest, -1))

    def span_log_likelihood(self, bias: Tensor) -> Tensor:
        """[words, widths]: the log probability that the span is labelled as `bias` allows; 0 unless it `fits`.

        The weight that `bias` does not give to a span's types goes to "none". So does O's, if that is more.
        """
        weights, odds = _odds(self.of_spans(bias)), _odds(self._log_odds())
        none = torch.maximum(bias[:, OUTSIDE, None].exp(), 1 - weights.sum(2))
        return ((none + (weights * odds).sum(2)).log() - odds.sum(2).log1p()) * self.fits

    def word_log_likelihood(self, bias: Tensor) -> Tensor:
        """A word is labelled rightly if all the spans that it is in are."""
        longest = self.spans.longest
        # Column k sums a word's spans that reach at least `longest - 1 - k` words further on.
        reaching = functional.pad(self.span_log_likelihood(bias).flip(1).cumsum(1), (0, 0, longest - 1, 0))
        return _ahead(reaching, longest)[: len(bias)].diagonal(dim1=1, dim2=2).sum(1)

    def log_likelihood(self, bias: Tensor) -> Tensor:
        return self.span_log_likelihood(bias).sum()

    def cross_entropy(self, probabilities: Tensor) -> Tensor:
        log_odds = self._log_odds().clamp(max=_SCORE_RANGE)
        spans = _odds(log_odds).sum(2).log1p() - (self.of_spans(probabilities) * log_odds).sum(2)
        return (spans * self.fits).sum(1)

    def log_probabilities(self) -> Tensor:
        raise NotImplementedError("With decoder=spans a word has no single tag. Use word_log_likelihood.")

    def _log_odds(self) -> Tensor:
        """[words, widths, types]: against "none"."""
        return self.of_spans(self.emissions) - self.emissions[:, OUTSIDE, None, None]
