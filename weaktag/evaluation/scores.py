"""Precision, recall and F1 of predicted entities, their intervals, and the calibration of the spans' own scores."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from weaktag.datasets.corpus import Corpus, Sentences
from weaktag.datasets.spans import Misfit, Span, Spans, covered

THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)

FEW_ENTITIES = 50
"""A score on fewer entities is marked, wherever scores are compared."""

_RESAMPLES = 2000
_SIGNIFICANCE = 0.05
_FINEST_P_VALUE = 0.001
"""What that number of resamples can still show."""

SHARED_BY_CHANCE = 0.2
"""Up to this share of the scored sentences may be in the training text by chance, as datelines and headings are."""

_BINS = 10


def score(gold: Corpus, predicted: Sequence[Span]) -> dict[str, Any]:
    """Score spans that count words, as `Corpus.entities` does. `entity_rate` is the share of the words in them."""
    words = gold.sentences.word_count
    rate = _ratio(int(covered(predicted, words).sum()), words)
    return span_scores(gold.gold, predicted, gold.complete) | {"entity_rate": rate}


def span_scores(known: Spans, predicted: Sequence[Span], complete: bool) -> dict[str, Any]:
    """Incomplete gold gives recall, and never an F1. Spans may overlap on either side, and every one counts."""
    matches = strict_matches(known, predicted)
    # A gold span that allows several types counts under the one predicted for it, or else under its first.
    support = Counter(predicted[matches[i]].label if i in matches else span.label for i, span in enumerate(known))
    correct = Counter(predicted[number].label for number in matches.values())
    inner = _inner_recall(known, matches)
    if not complete:
        return inner | {
            "known": {"recall": _ratio(len(matches), len(known)), "support": len(known)},
            "types": {
                label: {"recall": correct[label] / support[label], "support": support[label]}
                for label in sorted(support)
            },
        }
    made = Counter(span.label for span in predicted)
    return {
        "strict": _measures(_ratio(len(matches), len(predicted)), _ratio(len(matches), len(known))),
        "relaxed": _relaxed(known, predicted, matches),
        "types": {
            label: _measures(_ratio(correct[label], made[label]), _ratio(correct[label], support[label]))
            | {"support": support[label]}
            for label in sorted(support | made)
        },
    } | inner


def _inner_recall(known: Spans, matches: Mapping[int, int]) -> dict[str, Any]:
    """Of the gold entities that lie within another, if there are any."""
    if known.is_flat:
        return {}
    edges = {span.edges for span in known.inner()}
    inner = [span.inner if isinstance(span, Misfit) else span.edges in edges for span in known]
    found = sum(inner[number] for number in matches)
    return {"inner": {"recall": found / sum(inner), "support": sum(inner)}} if any(inner) else {}


def headline(scores: Mapping[str, Any]) -> dict[str, float]:
    """Strict precision, recall and F1; for a partial set, which has no F1, the recall on its known spans."""
    if "strict" not in scores:
        return {"known_recall": scores["known"]["recall"]}
    # MLflow's comparison opens on the metric that was logged first.
    return {name: scores["strict"][name] for name in ("f1", "precision", "recall")}


def by_threshold(known: Sequence[Span], predicted: Sequence[Span], complete: bool) -> list[dict[str, float]]:
    """The strict scores of what `tag --threshold` would keep. Empty for partial gold, or spans without scores."""
    if not complete or not predicted or any(span.score is None for span in predicted):
        return []
    scores = np.array([span.score for span in predicted])
    right = np.isin(np.arange(len(predicted)), list(strict_matches(known, predicted).values()))
    rows = []
    for threshold in THRESHOLDS:
        if len(kept := right[scores >= threshold]):
            measures = _measures(float(kept.mean()), _ratio(int(kept.sum()), len(known)))
            rows.append({"threshold": threshold, "spans": len(kept), **measures})
    return rows


def strict_matches(known: Sequence[Span], predicted: Sequence[Span]) -> dict[int, int]:
    """For each gold span that was found, by its position, the position of the prediction that found it.

    A prediction finds a gold span with its edges that allows its type. Each is in at most one pair, and there are as
    many pairs as can be. Higher scores go first, so the pairs above a threshold are also as many as can be.
    """
    findable = [number for number, span in enumerate(known) if has_word_edges(span)]
    only = {(known[number].start, known[number].end): number for number in findable}
    pairs = [
        (true, number)
        for number, span in enumerate(predicted)
        if (true := only.get((span.start, span.end))) is not None and span.label in known[true].labels
    ]
    if len(only) == len(findable) and len(matches := dict(pairs)) == len(pairs):
        return matches  # As is usual, no two spans compete for one partner.

    matches, at_edges = {}, defaultdict(list)
    for number in findable:
        at_edges[known[number].edges].append(number)

    def pair(prediction: int, tried: set[int]) -> bool:
        """Take a gold span that is free, or whose prediction can move on to another: an augmenting path."""
        span = predicted[prediction]
        for number in at_edges.get(span.edges, ()):
            if span.label in known[number].labels and number not in tried:
                tried.add(number)
                if number not in matches or pair(matches[number], tried):
                    matches[number] = prediction
                    return True
        return False

    for prediction in sorted(range(len(predicted)), key=lambda number: -(predicted[number].score or 0)):
        pair(prediction, set())
    return matches


def right_spans(gold: Corpus, predicted: Sequence[Span]) -> list[bool]:
    """For each prediction, whether the strict score counts it as right."""
    right = set(strict_matches(gold.gold, predicted).values())
    return [number in right for number in range(len(predicted))]


def sentence_counts(gold: Corpus, predicted: Sequence[Span]) -> np.ndarray:
    """The numbers of correct, predicted and gold entities in each sentence: [sentences, 3]."""
    bounds = gold.sentences.bounds

    def by_sentence(spans: Sequence[Span]) -> np.ndarray:
        sentences = np.searchsorted(bounds[1:-1], [span.start for span in spans], side="right")
        return np.bincount(sentences, minlength=len(bounds) - 1)

    right = [predicted[number] for number in strict_matches(gold.gold, predicted).values()]
    return np.stack([by_sentence(right), by_sentence(predicted), by_sentence(gold.gold)], axis=1)


def has_word_edges(span: Span) -> bool:
    """Whether a gold span starts and ends where words do. Otherwise no prediction can equal it."""
    return not isinstance(span, Misfit) or span.whole_words


def _relaxed(known: Spans, predicted: Sequence[Span], matches: Mapping[int, int]) -> dict[str, float]:
    """A span on either side counts if it overlaps one of its type on the other, as all strict `matches` do."""
    found, right = Spans(predicted), set(matches.values())
    wrong = [span for number, span in enumerate(predicted) if number not in right]
    missed = [span for number, span in enumerate(known) if number not in matches]
    precise = sum(any(span.label in true.labels for true in known.overlapping(*span.edges)) for span in wrong)
    recalled = sum(any(span.label in true.labels for span in found.overlapping(*true.edges)) for true in missed)
    return _measures(_ratio(len(matches) + precise, len(predicted)), _ratio(len(matches) + recalled, len(known)))


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _measures(precision: float, recall: float) -> dict[str, float]:
    return {"precision": precision, "recall": recall, "f1": _ratio(2 * precision * recall, precision + recall)}


def total_f1(counts: np.ndarray) -> float:
    """Strict F1 over all the sentences, from their `sentence_counts`."""
    return float(_f1(counts.sum(0, keepdims=True))[0])


def interval(counts: np.ndarray, seed: int = 0) -> tuple[float, float]:
    """The 95% bootstrap interval of strict F1, from resamples of the `sentence_counts`."""
    low, high = np.quantile(_f1(_resampled(np.asarray(counts), seed)), [0.025, 0.975])
    return float(low), float(high)


def paired_p_value(counts_a: np.ndarray, counts_b: np.ndarray, seed: int = 0) -> float:
    """The share of resamples, the same for both systems, in which a's F1 is no higher than b's."""
    totals = _resampled(np.hstack([counts_a, counts_b]), seed)
    # Counting one more keeps a finite number of resamples from claiming certainty.
    return (int(np.sum(_f1(totals[:, :3]) <= _f1(totals[:, 3:]))) + 1) / (_RESAMPLES + 1)


def paired_interval(counts_a: np.ndarray, counts_b: np.ndarray, seed: int = 0) -> tuple[float, float]:
    """The 95% bootstrap interval of a's F1 minus b's, from the same resamples as `paired_p_value`."""
    totals = _resampled(np.hstack([counts_a, counts_b]), seed)
    low, high = np.quantile(_f1(totals[:, :3]) - _f1(totals[:, 3:]), [0.025, 0.975])
    return float(low), float(high)


def shared_level(comparisons: int) -> float:
    """The p-value below which one differs from the best. That is the luckiest of many, so they share the 5%."""
    return max(_SIGNIFICANCE / max(1, comparisons), _FINEST_P_VALUE)


def _resampled(counts: np.ndarray, seed: int) -> np.ndarray:
    """The column totals of each resample: [resamples, columns]."""
    if not len(counts):
        return np.zeros((_RESAMPLES, counts.shape[1]))
    # Sentences with equal counts are interchangeable, so one multinomial draw over the kinds is a whole resample.
    kinds, sizes = np.unique(counts, axis=0, return_counts=True)
    return np.random.default_rng(seed).multinomial(len(counts), sizes / len(counts), _RESAMPLES) @ kinds


def _f1(totals: np.ndarray) -> np.ndarray:
    return 2 * totals[:, 0] / np.maximum(totals[:, 1] + totals[:, 2], 1)


def shared_sentences(scored: Sentences, trained_on: Sequence[Corpus]) -> int:
    """How many of the scored sentences are in the training text too, however they were split into words."""
    counts = Counter("".join(scored[index]) for index in range(len(scored)))
    texts = (corpus.sentences for corpus in trained_on)
    return sum(counts.pop("".join(text[index]), 0) for text in texts for index in range(len(text)))


def was_seen(scored: Sentences, trained_on: Sequence[Corpus]) -> bool:
    """Whether so many were trained on that a score on them is no validation score."""
    return shared_sentences(scored, trained_on) > SHARED_BY_CHANCE * len(scored)


def judged(gold: Corpus, predicted: Sequence[Span]) -> tuple[np.ndarray, np.ndarray]:
    """[spans] each: the score, and whether the span is right."""
    return np.array([span.score for span in predicted], dtype=float), np.array(right_spans(gold, predicted), dtype=bool)


def calibration_error(scores: np.ndarray, right: np.ndarray) -> float:
    """The gap between the mean score and the share right in each tenth of the scale, averaged over the spans."""
    bins = np.minimum((scores * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, scores - right)).sum() / max(len(right), 1))
