"""What runs on the cluster: voters in Ray Train, folds in Ray Tune, and any other fit in a task."""

import asyncio
import os
import pickle
import tempfile
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import ray
from ray.util.queue import Queue

from weaktag.errors import WeaktagError
from weaktag.platform import MLFLOW_SETTINGS
from weaktag.platform.ray.session import ATTEMPTS, lean_trainer

Kind = Literal["started", "event", "done", "refused", "failed"]
LEAN = {
    **MLFLOW_SETTINGS,
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # One more process, and fits save their progress anyway.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
}


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Fits that were asked for together, and what each of them gets."""

    fits: Mapping[str, ray.ObjectRef]
    """By key, as `backend.pickled` gives them."""
    cpus: int
    gpus: float
    events: Queue
    """Takes `(key, kind, content)`. Ray's own channels will not do: `ray.train.report` makes every worker wait for
    the others, and a task has none."""


def train_fit(batch: Batch, key: str, via: str) -> None:
    """Train one fit into the store. Its errors are sent and not raised, so that Ray retries only a lost worker."""

    def send(kind: Kind, content: Any = None) -> None:
        # Not `put` or `ray.get`, during which Ray lends this worker's cores to another fit.
        asyncio.run(batch.events.put_async((key, kind, content)))

    try:
        send("started")
        try:
            import torch

            from weaktag.platform.runners import train_into

            store, fit = pickle.loads(batch.fits[key].future().result())
            if not store.is_shared(key):
                raise WeaktagError(
                    f"The store {store.uri} is a folder that the Ray node {ray.util.get_node_ip_address()} does not "
                    "share. Set WEAKTAG_STORE to a place that all nodes reach, such as s3://BUCKET/PREFIX."
                )
            torch.set_num_threads(batch.cpus)
            node = ray.get_runtime_context().get_node_id()
            train_into(store, fit, lambda event: send("event", pickle.dumps(event)), via=via, node=node)
        except WeaktagError as error:
            send("refused", str(error))
        except Exception:
            send("failed", traceback.format_exc())
        else:
            send("done")
    except ray.exceptions.RayActorError:  # The caller has cancelled its fits by ending the queue.
        pass


def run_ray_train(
    work: Callable[[], None], num_workers: int | tuple[int, int], resources: dict[str, float], restarts: int
) -> None:
    """Call `work` in each worker of a Ray Train run. After a lost worker Ray starts all again, `restarts` times.

    Voters are independent models, not ranks of one, so there is no `TorchTrainer` and no process group. That also
    lets several share a GPU.
    """
    from ray import train

    scaling = train.ScalingConfig(num_workers=num_workers, use_gpu="GPU" in resources, resources_per_worker=resources)
    with tempfile.TemporaryDirectory(prefix="weaktag-") as folder:
        run = train.RunConfig(storage_path=folder, failure_config=train.FailureConfig(max_failures=restarts))
        lean_trainer()(work, scaling_config=scaling, run_config=run).fit()


class Launcher:
    """An actor that starts Ray Train and Ray Tune runs for the caller.

    That keeps their output and their signal handlers out of the caller, and lets the caller be a Tune trial itself.
    The caller owns the actor, so Ray ends the runs when the caller dies. It is an actor and not a task because
    `free_reservations` can tell only whether an actor is dead.
    """

    def __init__(self) -> None:
        os.environ.update(LEAN)

    def train_voters(self, batch: Batch, num_workers: int | tuple[int, int]) -> None:
        """One Ray Train run for all of them, since a run takes long to start. A restart skips the finished ones."""
        from ray import train

        def train_share() -> None:
            context = train.get_context()
            for key in list(batch.fits)[context.get_world_rank() :: context.get_world_size()]:
                train_fit(batch, key, "ray-train")

        resources = {"CPU": batch.cpus, **({"GPU": batch.gpus} if batch.gpus else {})}
        run_ray_train(train_share, num_workers, resources, ATTEMPTS - 1)

    def train_folds(self, batch: Batch) -> None:
        """One Ray Tune run, with a trial for each fold."""
        from ray import tune

        keys = list(batch.fits)

        def train_fold(config: Mapping[str, int]) -> None:
            train_fit(batch, keys[config["fold"]], "ray-tune")

        resources = {"cpu": batch.cpus, "gpu": batch.gpus}
        failures = tune.FailureConfig(max_failures=ATTEMPTS - 1)
        with tempfile.TemporaryDirectory(prefix="weaktag-") as folder:
            results = tune.Tuner(
                tune.with_resources(train_fold, resources),
                param_space={"fold": tune.grid_search(range(len(keys)))},
                tune_config=tune.TuneConfig(reuse_actors=True),
                run_config=tune.RunConfig(storage_path=folder, failure_config=failures, verbose=0),
            ).fit()
        if results.errors:
            raise results.errors[0]
