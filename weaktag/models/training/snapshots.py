"""Saving a long fit's progress, so that it can go on after its process is lost."""

import json
import time
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch

from weaktag.models.inputs.batches import Arrays
from weaktag.models.training.step import Step

FORMAT = 1
SECONDS_BETWEEN_SNAPSHOTS = 180.0
_LARGEST_SHARE_OF_TIME = 0.05
"""Where saving is slow, as 1.5 GB to a distant store may be, it is done less often."""


class Snapshots(Protocol):
    """Keeps the latest snapshot of each fit, by its key."""

    def load_snapshot(self, key: str) -> Arrays | None: ...

    def save_snapshot(self, key: str, arrays: Arrays) -> None: ...


@dataclass
class Position:
    """How far a fit has come, and all that it has recorded on the way. The order of batches follows from its seed."""

    done: int = 0
    seconds: float = 0.0
    """Spent in the current stage."""
    stages: list[dict[str, Any]] = field(default_factory=list)
    """The finished ones, as in `FitResult.facts`."""
    curve: list[tuple[int, float]] = field(default_factory=list)
    evaluate_on: str | None = None
    """The digest of the text that the `evaluated` arrays predict."""
    arrays: Arrays = field(default_factory=dict)
    """The `evaluated` predictions so far, and the `own` predictions that the current stage's objective is made of."""


@dataclass(frozen=True)
class Snapshot:
    arrays: Arrays

    @classmethod
    def of(cls, step: Step, position: Position) -> "Snapshot":
        """On a CPU it shares the network's memory, so it must be saved before the next step."""
        tensors = {"count": step.count, "loss": step.loss, "random.cpu": torch.get_rng_state()}
        if (device := step.network.device) != "cpu":
            tensors["random.device"] = torch.get_device_module(device).get_rng_state()
        tensors |= {f"weights.{name}": tensor for name, tensor in step.network.learnt().items()}
        for index, parameter in enumerate(step.parameters):
            state = step.optimiser.state.get(parameter, {})
            tensors |= {f"optimiser.{index}.{name}": tensor for name, tensor in state.items()}
        described = json.dumps({**vars(position), "arrays": {}, "format": FORMAT}).encode()
        return cls(
            {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
            | {f"position.{name}": array for name, array in position.arrays.items()}
            | {"json": np.frombuffer(described, np.uint8)}
        )

    def position(self) -> Position | None:
        """None if another version of weaktag saved it, in a format of its own."""
        described = json.loads(self.arrays["json"].tobytes())
        if described.pop("format") != FORMAT:
            return None
        curve = [tuple(point) for point in described["curve"]]
        return Position(**described | {"curve": curve, "arrays": self._part("position.")})

    @torch.no_grad()
    def restore(self, step: Step) -> None:
        """In place, so that captured steps stay valid."""
        device = step.network.device
        step.network.restore(self._part("weights."))
        step.count.copy_(torch.tensor(self.arrays["count"]))
        step.loss.copy_(torch.tensor(self.arrays["loss"]))
        for index, parameter in enumerate(step.parameters):
            for name, array in self._part(f"optimiser.{index}.").items():
                state, saved = step.optimiser.state[parameter], torch.tensor(array, device=device)
                state.setdefault(name, saved).copy_(saved)
        torch.set_rng_state(torch.tensor(self.arrays["random.cpu"]))
        if device != "cpu":
            torch.get_device_module(device).set_rng_state(torch.tensor(self.arrays["random.device"]))

    def _part(self, prefix: str) -> Arrays:
        return {name.removeprefix(prefix): array for name, array in self.arrays.items() if name.startswith(prefix)}


class Saver:
    """Saves a snapshot every few minutes, so a short fit never saves one."""

    def __init__(self, snapshots: Snapshots, key: str) -> None:
        self._snapshots, self._key = snapshots, key
        self._next = time.monotonic() + SECONDS_BETWEEN_SNAPSHOTS

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def save(self, step: Step, position: Position) -> None:
        began = time.monotonic()
        self._snapshots.save_snapshot(self._key, Snapshot.of(step, position).arrays)
        ended = time.monotonic()
        self._next = ended + max(SECONDS_BETWEEN_SNAPSHOTS, (ended - began) / _LARGEST_SHARE_OF_TIME)
