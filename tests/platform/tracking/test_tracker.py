import json
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from weaktag.errors import WeaktagError
from weaktag.platform.tracking import tracker as tracking
from weaktag.platform.tracking.mlflow_client import Destination, safe_name
from weaktag.platform.tracking.mlflow_ui import answers, server_command
from weaktag.platform.tracking.tracker import open_tracker, serve_ui


@pytest.fixture(autouse=True)
def own_experiment(request, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", request.node.name)


def logged():
    destination = Destination()
    runs = destination.client.search_runs([destination.experiment_id])
    assert len({run.info.run_name for run in runs}) == len(runs), "a run was logged twice"
    return {run.info.run_name: run for run in runs}


def history(run, name):
    return sorted((point.step, point.value) for point in Destination().client.get_metric_history(run.info.run_id, name))


def test_a_parent_and_its_children_arrive_with_all_that_they_logged(tmp_path, capfd):
    report = tmp_path / "result.json"
    report.write_text("{}")
    with open_tracker() as tracker, tracker.run("sweep's id", "sweep") as parent:
        parent.artifact(report)
        report.unlink()
        with pickle.loads(pickle.dumps(parent)).child("1", "trial") as child:
            child.params({"tau": 0.5, "model": {"layers": "all"}})
            child.tags({"digest": "abc"})
            child.metrics({"dev": {"R&D": {"f1": 0.25}, "share": None, "name": "x"}}, step=3)
            child.curve("loss", [(step, 1 / step) for step in range(1, 1201)])

    runs = logged()
    trial = runs["trial"]
    assert tracker.delivered
    assert tracker.run_id(parent) == runs["sweep"].info.run_id == trial.data.tags["mlflow.parentRunId"]
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    assert trial.data.params == {"tau": "0.5", "model/layers": "all"}
    assert trial.data.tags["digest"] == "abc"
    assert trial.data.metrics.keys() == {"dev/R_x26_D/f1", "loss"}
    assert history(trial, "dev/R_x26_D/f1") == [(3, 0.25)]
    assert len(history(trial, "loss")) == 1200
    assert [file.path for file in Destination().client.list_artifacts(tracker.run_id(parent))] == ["result.json"]
    assert not parent.journal.folder.exists()
    assert capfd.readouterr() == ("", "")


def test_the_ui_compares_the_newest_sweeps_finished_trials_or_else_whole_runs():
    with open_tracker() as tracker, tracker.run("a", "sweep") as parent:
        trials = [parent.child(name, name) for name in "123"]
        for trial, status in zip(trials, ("FINISHED", "KILLED", "FINISHED"), strict=True):
            trial.end(status)
    assert set(Destination().latest_to_compare()) == {tracker.run_id(trial) for trial in trials[::2]}
    with open_tracker() as later, later.run("b", "run") as run:
        pass
    assert Destination().latest_to_compare() == [later.run_id(run), tracker.run_id(parent)]


def test_any_type_has_its_own_name_that_mlflow_accepts():
    from mlflow.utils.validation import _validate_metric

    types = [
        "R&D",
        "R+D",
        "R_D",
        "人名",
        "e\u0301",
        "a/b",
        "a//b",
        "/",
        "..",
        "..x",
        ".",
        "",
        "a:b",
        "x" * 300,
        "x" * 301,
    ]
    names = [safe_name(name) for kind in types for name in (kind, f"dev/{kind}/f1")]
    assert len(set(names)) == len(names)
    for name in names:
        _validate_metric(name, 1.0, 0, 0)


def test_a_resumed_run_is_the_same_run_and_repeats_no_point():
    with pytest.raises(ZeroDivisionError), open_tracker() as tracker, tracker.run("same", "run") as run:
        run.params({"runner": "local"})
        run.curve("loss", [(1, 0.5)])
        raise ZeroDivisionError
    assert logged()["run"].info.status == "FAILED"
    with open_tracker() as tracker, tracker.run("same", "run") as run:
        run.params({"runner": "ray", "seed": 1})
        run.curve("loss", [(1, 0.5), (2, 0.25)])
    [run] = logged().values()
    assert (run.info.status, run.data.params) == ("FINISHED", {"runner": "local", "seed": "1"})
    assert history(run, "loss") == [(1, 0.5), (2, 0.25)]


def test_ctrl_c_leaves_no_run_running():
    with pytest.raises(KeyboardInterrupt), open_tracker() as tracker, tracker.run("a", "sweep") as parent:
        parent.child("1", "never ended")
        raise KeyboardInterrupt
    assert [run.info.status for run in logged().values()] == ["KILLED", "KILLED"]


DRIVER = """
from weaktag.platform.tracking.tracker import open_tracker
with open_tracker() as tracker:
    run = tracker.run("a", "sweep")
    run.child("1", "done").end()
    run.child("2", "busy").metrics({"f1": 0.5})
    print(run.journal.folder, flush=True)
    input()
"""


def test_the_next_command_closes_a_killed_drivers_runs_but_not_a_living_ones(eventually):
    with subprocess.Popen([sys.executable, "-c", DRIVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:
        folder = driver.stdout.readline().decode().strip()
        eventually(lambda: "busy" in logged())
        with open_tracker():
            pass
        assert logged()["sweep"].info.status == "RUNNING"
        driver.kill()
    with Path(folder, "entries.jsonl").open("a") as file:
        file.write('{"format": 1, "run": "a", "act')
    with open_tracker():
        pass
    runs = logged()
    assert {name: run.info.status for name, run in runs.items()} == {
        "sweep": "KILLED",
        "done": "FINISHED",
        "busy": "KILLED",
    }
    assert history(runs["busy"], "f1") == [(0, 0.5)]


def test_a_run_whose_end_met_a_full_disk_is_closed_by_the_next_command(caplog, monkeypatch):
    def full(path, mode="r", *arguments, real=Path.open, **options):
        return real(Path("/dev/full") if mode == "ab" else path, mode, *arguments, **options)

    if not Path("/dev/full").exists():
        pytest.skip("this system has no device that is always full")
    with monkeypatch.context() as patch, open_tracker() as tracker, tracker.run("a", "run"):
        patch.setattr(Path, "open", full)
    assert "No space left on device" in caplog.text
    assert not tracker.delivered
    with open_tracker():
        pass
    assert logged()["run"].info.status == "KILLED"


def test_an_outage_loses_nothing_whether_it_ends_in_the_run_or_after(
    tmp_path, monkeypatch, caplog, free_port, eventually
):
    database, port = Destination().uri, free_port()
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "made through the server")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{port}")
    (tmp_path / "notes.txt").write_text("kept")
    with open_tracker() as tracker, tracker.run("a", "ended while down") as run:
        run.metrics({"f1": 0.5})
        run.artifact(tmp_path / "notes.txt")
    assert not tracker.delivered
    assert "Connection refused" in caplog.text
    assert "the next weaktag train, sweep or ui sends it" in caplog.text

    command, environment = server_command(database, port, "--artifacts-destination", str(tmp_path / "artifacts"))
    caplog.clear()
    with open_tracker() as tracker, tracker.run("b", "outlasted it") as run:
        run.metrics({"f1": 0.75})
        eventually(lambda: "Training goes on" in caplog.text)
        server = subprocess.Popen(
            command, env=environment, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        try:
            eventually(lambda: answers(port) and "outlasted it" in logged())
        except BaseException:
            server.terminate()
            raise
    try:
        assert tracker.delivered
        found = {name: (run.info.status, run.data.metrics["f1"]) for name, run in logged().items()}
        assert found == {"ended while down": ("FINISHED", 0.5), "outlasted it": ("FINISHED", 0.75)}
        assert [path.read_text() for path in (tmp_path / "artifacts").rglob("notes.txt")] == ["kept"]
        caplog.set_level("INFO", "weaktag")
        serve_ui(browser=False)
        assert f"http://127.0.0.1:{port}/#/experiments/{Destination().experiment_id}/runs" in caplog.text
        assert "hunter2" not in caplog.text
    finally:
        server.terminate()
        server.wait()


def test_an_artifact_store_that_is_down_leaves_no_run_running(tmp_path):
    blocked = tmp_path / "blocked"
    blocked.write_text("a file where the artifacts' folder should be")
    destination = Destination()
    destination.client.rename_experiment(destination.experiment_id, str(tmp_path))
    destination.client.create_experiment(destination._experiment, (blocked / "artifacts").as_uri())
    with open_tracker() as tracker, tracker.run("a", "run") as run:
        run.artifact(blocked)
    assert not tracker.delivered
    assert logged()["run"].info.status == "FINISHED"
    blocked.unlink()
    with open_tracker() as tracker:
        pass
    assert tracker.delivered
    assert [path.name for path in blocked.rglob("*") if path.is_file()] == ["blocked"]


def test_the_logged_model_tags_raw_text_and_holds_no_pickle(make_fit, store, tmp_path):
    import mlflow.pyfunc
    import pandas as pd

    from weaktag.models.tagger import Tagger
    from weaktag.models.training.fit import Stage
    from weaktag.platform.execution.runners import open_runner

    fit = make_fit(stages=(Stage("only", make_fit().stages[0].objective, 60),))
    with open_runner("local", store) as runner:
        tagger = Tagger.of(fit.architecture, [store.weights(runner.run([fit])[0].checkpoint)])
    tagger.save(tmp_path / "model")
    with open_tracker() as tracker, tracker.run("a", "run") as run:
        run.model(tmp_path / "model")

    (tmp_path / "copy").mkdir()
    Destination().client.download_artifacts(tracker.run_id(run), "model", str(tmp_path / "copy"))
    model = mlflow.pyfunc.load_model(str(tmp_path / "copy" / "model"))
    texts = [record.text for record in make_fit.corpus.slice(0, 3).records()]
    expected = tagger.tag(texts)
    assert any(record["spans"] for record in expected)
    assert model.predict(texts) == model.predict(pd.DataFrame({"id": [1, 2, 3], "text": texts})) == expected
    assert model.predict(texts[0]) == tagger.tag(texts[:1])
    assert json.loads(json.dumps(expected)) == expected
    assert not [path for path in (tmp_path / "copy").rglob("*") if path.suffix in (".pkl", ".pt", ".bin")]


def test_without_mlflow_a_run_says_so_and_goes_on(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(tracking, "find_spec", lambda name: None)
    with open_tracker() as tracker, tracker.run("a", "run") as run:
        run.child("1", "trial").model(tmp_path)
    assert (tracker.uri, tracker.delivered, tracker.run_id(run)) == (None, False, None)
    assert "MLflow is not installed" in caplog.text
    assert logged() == {}


def test_the_ui_refuses_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(WeaktagError, match="Choose another"):
        serve_ui(taken.getsockname()[1], browser=False)
