"""The sweep's `tune.Tuner`, and the callback that writes its trials into the sweep's folder."""

import io
import logging
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from datetime import timedelta
from logging.handlers import QueueListener
from pathlib import Path
from typing import Any

from ray import tune
from ray.util.queue import Queue

from weaktag.errors import WeaktagError
from weaktag.platform.ray.capacity import Capacity
from weaktag.platform.ray.session import on_this_node
from weaktag.platform.store import Store
from weaktag.platform.sweeps.config.spec import Spec
from weaktag.platform.sweeps.inputs import SweepData
from weaktag.platform.sweeps.search import TRIAL, Search
from weaktag.platform.sweeps.strategies import make_scheduler
from weaktag.platform.sweeps.sweep_folder import RESULTS, TUNE, SweepFolder, Trial
from weaktag.platform.sweeps.trial import Shared, read_outcome, run_trial

_MOST_AT_ONCE = 8
"""By default. Each trial is a process with torch in it on the driver's node."""
_DIED = "Its process died three times, most likely for lack of memory. Lower `parallel`."

log = logging.getLogger(__name__)


def run_trials(spec: Spec, sweep_data: SweepData, saved: SweepFolder, store: Store, ahead: Collection[str]) -> None:
    """Run the trials that the folder lacks, or has as unfinished or failed. `ahead` are fits just trained for them."""
    search, file = Search(spec, saved), spec.file
    if not search.left:
        return
    capacity = Capacity.now()
    gpus = (file.gpus_per_fit or 1) if capacity.most_gpus and file.gpus_per_fit != 0 else 0
    at_once = min(search.left, file.parallel or min(_MOST_AT_ONCE, capacity.slots(file.cpus_per_fit or 1, gpus) or 1))
    log.info("Running %d of %d trials, %d at a time.", search.left, spec.trials, at_once)
    # A trial takes no core, or trials would hold the cores that their own fits wait for. It stays on the driver's
    # node, which has the data and the claims on fits, and is not a spot machine.
    resources = tune.PlacementGroupFactory([{"memory": 1000}], bundle_label_selector=[on_this_node()])
    with tempfile.TemporaryDirectory(prefix="weaktag-") as scratch, _trial_logs() as logs, _tune_contained():
        shared = Shared(
            spec=spec,
            sweep_data=sweep_data.without_test() if spec.searching else sweep_data,
            store=store,
            outcomes=Path(scratch),
            logs=logs,
            folder=Path.cwd(),
            import_path=sys.path,
        )
        tune.Tuner(
            tune.with_resources(tune.with_parameters(run_trial, shared=shared), resources),
            tune_config=tune.TuneConfig(
                search_alg=search,
                scheduler=make_scheduler(file.scheduler) if spec.searching and file.early_stopping else None,
                num_samples=-1,
                max_concurrent_trials=at_once,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: f"trial-{trial.config[TRIAL]['number']}",
            ),
            run_config=tune.RunConfig(
                name=time.strftime("%Y-%m-%d_%H-%M-%S"),
                storage_path=str(saved.folder / TUNE),
                failure_config=tune.FailureConfig(max_failures=2),
                callbacks=[_Recorder(shared, saved, search, set(ahead))],
                verbose=0,
            ),
        ).fit()
    if search.left or saved.having("unfinished"):  # Tune answers Ctrl-C by returning.
        raise KeyboardInterrupt


class _Recorder(tune.Callback):
    def __init__(self, shared: Shared, saved: SweepFolder, search: Search, ahead: set[str]) -> None:
        self._shared, self._saved, self._search, self._ahead = shared, saved, search, ahead
        self._began, self._ended = time.monotonic(), 0
        self._starts: dict[str, float] = {}
        self._failure: WeaktagError | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks for `Tuner.restore`, but a sweep resumes from its own files."""
        return {}

    def on_trial_start(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self._starts.setdefault(trial.trial_id, time.monotonic())

    def on_trial_error(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self._record(trial, {"error": _DIED, "fits": []})

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        try:
            self._record(trial, {})
        except WeaktagError as error:  # From here, Tune would take a full disk for the trial's fault and run it again.
            self._failure = error

    def on_step_end(self, iteration: int, trials: list, **info: Any) -> None:
        if self._failure:
            raise self._failure

    def _record(self, tuned: Any, defaults: dict[str, Any]) -> None:
        trial = self._saved.trials[tuned.config[TRIAL]["number"]]
        outcome = defaults | read_outcome(self._shared.outcomes / f"{trial.trial}.json")
        result, fits = outcome.get("result"), outcome["fits"]
        # A fit that was trained ahead counts for the first trial that uses it.
        for fit in (*fits, *(result["fits"] if result else ())):
            fit["reused"] &= fit["key"] not in self._ahead
        self._ahead -= {fit["key"] for fit in fits}
        reused = sum(fit["reused"] for fit in fits)
        counts: dict[str, Any] = {"fits_trained": len(fits) - reused, "fits_reused": reused}
        seconds = round(time.monotonic() - self._starts.get(tuned.trial_id, self._began), 1)
        trial = replace(trial, fits=fits, **counts, stage_f1=outcome.get("stage_f1", []), seconds=seconds)
        if result:
            scores = {part: scores for part, scores in result["scores"].items() if part != "stages"}
            trial = replace(trial, status="finished", scores=scores, warnings=result["warnings"])
            result |= counts
        elif "error" in outcome:
            trial, result = replace(trial, status="failed", error=outcome["error"]), outcome
        else:
            trial = replace(trial, status="stopped")
        self._saved.record(trial, result)
        self._announce(trial, outcome)

    def _announce(self, trial: Trial, outcome: dict[str, Any]) -> None:
        self._ended += 1
        name = f"#{trial.trial} {trial.description}"
        if not self._shared.spec.searching:
            name += f" on {trial.data}, seed {trial.seed}"
        if trial.status == "failed":
            where = self._saved.folder / RESULTS / f"{trial.trial}.json"
            log.warning("%s failed: %s%s", name, trial.error, f" (traceback in {where})" * ("traceback" in outcome))
            return
        if trial.status == "stopped":
            ending = f"stopped after stage {len(trial.stage_f1)} of {outcome['stages']}"
        else:
            ending = "finished" if trial.dev_f1 is None else f"dev F1 {100 * trial.dev_f1:.1f}"
        left = self._search.left + len(self._starts) - self._ended
        time_left = timedelta(seconds=round((time.monotonic() - self._began) / self._ended * left))
        rest = f" {left} to go, about {time_left}." if left else ""
        log.info("%s: %s; fits: %d trained, %d reused.%s", name, ending, trial.fits_trained, trial.fits_reused, rest)


class _Notices(logging.Handler):
    """Most notices are the same for every trial, and are said once. A warning is always said."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        notice = record.getMessage().partition(": ")[2]
        if record.levelno >= logging.WARNING:
            log.warning(record.getMessage())
        elif notice not in self._said:
            self._said.add(notice)
            log.info("  %s", record.getMessage())


@contextmanager
def _trial_logs() -> Iterator[Queue]:
    logs = Queue(actor_options={"num_cpus": 0, "label_selector": on_this_node()})
    listener = QueueListener(logs, _Notices())
    listener.start()
    try:
        yield logs
    finally:
        listener.stop()
        logs.shutdown(force=True)


@contextmanager
def _tune_contained() -> Iterator[None]:
    """Tune lets our errors through, and gives back the signals that it takes."""
    taken = (signal.SIGINT, signal.SIGUSR1) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.getsignal(number) for number in taken}
    try:
        with redirect_stdout(io.StringIO()):  # Even at verbose=0, it prints a table and empty lines.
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
