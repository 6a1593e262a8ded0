"""The voters' predictions on their training text, and what they point to: wrong labels, missed entities, and the
sentences most worth annotating. Spans count words, as in `Corpus.entities`.
"""

import heapq
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from weaktag.datasets.corpus import Corpus, Sentences
from weaktag.datasets.spans import Span, Spans
from weaktag.evaluation.coverage import Coverage
from weaktag.sources.dictionaries.spelling import folded_word_spelling

Reason = Literal["no entity", "other type", "other boundary", "unsure"]
_LEAST_DOUBT = 0.5
"""A label with this much doubt is a suspect."""
_BOUNDARY_WEIGHT = 0.75
"""A label that is only too short teaches nothing false about its own words, so it ranks below one that does."""
_MOST_GROWTH = 10
"""How many words a suggested correction may add on each side of a label."""

_OVERHEAD = 20
"""A sentence costs an annotator its words and this many more, which keeps headlines from being preferred."""
_LONGEST_SENTENCE = 200
_SETTLED = 0.1
"""Less doubt than this counts as none, or the many words that are surely O would add up."""


@dataclass(frozen=True, eq=False)
class Votes:
    """The voters' predictions for a corpus with flat labels. Class 0 is O, and class `i` is `types[i - 1]`."""

    corpus: Corpus
    types: tuple[str, ...]
    probabilities: np.ndarray
    """[words, classes]: the voters' mean."""
    unseen: np.ndarray
    """The same, but a labelled word's row is from a voter that saw no label of that string, if there was one."""
    predicted: list[Span]
    coverage: Coverage | None = None
    tuned: bool = False
    """Whether the voters have gone on to learn from clean sentences."""

    @cached_property
    def doubt(self) -> np.ndarray:
        """[words]: 1 minus the probability of the word's label or, for tuned voters, of their own best class."""
        sure = self.probabilities.max(1) if self.tuned else self.unseen[np.arange(len(self.unseen)), self.labelled]
        return (1 - sure).clip(min=0)  # A sum of rounded probabilities may exceed 1.

    @cached_property
    def keys(self) -> list[str]:
        return word_keys(self.corpus)

    @cached_property
    def labelled(self) -> np.ndarray:
        """[words]: the class of each word's label. Of several that it may have, the most probable."""
        classes = np.zeros(len(self.probabilities), dtype=np.int64)
        for span in self.corpus.entities:
            classes[span.start : span.end] = self.classes[self.likeliest(span)]
        return classes

    @cached_property
    def classes(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.types, 1)}

    @cached_property
    def _usually_entity(self) -> np.ndarray:
        return pooled(1 - self.probabilities[:, 0], self.keys)

    @cached_property
    def _sentence_edges(self) -> frozenset[int]:
        return frozenset(self.corpus.sentences.bounds.tolist())

    def key(self, span: Span) -> str:
        """The same for two spans with the same string, whatever its case."""
        return "".join(self.keys[span.start : span.end])

    def likeliest(self, span: Span) -> str:
        """Of the types that the span may have, the one that the voters prefer."""
        if not span.alternatives:
            return span.label
        totals = self.probabilities[span.start : span.end].sum(0)
        return max(span.labels, key=lambda label: totals[self.classes[label]])

    def support(self, span: Span, *, unseen: bool = False) -> float:
        """The mean probability, over the span's words, of the types that it may have."""
        rows = (self.unseen if unseen else self.probabilities)[span.start : span.end]
        return float(sum(rows[:, self.classes[label]].sum() for label in span.labels)) / len(rows)

    def usual(self, span: Span) -> float:
        """The mean probability that its words are in an entity, over all their occurrences: low for "They"."""
        return float(self._usually_entity[span.start : span.end].mean())

    def neighbours(self, span: Span) -> list[int]:
        """The word before the span and the word after it, where its sentence has them."""
        sides = (span.start, span.start - 1), (span.end, span.end)
        return [word for edge, word in sides if edge not in self._sentence_edges]

    def whole(self, span: Span) -> float:
        """The probability that no unlabelled neighbour continues the span."""
        number = self.classes[self.likeliest(span)]
        free = [word for word in self.neighbours(span) if not self.labelled[word]]
        return float(np.prod(1 - self.probabilities[free, number]))


def word_keys(corpus: Corpus) -> list[str]:
    """Each word in the form in which dictionaries compare it when they ignore case."""
    return [folded_word_spelling(word) for word in corpus.sentences.words.to_pylist()]


def pooled(values: np.ndarray, groups: list[str]) -> np.ndarray:
    """Each value replaced by the mean of its group."""
    numbers: dict[str, int] = {}
    group = np.array([numbers.setdefault(name, len(numbers)) for name in groups], dtype=np.int64)
    return (np.bincount(group, values) / np.bincount(group))[group]


@dataclass(frozen=True)
class Suspect:
    """A label that is probably wrong."""

    span: Span
    """The label. Its score is the doubt."""
    reason: Reason
    suggestion: Span | None
    """The span that the voters would put in its place."""


def suspect_labels(votes: Votes) -> list[Suspect]:
    """The labels that the voters doubt, the most doubtful first."""
    labels = votes.corpus.entities
    here = np.array([votes.support(span) for span in labels])
    unseen = np.array([votes.support(span, unseen=True) for span in labels])
    # Voters learn a frequent wrong label by heart, so average them with those that never saw the string.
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
    """Why the voters doubt the label, and what they suggest."""

    def opinion(start: int, end: int) -> int:
        return int((votes.probabilities[start:end] + votes.unseen[start:end]).sum(0).argmax())

    kind = opinion(span.start, span.end)
    if not kind:
        return Suspect(span, "no entity", None)
    agreeing = [word for word in range(span.start, span.end) if opinion(word, word + 1)] or [span.start, span.end - 1]
    better = Span(agreeing[0], agreeing[-1] + 1, votes.types[kind - 1])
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


def choose_sentences(
    votes: Votes, count: int, annotated: Sentences | None = None, *, barred: Collection[int] = ()
) -> list[int]:
    """The sentences that cover the words which the voters doubt most, as in `covering_sentences`."""
    return covering_sentences(votes.corpus.sentences, votes.keys, votes.doubt, count, annotated, barred)


def covering_sentences(
    sentences: Sentences,
    keys: list[str],
    doubt: np.ndarray,
    count: int,
    annotated: Sentences | None = None,
    barred: Collection[int] = (),
) -> list[int]:
    """Greedily cover the words that are most in doubt. A word counts once, and more if it is frequent.

    The words of `annotated` count as covered. The `barred` sentences and their copies are only passed over.
    """
    frequency = Counter(keys)
    worth = np.sqrt(doubt * pooled(doubt, keys) * np.array([frequency[key] for key in keys]))
    worth *= doubt > _SETTLED
    done = {tuple(map(folded_word_spelling, annotated[i])) for i in range(len(annotated))} if annotated else set()
    covered = {key for sentence in done for key in sentence}
    taken = {"".join(sentence) for sentence in done}
    taken |= {"".join(keys[sentences.bounds[number] : sentences.bounds[number + 1]]) for number in barred}

    def gain(sentence: int) -> float:
        words = range(sentences.bounds[sentence], sentences.bounds[sentence + 1])
        fresh = {keys[word]: worth[word] for word in words if keys[word] not in covered}
        return float(sum(fresh.values())) / (len(words) + _OVERHEAD)

    # Gains only fall, so a sentence's old gain bounds its new one, and few have to be weighed again.
    bounds = np.add.reduceat(worth, sentences.bounds[:-1]) / (sentences.lengths + _OVERHEAD)
    queue = [
        (-float(bounds[sentence]), int(sentence)) for sentence in np.flatnonzero(sentences.lengths <= _LONGEST_SENTENCE)
    ]
    heapq.heapify(queue)
    chosen: list[int] = []
    while queue and len(chosen) < count:
        _, sentence = heapq.heappop(queue)
        words = keys[sentences.bounds[sentence] : sentences.bounds[sentence + 1]]
        if "".join(words) in taken:
            continue
        if queue and (now := gain(sentence)) < -queue[0][0]:
            heapq.heappush(queue, (-now, sentence))
        else:
            chosen.append(sentence)
            covered.update(words)
            taken.add("".join(words))
    return chosen


def pre_annotations(votes: Votes, doubted: Sequence[Span]) -> Spans:
    """A start for the annotator: the labels that are not in doubt, and between them the voters' entities.

    Tuned voters are more accurate than the labels, so with them it is their entities alone.
    """
    if votes.tuned:
        return Spans(Span(span.start, span.end, span.label) for span in votes.predicted)
    dropped = {span.start for span in doubted}
    kept = Spans(Span(s.start, s.end, votes.likeliest(s)) for s in votes.corpus.entities if s.start not in dropped)
    found = [
        Span(span.start, span.end, span.label)
        for span in votes.predicted
        if not kept.overlapping(span.start, span.end) and votes.support(span, unseen=True) > 0.5
    ]
    return Spans([*kept, *found])
