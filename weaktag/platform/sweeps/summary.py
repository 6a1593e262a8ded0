"""What the trials add up to: a leaderboard with its uncertainty or a table of means."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from weaktag.evaluation.scores import headline, interval, paired_p_value
from weaktag.platform.sweeps.folder import SweepFolder, Trial

_SIGNIFICANCE = 0.05
_FINEST_P_VALUE = 0.001
"""What the bootstrap's number of resamples can still show."""
_SPLITS = ("dev", "test")


def leaderboard(folder: SweepFolder) -> list[dict[str, Any]]:
    """The finished trials by dev F1. Of equals the earlier wins, so nothing displaces the paper's settings by a tie."""
    ranked = sorted(folder.having("finished"), key=lambda trial: (-(trial.dev_f1 or 0), trial.trial))
    counts = [np.array(folder.result(trial)["counts"]["dev"]) for trial in ranked]
    # The first is first because it was the luckiest of many, so the level is shared among its comparisons.
    level = max(_SIGNIFICANCE / max(1, len(ranked) - 1), _FINEST_P_VALUE)
    rows = []
    for trial, own in zip(ranked, counts, strict=True):
        p_value = None if trial is ranked[0] else paired_p_value(counts[0], own)
        rows.append(
            {
                "trial": trial.trial,
                "description": trial.description,
                "dev_f1": trial.dev_f1,
                "interval": interval(own),
                "p_value": p_value,
                "tied": p_value is not None and p_value >= level,
            }
        )
    return rows


def table(trials: Sequence[Trial]) -> list[dict[str, Any]]:
    """One row for each grid point on each data set, over its seeds."""
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.data, trial.description].append(trial)
    return [
        {
            "data": data,
            "description": description,
            "label": group[0].label,
            "varied": group[0].varied,
            "trials": [trial.trial for trial in group],
            **over_seeds([trial.scores for trial in group]),
            "warnings": list(dict.fromkeys(warning for trial in group for warning in trial.warnings)),
        }
        for (data, description), group in groups.items()
    ]


def over_seeds(runs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """From each seed's scores, the mean and the sample standard deviation of the tagger's and the dictionary's."""
    return {**_by_split(runs), "dictionary": _by_split([scores["dictionary"] for scores in runs])}


def fit_counts(trials: Sequence[Trial]) -> dict[str, dict[str, int]]:
    """By role: how often trials used a fit, how many different ones that was, and how many they had to train."""
    uses = [fit for trial in trials for fit in trial.fits]
    return {
        role: {
            "uses": count,
            "distinct": len({fit["key"] for fit in uses if fit["role"] == role}),
            "trained": sum(fit["role"] == role and not fit["reused"] for fit in uses),
        }
        for role, count in Counter(fit["role"] for fit in uses).items()
    }


def _by_split(runs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    measures = {split: [headline(run[split]) for run in runs] for split in _SPLITS if all(split in run for run in runs)}
    return {split: {name: _spread([row[name] for row in rows]) for name in rows[0]} for split, rows in measures.items()}


def _spread(values: Sequence[float]) -> dict[str, float | None]:
    return {"mean": statistics.fmean(values), "std": statistics.stdev(values) if len(values) > 1 else None}
