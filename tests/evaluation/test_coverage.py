import numpy as np
import pytest

from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import Span
from weaktag.evaluation.coverage import (
    Coverage,
    HeldOut,
    coverage_json,
    coverage_notice,
    estimate_coverage,
    estimated_bias,
)

WORDS = 20_000


def probabilities(kinds, random):
    """A voter that scores entities of both types alike, labelled or not, and other words far lower."""
    logits = random.normal(size=(len(kinds), 3))
    logits[np.arange(len(kinds)), kinds] += np.where(kinds > 0, 4, 9)
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


@pytest.mark.parametrize(("first", "second"), [(0.2, 0.2), (0.4, 0.9)])
def test_the_estimate_finds_the_share_of_each_type_that_is_labelled(first, second):
    random = np.random.default_rng(0)
    kinds = random.choice(3, WORDS, p=[0.8, 0.1, 0.1])
    labelled = random.random(WORDS) < np.array([0, first, second])[kinds]
    spans = [Span(2 * i, 2 * i + 1, " AB"[kinds[i]]) for i in np.flatnonzero(labelled).tolist()]
    record = Record("x " * WORDS, [(2 * i, 2 * i + 1) for i in range(WORDS)], [WORDS], spans)
    voters = [HeldOut(labelled & (np.arange(WORDS) % 3 == fold), probabilities(kinds, random)) for fold in range(3)]

    found = coverage_json(estimate_coverage(Corpus.of([record], complete=False), voters))
    assert found["coverage"] == pytest.approx((first + second) / 2, abs=0.03)
    assert found["coverage_by_type"] == pytest.approx({"A": first, "B": second}, abs=0.04)


def test_without_a_held_out_voter_there_is_no_estimate_and_the_user_is_told(toy):
    coverage = estimate_coverage(toy.train, [])
    assert coverage_json(coverage)["coverage"] is None
    assert "enough different strings" in coverage_notice(coverage)


@pytest.mark.parametrize("words", [500, 2000, 3800])
def test_the_bias_leaves_the_wanted_number_of_words_marked(words):
    random = np.random.default_rng(1)
    scores = np.log(probabilities(random.choice(3, WORDS, p=[0.8, 0.1, 0.1]), random))
    scores[:, 0] += estimated_bias(Coverage(("A",), np.array([words]), np.zeros(1)), np.exp(scores))
    assert (scores.argmax(1) > 0).sum() == pytest.approx(words, abs=10)
