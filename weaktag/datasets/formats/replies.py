"""The rows of a file that labels another input's records: a language model's replies, or a colleague's answers."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from weaktag.datasets.formats.dialects import ENVELOPES, ID_FIELDS, TEXT_FIELDS, at_path, key_of, keys_named, span_keys
from weaktag.datasets.formats.input_file import InputFile
from weaktag.datasets.formats.labels import by_type, is_quoted, may_name_a_type

_SPAN_LISTS = "spans entities ents extractions"
_REPLIES = " ".join(envelope.reply for envelope in ENVELOPES)
_OPENING = re.compile(r"""\[\s*[\[\]{(]|\{\s*["'}]""")
_STRING_OR_BRACKET = re.compile(r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|[\[\]{}]""", re.DOTALL)
_DEEPEST = 8
_LONGEST_LITERAL = 200_000


def with_reply_read(row: Mapping[str, Any], text: str, file: InputFile) -> dict[str, Any] | None:
    """The row with the spans of its reply under `spans`, or as it is if it has no reply.

    None, and counted, if the request failed: that is no vote, while an empty list is one.
    """
    # A text may be under `content`, and Prodigy's `answer` is no reply.
    fields = {key: value for key, value in row.items() if value not in (text, "", "accept")}
    keys = [key for key in keys_named(tuple(fields), _SPAN_LISTS) if key in fields]
    path = next(iter(keys), None) or key_of(fields, _REPLIES)
    if path is None:
        if failed := next((key for key in keys_named(tuple(fields), _REPLIES) if fields.get(key, 0) is None), None):
            file.count("record", f"skipped for having null as its {failed}")
            return None
        others = {
            key: value
            for key, value in fields.items()
            if key not in keys_named(tuple(row), f"{ID_FIELDS} {TEXT_FIELDS}")
        }
        if lists := _lists_by_type(others, text, in_reply=False):
            return {key: value for key, value in row.items() if key not in lists} | {"spans": by_type(lists)}
        return dict(row)
    name, value = path.partition(".")[0], at_path(fields, path)
    if (spans := _spans_in(_joined(value) if "*" in path else value, text)) is None:
        if value is None:
            file.count("record", f"skipped for having null as its {name}")
        elif isinstance(value, str) and not _blocks(value):
            file.count(
                "record", f"skipped for having no JSON in the field {name!r}, or JSON that is cut off or invalid"
            )
        else:
            file.count("record", f"skipped for having an error, or no list of entities, in the field {name!r}")
        return None
    return {key: value for key, value in row.items() if key != name} | {"spans": spans}


def _spans_in(value: Any, text: str, depth: int = 0) -> list[Any] | None:
    """The spans in a reply, in whatever envelopes. None if it holds no answer."""
    if depth > _DEEPEST:
        return None
    if isinstance(value, list):
        return value
    if isinstance(value, str):
        value = _blocks(value)
        if value and all(isinstance(block, dict) and _is_one_span(block) for block in value):
            return value
        value = tuple(value)
    if isinstance(value, tuple):  # A model may echo the prompt's example first, or correct itself.
        answers = [spans for block in value if (spans := _spans_in(block, text, depth + 1)) is not None]
        filled = [spans for spans in answers if any(isinstance(span, list | dict) for span in spans)]
        return (filled or answers)[-1] if answers else None
    if not isinstance(value, dict) or value.get("error"):
        return None
    if _is_one_span(value):
        return [value]
    if path := key_of(value, f"{_SPAN_LISTS} {_REPLIES}"):
        inner = at_path(value, path)
        return _spans_in(_joined(inner) if "*" in path else inner, text, depth + 1)
    lists = _lists_by_type(value, text, in_reply=True)
    return by_type(lists) if lists or not value else None


def _joined(parts: list[Any]) -> tuple[Any, ...]:
    """The parts that a `*` led to. An API may cut one text into several."""
    flat = [item for part in parts for item in (part if isinstance(part, list) else [part])]
    return ("".join(flat),) if all(isinstance(item, str) for item in flat) else tuple(flat)


def _is_one_span(value: Mapping[str, Any]) -> bool:
    keys = span_keys(tuple(value))
    return bool(
        keys and isinstance(value[keys.labels[0]], str) and (keys.start or isinstance(value.get(keys.quote or ""), str))
    )


def _lists_by_type(fields: Mapping[str, Any], text: str, *, in_reply: bool) -> dict[str, list[Any]]:
    """The fields that name a type, as in `{"PER": ["Ann"], "LOC": "Oslo", "ORG": null}`, each with a list.

    Beside a record's other fields, a name that is not in capitals counts only if its list quotes the text or is empty.
    """
    fields = {name: value for name, value in fields.items() if may_name_a_type(name) or name.isupper()}
    capitals = {name: value for name, value in fields.items() if name.isupper() and name != "TOKENS"}
    lists = {
        name: value
        for name, value in fields.items()
        if isinstance(value, list)
        and (in_reply or name in capitals or any(is_quoted(item, text) for item in value) or not (value or capitals))
    }
    if not in_reply and capitals:
        fields = capitals
    quoted = {name: [value] for name, value in fields.items() if is_quoted(value, text)}
    if not lists and not (quoted and (in_reply or capitals)):
        return {name: [] for name in capitals} if not any(fields.values()) else {}
    others = {name: [value] if value else [] for name, value in capitals.items() if isinstance(value, str | None)}
    return others | quoted | lists


def _blocks(reply: str) -> list[Any]:
    """The JSON among a reply's prose and blocks of code. Nothing if the last is cut off or invalid.

    A part must never pass for the whole, and a model's reasoning is no part of its answer.
    """
    reply = reply.rpartition("</think>")[2]
    if "<think>" in reply:
        return []
    blocks = [None if source is None else _parsed(source) for source in _bracketed(reply)]
    return [block for block in blocks if block is not None] if blocks and blocks[-1] is not None else []


def _bracketed(reply: str) -> Iterator[str | None]:
    """Each outermost list or object, and None for one that is never closed."""
    end = 0
    while opening := _OPENING.search(reply, end):
        depth = 0
        for mark in _STRING_OR_BRACKET.finditer(reply, opening.start()):
            depth += (mark[0] in ("[", "{")) - (mark[0] in ("]", "}"))
            if not depth:
                end = mark.end()
                break
        if depth:
            yield None
            return
        yield reply[opening.start() : end]


def _parsed(source: str) -> Any:
    """JSON, or the same as Python prints it. It is only parsed, never run."""
    try:
        try:
            value = json.loads(source, object_pairs_hook=_merged, parse_constant=lambda _: None, strict=False)
        except json.JSONDecodeError:
            with warnings.catch_warnings(action="ignore"):
                value = _literal(ast.parse(source[:_LONGEST_LITERAL], mode="eval").body)
        json.dumps(value, ensure_ascii=False).encode()  # It may hold half of a character.
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
    return value


def _literal(node: ast.expr | None) -> Any:
    """As `ast.literal_eval`, which would lose a repeated key."""
    match node:
        case ast.Dict(keys, values):
            return _merged([(str(_literal(key)), _literal(value)) for key, value in zip(keys, values, strict=True)])
        case ast.List(items) | ast.Tuple(items):
            return [_literal(item) for item in items]
        case ast.Name("true" | "false" | "null" as name):
            return json.loads(name)
        case ast.Constant(value):
            return value
    raise ValueError("not a literal")


def _merged(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An object in which a repeated key has all of its values, as a list."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key not in found or found[key] is None:
            found[key] = value
        elif value not in (None, found[key]):
            found[key] = found[key] if isinstance(found[key], list) else [found[key]]
            found[key] += value if isinstance(value, list) else [value]
    return found
