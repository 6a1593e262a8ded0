"""The process that logs to MLflow: what earlier commands left, and then the note that is its argument."""

import logging
import os
import select
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import Timeout

from weaktag.platform.tracking.metrics import entries_of
from weaktag.platform.tracking.mlflow_client import Destination
from weaktag.platform.tracking.pending import Entry, locked, notes, notes_folder, shown_uri

_RETRY_SECONDS = 5
_TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
_UPLOAD_SECONDS = 1800
log = logging.getLogger("weaktag.uploader")


def send(destination: Destination, own: Path | None, last: bool, logged: set[str]) -> None:
    with ExitStack() as stack:
        work = {}
        for note in notes():
            with suppress(Timeout, FileNotFoundError):  # Another command has it, or has just sent it.
                if note != own:
                    stack.enter_context(locked(note))
                work[note] = entries_of(note, last or note != own, logged if note == own else set())
        # Files go last, so that an artifact store that is down leaves no run RUNNING.
        for entries in work.values():
            for entry in entries:
                _unless_refused(destination.log, entry)
        # A server answers an upload only when it has passed the whole file on to its own store.
        stack.callback(os.environ.__setitem__, _TIMEOUT, os.environ[_TIMEOUT])
        os.environ[_TIMEOUT] = str(max(_UPLOAD_SECONDS, int(os.environ[_TIMEOUT])))
        for note, entries in work.items():
            if note != own or last:
                for entry in entries:
                    if entry.files or entry.model:
                        _unless_refused(destination.upload, entry)
                shutil.rmtree(note) if note.is_dir() else note.unlink()


def main(own: Path | None) -> None:
    destination, logged, last, failing = Destination(), set[str](), own is None, False
    while True:
        try:
            send(destination, own, last, logged)
            failing = False
        except Exception as error:  # Whatever a server, its database or its artifact store may raise.
            logged.clear()
            if last:
                log.warning(
                    f"MLflow at {shown_uri()} does not have everything yet ({_cause(error)}). The rest is noted in "
                    f"{notes_folder()}, and the next weaktag train, sweep or ui sends it."
                )
            elif not failing:
                log.warning(
                    f"Cannot log to MLflow at {shown_uri()} just now ({_cause(error)}). "
                    "Training goes on, and its results will follow."
                )
            failing = True
        if last:
            return
        if select.select([sys.stdin], [], [], _RETRY_SECONDS if failing else None)[0]:
            last = not os.read(sys.stdin.fileno(), 1 << 16).endswith(b".")


def _unless_refused(call: Callable[[Entry], None], entry: Entry) -> None:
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
