"""Runs a Hugging Face encoder's own weights faster than transformers does: on packed rows, and in int8."""

import copy
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from weaktag.models.batches import Batch
from weaktag.models.hardware import dropout
from weaktag.models.networks.pretrained import can_pack, needs_float32


def hidden_states(
    model: Any, batch: Batch, taps: tuple[int, ...], keep: Tensor | None = None, *, attention_dropout: bool = True
) -> list[Tensor]:
    """The outputs of the layers in `taps`, each [pieces, width] along the rows, or only the pieces in `keep`.

    Layers above the last tap do not run. If the batch has `activations`, they are the output of the layers that
    have nothing to train, which do not run either.
    """
    if not can_pack(model.config):
        ids, real = batch["ids"], (batch["segments"] > 0).long()
        with torch.autocast(ids.device.type, enabled=False) if needs_float32(model.config) else nullcontext():
            output = model(input_ids=ids, attention_mask=real, output_hidden_states=True)
        states = [*output.hidden_states[:-1], output.last_hidden_state]
        return [_select(states[tap].flatten(0, 1), keep) for tap in taps]

    layers = model.encoder.layer
    if "activations" in batch:
        hidden = batch["activations"].float()
        start = sum(not layer.output.dense.weight.requires_grad for layer in layers)
    else:
        hidden, start = _embed(model.embeddings, batch), 0
    segments = batch["segments"]
    # Padding is a segment too, so that no row of the mask is empty.
    together = (segments[:, :, None] == segments[:, None, :]).unsqueeze(1)
    on = hidden.device.type
    precision = torch.get_autocast_dtype(on) if torch.is_autocast_enabled(on) else hidden.dtype
    mask = torch.zeros_like(together, dtype=precision).masked_fill_(~together, -torch.inf)
    found = []
    for number in range(start + 1, taps[-1] + 1):
        last = number == taps[-1]
        hidden = _layer(layers[number - 1], hidden, mask, keep if last else None, attention_dropout)
        found += [hidden if last else _select(hidden, keep) for tap in taps if tap == number]
    return found


def _select(hidden: Tensor, keep: Tensor | None) -> Tensor:
    return hidden if keep is None else hidden.index_select(0, keep)


def _embed(embeddings: Any, batch: Batch) -> Tensor:
    # RoBERTa's positions start after its padding index; BERT's embeddings have no such attribute.
    positions = batch["positions"].flatten() + getattr(embeddings, "padding_idx", -1) + 1
    summed = embeddings.word_embeddings(batch["ids"].flatten()) + embeddings.position_embeddings(positions)
    hidden = embeddings.LayerNorm(summed + embeddings.token_type_embeddings.weight[0])
    return dropout(hidden, embeddings.dropout.p, embeddings.training)


def _layer(layer: Any, hidden: Tensor, mask: Tensor, keep: Tensor | None, attention_dropout: bool) -> Tensor:
    attention = layer.attention.self
    rows, _, width, _ = mask.shape
    lowered = hidden.to(mask.dtype)
    query, key, value = (
        project(lowered).view(rows, width, attention.num_attention_heads, -1).transpose(1, 2)
        for project in (attention.query, attention.key, attention.value)
    )
    rate = attention.dropout.p if attention_dropout and layer.training else 0.0
    attended = _attend(query, key, value, mask, rate).transpose(1, 2).reshape(rows * width, -1)
    hidden = _add_and_normalise(layer.attention.output, _select(attended, keep), _select(hidden, keep))
    return _add_and_normalise(layer.output, layer.intermediate(hidden), hidden)


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, rate: float) -> Tensor:
    if not (query.is_cpu and query.requires_grad):
        return functional.scaled_dot_product_attention(query, key, value, mask, rate)
    # On rows this short, the CPU's fused kernel takes several times as long in its backward pass.
    weights = ((query * query.shape[-1] ** -0.5) @ key.transpose(2, 3) + mask).softmax(3)
    return dropout(weights, rate, training=True) @ value


def _add_and_normalise(block: Any, values: Tensor, residual: Tensor) -> Tensor:
    return block.LayerNorm(dropout(block.dense(values), block.dropout.p, block.training) + residual)


_LARGEST_WEIGHT = 63
"""Seven bits, or sums would saturate on a CPU without VNNI."""
_PROBE_PIECES = 128


class Int8Linear(nn.Module):
    """Each row of the input has a scale of its own, so its result does not depend on the rest of the batch.

    The input's columns are divided by `smoothing`, and the weights make up for it (Xiao et al. 2023).
    """

    def __init__(self, linear: nn.Linear, smoothing: Tensor | None) -> None:
        super().__init__()
        weight = linear.weight if smoothing is None else linear.weight * smoothing
        self.smoothing, self.steps = smoothing, weight.abs().amax(1).clamp(min=1e-12) / _LARGEST_WEIGHT
        levels = (weight / self.steps.unsqueeze(1)).round()
        self.packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        self.offsets = torch.stack([levels.sum(1) * self.steps, linear.bias])
        """[2, outputs]: what a row of ones gives, and the bias."""

    def forward(self, rows: Tensor) -> Tensor:
        rows = rows if self.smoothing is None else rows / self.smoothing
        lowest = rows.amin(1, keepdim=True)
        step = (rows.amax(1, keepdim=True) - lowest).clamp(min=1e-12) / 255
        levels = (rows - (lowest - step / 2)).div_(step).to(torch.uint8)
        zeros = torch.zeros(len(self.steps), dtype=torch.int64)
        products = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, self.packed, self.steps, zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return products.mul_(step).addmm_(torch.cat([lowest, torch.ones_like(lowest)], dim=1), self.offsets)


@torch.no_grad()
def quantised(model: Any) -> Any:
    """A copy of a model that `hidden_states` runs on packed rows. The two share all their other weights."""
    twin = copy.deepcopy(model, {id(parameter): parameter for parameter in model.parameters()})
    linears = {name: module for name, module in twin.named_modules() if isinstance(module, nn.Linear)}
    smoothing: dict[str, Tensor] = {}

    def note(name: str, _: nn.Module, inputs: tuple[Tensor]) -> None:
        sizes = inputs[0].flatten(0, 1).square().mean(0).sqrt()
        smoothing[name] = (sizes / sizes.median()).clamp(min=1).sqrt()

    # A few columns of a normalised state are far larger than the rest, whatever the text. So any pieces show which.
    for name, linear in linears.items():
        if not name.endswith("output.dense"):
            linear.register_forward_pre_hook(partial(note, name))
    pieces = min(_PROBE_PIECES, model.config.max_position_embeddings - 2)
    twin(input_ids=torch.linspace(0, model.config.vocab_size - 1, pieces).long().unsqueeze(0))
    for name, linear in linears.items():
        twin.set_submodule(name, Int8Linear(linear, smoothing.get(name)))
    return twin
