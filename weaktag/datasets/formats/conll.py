"""Column files: a word and its tags on each line, and a blank line after each sentence."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.columns import DOCUMENT_START, Layout, find_layout, is_header, types_file
from weaktag.datasets.formats.delimited import Row, find_table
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

_SAMPLE = 5000
_COMMENT = re.compile(r"#\s*[\w.]+( id)? = ")


def read(file: InputFile, types: Sequence[str] | None = None) -> Iterator[Record]:
    """`types` names the type numbers, from 1; by default a types.txt beside the file does."""
    return read_rows(((number, split_cells(line)) for number, line in enumerate(file.lines(), 1)), file, types)


def split_cells(line: str) -> list[str]:
    """Only tabs and plain spaces separate cells: any other space is a word, or part of one."""
    line = line.rstrip("\r\n\t ")
    if not line or line.isspace():
        return []
    cells = [cell.strip(" ") for cell in line.split("\t" if "\t" in line else " ")]
    # An empty first cell stays. It is a word that is a space, or else indentation: the row's width will tell.
    return [cells[0], *filter(None, cells[1:])]


def read_rows(rows: Iterable[Row], file: InputFile, types: Sequence[str] | None = None) -> Iterator[Record]:
    header, _, rows = find_table(rows, lambda cells: is_header(cells, file), file, keep_empty=True)
    sample = list(islice(rows, _SAMPLE))
    filled = [cells for _, cells in sample if cells and not cells[0].startswith(DOCUMENT_START)]
    if not filled:
        if any(cells for _, cells in rows):
            raise file.error(None, f"its first {_SAMPLE:,} lines hold no word. Remove them.")
        return
    layout = find_layout([cells for cells in filled if not cells[0].startswith("#")] or filled, header, file)
    file.note(f"words in column {layout.word + 1}")
    if layout.tag is not None:
        file.note(f"tags in column {layout.tag + 1}")
    if layout.numbered and types is None:
        types = _types_beside(file)
    numbers = {"0": OUTSIDE} | {str(number): parse_tag(name) for number, name in enumerate(types or (), 1)}
    # Some files put the mark after each document, not before it.
    marked = any(cells and cells[0].startswith(DOCUMENT_START) for _, cells in sample)
    yield from _sentences(chain(sample, rows), layout, numbers, 0 if marked else None, file)


def _sentences(
    rows: Iterable[Row],
    layout: Layout,
    numbers: dict[str, Tag],
    document: int | None,
    file: InputFile,
) -> Iterator[Record]:
    words: list[str] = []
    tags: list[Tag] = []
    sentence = ""
    begun = False
    length = 0
    for number, cells in chain(rows, [(0, [])]):
        starts_document = bool(cells) and cells[0].startswith(DOCUMENT_START)
        # A row with neither word nor tag is a blank line, whatever else a spreadsheet put in it.
        blank = not cells or (
            len(cells) == layout.width and not cells[layout.word] and layout.tag is not None and not cells[layout.tag]
        )
        ends = blank or starts_document
        if not ends:
            if not words and cells[0].startswith("#") and _is_comment(cells, layout):
                file.pass_over("comment")
                continue
            if len(cells) != layout.width:
                cells = _resplit(cells, layout, number, file)
        renumbered = not ends and layout.sentence is not None and cells[layout.sentence] not in ("", sentence)
        if words and (ends or renumbered):
            file.count("span", CONTRADICTED, contradictions(tags))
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
            raise file.error(f"line {number}", problem)
        if layout.tag is not None:
            tags.append(_tag(cells[layout.tag], layout, numbers, number, file))
            for index in layout.idle:
                if cells[index] not in ("0", "O"):
                    problem = f"columns {layout.tag + 1} and {index + 1} hold labels. Choose one with --tag-column."
                    raise file.error(f"line {number}", problem)


def _is_comment(cells: list[str], layout: Layout) -> bool:
    if len(cells) != layout.width or _COMMENT.match(" ".join(cells)):
        return " " in " ".join(cells)
    return cells[0] == "#" and layout.tag is not None and layout.prefixed and not parse_tag(cells[layout.tag]).position


def _resplit(cells: list[str], layout: Layout, number: int, file: InputFile) -> list[str]:
    """A row of another width than the rest, if it has only one reading."""
    pieces = [piece for cell in cells for piece in cell.split(" ") if piece]
    if len(pieces) == layout.width:
        return pieces
    raise file.error(
        f"line {number}",
        f"{shown(' '.join(cells))} has {len(cells)} column{'s' * (len(cells) != 1)} where the other lines have "
        f"{layout.width}. Correct or remove the line; if words hold spaces, separate the columns with tabs.",
    )


def _tag(cell: str, layout: Layout, numbers: dict[str, Tag], number: int, file: InputFile) -> Tag:
    if layout.numbered:
        if cell in numbers:
            return numbers[cell]
        problem = f"{shown(cell)} is not a type number: types.txt names {len(numbers) - 1} types, and 0 is O."
        raise file.error(f"line {number}", problem)
    if " " in cell and all(parse_tag(part).position for part in cell.split()):
        problem = f"{shown(cell)} is several tags. Put each word on a row of its own, or give JSON lists of both."
        raise file.error(f"line {number}", problem)
    tag = parse_tag(cell)
    if not tag.position and (layout.prefixed or not any(map(str.isalpha, cell)) or cell.endswith("-")):
        problem = f"{shown(cell)} is not a tag. Write O, ? or a tag such as B-LOC, or remove the line."
        raise file.error(f"line {number}", problem)
    return tag


def _types_beside(file: InputFile) -> list[str]:
    if not (path := types_file(file)):
        problem = "its labels are numbers. Put a types.txt beside it that names type 1, 2, ... on a line each (0 is O)."
        raise file.error(None, problem)
    return read_types(InputFile(path, ReadOptions()))


def read_types(file: InputFile) -> list[str]:
    """The names in a types.txt. O is number 0 whether or not it is listed first."""
    with file:
        names = [line.strip() for line in file.lines() if line.strip()]
    return names[1:] if names[:1] == ["O"] else names
