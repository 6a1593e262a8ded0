"""Standoff annotations: a text, and a line for each mention with its offsets.

In brat, each document is NAME.txt, and its annotations are in NAME.ann. PubTator has the lines `ID|t|title` and
`ID|a|abstract`, and then the mentions, whose offsets point into the title, a space and the abstract.
"""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote as percent_encoded
from urllib.parse import unquote

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.formats.offsets import Annotation, checked_spans
from weaktag.datasets.spans import Span, Spans
from weaktag.datasets.tags import mark_partial

_ENTITY = re.compile(r"(T\S*)[ \t]+(\S+) +(\d{1,9} +\d{1,9}(?:; *\d{1,9} +\d{1,9})*)(?:[\t ](.*))?", re.DOTALL)
_OTHER = re.compile(r"[REAMN#*]\S*[\t ]")
_TYPE_NOTE = re.compile(r"#\S*\tAnnotatorNotes (\S+)\tType: (.+)")
_RENAMED = re.compile(r'# ([\w-]+) stands for the type ("(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-f]{4})+")')
_REFERENCE = re.compile(r"N\S*[ \t]+\S+ +(T\S*) +(\S+)")
_OWN_ID = "id:"
"""brat wants a reference as DATABASE:KEY. An id of another form gets this prefix."""
_LINE = re.compile(r"[^\r\n]+")

_PASSAGE = re.compile(r"\s*([^\s|]{1,40})\|([taTA])\|(.*)", re.DOTALL)
_NO_CONCEPT = ("-", "-1")
_OFFSET = re.compile(r"\d{1,9}")


def partner(path: Path, suffix: str) -> Path | None:
    """The file of the same name with the other extension."""
    return next((other for other in map(path.with_suffix, (suffix, suffix.upper())) if other.is_file()), None)


def read_brat(file: InputFile) -> Iterator[Record]:
    """`file` is either file of a document."""
    if file.path is None or file.compressed:
        raise file.error(None, "brat is a folder of .txt and .ann files. Give that folder.")
    text_path = partner(file.path, ".txt")
    if text_path is None:
        raise file.error(None, f"its text, {file.path.with_suffix('.txt').name}, is missing. Put it beside it.")
    with InputFile(text_path, file.options) as opened:
        text = opened.document()
    spans, path = [], partner(file.path, ".ann")
    if file.labels and path:
        with InputFile(path, file.options) as standoff:
            annotations = _annotations(text, standoff, file, _renamed_types(path.parent))
            # Errors name the .ann file, and counts go to the source, which a folder adds up.
            spans = checked_spans(text, annotations, standoff, None, utf16=file.options.utf16)
            file.adopt_counts(standoff)
    record = file.segment(text, spans, {"id": text_path.stem})
    if file.labels and not path:
        file.count("text", "without an .ann file, read as not annotated")
        record = mark_partial(record)
    yield record


def _annotations(text: str, standoff: InputFile, file: InputFile, renamed: Mapping[str, str]) -> list[Annotation]:
    found: dict[int, Annotation] = {}
    gapped: dict[int, list[tuple[int, int]]] = {}
    lines: dict[str, int] = {}
    references: dict[str, list[str]] = defaultdict(list)
    for number, line in enumerate(standoff.lines(), 1):
        line = line.lstrip().rstrip("\r\n")
        if entity := _ENTITY.fullmatch(line):
            fragments = [(int(start), int(end)) for start, end in map(str.split, entity[3].split(";"))]
            start, end = min(map(min, fragments)), max(map(max, fragments))
            quote = entity[4] or None
            if len(fragments) == 1:
                start, end = fragments[0]
            else:
                spelt = " ".join(text[first:last] for first, last in fragments).split()
                if quote is None or quote.split() == spelt or file.options.utf16:
                    quote = None
                    if spelt != text[start:end].split():  # A line break alone is no gap.
                        gapped[number] = fragments
            lines[entity[1]] = number
            found[number] = Annotation(start, end, [renamed.get(entity[2], entity[2])], quote)
        elif reference := _REFERENCE.match(line):
            own = reference[2].startswith(_OWN_ID)
            references[reference[1]].append(unquote(reference[2].removeprefix(_OWN_ID)) if own else reference[2])
        elif (note := _TYPE_NOTE.fullmatch(line)) and note[1] in lines:
            noted = found[lines[note[1]]]
            # The note restores a type where annotation.conf is gone, unless the annotator has chosen another.
            if noted.labels[0] in (_type_name(note[2]), re.sub(r"[^\w-]", "_", note[2])):
                found[lines[note[1]]] = noted._replace(labels=[note[2]])
        elif line and not _OTHER.match(line):
            raise standoff.error(f"line {number}", f"{shown(line)} is not like 'T1<TAB>LOC 6 10<TAB>Oslo'. Correct it.")
        elif line:
            file.pass_over({"R": "relation", "*": "relation", "E": "event", "#": "note"}.get(line[0], "attribute"))
    for name in references.keys() & lines.keys():
        found[lines[name]] = found[lines[name]]._replace(id="|".join(references[name]))
    return list(_without_gaps(found, gapped, file))


def _without_gaps(
    found: Mapping[int, Annotation], gapped: Mapping[int, list[tuple[int, int]]], file: InputFile
) -> Iterator[Annotation]:
    """A span cannot have gaps, so a discontinuous one is extended over them, unless it would then displace another.

    Beside `ovarian cancer` in "breast and ovarian cancer", `breast … cancer` becomes `breast`: its longest free part.
    """
    others = Spans(Span(other.start, other.end, "") for number, other in found.items() if number not in gapped)

    def is_free(start: int, end: int) -> bool:
        return all(other.start <= start and end <= other.end for other in others.overlapping(start, end))

    for number, annotation in found.items():
        if number not in gapped:
            yield annotation
        elif is_free(annotation.start, annotation.end):
            file.count("discontinuous span", "extended over its gaps")
            yield annotation
        elif free := [fragment for fragment in gapped[number] if not others.overlapping(*fragment)]:
            file.count("discontinuous span", "cut to its longest part that no other span has")
            start, end = max(free, key=lambda fragment: fragment[1] - fragment[0])
            yield annotation._replace(start=start, end=end)
        else:
            file.count("discontinuous span", "left out for having no part outside other spans")


def _renamed_types(folder: Path) -> dict[str, str]:
    """What our own comments in annotation.conf say. They also restore the spans that annotators add."""
    if not (folder / "annotation.conf").is_file():
        return {}
    # Ours is ASCII, and another's may be in any encoding.
    comments = map(_RENAMED.match, (folder / "annotation.conf").read_text("ascii", "ignore").splitlines())
    return {found[1]: json.loads(found[2]).encode(errors="replace").decode() for found in comments if found}


def _type_name(label: str) -> str:
    """brat allows only ASCII letters, digits, `_` and `-`. Accents go, and other letters become their numbers."""
    bare = "".join(part for part in unicodedata.normalize("NFKD", label) if not unicodedata.combining(part))
    name = re.sub(r"[^A-Za-z0-9_-]", lambda odd: f"u{ord(odd[0]):04x}" if odd[0].isalnum() else "_", bare)
    return name if name.strip("-") and name != "SEPARATOR" else f"_{name}"  # These would draw a line in its menu.


def write_brat(records: Iterable[Record], folder: Path) -> None:
    """A span that may have several types is written once with each, for the annotator to choose."""
    names: dict[str, str] = {}
    for index, record in enumerate(records, 1):
        lines = []
        labelled = [(span, label) for span in record.spans for label in span.labels]
        for number, (span, label) in enumerate(labelled, 1):
            if label not in names:
                free = (_type_name(label) + "_" * length for length in range(len(names) + 1))
                names[label] = next(name for name in free if name not in names.values())
            # An annotation is one line, so brat wants a span across a line break in fragments.
            fragments = list(_LINE.finditer(record.text, span.start, span.end))
            offsets = ";".join(f"{fragment.start()} {fragment.end()}" for fragment in fragments)
            lines.append(f"T{number}\t{names[label]} {offsets}\t{' '.join(f[0] for f in fragments)}\n")
            if span.id is not None:
                fits = re.fullmatch(r"[^\s:]+:\S+", span.id) and not span.id.startswith(_OWN_ID)
                reference = span.id if fits else _OWN_ID + percent_encoded(span.id, safe="|")
                lines.append(f"N{number}\tReference T{number} {reference}\t{fragments[0][0]}\n")
            if names[label] != label:
                lines.append(f"#{number}\tAnnotatorNotes T{number}\tType: {' '.join(label.splitlines())}\n")
        # Reading strips one byte-order mark, so a text that itself starts with one needs another.
        encoding = "utf-8-sig" if record.text.startswith("\ufeff") else "utf-8"
        (folder / f"{index:07}.txt").write_text(record.text, encoding, newline="")
        (folder / f"{index:07}.ann").write_text("".join(lines), "utf-8", newline="")
    _write_configuration(names, folder)


def _write_configuration(names: Mapping[str, str], folder: Path) -> None:
    renamed = {name: label for label, name in sorted(names.items()) if name != label}
    lines = [f"# {name} stands for the type {json.dumps(label)}" for name, label in renamed.items()]
    lines += ["[entities]", *sorted(names.values()), "[relations]", "[events]", "[attributes]", ""]
    (folder / "annotation.conf").write_text("\n".join(lines), "utf-8")
    if renamed:  # So that annotators see the real names.
        shown_as = [f"{name} | {' '.join(label.replace('|', '/').split())}" for name, label in renamed.items()]
        (folder / "visual.conf").write_text("\n".join(["[labels]", *shown_as, "[drawing]", ""]), "utf-8")


def looks_like_pubtator(lines: Sequence[str]) -> bool:
    passages = filter(None, map(_PASSAGE.match, lines[:5]))
    return any(passage[2] in "tT" and any(map(str.isdecimal, passage[1])) for passage in passages)


def read_pubtator(file: InputFile) -> Iterator[Record]:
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
                yield _abstract(name, passages, annotations, file)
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
        yield _abstract(name, passages, annotations, file)


def _abstract(name: str, passages: list[str], annotations: list[Annotation], file: InputFile) -> Record:
    text, place = " ".join(passages), f"document {name}"
    # Editors add spaces to the ends of lines, and the mentions tell whether the offsets count them.
    trimmed = " ".join(passage.rstrip() for passage in passages)
    if trimmed != text and all(trimmed.startswith(mention.quote, int(mention.start)) for mention in annotations):
        text = trimmed
    file.check_length(place, len(text))
    spans = checked_spans(text, annotations if file.labels else (), file, place, utf16=file.options.utf16)
    return file.segment(text, spans, {"id": name})
