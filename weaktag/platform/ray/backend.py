"""The caller's side of the Ray runner: submit fits, pass on their events, and say why they wait."""

import logging
import pickle
import site
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path
from types import ModuleType
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayActorError, RayError, RayTaskError
from ray.util.queue import Empty, Queue

from weaktag.errors import WeaktagError
from weaktag.models.architecture import Device
from weaktag.models.training.fit import Event, Fit, StageEnded
from weaktag.platform.ray import workers
from weaktag.platform.ray.session import ATTEMPTS, Capacity, autoscaler_report, free_reservations, on_this_node
from weaktag.platform.ray.standing import StandingWorkers
from weaktag.platform.store import Store
from weaktag.throttle import Throttle

PATIENCE_SECONDS = 60.0
_GRACE_SECONDS = 5.0
_FREEING_SECONDS = 5.0
log = logging.getLogger(__name__)


class RayBackend:
    name = "ray"
    side_by_side = True

    def __init__(self, store: Store, gpus_per_fit: float | None, cpus_per_fit: int | None) -> None:
        """The arguments are `open_runner`'s. The device stays as it is chosen here, whatever nodes go."""
        self.device = _best_device(gpus_per_fit, cpus_per_fit)
        self._store, self._gpus, self._cpus = store, gpus_per_fit or 1, cpus_per_fit and int(cpus_per_fit)
        self._events: Queue | None = None
        self._launcher: Any = None
        self._standing: Any = None
        self._owns_standing = True
        self._run: ray.ObjectRef | None = None
        """The call of the launcher or of the standing workers, if one is going on."""
        self._tasks: list[ray.ObjectRef] = []

    def for_trials(self) -> "RayBackend":
        """A backend to send to other processes on this node. It has this one's device and standing workers."""
        self._standing = self._standing or _actor(StandingWorkers, max_restarts=-1)
        lent = copy(self)
        lent._events, lent._launcher, lent._owns_standing = None, None, False
        return lent

    def train(
        self, fits: Sequence[Fit], on_event: Callable[[Fit, Event], None], on_done: Callable[[Fit], None]
    ) -> None:
        groups = defaultdict(list)
        for fit in fits:
            groups[fit.role if fit.role in ("voter", "fold") else "", fit.device].append(fit)
        try:
            for (role, device), group in groups.items():
                self._train(role, self._gpus if device == "cuda" else 0, _Relay(group, on_event, on_done))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Cancel whatever is running."""
        events, launcher, run, tasks = self._events, self._launcher, self._run, self._tasks
        self._events, self._launcher, self._run, self._tasks = None, None, None, []
        if events is not None:
            events.shutdown(force=True)
        actors, runs = [launcher] if launcher else [], [run] if run else []
        if self._standing and self._owns_standing:
            actors.append(self._standing)
            runs.append(self._standing.stop.remote())
            self._standing = None
        running = runs + tasks
        # Cancelling a task just as it ends aborts this process (Ray 2.61). Without the queue a fit ends at its next
        # event, and its Train or Tune run with it, so only what is still silent after that is cancelled.
        silent = ray.wait(running, num_returns=len(running), timeout=_GRACE_SECONDS)[1] if running else []
        for actor in actors:
            ray.kill(actor)
        for task in set(silent) - set(runs):
            ray.cancel(task, force=True)  # Ray's gentle way is SIGINT, which a shell's background jobs ignore.
        for task in running:
            with suppress(RayError):
                ray.get(task, timeout=_GRACE_SECONDS)  # Or Ray would print its error as unhandled.
        if set(silent) & set(runs):  # It may leave a reservation, and Ray Train's controller dies a moment later.
            deadline = Throttle(_GRACE_SECONDS)
            while not free_reservations() and not deadline.due():
                time.sleep(0.1)

    def _train(self, role: str, gpus: float, relay: "_Relay") -> None:
        """Ray replaces lost workers. If the queue, the launcher or a standing worker is lost, the remaining fits are
        submitted again, to workers of their own: a fit that kills its worker must not keep killing other trials' fits.
        """
        submissions = 0
        while relay.remaining:
            submissions += 1
            try:
                self._wait_for(self._submit(role, list(relay.remaining.values()), gpus, apart=submissions > 1), relay)
            except RayError as error:
                if submissions == ATTEMPTS or isinstance(error, RayTaskError) or not isinstance(error, RayActorError):
                    raise _given_up(relay.role, f" Ray said: {str(error).strip()[-400:]}") from error
                self.close()
                free_reservations()  # Lost standing workers may still hold cores that the next attempt needs.

    def _submit(self, role: str, fits: Sequence[Fit], gpus: float, apart: bool) -> workers.Batch:
        if self._events is None:
            self._events = Queue(actor_options=_here())
        capacity = Capacity.now() if self._cpus or gpus else Capacity.settled()
        if gpus and self.device != "cuda":
            capacity.check(self._cpus, gpus)
        cpus = self._cpus or (1 if gpus else capacity.cores_for_each(len(fits)))
        jobs = {fit.key: ray.put(pickled(self._store, fit)) for fit in fits}
        batch = workers.Batch(fits=jobs, cpus=cpus, gpus=gpus, events=self._events)
        if not apart and not gpus and capacity.is_one_machine(cpus, 0) and self._for_standing_workers(role):
            self._standing = self._standing or _actor(StandingWorkers, max_restarts=-1)
            self._run = self._standing.train.remote(batch, capacity.slots(cpus, 0))
        elif role == "voter":
            self._launcher = self._launcher or _actor(workers.Launcher)
            self._run = self._launcher.train_voters.remote(batch, capacity.train_workers(len(fits), cpus, gpus))
        elif role == "fold":
            self._launcher = self._launcher or _actor(workers.Launcher)
            self._run = self._launcher.train_folds.remote(batch)
        else:
            # A worker stays for the next fit with its encoder loaded, unless it has a GPU, whose memory it would keep.
            task = ray.remote(
                num_cpus=cpus,
                num_gpus=gpus,
                max_retries=ATTEMPTS - 1,
                scheduling_strategy="DEFAULT",
                runtime_env={"env_vars": {"WEAKTAG_WORKER": "1"}},  # Or Ray would use up the worker for an actor.
            )(workers.train_fit)
            self._tasks = [task.remote(batch, key, "ray-task") for key in jobs]
        return batch

    def _for_standing_workers(self, role: str) -> bool:
        """Voters start them. Then they also take what would be tasks, since they have torch and the encoder loaded."""
        return role == "voter" or bool(not role and self._standing and ray.get(self._standing.started.remote()))

    def _wait_for(self, batch: workers.Batch, relay: "_Relay") -> None:
        running = [self._run] if self._run else self._tasks
        patience, freeing = Throttle(PATIENCE_SECONDS), Throttle(_FREEING_SECONDS)
        while relay.remaining:
            with suppress(Empty):
                relay.receive(*batch.events.get(timeout=0.5))
                patience.restart()
            ray.get(ray.wait(running, num_returns=len(running), timeout=0)[0])  # Raises if one has failed.
            if freeing.due():  # A killed trial may hold what these fits wait for.
                free_reservations()
            if patience.due():
                _explain_wait(relay, batch)
        ray.wait(running, num_returns=len(running))  # Until a Train or Tune run has freed its cores.
        self._run, self._tasks = None, []


def _here() -> dict[str, Any]:
    """Options for a helper. By default, it would be put in the placement group of a trial that starts it."""
    return {"num_cpus": 0, "label_selector": on_this_node(), "scheduling_strategy": "DEFAULT"}


def _actor(kind: type, **options: Any) -> Any:
    remote: Any = ray.remote(**_here(), **options)
    return remote(kind).remote()


def _best_device(gpus_per_fit: float | None, cpus_per_fit: int | None) -> Device:
    """Of the cluster at its largest. Fits that could never start on it are refused."""
    capacity = Capacity.now()
    gpus = int(capacity.most_gpus > 0) if gpus_per_fit is None else gpus_per_fit
    capacity.check(cpus_per_fit, gpus)
    if sys.platform == "darwin" and gpus_per_fit != 0:  # A Mac is a cluster of one node, whose GPU all fits share.
        from weaktag.models.hardware import default_device

        return default_device()
    return "cuda" if gpus else "cpu"


def _given_up(role: str, detail: str = "") -> WeaktagError:
    return WeaktagError(
        f"Ray gave up on a {role} fit after {ATTEMPTS} attempts. If its workers died, the likely cause is lack of "
        "memory: lower batch_size, or raise cpus_per_fit so that fewer fits run at once. Finished fits are "
        f"kept.{detail}"
    )


def _explain_wait(relay: "_Relay", batch: workers.Batch) -> None:
    """To wait for other fits is ordinary. To wait for a machine is worth a warning, as it may never come."""
    capacity = Capacity.now()
    needs = f"{batch.cpus} core(s)" + (f" and {batch.gpus:g} GPU" if batch.gpus else "")
    if not any(node.slots(batch.cpus, batch.gpus) for node in capacity.nodes):
        log.warning("A %s fit needs %s, and no node that is up has that. %s", relay.role, needs, autoscaler_report())
    elif relay.starts.keys().isdisjoint(relay.remaining):
        log.info("A %s fit is waiting for %s. %s", relay.role, needs, capacity)


class _Relay:
    """Turns what workers send into calls of the observer, each once however often Ray starts a fit."""

    def __init__(
        self, fits: Sequence[Fit], on_event: Callable[[Fit, Event], None], on_done: Callable[[Fit], None]
    ) -> None:
        self.role = fits[0].role
        self.remaining = {fit.key: fit for fit in fits}
        self.starts: Counter[str] = Counter()
        self._on_event, self._on_done = on_event, on_done
        self._stages: set[tuple[str, int]] = set()

    def receive(self, key: str, kind: workers.Kind, content: Any) -> None:
        if (fit := self.remaining.get(key)) is None:
            return
        match kind:
            case "started":
                # Ray does not count the workers that it kills for lack of memory, and would retry those for ever.
                if self.starts[key] == ATTEMPTS:
                    raise _given_up(fit.role)
                if self.starts[key]:
                    log.warning("A Ray worker or its node was lost, so a %s fit starts again.", fit.role)
                self.starts[key] += 1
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


def pickled(store: Store, fit: Fit) -> bytes:
    """A fit with the code of the user's own modules inside it, since workers may be unable to import them."""
    modules = [
        module for module in _own_modules(fit) if module.__name__ not in cloudpickle.list_registry_pickle_by_value()
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps((store, fit))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _own_modules(fit: Fit) -> list[ModuleType]:
    """The packages that define the fit's objectives and are not installed, and those imported from beside them."""
    packages = {name: module for name, module in list(sys.modules.items()) if "." not in name and name != "weaktag"}
    defining = {type(stage.objective).__module__.split(".")[0] for stage in fit.stages} & packages.keys()
    if not defining:
        return []
    installed = {Path(folder).resolve() for folder in (*site.getsitepackages(), site.getusersitepackages())}
    folders = {Path.cwd(), *(_imported_from(packages[name]) for name in defining)} - installed - {None}
    return [
        module for name, module in packages.items() if _imported_from(module) in folders and module.__name__ == name
    ]


def _imported_from(module: ModuleType) -> Path | None:
    attributes = getattr(module, "__dict__", {})
    place = next(iter(attributes.get("__path__", ())), None) or attributes.get("__file__")
    return Path(place).resolve().parent if isinstance(place, str) and Path(place).is_absolute() else None
