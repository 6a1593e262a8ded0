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


def test_only_the_budget_may_change_unless_the_sweep_is_overwritten(search, trials, toy):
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


def test_an_edited_plugin_makes_it_another_sweep(search, tmp_path):
    search(1, algorithms="scripted:Scripted")
    edit(tmp_path / "scripted.py", "(1, 2, 3)", "(1, 2)")
    del sys.modules["scripted"]
    with pytest.raises(WeaktagError, match="another sweep: code"):
        search(2, algorithms="scripted:Scripted")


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

    assert trials(done.folder)[:2] == before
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
