"""The driver's side of Ray Tune: hand out trials, hear from them, and keep the ledger and MLflow up to date."""

import io
import json
import logging
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from weaktag.errors import WeaktagError
from weaktag.platform.execution.ray.capacity import Capacity
from weaktag.platform.execution.ray.session import trial_resources
from weaktag.platform.execution.store import Store
from weaktag.platform.sweeps.inputs import Supply
from weaktag.platform.sweeps.ledger import RESULTS, Ledger, Trial
from weaktag.platform.sweeps.search import propose, should_stop
from weaktag.platform.sweeps.spec import Point, Spec
from weaktag.platform.sweeps.trial import MESSAGE, Job, run_trial
from weaktag.platform.tracking.tracker import Status, TrackedRun

_MOST_AT_ONCE = 8
"""By default. Each trial is a process with torch in it on the driver's node."""
_STATUSES: dict[str, Status] = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}

log = logging.getLogger(__name__)


def run_trials(spec: Spec, supply: Supply, ledger: Ledger, store: Store, parent: TrackedRun) -> None:
    """Run the trials that the ledger lacks, or has as unfinished or failed."""
    with tempfile.TemporaryDirectory(prefix="weaktag-") as scratch, _tune_contained():
        conductor = _Conductor(spec, supply, ledger, store, parent, Path(scratch))
        if not conductor.left:
            return
        at_once = min(conductor.left, spec.parallel or _slots(spec))
        log.info("Running %d of %d trials, %d at a time.", conductor.left, spec.trials, at_once)
        tune.Tuner(
            tune.with_resources(run_trial, trial_resources()),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(conductor),
                scheduler=_Scheduler(conductor),
                num_samples=-1,
                max_concurrent_trials=at_once,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                name="trials", storage_path=scratch, verbose=0, failure_config=tune.FailureConfig(max_failures=2)
            ),
        ).fit()
        if conductor.running or not conductor.exhausted:  # Tune answers Ctrl-C by returning.
            raise KeyboardInterrupt


@dataclass(frozen=True)
class _Running:
    trial: Trial
    tracked: TrackedRun
    began: float


class _Conductor:
    def __init__(
        self, spec: Spec, supply: Supply, ledger: Ledger, store: Store, parent: TrackedRun, scratch: Path
    ) -> None:
        self.running: dict[str, _Running] = {}
        self.exhausted = False
        self._spec, self._supply, self._ledger, self._store = spec, supply, ledger, store
        self._parent, self._scratch = parent, scratch
        self._again = ledger.having("unfinished", "failed")
        self._fixed = spec.grid_points()
        if spec.searching:
            self._fixed.sort(key=spec.is_default, reverse=True)
        self._said: set[str] = set()
        self._began, self._ended = time.monotonic(), 0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Tune saves its searcher for `Tuner.restore`, which a sweep has no use for: it resumes from the ledger."""
        return object, ()

    @property
    def left(self) -> int:
        return len(self._again) + len(self.running) + max(0, self._spec.trials - len(self._ledger.trials))

    def start(self, name: str) -> dict[str, str] | None:
        """The next trial's configuration, or None if there is none."""
        if (trial := self._next()) is None:
            self.exhausted = True
            return None
        spec = self._spec
        title = f"#{trial.trial} {trial.description}" + ("" if spec.searching else f", {trial.data}, seed {trial.seed}")
        tracked = self._parent.child(str(trial.trial), title)
        inputs = self._supply.get(trial.data, trial.seed)
        job = Job(
            name=trial.algorithm,
            settings=spec.settings(trial.point),
            seed=trial.seed,
            inputs=inputs.without_test() if spec.searching else inputs,
            store=self._store,
            tracked=tracked,
            may_stop=spec.early_stopping and not spec.is_default(trial.point),
            gpus_per_fit=spec.gpus_per_fit,
            cpus_per_fit=spec.cpus_per_fit,
            folder=str(Path.cwd()),
            import_path=sys.path,
        )
        path = self._scratch / f"{name}.job"
        path.write_bytes(pickle.dumps(job))
        self._ledger.record(trial)
        self.running[name] = _Running(trial, tracked, time.monotonic())
        return {"job": str(path)}

    def hear(self, name: str, message: Mapping[str, Any]) -> bool:
        """Take in a trial's report, and say whether the trial should go on."""
        trial = self.running[name].trial
        if "progress" in message:
            log.info("  #%d: %s", trial.trial, message["progress"])
        elif "notice" in message:
            # Most notices are the same for every trial. Warnings, such as a wait for a GPU, are always news.
            if message["level"] >= logging.WARNING:
                log.warning("#%d: %s", trial.trial, message["notice"])
            elif message["notice"] not in self._said:
                self._said.add(message["notice"])
                log.info("  #%d: %s", trial.trial, message["notice"])
        elif "stage_f1" in message:
            peers = [peer for peer in self._ledger.trials.values() if peer.label == trial.label]
            if should_stop(message["stage_f1"], message["stages"], peers):
                self.end(name, message)
                return False
        else:
            self.end(name, message)
        return True

    def end(self, name: str, message: Mapping[str, Any]) -> None:
        running = self.running.pop(name)
        (self._scratch / f"{name}.job").unlink()
        fits, result, tracked = message["fits"], message.get("result"), running.tracked
        reused = sum(fit["reused"] for fit in fits)
        trial = replace(
            running.trial,
            fits=fits,
            fits_trained=len(fits) - reused,
            fits_reused=reused,
            seconds=round(time.monotonic() - running.began, 1),
        )
        if result:
            scores = {part: scores for part, scores in result["scores"].items() if part != "stages"}
            stages = [stage["strict"]["f1"] for stage in result["scores"].get("stages", ()) if "strict" in stage]
            trial = replace(trial, status="finished", scores=scores, stage_f1=stages, warnings=result["warnings"])
        else:
            stopped = "stage_f1" in message
            stages, error = message.get("stage_f1", []), message.get("error")
            trial = replace(trial, status="stopped" if stopped else "failed", stage_f1=stages, error=error)
            result = None if stopped else dict(message)
            tracked.curve("stage/dev/f1", enumerate(stages, 1))
            # Not the derived settings: a parameter cannot change, and a failed trial may yet be run again.
            tracked.params({"algorithm": trial.algorithm, "seed": trial.seed, **trial.varied})
        tracked.tags({"trial": trial.trial, "status": trial.status, "label": trial.label, "error": trial.error or ""})
        tracked.end(_STATUSES[trial.status])
        self._ledger.record(trial, result)
        self._announce(trial, message)

    def _next(self) -> Trial | None:
        spec, trials = self._spec, self._ledger.trials
        if self._again:
            old = self._again.pop(0)
            return self._trial(old.trial, old.point)
        if len(trials) >= spec.trials:
            return None
        if spec.minutes and trials and time.monotonic() - self._began > 60 * spec.minutes:
            log.info("The budget of %g minutes is spent, so no more trials start.", spec.minutes)
            return None
        if len(trials) < len(self._fixed):
            return self._trial(len(trials) + 1, self._fixed[len(trials)])
        if point := propose(spec, list(trials.values())):
            return self._trial(len(trials) + 1, point)
        log.info("The search found no settings that have not been tried, so it ends after %d trials.", len(trials))
        return None

    def _trial(self, number: int, point: Point) -> Trial:
        entry, settings = self._spec.entries[point.label], asdict(self._spec.algorithm(point))
        return Trial(
            trial=number,
            algorithm=entry.name,
            label=entry.label,
            data=point.data,
            seed=point.seed,
            varied=point.values,
            settings=settings,
        )

    def _announce(self, trial: Trial, message: Mapping[str, Any]) -> None:
        self._ended += 1
        name = f"#{trial.trial} {trial.description}"
        if not self._spec.searching:
            name += f" on {trial.data}, seed {trial.seed}"
        if trial.status == "failed":
            where = self._ledger.folder / RESULTS / f"{trial.trial}.json"
            log.warning("%s failed: %s%s", name, trial.error, f" (traceback in {where})" * ("traceback" in message))
            return
        if trial.status == "stopped":
            outcome = f"stopped after stage {len(trial.stage_f1)} of {message['stages']}"
        else:
            outcome = "finished" if trial.dev_f1 is None else f"dev F1 {100 * trial.dev_f1:.1f}"
        left = timedelta(seconds=round((time.monotonic() - self._began) / self._ended * self.left))
        rest = f" {self.left} to go, about {left}." if self.left and not self.exhausted else ""
        log.info("%s: %s; fits: %d trained, %d reused.%s", name, outcome, trial.fits_trained, trial.fits_reused, rest)


class _Searcher(Searcher):
    def __init__(self, conductor: _Conductor) -> None:
        super().__init__()
        self._conductor = conductor

    def suggest(self, trial_id: str) -> Any:
        return self._conductor.start(trial_id) or Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        if trial_id in self._conductor.running:
            cause = "Its process died three times, most likely for lack of memory. Lower `parallel`."
            self._conductor.end(trial_id, {"error": cause, "fits": []})

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Scheduler(FIFOScheduler):
    def __init__(self, conductor: _Conductor) -> None:
        super().__init__()
        self._conductor = conductor

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict) -> str:
        if trial.trial_id not in self._conductor.running:  # Tune repeats a trial's last report.
            return self.CONTINUE
        return self.CONTINUE if self._conductor.hear(trial.trial_id, json.loads(result[MESSAGE])) else self.STOP


def _slots(spec: Spec) -> int:
    capacity = Capacity.now()
    gpus = (spec.gpus_per_fit or 1) if capacity.most_gpus and spec.gpus_per_fit != 0 else 0
    machines = capacity.scalable or capacity.nodes
    return max(1, min(_MOST_AT_ONCE, sum(machine.slots(spec.cpus_per_fit or 1, gpus) for machine in machines)))


@contextmanager
def _tune_contained() -> Iterator[None]:
    """Tune prints and logs nothing of its own, lets our errors through, and gives back the signals that it takes."""
    os.environ.setdefault("TUNE_DISABLE_AUTO_CALLBACK_LOGGERS", "1")
    taken = (signal.SIGINT, signal.SIGUSR1) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.getsignal(number) for number in taken}
    try:
        with redirect_stdout(io.StringIO()):
            yield
    except tune.TuneError as error:
        cause: BaseException | None = error
        while isinstance(cause, tune.TuneError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, WeaktagError | OSError):
            raise cause from None
        raise
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
