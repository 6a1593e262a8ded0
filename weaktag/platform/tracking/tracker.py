"""Telling MLflow of finished folders. A folder is the record, so nothing that goes wrong here fails a command.

Until MLflow has all of a folder, a small file under `WEAKTAG_HOME/unlogged` holds its path.
"""

import hashlib
import json
import logging
from contextlib import suppress
from pathlib import Path

from weaktag.home import home
from weaktag.outputs import write_text
from weaktag.platform.tracking.entries import entries_of
from weaktag.platform.tracking.experiment import cause_of, experiment_name, open_experiment, shown_uri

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
            experiment.log(entries)
    except Exception as error:  # Whatever a server, its database or its artifact store may raise.
        log.warning(
            f"Cannot log to MLflow at {shown_uri()} ({cause_of(error)}). Nothing is lost: `weaktag ui` sends {folder} "
            "once MLflow works."
        )
        return experiment is not None
    _forget(folder)
    other = "" if experiment.name == experiment_name() else f", in {experiment.name}, as the experiment was deleted"
    log.info("Logged to MLflow at %s%s. `weaktag ui` compares the runs.", shown_uri(), other)
    return True


def _forget(folder: Path) -> None:
    with suppress(OSError):
        _reminder(folder).unlink()


def _reminders() -> Path:
    """One folder for each destination, so that a run never goes to a server that it was not meant for."""
    return home() / "unlogged" / _short_digest(f"{shown_uri()} {experiment_name()}")


def _reminder(folder: Path) -> Path:
    return _reminders() / f"{_short_digest(str(folder))}.json"


def _short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
