"""A record as an object with named fields: weaktag's own, Prodigy's, doccano's, or tokens and tags."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from weaktag.datasets.corpus import Record, Span
from weaktag.datasets.formats.offsets import Annotation, checked_spans
from weaktag.datasets.formats.source import Source, shown
from weaktag.datasets.tags import OUTSIDE, UNKNOWN, Tag, join_words, parse_tag, tagged_record, tags_of
from weaktag.datasets.words import assemble, segment

TEXT_FIELDS = ("text", "data", "content", "sentence", "abstract", "body")
WORD_FIELDS = ("tokens", "words")
TAG_FIELDS = ("ner_tags", "tags", "labels", "label", "ner")
SPAN_FIELDS = ("spans", "label", "labels", "entities", "ents", "annotations")

_STARTS = ("start", "start_offset", "start_char", "begin")
_ENDS = ("end", "end_offset", "end_char")
_LABELS = ("label", "labels", "type", "entity_group", "entity", "tag")


def record_json(record: Record) -> dict[str, Any]:
    """The output record: the input's fields, the text, and spans with offsets in code points."""
    row = {**record.fields, "text": record.text, "spans": [_span_json(span, record.text) for span in record.spans]}
    if record.unknown:
        runs = [[index for _, index in run] for _, run in groupby(enumerate(record.unknown), lambda p: p[1] - p[0])]
        row["unknown"] = [[record.words[run[0]][0], record.words[run[-1]][1]] for run in runs]
    if record.document is not None:
        row.setdefault("document", record.document)
    if len(record.sentence_ends) == 1 and "tokens" not in row:
        # Words that came already split are listed if reading the text again would split it otherwise.
        words = [record.text[start:end] for start, end in record.words]
        if " ".join(words) == record.text:
            again = segment(record.text, record.spans)
            if (again.words, again.sentence_ends) != (tuple(record.words), tuple(record.sentence_ends)):
                row["tokens"] = words
    return row


def _span_json(span: Span, text: str) -> dict[str, Any]:
    row: dict[str, Any] = {"start": span.start, "end": span.end, "label": span.label}
    row["text"] = text[span.start : span.end]
    if span.alternatives:
        row["alternatives"] = list(span.alternatives)
    if span.score is not None:
        row["score"] = float(span.score)
    return row


def read_object(
    row: Mapping[str, Any], source: Source, place: str, tag_names: Mapping[str, Sequence[str]] | None = None
) -> Record:
    """`tag_names` gives, for a field of tag numbers, the tag that each number stands for."""
    fields = dict(row)
    options = source.options
    word_key = _key(row, options.word_column, WORD_FIELDS, list, source, place)
    text_key = _key(row, options.text_column, TEXT_FIELDS, str, source, place)
    if text_key is None and word_key is None:
        if row.get("text", "") is not None:
            names = ", ".join(map(shown, list(row)[:12])) or "none"
            raise source.error(place, f"no field holds text or tokens (fields: {names}). Name it with --text-column.")
        source.count("record", "with no text")
    tokens = _tokens(row[word_key], source, place) if word_key else None
    text, words = (fields.pop(text_key), None) if text_key else join_words(tokens or ())
    source.check_length(place, len(text))
    if tokens and words is None:
        words = _locate(tokens, text)

    span_key = _span_key(row)
    tag_key = None
    if source.labels and tokens is not None and (options.tag_column is not None or span_key != "spans"):
        tag_key = _key(row, options.tag_column, [key for key in TAG_FIELDS if key != span_key], list, source, place)
    if tag_key and tokens is not None and (row[tag_key] or not span_key):
        tags = _tags(fields.pop(tag_key), (tag_names or {}).get(tag_key), len(tokens), source, place)
        if words is None:
            source.count("text", "replaced by its tokens, which it does not spell out", bool(tokens))
            text, words = join_words(tokens)
        record = tagged_record(text, words, tags)
    else:
        spans = []
        if source.labels and span_key:
            annotations = [_annotation(item, text, words, source, place) for item in fields.pop(span_key) or ()]
            spans = checked_spans(text, annotations, source, place, utf16=options.utf16)
        elif source.labels:
            _refuse_unread_labels(row, source, place)
        # Prodigy's tokens are objects, and cover a whole document: only a plain list stands for one sentence.
        one_sentence = words and word_key and isinstance(row[word_key][0], str)
        record = assemble(text, words, (), spans) if one_sentence and words else segment(text, spans)
    if _is_ranges(row.get("unknown")):
        ranges = fields.pop("unknown")
        record = _with_unknown(record, ranges) if source.labels else record
    fields.pop("spans", None)
    document = row.get("document")
    return replace(
        record, fields=fields, document=document if type(document) is int and abs(document) < 2**62 else None
    )


def _key(
    row: Mapping[str, Any], chosen: int | str | None, usual: Sequence[str], kind: type, source: Source, place: str
) -> str | None:
    """The field, in any letter case, that the user chose or else that has a usual name."""
    for name in usual if chosen is None else [str(chosen)]:
        if isinstance(row.get(name), kind):
            return name
        for key, value in row.items():
            if key.lower() == name.lower() and isinstance(value, kind):
                return key
    if chosen is not None:
        wanted = "text" if kind is str else "a list"
        raise source.error(place, f"no field {chosen!r} holds {wanted}. Its fields: {', '.join(list(row)[:12])}.")
    return None


def _span_key(row: Mapping[str, Any]) -> str | None:
    """The field with spans. `label` may as well hold a document's classes, or a tag for each token."""
    if "spans" in row:
        return "spans" if isinstance(row["spans"], list | None) else None
    lists = {key.lower(): key for key, value in row.items() if isinstance(value, list)}
    keys = [lists[name] for name in SPAN_FIELDS if name in lists]
    filled = (key for key in keys if any(isinstance(item, list | dict) for item in row[key]))
    return next(filled, None) or next((key for key in keys if not row[key]), None)


def _refuse_unread_labels(row: Mapping[str, Any], source: Source, place: str) -> None:
    """Labels in a shape or under a name that is not understood must not pass for a text without entities."""
    for key, value in row.items():
        first = value[0] if isinstance(value, list) and value else None
        as_object = isinstance(first, dict) and all(first.keys() & names for names in (_STARTS, _ENDS, _LABELS))
        as_triple = isinstance(first, list) and [type(item) for item in first] == [int, int, str]
        misshapen = key in ("spans", "entities") and value and not isinstance(value, list)
        if as_object or as_triple or misshapen:
            problem = f'the field {shown(key)} seems to hold spans. Give them as a list in a field named "spans".'
            raise source.error(place, problem)
        if first is not None and all(isinstance(item, str) and parse_tag(item).position for item in value):
            if any(item[:2] in ("B-", "I-") for item in value):
                problem = (
                    f"the field {shown(key)} holds tags. Name it with --tag-column, and the words with --word-column."
                )
                raise source.error(place, problem)


def _tokens(values: list[Any], source: Source, place: str) -> list[str]:
    tokens = [value.get("text") if isinstance(value, dict) else value for value in values]
    for token in tokens:
        if not isinstance(token, str):
            raise source.error(place, f"the token {shown(token)} is not text. Put it in quotes.")
    return [str(token) or " " for token in tokens]


def _locate(tokens: Sequence[str], text: str) -> tuple[tuple[int, int], ...] | None:
    """The tokens' offsets, if they spell out the text."""
    offsets = []
    end = 0
    for token in tokens:
        start = text.find(token, end)
        if start < 0 or text[end:start].strip():
            return None
        end = start + len(token)
        offsets.append((start, end))
    return None if text[end:].strip() else tuple(offsets)


def _tags(values: list[Any], names: Sequence[str] | None, count: int, source: Source, place: str) -> list[Tag]:
    if len(values) != count:
        raise source.error(place, f"there are {count} tokens and {len(values)} tags. Give each token one tag.")
    tags = []
    for value in values:
        if type(value) is int and value >= 0:
            if names is None or value >= len(names):
                raise source.error(place, f"the tag {value} is an id with no name. Write tags as text, such as B-LOC.")
            value = names[value]
        if value is None or (type(value) is int and value < 0):
            tags.append(UNKNOWN)
        elif isinstance(value, str) and (parse_tag(value.strip()).position or any(map(str.isalpha, value))):
            tags.append(parse_tag(value.strip()))
        elif value == "0" and names:
            tags.append(OUTSIDE)
        else:
            raise source.error(place, f"{shown(value)} is not a tag. Write O, null or a tag such as B-LOC.")
    return tags


def _annotation(
    item: Any, text: str, words: Sequence[tuple[int, int]] | None, source: Source, place: str
) -> Annotation:
    if isinstance(item, list) and len(item) == 3:
        return Annotation(item[0], item[1], [item[2]])
    if not isinstance(item, dict):
        raise source.error(place, f"{shown(item)} is not a span. Write [start, end, label], or an object with those.")
    item = {key.lower(): value for key, value in item.items()}
    start, end, label = (
        next((item[name] for name in names if item.get(name) is not None), None) for names in (_STARTS, _ENDS, _LABELS)
    )
    first, last = item.get("token_start"), item.get("token_end")
    if start is None and words and type(first) is int and type(last) is int and 0 <= first <= last < len(words):
        start, end = words[first][0], words[last][1]  # Prodigy's token_end is inclusive.
    alternatives = item.get("alternatives")
    labels = [*(label if isinstance(label, list) else [label]), *(alternatives if type(alternatives) is list else ())]
    return Annotation(start, end, labels, item.get("text"), item.get("score"))


def _is_ranges(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(pair, list) and [type(edge) for edge in pair] == [int, int] for pair in value
    )


def _with_unknown(record: Record, ranges: Sequence[Sequence[int]]) -> Record:
    starts = [start for start, _ in record.words]
    marked = set(record.unknown)
    reached = 0
    for start, end in sorted(ranges):
        marked.update(range(bisect_left(starts, max(start, reached)), bisect_left(starts, end)))
        reached = max(reached, end)
    tags = tags_of(record)
    return replace(record, unknown=tuple(index for index in sorted(marked) if tags[index] in ("O", "?")))
