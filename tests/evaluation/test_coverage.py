import numpy as np
import pytest

from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import Span
from weaktag.evaluation.coverage import (
    Coverage,
    HeldOut,
    coverage_json,
    coverage_notices,
    estimate_coverage,
    estimated_bias,
    string_folds,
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
    voters = [HeldOut.of(labelled & (np.arange(WORDS) % 3 == fold), probabilities(kinds, random)) for fold in range(3)]

    corpus = Corpus.of([record], complete=False)
    found = coverage_json(corpus, estimate_coverage(corpus, ("A", "B"), voters))
    low, high = found["coverage_range"]
    assert low <= found["coverage"] <= high and 0 < high - low < 0.05
    assert found["coverage"] == pytest.approx((first + second) / 2, abs=0.03)
    assert found["coverage_by_type"] == pytest.approx({"A": first, "B": second}, abs=0.04)


def test_wrong_labels_with_low_scores_do_not_make_ordinary_words_count_as_missed():
    random = np.random.default_rng(0)
    kinds = random.choice(2, WORDS, p=[0.8, 0.2])
    labelled = (kinds > 0) | (random.random(WORDS) < 0.07)
    voters = [HeldOut.of(labelled & (np.arange(WORDS) % 3 == fold), probabilities(kinds, random)) for fold in range(3)]

    def share(scores):
        spans = [Span(2 * i, 2 * i + 1, "A", score=scores[kinds[i]]) for i in np.flatnonzero(labelled).tolist()]
        record = Record("x " * WORDS, [(2 * i, 2 * i + 1) for i in range(WORDS)], [WORDS], spans)
        return estimate_coverage(Corpus.of([record], complete=False), ("A", "B"), voters).share

    assert share([0.6, 0.9]) > 0.95 and share([None, None]) < 0.7


PLACES = [f"to [Place{number}]LOC" for number in range(12)]


def test_all_labels_of_a_string_share_a_fold_and_a_types_only_string_is_in_none(corpus):
    folds = np.array(string_folds(corpus(*PLACES, "to [PLACE5]LOC", "to [Ada]PER"), 3))
    assert not folds[:, ::2].any() and not folds[:, 27].any()
    assert folds[:, :24].sum(1).tolist() == [4, 4, 4]
    assert folds[:, 25].tolist() == folds[:, 11].tolist()


def test_a_few_strings_in_all_are_not_held_out(corpus):
    assert string_folds(corpus(*PLACES[1:]), 3) == []


def test_the_user_is_given_a_range_and_the_types_with_few_terms(corpus):
    labels = corpus(*PLACES, "to [Ada]PER")
    coverage = Coverage(("LOC", "PER"), np.array([12, 1]), np.array([2, 5]), (0.5, 0.75))
    estimate, few = coverage_notices(labels, coverage)
    assert "50% to 75% of the entities, and least of PER" in estimate
    assert "as PER." in few and coverage_notices(labels, None) == [few]
    assert coverage_json(labels, None)["few_terms"] == ["PER"]
    whole = Coverage(("LOC", "PER"), np.array([12, 1]), np.zeros(2), (1.0, 1.0))
    assert coverage_notices(labels, whole)[0] == "Your labels probably cover 100% of the entities."


@pytest.mark.parametrize("words", [500, 2000, 3800, 4100])
def test_the_bias_leaves_the_wanted_number_of_words_marked(words):
    random = np.random.default_rng(1)
    outside = probabilities(random.choice(3, WORDS, p=[0.8, 0.1, 0.1]), random)[:, 0]
    bias = estimated_bias(Coverage(("A",), np.array([100]), np.array([words - 100]), (0, 1)), outside)
    assert (outside * np.exp(bias) < 1 - outside).sum() == pytest.approx(words, abs=10)


def test_the_bias_stops_short_of_marking_words_that_are_surely_outside():
    outside = np.array([0.1] + [0.9999] * 9)
    assert estimated_bias(Coverage(("A",), np.array([1]), np.array([5]), (0, 1)), outside) == -6
