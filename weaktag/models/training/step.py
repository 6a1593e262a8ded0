"""One training step: forward, loss, backward, clipping and AdamW, with nothing that waits for the device."""

import dataclasses
import warnings
from typing import Any

import torch
from torch import Tensor

from weaktag.models.inputs.batches import Batch
from weaktag.models.networks.network import Network
from weaktag.models.objectives import SparseRows
from weaktag.models.training.fit import Objective

_WEIGHT_DECAY = 0.01
_LARGEST_NORM = 1.0

# The advice is not for the fused optimiser, which is as fast either way.
warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")


def tensors_of(objective: Any) -> dict[str, Any]:
    """The fields that have a row for each word: tensors, and before batching also `SparseRows`."""
    values = {field.name: getattr(objective, field.name) for field in dataclasses.fields(objective)}
    return {name: value for name, value in values.items() if isinstance(value, Tensor | SparseRows)}


def with_tensors(objective: Any, tensors: dict[str, Tensor]) -> Objective:
    return dataclasses.replace(objective, **tensors)


class Step:
    """All that changes from step to step is a tensor on the device, so the same code can be captured as a graph."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self.rate, self.count, self.loss = (torch.zeros((), device=network.device) for _ in range(3))
        """`loss` is a running sum, which the caller reads and clears when it likes."""
        groups = [
            {"params": [p for p in self.parameters if p.dim() > 1], "weight_decay": _WEIGHT_DECAY},
            {"params": [p for p in self.parameters if p.dim() <= 1], "weight_decay": 0.0},
        ]
        self.optimiser = torch.optim.AdamW(groups, lr=self.rate, fused=True, capturable=network.device == "cuda")

    def memory(self) -> list[Tensor]:
        """What the step keeps between calls, apart from the weights."""
        moments = [value for state in self.optimiser.state.values() for value in state.values()]
        return [self.count, self.loss, *moments]

    def restart(self) -> None:
        self.optimiser.zero_grad()  # A step that failed half way left its gradients.
        for tensor in self.memory():
            tensor.zero_()

    def __call__(self, batch: Batch, objective: Objective) -> None:
        loss = objective.loss(self.network(batch, self.count))
        loss.backward()
        self._clip()
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.loss += loss.detach()
        self.count += 1

    def _clip(self) -> None:
        if self.network.device == "mps":  # There, older versions of torch take `grad_scale` and ignore it.
            torch.nn.utils.clip_grad_norm_(self.parameters, _LARGEST_NORM)
            return
        # The fused optimiser divides gradients by this attribute as it reads them, which spares clipping a pass.
        norm = torch.nn.utils.get_total_norm([p.grad for p in self.parameters if p.grad is not None])
        self.optimiser.grad_scale = (norm / _LARGEST_NORM).clamp(min=1.0)  # type: ignore[attr-defined]
