"""What each source covers, how it stands to the others, and how far it can be trusted."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from weaktag.sources.combining.candidates import Stance
from weaktag.sources.combining.combine import Combined
from weaktag.sources.combining.label_model import Checked
from weaktag.sources.text import Text

_EXAMPLES = 5
_HARMFUL = 0.5
_ENOUGH = 10
"""Fewer spans than this are no ground for a warning."""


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
