"""Corpora in CSV, TSV and Parquet.

A table has a document, a span or a word on each row. weaktag's own Parquet also keeps words and sentences.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import IO, Any

import pyarrow as pa

from weaktag.datasets.corpus import SCHEMA, Corpus, Record, record_of_row
from weaktag.datasets.formats import conll, jsonl, mentions
from weaktag.datasets.formats.delimited import (
    TOP_ROWS,
    Row,
    find_separator,
    find_table,
    plain_name,
    split_rows,
    unique_names,
)
from weaktag.datasets.formats.dialects import (
    ID_FIELDS,
    LABEL_FIELDS,
    TEXT_FIELDS,
    WORD_FIELDS,
    column_index,
    column_name,
    column_of,
    plain_names,
)
from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.formats.records import read_rows
from weaktag.datasets.spans import Spans
from weaktag.migrations import CORPUS, upgraded_corpus_row

MAX_ROW_GROUP = 2_000_000_000
"""Bytes that a row group may unpack to."""

_KEY = b"weaktag.version"
_ROWS = 1024
_UNPACKED = "save it as JSON Lines"


def read_csv(file: InputFile) -> Iterator[Record]:
    separator = find_separator(file.head(), lambda cells: _is_header(cells, file) or conll.is_header(cells, file))
    rows = split_rows(file, separator)
    sample = list(islice(rows, 200))
    if sample and tuple(sample[0][1]) == mentions.COLUMNS and file.options.text_column is None:
        raise file.error(None, "it lists mentions, without their whole texts. Write the records as .jsonl instead.")
    if _has_a_word_on_each_row([cells for _, cells in sample], file):
        return conll.read_rows(_words(chain(sample, rows), file), file)
    header, _, body = find_table(chain(sample, rows), lambda cells: _is_header(cells, file), file)
    top = list(islice(body, TOP_ROWS))
    if not header and not top:
        return iter(())
    names = _names(header, [cells for _, cells in top], file)
    return read_rows(_named(chain(top, body), names, separator, file), file)


def _is_header(cells: Sequence[str], file: InputFile) -> bool:
    names = column_name(file.options.text_column) or f"{TEXT_FIELDS} {WORD_FIELDS}"
    if file.is_source and len(cells) > 1:  # A source's record may give its id in place of its text.
        names += f" {ID_FIELDS}"
    return column_of(cells, names) is not None


def _has_a_word_on_each_row(rows: Sequence[list[str]], file: InputFile) -> bool:
    rows = [[cell.strip(" ") for cell in row] for row in rows if any(map(str.strip, row))]
    has_lists = any(cell.startswith("[") and cell != "[" for row in rows[-1:] for cell in row)
    if file.options.text_column is not None or has_lists:
        return False
    has_header = any(_is_header(row, file) for row in rows[:TOP_ROWS])
    if any(conll.names_words_and_tags(row, file) for row in rows[:TOP_ROWS]):
        return True
    if has_header and sum(any(" " in cell for cell in row) for row in rows) > len(rows) / 2:
        return False
    # Without a column of text, the table can be nothing else.
    found = conll.are_columns(rows, file, delimited=not has_header)
    return file.options.word_column is not None or (found is True if has_header else found is not False)


def _words(rows: Iterable[Row], file: InputFile) -> Iterator[Row]:
    for number, cells in rows:
        if any("\n" in cell.strip() for cell in cells):
            problem = 'a quotation mark opens a cell that swallows the next rows. Write a word that is one as """".'
            raise file.error(f"line {number}", problem)
        yield number, [cell.strip(" ") for cell in cells]


def _names(header: Sequence[str], top: Sequence[list[str]], file: InputFile) -> list[str]:
    """The columns' names. This settles which of them holds the text."""
    chosen = file.options.text_column
    names = list(header) or [f"column_{number}" for number in range(1, max(map(len, top)) + 1)]
    index = column_of(names, TEXT_FIELDS) if chosen is None else column_index(chosen, names, len(names))
    if index is None and header and chosen is None:  # It has a column of words, or of ids.
        return names
    if index is None:
        cause = "no column is named text" if chosen is None else f"--text-column {chosen} names no column"
        listed = ", ".join(map(shown, (header or max(top[:5], key=len))[:12]))
        raise file.error(None, f"{cause} (it starts with {listed}). Give its name or number with --text-column.")
    if not header:
        file.count("first row", "read as data: if it is a header, give --text-column the column's name")
    file.text_field = names[index] = names[index] or "text"
    if [name.lower() for name in names].count(names[index].lower()) > 1:
        raise file.error(None, f"two columns are named {names[index]!r}. Rename one.")
    return names


def _named(rows: Iterable[Row], header: Sequence[str], separator: str, file: InputFile) -> Iterator[jsonl.Placed]:
    """A column of spans, tokens or tags holds JSON. Any other cell stays as it was typed."""
    names = unique_names(header)
    chosen = (plain_name(str(column)) for column in (file.options.word_column, file.options.tag_column))
    listed = {*plain_names(f"{WORD_FIELDS} {LABEL_FIELDS}"), *chosen}
    lists = [name for name in names if plain_name(name) in listed]
    unnamed = [name for name, given in zip(names, header, strict=True) if not given]
    for number, cells in rows:
        place = f"line {number}"
        if len(cells) > len(names):
            problem = f"the row has {len(cells)} cells, not {len(names)}. Put quotes around a text with {separator!r}."
            raise file.error(place, problem)
        row: dict[str, Any] = dict(zip(names, cells + [""] * (len(names) - len(cells)), strict=True))
        for name in unnamed:  # Spreadsheets add columns that have neither a name nor a value.
            if not row[name]:
                del row[name]
        for name in lists:
            if (cell := row.get(name, "").lstrip()).startswith("["):
                row[name] = jsonl.decode_cell(row[name], file, place)
                # In a source's file it may be a reply, which is read or skipped later.
                is_cut = isinstance(row[name], str) and cell.startswith(("[[", "[{", "[("))
                if is_cut and file.labels and not file.is_source:
                    raise file.error(place, f"the column {name!r} is not JSON. Write it with json.dumps.")
        yield place, row


def read_parquet(file: InputFile) -> Iterator[Record]:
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
    covered = [(words.start, words.stop) for words in record.covered_words()]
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


def write_parquet(records: Iterable[Record], output: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    schema = SCHEMA.with_metadata({_KEY: str(CORPUS.version)})
    remaining = iter(records)
    with pq.ParquetWriter(output, schema, write_page_checksum=True) as writer:
        while block := Corpus.of(islice(remaining, _ROWS), complete=False):
            writer.write_table(block.table)
