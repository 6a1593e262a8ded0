"""Running a trial, which reports its dev F1 to a scheduler after each stage, and running all in this process."""

import logging
import math
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from weaktag.datasets.corpus import Corpus
from weaktag.errors import WeaktagError
from weaktag.evaluation.scores import headline, score, sentence_counts
from weaktag.models.heads import head_of
from weaktag.models.training.fit import Event, Fit, FitResult, Progress
from weaktag.platform.attempts import attempt
from weaktag.platform.runners import Backend, Observer, StoreRunner
from weaktag.platform.store import Store
from weaktag.platform.sweeps.folder import Trial
from weaktag.platform.sweeps.search import Trials
from weaktag.platform.sweeps.spec import Tasks
from weaktag.platform.sweeps.sweep_file import Choice
from weaktag.throttle import Throttle

if TYPE_CHECKING:
    from ray.tune.schedulers import TrialScheduler

PROGRESS, STAGE_F1, DEV_F1 = "progress", "stage_f1", "dev_f1"
"""In a trial's reports. Trials differ in their number of stages, so their time is the percentage that is done."""
_GRACE = 40  # The second of five curricula: the first says too little.
Send = Callable[[Trial, dict[str, Any] | None], None]
"""Gives the driver a trial's record as it now stands, and the content of its `trials/N.json` if there is one."""
Report = Callable[[dict[str, Any]], None]
"""Gives the scheduler a trial's metrics. It does not return if the scheduler stops the trial."""
log = logging.getLogger(__name__)


def run_trial(trial: Trial, tasks: Tasks, store: Store, backend: Backend, send: Send, report: Report) -> None:
    """Train and score. An error is not raised but sent as the trial's record, so that the sweep goes on."""
    reporter = _Reporter(trial, send, report)
    try:
        result = _train(trial, tasks, store, backend, reporter)
    except WeaktagError as error:
        reporter.fail(str(error))
    except Exception as error:
        reporter.fail(f"{type(error).__name__}: {error}", traceback=traceback.format_exc())
    else:
        reporter.finish(result)


def _train(trial: Trial, tasks: Tasks, store: Store, backend: Backend, reporter: "_Reporter") -> dict[str, Any]:
    spec, point = tasks.spec, trial.point
    algorithm, data = spec.algorithm(point), tasks.data(point)
    # The defaults are the baseline, so they report their stages only when it is too late to stop them.
    if spec.searching and not spec.is_default(point) and not algorithm.uses_dev:
        reporter.dev = data.dev
    made = attempt(trial.algorithm, algorithm, tasks.task(point), data, StoreRunner(store, backend, reporter), store)
    if made.outcome.trained_on_dev and made.task.dev is not None and not algorithm.uses_dev:
        raise WeaktagError(
            f"{trial.algorithm} trained or chose a checkpoint on the dev set without declaring it, so it cannot be "
            "compared with the others. Set `uses_dev = True` in its class. It then gets the `clean` sentences, if any."
        )
    result = made.result(final=data.test is not None)
    predicted = {"dev": made.dev_entities, "test": made.test_entities}
    counts = {
        split: sentence_counts(data.corpora[split], entities).tolist()
        for split, entities in predicted.items()
        if entities is not None and data.corpora[split].complete
    }
    return {**result, "counts": counts}


class _Reporter(Observer):
    """Sends the record before each report, since a report may be the last thing that the trial does."""

    def __init__(self, trial: Trial, send: Send, report: Report) -> None:
        self.dev: Corpus | None = None
        """Set if stages are to be scored as they end."""
        self._trial, self._send, self._report = trial, send, report
        self._fits: dict[str, dict[str, Any]] = {}
        self._stage_f1: list[float] = []
        self._began, self._throttle = time.monotonic(), Throttle(60)

    def event(self, fit: Fit, event: Event) -> None:
        stages = len(fit.stages)
        if isinstance(event, Progress):
            if self._throttle.due():
                log.info("%s fit, %s %.0f%%", fit.role, event.activity, 100 * event.done / max(event.total, 1))
        elif self.dev and event.evaluated and fit.keep_weights and len(self._stage_f1) == event.stage < stages - 1:
            entities = head_of(fit.architecture).decode([event.evaluated], self.dev.sentences)
            f1 = score(self.dev, entities)["strict"]["f1"]
            self._stage_f1.append(f1)
            self._send(self._record(), None)
            self._report({DEV_F1: f1, STAGE_F1: f1, PROGRESS: round(100 * (event.stage + 1) / stages)})

    def finished(self, fit: Fit, result: FitResult, reused: bool) -> None:
        self._fits.setdefault(fit.key, {"role": fit.role, "key": fit.key, "reused": reused})

    def finish(self, result: dict[str, Any]) -> None:
        scores = dict(result["scores"])
        stages = [stage["strict"]["f1"] for stage in scores.pop("stages", ()) if "strict" in stage]
        self._send(self._record(status="finished", scores=scores, stage_f1=stages, warnings=result["warnings"]), result)
        splits = [split for split in ("dev", "test") if split in scores]
        final = {f"{split}_{name}": value for split in splits for name, value in headline(scores[split]).items()}
        for done in range(len(self._stage_f1) + 1, len(stages)):
            self._report({**final, STAGE_F1: stages[done - 1], PROGRESS: round(100 * done / len(stages))})
        self._report({**final, STAGE_F1: final.get(DEV_F1), PROGRESS: 100})

    def fail(self, error: str, **details: str) -> None:
        self._send(self._record(status="failed", error=error), {"error": error, **details})
        # Tune's schedulers expect every trial to report. With no progress, this one is compared with no other.
        self._report({"error": error, STAGE_F1: math.nan, PROGRESS: 0})

    def _record(self, **changes: Any) -> Trial:
        seconds = round(time.monotonic() - self._began, 1)
        so_far: Mapping[str, Any] = {"fits": list(self._fits.values()), "stage_f1": list(self._stage_f1)}
        return replace(self._trial, seconds=seconds, **{**so_far, **changes})


def make_scheduler(choice: Choice) -> "TrialScheduler":
    from ray.tune import schedulers  # It takes seconds to import, and a table on the local runner needs none.

    judged = {"time_attr": PROGRESS, "grace_period": _GRACE}
    known = {
        # It would otherwise pause a trial that has too few peers, and a paused trial starts again.
        "median": (schedulers.MedianStoppingRule, judged | {"min_time_slice": math.inf}),
        "asha": (schedulers.ASHAScheduler, judged | {"max_t": 100, "reduction_factor": 2}),
        "fifo": (schedulers.FIFOScheduler, {}),
    }
    scheduler = choice.make("scheduler", known, schedulers.TrialScheduler)
    if scheduler.metric is None:
        scheduler.set_search_properties(STAGE_F1, "max")
    return scheduler


def run_locally(trials: Trials, tasks: Tasks, store: Store, backend: Backend) -> None:
    """Run one trial after another in this process. Tune's scheduler stops weak ones here too, with no Ray started."""
    scheduler = make_scheduler(tasks.spec.file.scheduler) if tasks.spec.stops_early else None
    while trial := trials.start():
        scheduled = _Scheduled(scheduler, trial)
        with suppress(_Stopped):
            run_trial(trial, tasks, store, backend, trials.update, scheduled.report)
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
