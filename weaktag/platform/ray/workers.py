"""What runs on the cluster: voters in Ray Train, folds in Ray Tune, and any other fit in a task.

Ray Train and Ray Tune are started from a task rather than from the caller. That keeps their output and their signal
handlers out of it, lets the caller be a Tune trial itself, and makes the caller the owner of everything, so that Ray
ends it all when the caller dies.
"""

import asyncio
import os
import pickle
import tempfile
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import ray
from ray.util.placement_group import PlacementGroup
from ray.util.queue import Queue

from weaktag.errors import WeaktagError

Kind = Literal["started", "event", "done", "refused", "failed"]
_LEAN = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # One more process, and fits save their progress anyway.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
}


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Fits that were asked for together, and what each of them gets."""

    fits: Mapping[str, ray.ObjectRef]
    """By key, as `serialization.pickled` gives them."""
    cpus: int
    gpus: float
    retries: int
    events: Queue
    """Takes `(key, kind, content)`. Ray's own channels will not do: `ray.train.report` makes every worker wait for
    the others, and a task has none."""
    token: int
    """Bytes of memory to reserve, by which `remove_placement_groups` knows the caller's."""


def train_fit(batch: Batch, key: str, via: str) -> None:
    """Train one fit into the store. Its errors are sent and not raised, so that Ray retries only a lost worker."""

    def send(kind: Kind, content: Any = None) -> None:
        # Not `put` or `ray.get`, during which Ray lends this worker's cores to another fit.
        asyncio.run(batch.events.put_async((key, kind, content)))

    try:
        send("started")
        try:
            import torch

            from weaktag.platform.work import train_into

            store, fit = pickle.loads(batch.fits[key].future().result())
            if not store.reaches(key):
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


def train_voters(batch: Batch, num_workers: int | tuple[int, int]) -> None:
    """One Ray Train run for all of them, since a run takes many seconds to start.

    Voters are independent models, not ranks of one, so there is no `TorchTrainer` and no process group. That also
    lets several share a GPU. After a lost worker Ray starts all of them again, and each finds its finished voters.
    """
    os.environ.update(_LEAN)
    from ray import train
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    def train_share() -> None:
        context = train.get_context()
        for key in list(batch.fits)[context.get_world_rank() :: context.get_world_size()]:
            train_fit(batch, key, "ray-train")

    resources = {"CPU": batch.cpus, "memory": batch.token, **({"GPU": batch.gpus} if batch.gpus else {})}
    scaling = train.ScalingConfig(num_workers=num_workers, use_gpu=batch.gpus > 0, resources_per_worker=resources)
    with tempfile.TemporaryDirectory(prefix="weaktag-") as folder:
        run = train.RunConfig(storage_path=folder, failure_config=train.FailureConfig(max_failures=batch.retries))
        remove_placement_groups(batch.token)  # Of this task before, if Ray is retrying it.
        DataParallelTrainer(train_share, scaling_config=scaling, run_config=run).fit()


def train_folds(batch: Batch) -> None:
    """One Ray Tune run, with a trial for each fold."""
    os.environ.update(_LEAN)
    from ray import tune

    keys = list(batch.fits)

    def train_fold(config: Mapping[str, int]) -> None:
        train_fit(batch, keys[config["fold"]], "ray-tune")

    resources = {"cpu": batch.cpus, "gpu": batch.gpus, "memory": batch.token}
    failures = tune.FailureConfig(max_failures=batch.retries)
    with tempfile.TemporaryDirectory(prefix="weaktag-") as folder:
        remove_placement_groups(batch.token)
        results = tune.Tuner(
            tune.with_resources(train_fold, resources),
            param_space={"fold": tune.grid_search(range(len(keys)))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=folder, failure_config=failures, verbose=0),
        ).fit()
    if results.errors:
        raise results.errors[0]


def remove_placement_groups(token: int) -> None:
    """Free what a killed Train or Tune run had reserved.

    Ray does that only when the whole job ends, and Ray Train's own cleaner needs the dashboard. Neither library can
    name its placement groups, so a caller's are known by the token amount of memory in their bundles.
    """
    for identity, group in ray.util.placement_group_table().items():
        if group["state"] != "REMOVED" and group["bundles"][0].get("memory") == token:
            ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID.from_hex(identity)))
