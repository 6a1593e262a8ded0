"""Logging a run or a sweep to MLflow, for which training never waits and with which it never fails.

The folder on disk is the record. A process of its own reads it and talks to MLflow: importing MLflow and creating its
database take seconds, and in a thread they would race with the imports of torch and Ray.
"""

import json
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal

from weaktag.home import home
from weaktag.platform.tracking.journal import Journal
from weaktag.platform.tracking.pending import Entry, locked, milliseconds, notes, notes_folder, shown_uri

if TYPE_CHECKING:
    from weaktag.platform.tracking.courier import Courier

log = logging.getLogger(__name__)


@dataclass
class Log:
    update: Callable[[], None] = lambda: None
    """Have MLflow brought up to date with the folder, in the background. It never blocks or raises."""
    result: dict[str, Any] | None = None
    """Set this to log a result that has no folder."""


@contextmanager
def tracked(
    folder: Path | None,
    identity: str,
    title: str,
    files: Iterable[Path] = (),
    params: Mapping[str, Any] | None = None,
    tags: Mapping[str, Any] | None = None,
) -> Iterator[Log]:
    """Mark a run RUNNING, and on leaving log its folder and end it as FINISHED, FAILED or, after Ctrl-C, KILLED.

    The same `identity` continues the same run. A sweep's is the `id` in its `sweep.json`, which must exist by now.
    `files`, `params` and `tags` are logged beside what the folder holds.
    """
    entry = Entry(identity, title, started=milliseconds(), params=dict(params or {}), tags=dict(tags or {}))
    entry.files = [str(path.absolute()) for path in files]
    # A run's folder may hold an older run until this one has finished.
    entry.folder = str(folder.absolute()) if folder and (folder / "sweep.json").exists() else None
    note, handle = notes_folder() / f"{time.time_ns()}-{os.getpid()}.1.json", Log()
    if find_spec("mlflow") is None:
        log.warning("MLflow is not installed, so this run is not logged to it.")
        yield handle
        return
    noted = False
    with ExitStack() as stack:
        with _warning_of_disk():
            stack.enter_context(locked(note))
            _write(note, entry)
            handle.update = stack.enter_context(_uploader(note))
        try:
            yield handle
            entry.status, entry.result = "FINISHED", handle.result
        except BaseException as error:
            entry.status = "FAILED" if isinstance(error, Exception) else "KILLED"
            raise
        finally:
            with _warning_of_disk():
                if entry.status == "FINISHED" and folder and not entry.folder:
                    # In the note, so that the scores outlive a folder that is replaced during an outage.
                    entry.result = json.loads((folder / "result.json").read_bytes())
                    entry.folder = str(folder.absolute())
                entry.ended = milliseconds()
                _write(note, entry)
                noted = True
    if noted and not note.exists():
        log.info("Logged to MLflow at %s. `weaktag ui` compares the runs.", shown_uri())


def send_pending() -> None:
    """Log what earlier commands could not, and mark the runs of killed ones. It costs nothing if there are none."""
    if notes() and find_spec("mlflow"):
        with _uploader(None):
            pass


@contextmanager
def _uploader(note: Path | None) -> Iterator[Callable[[], None]]:
    """A dot asks the process to log again, and `!` or the end of its input to finish. It prints only warnings."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "weaktag.platform.tracking.uploader", str(note or "")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONIOENCODING": "utf-8:replace"},
        encoding="utf-8",
        start_new_session=True,  # It has to outlive Ctrl-C, to mark the run.
    )
    requests, warnings = process.stdin, process.stdout
    assert requests and warnings
    os.set_blocking(requests.fileno(), False)

    def update(request: bytes = b".") -> None:
        with suppress(OSError, ValueError):
            os.write(requests.fileno(), request)

    def relay() -> None:
        with warnings:
            for line in warnings:
                log.warning("%s", line.rstrip())

    (relaying := threading.Thread(target=relay, daemon=True)).start()
    try:
        yield update
    finally:
        update(b"!")  # Closing is not enough while a forked process holds the pipe too.
        requests.close()
        try:
            relaying.join(15)
            if relaying.is_alive():
                log.info("Waiting for MLflow. After Ctrl-C, the next weaktag train, sweep or ui sends the rest.")
            if process.wait():
                log.warning("Logging to MLflow broke off. The next weaktag train, sweep or ui tries again.")
            relaying.join()
        finally:
            process.kill()


def _write(note: Path, entry: Entry) -> None:
    note.with_suffix(".partial").write_text(json.dumps(asdict(entry), default=str), encoding="utf-8")
    note.with_suffix(".partial").replace(note)


@contextmanager
def _warning_of_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        log.warning("MLflow will lack some or all of this run: %s.", error)


Status = Literal["FINISHED", "FAILED", "KILLED"]


@dataclass(frozen=True)
class TrackedRun:
    """A run in MLflow. It can be pickled and used in a sweep's trials, which then need not import MLflow.

    As a context manager it ends the run: FINISHED, FAILED after an exception, or KILLED after Ctrl-C.
    Nested mappings are flattened (`{"dev": {"f1": 1}}` is `dev/f1`), and names are made safe for MLflow.
    """

    journal: Journal | None
    identity: str

    def child(self, identity: str, name: str) -> "TrackedRun":
        """Start or resume a run under this one. `identity` need only be unique among its children."""
        child = TrackedRun(self.journal, f"{self.identity}/{identity}")
        child._note("start", name=name, parent=self.identity)
        return child

    def params(self, values: Mapping[str, Any]) -> None:
        """MLflow cannot change a parameter, so a resumed run keeps its first value."""
        self._note("params", values={name: str(value) for name, value in _flat(values)})

    def tags(self, values: Mapping[str, Any]) -> None:
        self._note("tags", values={name: str(value) for name, value in _flat(values)})

    def metrics(self, values: Mapping[str, Any], step: int = 0) -> None:
        """Values that are not numbers are left out. A point that a resumed run already has is not added again."""
        numbers = [(name, value) for name, value in _flat(values) if hasattr(value, "__float__")]
        self._note("metrics", points=[(name, step, float(value)) for name, value in numbers])

    def curve(self, name: str, points: Iterable[tuple[int, float]]) -> None:
        """One metric at many steps, such as a fit's `curve`."""
        self._note("metrics", points=[(name, int(step), float(value)) for step, value in points])

    def artifact(self, path: Path) -> None:
        """A file or a folder, under its own name. It may be moved or deleted as soon as this returns."""
        self._note("artifact", attach=path)

    def model(self, folder: Path) -> None:
        """A saved tagger, such as `RUN/model`, as the `mlflow.pyfunc` model `runs:/RUN_ID/model`."""
        self._note("model", attach=folder)

    def end(self, status: Status = "FINISHED") -> None:
        """A run that is never ended is marked KILLED when its tracker closes, or by the next one after a crash."""
        self._note("end", status=status)

    def __enter__(self) -> "TrackedRun":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.end("FINISHED" if error is None else "FAILED" if isinstance(error, Exception) else "KILLED")

    def _note(self, action: str, **details: Any) -> None:
        if self.journal:
            self.journal.append(self.identity, action, **details)


class Tracker:
    """Get one from `open_tracker`, in the driver only."""

    def __init__(self, courier: "Courier | None" = None) -> None:
        self.uri = courier.destination.shown if courier else None
        """Where runs go, or None if they go nowhere, as when MLflow is not installed."""
        self.delivered = False
        """Once the tracker is closed: whether MLflow has everything. If not, a warning has said so."""
        self._courier = courier

    def run(self, identity: str, name: str) -> TrackedRun:
        """Start a run, or resume the one with the same `identity`: a digest of its settings and its folder, say."""
        run = TrackedRun(self._courier.journal if self._courier else None, identity)
        run._note("start", name=name, parent=None)
        return run

    def run_id(self, run: TrackedRun) -> str | None:
        """MLflow's id for a run, once it has got there: ask after the tracker has closed."""
        return self._courier.destination.run_ids.get(run.identity) if self._courier else None


@contextmanager
def open_tracker() -> Iterator[Tracker]:
    """Log to `MLFLOW_TRACKING_URI`, or to a database under `WEAKTAG_HOME`, along with what earlier commands left."""
    courier = _start_courier()
    tracker = Tracker(courier)
    try:
        yield tracker
    finally:
        tracker.delivered = courier.close() if courier else False


def _start_courier() -> "Courier | None":
    if find_spec("mlflow") is None:
        log.warning("MLflow is not installed, so this run is not logged to it.")
        return None
    from weaktag.platform.tracking.courier import Courier
    from weaktag.platform.tracking.courier_client import Destination

    try:
        return Courier(Destination())
    except OSError as error:
        log.warning("This run is not logged to MLflow: cannot write to %s (%s).", home(), error.strerror or error)
        return None


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}/")
        else:
            yield f"{prefix}{name}", value
