"""One picture for each varied setting: the trials' scores against its values.

Optuna's slice plots would not do: a table has no study, and a study lacks the defaults that lie outside a space.
"""

import statistics
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from weaktag.platform.sweeps.folder import Trial, as_typed
from weaktag.platform.sweeps.spec import Spec

_Series = Mapping[str, Sequence[tuple[Any, float]]]


def plot_effects(spec: Spec, trials: Sequence[Trial], folder: Path) -> None:
    """Dots are finished trials. A line joins the means where values repeat, as in a grid."""
    split = "test" if any("test" in trial.scores for trial in trials) else "dev"
    scored = [trial for trial in trials if "strict" in trial.scores.get(split, {})]
    effects: dict[str, dict[str, list[tuple[Any, float]]]] = defaultdict(lambda: defaultdict(list))
    for trial in scored:
        dataset, f1 = spec.datasets[trial.data], 100 * trial.scores[split]["strict"]["f1"]
        effects["algorithm"][trial.data].append((trial.label, f1))
        for key in spec.entries[trial.label].varied:
            name = trial.label + (f" on {trial.data}" if len(spec.datasets) > 1 else "")
            effects[key][name].append((trial.varied.get(key), f1))
        for key, share in dataset.shares.items():
            effects[key][f"{trial.description} on {dataset.options.name}"].append((share, f1))
    for key, series in effects.items():
        if len({str(value) for points in series.values() for value, _ in points}) > 1:
            spaces = [entry.space.get(key) for entry in spec.entries.values()]
            log = any(getattr(space, "log", False) for space in spaces)
            folder.mkdir(exist_ok=True)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")  # A label in a script that the font lacks.
                _figure(key, series, f"{split} F1", log).savefig(folder / f"{key}.png", dpi=130)


def _figure(key: str, series: _Series, measure: str, log: bool) -> Figure:
    values = [value for points in series.values() for value, _ in points]
    numeric = all(type(value) in (int, float) for value in values)
    # Numbers among names, such as a gamma that is left to be derived, keep their order.
    kinds = sorted(values, key=lambda value: (0, value) if type(value) in (int, float) else (1, 0))
    names = list(dict.fromkeys(map(_name, kinds)))
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for name, points in series.items():
        placed = [(value if numeric else names.index(_name(value)), f1) for value, f1 in points]
        dots = axes.scatter(*zip(*placed, strict=True), alpha=0.6, label=_name(name))
        means = {x: statistics.fmean(f1 for other, f1 in placed if other == x) for x in sorted({x for x, _ in placed})}
        if len(means) <= len(placed) / 2:
            style = {"linestyle": "-"} if numeric else {"linestyle": "", "marker": "_", "markersize": 24}
            axes.plot(list(means), list(means.values()), color=dots.get_facecolor()[0], alpha=1, **style)
    if not numeric:
        axes.set_xticks(range(len(names)), names, rotation=30 * (len("".join(names)) > 50))
        axes.set_xlim(-0.5, len(names) - 0.5)
    elif log:
        axes.set_xscale("log")
    elif all(type(value) is int for value in values):
        axes.locator_params(axis="x", integer=True)
    axes.set(xlabel=key, ylabel=measure)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper center", ncols=min(3, len(series)), fontsize="small")
    return figure


def _name(value: Any) -> str:
    """Matplotlib would read a dollar sign as the start of a formula."""
    return as_typed(value).replace("$", r"\$")
