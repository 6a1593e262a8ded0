"""Heads: all that depends on how a network's scores stand for entities.

A network turns a batch into [words, width]. Its head owns the rest: the targets that spans become, the layer that
scores them, what a loss is given, decoding, and the bias towards O. Scores and targets have one row for each word, so
the training loop, the store and Ray know nothing of the head. A new head is a class here, and its name in `HEADS`.
"""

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
    TagSet,
    mean_marginals,
)
from weaktag.models.objectives import ChainScores, Scores


@dataclass(frozen=True)
class Head:
    """What heads with one tag for each word share. A head holds no weights: those are in the `layer` that it makes."""

    types: tuple[str, ...]

    by_sentence: ClassVar[bool]
    """Whether `scores` needs the batch's `grid`, `mask` and `cell`, which give each sentence a row."""
    onnx_output: ClassVar[str]
    """The name of what `exported` gives."""

    @property
    def tags(self) -> TagSet:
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
        numbers: dict[tuple[tuple[int, float], ...], int] = {(): 0}
        codes = np.zeros(words, dtype=np.int32)
        codes[list(shares)] = [numbers.setdefault(row, len(numbers)) for row in shares.values()]
        rows = np.zeros((len(numbers), len(self)), dtype=np.float32)
        for row, number in numbers.items():
            for tag, probability in row:
                rows[number, tag] += probability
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


class ChainHead(Head):
    """`decoder=crf`: a linear-chain CRF over BIOES tags, with learnt transitions."""

    by_sentence = True
    onnx_output = "emissions"

    @cached_property
    def tags(self) -> TagSet:
        return TagSet(self.types, bioes=True)

    def spelling(self, label: str, length: int) -> list[int]:
        parts = [SINGLE] if length == 1 else [BEGIN, *[INSIDE] * (length - 2), END]
        first = 1 + 4 * self.types.index(label)
        return [first + part for part in parts]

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
        crf = {name: it.tolist() for name, it in zip(("start", "end", "legal"), self.tags.constraints, strict=True)}
        crf |= {"transitions": [layer.moves().tolist() for layer in layers], "outside_bias": outside_bias}
        return super().export_settings(layers, outside_bias) | {"crf": crf}

    def _begins_and_continues(self, entity: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return entity[:, BEGIN::4] + entity[:, SINGLE::4], entity[:, INSIDE::4] + entity[:, END::4]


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


HEADS: Mapping[Decoder, type[Head]] = {"softmax": SoftmaxHead, "crf": ChainHead}


def head_of(architecture: Architecture) -> Head:
    return HEADS[architecture.decoder](architecture.types)
