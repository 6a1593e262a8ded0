"""A table with a row for each mention, for a spreadsheet. It lacks the whole texts, so it is not read back."""

import csv
import re
import sys
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import IO, Any

from weaktag.datasets.formats.delimited import protect
from weaktag.datasets.formats.dialects import key_of
from weaktag.datasets.record import Record, touched_words

COLUMNS = ("record", "record_id", "file", "start", "end", "label", "text", "score", "id", "id_score", "sentence")

_IDS = "id record_id document_id doc_id custom_id key"
_REACH = 50
"""Of a longer sentence, a row has this many words on each side of the mention."""
_AFTER_SEMICOLON = re.compile(r';(?=[\s"]*[=+\-@])')


def write_mentions(separator: str, records: Iterable[Record], output: IO[str]) -> None:
    if output is not sys.stdout:
        output.write("\ufeff")  # Without it, Excel does not read UTF-8.
    table = csv.writer(output, delimiter=separator, lineterminator="\n")
    table.writerow(COLUMNS)
    for number, record in enumerate(records, 1):
        table.writerows(map(_cell, row) for row in _rows(number, record))


def _rows(number: int, record: Record) -> Iterator[list[Any]]:
    fields, text, bounds = record.fields, record.text, (0, *record.sentence_ends)
    origin = [number, fields.get(key_of(fields, _IDS) or ""), fields.get("file")]
    for span in record.spans:
        first, last = touched_words(record, span.start, span.end)
        sentence = bisect_right(bounds, first)
        first, last = max(bounds[sentence - 1], first - _REACH), max(last, min(bounds[sentence], last + _REACH))
        mention = [span.start, span.end, "|".join(span.labels), text[span.start : span.end], span.score]
        yield [*origin, *mention, span.id, span.id_score, text[record.words[first][0] : record.words[last - 1][1]]]


def _cell(value: Any) -> Any:
    """Text stays text, also where a spreadsheet splits rows at semicolons, as much of Europe's do."""
    if value is None or isinstance(value, int | float):
        return value
    return protect(_AFTER_SEMICOLON.sub(";'", " ".join(str(value).replace("\0", " ").split())))
