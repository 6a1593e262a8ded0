"""Heads: from spans to targets, and from a network's scores back to spans."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from weaktag.datasets.corpus import Sentences, Span
from weaktag.datasets.spans import Spans
from weaktag.models import crf
from weaktag.models.architecture import Architecture
from weaktag.models.inference import Calibration
from weaktag.models.inputs.batches import by_size
from weaktag.models.training.fit import Prediction

OUTSIDE = 0
BEGIN, INSIDE, END, SINGLE = range(4)


@dataclass(frozen=True)
class TagSet:
    """Tag 0 is O. Then each type has one tag, or with `bioes` four: B, I, E and S."""

    types: tuple[str, ...]
    bioes: bool

    @classmethod
    def of(cls, architecture: Architecture) -> "TagSet":
        return cls(architecture.types, bioes=architecture.decoder == "crf")

    def __len__(self) -> int:
        return len(self.classes)

    @cached_property
    def classes(self) -> np.ndarray:
        """[tags]: 0 for O, else 1 + the index of the tag's type."""
        return np.append(0, np.repeat(np.arange(1, len(self.types) + 1), 4 if self.bioes else 1))

    @cached_property
    def can_start(self) -> np.ndarray:
        """[tags]: whether the tag needs no word before it."""
        return self._outside_or(BEGIN, SINGLE)

    @cached_property
    def can_end(self) -> np.ndarray:
        return self._outside_or(END, SINGLE)

    @cached_property
    def can_follow(self) -> np.ndarray:
        """[previous tag, tag]."""
        continues = np.outer(~self.can_end, ~self.can_start) & (self.classes[:, None] == self.classes)
        return np.outer(self.can_end, self.can_start) | continues

    def _outside_or(self, *parts: int) -> np.ndarray:
        if not self.bioes:
            return np.ones(len(self), dtype=bool)
        return np.append(True, np.tile(np.isin(np.arange(4), parts), len(self.types)))

    def known(self, entities: Iterable[Span], words: int) -> np.ndarray:
        """[words, tags]: the tags that the spans allow. The row of a word outside them is all False."""
        rows, codes = self.known_rows(entities, words)
        return rows[codes]

    def known_rows(self, entities: Iterable[Span], words: int) -> tuple[np.ndarray, np.ndarray]:
        """`known` as its distinct rows, the first of them all False, and for each word the number of its row."""
        numbers: dict[tuple[int, ...], int] = {(): 0}
        codes = np.zeros(words, dtype=np.int32)
        first = {name: 1 + index * (4 if self.bioes else 1) for index, name in enumerate(self.types)}

        def code(span: Span, part: int) -> int:
            tags = tuple(first[label] + part for label in span.labels if label in first)
            return numbers.setdefault(tags, len(numbers))

        for span in Spans(entities).flat():
            if not self.bioes or span.end - span.start == 1:
                codes[span.start : span.end] = code(span, SINGLE if self.bioes else 0)
            else:
                codes[span.start + 1 : span.end - 1] = code(span, INSIDE)
                codes[span.start], codes[span.end - 1] = code(span, BEGIN), code(span, END)
        rows = np.zeros((len(numbers), len(self)), dtype=bool)
        for tags, number in numbers.items():
            rows[number, list(tags)] = True
        return rows, codes

    def soft_rows(self, spans: Iterable[Span], words: int) -> tuple[np.ndarray, np.ndarray]:
        """Each tag's probability, in the form of `known_rows`. A span's score is its own, and what is left is O's."""
        first = {name: 1 + index * (4 if self.bioes else 1) for index, name in enumerate(self.types)}
        shares: dict[int, tuple[tuple[int, float], ...]] = {}
        for span in (span for span in spans if span.label in first):
            length = span.end - span.start
            parts = (
                [0] * length if not self.bioes else [SINGLE] if length == 1 else [BEGIN, *[INSIDE] * (length - 2), END]
            )
            for word, part in enumerate(parts, span.start):
                shares[word] = (*shares.get(word, ()), (first[span.label] + part, span.score or 0.0))
        numbers: dict[tuple[tuple[int, float], ...], int] = {(): 0}
        codes = np.zeros(words, dtype=np.int32)
        codes[list(shares)] = [numbers.setdefault(row, len(numbers)) for row in shares.values()]
        rows = np.zeros((len(numbers), len(self)), dtype=np.float32)
        for row, number in numbers.items():
            for tag, probability in row:
                rows[number, tag] += probability
        rows[:, OUTSIDE] = (1 - rows.sum(1)).clip(min=0)
        return rows / rows.sum(1, keepdims=True), codes

    def edges(self, path: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The starts and ends of the entities in a legal path. Without BIOES, a run of one type is one entity."""
        breaks = np.ones(len(path) + 1, dtype=bool)
        breaks[1:-1] = self.can_start[path[1:]] if self.bioes else path[1:] != path[:-1]
        breaks[bounds] = True
        cuts = np.flatnonzero(breaks)
        entity = path[cuts[:-1]] != OUTSIDE
        return cuts[:-1][entity], cuts[1:][entity]

    def by_class(self, values: np.ndarray) -> np.ndarray:
        """Sum [words, tags] into [words, 1 + types]."""
        return np.add.reduceat(values, np.searchsorted(self.classes, np.arange(len(self.types) + 1)), axis=1)


_WORDS_IN_A_BATCH = 16384


def marginals(prediction: Prediction, sentences: Sentences, bias: np.ndarray | float = 0.0) -> np.ndarray:
    """[words, tags]: each tag's probability, after adding `bias` to the emissions."""
    emissions = (prediction.emissions + bias).astype(np.float32)
    if prediction.transitions is None:
        return torch.from_numpy(emissions).softmax(1).numpy()
    return np.exp(_by_sentence(crf.log_marginals, emissions, prediction.transitions, sentences, emissions.copy()))


def best_path(prediction: Prediction, sentences: Sentences, bias: np.ndarray | float = 0.0) -> np.ndarray:
    """[words]: the tags of each sentence's best path, after adding `bias` to the emissions."""
    emissions = (prediction.emissions + bias).astype(np.float32)
    if prediction.transitions is None:
        return emissions.argmax(1)
    path = np.zeros(len(emissions), dtype=np.int64)
    return _by_sentence(crf.best_path, emissions, prediction.transitions, sentences, path)


def with_outside_bias(prediction: Prediction, bias: float) -> Prediction:
    emissions = prediction.emissions.copy()
    emissions[:, OUTSIDE] += bias
    return Prediction(emissions, prediction.transitions)


def mean_marginals(predictions: Sequence[Prediction], sentences: Sentences) -> np.ndarray:
    """[words, tags]: the ensemble's probabilities."""
    total = marginals(predictions[0], sentences)
    for prediction in predictions[1:]:
        total += marginals(prediction, sentences)
    return total / len(predictions)


def type_probabilities(
    predictions: Sequence[Prediction], sentences: Sentences, architecture: Architecture
) -> np.ndarray:
    """[words, 1 + types], with O first."""
    return TagSet.of(architecture).by_class(mean_marginals(predictions, sentences))


def combine(predictions: Sequence[Prediction], sentences: Sentences, tags: TagSet) -> Prediction:
    """An ensemble as one prediction: its members' mean probabilities, with only the illegal paths ruled out."""
    if len(predictions) == 1:
        return predictions[0]
    emissions = np.log(mean_marginals(predictions, sentences).clip(min=1e-30))
    if not tags.bioes:
        return Prediction(emissions, None)
    emissions[sentences.bounds[:-1]] += ~tags.can_start * crf.FORBIDDEN
    emissions[sentences.bounds[1:] - 1] += ~tags.can_end * crf.FORBIDDEN
    return Prediction(emissions, (~tags.can_follow * crf.FORBIDDEN).astype(np.float32))


def decode(
    predictions: Sequence[Prediction],
    sentences: Sentences,
    architecture: Architecture,
    outside_bias: float = 0.0,
    calibration: Calibration | None = None,
) -> list[Span]:
    """The entities that an ensemble finds, counted in words, each with its confidence."""
    tags = TagSet.of(architecture)
    bias = outside_bias * (np.arange(len(tags)) == OUTSIDE).astype(np.float32)
    return entities(combine(predictions, sentences, tags), sentences, tags, bias, calibration)


def entities(
    prediction: Prediction,
    sentences: Sentences,
    tags: TagSet,
    bias: np.ndarray | float = 0.0,
    calibration: Calibration | None = None,
) -> list[Span]:
    """The spans on the best path. A span's confidence is the least probable of the decisions that make it."""
    path = best_path(prediction, sentences, bias)
    starts, ends = tags.edges(path, sentences.bounds)
    if not len(starts):
        return []
    probabilities = marginals(prediction, sentences, bias)
    chosen = np.append(probabilities[np.arange(len(path)), path], 1.0)
    scores = np.minimum.reduceat(chosen, np.stack([starts, ends], axis=1).ravel())[::2]
    if not tags.bioes:  # Here a span also needs its neighbours not to join it.
        for edge, neighbour in ((starts, starts - 1), (ends, ends % len(path))):
            joins = probabilities[neighbour, path[starts]] * ~np.isin(edge, sentences.bounds)
            scores = np.minimum(scores, 1 - joins)
    if calibration:
        scores = calibration.of(scores)
    kinds = tags.classes[path[starts]] - 1
    return [
        Span(start, end, tags.types[kind], score=round(score, 4))
        for start, end, kind, score in zip(starts.tolist(), ends.tolist(), kinds, scores.tolist(), strict=True)
    ]


def _by_sentence(
    compute: Callable[[Tensor, Tensor, Tensor], Tensor],
    emissions: np.ndarray,
    transitions: np.ndarray,
    sentences: Sentences,
    out: np.ndarray,
) -> np.ndarray:
    # A constant for each word changes no result, and keeps the sums small in a very long sentence.
    centred = emissions - emissions.max(1, keepdims=True)
    for chosen in by_size(np.arange(len(sentences)), sentences.lengths, _WORDS_IN_A_BATCH):
        steps = np.arange(sentences.lengths[chosen].max())
        mask = steps < sentences.lengths[chosen, None]
        words = (sentences.bounds[chosen, None] + steps) * mask
        result = compute(torch.from_numpy(centred[words]), torch.tensor(transitions), torch.from_numpy(mask))
        out[words[mask]] = result.numpy()[mask]
    return out
