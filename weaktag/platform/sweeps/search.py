"""What to try next: Tune's `OptunaSearch` on the sweep's one study."""

import logging
import time
from dataclasses import asdict
from typing import Any
from urllib.parse import quote

import optuna
from optuna.trial import TrialState
from ray.tune.search.optuna import OptunaSearch

from weaktag.errors import WeaktagError
from weaktag.models.digests import derive_seed, digest_of
from weaktag.platform.sweeps.config.entries import Choices, Range, Space
from weaktag.platform.sweeps.config.spec import Point, Spec
from weaktag.platform.sweeps.strategies import DEV_F1, PROGRESS, make_sampler
from weaktag.platform.sweeps.sweep_folder import STUDY, SweepFolder, Trial

TRIAL = "trial"
"""The key of a trial's config that has its `number`, `algorithm`, `data` and `seed`. The others are its settings."""
_DRAWS = 300
log = logging.getLogger(__name__)


class Search(OptunaSearch):
    """Adds what `OptunaSearch` has no option for.

    - The defaults and the grid come first. As `points_to_evaluate`, a value outside its space would be an error.
    - Settings that were tried, or that the algorithm refuses together, are replaced by random ones. In a small space
      TPE keeps returning to its favourites.
    - `minutes` lets running trials finish, where Tune's `time_budget_s` would end them.
    """

    def __init__(self, spec: Spec, saved: SweepFolder) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._spec, self._saved, self._began = spec, saved, time.monotonic()
        self._labels = [label for label, entry in spec.entries.items() if entry.space]
        self._given: Point | None = None
        self._again = saved.having("unfinished", "failed")
        fixed = sorted(spec.grid_points(), key=lambda point: not (spec.searching and spec.is_default(point)))
        self._fixed = fixed[len(saved.trials) :]
        self.exhausted = False
        # A table has nothing to learn from its trials, and may have no dev set.
        url = f"sqlite:///{quote(str(saved.folder / STUDY))}"
        storage = optuna.storages.RDBStorage(url) if spec.searching else optuna.storages.InMemoryStorage()
        self._first_seed = derive_seed(spec.seeds[0], "search", len(saved.trials))
        sampler = make_sampler(spec.file.sampler, self._first_seed, spec.trials)
        metric = DEV_F1 if spec.searching else PROGRESS
        super().__init__(self._config, metric, "max", sampler=sampler, study_name="sweep", storage=storage)
        self._study = optuna.load_study(study_name="sweep", storage=storage)
        self._catch_up()

    @property
    def left(self) -> int:
        """How many trials are still to start, at most."""
        return 0 if self.exhausted else len(self._again) + max(0, self._spec.trials - len(self._saved.trials))

    def suggest(self, trial_id: str) -> Any:
        spec, number = self._spec, len(self._saved.trials) + 1
        if self._again:
            old = self._again.pop(0)
            number, self._given = old.trial, old.point
        elif not self.left:
            return self._finish()
        elif spec.file.minutes and number > 1 and time.monotonic() - self._began > 60 * spec.file.minutes:
            return self._finish(f"The budget of {spec.file.minutes:g} minutes is spent, so no more trials start.")
        else:
            self._given = self._fixed.pop(0) if self._fixed else None
        self._enqueue(number)
        point = super().suggest(trial_id)[TRIAL]
        if self._given is None and not self._is_new(point):
            self.on_trial_complete(trial_id, error=True)
            if (other := self._random_point()) is None:
                return self._finish(f"Every setting has been tried, so the search ends after {number - 1} trials.")
            self._fixed.append(other)
            return None  # Tune asks again.
        self._saved.record(Trial.at(number, point, spec))
        described = {"number": number, "algorithm": point.label, "data": point.data, "seed": point.seed}
        return {**point.values, TRIAL: described}

    def _finish(self, reason: str = "") -> str:
        if reason:
            log.info(reason)
        self.exhausted = True
        return self.FINISHED

    def _catch_up(self) -> None:
        """Close the trials of a killed command, and add those that the study lacks, as an older sweep's."""
        for running in self._study.get_trials(states=[TrialState.RUNNING]):
            self._study.tell(running.number, state=TrialState.FAIL)
        told = {trial.user_attrs.get(TRIAL) for trial in self._study.get_trials(states=[TrialState.COMPLETE])}
        for trial in self._saved.having("finished", "stopped") if self._spec.searching else ():
            if trial.trial not in told:
                self._given = trial.point
                self._enqueue(trial.trial)
                self._config(asked := self._study.ask())
                self._study.tell(asked, trial.stage_f1[-1] if trial.dev_f1 is None else trial.dev_f1)

    def _enqueue(self, number: int) -> None:
        params = {}
        if (point := self._given) is not None and point.label in self._labels:
            params = {"algorithm": point.label} if len(self._labels) > 1 else {}
            params |= {self._name(point.label, key): _plain(point.values[key]) for key in self._within(point)}
        self._study.enqueue_trial(params, user_attrs={TRIAL: number})

    def _config(self, trial: Any) -> dict[str, Any]:
        """Optuna's define-by-run function. A given point is drawn too, where it can be, so that Optuna knows it."""
        spec, given = self._spec, self._given
        if given is not None and given.label not in self._labels:
            return {TRIAL: given}
        label = trial.suggest_categorical("algorithm", self._labels) if len(self._labels) > 1 else self._labels[0]
        spaces = spec.entries[label].varied if given is None else self._within(given)
        values = {key: _draw(trial, self._name(label, key), space) for key, space in spaces.items()}
        return {TRIAL: given or Point(next(iter(spec.datasets)), label, values, spec.seeds[0])}

    def _name(self, label: str, key: str) -> str:
        return f"{label}.{key}" if len(self._labels) > 1 else key

    def _within(self, point: Point) -> dict[str, Space]:
        """The spaces that hold the point's values. An algorithm's default may lie outside."""
        spaces = self._spec.entries[point.label].varied
        return {key: space for key, space in spaces.items() if _holds(space, point.values.get(key))}

    def _is_new(self, point: Point) -> bool:
        try:
            settings = digest_of(asdict(self._spec.algorithm(point)))
        except WeaktagError:
            return False
        return all(digest_of(t.settings) != settings for t in self._saved.trials.values() if t.label == point.label)

    def _random_point(self) -> Point | None:
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(self._first_seed + len(self._saved.trials)))
        return next(filter(self._is_new, (self._config(study.ask())[TRIAL] for _ in range(_DRAWS))), None)


def _plain(value: Any) -> Any:
    """Optuna stores only these types."""
    return value if isinstance(value, str | int | float | None) else digest_of(value)


def _holds(space: Space, value: Any) -> bool:
    if isinstance(space, Range):
        return isinstance(value, int | float) and space.low <= value <= space.high
    return _plain(value) in map(_plain, space.values)


def _draw(trial: Any, name: str, space: Space) -> Any:
    if isinstance(space, Choices):
        choices = [_plain(value) for value in space.values]
        return space.values[choices.index(trial.suggest_categorical(name, choices))]
    if isinstance(space.low, int):
        return trial.suggest_int(name, space.low, int(space.high), log=space.log)
    value = trial.suggest_float(name, space.low, space.high, log=space.log)
    return min(max(float(f"{value:.3g}"), space.low), space.high)  # Short enough to read, and to type again.
