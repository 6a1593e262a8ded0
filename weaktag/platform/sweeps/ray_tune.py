"""Running a sweep's trials on Ray Tune. A trial only asks for fits and scores them: Ray's workers do the training."""

import io
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from logging.handlers import QueueHandler
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.search import Searcher
from ray.util.queue import Queue

from weaktag.errors import WeaktagError
from weaktag.platform.ray.backend import RayBackend
from weaktag.platform.ray.session import Capacity, on_this_node
from weaktag.platform.runners import Backend
from weaktag.platform.store import Store
from weaktag.platform.sweeps.folder import Point
from weaktag.platform.sweeps.running import make_scheduler, run_trial
from weaktag.platform.sweeps.search import Trials
from weaktag.platform.sweeps.spec import Tasks
from weaktag.throttle import Throttle

_MOST_AT_ONCE = 8
"""By default. Each trial is a process with torch in it on the driver's node."""
_DIED = "Its process died three times, most likely for lack of memory. Lower `parallel`."

log = logging.getLogger(__name__)


def run_on_tune(trials: Trials, tasks: Tasks, store: Store, backend: Backend, results: Path) -> None:
    """Run the trials side by side. Tune keeps its own results under `results`."""
    assert isinstance(backend, RayBackend)
    spec, file = tasks.spec, tasks.spec.file
    gpus = (file.gpus_per_fit or 1) if tasks.device == "cuda" else 0
    slots = Capacity.now().slots(file.cpus_per_fit or 1, gpus)
    at_once = min(trials.left, file.parallel or min(_MOST_AT_ONCE, slots or 1))
    log.info("Running %d of %d trials, %d at a time.", trials.left, spec.trials, at_once)
    # A trial takes no core, or trials would hold the cores that their own fits wait for. It stays on the driver's
    # node, which has the data and the locks on fits, and is not a spot machine.
    resources = tune.PlacementGroupFactory([{"memory": 1000}], bundle_label_selector=[on_this_node()])
    with _queue() as messages, _tune_contained():
        shared = _Shared(tasks, store, backend.for_trials(), messages, Path.cwd(), sys.path)
        tune.Tuner(
            tune.with_resources(tune.with_parameters(_trainable, shared=shared), resources),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(trials),
                scheduler=make_scheduler(file.scheduler) if spec.stops_early else None,
                num_samples=-1,
                max_concurrent_trials=at_once,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: f"trial-{_number(trial)}",
            ),
            run_config=tune.RunConfig(
                name=time.strftime("%Y-%m-%d_%H-%M-%S"),
                storage_path=str(results),
                failure_config=tune.FailureConfig(max_failures=2),  # Of a lost process: a trial raises no error.
                callbacks=[_Recorder(trials, messages)],
                verbose=0,
            ),
        ).fit()
    if trials.left:  # Tune answers Ctrl-C by returning.
        raise KeyboardInterrupt


@dataclass(frozen=True)
class _Shared:
    """What all trials are given. They run on the driver's node, so its paths hold for them."""

    tasks: Tasks
    store: Store
    backend: RayBackend
    messages: Queue
    """Takes a trial's log records, and the arguments of `Trials.update`, to the driver."""
    folder: Path
    import_path: Sequence[str]
    """The driver's folder and `sys.path`, in which a plugin and an encoder's folder were found."""


_backend: RayBackend | None = None
"""In a trial's process. Its next trials use the same, since each backend starts processes of its own."""


def _trainable(config: Mapping[str, Any], shared: _Shared) -> None:
    global _backend
    _backend = _backend or shared.backend
    # A stopped trial needs longer than Tune's two seconds to cancel its fit, before its process takes the next one.
    os.environ["TUNE_FUNCTION_THREAD_TIMEOUT_S"] = "120"
    os.chdir(shared.folder)
    sys.path.extend(path for path in shared.import_path if path not in sys.path)
    values = dict(config)
    own = values.pop("trial")
    trial = shared.tasks.spec.trial(own["number"], Point(own["data"], own["algorithm"], values, own["seed"]))
    logger, handler = logging.getLogger("weaktag"), QueueHandler(shared.messages)
    handler.setFormatter(logging.Formatter(f"#{trial.trial}: %(message)s"))
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        run_trial(trial, shared.tasks, shared.store, _backend, lambda *update: shared.messages.put(update), tune.report)
    finally:
        logger.removeHandler(handler)


class _Searcher(Searcher):
    def __init__(self, trials: Trials) -> None:
        super().__init__()
        self._trials = trials

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher and callbacks for `Tuner.restore`, but a sweep resumes from its own files."""
        return {}

    def suggest(self, trial_id: str) -> Any:
        return trial.config if (trial := self._trials.start()) else self.FINISHED

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        """Optuna is told from the trial's record, by `_Recorder`."""


class _Recorder(tune.Callback):
    """Writes only between Tune's steps. Within one, Tune would take a full disk for the trial's fault."""

    def __init__(self, trials: Trials, messages: Queue) -> None:
        self._trials, self._messages, self._throttle = trials, messages, Throttle(1)
        self._ended: list[tuple[int, str | None]] = []
        self._said: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self._ended.append((_number(trial), None))

    def on_trial_error(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self._ended.append((_number(trial), _DIED))

    def on_step_end(self, iteration: int, trials: list, **info: Any) -> None:
        if self._ended or self._throttle.due():
            for message in self._messages.get_nowait_batch(self._messages.size()):
                if isinstance(message, logging.LogRecord):
                    self._say(message)
                else:
                    self._trials.update(*message)
        while self._ended:
            self._trials.end(*self._ended.pop(0))

    def _say(self, record: logging.LogRecord) -> None:
        """Most notices are the same for every trial, and are said once. A warning is always said."""
        notice = record.getMessage().partition(": ")[2]
        if record.levelno >= logging.WARNING:
            log.warning(record.getMessage())
        elif notice not in self._said:
            self._said.add(notice)
            log.info("  %s", record.getMessage())


def _number(trial: Any) -> int:
    return trial.config["trial"]["number"]


@contextmanager
def _queue() -> Iterator[Queue]:
    queue = Queue(actor_options={"num_cpus": 0, "label_selector": on_this_node()})
    try:
        yield queue
    finally:
        queue.shutdown(force=True)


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
