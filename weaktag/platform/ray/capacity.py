"""What a Ray cluster has, has free and can grow to."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import ray

from weaktag.errors import WeaktagError
from weaktag.platform.ray.session import cluster_description


@dataclass(frozen=True)
class Machine:
    cpus: float
    gpus: float = 0
    memory: float = 0
    """In bytes."""

    @classmethod
    def of(cls, resources: Mapping[str, float]) -> "Machine":
        return cls(resources.get("CPU", 0), resources.get("GPU", 0), resources.get("memory", 0))

    def slots(self, cpus: int, gpus: float) -> int:
        """How many such fits it holds at once. A fit cannot take its share from two GPUs."""
        by_cpu = int(self.cpus // cpus)
        if not gpus:
            return by_cpu
        return min(by_cpu, int(self.gpus) * int(1 / gpus + 1e-6) + int(self.gpus % 1 / gpus + 1e-6))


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
        return cls(nodes, Machine.of(ray.available_resources()), largest_size(cluster_description()))

    @classmethod
    def settled(cls) -> "Capacity":
        """Ray reports cores as free a moment after a fit has left them."""
        if (capacity := cls.now()).free.cpus >= sum(node.cpus for node in capacity.nodes):
            return capacity
        time.sleep(0.4)
        return cls.now()

    @property
    def most_gpus(self) -> float:
        """On any one node."""
        return max(machine.gpus for machine in self.nodes + self.scalable)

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

    def cores_for_each(self, fits: int) -> int:
        """The free cores, shared out."""
        smallest = min((node.cpus for node in self.nodes if node.cpus), default=1)
        return max(1, int(min(self.free.cpus // fits, smallest)))

    def slots(self, cpus: int, gpus: float) -> int:
        """How many such fits the cluster holds at its largest."""
        return sum(machine.slots(cpus, gpus) for machine in self.scalable or self.nodes)

    def train_workers(self, fits: int, cpus: int, gpus: float) -> int | tuple[int, int]:
        """Ray Train's `num_workers`. With several nodes it is a range, so that a run follows them as they come and go.

        On one machine it is a number. An elastic run does not see that tasks hold cores, and after a killed run it
        would wait three minutes for Ray to forget that one.
        """
        if len(self.scalable or self.nodes) > 1 or not self.slots(cpus, gpus):
            return 1, fits
        return max(1, min(fits, self.free.slots(cpus, gpus)))

    def __str__(self) -> str:
        cpus, gpus = sum(node.cpus for node in self.nodes), sum(node.gpus for node in self.nodes)
        return f"The cluster has {self.free.cpus:g} of {cpus:g} cores and {self.free.gpus:g} of {gpus:g} GPUs free."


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
