"""Every distinct span that some source proposes, how each source stands to it, and which of them overlap."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from weaktag.datasets.spans import Span
from weaktag.sources.text import Labelling


class Stance(IntEnum):
    ABSTAINS = 0
    """It did not see the words, or it never gives this type and has no span here."""
    SILENT = 1
    AGREES = 2
    PART = 3
    """It marks only a part of the span."""
    CONFLICTS = 4
    """It gives the words another type, or has a span that runs beyond them."""


@dataclass(frozen=True, eq=False)
class Proposals:
    """One source's spans, with a row for each type of an ambiguous one."""

    span: np.ndarray
    """The row's place in `Labelling.entities`."""
    candidate: np.ndarray


@dataclass(frozen=True, eq=False)
class Candidates:
    """Sorted by start, end and type."""

    types: tuple[str, ...]
    starts: np.ndarray
    ends: np.ndarray
    kinds: np.ndarray
    """Places in `types`."""
    stances: np.ndarray
    """[sources, candidates]."""
    proposals: Sequence[Proposals]

    @classmethod
    def of(cls, labellings: Sequence[Labelling]) -> "Candidates":
        types = tuple(sorted({name for source in labellings for span in source.entities for name in span.labels}))
        numbers, words = {name: number for number, name in enumerate(types)}, len(labellings[0].seen)
        rows = []
        for source in labellings:
            spans = source.entities
            index = np.repeat(np.arange(len(spans)), [1 + len(span.alternatives) for span in spans])
            kinds = np.array([numbers[name] for span in spans for name in span.labels], dtype=np.int64)
            starts, ends = edges(spans)
            rows.append((index, (starts[index] * (words + 1) + ends[index]) * len(types) + kinds))
        distinct = np.unique(np.concatenate([keys for _, keys in rows]))
        places, kinds = np.divmod(distinct, max(1, len(types)))
        starts, ends = np.divmod(places, words + 1)
        proposals = [Proposals(index, np.searchsorted(distinct, keys)) for index, keys in rows]
        stances = [
            _stances(source.seen, own.candidate, starts, ends, kinds)
            for source, own in zip(labellings, proposals, strict=True)
        ]
        return cls(types, starts, ends, kinds, np.stack(stances), proposals)

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def agrees(self) -> np.ndarray:
        """[sources, candidates]."""
        return self.stances == Stance.AGREES

    @cached_property
    def places(self) -> np.ndarray:
        """[candidates]: a number that those with the same edges share."""
        return np.cumsum((np.diff(self.starts, prepend=-1) != 0) | (np.diff(self.ends, prepend=-1) != 0)) - 1

    @cached_property
    def overlaps(self) -> "Overlaps":
        return Overlaps(self.starts, self.ends)

    @cached_property
    def shapes(self) -> np.ndarray:
        """[candidates]: the type, and whether there is more than one word. A source may be good at only one length."""
        return 2 * self.kinds + (self.ends - self.starts > 1)


def _stances(seen: np.ndarray, own: np.ndarray, starts: np.ndarray, ends: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    furthest = reach(starts[own], ends[own], len(seen))
    before = np.append(0, furthest)[starts]
    touched = furthest[ends - 1] > starts
    within = (before <= starts) & (furthest[ends - 1] <= ends) & (furthest[starts] < ends)
    stances = np.where(seen[starts] & np.isin(kinds, kinds[own]), Stance.SILENT, Stance.ABSTAINS).astype(np.int8)
    stances[touched] = np.where(within, Stance.PART, Stance.CONFLICTS)[touched]
    stances[own] = Stance.AGREES
    return stances


def edges(spans: Sequence[Span]) -> tuple[np.ndarray, np.ndarray]:
    """[spans] each: the starts and the ends."""
    starts = np.fromiter((span.start for span in spans), np.int64, len(spans))
    return starts, np.fromiter((span.end for span in spans), np.int64, len(spans))


def reach(starts: np.ndarray, ends: np.ndarray, words: int) -> np.ndarray:
    """[words]: the furthest end of the spans that start at or before each word.

    So some span holds all of `start:end` if `reach[start] >= end`, and touches it if `reach[end - 1] > start`.
    """
    furthest = np.zeros(words, dtype=np.int64)
    np.maximum.at(furthest, starts, ends)
    return np.maximum.accumulate(furthest)


class Overlaps:
    """Turns each span's own odds into probabilities, given that spans which overlap cannot both be entities.

    A set of spans that do not overlap has a probability in proportion to the product of their odds.
    """

    def __init__(self, starts: np.ndarray, ends: np.ndarray) -> None:
        order = np.argsort(starts, kind="stable")
        opens = np.append(True, starts[order][1:] >= np.maximum.accumulate(ends[order])[:-1])[: len(starts)]
        self.cluster = np.empty(len(starts), dtype=np.int64)
        """[spans]: the same for spans that are joined by a chain of overlaps."""
        self.cluster[order] = np.cumsum(opens) - 1
        self._forward = _Pass(starts, ends, self.cluster)
        self._backward = _Pass(-ends, -starts, self.cluster.max(initial=0) - self.cluster)

    def marginals(self, log_odds: np.ndarray) -> np.ndarray:
        """[spans]: the probability that each is in the set."""
        before, total = self._forward.sums(log_odds)
        after, _ = self._backward.sums(log_odds)
        return np.exp(before + log_odds + after - total).clip(max=1)


class _Pass:
    """Sums over the sets, taking the spans in the order of their ends. All clusters take each step together."""

    def __init__(self, starts: np.ndarray, ends: np.ndarray, cluster: np.ndarray) -> None:
        self._order = np.argsort(ends, kind="stable")
        cluster = cluster[self._order]
        first = np.searchsorted(cluster, cluster)
        self._last = np.searchsorted(cluster, cluster, side="right") - 1
        rank = np.arange(len(cluster)) - first
        self._steps = np.split(np.argsort(rank, kind="stable"), np.cumsum(np.bincount(rank))[:-1])
        # The last span that ends before this one starts, or -1 if its cluster has none.
        earlier = np.searchsorted(ends[self._order], starts[self._order], side="right") - 1
        self._earlier = np.where(earlier >= first, earlier, -1)

    def sums(self, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[spans] each: the log sum over the sets of the cluster that lie before the span, and over all of its sets."""
        odds, sums = log_odds[self._order], np.zeros(len(log_odds) + 1)
        for rank, step in enumerate(self._steps):
            sums[step] = np.logaddexp(sums[step - 1] if rank else 0, odds[step] + sums[self._earlier[step]])
        before, total = np.empty_like(odds), np.empty_like(odds)
        before[self._order], total[self._order] = sums[self._earlier], sums[self._last]
        return before, total
