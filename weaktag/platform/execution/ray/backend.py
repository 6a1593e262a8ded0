"""The caller's side of the Ray runner: voters go through Ray Train, folds through Ray Tune, other fits into tasks."""

import logging
import pickle
import secrets
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from weaktag.errors import WeaktagError
from weaktag.models.architecture import Device
from weaktag.models.training.fit import Event, Fit, StageEnded
from weaktag.platform.execution.ray.capacity import Capacity, Plan
from weaktag.platform.execution.ray.dispatcher import LEASH, NAMESPACE, Dispatcher, Ending, News, train_one
from weaktag.platform.execution.ray.serialization import pickled
from weaktag.platform.execution.store import Store

ATTEMPTS = 4
PATIENCE_SECONDS = 30.0
_GRACE_SECONDS = 3.0
log = logging.getLogger(__name__)


class RayBackend:
    name = "ray"
    side_by_side = True

    def __init__(self, store: Store, gpus_per_fit: float | None, cpus_per_fit: int | None) -> None:
        capacity = Capacity.now()
        capacity.check(cpus_per_fit, gpus_per_fit or 0)
        self.device: Device = "cuda" if capacity.most_gpus and gpus_per_fit != 0 else "cpu"
        if sys.platform == "darwin" and gpus_per_fit != 0:  # A Mac is a cluster of one node, whose GPU all fits share.
            from weaktag.models.hardware import default_device

            self.device = default_device()
        self._store, self._gpus, self._cpus = store, gpus_per_fit or 1, cpus_per_fit and int(cpus_per_fit)
        self._dispatcher: Any = None
        self._dispatcher_name = ""
        self._leash: Any = None
        self._tasks: list[ray.ObjectRef] = []

    def train(
        self, fits: Sequence[Fit], on_event: Callable[[Fit, Event], None], on_done: Callable[[Fit], None]
    ) -> None:
        groups = defaultdict(list)
        for fit in fits:
            groups[fit.role if fit.role in ("voter", "fold") else "", fit.device].append(fit)
        try:
            for (role, device), group in groups.items():
                self._train_group(role, self._gpus if device == "cuda" else 0, _Watch(group, on_event, on_done))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Cancel whatever is running. The next fit gets a new dispatcher."""
        if self._leash:
            self._leash.release()
            shutil.rmtree(Path(self._leash.lock_file).parent, ignore_errors=True)  # An embedded Ray may end first.
        tasks, self._tasks, self._dispatcher, self._leash = self._tasks, [], None, None
        # Cancelling a task just as it ends aborts this process (Ray 2.61). Without its dispatcher a task ends at its
        # next report, so only those that are still silent after that are cancelled.
        ended, silent = ray.wait(tasks, num_returns=len(tasks), timeout=_GRACE_SECONDS) if tasks else ([], [])
        for task in ended:
            with suppress(ray.exceptions.RayError):
                ray.get(task)  # Or Ray would print its error as unhandled.
        for task in silent:
            ray.cancel(task, force=True)  # Ray's gentle way is SIGINT, which a shell's background jobs ignore.

    def _train_group(self, role: str, gpus: float, watch: "_Watch") -> None:
        Capacity.now().check(self._cpus, gpus)
        jobs = {key: ray.put(pickled(self._store, fit)) for key, fit in watch.remaining.items()}
        failures, grow = 0, True
        while before := len(watch.remaining):
            self._start_dispatcher()
            plan = _settled_capacity().plan(before, self._cpus, gpus, grow=grow)
            ending, reason = self._attempt(role, plan, jobs, watch)
            for key in [key for key in watch.remaining if self._store.has(key)]:  # Killed just after publishing.
                watch.hear(News(key, "done"))
            if ending == "unscheduled":
                grow = False
            elif watch.remaining:
                failures = failures + 1 if len(watch.remaining) == before else 1
                if failures == ATTEMPTS:
                    raise WeaktagError(
                        f"A Ray worker died {ATTEMPTS} times in a row while training a {watch.role} fit, most likely "
                        "for lack of memory. Lower batch_size, or raise cpus_per_fit so that fewer fits run at once. "
                        f"Finished fits are kept. Ray said: {reason.strip()[:400]}"
                    )
                log.warning(
                    "A Ray worker or its node was lost. Starting %d unfinished fit(s) again.", len(watch.remaining)
                )

    def _start_dispatcher(self) -> None:
        if self._dispatcher is None:
            folder = Path(tempfile.mkdtemp(prefix="weaktag-"))
            self._leash = FileLock(folder / LEASH, thread_local=False)
            self._leash.acquire()
            self._dispatcher_name = f"weaktag-{secrets.token_hex(8)}"
            here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
            actor: Any = ray.remote(num_cpus=0, max_concurrency=8)(Dispatcher)
            self._dispatcher = actor.options(
                name=self._dispatcher_name, namespace=NAMESPACE, lifetime="detached", scheduling_strategy=here
            ).remote(self._dispatcher_name, folder)

    def _launch(self, role: str, plan: Plan, keys: Sequence[str]) -> list[ray.ObjectRef]:
        if role == "voter":
            return [self._dispatcher.train_voters.remote(plan)]
        if role == "fold":
            return [self._dispatcher.train_folds.remote(plan)]
        # A worker stays for the next fit, with its encoder, unless that fit might be given another of the node's GPUs.
        stays = not plan.gpus or Capacity.now().most_gpus == 1
        task = ray.remote(
            num_cpus=plan.cpus,
            num_gpus=plan.gpus,
            max_calls=0 if stays else 1,
            max_retries=0,
            scheduling_strategy="DEFAULT",  # Not in the placement group of a trial that calls this.
            runtime_env={"env_vars": {"WEAKTAG_WORKER_FOR": "gpu" if plan.gpus else "cpu"}},  # Not to become an actor.
        )(train_one)
        self._tasks = [task.remote(self._dispatcher_name, key, "ray-task", plan.cpus) for key in keys]
        return self._tasks

    def _attempt(self, role: str, plan: Plan, jobs: dict[str, ray.ObjectRef], watch: "_Watch") -> tuple[Ending, str]:
        """Launch the remaining fits, pass on their news until the launch has ended, and say how it ended."""
        watch.running.clear()
        ended = False
        try:
            ray.get(self._dispatcher.offer.remote({key: jobs[key] for key in watch.remaining}))
            launched = self._launch(role, plan, list(watch.remaining))
            while not ended:
                ended = not ray.wait(launched, num_returns=len(launched), timeout=0 if watch.remaining else 1)[1]
                for news in ray.get(self._dispatcher.collect.remote(0 if ended or not watch.remaining else 0.5)):
                    watch.hear(news)
                watch.mention_waiting(plan)
            [outcome, *_] = ray.get(launched)
        except ray.exceptions.RayTaskError as error:
            if not isinstance(error.cause, ray.exceptions.RayError):
                raise
            outcome = "crashed", str(error.cause)
        except ray.exceptions.RayError as error:
            if not ended or not self._tasks:  # The dispatcher itself was killed.
                self.close()
            outcome = "crashed", str(error)
        self._tasks = []
        return outcome if isinstance(outcome, tuple) else ("done", "")


class _Watch:
    """Turns the news of some fits into calls of the observer, each once however often a fit is started."""

    def __init__(
        self, fits: Sequence[Fit], on_event: Callable[[Fit, Event], None], on_done: Callable[[Fit], None]
    ) -> None:
        self.role = fits[0].role
        self.remaining = {fit.key: fit for fit in fits}
        self.running: set[str] = set()
        self._on_event, self._on_done = on_event, on_done
        self._stages: set[tuple[str, int]] = set()
        self._quiet_since = time.monotonic()

    def hear(self, news: News) -> None:
        if (fit := self.remaining.get(news.key)) is None:
            return
        match news.kind:
            case "started":
                self.running.add(news.key)
            case "event":
                event = pickle.loads(news.content)
                if isinstance(event, StageEnded):
                    if (news.key, event.stage) in self._stages:
                        return
                    self._stages.add((news.key, event.stage))
                self._on_event(fit, event)
            case "done":
                self.running.discard(news.key)
                self._on_done(self.remaining.pop(news.key))
            case "refused":
                raise WeaktagError(news.content)
            case "failed":
                raise RuntimeError(f"A {fit.role} fit failed in its Ray worker:\n{news.content}")

    def mention_waiting(self, plan: Plan) -> None:
        if self.running or not self.remaining:
            self._quiet_since = time.monotonic()
        elif time.monotonic() - self._quiet_since >= PATIENCE_SECONDS:
            self._quiet_since = time.monotonic()
            needs = f"{plan.cpus} core(s)" + (f" and {plan.gpus:g} GPU" if plan.gpus else "")
            log.warning("Waiting for Ray to start a %s fit, which needs %s. %s", self.role, needs, Capacity.now())


def _settled_capacity() -> Capacity:
    """Ray reports cores as free a moment after a fit has left them."""
    if not (capacity := Capacity.now()).idle:
        time.sleep(0.4)
        return Capacity.now()
    return capacity
