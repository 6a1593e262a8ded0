"""Tune's schedulers and Optuna's samplers by name, with arguments that suit a sweep's reports."""

import math
import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from optuna import samplers

from weaktag.errors import WeaktagError, unknown_name
from weaktag.platform.sweeps.sweep_file import Choice

if TYPE_CHECKING:
    from ray.tune.schedulers import TrialScheduler

PROGRESS, STAGE_F1, DEV_F1 = "progress", "stage_f1", "dev_f1"
"""In a trial's reports. Trials differ in their number of stages, so their time is the percentage that is done."""
_GRACE = 40  # The second of five curricula: the first says too little.


def make_scheduler(choice: Choice) -> "TrialScheduler":
    from ray.tune import schedulers  # It takes seconds to import, and a table on the local runner needs none.

    judged = {"time_attr": PROGRESS, "grace_period": _GRACE}
    known = {
        # It would otherwise pause a trial that has too few peers, and a paused trial starts again.
        "median": (schedulers.MedianStoppingRule, judged | {"min_time_slice": math.inf}),
        "asha": (schedulers.ASHAScheduler, judged | {"max_t": 100, "reduction_factor": 2}),
        "fifo": (schedulers.FIFOScheduler, {}),
    }
    scheduler = _make("scheduler", choice, known, schedulers.TrialScheduler)
    if scheduler.metric is None:
        scheduler.set_search_properties(STAGE_F1, "max")
    return scheduler


def make_sampler(choice: Choice, seed: int, trials: int) -> samplers.BaseSampler:
    # Optuna's own ten random trials would be most of a small sweep.
    guided = {"seed": seed, "n_startup_trials": min(10, max(4, trials // 3))}
    known = {
        "tpe": (samplers.TPESampler, guided),
        "gp": (samplers.GPSampler, guided),
        "random": (samplers.RandomSampler, {"seed": seed}),
        "qmc": (samplers.QMCSampler, {"seed": seed}),
    }
    return _make("sampler", choice, known, samplers.BaseSampler)


def _make(what: str, choice: Choice, known: Mapping[str, tuple[type, Any]], base: type) -> Any:
    if ":" not in choice.name and choice.name.lower() not in known:
        raise unknown_name(what, choice.name, known)
    try:
        kind, defaults = known.get(choice.name.lower()) or (pkgutil.resolve_name(choice.name), {})
        if not (isinstance(kind, type) and issubclass(kind, base)):
            raise TypeError(f"it is no {base.__name__}")
        return kind(**defaults | (choice.model_extra or {}))
    except Exception as error:  # Whatever the class makes of the user's arguments.
        raise WeaktagError(f"Cannot make the {what} {choice.name}: {str(error).rstrip('.')}.") from error
