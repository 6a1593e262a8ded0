"""WebAnno TSV 3, which INCEpTION exports: each sentence's text, then a row for each token with UTF-16 offsets."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, repeat

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.formats.offsets import Annotation, checked_spans

_MARK = re.compile(r'"?#FORMAT=WebAnno TSV')
_ROW = re.compile(r"\d+-\d+(?:\.\d+)?\t(\d{1,9})-(\d{1,9})\t")
_STACKED = re.compile(r"(?:\\.|[^\\|])+")
_NUMBERED = re.compile(r"(.*)\[(\d+)\]")
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "b": "\b"}
_GRAMMAR = re.compile(r"\.(lexmorph|segmentation|syntax|pdf|metadata|structure)\.")
"""The built-in layers that are not about entities, such as parts of speech and lemmas."""


@dataclass(frozen=True)
class _Column:
    index: int
    layer: str
    feature: str
    """Empty for a layer without features, whose own name is then the type."""

    @property
    def name(self) -> str:
        return ".".join(filter(None, (self.layer.rpartition(".")[2], self.feature)))


@dataclass
class _Sentence:
    line: int
    texts: list[str] = field(default_factory=list)
    rows: list[tuple[int, int, list[str]]] = field(default_factory=list)
    """Each token's start, end and cells."""


def looks_like_webanno(lines: Sequence[str]) -> bool:
    """Also without the header, so that such a file is refused and not taken for something else."""
    rows = [line for line in lines[:20] if not line.startswith("#")]
    return (bool(rows) and all(map(_ROW.match, rows))) or any(map(_MARK.match, lines[:5]))


def read(file: InputFile) -> Iterator[Record]:
    """A record is a sentence, or several if a span crosses their ends. The file does not keep the text between two."""
    for document, (columns, sentences) in enumerate(_documents(file)):
        column = _label_column(columns, sentences, file) if file.labels else None
        marks = _marks(sentences, column, columns, file) if column else []
        first = taken = 0
        for index, sentence in enumerate(sentences):
            end = max(end for _, end, _ in sentence.rows)
            last = taken
            while last < len(marks) and marks[last].start < end:
                last += 1
            if index + 1 == len(sentences) or all(mark.end <= end for mark in marks[taken:last]):
                yield replace(_record(sentences[first : index + 1], marks[taken:last], file), document=document)
                first, taken = index + 1, last


def _documents(file: InputFile) -> Iterator[tuple[list[_Column], list[_Sentence]]]:
    """One, unless files were joined."""
    columns: list[_Column] = []
    sentences: list[_Sentence] = []
    width = 0
    for number, line in enumerate(file.lines(), 1):
        # A spreadsheet pads every line with tabs. Those of the text itself are escaped.
        line, place = line.rstrip("\r\n\t"), f"line {number}"
        file.check_whole()
        if line.startswith("#FORMAT=WebAnno TSV 3"):
            if sentences:
                yield columns, _complete(sentences, file)
            columns, sentences, width = [], [], 3
        elif not line.strip():
            continue
        elif not width:
            raise file.error(place, "it does not start with #FORMAT=WebAnno TSV 3. Export it in that version.")
        elif line.startswith("#T_SP="):
            layer, *features = line.removeprefix("#T_SP=").strip().split("|")
            for before, feature in zip(["", *features], features or [""], strict=False):
                if not any(name.startswith("ROLE_") for name in (before, feature)):  # A slot has two columns.
                    columns.append(_Column(width, layer, feature))
                width += 1
        elif line.startswith(("#T_CH=", "#T_RL=")):
            file.pass_over("relation layer")
        elif line.startswith("#Text="):
            if not sentences or sentences[-1].rows:
                sentences.append(_Sentence(number))
            sentences[-1].texts.append(line.removeprefix("#Text="))
        elif (row := _ROW.match(line + "\t")) and sentences and len(cells := line.split("\t")) >= width:
            sentences[-1].rows.append((int(row[1]), int(row[2]), cells))
        elif not line.startswith("#"):
            raise file.error(
                place,
                f"{shown(line)} is not a token's row of {width} columns below a #Text= line. Export the file again.",
            )
    yield columns, _complete(sentences, file)


def _complete(sentences: list[_Sentence], file: InputFile) -> list[_Sentence]:
    if sentences and not sentences[-1].rows:
        raise file.error(f"line {sentences[-1].line}", "the sentence has no tokens. Is the file cut short?")
    return sentences


def _label_column(columns: Sequence[_Column], sentences: Sequence[_Sentence], file: InputFile) -> _Column | None:
    def is_used(column: _Column) -> bool:
        cells = {cells[column.index] for sentence in sentences for _, _, cells in sentence.rows} - {"_"}
        return any(value != "*" or not column.feature for cell in cells for value, _ in _values(cell))

    used = [column for column in columns if not _GRAMMAR.search(column.layer) and is_used(column)]
    listed = ", ".join(column.name for column in used or columns) or "none"
    if (wanted := file.options.tag_column) is not None:
        names = [(column.name, *column.name.split("."), str(column.index + 1)) for column in columns]
        found = [columns[i] for i, aliases in enumerate(names) if str(wanted).lower() in map(str.lower, aliases)]
        found = [column for column in found if column in used] or found[:1]
        # The header of a file lists only the layers that occur in it.
        file.count("file", f"without the layer {wanted}", not found)
    else:
        found = [column for column in used if column.name == "NamedEntity.value"] or used
        found = found or [column for column in columns if not _GRAMMAR.search(column.layer)][-1:]
    if len(found) > 1:
        raise file.error(None, f"several columns hold labels ({listed}). Choose one with --tag-column.")
    for column in used:
        if not found or column.layer != found[0].layer:
            file.count("file", f"with labels in {column.name} too, which were not read (see --tag-column)")
    if found:
        file.note(f"labels in {found[0].name}")
    return found[0] if found else None


def _values(cell: str) -> Iterator[tuple[str, str | None]]:
    """Each of a cell's annotations, and the number that it has on all its rows if it has several."""
    for part in _STACKED.findall(cell.strip()):
        numbered = _NUMBERED.fullmatch(part)
        yield (numbered[1], numbered[2]) if numbered else (part, None)


def _marks(
    sentences: Sequence[_Sentence], column: _Column, columns: Sequence[_Column], file: InputFile
) -> list[Annotation]:
    """The annotations in order, with the document's offsets."""
    found: dict[object, Annotation] = {}
    links = [it.index for it in columns if it != column and (it.layer, it.feature) == (column.layer, "identifier")]
    for sentence in sentences:
        for start, end, cells in sentence.rows:
            ids = [_unescaped(value) for index in links for value, _ in _values(cells[index])]
            for (value, number), link in zip(_values(cells[column.index]), chain(ids, repeat("*")), strict=False):
                if value != "_":
                    key = number or object()
                    before = found.get(key, Annotation(start, end, [value], id=None if link in ("*", "_") else link))
                    found[key] = before._replace(start=min(before.start, start), end=max(before.end, end))
    marks = []
    for mark in sorted(found.values(), key=lambda mark: mark.start):
        if mark.start >= mark.end or (column.feature and mark.labels == ["*"]):
            file.count("span", "passed over for having no text or no label")
        else:
            marks.append(mark._replace(labels=[_unescaped(mark.labels[0]) if column.feature else column.name]))
    return marks


def _record(sentences: Sequence[_Sentence], marks: Sequence[Annotation], file: InputFile) -> Record:
    place, origin = f"line {sentences[0].line}", sentences[0].rows[0][0]
    units = bytearray()
    for sentence in sentences:
        start = sentence.rows[0][0] - origin
        file.check_length(place, start)
        units += " ".encode("utf-16-le") * (start - len(units) // 2)
        units += _unescaped("\n".join(sentence.texts)).lstrip(" ").encode("utf-16-le")
        for start, end, cells in sentence.rows:
            read = units[2 * (start - origin) : 2 * (end - origin)].decode("utf-16-le", "replace")
            if read.strip() not in (cells[2].strip(), _unescaped(cells[2]).strip()):
                problem = f"the token {cells[0]} is {shown(cells[2])}, but its offsets give {shown(read)}."
                raise file.error(f"line {sentence.line}", f"{problem} Export the file again, and do not edit it.")
    text = units.decode("utf-16-le")
    file.check_length(place, len(text))
    moved = [mark._replace(start=mark.start - origin, end=mark.end - origin) for mark in marks]
    return file.segment(text, checked_spans(text, moved, file, place, utf16=True))


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text)
