import statistics
from dataclasses import replace

import optuna
import pytest

from weaktag.platform.sweeps.folder import SweepFolder
from weaktag.platform.sweeps.reading import read_spec
from weaktag.platform.sweeps.search import Trials


@pytest.fixture
def folder(tmp_path):
    (started := SweepFolder.start(tmp_path / "out")).update(summary=None)
    return started


@pytest.fixture
def search(folder):
    def run(spec, objective):
        """Runs trials whose dev F1 is `objective(algorithm)`."""
        trials = Trials(spec, folder)
        while trial := trials.start():
            scores = {"dev": {"strict": {"f1": objective(spec.algorithm(trial.point))}}}
            trials.update(replace(trial, status="finished", scores=scores), None)
            trials.end(trial.trial)
        return list(folder.trials.values())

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


def test_the_study_is_made_from_the_records_whatever_became_of_its_file(write_spec, search, folder):
    space, file = {"tau": {"low": 0.05, "high": 0.95}}, folder.path / "optuna.db"
    for trials, harm in ((3, lambda: file.write_text("damaged")), (5, file.unlink), (7, lambda: None)):
        done = search(read_spec(write_spec(algorithms="cupul", space=space, trials=trials)), lambda made: made.tau)
        study = optuna.load_study(study_name="sweep", storage=f"sqlite:///{file}")
        assert [trial.value for trial in study.trials] == [trial.settings["tau"] for trial in done]
        assert [trial.params["tau"] for trial in study.trials] == pytest.approx([t.dev_f1 for t in done], abs=1e-3)
        assert len(done) == trials
        harm()


def test_no_trial_starts_once_the_minutes_are_spent(write_spec, search):
    spec = read_spec(write_spec(algorithms="cupul", space={"tau": {"low": 0.1, "high": 0.9}}, minutes=1e-9))
    assert len(search(spec, lambda algorithm: 0.5)) == 1


def test_a_fit_trained_ahead_counts_for_its_first_user_and_a_silent_trial_was_stopped_or_lost(write_spec, folder):
    trials = Trials(read_spec(write_spec(algorithms="cupul", grid={"tau": [0.4, 0.6]})), folder, ["shared"])
    for error in (None, "It died."):
        trial = trials.start()
        trials.update(replace(trial, stage_f1=[0.1], fits=[{"role": "voter", "key": "shared", "reused": True}]), None)
        trials.end(trial.trial, error)
    ended = [(trial.status, trial.error, trial.fits_trained, trial.fits_reused) for trial in folder.trials.values()]
    assert ended == [("stopped", None, 1, 0), ("failed", "It died.", 0, 1)]
