"""The sentences that a review asks about."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import Span, Spans
from weaktag.evaluation.excerpts import Excerpts
from weaktag.models.features import Sample, examples_of_each_type
from weaktag.review.answers import Answer
from weaktag.review.terms import Terms, Types

MOST_WORDS, POOL_WORDS, OPENING_WORDS = 150_000, 30_000, 3000
MOST_SCORING, _SCORING_SHARE = 200, 0.2
_LONGEST = 1000
_CONTEXT_CHARACTERS = 160


class ReviewText:
    """Sentences are numbered within the sample, and spans count its words."""

    def __init__(self, whole: Corpus, case: str, seed: int, *, partly_seen: bool = False) -> None:
        """With `partly_seen`, a sentence with unknown words is one that no source has seen, as beside `--llm`."""
        self.whole, self._excerpts, self._seed = whole, Excerpts(whole), seed
        texts = [self._text(number) for number in range(len(whole.sentences))]
        # By a hash of each sentence, so that a small change of the input is a small change of the draw.
        order = np.argsort(
            [hashlib.sha256(f"{seed} {text}".encode()).hexdigest()[:16] for text in texts], kind="stable"
        )
        seen = _seen(whole) if partly_seen else None
        self._in_whole = self._sample(order, seen)
        self.seen = None if seen is None else self._in_whole.searchsorted(seen)
        """The sentences whose labels can be trained on, unless that is all of them."""
        sampled = len(self._in_whole) < len(texts)
        self.corpus = Sample(whole, self._in_whole).corpus if sampled else whole
        self.terms = Terms(self.corpus, case)
        self.texts = [texts[number] for number in self._in_whole]
        self.numbers = {text: number for number, text in reversed(list(enumerate(self.texts)))}
        """Of copies of a sentence, the first is asked about."""
        drawn = dict.fromkeys(self.numbers[texts[it]] for it in order if texts[it] in self.numbers)
        short = [number for number in drawn if self.corpus.sentences.lengths[number] <= _LONGEST]
        self.scoring = short[: min(MOST_SCORING, int(_SCORING_SHARE * len(self.numbers)))]
        """The random sentences that are set aside for scoring, in the order of asking."""
        self.others = short[len(self.scoring) :]
        """The other sentences that can be asked about, in a random order."""
        # Where most documents are one sentence, the input is probably a running text with a sentence on each line.
        self._documents = whole.documents * (np.median(np.bincount(whole.documents)) > 1)

    def _sample(self, order: np.ndarray, seen: np.ndarray | None) -> np.ndarray:
        # Without labels to train on, more than a pool of sentences would only put off the first round.
        most = MOST_WORDS if self.whole.entities and seen is None else POOL_WORDS
        drawn = order[: max(1, np.searchsorted(np.cumsum(self.whole.sentences.lengths[order]), most, "right"))]
        # The first questions come from the opening, before the rest of a long text has been read.
        opening = np.flatnonzero(self.whole.sentences.bounds[:-1] < OPENING_WORDS)
        return np.union1d(np.union1d(drawn, opening), examples_of_each_type(self.whole) if seen is None else seen)

    def training_text(self, types: Types) -> Corpus:
        """The whole text, or what the sources have seen of it, with the labels after the answers about terms."""
        if self.seen is not None:
            return Sample(self.terms.corrected_corpus(types), self.seen).corpus
        return (self.terms if self.corpus is self.whole else Terms(self.whole, self.terms.case)).corrected_corpus(types)

    def pool(self, needed: Sequence[int], draw: int) -> np.ndarray:
        """The sentences that a round tags and chooses from: a fresh draw, and the `needed` ones."""
        lengths = self.corpus.sentences.lengths
        order = np.random.default_rng([self._seed, draw]).permutation(len(lengths))
        drawn = order[: 1 + np.searchsorted(np.cumsum(lengths[order]), POOL_WORDS)]
        return np.union1d(drawn, needed).astype(np.int64)

    @property
    def notices(self) -> list[str]:
        if self.corpus is self.whole:
            return []
        return [
            f"The questions come from a random sample: {self.corpus.sentences.word_count:,} of the "
            f"{self.whole.sentences.word_count:,} words. Finish uses the whole text."
        ]

    def sentence(self, number: int) -> Span:
        return self.terms.excerpts.sentence(number)

    def within(self, numbers: Iterable[int], spans: Spans) -> list[Span]:
        return [span for number in sorted(numbers) for span in spans.overlapping(*self.sentence(number).edges)]

    def record(self, number: int, spans: Sequence[Span] = ()) -> Record:
        """A sentence as a record of its own, with those of the sorted `spans` that are in it."""
        own, there = self.sentence(number), int(self._in_whole[number])
        shift = self._excerpts.sentence(there).start - own.start
        moved = [it.moved(it.start + shift, it.end + shift) for it in Spans(spans).overlapping(own.start, own.end)]
        return self._excerpts.record(there, moved)

    def placed(self, answer: Answer) -> tuple[int, list[Span]] | None:
        """An answered sentence's number and entities. None if the text no longer has it with the same words."""
        if (number := self.numbers.get(answer.text)) is None:
            return None
        words = self.record(number).words
        first = self.sentence(number).start
        starts = {start: word for word, (start, _) in enumerate(words, first)}
        ends = {end: word + 1 for word, (_, end) in enumerate(words, first)}
        if any(start not in starts or end not in ends for start, end, _ in answer.spans):
            return None
        return number, [Span(starts[start], ends[end], label) for start, end, label in answer.spans]

    def context(self, number: int) -> dict[str, Any]:
        """The sentences before and after it in its document, cut short if they are long."""
        there, most, documents = int(self._in_whole[number]), _CONTEXT_CHARACTERS, self._documents
        before, after = (
            self._text(it) if 0 <= it < len(documents) and documents[it] == documents[there] else ""
            for it in (there - 1, there + 1)
        )
        return {
            "before": "…" * (len(before) > most) + before[-most:],
            "after": after[:most] + "…" * (len(after) > most),
        }

    def _text(self, number: int) -> str:
        return self._excerpts.text(self._excerpts.sentence(number))


def _seen(corpus: Corpus) -> np.ndarray | None:
    """The sentences without an unknown word, or None if that is all of them."""
    rows = (np.isin(range(len(record.words)), record.unknown) for record in corpus.records())
    unseen = np.logical_or.reduceat(np.concatenate(list(rows)), corpus.sentences.bounds[:-1])
    return np.flatnonzero(~unseen) if unseen.any() else None
