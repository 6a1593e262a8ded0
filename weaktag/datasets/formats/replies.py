"""The rows of a file that labels another input's records: a language model's replies, or a colleague's answers."""

import ast
import json
import re
import warnings
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from weaktag.datasets.formats.dialects import (
    ENVELOPES,
    ID_FIELDS,
    TEXT_FIELDS,
    WORD_FIELDS,
    at_path,
    id_key,
    key_of,
    keys_named,
    span_keys,
)
from weaktag.datasets.formats.grouping import text_key
from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.formats.labels import Labels, by_type, find_labels, is_quoted, may_name_a_type, unread_answer

_ANSWERS = " ".join(["spans entities ents extractions", *(envelope.reply for envelope in ENVELOPES)])
_OPENING = re.compile(r"""\[\s*[\[\]{(]|\{\s*["'}]""")
_STRING_OR_BRACKET = re.compile(r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|[\[\]{}]""", re.DOTALL)
_DEEPEST = 8
_MOST_BLOCKS = 1000
_LONGEST_LITERAL = 200_000


class Answer(NamedTuple):
    row: dict[str, Any]
    """With its record's text, and its record's id under `id`."""
    labels: Labels | None
    by_id: bool
    """The row had no text of its own."""


def answer_of(row: dict[str, Any], texts: Mapping[str, str | None], file: InputFile, place: str) -> Answer | None:
    """What a row says of one of `texts`. None, and counted, if the request failed: unlike `[]`, that is no vote."""
    key = key_of(row, ID_FIELDS)
    known = (texts.get(id_key(row[key])) if key else None) or ""
    row = {**row, "id": row[key]} if key else row
    own, has_words = row.get(text_key(row, file) or ""), bool(key_of(row, WORD_FIELDS, list))
    labels = find_labels(row, file, place, has_words=has_words)
    if labels is None and key and (spans := _row_as_span(row, own, known)) is not None:
        row, own, labels = {"id": row["id"]}, None, Labels("spans", spans)
    if not (own or has_words or key):
        names = ", ".join(map(shown, list(row)[:12]))
        raise file.error(place, f"it has neither a text nor an id (fields: {names}). Add its record's id or text.")
    if not (own or has_words or known):
        file.count("record", "skipped for having no text, and an id that the input lacks or gives to several texts")
        return None
    if labels is None:
        used, reply = _reply_in(row, own or known)
        if isinstance(reply, str):
            file.count("record", f"skipped for having {reply}")
            return None
        row = {name: value for name, value in row.items() if name not in used}
        labels = Labels("spans", reply) if used else None
        if not used and (other := next((name for name in row if _is_a_reply(row[name], own or known)), None)):
            raise unread_answer(other, file, place)
    by_id = not (own or has_words)
    return Answer({**row, file.text_field or "text": known} if by_id else row, labels, by_id)


def mentions_in(reply: str, text: str) -> list[tuple[str, str]] | None:
    """The string and the type of each entity in a model's reply. None unless it has a list, and only entities in it."""
    spans, mentions = _spans_in(reply, text), []
    for span in spans or ():
        if isinstance(span, dict) and (keys := span_keys(tuple(span))) and keys.quote:
            span = [span[keys.quote], span[keys.labels[0]]]
        if not (isinstance(span, list) and len(span) == 2 and all(isinstance(part, str) for part in span)):
            return None
        mentions.append((span[0], span[1]))
    return mentions if mentions or (spans is not None and "[" in reply) else None


def _row_as_span(row: Mapping[str, Any], own: str | None, known: str) -> list[Any] | None:
    """A row such as `id,entity,type`, or `id,text,label` whose text is only a piece of its record's.

    With blank cells, it says that the record has no entity.
    """
    keys = span_keys(tuple(row))
    if not keys or not (keys.quote or keys.start) or not isinstance(label := row[keys.labels[0]], str):
        return None
    if own and not (label and own in known and own.strip() != known.strip()):
        return None
    span = {name: value for name, value in row.items() if name != "id" and value != ""}
    return [span] if label or keys.quote in span else []


def _reply_in(row: Mapping[str, Any], text: str) -> tuple[Collection[str], list[Any] | str]:
    """The fields that hold the row's reply, if any do, and its spans or else what it has in their place."""
    # The text may be under `content`, and Prodigy's `answer` is no reply.
    fields = {key: value for key, value in row.items() if value not in (text, "", "accept")}
    if path := key_of(fields, _ANSWERS):
        name, value = path.partition(".")[0], at_path(fields, path)
        if (spans := _spans_in(_joined(value) if "*" in path else value, text)) is not None:
            return [name], spans
        if isinstance(value, str) and not _blocks(value):
            return [name], f"no JSON in the field {name!r}, or JSON that is cut off or invalid"
        return [name], f"an error, or no list of entities, in the field {name!r}"
    if nulls := [key for key in keys_named(tuple(fields), _ANSWERS) if key in fields]:
        return nulls, f"null as its {nulls[0]}"
    if fields.get("error") and text in row.values():  # Without a text, it is skipped for having no labels.
        return ["error"], "an error in place of an answer"
    for key in keys_named(tuple(fields), f"{ID_FIELDS} {TEXT_FIELDS}"):
        del fields[key]
    lists = _lists_by_type(fields, text, in_reply=False)
    return lists.keys(), by_type(lists)


def _is_a_reply(value: Any, text: str) -> bool:
    """Whether it is a string with JSON that quotes the text."""
    spans = _spans_in(value, text) if isinstance(value, str) and value != text else None
    return any(is_quoted(part, text) for span in spans or () if isinstance(span, dict) for part in span.values())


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
    if path := key_of(value, _ANSWERS):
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
    fields = {name: value for name, value in fields.items() if in_reply or may_name_a_type(name)}
    capitals = {name: value for name, value in fields.items() if name.isupper()}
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
    blocks, end = [], 0
    while opening := _OPENING.search(reply, end):
        block, end = _parsed(reply, opening.start())
        blocks.append(block)
        if len(blocks) > _MOST_BLOCKS:
            return []
    return [block for block in blocks if block is not None] if blocks and blocks[-1] is not None else []


def _parsed(reply: str, start: int) -> tuple[Any, int]:
    """The JSON at `start`, or the same as Python prints it, and its end. None if it is neither. It is never run."""
    end = None
    try:
        try:
            value, end = _DECODER.raw_decode(reply, start)
        except json.JSONDecodeError:
            end = _closing(reply, start)
            with warnings.catch_warnings(action="ignore"):
                value = _literal(ast.parse(reply[start:end][:_LONGEST_LITERAL], mode="eval").body)
        if "\\" in reply[start:end]:
            json.dumps(value, ensure_ascii=False).encode()  # It may hold half of a character.
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        value = None
    return value, end or len(reply)


def _closing(reply: str, start: int) -> int:
    """The end of the brackets that open at `start`, or of the reply if they never close."""
    depth = 0
    for mark in _STRING_OR_BRACKET.finditer(reply, start):
        depth += (mark[0] in ("[", "{")) - (mark[0] in ("]", "}"))
        if not depth:
            return mark.end()
    return len(reply)


def _literal(node: ast.expr | None) -> Any:
    """As `ast.literal_eval`, which would lose a repeated key."""
    match node:
        case ast.Dict(keys, values):
            return _merged([(str(_literal(key)), _literal(value)) for key, value in zip(keys, values, strict=True)])
        case ast.List(items) | ast.Tuple(items):
            return [_literal(item) for item in items]
        case ast.Name("true" | "false" | "null" as name):
            return json.loads(name)
        case ast.Constant(str() | int() | float() | None as value):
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


_DECODER = json.JSONDecoder(object_pairs_hook=_merged, parse_constant=lambda _: None, strict=False)
