"""Column files and CoNLL-U: a word and its tags on each line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise
from pathlib import Path

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.delimited import Row, find_table
from weaktag.datasets.formats.dialects import (
    ID_FIELDS,
    SENTENCE_COLUMNS,
    TAG_COLUMNS,
    TEXT_FIELDS,
    WORD_COLUMNS,
    column_index,
    column_name,
    column_of,
)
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
from weaktag.errors import counted

DOCUMENT_START = "-DOCSTART-"

_PHRASES = frozenset({"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP"})
_ENTITY_TAG = re.compile(r"[BIMELSU][-_][A-Z]{2}[A-Z_-]*|[A-Z]{2,}-[BI]|[BI]-[A-Z][^\W\d]+")
"""As tags usually are spelt, and words such as `B-cell` or `S-metolachlor` are not."""
_MANY = 5
"""This many lines of prose do not end in O by chance."""
_SAMPLE = 5000
_COMMENT = re.compile(r"#\s*[\w.]+( id)? = ")

_CONLLU_COLUMNS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
_IN_MISC = re.compile(r"(?:^|\|)(?:ne|ner|name|entity)=([^|]+)", re.IGNORECASE)
_ELSEWHERE = re.compile(r"(?:^|[=|])B-[A-Z]")
_WORD_NUMBER = re.compile(r"\d+([-.]\d+)?")


@dataclass(frozen=True)
class Layout:
    """Columns count from 0."""

    width: int
    word: int
    tag: int | None = None
    prefixed: bool = False
    """The tags have prefixes, so a bare word among them is a mistake and not a type."""
    numbers: Mapping[str, Tag] | None = None
    """The tag of each number, if the tags are type numbers."""
    sentence: int | None = None
    idle: tuple[int, ...] = ()
    """Label columns that were passed over because they began with nothing but O or 0."""


def read(file: InputFile, types: Sequence[str] | None = None) -> Iterator[Record]:
    """`types` names the type numbers, from 1; by default a types.txt beside the file does."""
    return read_rows(((number, split_cells(line)) for number, line in enumerate(file.lines(), 1)), file, types)


def split_cells(line: str) -> list[str]:
    """Only tabs and plain spaces separate cells: any other space is a word, or part of one."""
    line = line.rstrip("\r\n\t ")
    if not line or line.isspace():
        return []
    cells = line.split("\t" if "\t" in line else " ")
    if " " in line and "\t" in line:
        cells = [cell.strip(" ") for cell in cells]
    # An empty first cell stays. It is a word that is a space, or else indentation: the row's width will tell.
    return [cells[0], *filter(None, cells[1:])] if "" in cells else cells


def read_rows(rows: Iterable[Row], file: InputFile, types: Sequence[str] | None = None) -> Iterator[Record]:
    header, _, rows = find_table(rows, lambda cells: is_header(cells, file), file, keep_empty=True)
    sample = list(islice(rows, _SAMPLE))
    filled = [cells for _, cells in sample if cells and not cells[0].startswith(DOCUMENT_START)]
    if not filled:
        if any(cells for _, cells in rows):
            raise file.error(None, f"its first {_SAMPLE:,} lines hold no word. Remove them.")
        return
    uncommented = [cells for cells in filled if not cells[0].startswith("#")]
    layout = _find_layout(uncommented or filled, header, types, file)
    file.note(f"words in column {layout.word + 1}")
    if layout.tag is not None:
        file.note(f"tags in column {layout.tag + 1}")
    # Some files put the mark after each document, not before it.
    marked = any(cells and cells[0].startswith(DOCUMENT_START) for _, cells in sample)
    yield from _sentences(chain(sample, rows), layout, 0 if marked else None, file)


def _sentences(rows: Iterable[Row], layout: Layout, document: int | None, file: InputFile) -> Iterator[Record]:
    words: list[str] = []
    tags: list[Tag] = []
    parsed: dict[str, Tag] = {}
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
            yield _sentence(words, tags, document, file)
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
            cell = cells[layout.tag]
            tags.append(parsed.get(cell) or parsed.setdefault(cell, _tag(cell, layout, number, file)))
            for index in layout.idle:
                if cells[index] not in ("0", "O"):
                    problem = f"columns {layout.tag + 1} and {index + 1} hold labels. Choose one with --tag-column."
                    raise file.error(f"line {number}", problem)


def _sentence(words: Sequence[str], tags: Sequence[Tag], document: int | None, file: InputFile) -> Record:
    file.count("span", CONTRADICTED, contradictions(tags))
    return tagged_record(*join_words(words), tags, document)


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
        f"{shown(' '.join(cells))} has {counted(len(cells), 'column')} where the other lines have "
        f"{layout.width}. Correct or remove the line; if words hold spaces, separate the columns with tabs.",
    )


def _tag(cell: str, layout: Layout, number: int, file: InputFile) -> Tag:
    if numbers := layout.numbers:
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


def _types_file(file: InputFile) -> Path | None:
    """The file that names the type numbers, if there is one."""
    path = file.path and file.path.with_name("types.txt")
    return path if path and path.is_file() else None


def _numbered_tags(types: Sequence[str] | None, file: InputFile) -> dict[str, Tag]:
    if types is None:
        if not (path := _types_file(file)):
            fix = "Put a types.txt beside it that names type 1, 2, ... on a line each (0 is O)."
            raise file.error(None, f"its labels are numbers. {fix}")
        with InputFile(path, ReadOptions()) as listed:
            types = [line.strip() for line in listed.lines() if line.strip()]
        types = types[1:] if types[:1] == ["O"] else types  # O is number 0 whether or not it is listed first.
    return {str(number): parse_tag(name) for number, name in enumerate(["O", *types])}


def is_header(cells: Sequence[str], file: InputFile) -> bool:
    """Whether the row names a column of words, and one of tags or of sentence numbers."""
    wanted = (
        (WORD_COLUMNS, file.options.word_column),
        (f"{TAG_COLUMNS} sentence_id sent_id sentence_idx", file.options.tag_column),
    )
    named = all(column_of(cells, f"{usual} {column_name(chosen)}") is not None for usual, chosen in wanted)
    return named and not any(parse_tag(cell) is OUTSIDE or _ENTITY_TAG.fullmatch(cell) for cell in cells)


def names_words_and_tags(header: Sequence[str], file: InputFile) -> bool:
    """A header that leaves no doubt. `text,label` may as well head documents, and a source's `id,word,tag` spans."""
    others = f"{TEXT_FIELDS.replace('sentence', '')} start {ID_FIELDS if file.is_source else ''}"
    return file.options.text_column is None and column_of(header, others) is None and is_header(header, file)


def are_columns(rows: Sequence[Sequence[str]], file: InputFile, *, delimited: bool) -> bool | None:
    """Whether the rows are a word and its tags each. None if prose could look the same, and the user must say.

    `delimited` says that the cells were separated in a way that the words of prose are not.
    """
    rows = [row[1:] if len(row) > 2 and not row[0] else row for row in rows if any(row)]
    if any(row[0] == DOCUMENT_START for row in rows):
        return True
    rows = [row for row in rows if not row[0].startswith("#")] or rows
    regular = _regular(rows)
    if len(regular) <= len(rows) / 2 or len(regular[0]) < 2:  # Words with spaces in them make the rows ragged.
        return None if sum(len(row) > 1 and row[-1] == "O" for row in rows) >= max(_MANY, len(rows) / 2) else False
    headed = len(regular) > 1 and is_header(regular[0], file) and (delimited or len(regular[0]) <= 4)
    columns = list(zip(*regular[headed:], strict=True))
    if len(columns) == 2 and _holds_numbers(columns[1]) and columns[1].count("0") >= len(regular) / 3:
        if any(" " in word for word in columns[0]):
            return False
        return True if _types_file(file) else None if len(regular) >= _MANY else False
    # "O" and "I" are words with which sentences begin.
    tagged = [
        it for index, it in enumerate(columns) if _holds_tags(it) and (index or any(map(_ENTITY_TAG.fullmatch, it)))
    ]
    others = sum(not (it in tagged or _holds_numbers(it) or set(it) <= {"-", "_"}) for it in columns)
    others += 2 * (len(regular) < len(rows))
    answers = {_is_tag_column(column, others, delimited or headed) for column in tagged}
    # A word may hold a space, but most rows of a column file do not hold a sentence.
    sentences = sum(any(cell.count(" ") > 1 for cell in row) for row in regular) > len(regular) / 2
    return False if answers <= {False} else True if True in answers and not sentences else None


def _is_tag_column(column: Sequence[str], others: int, delimited: bool) -> bool | None:
    """`others` counts the columns of words. Prose has many, and a column file one, or two with parts of speech."""
    outside, entities = column.count("O"), [cell for cell in column if _ENTITY_TAG.fullmatch(cell)]
    begun, typed = any(cell[0] in "BI" for cell in entities), any(len(cell) > 2 for cell in column)
    if (
        (delimited and (outside or entities))
        or any(one[:2] in ("B-", "B_") and two[:1] in "IMEL" and one[1:] == two[1:] for one, two in pairwise(column))
        or (others <= min(2, len(column) - 1) and outside and (begun or (outside > 1 and typed and others <= 1)))
        or (outside + column.count("?") * begun >= _MANY and (typed or others <= 1))
    ):
        return True
    may_be = outside > 1 or len(entities) >= _MANY or (others <= 1 and (begun or 0 < outside < len(column)))
    return None if may_be else False


def _find_layout(
    rows: Sequence[Sequence[str]], header: Sequence[str], types: Sequence[str] | None, file: InputFile
) -> Layout:
    """The layout of a file that starts with `rows`, none of which is blank."""
    regular = [row for row in rows if len(row) == len(header)] or _regular(rows)
    columns = list(zip(*regular, strict=True))
    names = header if len(header) == len(columns) else []

    def chosen(choice: int | str | None, option: str) -> int | None:
        index = None if choice is None else column_index(choice, names, len(columns))
        if index is None and choice is not None:
            raise file.error(None, f"{option} {choice} names no column. {_listing(columns)}")
        return index

    word = chosen(file.options.word_column, "--word-column")
    tag = chosen(file.options.tag_column, "--tag-column") if file.labels else None
    if len(columns) == 1:
        if sum("," in cell or ";" in cell for cell in columns[0]) > max(1, len(regular) / 2):
            raise file.error(None, "its columns are separated by commas or semicolons. Use --format csv.")
        return Layout(1, 0)
    word = column_of(names, WORD_COLUMNS) if word is None else word
    sentence = column_of(names, SENTENCE_COLUMNS)
    tagged = [index for index, column in enumerate(columns) if index not in (word, sentence) and _holds_tags(column)]
    tagged = [index for index in tagged if index] or tagged
    tagged = [index for index in tagged if not _holds_phrases(columns[index])] or tagged
    if word is None:
        free = [index for index in range(len(columns)) if index != tag and index not in tagged]
        word = next((index for index in free if not _counts(columns[index])), free[0] if free else 0)
    if not file.labels:
        if not (tagged or names or file.options.word_column or any(map(_holds_numbers, columns))):
            raise file.error(None, f"{_listing(columns)} Name the words with --word-column, or use --format text.")
        return Layout(len(columns), word, sentence=sentence)
    idle: tuple[int, ...] = ()
    if tag is None:
        numbered = [i for i in range(word + 1, len(columns)) if i != sentence and _holds_numbers(columns[i])]
        tag, idle = _label_column(columns, tagged, numbered, names, file)
    if tag == word:
        raise file.error(None, f"column {tag + 1} cannot hold both words and tags. {_listing(columns)}")
    positions = [parsed.position for parsed in map(parse_tag, columns[tag]) if parsed.labels]
    prefixed = bool(positions) and positions.count("") <= len(positions) / 2
    numbers = _numbered_tags(types, file) if all(map(str.isdecimal, columns[tag])) else None
    return Layout(len(columns), word, tag, prefixed, numbers, sentence, idle)


def _label_column(
    columns: Sequence[Sequence[str]], tagged: list[int], numbered: list[int], names: Sequence[str], file: InputFile
) -> tuple[int, tuple[int, ...]]:
    """The one column of tags or type numbers that has entities, and those beside it that so far have none."""
    idle = [index for index in numbered if tagged and set(columns[index]) == {"0"}]
    if any(set(columns[index]) != {"O"} for index in tagged):
        idle += [index for index in tagged if set(columns[index]) == {"O"}]
    found = [index for index in sorted(tagged + numbered) if index not in idle]
    if len(found) > 1:
        listed = " and ".join(str(index + 1) for index in found)
        raise file.error(None, f"columns {listed} hold labels. {_listing(columns)} Choose one with --tag-column.")
    if not found:
        named = column_of(names, TAG_COLUMNS)
        likeliest = len(columns) if named is None else named + 1
        raise file.error(
            None,
            f"no column holds tags such as O and B-LOC. {_listing(columns)} If column {likeliest} has types of "
            f"entities, not parts of speech, give --tag-column {likeliest}. --tag-column none reads only the words.",
        )
    return found[0], tuple(idle)


def _regular(rows: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """The rows of the most common width."""
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width], width > 1), default=0)
    return [row for row in rows if len(row) == width]


def _holds_tags(column: Sequence[str]) -> bool:
    counts = Counter(column)
    marked = {cell for cell in counts if parse_tag(cell).position}
    if not marked - {"-", "_"}:
        return False
    # Bare types, as in "LOC O ORG", are told from words by being few, and by the O among them.
    bare = counts.keys() - marked
    return sum(counts[cell] for cell in marked) > len(column) / 2 or (
        counts["O"] >= len(column) / 5 and len(bare) <= 200 and all(cell[:1].isupper() for cell in bare)
    )


def _holds_phrases(column: Sequence[str]) -> bool:
    types = {label for cell in set(column) for label in parse_tag(cell).labels}
    return bool(types) and types <= _PHRASES


def _holds_numbers(column: Sequence[str]) -> bool:
    return all(cell.isdecimal() and len(cell) <= 3 for cell in column)


def _counts(column: Sequence[str]) -> bool:
    return all(cell.replace("-", "").replace(".", "").isdecimal() or not cell for cell in column)


def _listing(columns: Sequence[Sequence[str]]) -> str:
    samples = (", ".join(map(shown, list(dict.fromkeys(column))[:3])) for column in columns[:12])
    return "The columns are " + "; ".join(f"{number}: {sample}" for number, sample in enumerate(samples, 1)) + "."


def looks_like_conllu(lines: Sequence[str]) -> bool:
    if any(line.startswith("# global.columns") for line in lines[:1]):
        return True
    rows = [line.split("\t") for line in lines if line.strip() and not line.startswith("#")]
    return bool(rows) and all(
        len(row) == 10 and _WORD_NUMBER.fullmatch(row[0]) and (row[6] == "_" or row[6].isdecimal()) for row in rows[:20]
    )


def read_conllu(file: InputFile) -> Iterator[Record]:
    """Entity tags are in the MISC column (`NE=B-LOC`), or in a column of their own."""
    names: Sequence[str] = _CONLLU_COLUMNS
    words: list[str] = []
    tags: list[Tag] = []
    fields: dict[str, str] = {}
    document: int | None = None
    length = 0
    for number, line in enumerate(chain(file.lines(), [""]), 1):
        line, place = line.strip(" \t\r\n"), f"line {number}"
        # Word 1 starts a sentence even where the blank line before it was lost.
        if words and (not line or line.startswith(("#", "1\t"))):
            yield replace(_sentence(words, tags, document, file), fields=fields)
            words, tags, fields, length = [], [], {}, 0
        if line.startswith("#"):
            key, _, value = (part.strip() for part in line[1:].partition("="))
            if key == "global.columns":
                names = value.upper().split()
            elif key.startswith("newdoc"):
                document = 0 if document is None else document + 1
            elif key == "sent_id":
                fields["id"] = value
        elif line:
            cells = line.split("\t")
            if len(cells) < len(names) or "FORM" not in names or not _WORD_NUMBER.fullmatch(cells[0]):
                raise file.error(
                    place,
                    f"{shown(line)} is not a CoNLL-U row of {len(names)} columns. Correct it, or use --format conll.",
                )
            if cells[0].isdecimal():  # The others are contractions of several words (1-2) and elided words (1.1).
                words.append(cells[names.index("FORM")] or " ")
                length += len(words[-1]) + 1
                file.check_length(place, length)
                if file.labels:
                    tags.append(_conllu_tag(cells, names, file, place))
                    unread = tags[-1] is OUTSIDE and any(map(_ELSEWHERE.search, cells[3:]))
                    file.count("word", "with a tag that is neither NE= in MISC nor in the --tag-column", unread)
            else:
                file.pass_over("contracted or elided word")


def _conllu_tag(cells: Sequence[str], names: Sequence[str], file: InputFile, place: str) -> Tag:
    """The last column has the tag unless a CoNLL-U Plus header, or the user, names another."""
    column = next((index for index, name in enumerate(names) if name.rpartition(":")[2] in ("NE", "NER")), -1)
    if file.options.tag_column is not None:
        chosen = column_index(file.options.tag_column, names, len(cells))
        if chosen is None:
            raise file.error(place, f"--tag-column {file.options.tag_column} is none of {', '.join(names)}.")
        column = chosen
    cell = cells[column].strip()
    match = _IN_MISC.search(cell)
    text = match[1] if match else next((part for part in cell.split("|") if "=" not in part), "_")
    if text in ("_", "*", ""):
        return OUTSIDE
    tag = parse_tag(text)
    if not tag.position and not text.replace("_", "").replace("-", "").isalnum():
        raise file.error(place, f"{shown(text)} is not a tag such as B-LOC. Bracketed entities are not read.")
    return tag if tag.position or match or column != -1 else OUTSIDE
