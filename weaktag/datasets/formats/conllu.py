"""CoNLL-U, with entity tags in the MISC column (`NE=B-LOC`) or in a column of their own."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.conll import column_index
from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.tags import OUTSIDE, Tag, join_words, parse_tag, tagged_record

_COLUMNS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
_ENTITY = re.compile(r"(?:^|\|)(?:ne|ner|name|entity)=([^|]+)", re.IGNORECASE)
_ELSEWHERE = re.compile(r"(?:^|[=|])B-[A-Z]")
_NUMBER = re.compile(r"\d+([-.]\d+)?")


def looks_like_conllu(lines: Sequence[str]) -> bool:
    if any(line.startswith("# global.columns") for line in lines[:1]):
        return True
    rows = [line.split("\t") for line in lines if line.strip() and not line.startswith("#")]
    return bool(rows) and all(
        len(row) == 10 and _NUMBER.fullmatch(row[0]) and (row[6] == "_" or row[6].isdecimal()) for row in rows[:20]
    )


def read(file: InputFile) -> Iterator[Record]:
    names: Sequence[str] = _COLUMNS
    words: list[str] = []
    tags: list[Tag] = []
    fields: dict[str, str] = {}
    document: int | None = None
    length = 0
    for number, line in enumerate(chain(file.lines(), [""]), 1):
        line, place = line.strip(" \t\r\n"), f"line {number}"
        # Word 1 starts a sentence even where the blank line before it was lost.
        if words and (not line or line.startswith(("#", "1\t"))):
            yield replace(tagged_record(*join_words(words), tags, document), fields=fields)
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
            if len(cells) < len(names) or "FORM" not in names or not _NUMBER.fullmatch(cells[0]):
                raise file.error(
                    place,
                    f"{shown(line)} is not a CoNLL-U row of {len(names)} columns. Mend it, or use --format conll.",
                )
            if cells[0].isdecimal():  # The others are contractions of several words (1-2) and elided words (1.1).
                words.append(cells[names.index("FORM")] or " ")
                length += len(words[-1]) + 1
                file.check_length(place, length)
                if file.labels:
                    tags.append(_tag(cells, names, file, place))
                    unread = tags[-1] is OUTSIDE and any(map(_ELSEWHERE.search, cells[3:]))
                    file.count("word", "with a tag that is neither NE= in MISC nor in the --tag-column", unread)
            else:
                file.pass_over("contracted or elided word")


def _tag(cells: Sequence[str], names: Sequence[str], file: InputFile, place: str) -> Tag:
    """The last column has the tag unless a CoNLL-U Plus header, or the user, names another."""
    column = next((index for index, name in enumerate(names) if name.rpartition(":")[2] in ("NE", "NER")), -1)
    if file.options.tag_column is not None:
        chosen = column_index(file.options.tag_column, names, len(cells))
        if chosen is None:
            raise file.error(place, f"--tag-column {file.options.tag_column} is none of {', '.join(names)}.")
        column = chosen
    cell = cells[column].strip()
    match = _ENTITY.search(cell)
    text = match[1] if match else next((part for part in cell.split("|") if "=" not in part), "_")
    if text in ("_", "*", ""):
        return OUTSIDE
    tag = parse_tag(text)
    if not tag.position and not text.replace("_", "").replace("-", "").isalnum():
        raise file.error(place, f"{shown(text)} is not a tag such as B-LOC. Bracketed entities are not read.")
    return tag if tag.position or match or column != -1 else OUTSIDE
