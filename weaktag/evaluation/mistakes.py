"""Where a tagger and the gold labels differ, and how."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from weaktag.datasets.corpus import Corpus, Span
from weaktag.evaluation.excerpts import overlapping
from weaktag.evaluation.scores import has_word_edges

Kind = Literal["right", "wrong type", "too long", "too short", "shifted", "joined", "split", "missed", "spurious"]
BOUNDARY_KINDS: tuple[Kind, ...] = ("too long", "too short", "shifted", "joined", "split")


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    span: Span
    """A gold entity, or a predicted one if it is spurious."""
    predicted: str | None = None
    """The type that was predicted for exactly these words."""


def verdicts(gold: Corpus, predicted: Sequence[Span]) -> list[Verdict]:
    """One for each gold entity and, if the gold is complete, one for each prediction that touches none."""
    known = gold.gold
    found = [_verdict(span, known, overlapping(predicted, span.start, span.end)) for span in known]
    if gold.complete:
        found += [Verdict("spurious", span) for span in predicted if not overlapping(known, span.start, span.end)]
    return found


def _verdict(span: Span, known: Sequence[Span], touching: Sequence[Span]) -> Verdict:
    if len(touching) != 1:
        return Verdict("split" if touching else "missed", span)
    (other,) = touching
    if (other.start, other.end) == (span.start, span.end) and has_word_edges(span):
        return Verdict("right" if other.label in span.labels else "wrong type", span, other.label)
    if len(overlapping(known, other.start, other.end)) > 1:
        return Verdict("joined", span)
    if other.start <= span.start and span.end <= other.end:
        return Verdict("too long", span)
    return Verdict("too short" if span.start <= other.start and other.end <= span.end else "shifted", span)
