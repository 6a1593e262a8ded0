import statistics
from dataclasses import replace

import optuna
import pytest

from weaktag.platform.sweeps.config.spec import read_spec
from weaktag.platform.sweeps.search import Search
from weaktag.platform.sweeps.sweep_folder import SweepFolder


@pytest.fixture
def saved(tmp_path):
    return SweepFolder.start(tmp_path / "out", "name", "identity")


@pytest.fixture
def search(saved):
    def run(spec, objective):
        """Calls the searcher as Tune does, for trials whose dev F1 is `objective(algorithm)`."""
        searcher, calls = Search(spec, saved), 0
        while (config := searcher.suggest(name := str(calls := calls + 1))) != Search.FINISHED:
            if config is not None:
                trial = saved.trials[config["trial"]["number"]]
                f1 = objective(spec.algorithm(trial.point))
                saved.record(replace(trial, status="finished", scores={"dev": {"strict": {"f1": f1}}}))
                searcher.on_trial_complete(name, {"dev_f1": f1})
        return list(saved.trials.values())

    return run


def test_the_search_closes_in_on_what_scores_well(write_spec, search):
    spec = read_spec(write_spec(algorithms="cupul", space={"tau": {"low": 0.05, "high": 0.95}}, trials=30))
    taus = [trial.settings["tau"] for trial in search(spec, lambda algorithm: 1 - abs(algorithm.tau - 0.8))]
    assert taus[0] == 0.5
    assert statistics.median(abs(tau - 0.8) for tau in taus[-12:]) < 0.12  # At random it would be about 0.3.


def test_the_algorithm_itself_is_searched_each_with_its_own_space(write_spec, search):
    rates = {"learning_rate": {"low": 1e-4, "high": 1e-2, "log": True}}
    path = write_spec(algorithms=["kfold-hard", "kfold-soft", "cupul"], space={**rates, "voters": [2, 3]}, trials=30)
    trials = search(read_spec(path), lambda algorithm: float(type(algorithm).__name__ == "KFoldSoft"))
    assert [trial.label for trial in trials[:3]] == ["kfold-hard", "kfold-soft", "cupul"]
    assert all(("voters" in trial.varied) == (trial.label == "cupul") for trial in trials[3:])
    assert sum(trial.label == "kfold-soft" for trial in trials[-15:]) > 7


def test_no_point_is_tried_twice_and_a_small_space_ends_early(write_spec, search):
    spec = read_spec(
        write_spec(algorithms="cupul", space={"voters": {"low": 3, "high": 6}, "tau": [0.4, 0.5]}, trials=20)
    )
    tried = [
        (trial.settings["voters"], trial.settings["tau"]) for trial in search(spec, lambda algorithm: algorithm.tau)
    ]
    assert sorted(tried) == [(voters, tau) for voters in (3, 4, 5, 6) for tau in (0.4, 0.5)]


def test_a_resumed_search_goes_on_in_the_one_study_even_if_its_file_is_lost(write_spec, search, saved):
    space = {"tau": {"low": 0.05, "high": 0.95}}
    for trials in (3, 5, 7):
        done = search(read_spec(write_spec(algorithms="cupul", space=space, trials=trials)), lambda made: made.tau)
        study = optuna.load_study(study_name="sweep", storage=f"sqlite:///{saved.folder}/optuna.db")
        assert [trial.value for trial in study.trials] == [trial.settings["tau"] for trial in done]
        assert [trial.params["tau"] for trial in study.trials] == pytest.approx([t.dev_f1 for t in done], abs=1e-3)
        assert len(done) == trials
        if trials == 5:
            (saved.folder / "optuna.db").unlink()
