"""The networks that are built on a pretrained transformer: frozen, tuned, or reduced to its embeddings."""

import copy
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from weaktag.datasets.corpus import Sentences, ranges
from weaktag.errors import WeaktagError
from weaktag.models.architecture import Architecture, Convolutional, Precision
from weaktag.models.batches import Arrays, Batch, Feed, Pieces, padded, power_of_two
from weaktag.models.features import Report, Rows, cached_rows, computed_rows, identity_of, tapped_layers
from weaktag.models.hardware import computing_in, dropout, to_device
from weaktag.models.inference import by_size
from weaktag.models.networks.network import PREDICTION_BATCH, Network, silent
from weaktag.models.networks.packed import hidden_states
from weaktag.models.networks.pretrained import Pretrained, can_pack, layers_of

_WORDS_FOR_STATISTICS = 8192
_HEAD_DROPOUT = 0.1
_DILATIONS = (1, 2, 4)
_PIECE_UNITS = 512
_CONVOLUTION_DROPOUT = 0.15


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
    """`layers=0`: a small head over the features of a frozen transformer.

    A word's features are its first plus its last piece, in the layers half and three quarters of the way up.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, architecture: Architecture, pretrained: Pretrained, precision: Precision) -> None:
        super().__init__(architecture, pretrained.device, precision)
        self.pretrained = pretrained
        self.taps = tapped_layers(architecture)
        self.width = len(self.taps) * architecture.width
        self.register_buffer("mean", torch.zeros(self.width))
        self.register_buffer("scale", torch.ones(self.width))
        units = architecture.hidden_units
        self.word = nn.Linear(self.width, units)
        self.window = nn.Linear(3 * units, units)
        self.output = self.head.layer(units)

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
        words = functional.gelu(self.word(dropout(features, self.architecture.feature_dropout, self.training)))
        linked = batch["linked"].unsqueeze(1)
        window = torch.cat([words.roll(1, 0) * linked, words, (words * linked).roll(-1, 0)], dim=1)
        return words + functional.gelu(self.window(window))


def half(values: Tensor) -> np.ndarray:
    """As features are stored. Some encoders have a few activations past float16's range."""
    return values.float().clamp(-6e4, 6e4).half().cpu().numpy()


class PieceFeed(Feed):
    def __init__(self, sentences: Sentences, pieces: Pieces, packed: bool, rows: bool, below: Rows | None) -> None:
        super().__init__(sentences, pieces.windows)
        self.sizes = pieces.sizes
        self.pieces = pieces
        self.below = below
        """The frozen layers' output for each piece."""
        self._packed = packed
        self._context = False
        self._rows = rows

    def with_context(self) -> Feed:
        """These windows overlap already, in pieces. The words of those pieces are added, for a span that runs on."""
        wider = copy.copy(self)
        wider._starts, ends = self.pieces.reach
        wider.lengths, wider._context = ends - wider._starts, True
        return wider

    def batch(self, chosen: np.ndarray, fixed: bool) -> Arrays:
        arranged = self.pieces.arrange(chosen, packed=self._packed, fixed=fixed, context=self._context)
        capacity = arranged["ids"].size if fixed else None
        arrays = self.layout(chosen, capacity, self._rows)
        arrays["segments"] = arranged["segments"]
        arrays |= {name: padded(arranged[name], capacity) for name in ("first_piece", "last_piece")}
        if self.below is not None:
            return arrays | {"activations": self.below[arranged["source"].ravel()]}
        return arrays | {name: arranged[name] for name in ("ids", "positions", "source")}

    def batch_with_copies(self, chosen: np.ndarray, fixed: bool, other_ids: np.ndarray) -> Arrays:
        """Each window twice, the second time with `other_ids` in the place of its pieces."""
        arrays = self.batch(np.tile(chosen, 2), fixed)
        arrays["ids"] = np.where(arrays["segments"] > len(chosen), other_ids[arrays["source"]], arrays["ids"])
        return arrays


class TunedNetwork(Network):
    """`layers=all` and `layers=N`: a linear head on each word's first piece, and a transformer that trains."""

    def __init__(self, architecture: Architecture, pretrained: Pretrained, precision: Precision) -> None:
        super().__init__(architecture, pretrained.device, precision)
        self.pretrained = pretrained
        self.packed = self.fixed_shapes = can_pack(pretrained.model.config)
        self.frozen_layers = 0 if architecture.layers == "all" else architecture.depth - architecture.layers
        # Only what trains is copied: the rest is shared with the process's one pretrained model.
        original = pretrained.lowest(architecture.depth)
        trained = {id(parameter) for parameter in self._trained(original)}
        self.encoder = copy.deepcopy(original, {id(p): p for p in original.parameters() if id(p) not in trained})
        for parameter in self._trained(self.encoder):
            parameter.requires_grad_(True)
        self.output = self.head.layer(architecture.width)

    def _trained(self, model: Any) -> list[nn.Parameter]:
        if self.architecture.layers != "all":
            return list(self._stack(model)[self.frozen_layers :].parameters())
        left_out = None if self.architecture.train_embeddings else model.get_input_embeddings().weight
        return [p for name, p in model.named_parameters() if p is not left_out and not name.startswith("pooler.")]

    def _stack(self, model: Any) -> Any:
        if (stack := layers_of(model)) is None:
            raise WeaktagError(f"The layers of {self.architecture.encoder} share weights. Use layers=all or layers=0.")
        return stack

    def train(self, mode: bool = True) -> "TunedNetwork":
        super().train(mode)
        if self.architecture.layers != "all":  # Frozen layers have no dropout, whether or not they are cached.
            self.encoder.eval()
            self._stack(self.encoder)[self.frozen_layers :].train(mode)
        return self

    def feed(self, sentences: Sentences, cache: bool, report: Report = silent) -> Feed:
        pieces = self.pretrained.pieces(sentences)
        below = None
        if cache and self.packed and self.frozen_layers:
            below = cached_rows(
                identity_of(self.architecture, self.device, self.precision, sentences),
                self.architecture.width,
                lambda: pieces.starts,
                lambda windows: self._activations(pieces, windows),
                report,
            )
        return PieceFeed(sentences, pieces, self.packed, self.head.by_sentence, below)

    @torch.no_grad()
    def _activations(self, pieces: Pieces, windows: np.ndarray) -> np.ndarray:
        origin = pieces.starts[windows[0]]
        activations = np.empty((pieces.sizes[windows].sum(), self.architecture.width), dtype=np.float16)
        for chosen in by_size(windows, pieces.sizes, PREDICTION_BATCH[self.device]):
            arranged = pieces.arrange(chosen, packed=True)
            with computing_in(self.precision, self.device):
                (states,) = hidden_states(
                    self.pretrained.model, to_device(arranged, self.device), (self.frozen_layers,)
                )
            real = arranged["segments"].ravel() > 0
            activations[arranged["source"].ravel()[real] - origin] = half(states)[real]
        return activations

    @torch.no_grad()
    def restart(self, feed: Feed) -> None:
        super().restart(feed)
        originals = self._trained(self.pretrained.lowest(self.architecture.depth))
        for parameter, original in zip(self._trained(self.encoder), originals, strict=True):
            parameter.copy_(original)

    def encode(self, batch: Batch) -> Tensor:
        (words,) = hidden_states(
            self.encoder,
            batch,
            (self.architecture.depth,),
            batch["first_piece"],
            attention_dropout=self.architecture.attention_dropout,
        )
        return dropout(words, _HEAD_DROPOUT, self.training)


class PieceVectors(nn.Module):
    """A learnt function of each frozen embedding, so it also serves the pieces that the training text lacks."""

    def __init__(self, pretrained: Pretrained, units: int) -> None:
        super().__init__()
        self.pretrained = pretrained
        self.hidden = nn.Linear(pretrained.model.get_input_embeddings().embedding_dim, _PIECE_UNITS)
        self.output = nn.Linear(_PIECE_UNITS, units)

    def forward(self, ids: Tensor) -> Tensor:
        frozen = self.pretrained.model.get_input_embeddings()(ids)
        standard = dropout(functional.layer_norm(frozen, frozen.shape[-1:]), _CONVOLUTION_DROPOUT, self.training)
        return self.output(functional.gelu(self.hidden(standard)))


class ConvolutionalNetwork(Network):
    """The fastest student: dilated convolutions (Strubell et al. 2017) over an encoder's piece embeddings."""

    def __init__(self, architecture: Convolutional, pretrained: Pretrained, precision: Precision) -> None:
        super().__init__(architecture, pretrained.device, precision)
        units, depth = architecture.units, architecture.depth
        self.pretrained = pretrained
        self.pieces: nn.Module = PieceVectors(pretrained, units)
        self.word = nn.Linear(3 * units, units)
        self.norms = nn.ModuleList(nn.LayerNorm(units) for _ in range(depth + 1))
        self.windows = nn.ModuleList(nn.Linear(3 * units, units) for _ in range(depth))
        self.output = self.head.layer(units)

    @torch.no_grad()
    def tabulate(self) -> None:
        """Replace the function of the encoder's embeddings by a table of its values, which ends training."""
        ids = torch.arange(self.pretrained.model.get_input_embeddings().num_embeddings, device=self.device)
        self.pieces = nn.Embedding.from_pretrained(torch.cat([self.pieces.eval()(some) for some in ids.split(4096)]))

    def feed(self, sentences: Sentences, cache: bool, report: Report = silent) -> Feed:
        return PieceFeed(
            sentences, self.pretrained.pieces(sentences), packed=True, rows=self.head.by_sentence, below=None
        )

    def encode(self, batch: Batch) -> Tensor:
        """A word is read by two pieces from each of its ends."""
        pieces, first, last = self.pieces(batch["ids"].flatten()), batch["first_piece"], batch["last_piece"]
        places = (first, torch.minimum(first + 1, last), torch.maximum(last - 1, first), last)
        opening, second, penultimate, ending = (pieces.index_select(0, place) for place in places)
        words = self.word(torch.cat([opening, second + penultimate, ending], dim=1))
        neighbours = _neighbours(batch["linked"], list(islice(cycle(_DILATIONS), len(self.windows))))
        for norm, window, rows in zip(self.norms, self.windows, neighbours, strict=False):
            hidden = functional.pad(dropout(norm(words), _CONVOLUTION_DROPOUT, self.training), (0, 0, 1, 0))
            words = words + functional.relu(window(hidden.index_select(0, rows).view(-1, 3 * words.shape[1])))
        return self.norms[-1](words)


def _neighbours(linked: Tensor, reaches: list[int]) -> Tensor:
    """[reaches, words * 3]: for each reach r, the numbers (from 1) of the words at -r, 0 and +r from each word.

    It is 0 for one outside the sentence. On a single sentence an export's time goes by its number of operations, so
    all layers are served at once.
    """
    sentence, furthest = (~linked).long().cumsum(0), max(reaches)
    steps = torch.stack([torch.arange(-reach, reach + 1, reach, device=linked.device) for reach in reaches])
    near = torch.arange(linked.shape[0], device=linked.device)[:, None] + (steps[:, None] + furthest)
    inside = functional.pad(sentence, (furthest, furthest), value=-1)[near] == sentence[:, None]
    return torch.where(inside, near + (1 - furthest), 0).flatten(1)
