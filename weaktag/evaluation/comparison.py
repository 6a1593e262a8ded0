"""Results side by side: a table of methods by corpora, and a leaderboard by corpus and protocol."""

import csv
import io
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from weaktag.datasets.formats.delimited import protect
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
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {
        **{special: f"\\{special}" for special in "&%$#_{}"},
        **{special: f"{{{special}}}" for special in "[*`"},  # Or they would join what stands before them.
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r'\texttt{"}',
        "±": r"$\pm$",
        "≈": r"$\approx$",
        "↓": r"$\downarrow$",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
        "§": r"\S{}",
    }
)


class Bold(str):
    """Text that each format sets in bold."""


@dataclass(eq=False)
class Cell:
    """One method on one corpus under one protocol, over its seeds."""

    results: Sequence[Result]
    best: bool = False
    p_value: float | None = None
    """That it is no worse than the best. None unless both have counts."""
    tied: bool = False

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


def _dictionary(cells: Sequence[Cell]) -> str:
    """The F1 of the labels' sources alone, which may depend on the seed but not on the method."""
    by_seed = {it.seed: it.dictionary_f1 for cell in cells for it in cell.results if it.dictionary_f1 is not None}
    return _percent(statistics.fmean(by_seed.values())) if by_seed else ""


def _legend(cells: Sequence[Cell]) -> list[str]:
    notes = [f"{mark} {meaning}" for mark, meaning in _MARKS.items() if any(mark in cell.marks for cell in cells)]
    if any(not cell.first.paper and cell.counts is None for cell in cells):
        notes.append("A score was not tested against the best if either has no counts by sentence.")
    return notes


class Table:
    """Methods by corpora. What differs in protocol on some corpus is a column, and the rest is in the notes."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.columns = _columns(results)
        self.cells = [cell for cells in self.columns.values() for cell in cells]
        for cells in self.columns.values():
            _compare(cells)
        methods = _grouped(self.cells, lambda cell: cell.first.method).values()
        self.rows = [
            row
            for cells in methods
            for source in _grouped(cells, lambda cell: (cell.first.paper, cell.name)).values()
            for row in _rows(source)
        ]
        self.differing = [name for name in _PROTOCOL if any(len(_stated(it, name)) > 1 for it in self.columns.values())]
        self.titles = _titles(self.columns)
        self._seeds = {cell.seeds for cell in self.cells if cell.seeds}
        self._published = any(cell.first.paper for cell in self.cells)

    @property
    def differences(self) -> list[str]:
        """The parts of the protocol in which rows differ, in words."""
        return [_PROTOCOL[name].lower() for name in self.differing]

    def markdown(self) -> str:
        notes = "".join(f"- {_markdown(note)}\n" for note in self._notes())
        return f"{_markdown_table(self._grid())}\n{notes}"

    def latex(self) -> str:
        grid = self._grid()
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in grid)
        alignment = "l" * len(grid[0])
        lines = [r"% Needs \usepackage{booktabs,graphicx}.", r"\begin{table*}", r"\centering\small"]
        lines.append(r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%")
        lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        lines += [r"\end{tabular}}", rf"\caption{{{_latex(' '.join(self._notes()))}}}", r"\end{table*}"]
        return "\n".join(lines) + "\n"

    def csv(self) -> str:
        """A number to a cell, and the whole protocol, since there are no notes."""
        parts = ("F1", "sd", "seeds", "p", "marks")
        rows = [[*self._headings(_PROTOCOL), *(f"{title} {part}" for title in self.titles for part in parts)]]
        for row in self.rows:
            cells = (_numbers(cell) if cell else [""] * len(parts) for cell in self._by_column(row))
            rows.append([*self._labels(row, _PROTOCOL), *(value for values in cells for value in values)])
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([protect(_one_line(it)) for it in row] for row in rows)
        return text.getvalue()

    def _headings(self, protocol: Iterable[str] | None = None) -> list[str]:
        return ["Method", *["Published in"] * self._published, *map(_PROTOCOL.__getitem__, protocol or self.differing)]

    def _labels(self, row: Sequence[Cell], protocol: Iterable[str] | None = None) -> list[str]:
        values = (" or ".join(filter(None, _stated(row, name))) for name in protocol or self.differing)
        return [row[0].name, *[row[0].first.paper or ""] * self._published, *values]

    def _by_column(self, row: Sequence[Cell]) -> list[Cell | None]:
        return [next((cell for cell in row if cell.first.column == column), None) for column in self.columns]

    def _grid(self) -> list[list[str]]:
        grid = [[*self._headings(), *self.titles, "Mean"]]
        for row in self.rows:
            cells = (cell.text(with_seeds=len(self._seeds) > 1) if cell else "" for cell in self._by_column(row))
            mean = statistics.fmean(cell.f1 for cell in row) if len(row) == len(self.columns) > 1 else None
            grid.append([*self._labels(row), *cells, _percent(mean)])
        if any(alone := [_dictionary(cells) for cells in self.columns.values()]):
            grid.append(["The dictionary alone", *[""] * (len(self._headings()) - 1), *alone, ""])
        return grid if any(row[-1] for row in grid[1:]) else [row[:-1] for row in grid]

    def _notes(self) -> list[str]:
        seeds = "the seeds counted in brackets" if len(self._seeds) > 1 else f"{max(self._seeds, default=0)} seeds"
        over = f": the mean ± standard deviation over {seeds}" if self._seeds - {1} else ", of one seed"
        notes = [f"Strict F1{over * bool(self._seeds)}. The best that was measured on each corpus is bold."]
        notes.append(f"Scored on {', '.join(dict.fromkeys(on for _, on in self.columns))}.")
        for name in (name for name in _PROTOCOL if name not in self.differing):
            values = {title: _stated(it, name)[0] for title, it in zip(self.titles, self.columns.values(), strict=True)}
            places = _grouped(values, values.__getitem__)
            said = [value + f" on {', '.join(on)}" * (len(places) > 1) for value, on in places.items() if value]
            notes += [f"{_PROTOCOL[name]}: {'; '.join(said)}."] if said else []
        return notes + _legend(self.cells)


def _rows(cells: Sequence[Cell]) -> Iterable[list[Cell]]:
    """One method's cells, in as few rows as will do: its protocol may change from one corpus to the next."""

    def by(names: Sequence[str]) -> Iterable[list[Cell]]:
        return _grouped(cells, lambda cell: tuple(getattr(cell.first.protocol, name) for name in names)).values()

    def places(names: Sequence[str]) -> int:
        return sum(len({cell.first.column for cell in row}) for row in by(names))

    apart: list[str] = []
    for name in Protocol.model_fields:
        if places([*apart, name]) > places(apart):
            apart.append(name)
    return by(apart)


def _stated(cells: Iterable[Cell], name: str) -> list[str]:
    """The different values of one part of the protocol. That of a paper which does not say is empty."""
    values = (getattr(cell.first.protocol, name) for cell in cells)
    shown = ("" if it is None else "frozen" if (name, it) == ("layers", 0) else str(it) for it in values)
    return list(dict.fromkeys(shown))


def _numbers(cell: Cell) -> list[str]:
    p_value = "" if cell.p_value is None else f"{cell.p_value:.4f}"
    marks = ("best " * cell.best + cell.marks).strip()
    return [_percent(cell.f1, 2), _percent(cell.deviation, 2), str(cell.seeds or ""), p_value, marks]


@dataclass(frozen=True)
class Section:
    """One corpus of a leaderboard."""

    title: str
    about: str
    groups: dict[str, list[list[str]]]
    """The rows under each protocol, best first."""


class Leaderboard:
    """A method competes with those that had the same encoder, fine-tuned layers and clean sentences."""

    HEADINGS = ("Method", "F1", "Seeds", "Precision", "Recall", "p", "Decoder", "Source")

    def __init__(self, results: Sequence[Result]) -> None:
        columns = _columns(results)
        self.sections = list(map(self._section, _titles(columns), columns.values()))
        self.notes = [
            "Strict scores in percent: the mean over the seeds, and for F1 ± its standard deviation. The best under "
            "each protocol is bold, and p is that of a paired bootstrap against it. A source is the paper that is "
            "quoted, or the file to give to weaktag sweep. Where labels came without a dictionary, the dictionary "
            "alone is a lookup of the labelled strings.",
            *_legend([cell for cells in columns.values() for cell in cells]),
        ]

    def markdown(self) -> str:
        first, *marks = map(_markdown, self.notes)
        parts = [f"# Leaderboard\n\n{BUILT}\n\n{first}\n", "".join(f"- {mark}\n" for mark in marks)]
        for section in self.sections:
            parts.append(f"## {_markdown(section.title)}\n\n{_markdown(section.about)}\n")
            for protocol, rows in section.groups.items():
                parts.append(f"### {_markdown(protocol)}\n\n{_markdown_table([self.HEADINGS, *rows])}")
        return "\n".join(filter(None, parts))

    def html(self) -> str:
        return f"{render('leaderboard.html', [], board=self, bold=lambda text: isinstance(text, Bold))}\n{BUILT}\n"

    def _section(self, title: str, cells: Sequence[Cell]) -> Section:
        groups = _grouped(sorted(cells, key=lambda cell: (bool(cell.first.paper), -cell.f1)), _protocol_title)
        for group in groups.values():
            _compare(group)
        entities = next((f", which has {it.first.entities:,} entities" for it in cells if it.first.entities), "")
        alone = f"The dictionary alone scores {alone}. " if (alone := _dictionary(cells)) else ""
        machines = "; ".join(sorted({it.hardware for cell in cells for it in cell.results if it.hardware}))
        about = (
            f"Scored on {cells[0].first.scored_on}{entities}. {alone}{f'Run on {machines}.' * bool(machines)}".strip()
        )
        rows = {protocol: [self._row(cell) for cell in group] for protocol, group in groups.items()}
        return Section(title, about, rows)

    def _row(self, cell: Cell) -> list[str]:
        first = cell.first
        p_value = "" if cell.p_value is None else "< 0.001" if cell.p_value < 0.001 else f"{cell.p_value:.3f}"
        measures = [_percent(cell.mean(name)) for name in ("precision", "recall")]
        decoder, source = first.protocol.decoder or "", first.paper or first.sweep or ""
        return [cell.name, cell.text(), str(cell.seeds or ""), *measures, p_value, decoder, source]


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


def _one_line(text: str) -> str:
    return " ".join("".join(it if it.isprintable() else " " for it in text).split())


def _markdown(text: str) -> str:
    escaped = _MARKDOWN.sub(r"\\\g<0>", _one_line(text))
    return f"**{escaped}**" if isinstance(text, Bold) else escaped


def _markdown_table(rows: Sequence[Sequence[str]]) -> str:
    header, *body = (f"| {' | '.join(map(_markdown, row))} |\n" for row in rows)
    return "".join([header, "|---" * len(rows[0]) + "|\n", *body])


def _latex(text: str) -> str:
    escaped = re.sub(r"([-',])(?=\1)", r"\1{}", _one_line(text).translate(_LATEX))  # No ligatures, as of --.
    return rf"\textbf{{{escaped}}}" if isinstance(text, Bold) else escaped
