"""How many entities the labels miss, estimated without gold, and the bias at which a model finds that many.

A voter that never saw a string's labels treats it much as it treats an entity that the labels miss. Take the score
that 85% of such held-out words reach. About 85% of the missed words reach it too, so they can be counted.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from weaktag.datasets.corpus import Corpus, ranges
from weaktag.datasets.spans import covered
from weaktag.errors import listed
from weaktag.sources.dictionaries.spelling import folded_word_spelling

_RECALL = 0.85
_RECALL_RANGE = (0.96, 0.5)
"""A higher recall counts more entities that are unlike the labelled ones, and more words that are none."""
_LOWEST_BIAS = -6.0
"""Below this, a model marks words at random."""
_FEW_STRINGS = 12
"""Fewer say little about their type. With fewer in all, none is held out."""


@dataclass(frozen=True)
class HeldOut:
    """What one voter, which went without the labels of some strings, makes of the training text."""

    words: np.ndarray
    """[words]: whether the word's label was held out."""
    outside: np.ndarray
    """[words]: the probability of O."""
    likeliest: np.ndarray
    """[words]: the index of the likeliest type."""
    probabilities: np.ndarray
    """[held-out words, 1 + types], with O first."""

    @classmethod
    def of(cls, words: np.ndarray, probabilities: np.ndarray) -> "HeldOut":
        """From the voter's [words, 1 + types]."""
        return cls(words, probabilities[:, 0].copy(), probabilities[:, 1:].argmax(1), probabilities[words])


@dataclass(frozen=True)
class Coverage:
    types: tuple[str, ...]
    labelled: np.ndarray
    missed: np.ndarray
    """Counts of words, for each of `types`."""
    range: tuple[float, float]
    """In which `share` probably lies."""

    @property
    def share(self) -> float:
        return float(self.labelled.sum() / (self.labelled.sum() + self.missed.sum()))

    @property
    def by_type(self) -> dict[str, float]:
        counts = zip(self.types, self.labelled.tolist(), self.missed.tolist(), strict=True)
        return {name: labelled / (labelled + missed) for name, labelled, missed in counts if labelled}


def string_folds(corpus: Corpus, count: int) -> list[np.ndarray]:
    """[words] for each fold of the labelled strings: whether the word is in it. Each type is spread over all folds.

    There are none if the labels are complete, or have too few strings. A type's only string is in no fold.
    """
    if corpus.complete or count < 2:
        return []
    strings, fold_of = _strings(corpus), dict[str, int]()
    for first, ranked in enumerate(_by_type(corpus, strings).values()):
        if len(ranked) > 1:
            fold_of |= {string: rank % count for rank, string in enumerate(ranked, first) if string not in fold_of}
    if len(fold_of) < _FEW_STRINGS:
        return []
    words = np.full(corpus.sentences.word_count, -1)
    for span, string in zip(corpus.entities[::-1], strings[::-1], strict=True):  # An outer entity's fold wins.
        words[span.start : span.end] = fold_of.get(string, -1)
    return [words == fold for fold in range(count)]


def types_with_few_strings(corpus: Corpus) -> list[str]:
    """Of weak labels. More terms for these types would help."""
    ranked = {} if corpus.complete else _by_type(corpus, _strings(corpus))
    return sorted(name for name in ranked if len(ranked[name]) < _FEW_STRINGS)


def _strings(corpus: Corpus) -> list[str]:
    """Each entity's, whatever its case."""
    starts, ends = np.array([span.edges for span in corpus.entities], dtype=np.int64).reshape(-1, 2).T
    keys = map(folded_word_spelling, corpus.sentences.words.take(ranges(starts, ends - starts)).to_pylist())
    return ["".join(islice(keys, length)) for length in (ends - starts).tolist()]


def _by_type(corpus: Corpus, strings: Sequence[str]) -> dict[str, list[str]]:
    """Each type's distinct strings, the most frequent first."""
    ranked = defaultdict(list)
    for (string, label), _ in Counter(zip(strings, (it.label for it in corpus.entities), strict=True)).most_common():
        ranked[label].append(string)
    return ranked


def estimate_coverage(corpus: Corpus, types: tuple[str, ...], voters: Sequence[HeldOut]) -> Coverage | None:
    """None without a voter. The types share one threshold, since a rare type's own is too noisy."""
    if not voters:
        return None
    unlabelled = ~covered(corpus.entities, corpus.sentences.word_count)
    labelled, scores = np.zeros(len(types)), np.ones(len(unlabelled))
    for span in corpus.entities.flat():
        labelled[types.index(span.label)] += span.end - span.start
        scores[span.start : span.end] = 1 if span.score is None else span.score
    # A wrong label looks like an ordinary word, so with those the threshold would let many ordinary words pass.
    surer = scores >= np.median(np.concatenate([scores[voter.words] for voter in voters]))
    held_out = np.concatenate([voter.outside[voter.words & surer] for voter in voters])

    def missed(recall: float) -> np.ndarray:
        threshold = np.quantile(held_out, recall)
        found = [voter.likeliest[unlabelled & (voter.outside < threshold)] for voter in voters]
        return np.bincount(np.concatenate(found), minlength=len(types)) / len(voters) / recall

    counts = [missed(recall) for recall in (_RECALL, *_RECALL_RANGE)]
    shares = [float(labelled.sum() / (labelled.sum() + each.sum())) for each in counts]
    return Coverage(types, labelled, counts[0], (min(shares), max(shares)))


def estimated_bias(coverage: Coverage, outside: np.ndarray) -> float:
    """The bias towards O at which a model marks as many words as are labelled and missed together.

    `outside` is [words]: the model's probability of O in the training text.
    """
    outside = np.sort(outside).astype(float).clip(1e-30, 1 - 1e-7)
    last = outside[min(int(coverage.labelled.sum() + coverage.missed.sum()), len(outside) - 1)]
    return round(max(_LOWEST_BIAS, float(np.log((1 - last) / last))), 2)


def coverage_json(corpus: Corpus, coverage: Coverage | None) -> dict[str, Any]:
    """`labels` in `result.json` and `audit.json`."""
    few = {"few_terms": types_with_few_strings(corpus)}
    if coverage is None:
        return {"coverage": None, "coverage_range": None, "coverage_by_type": {}} | few
    return {
        "coverage": coverage.share,
        "coverage_range": list(coverage.range),
        "coverage_by_type": coverage.by_type,
    } | few


def coverage_notices(corpus: Corpus, coverage: Coverage | None) -> list[str]:
    notices = []
    if coverage is not None:
        low, high = (f"{share:.0%}" for share in coverage.range)
        by_type = coverage.by_type
        differ = len({round(share, 2) for share in by_type.values()}) > 1
        least = f", and least of {min(by_type, key=by_type.__getitem__)}" if differ else ""
        notices.append(
            f"Your labels probably cover {low if low == high else f'{low} to {high}'} of the entities{least}."
        )
    if few := types_with_few_strings(corpus):
        notices.append(f"Under {_FEW_STRINGS} different strings are labelled as {listed(few)}. More terms would help.")
    return notices
