"""Find a record's labels by the tables of `dialects`, and refuse a record whose labels fit none of their rows."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from statistics import fmean
from typing import Any, NamedTuple

from weaktag.datasets.formats import jsonl
from weaktag.datasets.formats.delimited import plain_name
from weaktag.datasets.formats.dialects import (
    LABEL_FIELDS,
    NOT_ENTITIES,
    RECORDS,
    SPAN_IDS,
    WORD_FIELDS,
    RecordShape,
    SpanKeys,
    at_path,
    key_of,
    keys_named,
    plain_names,
    span_keys,
)
from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.formats.offsets import Annotation, covers_words, is_inside_a_word, whole_number
from weaktag.datasets.tags import OUTSIDE, Tag, parse_tag, spans_of_tags
from weaktag.errors import WeaktagError

_ONLY_TEXT = "--tag-column none reads only the text."
_AS_A_SOURCE = "Strings without offsets are read only from a file that is given as --labels."
_OTHER_OFFSETS = "sents sentences offset_mapping"
_NO_ENTITIES = f"{WORD_FIELDS} {_OTHER_OFFSETS} authors keywords hashtags topics lemmas pos meta metadata"
"""Fields that may well quote the text without naming its entities."""
_START = re.compile(r".*(start|begin).*|from|offset")
_END = re.compile(r"(.*(token|word|span|entity|char))?end.*|to|stop|length")
_SPANS_IN_A_STRING = re.compile(
    r"""[\[(]\s*\d+\s*,\s*\d+\s*,\s*["']|["']\s*,\s*\d+\s*,\s*\d+\s*[\])]|["'](?i:start|begin)\w*["']\s*:\s*\d"""
    r"|^\d+[ ,:-]+\d+[ ,:|]+[A-Z]{3}|^[A-Z]{3,}[ ,:(]+\d+[ ,:-]+\d"
)
_PIECE_MARKS = "#▁Ġ"
"""What tokenizers put before a piece of a word."""


class Labels(NamedTuple):
    """A record's spans, or its tags, as the file has them."""

    path: str
    values: list[Any]
    shape: RecordShape = RECORDS[0]


def find_labels(row: Mapping[str, Any], file: InputFile, place: str, *, has_words: bool) -> Labels | None:
    """The field that --tag-column names, or else the first of `RECORDS` that holds spans, tags or an empty list."""
    if (chosen := file.options.tag_column) is not None:
        path = next((key for key in row if plain_name(key) == plain_name(str(chosen))), str(chosen))
        value = _as_list(at_path(row, path), file, place)
        if value and not isinstance(value, list):
            problem = f"the field {chosen!r} is not a list of spans or of tags. {_AS_A_SOURCE} {_ONLY_TEXT}"
            raise file.error(place, problem)
        shapes = (shape for shape, key, _ in _label_fields(tuple(row)) if key == path and _fits(shape, value))
        # Exports leave the field out, or blank, where there is no span.
        return Labels(path, value or [], next(shapes, RECORDS[0])) if path in row or value is not None else None
    empty = None
    for shape, path, holds_tags in _label_fields(tuple(row)):
        if not isinstance(value := _as_list(at_path(row, path), file, place), list):
            continue
        if holds_tags:
            if value and has_words:
                return Labels(path, value)
        # An empty `spans` is weaktag's own answer, whatever older labels it kept. `label` may as well list topics.
        elif (not value and path == "spans") or (
            any(isinstance(it, list | dict) for it in value) and _fits(shape, value)
        ):
            return Labels(path, value, shape)
        elif not value:
            empty = empty or Labels(path, value)
    return empty


@lru_cache(maxsize=256)
def _label_fields(keys: tuple[str, ...]) -> list[tuple[RecordShape, str, bool]]:
    """The fields in which a record with these keys may have its labels, and whether as tags."""
    shapes = [shape for shape in RECORDS if not shape.words or keys_named(keys, shape.words)]
    spans = [(shape, key, False) for shape in shapes for key in keys_named(keys, shape.spans)]
    return spans + [(shape, key, True) for shape in shapes for key in keys_named(keys, shape.tags)]


def _fits(shape: RecordShape, spans: Any) -> bool:
    return not shape.span_field or bool(spans and isinstance(spans[0], dict) and shape.span_field in spans[0])


def _as_list(value: Any, file: InputFile, place: str) -> Any:
    """A list, also if it was saved as JSON in a string, as a list for each field, or as a list for each type."""
    if isinstance(value, str):
        value = jsonl.decode_cell(value, file, place)
    if not isinstance(value, dict) or not value or not all(type(part) is list for part in value.values()):
        return value
    if (keys := span_keys(tuple(value))) and keys.start and len(set(map(len, value.values()))) == 1:
        return [dict(zip(value, parts, strict=True)) for parts in zip(*value.values(), strict=True)]
    if not key_of(value, LABEL_FIELDS) and all(isinstance(item, dict) for part in value.values() for item in part):
        return by_type(value)
    return value


def by_type(lists: Mapping[str, Sequence[Any]]) -> list[Any]:
    """The spans in a list for each type, as in `{"person": ["Ann"]}`. A span that has a type of its own keeps it."""
    items = ((name, {"text": it} if isinstance(it, str) else it) for name, part in lists.items() for it in part)
    # Of the names for a span's type, `class` comes last.
    return [{"class": name, **item} if isinstance(item, dict) else item for name, item in items]


def annotations_of(spans: Sequence[Any], text: str, file: InputFile, place: str) -> list[Annotation]:
    """What the items of a list of spans say, before any check."""
    found: list[Annotation] = []
    pieces: list[tuple[Annotation, Any]] = []
    for item in spans:
        keys, marks = _keys_of(tuple(item)) if isinstance(item, dict) else (None, ())
        if True in [item[key] in values for key, values in marks]:
            file.count("span", "skipped for being marked as no entity, or not accepted")
            continue
        annotation = _of_object(item, keys, text, file) if keys else _of_list(item)
        if annotation.start is None and not file.is_source:
            fix = f"Write [start, end, label], or an object with those. {_AS_A_SOURCE} {_ONLY_TEXT}"
            raise file.error(place, f"the span {shown(item)} lacks a label or offsets. {fix}")
        if keys and keys.shape.pieces:
            pieces.append((annotation, item.get("index")))
        else:
            found.append(annotation)
    return found + _joined_pieces(pieces, text) if pieces else found


@lru_cache(maxsize=256)
def _keys_of(keys: tuple[str, ...]) -> tuple[SpanKeys | None, list[tuple[str, Any]]]:
    """The keys of a span's parts, and each key that can mark it as no entity, with the values that do."""
    return span_keys(keys), [(key, values) for key, values in NOT_ENTITIES.items() if key in keys]


def _of_list(item: Any) -> Annotation:
    match item:
        case [start, end, label]:
            return Annotation(start, end, [label])
        case [start, end, label, float(score)]:
            return Annotation(start, end, [label], score=score)
        case [quote, label]:
            return Annotation(None, None, [label], quote)
    return Annotation(None, None, [])


def _of_object(item: Mapping[str, Any], keys: SpanKeys, text: str, file: InputFile) -> Annotation:
    start, end, quote, score = [
        key and (item[key] if key in item else at_path(item, key))
        for key in (keys.start, keys.end, keys.quote, keys.score)
    ]
    label = item[keys.labels[0]]
    if len(keys.labels) > 1 or (quote is None and plain_name(keys.labels[0]) == "entity"):
        # `entity`, and at times `label`, holds the span's own text, which is no type.
        own = quote or text[whole_number(start) : whole_number(end)]
        others = (item[key] for key in keys.labels if item[key] not in (None, own))
        label = next(others, label if len(keys.labels) > 1 else None)
    # In annotated data only `text` is sure to be a quotation: `name` or `entity` may be a canonical name.
    if start is not None and (keys.shape.aligned or not file.is_source) and str(keys.quote).lower() != "text":
        quote = None
    alternatives = item.get("alternatives")
    labels = [*(label if isinstance(label, list) else [label]), *(alternatives if type(alternatives) is list else ())]
    ids = [item[key] for key in SPAN_IDS if key in item and isinstance(item[key], str) and item[key]]
    return Annotation(start, end, labels, quote, score, ids[0] if ids else None, item.get("id_score"))


def _joined_pieces(pieces: Sequence[tuple[Annotation, Any]], text: str) -> list[Annotation]:
    """Entities from a token classifier's pieces, each with its position. A word has the type of its first piece."""
    words: list[list[Annotation]] = []
    tags: list[Tag] = []
    before: Annotation | None = None
    next_index = None
    for piece, index in pieces:
        start, reached = whole_number(piece.start), whole_number(before.end) if before else None
        if start is None or reached is None:
            adjacent = before is not None and next_index in (None, index)
            in_word = adjacent and str(piece.quote).startswith("##")
        else:
            adjacent = reached <= start and not text[reached:start].strip()
            in_word = reached == start and is_inside_a_word(text, start)
        if not adjacent:  # Pipelines leave out the pieces that are O.
            words.append([])
            tags.append(OUTSIDE)
        if not in_word:
            tag = parse_tag(piece.labels[0] if piece.labels and isinstance(piece.labels[0], str) else "")
            words.append([])
            # Bare types that are not numbered may as well be whole entities.
            tags.append(tag if tag.position or next_index is not None else Tag("B", tag.labels))
        words[-1].append(piece)
        before, next_index = piece, index + 1 if type(index) is int else None
    entities = []
    for span in spans_of_tags(tags):
        run = [piece for word in words[span.start : span.end] for piece in word]
        quote = " ".join(piece.quote.lstrip(_PIECE_MARKS) for piece in run if isinstance(piece.quote, str)) or None
        scores = [piece.score for piece in run if type(piece.score) is float]
        entities.append(Annotation(run[0].start, run[-1].end, span.labels, quote, fmean(scores) if scores else None))
    return entities


def refuse_unread_labels(
    fields: Mapping[str, Any], text: str, words: Sequence[str], found: Labels | None, file: InputFile, place: str
) -> None:
    """Labels that fit no dialect must not pass for a text without entities. Beside labels that were read, count them.

    `fields` are the record's other fields. What follows only ever refuses or counts: it never chooses a reading.
    """
    read = file.options.tag_column is not None or bool(found and (found.values or found.path == "spans"))
    for key, value in fields.items():
        path = label_path(key, value, text)
        if path is None and not read and _may_be_labels(key, value, text, None if found else words, file, place):
            path = key
        if path and read:
            file.count("record", f"with labels in the field {shown(key)} too, which were not read (see --tag-column)")
        elif path and file.is_source:
            raise unread_answer(key, file, place)
        elif path:
            raise file.error(
                place,
                f"the field {shown(path)} seems to hold labels, which were not read. If it is a list of spans or of "
                f"tags, give --tag-column {path}, and name the tags' words with --word-column. "
                f"{_AS_A_SOURCE} {_ONLY_TEXT}",
            )
    if not read and len(fields) > 1 and _is_span(dict(fields), text):
        raise file.error(
            place,
            f"its fields ({', '.join(list(fields)[:12])}) seem to describe a span. Name them start, end and label, "
            f"with one span on each row. {_ONLY_TEXT}",
        )


def unread_answer(key: str, file: InputFile, place: str) -> WeaktagError:
    """The error for a source's file, to which the options for reading do not apply."""
    return file.error(
        place,
        f"the field {shown(key)} seems to hold labels, which were not read. Name it 'response' if it is a model's "
        "reply, 'entities' if it lists spans, or 'ner_tags' if it has a tag for each of the 'tokens'.",
    )


def label_path(name: str, value: Any, text: str, depth: int = 0) -> str | None:
    """The path to whatever in a field's value is shaped like spans or tags. A span in a list has the list's path."""
    if isinstance(value, str):
        may_be_a_list = value[:1] in "[({" or plain_name(name) in plain_names(LABEL_FIELDS)
        found = may_be_a_list and (_SPANS_IN_A_STRING.search(value) or are_tags(re.split(r"""[\s,'"\[\]]+""", value)))
        return name if found else None
    if not isinstance(value, list | dict) or depth > 8 or plain_name(name) in plain_names(_OTHER_OFFSETS):
        return None
    if isinstance(value, list):
        items = value
    else:  # Spans that have no type of their own may be in a list for each type.
        firsts = (part[0] for part in value.values() if part and isinstance(part, list))
        items = [item for item in firsts if isinstance(item, dict) and not span_keys(tuple(item))]
        items = items if all(isinstance(part, list) for part in value.values()) else []
    if _is_span(value, text) or are_tags(items) or any(_is_span(item, text, listed=True) for item in items):
        return name
    return next(filter(None, (label_path(f"{name}.{key}", it, text, depth + 1) for key, it in _parts(value))), None)


def _parts(value: list[Any] | dict[str, Any]) -> Iterable[tuple[Any, Any]]:
    return value.items() if isinstance(value, dict) else enumerate(value)


def may_name_a_type(key: str) -> bool:
    """As in `"person": ["Ann"]`, but not in `"keywords": ["maize"]`."""
    return plain_name(key) not in (*plain_names(_NO_ENTITIES), *plain_names(LABEL_FIELDS))


def is_quoted(value: Any, text: str) -> bool:
    """Whether it is a string that the text has as whole words."""
    start = text.find(value) if isinstance(value, str) and value else -1
    while start >= 0 and not covers_words(text, start, start + len(value)):
        start = text.find(value, start + 1)
    return start >= 0


def _may_be_labels(key: str, value: Any, text: str, words: Sequence[str] | None, file: InputFile, place: str) -> bool:
    """Weaker signs, for a record in which no labels were read. `words` is None if it has an empty field of them."""
    named = plain_name(key) in plain_names(LABEL_FIELDS)
    if isinstance(value, str) and (named or value.startswith("[")):
        value = jsonl.decode_cell(value, file, place)
        value = value.split() if named and isinstance(value, str) else value
    if named and isinstance(value, dict):
        return any(isinstance(part, list | dict) and part for part in value.values())
    if plain_name(key) in ("spans", "entities", "ents"):
        return isinstance(value, list) and bool(value)
    words = () if words is None else words or (text.split() if named else ())
    if not (words and isinstance(value, list) and len(value) == len(words) and set(map(type, value)) <= {int, str}):
        return _quotes_the_text(key, value, text)
    # A tag for each word. A list of lemmas has an O or a 0 too, but only at a word that is spelt so.
    outside = [str(tag).lower() in {"0", "o"} - {word.lower()} for tag, word in zip(value, words, strict=True)]
    return any(outside) and not all(outside)


def _quotes_the_text(name: str, value: Any, text: str, depth: int = 0) -> bool:
    """Whether it has a list, half of which is strings of the text, as `["Ann"]` or `[["Ann", "PER"]]` are."""
    if not isinstance(value, list | dict) or depth > 3 or plain_name(name) in plain_names(_NO_ENTITIES):
        return False
    may_be_topics = plain_name(name) in ("label", "labels", "tags")
    items = value[:100] if isinstance(value, list) and not may_be_topics else []
    if items and 2 * sum(is_quoted(item, text) for item in items) >= len(items):
        return True
    nested = ((key, part) for key, part in islice(_parts(value), 100) if isinstance(part, list | dict))
    return any(_quotes_the_text(str(key), part, text, depth + 1) for key, part in nested)


def _is_span(value: Any, text: str, *, listed: bool = False) -> bool:
    """Offsets in the text, or a piece of it, with a type. In a list, offsets that enclose words are enough."""
    if isinstance(value, list) and 2 <= len(value) <= 5:
        numbers = [number for number in map(whole_number, value) if number is not None]
        typed = any(isinstance(part, str) and whole_number(part) is None for part in value)
        may_be = len(numbers) > 1 and (typed or (listed and len(value) < 4))
        return may_be and _are_offsets(numbers[0], numbers[1], text, typed=typed)
    if not isinstance(value, dict):
        return False
    keys, edges = span_keys(tuple(value)), _edge_keys(tuple(value))
    typed = bool(keys and value[keys.labels[0]])
    named = typed or (listed and any(isinstance(part, str) for part in value.values()))
    if any(_are_offsets(value[start], value[end], text, typed=named) for start, end in edges):
        return True
    if not keys or not typed:
        return False
    quote = keys.quote and value.get(keys.quote)
    places = (value[key] for key in keys_named(tuple(value), "offsets offset span position points range"))
    return (quote != text and is_quoted(quote, text)) or any(re.search(r"\d\D+\d", str(place)) for place in places)


@lru_cache(maxsize=256)
def _edge_keys(keys: tuple[str, ...]) -> list[tuple[str, str]]:
    starts, ends = ([key for key in keys if edge.fullmatch(plain_name(key))][:8] for edge in (_START, _END))
    return [(start, end) for start in starts for end in ends]


def _are_offsets(start: Any, end: Any, text: str, *, typed: bool) -> bool:
    start, end = (whole_number(edge[0] if isinstance(edge, list) and edge else edge) for edge in (start, end))
    if start is None or end is None:
        return False
    if typed:  # Offsets in bytes run to four times the length. Dates and times run further.
        return min(start, end) >= 0 and max(start, end) <= 4 * len(text)
    return covers_words(text, start, end) and end - start < len(text)


def are_tags(values: Sequence[Any]) -> bool:
    tags = [value for value in values if isinstance(value, str) and value]
    if "O" in tags and all(map(str.isupper, tags)):
        return any(len(tag) > 2 for tag in tags)
    return any(tag[:2] in ("B-", "I-") for tag in tags) and all(parse_tag(tag).position for tag in tags)
