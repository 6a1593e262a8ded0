"""Labels that are probably wrong, and entities that were probably missed."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from weaktag.datasets.corpus import Span
from weaktag.evaluation.audit.votes import Votes, pooled

Reason = Literal["no entity", "other type", "other boundary", "unsure"]
_LEAST_DOUBT = 0.5
_BOUNDARY_WEIGHT = 0.75
"""A label that is only too short teaches nothing false about its own words, so it ranks below one that does."""
_MOST_GROWTH = 10


@dataclass(frozen=True)
class Suspect:
    span: Span
    """The label. Its score is the doubt."""
    reason: Reason
    suggestion: Span | None


def suspect_labels(votes: Votes) -> list[Suspect]:
    """The labels that the voters doubt, the most doubtful first."""
    labels = votes.corpus.entities
    here = np.array([votes.support(span) for span in labels])
    unseen = np.array([votes.support(span, unseen=True) for span in labels])
    # Voters learn a frequent wrong label by heart, so half of the say goes to those that never saw the string.
    everywhere = pooled(unseen, [f"{votes.key(span)}{span.label}" for span in labels])
    cut_short = 1 - np.array([votes.whole(span) for span in labels])
    doubt = 1 - (here + everywhere) / 2 * (1 - _BOUNDARY_WEIGHT * cut_short)
    ranked = np.argsort(-doubt, kind="stable")[: np.sum(doubt >= _LEAST_DOUBT)]
    return [_explained(votes, replace(labels[index], score=float(doubt[index]))) for index in ranked]


def missed_entities(votes: Votes) -> list[Span]:
    """The voters' entities that touch no label, the likeliest first."""

    def score(span: Span) -> float:
        weakest = votes.probabilities[span.start : span.end, votes.classes[span.label]].min()
        apart = votes.probabilities[votes.neighbours(span), 0].prod()
        return float(weakest * apart) * votes.usual(span)

    free = [span for span in votes.predicted if not votes.labelled[span.start : span.end].any()]
    return sorted((replace(span, score=score(span)) for span in free), key=lambda span: -(span.score or 0))


def _explained(votes: Votes, span: Span) -> Suspect:
    def opinion(start: int, end: int) -> int:
        return int((votes.probabilities[start:end] + votes.unseen[start:end]).sum(0).argmax())

    kind = opinion(span.start, span.end)
    if not kind:
        return Suspect(span, "no entity", None)
    agreeing = [word for word in range(span.start, span.end) if opinion(word, word + 1)] or [span.start, span.end - 1]
    better = Span(agreeing[0], agreeing[-1] + 1, votes.corpus.types[kind - 1])
    # A label right beside it is another entity. One beyond an unlabelled word is its other half: [Ada] van [Dam].
    apart = [word for word in votes.neighbours(span) if votes.labelled[word]]
    for _ in range(_MOST_GROWTH):
        joining = [word for word in votes.neighbours(better) if word not in apart and opinion(word, word + 1) == kind]
        if not joining:
            break
        better = replace(better, start=min(better.start, *joining), end=max(better.end - 1, *joining) + 1)
    if (better.start, better.end) != (span.start, span.end):
        return Suspect(span, "other boundary", better)
    return Suspect(span, "unsure", None) if better.label in span.labels else Suspect(span, "other type", better)
