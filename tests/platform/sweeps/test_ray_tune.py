import json
import os
import signal
import threading
from contextlib import closing

import pytest
import ray
from ray.tune import ExperimentAnalysis

import weaktag
from weaktag.errors import WeaktagError
from weaktag.platform.ray import backend
from weaktag.platform.sweeps.reading import read_spec
from weaktag.platform.sweeps.running import run_trial
from weaktag.platform.sweeps.spec import Tasks, read_data

pytestmark = pytest.mark.usefixtures("ray_cluster", "unlogged")


def test_a_search_on_tune_stops_a_weak_trial_and_outlives_ctrl_c_and_a_full_disk(
    write_spec, trials, full_disk, eventually, tmp_path, capsys
):
    acts = ["learn", "second", "raise", "third", "idle"]
    spec = write_spec((), {"steps": 12}, algorithms="scripted:Scripted", grid={"act": acts}, seeds=1, parallel=1)
    folder = weaktag.sweep(spec, tmp_path / "out").folder

    rows = trials(folder)
    assert [row["status"] for row in rows] == ["finished", "finished", "failed", "finished", "stopped"]
    assert (rows[2]["error"], len(rows[4]["stage_f1"])) == ("ZeroDivisionError: a bug", 2)
    assert json.loads((folder / "trials/1.json").read_text())["fits"][0]["via"] == "ray-task"
    assert capsys.readouterr().out == ""
    [results] = (folder / "tune").iterdir()
    frame = ExperimentAnalysis(str(results)).dataframe().sort_values("config/trial/number")
    assert list(frame["config/act"]) == acts
    assert list(frame["dev_f1"])[:2] == pytest.approx([row["scores"]["dev"]["strict"]["f1"] for row in rows[:2]])

    # Run again, it retries the failed trial.
    with full_disk("trials.jsonl"), pytest.raises(WeaktagError, match="No space left on device"):
        weaktag.sweep(spec, folder)

    def interrupt():
        eventually(lambda: trials(folder)[2]["status"] == "unfinished")
        os.kill(os.getpid(), signal.SIGINT)

    handler = signal.getsignal(signal.SIGINT)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        weaktag.sweep(spec, folder)
    assert [row["status"] for row in trials(folder)] == ["finished", "finished", "unfinished", "finished", "stopped"]
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_trial_waits_for_the_drivers_gpu_and_does_not_train_on_a_cpu(write_spec, store, monkeypatch):
    def give_up():
        raise WeaktagError("It waited for a node.")

    if "GPU" in ray.cluster_resources():
        pytest.skip("this machine has a GPU")
    monkeypatch.setattr(backend, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(backend, "_GRACE_SECONDS", 0.5)
    monkeypatch.setattr(backend, "autoscaler_report", give_up)
    spec, sent = read_spec(write_spec(algorithms="simple")), []
    trial, tasks = spec.trial(1, spec.grid_points()[0]), Tasks(spec, read_data(spec), "cuda")
    with closing(backend.RayBackend(store, None, None)) as drivers:
        drivers.device = "cuda"  # As it found the cluster, before the node went.
        run_trial(trial, tasks, store, drivers.for_trials(), lambda record, _: sent.append(record.error), print)
    assert sent == ["It waited for a node."]


def test_more_cores_than_any_node_has_are_refused_before_any_trial(write_spec, tmp_path):
    with pytest.raises(WeaktagError, match="largest node"):
        weaktag.sweep(write_spec(algorithms="simple", cpus_per_fit=4096), tmp_path / "out")
    assert not (tmp_path / "out").exists()
