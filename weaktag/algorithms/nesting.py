"""When the labels call for the span head, and what they make of it: how wide its spans are, and whether they nest."""

import logging
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import Span, Spans, warn_left_out
from weaktag.errors import counted

log = logging.getLogger(__name__)

LEAST_WIDTH, MOST_WIDTH = 8, 32
"""In words. A dictionary's terms are shorter than the entities like them, so the labels alone cannot set the least."""
_OF_ALL, _OF_EACH_TYPE = 0.995, 0.95
"""The shares of the entities that the width holds. Time grows with it, so a few outliers do not set it."""
_LEAST_INNER, _LEAST_INNER_SHARE = 2, 0.02
"""Fewer inner entities than this are more likely slips than a scheme."""


def nests(corpus: Corpus) -> bool:
    """Whether enough entities lie within others, and more of them than are too long for the span head."""
    inner, entities = len(corpus.entities.inner()), corpus.entities
    too_long = sum(span.end - span.start > MOST_WIDTH for span in entities)
    return inner >= max(_LEAST_INNER, _LEAST_INNER_SHARE * len(entities), too_long + 1)


def longest_span(corpora: Sequence[Corpus]) -> int:
    """The width that holds nearly all of each type's entities. A warning counts the others."""
    widths = defaultdict(list)
    for span in (span for corpus in corpora for span in corpus.entities):
        widths[span.label].append(span.end - span.start)
    groups = [(np.concatenate(list(widths.values())), _OF_ALL), *((each, _OF_EACH_TYPE) for each in widths.values())]
    needed = max(np.quantile(np.array(each), share, method="inverted_cdf") for each, share in groups)
    longest = int(np.clip(needed, LEAST_WIDTH, MOST_WIDTH))
    if longer := sum(width > longest for each in widths.values() for width in each):
        level = logging.WARNING if needed > longest else logging.INFO
        log.log(
            level, "decoder=spans finds up to %d words, which is too few for %s.", longest, counted(longer, "label")
        )
    return longest


def learns_nested(corpus: Corpus, clean: Corpus | None) -> bool:
    """Annotations decide. Only without clean sentences do a dictionary's matches within one another count."""
    if clean is not None and clean.complete:
        return bool(corpus.entities.inner() or clean.entities.inner())
    return bool(corpus.entities.inner() or corpus.nested or (clean and clean.entities.inner()))


def training_labels(corpus: Corpus, clean: Corpus | None, nested: bool) -> Corpus:
    """The corpus with the spans that a head can hold, and with the same words. A warning counts those left out."""
    given = Spans((*corpus.entities, *corpus.nested)) if nested else corpus.entities
    kept = given.uncrossed() if nested else given.flat()
    warn_left_out(len(given) - len(kept), "the training labels", "cross" if nested else "overlap")
    if clean is not None:
        usable = clean.entities.uncrossed() if nested else clean.entities.flat()
        warn_left_out(len(clean.entities) - len(usable), "the clean sentences", "cross" if nested else "overlap")
    if kept is corpus.entities:
        return corpus
    soft = _with_certain_nests(corpus.soft, kept) if corpus.soft else ()
    return corpus.with_entities(kept, complete=corpus.complete, outside=corpus.outside, soft=soft)


def _with_certain_nests(soft: Sequence[Span], entities: Spans) -> list[Span]:
    """The label model takes spans within one another for rivals, so its probabilities do not hold for them."""
    nests = Spans(span for span in entities if len(entities.overlapping(*span.edges)) > 1)
    certain = (Span(*span.edges, label, score=1 / len(span.labels)) for span in nests for label in span.labels)
    return [*(span for span in soft if not nests.overlapping(*span.edges)), *certain]
