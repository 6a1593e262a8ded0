"""The sentences most worth annotating next."""

import heapq
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from weaktag.datasets.corpus import Sentences, Span
from weaktag.datasets.spans import Spans
from weaktag.evaluation.audit.votes import Votes, pooled
from weaktag.sources.dictionaries.spelling import folded_word_spelling

_OVERHEAD = 20
"""A sentence costs an annotator its words and this many more, which keeps headlines from being preferred."""
_LONGEST = 200
_SETTLED = 0.1
"""Less doubt than this counts as none, or the many words that are surely O would add up."""


def choose_sentences(
    votes: Votes, count: int, annotated: Sentences | None = None, *, barred: Collection[int] = ()
) -> list[int]:
    """Greedily cover the words that are most in doubt. A word counts once, and more if it is frequent.

    The words of `annotated` count as covered. The `barred` sentences and their copies are only passed over.
    """
    sentences, keys, doubt = votes.corpus.sentences, votes.keys, votes.doubt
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
    queue = [(-float(bounds[sentence]), int(sentence)) for sentence in np.flatnonzero(sentences.lengths <= _LONGEST)]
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

    Tuned voters know better than the labels, so then it is their entities alone.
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
