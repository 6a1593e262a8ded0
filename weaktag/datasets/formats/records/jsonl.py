"""JSON Lines, and JSON files that hold a list of the same records."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.formats.records.rows import Row, is_pair, read_rows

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


def read(source: InputFile) -> Iterator[Record]:
    return read_rows(_values(source), source)


def _values(source: InputFile) -> Iterator[Row]:
    """Each record's place and value."""
    if source.suffix == ".json" or _SPREAD.match(source.first_line()):
        yield from _whole(source)
        return
    for number, line in enumerate(source.lines(), 1):
        if start := _VALUE_START.search(line):
            value, end = decode(line, start.start(), source, number)
            if line[end:].strip():
                raise source.error(f"line {number}", f"{shown(line[end:].strip())} follows the record. Remove it.")
            yield from _records_in(value, f"line {number}", source)


def _whole(source: InputFile) -> Iterator[Row]:
    text = source.text()
    end = count = 0
    while start := _VALUE_START.search(text, end):
        value, end = decode(text, start.start(), source, None)
        for row in value if isinstance(value, list) and not is_pair(value) else [value]:
            count += 1
            yield from _records_in(row, f"record {count}", source)


def _records_in(value: Any, place: str, source: InputFile) -> Iterator[Row]:
    """The value, unless it wraps a list of spaCy's pairs, as in {"classes": [...], "annotations": [...]}."""
    pairs = value.get("annotations") if isinstance(value, dict) and "text" not in value else None
    if not isinstance(pairs, list) or not any(map(is_pair, pairs)):
        yield place, value
        return
    source.count("text", "skipped for having no annotation", pairs.count(None))
    yield from ((f"{place}, pair {number}", pair) for number, pair in enumerate(pairs, 1) if pair is not None)


def decode(text: str, start: int, source: InputFile, line: int | None) -> tuple[Any, int]:
    place = f"line {line}" if line else None
    try:
        value, end = _DECODER.raw_decode(text, start)
        if _SURROGATE.search(text, start, end):
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        problem = f"not valid JSON at column {error.colno} ({error.msg}). Mend it, or name the format with --format."
        raise source.error(f"line {line or error.lineno}", problem) from None
    except _RepeatedKey as error:
        line = line or text.count("\n", 0, start) + 1
        problem = f"an object has the key {shown(error.args[0])} twice, with different values. Join or rename them."
        raise source.error(place or f"the JSON that starts on line {line}", problem) from None
    except UnicodeEncodeError as error:
        half = ascii(error.object[error.start])
        raise source.error(place, f"{half} is half of a character, probably a cut emoji. Remove it.") from None
    except (RecursionError, ValueError):
        raise source.error(place, "the JSON is nested too deeply, or holds an endless number. Mend it.") from None
    return value, end
