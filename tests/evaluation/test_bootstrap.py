import numpy as np
import pytest

from weaktag.evaluation.bootstrap import interval, paired_p_value

RIGHT, WRONG = [1, 1, 1], [0, 1, 1]


def test_the_interval_is_the_binomial_one_when_each_sentence_has_one_entity():
    # F1 is then the share of right sentences: 0.5 ± 1.96 · sqrt(0.25 / 400).
    assert interval(np.array([RIGHT, WRONG] * 200)) == pytest.approx((0.451, 0.549), abs=0.006)


def test_sentences_without_entities_give_zero():
    assert interval(np.zeros((5, 3), int)) == interval(np.zeros((0, 3), int)) == (0, 0)


def test_the_p_value_is_the_chance_of_missing_every_sentence_that_differs():
    worse = np.array([RIGHT, WRONG] * 50)
    better = worse.copy()
    better[[1, 3]] = RIGHT
    assert paired_p_value(better, worse) == pytest.approx(0.98**100, abs=0.025)
    assert paired_p_value(worse, better) == paired_p_value(worse, worse) == 1


def test_the_seed_decides():
    counts = np.array([RIGHT, WRONG, [2, 5, 3], [0, 0, 7]] * 10)
    assert interval(counts, 1) == interval(counts, 1) != interval(counts, 2)
