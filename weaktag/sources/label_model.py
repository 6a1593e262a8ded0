"""The label model: the probability that each candidate is an entity, estimated from the sources alone.

A candidate is a distinct span that some source proposes. Its odds come from the precision of the sources that give it,
and fall with the recall of those that are silent. EM estimates both for each type. Two things keep it from taking one
source for the truth and the others for noise, which is where plain EM ends when sources find different entities. A
source's recall is measured only on what others found. And its precision stays tied to a first guess, which comes from
how regularly it labels a string.

The constants were chosen on the training and validation text of the four benchmarks that have several sources.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
import pyarrow as pa

from weaktag.datasets.spans import Span
from weaktag.sources.source import LABELS, RULES, Labelling

_ROUNDS = 10
_BEST_GUESS = 0.95
"""The precision that a source is first given if it labels each of its strings wherever that occurs."""
_GUESS_WEIGHT = 0.5
_FEW = 5
"""How many spans a guess counts for, beside those that are observed."""
_AGREEMENT = 2.0
"""What a further source adds to the log odds, beside those of its own precision."""
_SAME_EDGES = 3.0
"""The most that a source adds which gives the same words another type. It confirms the entity, if not the type."""
_PART = 1.5
"""What a source adds that marks a part of the span, as a dictionary does that lacks the longer name."""
_SILENCE = 0.5
"""Below 1, because sources tend to miss the same entities."""
_ALIKE = 0.7
"""Two sources that share more than this much of their spans begin to count as one."""
_CERTAIN = 25.0
_LONGEST = 8
"""A string of more words is taken to occur once."""
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

Checked = Mapping[tuple[str, str], tuple[int, int]]
"""For a source's name and a type: how many of its spans in the clean sentences are right, and how many it has there."""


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


@dataclass(frozen=True, eq=False)
class _Votes:
    """One source's candidates."""

    candidates: np.ndarray
    guess: np.ndarray
    """The first guess of each one's precision."""
    weight: np.ndarray
    """The share that the guess keeps in the estimate."""
    group: np.ndarray
    """Votes with the same type, length and regularity share an estimate."""
    span: np.ndarray
    """The same for the types of an ambiguous span."""
    by_rule: bool
    """Whether the source is a dictionary or a pattern, or labels as regularly as one."""

    def precision(self, probabilities: np.ndarray) -> np.ndarray:
        right = np.bincount(self.span, probabilities[self.candidates])[self.span]
        sums, counts = (np.bincount(self.group, values)[self.group] for values in (right, None))
        estimate = (sums + _FEW * self.guess) / (counts + _FEW)
        return (self.weight * self.guess + (1 - self.weight) * estimate).clip(0.005, 0.98)


def estimate(
    candidates: Candidates, labellings: Sequence[Labelling], words: pa.Array, settled: np.ndarray, checked: Checked
) -> np.ndarray:
    """[candidates]: probabilities. `settled` is 1 for a candidate that is known to be right, and -1 for a wrong one."""
    alike = likeness(candidates)
    shares = 1 / alike.sum(1)
    found_by_others = (1 - alike) @ candidates.agrees > 0.5
    chances, taken = repeats(words, labellings, candidates)
    sources = [
        _votes(candidates, number, source, chances[number], taken[number], found_by_others[number], checked)
        for number, source in enumerate(labellings)
    ]
    precisions, silence = [votes.guess for votes in sources], np.zeros(len(candidates))
    for _ in range(_ROUNDS):
        log_odds = _support(candidates, sources, precisions, shares) + silence
        probabilities = candidates.overlaps.marginals(np.where(settled, settled * _CERTAIN, log_odds))
        precisions = [votes.precision(probabilities) for votes in sources]
        silence = _silence(candidates, sources, probabilities, found_by_others, shares)
    return probabilities


def likeness(candidates: Candidates) -> np.ndarray:
    """[sources, sources]: 1 for two sources with the same spans, and 0 for two that are far enough apart."""
    agrees = candidates.agrees.astype(np.float32)
    both = (agrees @ agrees.T).astype(np.float64)
    jaccard = both / (both.diagonal()[:, None] + both.diagonal() - both).clip(min=1)
    return np.maximum((jaccard - _ALIKE) / (1 - _ALIKE), np.eye(len(both)))


def _votes(
    candidates: Candidates,
    number: int,
    source: Labelling,
    chances: np.ndarray,
    taken: np.ndarray,
    confirmed: np.ndarray,
    checked: Checked,
) -> _Votes:
    proposals = candidates.proposals[number]
    own, first = np.unique(proposals.candidate, return_index=True)
    span, kinds = proposals.span[first], candidates.kinds[own]
    regular, care = np.ones(len(own)), 1.0
    if source.kind not in RULES:  # A rule that passes a string over does so for a reason.
        density = len(source.entities) / max(1, source.seen.sum())
        regular = _regularity(chances[own], taken[own], confirmed[own], density)
        if (repeated := chances[own] > 0).any():  # A careless source is often wrong even where it is regular.
            care = regular[repeated].mean()
    scores = np.array([1.0 if it.score is None or not 0 <= it.score <= 1 else it.score for it in source.entities])[span]
    guess, weight = _BEST_GUESS * care * regular * scores, np.full(len(own), _GUESS_WEIGHT)
    for kind in np.unique(kinds):
        right, total = checked.get((source.name, candidates.types[kind]), (0, 0))
        of_type, sure = kinds == kind, total / (total + 2 * _FEW)
        mean = guess[of_type].clip(min=0.005).mean()
        measured = sure * right / max(1, total) + (1 - sure) * mean
        guess[of_type] = 1 / (1 + np.exp(_logit(mean) - _logit(measured) - _logit(guess[of_type])))
        weight[of_type] += sure * (1 - weight[of_type])
    by_rule = source.kind in RULES or (source.kind == LABELS and _hardly_skips(chances[own], taken[own]))
    level = np.where(chances[own] > 0, 1 + np.digitize(regular * scores, (0.2, 0.4, 0.6, 0.85)), 0)
    return _Votes(own, guess, weight, candidates.shapes[own] * 6 + level, span, by_rule)


def repeats(words: pa.Array, labellings: Sequence[Labelling], candidates: Candidates) -> tuple[np.ndarray, np.ndarray]:
    """[sources, candidates] each: at how many other places a source saw the string, and at how many it agreed.

    This tells careful labels from random ones without any other source. A place inside one of its longer spans does
    not count. Both are 0 for a candidate that is not the source's.
    """
    string, starts, ends, found = _occurrences(words, candidates)
    typed = np.unique(string * len(candidates.types) + candidates.kinds, return_inverse=True)[1]
    chances, taken = (np.zeros(candidates.stances.shape, dtype=np.int32) for _ in range(2))
    for number, source in enumerate(labellings):
        own = np.flatnonzero(candidates.agrees[number])
        free = source.seen[starts] & (reach(candidates.starts[own], candidates.ends[own], len(words))[starts] < ends)
        # An ambiguous span is several candidates and one place.
        places = own[np.unique(candidates.starts[own] * (len(words) + 1) + candidates.ends[own], return_index=True)[1]]
        chances[number, own] = np.bincount(np.append(found[free], string[places]), minlength=1)[string[own]] - 1
        taken[number, own] = np.bincount(typed[own], minlength=1)[typed[own]] - 1
    return chances, taken


def _occurrences(words: pa.Array, candidates: Candidates) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The number of each candidate's string; and the start, end and string of every place where one of them occurs."""
    codes = words.dictionary_encode().indices.to_numpy().astype(np.uint64) + np.uint64(1)
    lengths = candidates.ends - candidates.starts
    string, count = np.arange(len(candidates)), len(candidates)
    parts = [(np.zeros(0, dtype=np.int64),) * 3]
    hashes = np.zeros(len(codes) + 1, dtype=np.uint64)
    for length in range(1, min(_LONGEST, lengths.max(initial=0)) + 1):
        hashes = hashes[:-1] * _MULTIPLIER + codes[length - 1 :]
        own = np.flatnonzero(lengths == length)
        if len(own):
            distinct, numbers = np.unique(hashes[candidates.starts[own]], return_inverse=True)
            nearest = np.searchsorted(distinct, hashes).clip(max=len(distinct) - 1)
            starts = np.flatnonzero(distinct[nearest] == hashes)
            parts.append((starts, starts + length, count + nearest[starts]))
            string[own], count = count + numbers, count + len(distinct)
    starts, ends, found = map(np.concatenate, zip(*parts, strict=True))
    return string, starts, ends, found


def _regularity(chances: np.ndarray, taken: np.ndarray, confirmed: np.ndarray, density: float) -> np.ndarray:
    """[votes], from 0 to 1: the share of a string's other places that the source labels, against what it can reach.

    An annotator who skips half of all entities reaches a half even on the spans that other sources confirm.
    """
    repeated, shares = chances > 0, taken / chances.clip(min=1)
    usual = (shares[repeated].sum() + _FEW) / (repeated.sum() + _FEW)
    on_confirmed = (shares[repeated & confirmed].sum() + _FEW * usual) / ((repeated & confirmed).sum() + _FEW)
    reachable = min(1.0, max(usual, on_confirmed, 0.1 + 3 * density))  # The last is beyond what chance gives.
    chance = min(density, reachable / 3)
    regular = ((taken + _FEW * usual) / (chances + _FEW) - chance) / (reachable - chance)
    # An irregular source's mistakes are mostly strings that occur once.
    return (regular ** np.where(repeated, 1, 3)).clip(0.01, 1)


def _hardly_skips(chances: np.ndarray, taken: np.ndarray) -> bool:
    repeated = chances > 0
    return bool((taken[repeated] / chances[repeated]).sum() >= 0.95 * (repeated.sum() + 1))


def _support(
    candidates: Candidates, sources: Sequence[_Votes], precisions: Sequence[np.ndarray], shares: np.ndarray
) -> np.ndarray:
    """[candidates]: the log odds of the best source that gives each, plus what the others add. No vote subtracts."""
    best = np.full(len(candidates), -_CERTAIN)
    agreement, same_edges, parts, guess, rules_parts = np.zeros((5, len(candidates)))
    for votes, precision, share, stances in zip(sources, precisions, shares, candidates.stances, strict=True):
        if len(own := votes.candidates):
            best[own] = np.maximum(best[own], log_odds := _logit(precision))
            agreement[own] += share * (log_odds + _AGREEMENT).clip(min=0)
            at_place = np.zeros(len(candidates))
            at_place[candidates.places[own]] = (log_odds + _SAME_EDGES).clip(0, _SAME_EDGES)
            same_edges += share * at_place[candidates.places] * (stances != Stance.AGREES)
            guess[own] = np.maximum(guess[own], votes.guess)
            parts += share * precision.mean() * (stances == Stance.PART)
            if votes.by_rule:
                rules_parts += share * max(0, log_odds.mean() + _AGREEMENT) * (stances == Stance.PART)
    # Among rules the longest match wins, as it does within a dictionary: a shorter one counts for it in full.
    by_rule = candidates.agrees[[votes.by_rule for votes in sources]].any(0)
    further = (agreement - (best + _AGREEMENT).clip(min=0)).clip(min=0) + same_edges
    return best + further + np.maximum(by_rule * rules_parts, _PART * parts * (guess / _BEST_GUESS).clip(max=1) ** 3)


def _silence(
    candidates: Candidates,
    sources: Sequence[_Votes],
    probabilities: np.ndarray,
    found_by_others: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """[candidates]: the log probability that the silent sources would all have missed an entity."""
    total, kinds, count = np.zeros(len(candidates)), candidates.shapes, 2 * len(candidates.types)
    for number, stances in enumerate(candidates.stances):
        touches, entities = stances > Stance.SILENT, probabilities * (stances != Stance.ABSTAINS)
        known = entities * found_by_others[number]
        recall = np.bincount(kinds, known * touches) / (np.bincount(kinds, known) + _FEW)
        # A source that hardly ever meets another covers other ground, and says little about the other's spans.
        met = np.zeros(len(candidates))
        for own in (votes.candidates for other, votes in enumerate(sources) if other != number):
            touched, right = (np.bincount(kinds[own], values[own], count) for values in (touches, entities))
            met[own] = np.maximum(met[own], (touched / (right + _FEW))[kinds[own]])
        missed = 1 - np.minimum(recall[kinds], met).clip(max=0.95)
        total += _SILENCE * shares[number] * (stances == Stance.SILENT) * np.log(missed)
    return total


def _logit(probability: np.ndarray) -> np.ndarray:
    bounded = np.clip(probability, 0.005, 0.995)
    return np.log(bounded / (1 - bounded))
