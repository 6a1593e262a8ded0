"""Write doccano's JSON Lines. Its exports are read as any other records are."""

from collections.abc import Iterable
from typing import IO

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.jsonl import json_line
from weaktag.datasets.formats.objects import UTF16_MARK, record_for_annotation
from weaktag.datasets.formats.offsets import to_utf16


def write(records: Iterable[Record], output: IO[str]) -> None:
    for record in records:
        row = record_for_annotation(record)
        units = to_utf16(record.text)
        if not (isinstance(row.get("label"), list) or row.get("label") is None):
            row["original_label"] = row["label"]
        row["label"] = [[units(span.start), units(span.end), label] for span in record.spans for label in span.labels]
        if units(len(record.text)) != len(record.text):
            # doccano keeps extra fields, so its export will still say how to read the offsets.
            row[UTF16_MARK] = True
        output.write(json_line(row))
