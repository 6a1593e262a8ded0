"""Journal entries as calls to MLflow. Sending an entry twice does no harm."""

import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock

from weaktag.home import home

# MLflow reads some of these as it is imported. The journal does the retrying, which would otherwise take minutes.
SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
for _name, _value in SETTINGS.items():
    os.environ.setdefault(_name, _value)

import mlflow.pyfunc  # noqa: E402
from mlflow import MlflowClient, MlflowException  # noqa: E402
from mlflow.entities import Metric, Param, RunTag  # noqa: E402

_IDENTITY = "weaktag.identity"
_PARENT = "mlflow.parentRunId"
_BATCH = 100
_MOST_COMPARED = 50
_TAGGER_NEEDS = ("torch", "transformers", "numpy", "pyarrow", "sentencex")


class Rejected(Exception):
    """MLflow answered, and will never take this entry."""


class Destination:
    """An experiment in MLflow, which is first contacted when there is something to send."""

    def __init__(self) -> None:
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        given = os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = given or f"sqlite:///{home() / 'mlflow.db'}"
        self.shown = re.sub(r"(?<=://)[^/]*@", "", self.uri)
        """Without a user's name and password."""
        self.served = self.uri.startswith(("http://", "https://"))
        self._experiment = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "weaktag"
        self.digest = hashlib.sha256(f"{self.shown} {self._experiment}".encode()).hexdigest()[:16]
        self.run_ids: dict[str, str] = {}
        self._params: dict[str, set[str]] = {}
        self._earlier_metrics: dict[str, set[str]] = {}
        if self.uri.startswith("sqlite:"):
            # Now, because it imports much, and imports in two threads at once can fail. A failure recurs when sending.
            with suppress(Exception):
                _ = self.experiment_id

    @cached_property
    def client(self) -> MlflowClient:
        return MlflowClient(self.uri)

    @cached_property
    def experiment_id(self) -> str:
        # Processes that create a database together fail.
        with nullcontext() if self.served else FileLock(home() / "mlflow.lock"):
            found = self.client.get_experiment_by_name(self._experiment)
            if found is None:
                location = (home() / "artifacts").as_uri() if self.uri.startswith("sqlite:") else None
                # The tag makes MLflow's pages open on runs rather than on traces.
                kind = {"mlflow.experimentKind": "custom_model_development"}
                return self.client.create_experiment(self._experiment, location, kind)
            if found.lifecycle_stage == "deleted":  # Its name stays taken, and it accepts no runs.
                self.client.restore_experiment(found.experiment_id)
            return found.experiment_id

    def latest_to_compare(self) -> list[str]:
        """The finished trials of the newest run if it is a sweep, or else the newest finished runs outside sweeps."""
        runs = self.client.search_runs([self.experiment_id], order_by=["start_time DESC"])
        newest = next((run.info.run_id for run in runs if _PARENT not in run.data.tags), None)
        finished = [run for run in runs if run.info.status == "FINISHED"]
        trials = [run for run in finished if run.data.tags.get(_PARENT) == newest]
        chosen = trials or [run for run in finished if _PARENT not in run.data.tags]
        return [run.info.run_id for run in chosen[:_MOST_COMPARED]]

    def send(self, entry: Mapping[str, Any], folder: Path) -> None:
        _ = self.experiment_id  # Outside the `try`: without an experiment, no entry is to blame.
        try:
            if entry["action"] == "start":
                self._start(entry)
            elif run := self._find(entry["run"]):
                self._log(run, entry, folder)
            else:
                raise Rejected("the run has been deleted.")
        except MlflowException as error:
            if error.error_code in ("INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST"):
                raise Rejected(error.message) from error
            raise

    def _find(self, identity: str) -> str | None:
        if identity not in self.run_ids:
            found = self.client.search_runs([self.experiment_id], f"tags.`{_IDENTITY}` = '{_digest(identity)}'")
            if not found:
                return None
            run = self.run_ids[identity] = found[0].info.run_id
            self._params[run], self._earlier_metrics[run] = set(found[0].data.params), set(found[0].data.metrics)
        return self.run_ids[identity]

    def _start(self, entry: Mapping[str, Any]) -> None:
        if run := self._find(entry["run"]):
            self.client.update_run(run, status="RUNNING")
            return
        tags = {_IDENTITY: _digest(entry["run"]), "mlflow.source.name": "weaktag"}
        if entry["parent"] and (parent := self._find(entry["parent"])):
            tags[_PARENT] = parent
        created = self.client.create_run(self.experiment_id, entry["time"], tags, entry["name"])
        run = self.run_ids[entry["run"]] = created.info.run_id
        self._params[run], self._earlier_metrics[run] = set(), set()

    def _log(self, run: str, entry: Mapping[str, Any], folder: Path) -> None:
        values = {safe_name(name): value[:6000] for name, value in entry.get("values", {}).items()}
        match entry["action"]:
            case "params":
                new = [Param(name, value) for name, value in values.items() if name not in self._params[run]]
                self._in_batches(run, "params", new)
                self._params[run] |= values.keys()
            case "tags":
                self._in_batches(run, "tags", [RunTag(name, value) for name, value in values.items()])
            case "metrics":
                self._in_batches(run, "metrics", self._new_points(run, entry))
            case "artifact":
                self.client.log_artifacts(run, str((folder / entry["attached"]).parent))
            case "model":
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    _save_pyfunc(folder / entry["attached"], Path(scratch) / "model")
                    self.client.log_artifacts(run, scratch)
            case "end":
                self.client.set_terminated(run, entry["status"], entry["time"])

    def _new_points(self, run: str, entry: Mapping[str, Any]) -> list[Metric]:
        points = [Metric(safe_name(name), value, entry["time"], step) for name, step, value in entry["points"]]
        known = {
            (name, point.step, point.value)
            for name in {point.key for point in points} & self._earlier_metrics[run]
            for point in self.client.get_metric_history(run, name)
        }
        return [point for point in points if (point.key, point.step, point.value) not in known]

    def _in_batches(self, run: str, kind: str, items: list[Any]) -> None:
        for start in range(0, len(items), _BATCH):
            self.client.log_batch(run, synchronous=True, **{kind: items[start : start + _BATCH]})


def safe_name(name: str) -> str:
    """A name that MLflow accepts, and that keeps different names apart: `R&D` becomes `R_x26_D`."""
    escaped = re.sub(r"[^\w.\- /]", lambda found: f"_x{ord(found[0]):x}_", name)
    safe = "/".join(
        part if part.strip(".") and not part.startswith("..") else f"_{part}" for part in escaped.split("/")
    )
    return safe if len(safe) <= 250 else f"{safe[:230]}_{_digest(name)[:16]}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _save_pyfunc(tagger: Path, destination: Path) -> None:
    mlflow.pyfunc.save_model(
        str(destination),
        python_model=str(Path(__file__).with_name("pyfunc_model.py")),
        artifacts={"tagger": str(tagger)},
        pip_requirements=[f"{name}=={version(name).split('+')[0]}" for name in _TAGGER_NEEDS],
    )
