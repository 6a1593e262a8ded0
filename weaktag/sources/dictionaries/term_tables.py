"""Dictionaries as plain lists, CSV, TSV and Excel."""

import logging
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any

from weaktag.datasets.formats.delimited import (
    LOST,
    TOP_ROWS,
    Row,
    find_separator,
    find_table,
    plain_name,
    read_sheets,
    split_rows,
    unprotect,
)
from weaktag.datasets.formats.input_file import InputFile
from weaktag.errors import WeaktagError
from weaktag.sources.dictionaries.layouts import (
    ADD_HEADER,
    Term,
    is_well_known_type,
    looks_like_a_type,
    named_parts,
    named_term,
    paired_terms,
    refuse_repeated,
    split_aliases,
)

log = logging.getLogger(__name__)

SEPARATORS = {".tsv": "\t", ".tab": "\t", ".csv": ","}
MAX_LINES = 10_000_000
_SPREADSHEET_ERRORS = (LOST, "#NAME?", "#VALUE!", "#REF!", "#ERROR!")
_ENDS_IN_A_TYPE = re.compile(r"(?:[,;|:=] *| (?=[A-Z_]{3,}$))([^\W\d]\w*)$")
_CHEMICAL_COMMA = re.compile(r"\b((\d{1,2}|[A-Z])['′]?,){1,12}(\d{1,2}|[A-Z])['′]?-")
"""As in `2,4-D` and `N,N-dimethylformamide`."""
_MAIN = {"term", "type"}
_QUOTE_IT = "Put double quotes around a term that holds the separator."


def list_terms(file: InputFile) -> Iterator[Term]:
    """A term on each line, exactly as typed."""
    for number, line in _limited(enumerate(re.split(r"\r\n?|\n", file.text(), maxsplit=MAX_LINES), 1), file):
        if "\t" in (term := line.strip()):
            raise file.error(f"line {number}", "found a tab in a list of terms. Put one term on each line.")
        if term:
            yield Term(f"{file.name}, line {number}", term, None)


def text_terms(file: InputFile, *, types_needed: bool) -> Iterator[Term]:
    """CSV or TSV. A `.txt` file is one only if it has tabs or a header: in a list, commas are common in terms."""
    head = file.head()
    separator = find_separator(head, _names_term_and_type, SEPARATORS.get(file.suffix, "\t"))
    has_header = any(_names_term_and_type(line.replace('"', "").split(separator)) for line in head[:TOP_ROWS])
    if file.suffix not in SEPARATORS and (not has_header or any("\t" in line.strip() for line in head)):
        separator = "\t"
    is_list = not any(separator in line.strip() for line in head)
    if is_list and types_needed:
        _refuse_types_in_a_list(file)
    if is_list and file.suffix not in SEPARATORS:
        return list_terms(file)
    rows = _limited(split_rows(file, separator, by_hand=True), file)
    return _table_terms(rows, file, f"{file.name}, line", separator, types_needed)


def excel_terms(file: InputFile, *, types_needed: bool) -> Iterator[Term]:
    """Every visible sheet. In a workbook of several plain lists, each sheet's name is its type."""
    sheets = {
        title: terms
        for title, rows in read_sheets(file).items()
        if (terms := list(_table_terms(rows, file, f"{file.name}, sheet {title!r}, row", "\t", types_needed)))
    }
    any_typed = any(terms[0].type is not None for terms in sheets.values())
    for title, terms in sheets.items():
        if terms[0].type is not None or len(sheets) == 1:
            yield from terms
        elif any_typed:
            log.warning("%s: skipped the sheet %r, which has no column of types.", file.name, title)
        else:
            yield from (term._replace(type=title) for term in terms)


def _limited(rows: Iterable[tuple[int, Any]], file: InputFile) -> Iterator[tuple[int, Any]]:
    for row in rows:
        if row[0] > MAX_LINES:
            raise file.error(None, f"the file has more than {MAX_LINES:,} lines. Keep only the terms that you need.")
        file.check_whole()
        yield row


def _table_terms(
    given: Iterable[Row], file: InputFile, place: str, separator: str, types_needed: bool
) -> Iterator[Term]:
    """`place` is completed by a row's number, as in "terms.csv, line"."""
    # Whether a row is the header depends on the rows below it, so that is decided here.
    rows = list(find_table(given, lambda _: False, file).rows)
    # Skip the empty columns to the left of the table.
    if margin := next(at for at in count() if not rows or any(cells[at].strip() for _, cells in rows)):
        rows = [(number, cells[margin:]) for number, cells in rows]
    if any(len(cells) > 1 for _, cells in rows):
        rows = [row for row in rows if len(row[1]) > 1 or not row[1][0].lstrip().startswith("#")]
    if _is_one_column(rows, separator):
        rows = [(number, [separator.join(cells)]) for number, cells in rows]
    if (top := _header_position(rows)) is None:
        return _unnamed_terms(rows, place, types_needed)
    if top:
        log.info("%s %d: skipped %r as a title.", place, rows[0][0], " ".join(rows[0][1]).strip())
    number, header = rows[top]
    columns = _columns(header, f"{place} {number}", types_needed)
    rows = [row for row in islice(rows, top + 1, None) if row[1] != header]
    if separator != "\t" and len(header) > 2:
        _refuse_shifted_cells(header, columns, rows, place, separator)
    return _named_terms(header, columns, rows, place)


def _is_one_column(rows: Sequence[Row], separator: str) -> bool:
    """Whether the separators are part of the terms, as under the header `term`, or as in `2,4-D`."""
    if separator == "\t" or any(_names_term_and_type(cells) for _, cells in rows[:TOP_ROWS]):
        return False
    split = [cells for _, cells in rows if len(cells) > 1]
    if rows and len(rows[0][1]) == 1 and "term" in named_parts((rows[0][1][0],)):
        return not any(looks_like_a_type(cells[-1].strip()) for cells in split)
    mostly_whole = 2 * len(split) <= len(rows)

    def is_one_term(cells: Sequence[str]) -> bool:
        if any(separator in cell or looks_like_a_type(cell.strip()) for cell in cells):
            return False
        rest = _CHEMICAL_COMMA.sub("", separator.join(cells))
        return separator not in (rest.replace(f"{separator} ", "") if mostly_whole else rest)

    return all(map(is_one_term, split))


def _names_term_and_type(cells: Sequence[str]) -> bool:
    return named_parts(tuple(cells)).keys() >= _MAIN


def _header_position(rows: Sequence[Row]) -> int | None:
    """That of the first row that names the terms and the types, or else of the table's first row if it names either."""
    top = [cells for _, cells in rows[:TOP_ROWS]]
    parts = [named_parts(tuple(cells)).keys() for cells in top]
    if all(len(cells) == 1 for _, cells in rows):
        named = (at for at, cells in enumerate(top) if not at or plain_name(cells[0]) == "term")
        return next((at for at in named if "term" in parts[at]), None)
    wide = [at for at, cells in enumerate(top) if sum(bool(cell.strip()) for cell in cells) > 1]
    both, either = [at for at in wide if parts[at] >= _MAIN], [at for at in wide[:1] if parts[at] & _MAIN]
    for at in both[:1] + either:
        # `word<TAB>TAG` can be an entry. It is one if it, or a row above it, shares a value with the rows below.
        above = {pair for row in wide if row <= at for pair in enumerate(map(str.strip, top[row])) if pair[1]}
        below = (map(str.strip, cells) for _, cells in islice(rows, at + 1, None) if cells != top[at])
        if set(map(plain_name, top[at])) >= _MAIN or all(above.isdisjoint(enumerate(cells)) for cells in below):
            return at
    return None


def _named_terms(header: Sequence[str], columns: Mapping[str, int], rows: Sequence[Row], place: str) -> Iterator[Term]:
    term_name, with_comma = plain_name(header[columns["term"]]), None
    for number, cells in rows:
        here = f"{place} {number}"
        if len(cells) > len(header):
            raise _too_wide(here, cells, len(header))
        values = {part: _text(cells[at], here, part) if at < len(cells) else "" for part, at in columns.items()}
        yield (term := named_term(here, values, term_name))
        if cell := values.get("aliases"):
            aliases = split_aliases(cell)
            yield from (term._replace(term=alias, regex="") for alias in aliases)
            if not with_comma and aliases == [cell] and ", " in cell:
                with_comma = here, cell
    if with_comma:
        log.warning("%s: read %r as one alias. Put | between several.", *with_comma)


def _columns(header: Sequence[str], place: str, types_needed: bool) -> Mapping[str, int]:
    columns = dict(named_parts(tuple(header)))
    refuse_repeated(header, columns.values(), place)
    unread = [at for at, name in enumerate(header) if name.strip() and at not in columns.values()]
    if columns.keys() == {"type"} and len(unread) == 1 and plain_name(header[unread[0]]) != "count":
        columns["term"] = unread[0]  # As in `Species,Category`.
    if "term" not in columns:
        raise WeaktagError(f"{place}: the header ({_shown(header)}) has no column of terms. Name that column 'term'.")
    if "type" not in columns and len(columns) + len(unread) > 1 and types_needed:
        raise WeaktagError(
            f"{place}: the header ({_shown(header)}) has no column of types. "
            "Name that column 'type', or give every term one type with --type."
        )
    return columns


def _refuse_shifted_cells(
    header: Sequence[str], columns: Mapping[str, int], rows: Sequence[Row], place: str, separator: str
) -> None:
    """A row may leave out its last cells. So `Paris, Texas,LOC` fits `term,type,id`, with every cell out of place."""
    term, kind = columns["term"], columns.get("type", -1)
    by_type: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_type[row[1][kind].strip() if term < kind < len(row[1]) else ""].append(row)

    def is_shifted(name: str, cells: Sequence[str]) -> bool:
        if len(cells) <= max(term + 1, kind + 1, 2) or is_well_known_type(name):
            return False
        return _splits_a_term(header, cells, term) or bool(name and _has_a_type_further_right(cells, columns, by_type))

    for name, group in by_type.items():
        # One sound row shows that a type is real, and so clears the other rows that have it.
        if not name or all(is_shifted(name, cells) for _, cells in group):
            for number, cells in (row for row in group if is_shifted(name, row[1])):
                raise WeaktagError(
                    f"{place} {number}: the term seems to be {separator.join(cells[term : term + 2])[:80]!r}, which "
                    f"shifts the later cells. {_QUOTE_IT} If the row is right, save the table with tabs."
                )


def _splits_a_term(header: Sequence[str], cells: Sequence[str], term: int) -> bool:
    """Whether the separator after the term is a chemical's comma, or has a space after it where others have none."""
    if cells[term + 1].startswith(" "):
        return not header[term + 1].startswith(" ") and not all(cell.startswith(" ") for cell in cells[1:] if cell)
    matches = _CHEMICAL_COMMA.finditer(",".join(cells[term:]))
    return any(match.start() < len(cells[term]) < match.end() - 1 for match in matches)


def _has_a_type_further_right(cells: Sequence[str], columns: Mapping[str, int], types: Container[str]) -> bool:
    """A column that is not read may hold a broader type, so there the row's own type must also look unlike one."""
    own = cells[columns["type"]].strip()
    return any(
        at in (columns.get("id"), columns.get("action")) or (cell.isupper() and not looks_like_a_type(own))
        for at, cell in enumerate(map(str.strip, cells))
        if at > columns["type"] and cell not in ("", own) and (cell in types or is_well_known_type(cell))
    )


def _unnamed_terms(rows: Sequence[Row], place: str, types_needed: bool) -> Iterator[Term]:
    # People line up two columns with several tabs.
    rows = [row if len(row[1]) <= 2 else (row[0], list(filter(str.strip, row[1]))) for row in rows]
    wide = [row for row in rows if len(row[1]) > 1]
    if not wide:
        return (Term(f"{place} {number}", _text(cell, f"{place} {number}"), None) for number, [cell] in rows)
    titles = next((at for at, row in enumerate(rows[:TOP_ROWS]) if row is wide[0]), 0)
    width = 1 if 2 * len(wide) < len(rows) and titles + len(wide) < len(rows) else 2
    if titles:
        log.info("%s %d: skipped %r as a title.", place, rows[0][0], rows[0][1][0])
    pairs = []
    for number, cells in islice(rows, titles, None):
        here = f"{place} {number}"
        if len(cells) > width:
            raise _too_wide(here, cells, width)
        pairs.append((here, _text(cells[0], here), _text(cells[1], here) if len(cells) > 1 else ""))
    return paired_terms(pairs, types_needed=types_needed)


def _refuse_types_in_a_list(file: InputFile) -> None:
    """`Oslo LOC` on every line is a table with the wrong separator, and would match nothing as a list."""
    filled = [line.strip() for line in islice(filter(str.strip, file.head()), 200)]
    ends = [(line, match[1]) for line in filled if (match := _ENDS_IN_A_TYPE.search(line[-80:]))]
    if ends and len(ends) >= 0.7 * len(filled):
        line, last = ends[0]
        raise file.error(
            None,
            f"lines such as {line[:80]!r} seem to end in a type, {last!r}. Put a tab between term and type, "
            "or name a file with commas .csv. If each whole line is a term, give their type with --type.",
        )


def _text(cell: str, place: str, part: str = "") -> str:
    cell = cell.strip()
    if cell[:1] not in "#'\0" and "\n" not in cell:
        return cell
    if cell in _SPREADSHEET_ERRORS:
        if part == "id":
            return ""
        raise WeaktagError(
            f"{place}: a spreadsheet has turned a cell into {'a date or a formula' if cell == LOST else cell}. "
            "Format the column as text and type the cell again."
        )
    if "\n" in cell and part != "aliases" and re.search(r"[\t;|,].*\n", cell):
        raise WeaktagError(f'{place}: a quote (") opens here and closes on a later line. Close it or remove it.')
    return unprotect(cell)


def _too_wide(place: str, cells: Sequence[str], width: int) -> WeaktagError:
    fix = (
        "If each line is one term, add a first row 'term'."
        if width == 1
        else f"If there are more columns: {ADD_HEADER}"
    )
    return WeaktagError(f"{place}: found {len(cells)} cells ({_shown(cells)}) but expected {width}. {_QUOTE_IT} {fix}")


def _shown(cells: Sequence[str]) -> str:
    return ", ".join(repr(cell.strip()[:40]) for cell in cells[:8])
