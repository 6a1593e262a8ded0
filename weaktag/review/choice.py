"""What teaches most: sentences with words like those that the tagger is unsure of, and terms that it disputes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection

import numpy as np
import torch
from torch.nn import functional

from weaktag.datasets.corpus import Sentences
from weaktag.datasets.spans import Span
from weaktag.evaluation.excerpts import Excerpts
from weaktag.evaluation.votes import Votes, missed_entities, suspect_labels
from weaktag.review.questions import DoubtfulTerm

_TARGETS = 600
_CANDIDATE_SHARE = 0.3
"""Only the most doubtful words of the pool can stand for a target, which saves most of the time."""
_ENTITY_DOUBT = 0.25
"""Added to the doubt of a predicted entity, since weak labels can make the tagger sure and wrong."""
_OVERHEAD = 20
"""A sentence costs its reader its words and this many more, which keeps headlines from being preferred."""
_LONGEST = 200

Features = Callable[[np.ndarray], np.ndarray]
"""From the positions of some words to the encoder's vectors for them."""


def doubt_of(probabilities: np.ndarray) -> np.ndarray:
    """[words], from [words, tags] with O first."""
    return (1 - probabilities.max(1) + _ENTITY_DOUBT * (1 - probabilities[:, 0])).clip(min=1e-9)


def choose(
    pool: Sentences,
    doubt: np.ndarray,
    features: Features,
    count: int,
    *,
    answered: Collection[int] = (),
    barred: Collection[int] = (),
    seed: int = 0,
) -> list[int]:
    """The numbers of up to `count` sentences, the most useful first.

    Some words are drawn as targets, in proportion to their doubt. A target is covered as well as the most similar word
    in the `answered` and the chosen sentences. Each next sentence adds the most cover for its length. So a kind of
    word that is often in doubt is asked about early, but not twice, and then the rarer kinds have their turn.
    """
    sentence_of = np.repeat(np.arange(len(pool)), pool.lengths)
    targets = np.random.default_rng(seed).choice(len(doubt), _TARGETS, p=doubt / doubt.sum(dtype=np.float64))
    doubtful = doubt >= np.quantile(doubt, 1 - _CANDIDATE_SHARE)
    words = np.flatnonzero(doubtful | np.isin(sentence_of, list(answered)))
    similarity = _cosines(features(words), features(targets)).clamp(min=0)
    rows = torch.from_numpy(sentence_of[words]).unsqueeze(1).expand_as(similarity)
    covers = torch.zeros(len(pool), _TARGETS).scatter_reduce(0, rows, similarity, "amax").numpy()
    covered = covers[list(answered)].max(0, initial=0)
    free = pool.lengths <= _LONGEST
    free[[*answered, *barred]] = False
    chosen: list[int] = []
    while free.any() and len(chosen) < count:
        gains = (covers - covered).clip(min=0).sum(1) / (pool.lengths + _OVERHEAD)
        chosen.append(best := int(np.where(free, gains, -1).argmax()))
        free[best], covered = False, np.maximum(covered, covers[best])
    return chosen


def _cosines(words: np.ndarray, targets: np.ndarray) -> torch.Tensor:
    """[words, targets]. Each feature is standardised first, since an encoder has a few that dwarf the others."""
    left, right = torch.from_numpy(words).float(), torch.from_numpy(targets).float()
    spread, mean = torch.std_mean(left[:: max(1, len(left) // 1000)], dim=0, correction=0)
    left, right = (functional.normalize(it.sub_(mean).div_(spread.clamp(min=1e-2))) for it in (left, right))
    return left @ right.T


def doubtful_terms(votes: Votes, words: int) -> list[DoubtfulTerm]:
    """The strings that the labels mostly miss or get wrong, ranked by the labels to change in a text of `words`."""
    excerpts, labelled = Excerpts(votes.corpus), Counter(map(votes.key, votes.corpus.entities))
    # A label that is only too short is no fault of its term's.
    wrong = [it.span for it in suspect_labels(votes) if it.reason in ("no entity", "other type")]
    by_string: dict[str, list[Span]] = defaultdict(list)
    for span in (*wrong, *missed_entities(votes)):
        by_string[votes.key(span)].append(span)
    terms = []
    for key, spans in by_string.items():
        changes = sum(span.score or 0 for span in spans)
        [((text, label), _)] = Counter((" ".join(excerpts.text(it).split()), it.label) for it in spans).most_common(1)
        if 2 * changes > max(len(spans), labelled[key], 2) and any(map(str.isalpha, text)):
            terms.append(DoubtfulTerm(text, label, changes * words / votes.corpus.sentences.word_count))
    return sorted(terms, key=lambda term: -term.changes)
