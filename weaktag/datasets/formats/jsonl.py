"""JSON Lines, and JSON files that hold a list of the same records."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.label_studio import is_task, read_task
from weaktag.datasets.formats.objects import read_object, record_json
from weaktag.datasets.formats.source import Source, shown
from weaktag.datasets.words import segment

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_VALUE_START = re.compile(r"[^\s\ufeff]")
_SPREAD = re.compile(r"\[|\{$")
"""How a file starts whose records are not a line each."""
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)
"""NaN becomes null, since it is not JSON and would spoil the output for other readers."""


def read(source: Source) -> Iterator[Record]:
    for place, row in _values(source):
        if isinstance(row, str):
            source.check_length(place, len(row))
            yield segment(row)
        elif not isinstance(row, dict):
            raise source.error(place, f'{shown(row)} is not a record. Write an object such as {{"text": "..."}}.')
        elif is_task(row):
            if record := read_task(row, source, place):
                yield record
        elif source.labels and row.get("answer") in ("ignore", "reject"):
            source.count("record", f'skipped for the answer "{row["answer"]}"')
        else:
            yield read_object(row, source, place)


def _values(source: Source) -> Iterator[tuple[str, Any]]:
    """Each record's place and value."""
    if source.suffix == ".json" or _SPREAD.match(source.first_line()):
        yield from _whole(source)
        return
    for number, line in enumerate(source.lines(), 1):
        if start := _VALUE_START.search(line):
            value, end = decode(line, start.start(), source, number)
            if line[end:].strip():
                raise source.error(f"line {number}", f"{shown(line[end:].strip())} follows the record. Remove it.")
            yield f"line {number}", value


def _whole(source: Source) -> Iterator[tuple[str, Any]]:
    text = source.text()
    end = count = 0
    while start := _VALUE_START.search(text, end):
        value, end = decode(text, start.start(), source, None)
        for row in value if isinstance(value, list) else [value]:
            count += 1
            yield f"record {count}", row


def decode(text: str, start: int, source: Source, line: int | None) -> tuple[Any, int]:
    place = f"line {line}" if line else None
    try:
        value, end = _DECODER.raw_decode(text, start)
        if _SURROGATE.search(text, start, end):
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        problem = f"not valid JSON at column {error.colno} ({error.msg}). Mend it, or name the format with --format."
        raise source.error(f"line {line or error.lineno}", problem) from None
    except UnicodeEncodeError as error:
        half = ascii(error.object[error.start])
        raise source.error(place, f"{half} is half of a character, probably a cut emoji. Remove it.") from None
    except (RecursionError, ValueError):
        raise source.error(place, "the JSON is nested too deeply, or holds an endless number. Mend it.") from None
    return value, end


def write(records: Iterable[Record], output: IO[str]) -> None:
    for record in records:
        output.write(json_line(record_json(record)))


def write_list(rows: Iterable[Any], output: IO[str]) -> None:
    output.write("[\n")
    for index, row in enumerate(rows):
        output.write(",\n" * bool(index) + json_line(row)[:-1])
    output.write("\n]\n")


def json_line(row: Any) -> str:
    line = json.dumps(row, ensure_ascii=False)
    # JSON allows these three raw, but many readers take them for line ends.
    return line.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029") + "\n"
