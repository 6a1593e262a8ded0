"""A span on each row, beside the text that it lies in. The rows with one text are one record."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.formats.offsets import whole_number
from weaktag.datasets.formats.records.objects import text_key_of
from weaktag.datasets.formats.records.shapes import ENDS, LABELS, MENTIONS, STARTS, first_key

Row = tuple[str, dict[str, Any]]


def keys_of(row: Mapping[str, Any], source: InputFile, place: str, text_field: str | None) -> dict[str, str] | None:
    """If the row has them: the keys of a span's parts, and of the `whole` text."""
    if len(row) < 4 or not (start := first_key(row, STARTS)) or not (end := first_key(row, ENDS)):
        return None
    chosen = str(source.options.tag_column).lower()
    label = next((key for key in row if key.lower() == chosen), None) or first_key(row, LABELS)
    whole = text_key_of(row, source, place, text_field)
    if not label or not whole or any(isinstance(row.get(key), list | dict) for key in ("spans", start, label)):
        return None
    first, last = whole_number(row[start]), whole_number(row[end])
    for key, value in row.items():
        if first and row[whole] and isinstance(value, str) and row[whole] == value[first:last]:
            raise source.error(place, f"{whole!r} holds the span, and {key!r} the text. Give --text-column {key}.")
    keys = {"start": start, "end": end, "label": label, "whole": whole}
    quote = first_key({key: value for key, value in row.items() if key not in keys.values()}, MENTIONS)
    return keys | ({"text": quote} if quote else {})


def has_offsets(row: Mapping[str, Any], keys: Mapping[str, str], source: InputFile) -> bool:
    """The start and end may as well be times or dates. Where labels are read, a flawed pair counts, to be refused."""
    edges = [whole_number(row.get(keys[part])) for part in ("start", "end")]
    length = len(str(row.get(keys["whole"])))
    if source.labels:
        return any(edge is not None and edge <= 4 * length for edge in edges)
    return all(edge is not None and edge <= length for edge in edges)


def is_blank(row: Mapping[str, Any], keys: Mapping[str, str]) -> bool:
    return all(row.get(keys[part]) in (None, "") for part in ("start", "end"))


def joined(rows: Sequence[Row], keys: Mapping[str, str], source: InputFile) -> Iterator[Row]:
    """A row for each text, with a list of spans. If the rows turn out not to hold offsets, they stay as they are."""
    fitting = [has_offsets(row, keys, source) for _, row in rows if not is_blank(row, keys)]
    if not (any(fitting) if source.labels else fitting and all(fitting)):
        yield from rows
        return
    source.note("a span on each row")
    texts: dict[str, list[Row]] = {}
    for place, row in rows:
        if not isinstance(row.get(keys["whole"]), str):
            raise source.error(place, f"the field {keys['whole']!r} holds no text. Give each row its text.")
        if source.labels and is_blank(row, keys) and row.get(keys["label"]) not in (None, "", "O"):
            raise source.error(place, f"the label {shown(row[keys['label']])} has no start and end. Add them.")
        texts.setdefault(row[keys["whole"]], []).append((place, row))
    parts = {part: key for part, key in keys.items() if part != "whole"}
    for (place, first), *others in texts.values():
        group = [first, *(row for _, row in others)]
        names = [key for key in first if key not in parts.values()]
        shared = {key: first[key] for key in names if all(row.get(key) == first[key] for row in group)}
        for key in names:
            source.count("record", f"without the field {shown(key)}, which differs between its rows", key not in shared)
        spans = [{part: row.get(key) for part, key in parts.items()} for row in group if not is_blank(row, keys)]
        yield place, shared | {str(source.options.tag_column or "spans") if source.labels else "spans": spans}
