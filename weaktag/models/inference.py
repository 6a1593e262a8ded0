"""What tagging needs on either side of the network: windows before it, and decoding and calibration after it.

An ONNX export carries this code in its `tag.py`, so it imports only numpy. Throughout, the words of all sentences
form one sequence, and `bounds` holds each sentence's first word and then the number of words.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

OUTSIDE = 0
BEGIN, INSIDE, END, SINGLE = range(4)
FORBIDDEN = -1e4
"""As good as minus infinity after `exp`, without its NaN gradients."""
SCORE_RANGE = 200
"""In sums, a score further than this below its word's best counts as this far below, so that nothing underflows."""
EDGE = 1e-4
"""Nearer to 0 or 1 than this, a confidence's log odds are mostly rounding."""
_WORDS_DECODED_AT_ONCE = 16_384
_FEW = 100
"""With so few words and tags, calls to numpy cost more than their arithmetic, and a sum over all paths fits a float."""


def window_bounds(word_starts: np.ndarray, bounds: np.ndarray, longest: int, part: int) -> np.ndarray:
    """`bounds`, with each sentence of more than `longest` pieces cut between words into parts of at most `part`.

    `word_starts` holds each word's first piece, and then the number of pieces.
    """
    cuts = []
    for long in np.flatnonzero(np.diff(word_starts[bounds]) > longest):
        word, end = bounds[long : long + 2]
        while (word := np.searchsorted(word_starts, word_starts[word] + part, "right") - 1) < end:
            cuts.append(word)
    return np.union1d(bounds, np.array(cuts, dtype=np.int64))


def widened(windows: np.ndarray, bounds: np.ndarray, context: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each window starts and ends once it has `context` more on either side, within its sentence."""
    sentence = np.searchsorted(bounds, windows[:-1], "right") - 1
    return np.maximum(windows[:-1] - context, bounds[sentence]), np.minimum(windows[1:] + context, bounds[sentence + 1])


@dataclass(frozen=True)
class EncoderWindow:
    """How text is cut for an encoder that reads `size` pieces at a time, `special` of which are not the text's."""

    size: int
    special: int

    @property
    def context(self) -> int:
        """The pieces that a part of a long sentence sees on either side, and the most that one word keeps."""
        return self.size // 8

    def shortened(self, pieces: list[int]) -> list[int]:
        """Of a huge word, only the ends."""
        return pieces[: self.context - 1] + pieces[-1:] if len(pieces) > self.context else pieces

    def cut(self, word_starts: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The windows' bounds in words, and the pieces at which each starts and ends with its context."""
        room = self.size - self.special
        windows = window_bounds(word_starts, bounds, room, room - 2 * self.context)
        return windows, *widened(word_starts[windows], word_starts[bounds], self.context)


def by_size(chosen: np.ndarray, sizes: np.ndarray, budget: int) -> Iterator[np.ndarray]:
    """The chosen indices, largest first, in batches that stay within `budget` even when padded to their largest."""
    order = chosen[np.argsort(-sizes[chosen], kind="stable")]
    start = 0
    while start < len(order):
        count = max(1, budget // int(sizes[order[start]]))
        yield order[start : start + count]
        start += count


@dataclass(frozen=True, eq=False)
class Prediction:
    """A network's scores for some sentences."""

    emissions: np.ndarray
    """[words, tags]."""
    transitions: np.ndarray | None
    """[previous tag, tag] for a CRF."""

    def plus(self, bias: np.ndarray | float) -> "Prediction":
        """With `bias` added to the emissions."""
        return type(self)((self.emissions + bias).astype(np.float32, copy=False), self.transitions)

    def marginals(self, bounds: np.ndarray) -> np.ndarray:
        """[words, tags]: each tag's probability. For a CRF this is forward-backward, as products of matrices."""
        scores = self._centred()
        if self.transitions is None:
            return _shares(np.exp(scores))
        moves = np.exp(np.maximum(self.transitions.astype(float) - self.transitions.max(), -SCORE_RANGE))
        if (
            scores.size
            and max(scores.shape) <= _FEW
            and (found := _unscaled_marginals(scores, moves, bounds)) is not None
        ):
            return found
        for words, steps in _by_position(bounds):
            emitted = np.exp(scores[words].clip(min=-SCORE_RANGE), dtype=float)
            before, after = np.ones_like(emitted), np.ones_like(emitted)
            for previous, current in steps:
                before[current] = _shares(before[previous] * emitted[previous]) @ moves
            for previous, current in reversed(steps):
                after[previous] = _shares(after[current] * emitted[current]) @ moves.T
            scores[words] = _shares(_shares(before * emitted) * after)
        return scores

    def best_path(self, bounds: np.ndarray) -> np.ndarray:
        """[words]: the tags of each sentence's best path. For a CRF this is Viterbi's algorithm."""
        path, moves = self.emissions.argmax(1), self.transitions
        # No path can beat each word's best tag with the best of all transitions, as a student's legal ones are.
        if moves is None or (moves[path[:-1], path[1:]] == moves.max()).all():
            return path
        scores = self._centred()
        for words, steps in _by_position(bounds):
            best = np.ascontiguousarray(scores[words].T)  # [tags, words], so that numpy's inner loops are long.
            for previous, current in steps:
                best[:, current] += self._best_before(best[:, previous], moves)
            tags = best.argmax(0)
            for previous, current in reversed(steps):
                tags[previous] = (best[:, previous] + moves[:, tags[current]]).argmax(0)
            path[words] = tags
        return path

    def _best_before(self, best: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """[tags, sentences]: the best score with which each tag can be reached, from those of the previous word."""
        return (best[:, None] + moves[:, :, None]).max(0)

    def _centred(self) -> np.ndarray:
        """A constant for each word changes no result, and keeps the sums small in a very long sentence."""
        return self.emissions - self.emissions.max(1, keepdims=True)


class _LegalPaths(Prediction):
    """BIOES tags whose transitions only rule out the illegal moves. Viterbi's algorithm is then linear in the types."""

    def _best_before(self, best: np.ndarray, moves: np.ndarray) -> np.ndarray:
        closed = np.maximum(best[OUTSIDE], np.maximum(best[1 + END :: 4], best[1 + SINGLE :: 4]).max(0))
        before = np.repeat(closed[None], len(best), axis=0)
        before[1 + INSIDE :: 4] = before[1 + END :: 4] = np.maximum(best[1 + BEGIN :: 4], best[1 + INSIDE :: 4])
        return before


def _unscaled_marginals(scores: np.ndarray, moves: np.ndarray, bounds: np.ndarray) -> np.ndarray | None:
    """Forward-backward with one call for each word and direction. None if the sums come near to underflow."""
    emitted = np.exp(np.maximum(scores, -SCORE_RANGE), dtype=float)
    steps, ones = list(moves * emitted[:, None, :]), np.ones(len(moves))
    before, after = list[np.ndarray](), list[np.ndarray]()
    for start, end in pairwise(bounds.tolist()):
        before += accumulate(steps[start + 1 : end], np.ndarray.dot, initial=emitted[start])
        after += [*accumulate(steps[end - 1 : start : -1], lambda later, step: step.dot(later), initial=ones)][::-1]
    through = np.array(before) * np.array(after)
    totals = through.dot(ones)
    return (through / totals[:, None]).astype(np.float32) if totals.min() > 1e-50 else None


def _by_position(bounds: np.ndarray) -> Iterator[tuple[np.ndarray, list[tuple[slice, slice]]]]:
    """Batches of sentences, each as its words: all the first words, then all the second ones, and so on.

    With them comes a pair of slices for each step along the sentences: the words before the step, and those after it.
    The longest sentences stand first, so those that go on are always a prefix.
    """
    lengths = np.diff(bounds)
    for chosen in by_size(np.arange(len(lengths)), lengths, _WORDS_DECODED_AT_ONCE):
        positions = np.arange(lengths[chosen[0]])[:, None]
        real = positions < lengths[chosen]
        starts = [0, *real.sum(1).cumsum().tolist()]
        steps = [
            (slice(previous, previous + end - start), slice(start, end))
            for previous, start, end in zip(starts, starts[1:], starts[2:], strict=False)
        ]
        yield (bounds[chosen] + positions)[real], steps


def _shares(rows: np.ndarray) -> np.ndarray:
    return rows / np.einsum("wt->w", rows)[:, None]  # On short rows, einsum is several times as fast as sum.


def mean_marginals(predictions: Sequence[Prediction], bounds: np.ndarray) -> np.ndarray:
    """[words, tags]: an ensemble's probabilities."""
    total = predictions[0].marginals(bounds)
    for prediction in predictions[1:]:
        total += prediction.marginals(bounds)
    return total / len(predictions)


@dataclass(frozen=True)
class Calibration:
    """The map from a span's raw confidence to its score, the probability that it is right.

    It is Platt scaling: a straight line between the two log odds. That line is flat where networks are surest, and
    would end well below 1. So over the last `rise` of the confidence, the score climbs evenly from the line to 1.
    """

    slope: float
    intercept: float
    rise: float = 0.01

    def of(self, confidence: np.ndarray) -> np.ndarray:
        line = 1 / (1 + np.exp(-self.slope * log_odds(confidence) - self.intercept))
        return line + (1 - line) * np.interp(confidence, [1 - self.rise, 1], [0, 1]) if self.rise else line


def log_odds(confidence: np.ndarray) -> np.ndarray:
    clipped = np.minimum(np.maximum(confidence, EDGE, dtype=float), 1 - EDGE)
    return np.log(clipped / (1 - clipped))


@dataclass(frozen=True)
class TagSet:
    """How tags spell entities. Tag 0 is O. Then each type has one tag, or with `bioes` four: B, I, E and S."""

    types: tuple[str, ...]
    bioes: bool

    @cached_property
    def labels(self) -> list[str]:
        return ["O", *(f"{part}-{name}" for name in self.types for part in ("BIES" if self.bioes else "I"))]

    @cached_property
    def classes(self) -> np.ndarray:
        """[tags]: 0 for O, else 1 + the index of the tag's type."""
        return np.append(0, np.repeat(np.arange(1, len(self.types) + 1), 4 if self.bioes else 1))

    @cached_property
    def constraints(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """0 or `FORBIDDEN`: [tags] at a sentence's start, [tags] at its end, and [previous tag, tag] between words."""
        starts, ends = (
            np.array([not self.bioes or label[0] in parts for label in self.labels]) for parts in ("OBS", "OES")
        )
        follows = np.outer(ends, starts) | (np.outer(~ends, ~starts) & (self.classes[:, None] == self.classes))
        start, end, moves = (np.where(legal, 0, FORBIDDEN).astype(np.float32) for legal in (starts, ends, follows))
        return start, end, moves

    def towards_outside(self, bias: float) -> np.ndarray:
        """[tags]: what a bias towards O adds to each word's scores."""
        return (bias * (self.classes == OUTSIDE)).astype(np.float32)

    def constrained(self, emissions: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """The emissions without the tags that cannot start or end a sentence there. They are changed in place."""
        first, last = (0, -1) if len(bounds) == 2 else (bounds[:-1], bounds[1:] - 1)  # Plain indices are quicker.
        emissions[first] += self.constraints[0]
        emissions[last] += self.constraints[1]
        return emissions

    def of_probabilities(self, probabilities: np.ndarray, bounds: np.ndarray) -> Prediction:
        """A prediction that follows each word's probabilities, with only the illegal paths ruled out."""
        emissions = self.constrained(np.log(probabilities.clip(min=1e-30)), bounds)
        return _LegalPaths(emissions, self.constraints[2]) if self.bioes else Prediction(emissions, None)

    def combined(self, predictions: Sequence[Prediction], bounds: np.ndarray, outside_bias: float) -> Prediction:
        """An ensemble as one prediction: its members' mean probabilities, and then the bias towards O."""
        one = predictions[0]
        if len(predictions) > 1 or (self.bioes and one.transitions is None):
            one = self.of_probabilities(mean_marginals(predictions, bounds), bounds)
        return one.plus(self.towards_outside(outside_bias)) if outside_bias else one

    def edges(self, path: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The starts and ends of the entities in a legal path. Without BIOES, a run of one type is one entity."""
        breaks = np.ones(len(path) + 1, dtype=bool)
        breaks[1:-1] = self.constraints[0][path[1:]] == 0 if self.bioes else path[1:] != path[:-1]
        breaks[bounds] = True
        (cuts,) = breaks.nonzero()
        entity = path[cuts[:-1]] != OUTSIDE
        return cuts[:-1][entity], cuts[1:][entity]

    def entities(
        self, prediction: Prediction, bounds: np.ndarray, calibration: Calibration | None
    ) -> list[tuple[int, int, str, float]]:
        """The start, end, type and score of each entity on the best path.

        An entity's raw confidence is the probability of the least sure decision that makes it.
        """
        path = prediction.best_path(bounds)
        starts, ends = self.edges(path, bounds)
        if not len(starts):
            return []
        probabilities = prediction.marginals(bounds)
        chosen = probabilities[np.arange(len(path)), path].tolist()
        edges = list(zip(starts.tolist(), ends.tolist(), strict=True))
        confidence = np.array([min(chosen[start:end]) for start, end in edges])
        if not self.bioes:  # Here an entity also needs its neighbours not to join it.
            for edge, neighbour in ((starts, starts - 1), (ends, ends % len(path))):
                joins = probabilities[neighbour, path[starts]] * ~np.isin(edge, bounds)
                confidence = np.minimum(confidence, 1 - joins)
        scores = calibration.of(confidence) if calibration else confidence
        types = [self.types[kind - 1] for kind in self.classes[path[starts]].tolist()]
        return [(*edge, name, score) for edge, name, score in zip(edges, types, scores.round(4).tolist(), strict=True)]


@dataclass(frozen=True)
class SpanSet:
    """How a row for each word holds every span of up to `longest` words. It answers the questions that `TagSet` does.

    A row has O, then a column for each type, which says that the word is in such an entity, and then [width, type]
    for the spans that start at the word. Each span has a softmax over the types and "none", whose score is O's.
    """

    types: tuple[str, ...]
    longest: int
    nested: bool
    """Whether an entity may lie within another. Entities never cross."""

    @cached_property
    def labels(self) -> list[str]:
        return ["O", *(f"{part}-{name}" for part in ("I", *range(1, 1 + self.longest)) for name in self.types)]

    @cached_property
    def classes(self) -> np.ndarray:
        """[tags]: 0 for O, else 1 + the index of the tag's type."""
        return np.append(0, np.tile(np.arange(1, len(self.types) + 1), 1 + self.longest))

    def towards_outside(self, bias: float) -> np.ndarray:
        """[tags]: what a bias towards O adds to each word's scores."""
        return (bias * (self.classes == OUTSIDE)).astype(np.float32)

    def conflict(self, one: Sequence[Any], other: Sequence[Any]) -> Any:
        """Whether two spans cannot both be entities. Each is a start and an end: numbers, or arrays of them."""
        (start, end), (other_start, other_end) = one, other
        within = (other_start <= start) & (end <= other_end)
        around = (start <= other_start) & (other_end <= end)
        return (start < other_end) & (other_start < end) & ((within == around) | (not self.nested))

    def probabilities(self, predictions: Sequence[Prediction]) -> np.ndarray:
        """[1 + types, words, widths]: the mean of an ensemble's probabilities for each span, with "none" first."""
        words, types = len(predictions[0].emissions), len(self.types)
        total = np.zeros((1 + types, words, self.longest), dtype=np.float32)
        for emissions in (prediction.emissions for prediction in predictions):
            scores = np.empty_like(total)
            scores[0] = emissions[:, :1]
            scores[1:] = emissions[:, 1 + types :].reshape(words, self.longest, types).transpose(2, 0, 1)
            odds = np.exp(scores - scores.max(0))
            total += odds / odds.sum(0)
        return total / len(predictions)

    def combined(self, predictions: Sequence[Prediction], bounds: np.ndarray, outside_bias: float) -> Prediction:
        """An ensemble as one prediction: its members' mean probabilities, and then the bias towards O."""
        one = predictions[0]
        if len(predictions) > 1:
            shares = self.probabilities(predictions)
            scores = np.where(shares[1:] > 0, np.log(shares[1:].clip(min=1e-30) / shares[0].clip(min=1e-30)), FORBIDDEN)
            rows = scores.transpose(1, 2, 0).reshape(len(one.emissions), -1)
            one = Prediction(np.pad(rows, ((0, 0), (1 + len(self.types), 0))), None)
        return one.plus(self.towards_outside(outside_bias))

    def entities(
        self, prediction: Prediction, bounds: np.ndarray, calibration: Calibration | None
    ) -> list[tuple[int, int, str, float]]:
        """The start, end, type and score of each entity, in order of start and then longest first.

        The spans that are more likely an entity than none are taken, likeliest first, unless they conflict with one
        that was taken before (Yu et al. 2020). An entity's raw confidence is the probability of its type.
        """
        shares = self.probabilities([prediction])
        starts, widths = np.nonzero(shares[0] < 0.5)
        ends, candidates = starts + widths + 1, shares[1:, starts, widths]
        confidence, kinds = candidates.max(0), candidates.argmax(0)
        edges = list(zip(starts.tolist(), ends.tolist(), strict=True))
        taken: dict[int, list[int]] = {}
        for number in np.argsort(-confidence, kind="stable").tolist():
            words = range(*edges[number])
            if not any(self.conflict(edges[number], edges[other]) for word in words for other in taken.get(word, ())):
                for word in words:
                    taken.setdefault(word, []).append(number)
        chosen = sorted(set().union(*taken.values()), key=lambda number: (edges[number][0], -edges[number][1]))
        scores = (calibration.of(confidence) if calibration else confidence.astype(float)).round(4).tolist()
        return [(*edges[number], self.types[kinds[number]], scores[number]) for number in chosen]
