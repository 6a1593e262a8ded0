"""Write Prodigy's tasks. Its exports are read as any other records are."""

from collections.abc import Iterable, Iterator
from typing import Any

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.output import record_for_annotation, span_json
from weaktag.datasets.tags import covered_words

# An earlier session's verdict and hashes would make Prodigy pass over the task.
_STALE = ("tokens", "answer", "_input_hash", "_task_hash")


def tasks(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    """With tokens of our own, since Prodigy refuses a span that does not fit those that it would make."""
    for record in records:
        text = record.text
        tokens = [
            {"text": text[start:end], "start": start, "end": end, "id": index, "ws": text[end : end + 1].isspace()}
            for index, (start, end) in enumerate(record.words)
        ]
        spans = [
            span_json(span, text) | {"token_start": covered[0], "token_end": covered[-1]}
            for span, covered in zip(record.spans, covered_words(record), strict=True)
        ]
        row = {key: value for key, value in record_for_annotation(record).items() if key not in _STALE}
        yield row | {"tokens": tokens, "spans": spans}
