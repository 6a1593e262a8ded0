"""What runs inside a Tune trial. It only asks for fits and scores them: Ray's workers do the training."""

import json
import logging
import os
import sys
import time
import traceback
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from logging.handlers import QueueHandler
from pathlib import Path
from typing import Any

from ray import tune
from ray.util.queue import Queue

from weaktag.datasets.corpus import Corpus
from weaktag.errors import WeaktagError
from weaktag.evaluation.scores import score, sentence_counts
from weaktag.models.heads import decode
from weaktag.models.training.fit import Event, Fit, FitResult, Progress
from weaktag.platform.attempts import attempt
from weaktag.platform.ray.backend import RayBackend
from weaktag.platform.runners import Observer, StoreRunner
from weaktag.platform.store import Store
from weaktag.platform.sweeps.config.spec import Point, Spec
from weaktag.platform.sweeps.inputs import SweepData
from weaktag.platform.sweeps.ranking import headlines
from weaktag.platform.sweeps.search import TRIAL
from weaktag.platform.sweeps.strategies import DEV_F1, PROGRESS, STAGE_F1

_PROGRESS_SECONDS = 60
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Shared:
    """What all trials of a sweep are given. They run on the driver's node, so its paths hold for them."""

    spec: Spec
    sweep_data: SweepData
    store: Store
    outcomes: Path
    """Where a trial leaves `NUMBER.json`: its `fits`, and its `result`, its `error` or its `stage_f1` so far."""
    logs: Queue
    folder: Path
    import_path: Sequence[str]
    """The driver's folder and `sys.path`, in which a plugin and an encoder's folder were found."""


def run_trial(config: Mapping[str, Any], shared: Shared) -> None:
    # A stopped trial needs longer than Tune's two seconds to cancel its fit, before its process takes the next one.
    os.environ["TUNE_FUNCTION_THREAD_TIMEOUT_S"] = "120"
    os.chdir(shared.folder)
    sys.path.extend(path for path in shared.import_path if path not in sys.path)
    values = dict(config)
    trial = values.pop(TRIAL)
    reporter = _Reporter(shared.outcomes / f"{trial['number']}.json")
    if error := read_outcome(reporter.path).get("error"):  # Tune retries any failure. Only a lost process is worth it.
        raise WeaktagError(error)
    logger, handler = logging.getLogger("weaktag"), QueueHandler(shared.logs)
    handler.setFormatter(logging.Formatter(f"#{trial['number']}: %(message)s"))
    logger.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        result = _train(shared, Point(trial["data"], trial["algorithm"], values, trial["seed"]), reporter)
    except WeaktagError as error:
        reporter.save(error=str(error))
        raise
    except Exception as error:
        reporter.save(error=f"{type(error).__name__}: {error}", traceback=traceback.format_exc())
        raise
    finally:
        logger.removeHandler(handler)
    reporter.finish(result)


def read_outcome(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def _train(shared: Shared, point: Point, reporter: "_Reporter") -> dict[str, Any]:
    spec, data = shared.spec, shared.sweep_data.get(point.data, point.seed)
    algorithm = spec.algorithm(point)
    # The defaults are the baseline, so they report their stages only when it is too late to stop them.
    if spec.searching and not spec.is_default(point) and not algorithm.uses_dev:
        reporter.dev = data.dev
    with closing(RayBackend(shared.store, spec.file.gpus_per_fit, spec.file.cpus_per_fit)) as backend:
        task = shared.sweep_data.task(algorithm, point, backend.device)
        logging.getLogger("weaktag").setLevel(logging.INFO)  # Only now: the driver has said which model this is.
        runner = StoreRunner(shared.store, backend, reporter)
        made = attempt(spec.entries[point.label].name, algorithm, task, data, runner, shared.store)
        result = made.result(final=data.test is not None)
        predicted = {"dev": made.dev_entities, "test": made.test_entities}
    counts = {
        split: sentence_counts(data.corpora[split], entities).tolist()
        for split, entities in predicted.items()
        if entities is not None and data.corpora[split].complete
    }
    return {**result, "counts": counts}


class _Reporter(Observer):
    """Reports the dev F1 after each stage to Tune. A report does not return if the scheduler stops the trial."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.dev: Corpus | None = None
        """Set if stages are to be scored as they end."""
        self._fits: dict[str, dict[str, Any]] = {}
        self._stage_f1: list[float] = []
        self._said = time.monotonic()

    def save(self, **outcome: Any) -> None:
        self.path.with_suffix(".partial").write_text(json.dumps({**outcome, "fits": list(self._fits.values())}))
        self.path.with_suffix(".partial").replace(self.path)

    def event(self, fit: Fit, event: Event) -> None:
        last = len(fit.stages) - 1
        if isinstance(event, Progress):
            if time.monotonic() - self._said >= _PROGRESS_SECONDS:
                self._said = time.monotonic()
                log.info("%s fit, %s %.0f%%", fit.role, event.activity, 100 * event.done / max(event.total, 1))
        elif self.dev and event.evaluated and fit.keep_weights and len(self._stage_f1) == event.stage < last:
            f1 = score(self.dev, decode([event.evaluated], self.dev.sentences, fit.architecture))["strict"]["f1"]
            self._stage_f1.append(f1)
            self.save(stage_f1=self._stage_f1, stages=len(fit.stages))
            tune.report({DEV_F1: f1, STAGE_F1: f1, PROGRESS: round(100 * (event.stage + 1) / len(fit.stages))})

    def finished(self, fit: Fit, result: FitResult, reused: bool) -> None:
        self._fits.setdefault(fit.key, {"role": fit.role, "key": fit.key, "reused": reused})

    def finish(self, result: Mapping[str, Any]) -> None:
        scores = result["scores"]
        stages = [stage["strict"]["f1"] for stage in scores.get("stages", ()) if "strict" in stage]
        self.save(result=result, stage_f1=stages)
        final = {f"{split}_{name}": value for split, row in headlines(scores).items() for name, value in row.items()}
        for done in range(len(self._stage_f1) + 1, len(stages)):
            tune.report({**final, STAGE_F1: stages[done - 1], PROGRESS: round(100 * done / len(stages))})
        tune.report({**final, STAGE_F1: final.get(DEV_F1), PROGRESS: 100})
