"""Find the field that holds a record's labels, and account for every other field that seems to."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.formats.offsets import Annotation
from weaktag.datasets.formats.records.shapes import (
    ENDS,
    LABELS,
    MENTIONS,
    SPAN_FIELDS,
    STARTS,
    TAG_FIELDS,
    at_path,
    first_key,
    is_span,
    label_paths,
    tags_each_word,
)

NAMED_FIELD = "labels in the field that --tag-column names"
_ONLY_FOR_SPANS = ("spans", "entities", "ents")


def labels_of(row: Mapping[str, Any], has_tokens: bool, source: InputFile, place: str) -> tuple[str | None, list[Any]]:
    """The path of the spans, or of a tag for each token, and those. `label` and `tags` may as well hold topics."""
    chosen = source.options.tag_column
    if chosen is not None:
        path = next((key for key in row if key.strip().lower() == str(chosen).lower()), str(chosen))
        value = _listed(row[path] if path in row else at_path(row, path))
        if value and not isinstance(value, list):
            raise source.error(place, f"the field {chosen!r} is not a list. Name a list of spans or of tags.")
        # Exports leave the field out, or blank, where there is no span.
        return (path, value or []) if path in row or value is not None else (None, [])
    keys = {key.strip().lower(): key for key in row}
    lists = {keys[name]: _listed(row[keys[name]]) for name in (*SPAN_FIELDS, *TAG_FIELDS) if name in keys}
    for key, value in list(lists.items()):
        if isinstance(value, dict) and "entities" in value:  # As spaCy's training data has them.
            lists[f"{key}.entities"] = value["entities"]
    lists = {key: value for key, value in lists.items() if isinstance(value, list)}
    tagged = [keys[name] for name in TAG_FIELDS if lists.get(keys.get(name, ""))] if has_tokens else []
    # WikiANN repeats its tags as strings such as "LOC: Oslo" under this name.
    if isinstance(spans := row.get("spans"), list) and not (tagged and spans and isinstance(spans[0], str)):
        return "spans", spans
    of_spans = [key for key in lists if key.strip().lower().rpartition(".")[2] in SPAN_FIELDS]
    found = [key for key in of_spans if any(isinstance(item, list | dict) for item in lists[key])]
    found += tagged
    found += [key for key in of_spans if not lists[key]]
    return (found[0], lists[found[0]]) if found else (None, [])


def account_for(
    fields: Mapping[str, Any],
    text: str,
    tokens: Sequence[str] | None,
    source: InputFile,
    place: str,
    *,
    others_read: bool,
) -> None:
    """Labels in a shape or under a name that is not understood must not pass for a text without entities.

    `tokens` is None if the record has a field of labels, even an empty one: a second list with a value for each token
    is then more likely the parts of speech.
    """
    paths: list[str] = []
    for key, value in fields.items():
        found = list(label_paths(key, value, text))
        name = key.strip().lower()
        if not found and (name in _ONLY_FOR_SPANS or (name in SPAN_FIELDS and isinstance(value, dict))):
            found = [key] * _holds_something(value)
        if not found and tokens is not None and not others_read:
            listed, named = _listed(value), name in TAG_FIELDS
            listed = listed.split() if named and isinstance(listed, str) else listed
            found = [key] * tags_each_word(listed, tokens or (text.split() if named else ()))
        paths += found
    if paths and not others_read:
        path = paths[0]
        raise source.error(
            place,
            f"the field {shown(path)} seems to hold labels, which were not read. If it is a list of "
            f"[start, end, label] or of tags, give --tag-column {path}, and name the tags' words with --word-column. "
            "--tag-column none reads only the text. Strings without offsets are read only as a source of labels.",
        )
    if not others_read and is_span(dict(fields), text):
        raise source.error(
            place,
            f"its fields ({', '.join(list(fields)[:12])}) seem to describe a span. Name them start, end and label, "
            "with one span on each row. --tag-column none reads only the text.",
        )
    for key in dict.fromkeys(path.partition(".")[0] for path in paths):
        source.count("record", f"with labels in the field {shown(key)} too, which were not read (see --tag-column)")


def annotation_of(item: Any, words: Sequence[tuple[int, int]] | None, source: InputFile, place: str) -> Annotation:
    if isinstance(item, list) and len(item) == 3:
        return Annotation(item[0], item[1], [item[2]])
    if isinstance(item, list) and len(item) == 4 and isinstance(item[3], float):
        return Annotation(item[0], item[1], [item[2]], score=item[3])
    mending = source.options.texts is not None
    if mending and not isinstance(item, dict):
        pair = isinstance(item, list) and len(item) == 2
        return Annotation(None, None, [item[1]], item[0]) if pair else Annotation(None, None, [])
    if not isinstance(item, dict):
        raise source.error(place, f"{shown(item)} is not a span. Write [start, end, label], or an object with those.")
    start, end, label, quote = [item.get(first_key(item, names)) for names in (STARTS, ENDS, LABELS, ("text",))]
    if mending and quote is None:
        quote = item.get(first_key({key: None for key in item if key != first_key(item, LABELS)}, (*MENTIONS, "name")))
    first, last = item.get("token_start"), item.get("token_end")
    if start is None and words and type(first) is int and type(last) is int and 0 <= first <= last < len(words):
        start, end = words[first][0], words[last][1]  # Prodigy's token_end is inclusive.
    alternatives = item.get("alternatives")
    labels = [*(label if isinstance(label, list) else [label]), *(alternatives if type(alternatives) is list else ())]
    return Annotation(start, end, labels, quote, item.get("score"))


def _listed(value: Any) -> Any:
    """A list that was saved as JSON in a string or a cell, or as a list for each of its items' keys."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            value = json.loads(value)
            json.dumps(value, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            return str(value)
    listed = isinstance(value, dict) and first_key(value, STARTS) and all(type(it) is list for it in value.values())
    if listed and len(set(map(len, value.values()))) == 1:
        return [dict(zip(value, parts, strict=True)) for parts in zip(*value.values(), strict=True)]
    return value


def _holds_something(value: Any) -> bool:
    if isinstance(value := _listed(value), dict):
        return any(isinstance(part, list | dict) and part for part in value.values())
    return bool(value.strip() if isinstance(value, str) else isinstance(value, list) and value)
