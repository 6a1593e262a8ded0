"""A sweep's pictures: the score against each varied setting, and against each swept share or count of the data.

Optuna's slice plots would not do: a table has no study, and a study lacks the defaults that lie outside a space.
"""

import math
import statistics
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from weaktag.platform.sweeps.folder import Trial, as_typed
from weaktag.platform.sweeps.spec import Spec
from weaktag.platform.sweeps.sweep_file import AMOUNTS

Series = Mapping[str, Sequence[tuple[Any, float]]]
"""For each name in a legend, its trials' values and their F1."""


def plot_effects(spec: Spec, trials: Sequence[Trial], folder: Path) -> None:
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
        for key, amount in dataset.amounts.items():
            others = (f"{other}={value:g}" for other, value in dataset.amounts.items() if other != key)
            name = " ".join([f"{trial.description} on {dataset.name}", *others])
            found[f"curves-{dataset.options.name.partition(':')[0]}", key][name].append((amount, f1))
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
