"""Make complete annotations incomplete, as the experiments on missing labels do."""

import numpy as np

from weaktag.datasets.corpus import Corpus, attach
from weaktag.datasets.tags import mark_partial
from weaktag.errors import WeaktagError


def keep_share(corpus: Corpus, share: float, seed: int) -> Corpus:
    """Keep a random `share` of the entities, whole; every other word becomes unknown.

    With one seed, a smaller share keeps a subset of what a larger one keeps.
    """
    if not 0 <= share <= 1:
        raise WeaktagError(f"The share of entities to keep must be between 0 and 1, not {share}.")
    entities = corpus.entities
    chosen = np.random.default_rng(seed).permutation(len(entities))[: round(share * len(entities))]
    kept = attach(corpus.records(), (entities[index] for index in sorted(chosen)))
    return Corpus.of(map(mark_partial, kept), complete=False)
