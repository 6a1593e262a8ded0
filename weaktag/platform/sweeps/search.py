"""The driver's side of a sweep's trials: which one runs next, and recording each as it ends."""

import json
import logging
import time
from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta
from typing import Any
from urllib.parse import quote

import optuna
from optuna import samplers
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from weaktag.errors import WeaktagError
from weaktag.models.digests import derive_seed
from weaktag.platform.sweeps.folder import STUDY, Point, SweepFolder, Trial
from weaktag.platform.sweeps.spec import Space, Spec
from weaktag.platform.sweeps.sweep_file import Choice

_DRAWS = 300
"""After this many random points without a new one, the space counts as exhausted."""
log = logging.getLogger(__name__)


class Trials:
    """The trials of one command: those left unfinished, the defaults and the grid, and then what Optuna proposes.

    A runner calls `start`, passes on what the trial sends to `update`, and calls `end`. `trained_ahead` are the keys of
    fits that the driver has just trained for them.
    """

    def __init__(self, spec: Spec, folder: SweepFolder, trained_ahead: Collection[str] = ()) -> None:
        self._spec, self._folder, self._trained_ahead = spec, folder, set(trained_ahead)
        self._again = folder.having("unfinished", "failed")
        fixed = sorted(spec.grid_points(), key=lambda point: not (spec.searching and spec.is_default(point)))
        tried = {spec.grid_cell(trial.point) for trial in folder.current}
        self._fixed = [point for point in fixed if spec.grid_cell(point) not in tried]
        self._new = max(0, spec.trials - len(folder.current))
        """How many new trials may still start."""
        self._running: dict[int, tuple[Trial, dict[str, Any] | None]] = {}
        self._began, self._ended = time.monotonic(), 0
        # A table has nothing to learn from its trials, and may have no dev set.
        self._study = _Study(spec, folder) if spec.searching else None

    @property
    def left(self) -> int:
        """How many have not ended, at most."""
        return len(self._again) + self._new + len(self._running)

    def start(self) -> Trial | None:
        """The next trial, recorded as unfinished, or None if no more are to start."""
        number = len(self._folder.trials) + 1
        if self._again:
            earlier = self._again.pop(0)
            trial = self._spec.trial(earlier.trial, earlier.point)
        elif self._new and (point := self._new_point(number)):
            trial = self._spec.trial(number, point)
            self._new -= 1
        else:
            self._new = 0
            return None
        if self._study:
            self._study.start(trial.trial, trial.point)
        self._running[trial.trial] = trial, None
        self._folder.record(trial)
        return trial

    def _new_point(self, number: int) -> Point | None:
        if (minutes := self._spec.file.minutes) and number > 1 and time.monotonic() - self._began > 60 * minutes:
            log.info("The budget of %g minutes is spent, so no more trials start.", minutes)
            return None
        if self._fixed:
            return self._fixed.pop(0)
        if (point := self._study.propose(number) if self._study else None) is None:
            log.info("Every setting has been tried, so the search ends after %d trials.", number - 1)
        return point

    def update(self, trial: Trial, result: dict[str, Any] | None) -> None:
        if trial.trial in self._running:  # A stopped trial may still fail while it cancels its fit.
            self._running[trial.trial] = trial, result

    def end(self, number: int, error: str | None = None) -> None:
        """Record a trial. One that has not said how it ended was stopped early, or else lost with this `error`."""
        trial, result = self._running.pop(number)
        if trial.status == "unfinished":
            trial = replace(trial, status="failed" if error else "stopped", error=error)
            result = {"error": error} if error else None
        # A fit that was trained ahead counts for the first trial that uses it.
        for fit in (*trial.fits, *(result or {}).get("fits", ())):
            fit["reused"] &= fit["key"] not in self._trained_ahead
        self._trained_ahead -= {fit["key"] for fit in trial.fits}
        reused = sum(fit["reused"] for fit in trial.fits)
        trial = replace(trial, fits_trained=len(trial.fits) - reused, fits_reused=reused)
        if result and trial.status == "finished":
            result |= {"fits_trained": trial.fits_trained, "fits_reused": trial.fits_reused}
        self._folder.record(trial, result)
        if self._study:
            self._study.end(trial)
        self._ended += 1
        self._announce(trial, has_traceback="traceback" in (result or {}))

    def _announce(self, trial: Trial, has_traceback: bool) -> None:
        name = f"#{trial.trial} {trial.description}"
        if not self._spec.searching:
            name += f" on {trial.data}, seed {trial.seed}"
        if trial.status == "failed":
            where = f" (traceback in {self._folder.result_path(trial)})" if has_traceback else ""
            log.warning("%s failed: %s%s", name, trial.error, where)
            return
        if trial.status == "stopped":
            ending = f"stopped after stage {len(trial.stage_f1)}"
        else:
            ending = "finished" if trial.dev_f1 is None else f"dev F1 {100 * trial.dev_f1:.1f}"
        time_left = timedelta(seconds=round((time.monotonic() - self._began) / self._ended * self.left))
        rest = f" {self.left} to go, about {time_left}." if self.left else ""
        log.info("%s: %s; fits: %d trained, %d reused.%s", name, ending, trial.fits_trained, trial.fits_reused, rest)


def make_sampler(choice: Choice, seed: int, trials: int) -> samplers.BaseSampler:
    # Optuna's own ten random trials would be most of a small sweep.
    guided = {"seed": seed, "n_startup_trials": min(10, max(4, trials // 3))}
    known = {
        "tpe": (samplers.TPESampler, guided),
        "gp": (samplers.GPSampler, guided),
        "random": (samplers.RandomSampler, {"seed": seed}),
        "qmc": (samplers.QMCSampler, {"seed": seed}),
    }
    return choice.make("sampler", known, samplers.BaseSampler)


class _Study:
    """The Optuna study in `optuna.db`. It is rebuilt from the folder's trials, so the two cannot disagree."""

    def __init__(self, spec: Spec, folder: SweepFolder) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._spec = spec
        self._labels = [label for label, entry in spec.entries.items() if entry.space]
        self._seed = derive_seed(spec.seeds[0], "search", len(folder.trials))
        self._running: dict[int, optuna.Trial] = {}
        self._tried: list[tuple[str, object]] = []
        (folder.path / STUDY).unlink(missing_ok=True)
        self._study = optuna.create_study(
            storage=f"sqlite:///{quote(str(folder.path / STUDY))}",
            study_name="sweep",
            direction="maximize",
            sampler=make_sampler(spec.file.sampler, self._seed, spec.trials),
        )
        for trial in folder.having("finished", "stopped"):
            self.start(trial.trial, trial.point)
            self.end(trial)

    def propose(self, number: int) -> Point | None:
        """The sampler's choice, or a random point if that was tried or is refused by the algorithm.

        In a small space TPE keeps returning to its favourites.
        """
        if not self._labels:
            return None
        asked = self._study.ask()
        if self._is_new(point := self._draw(asked)):
            self._running[number] = asked
            return point
        self._study.tell(asked, state=TrialState.FAIL)
        random = optuna.create_study(sampler=samplers.RandomSampler(self._seed + number - 1))
        return next(filter(self._is_new, (self._draw(random.ask()) for _ in range(_DRAWS))), None)

    def start(self, number: int, point: Point) -> None:
        if number not in self._running:
            self._running[number] = self._given(point)
        self._running[number].set_user_attr("trial", number)
        self._tried.append((point.label, self._spec.algorithm(point)))

    def end(self, trial: Trial) -> None:
        """A stopped trial counts with the F1 that it had reached."""
        asked = self._running.pop(trial.trial)
        if trial.status == "failed":
            self._study.tell(asked, state=TrialState.FAIL)
        else:
            self._study.tell(asked, trial.stage_f1[-1] if trial.dev_f1 is None else trial.dev_f1)

    def _given(self, point: Point) -> optuna.Trial:
        """A point that the sampler did not choose. It learns the values that lie in their spaces; a default may not."""
        if point.label not in self._labels:
            return self._study.ask()
        spaces = self._spec.entries[point.label].varied
        within = {key: space for key, space in spaces.items() if _holds(space, point.values[key])}
        params = {self._name(point.label, key): _scalar(point.values[key]) for key in within}
        self._study.enqueue_trial({"algorithm": point.label, **params} if len(self._labels) > 1 else params)
        asked = self._study.ask()
        self._label(asked)
        for key, space in within.items():
            _suggest(asked, self._name(point.label, key), space)
        return asked

    def _draw(self, asked: optuna.Trial) -> Point:
        label = self._label(asked)
        spaces = self._spec.entries[label].varied
        values = {key: _suggest(asked, self._name(label, key), space) for key, space in spaces.items()}
        return Point(next(iter(self._spec.datasets)), label, values, self._spec.seeds[0])

    def _label(self, asked: optuna.Trial) -> str:
        return asked.suggest_categorical("algorithm", self._labels) if len(self._labels) > 1 else self._labels[0]

    def _name(self, label: str, key: str) -> str:
        return f"{label}.{key}" if len(self._labels) > 1 else key

    def _is_new(self, point: Point) -> bool:
        try:
            return (point.label, self._spec.algorithm(point)) not in self._tried
        except WeaktagError:
            return False


def _suggest(asked: optuna.Trial, name: str, space: Space) -> Any:
    match space:
        case CategoricalDistribution():
            choices = [_scalar(value) for value in space.choices]
            return space.choices[choices.index(asked.suggest_categorical(name, choices))]
        case IntDistribution():
            return asked.suggest_int(name, space.low, space.high, log=space.log)
        case FloatDistribution():
            value = asked.suggest_float(name, space.low, space.high, log=space.log)
            return min(max(float(f"{value:.3g}"), space.low), space.high)  # Short enough to read, and to type again.


def _holds(space: Space, value: Any) -> bool:
    if isinstance(space, CategoricalDistribution):
        return _scalar(value) in map(_scalar, space.choices)
    return isinstance(value, int | float) and space.low <= value <= space.high


def _scalar(value: Any) -> Any:
    """Optuna stores only scalars, and a plugin's setting may be a list."""
    return value if isinstance(value, str | int | float | None) else json.dumps(value, sort_keys=True)
