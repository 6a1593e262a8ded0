"""The process in which a review trains."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from logging.handlers import QueueHandler
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.words import Splitter
from weaktag.errors import WeaktagError
from weaktag.options import TrainingOptions
from weaktag.platform.run_folder import Run
from weaktag.review.questions import Lessons, Model, Report, unreported
from weaktag.sources.preparation import Data

_SECONDS_TO_STOP = 10


class Cancelled(BaseException):
    """Ends a job from inside its fit. Like Ctrl-C it is no failure, and finished fits stay in the store."""


class LearnerProcess:
    """A `Learner` in another process, so that training never holds up an answer and the server needs no torch.

    The process starts with the first job, and again with the next if it dies. One pipe carries the calls that train,
    and another those to `tag`, which a second thread answers meanwhile. A call is a method's name and its arguments.
    Log records and progress come back, and last the result or an error.
    """

    def __init__(self, corpus: Corpus, case: str, recipe: TrainingOptions, splitter: Splitter) -> None:
        # A copy of the corpus has none of its cached properties, which the server's threads may add to.
        self._setup = replace(corpus), case, recipe, splitter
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

    def score(self, run: Path, test: Corpus, report: Report) -> float:
        self.prepare()
        return self._call(self._jobs, "score", (run, test), report)

    def tag(self, text: str) -> Record:
        with self._tagging:
            if not self._has_tagger:
                raise WeaktagError("Training has stopped. Your text is tagged here once it has started again.")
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
        # A terminal sends Ctrl-C to every process, but only the server may end this one. It inherits a blocked SIGINT.
        resource_tracker.ensure_running()  # Otherwise `start` launches the tracker, which unblocks SIGINT.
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
            self._learner = Learner(*arguments)
            return None
        if method == "tag":
            return self._learner.tag(*arguments)
        result = getattr(self._learner, method)(*arguments, self._report)
        if method == "learn":  # This loads the encoder. In the other thread, that could draw on a fit's random numbers.
            self._learner.tag("Ready.")
        return result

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
