"""How two taggers differ on one text: their scores, and the entities won, lost and retyped, grouped by string.

Spans count characters from the start of the whole text, since the two may split it into different words.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from weaktag.datasets.record import Record, touched_words
from weaktag.datasets.spans import Span, Spans
from weaktag.evaluation.scores import paired_interval, paired_p_value, span_scores, strict_matches

KINDS = ("lost", "won", "retyped", "added", "dropped")
"""With gold, B has `lost` and `won` gold entities, and `added` and `dropped` spans that the gold lacks. Without, it
has lost what only A finds, and won what only it finds. `retyped` spans have another type on the same words."""

_EXAMPLES, _REACH = 3, 15

Change = tuple[Span, str | None]
"""A span, and if it is retyped the type that it had."""


class Changes:
    """`records` have the gold spans, if any. `a` and `b` are each record's spans, as two taggers find them."""

    def __init__(self, records: Sequence[Record], a: Iterable[Sequence[Span]], b: Iterable[Sequence[Span]]) -> None:
        self._records = records
        self._offsets = list(accumulate((len(record.text) for record in records), initial=0))
        self.gold, self._a, self._b = map(self._joined, ((record.spans for record in records), a, b))
        self._matches = [strict_matches(self.gold, found) for found in (self._a, self._b)]

    def _joined(self, by_record: Iterable[Sequence[Span]]) -> Spans:
        placed = zip(by_record, self._offsets, strict=False)
        return Spans(span.moved(offset + span.start, offset + span.end) for spans, offset in placed for span in spans)

    def scores(self, complete: bool) -> dict[str, Any]:
        """`difference` is B's F1 minus A's, and `p_value` is two-sided. What the gold cannot give is None."""
        found: dict[str, Any] = dict.fromkeys(("f1_a", "f1_b", "difference", "interval", "p_value"))
        a, b = (span_scores(self.gold, spans, complete) if self.gold else None for spans in (self._a, self._b))
        if a and b and complete:
            of_a, of_b = map(self._sentence_counts, (self._a, self._b), self._matches)
            found = {
                "f1_a": a["strict"]["f1"],
                "f1_b": b["strict"]["f1"],
                "difference": b["strict"]["f1"] - a["strict"]["f1"],
                "interval": list(paired_interval(of_b, of_a)),
                "p_value": min(1.0, 2 * min(paired_p_value(of_a, of_b), paired_p_value(of_b, of_a))),
            }
        return found | {"scores_a": a, "scores_b": b, "spans_a": len(self._a), "spans_b": len(self._b)}

    def _sentence_counts(self, found: Spans, matches: dict[int, int]) -> np.ndarray:
        starts = [
            offset + record.words[first][0]
            for record, offset in zip(self._records, self._offsets, strict=False)
            for first in (0, *record.sentence_ends)[:-1]
        ]
        sides = ([found[number] for number in matches.values()], found, self.gold)
        sentences = (np.searchsorted(starts[1:], [span.start for span in side], side="right") for side in sides)
        return np.stack([np.bincount(each, minlength=len(starts)) for each in sentences], axis=1)

    def groups(self, explain: Callable[[Sequence[str]], list[str]]) -> dict[str, list[dict[str, Any]]]:
        """For each of `KINDS`, its strings, the most frequent first. `explain` gives the `why` of a string's words."""
        only_a, only_b = _lacking(self._a, self._b), _lacking(self._b, self._a)
        was = defaultdict(list)
        for span in only_a:
            was[span.edges].append(span)
        retyped = {span: was[span.edges].pop(0) for span in only_b if was[span.edges]}
        settled = {*retyped, *retyped.values()}
        for found, matches in zip((self._a, self._b), self._matches, strict=True):
            settled.update(found[number] for number in matches.values())
        dropped, added = ([span for span in only if span not in settled] for only in (only_a, only_b))
        by_kind = {"lost": dropped, "won": added}
        if self.gold:
            right_a, right_b = (matches.keys() for matches in self._matches)
            lost, won = ([self.gold[number] for number in sorted(it)] for it in (right_a - right_b, right_b - right_a))
            by_kind = {"lost": lost, "won": won, "added": added, "dropped": dropped}
        changes: dict[str, list[Change]] = {kind: [(span, None) for span in by_kind.get(kind, ())] for kind in KINDS}
        changes["retyped"] = [(span, earlier.label) for span, earlier in retyped.items()]
        return {kind: self._grouped(changes[kind], explain) for kind in KINDS}

    def _grouped(
        self, changes: Sequence[Change], explain: Callable[[Sequence[str]], list[str]]
    ) -> list[dict[str, Any]]:
        groups: dict[tuple[str, str, str | None], list[Span]] = defaultdict(list)
        for span, was in changes:
            groups[" ".join(self._words(span)).casefold(), "|".join(span.labels), was].append(span)
        return [
            {
                "text": self._mention(spans[0])["text"],
                "label": label,
                **({} if was is None else {"was": was}),
                "count": len(spans),
                "why": explain(self._words(spans[0])),
                "mentions": [self._mention(span) for span in spans],
                "examples": [self._example(span) for span in spans[:_EXAMPLES]],
            }
            for (_, label, was), spans in sorted(groups.items(), key=lambda item: (-len(item[1]), item[0][:2]))
        ]

    def _placed(self, span: Span) -> tuple[int, Record, int, int]:
        """The span's record with its number, and the span's start and end in it."""
        row = bisect_right(self._offsets, span.start) - 1
        return row, self._records[row], span.start - self._offsets[row], span.end - self._offsets[row]

    def _words(self, span: Span) -> list[str]:
        _, record, start, end = self._placed(span)
        touched = record.words[slice(*touched_words(record, start, end))]
        return [record.text[max(start, left) : min(end, right)] for left, right in touched]

    def _mention(self, span: Span) -> dict[str, Any]:
        row, record, start, end = self._placed(span)
        names = {name: record.fields[name] for name in ("id", "file") if name in record.fields}
        return {"record": row + 1, **names, "start": start, "end": end, "text": record.text[start:end]}

    def _example(self, span: Span) -> dict[str, Any]:
        """The words around a span in its sentence, with each side's spans there as `[start, end, label]`."""
        row, record, start, end = self._placed(span)
        first, last = touched_words(record, start, end)
        bounds = (0, *record.sentence_ends)
        first = max(first - _REACH, bounds[bisect_right(bounds, first) - 1])
        last = min(last + _REACH, bounds[bisect_right(bounds, last - 1)])
        left, right = record.words[first][0], record.words[last - 1][1]
        origin, length = self._offsets[row] + left, right - left
        sides = {"a": self._a, "b": self._b, **({"gold": self.gold} if self.gold else {})}
        return {"text": record.text[left:right]} | {
            name: [
                [max(0, it.start - origin), min(length, it.end - origin), "|".join(it.labels)]
                for it in spans.overlapping(origin, origin + length)
            ]
            for name, spans in sides.items()
        }


def summary(compared: Mapping[str, Any]) -> str:
    """What a comparison's scores come to, in a sentence or two."""
    if not compared["gold"]:
        return "There is no gold to score on. A finds {spans_a:,} spans, and B {spans_b:,}.".format_map(compared)
    if compared["gold"] == "partial":
        return "The gold is partial, so only recall is measured, and a span that it lacks may be right."
    low, high = (100 * end for end in compared["interval"])
    verdict = "B is better" if low > 0 else "B is worse" if high < 0 else "This text cannot tell them apart"
    return (
        f"{verdict}: B's F1 minus A's is {100 * compared['difference']:+.1f}, with a 95% interval from {low:+.1f} to "
        f"{high:+.1f} (p = {compared['p_value']:.3f}). The interval leaves out the spread between seeds."
    )


def titles(compared: Mapping[str, Any]) -> dict[str, str]:
    """What to call each of the `KINDS` that a comparison can have."""
    if not compared["gold"]:
        return {"lost": "found only by A", "won": "found only by B", "retyped": "retyped"}
    others = "false spans" if compared["gold"] == "complete" else "other spans"
    return {kind: kind for kind in KINDS} | {"added": f"{others} added", "dropped": f"{others} dropped"}


def _lacking(spans: Spans, others: Spans) -> list[Span]:
    """Those of `spans` that `others` lack, whatever their scores."""
    known = {(span.edges, span.label) for span in others}
    return [span for span in spans if (span.edges, span.label) not in known]
