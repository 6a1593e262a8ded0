"""The caller's side of the Ray runner: submit fits, pass on their events, and say why they wait."""

import logging
import pickle
import secrets
import sys
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import ray
from ray.util.queue import Empty, Queue

from weaktag.errors import WeaktagError
from weaktag.models.architecture import Device
from weaktag.models.training.fit import Event, Fit, StageEnded
from weaktag.platform.ray import workers
from weaktag.platform.ray.capacity import Capacity
from weaktag.platform.ray.serialization import pickled
from weaktag.platform.ray.session import autoscaler_report, on_this_node
from weaktag.platform.store import Store

RETRIES = 3
PATIENCE_SECONDS = 60.0
_GRACE_SECONDS = 5.0
log = logging.getLogger(__name__)


class RayBackend:
    name = "ray"
    side_by_side = True

    def __init__(self, store: Store, gpus_per_fit: float | None, cpus_per_fit: int | None, owner: str = "") -> None:
        """If this process may be killed while its job goes on, name it as `owner` and then call `clean_up_after`."""
        capacity = Capacity.now()
        capacity.check(cpus_per_fit, gpus_per_fit or 0)
        self.device: Device = "cuda" if capacity.most_gpus and gpus_per_fit != 0 else "cpu"
        if sys.platform == "darwin" and gpus_per_fit != 0:  # A Mac is a cluster of one node, whose GPU all fits share.
            from weaktag.models.hardware import default_device

            self.device = default_device()
        self._store, self._gpus, self._cpus = store, gpus_per_fit or 1, cpus_per_fit and int(cpus_per_fit)
        self._owner = owner or secrets.token_hex(8)
        self._events: Queue | None = None
        self._tasks: list[ray.ObjectRef] = []

    def train(
        self, fits: Sequence[Fit], on_event: Callable[[Fit, Event], None], on_done: Callable[[Fit], None]
    ) -> None:
        groups = defaultdict(list)
        for fit in fits:
            groups[fit.role if fit.role in ("voter", "fold") else "", fit.device].append(fit)
        try:
            for (role, device), group in groups.items():
                batch = self._submit(role, group, self._gpus if device == "cuda" else 0)
                self._wait_for(batch, _Relay(group, on_event, on_done))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Cancel whatever is running."""
        events, tasks, self._events, self._tasks = self._events, self._tasks, None, []
        if events is not None:
            events.shutdown(force=True)
        # Cancelling a task just as it ends aborts this process (Ray 2.61). Without the queue a fit ends at its next
        # event, and its Train or Tune run with it, so only what is still silent after that is cancelled.
        ended, silent = ray.wait(tasks, num_returns=len(tasks), timeout=_GRACE_SECONDS) if tasks else ([], [])
        for task in silent:
            ray.cancel(task, force=True)  # Ray's gentle way is SIGINT, which a shell's background jobs ignore.
        for task in (*ended, *silent):
            with suppress(ray.exceptions.RayError):
                ray.get(task, timeout=_GRACE_SECONDS)  # Or Ray would print its error as unhandled.
        if silent:
            clean_up_after(self._owner)

    def _submit(self, role: str, fits: Sequence[Fit], gpus: float) -> workers.Batch:
        # By default, all of it would be put in the placement group of a trial that calls this.
        here: dict[str, Any] = {"num_cpus": 0, "label_selector": on_this_node(), "scheduling_strategy": "DEFAULT"}
        if self._events is None:
            self._events = Queue(actor_options=here)
        capacity = Capacity.now() if self._cpus or gpus else Capacity.settled()
        capacity.check(self._cpus, gpus)
        cpus = self._cpus or (1 if gpus else capacity.cores_for_each(len(fits)))
        jobs = {fit.key: ray.put(pickled(self._store, fit)) for fit in fits}
        token = _token(self._owner)
        batch = workers.Batch(fits=jobs, cpus=cpus, gpus=gpus, retries=RETRIES, events=self._events, token=token)
        launcher: Any = ray.remote(max_retries=RETRIES, **here)
        if role == "voter":
            self._tasks = [launcher(workers.train_voters).remote(batch, capacity.train_workers(len(fits), cpus, gpus))]
        elif role == "fold":
            self._tasks = [launcher(workers.train_folds).remote(batch)]
        else:
            # A worker stays for the next fit with its encoder loaded, unless it has a GPU, whose memory it would keep.
            task = ray.remote(
                num_cpus=cpus,
                num_gpus=gpus,
                max_retries=RETRIES,
                scheduling_strategy="DEFAULT",
                runtime_env={"env_vars": {"WEAKTAG_WORKER": "1"}},  # Or Ray would use up the worker for an actor.
            )(workers.train_fit)
            self._tasks = [task.remote(batch, key, "ray-task") for key in jobs]
        return batch

    def _wait_for(self, batch: workers.Batch, relay: "_Relay") -> None:
        heard = time.monotonic()
        while relay.remaining:
            with suppress(Empty):
                relay.receive(*batch.events.get(timeout=0.5))
                heard = time.monotonic()
            try:
                ray.get(ray.wait(self._tasks, num_returns=len(self._tasks), timeout=0)[0])
            except ray.exceptions.RayError as error:
                raise WeaktagError(
                    f"Ray gave up on a {relay.role} fit after {batch.retries + 1} attempts. If its workers died, the "
                    "likely cause is lack of memory: lower batch_size, or raise cpus_per_fit so that fewer fits run at "
                    f"once. Finished fits are kept. Ray said: {str(error).strip()[-400:]}"
                ) from error
            if time.monotonic() - heard >= PATIENCE_SECONDS:
                heard = time.monotonic()
                _explain_wait(relay, batch)
        ray.wait(self._tasks, num_returns=len(self._tasks))  # Until a Train or Tune run has freed its cores.
        self._tasks = []


def clean_up_after(owner: str) -> None:
    workers.remove_placement_groups(_token(owner))


def _token(owner: str) -> int:
    return 10_000 + zlib.crc32(owner.encode()) % 1_000_000


def _explain_wait(relay: "_Relay", batch: workers.Batch) -> None:
    """To wait for other fits is ordinary. To wait for a machine is worth a warning, as it may never come."""
    capacity = Capacity.now()
    needs = f"{batch.cpus} core(s)" + (f" and {batch.gpus:g} GPU" if batch.gpus else "")
    if not any(node.slots(batch.cpus, batch.gpus) for node in capacity.nodes):
        log.warning("A %s fit needs %s, and no node that is up has that. %s", relay.role, needs, autoscaler_report())
    elif relay.started.isdisjoint(relay.remaining):
        log.info("A %s fit is waiting for %s. %s", relay.role, needs, capacity)


class _Relay:
    """Turns what workers send into calls of the observer, each once however often Ray starts a fit."""

    def __init__(
        self, fits: Sequence[Fit], on_event: Callable[[Fit, Event], None], on_done: Callable[[Fit], None]
    ) -> None:
        self.role = fits[0].role
        self.remaining = {fit.key: fit for fit in fits}
        self.started: set[str] = set()
        self._on_event, self._on_done = on_event, on_done
        self._stages: set[tuple[str, int]] = set()

    def receive(self, key: str, kind: workers.Kind, content: Any) -> None:
        if (fit := self.remaining.get(key)) is None:
            return
        match kind:
            case "started":
                if key in self.started:
                    log.warning("A Ray worker or its node was lost, so a %s fit starts again.", fit.role)
                self.started.add(key)
            case "event":
                event = pickle.loads(content)
                if isinstance(event, StageEnded):
                    if (key, event.stage) in self._stages:
                        return
                    self._stages.add((key, event.stage))
                self._on_event(fit, event)
            case "done":
                self._on_done(self.remaining.pop(key))
            case "refused":
                raise WeaktagError(content)
            case "failed":
                raise RuntimeError(f"A {fit.role} fit failed in its Ray worker:\n{content}")
