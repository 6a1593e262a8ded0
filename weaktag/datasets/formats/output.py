"""A record as the JSON that weaktag writes."""

import json
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import IO, Any

from weaktag.datasets.corpus import Record, Span
from weaktag.datasets.formats.records.shapes import SPAN_FIELDS, TAG_FIELDS, label_paths
from weaktag.datasets.words import segment


def record_json(record: Record) -> dict[str, Any]:
    """The output record: the input's fields, the text, and spans with offsets in code points."""
    row = {**record.fields, "text": record.text, "spans": [span_json(span, record.text) for span in record.spans]}
    if record.unknown:
        runs = [[index for _, index in run] for _, run in groupby(enumerate(record.unknown), lambda p: p[1] - p[0])]
        row["unknown"] = [[record.words[run[0]][0], record.words[run[-1]][1]] for run in runs]
    if record.document is not None:
        row.setdefault("document", record.document)
    if record.presplit and len(record.sentence_ends) == 1 and "tokens" not in row:
        # Words that came already split are listed if reading the text again would split it otherwise.
        words = [record.text[start:end] for start, end in record.words]
        if " ".join(words) == record.text:
            again = segment(record.text, record.spans)
            if (again.words, again.sentence_ends) != (tuple(record.words), tuple(record.sentence_ends)):
                row["tokens"] = words
    return row


def record_for_annotation(record: Record) -> dict[str, Any]:
    """The text and its fields, without the labels, old or new, that an annotator's work will replace."""
    row = record_json(replace(record, unknown=()))
    stale = [name for name in (*SPAN_FIELDS, *TAG_FIELDS) if any(label_paths(name, row.get(name), record.text))]
    return {name: value for name, value in row.items() if name not in ("spans", *stale)}


def span_json(span: Span, text: str) -> dict[str, Any]:
    row: dict[str, Any] = {"start": span.start, "end": span.end, "label": span.label}
    row["text"] = text[span.start : span.end]
    if span.alternatives:
        row["alternatives"] = list(span.alternatives)
    if span.score is not None:
        row["score"] = float(span.score)
    if span.id is not None:
        row["id"] = span.id
    if span.sources:
        row["sources"] = list(span.sources)
    return row


def write_lines(rows: Iterable[Any], output: IO[str]) -> None:
    for row in rows:
        output.write(json_text(row) + "\n")


def write_list(rows: Iterable[Any], output: IO[str]) -> None:
    output.write("[\n")
    for index, row in enumerate(rows):
        output.write(",\n" * bool(index) + json_text(row))
    output.write("\n]\n")


def json_text(value: Any, indent: int | None = None) -> str:
    """Valid JSON, which has no NaN or Infinity: they become null."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, indent=indent)
    except ValueError:
        text = json.dumps(
            json.loads(json.dumps(value), parse_constant=lambda _: None), ensure_ascii=False, indent=indent
        )
    # JSON allows these three raw, but many readers take them for line ends.
    return text.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
