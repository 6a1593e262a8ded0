"""Where a tagger and the gold labels differ, and how."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import Span, Spans
from weaktag.evaluation.scores import has_word_edges, strict_matches

Kind = Literal["right", "wrong type", "too long", "too short", "shifted", "joined", "split", "missed", "spurious"]
BOUNDARY_KINDS: tuple[Kind, ...] = ("too long", "too short", "shifted", "joined", "split")


@dataclass(frozen=True)
class Comparison:
    """What the tagger made of one gold entity, or a prediction that stands for none."""

    kind: Kind
    span: Span
    """A gold entity, or a predicted one if it is spurious."""
    predicted: str | None = None
    """The type that was predicted for exactly these words."""


def compare_spans(gold: Corpus, predicted: Sequence[Span]) -> list[Comparison]:
    """One for each gold entity and, if the gold is complete, one for each prediction that explains none.

    A prediction with a gold entity's edges says nothing about the entities in or around it: if `Bank of Ghana` is
    found, `Ghana` is missed, and not found too long.
    """
    known = gold.gold
    matches = strict_matches(known, predicted)
    right = set(matches.values())
    wrong = Spans(span for number, span in enumerate(predicted) if number not in right)
    unmatched = {span.edges for number, span in enumerate(known) if number not in matches and has_word_edges(span)}
    comparisons, explained = [], set[Span]()
    for number, span in enumerate(known):
        if number in matches:
            comparisons.append(Comparison("right", span, predicted[matches[number]].label))
            continue
        touching = wrong.overlapping(*span.edges)
        if same := [other for other in touching if other.edges == span.edges and has_word_edges(span)]:
            touching = same[:1]
            comparisons.append(Comparison("wrong type", span, same[0].label))
        else:
            touching = [other for other in touching if other.edges not in unmatched]
            comparisons.append(Comparison(_boundary_mistake(span, known, touching), span))
        explained.update(touching)
    if gold.complete:
        comparisons += [Comparison("spurious", span) for span in wrong if span not in explained]
    return comparisons


def _boundary_mistake(span: Span, known: Spans, touching: Sequence[Span]) -> Kind:
    if len(touching) != 1:
        return "split" if touching else "missed"
    (other,) = touching
    if any(beside.end <= span.start or span.end <= beside.start for beside in known.overlapping(*other.edges)):
        return "joined"
    if other.start <= span.start and span.end <= other.end:
        return "too long"
    return "too short" if span.start <= other.start and other.end <= span.end else "shifted"
