"""Logging runs to MLflow.

    with open_tracker() as tracker, tracker.run(identity, "cupul on wikigold") as run:
        run.params({"tau": 0.5})
        run.metrics({"dev/f1": 0.61}, step=3)
        run.model(folder / "model")

No call waits for MLflow or fails with it: each is a line in a journal on disk, which a thread of the tracker sends.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal

from weaktag.errors import WeaktagError
from weaktag.home import home
from weaktag.platform.tracking.journal import Journal

if TYPE_CHECKING:
    from weaktag.platform.tracking.courier import Courier

log = logging.getLogger(__name__)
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


def serve_ui(port: int = 5000, *, browser: bool = True) -> None:
    """`weaktag ui`: say where the comparison of runs is, and serve it on loopback until Ctrl-C."""
    if find_spec("mlflow") is None:
        raise WeaktagError("MLflow is not installed, so there is nothing to show. Install mlflow.")
    from weaktag.platform.tracking.mlflow_ui import serve

    with open_tracker():  # Sends what is waiting, and closes the runs of killed commands.
        pass
    serve(port, browser)


def _start_courier() -> "Courier | None":
    if find_spec("mlflow") is None:
        log.warning("MLflow is not installed, so this run is not logged to it.")
        return None
    from weaktag.platform.tracking.courier import Courier
    from weaktag.platform.tracking.mlflow_client import Destination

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
