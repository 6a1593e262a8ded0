"""The students, each as a fit for the one training loop."""

import math
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from torch import Tensor

from weaktag.models.architecture import Architecture, Convolutional
from weaktag.models.distillation.transfer_set import TransferSet
from weaktag.models.hardware import default_precision
from weaktag.models.structure.output_layers import Scores
from weaktag.models.structure.tags import BEGIN, END, INSIDE, SINGLE, TagSet
from weaktag.models.tagger import Tagger
from weaktag.models.training.fit import Fit, Stage

_BATCH = 32
_MOST_VARIATIONS = 20
"""Of each sentence. Only a very short text reaches this."""


@dataclass(frozen=True, kw_only=True)
class Student:
    """A network, and how it is taught."""

    layers: float = 0.0
    """The share of the encoder's layers that it keeps, from the bottom."""
    convolutions: int = 0
    """If any, they take the place of all the layers."""
    units: int = 0
    words: int
    """A text with fewer is filled up with variations."""
    epochs: float
    learning_rate: float

    def varied_words(self, given: int) -> int:
        return min(max(0, self.words - given), _MOST_VARIATIONS * given)

    def architecture(self, teacher: Tagger, digest: str) -> Architecture:
        own = teacher.architecture
        shared = replace(
            own,
            encoder=teacher.pretrained.encoder,
            revision=digest,
            depth=self.convolutions or max(1, round(self.layers * own.depth)),
            layers="all",
            train_embeddings=False,
            attention_dropout=False,
        )
        return Convolutional(**asdict(shared), units=self.units) if self.convolutions else shared

    def fit(self, teacher: Tagger, digest: str, text: TransferSet, bio: bool, seed: int) -> Fit:
        """With `bio`, it has no CRF, and its types are the tags `B-X` and `I-X`."""
        architecture, targets, device = (
            self.architecture(teacher, digest),
            text.probabilities,
            teacher.pretrained.device,
        )
        if bio:
            targets = as_bio(targets, TagSet.of(architecture), text.sentences.bounds)
            types = tuple(f"{part}-{name}" for name in architecture.types for part in "BI")
            architecture = replace(architecture, decoder="softmax", types=types)
        steps = math.ceil(self.epochs * len(text.sentences) / _BATCH)
        return Fit(
            role="student",
            architecture=architecture,
            device=device,
            precision=default_precision(device),
            text=text.sentences,
            stages=(Stage("distillation", TeacherProbabilities(torch.from_numpy(targets)), steps),),
            batch_size=_BATCH,
            learning_rate=self.learning_rate,
            seed=seed,
            keep_weights=True,
        )


SMALL = Student(layers=1 / 3, words=150_000, epochs=1, learning_rate=2e-4)
TINY = Student(convolutions=3, units=128, words=150_000, epochs=8, learning_rate=3e-3)


@dataclass(frozen=True)
class TeacherProbabilities:
    """Cross-entropy with the teacher, word by word.

    A student with a CRF learns no transitions from it, and so decodes as an ensemble does: by its probabilities, with
    the illegal paths ruled out.
    """

    probabilities: Tensor
    """[words, tags]."""

    def loss(self, scores: Scores) -> Tensor:
        return -scores.mean((self.probabilities * scores.emissions.log_softmax(1)).sum(1))


def as_bio(probabilities: np.ndarray, tags: TagSet, bounds: np.ndarray) -> np.ndarray:
    """From [words, tags] to [words, 1 + 2 × types]: O, and then each type's B and I."""
    entity = probabilities[:, 1:]
    if tags.bioes:
        begins, goes_on = entity[:, BEGIN::4] + entity[:, SINGLE::4], entity[:, INSIDE::4] + entity[:, END::4]
    else:
        before = np.roll(entity, 1, axis=0)
        before[bounds[:-1]] = 0
        begins, goes_on = entity * (1 - before), entity * before
    return np.hstack([probabilities[:, :1], np.stack([begins, goes_on], axis=2).reshape(len(entity), -1)])
