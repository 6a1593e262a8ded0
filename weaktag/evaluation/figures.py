"""A run's plots, as SVG images that a page can hold."""

import base64
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_BLUE, _ORANGE, _GREY = "#2563a8", "#c2570c", "#6b7280"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "weaktag",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


class Plot(NamedTuple):
    caption: str
    source: str
    """A data URL."""


def plots(result: Mapping[str, Any], *, stages: bool) -> Iterator[Plot]:
    """Those that a `result.json` has the numbers for. `stages` is whether its dev scores may be shown."""
    details, by_stage = result["details"], result["scores"].get("stages", ())
    if "difficulty" in details:
        caption = "How many labelled words have each difficulty, which is the voters' disagreement."
        yield _plot(caption, _difficulty, details["difficulty"])
    if "curricula" in details:
        caption = "Each curriculum's labelled words, and their mean difficulty. Training adds them from the left."
        yield _plot(caption, _curricula, details["curricula"])
    if stages and len(by_stage) > 1:
        yield _plot("Scores on the dev set after each stage of training.", _stages, by_stage)
    if "rounds" in details:
        yield _plot("What the held-out folds find in each round.", _rounds, details["rounds"])


def _plot(caption: str, draw: Callable[[Any, Any], None], values: Any) -> Plot:
    image = io.BytesIO()
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(4.6, 2.9))
        figure.subplots_adjust(left=0.16, right=0.85, bottom=0.17, top=0.88)
        draw(figure.subplots(), values)
        figure.savefig(image, format="svg", metadata={"Date": None})
    return Plot(caption, "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode())


def _difficulty(axes: Any, histogram: Mapping[str, Sequence[float]]) -> None:
    axes.stairs(histogram["counts"], histogram["edges"], fill=True, color=_BLUE)
    axes.set(xlabel="difficulty", ylabel="labelled words", yscale="symlog", ylim=(0, None))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_major_locator(MaxNLocator(5))


def _curricula(axes: Any, curricula: Sequence[Mapping[str, Any]]) -> None:
    words, difficulty = ([part[name] for part in curricula] for name in ("words", "difficulty"))
    _bars_and_line(axes, "curriculum", 1, ("labelled words", words), ("mean difficulty", difficulty))


def _rounds(axes: Any, rounds: Sequence[Mapping[str, Any]]) -> None:
    found, recall = [part["predicted"] for part in rounds], [100 * part["known_recall"] for part in rounds]
    _bars_and_line(axes, "round", 0, ("entities found", found), ("recall on known spans, %", recall))


def _bars_and_line(axes: Any, name: str, first: int, bars: tuple[str, list[Any]], line: tuple[str, list[Any]]) -> None:
    numbers = range(first, first + len(bars[1]))
    axes.bar(numbers, bars[1], color=_BLUE, alpha=0.75)
    axes.set_xlabel(name)
    axes.set_ylabel(bars[0], color=_BLUE)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    right = axes.twinx()
    right.plot(numbers, line[1], marker="o", color=_ORANGE)
    right.set_ylabel(line[0], color=_ORANGE)
    right.set_ylim(bottom=0)


def _stages(axes: Any, stages: Sequence[Mapping[str, Any]]) -> None:
    measures = [stage.get("strict") or stage["known"] for stage in stages]
    for name, label, colour in (("f1", "F1", _BLUE), ("precision", "precision", _ORANGE), ("recall", "recall", _GREY)):
        if name in measures[0]:
            values = [100 * part[name] for part in measures]
            axes.plot(range(1, len(stages) + 1), values, marker="o", label=label, color=colour)
    axes.set(xlabel="stage", ylabel="%")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
