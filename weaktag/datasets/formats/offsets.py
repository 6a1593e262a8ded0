"""From a file's annotations to spans: check their offsets, or find the strings that they quote."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.spans import Span, Spans, are_apart
from weaktag.datasets.words import Splitter

_NUMBER = re.compile(r" *\d{1,15}(\.\d{1,15})?([eE]\+?\d{1,2})? *")
_TAG = re.compile(r"O|[BI]-[A-Z]{3,}")
_INSIDE_WORD = re.compile(r"[0-9A-Za-z\u00c0-\u052f]{2}")
_PIECE = re.compile(r"\w+|\S")
_LONGEST_LOOSE_QUOTATION = 1000


class Annotation(NamedTuple):
    """A span as a file gives it: nothing about it has been checked."""

    start: Any
    end: Any
    labels: Sequence[Any]
    quote: Any = None
    """The span's text, where the file repeats it."""
    score: Any = None
    id: Any = None
    """What the span refers to, such as a MeSH id. It is not the number that a tool gives each annotation."""
    id_score: Any = None


class Quotations:
    """Finds spans that are given only as strings, as a language model gives them."""

    def __init__(self, text: str, splitter: Splitter) -> None:
        self._text, self._splitter = text, splitter

    def places(self, quote: str) -> list[tuple[int, int]]:
        """Wherever the text has it as whole words: as it is quoted, or failing that with other spaces or case."""
        quote, found = quote.strip(), list[tuple[int, int]]()
        if not quote:
            return []
        start = self._text.find(quote)
        while start >= 0:
            found.append((start, start + len(quote)))
            start = self._text.find(quote, start + 1)
        if (whole := self._whole(found)) or len(quote) > _LONGEST_LOOSE_QUOTATION:
            return whole
        loose = re.compile(r"\s*".join(map(re.escape, _PIECE.findall(quote))), re.IGNORECASE)
        return self._whole([match.span() for match in loose.finditer(self._text)])

    def nearest(self, quote: str, start: int) -> tuple[int, int] | None:
        return min(self.places(quote), key=lambda place: abs(place[0] - start), default=None)

    @staticmethod
    def placed(quoted: Sequence[tuple[Span, list[tuple[int, int]]]]) -> list[Span]:
        """Each span at all the `places` of its string. A string that is listed once for each place goes in order.

        So `Washington` may be a person and then a city. Beside `New York`, `York` means the places where it stands
        alone, if there are any.
        """
        listed: dict[tuple[tuple[int, int], ...], list[Span]] = {}
        for blank, its_places in quoted:
            listed.setdefault(tuple(its_places), []).append(blank)
        outermost, reached, spans = set(), 0, []
        for place in sorted({place for places in listed for place in places}, key=lambda it: (it[0], -it[1])):
            if place[1] > reached:
                outermost.add(place)
                reached = place[1]
        for places, blanks in listed.items():
            free = sorted(outermost.intersection(places) or places)
            pairs = zip(blanks, free, strict=True) if len(blanks) == len(free) else product(dict.fromkeys(blanks), free)
            spans += [blank.moved(*place) for blank, place in pairs]
        return list(Spans(dict.fromkeys(spans)))

    def _whole(self, places: list[tuple[int, int]]) -> list[tuple[int, int]]:
        return [(start, end) for start, end in places if start in self._edges[0] and end in self._edges[1]]

    @cached_property
    def _edges(self) -> tuple[set[int], set[int]]:
        words = self._splitter.words(self._text)
        return {start for start, _ in words}, {end for _, end in words}


def checked_spans(
    text: str, annotations: Iterable[Annotation], file: InputFile, place: str | None, *, utf16: bool | None
) -> list[Span]:
    """Sorted spans, which may overlap. `utf16` is None where the offsets are certain to be code points."""
    if file.is_source:
        return _corrected_spans(text, list(annotations), file, bool(utf16))
    annotations = [_typed(annotation, file, place) for annotation in annotations]
    if not annotations:
        return []
    located = list(map(_from_utf16(text), annotations)) if utf16 else annotations
    spans = []
    for given, annotation in zip(annotations, located, strict=True):
        start, end, labels, quote, score, identifier, id_score = annotation
        covered = text[start:end]
        if not (covered == quote and len(covered) == end - start > 0) and (problem := _problem(text, annotation)):
            advice = _advice(text, annotations, bool(utf16))
            raise file.error(place, f"the span {given.start}..{given.end} {problem}. {advice}")
        if covered.isspace():
            file.count("span", "of nothing but white space dropped")
            continue
        if _TAG.fullmatch(labels[0]):
            file.count("span", "with a tag such as O or B-LOC for a type: if that is not meant, list only entities")
        if covered != covered.strip():
            start, end = end - len(covered.lstrip()), start + len(covered.rstrip())
            file.count("span", "trimmed of white space")
        # Without a quotation, this is the only sign of offsets that count bytes or words, or include the end.
        if quote is None and utf16 is not None and _cuts_a_word(text, start, end):
            file.count("span", "with an edge inside a word: if that is not meant, check what the offsets count")
        spans.append(Span(start, end, labels[0], tuple(labels[1:]), score, id=identifier, id_score=id_score))
    if utf16 is False and _reads_better_as_utf16(text, annotations):
        raise file.error(place, "its spans cut words, and fit them if the offsets count UTF-16 units. Use --utf16.")
    return spans if are_apart(spans) else _distinct(spans)


def _corrected_spans(text: str, annotations: Sequence[Annotation], file: InputFile, utf16: bool) -> list[Span]:
    """For a source of weak labels, where a flawed span is moved or skipped and must not stop the file."""
    quotations, located = Quotations(text, file.options.splitter), _from_utf16(text if utf16 else "")
    spans: list[Span] = []
    quoted: list[tuple[Span, list[tuple[int, int]]]] = []
    for given in annotations:
        labels = tuple(dict.fromkeys(name.strip() for name in given.labels if isinstance(name, str) and name.strip()))
        quote = given.quote if isinstance(given.quote, str) and given.quote.strip() else None
        if not labels:
            file.count("span", "skipped for having no type")
            continue
        blank = Span(0, 0, labels[0], labels[1:], _score(given.score), id=_id(given.id))
        start, end = whole_number(given.start), whole_number(given.end)
        if start is not None and end is not None and 0 <= start < end:
            placed = located(Annotation(start, end, labels, quote))
            if not _problem(text, placed) and (covered := text[placed.start : placed.end]).strip():
                spans.append(blank.moved(placed.end - len(covered.lstrip()), placed.start + len(covered.rstrip())))
                continue
        if quote is None:
            file.count("span", "skipped for having neither a quotation nor offsets within the text")
        elif not (places := quotations.places(quote)):
            file.count("span", "skipped for quoting a string that is not in the text")
        elif start is None:
            quoted.append((blank, places))
        else:
            file.count("span", "moved to the nearest place that has its quotation")
            spans.append(blank.moved(*quotations.nearest(quote, start) or places[0]))
    return list(Spans(dict.fromkeys([*spans, *quotations.placed(quoted)])))


def to_utf16(text: str) -> Callable[[int], int]:
    """Turns an offset in code points into one in UTF-16 units."""
    wide = _wide(text)
    return lambda offset: offset + bisect_left(wide, offset)


def _wide(text: str) -> list[int]:
    return [] if text.isascii() else [index for index, character in enumerate(text) if character > "\uffff"]


def _from_utf16(text: str) -> Callable[[Annotation], Annotation]:
    units = [index + before for before, index in enumerate(_wide(text))]
    return lambda annotation: annotation._replace(
        start=annotation.start - bisect_left(units, annotation.start),
        end=annotation.end - bisect_left(units, annotation.end - 1),
    )


def _typed(annotation: Annotation, file: InputFile, place: str | None) -> Annotation:
    """The annotation with whole numbers as offsets and strings as labels. Anything else is refused."""
    start, end, labels, quote, score, identifier, id_score = annotation
    start, end = whole_number(start), whole_number(end)
    if start is None or end is None:
        given = f"{shown(annotation.start)}..{shown(annotation.end)}"
        raise file.error(place, f"the span {given} needs whole numbers as its start and end.")
    if not 0 <= start < end:
        raise file.error(place, f"the span {start}..{end} must start at 0 or later, and end after its start.")
    names: dict[str, None] = {}
    for label in labels or [None]:
        if isinstance(label, str) and (name := label.strip()):
            names[name] = None
        elif isinstance(label, int | float):
            raise file.error(place, f"the label {label} is an id, not a type's name. Export with the labels' names.")
        else:
            raise file.error(place, f"the span {start}..{end} has no label. Give it a type, or remove it.")
    quote = quote if isinstance(quote, str) else None
    return Annotation(start, end, tuple(names), quote, _score(score), _id(identifier), _score(id_score))


def _score(value: Any) -> float | None:
    return value if type(value) in (int, float) and abs(value) < 1e9 else None


def _id(value: Any) -> str | None:
    return str(value).strip() or None if type(value) in (str, int) else None


def whole_number(value: Any) -> int | None:
    if type(value) is int:
        return value
    # pandas writes 3.0 in a column that has gaps, and a spreadsheet may write 3.00E+00.
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = float(value)
    return int(value) if type(value) is float and value.is_integer() else None


def _problem(text: str, annotation: Annotation) -> str | None:
    """Why the offsets do not fit the text, if they do not."""
    if annotation.end > len(text):
        return f"ends past the text, which has {len(text)} characters"
    covered = text[annotation.start : annotation.end]
    if annotation.quote is not None and covered != annotation.quote:
        # Tools trim a quotation, escape its line breaks or blank its quotation marks, and keep the offsets.
        read, quoted = (part.replace("\\n", " ").replace('"', " ").split() for part in (covered, annotation.quote))
        if read != quoted:
            return f"reads {shown(covered)}, but the file quotes it as {shown(annotation.quote)}"
    return None if annotation.start < annotation.end else "covers half a character"


def _advice(text: str, annotations: Sequence[Annotation], utf16: bool) -> str:
    def fit(text: str, annotations: Iterable[Annotation]) -> bool:
        return not any(_problem(text, annotation) for annotation in annotations)

    if utf16 and fit(text, annotations):
        return "The offsets look like code points: leave out --utf16."
    if not utf16 and fit(text, map(_from_utf16(text), annotations)):
        return "The offsets look like UTF-16 units: use --utf16."
    if "\r\n" in text and fit(text.replace("\r\n", "\n"), annotations):
        return "The offsets count a CRLF line end as one character: change the text's line ends to LF."
    if fit("\ufeff" + text, annotations):
        return "The offsets are one too high, as if they counted a byte-order mark: subtract 1 from each."
    return "Correct the offsets, or export the file again."


def _reads_better_as_utf16(text: str, annotations: Sequence[Annotation]) -> bool:
    """Without quotations, offsets that are off by an emoji still fall inside the text: only the words show it."""
    if text.isascii() or all(it.quote is not None or covers_words(text, it.start, it.end) for it in annotations):
        return False
    return all(covers_words(text, it.start, it.end) for it in map(_from_utf16(text), annotations))


def covers_words(text: str, start: int, end: int) -> bool:
    inside = 0 <= start < end <= len(text)
    return inside and not (_cuts_a_word(text, start, end) or text[start].isspace() or text[end - 1].isspace())


def _cuts_a_word(text: str, start: int, end: int) -> bool:
    return is_inside_a_word(text, start) or is_inside_a_word(text, end)


def is_inside_a_word(text: str, offset: int) -> bool:
    """Between two letters or digits of a script that puts spaces between its words."""
    return offset > 0 and bool(_INSIDE_WORD.match(text, offset - 1))


def _distinct(spans: Iterable[Span]) -> list[Span]:
    """Sorted, with one span for each set of edges and types. Different ids of one span are joined by bars."""
    found: dict[object, Span] = {}
    for span in Spans(spans):
        first = found.setdefault(key := (span.edges, frozenset(span.labels)), span)
        if span.id not in (None, first.id):
            ids = (part for given in (first.id, span.id) if given for part in given.split("|"))
            found[key] = replace(first, id="|".join(dict.fromkeys(ids)))
    return list(found.values())
