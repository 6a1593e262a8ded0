"""The threads that retrain, finish and write the files, so that no answer waits for any of that."""

import gc
import logging
import sys
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal

from weaktag.errors import WeaktagError
from weaktag.models.training.fit import Event, Fit, FitResult, Progress
from weaktag.platform.work import Observer
from weaktag.review.session import Session

log = logging.getLogger(__name__)

ANSWERS_IN_A_ROUND = 5
PAUSE_SECONDS = 15
"""After this long without an answer, fewer are enough for a round."""
_POLL_SECONDS = 0.2
_SWITCH_SECONDS = 0.0005
"""A request passes between threads many times, and each time would wait Python's usual 5 ms for a busy round."""

Job = Literal["round", "finish"]


class _Cancelled(BaseException):
    """Ends a job from inside its fit. Like Ctrl-C it is no failure, and finished fits stay in the store."""


class Background(Observer, AbstractContextManager["Background"]):
    """Use it as a context manager. On leaving, the files have every answer."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._closing, self._finish_asked = threading.Event(), threading.Event()
        self._job: Job | None = None
        self._activity, self._share = "loading", 0.0
        self._fits: dict[str, float] = {}
        self._errors: dict[str, str] = {}
        self._failed_at: int | None = None
        self._minutes: int | None = None
        self._usual_switch = sys.getswitchinterval()
        self._training = threading.Thread(target=self._train, name="training", daemon=True)
        self._writing = threading.Thread(target=self._write, name="writing", daemon=True)

    def __enter__(self) -> "Background":
        sys.setswitchinterval(_SWITCH_SECONDS)
        self._training.start()
        self._writing.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        sys.setswitchinterval(self._usual_switch)
        gc.unfreeze()
        self._writing.join()
        self._training.join(2)
        if self._training.is_alive():
            log.info("Your answers are saved. Waiting for the training to stop.")
            self._training.join()

    def finish(self) -> None:
        """Train the full tagger next. A round that is under way gives way to it."""
        self._errors.pop("finish", None)
        self._minutes = None
        self._finish_asked.set()

    def retry(self) -> None:
        """After a failed round, do not wait for another answer."""
        self._errors.pop("round", None)
        self._failed_at = None

    def status(self) -> dict[str, Any]:
        job = "finish" if self._finish_asked.is_set() else self._job
        progress = {"activity": self._activity, "share": self._share, "minutes": self._minutes}
        return {"job": job, **progress, "errors": dict(self._errors)}

    def _forecast(self, minutes: int) -> None:
        self._minutes = minutes
        log.info("The tagger takes roughly %d minutes here, less what the store already has.", minutes)

    def _train(self) -> None:
        session, lines, quiet_since = self._session, 0, 0.0
        while not self._closing.wait(_POLL_SECONDS):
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
        self._job, self._activity, self._share = job, "loading", 0.0
        try:
            if job == "round":
                self._session.retrain(self)
                if not gc.get_freeze_count():
                    gc.freeze()  # A collection that goes through all of torch's objects holds up an answer.
            else:
                self._session.finish(self, self._forecast)
                log.info("The tagger is in %s.", self._session.folder.path)
        except _Cancelled:
            pass
        except Exception as error:  # Whatever it is, the page has to show it, and answers can still be saved.
            self._report(job, error)
        finally:
            self._job = None

    def _write(self) -> None:
        written, last = None, False
        while not last:
            last = self._closing.wait(10 * _POLL_SECONDS if "files" in self._errors else _POLL_SECONDS)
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

    def planned(self, fits: Sequence[Fit], missing_keys: Collection[str]) -> None:
        self._fits = dict.fromkeys(missing_keys, 0.0)
        self._check()

    def event(self, fit: Fit, event: Event) -> None:
        self._check()
        if isinstance(event, Progress) and event.activity == "features":
            self._activity, self._share = "features", event.done / max(event.total, 1)
        elif isinstance(event, Progress) and event.activity == "training":
            self._advance(fit, event.done / max(event.total, 1))

    def finished(self, fit: Fit, result: FitResult, reused: bool) -> None:
        self._advance(fit, 1.0)

    def _advance(self, fit: Fit, share: float) -> None:
        if fit.key in self._fits:
            self._fits[fit.key] = share
            self._activity, self._share = fit.role, sum(self._fits.values()) / len(self._fits)

    def _check(self) -> None:
        if self._closing.is_set() or (self._job == "round" and self._finish_asked.is_set()):
            raise _Cancelled
