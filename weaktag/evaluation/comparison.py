"""Results side by side: a table of methods by corpora, and a leaderboard by corpus and protocol."""

import csv
import io
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from weaktag.datasets.formats.delimited import protect
from weaktag.evaluation.markup import Bold, as_latex, as_markdown, markdown_table, one_line
from weaktag.evaluation.reports import render
from weaktag.evaluation.results import Protocol, Result
from weaktag.evaluation.scores import FEW_ENTITIES, paired_p_value, shared_level

T = TypeVar("T")
Key = TypeVar("Key", bound=Hashable)

BUILT = "<!-- Written by `weaktag leaderboard`. Edit the results, and run it again. -->"
_PROTOCOL = {"encoder": "Encoder", "layers": "Layers", "decoder": "Decoder", "clean": "Clean sentences"}
_MARKS = {
    "≈": "A paired bootstrap over the sentences cannot tell it from the best.",
    "↓": "That bootstrap puts it below the best, at a level of 5% shared among the comparisons.",
    "†": "The priors are frequencies of gold labels.",
    "‡": "A run gave a warning, which its result records.",
    "§": f"Scored on fewer than {FEW_ENTITIES} entities, so that each moves F1 by a point or more.",
}
_MANY = 8
"""With more corpora than this, a table is too wide for a page."""
_AMOUNTS, _CLEAN = re.compile(r"( \w+=\S+)+$"), re.compile(r" clean_sentences=(\d+)$")
"""The end of the name that a sweep gives a corpus: all of its `key=value` parts, and `clean_sentences` alone."""


@dataclass(eq=False)
class Cell:
    """One method on one corpus under one protocol, over its seeds."""

    results: Sequence[Result]
    best: bool = False
    p_value: float | None = None
    """That it is no worse than the best. None unless both have counts."""
    tied: bool = False
    offered: str | None = None
    """The corpus's number of clean sentences, where that is shown with the method instead of in the corpus's name."""

    @property
    def column(self) -> tuple[str, str]:
        corpus, scored_on = self.first.column
        return _CLEAN.sub("", corpus) if self.offered else corpus, scored_on

    @property
    def first(self) -> Result:
        return self.results[0]

    @property
    def name(self) -> str:
        return self.first.method + " (upper bound)" * self.first.protocol.gold_labels

    @property
    def f1(self) -> float:
        return statistics.fmean(result.f1 for result in self.results)

    @property
    def deviation(self) -> float | None:
        return statistics.stdev(result.f1 for result in self.results) if len(self.results) > 1 else None

    @property
    def seeds(self) -> int | None:
        return None if self.first.paper else len(self.results)

    @property
    def counts(self) -> np.ndarray | None:
        """Summed over the seeds, so that a resample of the sentences is the same for all of them."""
        arrays = [result.counts.array for result in self.results if result.counts]
        return np.sum(arrays, axis=0) if len(arrays) == len(self.results) else None

    @property
    def marks(self) -> str:
        shown = {
            "≈": self.tied,
            "↓": self.p_value is not None and not self.tied,
            "†": self.first.protocol.gold_priors,
            "‡": any(result.warnings for result in self.results),
            "§": self.first.entities is not None and self.first.entities < FEW_ENTITIES,
        }
        return "".join(mark for mark, applies in shown.items() if applies)

    def mean(self, measure: str) -> float | None:
        values = [getattr(result, measure) for result in self.results]
        return None if None in values else statistics.fmean(values)

    def text(self, with_seeds: bool = False) -> str:
        spread = "" if self.deviation is None else f" ± {_percent(self.deviation)}"
        seeds = f" ({self.seeds})" if with_seeds and self.seeds else ""
        # A published figure is quoted, not rounded again.
        score = _percent(self.f1, 2).removesuffix("0") if self.first.paper else _percent(self.f1)
        text = f"{score}{spread}{seeds} {self.marks}".strip()
        return Bold(text) if self.best else text


def _cells(results: Iterable[Result]) -> list[Cell]:
    return [Cell(seeds) for seeds in _grouped(results, lambda result: result.cell).values()]


def _compare(cells: Sequence[Cell]) -> None:
    """Mark the best, and test the others against it. Published figures and upper bounds do not compete."""
    rivals = [cell for cell in cells if not cell.first.paper and not cell.first.protocol.gold_labels]
    if len(rivals) < 2:
        return
    best = max(rivals, key=lambda cell: cell.f1)
    for cell in rivals:
        cell.best = cell.f1 == best.f1
    if (counts := best.counts) is not None:
        tested = {cell: own for cell in rivals if not cell.best and (own := cell.counts) is not None}
        for cell, own in tested.items():
            cell.p_value = paired_p_value(counts, own)
            cell.tied = cell.p_value >= shared_level(len(tested))


def _columns(results: Sequence[Result]) -> dict[tuple[str, str], list[Cell]]:
    """The cells on each corpus. Beside measured results, published ones add no corpus of their own."""
    columns = _grouped(_cells(sorted(results, key=lambda result: bool(result.paper))), lambda cell: cell.first.column)
    return {column: cells for column, cells in columns.items() if not cells[0].first.paper} or columns


def _titles(columns: Collection[tuple[str, str]]) -> list[str]:
    corpora = [corpus for corpus, _ in columns]
    return [corpus if corpora.count(corpus) == 1 else f"{corpus} ({scored_on})" for corpus, scored_on in columns]


def _dictionary(cells: Sequence[Cell]) -> float | None:
    """The F1 of the labels' sources alone, which may depend on the seed but not on the method."""
    by_seed = {it.seed: it.dictionary_f1 for cell in cells for it in cell.results if it.dictionary_f1 is not None}
    return statistics.fmean(by_seed.values()) if by_seed else None


def _legend(cells: Sequence[Cell]) -> list[str]:
    notes = [f"{mark} {meaning}" for mark, meaning in _MARKS.items() if any(mark in cell.marks for cell in cells)]
    if any(not cell.first.paper and cell.counts is None for cell in cells):
        notes.append("A score was not tested against the best if either has no counts by sentence.")
    return notes


class Table:
    """Methods by corpora. What differs in protocol on some corpus is a column, and the rest is in the notes.

    With many corpora, those that differ only in their clean sentences are one, and corpora are the rows.
    """

    def __init__(self, results: Sequence[Result]) -> None:
        compared = _columns(results).values()
        self.cells, self._many = [cell for cells in compared for cell in cells], len(compared) > _MANY
        for cells in compared:
            _compare(cells)
        self.differences = [_PROTOCOL[name].lower() for name in _differing(compared)]
        """The parts of the protocol in which rivals differ, in words."""
        for cell in self.cells:
            cell.offered = found[1] if self._many and (found := _CLEAN.search(cell.first.corpus)) else None
        self.columns = _grouped(self.cells, lambda cell: cell.column)
        methods = _grouped(self.cells, lambda cell: (cell.offered, cell.first.method)).values()
        self.rows = [
            row
            for cells in methods
            for source in _grouped(cells, lambda cell: (cell.first.paper, cell.name)).values()
            for row in _rows(source)
        ]
        self.differing = _differing(self.columns.values())
        self.titles = _titles(self.columns)
        self._seeds = {cell.seeds for cell in self.cells if cell.seeds}
        self._published = any(cell.first.paper for cell in self.cells)

    def markdown(self) -> str:
        notes = "".join(f"- {as_markdown(note)}\n" for note in self._notes())
        return f"{markdown_table(self.grid())}\n{notes}"

    def latex(self) -> str:
        grid = self.grid()
        header, *rows = (" & ".join(map(as_latex, row)) + r" \\" for row in grid)
        alignment = "l" * len(grid[0])
        lines = [r"% Needs \usepackage{booktabs,graphicx}.", r"\begin{table*}", r"\centering\small"]
        lines.append(r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%")
        lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        lines += [r"\end{tabular}}", rf"\caption{{{as_latex(' '.join(self._notes()))}}}", r"\end{table*}"]
        return "\n".join(lines) + "\n"

    def csv(self) -> str:
        """A number to a cell, and the whole protocol, since there are no notes."""
        parts = ("F1", "sd", "seeds", "p", "marks")
        rows = [[*self._headings(_PROTOCOL), *(f"{title} {part}" for title in self.titles for part in parts)]]
        for row in self.rows:
            cells = (_numbers(cell) if cell else [""] * len(parts) for cell in self._by_column(row))
            rows.append([*self._labels(row, _PROTOCOL), *(value for values in cells for value in values)])
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([protect(one_line(it)) for it in row] for row in rows)
        return text.getvalue()

    def _headings(self, protocol: Iterable[str] | None = None) -> list[str]:
        return ["Method", *["Published in"] * self._published, *map(_PROTOCOL.__getitem__, protocol or self.differing)]

    def _labels(self, row: Sequence[Cell], protocol: Iterable[str] | None = None) -> list[str]:
        values = (" or ".join(filter(None, _stated(row, name))) for name in protocol or self.differing)
        return [row[0].name, *[row[0].first.paper or ""] * self._published, *values]

    def _by_column(self, row: Sequence[Cell]) -> list[Cell | None]:
        return [next((cell for cell in row if cell.column == column), None) for column in self.columns]

    def grid(self, ranked: bool = False) -> list[list[str]]:
        """The headings and the rows. `ranked` orders the methods by their mean. The points of a curve have none."""
        several = len({(_AMOUNTS.sub("", corpus), scored_on) for corpus, scored_on in self.columns}) > 1
        means = [_mean(row) if several and len(row) == len(self.columns) else None for row in self.rows]
        for rivals in _grouped(filter(None, means), lambda mean: mean.offered).values():
            _compare(rivals)
        rows = list(zip(self.rows, means, strict=True))
        grid = [[*self._headings(), *self.titles, "Mean"]]
        for row, mean in sorted(rows, key=lambda it: -it[1].f1 if ranked and it[1] else 0):
            cells = (cell.text(with_seeds=len(self._seeds) > 1) if cell else "" for cell in self._by_column(row))
            grid.append([*self._labels(row), *cells, mean.text() if mean else ""])
        alone = [_dictionary(cells) for cells in self.columns.values()]
        if known := [f1 for f1 in alone if f1 is not None]:
            overall = statistics.fmean(known) if several and len(known) == len(alone) else None
            grid.append(
                ["The dictionary alone", *[""] * (len(self._headings()) - 1), *map(_percent, [*alone, overall])]
            )
        grid = grid if any(row[-1] for row in grid[1:]) else [row[:-1] for row in grid]
        return list(map(list, zip(*grid, strict=True))) if self._many and len(grid[0]) > len(grid) else grid

    def _notes(self) -> list[str]:
        seeds = "the seeds counted in brackets" if len(self._seeds) > 1 else f"{max(self._seeds, default=0)} seeds"
        over = f": the mean ± standard deviation over {seeds}" if self._seeds - {1} else ", of one seed"
        each = ", for each number of clean sentences," * (len({cell.offered for cell in self.cells}) > 1)
        notes = [f"Strict F1{over * bool(self._seeds)}. The best that was measured on each corpus{each} is bold."]
        notes.append(f"Scored on {', '.join(dict.fromkeys(on for _, on in self.columns))}.")
        for name in (name for name in _PROTOCOL if name not in self.differing):
            values = {title: _stated(it, name)[0] for title, it in zip(self.titles, self.columns.values(), strict=True)}
            places = _grouped(values, values.__getitem__)
            said = [value + f" on {', '.join(on)}" * (len(places) > 1) for value, on in places.items() if value]
            notes += [f"{_PROTOCOL[name]}: {'; '.join(said)}."] if said else []
        return notes + _legend(self.cells)


def _mean(row: Sequence[Cell]) -> Cell:
    """One method over its corpora. If they all have the same seeds, each seed has a mean, and so there is a spread."""
    by_seed = list(_grouped((it for cell in row for it in cell.results), lambda it: it.seed).values())
    even = all(len(results) == len(row) for results in by_seed)
    means = [statistics.fmean(it.f1 for it in each) for each in (by_seed if even else [row])]
    protocol = row[0].first.protocol.model_copy(update={"gold_priors": any("†" in cell.marks for cell in row)})
    plain: dict[str, Any] = {"protocol": protocol, "counts": None, "entities": None, "warnings": []}
    return Cell([row[0].first.model_copy(update={**plain, "f1": f1}) for f1 in means], offered=row[0].offered)


def _rows(cells: Sequence[Cell]) -> Iterable[list[Cell]]:
    """One method's cells, in as few rows as will do: its protocol may change from one corpus to the next."""

    def by(names: Sequence[str]) -> Iterable[list[Cell]]:
        return _grouped(cells, lambda cell: tuple(getattr(cell.first.protocol, name) for name in names)).values()

    def places(names: Sequence[str]) -> int:
        return sum(len({cell.column for cell in row}) for row in by(names))

    apart: list[str] = []
    for name in Protocol.model_fields:
        if places([*apart, name]) > places(apart):
            apart.append(name)
    return by(apart)


def _differing(columns: Collection[Sequence[Cell]]) -> list[str]:
    return [name for name in _PROTOCOL if any(len(_stated(cells, name)) > 1 for cells in columns)]


def _stated(cells: Iterable[Cell], name: str) -> list[str]:
    """The different values of one part of the protocol. That of a paper which does not say is empty."""

    def shown(cell: Cell) -> str:
        value = getattr(cell.first.protocol, name)
        text = "" if value is None else "frozen" if (name, value) == ("layers", 0) else str(value)
        return f"{text} of {cell.offered}" if name == "clean" and cell.offered not in (None, text) else text

    return list(dict.fromkeys(map(shown, cells)))


def _numbers(cell: Cell) -> list[str]:
    p_value = "" if cell.p_value is None else f"{cell.p_value:.4f}"
    marks = ("best " * cell.best + cell.marks).strip()
    return [_percent(cell.f1, 2), _percent(cell.deviation, 2), str(cell.seeds or ""), p_value, marks]


@dataclass(frozen=True)
class Section:
    """One corpus of a leaderboard, or the many of a suite."""

    title: str
    about: str
    groups: dict[str, list[list[str]]]
    """Under each protocol, the headings and the rows, with the best method first."""
    cells: Sequence[Cell]
    is_suite: bool = False


class Leaderboard:
    """A method competes with those that had the same encoder, fine-tuned layers and clean sentences."""

    HEADINGS = ("Method", "F1", "Seeds", "Precision", "Recall", "p", "Decoder", "Source")

    def __init__(self, results: Sequence[Result]) -> None:
        columns = _columns(results)
        suites = [self._suite(file, [columns.pop(it) for it in own]) for file, own in _suites(columns).items()]
        self.sections = [*suites, *map(self._section, _titles(columns), columns.values())]
        self.notes = [
            "Strict scores in percent: the mean over the seeds, and for F1 ± its standard deviation. The best under "
            "each protocol is bold, and p is that of a paired bootstrap against it. A source is the paper that is "
            "quoted, or the file to give to weaktag sweep. Where labels came without a dictionary, the dictionary "
            "alone is a lookup of the labelled strings.",
            *_legend([cell for section in self.sections for cell in section.cells]),
        ]

    def markdown(self) -> str:
        first, *marks = map(as_markdown, self.notes)
        parts = [f"# Leaderboard\n\n{BUILT}\n\n{first}\n", "".join(f"- {mark}\n" for mark in marks)]
        for section in self.sections:
            parts.append(f"## {as_markdown(section.title)}\n\n{as_markdown(section.about)}\n")
            for protocol, rows in section.groups.items():
                parts.append(f"### {as_markdown(protocol)}\n\n{markdown_table(rows)}")
        return "\n".join(filter(None, parts))

    def html(self) -> str:
        return f"{render('leaderboard.html', [], board=self, bold=lambda text: isinstance(text, Bold))}\n{BUILT}\n"

    def _section(self, title: str, cells: Sequence[Cell]) -> Section:
        groups = _grouped(sorted(cells, key=lambda cell: (bool(cell.first.paper), -cell.f1)), _protocol_title)
        for group in groups.values():
            _compare(group)
        entities = next((f", which has {it.first.entities:,} entities" for it in cells if it.first.entities), "")
        alone = f"The dictionary alone scores {alone}. " if (alone := _percent(_dictionary(cells))) else ""
        about = f"Scored on {cells[0].first.scored_on}{entities}. {alone}{_machines(cells)}".strip()
        rows = {protocol: [list(self.HEADINGS), *map(self._row, group)] for protocol, group in groups.items()}
        return Section(title, about, rows, cells)

    def _suite(self, file: str, columns: Sequence[Sequence[Cell]]) -> Section:
        cells = [cell for cells in columns for cell in cells]
        groups = _grouped(cells, _protocol_title)
        tables = {title: Table([it for cell in group for it in cell.results]) for title, group in groups.items()}
        files, sets = (dict.fromkeys(getattr(cell.first, key) for cell in cells) for key in ("sweep", "scored_on"))
        about = f"F1, from {', '.join(filter(None, files))}. Scored on {', '.join(sets)}. {_machines(cells)}".strip()
        rows = {title: table.grid(ranked=True) for title, table in tables.items()}
        return Section(f"The corpora of {file}", about, rows, [it for t in tables.values() for it in t.cells], True)

    def _row(self, cell: Cell) -> list[str]:
        first = cell.first
        p_value = "" if cell.p_value is None else "< 0.001" if cell.p_value < 0.001 else f"{cell.p_value:.3f}"
        measures = [_percent(cell.mean(name)) for name in ("precision", "recall")]
        decoder, source = first.protocol.decoder or "", first.paper or first.sweep or ""
        return [cell.name, cell.text(), str(cell.seeds or ""), *measures, p_value, decoder, source]


def _suites(columns: Mapping[tuple[str, str], Sequence[Cell]]) -> dict[str, list[tuple[str, str]]]:
    """The sweep files with many corpora, and those corpora. One that several files have goes to the largest."""
    files = _grouped((cell for cells in columns.values() for cell in cells), lambda cell: cell.first.sweep)
    corpora = {file: dict.fromkeys(cell.column for cell in cells) for file, cells in files.items() if file}
    suites: dict[str, list[tuple[str, str]]] = {}
    for file in sorted(corpora, key=lambda file: -len(corpora[file])):
        if len(own := [it for it in corpora[file] if not any(it in taken for taken in suites.values())]) > _MANY:
            suites[file] = own
    return suites


def _machines(cells: Iterable[Cell]) -> str:
    machines = sorted({it.hardware for cell in cells for it in cell.results if it.hardware})
    return f"Run on {'; '.join(machines)}." if machines else ""


def _protocol_title(cell: Cell) -> str:
    if cell.first.paper:
        return "Published, each under its own protocol"
    protocol = cell.first.protocol
    layers = {0: "frozen", "all": "all layers trained"}.get(protocol.layers, f"top {protocol.layers} layers trained")
    return f"{protocol.encoder}, {layers}, {protocol.clean or 'no'} clean sentences"


def _grouped(items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _percent(share: float | None, digits: int = 1) -> str:
    return "" if share is None else f"{100 * share:.{digits}f}"
