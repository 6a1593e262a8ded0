"""brat's standoff format: each document is NAME.txt, and its annotations are in NAME.ann."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.offsets import Annotation, checked_spans
from weaktag.datasets.formats.source import MAX_DOCUMENT, Source, shown
from weaktag.datasets.words import segment

_ENTITY = re.compile(r"(T\S*)[ \t]+(\S+) +(\d{1,9} +\d{1,9}(?:; *\d{1,9} +\d{1,9})*)(?:[\t ](.*))?", re.DOTALL)
_OTHER = re.compile(r"[REAMN#*]\S*[\t ]")
_TYPE_NOTE = re.compile(r"#\S*\tAnnotatorNotes (\S+)\tType: (.+)")
_LINE = re.compile(r"[^\r\n]+")


def partner(path: Path, suffix: str) -> Path | None:
    """The file of the same name with the other extension."""
    return next((other for other in map(path.with_suffix, (suffix, suffix.upper())) if other.is_file()), None)


def read(source: Source) -> Iterator[Record]:
    """`source` is either file of a document."""
    if source.path is None or source.compressed:
        raise source.error(None, "brat is a folder of .txt and .ann files. Give that folder.")
    text_path = partner(source.path, ".txt")
    if text_path is None:
        raise source.error(None, f"its text, {source.path.with_suffix('.txt').name}, is missing. Put it beside it.")
    with Source(text_path, source.options) as opened:
        text = opened.text(MAX_DOCUMENT)
    spans = []
    if source.labels and (path := partner(source.path, ".ann")):
        with Source(path, source.options) as standoff:
            annotations = _annotations(text, standoff, source)
            # Errors name the .ann file, and counts go to the source, which a folder adds up.
            spans = checked_spans(text, annotations, standoff, None, utf16=source.options.utf16)
            source.adopt_counts(standoff)
    elif source.labels:
        source.count("text", "without an .ann file")
    yield segment(text, spans, {"id": text_path.stem})


def _annotations(text: str, standoff: Source, source: Source) -> list[Annotation]:
    """A discontinuous span covers everything from its first fragment to its last."""
    found: list[Annotation] = []
    positions: dict[str, int] = {}
    for number, line in enumerate(standoff.lines(), 1):
        line = line.lstrip().rstrip("\r\n")
        if entity := _ENTITY.fullmatch(line):
            fragments = [tuple(map(int, fragment.split())) for fragment in entity[3].split(";")]
            start, end = min(map(min, fragments)), max(map(max, fragments))
            quote = entity[4] or None
            if len(fragments) == 1:
                start, end = fragments[0]
            elif quote is None or quote.split() != text[start:end].split():
                spelt = " ".join(text[first:last] for first, last in fragments)
                if quote is None or quote.split() == spelt.split() or source.options.utf16:
                    quote = None
                    source.count("discontinuous span", "extended over its gaps")
            positions[entity[1]] = len(found)
            found.append(Annotation(start, end, [entity[2]], quote))
        elif (note := _TYPE_NOTE.fullmatch(line)) and note[1] in positions:
            noted = found[positions[note[1]]]
            if noted.labels == [_type_name(note[2])]:
                found[positions[note[1]]] = noted._replace(labels=[note[2]])
        elif line and not _OTHER.match(line):
            raise standoff.error(f"line {number}", f"{shown(line)} is not like 'T1<TAB>LOC 6 10<TAB>Oslo'. Mend it.")
    return found


def _type_name(label: str) -> str:
    return re.sub(r"[^\w-]", "_", label)


def write(records: Iterable[Record], folder: Path) -> None:
    types = set()
    for index, record in enumerate(records, 1):
        lines = []
        labelled = [(span, label) for span in record.spans for label in span.labels]
        for number, (span, label) in enumerate(labelled, 1):
            # An annotation is one line, so brat wants a span across a line break in fragments.
            fragments = list(_LINE.finditer(record.text, span.start, span.end))
            offsets = ";".join(f"{fragment.start()} {fragment.end()}" for fragment in fragments)
            lines.append(f"T{number}\t{_type_name(label)} {offsets}\t{' '.join(f[0] for f in fragments)}\n")
            if _type_name(label) != label:
                lines.append(f"#{number}\tAnnotatorNotes T{number}\tType: {' '.join(label.splitlines())}\n")
            types.add(_type_name(label))
        # Reading strips one byte-order mark, so a text that itself starts with one needs another.
        encoding = "utf-8-sig" if record.text.startswith("\ufeff") else "utf-8"
        (folder / f"{index:07}.txt").write_text(record.text, encoding, newline="")
        (folder / f"{index:07}.ann").write_text("".join(lines), "utf-8", newline="")
    entities = "".join(f"{name}\n" for name in sorted(types))
    (folder / "annotation.conf").write_text(f"[entities]\n{entities}[relations]\n[events]\n[attributes]\n", "utf-8")
