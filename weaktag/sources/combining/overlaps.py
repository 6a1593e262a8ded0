"""Spans that overlap cannot both be entities. This turns each span's own odds into probabilities that respect that."""

import numpy as np


class Overlaps:
    """A set of spans that do not overlap has a probability in proportion to the product of their odds."""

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
