"""How surely lines are a word and its tags each. Prose too can end in `O`, `S-metolachlor` or `B-ALL`."""

import re
from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise

from weaktag.datasets.formats.columns.layout import (
    holds_numbers,
    holds_tags,
    is_header,
    names_tags,
    regular_rows,
    types_file,
)
from weaktag.datasets.formats.source import Source
from weaktag.datasets.tags import parse_tag

_MANY = 5
"""This many lines of prose do not have a tag in the same place by chance."""
_IN_CAPITALS = re.compile(r"[BIMELSU][-_][A-Z]{2}[A-Z_-]*|[A-Z]{2,}-[BI]")
_CAPITALISED = re.compile(r"[BI]-[A-Z][^\W\d]+")


class Evidence(IntEnum):
    NONE = 0
    DOUBTFUL = 1
    SURE = 2


def evidence_of_columns(rows: Sequence[Sequence[str]], source: Source, *, tabs: bool) -> Evidence:
    """`tabs` says that the cells were separated in a way that the words of prose are not."""
    rows = [row[1:] if len(row) > 2 and not row[0] else row for row in rows if any(row)]
    if any(row[0] == "-DOCSTART-" for row in rows):
        return Evidence.SURE
    rows = [row for row in rows if not row[0].startswith("#")] or rows
    header = next((index for index, row in enumerate(rows[:10]) if len(row) <= 8 and is_header(row, source)), None)
    if header is not None:
        below = [row for row in rows[header + 1 :] if len(row) == len(rows[header])]
        named = [column[1:] for column in zip(rows[header], *below, strict=True) if names_tags(column[0], source)]
        # Prose can have both "word" and "tag" in a line, but then its other lines have other lengths.
        if len(below) > len(rows[header + 1 :]) / 2 and any(holds_tags(it) and _has_a_plain_tag(it) for it in named):
            return Evidence.SURE
    regular = regular_rows(rows)
    if len(regular) <= len(rows) / 2 or len(regular[0]) < 2:
        # Words with spaces in them make the rows ragged. The reader will name the first such row.
        last = [row[-1] for row in rows if len(row) > 1]
        return Evidence.SURE if last.count("O") >= max(_MANY, len(rows) / 2) else Evidence.NONE
    columns = list(zip(*regular, strict=True))
    if len(columns) == 2 and holds_numbers(columns[1]) and columns[1].count("0") >= len(regular) / 3:
        if any(" " in word for word in columns[0]):
            return Evidence.NONE
        return Evidence.SURE if types_file(source) else Evidence(len(regular) >= _MANY)
    width = max(2, sum(not (set(column) <= {"-", "_"} or holds_numbers(column)) for column in columns))
    return max(_of_column(column, index, width, tabs) for index, column in enumerate(columns))


def _has_a_plain_tag(column: Sequence[str]) -> bool:
    return any(cell == "O" or _IN_CAPITALS.fullmatch(cell) or _CAPITALISED.fullmatch(cell) for cell in column)


def _of_column(column: Sequence[str], index: int, width: int, tabs: bool) -> Evidence:
    if not holds_tags(column):
        return Evidence.NONE
    tags = [parse_tag(cell) for cell in column]
    prefixed = sum(bool(tag.position and tag.labels) and len(cell) > 2 for tag, cell in zip(tags, column, strict=True))
    if index == 0 and not prefixed:  # "O" and "I" are words with which sentences begin.
        return Evidence.NONE
    outside, capitals = column.count("O"), sum(bool(_IN_CAPITALS.fullmatch(cell)) for cell in column)
    continued = prefixed > 1 and any(
        one.position == "B" and other.position in ("I", "M", "E", "L") and one.labels == other.labels
        for one, other in pairwise(tags)
    )
    # Only a few lines, or lines as long as sentences, need more than a tag and an O to tell them from prose.
    narrow = width <= 4 and all(tag.position for tag in tags)
    if (
        continued
        or outside >= (_MANY if (width == 2 and narrow) or any(len(cell) > 2 for cell in column) else 10 * _MANY)
        or (capitals >= _MANY and "?" in column)
        or (tabs and _has_a_plain_tag(column))
        or (narrow and capitals and (outside or "?" in column) and (width == 2 or len(column) > 2))
        or (narrow and width == 2 and prefixed and outside > 1)
    ):
        return Evidence.SURE
    alone = width == 2 and narrow and _has_a_plain_tag([cell for cell in column if cell != "O"])
    return Evidence(alone or outside > 1 or capitals >= _MANY or (outside == 1 and len(column) > 1 and width == 2))
