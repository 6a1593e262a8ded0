"""The driver's side of running trials: recording each as it ends, and the loop of the local runner."""

import logging
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from weaktag.platform.store import Store
from weaktag.platform.sweeps.folder import SweepFolder, Trial
from weaktag.platform.sweeps.search import Search
from weaktag.platform.sweeps.spec import Spec
from weaktag.platform.sweeps.strategies import make_scheduler
from weaktag.platform.sweeps.tasks import Tasks
from weaktag.platform.sweeps.trial import run_trial

if TYPE_CHECKING:
    from ray.tune.schedulers import TrialScheduler

log = logging.getLogger(__name__)


class Trials:
    """The trials of one command. A runner calls `start`, passes on what the trial sends to `update`, and calls `end`.

    `trained_ahead` are the keys of fits that the driver has just trained for them.
    """

    def __init__(self, spec: Spec, folder: SweepFolder, trained_ahead: Collection[str] = ()) -> None:
        self._spec, self._folder, self._search = spec, folder, Search(spec, folder)
        self._trained_ahead = set(trained_ahead)
        self._running: dict[int, tuple[Trial, dict[str, Any] | None]] = {}
        self._began, self._ended = time.monotonic(), 0

    @property
    def left(self) -> int:
        """How many have not ended, at most."""
        return self._search.left + len(self._running)

    def start(self) -> Trial | None:
        if trial := self._search.ask():
            self._running[trial.trial] = trial, None
        return trial

    def update(self, trial: Trial, result: dict[str, Any] | None) -> None:
        if trial.trial in self._running:  # A stopped trial may still fail while it cancels its fit.
            self._running[trial.trial] = trial, result

    def end(self, number: int, error: str | None = None) -> None:
        """Record a trial. One that has not said how it ended was stopped early, or else lost with this `error`."""
        trial, result = self._running.pop(number)
        if trial.status == "unfinished":
            trial = replace(trial, status="failed" if error else "stopped", error=error)
            result = {"error": error} if error else None
        # A fit that was trained ahead counts for the first trial that uses it.
        for fit in (*trial.fits, *(result or {}).get("fits", ())):
            fit["reused"] &= fit["key"] not in self._trained_ahead
        self._trained_ahead -= {fit["key"] for fit in trial.fits}
        reused = sum(fit["reused"] for fit in trial.fits)
        trial = replace(trial, fits_trained=len(trial.fits) - reused, fits_reused=reused)
        if result and trial.status == "finished":
            result |= {"fits_trained": trial.fits_trained, "fits_reused": trial.fits_reused}
        self._search.tell(trial, result)
        self._ended += 1
        self._announce(trial, has_traceback="traceback" in (result or {}))

    def _announce(self, trial: Trial, has_traceback: bool) -> None:
        name = f"#{trial.trial} {trial.description}"
        if not self._spec.searching:
            name += f" on {trial.data}, seed {trial.seed}"
        if trial.status == "failed":
            where = f" (traceback in {self._folder.result_path(trial)})" if has_traceback else ""
            log.warning("%s failed: %s%s", name, trial.error, where)
            return
        if trial.status == "stopped":
            ending = f"stopped after stage {len(trial.stage_f1)}"
        else:
            ending = "finished" if trial.dev_f1 is None else f"dev F1 {100 * trial.dev_f1:.1f}"
        time_left = timedelta(seconds=round((time.monotonic() - self._began) / self._ended * self.left))
        rest = f" {self.left} to go, about {time_left}." if self.left else ""
        log.info("%s: %s; fits: %d trained, %d reused.%s", name, ending, trial.fits_trained, trial.fits_reused, rest)


def run_locally(trials: Trials, tasks: Tasks, store: Store) -> None:
    """Run one trial after another in this process. Tune's scheduler stops weak ones here too, with no Ray started."""
    scheduler = make_scheduler(tasks.spec.file.scheduler) if tasks.spec.stops_early else None
    while trial := trials.start():
        scheduled = _Scheduled(scheduler, trial)
        with suppress(_Stopped):
            run_trial(trial, tasks, store, "local", trials.update, scheduled.report)
        scheduled.complete()
        trials.end(trial.trial)


class _Stopped(BaseException):
    """Not an `Exception`, which would count as the trial's failure."""


class _Scheduled:
    """Calls a scheduler for one trial as Tune would, and stands for Tune's trial. There is no Tune controller."""

    def __init__(self, scheduler: "TrialScheduler | None", trial: Trial) -> None:
        self.trial_id, self.config, self.last_result = str(trial.trial), trial.config, {"training_iteration": 0}
        self._scheduler: Any = scheduler
        if self._scheduler:
            self._scheduler.on_trial_add(None, self)

    def report(self, metrics: dict[str, Any]) -> None:
        self.last_result = {**metrics, "training_iteration": self.last_result["training_iteration"] + 1}
        if self._scheduler and self._scheduler.on_trial_result(None, self, self.last_result) == self._scheduler.STOP:
            raise _Stopped

    def complete(self) -> None:
        if self._scheduler:
            self._scheduler.on_trial_complete(None, self, self.last_result)
