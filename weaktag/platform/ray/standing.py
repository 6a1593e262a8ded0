"""Ray Train workers that stay for a whole command, for fits on the CPUs of one machine.

There, starting a Train run and loading torch into its workers takes longer than training a frozen encoder's voters.
These workers reserve cores only while they train a fit, so they keep nothing else waiting.
"""

import asyncio
import os
from functools import partial
from typing import Any

import ray

from weaktag.platform.ray.session import on_this_node
from weaktag.platform.ray.workers import LEAN, Batch, run_ray_train, train_fit


class StandingWorkers:
    """The actor that starts them and hands out the fits of a command and of all its trials.

    If a worker is lost, the actor starts afresh, and every call that was waiting fails with a `RayActorError`.
    """

    def __init__(self) -> None:
        os.environ.update(LEAN)
        self._actor = ray.get_runtime_context().current_actor
        self._waiting: asyncio.Queue[tuple[Batch, str, asyncio.Event] | None] = asyncio.Queue()
        self._taken: dict[int, asyncio.Event] = {}
        """By the worker's process id: what to set when its fit has ended."""
        self._runs: list[asyncio.Task] = []
        self._workers = self._fits = 0

    async def started(self) -> bool:
        return self._workers > 0

    async def train(self, batch: Batch, most_workers: int) -> None:
        """Returns when the fits have ended. Workers are added while there are more fits than workers."""
        ended = {key: asyncio.Event() for key in batch.fits}
        for key, event in ended.items():
            self._waiting.put_nowait((batch, key, event))
        self._fits += len(ended)
        if (missing := min(most_workers, self._fits) - self._workers) > 0:
            self._workers += missing
            self._runs.append(asyncio.create_task(self._run(missing)))
        for event in ended.values():
            await event.wait()

    async def next_fit(self, worker: int) -> tuple[Batch, str] | None:
        """For a worker that is free. None tells it to end."""
        if worker in self._taken:
            self._fits -= 1
            self._taken.pop(worker).set()
        if (job := await self._waiting.get()) is None:
            return None
        batch, key, self._taken[worker] = job
        return batch, key

    async def stop(self) -> None:
        for _ in range(self._workers):
            self._waiting.put_nowait(None)
        await asyncio.gather(*self._runs)

    async def _run(self, workers: int) -> None:
        try:
            # Ray Train refuses workers that reserve nothing at all.
            await asyncio.to_thread(run_ray_train, partial(_work, self._actor), workers, {"CPU": 0, "memory": 1000}, 0)
        except Exception:
            ray.kill(self._actor, no_restart=False)


def _work(standing: Any) -> None:
    while job := ray.get(standing.next_fit.remote(os.getpid())):
        batch, key = job
        cores = ray.util.placement_group([{"CPU": batch.cpus}], bundle_label_selector=[on_this_node()])
        while not cores.wait():
            pass
        train_fit(batch, key, "ray-train")
        ray.util.remove_placement_group(cores)
