"""What runs inside a Tune trial. It only asks a runner for fits and scores them: the training is done by workers."""

import json
import logging
import os
import pickle
import sys
import time
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import tune

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.datasets.corpus import Corpus
from weaktag.errors import WeaktagError
from weaktag.evaluation.scores import score, sentence_counts
from weaktag.models.structure.decoding import decode
from weaktag.models.training.fit import Event, Fit, FitResult, Progress
from weaktag.platform.execution.runners import open_runner
from weaktag.platform.execution.store import Store
from weaktag.platform.execution.work import Observer
from weaktag.platform.runs.attempts import attempt
from weaktag.platform.sweeps.inputs import Inputs
from weaktag.platform.tracking.metrics import log_curves, log_result
from weaktag.platform.tracking.tracker import TrackedRun

MESSAGE = "message"
_PROGRESS_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class Job:
    """Handed over as a file in the driver's private temporary folder, since trials run on the driver's node."""

    name: str
    settings: Mapping[str, Any]
    seed: int
    inputs: Inputs
    store: Store
    tracked: TrackedRun
    may_stop: bool
    gpus_per_fit: float | None
    cpus_per_fit: int | None
    folder: str
    import_path: Sequence[str]
    """The driver's folder and `sys.path`, in which a plugin and an encoder's folder were found."""


def run_trial(config: Mapping[str, str]) -> None:
    # A stopped trial needs longer than Tune's two seconds to cancel its fit, before its process takes the next one.
    os.environ["TUNE_FUNCTION_THREAD_TIMEOUT_S"] = "120"
    job: Job = pickle.loads(Path(config["job"]).read_bytes())
    os.chdir(job.folder)
    sys.path.extend(path for path in job.import_path if path not in sys.path)
    reporter, logger = _Reporter(), logging.getLogger("weaktag")
    logger.setLevel(logging.WARNING)
    logger.addHandler(reporter)
    try:
        ending = {"result": _result(job, reporter)}
    except Exception as error:  # Said rather than raised, so that Tune only retries a trial whose process died.
        ending = _failure(error)
    finally:
        logger.removeHandler(reporter)
    reporter.send(**ending)


def _result(job: Job, reporter: "_Reporter") -> dict[str, Any]:
    algorithm, data = make_algorithm(job.name, job.settings), job.inputs.data
    if job.may_stop and not algorithm.uses_dev:
        reporter.dev = data.dev
    resources: dict[str, Any] = {"gpus_per_fit": job.gpus_per_fit, "cpus_per_fit": job.cpus_per_fit}
    with open_runner("ray", job.store, observer=reporter, **resources) as runner:
        task = job.inputs.task(algorithm, job.seed, runner.device)
        logging.getLogger("weaktag").setLevel(logging.INFO)  # Only now: the driver has said which model this is.
        made = attempt(job.name, algorithm, task, data, runner, job.store)
    result = made.result(final=data.test is not None)
    log_result(job.tracked, result)
    log_curves(job.tracked, made.fits)
    predicted = {"dev": made.dev_entities, "test": made.test_entities}
    counts = {
        split: sentence_counts(data.corpora[split], entities).tolist()
        for split, entities in predicted.items()
        if entities is not None and data.corpora[split].complete
    }
    return {**result, "counts": counts}


def _failure(error: Exception) -> dict[str, Any]:
    if isinstance(error, WeaktagError):
        return {"error": str(error)}
    return {"error": f"{type(error).__name__}: {error}", "traceback": "".join(traceback.format_exception(error))}


class _Reporter(Observer, logging.Handler):
    """Tells the driver about fits, stages and notices. A report ends the trial if the driver has stopped it."""

    def __init__(self) -> None:
        logging.Handler.__init__(self)
        self.dev: Corpus | None = None
        """Set if stages are to be scored."""
        self._fits: dict[str, dict[str, Any]] = {}
        self._stage_f1: dict[str, list[float]] = {}
        self._said = time.monotonic()

    def send(self, **message: Any) -> None:
        # One string, because Tune flattens what is nested.
        tune.report({MESSAGE: json.dumps({**message, "fits": list(self._fits.values())})})

    def emit(self, record: logging.LogRecord) -> None:
        self.send(notice=record.getMessage(), level=record.levelno)

    def event(self, fit: Fit, event: Event) -> None:
        if isinstance(event, Progress):
            if time.monotonic() - self._said >= _PROGRESS_SECONDS:
                self._said = time.monotonic()
                self.send(progress=f"{fit.role} fit, {event.activity} {event.done / max(event.total, 1):.0%}")
        elif self.dev and event.watched and fit.keep_weights and event.stage + 1 < len(fit.stages):
            entities = decode([event.watched], self.dev.sentences, fit.architecture)
            scores = self._stage_f1.setdefault(fit.key, [])
            scores.append(score(self.dev, entities)["strict"]["f1"])
            self.send(stage_f1=scores, stages=len(fit.stages))

    def finished(self, fit: Fit, result: FitResult, reused: bool) -> None:
        self._fits.setdefault(fit.key, {"role": fit.role, "key": fit.key, "reused": reused})
