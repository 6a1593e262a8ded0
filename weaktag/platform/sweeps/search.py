"""What to try next, and when to give up on a trial. Both follow from the trials so far, so both survive a restart."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from weaktag.errors import WeaktagError
from weaktag.models.digests import derive_seed, digest_of
from weaktag.platform.sweeps.entries import Entry
from weaktag.platform.sweeps.ledger import Trial
from weaktag.platform.sweeps.spaces import Choices, Range, Space
from weaktag.platform.sweeps.spec import Point, Spec

_GUIDED_DRAWS, _DRAWS = 10, 300
_FIRST_STAGE_TO_JUDGE = 2
_PEERS = 3


def propose(spec: Spec, trials: Sequence[Trial]) -> Point | None:
    """Optuna's next point that has not been tried, or None if the spaces seem to hold no more."""
    entries = {label: entry for label, entry in spec.entries.items() if entry.space}
    if not entries:
        return None
    seed = derive_seed(spec.seeds[0], "search", len(trials))
    # TPE's own ten random trials would be most of a small sweep.
    guided = optuna.samplers.TPESampler(
        seed=seed, n_startup_trials=min(10, max(4, spec.trials // 3)), multivariate=len(entries) == 1
    )
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=guided)
    labels = CategoricalDistribution(list(entries))
    study.add_trials([_told(trial, entries[trial.label], labels) for trial in trials if _informs(trial, entries)])
    tried = {(trial.label, digest_of(trial.settings)) for trial in trials}
    for draw in range(_DRAWS):
        if draw == _GUIDED_DRAWS:  # In a small space, TPE keeps returning to its favourites.
            study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
        asked = study.ask({"label": labels})
        entry = entries[asked.params["label"]]
        values = {key: _draw(asked, f"{entry.label}/{key}", space) for key, space in entry.varied.items()}
        study.tell(asked, state=TrialState.FAIL)  # Which TPE ignores.
        point = Point(next(iter(spec.datasets)), entry.label, values, spec.seeds[0])
        try:
            if (entry.label, digest_of(asdict(spec.algorithm(point)))) not in tried:
                return point
        except WeaktagError:  # Values that the algorithm takes one by one, but not together.
            continue
    return None


def should_stop(stage_f1: Sequence[float], stages: int, peers: Iterable[Trial]) -> bool:
    """Whether a trial's best dev F1 so far is below the median of the finished trials' when they had come as far.

    Trials differ in their number of curricula, so "as far" is a share of the stages, rounded down to the peer's.
    """
    done = len(stage_f1)
    reached = ((peer, math.floor(done * len(peer.stage_f1) / stages)) for peer in peers if peer.status == "finished")
    others = [max(peer.stage_f1[:count]) for peer, count in reached if count]
    return done >= _FIRST_STAGE_TO_JUDGE and len(others) >= _PEERS and max(stage_f1) < statistics.median(others)


def _informs(trial: Trial, entries: dict[str, Entry]) -> bool:
    return trial.label in entries and trial.status in ("finished", "stopped")


def _distribution(space: Space) -> BaseDistribution:
    """Choices go by their position, since Optuna takes only plain values."""
    if isinstance(space, Choices):
        return CategoricalDistribution(range(len(space.values)))
    if isinstance(space.low, int):
        return IntDistribution(space.low, int(space.high), log=space.log)
    return FloatDistribution(space.low, space.high, log=space.log)


def _draw(asked: optuna.Trial, name: str, space: Space) -> Any:
    if isinstance(space, Choices):
        return space.values[asked.suggest_categorical(name, range(len(space.values)))]
    if isinstance(space.low, int):
        return asked.suggest_int(name, space.low, int(space.high), log=space.log)
    value = asked.suggest_float(name, space.low, space.high, log=space.log)
    return min(max(float(f"{value:.3g}"), space.low), space.high)  # Short enough to read, and to type again.


def _told(trial: Trial, entry: Entry, labels: CategoricalDistribution) -> optuna.trial.FrozenTrial:
    params: dict[str, Any] = {"label": entry.label}
    distributions: dict[str, BaseDistribution] = {"label": labels}
    for key, space in entry.varied.items():
        # The paper's value of a setting may lie outside its space.
        if (value := _within(space, trial.varied.get(key))) is not None:
            params[f"{entry.label}/{key}"], distributions[f"{entry.label}/{key}"] = value, _distribution(space)
    value = trial.dev_f1 if trial.status == "finished" else max(trial.stage_f1)
    return optuna.trial.create_trial(params=params, distributions=distributions, value=value)


def _within(space: Space, value: Any) -> Any:
    if isinstance(space, Range):
        return value if isinstance(value, int | float) and space.low <= value <= space.high else None
    return next((i for i, choice in enumerate(space.values) if digest_of(choice) == digest_of(value)), None)
