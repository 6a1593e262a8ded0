"""Spans, and the collection that holds them. Spans may nest, cross, or have the same edges and different types.

Readers keep every span. A consumer that has room for only one span on each word calls `Spans.flat`.
"""

import logging
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, groupby
from typing import Any

import numpy as np

log = logging.getLogger(__name__)

NOT_AN_ENTITY = "O"
"""As the type of a term or a pattern: what it matches is known to be no entity."""


@dataclass(frozen=True, slots=True)
class Span:
    """An entity from `start` up to `end`: code points in a record, word positions in `Corpus.entities`."""

    start: int
    end: int
    label: str
    alternatives: tuple[str, ...] = ()
    """Other types that the span may have instead, as for an ambiguous dictionary term."""
    score: float | None = None
    id: str | None = field(default=None, kw_only=True)
    """What the span refers to, such as a MeSH id. It comes from the file, or from the term that matched."""
    id_score: float | None = field(default=None, kw_only=True)
    """How like the span is to the term that gave it its id, from 0 to 1."""
    sources: tuple[str, ...] = field(default=(), kw_only=True)
    """The names of the sources that gave it, where there are several."""

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.label, *self.alternatives)

    @property
    def edges(self) -> tuple[int, int]:
        return self.start, self.end

    def moved(self, start: int, end: int) -> "Span":
        label, others, score = self.label, self.alternatives, self.score
        return Span(start, end, label, others, score, id=self.id, id_score=self.id_score, sources=self.sources)


@dataclass(frozen=True, slots=True)
class Misfit(Span):
    """A gold entity that no tagger can give, counted in the words that it touches."""

    whole_words: bool = False
    """If so, it crosses the end of a sentence. If not, it starts or ends where no word does."""
    inner: bool = False
    """Whether it lies within another gold entity by its characters. Its words alone cannot show that."""


class Spans(tuple[Span, ...]):
    """A tuple of spans, sorted by start and then longest first. Spans with the same edges keep their given order."""

    def __new__(cls, spans: Iterable[Span] = ()) -> "Spans":
        if isinstance(spans, Spans):
            return spans
        return super().__new__(cls, sorted(spans, key=lambda span: (span.start, -span.end)))

    def overlapping(self, start: int, end: int) -> list[Span]:
        """The spans that share a position with the range from `start` up to `end`, in order."""
        first = bisect_right(self._furthest_ends, start)
        last = bisect_left(self._starts, end, first)
        return [span for span in self[first:last] if span.end > start]

    @property
    def is_flat(self) -> bool:
        """Whether no two spans overlap."""
        return are_apart(self)

    def flat(self) -> "Spans":
        """Spans that do not overlap. Of overlapping ones the leftmost, and then the longest, stays.

        The types of spans with the same edges become alternatives of the first. Tell the user with `warn_left_out`.
        """
        return self._without_conflicts(nested=False)

    def uncrossed(self) -> "Spans":
        """As `flat`, except that a span within another stays."""
        return self._without_conflicts(nested=True)

    def inner(self) -> list[Span]:
        """The spans that lie within a longer one."""
        found: list[Span] = []
        reached = 0
        for (_, end), same in groupby(() if self.is_flat else self, lambda span: span.edges):
            if end <= reached:
                found += same
            reached = max(reached, end)
        return found

    def _without_conflicts(self, nested: bool) -> "Spans":
        if self.is_flat:
            return self
        kept: list[Span] = []
        open_ends: list[int] = []  # Of the kept spans that reach this far, the outermost first.
        for span in self:
            while open_ends and open_ends[-1] <= span.start:
                open_ends.pop()
            if kept and kept[-1].edges == span.edges:
                added = tuple(label for label in span.labels if label not in kept[-1].labels)
                kept[-1] = replace(kept[-1], alternatives=kept[-1].alternatives + added)
            elif not open_ends or (nested and span.end <= open_ends[-1]):
                kept.append(span)
                open_ends.append(span.end)
        return Spans(kept)

    @cached_property
    def _starts(self) -> list[int]:
        return [span.start for span in self]

    @cached_property
    def _furthest_ends(self) -> list[int]:
        """For each span, the furthest end so far. The ends themselves are not in order where spans nest."""
        return list(accumulate((span.end for span in self), max))


def are_apart(spans: Iterable[Span]) -> bool:
    """Whether each span ends before the next begins."""
    reached = 0
    for span in spans:
        if span.start < reached:
            return False
        reached = span.end
    return True


def joined_ids(known: str | None, added: str) -> str:
    """The ids of both, sorted and joined by bars."""
    return added if known in (None, added) else "|".join(sorted({*f"{known}|{added}".split("|")}))


def span_json(span: Span, text: str) -> dict[str, Any]:
    row: dict[str, Any] = {"start": span.start, "end": span.end, "label": span.label}
    row["text"] = text[span.start : span.end]
    if span.alternatives:
        row["alternatives"] = list(span.alternatives)
    if span.score is not None:
        row["score"] = float(span.score)
    if span.id is not None:
        row["id"] = span.id
    if span.id_score is not None:
        row["id_score"] = span.id_score
    if span.sources:
        row["sources"] = list(span.sources)
    return row


def warn_left_out(count: int, consumer: str, conflict: str = "overlap") -> None:
    """Say how many spans `flat` or `uncrossed` removed for `consumer`, such as "the training labels" or "CoNLL"."""
    if count:
        log.warning(
            "Left %s out of %s, where spans cannot %s. The leftmost and then the longest span stays, and "
            "types on the same words become its alternatives.",
            "1 overlapping span" if count == 1 else f"{count:,} overlapping spans",
            consumer,
            conflict,
        )


def covered(spans: Iterable[Span], words: int) -> np.ndarray:
    """[words]: whether the word is in one of the spans, which count words."""
    inside = np.zeros(words, dtype=bool)
    for span in spans:
        inside[span.start : span.end] = True
    return inside
