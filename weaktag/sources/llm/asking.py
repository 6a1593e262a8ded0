"""Asking about many texts side by side. Each answer is cached as it arrives, so none is paid for twice."""

import hashlib
import json
import logging
import threading
from collections.abc import Iterable, Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from weaktag.datasets.formats.replies import mentions_in
from weaktag.errors import WeaktagError, counted
from weaktag.home import home
from weaktag.outputs import write_text
from weaktag.sources.llm.prompt import Mentions, Prompt
from weaktag.sources.llm.server import PARALLEL, ChatServer, NoAnswer
from weaktag.throttle import Throttle

log = logging.getLogger(__name__)

_MOST_IN_A_ROW = 16
"""After this many failures with no answer between them, the server is not asked again."""


class Asker:
    """One model with one prompt. A failure is never cached, so the next command asks again."""

    def __init__(self, server: ChatServer, prompt: Prompt) -> None:
        self.server, self.prompt = server, prompt
        self.answers: dict[str, Mentions] = {}
        self.failures: dict[str, NoAnswer] = {}
        self._in_a_row = 0

    def path(self, *key: Any) -> Path:
        """The file in the cache for this model, this prompt and the key."""
        name = hashlib.sha256(json.dumps([self.server.model, self.prompt.digest, *key]).encode()).hexdigest()
        return home() / "replies" / name[:2] / f"{name}.json"

    def unanswered(self, texts: Iterable[str]) -> list[str]:
        """Those that take a request. The answers to the others are read from the cache."""
        texts = list(dict.fromkeys(texts))
        for text in texts:
            if text not in self.answers and (cached := read_cached(self.path(text))) is not None:
                self.answers[text] = [(string, label) for string, label in cached]
        return [text for text in texts if text not in self.answers]

    def ask(self, text: str, *, again: bool = False) -> None:
        """One request, whose outcome goes into `answers` or `failures`."""
        try:
            mentions = mentions_in(self.server.reply(self.prompt.messages(text), self.prompt.schema, again=again), text)
            if mentions is None:
                raise NoAnswer("got a reply without a list of entities")
        except NoAnswer as failure:
            self.failures[text] = failure
            # A bad reply from a model that has answered other texts does not count towards giving up.
            self._in_a_row += not (failure.replied and self.answers)
        else:
            write_text(self.path(text), json.dumps(mentions))
            self.answers[text], self._in_a_row = mentions, 0
            self.failures.pop(text, None)

    def ask_all(self, texts: Sequence[str]) -> None:
        """Ask about those that the cache lacks, and once more about those that failed.

        Raises:
            WeaktagError: The server refuses every request, or failed before half of the texts had an answer.
        """
        waiting = [text for text in self.unanswered(texts) if text not in self.failures]
        # The first goes alone. It finds a wrong key, and the parameters that this server takes.
        first = 0 if self.server.used["requests"] else 1
        self._side_by_side(waiting[:first])
        self._side_by_side(waiting[first:])
        self._side_by_side([it for it in waiting if it in self.failures and not self.failures[it].final], again=True)
        missing = self.unanswered(texts)
        if missing and (not self.answers or (self._in_a_row >= _MOST_IN_A_ROW and 2 * len(missing) > len(texts))):
            kept = f" The cache has {counted(len(self.answers), 'answer')}, so the same command will go on from there."
            raise WeaktagError(
                f"{self.server.model} at {self.server.url} keeps failing. The last request "
                f"{next(reversed(self.failures.values()))}.{kept if self.answers else ''}"
            )

    def _side_by_side(self, texts: Sequence[str], *, again: bool = False) -> None:
        stopped, progress = threading.Event(), Throttle(10)

        def ask(text: str) -> None:
            if not stopped.is_set() and self._in_a_row < _MOST_IN_A_ROW:
                self.ask(text, again=again)

        # Unlike an executor's threads, these do not work through their queue while the program is ending.
        with ThreadPool(max(1, min(PARALLEL, len(texts)))) as pool:
            try:
                for done, _ in enumerate(pool.imap_unordered(ask, texts), 1):
                    if progress.due():
                        log.info("%s: %d of %d requests have ended.", self.server.model, done, len(texts))
            finally:  # After an error or Ctrl-C, the requests under way are paid for. So they end, and are cached.
                stopped.set()
                pool.close()
                pool.join()


def read_cached(path: Path) -> list[Any] | None:
    """None if the file is missing, or was cut short by a crash."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
