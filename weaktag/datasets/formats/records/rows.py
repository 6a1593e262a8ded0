"""From the rows of a JSON file or a table to records. Mostly a row is a record, but some files spread one over rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from typing import Any

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats import label_studio
from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.formats.records import span_rows
from weaktag.datasets.formats.records.answers import with_spans
from weaktag.datasets.formats.records.objects import read_object
from weaktag.datasets.formats.records.shapes import TEXT_FIELDS, WORD_FIELDS
from weaktag.datasets.formats.records.spans import NAMED_FIELD, labels_of

Row = tuple[str, Any]
"""A row's place in its file, and its value."""
_MANY_MISSES = 10


def read_rows(
    rows: Iterable[Row],
    source: InputFile,
    tag_names: Mapping[str, Sequence[str]] | None = None,
    text_field: str | None = None,
) -> Iterator[Record]:
    """See `read_object` for `tag_names` and `text_field`."""
    names, texts, found = None, source.options.texts, Counter[bool]()
    for place, row in _joined(_unpaired(rows), source, text_field):
        if isinstance(row, str):
            source.check_length(place, len(row))
            yield source.segment(row)
        elif not isinstance(row, dict):
            raise source.error(place, f'{shown(row)} is not a record. Write an object such as {{"text": "..."}}.')
        elif source.labels and row.get("answer") in ("ignore", "reject"):
            source.count("record", f'skipped for the answer "{row["answer"]}"')
        elif texts is None:
            names = names or list(row)
            yield read_object(row, source, place, tag_names, text_field)
        elif (answer := with_spans(row, source, has_text=(own := _has_text(row, source, text_field)))) is None:
            continue
        elif own or "id" not in row:
            yield read_object(answer, source, place, tag_names, text_field)
        elif (text := texts.get(id_key(row["id"]))) is None:
            what = "skipped for having no text, and an id that the input lacks or gives to several texts"
            source.count("record", what)
        else:
            record = read_object({**answer, "text": text}, source, place, tag_names)  # It refuses other shapes.
            path, given = labels_of(answer, False, source, place)
            found[bool(record.spans)] += bool(given)
            if path is None:  # A failed request, say, which is no vote.
                source.count("record", "skipped for having neither text nor labels")
            else:
                yield record
    if found[False] >= max(_MANY_MISSES, 2 * found[True]):
        raise source.error(
            None,
            f"in {found[False]:,} of its {found.total():,} records with spans, no span fits the text that has that id. "
            "Check that it numbers the records as the input does, and that each span has a text and a label.",
        )
    chosen = source.options.tag_column
    if source.labels and chosen is not None and names and NAMED_FIELD not in source.notes:
        raise source.error(None, f"--tag-column {chosen} names no field. The first record has {', '.join(names[:12])}.")


def id_key(value: Any) -> str:
    """The same for `7`, `"7"` and `7.0`."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _has_text(row: Mapping[str, Any], source: InputFile, text_field: str | None) -> bool:
    if row.get("text"):
        return True
    chosen = (text_field, source.options.text_column, source.options.word_column)
    names = (*TEXT_FIELDS, *WORD_FIELDS, *(str(name).lower() for name in chosen if name))
    return any(key.strip().lower() in names and value not in (None, "") for key, value in row.items())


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


def _joined(rows: Iterator[Row], source: InputFile, text_field: str | None) -> Iterator[Row]:
    """A row for each record. Rows that belong together may lie anywhere, so such a file is held in memory."""
    if source.suffix == ".json":  # It is in memory anyway. A task without annotations may lack the telling fields.
        every = list(rows)
        if any(isinstance(row, dict) and label_studio.is_flat(row) for _, row in every):
            yield from label_studio.flat_rows(_objects(every, source), source, text_field)
            return
        rows = iter(every)
    unfit = None
    for place, row in rows:
        rest = _objects(chain([(place, row)], rows), source)
        if not isinstance(row, dict):
            yield place, row
        elif label_studio.is_task(row):
            yield from label_studio.task_rows(row, source, place)
        elif label_studio.is_flat(row):
            yield from label_studio.flat_rows(rest, source, text_field)
        elif not (keys := span_rows.keys_of(row, source, place, text_field)):
            yield place, row
        elif span_rows.has_offsets(row, keys, source) or (span_rows.is_blank(row, keys) and not unfit):
            if unfit and source.labels:
                raise source.error(unfit, f"its start and end are no offsets, as those of {place} are. Mend the row.")
            yield from span_rows.joined(list(rest), keys, source)
        else:
            unfit = unfit or place
            yield place, row


def _objects(rows: Iterable[Row], source: InputFile) -> Iterator[Row]:
    for place, row in rows:
        if not isinstance(row, dict):
            raise source.error(place, f"{shown(row)} is not a record like those before it. Mend or remove it.")
        source.check_whole()
        yield place, row
