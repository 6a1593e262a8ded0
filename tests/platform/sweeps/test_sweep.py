"""Whole sweeps on the local runner."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import optuna
import pytest

import weaktag
from weaktag.datasets.files import read_corpus
from weaktag.errors import WeaktagError


def test_a_search_shares_voters_chooses_on_dev_and_tests_only_the_winner(
    command, write_spec, trials, toy, tmp_path, logged
):
    space = {"tau": {"low": 0.3, "high": 0.9}, "curricula": [2, 3]}
    data = {"test": str(toy.folder / "dev.conll")}
    settings = {"voters": 2, "steps": 60, "outside_bias": 0}
    spec = write_spec(data, settings, algorithms="cupul", space=space, trials=3, seeds=2, name="mine")
    ended, folder = command("sweep", spec, "-o", "out", "--runner", "local"), tmp_path / "out"

    head = json.loads((folder / "sweep.json").read_text())
    rows, best = trials(folder), head["summary"]["best"]
    assert head["name"] == "mine"
    assert [(row["trial"], row["status"]) for row in rows] == [(1, "finished"), (2, "finished"), (3, "finished")]
    assert (rows[0]["settings"]["tau"], rows[0]["settings"]["curricula"]) == (0.5, 5)
    assert head["summary"]["fits"]["voter"] == {"uses": 6, "distinct": 2, "trained": 2}
    assert sum(row["fits_trained"] for row in rows) == 2 + 3
    assert not any("test" in row["scores"] or "test" in row["scores"]["dictionary"] for row in rows)
    winner = max(rows, key=lambda row: row["scores"]["dev"]["strict"]["f1"])
    assert best["trial"] == winner["trial"]
    assert f"The winner, #{winner['trial']}" in ended.out
    tested = [run["scores"]["test"]["strict"]["f1"] for run in best["runs"]]
    assert [run["seed"] for run in best["runs"]] == [0, 1]
    assert best["test"]["f1"]["mean"] == pytest.approx(sum(tested) / 2)
    assert json.loads((folder / "best/result.json").read_text())["settings"] == winner["settings"]
    assert weaktag.load(folder).tag(["It rained in Oslo all week ."])[0]["spans"][0]["text"] == "Oslo"
    assert sorted(path.name for path in (folder / "plots").iterdir()) == ["curricula.png", "tau.png"]
    study = optuna.load_study(study_name="sweep", storage=f"sqlite:///{folder}/optuna.db")
    assert study.best_value == winner["scores"]["dev"]["strict"]["f1"]

    parent, *children = logged()
    assert (parent.info.run_name, parent.data.metrics["test/f1"]) == ("sweep mine", best["test"]["f1"]["mean"])
    assert [run.data.metrics["dev/f1"] for run in children] == [row["scores"]["dev"]["strict"]["f1"] for row in rows]

    written = (folder / "sweep.json").stat().st_mtime_ns
    assert weaktag.sweep(spec, folder).summary == head["summary"]
    assert (folder / "sweep.json").stat().st_mtime_ns == written


def test_a_weak_trial_stops_a_failing_one_is_noted_and_none_is_ranked_on_its_own_sentences(
    write_spec, trials, tmp_path, unlogged
):
    (tmp_path / "clean.conll").write_text("Oslo\tB-LOC\nsells\tO\nrice\tB-FOOD\n")
    algorithms = [
        {"name": "scripted:Scripted", "grid": {"act": ["second", "raise", "third", "learn", "idle"]}},
        {"name": "scripted:Peeking", "grid": {"act": ["peek"]}},
    ]
    spec = write_spec({"clean": "clean.conll"}, {"steps": 12}, algorithms=algorithms, seeds=1, scheduler="asha")
    done = weaktag.sweep(spec, tmp_path / "out", runner="local")

    rows = {row["varied"]["act"]: row for row in trials(done.folder)}
    assert list(rows) == ["learn", "second", "raise", "third", "idle", "peek"], "the defaults come first"
    assert (rows["idle"]["status"], len(rows["idle"]["stage_f1"])) == ("stopped", 2)
    assert (rows["raise"]["status"], rows["raise"]["error"]) == ("failed", "ZeroDivisionError: a bug")
    assert "scripted.py" in json.loads((done.folder / "trials/3.json").read_text())["traceback"]
    peeked = json.loads((done.folder / "trials/6.json").read_text())
    assert peeked["details"]["saw"] == read_corpus(tmp_path / "clean.conll", complete=True).digest
    assert peeked["scores"]["dev"]["strict"]["f1"] > 0
    assert {row["trial"] for row in done.summary["leaderboard"]}.isdisjoint({3, 5})


@pytest.mark.parametrize("mode", ["search", "table"])
def test_a_plugin_that_trains_on_dev_without_uses_dev_fails_alone(write_spec, trials, unlogged, tmp_path, mode):
    spec = write_spec((), {"steps": 2}, algorithms=["scripted:Undeclared", "simple"], seeds=1, mode=mode)
    undeclared, simple = trials(weaktag.sweep(spec, tmp_path / "out", runner="local").folder)
    assert (undeclared["status"], simple["status"]) == ("failed", "finished")
    assert "Set `uses_dev = True`" in undeclared["error"]


def test_a_table_outlives_a_killed_driver_ctrl_c_a_full_disk_and_a_failed_trial(
    command, write_spec, trials, full_disk, logged, toy, tmp_path
):
    data = {"input": str(toy.folder / "dev.conll"), "keep_share": 0.5, "test": str(toy.folder / "dev.conll")}
    grid, folder = {"act": ["learn", "signal", "raise"]}, tmp_path / "out"
    spec = write_spec(data, {"steps": 8}, mode="table", algorithms="scripted:Scripted", grid=grid, seeds=2)
    sweep = ("sweep", spec, "-o", folder, "--runner", "local")

    def statuses():
        return [row["status"] for row in trials(folder)]

    (tmp_path / "signal").write_text("SIGKILL")
    assert subprocess.run([sys.executable, "-m", "weaktag", *sweep]).returncode == -signal.SIGKILL
    assert statuses() == ["finished", "unfinished"]
    first = trials(folder)[0]
    (tmp_path / "signal").write_text("SIGINT")
    assert command(*sweep).code == 130
    assert [run.info.status for run in logged()] == ["KILLED", "FINISHED", "KILLED"]
    (tmp_path / "signal").unlink()
    with full_disk("2.json"):
        assert "No space left on device" in command(*sweep).err
    assert statuses() == ["finished", "unfinished"]
    assert command(*sweep).code == 0
    assert statuses() == ["finished", "finished", "failed"] * 2
    (tmp_path / "fixed").touch()
    assert "test F1" in command(*sweep).out

    rows = trials(folder)
    assert rows[0] == first
    assert [(row["seed"], row["varied"]["act"]) for row in rows] == [(s, act) for s in (0, 1) for act in grid["act"]]
    assert [row["fits_trained"] for row in rows] == [1, 0, 1, 1, 1, 1], "the killed trial's fit was kept"
    scores = [row["scores"]["test"]["strict"]["f1"] for row in rows]
    means = [row["test"]["f1"]["mean"] for row in json.loads((folder / "sweep.json").read_text())["summary"]["table"]]
    assert means == pytest.approx([(one + other) / 2 for one, other in zip(scores[:3], scores[3:], strict=True)])
    digests = [json.loads((folder / f"trials/{n}.json").read_text())["data"]["digests"]["train"] for n in (1, 2, 4)]
    assert digests[0] == digests[1] != digests[2], "each seed hides other entities"
    assert not (folder / "best").exists()
    assert [run.info.status for run in logged()] == ["FINISHED"] * 7

    spec.write_text(spec.read_text().replace("seeds: 2", "seeds: 1"))
    assert command(*sweep).code == 0
    parent, *children = logged()
    assert [run.data.tags["status"] for run in children] == ["finished"] * 3 + ["superseded"] * 3
    assert (parent.data.tags["seeds"], children[0].inputs.dataset_inputs[0].dataset.name) == ("[0]", rows[0]["data"])
    for name in ("results.jsonl", "table.md", "table.tex", "table.csv"):
        assert Path(parent.info.artifact_uri.removeprefix("file://"), name).read_text() == (folder / name).read_text()


@pytest.mark.parametrize(
    ("data", "keys", "cause"),
    [
        ({"dev": "none"}, {}, "chooses on a dev set"),
        ({"partial": True}, {}, "is partial"),
        ({}, {"gpus_per_fit": 2}, "gpus_per_fit is 2"),
        ({}, {"grid": {"layers": [0, 9]}}, "layers=9"),
    ],
)
def test_what_cannot_work_is_refused_before_any_trial(write_spec, tmp_path, data, keys, cause):
    with pytest.raises(WeaktagError, match=cause):
        weaktag.sweep(write_spec(data, algorithms="simple", **keys), tmp_path / "out", runner="local")
    assert not (tmp_path / "out").exists()


def test_clean_sentences_that_are_in_the_dev_set_are_refused(write_spec, toy, tmp_path):
    with pytest.raises(WeaktagError, match="scored on what it was trained on"):
        weaktag.sweep(write_spec({"clean": str(toy.folder / "dev.conll")}, algorithms="simple"), tmp_path / "out")


def test_overwrite_never_writes_into_a_folder_that_is_not_a_sweep(write_spec, tmp_path):
    with pytest.raises(WeaktagError, match="not a weaktag sweep"):
        weaktag.sweep(write_spec(algorithms="simple"), tmp_path, overwrite=True)
