import json
import sys
from pathlib import Path

import optuna
import pytest

import weaktag
from weaktag.errors import WeaktagError
from weaktag.migrations import upgraded_settings

pytestmark = pytest.mark.usefixtures("unlogged")

RATES = {"learning_rate": {"low": 1e-3, "high": 1e-2}}
each_release = pytest.mark.parametrize("release", ["9bd89fe", "e37006e"])


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def model(folder, trial):
    return json.loads(Path(folder, f"trials/{trial}.json").read_text())["model"]


@pytest.fixture
def search(write_spec, tmp_path):
    """Runs or resumes one small search."""

    def run(trials, data=(), settings=(), overwrite=False, **keys):
        keys = {"algorithms": "simple", "space": RATES, "seeds": 1, "trials": trials, "early_stopping": False, **keys}
        spec = write_spec(data, {"steps": 2, **dict(settings)}, **keys)
        return weaktag.sweep(spec, tmp_path / "out", runner="local", overwrite=overwrite).folder

    return run


def test_only_a_searchs_budget_may_change_unless_the_sweep_is_overwritten(search, trials, toy):
    first = trials(search(1))
    for change, cause in [
        ({"settings": {"steps": 3}}, "steps was 2"),
        ({"settings": {"batch_size": 8}}, "batch_size is new"),
        ({"space": {"learning_rate": {"low": 1e-3, "high": 0.1}}}, "high was 0.01"),
        ({"seeds": 2}, r"seeds was \[0\]"),
        ({"algorithms": ["simple", "mcrf"]}, "algorithms was"),
        ({"data": {"dev": str(toy.folder / "train.conll")}}, "dev differs"),
    ]:
        with pytest.raises(WeaktagError, match=f"holds another sweep: .*{cause}.*--overwrite"):
            search(2, **change)
    assert trials(search(2))[:1] == first
    assert [row["settings"]["steps"] for row in trials(search(1, settings={"steps": 3}, overwrite=True))] == [3]


def test_an_edited_plugin_makes_it_another_search(search, tmp_path):
    search(1, algorithms="scripted:Scripted")
    edit(tmp_path / "scripted.py", "(1, 2, 3)", "(1, 2)")
    del sys.modules["scripted"]
    with pytest.raises(WeaktagError, match="another sweep: code"):
        search(2, algorithms="scripted:Scripted")


@pytest.fixture
def table(write_spec, trials, toy, tmp_path):
    """Runs or changes one small table. Gives its trials, and its results as method, corpus and seed."""

    def run(algorithms, seeds=1, shares=0.5, steps=2):
        data = {"input": str(toy.folder / "dev.conll"), "label": "toy", "keep_share": shares}
        spec = write_spec(data, {"steps": steps}, mode="table", algorithms=algorithms, seeds=seeds)
        folder = weaktag.sweep(spec, tmp_path / "out", runner="local").folder
        results = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
        return trials(folder), [(it["method"], it["corpus"][-3:], it["seed"]) for it in results]

    return run


def test_adding_to_a_table_runs_only_what_is_new(table):
    first, _ = table("simple", [1])
    seeded, _ = table("simple", [0, 1])  # Seed 0 hides other entities, and now comes first.
    rows, results = table(["mcrf", "simple"], [0, 1], [0.5, 0.9])
    assert (rows[:1], rows[:2], len(rows)) == (first, seeded, 8)
    assert results == [
        (name, share, seed) for share in ("0.5", "0.9") for seed in (0, 1) for name in ("mcrf", "simple")
    ]


def test_an_edited_plugin_reruns_its_own_rows_and_says_so(table, tmp_path, caplog):
    before, results = table(["scripted:Scripted", "simple"])
    edit(tmp_path / "scripted.py", "(1, 2, 3)", "(1, 2)")
    del sys.modules["scripted"]
    rows, after = table(["scripted:Scripted", "simple"])
    assert "Running 1 trial of scripted:Scripted again: code differs." in caplog.text
    assert [(row["status"], len(row["stage_f1"])) for row in rows[::2]] == [("superseded", 3), ("finished", 2)]
    assert (rows[1], len(rows), after) == (before[1], 3, results)


def test_a_trial_counts_only_while_the_file_asks_for_it(table, caplog):
    def statuses(*given, **changes):
        rows, results = table(*given, **changes)
        assert len(results) == sum(row["status"] == "finished" for row in rows)
        return [row["status"] for row in rows]

    failing = {"name": "scripted:Scripted", "set": {"act": "raise"}}
    assert statuses(["simple", "mcrf", failing]) == ["finished", "finished", "failed"]
    assert statuses("simple", steps=3) == ["superseded"] * 3 + ["finished"]
    assert "of simple again: set > steps was 2." in caplog.text and "Leaving out 1 trial" in caplog.text
    assert statuses(["simple", "mcrf"]) == ["finished"] * 2 + ["superseded"] * 2


def test_a_table_reruns_the_trials_of_changed_data_but_never_becomes_a_search(
    write_spec, trials, toy, tmp_path, caplog
):
    for dev in ("dev.conll", "train.conll"):
        spec = write_spec({"dev": str(toy.folder / dev)}, {"steps": 2}, mode="table", algorithms="simple", seeds=1)
        folder = weaktag.sweep(spec, tmp_path / "out", runner="local").folder
    assert [row["status"] for row in trials(folder)] == ["superseded", "finished"]
    assert "again: data > dev differs" in caplog.text
    edit(spec, "mode: table", "mode: search")
    with pytest.raises(WeaktagError, match='another sweep: mode was "table"'):
        weaktag.sweep(spec, folder, runner="local")


@each_release
def test_a_table_in_an_earlier_releases_format_grows(released, trials, release):
    """The releases stored a search. With its rates as a grid, its trials are a table's."""
    before = trials(released(release) / "sweep")
    head = json.loads(Path("sweep/sweep.json").read_text())
    head["summary"] = {"mode": "table", "budget": head["summary"]["budget"]}
    Path("sweep/sweep.json").write_text(json.dumps(head))
    rates = json.dumps([*(row["varied"]["learning_rate"] or "auto" for row in before), 0.5])
    edit("sweep.yaml", "space:", "mode: table\ngrid:")
    edit("sweep.yaml", "{low: 0.003, high: 0.03, log: true}\ntrials: 2", rates)
    rows = trials(weaktag.sweep("sweep.yaml", "sweep", runner="local").folder)
    assert rows[:2] == [row | {"definition": None} for row in before]
    assert [(row["status"], row["varied"]) for row in rows[2:]] == [("finished", {"learning_rate": 0.5})]


def test_the_device_is_settled_once_for_all_trials_and_all_later_commands(search, monkeypatch):
    offers = iter(["cpu"])
    monkeypatch.setattr("weaktag.models.hardware.default_device", lambda: next(offers, "cuda"))
    search(1)
    folder = search(2)
    assert [(model(folder, trial)["device"], model(folder, trial)["layers"]) for trial in (1, 2)] == [("cpu", 0)] * 2


def test_a_sweep_from_a_gpu_does_not_go_on_without_one(released, trials):
    before = trials(released("e37006e") / "sweep")
    edit("sweep/trials/2.json", '"device": "cpu"', '"device": "cuda"')
    edit("sweep.yaml", "trials: 2", "trials: 3")
    with pytest.raises(WeaktagError, match="trained on cuda, and there is only cpu"):
        weaktag.sweep("sweep.yaml", "sweep", runner="local")
    assert trials(Path("sweep")) == before


def test_a_sweep_keeps_a_default_that_has_changed_since(released, trials):
    released("e37006e")
    edit("sweep/trials.jsonl", '"batch_size": 32', '"batch_size": 5')
    edit("sweep.yaml", "trials: 2", "trials: 3")
    done = weaktag.sweep("sweep.yaml", "sweep", runner="local")
    assert [row["settings"]["batch_size"] for row in trials(done.folder)] == [5, 5, 5]
    assert json.loads(Path("sweep/best/result.json").read_text())["settings"]["batch_size"] == 5


@pytest.mark.parametrize(("gamma", "bias"), [(None, 0.0), (10.0, None)])
def test_the_first_releases_cupul_had_no_estimated_bias(gamma, bias):
    assert upgraded_settings("cupul", {"gamma": gamma, "priors": None, "entity_rate": 0.16})["outside_bias"] == bias


def test_a_trial_of_another_recipe_runs_again_before_it_is_ranked(search, trials, caplog):
    folder = search(2)
    first = trials(folder)[0]
    edit(folder / "trials/2.json", '"layers": 0', '"layers": "all"')
    search(3)
    assert "#2 was trained with layers=all" in caplog.text
    assert [model(folder, trial)["layers"] for trial in (1, 2, 3)] == [0, 0, 0]
    assert trials(folder)[0] == first


@each_release
def test_a_sweep_of_an_earlier_release_goes_on(released, trials, release):
    before = trials(released(release) / "sweep")
    edit("sweep.yaml", "trials: 2", "trials: 3")
    done = weaktag.sweep("sweep.yaml", "sweep", runner="local")

    assert trials(done.folder)[:2] == [row | {"definition": None} for row in before]
    assert json.loads(Path("sweep/sweep.json").read_text())["name"] == "rates", "e37006e wrote optuna.db"
    assert sorted(row["trial"] for row in done.summary["leaderboard"]) == [1, 2, 3]
    assert len(optuna.load_study(study_name="sweep", storage="sqlite:///sweep/optuna.db").trials) == 3


@each_release
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("steps: 30", "steps: 31"),
        ("seeds: 1", "seeds: 2"),
        ("algorithms: simple", "algorithms: [simple, mcrf]"),
        ("space:", "space:\n  batch_size: [8, 16]"),
        ("dev: dev.jsonl", "dev: dev.jsonl, dictionary_share: 0.5"),
    ],
)
def test_a_sweep_of_an_earlier_release_is_told_from_another(released, release, old, new):
    released(release)
    edit("sweep.yaml", old, new)
    with pytest.raises(WeaktagError, match="holds another sweep"):
        weaktag.sweep("sweep.yaml", "sweep", runner="local")
