"""Reading, rounds, Finish and the files, in threads of their own, so that no answer waits for any of them."""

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
_STARTING = {"activity": "preparing", "share": 0.0, "minutes": None}

Job = Literal["read", "score", "round", "finish"]


class Background(AbstractContextManager["Background"]):
    """Use it as a context manager. On leaving, the files have every answer."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.failure: Exception | None = None
        """A mistake in the input or the settings, which ends the review."""
        self._closing, self._finish_asked, self._starting = threading.Event(), threading.Event(), threading.Lock()
        self._job: Job | None = None if session.data else "read"
        self._progress: Mapping[str, Any] = _STARTING
        self._errors: dict[str, str] = {}
        self._failed_at: int | None = None
        self._learner: LearnerProcess | None = None
        self._training = threading.Thread(target=self._train, name="training", daemon=True)
        self._writing = threading.Thread(target=self._write, name="writing", daemon=True)

    def __enter__(self) -> "Background":
        self._training.start()
        self._writing.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._starting:
            self._closing.set()
        self._writing.join()
        if self._learner:  # Until then the thread only reads, and is left to end with the program.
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
        if self._finish_asked.is_set() and self._job != "finish":
            return {"job": "finish", **_STARTING, "errors": dict(self._errors)}
        return {"job": self._job, **self._progress, "errors": dict(self._errors)}

    def _start(self) -> None:
        session = self._session
        if session.data is None:
            session.read()
        with self._starting:
            if self._closing.is_set():
                raise Cancelled
            setup = session.text.corpus, session.options.case, session.recipe, session.options.reading.splitter
            session.learner = self._learner = LearnerProcess(*setup)
        self._job = None
        if session.recipe.settings:  # Without any, a failure is no mistake of the user's, and the page offers a retry.
            self._learner.prepare()

    def _train(self) -> None:
        session, lines, quiet_since = self._session, 0, 0.0
        try:
            self._start()
        except Cancelled:
            return
        except Exception as error:
            self.failure = error
            return
        while not self._closing.wait(_TICK_SECONDS):
            if lines != session.log.lines:
                lines, quiet_since = session.log.lines, time.monotonic()
            least = 1 if time.monotonic() - quiet_since > PAUSE_SECONDS else ANSWERS_IN_A_ROUND
            if self._finish_asked.is_set():
                self._run("finish")
            elif session.needs_score and "score" not in self._errors:
                self._run("score")
            elif self._failed_at != lines and session.can_train and (not session.model or session.unlearnt >= least):
                self._run("round")
                self._failed_at = lines if "round" in self._errors else None

    def _run(self, job: Job) -> None:
        session = self._session
        self._errors.pop(job, None)
        self._job = job
        try:
            {"round": session.retrain, "score": session.score, "finish": session.finish}[job](self._advance)
            if job == "finish":
                log.info("The tagger is in %s.", session.folder.path)
        except Cancelled:
            pass
        except Exception as error:  # Whatever it is, the page has to show it, and answers can still be saved.
            self._report(job, error)
        finally:
            if job == "finish":
                self._finish_asked.clear()
            self._job, self._progress = None, _STARTING

    def _write(self) -> None:
        written, last = None, False
        while not last:
            last = self._closing.wait(10 * _TICK_SECONDS if "files" in self._errors else _TICK_SECONDS)
            if written != (state := (self._session.log.lines, self._session.data)):
                try:
                    self._session.write_files()
                    written = state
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
