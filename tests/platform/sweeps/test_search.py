import statistics
from dataclasses import asdict

from weaktag.platform.sweeps.ledger import Trial
from weaktag.platform.sweeps.search import propose, should_stop
from weaktag.platform.sweeps.spec import read_spec


def search(spec, objective):
    """The trials of a sweep whose dev F1 is `objective(algorithm)`."""
    trials, waiting = [], spec.grid_points()
    while len(trials) < spec.trials and (point := waiting.pop(0) if waiting else propose(spec, trials)):
        algorithm = spec.algorithm(point)
        scores = {"dev": {"strict": {"f1": objective(algorithm)}}}
        trials.append(finished(len(trials) + 1, point.label, point.values, settings=asdict(algorithm), scores=scores))
    return trials


def finished(number=1, label="", varied=None, **fields):
    given = {"status": "finished", "algorithm": label, "data": "", "seed": 0, "settings": {}, **fields}
    return Trial(trial=number, label=label, varied=varied or {}, **given)


def test_the_search_closes_in_on_what_scores_well(write_spec):
    spec = read_spec(write_spec(algorithms="cupul", space={"tau": {"low": 0.05, "high": 0.95}}, trials=30))
    taus = [trial.settings["tau"] for trial in search(spec, lambda algorithm: 1 - abs(algorithm.tau - 0.8))]
    assert taus[0] == 0.5
    assert statistics.median(abs(tau - 0.8) for tau in taus[-12:]) < 0.12  # At random it would be about 0.3.


def test_the_algorithm_itself_is_searched_each_with_its_own_space(write_spec):
    rates = {"learning_rate": {"low": 1e-4, "high": 1e-2, "log": True}}
    path = write_spec(algorithms=["kfold-hard", "kfold-soft", "cupul"], space={**rates, "voters": [2, 3]}, trials=30)
    trials = search(read_spec(path), lambda algorithm: float(type(algorithm).__name__ == "KFoldSoft"))
    assert [trial.label for trial in trials[:3]] == ["kfold-hard", "kfold-soft", "cupul"]
    assert all(("voters" in trial.varied) == (trial.label == "cupul") for trial in trials[3:])
    assert sum(trial.label == "kfold-soft" for trial in trials[-15:]) > 7


def test_no_point_is_tried_twice_and_a_small_space_ends_early(write_spec):
    spec = read_spec(
        write_spec(algorithms="cupul", space={"voters": {"low": 3, "high": 6}, "tau": [0.4, 0.5]}, trials=20)
    )
    tried = [
        (trial.settings["voters"], trial.settings["tau"]) for trial in search(spec, lambda algorithm: algorithm.tau)
    ]
    assert sorted(tried) == [(voters, tau) for voters in (3, 4, 5, 6) for tau in (0.4, 0.5)]


def test_a_trial_stops_when_it_is_behind_the_median_at_the_same_share_of_its_stages():
    peers = [finished(stage_f1=scores) for scores in ([0.3, 0.9], [0.1, 0.4, 0.9, 0.9], [0.1, 0.1, 0.5, 0.9, 0.9, 0.9])]
    assert should_stop([0.1, 0.39], 4, peers)
    assert not should_stop([0.4, 0.1], 4, peers)
    assert not should_stop([0.0], 2, peers), "the first stage says too little"
    assert not should_stop([0.0, 0.0], 4, peers[:2]), "two peers are too few"
