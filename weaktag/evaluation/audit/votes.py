"""What the voters make of a training text: the evidence that an audit weighs."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from weaktag.datasets.corpus import Corpus, Span
from weaktag.evaluation.coverage import Coverage
from weaktag.sources.dictionaries.spelling import folded_word_spelling

_LEAST_STRINGS = 12
"""A type with fewer distinct strings cannot spare any: the others would not teach what the type is."""


@dataclass(frozen=True, eq=False)
class Votes:
    """Spans count words, as in `Corpus.entities`. Class 0 is O, and class `i` is `corpus.types[i - 1]`."""

    corpus: Corpus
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
        """[words]: doubt in the word's label or, once the voters know better than the labels, in their own choice."""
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
        return {name: number for number, name in enumerate(self.corpus.types, 1)}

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
        if not span.alternatives:
            return span.label
        totals = self.probabilities[span.start : span.end].sum(0)
        return max(span.labels, key=lambda label: totals[self.classes[label]])

    def support(self, span: Span, *, unseen: bool = False) -> float:
        """The mean probability, over the span's words, of the types that it may have."""
        rows = (self.unseen if unseen else self.probabilities)[span.start : span.end]
        return float(sum(rows[:, self.classes[label]].sum() for label in span.labels)) / len(rows)

    def usual(self, span: Span) -> float:
        """How far the span's words are entities wherever they occur. "They" passes for a name only here and there."""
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
    return [folded_word_spelling(word) for word in corpus.sentences.words.to_pylist()]


def string_folds(corpus: Corpus, folds: int) -> np.ndarray:
    """[words]: a labelled word's fold, or -1. All labels of a string share a fold, and each type is spread over all."""
    keys = word_keys(corpus)
    strings = ["".join(keys[span.start : span.end]) for span in corpus.entities]
    counts = Counter(zip(strings, (span.label for span in corpus.entities), strict=True))
    of_type: dict[str, list[str]] = defaultdict(list)
    for (string, label), _ in counts.most_common():
        of_type[label].append(string)
    fold_of: dict[str, int] = {}
    for ranked in of_type.values():
        if len(ranked) >= _LEAST_STRINGS:
            fold_of |= {string: rank % folds for rank, string in enumerate(ranked) if string not in fold_of}
    words = np.full(len(keys), -1)
    for span, string in zip(corpus.entities, strings, strict=True):
        words[span.start : span.end] = fold_of.get(string, -1)
    return words


def pooled(values: np.ndarray, groups: list[str]) -> np.ndarray:
    """Each value replaced by the mean of its group."""
    numbers: dict[str, int] = {}
    group = np.array([numbers.setdefault(name, len(numbers)) for name in groups], dtype=np.int64)
    return (np.bincount(group, values) / np.bincount(group))[group]
