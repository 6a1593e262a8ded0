"""One trial: an attempt as `train` makes it, which reports its dev F1 after each stage."""

import logging
import math
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from weaktag.datasets.corpus import Corpus
from weaktag.errors import WeaktagError
from weaktag.evaluation.scores import headline, score, sentence_counts
from weaktag.models.heads import head_of
from weaktag.models.training.fit import Event, Fit, FitResult, Progress
from weaktag.platform.attempts import attempt
from weaktag.platform.runners import Observer, open_runner
from weaktag.platform.store import Store
from weaktag.platform.sweeps.folder import Trial
from weaktag.platform.sweeps.strategies import DEV_F1, PROGRESS, STAGE_F1
from weaktag.platform.sweeps.tasks import Tasks
from weaktag.throttle import Throttle

Send = Callable[[Trial, dict[str, Any] | None], None]
"""Gives the driver a trial's record as it now stands, and the content of its `trials/N.json` if there is one."""
Report = Callable[[dict[str, Any]], None]
"""Gives the scheduler a trial's metrics. It does not return if the scheduler stops the trial."""
log = logging.getLogger(__name__)


def run_trial(trial: Trial, tasks: Tasks, store: Store, runner: str, send: Send, report: Report) -> None:
    """Train and score. An error is not raised but sent as the trial's record, so that the sweep goes on."""
    reporter = _Reporter(trial, send, report)
    try:
        result = _train(trial, tasks, store, runner, reporter)
    except WeaktagError as error:
        reporter.fail(str(error))
    except Exception as error:
        reporter.fail(f"{type(error).__name__}: {error}", traceback=traceback.format_exc())
    else:
        reporter.finish(result)


def _train(trial: Trial, tasks: Tasks, store: Store, runner: str, reporter: "_Reporter") -> dict[str, Any]:
    spec, point = tasks.spec, trial.point
    algorithm, data = spec.algorithm(point), tasks.data(point)
    # The defaults are the baseline, so they report their stages only when it is too late to stop them.
    if spec.searching and not spec.is_default(point) and not algorithm.uses_dev:
        reporter.dev = data.dev
    resources: dict[str, Any] = {"gpus_per_fit": spec.file.gpus_per_fit, "cpus_per_fit": spec.file.cpus_per_fit}
    with open_runner(runner, store, observer=reporter, device=tasks.device, **resources) as fits:
        made = attempt(trial.algorithm, algorithm, tasks.task(point), data, fits, store)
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
