"""The calls to MLflow. Each adds only what a run lacks, so logging it again does no harm."""

import hashlib
import json
import os
import re
import shutil
import tempfile
import warnings
from functools import cached_property
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

import weaktag
from weaktag.evaluation.reports.metrics import flat
from weaktag.home import home
from weaktag.platform.tracking.pending import Entry, experiment_name, milliseconds, tracking_uri

TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
# MLflow reads some of these as it is imported. The uploader does the retrying: MLflow's takes minutes.
SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    TIMEOUT: "20",
}
for _name, _value in SETTINGS.items():
    os.environ.setdefault(_name, _value)

import mlflow.pyfunc  # noqa: E402
from mlflow import MlflowClient  # noqa: E402
from mlflow.entities import Metric, Param, Run, RunTag  # noqa: E402
from mlflow.exceptions import MlflowException  # noqa: E402
from mlflow.models import infer_signature  # noqa: E402
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository  # noqa: E402

_IDENTITY, _PARENT = "weaktag.identity", "mlflow.parentRunId"
_MOST_COMPARED = 50
_TAGGER_NEEDS = ("torch", "transformers", "numpy", "pyarrow", "sentencex", "regex", "filelock")
_OUTPUT = [{"text": "Oslo", "spans": [{"start": 0, "end": 4, "label": "LOC", "text": "Oslo", "score": 0.9}]}]


class Destination:
    """The experiment that runs go to. MLflow is contacted, and its database made, on first use."""

    def __init__(self) -> None:
        self.uri = tracking_uri()

    @cached_property
    def client(self) -> MlflowClient:
        if not self.uri.startswith("http"):
            # MLflow would try for 100 seconds to open a database, and has no setting for that.
            import_module("mlflow.store.db.utils").MAX_RETRY_COUNT = 1  # type: ignore[attr-defined]
        with FileLock(home() / "mlflow.lock"):  # Processes that create a database together fail.
            return MlflowClient(self.uri)

    @cached_property
    def experiment_id(self) -> str:
        if found := self.client.get_experiment_by_name(experiment_name()):
            if found.lifecycle_stage == "deleted":  # Its name stays taken, and it accepts no runs.
                self.client.restore_experiment(found.experiment_id)
            return found.experiment_id
        location = (home() / "artifacts").as_uri() if self.uri.startswith("sqlite:") else None
        # The tag makes MLflow's pages open on runs rather than on traces.
        kind = {"mlflow.experimentKind": "custom_model_development"}
        try:
            return self.client.create_experiment(experiment_name(), location, kind)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
            return self.client.get_experiment_by_name(experiment_name()).experiment_id  # Another process was first.

    def latest_to_compare(self) -> list[str]:
        """The finished trials of the newest run if it is a sweep, or else the newest finished runs outside sweeps."""
        runs = self.client.search_runs([self.experiment_id], order_by=["start_time DESC"])
        newest = next((run.info.run_id for run in runs if _PARENT not in run.data.tags), None)
        finished = [run for run in runs if run.info.status == "FINISHED"]
        trials = [run for run in finished if run.data.tags.get(_PARENT) == newest]
        chosen = trials or [run for run in finished if _PARENT not in run.data.tags]
        return [run.info.run_id for run in chosen[:_MOST_COMPARED]]

    def log(self, entry: Entry) -> None:
        """Everything but the files. MLflow cannot change a parameter, so a resumed run keeps its first value."""
        run = self._run(entry)
        run_id, params, tags = run.info.run_id, _texts(entry.params), _texts(entry.tags)
        try:
            self.client.log_batch(
                run_id,
                self._new_points(run, entry),
                [Param(name, value) for name, value in params.items() if name not in run.data.params],
                [RunTag(name, value) for name, value in tags.items() if run.data.tags.get(name) != value],
                synchronous=True,
            )
        finally:  # A value that MLflow refuses must not leave the run RUNNING.
            if entry.status == "RUNNING":
                self.client.update_run(run_id, entry.status)
            elif entry.status != run.info.status:
                self.client.set_terminated(run_id, entry.status, entry.ended)
        if entry.status != "RUNNING" and not entry.parent:
            for trial in self._search(f"tags.`{_PARENT}` = '{run_id}' and attributes.status = 'RUNNING'"):
                self.client.set_terminated(trial.info.run_id, "KILLED")

    def upload(self, entry: Entry) -> None:
        run_id = self._run(entry).info.run_id
        for path in map(Path, entry.files):
            if path.is_dir():
                self.client.log_artifacts(run_id, str(path), path.name)
            elif path.exists():
                self.client.log_artifact(run_id, str(path))
        if entry.model and Path(entry.model).is_dir():
            self._upload_model(run_id, Path(entry.model))

    def _upload_model(self, run_id: str, tagger: Path) -> None:
        frozen = json.loads((tagger / "tagger.json").read_bytes())["architecture"]["layers"] == 0
        shared = {path.name: self._share(path) for path in tagger.glob("encoder/*.safetensors") if frozen}
        with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
            # With an example, MLflow would load the whole tagger to try it.
            warnings.filterwarnings("ignore", ".*An input example was not provided")
            shutil.copytree(tagger, f"{scratch}/own", ignore=shutil.ignore_patterns(*shared))
            mlflow.pyfunc.save_model(
                f"{scratch}/model",
                python_model=str(Path(__file__).with_name("pyfunc_model.py")),
                artifacts={"tagger": f"{scratch}/own"},
                code_paths=[str(Path(weaktag.__file__).parent)],
                # MLflow enforces a schema of the input, and none admits both a list of strings and a table.
                signature=infer_signature(None, _OUTPUT, {"threshold": 0.0}),
                model_config={"encoder_weights": shared},
                pip_requirements=[f"{name}=={version(name).split('+')[0]}" for name in _TAGGER_NEEDS],
            )
            self.client.log_artifacts(run_id, f"{scratch}/model", "model")

    def _share(self, weights: Path) -> str:
        """Keep a file once, by its digest. It belongs to no run, so deleting a run breaks no other run's model."""
        with weights.open("rb") as file:
            folder = f"encoders/{hashlib.file_digest(file, 'sha256').hexdigest()}"
        root = self.client.get_experiment(self.experiment_id).artifact_location.rstrip("/")
        artifacts = get_artifact_repository(root, self.uri)
        if weights.stat().st_size not in [kept.file_size for kept in artifacts.list_artifacts(folder)]:
            artifacts.log_artifact(str(weights), folder)
        return f"{root}/{folder}/{weights.name}"

    def _run(self, entry: Entry) -> Run:
        if found := self._search(f"tags.`{_IDENTITY}` = '{_digest(entry.identity)}'"):
            return found[0]
        tags = {_IDENTITY: _digest(entry.identity), "mlflow.source.name": "weaktag"}
        if entry.parent and (parents := self._search(f"tags.`{_IDENTITY}` = '{_digest(entry.parent)}'")):
            tags[_PARENT] = parents[0].info.run_id
        return self.client.create_run(self.experiment_id, entry.started, tags, entry.title)

    def _search(self, condition: str) -> list[Run]:
        return self.client.search_runs([self.experiment_id], condition)

    def _new_points(self, run: Run, entry: Entry) -> list[Metric]:
        points = [(safe_name(name), int(step), float(value)) for name, step, value in entry.points]
        # Points arrive in order, so a metric that has its last value is whole.
        last = {name: value for name, _, value in points}
        lacking = {name for name in last if last[name] != run.data.metrics.get(name)}
        known = {
            (name, point.step, str(point.value))  # As text, since NaN does not equal itself.
            for name in lacking & run.data.metrics.keys()
            for point in self.client.get_metric_history(run.info.run_id, name)
        }
        now = entry.ended or milliseconds()
        return [
            Metric(name, value, now, step)
            for name, step, value in points
            if name in lacking and (name, step, str(value)) not in known
        ]


def safe_name(name: str) -> str:
    """A name that MLflow accepts, and that keeps different names apart: `R&D` becomes `R_x26_D`."""
    escaped = re.sub(r"[^\w.\- /]", lambda found: f"_x{ord(found[0]):x}_", name)
    safe = "/".join(
        part if part.strip(".") and not part.startswith("..") else f"_{part}" for part in escaped.split("/")
    )
    return safe if len(safe) <= 250 else f"{safe[:230]}_{_digest(name)[:16]}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _texts(values: dict[str, object]) -> dict[str, str]:
    return {safe_name(name): str(value)[:6000] for name, value in flat(values)}
