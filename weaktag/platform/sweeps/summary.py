"""What the trials add up to: a leaderboard with its uncertainty or a table of means, and plots."""

import math
import statistics
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from weaktag.evaluation.scores import FEW_ENTITIES, headline, interval, paired_p_value, shared_level
from weaktag.platform.sweeps.folder import SweepFolder, Trial, as_typed
from weaktag.platform.sweeps.spec import Spec
from weaktag.platform.sweeps.sweep_file import AMOUNTS

_SPLITS = ("dev", "test")
Series = Mapping[str, Sequence[tuple[Any, float]]]
"""For each name in a legend, its trials' values and their F1."""


def leaderboard(folder: SweepFolder) -> list[dict[str, Any]]:
    """The finished trials by dev F1. Of equals the earlier wins, so nothing displaces the paper's settings by a tie."""
    ranked = sorted(folder.having("finished"), key=lambda trial: (-(trial.dev_f1 or 0), trial.trial))
    counts = [np.array(folder.result(trial)["counts"]["dev"]) for trial in ranked]
    level, rows = shared_level(len(ranked) - 1), []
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
            "few_entities": _few_entities(group[0].scores),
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


def _few_entities(scores: Mapping[str, Any]) -> dict[str, int]:
    """The sets that have too few entities for their scores to be trusted, with how many they have."""
    counts = {it: sum(part["support"] for part in scores[it]["types"].values()) for it in _SPLITS if it in scores}
    return {split: count for split, count in counts.items() if count < FEW_ENTITIES}


def _by_split(runs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    measures = {split: [headline(run[split]) for run in runs] for split in _SPLITS if all(split in run for run in runs)}
    return {split: {name: _spread([row[name] for row in rows]) for name in rows[0]} for split, rows in measures.items()}


def _spread(values: Sequence[float]) -> dict[str, float | None]:
    return {"mean": statistics.fmean(values), "std": statistics.stdev(values) if len(values) > 1 else None}


def plot_effects(spec: Spec, trials: Sequence[Trial], folder: Path) -> None:
    """Optuna's plots would not do: a table has no study, and a study lacks the defaults that lie outside a space."""
    split = "test" if any("test" in trial.scores for trial in trials) else "dev"
    for name, panels in pictures(spec, trials, split).items():
        folder.mkdir(exist_ok=True)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # A label in a script that the font lacks.
            _figure(spec, panels, f"{split} F1").savefig(folder / f"{name}.png", dpi=130)


def pictures(spec: Spec, trials: Sequence[Trial], split: str) -> dict[str, dict[str, Series]]:
    """By the file's name and then by what is varied.

    A setting has a picture of its own. A corpus's shares and counts stand side by side on one scale of F1, so that one
    can read off how many clean sentences a dictionary is worth.
    """
    found: dict[tuple[str, str], dict[str, list[tuple[Any, float]]]] = defaultdict(lambda: defaultdict(list))
    for trial in (trial for trial in trials if "strict" in trial.scores.get(split, {})):
        dataset, f1 = spec.datasets[trial.data], 100 * trial.scores[split]["strict"]["f1"]
        found["algorithm", "algorithm"][trial.data].append((trial.label, f1))
        for key in spec.entries[trial.label].varied:
            name = trial.label + (f" on {trial.data}" if len(spec.datasets) > 1 else "")
            found[key, key][name].append((trial.varied.get(key), f1))
        alike = [other.amounts for other in spec.datasets.values() if other.name == dataset.name]
        swept = [key for key in dataset.amounts if len({amounts.get(key) for amounts in alike}) > 1]
        for key in swept or dataset.amounts:  # A trial that is on no curve is a dot beside them.
            others = (f"{other}={value:g}" for other, value in dataset.amounts.items() if other != key)
            name = " ".join([f"{trial.description} on {dataset.name}", *others])
            found[f"curves-{dataset.options.name.partition(':')[0]}", key][name].append((dataset.amounts[key], f1))
    varied: dict[str, dict[str, Series]] = defaultdict(dict)
    for (file, key), series in found.items():
        if len({str(value) for points in series.values() for value, _ in points}) > 1:
            varied[file][key] = series
    return varied


def _figure(spec: Spec, panels: Mapping[str, Series], measure: str) -> Figure:
    entries, columns = sum(map(len, panels.values())), len(panels) + 1
    figure = Figure(figsize=(3.6 * columns, 3.8 + 0.2 * math.ceil(entries / columns)), layout="constrained")
    row, colours = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], count()
    for axes, (key, series) in zip(row, panels.items(), strict=True):
        log = any(getattr(entry.space.get(key), "log", False) for entry in spec.entries.values())
        _draw(axes, key, series, {name: f"C{next(colours)}" for name in series}, log)
    row[0].set_ylabel(measure)
    figure.legend(loc="outside upper center", ncols=columns, fontsize="small")
    return figure


def _draw(axes: Axes, key: str, series: Series, colours: Mapping[str, str], log: bool) -> None:
    """Dots are trials. A line joins the means of a curve, and of a setting whose values repeat."""
    values = [value for points in series.values() for value, _ in points]
    numeric = all(type(value) in (int, float) for value in values)
    # Numbers among names, such as a gamma that is left to be derived, keep their order.
    kinds = sorted(values, key=lambda value: (0, value) if type(value) in (int, float) else (1, 0))
    names = list(dict.fromkeys(map(_name, kinds)))
    for name, points in series.items():
        placed = [(value if numeric else names.index(_name(value)), f1) for value, f1 in points]
        axes.scatter(*zip(*placed, strict=True), color=colours[name], alpha=0.6, label=_name(name))
        means = {x: statistics.fmean(f1 for other, f1 in placed if other == x) for x in sorted({x for x, _ in placed})}
        if key in AMOUNTS or len(means) <= len(placed) / 2:
            style: dict[str, Any] = {} if numeric else {"linestyle": "", "marker": "_", "markersize": 24}
            axes.plot(list(means), list(means.values()), color=colours[name], **style)
    if not numeric:
        axes.set_xticks(range(len(names)), names, rotation=30 * (len("".join(names)) > 50))
        axes.set_xlim(-0.5, len(names) - 0.5)
    elif log:
        axes.set_xscale("log")
    elif all(type(value) is int for value in values):
        axes.locator_params(axis="x", integer=True)
    axes.set_xlabel(key)
    axes.grid(alpha=0.25)


def _name(value: Any) -> str:
    """Matplotlib would read a dollar sign as the start of a formula."""
    return as_typed(value).replace("$", r"\$")
