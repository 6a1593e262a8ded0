"""The losses for incomplete annotations, against enumeration of all paths."""

import math
from itertools import pairwise, product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from weaktag.algorithms.baselines import PartialLoss, TransductiveLoss
from weaktag.algorithms.task import WeightedPaths, only, unknown_as_anything, unknown_as_outside
from weaktag.datasets.corpus import Sentences
from weaktag.datasets.spans import Span
from weaktag.models.batches import Feed
from weaktag.models.hardware import to_device
from weaktag.models.heads import ChainHead

TAGS, WORDS = ChainHead(("X",)), 4
START, END, MOVES = TAGS.tags.constraints
LEGAL = [
    path
    for path in product(range(len(TAGS)), repeat=WORDS)
    if not (START[path[0]] or END[path[-1]] or any(MOVES[pair] for pair in pairwise(path)))
]


def chain(emissions, transitions):
    layer = TAGS.layer(1)
    layer.transitions.data.copy_(transitions)
    batch = to_device(Feed(Sentences.of([["w"] * len(emissions)])).layout(np.arange(1)), "cpu")
    return TAGS.scores(layer, emissions, batch, torch.zeros(()))


def test_mcrf_has_the_known_values_at_zero_scores():
    def loss(spans):
        known = torch.from_numpy(TAGS.known(spans, 3))
        return 3 * WeightedPaths(only(unknown_as_anything(known))).loss(chain(torch.zeros(3, 5), torch.zeros(5, 5)))

    assert [loss([]).item(), loss([Span(1, 2, "X")]).item()] == pytest.approx([0, math.log(13 / 4)], abs=1e-5)


@settings(max_examples=30)
@given(st.integers(0, 10_000), st.sampled_from([(0, 1), (1, 3), (0, 3), (3, 4), None]))
def test_each_loss_equals_its_definition(seed, edges):
    torch.manual_seed(seed)
    emissions, transitions = torch.randn(WORDS, 5), torch.randn(5, 5)
    known = torch.from_numpy(TAGS.known([Span(*edges, "X")] if edges else [], WORDS))
    labelled = set(range(*edges)) if edges else set()

    def total(path, words=range(WORDS)):
        moves = sum(transitions[path[t - 1], path[t]] for t in words if t - 1 in words)
        return float(sum(emissions[t, path[t]] for t in words) + moves)

    def log_sum(paths):
        return math.log(sum(math.exp(total(path)) for path in paths))

    agreeing = [path for path in LEGAL if all(known[t, path[t]] for t in labelled)]
    completed = max(agreeing, key=total)

    def hamming(path):
        return sum(1.0 if t in labelled else 0.2 for t in range(WORDS) if path[t] != completed[t])

    simple = [completed[t] if t in labelled else 0 for t in range(WORDS)]
    cases = [
        (WeightedPaths(only(unknown_as_outside(known))), log_sum(LEGAL) - total(simple)),
        (WeightedPaths(only(unknown_as_anything(known))), log_sum(LEGAL) - log_sum(agreeing)),
        (PartialLoss(known), total(max(LEGAL, key=total), labelled) - total(completed, labelled)),
        (TransductiveLoss(known, 1.0, 0.2), max(total(path) + hamming(path) for path in LEGAL) - total(completed)),
    ]
    for objective, expected in cases:
        assert WORDS * objective.loss(chain(emissions, transitions)).item() == pytest.approx(expected, abs=1e-4)
