"""Which MLflow runs go to, and the notes under `WEAKTAG_HOME` that name the runs which it does not have yet."""

import hashlib
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from weaktag.home import home


@dataclass
class Entry:
    """What MLflow should hold for one run. A note is an entry as JSON, locked for as long as its command lives."""

    identity: str
    title: str
    status: str = "RUNNING"
    parent: str | None = None
    started: int | None = None
    ended: int | None = None
    params: dict[str, Any] = field(default_factory=dict)
    tags: dict[str, Any] = field(default_factory=dict)
    points: list[tuple[str, int, float]] = field(default_factory=list)
    """Metrics as (name, step, value)."""
    files: list[str] = field(default_factory=list)
    model: str | None = None
    folder: str | None = None
    result: dict[str, Any] | None = None

    def write(self, note: Path) -> None:
        note.with_suffix(".partial").write_text(json.dumps(asdict(self), default=str), encoding="utf-8")
        note.with_suffix(".partial").replace(note)


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home() / 'mlflow.db'}"


def shown_uri() -> str:
    """Without a user's name and password."""
    return re.sub(r"(?<=://)[^/]*@", "", tracking_uri())


def experiment_name() -> str:
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or "weaktag"


def notes_folder() -> Path:
    return home() / "journals" / hashlib.sha256(f"{shown_uri()} {experiment_name()}".encode()).hexdigest()[:16]


def notes() -> list[Path]:
    """Oldest first. The 1 is the format of a note. A folder is the journal that an earlier weaktag kept instead."""
    return sorted(path for path in notes_folder().glob("*") if path.name.endswith(".1.json") or path.is_dir())


@contextmanager
def locked(note: Path, seconds: float = 0) -> Iterator[None]:
    """Raises `filelock.Timeout` if a living command has the note for that long."""
    with FileLock(note.with_suffix(".lock"), timeout=seconds):
        try:
            yield
        finally:
            if not note.exists():
                note.with_suffix(".lock").unlink(missing_ok=True)


def milliseconds() -> int:
    return time.time_ns() // 1_000_000
