"""What every network offers the training loop and the tagger."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from weaktag.datasets.corpus import Sentences
from weaktag.models.architecture import Architecture, Device, Precision
from weaktag.models.batches import Batch, Feed
from weaktag.models.features import Report
from weaktag.models.hardware import computing_in, to_device
from weaktag.models.heads import head_of
from weaktag.models.inference import Prediction, by_size
from weaktag.models.objectives import Scores
from weaktag.models.training.fit import Weights

PREDICTION_BATCH = {"cpu": 2048, "mps": 4096, "cuda": 32768}
"""Pieces or words. A CPU is fastest while the activations fit its cache."""


def silent(activity: str, done: int, total: int) -> None:
    """A `Report` that reports nothing."""


class Network(nn.Module):
    """A subclass gives each word a vector, and makes `output` last of its modules. The head does the rest."""

    PRETRAINED: ClassVar[str] = "encoder."
    """The prefix of the weights that start from a pretrained model."""

    output: nn.Module
    """The head's layer."""

    fixed_shapes = True
    """Whether its feed can pad batches to a few shapes."""

    def __init__(self, architecture: Architecture, device: Device, precision: Precision) -> None:
        super().__init__()
        self.architecture = architecture
        self.device = device
        self.precision = precision
        self.head = head_of(architecture)

    def feed(self, sentences: Sentences, cache: bool, report: Report = silent) -> Feed:
        """With `cache`, what frozen layers compute is kept on disk for later fits."""
        raise NotImplementedError

    def encode(self, batch: Batch) -> Tensor:
        """[words, width]."""
        raise NotImplementedError

    def emissions(self, batch: Batch) -> Tensor:
        """[words, tags]."""
        return self.head.emissions(self.output, self.encode(batch), batch)

    def restart(self, feed: Feed) -> None:
        """Become untrained, in place, so that captured steps stay valid."""
        for name, module in self.named_modules():
            if not f"{name}.".startswith(self.PRETRAINED) and hasattr(module, "reset_parameters"):
                module.reset_parameters()

    def forward(self, batch: Batch, step: Tensor) -> Scores:
        with computing_in(self.precision, self.device):
            emissions = self.emissions(batch)
        return self.head.scores(self.output, emissions.float(), batch, step)

    def learnt(self) -> dict[str, Tensor]:
        """The tensors that training sets: all but the frozen part of a pretrained encoder."""
        state = self.state_dict(keep_vars=True)
        return {name: t for name, t in state.items() if t.requires_grad or not name.startswith(self.PRETRAINED)}

    def weights(self) -> Weights:
        return {name: tensor.detach().to("cpu", copy=True).numpy() for name, tensor in self.learnt().items()}

    @torch.no_grad()
    def restore(self, weights: Weights) -> None:
        """Pretrained tensors that `weights` leaves out stay as they are."""
        for name, tensor in self.learnt().items():
            if name in weights or not name.startswith(self.PRETRAINED):
                tensor.copy_(torch.tensor(weights[name].reshape(tensor.shape)))

    @torch.no_grad()
    def predict(self, feed: Feed, sentences: np.ndarray | None = None, report: Report = silent) -> Prediction:
        """For the given sentences of the feed's text, in that order, or for all."""
        self.eval()
        feed, spare = feed.with_context(), feed.sentences.word_count
        emissions = torch.zeros(spare + 1, len(self.head), device=self.device)
        step = torch.zeros((), device=self.device)
        batches = list(by_size(feed.windows_of(sentences), feed.sizes, PREDICTION_BATCH[self.device]))
        for done, chosen in enumerate(batches):
            report("predicting", done, len(batches))
            batch = to_device(feed.batch(chosen, fixed=False), self.device)
            emissions[torch.where(batch["real"], batch["word"], spare)] = self(batch, step).emissions
        found = emissions[:spare].cpu().numpy()
        return self.head.prediction(
            self.output, found if sentences is None else found[feed.sentences.positions(sentences)]
        )
