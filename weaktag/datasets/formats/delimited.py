"""The one reader of tables: CSV, TSV and Excel sheets, however people saved them.

It finds the separator, cuts the cells, and skips titles, empty rows and repeated headers. What the columns mean is up
to the caller, who says which rows can be a header.
"""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, count, islice
from typing import Any, NamedTuple

from weaktag.datasets.formats.input_file import MAX_LINE, InputFile
from weaktag.errors import WeaktagError

Row = tuple[int, list[str]]
"""The number of a line or of a sheet's row, and its cells as they were typed."""
IsHeader = Callable[[Sequence[str]], bool]

TOP_ROWS = 20
"""The header is looked for among this many rows."""
MAX_WORKBOOK = 250_000_000
"""Bytes that a workbook may unpack to."""
LOST = "\0"
"""Stands for a cell whose text Excel has replaced, as by a date."""

_SEPARATORS = "\t;|,"  # A tie goes to the first. Commas come last because text holds them most often.
_SHEET_ROWS, _SHEET_COLUMNS = 1 << 20, 256
_NOT_TEXT = re.compile(r"'*(?:[=+\-@]|0\d+$)")
_NUMBERED = re.compile(r"([A-Za-z_-]{0,20})(\d{1,18})")


class Table(NamedTuple):
    header: list[str]
    """The columns' names, without space around them. Empty if the table has no header."""
    header_line: int
    rows: Iterator[Row]
    """The rows below the header, without empty cells at their ends."""


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """The spelling in which names of columns and fields are compared: `startOffset` is `Start offset`."""
    return re.sub(r"[\s_#:-]", "", name.lower())


def find_separator(lines: Sequence[str], is_header: IsHeader, default: str = "\t") -> str:
    """The separator that reveals a header, or else the one that most of the first lines have, or else `default`.

    Under a header of one cell it is the tab, since commas and semicolons are then part of the text.
    """
    lines = [line[:10_000].rstrip("\r\n") for line in islice(filter(str.strip, lines), 200)]
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))

    def header_width_and_rows(separator: str) -> tuple[int, int]:
        rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(map(len, filter(is_header, rows[:TOP_ROWS])), default=0), widths.total()

    found = {separator: header_width_and_rows(separator) for separator in _SEPARATORS}
    best = max(found, key=found.__getitem__)
    header_width, split = found[best]
    if header_width:
        return best if header_width > 1 else "\t"
    return best if split and 2 * split >= len(lines) else default


def split_rows(file: InputFile, separator: str, *, by_hand: bool = False) -> Iterator[Row]:
    """Every row of the file, empty ones too. A stray quotation mark never makes one row of several.

    Spreadsheets quote cells, and scripts that write a TSV mostly do not. So a TSV with a stray quotation mark is read
    without quoting, and a CSV with one is refused. In a file that is typed `by_hand`, as dictionaries are, a stray mark
    is text, as in `"Big" Apple`, and other cells may still be quoted. A row without quotes then keeps the space
    after a separator, which tells `Paris, Texas` from two cells.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    if separator == "\t" and not by_hand and _has_stray_quotes(file.head()):
        file.note("quotation marks as text")
        yield from ((number, line.rstrip("\r\n").split("\t")) for number, line in enumerate(file.lines(), 1))
        return
    for number, cells, problem in _split(file.lines(), separator, keep_spaces=by_hand):
        if problem and separator != "\t" and not by_hand:
            fix = 'Close each quote, and write a quotation mark within one as "".'
            raise file.error(f"line {number}", f"the row is malformed ({problem}). {fix}")
        yield number, cells


def find_table(rows: Iterable[Row], is_header: IsHeader, file: InputFile, *, keep_empty: bool = False) -> Table:
    """The header, if one of the first rows is one, and the rows below it.

    With `keep_empty`, an empty row or a repeated header is a row without cells: it may end a sentence.
    """
    rows = _trimmed(rows)
    top: list[Row] = []
    filled: list[Row] = []
    for row in rows:
        if row[1] or (top and top[-1][1]):
            top.append(row)
        filled += [row] * bool(row[1])
        if len(filled) == TOP_ROWS:
            break
    found = [row for row in filled if is_header(row[1])]
    # A title may itself be a column's name, such as "Data". The header is then a wider row below it.
    wide = [row for row in found if len(row[1]) > 1]
    line, header = (wide or found or [(0, [])])[0]
    header = [cell.strip() for cell in header]
    file.count("row", "above the header skipped", sum(number < line for number, _ in filled))

    def body() -> Iterator[Row]:
        for number, cells in chain((row for row in top if row[0] > line), rows):
            # Files that were joined each bring their header.
            if len(cells) == len(header) > 1 and cells[0].strip() == header[0] and [*map(str.strip, cells)] == header:
                file.count("row", "skipped for repeating the header")
                cells = []
            if cells or keep_empty:
                yield number, cells

    return Table(header, line, body())


def unique_names(header: Sequence[str]) -> list[str]:
    """A name for every column: `id,note,note,,text` gives `note_2` and `column_4`."""
    taken = set(header)
    names: dict[str, None] = {}
    for number, name in enumerate(header, 1):
        if not name or name in names:
            numbered = (f"{name or 'column'}_{index}" for index in count(2 if name else number))
            name = next(free for free in numbered if free not in taken)
            taken.add(name)
        names[name] = None
    return list(names)


def read_sheets(file: InputFile) -> dict[str, list[Row]]:
    """The rows of each visible sheet of an Excel workbook, with numbers as Excel shows them."""
    from openpyxl import load_workbook

    content = file.content()
    try:
        # zipfile never unpacks more than a member declares, so the declared sizes can be trusted.
        size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
        if size > MAX_WORKBOOK:
            raise file.error(None, f"it unpacks to more than {MAX_WORKBOOK:,} bytes. Save it as CSV.")
        file.check_expansion(len(content), size=size, fix="save it as CSV")
        with warnings.catch_warnings(action="ignore"):
            workbook = load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
            return {sheet.title: _sheet_rows(sheet) for sheet in workbook.worksheets if sheet.sheet_state == "visible"}
    except (WeaktagError, MemoryError):
        raise
    except Exception as error:  # openpyxl has no error of its own: damage surfaces as whatever it breaks first.
        raise file.error(None, f"it is not a readable Excel workbook ({error}). Save it again as .xlsx.") from None


def _sheet_rows(sheet: Any) -> list[Row]:
    sheet.reset_dimensions()  # Some programs record too small a size, which would cut the sheet short.
    rows = enumerate(islice(sheet.iter_rows(), _SHEET_ROWS), 1)
    return [(number, [_cell_text(cell) for cell in row[:_SHEET_COLUMNS]]) for number, row in rows if row]


def _cell_text(cell: Any) -> str:
    match cell.value:
        case None:
            return ""
        case str(text):
            return text
        case bool(flag):
            return str(flag).upper()
        case int(number) if re.fullmatch("0+", cell.number_format):
            return str(number).zfill(len(cell.number_format))
        case int(number) | float(number):
            return str(number)
    return LOST


def _trimmed(rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        cells = row[1]
        while cells and not cells[-1].strip():
            cells.pop()
        yield row


def _split(
    lines: Iterable[str], separator: str, *, keep_spaces: bool = False
) -> Iterator[tuple[int, list[str], str | None]]:
    """Each row's line number and cells, and what is wrong with its quotes if they had to be read as text."""
    lines, spaced = iter(lines), f"{separator} "
    taken: list[str] = []
    put_back: deque[str] = deque()
    number, one_line_each = 1, False

    def further() -> Iterator[str]:
        while not one_line_each and (line := put_back.popleft() if put_back else next(lines, "")):
            taken.append(line)
            yield line

    while line := put_back.popleft() if put_back else next(lines, ""):
        if '"' not in line and (keep_spaces or separator == "\t" or spaced not in line):
            yield number, line.rstrip("\r\n").split(separator), None
            number += 1
            continue
        taken[:] = [line]
        reader = csv.reader(
            chain([line], further()), delimiter=separator, strict=True, skipinitialspace=separator != "\t"
        )
        try:
            cells = next(reader)
            problem = (
                "a quotation mark opens a cell that swallows others" if _swallows(cells, taken, separator) else None
            )
        except csv.Error as error:
            problem = str(error)
        if problem:
            # No spreadsheet wrote this file, so no later cell runs over lines either.
            put_back.extendleft(reversed(taken[1:]))
            cells, one_line_each = [*map(_unquoted, line.rstrip("\r\n").split(separator))], True
        yield number, cells, problem
        number += 1 if problem else len(taken)


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")*+"', cell) else cell


def _has_stray_quotes(head: Sequence[str]) -> bool:
    """In the first lines of a TSV. If there are many, they may end inside a quoted cell, which is no fault."""
    for number, _, problem in _split(head, "\t"):
        if problem:
            return not ("end of data" in problem and len(head) > TOP_ROWS and not _have_tabs(head[number:]))
    return False


def _swallows(cells: Sequence[str], lines: Sequence[str], separator: str) -> bool:
    """Whether two stray quotation marks paired up, so that the cell between them holds other cells."""
    if separator == "\t":
        for cell in cells:
            marks_are_cells = cell[:1] in "\t\r\n" and cell[-1:] in "\t\n"  # As they are in a file of words and tags.
            if "\t" in cell and (marks_are_cells or ("\n" in cell and _have_tabs(lines[1:]))):
                return True
    if len(lines) < 2 or not all(separator in line for line in lines):
        return False
    for side in (0, -1):  # Lines that start, or end, with consecutive ids are rows.
        ids = [found for line in lines if (found := _NUMBERED.fullmatch(line.split(separator)[side].strip()))]
        if len(ids) == len(lines) and len({(it[1], int(it[2]) - index) for index, it in enumerate(ids)}) == 1:
            return True
    return False


def _have_tabs(lines: Sequence[str]) -> bool:
    filled = [line for line in lines if line.strip() and not line.startswith("#")]
    return bool(filled) and all("\t" in line.lstrip("\t") for line in filled)


def protect(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula or strip of its leading zeros."""
    return f"'{cell}" if _NOT_TEXT.match(cell) else cell


def unprotect(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NOT_TEXT.match(cell) else cell
