"""Heads: all that depends on how a network's scores stand for entities.

A network turns a batch into [words, width]. Its head owns the rest: the targets that spans become, the layer that
scores them, what a loss is given, decoding, and the bias towards O. Scores and targets have one row for each word, so
the training loop, the store and Ray know nothing of the head. A new head is a class here, and its name in `HEADS`.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from weaktag.datasets.corpus import Sentences
from weaktag.datasets.spans import Span, Spans
from weaktag.models.architecture import Architecture, Decoder
from weaktag.models.batches import Batch
from weaktag.models.inference import (
    BEGIN,
    END,
    INSIDE,
    OUTSIDE,
    SINGLE,
    Calibration,
    Prediction,
    SpanSet,
    TagSet,
    mean_marginals,
)
from weaktag.models.objectives import ChainScores, Scores
from weaktag.models.span_scores import SpanLayer, SpanScores, fitting


@dataclass(frozen=True)
class Head:
    """What heads share. A head holds no weights: those are in the `layer` that it makes."""

    types: tuple[str, ...]

    by_sentence: ClassVar[bool]
    """Whether `scores` needs the batch's `grid`, `mask` and `cell`, which give each sentence a row."""
    onnx_output: ClassVar[str]
    """The name of what `exported` gives."""

    @classmethod
    def of(cls, architecture: Architecture) -> "Head":
        return cls(architecture.types)

    @property
    def tags(self) -> TagSet | SpanSet:
        """The part of the head that an export runs too."""
        raise NotImplementedError

    @property
    def classes(self) -> np.ndarray:
        """[tags]: 0 for O, else 1 + the index of the tag's type."""
        return self.tags.classes

    def __len__(self) -> int:
        """The number of scores for each word."""
        return len(self.classes)

    # Targets

    def spelling(self, label: str, length: int) -> list[int]:
        """The tag of each word of an entity."""
        raise NotImplementedError

    def known(self, entities: Iterable[Span], words: int) -> np.ndarray:
        """[words, tags]: the tags that the spans allow. The row of a word outside them is all False."""
        rows, codes = self.known_rows(entities, words)
        return rows[codes]

    def known_rows(self, entities: Iterable[Span], words: int) -> tuple[np.ndarray, np.ndarray]:
        """`known` as its distinct rows, the first of them all False, and for each word the number of its row."""
        numbers: dict[tuple[int, ...], int] = {(): 0}
        codes, spelt = np.zeros(words, dtype=np.int32), {}
        for span in Spans(entities).flat():
            kind = span.labels, span.end - span.start
            if kind not in spelt:
                choices = [self.spelling(label, kind[1]) for label in span.labels if label in self.types]
                spelt[kind] = [numbers.setdefault(tags, len(numbers)) for tags in zip(*choices, strict=True)] or 0
            codes[span.start : span.end] = spelt[kind]
        rows = np.zeros((len(numbers), len(self)), dtype=bool)
        for tags, number in numbers.items():
            rows[number, list(tags)] = True
        return rows, codes

    def soft_rows(self, spans: Iterable[Span], words: int) -> tuple[np.ndarray, np.ndarray]:
        """Each tag's probability, in the form of `known_rows`. A span's score is its own, and what is left is O's."""
        shares: dict[int, tuple[tuple[int, float], ...]] = {}
        for span in (span for span in spans if span.label in self.types):
            for word, tag in enumerate(self.spelling(span.label, span.end - span.start), span.start):
                shares[word] = (*shares.get(word, ()), (tag, span.score or 0.0))
        rows, codes = _distinct_rows(shares, words, len(self))
        rows[:, OUTSIDE] = (1 - rows.sum(1)).clip(min=0)
        return rows / rows.sum(1, keepdims=True), codes

    # Scores

    def layer(self, width: int) -> nn.Module:
        """New weights for a network that gives [words, width]."""
        return nn.Linear(width, len(self))

    def emissions(self, layer: Any, words: Tensor, batch: Batch) -> Tensor:
        """From the network's [words, width] to [words, tags]."""
        return layer(words)

    def scores(self, layer: Any, emissions: Tensor, batch: Batch, step: Tensor) -> Scores:
        """What a loss is given."""
        raise NotImplementedError

    def prediction(self, layer: Any, emissions: np.ndarray) -> Prediction:
        """The emissions of `scores`, with whatever else decoding needs of the layer."""
        raise NotImplementedError

    # The bias towards O

    def biased(self, prediction: Prediction, outside_bias: float) -> Prediction:
        """The prediction of the same network with a bias towards O."""
        return prediction.plus(self.tags.towards_outside(outside_bias))

    def add_bias(self, layer: Any, outside_bias: float) -> None:
        """Change the layer's weights so that it predicts what `biased` gives."""
        layer.bias.data += torch.from_numpy(self.tags.towards_outside(outside_bias)).to(layer.bias.device)

    # Decoding

    def decode(
        self,
        predictions: Sequence[Prediction],
        sentences: Sentences,
        outside_bias: float = 0.0,
        calibration: Calibration | None = None,
    ) -> list[Span]:
        """The entities that an ensemble finds, counted in words, each with its score."""
        found = self.tags.entities(self.combined(predictions, sentences, outside_bias), sentences.bounds, calibration)
        return [Span(start, end, label, score=score) for start, end, label, score in found]

    def combined(self, predictions: Sequence[Prediction], sentences: Sentences, outside_bias: float) -> Prediction:
        """The one prediction that `decode` reads."""
        return self.tags.combined(predictions, sentences.bounds, outside_bias)

    def probabilities(self, predictions: Sequence[Prediction], sentences: Sentences) -> np.ndarray:
        """[words, tags]: the mean of an ensemble's probabilities."""
        return mean_marginals(predictions, sentences.bounds)

    def type_probabilities(self, predictions: Sequence[Prediction], sentences: Sentences) -> np.ndarray:
        """[words, 1 + types], with O first."""
        return self.by_class(self.probabilities(predictions, sentences))

    def by_class(self, values: np.ndarray) -> np.ndarray:
        """Sum [words, tags] into [words, 1 + types]."""
        return np.add.reduceat(values, np.searchsorted(self.classes, np.arange(len(self.types) + 1)), axis=1)

    # Exports

    def exported(self, emissions: Tensor, outside_bias: float) -> Tensor:
        """The output of an ONNX graph, from [members, sentences, words, tags]."""
        raise NotImplementedError

    def export_settings(self, layers: Sequence[Any], outside_bias: float) -> dict[str, Any]:
        """What `tagging.json` must say for that output to be decoded."""
        return {"labels": self.tags.labels}

    def as_bio(self, probabilities: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """From [words, tags] to [words, 1 + 2 × types]: O, and then each type's B and I."""
        pairs = np.stack(self._begins_and_continues(probabilities[:, 1:], bounds), axis=2)
        return np.hstack([probabilities[:, :1], pairs.reshape(len(probabilities), -1)])

    def _begins_and_continues(self, entity: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError


class SoftmaxHead(Head):
    """`decoder=softmax`: each word has O or a type, by itself. A run of one type is one entity."""

    by_sentence = False
    onnx_output = "probabilities"

    @cached_property
    def tags(self) -> TagSet:
        return TagSet(self.types, bioes=False)

    def spelling(self, label: str, length: int) -> list[int]:
        return [1 + self.types.index(label)] * length

    def scores(self, layer: Any, emissions: Tensor, batch: Batch, step: Tensor) -> Scores:
        return Scores(emissions, batch["real"], step)

    def prediction(self, layer: Any, emissions: np.ndarray) -> Prediction:
        return Prediction(emissions, None)

    def exported(self, emissions: Tensor, outside_bias: float) -> Tensor:
        """The graph does what `combined` does, so that other programs need only take each word's best label."""
        bias = torch.tensor(self.tags.towards_outside(outside_bias).tolist())
        return (emissions.softmax(3).mean(0).clamp(min=1e-30).log() + bias).softmax(2)

    def _begins_and_continues(self, entity: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        before = np.roll(entity, 1, axis=0)
        before[bounds[:-1]] = 0
        return entity * (1 - before), entity * before


class _FourTags(Head):
    """What the heads with BIOES tags share. An export has a `crf` for either, so its readers need only know one."""

    onnx_output = "emissions"

    @cached_property
    def tags(self) -> TagSet:
        return TagSet(self.types, bioes=True)

    def spelling(self, label: str, length: int) -> list[int]:
        parts = [SINGLE] if length == 1 else [BEGIN, *[INSIDE] * (length - 2), END]
        first = 1 + 4 * self.types.index(label)
        return [first + part for part in parts]

    def _chain_settings(self, transitions: Sequence[Any], outside_bias: float) -> dict[str, Any]:
        crf = {name: it.tolist() for name, it in zip(("start", "end", "legal"), self.tags.constraints, strict=True)}
        crf |= {"transitions": [moves.tolist() for moves in transitions], "outside_bias": outside_bias}
        return {"labels": self.tags.labels, "crf": crf}

    def _begins_and_continues(self, entity: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return entity[:, BEGIN::4] + entity[:, SINGLE::4], entity[:, INSIDE::4] + entity[:, END::4]


class BioesHead(_FourTags):
    """`decoder=bioes`: a softmax over BIOES tags for each word, decoded over the legal paths.

    A tag's score is its type's plus its position's, so all types share what they learn of entities' edges.
    """

    by_sentence = False

    def layer(self, width: int) -> nn.Module:
        return nn.Linear(width, 1 + len(self.types) + 4)

    def emissions(self, layer: Any, words: Tensor, batch: Batch) -> Tensor:
        outside, types, positions = layer(words).float().split([1, len(self.types), 4], dim=1)
        return torch.cat([outside, (types[:, :, None] + positions[:, None]).flatten(1)], dim=1)

    def scores(self, layer: Any, emissions: Tensor, batch: Batch, step: Tensor) -> Scores:
        return Scores(emissions, batch["real"], step)

    def prediction(self, layer: Any, emissions: np.ndarray) -> Prediction:
        return Prediction(emissions, None)

    def add_bias(self, layer: Any, outside_bias: float) -> None:
        layer.bias.data[OUTSIDE] += outside_bias

    def exported(self, emissions: Tensor, outside_bias: float) -> Tensor:
        """The ensemble as one member."""
        return emissions.softmax(3).mean(0, keepdim=True).clamp(min=1e-30).log()

    def export_settings(self, layers: Sequence[Any], outside_bias: float) -> dict[str, Any]:
        return self._chain_settings([self.tags.constraints[2]], outside_bias)


class ChainHead(_FourTags):
    """`decoder=crf`: a linear-chain CRF over BIOES tags, with learnt transitions."""

    by_sentence = True

    def layer(self, width: int) -> nn.Module:
        return _ChainLayer(width, self.tags)

    def scores(self, layer: Any, emissions: Tensor, batch: Batch, step: Tensor) -> Scores:
        # Only a sentence's edges are constrained, not a window's: an entity may run on into the next window.
        bounded = emissions + batch["first"][:, None] * layer.start + batch["last"][:, None] * layer.end
        return ChainScores(bounded, batch["real"], step, layer.moves(), batch["grid"], batch["mask"], batch["cell"])

    def prediction(self, layer: Any, emissions: np.ndarray) -> Prediction:
        return Prediction(emissions, layer.moves().detach().cpu().numpy())

    def exported(self, emissions: Tensor, outside_bias: float) -> Tensor:
        return emissions

    def export_settings(self, layers: Sequence[Any], outside_bias: float) -> dict[str, Any]:
        return self._chain_settings([layer.moves() for layer in layers], outside_bias)


class _ChainLayer(nn.Linear):
    legal: Tensor

    def __init__(self, width: int, tags: TagSet) -> None:
        super().__init__(width, len(tags.labels))
        self.transitions = nn.Parameter(torch.zeros(self.out_features, self.out_features))
        for name, constraint in zip(("start", "end", "legal"), tags.constraints, strict=True):
            self.register_buffer(name, torch.tensor(constraint), persistent=False)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if hasattr(self, "transitions"):  # Not yet when nn.Linear's constructor calls this.
            nn.init.zeros_(self.transitions)

    def moves(self) -> Tensor:
        """[previous tag, tag]: the learnt transitions, with the illegal ones ruled out."""
        return self.transitions + self.legal


@dataclass(frozen=True)
class SpanHead(Head):
    """`decoder=spans`: a score for each type of every span of up to `longest` words. `SpanSet` has the layout."""

    longest: int = 8
    nested: bool = False

    by_sentence = False
    onnx_output = "emissions"

    @classmethod
    def of(cls, architecture: Architecture) -> "SpanHead":
        return cls(architecture.types, architecture.longest, architecture.nested)

    @cached_property
    def tags(self) -> SpanSet:
        return SpanSet(self.types, self.longest, self.nested)

    def known_rows(self, entities: Iterable[Span], words: int) -> tuple[np.ndarray, np.ndarray]:
        spans = Spans(entities).uncrossed() if self.nested else Spans(entities).flat()
        rows, codes = self._rows(((span, label, 1.0) for span in spans for label in span.labels), words)
        return rows > 0, codes

    def soft_rows(self, spans: Iterable[Span], words: int) -> tuple[np.ndarray, np.ndarray]:
        rows, codes = self._rows(((span, span.label, span.score or 0.0) for span in spans), words)
        rows[:, OUTSIDE] = 1 - rows[:, 1 : 1 + len(self.types)].sum(1)
        return rows.clip(0, 1), codes

    def _rows(self, spans: Iterable[tuple[Span, str, float]], words: int) -> tuple[np.ndarray, np.ndarray]:
        """Each span adds its weight to its type at all of its words, and to its own column at the first."""
        marks: dict[int, list[tuple[int, float]]] = defaultdict(list)
        for span, label, weight in spans:
            if label in self.types:
                kind, width = 1 + self.types.index(label), span.end - span.start
                for word in range(span.start, span.end):
                    marks[word].append((kind, weight))
                if width <= self.longest:
                    marks[span.start].append((kind + width * len(self.types), weight))
        return _distinct_rows(marks, words, len(self))

    def layer(self, width: int) -> nn.Module:
        return SpanLayer(width, self.tags)

    def emissions(self, layer: Any, words: Tensor, batch: Batch) -> Tensor:
        return layer(words, batch["linked"])

    def scores(self, layer: Any, emissions: Tensor, batch: Batch, step: Tensor) -> Scores:
        fits = fitting(batch["linked"], self.longest) & batch["real"][:, None]
        return SpanScores(emissions, batch["real"], step, self.tags, fits)

    def prediction(self, layer: Any, emissions: np.ndarray) -> Prediction:
        return Prediction(emissions, None)

    def probabilities(self, predictions: Sequence[Prediction], sentences: Sentences) -> np.ndarray:
        """In its first columns, a word has the probabilities of the likeliest span that it is in."""
        shares, words = self.tags.probabilities(predictions), sentences.word_count
        best = shares[:, :, 0].copy()
        for width in range(1, self.longest):
            for offset in range(min(1 + width, words)):
                rival, own = shares[:, : words - offset, width], best[:, offset:]
                np.copyto(own, rival, where=rival[OUTSIDE] < own[OUTSIDE])
        return np.hstack([best.T, shares[1:].transpose(1, 2, 0).reshape(words, -1)])

    def by_class(self, values: np.ndarray) -> np.ndarray:
        return values[:, : 1 + len(self.types)].copy()

    def exported(self, emissions: Tensor, outside_bias: float) -> Tensor:
        return emissions

    def export_settings(self, layers: Sequence[Any], outside_bias: float) -> dict[str, Any]:
        spans = {"longest": self.longest, "nested": self.nested, "outside_bias": outside_bias}
        return super().export_settings(layers, outside_bias) | {"spans": spans}

    def as_bio(self, probabilities: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """A word has one tag, so the spans that it is in take their shares of it in turn, the outermost first."""
        words, types = len(probabilities), len(self.types)
        spans = probabilities[:, 1 + types :].reshape(words, self.longest, types)
        bio = np.zeros((words, 1 + 2 * types), dtype=np.float32)
        bio[:, OUTSIDE] = 1
        for offset in reversed(range(min(self.longest, words))):
            for width in reversed(range(offset, self.longest)):
                wanted, left = spans[: words - offset, width].astype(np.float32), bio[offset:, :1]
                taken = wanted * (left / np.maximum(wanted.sum(1, keepdims=True), left.clip(min=1e-6)))
                bio[offset:, 2 if offset else 1 :: 2] += taken
                left -= taken.sum(1, keepdims=True)
        return bio.clip(min=0).astype(probabilities.dtype)


def _distinct_rows(
    marks: Mapping[int, Sequence[tuple[int, float]]], words: int, tags: int
) -> tuple[np.ndarray, np.ndarray]:
    """From some words' tags and their weights to the form of `known_rows`. The weights of one tag add up."""
    numbers: dict[tuple[tuple[int, float], ...], int] = {(): 0}
    codes = np.zeros(words, dtype=np.int32)
    codes[list(marks)] = [numbers.setdefault(tuple(row), len(numbers)) for row in marks.values()]
    rows = np.zeros((len(numbers), tags), dtype=np.float32)
    for row, number in numbers.items():
        for tag, weight in row:
            rows[number, tag] += weight
    return rows, codes


HEADS: Mapping[Decoder, type[Head]] = {"softmax": SoftmaxHead, "crf": ChainHead, "bioes": BioesHead, "spans": SpanHead}


def head_of(architecture: Architecture) -> Head:
    return HEADS[architecture.decoder].of(architecture)
