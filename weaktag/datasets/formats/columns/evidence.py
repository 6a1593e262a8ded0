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
from weaktag.datasets.formats.input_file import InputFile
from weaktag.datasets.tags import parse_tag

_MANY = 5
"""This many lines of prose do not have a tag in the same place by chance."""
_NARROW = 4
_IN_CAPITALS = re.compile(r"[BIMELSU][-_][A-Z]{2}[A-Z_-]*|[A-Z]{2,}-[BI]")
_CAPITALISED = re.compile(r"[BI]-[A-Z][^\W\d]+")


class Evidence(IntEnum):
    NONE = 0
    DOUBTFUL = 1
    SURE = 2


def evidence_of_columns(rows: Sequence[Sequence[str]], source: InputFile, *, tabs: bool) -> Evidence:
    """`tabs` says that the cells were separated in a way that the words of prose are not."""
    rows = [row[1:] if len(row) > 2 and not row[0] else row for row in rows if any(row)]
    if any(row[0] == "-DOCSTART-" for row in rows):
        return Evidence.SURE
    rows = [row for row in rows if not row[0].startswith("#")] or rows
    if _has_tags_under_a_header(rows, source, tabs):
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
    even = len(regular) == len(rows)
    # "O" and "I" are words with which sentences begin.
    tagged = [it for index, it in enumerate(columns) if holds_tags(it) and (index or _entity_tags(it))]
    found = max((_of_column(column, width, even, tabs) for column in tagged), default=Evidence.NONE)
    # A word may hold a space, but most rows of a column file do not hold a sentence.
    sentences = sum(any(cell.count(" ") > 1 for cell in row) for row in regular)
    return min(found, Evidence.DOUBTFUL) if sentences > len(regular) / 2 else found


def _has_tags_under_a_header(rows: Sequence[Sequence[str]], source: InputFile, tabs: bool) -> bool:
    """Prose can have both "word" and "tag" in a line, but not in a short one above lines of the same length."""
    for index, header in enumerate(rows[:10]):
        below = [row for row in rows[index + 1 :] if len(row) == len(header)]
        fits = tabs or (len(header) <= _NARROW and len(below) > max(index, 0.7 * len(rows[index + 1 :])))
        if below and fits and is_header(header, source):
            named = [it[1:] for it in zip(header, *below, strict=True) if names_tags(it[0], source)]
            return any(holds_tags(column) and ("O" in column or _entity_tags(column)) for column in named)
    return False


def _entity_tags(column: Sequence[str]) -> list[str]:
    """Those that are spelt as tags usually are, and few words."""
    return [cell for cell in column if _IN_CAPITALS.fullmatch(cell) or _CAPITALISED.fullmatch(cell)]


def _of_column(column: Sequence[str], width: int, even: bool, tabs: bool) -> Evidence:
    """`width` counts the columns that hold more than numbers and dashes. `even`: all rows have as many cells."""
    tags = [parse_tag(cell) for cell in column]
    outside, entities, typed = column.count("O"), _entity_tags(column), any(len(cell) > 2 for cell in column)
    continued = any(
        one.position == "B" and other.position in ("I", "M", "E", "L") and one.labels == other.labels and len(cell) > 2
        for cell, (one, other) in zip(column, pairwise(tags), strict=False)
    )
    narrow = even and width <= _NARROW and all(tag.position for tag in tags)
    pairs = narrow and width == 2
    opened = any(cell[0] in "BI" for cell in entities)
    if (
        continued
        or outside >= (_MANY if typed or pairs else 10 * _MANY)
        or (len(entities) >= _MANY and "?" in column)
        or (tabs and (outside or entities))
        or (narrow and opened and outside and (pairs or len(column) > 2))
        or (pairs and typed and outside > 1)
    ):
        return Evidence.SURE
    doubtful = outside > 1 or len(entities) >= _MANY or (pairs and (opened or (outside and len(column) > 1)))
    return Evidence(bool(doubtful))
