"""A frozen encoder whose matrix products are in int8, for a CPU without bfloat16."""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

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
