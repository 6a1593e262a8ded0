"""Runners map fits to results: from the store where it has them, and otherwise by training. Observers follow them."""

import logging
import os
import socket
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from importlib.util import find_spec
from typing import Protocol

from rich import progress
from rich.console import Console

from weaktag.errors import WeaktagError, counted, unknown_name
from weaktag.models.architecture import Device
from weaktag.models.training.fit import SCORING, Event, Fit, FitResult, Listener, Progress, with_evaluations
from weaktag.platform.store import Store
from weaktag.throttle import Throttle

KINDS = ("auto", "ray", "local")
_RETRY_LOCK_SECONDS = 0.2
_LINE_SECONDS = 15
log = logging.getLogger(__name__)


class Observer:
    """Hears about fits, in the thread that called `run`. If a method raises, the fits in progress are cancelled."""

    def planned(self, fits: Sequence[Fit], missing_keys: Collection[str]) -> None:
        """An algorithm has asked for these fits, of which the store lacks `missing_keys`."""

    def event(self, fit: Fit, event: Event) -> None:
        """From a fit that this runner trains. Each `StageEnded` comes once, in order, and before `finished`."""

    def finished(self, fit: Fit, result: FitResult, reused: bool) -> None:
        """`reused` says that the store had it, or that another process trained it meanwhile."""


class Backend(Protocol):
    """Where fits are trained."""

    name: str
    device: Device
    side_by_side: bool

    def train(
        self, fits: Sequence[Fit], on_event: Callable[[Fit, Event], None], on_done: Callable[[Fit], None]
    ) -> None:
        """Train the fits into the store. However this ends, none of them is left running."""
        ...


class StoreRunner:
    """The `Runner` that algorithms are given. Get one from `open_runner`."""

    def __init__(self, store: Store, backend: Backend, observer: Observer) -> None:
        self.name = backend.name
        """`local` or `ray`."""
        self.device = backend.device
        """The best device that fits can have."""
        self.trained: list[tuple[str, str]] = []
        """The role and key of each fit that this runner trained."""
        self.reused: list[tuple[str, str]] = []
        """The same for each fit that it was asked for and did not have to train."""
        self.results: list[FitResult] = []
        """Facts include `via` (`local`, `ray-train`, `ray-tune` or `ray-task`), `host`, `node`, `pid` and `threads`."""
        self._store, self.backend, self._observer = store, backend, observer

    def run(self, fits: Sequence[Fit]) -> list[FitResult]:
        if all(fit.role == SCORING for fit in fits):  # They train nothing, so they are neither counted nor observed.
            return self._obtain(fits, Observer())[0]
        stored, trained = self._obtain(fits, self._observer)
        for key, fit in {fit.key: fit for fit in fits}.items():
            (self.trained if key in trained else self.reused).append((fit.role, key))
        self.results.extend({result.key: result for result in stored}.values())
        return with_evaluations(fits, stored, self.run)

    def _obtain(self, fits: Sequence[Fit], observer: Observer) -> tuple[list[FitResult], set[str]]:
        """The fits' results from the store, and the keys of those that had to be trained first."""
        wanted = {fit.key: fit for fit in fits}
        results = {key: found for key, fit in wanted.items() if (found := self._store.find(fit))}
        observer.planned(list(wanted.values()), wanted.keys() - results.keys())
        for key, result in results.items():
            observer.finished(wanted[key], result, True)
        trained: set[str] = set()
        locks: dict[str, Callable[[], None]] = {}

        def finish(fit: Fit, found: FitResult | None = None) -> None:
            locks.pop(fit.key)()
            results[fit.key] = found or self._store.result(fit.key)
            if not found:
                trained.add(fit.key)
            observer.finished(fit, results[fit.key], bool(found))

        said = False
        try:
            # Locks are only held while training, never while waiting, so two runners cannot wait for each other.
            while remaining := [fit for key, fit in wanted.items() if key not in results]:
                for fit in remaining:
                    if release := self._store.lock(fit.key):
                        locks[fit.key] = release
                        if found := self._store.find(fit):  # Another process has trained it meanwhile.
                            finish(fit, found)
                        elif not self.backend.side_by_side:
                            break
                if locks:
                    self.backend.train([wanted[key] for key in locks], observer.event, finish)
                elif len(results) < len(wanted):
                    if not said:
                        log.info("Waiting for another process, which is training the same %s.", remaining[-1].role)
                    said = True
                    time.sleep(_RETRY_LOCK_SECONDS)
        finally:
            for release in locks.values():
                release()
        return [results[fit.key] for fit in fits], trained


def train_into(store: Store, fit: Fit, listener: Listener, *, via: str, node: str | None = None) -> None:
    """Train a fit in this process and publish it, with facts on where it was trained.

    It is safe to call again after any failure: a finished fit is skipped, and a long one resumes from its snapshot.
    """
    if store.has(fit.key):
        return
    import torch

    from weaktag.models.training.loop import execute

    result, weights = execute(fit, store.weights(fit.start) if fit.start else None, listener, store)
    place = {"via": via, "host": socket.gethostname(), "node": node, "pid": os.getpid()}
    store.publish(replace(result, facts={**result.facts, **place, "threads": torch.get_num_threads()}), weights)


class _Local:
    name = "local"
    side_by_side = False

    def __init__(self, store: Store, device: Device) -> None:
        self._store, self.device = store, device

    def train(
        self, fits: Sequence[Fit], on_event: Callable[[Fit, Event], None], on_done: Callable[[Fit], None]
    ) -> None:
        for fit in fits:
            train_into(self._store, fit, partial(on_event, fit), via="local")
            on_done(fit)


@contextmanager
def open_runner(
    kind: str,
    store: Store,
    *,
    observer: Observer | None = None,
    gpus_per_fit: float | None = None,
    cpus_per_fit: int | None = None,
) -> Iterator[StoreRunner]:
    """A runner of one of `KINDS`. Ray is joined or started if need be, and left as it was found.

    `gpus_per_fit` is for Ray: 1 by default where there are GPUs, 0.25 to put four fits on each, 0 for none.
    `cpus_per_fit` is a fit's number of threads; by default, fits share out the cores that are free when they start.
    """
    if kind not in KINDS:
        raise unknown_name("runner", kind, KINDS)
    if cpus_per_fit is not None and (cpus_per_fit < 1 or cpus_per_fit != int(cpus_per_fit)):
        raise WeaktagError(f"cpus_per_fit is {cpus_per_fit}. Give a whole number of cores, at least 1.")
    if gpus_per_fit is not None and not 0 <= gpus_per_fit <= 1:
        raise WeaktagError(
            f"gpus_per_fit is {gpus_per_fit:g}, but a fit uses one GPU at most. Give 1, a share such as 0.25, or 0."
        )
    with ExitStack() as stack:
        backend: Backend
        if kind == "ray" or (kind == "auto" and _ray_would_help()):
            if find_spec("ray") is None:
                raise WeaktagError("Ray is not installed. Install ray[default,train,tune], or use --runner local.")
            from weaktag.platform.ray.backend import RayBackend
            from weaktag.platform.ray.session import ray_session

            stack.enter_context(ray_session())
            backend = stack.enter_context(closing(RayBackend(store, gpus_per_fit, cpus_per_fit)))
        else:
            from weaktag.models.hardware import default_device, using_threads

            if cpus_per_fit:
                stack.enter_context(using_threads(int(cpus_per_fit)))
            backend = _Local(store, default_device())
        yield StoreRunner(store, backend, observer or Observer())


def _ray_would_help() -> bool:
    if os.environ.get("RAY_ADDRESS"):  # Ray sets it inside a job, too.
        return True
    import torch

    return torch.cuda.device_count() > 1 and find_spec("ray") is not None


@dataclass
class _Bar:
    """One activity of the fits that were asked for together, such as the training of five voters."""

    task: progress.TaskID
    shares: dict[str, float] = field(default_factory=dict)


class ProgressObserver(Observer, AbstractContextManager["ProgressObserver"]):
    """Bars on a terminal, and a line now and then in a log. Use it as a context manager."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
        self._display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._bars: dict[str, _Bar] = {}
        self._missing: set[str] = set()
        self._done: set[str] = set()
        self._name = ""
        self._began, self._lines = time.monotonic(), Throttle(_LINE_SECONDS)

    def __exit__(self, *_: object) -> None:
        self._clear()

    def planned(self, fits: Sequence[Fit], missing_keys: Collection[str]) -> None:
        self._clear()
        self._missing, self._done = set(missing_keys), set()
        self._began = time.monotonic()
        self._lines.restart()
        self._name = _counted([fit for fit in fits if fit.key in self._missing])
        if stored := [fit for fit in fits if fit.key not in self._missing]:
            self._console.print(f"Reusing {_counted(stored)} from the store.")
        if self._missing:
            self._console.print(f"Training {self._name}.")
            if self._console.is_terminal:
                self._display.start()

    def event(self, fit: Fit, event: Event) -> None:
        if not isinstance(event, Progress):
            return
        if event.activity not in self._bars:
            self._bars[event.activity] = _Bar(self._display.add_task(f"{self._name}: {event.activity}"))
        bar = self._bars[event.activity]
        bar.shares[fit.key] = event.done / max(event.total, 1)
        # Every fit trains, but features are computed by whichever needs them first.
        total = len(self._missing) if event.activity == "training" else len(bar.shares)
        self._display.update(bar.task, completed=sum(bar.shares.values()), total=total)
        if not self._console.is_terminal and self._lines.due():
            [task] = [task for task in self._display.tasks if task.id == bar.task]
            left = f", about {timedelta(seconds=task.time_remaining)} left" if task.time_remaining else ""
            self._console.print(f"  {task.description} {task.percentage:.0f}%{left}")

    def finished(self, fit: Fit, result: FitResult, reused: bool) -> None:
        if fit.key not in self._missing:
            return
        self._done.add(fit.key)
        if "training" in self._bars:
            self._bars["training"].shares[fit.key] = 1
        if self._done == self._missing:
            self._clear()
            self._console.print(f"Finished {self._name} in {time.monotonic() - self._began:.0f} s.")

    def _clear(self) -> None:
        if self._console.is_terminal:
            self._display.stop()
        while self._bars:
            self._display.remove_task(self._bars.popitem()[1].task)


def _counted(fits: Sequence[Fit]) -> str:
    roles = {fit.role for fit in fits}
    return counted(len(fits), f"{roles.pop()} fit" if len(roles) == 1 else "fit")
