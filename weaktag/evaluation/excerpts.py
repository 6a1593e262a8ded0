"""Spans that count words, shown in the user's own text."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.pieces import Piece, pieces_of
from weaktag.datasets.spans import Span, Spans

_NAMING_FIELDS = ("id", "file")


class Excerpts:
    def __init__(self, corpus: Corpus) -> None:
        table = corpus.table
        self._bounds = corpus.sentences.bounds
        self._texts: list[str] = table["text"].to_pylist()
        self._fields = table["fields"]
        self._starts, self._ends = (pc.list_flatten(table[name]).to_numpy() for name in ("word_starts", "word_ends"))
        self._record_ends = np.cumsum(pc.list_value_length(table["word_starts"]).to_numpy())

    def sentence_of(self, word: int) -> int:
        return int(self._bounds[1:-1].searchsorted(word, side="right"))

    def text(self, span: Span) -> str:
        return self._texts[self._row(span.start)][self._starts[span.start] : self._ends[span.end - 1]]

    def place(self, span: Span) -> dict[str, Any]:
        """The span as output records have it: in code points of its record's text."""
        start, end = int(self._starts[span.start]), int(self._ends[span.end - 1])
        return {"start": start, "end": end, "label": "|".join(span.labels), "text": self.text(span)}

    def describe(self, span: Span, reach: int = 25) -> dict[str, Any]:
        """Its `place`, its record, and up to `reach` words of its sentence on each side."""
        first, last, opening, closing = self._window(span, reach)
        text, place = self._texts[self._row(span.start)], self.place(span)
        before, after = text[self._starts[first] : place["start"]], text[place["end"] : self._ends[last - 1]]
        return {**self._origin(span.start), **place, "before": opening + before, "after": after + closing}

    def marked(self, around: Span, spans: Sequence[Span], reach: int = 15) -> list[Piece]:
        """The words around a span, with those of `spans` that are among them marked."""
        first, last, opening, closing = self._window(around, reach)
        near = (
            span.moved(self._starts[max(span.start, first)], self._ends[min(span.end, last) - 1])
            for span in Spans(spans).overlapping(first, last)
        )
        pieces = pieces_of(self._texts[self._row(first)], near, self._starts[first], self._ends[last - 1])
        return [(opening, None), *pieces, (closing, None)]

    def sentence(self, number: int) -> Span:
        return Span(int(self._bounds[number]), int(self._bounds[number + 1]), "")

    def record(self, number: int, spans: Sequence[Span] = ()) -> Record:
        """A sentence as a record of its own, with those of `spans` that are in it. Give many as `Spans`."""
        whole = self.sentence(number)
        edges = np.stack([self._starts[whole.start : whole.end], self._ends[whole.start : whole.end]], axis=1)
        words = [(start, end) for start, end in (edges - edges[0, 0]).tolist()]
        own = [
            replace(span, start=words[span.start - whole.start][0], end=words[span.end - whole.start - 1][1])
            for span in Spans(spans).overlapping(whole.start, whole.end)
        ]
        # Not under the names themselves: annotation tools want an `id` to be unique, and brat names files by `file`.
        fields = {f"source_{name}": value for name, value in self._origin(whole.start).items()}
        return Record(self.text(whole), words, (len(words),), own, fields=fields)

    def _row(self, word: int) -> int:
        return int(self._record_ends.searchsorted(word, side="right"))

    def _origin(self, word: int) -> dict[str, Any]:
        row = self._row(word)
        fields = json.loads(self._fields[row].as_py() or "{}")
        return {"record": row + 1, **{name: fields[name] for name in _NAMING_FIELDS if name in fields}}

    def _window(self, span: Span, reach: int) -> tuple[int, int, str, str]:
        whole = self.sentence(self.sentence_of(span.start))
        first, last = max(whole.start, span.start - reach), min(whole.end, span.end + reach)
        return first, last, "…\u00a0" * (first > whole.start), "\u00a0…" * (last < whole.end)
