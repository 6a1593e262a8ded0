import logging
import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import ray

from weaktag.errors import WeaktagError
from weaktag.models.training.fit import Stage, StageEnded
from weaktag.platform.ray import backend, capacity
from weaktag.platform.ray.backend import pickled
from weaktag.platform.runners import Observer, open_runner
from weaktag.platform.store import Store

pytestmark = pytest.mark.usefixtures("ray_cluster")


def all_cores_are_free():
    return ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"]


def reservations():
    return [group for group in ray.util.placement_group_table().values() if group["state"] != "REMOVED"]


@pytest.fixture(autouse=True)
def nothing_is_left_behind(eventually):
    yield
    eventually(lambda: all_cores_are_free() and not reservations())


def test_each_role_takes_its_own_way_and_gives_the_local_runners_model(make_fit, store, observer, tmp_path, capfd):
    tuned = replace(make_fit.architecture, layers="all")
    fits = [*(make_fit("voter", seed) for seed in range(3)), make_fit("fold", 0), make_fit("fold", 1)]
    fits.append(make_fit("final", architecture=tuned))
    with open_runner("local", Store(tmp_path / "other"), cpus_per_fit=1) as local:
        expected = local.run(fits)
    with open_runner("ray", store, observer=observer, cpus_per_fit=1) as runner:
        results = runner.run(fits)

    assert [result.facts["via"] for result in results] == ["ray-train"] * 3 + ["ray-tune"] * 2 + ["ray-task"]
    assert {result.facts["node"] for result in results} == {ray.get_runtime_context().get_node_id()}
    assert len({result.checkpoint.digest for result in results}) == 4  # A fold and a voter differ only in role.
    for fit, result, reference in zip(fits, results, expected, strict=True):
        assert result.checkpoint == reference.checkpoint
        np.testing.assert_array_equal(result.predicted.emissions, reference.predicted.emissions)
        assert observer.about(fit) == [0, 1, "trained"]
    assert "training" in observer.activities
    assert capfd.readouterr() == ("", "")


def test_a_lone_fit_has_all_the_cores_and_its_worker_serves_the_next_runner(make_fit, store):
    first, second = make_fit(seed=1), make_fit(seed=2)
    with open_runner("ray", store) as runner:
        [result] = runner.run([first])
    with open_runner("ray", store) as runner:
        runner.run([replace(second, start=result.checkpoint)])
    assert result.facts["threads"] == ray.cluster_resources()["CPU"]
    assert make_fit.processes(first) == make_fit.processes(second) != [os.getpid()]


def test_a_fit_keeps_its_cores_while_it_reports(make_fit, store):
    fits = [make_fit(seed=seed) for seed in range(3)]
    with open_runner("ray", store, cpus_per_fit=int(ray.cluster_resources()["CPU"])) as runner:
        periods = sorted((result.facts["started"], result.facts["ended"]) for result in runner.run(fits))
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(periods))
    assert len({pid for fit in fits for pid in make_fit.processes(fit)}) == 1


def test_errors_arrive_from_workers_and_are_not_retried(make_fit, store):
    refused, broken = make_fit(fault="refuse"), make_fit(fault="bug")
    with open_runner("ray", store) as runner:
        with pytest.raises(WeaktagError, match=r"^These labels contradict each other\.$"):
            runner.run([refused])
        with pytest.raises(RuntimeError, match="ZeroDivisionError: a bug in the loss"):
            runner.run([broken])
    assert len(make_fit.processes(refused)) == len(make_fit.processes(broken)) == 1


def test_a_store_that_workers_cannot_see_is_refused_before_training(make_fit, store):
    fit = make_fit()
    # Without a lock the folder is not there, just as on a node with its own disk.
    with pytest.raises(WeaktagError, match=r"does not share.*WEAKTAG_STORE"):
        backend.RayBackend(store, None, None).train([fit], print, print)
    assert make_fit.processes(fit) == []


@pytest.mark.parametrize("role", ["final", "fold"])
def test_an_observer_that_raises_cancels_the_fit_and_frees_its_lock(make_fit, store, eventually, monkeypatch, role):
    monkeypatch.setattr(backend, "_GRACE_SECONDS", 1)

    class Impatient(Observer):
        def event(self, fit, event):
            if isinstance(event, StageEnded):
                raise KeyboardInterrupt

    fit = make_fit(role, fault="hang once")
    with open_runner("ray", store, observer=Impatient()) as runner:
        with pytest.raises(KeyboardInterrupt):
            runner.run([fit])
        eventually(all_cores_are_free)
        assert not store.has(fit.key)
        assert store.lock(fit.key)


def test_waiting_for_cores_is_said_aloud(make_fit, store, caplog, monkeypatch, eventually):
    monkeypatch.setattr(backend, "PATIENCE_SECONDS", 0.5)
    cores = ray.cluster_resources()["CPU"]
    taken = ray.util.placement_group([{"CPU": cores}])
    assert taken.wait(120)

    def release():
        try:
            eventually(lambda: f"has 0 of {cores:g} cores" in caplog.text)
        finally:
            ray.util.remove_placement_group(taken)

    threading.Thread(target=release).start()
    with caplog.at_level(logging.INFO, "weaktag"), open_runner("ray", store) as runner:
        runner.run([make_fit()])
    assert "A final fit is waiting for 1 core" in caplog.text
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_waiting_for_a_machine_is_a_warning_with_what_ray_reports(make_fit, store, monkeypatch):
    class Warned(logging.Handler):
        def emit(self, record):
            raise InterruptedError(record.getMessage())

    monkeypatch.setattr(backend, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(backend, "_GRACE_SECONDS", 0.5)
    monkeypatch.setattr(backend.log, "handlers", [Warned(logging.WARNING)])
    monkeypatch.setattr(capacity, "largest_size", lambda config: (capacity.Machine(4096),))
    said = r"(?s)needs 4096 core.*no node that is up.*`ray status` says.*Pending.*Recent failures"
    with open_runner("ray", store, cpus_per_fit=4096) as runner, pytest.raises(InterruptedError, match=said):
        runner.run([make_fit()])


def test_what_the_cluster_can_never_give_is_refused_at_once(make_fit, store):
    if "GPU" in ray.cluster_resources():
        pytest.skip("this machine has a GPU")
    with pytest.raises(WeaktagError, match=r"0\.5 GPU, but this Ray cluster has none"):
        open_runner("ray", store, gpus_per_fit=0.5).__enter__()
    with pytest.raises(WeaktagError, match="4096 cores"):
        open_runner("ray", store, cpus_per_fit=4096).__enter__()
    with open_runner("ray", store) as runner, pytest.raises(WeaktagError, match="has none"):
        runner.run([make_fit(device="cuda")])


def test_a_users_modules_reach_workers_that_cannot_import_them(make_fit, store, tmp_path, monkeypatch):
    (tmp_path / "my_maths.py").write_text("def entropy(log_p):\n    return -(log_p.exp() * log_p).sum(1)\n")
    (tmp_path / "my_loss.py").write_text(
        "import dataclasses, my_maths\n"
        "@dataclasses.dataclass(frozen=True)\n"
        "class Sharpen:\n"
        "    def loss(self, scores):\n"
        "        return scores.mean(my_maths.entropy(scores.log_probabilities()))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    fit = make_fit(stages=(Stage("sharpen", __import__("my_loss").Sharpen(), 20),))
    with open_runner("ray", store) as runner:
        curve = runner.run([fit])[0].facts["curve"]
    assert curve[-1][1] < curve[0][1]


def test_a_killed_worker_is_replaced_and_finished_voters_are_kept(make_fit, store, observer, caplog):
    fits = [make_fit("voter", 0), make_fit("voter", 1, "die once")]
    cores = int(ray.cluster_resources()["CPU"])  # One worker, so that the first voter has finished.
    with open_runner("ray", store, observer=observer, cpus_per_fit=cores) as runner:
        runner.run(fits)
    assert [len(make_fit.processes(fit)) for fit in fits] == [1, 2]
    assert [observer.about(fit) for fit in fits] == [[0, 1, "trained"]] * 2
    assert "was lost" in caplog.text


def test_a_fit_that_keeps_killing_its_worker_is_given_up(make_fit, store, monkeypatch):
    monkeypatch.setattr(backend, "ATTEMPTS", 2)
    fit = make_fit(fault="die")
    with open_runner("ray", store) as runner, pytest.raises(WeaktagError, match=r"after 2 attempts.*batch_size"):
        runner.run([fit])
    assert len(make_fit.processes(fit)) == 2


CALLER = """
import pickle, sys
from weaktag.platform.runners import open_runner
store, fit = pickle.load(sys.stdin.buffer)
with open_runner("auto", store) as runner:
    runner.run([fit])
"""


def test_a_killed_caller_leaves_no_worker_reservation_or_lock(make_fit, store, ray_cluster, eventually):
    fit = make_fit("voter", fault="hang once")
    assert not store.has(fit.key)
    caller = subprocess.Popen(
        [sys.executable, "-c", CALLER], stdin=subprocess.PIPE, env={**os.environ, "RAY_ADDRESS": ray_cluster}
    )
    try:
        caller.stdin.write(pickled(store, fit))
        caller.stdin.close()
        # Ray Train has reserved the cores and is still starting its worker: it would not clean up by itself.
        eventually(lambda: not all_cores_are_free() or caller.poll() is not None)
        assert store.lock(fit.key) is None
    finally:
        caller.send_signal(signal.SIGKILL)
        caller.wait()
    eventually(all_cores_are_free)
    assert store.lock(fit.key)
