import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from weaktag.cli.ui import answers, serve, server_command
from weaktag.platform.tracking import tracker
from weaktag.platform.tracking.mlflow_client import Destination
from weaktag.platform.tracking.pending import notes, notes_folder
from weaktag.platform.tracking.tracker import tracked
from weaktag.platform.tracking.uploader import send


def test_a_sweep_is_followed_as_it_goes_and_continued_after_ctrl_c(sweep, logged, eventually, tmp_path, capfd):
    (tmp_path / "sweep.yaml").write_text("trials: 4")
    sweep.record("finished", "unfinished")
    with pytest.raises(KeyboardInterrupt), tracked(sweep.folder, "its id", "sweep"):
        eventually(lambda: len(logged()) == 3 and logged.statuses()["#2 cupul gamma=2"] == "RUNNING")
        sweep.record("finished", "stopped", "unfinished")
        eventually(lambda: len(logged()) == 4)
        assert logged.statuses()["sweep"] == "RUNNING"
        raise KeyboardInterrupt
    assert sorted(logged.statuses().values()) == ["FINISHED", "KILLED", "KILLED", "KILLED"]

    files = [str(tmp_path / "sweep.yaml")]
    with tracked(sweep.folder, "its id", "sweep", files=files, params={"mode": "search"}, tags={"digest": "abc"}):
        sweep.record("finished", "stopped", "finished", "failed")
        best = {"trial": 3, "description": "cupul gamma=3", "test": {"f1": {"mean": 0.5, "std": 0.125}}}
        sweep.summarise({"trials": {"finished": 2}, "best": best})
    runs = logged()
    parent, *trials = (runs[name] for name in ("sweep", *(f"#{n} cupul gamma={n}" for n in range(1, 5))))
    assert [run.info.status for run in (parent, *trials)] == ["FINISHED", "FINISHED", "KILLED", "FINISHED", "FAILED"]
    assert {run.data.tags["mlflow.parentRunId"] for run in trials} == {parent.info.run_id}
    assert (parent.data.params, parent.data.metrics) == ({"mode": "search"}, {"test/f1": 0.5, "test/f1_std": 0.125})
    assert (parent.data.tags["best/trial"], parent.data.tags["digest"]) == ("3", "abc")
    assert (trials[3].data.tags["error"], trials[3].data.params["gamma"]) == ("No memory.", "4.0")
    assert logged.history("#2 cupul gamma=2", "stage/dev/f1") == [(1, 0.25)]
    assert logged.history("#1 cupul gamma=1", "dev/f1") == [(0, sweep.result["scores"]["dev"]["strict"]["f1"])]
    assert logged.files("sweep") == {"sweep.yaml", "sweep.json", "trials.jsonl"}
    assert set(Destination().latest_to_compare()) == {trials[0].info.run_id, trials[2].info.run_id}
    assert list(notes_folder().iterdir()) == []
    assert capfd.readouterr() == ("", "")


def test_a_failed_run_does_not_log_the_older_run_in_its_folder(run_folder, logged):
    with pytest.raises(ZeroDivisionError), tracked(run_folder, "a", "run"):
        raise ZeroDivisionError
    assert (logged.statuses(), logged()["run"].data.metrics, logged.files("run")) == ({"run": "FAILED"}, {}, set())


DRIVER = """
import sys
from pathlib import Path
from weaktag.platform.tracking.tracker import tracked
with tracked(Path(sys.argv[1]), "its id", "sweep"):
    assert "mlflow" not in sys.modules
    input()
"""


def test_the_next_command_closes_a_killed_drivers_runs_but_not_a_living_ones(sweep, logged, eventually):
    import psutil

    sweep.record("finished", "unfinished")
    with subprocess.Popen([sys.executable, "-c", DRIVER, sweep.folder], stdin=subprocess.PIPE) as driver:
        eventually(lambda: len(logged()) == 3)
        send(Destination(), None, set())
        assert logged.statuses()["sweep"] == "RUNNING"
        [uploader] = psutil.Process(driver.pid).children()
        os.kill(uploader.pid, signal.SIGKILL)  # As when the machine goes down. Otherwise it would mark them itself.
        driver.kill()
    (sweep.folder / "sweep.json").write_text('{"id": "begun afresh with --overwrite"}')
    send(Destination(), None, set())
    assert logged.statuses() == {"sweep": "KILLED", "#1 cupul gamma=1": "FINISHED", "#2 cupul gamma=2": "KILLED"}


def test_an_outage_loses_nothing_whether_it_ends_in_the_run_or_after(
    run_folder, result, logged, tmp_path, monkeypatch, caplog, free_port, eventually
):
    database, port = Destination().uri, free_port()
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "made through the server")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{port}")
    with tracked(run_folder, "a", "ended while down"):
        pass
    assert "Connection refused" in caplog.text
    assert "the next weaktag train, sweep or ui sends it" in caplog.text

    command, environment = server_command(database, port, "--artifacts-destination", str(tmp_path / "artifacts"))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    caplog.clear()
    with ExitStack() as stack:
        with tracked(None, "b", "outlasted it") as entry:
            eventually(lambda: "Training goes on" in caplog.text)
            server = stack.enter_context(subprocess.Popen(command, env=environment, cwd=tmp_path, **quiet))
            stack.callback(server.terminate)
            eventually(lambda: answers(port) and "outlasted it" in logged())
            entry.result = result
        assert caplog.text.count("Training goes on") == 1
        assert logged.statuses() == {"ended while down": "FINISHED", "outlasted it": "FINISHED"}
        assert {run.data.metrics["fits_trained"] for run in logged().values()} == {3}
        assert logged.files("ended while down") == {"result.json"}
        assert notes() == []
        caplog.set_level("INFO", "weaktag")
        serve(5000, browser=False)
        assert f"http://127.0.0.1:{port}/#/experiments/{Destination().experiment_id}/runs" in caplog.text
        assert "The latest 2, compared" in caplog.text
        assert "hunter2" not in caplog.text


def test_without_mlflow_a_run_says_so_and_goes_on(monkeypatch, caplog, run_folder, logged):
    monkeypatch.setattr(tracker, "find_spec", lambda name: None)
    with tracked(run_folder, "a", "run"):
        pass
    assert "MLflow is not installed" in caplog.text
    assert (logged(), notes()) == ({}, [])


def test_a_home_that_cannot_be_written_costs_a_warning_and_not_the_run(monkeypatch, caplog, run_folder):
    monkeypatch.setenv("WEAKTAG_HOME", str(run_folder / "result.json"))
    caplog.set_level("INFO", "weaktag")
    with tracked(run_folder, "a", "run"):
        pass
    assert "MLflow will lack" in caplog.text
    assert "Logged to MLflow" not in caplog.text
