"""Which parts of the text a language model is asked about: varied ones first, then those that a voter doubts.

The order follows from the text and the model's answers, and not from the seed, the other sources or the number of
sentences. So changing one of those asks about no sentence anew, except for those that a larger number adds.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from weaktag.datasets.corpus import Record, Sentences
from weaktag.evaluation.votes import covering_sentences
from weaktag.sources.dictionaries.spelling import folded_word_spelling

VARIED = 150
"""This many passages are chosen for their variety. Each later round doubles the number."""
LONGEST = 10_000
"""Characters. A longer sentence is not sent."""
_SHORT_RECORD = 60
_POOL = 2000
"""The passages to choose among, or four times the wanted number if that is more. A voter has to read them all."""


class Passage(NamedTuple):
    """What one request is about: a whole record of up to 60 words, or one sentence of a longer record."""

    text: str
    start: int
    """Its offset in the record's text."""
    words: Sequence[tuple[int, int]]
    """With offsets in the record's text."""
    sentences: int

    def strings(self) -> list[str]:
        return [self.text[start - self.start : end - self.start] for start, end in self.words]


def passages(record: Record) -> Iterator[Passage]:
    if len(record.words) > _SHORT_RECORD:
        for first, last in pairwise((0, *record.sentence_ends)):
            start, end = record.words[first][0], record.words[last - 1][1]
            yield Passage(record.text[start:end], start, record.words[first:last], 1)
    elif record.words:
        yield Passage(record.text, 0, record.words, len(record.sentence_ends))


def within(order: Iterable[Passage], sentences: int) -> list[Passage]:
    """The first passages, as many as have that number of sentences between them, and at least one."""
    order = list(order)
    return order[: max(1, sum(total <= sentences for total in accumulate(it.sentences for it in order)))]


def shuffled(given: Iterable[Passage]) -> list[Passage]:
    """In an order that does not change when others are added."""
    return sorted(given, key=lambda passage: hashlib.sha256(passage.text.encode()).digest())


class Pool:
    """A sample of the passages, from which `wanted` sentences are chosen."""

    def __init__(self, given: Iterable[Passage], wanted: int) -> None:
        self.passages = shuffled(given)[: max(_POOL, 4 * wanted)]
        self.sentences = Sentences.of(passage.strings() for passage in self.passages)

    def next(self, count: int, taken: Sequence[int] = (), doubt: np.ndarray | None = None) -> list[int]:
        """The passages that cover the most frequent and most doubtful words, of those that the `taken` ones lack."""
        keys = [folded_word_spelling(word) for word in self.sentences.words.to_pylist()]
        doubt = np.ones(len(keys)) if doubt is None else doubt
        chosen = covering_sentences(self.sentences, keys, doubt, count, self.sentences.select(np.array(taken, int)))
        # Very long sentences, and copies in another letter case, come last.
        used = {*taken, *chosen}
        return [*chosen, *(number for number in range(len(self.passages)) if number not in used)][:count]
