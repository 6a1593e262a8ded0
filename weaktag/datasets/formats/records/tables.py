"""CSV and TSV: a document on each row, or else a word on each row, as in a column file."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats import conll
from weaktag.datasets.formats.columns.evidence import Evidence, evidence_of_columns
from weaktag.datasets.formats.columns.layout import column_index, is_header
from weaktag.datasets.formats.delimited import split_rows
from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.formats.records.jsonl import decode
from weaktag.datasets.formats.records.rows import Row, read_rows, unique_names
from weaktag.datasets.formats.records.shapes import (
    ENDS,
    SPAN_FIELDS,
    STARTS,
    TAG_FIELDS,
    TEXT_FIELDS,
    WORD_FIELDS,
    first_key,
)

_TOP = 20
"""The header is looked for among this many lines."""


def read(source: InputFile) -> Iterator[Record]:
    separator = _separator(source.head(), source)
    rows = split_rows(source, separator)
    sample = list(islice(rows, 200))
    rows = chain(sample, rows)
    if _has_a_word_on_each_row([cells for _, cells in sample], source):
        yield from conll.read_rows(_words(rows, source), source)
        return
    filled = ((number, cells) for number, cells in rows if any(map(str.strip, cells)))
    if top := list(islice(filled, _TOP)):
        header, text_name, first = _header([cells for _, cells in top], source)
        named = _named(chain(top[first:], filled), header, separator, source)
        yield from read_rows(named, source, text_field=text_name)


def _words(rows: Iterable[conll.Row], source: InputFile) -> Iterator[conll.Row]:
    for number, cells in rows:
        if any("\n" in cell.strip() for cell in cells):
            problem = 'a quotation mark opens a cell that swallows the next rows. Write a word that is one as """".'
            raise source.error(f"line {number}", problem)
        yield number, _stripped(cells)


def _named(rows: Iterable[conll.Row], header: Sequence[str], separator: str, source: InputFile) -> Iterator[Row]:
    names = unique_names(header)
    for number, cells in rows:
        place = f"line {number}"
        if len(header) > 1 and [cell.strip() for cell in cells] == header:  # Files were joined.
            source.count("row", "skipped for repeating the header")
            continue
        if any(map(str.strip, cells[len(names) :])):
            problem = f"the row has {len(cells)} cells, not {len(names)}. Put quotes around a text with {separator!r}."
            raise source.error(place, problem)
        cells = cells + [""] * (len(names) - len(cells))
        # Spreadsheets add columns that have neither a name nor a value.
        columns = zip(names, header, cells, strict=False)
        yield place, {name: _value(name, cell, source, number) for name, given, cell in columns if given or cell}


def _separator(head: Sequence[str], source: InputFile) -> str:
    """The separator that reveals a header, or else the one that gives most lines the same several cells."""

    def merit(separator: str) -> tuple[int, int]:
        rows = [next(csv.reader([line[:10_000].rstrip("\r\n")], delimiter=separator), []) for line in head[:_TOP]]
        headers = [len(row) for row in rows if _text_index(row, source) is not None or is_header(row, source)]
        widths = [len(row) for row in rows if len(row) > 1]
        return max(headers, default=0), max(map(widths.count, widths), default=0)

    merits = {separator: merit(separator) for separator in "\t;,|"}
    best = max(merits, key=lambda separator: merits[separator])
    # Under a header of one cell, commas and semicolons are part of the text.
    return "\t" if merits[best][0] == 1 else best


def _stripped(cells: Iterable[str]) -> list[str]:
    stripped = [cell.strip(" ") for cell in cells]
    while stripped and not stripped[-1]:
        stripped.pop()
    return stripped


def _has_a_word_on_each_row(rows: Sequence[list[str]], source: InputFile) -> bool:
    if source.options.text_column is not None:
        return False
    rows = [row for row in map(_stripped, rows) if row]
    if any(cell.startswith("[") and len(cell) > 1 for row in rows[-1:] for cell in row):
        return False
    texts = [dict.fromkeys(row) for row in rows[:_TOP] if _text_index(row, source) is not None]
    spanned = any(first_key(row, STARTS) and first_key(row, ENDS) and row.keys() & TEXT_FIELDS for row in texts)
    if not spanned and any(is_header(row, source) and "text" not in map(str.lower, row) for row in rows[:_TOP]):
        return True
    if texts and sum(any(" " in cell for cell in row) for row in rows) > len(rows) / 2:
        return False
    # Without a column of text, the table can be nothing else.
    enough = Evidence.SURE if texts else Evidence.DOUBTFUL
    return source.options.word_column is not None or evidence_of_columns(rows, source, tabs=not texts) >= enough


def _text_index(cells: Sequence[str], source: InputFile) -> int | None:
    chosen = str(source.options.text_column or "").strip().lower()
    names = [cell.strip().lower() for cell in cells]
    wanted = [chosen] if chosen and not chosen.isdecimal() else [*TEXT_FIELDS, *WORD_FIELDS]
    if source.options.texts is not None and len(names) > 1:  # A source's record may give its id in place of its text.
        wanted.append("id")
    return next((names.index(name) for name in wanted if name in names), None)


def _header(top: Sequence[list[str]], source: InputFile) -> tuple[list[str], str | None, int]:
    """The columns' names, the text column's, and how many rows come before the data."""
    found = [index for index, cells in enumerate(top) if _text_index(cells, source) is not None]
    width = len(_stripped(top[-1]))
    # A title may itself be a column's name, such as "Data": then a wider row follows.
    found = [index for index in found if len(_stripped(top[index])) >= min(width, 2)] or found
    chosen = source.options.text_column
    if found:
        names = [cell.strip() for cell in top[found[0]]]
        source.count("row", "above the header skipped", found[0])
    else:
        names = [f"column_{number}" for number in range(1, max(map(len, top)) + 1)]
    index = _text_index(names, source) if chosen is None else column_index(chosen, names, len(names))
    if index is None:
        cause = "no column is named text" if chosen is None else f"--text-column {chosen} names no column"
        listed = ", ".join(map(shown, (names if found else max(top[:5], key=len))[:12]))
        raise source.error(None, f"{cause} (it starts with {listed}). Give its name or number with --text-column.")
    if not found:
        source.count("first row", "read as data: if it is a header, give --text-column the column's name")
    names[index] = names[index] or "text"
    if [name.lower() for name in names].count(names[index].lower()) > 1:
        raise source.error(None, f"two columns are named {names[index]!r}. Rename one.")
    text_name = None if chosen is None and names[index].lower() in (*WORD_FIELDS, "id") else names[index]
    if source.options.texts is not None:
        names = ["id" if name.lower() == "id" else name for name in names]
    return names, text_name, found[0] + 1 if found else 0


def _value(name: str, cell: str, source: InputFile, line: int) -> Any:
    """A column of spans, tokens or tags holds JSON; any other cell stays as it was typed."""
    chosen = (str(column).lower() for column in (source.options.word_column, source.options.tag_column))
    listed = (*WORD_FIELDS, *SPAN_FIELDS, *TAG_FIELDS, *chosen)
    if name.lower() not in listed or not cell.lstrip().startswith("["):
        return cell
    try:
        json.loads(cell)
    except (ValueError, RecursionError):
        cut_short = source.options.texts is not None and '"' in cell[:10]  # One answer, which is skipped later.
        if source.labels and not cut_short and cell.lstrip().startswith(("[[", "[{", "[(")):
            raise source.error(f"line {line}", f"the column {name!r} is not JSON. Write it with json.dumps.") from None
        return cell
    return decode(cell.strip(), 0, source, line)[0]
