"""Progress and time left, on standard error."""

import time
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import timedelta

from rich import progress
from rich.console import Console

from weaktag.models.training.fit import Event, Fit, FitResult, Progress
from weaktag.platform.runners import Observer
from weaktag.throttle import Throttle

_LINE_SECONDS = 15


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
    noun = f"{roles.pop()} fit" if len(roles) == 1 else "fit"
    return f"{len(fits)} {noun}{'' if len(fits) == 1 else 's'}"
