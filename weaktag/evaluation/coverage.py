"""How many entities the labels miss, estimated without gold, and the bias at which a model finds that many.

A voter that never saw a string's labels treats it as it treats an entity that the labels miss. So about half of the
missed words score above the median of the held-out ones, and the missed are twice the unlabelled words above it.
This counts only entities that resemble the labelled ones. Those are also the ones that a model can learn to find.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from weaktag.datasets.corpus import Corpus

_MARGIN = 1.5
"""A tagger marks this many words for each missed one: the estimate leaves out entities unlike the labelled ones."""


@dataclass(frozen=True)
class HeldOut:
    """What one voter, which went without the labels of some strings, makes of the training text."""

    words: np.ndarray
    """[words]: whether the word's label was held out."""
    probabilities: np.ndarray
    """[words, 1 + types], with O first."""


@dataclass(frozen=True)
class Coverage:
    """Counts of words, for each of `types`."""

    types: tuple[str, ...]
    labelled: np.ndarray
    missed: np.ndarray

    @property
    def share(self) -> float:
        return float(self.labelled.sum() / (self.labelled.sum() + self.missed.sum()))

    @property
    def words_to_mark(self) -> float:
        return float(self.labelled.sum() + _MARGIN * self.missed.sum())


def estimate_coverage(corpus: Corpus, voters: Sequence[HeldOut]) -> Coverage | None:
    """None without a voter. The types share one median, since a rare type's own is too noisy."""
    if not voters:
        return None
    types = corpus.types
    classes = np.zeros(corpus.sentences.word_count, dtype=np.int64)
    for span in corpus.entities:
        classes[span.start : span.end] = 1 + types.index(span.label)
    missed = np.zeros(len(types))
    for voter in voters:
        outside = voter.probabilities[:, 0]
        above = (classes == 0) & ~corpus.known_outside & (outside < np.median(outside[voter.words]))
        missed += 2 * np.bincount(voter.probabilities[above, 1:].argmax(1), minlength=len(types))
    return Coverage(types, np.bincount(classes, minlength=1 + len(types))[1:], missed / len(voters))


def estimated_bias(coverage: Coverage, probabilities: np.ndarray) -> float:
    """The bias towards O at which a model with these [words, 1 + types] marks as many words as the coverage asks for.

    It is never negative. The training loss already favours entities, and more of that marks words at random.
    """
    logs = np.log(probabilities.clip(min=1e-30))
    margins = np.sort(logs[:, 1:].max(1) - logs[:, 0])[::-1]
    return round(max(0.0, float(margins[min(int(coverage.words_to_mark), len(margins) - 1)])), 2)


def coverage_json(coverage: Coverage | None) -> dict[str, Any]:
    """`labels` in `result.json` and `audit.json`."""
    if coverage is None:
        return {"coverage": None, "coverage_by_type": {}}
    counts = zip(coverage.types, coverage.labelled.tolist(), coverage.missed.tolist(), strict=True)
    by_type = {name: labelled / (labelled + missed) for name, labelled, missed in counts if labelled}
    return {"coverage": coverage.share, "coverage_by_type": by_type}


def coverage_notice(coverage: Coverage | None) -> str:
    if coverage is None:
        return "No type has enough different strings to estimate how many entities your labels miss."
    by_type = coverage_json(coverage)["coverage_by_type"]
    least = sorted(by_type, key=by_type.__getitem__)[:5] if len(by_type) > 1 else []
    types = ", ".join(f"{name} {by_type[name]:.0%}" for name in least) + (", ..." if len(by_type) > 5 else "")
    return f"Your labels cover about {coverage.share:.0%} of the entities like them{f' ({types})' if least else ''}."
