"""The cluster's side of the Ray runner: an actor that hands out fits and collects news, and the workers' function.

Ray Train and Ray Tune run inside the actor rather than in the caller. That keeps their output and their signal
handlers out of it, lets the caller be a Tune trial itself, and gives one thing to stop in order to cancel everything.
"""

import os
import pickle
import queue
import secrets
import shutil
import threading
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import ray
from filelock import FileLock
from ray.util.placement_group import PlacementGroup

from weaktag.errors import WeaktagError
from weaktag.platform.execution.ray.capacity import Plan

LEASH = "caller.lock"
NAMESPACE = "weaktag"
_LEAN = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # One more process, to warn workers that have nothing to save.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
}
Ending = Literal["done", "crashed", "unscheduled"]


@dataclass(frozen=True)
class News:
    key: str
    kind: Literal["started", "event", "done", "refused", "failed"]
    content: Any = None
    """A pickled event, the message of a `WeaktagError`, or the traceback of any other."""


class Dispatcher:
    """One for each runner. It is detached so that it can clean up after a caller that was killed."""

    def __init__(self, name: str, folder: Path) -> None:
        self._name, self._folder = name, folder
        self._jobs: dict[str, ray.ObjectRef] = {}
        self._news: queue.SimpleQueue[News] = queue.SimpleQueue()
        self._training = threading.Lock()
        # Ray Train cannot name its placement group, so ours is known by a token amount of memory in its bundles.
        self._mark = 10_000 + secrets.randbelow(1_000_000)
        os.environ.update(_LEAN)
        threading.Thread(target=self._follow_caller, daemon=True).start()

    def offer(self, jobs: Mapping[str, ray.ObjectRef]) -> None:
        self._jobs = dict(jobs)

    def take(self, key: str | None) -> tuple[str, ray.ObjectRef] | None:
        """That job, or else the next that no worker has taken."""
        for candidate in [key] if key else list(self._jobs):
            if (job := self._jobs.pop(candidate, None)) is not None:
                self.post(News(candidate, "started"))
                return candidate, job
        return None

    def post(self, news: News) -> None:
        self._news.put(news)

    def collect(self, timeout: float) -> list[News]:
        found = []
        with suppress(queue.Empty):
            found.append(self._news.get(timeout=timeout))
            while True:
                found.append(self._news.get_nowait())
        return found

    def train_voters(self, plan: Plan) -> tuple[Ending, str]:
        """One Ray Train run for all of them, since each run takes many seconds to start.

        Voters are independent models, not ranks of one, so the plain backend is used: it starts no process group,
        which also lets several share a GPU. The caller retries, with as many workers as the cluster then has.
        """
        from ray import train
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

        name = self._name

        def train_until_none_is_left() -> None:
            while train_one(name, None, "ray-train", plan.cpus):
                pass

        resources = {"CPU": plan.cpus, "memory": self._mark, **({"GPU": plan.gpus} if plan.gpus else {})}
        trainer = DataParallelTrainer(
            train_until_none_is_left,
            scaling_config=train.ScalingConfig(
                num_workers=plan.workers, use_gpu=plan.gpus > 0, resources_per_worker=resources
            ),
            run_config=train.RunConfig(
                name=f"voters-{secrets.token_hex(4)}",
                storage_path=str(self._folder),
                failure_config=train.FailureConfig(
                    max_failures=0, controller_failure_limit=0, max_preemption_failures=0
                ),
            ),
        )
        try:
            with self._training:
                trainer.fit()
        except train.TrainingFailedError as error:
            timed_out = "StartupTimeout" in type(getattr(error, "controller_failure", None)).__name__
            return "unscheduled" if timed_out else "crashed", str(error)
        finally:
            self._free_voters_resources()
        return "done", ""

    def train_folds(self, plan: Plan) -> tuple[Ending, str]:
        """One Ray Tune run with a trial for each fold."""
        from ray import tune

        name = self._name

        def train_fold(config: dict[str, str]) -> None:
            train_one(name, config["fit"], "ray-tune", plan.cpus)

        results = tune.Tuner(
            tune.with_resources(train_fold, {"cpu": plan.cpus, "gpu": plan.gpus}),
            param_space={"fit": tune.grid_search(list(self._jobs))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(name=f"folds-{secrets.token_hex(4)}", storage_path=str(self._folder), verbose=0),
        ).fit()
        return ("crashed", str(results.errors[0])) if results.errors else ("done", "")

    def _follow_caller(self) -> None:
        """The caller holds a lock until it closes, cancels or dies."""
        with suppress(OSError), FileLock(self._folder / LEASH).acquire(poll_interval=0.2):
            pass
        self._jobs = {}
        deadline = time.monotonic() + 60
        while self._training.locked() and time.monotonic() < deadline:
            self._free_voters_resources()
            time.sleep(0.2)
        shutil.rmtree(self._folder, ignore_errors=True)
        ray.kill(ray.get_runtime_context().current_actor)  # Tune's trials and their resources end with it.

    def _free_voters_resources(self) -> None:
        """This also ends the workers. Ray Train would keep the resources of a run that is killed as it starts."""
        for identity, group in ray.util.placement_group_table().items():
            if group["state"] != "REMOVED" and group["bundles"][0].get("memory") == self._mark:
                ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID.from_hex(identity)))


def train_one(dispatcher_name: str, key: str | None, via: str, threads: int) -> bool:
    """In a worker: take a fit from the dispatcher and train it into the store. False if there was none."""
    dispatcher = ray.get_actor(dispatcher_name, NAMESPACE)
    taken = _value(dispatcher.take.remote(key))
    if taken is None:
        return False
    key, job = taken

    def post(kind: Any, content: Any = None) -> None:
        _value(dispatcher.post.remote(News(key, kind, content)))

    try:
        import torch

        from weaktag.platform.execution.work import train_into

        store, fit = pickle.loads(_value(job))
        if not store.reaches(key):
            raise WeaktagError(
                f"The store {store.uri} is a folder that the Ray node {ray.util.get_node_ip_address()} does not share. "
                "Set WEAKTAG_STORE to a place that all nodes reach, such as s3://BUCKET/PREFIX."
            )
        torch.set_num_threads(threads)
        node = ray.get_runtime_context().get_node_id()
        train_into(store, fit, lambda event: post("event", pickle.dumps(event)), via=via, node=node)
    except ray.exceptions.RayError:
        raise
    except WeaktagError as error:
        post("refused", str(error))
    except Exception:
        post("failed", traceback.format_exc())
    else:
        post("done")
    return True


def _value(reference: ray.ObjectRef) -> Any:
    """Not `ray.get`, during which Ray lends a task's cores to another, so that both would then train on them."""
    return reference.future().result()
