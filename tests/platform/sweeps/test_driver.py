import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import optuna
import pytest
from ray.tune import ExperimentAnalysis

import weaktag
from weaktag.cli.tables import print_sweep
from weaktag.datasets.files import read_corpus
from weaktag.errors import WeaktagError
from weaktag.platform.tracking.experiment import open_experiment

pytestmark = pytest.mark.usefixtures("ray_cluster")


@pytest.fixture(autouse=True)
def own_store_and_experiment(request, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", request.node.name)
    monkeypatch.setenv("WEAKTAG_STORE", str(tmp_path / "store"))


def logged():
    """The parent run, and its children by trial."""
    with open_experiment() as experiment:
        runs = experiment.client.search_runs([experiment.id])
    [parent] = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    children = [run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
    return parent, sorted(children, key=lambda run: int(run.info.run_name.split()[0].lstrip("#")))


def test_a_search_shares_voters_chooses_on_dev_and_tests_only_the_winner(write_spec, trials, toy, tmp_path, capsys):
    space = {"tau": {"low": 0.3, "high": 0.9}, "curricula": [2, 3]}
    data = {"test": str(toy.folder / "dev.conll")}
    spec = write_spec(data, {"voters": 2, "steps": 60}, algorithms="cupul", space=space, trials=3, seeds=2, parallel=2)
    done = weaktag.sweep(spec, tmp_path / "out")

    rows, best = trials(done.folder), done.summary["best"]
    assert [(row["trial"], row["status"]) for row in rows] == [(1, "finished"), (2, "finished"), (3, "finished")]
    assert (rows[0]["settings"]["tau"], rows[0]["settings"]["curricula"]) == (0.5, 5)
    assert done.summary["fits"]["voter"] == {"uses": 6, "distinct": 2, "trained": 2}
    assert sum(row["fits_trained"] for row in rows) == 2 + 3
    assert not any("test" in row["scores"] or "test" in row["scores"]["dictionary"] for row in rows)
    winner = max(rows, key=lambda row: row["scores"]["dev"]["strict"]["f1"])
    assert best["trial"] == winner["trial"]
    tested = [run["scores"]["test"]["strict"]["f1"] for run in best["runs"]]
    assert [run["seed"] for run in best["runs"]] == [0, 1]
    assert best["test"]["f1"]["mean"] == pytest.approx(sum(tested) / 2)
    assert json.loads((done.folder / "best/result.json").read_text())["settings"] == winner["settings"]
    assert weaktag.load(done.folder).tag(["It rained in Oslo all week ."])[0]["spans"][0]["text"] == "Oslo"
    assert sorted(path.name for path in (done.folder / "plots").iterdir()) == ["curricula.png", "tau.png"]

    study = optuna.load_study(study_name="sweep", storage=f"sqlite:///{done.folder}/optuna.db")
    assert study.best_value == winner["scores"]["dev"]["strict"]["f1"]
    [tuned] = (done.folder / "tune").iterdir()
    frame = ExperimentAnalysis(str(tuned)).dataframe().sort_values("config/trial/number")
    assert list(frame["config/tau"]) == [row["settings"]["tau"] for row in rows]
    assert list(frame["dev_f1"]) == pytest.approx([row["scores"]["dev"]["strict"]["f1"] for row in rows])

    parent, children = logged()
    assert {run.info.status for run in (parent, *children)} == {"FINISHED"}
    assert [run.data.metrics["dev/f1"] for run in children] == [row["scores"]["dev"]["strict"]["f1"] for row in rows]
    assert parent.data.metrics["test/f1"] == best["test"]["f1"]["mean"]
    assert children[0].data.tags["digest/train"] == parent.data.tags["digest/train"] == toy.train.digest
    assert children[0].data.tags["version/code"]

    assert capsys.readouterr().out == ""
    print_sweep(done)
    assert f"The winner, #{winner['trial']}" in capsys.readouterr().out
    written = (done.folder / "sweep.json").stat().st_mtime_ns
    assert weaktag.sweep(spec, done.folder) == done
    assert (done.folder / "sweep.json").stat().st_mtime_ns == written
    with pytest.raises(WeaktagError, match="--overwrite"):
        weaktag.sweep(write_spec(data, algorithms="cupul", space=space), done.folder)


def test_a_weak_trial_stops_a_failing_one_is_noted_and_none_is_ranked_on_its_own_sentences(
    write_spec, trials, tmp_path
):
    (tmp_path / "clean.conll").write_text("Oslo\tB-LOC\nsells\tO\nrice\tB-FOOD\n")
    algorithms = [
        {"name": "scripted:Scripted", "grid": {"act": ["second", "third", "learn", "idle", "raise"]}},
        {"name": "scripted:Peeking", "grid": {"act": ["peek"]}},
    ]
    spec = write_spec({"clean": "clean.conll"}, algorithms=algorithms, seeds=1, parallel=1)
    done = weaktag.sweep(spec, tmp_path / "out")

    rows = {row["varied"]["act"]: row for row in trials(done.folder)}
    assert list(rows) == ["learn", "second", "third", "idle", "raise", "peek"], "the defaults come first"
    assert (rows["idle"]["status"], len(rows["idle"]["stage_f1"])) == ("stopped", 2)
    assert (rows["raise"]["status"], rows["raise"]["error"]) == ("failed", "ZeroDivisionError: a bug")
    assert "scripted.py" in json.loads((done.folder / "trials/5.json").read_text())["traceback"]
    peeked = json.loads((done.folder / "trials/6.json").read_text())
    assert peeked["details"]["saw"] == read_corpus(tmp_path / "clean.conll", complete=True).digest
    assert peeked["scores"]["dev"]["strict"]["f1"] > 0
    assert {row["trial"] for row in done.summary["leaderboard"]}.isdisjoint({4, 5})
    assert [run.info.status for run in logged()[1]][3:] == ["KILLED", "FAILED", "FINISHED"]


def test_a_table_outlives_a_killed_driver_ctrl_c_and_a_full_disk(
    write_spec, trials, toy, tmp_path, ray_cluster, eventually, capsys
):
    data = {"input": str(toy.folder / "dev.conll"), "keep_share": 0.5, "test": str(toy.folder / "dev.conll")}
    grid = {"act": ["learn", "wait", "raise"]}
    spec, folder = (
        write_spec(data, mode="table", algorithms="scripted:Scripted", grid=grid, seeds=2, parallel=1),
        tmp_path / "out",
    )

    def interrupted_by(number):
        (tmp_path / "waiting").unlink(missing_ok=True)
        with subprocess.Popen(
            [sys.executable, "-m", "weaktag", "sweep", spec, "-o", folder],
            env={**os.environ, "RAY_ADDRESS": ray_cluster},
            stderr=subprocess.PIPE,
            text=True,
        ) as driver:
            try:
                eventually(lambda: (tmp_path / "waiting").exists() or driver.poll() is not None, seconds=900)
                driver.send_signal(number)
                errors = driver.communicate(timeout=900)[1]
            finally:
                driver.kill()
        assert (tmp_path / "waiting").exists(), errors
        assert [row["status"] for row in trials(folder)] == ["finished", "unfinished"]
        return driver.returncode, errors

    assert interrupted_by(signal.SIGKILL)[0] == -signal.SIGKILL
    first = trials(folder)[0]
    code, errors = interrupted_by(signal.SIGINT)
    assert (code, "Traceback" in errors) == (130, False)
    parent, children = logged()
    assert [run.info.status for run in (parent, *children)] == ["KILLED", "FINISHED", "KILLED"]

    (tmp_path / "go").touch()
    (tmp_path / "mended").touch()
    if Path("/dev/full").exists():
        (folder / "trials/2.json.partial").symlink_to("/dev/full")
        with pytest.raises(WeaktagError, match="No space left on device"):
            weaktag.sweep(spec, folder)
    done = weaktag.sweep(spec, folder)
    rows = trials(folder)
    assert rows[0] == first
    assert [(row["seed"], row["varied"]["act"]) for row in rows] == [(s, act) for s in (0, 1) for act in grid["act"]]
    assert [row["fits_trained"] for row in rows] == [1, 0, 1, 1, 1, 1], "the killed trial's fit was kept"
    scores = [row["scores"]["test"]["strict"]["f1"] for row in rows]
    means = [row["test"]["f1"]["mean"] for row in done.summary["table"]]
    assert means == pytest.approx([(one + other) / 2 for one, other in zip(scores[:3], scores[3:], strict=True)])
    digests = [json.loads((folder / f"trials/{n}.json").read_text())["data"]["digests"]["train"] for n in (1, 2, 4)]
    assert digests[0] == digests[1] != digests[2], "each seed hides other entities"
    assert not (folder / "best").exists()
    parent, children = logged()
    assert [run.info.status for run in (parent, *children)] == ["FINISHED"] * 7
    print_sweep(done)
    assert "test F1" in capsys.readouterr().out


def test_a_sweep_of_the_first_release_opens_and_goes_on(trials, released):
    folder = released("9bd89fe")
    spec, before = folder / "sweep.yaml", trials(folder / "sweep")
    spec.write_text(spec.read_text().replace("trials: 2", "trials: 3"))
    done = weaktag.sweep(spec, folder / "sweep")

    assert trials(done.folder)[:2] == before
    assert sorted(row["trial"] for row in done.summary["leaderboard"]) == [1, 2, 3]
    assert len(optuna.load_study(study_name="sweep", storage=f"sqlite:///{done.folder}/optuna.db").trials) == 3


@pytest.mark.parametrize(
    ("data", "keys", "cause"),
    [
        ({"dev": "none"}, {}, "chooses on a dev set"),
        ({"partial": True}, {}, "is partial"),
        ({}, {"gpus_per_fit": 2}, "one GPU at most"),
        ({}, {"cpus_per_fit": 4096}, "largest node"),
        ({}, {"grid": {"layers": [0, 9]}}, "layers=9"),
    ],
)
def test_what_cannot_work_is_refused_before_any_trial(write_spec, tmp_path, data, keys, cause):
    with pytest.raises(WeaktagError, match=cause):
        weaktag.sweep(write_spec(data, algorithms="simple", **keys), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_clean_sentences_that_are_in_the_dev_set_are_refused(write_spec, toy, tmp_path):
    with pytest.raises(WeaktagError, match="scored on what it was trained on"):
        weaktag.sweep(write_spec({"clean": str(toy.folder / "dev.conll")}, algorithms="simple"), tmp_path / "out")


def test_overwrite_never_writes_into_a_folder_that_is_not_a_sweep(write_spec, tmp_path):
    with pytest.raises(WeaktagError, match="not a weaktag sweep"):
        weaktag.sweep(write_spec(algorithms="simple"), tmp_path, overwrite=True)
