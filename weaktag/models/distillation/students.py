"""The students, each as a fit for the one training loop."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from weaktag.models.architecture import Architecture, Convolutional
from weaktag.models.distillation.transfer_set import TransferSet
from weaktag.models.hardware import default_precision
from weaktag.models.structure.output_layers import Scores
from weaktag.models.tagger import Tagger
from weaktag.models.training.fit import Fit, Stage

_BATCH = 32


@dataclass(frozen=True)
class TeacherProbabilities:
    """Cross-entropy with the teacher, word by word. A CRF student so learns no transitions, and decodes as an
    ensemble does: by its probabilities, with the illegal paths ruled out."""

    probabilities: Tensor
    """[words, tags]."""

    def loss(self, scores: Scores) -> Tensor:
        return -scores.mean((self.probabilities * scores.emissions.log_softmax(1)).sum(1))


def architecture_for(teacher: Tagger, digest: str, depth: int, units: int | None) -> Architecture:
    """The lowest layers of the teacher's own encoder, or with `units`, convolutions over its embeddings."""
    own = teacher.architecture
    shared = {"encoder": teacher.pretrained.encoder, "revision": digest, "width": own.width, "depth": depth}
    shared |= {"layers": "all", "decoder": own.decoder, "types": own.types}
    shared |= {"train_embeddings": False, "attention_dropout": False}
    return Architecture(**shared) if units is None else Convolutional(**shared, units=units)


def fit_for(
    teacher: Tagger,
    architecture: Architecture,
    text: TransferSet,
    targets: np.ndarray,
    steps: int,
    rate: float,
    seed: int,
) -> Fit:
    device = teacher.pretrained.device
    return Fit(
        role="student",
        architecture=architecture,
        device=device,
        precision=default_precision(device),
        text=text.sentences,
        stages=(Stage("distillation", TeacherProbabilities(torch.from_numpy(targets)), steps),),
        batch_size=_BATCH,
        learning_rate=rate,
        seed=seed,
        keep_weights=True,
    )
