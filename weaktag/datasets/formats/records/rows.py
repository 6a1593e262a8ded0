"""From the rows of a JSON file or a table to records. Mostly a row is a record, but some files spread one over rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from typing import Any

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.offsets import whole_number
from weaktag.datasets.formats.records.objects import read_object, text_key_of
from weaktag.datasets.formats.records.shapes import ENDS, LABELS, MENTIONS, STARTS, first_key
from weaktag.datasets.formats.records.spans import NAMED_FIELD
from weaktag.datasets.formats.source import Source, shown
from weaktag.datasets.formats.tools import label_studio

Row = tuple[str, Any]
"""A row's place in its file, and its value."""


def read_rows(
    rows: Iterable[Row],
    source: Source,
    tag_names: Mapping[str, Sequence[str]] | None = None,
    text_field: str | None = None,
) -> Iterator[Record]:
    """See `read_object` for `tag_names` and `text_field`."""
    names = None
    for place, row in _joined(_unpaired(rows), source, text_field):
        if isinstance(row, str):
            source.check_length(place, len(row))
            yield source.segment(row)
        elif not isinstance(row, dict):
            raise source.error(place, f'{shown(row)} is not a record. Write an object such as {{"text": "..."}}.')
        elif source.labels and row.get("answer") in ("ignore", "reject"):
            source.count("record", f'skipped for the answer "{row["answer"]}"')
        else:
            names = names or list(row)
            yield read_object(row, source, place, tag_names, text_field)
    chosen = source.options.tag_column
    if source.labels and chosen is not None and names and NAMED_FIELD not in source.notes:
        raise source.error(None, f"--tag-column {chosen} names no field. The first record has {', '.join(names[:12])}.")


def unique_names(header: Sequence[str]) -> list[str]:
    """A name for every column: `id,note,note,,text` gives `note_2` and `column_4`."""
    taken = set(header)
    names: dict[str, None] = {}
    for number, name in enumerate(header, 1):
        if not name or name in names:
            numbered = (f"{name or 'column'}_{index}" for index in count(2 if name else number))
            name = next(free for free in numbered if free not in taken)
            taken.add(name)
        names[name] = None
    return list(names)


def _unpaired(rows: Iterable[Row]) -> Iterator[Row]:
    """spaCy's training pairs, `[text, {"entities": [...]}]`, as objects."""
    for place, row in rows:
        yield place, {**row[1], "text": row[0]} if is_pair(row) else row


def is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str) and isinstance(value[1], dict)


def _joined(rows: Iterator[Row], source: Source, text_field: str | None) -> Iterator[Row]:
    """A row for each record. Rows that belong together may lie anywhere, so such a file is held in memory."""
    if source.suffix == ".json":  # It is in memory anyway. A task without annotations may lack the telling fields.
        every = list(rows)
        if any(isinstance(row, dict) and label_studio.is_flat(row) for _, row in every):
            yield from label_studio.flat_rows(_objects(every, source), source, text_field)
            return
        rows = iter(every)
    for place, row in rows:
        rest = chain([(place, row)], rows)
        if not isinstance(row, dict):
            yield place, row
        elif label_studio.is_task(row):
            yield from label_studio.task_rows(row, source, place)
        elif label_studio.is_flat(row):
            yield from label_studio.flat_rows(_objects(rest, source), source, text_field)
        elif _span_keys(row, source, place, text_field):
            yield from _span_rows(list(_objects(rest, source)), source, text_field)
        else:
            yield place, row


def _objects(rows: Iterable[Row], source: Source) -> Iterator[Row]:
    for place, row in rows:
        if not isinstance(row, dict):
            raise source.error(place, f"{shown(row)} is not a record like those before it. Mend or remove it.")
        source.check_whole()
        yield place, row


def _span_keys(row: Mapping[str, Any], source: Source, place: str, text_field: str | None) -> dict[str, str] | None:
    """If the row is a text with one span or a blank one: the keys of the span's parts, and of the `whole` text."""
    if len(row) < 4 or not (start := first_key(row, STARTS)) or not (end := first_key(row, ENDS)):
        return None
    chosen = str(source.options.tag_column).lower()
    label = next((key for key in row if key.lower() == chosen), None) or first_key(row, LABELS)
    whole = text_key_of(row, source, place, text_field)
    if not label or not whole or any(isinstance(row.get(key), list | dict) for key in ("spans", start, label)):
        return None
    keys = {"start": start, "end": end, "label": label, "whole": whole}
    first, last = whole_number(row[start]), whole_number(row[end])
    for key, value in row.items():
        if first and isinstance(value, str) and value != row[whole] == value[first:last]:
            raise source.error(place, f"{whole!r} holds the span, and {key!r} the text. Give --text-column {key}.")
    # The start and end may as well be times or dates. Offsets that are a little too high are refused later.
    most = len(row[whole]) * (4 if source.labels else 1)
    if not _is_blank(row, keys) and (first is None or last is None or last > most):
        return None
    quote = first_key({key: value for key, value in row.items() if key not in keys.values()}, MENTIONS)
    return keys | ({"text": quote} if quote else {})


def _is_blank(row: Mapping[str, Any], keys: Mapping[str, str]) -> bool:
    return all(row.get(keys[part]) in (None, "") for part in ("start", "end"))


def _span_rows(rows: Sequence[Row], source: Source, text_field: str | None) -> Iterator[Row]:
    keys = _span_keys(rows[0][1], source, rows[0][0], text_field) or {}
    spanned = [(place, row) for place, row in rows if not _is_blank(row, keys)]
    fitting = [bool(_span_keys(row, source, place, text_field)) for place, row in spanned]
    if not (any(fitting) if source.labels else fitting and all(fitting)):
        yield from rows
        return
    source.note("a span on each row")
    texts: dict[str, list[Row]] = {}
    for place, row in rows:
        if not isinstance(row.get(keys["whole"]), str):
            raise source.error(place, f"the field {keys['whole']!r} holds no text. Give each row its text.")
        if source.labels and _is_blank(row, keys) and row.get(keys["label"]) not in (None, "", "O"):
            raise source.error(place, f"the label {shown(row[keys['label']])} has no start and end. Add them.")
        texts.setdefault(row[keys["whole"]], []).append((place, row))
    parts = {part: key for part, key in keys.items() if part != "whole"}
    for (place, first), *others in texts.values():
        group = [first, *(row for _, row in others)]
        names = [key for key in first if key not in parts.values()]
        shared = {key: first[key] for key in names if all(row.get(key) == first[key] for row in group)}
        for key in names:
            source.count("record", f"without the field {shown(key)}, which differs between its rows", key not in shared)
        spans = [{part: row.get(key) for part, key in parts.items()} for row in group if not _is_blank(row, keys)]
        yield place, shared | {str(source.options.tag_column or "spans") if source.labels else "spans": spans}
