"""The one place that starts or joins Ray, and that asks what the cluster has, has free and can grow to.

A Ray started here listens on loopback and contacts nothing else. Only this module uses Ray's private names: no public
one keeps an imported Ray on loopback, says who made a placement group, or leaves out Ray Train's helpers.
"""

import logging
import os
import secrets
import signal
import site
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import ray
import yaml

from weaktag.errors import WeaktagError
from weaktag.home import home
from weaktag.platform import MLFLOW_SETTINGS, environment

ATTEMPTS = 4
"""How often a fit or a shard is started before its lost workers end the command."""
RAY_COMMAND = (sys.executable, "-m", "ray.scripts.scripts")
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # Despite its name, this is what binds Ray to loopback.
_DESCRIPTION = "ray_bootstrap_config.yaml"  # Where `ray up` leaves cluster.yaml, in the head's home.
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
log = logging.getLogger(__name__)


@contextmanager
def ray_session() -> Iterator[None]:
    """Be connected to Ray: as this process already is, to `RAY_ADDRESS`, or to an embedded Ray that ends with it."""
    with environment(MLFLOW_SETTINGS), ExitStack() as stack:
        if ray.is_initialized():
            yield
            return
        stack.enter_context(redirect_stdout(sys.stderr))  # Whatever its settings, Ray prints there that a worker died.
        # Read as Ray starts. A task that is killed for lack of memory would otherwise be retried without limit.
        stack.enter_context(environment({"RAY_task_oom_retries": str(ATTEMPTS - 1)}))
        if address := os.environ.get("RAY_ADDRESS"):
            _join(stack, address)
        else:
            _start(stack)
        yield


def on_this_node() -> dict[str, str]:
    """A `label_selector` for this process's node."""
    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}


def cluster_description() -> dict[str, Any]:
    """The `cluster.yaml` of the cluster that this process has joined, or nothing if `ray up` did not start it."""
    return {} if _on_loopback() else _description_on_head()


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

    def is_one_machine(self, cpus: int, gpus: float) -> bool:
        """Whether one node is up that holds such a fit, and no other can come."""
        return len(self.scalable or self.nodes) == 1 and self.slots(cpus, gpus) > 0

    def train_workers(self, fits: int, cpus: int, gpus: float) -> int | tuple[int, int]:
        """Ray Train's `num_workers`. With several nodes it is a range, so that a run follows them as they come and go.

        On one machine it is a number. An elastic run does not see that tasks hold cores, and after a killed run it
        would wait three minutes for Ray to forget that one.
        """
        if not self.is_one_machine(cpus, gpus):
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


def free_reservations() -> bool:
    """Remove this job's placement groups whose creator is a dead actor, and say whether there were any.

    A killed Train or Tune run leaves such a group. Ray removes it only when the whole job ends, and Ray Train's own
    cleaner needs the dashboard.
    """
    from ray._private.state import actors, state
    from ray.core.generated.gcs_pb2 import PlacementGroupTableData as Group
    from ray.util.placement_group import PlacementGroup

    job, freed = ray.get_runtime_context().get_job_id(), False
    for group in map(Group.FromString, state._connect_and_get_accessor().get_placement_group_table()):
        if group.state == Group.REMOVED or group.is_detached or group.creator_job_id.hex() != job:
            continue
        if actors(group.creator_actor_id.hex()).get("State") == "DEAD":
            ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID(group.placement_group_id)))
            freed = True
    return freed


def lean_trainer() -> type:
    """Ray Train's trainer, without two processes that take seconds to start.

    One serves Ray Data's data sets, of which fits have none. The other does the work of `free_reservations`.
    """
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    class Trainer(DataParallelTrainer):
        def _create_default_callbacks(self) -> list:
            needless = ("DatasetsCallback", "PlacementGroupCleanerCallback")
            return [it for it in super()._create_default_callbacks() if type(it).__name__ not in needless]

    return Trainer


def autoscaler_report() -> str:
    """What `ray status` says of nodes that are starting or failed to start, as for want of a cloud's quota."""
    address = ray.get_runtime_context().gcs_address
    variables = {**os.environ, **(_LOOPBACK if _on_loopback() else {})}
    said = subprocess.run([*RAY_COMMAND, "status", "-v", "--address", address], env=variables, capture_output=True)
    nodes = said.stdout.decode().partition("\nPending:")[2].partition("\nResources")[0]
    return f"`ray status` says:\nPending:{nodes}".strip() if nodes else "See `ray status`."


@contextmanager
def private_environment() -> Iterator[dict[str, str]]:
    """The variables with which to start a Ray node on this machine, valid while the context lasts."""
    user = Path.home()
    with tempfile.TemporaryDirectory(prefix="weaktag-") as folder:
        # A head asks the clouds' metadata addresses where it is, unless it finds this file in its home. The links
        # keep everything else that workers may look for there, such as credentials for the store.
        Path(folder, _DESCRIPTION).write_text("{}\n")
        for entry in user.glob("*"):
            with suppress(FileExistsError):
                Path(folder, entry.name).symlink_to(entry)
        # Ray's sockets lie 72 bytes deep in its folder, and the path of a socket ends at 107.
        scratch = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR", "")
        yield {
            **({"RAY_TMPDIR": "/tmp"} if len(os.fsencode(scratch)) > 30 else {}),
            "HOME": folder,
            "WEAKTAG_HOME": str(home()),
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(user / ".cache"),
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",
            **_LOOPBACK,
            "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",
            # On two busy cores, the dashboard's nine processes take longer to start than Ray would wait.
            "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "600",
            "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "600",
            "RAY_worker_niceness": "0",
            # Ray otherwise ends idle workers whenever the cores are busy, and their loaded encoders with them.
            "RAY_num_workers_soft_limit": str(min(os.cpu_count() or 1, 8)),
        }


def serve_head(port: int = 6379, dashboard_port: int = 8265) -> None:
    """`weaktag head`: run a one-node cluster for `ray job submit` until Ctrl-C. Jobs run in the current folder."""
    subprocess.run([*RAY_COMMAND, "get-auth-token", "--generate"], check=True, capture_output=True)
    options = ["--head", "--block", f"--port={port}", f"--dashboard-port={dashboard_port}", "--include-dashboard=true"]
    # An embedded Ray on this machine would hold the job agent's usual port, and the head would then take no jobs.
    with socket.create_server(("127.0.0.1", 0)) as unused:
        options.append(f"--dashboard-agent-listen-port={unused.getsockname()[1]}")
    # A job's `python` must be this one, even if its environment was never activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    with private_environment() as variables, tempfile.TemporaryFile("w+") as errors:
        head = subprocess.Popen(
            [*RAY_COMMAND, "start", *options],
            env={**os.environ, **variables, "PATH": path, "PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            start_new_session=True,
        )
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            for line in head.stdout or ():
                if "Ray runtime started" in line:
                    log.info(
                        "Ray is ready at http://127.0.0.1:%d. In another terminal: ray job submit -- python "
                        "experiments/sweep.py. Ctrl-C ends it.",
                        dashboard_port,
                    )
            errors.seek(0)
            cause = (errors.read().strip().splitlines() or ["it gave no reason"])[-1]
            raise WeaktagError(f"The Ray head stopped: {cause} Are ports {port} and {dashboard_port} free?")
        except KeyboardInterrupt:
            pass
        finally:
            signal.signal(signal.SIGTERM, previous)
            head.terminate()
            head.communicate()


def _on_loopback() -> bool:
    """Such a Ray is this machine alone, and no node can join it."""
    return ray.get_runtime_context().gcs_address.startswith("127.")


def _description_on_head() -> dict[str, Any]:
    path = Path.home() / _DESCRIPTION
    return (yaml.safe_load(path.read_text(encoding="utf-8")) if path.exists() else None) or {}


def _join(stack: ExitStack, given: str) -> None:
    from ray._private.utils import read_ray_address

    if "://" in given:
        raise WeaktagError(
            f"RAY_ADDRESS is {given}, but weaktag must run on a node of the cluster. "
            "Send the command there with `ray job submit -- ...`, or unset RAY_ADDRESS to train on this machine."
        )
    host, _, port = ((read_ray_address() or "") if given == "auto" else given).rpartition(":")
    if given != "auto":
        try:  # Ray itself would try for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, ValueError, OverflowError) as error:
            raise WeaktagError(
                f"No Ray cluster answers at RAY_ADDRESS={given} ({error}). "
                "Give the HOST:PORT of a running head, or unset RAY_ADDRESS to train on this machine."
            ) from error
    if host in ("127.0.0.1", "localhost"):
        _stay_on_loopback(stack)
    stack.callback(ray.shutdown)
    try:
        ray.init(given, **_QUIET)
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise WeaktagError(f"Cannot join the Ray cluster at RAY_ADDRESS={given}: {error}") from error


def _start(stack: ExitStack) -> None:
    if _description_on_head():
        log.warning(
            "This is the head of a Ray cluster, but RAY_ADDRESS is not set, so only this machine is used. "
            "To use the cluster, send the command to it with `ray job submit -- ...`."
        )
    _stay_on_loopback(stack)
    if "RAY_AUTH_TOKEN_PATH" not in os.environ and not (Path.home() / ".ray" / "auth_token").exists():
        # For the rest of this process, because Ray reads a token only once.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    variables = stack.enter_context(private_environment())
    stack.callback(ray.shutdown)
    earlier = psutil.Process().children()
    try:
        with environment(variables):
            ray.init("local", include_dashboard=False, **_QUIET)
    except Exception as error:  # Ray raises plain Exception when a part of it is slow to start.
        raise WeaktagError(
            f"The embedded Ray did not start: {str(error).strip()[:300]} It gives up on a very busy machine, "
            "so try again, or train with --runner local."
        ) from error
    # If this process is killed, Ray's others die with it, but the raylet's agents spend a minute trying to report
    # that. A shell ends them when its input closes.
    raylets = [child for child in psutil.Process().children() if child not in earlier and child.name() == "raylet"]
    agents = [str(agent.pid) for raylet in raylets for agent in raylet.children() if _is_agent(agent)]
    command = ["sh", "-c", 'read line; kill -9 "$@" 2>/dev/null', "-", *agents]
    watcher = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True))
    stack.callback(watcher.kill)


def _is_agent(process: Any) -> bool:
    """Workers have process groups of their own."""
    with suppress(ProcessLookupError):
        return os.getpgid(process.pid) == os.getpgrp()
    return False


def _stay_on_loopback(stack: ExitStack) -> None:
    """Ray reads the variable for this when it is imported, which may have happened already."""
    from ray._private import ray_constants

    stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
    ray_constants.ENABLE_RAY_CLUSTER = False
