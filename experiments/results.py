"""Write `docs/results.md` and its figures from what `papers.py` saved: `python experiments/results.py`."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

from cells import EXPERIMENTS
from matplotlib.figure import Figure
from papers import RESULTS, saved
from published import COLUMNS, PUBLISHED

DOCS = Path(__file__).parents[1] / "docs"
Record = dict[str, Any]


def f1(record: Record) -> float:
    return 100 * record["strict"]["f1"]


def where(records: Iterable[Record], **wanted: object) -> list[Record]:
    return [record for record in records if all(record[name] == value for name, value in wanted.items())]


def spread(records: Sequence[Record], value: Callable[[Record], float] = f1) -> str:
    if not records:
        return ""
    values = [value(record) for record in records]
    deviation = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    seeds = "" if len(values) == 3 else f" ({len(values)})"
    marks = "†" * any(r["details"].get("gold_priors") for r in records) + "‡" * any(r["warnings"] for r in records)
    return f"{statistics.mean(values):.1f}{deviation}{seeds}{marks}"


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *others = (f"| {' | '.join(row)} |" for row in (header, *rows))
    return "\n".join([first, "|---" * len(header) + "|", *others])


def table(experiment: str) -> str:
    records, cells = saved(experiment), list(EXPERIMENTS[experiment]("full"))
    if not records:
        return f"This is not measured: `python experiments/papers.py {experiment}`."
    columns = COLUMNS.get(experiment) or tuple(dict.fromkeys(cell.column for cell in cells))
    published, modes = PUBLISHED.get(experiment, {}), dict.fromkeys(record["mode"] for record in records)

    def rows() -> Iterator[list[str]]:
        for row in dict.fromkeys([*(cell.row for cell in cells), *published]):
            for mode in modes:
                if own := where(records, row=row, mode=mode):
                    yield [row, mode, *(spread(where(own, column=column)) for column in columns)]
            if row in published:
                yield [row, "paper", *("" if value is None else str(value) for value in published[row])]
        if experiment == "auto":
            alone = (
                spread(where(records, row="simple", mode="cpu", column=c), lambda r: 100 * r["dictionary"])
                for c in columns
            )
            yield ["The dictionary alone", "", *alone]

    machines = "; ".join(sorted({record["hardware"] for record in records}))
    return f"{markdown(['', 'Mode', *columns], rows())}\n\n`papers.py {experiment}`, on {machines}."


def kfold_extras() -> str:
    records = where(saved("incomplete"), row="kfold-soft")
    values: dict[str, Callable[[Record], float]] = {
        "Hidden entities recovered, %": lambda r: 100 * r["recovered"]["share"],
        "Precision of the added entities, %": lambda r: 100 * r["recovered"]["precision"],
        "All entities in the completed corpus, %": lambda r: 100 * r["recovered"]["share_of_all"],
        "Rounds run": lambda r: len(r["details"]["rounds"]),
    }
    rows = []
    for mode in dict.fromkeys(record["mode"] for record in records):
        groups = [where(records, mode=mode, column=column) for column in COLUMNS["incomplete"]]
        rows += [[name, mode, *(spread(group, value) for group in groups)] for name, value in values.items()]
        tests = (", ".join(f"{record['p_value']:.3f}" for record in group) for group in groups)
        rows.append(["p that soft is no better than hard, by seed", mode, *tests])
    return markdown(["`kfold-soft`", "Mode", *COLUMNS["incomplete"]], rows)


def operating_table(columns: Mapping[str, tuple[str, Callable[[Record], float]]]) -> str:
    """A row for each label set that was run. A column has one run's share, in percent."""
    records = where(saved("operating_point"), seed=0)

    def cell(labels: str, run: str, value: Callable[[Record], float]) -> str:
        return next((f"{100 * value(record):.1f}" for record in where(records, labels=labels, run=run)), "")

    names = dict.fromkeys(record["labels"] for record in records)
    return markdown(["", *columns], ([name, *(cell(name, *column) for column in columns.values())] for name in names))


def bias_table() -> str:
    columns: dict[str, tuple[str, Callable[[Record], float]]] = {
        "Labels alone": ("simple", itemgetter("alone")),
        "`simple`": ("simple", itemgetter("f1")),
        "`auto`, no corrections": ("unmended", itemgetter("f1")),
    }
    for run in ("auto", "cupul"):
        columns[f"`{run}`, no bias"] = run, lambda r: r["by_bias"]["0"]
        columns[f"`{run}`, estimated"] = run, itemgetter("f1")
        columns[f"`{run}`, best"] = run, lambda r: max(r["f1"], *r["by_bias"].values())
    return operating_table(columns)


def curriculum_figure() -> str:
    """Figures 2 to 4, from the first seed of the fullest mode that was run."""
    records = sorted(where(saved("ablations"), column="wikigold"), key=lambda r: (r["mode"] != "full", r["seed"]))
    record = next(record for record in where(records, row="CuPUL") if record["stages"])
    figure = Figure(figsize=(12, 2.8), layout="constrained")
    errors, hardness, histogram, stages = figure.subplots(1, 4)
    numbers = [str(number) for number in range(1, len(record["stages"]) + 1)]
    errors.bar(numbers, [100 * (share or 0) for share in record["wrong_by_curriculum"]])
    errors.set(xlabel="curriculum", ylabel="wrong labels, %")
    hardness.bar(numbers, [part["difficulty"] or 0 for part in record["details"]["curricula"]])
    hardness.set(xlabel="curriculum", ylabel="mean difficulty")
    histogram.stairs(record["details"]["difficulty"]["counts"], record["details"]["difficulty"]["edges"], fill=True)
    histogram.set(xlabel="difficulty", ylabel="labelled words", yscale="log")
    for row, label in (("CuPUL", "distant labels"), ("Ensembled labels", "ensembled labels")):
        for line in where(records, row=row, mode=record["mode"])[:1]:
            stages.plot(numbers, [100 * value for value in line["stages"]], marker="o", label=label)
    stages.set(xlabel="stage", ylabel="validation F1")
    stages.legend()
    (DOCS / "images").mkdir(exist_ok=True)
    figure.savefig(DOCS / "images/curricula.png", dpi=90)
    return (
        f"![Curricula on Wikigold](images/curricula.png)\n\nWikigold, mode `{record['mode']}`, seed {record['seed']}. "
        "From the left: each curriculum's wrong labels, its difficulty, the labelled words by difficulty, and the F1 "
        "after each stage."
    )


def shares_figure() -> str:
    """The second paper's Figure 4."""
    records, figure = saved("shares"), Figure(figsize=(10, 2.8), layout="constrained")
    for axes, measure in zip(figure.subplots(1, 3), ("precision", "recall", "f1"), strict=True):
        for row in ("simple", "mcrf", "kfold-soft"):
            points = sorted((float(r["column"]), 100 * r["strict"][measure]) for r in where(records, row=row, seed=0))
            axes.plot(*zip(*points, strict=True), marker="o", label=row)
        axes.set(xlabel="ρ", ylabel=measure.capitalize(), ylim=(0, 100), xticks=[share for share, _ in points])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(DOCS / "images/shares.png", dpi=90)
    return "![Precision, recall and F1 by the share of entities that is labelled](images/shares.png)"


def page() -> str:
    parts = {name: table(name) for name in EXPERIMENTS}
    extras = {"kfold_extras": kfold_extras(), "figure": curriculum_figure(), "shares_figure": shares_figure()}
    extras |= {"biases": bias_table()}
    return (RESULTS / "page.md").read_text(encoding="utf-8").format(**parts, **extras)


if __name__ == "__main__":
    (DOCS / "results.md").write_text(page(), encoding="utf-8")
