"""The thread that carries journals to MLflow: this command's, and those that earlier commands could not deliver."""

import logging
import shutil
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from weaktag.home import home
from weaktag.platform.tracking.courier_client import Destination, Rejected
from weaktag.platform.tracking.journal import FORMAT, Journal

_PAUSE_SECONDS = 1.0
_RETRY_SECONDS = 5.0
# Files go separately, so that an artifact store that is down leaves no run RUNNING. With each lane: how long a
# closing command waits for one of its entries.
_LANES = {"records": 30.0, "files": 900.0}
log = logging.getLogger(__name__)


class Courier:
    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        shelf = home() / "journals" / destination.digest
        self.journal = Journal(shelf / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}")
        # A journal is locked while its command lives. The lock comes first, or another might adopt the new folder.
        self._held = {journal: lock for journal in (*_journals(shelf), self.journal) if (lock := _locked(journal))}
        self.journal.folder.mkdir()
        for journal in list(self._held)[:-1]:
            if not journal.folder.exists() or any(entry["format"] > FORMAT for entry, _ in journal.read()):
                self._held.pop(journal).release()  # Delivered meanwhile, or left for the newer weaktag that wrote it.
            else:
                journal.end_open_runs()
        self._closing = threading.Event()
        self._deadline = 0.0
        self._trouble: Exception | None = None
        self._delivered = False
        self._thread = threading.Thread(target=self._carry, name="mlflow", daemon=True)
        self._thread.start()

    def close(self) -> bool:
        """Try once more, and say whether everything has arrived."""
        self.journal.end_open_runs()
        self._deadline = max(self._deadline, time.monotonic() + _LANES["records"])
        self._closing.set()
        while self._thread.is_alive() and time.monotonic() < self._deadline:
            self._thread.join(0.2)
        if not self._delivered:
            log.warning(
                "MLflow at %s does not have everything yet (%s). The rest is kept in %s, and the next weaktag "
                "train, sweep or ui sends it.",
                self.destination.shown,
                self._cause(),
                self.journal.folder.parent,
            )
        return self._delivered

    def _carry(self) -> None:
        last = False
        while not last:
            last = self._closing.is_set()
            try:
                for lane in _LANES:
                    for journal in self._held:
                        self._send(journal, lane)
            except Exception as error:  # Whatever a server, its database or its artifact store may raise.
                known, self._trouble = self._trouble, error
                if not known and not self._closing.is_set():
                    log.warning(
                        "Cannot log to MLflow at %s just now (%s). Training goes on, and its results will follow.",
                        self.destination.shown,
                        self._cause(),
                    )
            else:
                self._trouble = None
            self._closing.wait(_RETRY_SECONDS if self._trouble else _PAUSE_SECONDS)
        if not self._trouble and any(journal.open_runs() for journal in self._held):
            self._trouble = OSError("the end of a run could not be written down")
        for journal, lock in self._held.items():
            if not self._trouble:
                shutil.rmtree(journal.folder, ignore_errors=True)
                with suppress(OSError):
                    Path(lock.lock_file).unlink()
            lock.release()
        self._delivered = not self._trouble

    def _send(self, journal: Journal, lane: str) -> None:
        for entry, position in journal.read(journal.sent(lane)):
            if ("attached" in entry) != (lane == "files"):
                continue
            self._deadline = time.monotonic() + _LANES[lane]
            try:
                self.destination.send(entry, journal.folder)
            except Rejected as error:
                log.warning("MLflow refused a run's %s: %s", entry["action"], error)
            journal.mark_sent(lane, position)
        self._deadline = time.monotonic() + _LANES["records"]

    def _cause(self) -> str:
        error: BaseException | None = self._trouble
        while error and (earlier := error.__cause__ or error.__context__):
            error = earlier
        return (str(error).strip() or type(error).__name__).splitlines()[0][:200] if error else "it does not answer"


def _journals(shelf: Path) -> list[Journal]:
    shelf.mkdir(parents=True, exist_ok=True)
    return [Journal(folder) for folder in sorted(shelf.iterdir()) if folder.is_dir()]


def _locked(journal: Journal) -> FileLock | None:
    lock = FileLock(journal.folder.with_suffix(".lock"), blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        return None
    return lock
