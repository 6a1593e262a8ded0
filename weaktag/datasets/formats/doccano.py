"""Write doccano's JSON Lines. Its exports are read as any other records are."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.offsets import to_utf16
from weaktag.datasets.formats.output import json_text, record_for_annotation
from weaktag.datasets.formats.records.objects import UTF16_MARK

_RESERVED = ("label", "filename", "upload_name", "example_uuid")


def rows(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    """doccano loads rows into a DataFrame, where a missing key or a null becomes NaN, which its database refuses.

    So every row has every key. The rows wait on disk until all the keys are known.
    """
    keys: dict[str, str] = {}
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n") as waiting:
        for row in map(_row, records):
            keys |= dict.fromkeys(row, "")
            waiting.write(json_text(row) + "\n")
        waiting.seek(0)
        for line in waiting:
            yield keys | {key: value for key, value in json.loads(line).items() if value is not None}


def _row(record: Record) -> dict[str, Any]:
    given = record_for_annotation(record)
    row = {f"original_{key}" if key in _RESERVED else key: value for key, value in given.items()}
    if not given.get("label"):
        row.pop("original_label", None)
    units = to_utf16(record.text)
    row["label"] = [[units(span.start), units(span.end), label] for span in record.spans for label in span.labels]
    if units(len(record.text)) != len(record.text):
        # doccano keeps extra fields, so its export will still say how to read the offsets.
        row[UTF16_MARK] = True
    return row
