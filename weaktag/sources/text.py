"""The text that sources label, and their spans counted in its words.

A record's spans count characters. To be combined, spans count words from the start of the whole text.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from operator import itemgetter

import numpy as np
import pyarrow as pa

from weaktag.datasets.corpus import Record
from weaktag.datasets.spans import NOT_AN_ENTITY, Span, Spans
from weaktag.datasets.words import add_spans
from weaktag.sources.source import LABELS

_START, _END = itemgetter(0), itemgetter(1)


@dataclass(frozen=True, eq=False)
class Labelling:
    """What one source says about a whole text. Spans count words, and may overlap or cross the end of a sentence."""

    name: str
    spans: Sequence[Span]
    seen: np.ndarray
    """[words]: whether the source looked at the word. Where it did not, its silence says nothing."""
    kind: str = LABELS
    trusted: bool = False
    """Its spans are taken as right, and the spans of others that touch them as wrong."""

    @cached_property
    def entities(self) -> list[Span]:
        return [span for span in self.spans if span.label != NOT_AN_ENTITY]

    @cached_property
    def non_entities(self) -> list[Span]:
        return [span for span in self.spans if span.label == NOT_AN_ENTITY]


class Text:
    """Records in memory, with their words counted from the first record."""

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
        """`Labelling.seen` of a source that looked at every word."""
        return np.ones(self.word_count, dtype=bool)

    def own_spans(self) -> Spans:
        """The spans that the records came with. Of overlapping ones only the first, or they would compete."""
        by_edges: dict[tuple[int, int], Span] = {}
        for record, offset in zip(self.records, self.offsets, strict=False):
            for span in in_words(record, record.spans):
                edges = offset + span.start, offset + span.end
                by_edges.setdefault(edges, span.moved(*edges))
        return Spans(by_edges.values()).flat()

    def labelled(self, entities: Sequence[Span]) -> Iterator[Record]:
        """The records with these sorted spans. Those of a record's own spans that are not among them stay."""
        starts = [span.start for span in entities]
        for record, offset in zip(self.records, self.offsets, strict=False):
            inside = entities[bisect_left(starts, offset) : bisect_left(starts, offset + len(record.words))]
            spans = [span.moved(span.start - offset, span.end - offset) for span in inside]
            if record.spans:
                known = {(span.edges, label) for span in spans for label in span.labels}
                nested = [span for span in in_words(record, record.spans) if (span.edges, span.label) not in known]
                record, spans = replace(record, spans=()), list(Spans([*spans, *nested]))
            yield add_spans(record, spans)

    def quoted(self, start: int, end: int) -> str:
        """Those words as their record has them."""
        row = bisect_right(self.offsets, start) - 1
        record, offset = self.records[row], self.offsets[row]
        return record.text[record.words[start - offset][0] : record.words[end - offset - 1][1]]


def touched_words(record: Record, start: int, end: int) -> tuple[int, int]:
    """The first word that the characters from `start` up to `end` touch, and the word after the last."""
    return bisect_right(record.words, start, key=_END), bisect_left(record.words, end, key=_START)


def in_words(record: Record, spans: Iterable[Span]) -> list[Span]:
    """Spans that count characters, as the words that they touch."""
    return [span.moved(*touched_words(record, span.start, span.end)) for span in spans]


def in_characters(record: Record, spans: Iterable[Span]) -> list[Span]:
    """Spans that count the record's words, as characters."""
    return [span.moved(record.words[span.start][0], record.words[span.end - 1][1]) for span in spans]
