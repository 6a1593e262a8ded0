"""`layers=0`: a small head over the features of a frozen transformer."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from weaktag.datasets.corpus import Sentences, ranges
from weaktag.models.architecture import Architecture, Precision
from weaktag.models.hardware import computing_in, dropout, to_device
from weaktag.models.inference import by_size
from weaktag.models.inputs.batches import Arrays, Batch, Feed, power_of_two
from weaktag.models.inputs.features import Report, Rows, cached_rows, computed_rows, identity_of, tapped_layers
from weaktag.models.inputs.pieces import Pieces
from weaktag.models.networks.network import PREDICTION_BATCH, Network, silent
from weaktag.models.networks.pretrained import Pretrained, can_pack
from weaktag.models.networks.transformer import hidden_states

HEAD_UNITS = 256
_INPUT_DROPOUT = 0.3
_WORDS_FOR_STATISTICS = 8192


class FeatureFeed(Feed):
    def __init__(self, sentences: Sentences, features: Rows, rows: bool) -> None:
        super().__init__(sentences)
        self.features = features
        self._rows = rows

    def batch(self, chosen: np.ndarray, fixed: bool) -> Arrays:
        capacity = power_of_two(self.lengths[chosen].sum(), 256) if fixed else None
        arrays = self.layout(chosen, capacity, self._rows)
        return arrays | {"features": self.features[arrays["word"]]}


class FrozenNetwork(Network):
    """A word's features are its first plus its last piece, in the layers half and three quarters of the way up."""

    mean: Tensor
    scale: Tensor

    def __init__(self, architecture: Architecture, pretrained: Pretrained, precision: Precision) -> None:
        super().__init__(architecture, pretrained.device, precision)
        self.pretrained = pretrained
        self.taps = tapped_layers(architecture)
        self.width = len(self.taps) * architecture.width
        self.register_buffer("mean", torch.zeros(self.width))
        self.register_buffer("scale", torch.ones(self.width))
        self.word = nn.Linear(self.width, HEAD_UNITS)
        self.window = nn.Linear(3 * HEAD_UNITS, HEAD_UNITS)
        self.output = self.head.layer(HEAD_UNITS)

    def feed(self, sentences: Sentences, cache: bool, report: Report = silent) -> Feed:
        def bounds() -> np.ndarray:
            return self.pretrained.pieces(sentences).windows

        def compute(windows: np.ndarray) -> np.ndarray:
            return self._features(self.pretrained.pieces(sentences), windows)

        if not cache:
            return FeatureFeed(sentences, computed_rows(bounds(), self.width, compute), self.head.by_sentence)
        identity = identity_of(self.architecture, self.device, self.precision, sentences)
        return FeatureFeed(sentences, cached_rows(identity, self.width, bounds, compute, report), self.head.by_sentence)

    @torch.no_grad()
    def _features(self, pieces: Pieces, windows: np.ndarray) -> np.ndarray:
        model = self.pretrained.int8_model if self.precision == "int8" else self.pretrained.model
        lengths, origin = np.diff(pieces.windows), pieces.windows[windows[0]]
        features = np.empty((lengths[windows].sum(), self.width), dtype=np.float16)
        for chosen in by_size(windows, pieces.sizes, PREDICTION_BATCH[self.device]):
            batch = to_device(pieces.arrange(chosen, packed=can_pack(model.config)), self.device)
            with computing_in(self.precision, self.device):
                summed = self.word_features(model, batch)
            features[ranges(pieces.windows[chosen] - origin, lengths[chosen])] = half(summed)
        return features

    def word_features(self, model: Any, pieces: Batch) -> Tensor:
        """[words, features]."""
        states = torch.cat(hidden_states(model, pieces, self.taps), dim=1)
        return states[pieces["first_piece"]] + states[pieces["last_piece"]]

    def restart(self, feed: Feed) -> None:
        super().restart(feed)
        assert isinstance(feed, FeatureFeed)
        words = feed.sentences.word_count
        sample = np.linspace(0, words - 1, min(words, _WORDS_FOR_STATISTICS)).astype(np.int64)
        spread, mean = torch.std_mean(torch.from_numpy(feed.features[sample]).float(), dim=0, correction=0)
        self.mean.copy_(mean)
        self.scale.copy_(1 / spread.clamp(min=1e-2))

    def encode(self, batch: Batch) -> Tensor:
        features = (batch["features"] - self.mean) * self.scale
        words = functional.gelu(self.word(dropout(features, _INPUT_DROPOUT, self.training)))
        linked = batch["linked"].unsqueeze(1)
        window = torch.cat([words.roll(1, 0) * linked, words, (words * linked).roll(-1, 0)], dim=1)
        return words + functional.gelu(self.window(window))


def half(values: Tensor) -> np.ndarray:
    """As features are stored. Some encoders have a few activations past float16's range."""
    return values.float().clamp(-6e4, 6e4).half().cpu().numpy()
