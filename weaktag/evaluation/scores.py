"""Precision, recall and F1 of predicted entities: strict, relaxed and by type."""

import logging
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from weaktag.datasets.corpus import Corpus, Misfit, Record, Span
from weaktag.datasets.words import assemble, cut
from weaktag.errors import WeaktagError

log = logging.getLogger(__name__)

THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def score(gold: Corpus, predicted: Sequence[Span]) -> dict[str, Any]:
    """Score spans that count words, as `Corpus.entities` does. Incomplete gold gives recall, and never an F1."""
    known = gold.gold
    matches = _matches(known, predicted)
    # A gold span that allows several types counts under the one predicted for it, or else under its first.
    found = {(span.start, span.end): span.label for span in matches}
    support = Counter(found.get((s.start, s.end), s.label) if has_word_edges(s) else s.label for s in known)
    correct = Counter(span.label for span in matches)
    rate = _entity_rate(predicted, gold)
    if not gold.complete:
        return {
            "known": {"recall": _ratio(len(matches), len(known)), "support": len(known)},
            "types": {
                label: {"recall": correct[label] / support[label], "support": support[label]}
                for label in sorted(support)
            },
            "entity_rate": rate,
        }
    made = Counter(span.label for span in predicted)
    touching, touched = _overlaps(known, predicted)
    return {
        "strict": _measures(_ratio(len(matches), len(predicted)), _ratio(len(matches), len(known))),
        "relaxed": _measures(_ratio(touching, len(predicted)), _ratio(touched, len(known))),
        "types": {
            label: _measures(_ratio(correct[label], made[label]), _ratio(correct[label], support[label]))
            | {"support": support[label]}
            for label in sorted(support | made)
        },
        "entity_rate": rate,
    }


def score_corpora(gold: Corpus, predicted: Corpus) -> dict[str, Any]:
    """Score one corpus against another with the same words. The strict scores are seqeval's."""
    rate = _entity_rate(predicted.entities, predicted)  # Before the gold's edges cut any word in two.
    gold, predicted = _aligned(gold, predicted)
    if gold.types and predicted.types and not set(gold.types) & set(predicted.types):
        log.warning("No type is in both files: %s against %s.", ", ".join(gold.types), ", ".join(predicted.types))
    scores = score(gold, predicted.entities) | {"entity_rate": rate}
    if rows := by_threshold(gold, predicted.entities):
        scores["thresholds"] = rows
    if gold.complete and (gold.entities or predicted.entities):
        scores["strict"] = _seqeval(gold, predicted.entities) or scores["strict"]
    return scores


def by_threshold(gold: Corpus, predicted: Sequence[Span]) -> list[dict[str, float]]:
    """The strict scores of what `tag --threshold` would keep. Empty for partial gold, or spans without scores."""
    if not gold.complete or not predicted or any(span.score is None for span in predicted):
        return []
    scores, right = np.array([span.score for span in predicted]), np.array(right_spans(gold, predicted))
    rows = []
    for threshold in THRESHOLDS:
        if len(kept := right[scores >= threshold]):
            measures = _measures(float(kept.mean()), _ratio(int(kept.sum()), len(gold.gold)))
            rows.append({"threshold": threshold, "spans": len(kept), **measures})
    return rows


def right_spans(gold: Corpus, predicted: Sequence[Span]) -> list[bool]:
    matches = set(_matches(gold.gold, predicted))
    return [span in matches for span in predicted]


def sentence_counts(gold: Corpus, predicted: Sequence[Span]) -> np.ndarray:
    """The numbers of correct, predicted and gold entities in each sentence: [sentences, 3]."""
    bounds = gold.sentences.bounds

    def counted(spans: Sequence[Span]) -> np.ndarray:
        sentences = np.searchsorted(bounds[1:-1], [span.start for span in spans], side="right")
        return np.bincount(sentences, minlength=len(bounds) - 1)

    return np.stack([counted(_matches(gold.gold, predicted)), counted(predicted), counted(gold.gold)], axis=1)


def has_word_edges(span: Span) -> bool:
    """If not, no predicted span equals it, though one may have all of the words that it touches."""
    return not isinstance(span, Misfit) or span.whole_words


def _entity_rate(spans: Sequence[Span], corpus: Corpus) -> float:
    return _ratio(sum(span.end - span.start for span in spans), corpus.sentences.word_count)


def _matches(known: Sequence[Span], predicted: Sequence[Span]) -> list[Span]:
    allowed = {(span.start, span.end): span.labels for span in known if has_word_edges(span)}
    return [span for span in predicted if span.label in allowed.get((span.start, span.end), ())]


def _overlaps(known: Sequence[Span], predicted: Sequence[Span]) -> tuple[int, int]:
    """How many predicted spans overlap a gold span of their type, and how many gold spans are so overlapped."""
    ends = [span.end for span in known]
    touching, touched = set(), set()
    for number, span in enumerate(predicted):
        index = bisect_right(ends, span.start)
        while index < len(known) and known[index].start < span.end:
            if span.label in known[index].labels:
                touching.add(number)
                touched.add(index)
            index += 1
    return len(touching), len(touched)


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _measures(precision: float, recall: float) -> dict[str, float]:
    return {"precision": precision, "recall": recall, "f1": _ratio(2 * precision * recall, precision + recall)}


def _seqeval(gold: Corpus, predicted: Sequence[Span]) -> dict[str, float] | None:
    """None without seqeval, where the count in `score`, which gives the same numbers, has to do."""
    try:
        from seqeval.metrics.sequence_labeling import precision_recall_fscore_support
    except ImportError:
        return None
    found = {(span.start, span.end): span.label for span in _matches(gold.entities, predicted)}
    settled = [replace(span, label=found.get((span.start, span.end), span.label)) for span in gold.entities]
    # seqeval misreads bare types and some names, so it gets IOB2 tags with numbers for types.
    numbers: dict[str, int] = {}

    def tags(spans: Sequence[Span]) -> list[list[str]]:
        row = ["O"] * gold.sentences.word_count
        for span in spans:
            number = numbers.setdefault(span.label, len(numbers))
            row[span.start : span.end] = [f"B-{number}"] + [f"I-{number}"] * (span.end - span.start - 1)
        return [row]

    measures = precision_recall_fscore_support(tags(settled), tags(predicted), average="micro", zero_division=0)
    return dict(zip(("precision", "recall", "f1"), map(float, measures[:3]), strict=True))


def _aligned(gold: Corpus, predicted: Corpus) -> tuple[Corpus, Corpus]:
    """The two corpora with the same words. One text may have been split in two ways, at a span's edge for one."""
    if gold.sentences.words.equals(predicted.sentences.words):
        return gold, predicted
    ours, theirs = ([record for record in corpus.records() if record.words] for corpus in (gold, predicted))
    if [record.text for record in ours] != [record.text for record in theirs]:
        raise _difference(gold, predicted)
    pairs = [_share_words(one, other) for one, other in zip(ours, theirs, strict=True)]
    return (
        Corpus.of((one for one, _ in pairs), complete=gold.complete),
        Corpus.of((other for _, other in pairs), complete=predicted.complete),
    )


def _share_words(one: Record, other: Record) -> tuple[Record, Record]:
    both = [*one.words, *other.words]
    words = sorted(set(cut(both, sorted({edge for word in both for edge in word}))))
    return assemble(one.text, words, (), one.spans), assemble(one.text, words, (), other.spans)


def _difference(gold: Corpus, predicted: Corpus) -> WeaktagError:
    ours, theirs = gold.sentences.words.to_pylist(), predicted.sentences.words.to_pylist()
    pairs = enumerate(zip(ours, theirs, strict=False))
    position = next((index for index, (one, other) in pairs if one != other), min(len(ours), len(theirs)))
    bounds = (gold if position < len(ours) else predicted).sentences.bounds
    sentence = int(np.searchsorted(bounds, position, side="right"))
    one, other = (f"has {words[position]!r}" if position < len(words) else "has ended" for words in (ours, theirs))
    return WeaktagError(
        f"The words differ at sentence {sentence}, word {position - bounds[sentence - 1] + 1}: the gold file {one} "
        f"and the predicted file {other}. Predict on the gold file's own text."
    )
