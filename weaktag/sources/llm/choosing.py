"""Which parts of the text a language model is asked about: varied ones first, then those that a voter doubts.

The order does not depend on the seed, the other sources or the number of sentences. So changing one of those takes no
request, except for the sentences that a larger number adds.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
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
"""The passages to choose among, or four times the number taken if that is more. A voter has to read them all."""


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


def next_round(
    candidates: Sequence[Passage], taken: Sequence[int], doubt: Callable[[Sentences], np.ndarray] | None
) -> list[int]:
    """The numbers of the passages that best cover the frequent and doubtful words which the `taken` ones lack.

    `candidates` are shuffled, since only the first are looked at. Without `doubt`, all words are equally doubtful.
    """
    pool = Sentences.of(passage.strings() for passage in candidates[: max(_POOL, 4 * len(taken))])
    keys, count = [folded_word_spelling(word) for word in pool.words.to_pylist()], len(taken) or VARIED
    doubts = doubt(pool) if doubt else np.ones(len(keys))
    chosen = covering_sentences(pool, keys, doubts, count, pool.select(np.array(taken, dtype=np.int64)))
    # Very long sentences, and copies in another letter case, come last.
    used = {*taken, *chosen}
    return [*chosen, *(number for number in range(len(pool)) if number not in used)][:count]
