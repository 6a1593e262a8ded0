"""Score one file's labels against another's, though each may split the same text into other words and records."""

import logging
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, zip_longest
from typing import Any

from weaktag.datasets.files import ReadOptions, checked_records, may_be_complete
from weaktag.datasets.in_memory import Input
from weaktag.datasets.record import Record, in_words
from weaktag.datasets.spans import Spans
from weaktag.datasets.words import DEFAULT_SPLITTER, Splitter, fitted_words
from weaktag.errors import WeaktagError
from weaktag.evaluation.id_scores import id_scores
from weaktag.evaluation.scores import by_threshold, span_scores

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labelled:
    """The records of one file. Unless `complete`, a word outside every span is unknown, not O."""

    records: Sequence[Record]
    """Raw text may have no words yet: splitting it is a quarter of the work, and seldom needed."""
    complete: bool
    splitter: Splitter = DEFAULT_SPLITTER

    @classmethod
    def read(cls, file: Input, options: ReadOptions) -> "Labelled":
        records = list(checked_records(file, replace(options, split=options.partial), labels=True, gold=True))
        complete = may_be_complete(file, options) and not any(record.unknown for record in records)
        return cls(records, complete, options.splitter)

    def split(self) -> list[Record]:
        """The records that have any words, with them."""
        records = (it if it.words else self.splitter.segment(it.text, it.spans) for it in self.records)
        return [record for record in records if record.words]

    def entity_rate(self) -> float:
        """The share of the words that are in a span."""
        inside = total = 0
        for record in self.records:
            words = record.words or fitted_words(self.splitter.words(record.text), record.spans)
            total += len(words)
            # A word is in a span if it starts there. Comparing whole pairs is quicker than giving `bisect` a key.
            runs = [range(bisect_left(words, (it.start, 0)), bisect_left(words, (it.end, 0))) for it in record.spans]
            inside += len(set().union(*runs))
        return inside / max(1, total)


def score_files(gold: Labelled, predicted: Labelled) -> dict[str, Any]:
    """What `weaktag score --json` prints."""
    predicted = replace(predicted, records=_on_annotated_texts(gold.records, predicted.records))
    known, found = _aligned(gold, predicted)
    ours, theirs = (sorted({label for span in spans for label in span.labels}) for spans in (known, found))
    if ours and theirs and set(ours).isdisjoint(theirs):
        log.warning("No type is in both files: %s against %s.", ", ".join(ours), ", ".join(theirs))
    scores = span_scores(known, found, gold.complete) | {"entity_rate": predicted.entity_rate()}
    if thresholds := by_threshold(known, found, gold.complete):
        scores["thresholds"] = thresholds
    if any(span.id for span in known):
        scores["ids"] = id_scores(known, found, gold.complete)
    return scores


def _on_annotated_texts(gold: Sequence[Record], predicted: Sequence[Record]) -> Sequence[Record]:
    """A gold folder is read without the texts that nobody annotated, while `tag` tags them all."""
    if len(predicted) <= len(gold):
        return predicted
    annotated = {str(record.fields.get("file")) for record in gold}
    kept = [record for record in predicted if str(record.fields.get("file")) in annotated]
    if len(kept) != len(gold):
        return predicted
    log.warning("Not scored: %d of the predicted records, from files that the gold lacks.", len(predicted) - len(kept))
    return kept


def _aligned(gold: Labelled, predicted: Labelled) -> tuple[Spans, Spans]:
    """The spans of each, counted in the characters of one text that they share."""
    ours, theirs = (
        [record for record in side.records if record.spans or record.text.strip()] for side in (gold, predicted)
    )
    if [record.text for record in ours] != [record.text for record in theirs]:
        # A column file keeps neither the spaces nor the records of its text.
        ours, theirs = (list(map(_without_spaces, side.split())) for side in (gold, predicted))
        if "".join(record.text for record in ours) != "".join(record.text for record in theirs):
            raise _difference(gold.split(), predicted.split())
    return _joined(ours), _joined(theirs)


def _without_spaces(record: Record) -> Record:
    """With its words for its text, and nothing between them."""
    words = [record.text[start:end] for start, end in record.words]
    starts = [0, *accumulate(map(len, words))]
    spans = [span.moved(starts[span.start], starts[span.end]) for span in in_words(record, record.spans)]
    return Record("".join(words), (), (), spans)


def _joined(records: Sequence[Record]) -> Spans:
    placed = zip(records, accumulate((len(record.text) for record in records), initial=0), strict=False)
    return Spans(span.moved(offset + span.start, offset + span.end) for it, offset in placed for span in it.spans)


def _difference(gold: Sequence[Record], predicted: Sequence[Record]) -> WeaktagError:
    pairs = zip_longest(_placed_words(gold), _placed_words(predicted), fillvalue=("has ended", ""))
    (one, place), (other, other_place) = next(pair for pair in pairs if pair[0][0] != pair[1][0])
    return WeaktagError(
        f"The words differ at {place or other_place}: the gold file {one} and the predicted file {other}. "
        "Predict on the gold file's own text, as `weaktag convert` writes it."
    )


def _placed_words(records: Sequence[Record]) -> Iterator[tuple[str, str]]:
    for number, sentence in enumerate((it for record in records for it in record.sentences()), 1):
        for at, word in enumerate(sentence, 1):
            yield f"has {word!r}", f"sentence {number}, word {at}"
