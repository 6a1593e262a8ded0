"""One set of labels from several sources' spans."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa

from weaktag.datasets.spans import NOT_AN_ENTITY, Span
from weaktag.sources.combining.candidates import Candidates, Stance, edges, reach
from weaktag.sources.combining.label_model import Checked, estimate, likeness
from weaktag.sources.source import RULES
from weaktag.sources.text import Labelling

_LEAST_PROBABILITY = 0.02
"""A less probable candidate is left out of the soft labels."""


@dataclass(frozen=True, eq=False)
class Combined:
    """Spans count words."""

    labellings: Sequence[Labelling]
    candidates: Candidates
    probabilities: np.ndarray | None
    """[candidates]: the label model's, whichever method chose the entities. None for one source alone."""
    entities: Sequence[Span]
    outside: Sequence[Span]
    """The runs of words that are known to be no entity."""
    soft: Sequence[Span]
    """The candidates, each with its probability as its score, if the label model chose the entities."""


def combine(labellings: Sequence[Labelling], words: pa.Array, method: str, checked: Checked | None = None) -> Combined:
    """`method` is `estimate`, `vote` or `union`. Of trusted sources that conflict, the earlier one wins."""
    candidates = Candidates.of(labellings)
    vetoes = [span for it in labellings if it.trusted or it.kind in RULES for span in it.non_entities]
    settled = _settled(candidates, labellings, vetoes)
    votes, lengths = candidates.agrees.sum(0), candidates.ends - candidates.starts
    # Copies of a source are nothing to compare it with.
    alone = sum(1 / likeness(candidates).sum(1)[candidates.agrees.any(1)]) < 1.01
    probabilities = None if alone else estimate(candidates, labellings, words, settled, checked or {})
    soft: list[Span] = []
    if probabilities is None:
        weights, order = np.ones(len(candidates)), np.lexsort((-lengths, candidates.starts, -settled))
    elif method == "estimate":
        weights, order = probabilities, _likeliest(candidates, probabilities, len(words))
        soft = list(_spans(candidates, probabilities))
    else:
        weights = votes / (candidates.stances != Stance.ABSTAINS).sum(0) if method == "vote" else votes / votes.max()
        order = np.lexsort((-lengths, -votes, -settled) if method == "vote" else (-votes, -lengths, -settled))
        order = order[(weights[order] >= 0.5) | (settled[order] > 0) | (method == "union")]
    chosen = _apart(candidates, order[settled[order] >= 0], len(words))
    entities = _entities(candidates, labellings, chosen, weights * (settled >= 0), settled, scored=bool(soft))
    return Combined(labellings, candidates, probabilities, entities, outside_runs(vetoes, entities, len(words)), soft)


def check(labellings: Sequence[Labelling], gold: Sequence[Span]) -> Checked:
    """Score the sources on the clean sentences, whose entities are `gold`."""
    truth = {(span.start, span.end, label) for span in gold for label in span.labels}
    right, total = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for source in labellings:
        for span in source.entities:
            total[source.name, span.label] += 1
            right[source.name, span.label] += any((span.start, span.end, label) in truth for label in span.labels)
    return {key: (right[key], total[key]) for key in total}


def _settled(candidates: Candidates, labellings: Sequence[Labelling], vetoes: Sequence[Span]) -> np.ndarray:
    """[candidates]: 1 for a trusted source's, -1 for one that touches those or lies within an O term, and else 0."""
    starts, ends, words = candidates.starts, candidates.ends, len(labellings[0].seen)
    settled = np.zeros(len(candidates), dtype=np.int64)
    for source, agrees in zip(labellings, candidates.agrees, strict=True):
        if source.trusted:
            own = agrees & (settled >= 0)
            settled[(reach(starts[own], ends[own], words)[ends - 1] > starts) & (settled == 0)] = -1
            settled[own] = 1
    settled[(reach(*edges(vetoes), words)[starts] >= ends) & (settled == 0)] = -1
    return settled


def _likeliest(candidates: Candidates, probabilities: np.ndarray, words: int) -> np.ndarray:
    """The candidates whose words are more likely in some entity than in none, by the probability of their edges."""
    starts, ends = candidates.starts, candidates.ends
    steps = np.bincount(starts, probabilities, words + 1) - np.bincount(ends, probabilities, words + 1)
    sums = np.append(0, steps.cumsum().cumsum())
    likely = (sums[ends] - sums[starts]) / (ends - starts) >= 0.5
    order = np.argsort(-np.bincount(candidates.places, probabilities)[candidates.places].round(6), kind="stable")
    return order[likely[order]]


def _apart(candidates: Candidates, order: np.ndarray, words: int) -> set[tuple[int, int]]:
    """The edges of each candidate in turn that touches none taken before it."""
    taken, chosen = bytearray(words), set()
    for start, end in zip(candidates.starts[order].tolist(), candidates.ends[order].tolist(), strict=True):
        if not any(taken[start:end]):
            taken[start:end] = b"\1" * (end - start)
            chosen.add((start, end))
    return chosen


def _entities(
    candidates: Candidates,
    labellings: Sequence[Labelling],
    chosen: set[tuple[int, int]],
    weights: np.ndarray,
    settled: np.ndarray,
    *,
    scored: bool,
) -> list[Span]:
    """A span keeps each type that weighs over half as much as its best. Its id is from the first source with one."""
    given: dict[int, list[tuple[str, Span]]] = defaultdict(list)
    for source, proposals in zip(labellings, candidates.proposals, strict=True):
        for index, candidate in zip(proposals.span.tolist(), proposals.candidate.tolist(), strict=True):
            given[candidate].append((source.name, source.entities[index]))
    places = list(zip(candidates.starts.tolist(), candidates.ends.tolist(), strict=True))
    weight, kinds, entities = weights.tolist(), candidates.kinds.tolist(), []
    for place, group in groupby(range(len(candidates)), places.__getitem__):
        if place in chosen:
            ranked = sorted((it for it in group if settled[it] >= 0), key=lambda it: -round(weight[it], 6))
            kept = [it for it in ranked if weight[it] > weight[ranked[0]] / 2] or ranked[:1]
            votes = [vote for it in kept for vote in given[it]]
            label, *alternatives = (candidates.types[kinds[it]] for it in kept)
            own_score = votes[0][1].score if len(votes) == 1 else None
            entities.append(
                Span(
                    *place,
                    label,
                    tuple(alternatives),
                    round(min(1.0, sum(weight[it] for it in kept)), 4) if scored else own_score,
                    id=next((span.id for _, span in votes if span.id), None),
                    sources=tuple(dict.fromkeys(name for name, _ in votes)),
                )
            )
    return entities


def _spans(candidates: Candidates, probabilities: np.ndarray) -> Iterator[Span]:
    kept = probabilities >= _LEAST_PROBABILITY
    columns = (candidates.starts, candidates.ends, candidates.kinds, probabilities.round(2))
    for start, end, kind, probability in zip(*(column[kept].tolist() for column in columns), strict=True):
        yield Span(start, end, candidates.types[kind], score=probability)


def outside_runs(vetoes: Sequence[Span], entities: Sequence[Span], words: int) -> list[Span]:
    """The runs of words that spans of the type O cover and no entity does.

    So `bank` may be no entity while `Bank of Ghana` is one.
    """
    positions = np.arange(words)
    outside = (reach(*edges(vetoes), words) > positions) & (reach(*edges(entities), words) <= positions)
    changes = np.flatnonzero(np.diff(outside, prepend=False, append=False)).tolist()
    return [Span(start, end, NOT_AN_ENTITY) for start, end in zip(changes[::2], changes[1::2], strict=True)]
