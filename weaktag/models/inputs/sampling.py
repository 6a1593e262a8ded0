"""Training on a sample of a text, when the user limits the size of its cached features."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import Span, Spans
from weaktag.errors import WeaktagError

LIMIT = "WEAKTAG_FEATURES_GB"
_FIRST_FOR_EACH_TYPE = 20


@dataclass(frozen=True, eq=False)
class Sample:
    """Some sentences of a corpus, in their order."""

    whole: Corpus
    sentences: np.ndarray
    bytes_per_word: int
    limit: int
    """In bytes."""

    @cached_property
    def corpus(self) -> Corpus:
        corpus = Corpus.of(self._records(), complete=self.whole.complete)
        return replace(corpus, outside=self._in_sample(self.whole.outside), soft=self._in_sample(self.whole.soft))

    def _in_sample(self, spans: Sequence[Span]) -> tuple[Span, ...]:
        """What the sample has of each span, at its place there."""
        if not spans:
            return ()
        words = self.whole.sentences.positions(self.sentences)
        edges = np.searchsorted(words, [(span.start, span.end) for span in spans]).tolist()
        return tuple(span.moved(start, end) for span, (start, end) in zip(spans, edges, strict=True) if start < end)

    def _records(self) -> Iterator[Record]:
        kept = iter(np.isin(np.arange(len(self.whole.sentences)), self.sentences).tolist())
        for record in self.whole.records():
            parts = [range(*ends) for ends in pairwise((0, *record.sentence_ends)) if next(kept)]
            if parts:
                words = [record.words[index] for part in parts for index in part]
                starts, unknown = {start for start, _ in words}, {record.words[index] for index in record.unknown}
                yield replace(
                    record,
                    words=words,
                    sentence_ends=np.cumsum([len(part) for part in parts]).tolist(),
                    spans=[span for span in record.spans if span.start in starts],
                    unknown=[index for index, word in enumerate(words) if word in unknown],
                )

    def in_whole(self, entities: Sequence[Span]) -> Spans:
        """The sample's entities at their places in the whole corpus, with the known ones of the other sentences."""
        words = self.whole.sentences.positions(self.sentences)
        moved = [replace(span, start=int(words[span.start]), end=int(words[span.end - 1]) + 1) for span in entities]
        sampled = np.isin(_sentences_of(self.whole), self.sentences)
        others = [replace(span, score=1.0) for span, has in zip(self.whole.entities, sampled, strict=True) if not has]
        return Spans([*moved, *others])

    def as_json(self) -> dict[str, Any]:
        labelled = np.unique(_sentences_of(self.whole))
        return {
            "words": int(self.whole.sentences.lengths[self.sentences].sum()),
            "of_words": self.whole.sentences.word_count,
            "sentences": len(self.sentences),
            "of_sentences": len(self.whole.sentences),
            "labelled_sentences": int(np.isin(labelled, self.sentences).sum()),
            "of_labelled_sentences": len(labelled),
            "limit_gb": self.limit / 1e9,
        }

    @cached_property
    def notice(self) -> str:
        counts = self.as_json()
        return (
            f"Training on a sample: {counts['words']:,} of the {counts['of_words']:,} words, with "
            f"{counts['labelled_sentences']:,} of the {counts['of_labelled_sentences']:,} labelled sentences. The "
            f"encoder's features for the whole text need {counts['of_words'] * self.bytes_per_word / 1e9:.3g} GB, and "
            f"may take {counts['limit_gb']:.3g} GB, as {LIMIT} says."
        )


def sample_within_limit(corpus: Corpus, bytes_per_word: int) -> Sample | None:
    """None if no limit is set, or if the features of the whole corpus are within it.

    Labelled sentences are taken first. The order does not depend on a run's seed, so that seeds share their features.
    """
    text, limit = corpus.sentences, _stated_limit()
    if limit is None or text.word_count * bytes_per_word <= limit:
        return None
    order = np.random.default_rng(0).permutation(len(text))
    priority, sentence_of = np.full(len(text), 2), _sentences_of(corpus)
    priority[sentence_of] = 1
    labels = np.array([span.label for span in corpus.entities])
    for label in corpus.types:  # However rare a type is, the sample has it.
        priority[np.unique(sentence_of[labels == label])[:_FIRST_FOR_EACH_TYPE]] = 0
    order = order[np.argsort(priority[order], kind="stable")]
    count = np.searchsorted(np.cumsum(text.lengths[order]), limit // bytes_per_word, side="right")
    if count < np.sum(priority == 0):
        raise WeaktagError(
            f"The encoder's features may take {limit / 1e9:.3g} GB, which is too little for even a few sentences of "
            f"each type. Raise {LIMIT}."
        )
    return Sample(corpus, np.sort(order[:count]), bytes_per_word, limit)


def _sentences_of(corpus: Corpus) -> np.ndarray:
    """[entities]: the sentence that each is in."""
    return np.searchsorted(corpus.sentences.bounds, [span.start for span in corpus.entities], side="right") - 1


def _stated_limit() -> int | None:
    if not (stated := os.environ.get(LIMIT)):
        return None
    try:
        if float(stated) > 0:
            return math.ceil(float(stated) * 1e9)
    except (ValueError, OverflowError):
        pass
    raise WeaktagError(f"{LIMIT} is {stated!r}. Give a number of gigabytes above 0, such as 50.")
