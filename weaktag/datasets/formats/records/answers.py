"""A source's answer for one record, in the shapes that language models and spreadsheets give it."""

import json
import re
from collections.abc import Mapping
from typing import Any

from weaktag.datasets.formats.input_file import InputFile
from weaktag.datasets.formats.records.shapes import LABELS, MENTIONS, SPAN_FIELDS, first_key, is_type_name

_FIELDS = ("spans", "entities", "ents", "answer", "response", "output", "completion")
_FENCED = re.compile(r"```(?:json)?(.*?)```", re.DOTALL | re.IGNORECASE)
_OPENING = re.compile(r'\[\s*[\[\]{]|\{\s*["}]')


def with_spans(row: dict[str, Any], source: InputFile, *, has_text: bool) -> dict[str, Any] | None:
    """The row with its answer as a list under `spans`. None, and counted, if the request failed.

    A row whose labels are in none of these shapes stays as it is.
    """
    key = next((name for name in _FIELDS if name in row), None)
    if key is None:
        if by_type := {name: value for name, value in row.items() if is_type_name(name) and _are_strings(value)}:
            return {**_without(row, *by_type), "spans": _quoted(by_type)}
        return row if has_text else _of_one_span(row)
    value = row[key]
    has_other_labels = any(isinstance(row.get(name), list) for name in SPAN_FIELDS)
    if (key in SPAN_FIELDS and isinstance(value, list)) or (has_other_labels and key != "spans"):
        return row
    if value in ("accept", ""):  # Prodigy's verdict, or a blank cell.
        return row
    if value is None:
        source.count("record", f"skipped for having null as its {key}")
        return None
    if isinstance(value, str) and (value := _parsed(value)) is None:
        if has_other_labels:
            return row
        source.count("record", f"skipped for having no JSON in the field {key!r}")
        return None
    if isinstance(value, dict) and len(value) == 1 and next(iter(value)) in SPAN_FIELDS:
        [value] = value.values()
    if isinstance(value, dict) and all(map(_are_strings, value.values())):
        value = _quoted(value)
    return {**_without(row, key), "spans": value} if isinstance(value, list) else row


def _parsed(answer: str) -> list[Any] | dict[str, Any] | None:
    """The JSON in the answer's first block of code, or among its prose. A model's reasoning is no part of it."""
    answer = answer.rpartition("</think>")[2]
    if "<think>" in answer:  # It was cut off before it answered.
        return None
    if fenced := _FENCED.search(answer):
        answer = fenced[1]
    elif opening := _OPENING.search(answer):  # Up to the last bracket, so that a part never passes for the whole.
        answer = answer[opening.start() : max(answer.rfind("]"), answer.rfind("}")) + 1]
    try:
        value = json.loads(answer)
        json.dumps(value, ensure_ascii=False).encode()  # It may hold half of a character.
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, list | dict) else None


def _of_one_span(row: dict[str, Any]) -> dict[str, Any]:
    """A row such as `id,entity,type`. With both cells blank, it says that the record has no entity."""
    label = first_key(row, LABELS)
    mention = label and first_key(_without(row, label), MENTIONS)
    if not label or not mention or not all(isinstance(row[key], str) for key in (label, mention)):
        return row
    return {"id": row.get("id"), "spans": [_without(row, "id")] if row[label] or row[mention] else []}


def _are_strings(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _quoted(by_type: Mapping[str, list[str]]) -> list[dict[str, str]]:
    return [{"text": text, "label": label} for label, texts in by_type.items() for text in texts]


def _without(row: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in row.items() if key not in keys}
