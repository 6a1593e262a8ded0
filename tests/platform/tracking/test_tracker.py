import json
import os
import resource
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import weaktag
from weaktag.platform.tracking import tracker
from weaktag.platform.tracking.tracker import experiment_name, log_folder, log_missed, open_experiment, safe_name

RUN, SWEEP = Path("run"), Path("sweep")
TITLE = "auto on text.txt"


def edit(path, change):
    content = json.loads(Path(path).read_text())
    change(content)
    Path(path).write_text(json.dumps(content))


def add_trial(number, status, **others):
    first = json.loads((SWEEP / "trials.jsonl").read_text().splitlines()[0])
    with (SWEEP / "trials.jsonl").open("a") as table:
        print(json.dumps(first | {"trial": number, "status": status, "varied": {"steps": 5}} | others), file=table)


def train():
    options = {"algorithm": "cupul", "encoder": "encoder", "settings": {"steps": 6, "voters": 2, "curricula": 3}}
    return weaktag.train("text.txt", "new", dictionary="terms.tsv", dev="dev.jsonl", runner="local", **options)


def test_train_logs_its_settings_scores_curves_and_files(logged):
    variables, result = dict(os.environ), train().result
    mlflow = logged()
    run = mlflow.runs()["cupul on text.txt"]
    assert result["mlflow"] == {"run_id": run.info.run_id, "model_uri": f"runs:/{run.info.run_id}/model"}
    assert run.info.status == "FINISHED"
    assert run.info.end_time - run.info.start_time >= 1000 * result["train_seconds"]
    assert run.data.params.items() >= {"voters": "2", "layers": "0", "data/dictionary": "terms.tsv"}.items()
    assert run.data.tags["digest/train"] == result["data"]["digests"]["train"]
    for derived in ("learning_rate", "gamma", "outside_bias"):
        assert result["settings"][derived] is None and run.data.params[derived] != "None"
    [used] = run.inputs.dataset_inputs
    assert (used.dataset.name, used.dataset.digest) == ("text.txt", result["data"]["digests"]["train"][:12])
    assert run.data.metrics["dev/f1"] == result["scores"]["dev"]["strict"]["f1"]
    assert {"dev/types/LOC/f1", "dictionary/dev/f1", "steps/voters/dev/f1", "loss/voter/2"} <= run.data.metrics.keys()
    assert [step for step, _ in mlflow.history(run, "stage/dev/f1")] == [1, 2, 3]
    assert mlflow.files(run) == {"result.json", "report.html", "model"}
    assert [name for name in os.environ.keys() - variables if "MLFLOW" in name] == []


def test_logging_a_run_again_or_its_copy_adds_and_uploads_nothing(logged, monkeypatch):
    def lengthen(result):
        result["fits"][0]["curve"] = [[1, float("nan")], *([step, 1 / step] for step in range(2, 1102))]
        result["scores"]["dev"]["types"]["R&D"] = {"f1": 0.25}

    edit("run/result.json", lengthen)
    log_folder(RUN)
    uploads, mlflow = [], logged()
    monkeypatch.setattr(type(mlflow.client), "log_artifact", lambda *given: uploads.append(given))
    log_folder(Path(shutil.copytree(RUN, "copy")))
    run = mlflow.runs()[TITLE]
    assert [step for step, _ in mlflow.history(run, "loss/voter/1")] == list(range(1, 1102))
    assert mlflow.history(run, "dev/types/R_x26_D/f1") == [(0, 0.25)]
    assert uploads == []


def test_an_interrupted_sweep_is_continued_in_the_same_runs(logged):
    finished, table = (SWEEP / "sweep.json").read_text(), (SWEEP / "trials.jsonl").read_text()
    first, second = map(json.loads, table.splitlines())
    (SWEEP / "trials.jsonl").write_text(f"{json.dumps(first)}\n{json.dumps(second | {'status': 'unfinished'})}\n")
    edit("sweep/sweep.json", lambda sweep: sweep.update(summary=None))
    log_folder(SWEEP)
    mlflow = logged()
    assert [run.info.status for _, run in sorted(mlflow.runs().items())] == ["FINISHED", "KILLED", "KILLED"]

    (SWEEP / "sweep.json").write_text(finished)
    (SWEEP / "trials.jsonl").write_text(table)
    defined = {"mode": "search", "algorithms": ["simple"], "seeds": [0]}
    edit("sweep/sweep.json", lambda sweep: sweep.update(format=2, definition=defined))
    add_trial(3, "stopped", stage_f1=[0.25])
    add_trial(4, "failed", error="No memory.")
    log_folder(SWEEP, Path("sweep.yaml"))
    *trials, parent = (run for _, run in sorted(mlflow.runs().items()))
    assert [run.info.status for run in (parent, *trials)] == ["FINISHED", "FINISHED", "FINISHED", "KILLED", "FAILED"]
    assert {run.data.tags["mlflow.parentRunId"] for run in trials} == {parent.info.run_id}
    assert parent.data.metrics["dev/f1"] == trials[1].data.metrics["dev/f1"] == second["scores"]["dev"]["strict"]["f1"]
    assert parent.data.params == {"mode": "search", "algorithms": "simple", "seeds": "[0]"}
    assert (parent.data.tags["best/trial"], "digest/train" in parent.data.tags) == ("2", True)
    assert (trials[3].info.run_name, trials[3].data.tags["error"]) == ("#4 simple steps=5", "No memory.")
    assert mlflow.history(trials[2], "stage/dev/f1") == [(1, 0.25)]
    assert mlflow.files(parent) == {"sweep.yaml", "sweep.json", "trials.jsonl", "model"}
    with open_experiment() as opened:
        assert set(opened.latest_to_compare()) == {run.info.run_id for run in trials[:2]}


def test_a_reused_fit_adds_nothing_to_a_sweeps_cost(logged):
    edit("sweep/trials/2.json", lambda result: result["fits"][0].update(reused=True))
    log_folder(SWEEP)
    first, second, _ = (run.data.metrics for _, run in sorted(logged().runs().items()))
    [[stage]] = [fit["stages"] for fit in json.loads((SWEEP / "trials/1.json").read_text())["fits"]]
    assert (first["train_seconds"], second["train_seconds"]) == (stage["seconds"], 0)


def test_a_deleted_experiment_and_its_runs_stay_deleted_and_new_runs_are_logged(logged, caplog):
    caplog.set_level("INFO", "weaktag")
    log_folder(RUN)
    before = logged()
    run = before.runs()[TITLE]
    before.client.delete_experiment(before.id)
    log_folder(RUN)
    log_folder(Path("tuned"))
    assert before.client.get_experiment(before.id).lifecycle_stage == "deleted"
    assert before.client.get_run(run.info.run_id).info.lifecycle_stage == "deleted"
    after = logged()
    assert list(after.runs()) == ["simple on text.txt"]
    assert after.client.get_experiment(after.id).name == f"{experiment_name()}-2"
    assert f"in {experiment_name()}-2" in caplog.text


def test_a_deleted_sweep_that_goes_on_logs_only_its_new_trials(logged):
    shutil.rmtree("sweep/best")
    log_folder(SWEEP)
    mlflow = logged()
    for run in mlflow.runs().values():
        mlflow.client.delete_run(run.info.run_id)
    log_folder(SWEEP)
    assert mlflow.runs() == {}
    add_trial(3, "stopped")
    log_folder(SWEEP)
    assert sorted(name.split()[0] for name in mlflow.runs()) == ["#3", "sweep"]


def test_a_database_that_a_full_disk_cut_short_is_made_again(logged, stored, monkeypatch, caplog):
    monkeypatch.setenv("WEAKTAG_HOME", str(stored / "home"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (250_000, limits[1]))
    try:
        log_folder(RUN)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Cannot log to MLflow" in caplog.text
    assert Path("home/mlflow.db").stat().st_size > 100_000
    assert "mlflow" not in json.loads((RUN / "result.json").read_text())
    log_missed()
    assert list(logged().runs()) == [TITLE]
    assert json.loads((RUN / "result.json").read_text())["mlflow"]["run_id"] == logged().runs()[TITLE].info.run_id


def test_a_database_that_the_user_named_is_never_emptied(stored, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{stored / 'mine.db'}")
    with closing(sqlite3.connect("mine.db")) as database:
        database.execute("CREATE TABLE runs (kilometres)")
        log_folder(RUN)
        assert database.execute("SELECT kilometres FROM runs").fetchall() == []


@pytest.mark.parametrize(("listens", "cause"), [(False, "Connection refused"), (True, "timed out")])
def test_a_server_that_is_down_or_silent_costs_one_try_and_a_warning(
    reserved_port, listens, cause, monkeypatch, caplog
):
    monkeypatch.setattr(tracker, "CONNECT_SECONDS", 1)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{reserved_port.getsockname()[1]}")
    if listens:
        reserved_port.listen()
    log_folder(SWEEP)
    [warning] = caplog.messages
    assert cause in warning and "`weaktag ui` sends" in warning and "hunter2" not in warning
    if listens:
        reserved_port.setblocking(False)
        reserved_port.accept()[0].close()
        with pytest.raises(BlockingIOError):
            reserved_port.accept()


def test_scores_arrive_while_the_artifact_store_is_down_and_files_follow(logged, stored, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_EXPERIMENT_NAME", "another")
        client = logged().client
    Path("blocked").write_text("a file where the artifacts' folder should be")
    client.create_experiment(experiment_name(), (stored / "blocked/artifacts").as_uri())
    log_folder(RUN)
    log_folder(Path("tuned"))
    mlflow = logged()
    run = mlflow.runs()[TITLE]
    assert (run.info.status, "dev/f1" in run.data.metrics) == ("FINISHED", True)

    Path("blocked").unlink()
    shutil.rmtree("tuned")
    log_missed()
    assert mlflow.files(run) == {"result.json", "report.html", "model"}
    assert f"MLflow does not get {stored / 'tuned'}" in caplog.text
    caplog.clear()
    caplog.set_level("INFO", "weaktag")
    log_missed()
    assert caplog.messages == []


def test_a_folder_that_fails_each_time_holds_up_no_other(logged, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "mlflow", None)
        for name in ("run", "tuned"):
            Path(name, "model/tagger.json").write_text("{")
            log_folder(Path(name))
    caplog.clear()
    log_missed()
    assert (len(logged().runs()), len(caplog.messages)) == (2, 2)


@pytest.mark.parametrize("fault", ["home", "mlflow"])
def test_a_home_that_cannot_be_written_or_a_missing_mlflow_costs_only_a_warning(fault, stored, monkeypatch, caplog):
    if fault == "home":
        monkeypatch.setenv("WEAKTAG_HOME", str(stored / "text.txt"))
    else:
        monkeypatch.setitem(sys.modules, "mlflow", None)
    caplog.set_level("INFO", "weaktag")
    log_folder(RUN)
    [warning] = caplog.messages
    assert warning.startswith("Cannot log to MLflow")


def test_only_uploads_may_take_long_unless_the_user_says_so(monkeypatch):
    seconds = []

    def noting(call):
        return lambda *given: seconds.append(os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"]) or call(*given)

    for name in ("_find_or_create", "_find", "_upload"):
        monkeypatch.setattr(tracker.Experiment, name, noting(getattr(tracker.Experiment, name)))
    shutil.rmtree("run/model")
    log_folder(RUN)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "60")
    log_folder(RUN)
    assert seconds == ["5", "20", "1800", "60", "60"]


def test_two_processes_that_create_the_experiment_together_both_get_it(logged, monkeypatch):
    client = type(logged().client)
    create, ids = client.create_experiment, []

    def overtaken(*given):
        ids.append(create(*given))
        return create(*given)

    monkeypatch.setattr(client, "create_experiment", overtaken)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "made by two")
    assert [logged().id] == ids


def test_any_type_has_its_own_name_that_mlflow_accepts():
    from mlflow.utils.validation import _validate_metric

    types = ["R&D", "R+D", "R_D", "人名", "e\u0301", "a/b", "a//b", "/", "..", "..x", ".", "", "a:b"]
    names = [safe_name(name) for kind in (*types, "x" * 300, "x" * 301) for name in (kind, f"dev/{kind}/f1")]
    assert len(set(names)) == len(names)
    for name in names:
        _validate_metric(name, 1.0, 0, 0)
