import logging
import os
import pickle
import shutil
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import ray

from weaktag.errors import WeaktagError
from weaktag.models.training.fit import Stage, StageEnded
from weaktag.platform.ray import backend, session
from weaktag.platform.ray.session import Capacity, Machine
from weaktag.platform.runners import Observer, StoreRunner, open_runner
from weaktag.platform.store import Store


def all_cores_are_free():
    return ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"]


def reservations():
    return [group for group in ray.util.placement_group_table().values() if group["state"] != "REMOVED"]


@pytest.fixture
def cores(ray_cluster, eventually):
    """How many the cluster has. The test must leave all of them free for the next runner."""

    def nothing_is_held():
        session.free_reservations()  # As that runner would: a dying Train run may reserve once more.
        return all_cores_are_free() and not reservations()

    yield int(ray.cluster_resources()["CPU"])
    eventually(nothing_is_held, seconds=60)


@pytest.fixture
def make_fit(make_fit):
    """With the BiLSTM, since each new worker would take seconds to import transformers."""
    make_fit.architecture = replace(
        make_fit.architecture, encoder="bilstm", revision="", width=0, depth=0, layers="all"
    )
    make_fit.corpus = make_fit.corpus.slice(0, 8)
    return make_fit


@pytest.fixture
def assert_as_local(tmp_path):
    def check(fit, result, via):
        with open_runner("local", Store(tmp_path / "other"), cpus_per_fit=result.facts["threads"]) as local:
            [expected] = local.run([fit])
        assert (result.facts["via"], result.facts["node"]) == (via, ray.get_runtime_context().get_node_id())
        assert result.checkpoint == expected.checkpoint
        np.testing.assert_array_equal(result.predicted.emissions, expected.predicted.emissions)

    return check


class Interrupting(Observer):
    """Ctrl-C in the middle of one fit."""

    def __init__(self, fit):
        self.key = fit.key

    def event(self, fit, event):
        if fit.key == self.key and isinstance(event, StageEnded):
            raise KeyboardInterrupt


def test_voters_train_in_ray_train_and_outlive_a_killed_worker(
    cores, make_fit, store, observer, assert_as_local, caplog
):
    # It kills a standing worker, and then one of a run of its own.
    fits = [make_fit("voter", 0), make_fit("voter", 1, "die twice")]
    # One worker, so that the first voter has finished.
    with open_runner("ray", store, observer=observer, cpus_per_fit=cores) as runner:
        results = runner.run(fits)
    assert [len(make_fit.processes(fit)) for fit in fits] == [1, 3]
    assert [observer.about(fit) for fit in fits] == [[0, 1, "trained"]] * 2
    assert "training" in observer.activities
    assert "was lost" in caplog.text
    assert not reservations()
    for fit, result in zip(fits, results, strict=True):
        assert_as_local(fit, result, "ray-train")


def test_standing_workers_train_a_commands_later_fits_and_hold_no_core_between_them(cores, make_fit, store, eventually):
    voter, later, final = make_fit("voter", 0), make_fit("voter", 1), make_fit()
    with open_runner("ray", store, cpus_per_fit=cores) as runner:
        runner.run([voter])
        eventually(all_cores_are_free, seconds=30)
        with closing(pickle.loads(pickle.dumps(runner.backend.for_trials()))) as trials:
            StoreRunner(store, trials, Observer()).run([later])
        runner.run([final])
    assert make_fit.processes(voter) == make_fit.processes(later) == make_fit.processes(final)
    assert not reservations()


def test_folds_train_in_ray_tune_and_ctrl_c_cancels_them(cores, make_fit, store, assert_as_local, monkeypatch, capfd):
    monkeypatch.setattr(backend, "_GRACE_SECONDS", 1)
    first, second = make_fit("fold", 0), make_fit("fold", 1, "hang once")
    with open_runner("ray", store, observer=Interrupting(second), cpus_per_fit=cores) as runner:
        with pytest.raises(KeyboardInterrupt):
            runner.run([first, second])
        assert not reservations()
    assert not store.has(second.key)
    assert store.lock(second.key)
    assert capfd.readouterr() == ("", "")
    assert_as_local(first, store.result(first.key), "ray-tune")


def test_other_fits_are_tasks_that_keep_their_cores_and_their_worker(cores, make_fit, store, assert_as_local):
    with open_runner("ray", store) as runner:
        [lone] = runner.run([first := make_fit()])
    later = [make_fit(seed=seed, start=lone.checkpoint) for seed in (1, 2)]
    with open_runner("ray", store, cpus_per_fit=cores) as runner:
        periods = sorted((result.facts["started"], result.facts["ended"]) for result in runner.run(later))
    assert lone.facts["threads"] == cores
    assert all(one[1] <= other[0] for one, other in pairwise(periods))
    [worker] = {pid for fit in (first, *later) for pid in make_fit.processes(fit)}
    assert worker != os.getpid()
    assert_as_local(first, lone, "ray-task")


def test_a_users_modules_reach_workers_that_cannot_import_them(cores, make_fit, store, tmp_path, monkeypatch):
    (tmp_path / "my_maths.py").write_text("def entropy(log_p):\n    return -(log_p.exp() * log_p).sum(1)\n")
    (tmp_path / "my_loss.py").write_text(
        "import dataclasses, my_maths\n"
        "@dataclasses.dataclass(frozen=True)\n"
        "class Sharpen:\n"
        "    def loss(self, scores):\n"
        "        return scores.mean(my_maths.entropy(scores.log_probabilities()))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    fit = make_fit(stages=(Stage("sharpen", __import__("my_loss").Sharpen(), 12),))
    with open_runner("ray", store) as runner:
        assert len(runner.run([fit])[0].facts["curve"]) == 12


def test_errors_arrive_from_workers_and_are_not_retried(cores, make_fit, store):
    refused, broken = make_fit(fault="refuse"), make_fit(fault="bug")
    with open_runner("ray", store) as runner:
        with pytest.raises(WeaktagError, match=r"^These labels contradict each other\.$"):
            runner.run([refused])
        with pytest.raises(RuntimeError, match="ZeroDivisionError: a bug in the loss"):
            runner.run([broken])
    assert len(make_fit.processes(refused)) == len(make_fit.processes(broken)) == 1


def test_a_store_that_workers_cannot_see_is_refused_before_training(cores, make_fit, store):
    fit = make_fit()
    # Without a lock the folder is not there, just as on a node with its own disk.
    with pytest.raises(WeaktagError, match=r"does not share.*WEAKTAG_STORE"):
        backend.RayBackend(store, None, None).train([fit], print, print)
    assert make_fit.processes(fit) == []


def test_a_fit_that_kills_its_worker_is_given_up(cores, make_fit, store, monkeypatch):
    monkeypatch.setattr(backend, "ATTEMPTS", 1)
    fit = make_fit(fault="die")
    with open_runner("ray", store) as runner, pytest.raises(WeaktagError, match=r"gave up on a final fit.*batch_size"):
        runner.run([fit])
    assert len(make_fit.processes(fit)) == 1


def test_fits_are_submitted_again_if_the_queue_of_their_events_is_killed(cores, make_fit, store, observer):
    def planned(fits, missing_keys):
        ray.kill(runner.backend._events.actor)

    with open_runner("ray", store, observer=observer) as runner:
        runner.run([make_fit()])
        observer.planned = planned
        runner.run([fit := make_fit(seed=1)])
    assert observer.about(fit) == [0, 1, "trained"]


def test_a_fit_that_ray_keeps_restarting_for_lack_of_memory_is_given_up(make_fit):
    fit = make_fit()
    relay = backend._Relay([fit], print, print)
    for _ in range(4):
        relay.receive(fit.key, "started", None)
    with pytest.raises(WeaktagError, match="after 4 attempts"):
        relay.receive(fit.key, "started", None)


@pytest.fixture
def on_waiting(monkeypatch, caplog):
    """Has a function called with each message about waiting, of which there are several a second."""

    def install(function):
        handler = logging.Handler()
        handler.emit = function
        monkeypatch.setattr(backend.log, "handlers", [handler])

    caplog.set_level(logging.INFO, "weaktag")
    for name in ("PATIENCE_SECONDS", "_FREEING_SECONDS", "_GRACE_SECONDS"):
        monkeypatch.setattr(backend, name, 0.3)
    return install


def test_a_fit_waits_for_the_cores_of_a_trial_and_gets_them_if_that_is_killed(
    cores, make_fit, store, eventually, on_waiting
):
    @ray.remote(num_cpus=0)
    class Trial:
        def train(self, job):
            store, fit = pickle.loads(job)
            with open_runner("ray", store, cpus_per_fit=cores) as runner:
                runner.run([fit])

    def kill_the_trial(record):
        said.append((record.levelname, record.getMessage()))
        ray.kill(trial)

    said, trial, voter = [], Trial.remote(), make_fit("voter", fault="hang once")
    assert not store.has(voter.key)  # The key is settled before the fit is pickled.
    trial.train.remote(backend.pickled(store, voter))
    # Its worker has reserved the cores, and Ray would not free them by itself.
    eventually(lambda: ray.available_resources().get("CPU", 0) == 0)
    assert store.lock(voter.key) is None
    on_waiting(kill_the_trial)
    with open_runner("ray", store) as runner:
        runner.run([make_fit()])
    assert said[0][0] == "INFO"
    assert said[0][1].startswith(f"A final fit is waiting for 1 core(s). The cluster has 0 of {cores} cores")
    assert store.lock(voter.key)


@pytest.fixture
def without_gpus(cores):
    if "GPU" in ray.cluster_resources():
        pytest.skip("this machine has a GPU")


def test_a_fit_waits_for_a_gpu_node_that_has_gone(without_gpus, make_fit, store, monkeypatch, on_waiting):
    def interrupt(record):
        raise InterruptedError(f"{record.levelname} {record.getMessage()}")

    on_waiting(interrupt)
    said = r"WARNING A final fit needs 1 core.* and 1 GPU, and no node that is up"
    said += r"(?s:.*`ray status` says.*Pending.*Recent failures)"
    machines = iter([Machine(4, 1)])
    monkeypatch.setattr(Capacity, "now", lambda: Capacity((next(machines, Machine(0)),), Machine(0)))
    with open_runner("ray", store) as runner:
        assert runner.device == "cuda"
        with pytest.raises(InterruptedError, match=said):
            runner.run([make_fit(device="cuda")])


def test_what_the_cluster_can_never_give_is_refused_at_once(without_gpus, make_fit, store):
    with pytest.raises(WeaktagError, match=r"0\.5 GPU, but this Ray cluster has none"):
        open_runner("ray", store, gpus_per_fit=0.5).__enter__()
    with pytest.raises(WeaktagError, match="4096 cores"):
        open_runner("ray", store, cpus_per_fit=4096).__enter__()
    with open_runner("ray", store) as runner, pytest.raises(WeaktagError, match="has none"):
        runner.run([make_fit(device="cuda")])


def test_an_embedded_ray_on_a_clusters_head_does_not_count_on_its_gpus(without_gpus, store, tmp_path, monkeypatch):
    shutil.copy(Path(__file__).parents[3] / "cluster.yaml", tmp_path / "ray_bootstrap_config.yaml")
    monkeypatch.setenv("HOME", str(tmp_path))
    with open_runner("ray", store) as runner:
        assert runner.device == "cpu"
    monkeypatch.setattr(session, "_on_loopback", lambda: False)  # As in a job on that cluster.
    with open_runner("ray", store) as runner:
        assert runner.device == "cuda"
