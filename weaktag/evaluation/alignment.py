"""Score one file's labels against another's, though each may split the same text into other words and records."""

import logging
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, zip_longest
from typing import Any, NamedTuple

from weaktag.datasets.record import Record
from weaktag.datasets.spans import Span, Spans
from weaktag.errors import WeaktagError
from weaktag.evaluation.scores import by_threshold, span_scores

log = logging.getLogger(__name__)


class _Row(NamedTuple):
    """What a score needs of a record, in a fraction of its memory."""

    text: str
    edges: Sequence[int]
    """Each word's start and then its end."""
    sentence_ends: Sequence[int]
    spans: Sequence[Span]
    file: Any

    def words(self) -> list[str]:
        return [self.text[start:end] for start, end in zip(self.edges[::2], self.edges[1::2], strict=True)]

    def words_of(self, span: Span) -> range:
        return range(bisect_right(self.edges, span.start) // 2, (bisect_left(self.edges, span.end) + 1) // 2)

    def without_spaces(self) -> "_Row":
        """With its words for its text, and nothing between them."""
        starts = [0, *accumulate(map(len, words := self.words()))]
        spans = [span.moved(starts[(own := self.words_of(span)).start], starts[own.stop]) for span in self.spans]
        return self._replace(text="".join(words), edges=(), spans=spans)


@dataclass(frozen=True)
class Labelled:
    """The records of one file. Unless `complete`, a word outside every span is unknown, not O."""

    rows: Sequence[_Row]
    complete: bool

    @classmethod
    def of(cls, records: Iterable[Record], *, complete: bool = True) -> "Labelled":
        rows = []
        for record in records:
            edges = array("i", list(chain.from_iterable(record.words)))
            rows.append(_Row(record.text, edges, record.sentence_ends, record.spans, record.fields.get("file")))
            complete = complete and not record.unknown
        return cls(rows, complete)


def score_files(gold: Labelled, predicted: Labelled) -> dict[str, Any]:
    """What `weaktag score --json` prints."""
    rows = _on_annotated_texts(gold.rows, predicted.rows)
    known, found = _aligned(gold.rows, rows)
    ours, theirs = (sorted({label for span in spans for label in span.labels}) for spans in (known, found))
    if ours and theirs and set(ours).isdisjoint(theirs):
        log.warning("No type is in both files: %s against %s.", ", ".join(ours), ", ".join(theirs))
    scores = span_scores(known, found, gold.complete) | {"entity_rate": _entity_rate(rows)}
    if thresholds := by_threshold(known, found, gold.complete):
        scores["thresholds"] = thresholds
    return scores


def _on_annotated_texts(gold: Sequence[_Row], predicted: Sequence[_Row]) -> Sequence[_Row]:
    """A gold folder is read without the texts that nobody annotated, while `tag` tags them all."""
    if len(predicted) <= len(gold):
        return predicted
    annotated = {str(row.file) for row in gold}
    kept = [row for row in predicted if str(row.file) in annotated]
    if len(kept) != len(gold):
        return predicted
    log.warning("Not scored: %d of the predicted records, from files that the gold lacks.", len(predicted) - len(kept))
    return kept


def _aligned(gold: Sequence[_Row], predicted: Sequence[_Row]) -> tuple[Spans, Spans]:
    """The spans of each, counted in the characters of one text that they share."""
    ours, theirs = ([row for row in rows if row.edges] for rows in (gold, predicted))
    if [row.text for row in ours] != [row.text for row in theirs]:
        # A column file keeps neither the spaces nor the records of its text.
        ours, theirs = (list(map(_Row.without_spaces, rows)) for rows in (ours, theirs))
        if "".join(row.text for row in ours) != "".join(row.text for row in theirs):
            raise _difference(gold, predicted)
    return _joined(ours), _joined(theirs)


def _joined(rows: Sequence[_Row]) -> Spans:
    placed = zip(rows, accumulate((len(row.text) for row in rows), initial=0), strict=False)
    return Spans(span.moved(offset + span.start, offset + span.end) for row, offset in placed for span in row.spans)


def _entity_rate(rows: Sequence[_Row]) -> float:
    """The share of the words that are in a span."""
    inside = sum(len(set().union(*map(row.words_of, row.spans))) for row in rows)
    return inside / max(1, sum(len(row.edges) for row in rows) // 2)


def _difference(gold: Sequence[_Row], predicted: Sequence[_Row]) -> WeaktagError:
    pairs = zip_longest(_placed_words(gold), _placed_words(predicted), fillvalue=("has ended", ""))
    (one, place), (other, other_place) = next(pair for pair in pairs if pair[0][0] != pair[1][0])
    return WeaktagError(
        f"The words differ at {place or other_place}: the gold file {one} and the predicted file {other}. "
        "Predict on the gold file's own text, as `weaktag convert` writes it."
    )


def _placed_words(rows: Sequence[_Row]) -> Iterator[tuple[str, str]]:
    sentences = (
        words[start:end]
        for row in rows
        for words in [row.words()]
        for start, end in zip((0, *row.sentence_ends), row.sentence_ends, strict=False)
    )
    for number, sentence in enumerate(sentences, 1):
        yield from ((f"has {word!r}", f"sentence {number}, word {at}") for at, word in enumerate(sentence, 1))
