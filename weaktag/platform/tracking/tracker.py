"""Telling MLflow of finished folders. A folder is the record, so nothing that goes wrong here fails a command.

Until MLflow has all of a folder, a small file under `WEAKTAG_HOME/unlogged` holds its path.
MLflow is imported inside functions: that takes most of a second, and it reads some of `MLFLOW_SETTINGS` as it loads.
"""

import hashlib
import itertools
import json
import logging
import os
import re
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from weaktag.home import home
from weaktag.models.loading import Description
from weaktag.outputs import write_text
from weaktag.platform import MLFLOW_SETTINGS, environment
from weaktag.platform.run_folder import TAGGER_FOLDER
from weaktag.platform.tracking.entries import RunContent, entries_of, flat, note_run
from weaktag.platform.tracking.saved_model import save_model

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

CONNECT_SECONDS, REQUEST_SECONDS, UPLOAD_SECONDS = 5, 20, 1800
"""A server answers an upload only when it has passed the whole file on to its own store."""

_TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
_IDENTITY, _UPLOADED, _PARENT = "weaktag.identity", "weaktag.uploaded", "mlflow.parentRunId"
_MOST_COMPARED = 50
_COLUMNS = ("metrics.`dev/f1`", "metrics.`test/f1`", "attributes.`Dataset`", "params.`algorithm`", "params.`seed`")
log = logging.getLogger(__name__)


def log_folder(folder: Path, *files: Path) -> None:
    """Log the run or the sweep in `folder`, with any further `files`. Called again, it adds only what MLflow lacks."""
    paths = [path.absolute() for path in (folder, *files)]
    with suppress(OSError):  # MLflow may be on another disk, and work.
        write_text(_reminder(paths[0]), json.dumps(list(map(str, paths))))
    _send(*paths)


def log_missed() -> None:
    """Log the folders that earlier commands could not. If there are none, MLflow is not even imported."""
    for reminder in sorted(_reminders().glob("*.json")):
        try:
            paths = [Path(path) for path in json.loads(reminder.read_bytes())]
        except (OSError, ValueError):  # Another command has just sent it.
            continue
        if not _send(*paths):
            return


def _send(folder: Path, *files: Path) -> bool:
    """Returns whether MLflow could be reached."""
    try:
        entries = entries_of(folder, files)
    except Exception as error:  # The user may have moved or edited the folder since.
        log.warning("MLflow does not get %s, which cannot be read (%s).", folder, cause_of(error))
        _forget(folder)
        return True
    experiment = None
    try:
        with open_experiment() as experiment:
            run_id = experiment.log(entries)
    except Exception as error:  # Whatever a server, its database or its artifact store may raise.
        log.warning(
            f"Cannot log to MLflow at {shown_uri()} ({cause_of(error)}). Nothing is lost: `weaktag ui` sends {folder} "
            "once MLflow works."
        )
        return experiment is not None
    if run_id:
        with suppress(OSError, ValueError):  # A sweep has no result.json, and a folder may be read-only.
            note_run(folder, entries[0], run_id)
    _forget(folder)
    other = "" if experiment.name == experiment_name() else f", in {experiment.name}, as the experiment was deleted"
    log.info("Logged to MLflow at %s%s. `weaktag ui` compares the runs.", shown_uri(), other)
    return True


def _forget(folder: Path) -> None:
    with suppress(OSError):
        _reminder(folder).unlink()


def _reminders() -> Path:
    """One folder for each destination, so that a run never goes to a server that it was not meant for."""
    return home() / "unlogged" / _digest(f"{shown_uri()} {experiment_name()}")[:16]


def _reminder(folder: Path) -> Path:
    return _reminders() / f"{_digest(str(folder))[:16]}.json"


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{_own_database()}"


def shown_uri() -> str:
    """Without a user's name and password."""
    return _without_passwords(tracking_uri())


def experiment_name() -> str:
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or "weaktag"


def cause_of(error: BaseException) -> str:
    """One line, from the error at the bottom of MLflow's and its libraries' wrappers."""
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    return _without_passwords((str(error).strip() or type(error).__name__).splitlines()[0])[:200]


@contextmanager
def open_experiment() -> Iterator["Experiment"]:
    """Contact MLflow, and make its database and the experiment if need be."""
    with environment(MLFLOW_SETTINGS):
        with _timeout(CONNECT_SECONDS):
            experiment = Experiment(_client())
        yield experiment


class Experiment:
    """The experiment named `experiment_name()` or, if the user has deleted that, `NAME-2`, `NAME-3` and so on.

    A deleted experiment's name stays taken, and restoring it would bring back all its runs.
    """

    def __init__(self, client: "MlflowClient") -> None:
        self.client = client
        self._ids: list[str] = []
        for number in itertools.count(1):
            found = self._find_or_create(experiment_name() if number == 1 else f"{experiment_name()}-{number}")
            self._ids.append(found.experiment_id)
            if found.lifecycle_stage == "active":
                break
        self.id, self.name, self._artifacts = found.experiment_id, found.name, found.artifact_location.rstrip("/")

    def _find_or_create(self, name: str) -> Any:
        from mlflow.exceptions import MlflowException

        if found := self.client.get_experiment_by_name(name):
            return found
        location = (home() / "artifacts").as_uri() if tracking_uri().startswith("sqlite:") else None
        try:
            # The tag makes MLflow's pages open on runs rather than on traces.
            self.client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"})
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # Or else another process was first.
                raise
        return self.client.get_experiment_by_name(name)

    def share_view(self) -> dict[str, str]:
        """Store a view of the runs' list with F1, as MLflow's Share button does. Returns the query that opens it."""
        from mlflow.exceptions import MlflowException

        try:
            view = json.dumps({"selectedColumns": _COLUMNS, "columnOrder": _COLUMNS})
            self.client.set_experiment_tag(self.id, "mlflow.sharedViewState.weaktag", view)
        except MlflowException:  # A user who may only read a server gets its usual columns.
            return {}
        return {"viewStateShareKey": "weaktag"}

    def latest_to_compare(self) -> list[str]:
        """The finished trials of the newest run if it is a sweep, or else the newest finished runs outside sweeps."""
        runs = self.client.search_runs([self.id], order_by=["start_time DESC"])
        newest = next((run.info.run_id for run in runs if _PARENT not in run.data.tags), None)
        finished = [run for run in runs if run.info.status == "FINISHED"]
        trials = [run for run in finished if run.data.tags.get(_PARENT) == newest]
        chosen = trials or [run for run in finished if _PARENT not in run.data.tags]
        return [run.info.run_id for run in chosen[:_MOST_COMPARED]]

    def log(self, entries: Sequence[RunContent]) -> str | None:
        """Log a run, or a sweep and its trials, and return its id. Only what MLflow lacks is sent.

        A run that the user deleted is not logged again, and gives None.
        """
        first, *trials = entries
        with _timeout(REQUEST_SECONDS), _lock():
            run, *children = (self._find(entry) for entry in entries)
            if run and _deleted(run):
                if all(children):
                    return None
                run = None  # The sweep has gone on, and its new trials need a parent.
            run = self._log_values(first, run, {})
            for trial, child in zip(trials, children, strict=True):
                if not (child and (_deleted(child) or child.info.status == trial.status == "FINISHED")):
                    self._log_values(trial, child, {_PARENT: run.info.run_id})
        # Files go last, so that the scores arrive even if the artifact store is down.
        if run.data.tags.get(_UPLOADED, "") != first.revision:
            with _timeout(UPLOAD_SECONDS):
                self._upload(run.info.run_id, first)
        return run.info.run_id

    def _find(self, entry: RunContent) -> "Run | None":
        """The entry's run. It is a deleted one only if there is no other."""
        from mlflow.entities import ViewType

        found = self.client.search_runs(self._ids, f"tags.`{_IDENTITY}` = '{_digest(entry.identity)}'", ViewType.ALL)
        return min(found, key=_deleted, default=None)

    def _log_values(self, entry: RunContent, run: "Run | None", marks: Mapping[str, str]) -> "Run":
        """MLflow cannot change a parameter, so a sweep that goes on keeps its first values."""
        from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag

        if run is None:
            marks = {**marks, _IDENTITY: _digest(entry.identity), "mlflow.source.name": "weaktag"}
            run = self.client.create_run(self.id, round(1000 * entry.started), marks, entry.title)
        # Always the same timestamp, by which MLflow recognises a point that it already has.
        points = [Metric(safe_name(name), value, run.info.start_time, step) for name, step, value in entry.points]
        params = [Param(name, text) for name, text in _texts(entry.params) if name not in run.data.params]
        tags = [RunTag(name, text) for name, text in _texts(entry.tags)]
        self.client.log_batch(run.info.run_id, points, params, tags, synchronous=True)
        if entry.dataset:
            context = InputTag("mlflow.data.context", "training")
            self.client.log_inputs(run.info.run_id, [DatasetInput(Dataset(**entry.dataset), [context])])
        self.client.set_terminated(run.info.run_id, entry.status, round(1000 * entry.ended))
        return run

    def _upload(self, run_id: str, entry: RunContent) -> None:
        for path in entry.files:
            if path.is_dir():
                self.client.log_artifacts(run_id, str(path), path.name)
            elif path.exists():
                self.client.log_artifact(run_id, str(path))
        if entry.model and entry.model.is_dir():
            self._upload_model(run_id, entry.model)
        self.client.set_tag(run_id, _UPLOADED, entry.revision, synchronous=True)

    def _upload_model(self, run_id: str, tagger: Path) -> None:
        frozen = Description.read(tagger).architecture.layers == 0
        shared = {path: self._share(path) for path in tagger.glob("encoder/*.safetensors") if frozen}
        # From where they are. Given to `save_model`, the weights would first be copied twice.
        for path in sorted(tagger.rglob("*")):
            if path.is_file() and path not in shared:
                place = Path("model", TAGGER_FOLDER, path.parent.relative_to(tagger))
                self.client.log_artifact(run_id, str(path), place.as_posix())
        with tempfile.TemporaryDirectory() as scratch:
            save_model(Path(scratch, "model"), {path.name: uri for path, uri in shared.items()})
            self.client.log_artifacts(run_id, f"{scratch}/model", "model")

    def _share(self, weights: Path) -> str:
        """Keep a file once, by its digest. It belongs to no run, so deleting a run breaks no other run's model."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        with weights.open("rb") as file:
            folder = f"encoders/{hashlib.file_digest(file, 'sha256').hexdigest()}"
        artifacts = get_artifact_repository(self._artifacts, tracking_uri())
        if weights.stat().st_size not in [kept.file_size for kept in artifacts.list_artifacts(folder)]:
            artifacts.log_artifact(str(weights), folder)
        return f"{self._artifacts}/{folder}/{weights.name}"


def safe_name(name: str) -> str:
    """A name that MLflow accepts, and that keeps different names apart: `R&D` becomes `R_x26_D`."""
    escaped = re.sub(r"[^\w.\- /]", lambda found: f"_x{ord(found[0]):x}_", name)
    safe = "/".join(
        part if part.strip(".") and not part.startswith("..") else f"_{part}" for part in escaped.split("/")
    )
    return safe if len(safe) <= 250 else f"{safe[:230]}_{_digest(name)[:16]}"


def _client() -> "MlflowClient":
    from mlflow import MlflowClient

    if tracking_uri().startswith("http"):
        return MlflowClient(tracking_uri())
    # MLflow would try for 100 seconds to open a database, and has no setting for that.
    import_module("mlflow.store.db.utils").MAX_RETRY_COUNT = 1  # type: ignore[attr-defined]
    with _lock():
        if tracking_uri() == f"sqlite:///{_own_database()}":
            _empty_if_half_made(_own_database())
        return MlflowClient(tracking_uri())


def _empty_if_half_made(database: Path) -> None:
    """After a full disk or a kill, MLflow cannot finish the tables that it began.

    It adds its default experiment last, so a database without an experiment is unfinished and holds nothing.
    """
    if not database.exists():
        return
    with closing(sqlite3.connect(database)) as connection:
        has_table = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'experiments'").fetchone()
        if has_table and connection.execute("SELECT 1 FROM experiments").fetchone():
            return
    os.truncate(database, 0)  # Not removed, since MLflow keeps its connection from an earlier try in this process.


def _own_database() -> Path:
    return home() / "mlflow.db"


def _lock() -> FileLock:
    """Processes that create a database together fail, and two that log one folder would each create its run."""
    return FileLock(home() / "mlflow.lock", timeout=3 * REQUEST_SECONDS)


def _timeout(seconds: int) -> AbstractContextManager[None]:
    """For a server and for PostgreSQL. The user's own value for MLflow counts where it is longer."""
    longer = str(max(seconds, int(os.environ.get(_TIMEOUT) or 0)))
    return environment({_TIMEOUT: longer, "PGCONNECT_TIMEOUT": longer})


def _deleted(run: "Run") -> bool:
    return run.info.lifecycle_stage == "deleted"


def _without_passwords(text: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", text)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _texts(values: Mapping[str, object]) -> list[tuple[str, str]]:
    """MLflow takes up to 6,000 characters of valid Unicode."""
    return [(safe_name(name), str(value)[:6000].encode(errors="replace").decode()) for name, value in flat(values)]
