"""A record as an object with named fields: weaktag's own, Prodigy's, doccano's, or tokens and tags."""

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from weaktag.datasets.corpus import Record, Span
from weaktag.datasets.formats.offsets import Annotation, checked_spans
from weaktag.datasets.formats.source import Source, shown
from weaktag.datasets.tags import (
    CONTRADICTED,
    UNKNOWN,
    Tag,
    contradictions,
    join_words,
    parse_tag,
    tagged_record,
    tags_of,
)
from weaktag.datasets.words import assemble, segment

TEXT_FIELDS = ("text", "data", "content", "sentence", "abstract", "body")
WORD_FIELDS = ("tokens", "words")
TAG_FIELDS = ("ner_tags", "tags", "labels", "label", "ner")
SPAN_FIELDS = ("spans", "label", "labels", "entities", "ents", "annotations", "ner")
UTF16_MARK = "utf16_offsets"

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


def record_for_annotation(record: Record) -> dict[str, Any]:
    """The text and its fields, without the labels, old or new, that an annotator's work will replace."""
    row = record_json(replace(record, unknown=()))
    stale = [name for name in (*SPAN_FIELDS, *TAG_FIELDS) if isinstance(row.get(name), list) and _are_labels(row[name])]
    return {name: value for name, value in row.items() if name not in ("spans", *stale)}


def _span_json(span: Span, text: str) -> dict[str, Any]:
    row: dict[str, Any] = {"start": span.start, "end": span.end, "label": span.label}
    row["text"] = text[span.start : span.end]
    if span.alternatives:
        row["alternatives"] = list(span.alternatives)
    if span.score is not None:
        row["score"] = float(span.score)
    return row


def read_object(
    row: Mapping[str, Any],
    source: Source,
    place: str,
    tag_names: Mapping[str, Sequence[str]] | None = None,
    text_field: str | None = None,
) -> Record:
    """`tag_names` gives, for a field of tag numbers, the tag that each number stands for."""
    options = source.options
    text_choice = text_field or options.text_column
    if row.get(str(text_choice or "text"), "") is None and not any(row.get(name) for name in WORD_FIELDS):
        row = {**row, str(text_choice or "text"): ""}
    fields = dict(row)
    word_key = _key(row, options.word_column, WORD_FIELDS, list, source, place)
    text_key = _key(row, text_choice, TEXT_FIELDS, str, source, place)
    if text_key is None and word_key is None:
        names = ", ".join(map(shown, list(row)[:12])) or "none"
        raise source.error(place, f"no field holds text or tokens (fields: {names}). Name it with --text-column.")
    tokens = _tokens(row[word_key], source, place) if word_key else None
    text, words = (fields.pop(text_key), None) if text_key else join_words(tokens or ())
    source.check_length(place, len(text))
    if tokens and words is None:
        words = _locate(tokens, text)

    utf16 = fields.pop(UTF16_MARK, None) is True or options.utf16
    key = _label_key(row, tokens is not None, source, place) if source.labels else None
    values = fields.pop(key) if key else []
    if tokens and key and values and not isinstance(values[0], list | dict):
        tags = _tags(values, (tag_names or {}).get(key), len(tokens), source, place)
        if words is None:
            source.count("text", "replaced by its tokens, which do not spell it out")
            text, words = join_words(tokens)
        source.count("span", CONTRADICTED, contradictions(tags))
        record = tagged_record(text, words, tags)
    else:
        annotations = [_annotation(item, words, source, place) for item in values]
        spans = checked_spans(text, annotations, source, place, utf16=utf16)
        # Prodigy's tokens are objects, and cover a whole document: only a plain list stands for one sentence.
        if words and word_key and isinstance(row[word_key][0], str):
            record = assemble(text, words, (), spans)
        else:
            record = segment(text, spans)
    if _is_ranges(row.get("unknown")):
        ranges = fields.pop("unknown")
        record = with_unknown(record, ranges) if source.labels else record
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
            if key.strip().lower() == name.lower() and isinstance(value, kind):
                return key
    if chosen is not None:
        wanted = "text" if kind is str else "a list"
        raise source.error(place, f"no field {chosen!r} holds {wanted}. Its fields: {', '.join(list(row)[:12])}.")
    return None


def _label_key(row: Mapping[str, Any], has_tokens: bool, source: Source, place: str) -> str | None:
    """The field with the spans, or with a tag for each token. `label` and `tags` may as well hold a text's topics."""
    chosen = source.options.tag_column
    if chosen is not None:
        # Exports leave the field out, or blank, where there is no span.
        blank = str(chosen) in row and not row[str(chosen)]
        return None if blank else _key(row, chosen, (), list, source, place)
    if isinstance(row.get("spans"), list):
        return "spans"
    lists = {key.strip().lower(): key for key, value in row.items() if isinstance(value, list)}
    for key in (lists[name] for name in SPAN_FIELDS if name in lists):
        if any(isinstance(item, list | dict) for item in row[key]):
            return key
    if has_tokens and (filled := [lists[name] for name in TAG_FIELDS if name in lists and row[lists[name]]]):
        return filled[0]
    # Labels in a shape or under a name that is not understood must not pass for a text without entities.
    for key, value in row.items():
        if key in ("spans", "entities") and value and not isinstance(value, list):
            raise source.error(place, f"the field {key!r} is not a list. Give it as a list of spans.")
        if (isinstance(value, list) and _are_labels(value)) or (key.lower() in TAG_FIELDS and _are_labels(value)):
            raise source.error(
                place,
                f"the field {shown(key)} seems to hold labels. Name a list of spans or tags with --tag-column, "
                "and the tags' list of words with --word-column.",
            )
    return next((lists[name] for name in SPAN_FIELDS if name in lists and not row[lists[name]]), None)


def _are_labels(value: Any) -> bool:
    items = re.split(r"[\s,'\[\]]+", value) if isinstance(value, str) else value
    if not isinstance(items, list) or not items:
        return False
    if isinstance(items[0], dict):
        return all(items[0].keys() & names for names in (_STARTS, _ENDS, _LABELS)) or "result" in items[0]
    if isinstance(items[0], list):
        return [type(item) for item in items[0]] == [int, int, str]
    tags = [item for item in items if isinstance(item, str) and item]
    return any(tag[:2] in ("B-", "I-") for tag in tags) and all(parse_tag(tag).position for tag in tags)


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
        else:
            raise source.error(place, f"{shown(value)} is not a tag. Write O, null or a tag such as B-LOC.")
    return tags


def _annotation(item: Any, words: Sequence[tuple[int, int]] | None, source: Source, place: str) -> Annotation:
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


def with_unknown(record: Record, ranges: Sequence[Sequence[int]]) -> Record:
    """Mark as unknown the words that start in the ranges of characters, unless a span covers them."""
    starts = [start for start, _ in record.words]
    marked = set(record.unknown)
    reached = 0
    for start, end in sorted(map(tuple, ranges)):
        marked.update(range(bisect_left(starts, max(start, reached)), bisect_left(starts, end)))
        reached = max(reached, end)
    tags = tags_of(record)
    return replace(record, unknown=tuple(index for index in sorted(marked) if tags[index] in ("O", "?")))
