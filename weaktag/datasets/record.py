"""One record of text, and how to count its spans in words or in characters."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any

from weaktag.datasets.spans import Span

_START, _END = itemgetter(0), itemgetter(1)

Splitting = tuple[Sequence[tuple[int, int]], Sequence[int]]
"""A record's `words` and `sentence_ends`."""


@dataclass(frozen=True, slots=True)
class Record:
    """One unit of an input file: a line of text, a JSON object, or a sentence of a column file.

    Spans are sorted as in `Spans`, start and end at the edges of words, and stay within a sentence. They may overlap.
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
    uncut: Splitting | None = field(default=None, compare=False)
    """The words and sentences that the text had before its spans cut or joined any, if they did."""
    presplit: bool = field(default=True, compare=False)
    """False for raw text that weaktag has just split."""

    def covered_words(self) -> list[range]:
        """For each span, the numbers of its words."""
        if not self.spans:
            return []
        first = {start: index for index, (start, _) in enumerate(self.words)}
        last = {end: index for index, (_, end) in enumerate(self.words)}
        return [range(first[span.start], last[span.end] + 1) for span in self.spans]

    def sentences(self) -> list[list[str]]:
        """The words of each."""
        words = [self.text[start:end] for start, end in self.words]
        return [words[first:last] for first, last in zip((0, *self.sentence_ends), self.sentence_ends, strict=False)]

    def sentence_breaks(self) -> list[int]:
        """The offsets at which the sentences after the first begin."""
        return [self.words[end][0] for end in self.sentence_ends[:-1]]

    def without_labels(self) -> "Record":
        """The record as a tagger gets it: without spans, and split as if it had never had any."""
        words, sentence_ends = self.uncut or (self.words, self.sentence_ends)
        return replace(self, words=words, sentence_ends=sentence_ends, spans=(), unknown=(), uncut=None)


def touched_words(record: Record, start: int, end: int) -> tuple[int, int]:
    """The first word that the characters from `start` up to `end` touch, and the word after the last."""
    return bisect_right(record.words, start, key=_END), bisect_left(record.words, end, key=_START)


def in_words(record: Record, spans: Iterable[Span]) -> list[Span]:
    """Spans that count characters, as the words that they touch."""
    return [span.moved(*touched_words(record, span.start, span.end)) for span in spans]


def in_characters(record: Record, spans: Iterable[Span]) -> list[Span]:
    """Spans that count the record's words, as characters."""
    return [span.moved(record.words[span.start][0], record.words[span.end - 1][1]) for span in spans]
