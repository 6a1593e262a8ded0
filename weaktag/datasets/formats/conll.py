"""Column files: a word and its tags on each line, and a blank line after each sentence."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.columns.layout import Layout, find_layout, is_header, types_file
from weaktag.datasets.formats.input_file import MAX_DOCUMENT, InputFile, ReadOptions, shown
from weaktag.datasets.tags import (
    CONTRADICTED,
    OUTSIDE,
    Tag,
    contradictions,
    join_words,
    parse_tag,
    tagged_record,
)

DOCUMENT_START = "-DOCSTART-"
Row = tuple[int, list[str]]
"""A line's number and its cells. A blank line has none."""

_SAMPLE = 5000
_COMMENT = re.compile(r"#\s*[\w.]+( id)? = ")


def read(source: InputFile, types: Sequence[str] | None = None) -> Iterator[Record]:
    """`types` names the type numbers, from 1; by default a types.txt beside the file does."""
    return read_rows(((number, split_cells(line)) for number, line in enumerate(source.lines(), 1)), source, types)


def split_cells(line: str) -> list[str]:
    """Only tabs and plain spaces separate cells: any other space is a word, or part of one."""
    line = line.rstrip("\r\n\t ")
    if not line or line.isspace():
        return []
    cells = [cell.strip(" ") for cell in line.split("\t" if "\t" in line else " ")]
    # An empty first cell stays. It is a word that is a space, or else indentation: the row's width will tell.
    return [cells[0], *filter(None, cells[1:])]


def read_rows(rows: Iterable[Row], source: InputFile, types: Sequence[str] | None = None) -> Iterator[Record]:
    rows = iter(rows)
    sample = list(islice(rows, _SAMPLE))
    header: list[str] = []
    for index, (_, cells) in enumerate(sample[:10]):
        if is_header(cells, source):
            header = cells
            source.count("line", "above the header skipped", sum(bool(cells) for _, cells in sample[:index]))
            del sample[: index + 1]
            break
        if any(parse_tag(cell).position for cell in cells[1:]):
            break
    filled = [cells for _, cells in sample if cells and not cells[0].startswith(DOCUMENT_START)]
    if not filled:
        if any(cells for _, cells in rows):
            raise source.error(None, f"its first {_SAMPLE:,} lines hold no word. Remove them.")
        return
    layout = find_layout([cells for cells in filled if not cells[0].startswith("#")] or filled, header, source)
    source.note(f"words in column {layout.word + 1}")
    if layout.tag is not None:
        source.note(f"tags in column {layout.tag + 1}")
    if layout.numbered and types is None:
        types = _types_beside(source)
    numbers = {"0": OUTSIDE} | {str(number): parse_tag(name) for number, name in enumerate(types or (), 1)}
    # Some files put the mark after each document, not before it.
    marked = any(cells and cells[0].startswith(DOCUMENT_START) for _, cells in sample)
    yield from _sentences(chain(sample, rows), layout, header, numbers, 0 if marked else None, source)


def _sentences(
    rows: Iterable[Row],
    layout: Layout,
    header: list[str],
    numbers: dict[str, Tag],
    document: int | None,
    source: InputFile,
) -> Iterator[Record]:
    words: list[str] = []
    tags: list[Tag] = []
    sentence = ""
    begun = False
    length = 0
    for number, cells in chain(rows, [(0, [])]):
        starts_document = bool(cells) and cells[0].startswith(DOCUMENT_START)
        blank = not cells or (len(cells) == layout.width and not any(cells[index] for index in layout.used))
        ends = blank or starts_document or cells == header
        if not ends:
            if not words and cells[0].startswith("#") and _is_comment(cells, layout):
                source.pass_over("comment")
                continue
            if len(cells) != layout.width:
                cells = _mended(cells, layout, number, source)
        renumbered = not ends and layout.sentence is not None and cells[layout.sentence] not in ("", sentence)
        if words and (ends or renumbered):
            source.count("span", CONTRADICTED, contradictions(tags))
            yield tagged_record(*join_words(words), tags, document)
            words, tags, length, begun = [], [], 0, True
        if starts_document:
            document, begun = (0 if document is None else document + begun), False
        if ends:
            continue
        if renumbered and layout.sentence is not None:
            sentence = cells[layout.sentence]
        words.append(cells[layout.word] or " ")
        length += len(words[-1]) + 1
        if length > MAX_DOCUMENT:
            problem = f"the sentence is longer than {MAX_DOCUMENT:,} characters. Put a blank line after each sentence."
            raise source.error(f"line {number}", problem)
        if layout.tag is not None:
            tags.append(_tag(cells[layout.tag], layout, numbers, number, source))
            for index in layout.idle:
                if cells[index] not in ("0", "O"):
                    problem = f"columns {layout.tag + 1} and {index + 1} hold labels. Choose one with --tag-column."
                    raise source.error(f"line {number}", problem)


def _is_comment(cells: list[str], layout: Layout) -> bool:
    if len(cells) != layout.width or _COMMENT.match(" ".join(cells)):
        return " " in " ".join(cells)
    return cells[0] == "#" and layout.tag is not None and layout.prefixed and not parse_tag(cells[layout.tag]).position


def _mended(cells: list[str], layout: Layout, number: int, source: InputFile) -> list[str]:
    """A row of another width than the rest, if it has only one reading."""
    pieces = [piece for cell in cells for piece in cell.split(" ") if piece]
    if len(pieces) == layout.width:
        return pieces
    raise source.error(
        f"line {number}",
        f"{shown(' '.join(cells))} has {len(cells)} column{'s' * (len(cells) != 1)} where the other lines have "
        f"{layout.width}. Mend or remove the line; if words hold spaces, separate the columns with tabs.",
    )


def _tag(cell: str, layout: Layout, numbers: dict[str, Tag], number: int, source: InputFile) -> Tag:
    if layout.numbered:
        if cell in numbers:
            return numbers[cell]
        problem = f"{shown(cell)} is not a type number: types.txt names {len(numbers) - 1} types, and 0 is O."
        raise source.error(f"line {number}", problem)
    if " " in cell and all(parse_tag(part).position for part in cell.split()):
        problem = f"{shown(cell)} is several tags. Put each word on a row of its own, or give JSON lists of both."
        raise source.error(f"line {number}", problem)
    tag = parse_tag(cell)
    if not tag.position and (layout.prefixed or not any(map(str.isalpha, cell)) or cell.endswith("-")):
        problem = f"{shown(cell)} is not a tag. Write O, ? or a tag such as B-LOC, or remove the line."
        raise source.error(f"line {number}", problem)
    return tag


def _types_beside(source: InputFile) -> list[str]:
    if not (path := types_file(source)):
        problem = "its labels are numbers. Put a types.txt beside it that names type 1, 2, ... on a line each (0 is O)."
        raise source.error(None, problem)
    return read_types(InputFile(path, ReadOptions()))


def read_types(source: InputFile) -> list[str]:
    """The names in a types.txt. O is number 0 whether or not it is listed first."""
    with source:
        names = [line.strip() for line in source.lines() if line.strip()]
    return names[1:] if names[:1] == ["O"] else names
