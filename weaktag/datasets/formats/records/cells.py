"""Cut a table's lines into cells, so that a stray quotation mark swallows no rows."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from weaktag.datasets.formats.input_file import MAX_LINE, InputFile

_CUT_SHORT = "end of data"
_ID = re.compile(r"([A-Za-z_-]{0,20})(\d{1,18})")


def rows_of(source: InputFile, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and cells.

    Spreadsheets quote the cells of a TSV, and scripts mostly do not. So a TSV whose quotation marks make no sense as
    quotes is read without: they are text.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    tabs, head = separator == "\t", source.head()
    lines, number = source.lines(), 1
    taken: list[str] = []
    if not tabs or _is_quoted(head):
        quotes_used = False
        try:
            for cells in _quoted(lines, separator, taken):
                yield number, cells
                if len(taken) > 1:
                    source.note("quoted cells over several lines")
                quotes_used = quotes_used or (tabs and taken[0].rstrip("\r\n").split("\t") != cells != [])
                number += len(taken)
            return
        except csv.Error as error:
            if quotes_used or not tabs:
                problem = (
                    f'the row is malformed ({error}). Close each quote, and write a quotation mark within one as "".'
                )
                raise source.error(f"line {number}", problem) from None
    source.note("quotation marks as text")
    for place, line in enumerate(chain(taken, lines), number):
        yield place, line.rstrip("\r\n").split("\t")


def _quoted(lines: Iterable[str], separator: str, taken: list[str]) -> Iterator[list[str]]:
    """The rows. `taken` holds the lines of the latest, also if that fails."""

    def taking() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    for cells in csv.reader(taking(), delimiter=separator, strict=True, skipinitialspace=separator != "\t"):
        if (separator == "\t" and _swallows_cells(cells, taken)) or _are_numbered(taken, separator):
            raise csv.Error("a quotation mark opens a cell that swallows other cells")
        yield cells
        taken.clear()


def _is_quoted(head: Sequence[str]) -> bool:
    taken: list[str] = []
    try:
        for _ in _quoted(head, "\t", taken):
            pass
    except csv.Error as error:
        return _CUT_SHORT in str(error) and len(head) > 20 and not _are_rows(taken)
    return True


def _swallows_cells(cells: Sequence[str], lines: Sequence[str]) -> bool:
    spread = [cell for cell in cells if "\t" in cell]
    # Two quotation marks that are each a whole cell, as words are in a column file.
    lone = any(cell[0] in "\t\r\n" and cell[-1] in "\t\n" for cell in spread)
    return lone or (any("\n" in cell for cell in spread) and _are_rows(lines))


def _are_numbered(lines: Sequence[str], separator: str) -> bool:
    """Whether each line starts, or each ends, with the next id: then they are rows, and not the lines of one cell."""
    if len(lines) < 2 or not all(separator in line for line in lines):
        return False
    for side in (0, -1):
        ids = [found for line in lines if (found := _ID.fullmatch(line.split(separator)[side].strip()))]
        if len(ids) == len(lines) and len({(it[1], int(it[2]) - index) for index, it in enumerate(ids)}) == 1:
            return True
    return False


def _are_rows(lines: Sequence[str]) -> bool:
    """Whether the lines after the first have cells of their own."""
    further = [line for line in lines[1:] if line.strip() and not line.startswith("#")]
    return bool(further) and all("\t" in line.lstrip("\t") for line in further)
