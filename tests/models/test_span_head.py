"""The span head's layer, likelihoods and decoding, each against a plain enumeration."""

import math
from itertools import combinations, product

import numpy as np
import pytest
import torch

from weaktag.algorithms.task import only, unknown_as_outside
from weaktag.datasets.corpus import Sentences
from weaktag.datasets.spans import Span
from weaktag.models.batches import Feed
from weaktag.models.hardware import to_device
from weaktag.models.heads import SpanHead

TYPES, LONGEST = ("A", "B"), 3
TEXT = Sentences.of([["word"] * 5, ["word"], ["word"] * 3])
SPANS = [
    (start, end)
    for first, last in ((0, 5), (5, 6), (6, 9))
    for start, end in combinations(range(first, last + 1), 2)
    if end - start <= LONGEST
]
each_head = pytest.mark.parametrize(
    "head", [SpanHead(TYPES, LONGEST, nested) for nested in (False, True)], ids=["flat", "nested"]
)


def conflict(one, other, nested):
    first, second = set(range(*one)), set(range(*other))
    return bool(first & second) and not (nested and (first < second or second < first))


def random_network(head, seed, text=TEXT, capacity=None):
    torch.manual_seed(seed)
    layer, words = head.layer(4), 8 * torch.randn(text.word_count, 4)
    layer.types.bias.data += 2
    batch = to_device(Feed(text).layout(np.arange(len(text)), capacity), "cpu")
    with torch.no_grad():
        return layer, words, head.scores(layer, head.emissions(layer, words[batch["word"]], batch), batch, None)


def prediction_of(head, seed, text=TEXT):
    layer, _, scores = random_network(head, seed, text)
    return head.prediction(layer, scores.emissions.numpy())


def shares_by_enumeration(head, seed):
    """For each span, the probability of None and of each type."""
    layer, words, _ = random_network(head, seed)
    own = layer.own_scores(words).detach().double().exp()
    odds = {(start, end): own[start, end - start - 1].tolist() for start, end in SPANS}
    shares = {}
    for span in SPANS:
        total = 1 + sum(sum(odds[other]) for other in SPANS if conflict(span, other, head.nested))
        shares[span] = {name: it / total for name, it in zip(TYPES, odds[span], strict=True)}
        shares[span][None] = 1 - sum(shares[span].values())
    return shares


@each_head
@pytest.mark.parametrize("capacity", [None, 16], ids=["tight", "padded"])
def test_likelihoods_are_products_over_the_spans_within_a_sentence(head, capacity):
    labels = [Span(0, 3, "A"), Span(1, 2, "B"), Span(6, 8, "A", ("B",))]
    allowed = {span.edges: span.labels for span in labels if head.nested or span.edges != (1, 2)}
    shares = shares_by_enumeration(head, 0)
    logs = {span: math.log(sum(shares[span][name] for name in allowed.get(span, [None]))) for span in SPANS}

    scores = random_network(head, 0, capacity=capacity)[2]
    log_q = only(unknown_as_outside(torch.from_numpy(head.known(labels, capacity or 9))))
    assert scores.log_likelihood(log_q).item() == pytest.approx(sum(logs.values()), rel=1e-4)
    by_word = [sum(logs[span] for span in SPANS if word in range(*span)) for word in range(9)]
    assert scores.word_log_likelihood(log_q)[:9].tolist() == pytest.approx(by_word, rel=1e-3)


@each_head
def test_soft_labels_leave_the_rest_of_their_weight_to_none(head):
    soft = {(0, 2): ("A", 0.7), (1, 2): ("B", 0.2)}
    rows, codes = head.soft_rows([Span(*edges, name, score=score) for edges, (name, score) in soft.items()], 9)
    shares, expected = shares_by_enumeration(head, 1), 0.0
    for span in SPANS:
        name, weight = soft.get(span, ("A", 0.0))
        expected += math.log(weight * shares[span][name] + (1 - weight) * shares[span][None])
    found = random_network(head, 1)[2].log_likelihood(torch.from_numpy(rows[codes]).log())
    assert found.item() == pytest.approx(expected, rel=1e-4)


@each_head
def test_decoding_gives_the_set_without_conflicts_whose_best_scores_are_highest(head):
    had_conflicts, had_nests = False, False
    for seed, bias in product(range(12), (-0.5, -1.5)):
        members = [shares_by_enumeration(head, seed + offset) for offset in (0, 100)]
        likely = {}
        for span in SPANS:
            mean = {name: np.mean([member[span][name] for member in members]) for name in (None, *TYPES)}
            mean[None] *= math.exp(bias)
            if mean[None] < sum(mean.values()) / 2:
                likely[span] = max((mean[name] / sum(mean.values()), name) for name in TYPES)
        legal = [()]
        for span in likely:
            legal += [(*some, span) for some in legal if not any(conflict(span, it, head.nested) for it in some)]
        best = max(legal, key=lambda some: sorted((likely[span][0] for span in some), reverse=True))

        found = head.decode([prediction_of(head, seed + offset) for offset in (0, 100)], TEXT, bias)
        assert [span.edges for span in found] == sorted(best, key=lambda span: (span[0], -span[1]))
        assert [span.label for span in found] == [likely[span.edges][1] for span in found]
        assert [span.score for span in found] == pytest.approx([likely[span.edges][0] for span in found], abs=2e-4)
        had_conflicts |= len(best) < len(likely)
        had_nests |= any(conflict(*pair, nested=False) for pair in combinations(best, 2))
    assert (had_conflicts, had_nests) == (True, head.nested)


@each_head
def test_no_bias_makes_a_span_cross_the_end_of_a_sentence(head):
    for members in (1, 2):
        found = head.decode([prediction_of(head, seed) for seed in range(members)], TEXT, -50.0)
        assert found
        assert {span.edges for span in found} <= set(SPANS)


@each_head
def test_a_word_has_the_type_probabilities_of_the_likeliest_span_that_it_is_in(head):
    shares = shares_by_enumeration(head, 2)
    likeliest = [min((shares[it] for it in SPANS if word in range(*it)), key=lambda s: s[None]) for word in range(9)]
    expected = [[each[name] for name in (None, *TYPES)] for each in likeliest]
    np.testing.assert_allclose(head.type_probabilities([prediction_of(head, 2)], TEXT), expected, atol=1e-5)


def test_a_student_with_one_tag_for_each_word_learns_the_outer_entities():
    head = SpanHead(TYPES, LONGEST, nested=True)
    spans = [Span(0, 3, "A"), Span(0, 1, "B"), Span(2, 3, "B"), Span(3, 4, "B")]
    bio = head.as_bio(head.known(spans, 5).astype(np.float16), np.array([0, 5]))
    assert [["O", "B-A", "I-A", "B-B", "I-B"][tag] for tag in bio.argmax(1)] == ["B-A", "I-A", "I-A", "B-B", "O"]
    assert bio.max(1).tolist() == bio.sum(1).tolist() == [1] * 5


def test_memory_grows_in_step_with_a_sentence():
    def saved_values(words):
        head, sizes = SpanHead(TYPES, LONGEST, nested=True), []
        layer, linked = head.layer(4), torch.arange(words) > 0
        with torch.autograd.graph.saved_tensors_hooks(lambda it: sizes.append(it.numel()) or it, lambda it: it):
            batch = {"linked": linked, "real": torch.ones(words, dtype=torch.bool)}
            scores = head.scores(layer, layer(torch.zeros(words, 4), linked), batch, None)
            scores.word_log_likelihood(torch.zeros(words, len(head)))
        return sum(sizes)

    assert saved_values(2000) <= 10 * saved_values(200)
