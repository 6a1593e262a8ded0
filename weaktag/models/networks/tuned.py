"""`layers=all` and `layers=N`: a linear head on each word's first piece, and a transformer that trains."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from weaktag.datasets.corpus import Sentences
from weaktag.errors import WeaktagError
from weaktag.models.architecture import Architecture, Precision
from weaktag.models.hardware import computing_in, dropout, to_device
from weaktag.models.inference import by_size
from weaktag.models.inputs.batches import Arrays, Batch, Feed, padded
from weaktag.models.inputs.features import Report, Rows, cached_rows, identity_of
from weaktag.models.inputs.pieces import Pieces
from weaktag.models.networks.frozen import half
from weaktag.models.networks.network import PREDICTION_BATCH, Network, silent
from weaktag.models.networks.pretrained import Pretrained, can_pack, layers_of
from weaktag.models.networks.transformer import hidden_states

_HEAD_DROPOUT = 0.1


class PieceFeed(Feed):
    def __init__(self, sentences: Sentences, pieces: Pieces, packed: bool, rows: bool, below: Rows | None) -> None:
        super().__init__(sentences, pieces.windows)
        self.sizes = pieces.sizes
        self.pieces = pieces
        self.below = below
        """The frozen layers' output for each piece."""
        self._packed = packed
        self._rows = rows

    def with_context(self) -> Feed:
        """These windows overlap already, in pieces."""
        return self

    def batch(self, chosen: np.ndarray, fixed: bool) -> Arrays:
        arranged = self.pieces.arrange(chosen, packed=self._packed, fixed=fixed)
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
