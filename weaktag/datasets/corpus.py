"""The corpus: records of text with words, sentences and known spans, held in an Arrow table."""

import hashlib
import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from weaktag.datasets.record import Record, Splitting
from weaktag.datasets.spans import Misfit, Span, Spans, covered

_BLOCK = 2048
_SPAN = pa.struct(
    [
        ("start", pa.int32()),
        ("end", pa.int32()),
        ("label", pa.string()),
        ("alternatives", pa.list_(pa.string())),
        ("score", pa.float64()),
        ("id", pa.string()),
        ("sources", pa.list_(pa.string())),
        ("id_score", pa.float64()),
    ]
)
_SPLITTING = [(name, pa.list_(pa.int32())) for name in ("word_starts", "word_ends", "sentence_ends")]
SCHEMA = pa.schema(
    [
        ("text", pa.large_string()),
        *_SPLITTING,
        ("spans", pa.list_(_SPAN)),
        ("unknown", pa.list_(pa.int32())),
        ("document", pa.int64()),
        ("fields", pa.large_string()),
        ("uncut", pa.struct(_SPLITTING)),
    ]
)


@dataclass(frozen=True, eq=False)
class Sentences:
    """Words without labels: all that a model sees. Sentence `i` is `words[bounds[i]:bounds[i + 1]]`."""

    words: pa.LargeStringArray
    bounds: np.ndarray

    @classmethod
    def of(cls, sentences: Iterable[Sequence[str]]) -> "Sentences":
        words: list[bytes] = []
        bounds = [0]
        for sentence in sentences:
            words.extend(map(str.encode, sentence))
            bounds.append(len(words))
        # Not pa.array, which imports pandas: that takes longer than an export needs for its first record.
        buffers = map(pa.py_buffer, (np.cumsum([0, *map(len, words)], dtype=np.int64), b"".join(words)))
        return cls(pa.LargeStringArray.from_buffers(len(words), *buffers), np.array(bounds, dtype=np.int64))

    @classmethod
    def of_records(cls, records: Iterable[Record]) -> "Sentences":
        return cls.of(sentence for record in records for sentence in record.sentences())

    @classmethod
    def joined(cls, texts: Sequence["Sentences"]) -> "Sentences":
        lengths = np.concatenate([text.lengths for text in texts])
        return cls(pa.concat_arrays([text.words for text in texts]), np.append(0, np.cumsum(lengths)))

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
    misfits: tuple[Misfit, ...] = ()
    """The gold entities that no tagger can give. See `for_scoring`."""
    outside: tuple[Span, ...] = ()
    """The runs of words that are known to be no entity, counted as in `entities`."""
    soft: tuple[Span, ...] = ()
    """Where sources were combined: every span that may be an entity, with that probability as its score.

    They count words and may overlap. `entities` are the likeliest of them.
    """
    nested: tuple[Span, ...] = ()
    """The sources' spans that lie within one of `entities`, or around one. Only the span head learns them."""

    @classmethod
    def of(cls, records: Iterable[Record], *, complete: bool) -> "Corpus":
        remaining = iter(records)
        blocks = []
        while rows := [_row(record) for record in islice(remaining, _BLOCK)]:
            blocks.append(pa.RecordBatch.from_pylist(rows, SCHEMA))
        return cls(pa.Table.from_batches(blocks, SCHEMA), complete)

    def __len__(self) -> int:
        return self.table.num_rows

    @property
    def span_count(self) -> int:
        return sum(len(chunk.flatten()) for chunk in self.table["spans"].chunks)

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
    def entities(self) -> Spans:
        """Every span, counted in words from the start of the corpus. They may overlap."""
        found: list[Span] = []
        offset = 0
        for record in self.records():
            for span, words in zip(record.spans, record.covered_words(), strict=True):
                found.append(span.moved(offset + words.start, offset + words.stop))
            offset += len(record.words)
        return Spans(found)

    @cached_property
    def gold(self) -> Spans:
        """What a score counts: the entities and the misfits."""
        return Spans((*self.entities, *self.misfits)) if self.misfits else self.entities

    @cached_property
    def known_outside(self) -> np.ndarray:
        """[words]: whether the word is in `outside`."""
        return covered(self.outside, self.sentences.word_count)

    @cached_property
    def known(self) -> np.ndarray:
        """[words]: whether the word is in an entity or in `outside`."""
        return self.known_outside | covered(self.entities, self.sentences.word_count)

    @cached_property
    def types(self) -> tuple[str, ...]:
        return tuple(sorted({label for span in self.gold for label in span.labels}))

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
        labels = sorted((span.start, span.end, span.labels) for span in self.entities)
        labels += [(span.start, span.end, (*span.labels, str(span.whole_words))) for span in self.misfits]
        labels += [(span.start, span.end, (span.label, str(span.score))) for span in (*self.outside, *self.soft)]
        described = json.dumps([self.sentences.digest, labels, self.complete]).encode()
        return hashlib.sha256(described + self.documents.tobytes()).hexdigest()

    def with_entities(
        self, entities: Iterable[Span], *, complete: bool, outside: Iterable[Span] = (), soft: Iterable[Span] = ()
    ) -> "Corpus":
        """The same text with other spans, which count words."""
        entities = Spans(entities)
        table = Corpus.of(attach(self.records(), entities), complete=complete).table
        corpus = Corpus(table, complete, outside=tuple(outside), soft=tuple(soft))
        # Reading these back from the table would take as long again.
        vars(corpus).update(sentences=self.sentences, entities=Spans(span.moved(*span.edges) for span in entities))
        return corpus

    def for_scoring(self) -> "Corpus":
        """The text split as `tag` would split it. The spans that then do not fit become `misfits`."""
        if self.table["uncut"].null_count == len(self):
            return self
        records: list[Record] = []
        misfits: list[Misfit] = []
        offset = 0
        for record in self.records():
            plain, fitting, inner = record.without_labels(), [], set(Spans(record.spans).inner())
            starts, ends = [start for start, _ in plain.words], [end for _, end in plain.words]
            for span in record.spans:
                first, last = bisect_right(ends, span.start), bisect_left(starts, span.end)
                whole = first < last and (starts[first], ends[last - 1]) == (span.start, span.end)
                if whole and last <= plain.sentence_ends[bisect_right(plain.sentence_ends, first)]:
                    fitting.append(span)
                else:
                    edges = offset + first, offset + last
                    misfits.append(Misfit(*edges, span.label, span.alternatives, None, whole, span in inner))
            records.append(replace(plain, spans=tuple(fitting)))
            offset += len(plain.words)
        return replace(Corpus.of(records, complete=self.complete), misfits=tuple(misfits))

    def misfit_warnings(self, name: str) -> list[str]:
        """How many entities no tagger can give, and why. `name` is that of the set: dev or test."""
        causes = {
            "No word boundary can give": [span for span in self.misfits if not span.whole_words],
            "A sentence's end runs through": [span for span in self.misfits if span.whole_words],
        }
        return [
            f"{cause} {len(spans):,} of the {len(self.gold):,} gold entities in the {name} set, as in "
            f"{' '.join(self.sentences.words[spans[0].start : spans[0].end].to_pylist())[:60]!r}. "
            "The tagger cannot find such entities, so they count as missed."
            for cause, spans in causes.items()
            if spans
        ]


def attach(records: Iterable[Record], entities: Iterable[Span]) -> Iterator[Record]:
    """Replace the records' spans by `entities`, which are sorted and count words from the first record."""
    remaining = iter(entities)
    span = next(remaining, None)
    offset = 0
    for record in records:
        spans = []
        while span is not None and span.start < offset + len(record.words):
            start, end = record.words[span.start - offset][0], record.words[span.end - offset - 1][1]
            spans.append(span.moved(start, end))
            span = next(remaining, None)
        offset += len(record.words)
        yield replace(record, spans=tuple(spans), unknown=())


def in_blocks(records: Iterable[Record], sizes: Iterator[int]) -> Iterator[list[Record]]:
    """Runs of records, each with about as many words as the next of `sizes`. A record counts as one word more."""
    block: list[Record] = []
    words, size = 0, next(sizes)
    for record in records:
        block.append(record)
        words += len(record.words) + 1
        if words >= size:
            yield block
            block, words, size = [], 0, next(sizes)
    if block:
        yield block


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`range(start, start + length)` for each pair, joined into one array."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def _row(record: Record) -> dict[str, Any]:
    return {
        "text": record.text,
        **_splitting_row(record.words, record.sentence_ends),
        "spans": [
            (s.start, s.end, s.label, s.alternatives, s.score, s.id, s.sources, s.id_score) for s in record.spans
        ],
        "unknown": record.unknown,
        "document": record.document,
        "fields": json.dumps(dict(record.fields)) if record.fields else None,
        "uncut": record.uncut and _splitting_row(*record.uncut),
    }


def _splitting_row(words: Sequence[tuple[int, int]], sentence_ends: Sequence[int]) -> dict[str, Any]:
    starts, ends = [start for start, _ in words], [end for _, end in words]
    return {"word_starts": starts, "word_ends": ends, "sentence_ends": sentence_ends}


def _splitting_of(row: Mapping[str, Any]) -> Splitting:
    return tuple(zip(row["word_starts"], row["word_ends"], strict=True)), tuple(row["sentence_ends"])


def _span_of(row: Mapping[str, Any]) -> Span:
    return Span(**{**row, "alternatives": tuple(row["alternatives"]), "sources": tuple(row["sources"])})


def record_of_row(row: Mapping[str, Any]) -> Record:
    """The record that a row of `SCHEMA` holds."""
    return Record(
        row["text"],
        *_splitting_of(row),
        spans=tuple(map(_span_of, row["spans"])),
        unknown=tuple(row["unknown"]),
        document=row["document"],
        fields=json.loads(row["fields"]) if row["fields"] else {},
        uncut=_splitting_of(row["uncut"]) if row["uncut"] else None,
    )
