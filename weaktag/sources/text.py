"""The records that sources label, with their words counted from the first record."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

import numpy as np
import pyarrow as pa

from weaktag.datasets.corpus import Record, Span
from weaktag.datasets.words import add_spans


class Text:
    def __init__(self, records: Iterable[Record]) -> None:
        self.records = list(records)
        self.offsets = list(accumulate((len(record.words) for record in self.records), initial=0))

    @property
    def word_count(self) -> int:
        return self.offsets[-1]

    @cached_property
    def words(self) -> pa.LargeStringArray:
        words = [record.text[start:end] for record in self.records for start, end in record.words]
        return pa.array(words, pa.large_string())

    def everywhere(self) -> np.ndarray:
        return np.ones(self.word_count, dtype=bool)

    def gathered(self, spans: Iterable[Iterable[Span]]) -> list[Span]:
        """Each record's spans, which count its words, as spans of the whole text."""
        return [
            span.moved(offset + span.start, offset + span.end)
            for offset, own in zip(self.offsets[:-1], spans, strict=True)
            for span in own
        ]

    def labelled(self, entities: Sequence[Span]) -> Iterator[Record]:
        """The records with these sorted spans in place of their own."""
        starts = [span.start for span in entities]
        for record, offset in zip(self.records, self.offsets, strict=False):
            own = entities[bisect_left(starts, offset) : bisect_left(starts, offset + len(record.words))]
            bare = replace(record, spans=()) if record.spans else record
            yield add_spans(bare, [span.moved(span.start - offset, span.end - offset) for span in own])

    def quoted(self, start: int, end: int) -> str:
        """Those words as their record has them."""
        row = bisect_right(self.offsets, start) - 1
        record, offset = self.records[row], self.offsets[row]
        return record.text[record.words[start - offset][0] : record.words[end - offset - 1][1]]


def in_words(record: Record, spans: Sequence[Span]) -> list[Span]:
    """Spans that count characters, as the words that they touch. One that touches none is left out."""
    if not spans:
        return []
    starts, ends = [start for start, _ in record.words], [end for _, end in record.words]
    moved = (span.moved(bisect_right(ends, span.start), bisect_left(starts, span.end)) for span in spans)
    return [span for span in moved if span.start < span.end]
