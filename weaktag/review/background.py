"""Rounds, Finish and the files, in threads and a process of their own, so that no answer waits for any of them."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from logging.handlers import QueueHandler
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal

from weaktag.datasets.corpus import Record
from weaktag.datasets.words import Splitter
from weaktag.errors import WeaktagError
from weaktag.options import TrainingOptions
from weaktag.platform.run_folder import Run
from weaktag.review.questions import Lessons, Model, Report, unreported
from weaktag.review.session import Session
from weaktag.review.text import ReviewText
from weaktag.sources.preparation import Data

log = logging.getLogger(__name__)

ANSWERS_IN_A_ROUND = 5
PAUSE_SECONDS = 15
"""After this long without an answer, fewer are enough for a round."""
_TICK_SECONDS = 0.2
_SECONDS_TO_STOP = 10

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
                self._learner.prepare()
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


class Cancelled(BaseException):
    """Ends a job from inside its fit. Like Ctrl-C it is no failure, and finished fits stay in the store."""


class LearnerProcess:
    """A `Learner` in another process, so that training never holds up an answer and the server needs no torch.

    The process starts with the first job, and again with the next if it dies. One pipe carries the calls that train,
    and another those to `tag`, which a second thread answers meanwhile. A call is a method's name and its arguments.
    Log records and progress come back, and last the result or an error.
    """

    def __init__(self, text: ReviewText, recipe: TrainingOptions, splitter: Splitter) -> None:
        # A copy of the corpus has none of its cached properties, which the server's threads may add to.
        self._setup = replace(text.whole), text.occurrences.case, recipe, splitter
        self._process: BaseProcess | None = None
        self._closed = self._has_learner = self._has_tagger = False
        self._starting, self._tagging = threading.Lock(), threading.Lock()

    def prepare(self) -> None:
        """Start the process and make its learner, unless that is done. This raises any mistake in the settings."""
        with self._starting:
            if self._closed:
                raise Cancelled
            if self._process is None or not self._process.is_alive():
                self._start()
        if not self._has_learner:
            self._call(self._jobs, "prepare", self._setup)
            self._has_learner = True

    def learn(self, lessons: Lessons, report: Report) -> Model:
        self.prepare()
        model = self._call(self._jobs, "learn", (lessons,), report)
        self._has_tagger = True
        return model

    def finish(self, data: Data, folder: Path, extra: Mapping[str, Any], report: Report) -> Run:
        self.prepare()
        return self._call(self._jobs, "finish", (data, folder, extra), report)

    def tag(self, text: str) -> Record:
        with self._tagging:
            if not self._has_tagger:
                raise WeaktagError("The training process has stopped. Try again after the next round.")
            return self._call(self._tags, "tag", (text,))

    def close(self) -> None:
        """End the process, and with it any job."""
        with self._starting:
            self._closed = True
            if self._process is not None:
                self._process.terminate()
                self._process.join(_SECONDS_TO_STOP)
                self._process.kill()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # A fork would inherit the locks of the server's threads.
        (self._jobs, jobs), (self._tags, tags) = context.Pipe(), context.Pipe()
        level = logging.getLogger("weaktag").getEffectiveLevel()
        self._has_learner = self._has_tagger = False
        self._process = context.Process(target=_Worker.main, args=(jobs, tags, level), name="training", daemon=True)
        # A terminal sends Ctrl-C to every process, but ending this one is the server's job. It inherits the mask.
        resource_tracker.ensure_running()  # Or `start` would do this, and lift the mask.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            with jobs, tags:
                self._process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _call(self, pipe: Connection, method: str, arguments: tuple[Any, ...], report: Report = unreported) -> Any:
        try:
            pipe.send((method, arguments))
            while (message := pipe.recv())[0] in ("log", "progress"):
                kind, content = message
                try:
                    if kind == "log":
                        logging.getLogger(content.name).handle(content)
                    else:
                        report(content)
                except Cancelled:
                    pipe.send(None)
        except (EOFError, OSError):
            self._has_tagger = False
            if self._closed and pipe is self._jobs:
                raise Cancelled from None
            raise WeaktagError(
                "The training process ended unexpectedly, perhaps for lack of memory. Your answers are saved. Close "
                "other programs, or start the review again with a smaller --encoder."
            ) from None
        if message[0] == "error":
            raise message[1]
        return message[1]


class _Worker:
    """What runs in the other process."""

    def __init__(self, jobs: Connection) -> None:
        self._jobs, self._sending = jobs, threading.Lock()

    @classmethod
    def main(cls, jobs: Connection, tags: Connection, log_level: int) -> None:
        worker, logger = cls(jobs), logging.getLogger("weaktag")
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # So that half-written folders are cleared away.
        logger.setLevel(log_level)
        logger.addHandler(QueueHandler(SimpleNamespace(put_nowait=lambda record: worker._send(("log", record)))))

        def serve_tags() -> None:
            worker._serve(tags, tags.send)
            os.kill(os.getpid(), signal.SIGTERM)  # The pipe has closed, so the server is gone.

        threading.Thread(target=serve_tags, daemon=True).start()
        worker._serve(jobs, worker._send)

    def _run(self, method: str, arguments: tuple[Any, ...]) -> Any:
        from weaktag.review.learning import Learner

        if method == "prepare":
            corpus, case, recipe, splitter = arguments
            self._learner = Learner(ReviewText(corpus, case, recipe.seed), recipe, splitter)
            return None
        if method == "tag":
            return self._learner.tag(*arguments)
        return getattr(self._learner, method)(*arguments, self._report)

    def _serve(self, pipe: Connection, send: Callable[[tuple[str, Any]], None]) -> None:
        with suppress(EOFError, OSError):
            while True:
                if (call := pipe.recv()) is not None:  # None cancels a job, and is read only after its end.
                    send(self._reply(*call))

    def _reply(self, method: str, arguments: tuple[Any, ...]) -> tuple[str, Any]:
        try:
            return "result", self._run(method, arguments)
        except (Cancelled, WeaktagError) as error:
            return "error", error
        except Exception as error:  # Not every exception can be pickled.
            return "error", WeaktagError(f"{type(error).__name__}: {error}")

    def _report(self, changes: Mapping[str, Any]) -> None:
        if self._jobs.poll():
            raise Cancelled
        self._send(("progress", changes))

    def _send(self, message: tuple[str, Any]) -> None:
        with self._sending:
            self._jobs.send(message)
