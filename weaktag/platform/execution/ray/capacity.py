"""What a Ray cluster has, has free and can grow to, and how some fits should share it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import yaml

from weaktag.errors import WeaktagError


@dataclass(frozen=True)
class Machine:
    cpus: float
    gpus: float = 0

    @classmethod
    def of(cls, resources: Mapping[str, float]) -> "Machine":
        return cls(resources.get("CPU", 0), resources.get("GPU", 0))

    def slots(self, cpus: int, gpus: float) -> int:
        """How many such fits it holds at once. A fit cannot take its share from two GPUs."""
        by_cpu = int(self.cpus // cpus)
        if not gpus:
            return by_cpu
        return min(by_cpu, int(self.gpus) * int(1 / gpus + 1e-6) + int(self.gpus % 1 / gpus + 1e-6))


@dataclass(frozen=True)
class Plan:
    """`workers` fits at a time, each with these resources."""

    workers: int
    cpus: int
    gpus: float


@dataclass(frozen=True)
class Capacity:
    nodes: tuple[Machine, ...]
    free: Machine
    """The sum over all nodes."""
    scalable: tuple[Machine, ...] = ()
    """Every node of an autoscaling cluster at its largest."""

    @classmethod
    def now(cls) -> "Capacity":
        nodes = tuple(Machine.of(node["Resources"]) for node in ray.nodes() if node["Alive"])
        # `ray up` leaves the cluster's description on the head, where jobs run.
        path = Path.home() / "ray_bootstrap_config.yaml"
        config = yaml.safe_load(path.read_text(encoding="utf-8")) if path.exists() else None
        return cls(nodes, Machine.of(ray.available_resources()), largest_size(config or {}))

    @property
    def most_gpus(self) -> float:
        """On any one node."""
        return max(machine.gpus for machine in self.nodes + self.scalable)

    @property
    def idle(self) -> bool:
        return self.free.cpus >= sum(node.cpus for node in self.nodes)

    def check(self, cpus: int | None, gpus: float) -> None:
        """Refuse a fit that could never start."""
        if gpus and not self.most_gpus:
            raise WeaktagError(
                f"Each fit asks for {gpus:g} GPU, but this Ray cluster has none and cannot add any. "
                "Leave out gpus_per_fit and device to train on its CPUs, or use a cluster with GPUs."
            )
        most = max(machine.cpus for machine in self.nodes + self.scalable if machine.gpus or not gpus)
        if cpus and cpus > most > 0:
            raise WeaktagError(
                f"Each fit asks for {cpus} cores, but the largest node of this Ray cluster has {most:g}. "
                "Lower cpus_per_fit, or leave it out."
            )

    def plan(self, fits: int, cpus: int | None, gpus: float, *, grow: bool) -> Plan:
        """Share out what is free. With `grow`, also count on nodes that the autoscaler has yet to start."""
        if cpus is None:
            smallest = min((node.cpus for node in self.nodes if node.cpus), default=1)
            cpus = 1 if gpus else max(1, int(min(self.free.cpus // fits, smallest)))
        present = sum(node.slots(cpus, gpus) for node in self.nodes)
        slots = min(self.free.slots(cpus, gpus), present)
        if grow or not slots:
            slots += max(0, sum(machine.slots(cpus, gpus) for machine in self.scalable) - present)
        return Plan(max(1, min(fits, slots)), cpus, gpus)

    def __str__(self) -> str:
        cpus, gpus = sum(node.cpus for node in self.nodes), sum(node.gpus for node in self.nodes)
        growing = " A new node takes a few minutes to start." if len(self.scalable) > len(self.nodes) else ""
        free = f"{self.free.cpus:g} of {cpus:g} cores and {self.free.gpus:g} of {gpus:g} GPUs"
        return f"The cluster has {free} free.{growing}"


def largest_size(config: Mapping[str, Any]) -> tuple[Machine, ...]:
    """The nodes that a description such as `cluster.yaml` allows."""
    head: list[Machine] = []
    workers: list[Machine] = []
    limit = config.get("max_workers", 2)
    for name, kind in config.get("available_node_types", {}).items():
        machine = Machine.of(kind.get("resources", {}))
        if name == config.get("head_node_type"):
            head.append(machine)
        workers += [machine] * kind.get("max_workers", 0 if name == config.get("head_node_type") else limit)
    return (*head, *sorted(workers, key=lambda machine: -machine.gpus)[:limit])
