"""Requests that arrive together go through the tagger together."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

Records = list[dict[str, Any]]
Tag = Callable[[list[str], float], Records]
"""From texts and a threshold to a record for each text."""

BATCH_CHARACTERS = 10_000
"""More gains little speed, and makes other requests wait longer."""
_CHARACTERS_FOR_A_TEXT = 20
"""What even an empty text costs."""


@dataclass(frozen=True, eq=False)
class _Job:
    texts: list[str]
    threshold: float
    answer: asyncio.Future[Records]


class Batcher:
    """Tags one batch at a time, off the event loop. What arrives meanwhile is the next batch, so none waits to fill."""

    def __init__(self, tag: Tag) -> None:
        self._tag = tag
        self._thread = ThreadPoolExecutor(1)  # Always the same one, since each keeps memory of its own.
        self._waiting: deque[_Job] = deque()
        self._worker: asyncio.Task[None] | None = None

    async def tag(self, texts: list[str], threshold: float) -> Records:
        """Raises what the tagger raises for these texts alone."""
        job = _Job(texts, threshold, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await job.answer

    async def _work(self) -> None:
        while self._waiting:
            batch = self._next_batch()
            outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, self._outcomes, batch)
            for job, outcome in zip(batch, outcomes, strict=True):
                if job.answer.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    job.answer.set_exception(outcome)
                else:
                    job.answer.set_result(outcome)

    def _next_batch(self) -> list[_Job]:
        """The oldest job, and the later ones that have its threshold and fit beside it."""
        batch = [self._waiting.popleft()]
        room = BATCH_CHARACTERS - sum(map(_size, batch[0].texts))
        for _ in range(len(self._waiting)):
            job = self._waiting.popleft()
            if job.threshold == batch[0].threshold and (size := sum(map(_size, job.texts))) <= room:
                batch.append(job)
                room -= size
            else:
                self._waiting.append(job)
        return batch

    def _outcomes(self, batch: Sequence[_Job]) -> list[Records | Exception]:
        """If the batch fails, each job is tried alone, so that only the one at fault gets the error."""
        try:
            records = iter(self._tag([text for job in batch for text in job.texts], batch[0].threshold))
            return [[next(records) for _ in job.texts] for job in batch]
        except Exception as error:
            return [error] if len(batch) == 1 else [self._outcomes([job])[0] for job in batch]


def in_parts(texts: Sequence[str]) -> Iterator[list[str]]:
    """Runs of texts that each fit a batch. A longer text stands alone."""
    part: list[str] = []
    room = BATCH_CHARACTERS
    for text in texts:
        if part and _size(text) > room:
            yield part
            part, room = [], BATCH_CHARACTERS
        part.append(text)
        room -= _size(text)
    if part:
        yield part


def _size(text: str) -> int:
    return len(text) + _CHARACTERS_FOR_A_TEXT
