"""Dictionaries kept as rows and columns: finding the separator, the header, and which column holds what."""

import csv
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from weaktag.errors import WeaktagError

log = logging.getLogger(__name__)

TERM_HEADERS = (
    *("term", "terms", "pattern", "name", "text", "phrase", "word", "keyword", "mention", "entity", "label"),
    "regex",
)
ID_HEADERS = ("id", "term id", "concept id", "kb id", "identifier", "cui")
TYPE_HEADERS = ("type", "types", "entity type", "category", "class", "label", "tag", "entity")
LOST = "\0"
"""Stands for a cell whose text a spreadsheet has replaced, as by a date."""

_USUAL_TYPE = re.compile(
    r"per|person|loc|location|gpe|org|organi[sz]ation|misc|product|event|chemical|disease|drug|gene|species", re.I
)
_SPREADSHEET_ERRORS = (LOST, "#NAME?", "#VALUE!", "#REF!", "#ERROR!")
_NOT_TEXT = re.compile(r"'*(?:[=+\-@]|0\d+$)")
_YES = ("true", "yes", "y", "x", "1")
_NO = ("", "false", "no", "n", "-", "0")
_TOP_ROWS = 20
_ADD_HEADER = "Add a first row that names the columns 'term' and 'type'."

Row = tuple[int, list[str]]
"""The number of a line or row, and its cells."""


class Entry(NamedTuple):
    """A term as a file gives it, before any check."""

    place: str
    term: str
    type: str | None
    """None where the file names no types."""
    action: str = ""
    id: str = ""
    regex: bool = False
    """`term` is a regular expression."""
    tokens: str | None = None
    """A spaCy token pattern with a `REGEX`, as JSON. `term` is then how messages name it."""


def protect(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula or strip of its leading zeros."""
    return f"'{cell}" if _NOT_TEXT.match(cell) else cell


def split_rows(lines: Sequence[str], separator: str) -> Iterator[Row]:
    """The rows of delimited text. Quotes that do not enclose a whole cell belong to the term, as in `"Big" Apple`."""
    index = 0
    while index < len(lines):
        cells, length = lines[index].split(separator), 1
        if '"' in lines[index]:
            following = (lines[i] + "\n" for i in range(index, len(lines)))
            reader = csv.reader(following, delimiter=separator, strict=True, skipinitialspace=True)
            try:
                cells, length = next(reader), reader.line_num
            except csv.Error:
                cells = [_unquoted(cell) for cell in cells]
        yield index + 1, [cell.strip() for cell in cells]
        index += length


def find_separator(lines: Sequence[str], default: str) -> str:
    """The separator under which the first rows have a header or, failing that, most often several cells."""

    def evidence(separator: str) -> tuple[bool, int]:
        rows = [cells for _, cells in islice(_filled(split_rows(lines, separator)), 200) if len(cells) > 1]
        return any(None not in header_columns(cells) for cells in rows[:_TOP_ROWS]), len(rows)

    # Commas come last because terms hold them most often.
    best = max("\t;|,", key=evidence)
    return best if evidence(best)[1] else default


def header_columns(cells: Sequence[str]) -> tuple[int | None, int | None]:
    """Which of the cells name the column of terms and the column of types."""
    names = _plain(cells)
    if names == ["entity"]:
        return 0, None
    kind = next((names.index(name) for name in TYPE_HEADERS if name in names), None)
    term = next((names.index(name) for name in TERM_HEADERS if name in names and names.index(name) != kind), None)
    return term, kind


def column_named(cells: Sequence[str], wanted: Sequence[str]) -> int | None:
    names = _plain(cells)
    return next((names.index(name) for name in wanted if name in names), None)


def with_regex(entry: Entry, cell: str) -> Entry:
    """A column `regex` holds the expression of a row that has no term, or says whether the term is one."""
    if entry.term in ("", cell):
        return entry._replace(term=cell, regex=bool(cell))
    if cell.lower() not in (*_YES, *_NO):
        raise WeaktagError(
            f"{entry.place}: it has both the term {entry.term[:60]!r} and the expression {cell[:60]!r}. "
            "Give each a row of its own, or write true or false under 'regex'."
        )
    return entry._replace(regex=cell.lower() in _YES)


def table_entries(rows: Iterable[Row], place: str, *, types_needed: bool) -> Iterator[Entry]:
    """The entries of a table. `place` is completed by a row's number, as in "terms.csv, line"."""
    body = _without_empty_columns(list(_filled(rows)))
    width = min(max((sum(map(bool, cells)) for _, cells in body), default=0), 2)
    if width == 2:
        body = [(number, cells) for number, cells in body if len(cells) > 1 or not cells[0].startswith("#")]
    header: list[str] = []
    if (top := _find_header(body, width)) is not None:
        header = body[top][1]
        term, kind = _named_columns(header, f"{place} {body[top][0]}", types_needed)
        width = len(header)
        if (other := column_named(header, ("synonyms", "synonym", "aliases", "alias"))) not in (None, term):
            log.warning(
                "%s %d: the column %r is not read. Give each a row of its own.", place, body[top][0], header[other or 0]
            )
    else:
        top = _title_rows(body, width)
        # People line up two columns with several tabs.
        body = [(number, list(filter(None, cells)) if len(cells) > 2 else cells) for number, cells in body]
        term, kind = _unnamed_columns(body, top, place, types_needed) if width == 2 else (0, None)
    if top:
        log.info("%s %d: skipped %r as a title.", place, body[0][0], next(filter(None, body[0][1])))
    action, identifier, regex = (column_named(header, names) for names in (("action",), ID_HEADERS, ("regex",)))
    for number, cells in islice(body, top, None):
        if cells != header:
            here = f"{place} {number}"
            if len(cells) > width:
                raise _too_wide(here, cells, width)
            found = None if kind is None else _cell(cells, kind, here)
            entry = Entry(here, _cell(cells, term, here), found, _cell(cells, action, here).lower())
            if identifier is not None and identifier < len(cells) and cells[identifier] not in _SPREADSHEET_ERRORS:
                entry = entry._replace(id=_cell(cells, identifier, here))
            yield entry if regex is None else with_regex(entry, _cell(cells, regex, here))


def type_column(pairs: Sequence[Sequence[str]], place: str) -> int:
    """Which of two unnamed columns holds the types. It is the second unless there is evidence for the first."""
    first, second = ({pair[column] for pair in pairs if pair[column]} for column in (0, 1))
    if not all(value[:1].isalpha() for value in first):
        return 1
    if are_usual_types(first) != are_usual_types(second):
        return 0 if are_usual_types(first) else 1
    capitals = [all(value.isupper() for value in values) for values in (first, second)]
    left, right = (len(set(map(type_key, values))) for values in (first, second))
    if left == right and capitals == [True, False]:
        raise WeaktagError(f"{place}: either of {pairs[0][0]!r} and {pairs[0][1]!r} could be the type. {_ADD_HEADER}")
    kind = 0 if 3 * left < right or (left < right and capitals != [False, True]) else 1
    if not (capitals[kind] or are_usual_types(second) or max(left, right) >= 2 * min(left, right)):
        term, name = pairs[0][1 - kind], pairs[0][kind]
        log.warning("%s: read %r as a term and %r as its type. If that is wrong: %s", place, term, name, _ADD_HEADER)
    return kind


def type_key(name: str) -> str:
    """Equal for types that differ only in case, width or a final full stop."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def are_usual_types(values: set[str]) -> bool:
    return 2 * sum(1 for value in values if _USUAL_TYPE.fullmatch(value)) > len(values)


def _plain(cells: Sequence[str]) -> list[str]:
    return [cell.lower().replace("_", " ").strip("#: ") for cell in cells]


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")*+"', cell) else cell


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    """The rows that hold anything, without their trailing empty cells."""
    for number, cells in rows:
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _without_empty_columns(rows: list[Row]) -> list[Row]:
    used = sorted({column for _, cells in rows for column, cell in enumerate(cells) if cell})
    if not used or used[-1] == len(used) - 1:
        return rows
    kept = set(used)
    return [(number, [cell for column, cell in enumerate(cells) if column in kept]) for number, cells in rows]


def _title_rows(rows: Sequence[Row], width: int) -> int:
    """How many rows of one cell stand above a table of several columns."""
    return next((i for i, (_, cells) in enumerate(rows[:_TOP_ROWS]) if sum(map(bool, cells)) >= width), 0)


def _find_header(rows: Sequence[Row], width: int) -> int | None:
    """The first row that names both columns or else, if it names one, the table's first row."""
    named = [header_columns(cells) for _, cells in rows[:_TOP_ROWS]]
    if width == 1:
        return next((i for i, (term, _) in enumerate(named) if term == 0 and (i == 0 or _is_term(rows[i]))), None)
    first = _title_rows(rows, width)
    both = [i for i, columns in enumerate(named) if None not in columns]
    for index in [*both[:1], *([first] if named and named[first] != (None, None) else [])]:
        # `word<TAB>TAG` can be an entry. It is one if it, or a row above it, has a type that other rows have too.
        header = rows[index][1]
        above = {pair for _, cells in rows[first : index + 1] if len(cells) > 1 for pair in enumerate(cells) if pair[1]}
        if all(cells == header or above.isdisjoint(enumerate(cells)) for _, cells in islice(rows, index + 1, None)):
            return index
    return next((i for i in both if {"term", "type"} <= {cell.lower() for cell in rows[i][1]}), None)


def _is_term(row: Row) -> bool:
    return row[1][0].lower() == "term"


def _named_columns(header: Sequence[str], place: str, types_needed: bool) -> tuple[int, int | None]:
    term, kind = header_columns(header)
    if term is None and kind is not None and len(header) == 2 and header[1 - kind].lower() not in ("id", "count"):
        return 1 - kind, kind
    if term is None:
        raise WeaktagError(f"{place}: the header ({_shown(header)}) has no column of terms. Name that column 'term'.")
    if kind is None and len(header) > 1 and types_needed:
        raise WeaktagError(
            f"{place}: the header ({_shown(header)}) has no column of types. "
            "Name that column 'type', or give every term one type with --type."
        )
    return term, kind


def _unnamed_columns(rows: Sequence[Row], top: int, place: str, types_needed: bool) -> tuple[int, int]:
    for number, cells in rows:
        if len(cells) > 2:
            raise _too_wide(f"{place} {number}", cells, 2)
    pairs = [cells for _, cells in rows if len(cells) == 2]
    start = f"{place} {next(number for number, cells in rows if len(cells) == 2)}"
    if 2 * len(pairs) < len(rows) and top + len(pairs) < len(rows):
        raise _too_wide(start, pairs[0], 1)
    kind = type_column(pairs, start)
    counts = Counter(pair[kind] for pair in pairs)
    if types_needed and (len(counts) > max(50, len(pairs) // 2) or not any(name[:1].isalpha() for name in counts)):
        raise WeaktagError(
            f"{start}: the column with {pairs[0][kind][:40]!r} looks like ids or counts, not types. "
            f"Give every term one type with --type. If they are types: {_ADD_HEADER}"
        )
    if len(counts) > 1 and counts[pairs[0][kind]] == 1 and len(pairs) > 2 * len(counts):
        log.warning(
            "%s: only %r has the type %r. If this is a header, name the columns 'term' and 'type'.",
            *(start, pairs[0][1 - kind], pairs[0][kind]),
        )
    return 1 - kind, kind


def _cell(cells: Sequence[str], column: int | None, place: str) -> str:
    cell = cells[column] if column is not None and column < len(cells) else ""
    if cell in _SPREADSHEET_ERRORS:
        raise WeaktagError(
            f"{place}: a spreadsheet has turned a cell into {'a date or a formula' if cell == LOST else cell}. "
            "Format the column as text and type the cell again."
        )
    if "\n" in cell and re.search(r"[\t;|,].*\n", cell):
        raise WeaktagError(f'{place}: a quote (") opens here and closes on a later line. Close it or remove it.')
    return cell[1:] if cell.startswith("'") and _NOT_TEXT.match(cell) else cell


def _too_wide(place: str, cells: Sequence[str], width: int) -> WeaktagError:
    return WeaktagError(
        f"{place}: found {len(cells)} cells ({_shown(cells)}) but expected {width}. Put double quotes around a "
        f"term that holds the separator. If there are further columns: {_ADD_HEADER}"
    )


def _shown(cells: Sequence[str]) -> str:
    return ", ".join(repr(cell[:40]) for cell in cells[:8])
