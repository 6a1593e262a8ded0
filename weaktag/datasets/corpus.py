"""The corpus: records of text with words, sentences and known spans, held in an Arrow table."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

_BLOCK = 2048
_SPAN = pa.struct(
    [
        ("start", pa.int32()),
        ("end", pa.int32()),
        ("label", pa.string()),
        ("alternatives", pa.list_(pa.string())),
        ("score", pa.float64()),
    ]
)
SCHEMA = pa.schema(
    [
        ("text", pa.large_string()),
        ("word_starts", pa.list_(pa.int32())),
        ("word_ends", pa.list_(pa.int32())),
        ("sentence_ends", pa.list_(pa.int32())),
        ("spans", pa.list_(_SPAN)),
        ("unknown", pa.list_(pa.int32())),
        ("document", pa.int64()),
        ("fields", pa.large_string()),
    ]
)


@dataclass(frozen=True, slots=True)
class Span:
    """An entity from `start` up to `end`: code points in a record, word positions in `Corpus.entities`."""

    start: int
    end: int
    label: str
    alternatives: tuple[str, ...] = ()
    """Other types that the span may have, as for an ambiguous dictionary term."""
    score: float | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.label, *self.alternatives)


@dataclass(frozen=True, slots=True)
class Record:
    """One unit of an input file: a line of text, a JSON object, or a sentence of a column file.

    Spans are sorted, do not overlap, start and end at the edges of words, and stay within a sentence.
    """

    text: str
    words: Sequence[tuple[int, int]]
    """Each word's start and end in `text`."""
    sentence_ends: Sequence[int]
    """For each sentence, the number of words up to its end. No sentence is empty."""
    spans: Sequence[Span] = ()
    unknown: Sequence[int] = ()
    """The words that the file itself marks as not annotated."""
    document: int | None = None
    """Shared by the records of one document. A record without it is a document of its own."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """The input's other fields, kept for the output."""


@dataclass(frozen=True, eq=False)
class Sentences:
    """Words without labels: all that a model sees. Sentence `i` is `words[bounds[i]:bounds[i + 1]]`."""

    words: pa.LargeStringArray
    bounds: np.ndarray

    @classmethod
    def of(cls, sentences: Iterable[Sequence[str]]) -> "Sentences":
        words: list[str] = []
        bounds = [0]
        for sentence in sentences:
            words.extend(sentence)
            bounds.append(len(words))
        return cls(pa.array(words, pa.large_string()), np.array(bounds, dtype=np.int64))

    @classmethod
    def of_records(cls, records: Iterable[Record]) -> "Sentences":
        return cls.of(
            [record.text[start:end] for start, end in record.words[first:last]]
            for record in records
            for first, last in zip((0, *record.sentence_ends), record.sentence_ends, strict=False)
        )

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, index: int) -> list[str]:
        return self.words[self.bounds[index] : self.bounds[index + 1]].to_pylist()

    @property
    def word_count(self) -> int:
        return int(self.bounds[-1])

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.bounds)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(self.bounds.tobytes())
        for start in range(0, self.word_count, 65536):
            digest.update(json.dumps(self.words[start : start + 65536].to_pylist()).encode())
        return digest.hexdigest()

    def positions(self, indices: np.ndarray) -> np.ndarray:
        """The word positions of the given sentences, in that order."""
        return ranges(self.bounds[indices], self.lengths[indices])

    def select(self, indices: np.ndarray) -> "Sentences":
        return Sentences(self.words.take(self.positions(indices)), np.append(0, np.cumsum(self.lengths[indices])))


@dataclass(frozen=True, eq=False)
class Corpus:
    """Records in an Arrow table. Unless `complete`, a word outside every span is unknown, not O."""

    table: pa.Table
    complete: bool

    @classmethod
    def of(cls, records: Iterable[Record], *, complete: bool) -> "Corpus":
        remaining = iter(records)
        blocks = []
        while rows := [_row(record) for record in islice(remaining, _BLOCK)]:
            blocks.append(pa.RecordBatch.from_pylist(rows, SCHEMA))
        return cls(pa.Table.from_batches(blocks, SCHEMA), complete)

    def __len__(self) -> int:
        return self.table.num_rows

    def records(self) -> Iterator[Record]:
        for block in self.table.to_batches(_BLOCK):
            yield from map(record_of_row, block.to_pylist())

    def slice(self, start: int, end: int | None = None) -> "Corpus":
        """The records from `start` up to `end`."""
        return Corpus(self.table[start:end], self.complete)

    @cached_property
    def sentences(self) -> Sentences:
        return Sentences.of_records(self.records())

    @cached_property
    def entities(self) -> tuple[Span, ...]:
        """Every span, in order, counted in words from the start of the corpus."""
        found: list[Span] = []
        offset = 0
        for record in self.records():
            if record.spans:
                first = {start: offset + i for i, (start, _) in enumerate(record.words)}
                last = {end: offset + i + 1 for i, (_, end) in enumerate(record.words)}
                found.extend(replace(span, start=first[span.start], end=last[span.end]) for span in record.spans)
            offset += len(record.words)
        return tuple(found)

    @cached_property
    def types(self) -> tuple[str, ...]:
        return tuple(sorted({label for span in self.entities for label in span.labels}))

    @cached_property
    def documents(self) -> np.ndarray:
        """For each sentence, the number of its document, counted from 0."""
        numbers: dict[tuple[bool, int], int] = {}
        counts = [len(ends) for ends in self.table["sentence_ends"]]
        rows = [
            numbers.setdefault((True, row) if document is None else (False, document), len(numbers)) if count else 0
            for row, (document, count) in enumerate(zip(self.table["document"].to_pylist(), counts, strict=True))
        ]
        return np.repeat(np.array(rows, dtype=np.int64), counts)

    @cached_property
    def digest(self) -> str:
        """Identifies the words, sentences, documents and labels, whatever file they came from."""
        labels = [(span.start, span.end, span.labels) for span in self.entities]
        described = json.dumps([self.sentences.digest, labels, self.complete]).encode()
        return hashlib.sha256(described + self.documents.tobytes()).hexdigest()

    def with_entities(self, entities: Iterable[Span], *, complete: bool) -> "Corpus":
        """The same text with other spans, given as in `entities`."""
        return Corpus.of(attach(self.records(), entities), complete=complete)


def attach(records: Iterable[Record], entities: Iterable[Span]) -> Iterator[Record]:
    """Replace the records' spans by `entities`, which are sorted and count words from the first record."""
    remaining = iter(entities)
    span = next(remaining, None)
    offset = 0
    for record in records:
        spans = []
        while span is not None and span.start < offset + len(record.words):
            start, end = record.words[span.start - offset][0], record.words[span.end - offset - 1][1]
            spans.append(Span(start, end, span.label, span.alternatives, span.score))
            span = next(remaining, None)
        offset += len(record.words)
        yield replace(record, spans=tuple(spans), unknown=())


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`range(start, start + length)` for each pair, joined into one array."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def _row(record: Record) -> dict[str, Any]:
    return {
        "text": record.text,
        "word_starts": [start for start, _ in record.words],
        "word_ends": [end for _, end in record.words],
        "sentence_ends": record.sentence_ends,
        "spans": [(span.start, span.end, span.label, span.alternatives, span.score) for span in record.spans],
        "unknown": record.unknown,
        "document": record.document,
        "fields": json.dumps(dict(record.fields)) if record.fields else None,
    }


def record_of_row(row: Mapping[str, Any]) -> Record:
    """The record that a row of `SCHEMA` holds."""
    return Record(
        text=row["text"],
        words=tuple(zip(row["word_starts"], row["word_ends"], strict=True)),
        sentence_ends=tuple(row["sentence_ends"]),
        spans=tuple(Span(**{**span, "alternatives": tuple(span["alternatives"])}) for span in row["spans"]),
        unknown=tuple(row["unknown"]),
        document=row["document"],
        fields=json.loads(row["fields"]) if row["fields"] else {},
    )
