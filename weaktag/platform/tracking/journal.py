"""What is to be logged, written to disk first, so that it outlives an outage of MLflow and a killed process."""

import json
import logging
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FORMAT = 1
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Journal:
    """A folder with lines of JSON, the files that they name, and how far they have been sent."""

    folder: Path

    def append(self, run: str, action: str, *, attach: Path | None = None, **details: Any) -> None:
        """Any process of this machine may append. A full disk costs the entry, not the training."""
        try:
            if attach:
                details["attached"] = self._keep(attach)
            entry = {"format": FORMAT, "run": run, "action": action, "time": int(time.time() * 1000), **details}
            with (self.folder / "entries.jsonl").open("ab", buffering=0) as file:
                # The first line break ends whatever a killed writer left unfinished.
                file.write(f"\n{json.dumps(entry)}\n".encode())
        except OSError as error:
            log.warning("Could not note %s for MLflow in %s: %s.", action, self.folder, error.strerror or error)

    def read(self, start: int = 0) -> Iterator[tuple[dict[str, Any], int]]:
        """The whole entries from a position on, each with the position after it."""
        path = self.folder / "entries.jsonl"
        if not path.exists():
            return
        with path.open("rb") as file:
            file.seek(start)
            while (line := file.readline()).endswith(b"\n"):
                try:
                    entry = json.loads(line)
                except ValueError:
                    continue
                yield entry, file.tell()

    def open_runs(self) -> list[str]:
        last = {entry["run"]: entry["action"] for entry, _ in self.read() if entry["action"] in ("start", "end")}
        return [run for run, action in last.items() if action == "start"]

    def end_open_runs(self) -> None:
        """Once nobody will append any more, a run that has not ended was killed."""
        for run in self.open_runs():
            self.append(run, "end", status="KILLED")

    def sent(self, lane: str) -> int:
        path = self.folder / f"{lane}.sent"
        return int(path.read_text() or 0) if path.exists() else 0

    def mark_sent(self, lane: str, position: int) -> None:
        (self.folder / "partial").write_text(str(position))
        (self.folder / "partial").replace(self.folder / f"{lane}.sent")

    def _keep(self, source: Path) -> str:
        kept = self.folder / uuid.uuid4().hex / source.name
        kept.parent.mkdir()
        if source.is_dir():
            shutil.copytree(source, kept, copy_function=_link_or_copy)
        else:
            shutil.copy(source, kept)
        return str(kept.relative_to(self.folder))


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:  # Another disk.
        shutil.copy(source, destination)
