"""Whether scored sentences were also trained on."""

from collections import Counter
from collections.abc import Sequence

from weaktag.datasets.corpus import Corpus, Sentences

CHANCE_OVERLAP = 0.2
"""Up to this share may recur by chance, as datelines and headings do."""


def shared_sentences(scored: Sentences, trained_on: Sequence[Corpus]) -> int:
    """How many of the scored sentences are in the training text too, however they were split into words."""
    counts = Counter("".join(scored[index]) for index in range(len(scored)))
    texts = (corpus.sentences for corpus in trained_on)
    return sum(counts.pop("".join(text[index]), 0) for text in texts for index in range(len(text)))


def was_seen(scored: Sentences, trained_on: Sequence[Corpus]) -> bool:
    """If so, a score on these sentences is no validation score."""
    return shared_sentences(scored, trained_on) > CHANCE_OVERLAP * len(scored)
