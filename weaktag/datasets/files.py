"""Read and write corpora in any format."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from weaktag.datasets import benchmarks
from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.formats import columns, jsonl, plain
from weaktag.datasets.formats.layout import looks_like_columns
from weaktag.datasets.formats.objects import record_json
from weaktag.datasets.formats.source import ReadOptions, Source
from weaktag.datasets.tags import mark_partial
from weaktag.errors import WeaktagError

__all__ = ["ReadOptions", "read_corpus", "read_records", "record_json", "write_records"]
_DEFAULTS = ReadOptions()


def read_records(source: str | Path, options: ReadOptions = _DEFAULTS, *, labels: bool = True) -> Iterator[Record]:
    if found := benchmarks.find(source):
        for record in found[0].records(found[1]):
            yield record if labels else replace(record, spans=())
        return
    with Source(None if str(source) == "-" else Path(source), options, labels) as opened:
        if opened.suffix in (".jsonl", ".json"):
            records = jsonl.read(opened)
        elif opened.suffix == ".conll" or looks_like_columns([columns.split_cells(line) for line in opened.head()]):
            records = columns.read(opened)
        else:
            records = plain.read(opened)
        yield from map(mark_partial, records) if options.partial and labels else records


def read_corpus(source: str | Path, options: ReadOptions = _DEFAULTS, *, complete: bool, labels: bool = True) -> Corpus:
    corpus = Corpus.of(read_records(source, options, labels=labels), complete=complete)
    if not corpus.sentences.word_count:
        raise WeaktagError(f"{source} holds no text.")
    return Corpus(corpus.table, complete and labels and not any(corpus.table["unknown"].to_pylist()))


def write_records(records: Iterable[Record], destination: str | Path | None, format: str | None = None) -> None:
    if destination is None:
        jsonl.write(records, sys.stdout)
        return
    with Path(destination).open("w", encoding="utf-8") as output:
        (columns if str(destination).endswith(".conll") else jsonl).write(records, output)
