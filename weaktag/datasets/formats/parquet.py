"""Parquet: weaktag's own table, or any table with a text column or with tokens and tags."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import IO, Any

import pyarrow as pa

from weaktag.datasets.corpus import SCHEMA, Corpus, Record, record_of_row
from weaktag.datasets.formats.delimited import unique_names
from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.formats.records import read_rows
from weaktag.datasets.spans import Spans
from weaktag.migrations import CORPUS, upgraded_corpus_row

MAX_ROW_GROUP = 2_000_000_000
"""Bytes that a row group may unpack to."""

_KEY = b"weaktag.version"
_ROWS = 1024
_UNPACKED = "save it as JSON Lines"


def read(file: InputFile) -> Iterator[Record]:
    import pyarrow.parquet as pq  # Here, since it is slow to import and most commands read no Parquet.

    data: Any = pa.BufferReader(file.content()) if file.path is None or file.compressed else file.path
    size = file.path.stat().st_size if file.path else data.size()
    try:
        with pq.ParquetFile(data, page_checksum_verification=True) as table:
            yield from _records(table, size, file)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        problem = f"it is not Parquet, or is damaged ({shown(str(error))}). Write it again, or use --format."
        raise file.error(None, problem) from None


def _records(table: Any, size: int, file: InputFile) -> Iterator[Record]:
    metadata = table.schema_arrow.metadata or {}
    CORPUS.check(int(metadata.get(_KEY, CORPUS.version)), file.name)
    if any(table.metadata.row_group(index).total_byte_size > MAX_ROW_GROUP for index in range(table.num_row_groups)):
        raise file.error(None, f"a row group is larger than {MAX_ROW_GROUP:,} bytes. Write smaller row groups.")
    file.check_expansion(size, rows=table.metadata.num_rows, fix=_UNPACKED)
    # Told by its columns, since other programs drop the metadata when they rewrite a table.
    names = table.schema_arrow.names
    ours = set(SCHEMA.names) - {"uncut"} <= set(names)
    tag_names = _tag_names(metadata.get(b"huggingface", b"{}"), file)
    batches = table.iter_batches(
        64, columns=[name for name in SCHEMA.names if name in names] if ours else None, use_threads=False
    )
    batches = _measured(batches, size, ours, file)
    renamed = batches if ours else (batch.rename_columns(unique_names(names)) for batch in batches)
    rows = (
        (f"row {number}", row)
        for number, row in enumerate(chain.from_iterable(map(pa.RecordBatch.to_pylist, renamed)), 1)
    )
    if ours:
        file.note("weaktag's own table")
        yield from (_stored(row, file, place) for place, row in rows)
    else:
        # Dates, decimals and the like become text, so that the output can be JSON.
        plain = (
            (place, json.loads(json.dumps(row, default=str), parse_constant=lambda _: None)) for place, row in rows
        )
        yield from read_rows(plain, file, tag_names)


def _measured(batches: Iterable[pa.RecordBatch], size: int, ours: bool, file: InputFile) -> Iterator[pa.RecordBatch]:
    """A value that many rows share is stored once, so only reading shows how large the table is."""
    unpacked = 0
    for batch in batches:
        unpacked += (batch["text"] if ours else batch).nbytes
        file.check_expansion(size, size=unpacked, fix=_UNPACKED)
        yield batch


def _tag_names(description: bytes, file: InputFile) -> dict[str, list[str]]:
    """Hugging Face describes a list of class labels as {"feature": {"names": [...]}} or as [{"names": [...]}]."""
    names = {}
    try:
        for column, feature in json.loads(description).get("info", {}).get("features", {}).items():
            item: Any = feature[0] if isinstance(feature, list) else feature.get("feature")
            if isinstance(item, dict) and "names" in item:
                names[column] = list(map(str, item["names"]))
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
        raise file.error(None, "its Hugging Face metadata is damaged. Export the data set again.") from None
    return names


def _stored(row: dict[str, Any], file: InputFile, place: str) -> Record:
    try:
        record = record_of_row(upgraded_corpus_row(row))
        sound = _is_sound(record) and _is_sound(record.without_labels())
    except (TypeError, ValueError, LookupError, AttributeError, RecursionError):
        sound = False
    if not sound:
        raise file.error(place, "its words, sentences and spans do not fit its text. Convert the original again.")
    file.check_length(place, len(record.text))
    return record if file.labels else record.without_labels()


def _is_sound(record: Record) -> bool:
    edges = [0, *(edge for word in record.words for edge in word), len(record.text)]
    first = {start: index for index, (start, _) in enumerate(record.words)}
    last = {end: index + 1 for index, (_, end) in enumerate(record.words)}
    covered = [(first[span.start], last[span.end]) for span in record.spans]
    bounds = [0, *record.sentence_ends]
    inner = set(bounds)
    return (
        isinstance(record.text, str)
        and isinstance(record.fields, dict)
        and edges == sorted(edges)
        and bounds[-1] == len(record.words)
        and all(start < end for start, end in (*record.words, *covered, *pairwise(bounds)))
        and tuple(record.spans) == Spans(record.spans)
        and all(inner.isdisjoint(range(start + 1, end)) for start, end in covered)
        and all(isinstance(label, str) and label for span in record.spans for label in span.labels)
        and all(0 <= index < len(record.words) for index in record.unknown)
    )


def write(records: Iterable[Record], output: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    schema = SCHEMA.with_metadata({_KEY: str(CORPUS.version)})
    remaining = iter(records)
    with pq.ParquetWriter(output, schema, write_page_checksum=True) as writer:
        while block := Corpus.of(islice(remaining, _ROWS), complete=False):
            writer.write_table(block.table)
