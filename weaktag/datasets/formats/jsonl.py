"""JSON Lines, and JSON files that hold a list of the same records."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from weaktag.datasets.formats.input_file import InputFile, shown

Placed = tuple[str, Any]
"""A row's place in its file, such as "line 3", and its value."""

# An object, or one of spaCy's pairs. Python's spelling of them counts too, so that it is refused and not tagged.
_OPENING = re.compile(r"""\s*(\[\s*)?(\{\s*["'][^"']*["']\s*:|[\[(]\s*["'].*["']\s*,\s*\{\s*["']entities["'])""")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_VALUE_START = re.compile(r"\S")
_SPREAD = re.compile(r'\[(?!\s*".*\}\s*\]$)|\{$')
"""How a file starts whose records are not a line each."""


class _RepeatedKey(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Left to itself, `json` would keep the last value of a key and lose the others."""
    found = dict(pairs)
    if len(found) < len(pairs) and (lost := [key for key, value in pairs if value != found[key]]):
        raise _RepeatedKey(lost[0])
    return found


# NaN and Infinity are not JSON, and would spoil the output for other readers. 1e400 is, but no float can hold it.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_constant=lambda _: None,
    parse_float=lambda text: number if math.isfinite(number := float(text)) else text,
)


def looks_like_json(lines: Sequence[str]) -> bool:
    return bool(_OPENING.match("".join(line.strip() for line in lines[:6])[:100_000]))


def read_values(file: InputFile) -> Iterator[Placed]:
    """Each record's place and value."""
    if file.suffix == ".json" or _SPREAD.match(file.first_line()):
        yield from _whole(file)
        return
    for number, line in enumerate(file.lines(), 1):
        if start := _VALUE_START.search(line):
            value, end = _decode(line, start.start(), file, f"line {number}")
            if line[end:].strip():
                raise file.error(f"line {number}", f"{shown(line[end:].strip())} follows the record. Remove it.")
            yield from _records_in(value, f"line {number}", file)


def _whole(file: InputFile) -> Iterator[Placed]:
    text = file.text()
    end = count = 0
    while start := _VALUE_START.search(text, end):
        value, end = _decode(text, start.start(), file, None)
        for row in value if isinstance(value, list) and not is_pair(value) else [value]:
            count += 1
            yield from _records_in(row, f"record {count}", file)


def _records_in(value: Any, place: str, file: InputFile) -> Iterator[Placed]:
    """The value, unless it wraps a list of spaCy's pairs, as in {"classes": [...], "annotations": [...]}."""
    pairs = value.get("annotations") if isinstance(value, dict) and "text" not in value else None
    if not isinstance(pairs, list) or not any(map(is_pair, pairs)):
        yield place, value
        return
    file.count("text", "skipped for having no annotation", pairs.count(None))
    yield from ((f"{place}, pair {number}", pair) for number, pair in enumerate(pairs, 1) if pair is not None)


def is_pair(value: Any) -> bool:
    """One of spaCy's training pairs, `[text, {"entities": [...]}]`."""
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str) and isinstance(value[1], dict)


def decode_cell(cell: str, file: InputFile, place: str) -> Any:
    """The list or object that a string holds as JSON, or else the string."""
    if not cell.lstrip().startswith(("[", "{")):
        return cell
    try:
        json.loads(cell)
    except (ValueError, RecursionError):
        return cell
    return _decode(cell.strip(), 0, file, place)[0]


def _decode(text: str, start: int, file: InputFile, place: str | None) -> tuple[Any, int]:
    """The value at `start`, and its end. `place` is None if `text` is the whole file."""
    try:
        value, end = _DECODER.raw_decode(text, start)
        if _SURROGATE.search(text, start, end):
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        problem = f"not valid JSON at column {error.colno} ({error.msg}). Correct it, or name the format with --format."
        raise file.error(place or f"line {error.lineno}", problem) from None
    except _RepeatedKey as error:
        line = text.count("\n", 0, start) + 1
        problem = f"an object has the key {shown(error.args[0])} twice, with different values. Join or rename them."
        raise file.error(place or f"the JSON that starts on line {line}", problem) from None
    except UnicodeEncodeError as error:
        half = ascii(error.object[error.start])
        raise file.error(place, f"{half} is half of a character, probably a cut emoji. Remove it.") from None
    except (RecursionError, ValueError):
        raise file.error(place, "the JSON is nested too deeply, or holds an endless number. Correct it.") from None
    return value, end
