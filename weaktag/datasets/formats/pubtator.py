"""PubTator: `ID|t|title`, `ID|a|abstract`, then a line for each mention, with offsets into title + " " + abstract."""

import re
from collections.abc import Iterator, Sequence

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.formats.offsets import Annotation, checked_spans

_PASSAGE = re.compile(r"\s*([^\s|]{1,40})\|([taTA])\|(.*)", re.DOTALL)
_NO_CONCEPT = ("-", "-1")
_OFFSET = re.compile(r"\d{1,9}")


def looks_like_pubtator(lines: Sequence[str]) -> bool:
    passages = filter(None, map(_PASSAGE.match, lines[:5]))
    return any(passage[2] in "tT" and any(map(str.isdecimal, passage[1])) for passage in passages)


def read(file: InputFile) -> Iterator[Record]:
    name = ""
    passages: list[str] = []
    annotations: list[Annotation] = []
    for number, line in enumerate(file.lines(), 1):
        line = line.rstrip("\r\n")
        if not line.strip():
            continue
        passage = _PASSAGE.fullmatch(line)
        cells = [passage[1]] if passage else [cell.strip() for cell in line.split("\t")]
        if passage and passage[2] in "tT":
            if passages:
                yield _record(name, passages, annotations, file)
            name, passages, annotations = passage[1], [passage[3]], []
        elif not passages or cells[0] != name or not (len(passages) == 1 if passage else len(cells) >= 3):
            problem = (
                f"{shown(line)} is not the abstract, nor a tab-separated mention, of the ID|t|title line above it."
            )
            raise file.error(f"line {number}", problem)
        elif passage:
            passages.append(passage[3])
        elif not cells[1][:1].isalpha():  # A relation has its kind, such as CID, where a mention has its start.
            if len(cells) < 5 or not _OFFSET.fullmatch(cells[1]):
                raise file.error(f"line {number}", "a mention needs an ID, a start, an end, its text and its type.")
            concept = cells[5] if len(cells) > 5 and cells[5] not in _NO_CONCEPT else None
            annotations.append(Annotation(cells[1], cells[2], [cells[4]], cells[3], id=concept))
        else:
            file.pass_over("relation")
    if passages:
        yield _record(name, passages, annotations, file)


def _record(name: str, passages: list[str], annotations: list[Annotation], file: InputFile) -> Record:
    text, place = " ".join(passages), f"document {name}"
    # Editors add spaces to the ends of lines, and the mentions tell whether the offsets count them.
    trimmed = " ".join(passage.rstrip() for passage in passages)
    if trimmed != text and all(trimmed.startswith(mention.quote, int(mention.start)) for mention in annotations):
        text = trimmed
    file.check_length(place, len(text))
    spans = checked_spans(text, annotations if file.labels else (), file, place, utf16=file.options.utf16)
    return file.segment(text, spans, {"id": name})
