"""One set of labels from several sources' spans, and a description of what each source gave."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from weaktag.datasets.spans import NOT_AN_ENTITY, Span
from weaktag.errors import counted
from weaktag.sources.label_model import Candidates, Checked, Stance, edges, estimate, likeness, reach
from weaktag.sources.source import RULES, Labelling, Text

_LEAST_PROBABILITY = 0.02
"""A less probable candidate is left out of the soft labels."""
_EXAMPLES = 5
_HARMFUL = 0.5
_ENOUGH = 10
"""Fewer spans than this are no ground for a warning."""


@dataclass(frozen=True, eq=False)
class Combined:
    """Spans count words."""

    labellings: Sequence[Labelling]
    candidates: Candidates
    probabilities: np.ndarray | None
    """[candidates]: the label model's, whichever method chose the entities. None for one source alone."""
    entities: Sequence[Span]
    outside: tuple[Span, ...]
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
    weight, kinds, standing, entities = weights.tolist(), candidates.kinds.tolist(), settled.tolist(), []
    for place, group in groupby(range(len(candidates)), places.__getitem__):
        if place in chosen:
            if len(kept := [it for it in group if standing[it] >= 0]) > 1:
                ranked = sorted(kept, key=lambda it: -round(weight[it], 6))
                kept = [it for it in ranked if weight[it] > weight[ranked[0]] / 2] or ranked[:1]
            votes = [vote for it in kept for vote in given[it]]
            label, *alternatives = (candidates.types[kinds[it]] for it in kept)
            score = votes[0][1].score if len(votes) == 1 else None
            if scored:  # A trusted span is certain, even if it competes with another from its own source.
                score = 1.0 if standing[kept[0]] > 0 else round(min(1.0, sum(weight[it] for it in kept)), 4)
            linked = next((span for _, span in votes if span.id), votes[0][1])
            entities.append(
                Span(
                    *place,
                    label,
                    tuple(alternatives),
                    score,
                    id=linked.id,
                    id_score=linked.id_score,
                    sources=tuple(dict.fromkeys(name for name, _ in votes)),
                )
            )
    return entities


def _spans(candidates: Candidates, probabilities: np.ndarray) -> Iterator[Span]:
    kept = probabilities >= _LEAST_PROBABILITY
    columns = (candidates.starts, candidates.ends, candidates.kinds, probabilities.round(2))
    for start, end, kind, probability in zip(*(column[kept].tolist() for column in columns), strict=True):
        yield Span(start, end, candidates.types[kind], score=probability)


def outside_runs(vetoes: Sequence[Span], entities: Sequence[Span], words: int) -> tuple[Span, ...]:
    """The runs of words that spans of the type O cover and no entity does.

    So `bank` may be no entity while `Bank of Ghana` is one.
    """
    positions = np.arange(words)
    return runs((reach(*edges(vetoes), words) > positions) & (reach(*edges(entities), words) <= positions))


def runs(outside: np.ndarray) -> tuple[Span, ...]:
    """The runs of True in [words], as spans of the type O."""
    changes = np.flatnonzero(np.diff(outside, prepend=False, append=False)).tolist()
    return tuple(Span(start, end, NOT_AN_ENTITY) for start, end in zip(changes[::2], changes[1::2], strict=True))


def lone_source(name: str, kind: str, spans: int, non_entities: int = 0) -> dict[str, Any]:
    """A source that was not combined with others, so that nothing is estimated."""
    described = {"name": name, "kind": kind, "spans": spans, "precision": None, "recall": None}
    return described | ({"non_entities": non_entities} if non_entities else {})


def describe(combined: Combined, text: Text, checked: Checked) -> list[dict[str, Any]]:
    """An entry for each source, as `labels.sources` in `result.json` has it."""
    candidates = combined.candidates
    won = {(span.start, span.end, label) for span in combined.entities for label in span.labels}
    rows = zip(candidates.starts.tolist(), candidates.ends.tolist(), candidates.kinds.tolist(), strict=True)
    kept = np.array([(start, end, candidates.types[kind]) in won for start, end, kind in rows], dtype=bool)
    return [_source(combined, number, kept, text, checked) for number in range(len(combined.labellings))]


def _source(combined: Combined, number: int, kept: np.ndarray, text: Text, checked: Checked) -> dict[str, Any]:
    candidates, source = combined.candidates, combined.labellings[number]
    proposals, count = candidates.proposals[number], len(source.entities)

    def of_spans(values: np.ndarray) -> np.ndarray:
        """[candidates] summed into [spans]: an ambiguous span is several candidates."""
        return np.bincount(proposals.span, values[proposals.candidate], count)

    others = {it.name: candidates.stances[other] for other, it in enumerate(combined.labellings) if other != number}
    agreed = {name: of_spans(stances == Stance.AGREES) > 0 for name, stances in others.items()}
    disputed = {name: (of_spans(stances > Stance.AGREES) > 0) & ~agreed[name] for name, stances in others.items()}
    confirmed, contested = (np.any([np.zeros(count, dtype=bool), *it.values()], axis=0) for it in (agreed, disputed))
    used, labels = of_spans(kept) > 0, np.array([span.label for span in source.entities], dtype=str)
    seen = source.seen[candidates.starts] | candidates.agrees[number]
    right = None if combined.probabilities is None else of_spans(combined.probabilities).clip(max=1)

    def estimates(spans: np.ndarray, entities: np.ndarray) -> dict[str, Any]:
        found: dict[str, Any] = {"spans": int(spans.sum()), "precision": None, "recall": None}
        if right is not None and combined.probabilities is not None and spans.any():
            there = combined.probabilities[entities & seen].sum()
            found |= {"precision": _share(right[spans].sum(), spans.sum()), "recall": _share(right[spans].sum(), there)}
        return found

    def examples(spans: np.ndarray) -> list[dict[str, Any]]:
        chosen = (source.entities[index] for index in np.flatnonzero(spans)[:5000])
        counts = Counter((text.quoted(span.start, span.end)[:100], "|".join(span.labels)) for span in chosen)
        return [{"text": it, "label": label, "count": n} for (it, label), n in counts.most_common(_EXAMPLES)]

    types = {name: kind for kind, name in enumerate(candidates.types) if name in labels}
    clean = [counts for (name, _), counts in checked.items() if name == source.name]
    return {
        "name": source.name,
        "kind": source.kind,
        **estimates(np.ones(count, dtype=bool), np.isin(candidates.kinds, list(types.values()))),
        "trusted": source.trusted,
        "non_entities": len(source.non_entities),
        "seen": _share(source.seen.sum(), len(source.seen)),
        "agrees": _share(confirmed.sum(), count),
        "conflicts": _share((contested & ~confirmed).sum(), count),
        "kept": _share(used.sum(), count),
        "types": {name: estimates(labels == name, candidates.kinds == kind) for name, kind in types.items()},
        "others": {
            name: {"agrees": int(agreed[name].sum()), "conflicts": int(disputed[name].sum())} for name in others
        },
        "clean": {"right": sum(it[0] for it in clean), "spans": sum(it[1] for it in clean)} if clean else None,
        "examples": {
            "agreed": examples(used & confirmed),
            "alone": examples(used & ~confirmed),
            "overruled": examples(~used),
        },
    }


def _share(part: Any, whole: Any) -> float:
    return round(min(1.0, float(part / whole)), 4) if whole else 0.0


def source_warnings(sources: Sequence[Mapping[str, Any]]) -> list[str]:
    """Names each source that gives nothing, or that is estimated to be wrong more often than right."""
    warnings = []
    for source in (source for source in sources if "types" in source):
        for cause, count in source.get("llm", {}).get("failed", {}).items():
            warnings.append(
                f"{source['name']} has not seen {counted(count, 'text')}, so nothing is taken from it there. "
                f"The request {cause}."
            )
        poor = [name for name, part in source["types"].items() if _is_poor(part)]
        if not source["spans"] and not source["non_entities"]:
            warnings.append(f"The source {source['name']} gives no span in this text.")
        elif _is_poor(source) or poor:
            parts = [(source, "spans")] if _is_poor(source) else [(source["types"][it], f"{it} spans") for it in poor]
            shares = " and ".join(f"{part['precision']:.0%} of its {what}" for part, what in parts[:3])
            warnings.append(
                f"The source {source['name']} may do more harm than good: only about {shares} are right. "
                f"The labels keep {source['kept']:.0%} of what it gives. Read its overruled spans, and fix or drop it."
            )
    return warnings


def _is_poor(part: Mapping[str, Any]) -> bool:
    return part["precision"] is not None and part["precision"] < _HARMFUL and part["spans"] >= _ENOUGH
