"""The process that logs to MLflow: what earlier commands left, and the note that is its argument until that ends."""

import logging
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path

from filelock import Timeout

from weaktag.platform.tracking.entries import entries_of
from weaktag.platform.tracking.mlflow_client import TIMEOUT, Destination
from weaktag.platform.tracking.pending import Entry, locked, notes, notes_folder, shown_uri

_POLL_SECONDS, _RETRY_SECONDS, _UPLOAD_SECONDS = 2, 10, 1800
log = logging.getLogger("weaktag.uploader")


def send(destination: Destination, own: Path | None, logged: set[str]) -> None:
    """Log and delete the notes of commands that have ended, and log what is new in `own`."""
    with ExitStack() as stack:
        ended = {}
        for note in notes():
            with suppress(Timeout, FileNotFoundError):  # A command has it, or has just sent it.
                stack.enter_context(locked(note))
                ended[note] = entries_of(note, True, logged if note == own else set())
        running = entries_of(own, False, logged) if own and own not in ended and own.exists() else []
        # Files go last, so that an artifact store that is down leaves no run RUNNING.
        for entries in (*ended.values(), running):
            _send_each(destination.log, entries)
        # A server answers an upload only when it has passed the whole file on to its own store.
        stack.callback(os.environ.__setitem__, TIMEOUT, os.environ[TIMEOUT])
        os.environ[TIMEOUT] = str(max(_UPLOAD_SECONDS, int(os.environ[TIMEOUT])))
        for note, entries in ended.items():
            _send_each(destination.upload, [entry for entry in entries if entry.files or entry.model])
            shutil.rmtree(note) if note.is_dir() else note.unlink()


def main(own: Path | None) -> None:
    destination, logged, last, failing = Destination(), set[str](), False, False
    while not last:
        with suppress(Timeout), locked(own, _RETRY_SECONDS if failing else _POLL_SECONDS) if own else nullcontext():
            last = True
        try:
            send(destination, own, logged)
            failing = False
        except Exception as error:  # Whatever a server, its database or its artifact store may raise.
            logged.clear()
            trouble = f"Cannot log to MLflow at {shown_uri()} just now ({_cause(error)})."
            if last:
                log.warning(f"{trouble} The rest is in {notes_folder()}: the next weaktag train, sweep or ui sends it.")
            elif not failing:
                log.warning(f"{trouble} Training goes on, and its results will follow.")
            failing = True


def _send_each(call: Callable[[Entry], None], entries: list[Entry]) -> None:
    for entry in entries:
        try:
            call(entry)
        except Exception as error:
            if getattr(error, "error_code", None) != "INVALID_PARAMETER_VALUE":
                raise
            log.warning("MLflow refused a part of %s: %s", entry.title, _cause(error))


def _cause(error: BaseException) -> str:
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]


if __name__ == "__main__":
    logging.getLogger("weaktag").addHandler(logging.StreamHandler(sys.stdout))
    main(Path(sys.argv[1]) if sys.argv[1] else None)
