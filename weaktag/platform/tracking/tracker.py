"""Logging a run or a sweep to MLflow, for which training never waits and with which it never fails."""

import json
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from weaktag.platform.tracking.pending import Entry, locked, milliseconds, notes, notes_folder, shown_uri

log = logging.getLogger(__name__)


@contextmanager
def tracked(folder: Path | None, identity: str, title: str, **others: Any) -> Iterator[Entry]:
    """Mark a run RUNNING, and on leaving log its folder and end it as FINISHED, FAILED or, after Ctrl-C, KILLED.

    The same `identity` continues the same run. A sweep's is the `id` in its `sweep.json`, which must exist by now.
    `others` are more fields of the entry. Without a folder, set the entry's `result`.
    """
    entry = Entry(identity, title, started=milliseconds(), **others)
    # A run's folder may hold an older run until this one has finished.
    entry.folder = str(folder.absolute()) if folder and (folder / "sweep.json").exists() else None
    note = notes_folder() / f"{time.time_ns()}-{os.getpid()}.1.json"
    if find_spec("mlflow") is None:
        log.warning("MLflow is not installed, so this run is not logged to it.")
        yield entry
        return
    with ExitStack() as uploading, ExitStack() as locking:
        with _warning_of_disk():
            locking.enter_context(locked(note))
            entry.write(note)
            uploading.enter_context(_uploader(note))
        try:
            yield entry
            entry.status = "FINISHED"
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
                entry.write(note)


def send_pending() -> None:
    """Log what earlier commands could not, and mark the runs of killed ones. It costs nothing if there are none."""
    if notes() and find_spec("mlflow"):
        with _uploader(None):
            pass


@contextmanager
def _uploader(note: Path | None) -> Iterator[None]:
    """A process, since importing MLflow takes seconds, and in a thread would race with the imports of torch and Ray."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "weaktag.platform.tracking.uploader", str(note or "")],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONIOENCODING": "utf-8:replace"},
        encoding="utf-8",
        start_new_session=True,  # It has to outlive Ctrl-C, to mark the run.
    )

    def relay() -> None:
        with process:
            for line in process.stdout or ():
                log.warning("%s", line.rstrip())

    (relaying := threading.Thread(target=relay, daemon=True)).start()
    try:
        yield
    finally:
        try:
            relaying.join(15)
            if relaying.is_alive():
                log.info("Waiting for MLflow. After Ctrl-C, the next weaktag train, sweep or ui sends the rest.")
            relaying.join()
        finally:
            process.kill()
        if process.returncode:
            log.warning("Logging to MLflow broke off. The next weaktag train, sweep or ui tries again.")
    if note and not note.exists():
        log.info("Logged to MLflow at %s. `weaktag ui` compares the runs.", shown_uri())


@contextmanager
def _warning_of_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        log.warning("MLflow will lack some or all of this run: %s.", error)
