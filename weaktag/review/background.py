"""The threads that start rounds and Finish and write the files, so that no answer waits for any of that."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Literal

from weaktag.errors import WeaktagError
from weaktag.review.process import Cancelled, LearnerProcess
from weaktag.review.session import Session

log = logging.getLogger(__name__)

ANSWERS_IN_A_ROUND = 5
PAUSE_SECONDS = 15
"""After this long without an answer, fewer are enough for a round."""
_TICK_SECONDS = 0.2

_STARTING = {"activity": "loading", "share": 0.0, "minutes": None}

Job = Literal["round", "finish"]


class Background(AbstractContextManager["Background"]):
    """Use it as a context manager. On leaving, the files have every answer."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._closing, self._finish_asked = threading.Event(), threading.Event()
        self._job: Job | None = None
        self._progress: Mapping[str, Any] = _STARTING
        self._errors: dict[str, str] = {}
        self._failed_at: int | None = None
        self._learner = LearnerProcess(session.text, session.recipe, session.data.options.reading.splitter)
        self._training = threading.Thread(target=self._train, name="training", daemon=True)
        self._writing = threading.Thread(target=self._write, name="writing", daemon=True)

    def __enter__(self) -> "Background":
        self._session.learner = self._learner
        try:
            if self._session.recipe.settings:  # Without any, the page need not wait for the encoder.
                self._learner.check()
        except BaseException:
            self._learner.close()
            raise
        self._training.start()
        self._writing.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._writing.join()
        self._learner.close()
        self._training.join()

    def finish(self) -> None:
        """Train the full tagger next. A round that is under way gives way to it."""
        self._errors.pop("finish", None)
        self._finish_asked.set()

    def retry(self) -> None:
        """After a failed round, do not wait for another answer."""
        self._errors.pop("round", None)
        self._failed_at = None

    def status(self) -> dict[str, Any]:
        job = "finish" if self._finish_asked.is_set() else self._job
        return {"job": job, **self._progress, "errors": dict(self._errors)}

    def _train(self) -> None:
        session, lines, quiet_since = self._session, 0, 0.0
        while not self._closing.wait(_TICK_SECONDS):
            if lines != session.log.lines:
                lines, quiet_since = session.log.lines, time.monotonic()
            least = 1 if time.monotonic() - quiet_since > PAUSE_SECONDS else ANSWERS_IN_A_ROUND
            if self._finish_asked.is_set():
                self._run("finish")
                self._finish_asked.clear()
            elif self._failed_at != lines and (session.model is None or session.unlearnt >= least):
                self._run("round")
                self._failed_at = lines if "round" in self._errors else None

    def _run(self, job: Job) -> None:
        self._errors.pop(job, None)
        self._job = job
        try:
            if job == "round":
                self._session.retrain(self._advance)
            else:
                self._session.finish(self._advance)
                log.info("The tagger is in %s.", self._session.folder.path)
        except Cancelled:
            pass
        except Exception as error:  # Whatever it is, the page has to show it, and answers can still be saved.
            self._report(job, error)
        finally:
            self._job, self._progress = None, _STARTING

    def _write(self) -> None:
        written, last = None, False
        while not last:
            last = self._closing.wait(10 * _TICK_SECONDS if "files" in self._errors else _TICK_SECONDS)
            if written != (lines := self._session.log.lines):
                try:
                    self._session.write_files()
                    written = lines
                    self._errors.pop("files", None)
                except Exception as error:
                    self._report("files", error)

    def _report(self, what: str, error: Exception) -> None:
        message = str(error) if isinstance(error, WeaktagError) else f"{type(error).__name__}: {error}"
        if self._errors.get(what) != message:
            log.warning("%s", message, exc_info=not isinstance(error, WeaktagError))
        self._errors[what] = message

    def _advance(self, changes: Mapping[str, Any]) -> None:
        if self._job == "round" and self._finish_asked.is_set():
            raise Cancelled
        self._progress = {**self._progress, **changes}
