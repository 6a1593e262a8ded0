from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from weaktag.evaluation import scores as scoring
from weaktag.evaluation.alignment import Labelled, score_files
from weaktag.evaluation.scores import by_threshold, calibration_error, fit_calibration, judged
from weaktag.models.inference import Calibration

PRIOR, TRUE = Calibration(0.4, -0.4), Calibration(0.55, -1.2, rise=0)


def spans(count, seed=0):
    random = np.random.default_rng(seed)
    scores = 1 / (1 + np.exp(-random.uniform(-1, 8, count)))
    return scores, random.random(count) < TRUE.of(scores)


def test_the_error_is_the_mean_gap_within_each_tenth():
    scores, right = np.array([1.0, 0.9, 0.55, 0.55]), np.array([True, False, True, True])
    assert calibration_error(scores, right) == pytest.approx((2 * abs(0.95 - 0.5) + 2 * abs(0.55 - 1)) / 4)


@pytest.mark.parametrize("count", [1, 30, 300])
def test_the_fitted_line_is_the_likeliest_of_a_grid(count):
    scores, right = spans(count, seed=count)

    def posterior(line):
        chances = Calibration(*line, rise=0).of(scores)
        distance = (np.array(line) - [PRIOR.slope, PRIOR.intercept]) / scoring._SPREAD
        return np.log(np.where(right, chances, 1 - chances)).sum() - (distance**2).sum() / 2

    best = max(product(np.arange(0.2, 0.8, 0.01), np.arange(-2, 0.5, 0.04)), key=posterior)
    fitted = fit_calibration(scores, right, PRIOR)
    assert posterior((fitted.slope, fitted.intercept)) >= posterior(best) - 1e-3


def test_spans_that_were_chosen_for_their_low_scores_calibrate_the_others_too():
    scores, right = spans(20_000)
    hard = np.random.default_rng(1).random(len(scores)) < np.where(scores < 0.9, 1, 0.1)
    assert right[hard].mean() < right.mean() - 0.15
    assert calibration_error(PRIOR.of(scores), right) > 0.04
    assert calibration_error(fit_calibration(scores[hard], right[hard], PRIOR).of(scores), right) < 0.02


@pytest.mark.parametrize("line", [(0.05, -3), (0.3, -0.8), (0.6, 1)])
def test_scores_rise_with_the_confidence_and_reach_one(line):
    scores = Calibration(*line).of(np.linspace(0.001, 1, 10_000))
    assert (np.diff(scores) > 0).all() and np.diff(scores).max() < 0.011
    assert scores[0] > 0 and scores[-1] == 1


def test_a_calibration_keeps_the_order_even_if_the_sure_spans_were_the_wrong_ones():
    scores, _ = spans(2000)
    assert fit_calibration(scores, scores < 0.9, PRIOR).slope > 0


def test_each_threshold_scores_the_spans_that_reach_it(corpus):
    gold = corpus("[a]X [b]X [c]Y [d]X e", complete=True)
    found = corpus("[a]X [b]X [c]X d [e]X").entities
    found = [replace(span, score=score) for span, score in zip(found, (0.8, 0.4, 0.75, 0.1), strict=True)]
    assert judged(gold, found)[1].tolist() == [True, True, False, False]
    predicted = gold.with_entities(found, complete=True)
    rows = score_files(Labelled(list(gold.records()), True), Labelled(list(predicted.records()), True))["thresholds"]
    table = {row["threshold"]: (row["spans"], row["precision"], row["recall"]) for row in rows}
    assert (table[0.4], table[0.5], table[0.8]) == ((3, 2 / 3, 0.5), (2, 0.5, 0.25), (1, 1, 0.25))
    assert 0.9 not in table
    assert by_threshold(gold.gold, gold.entities, True) == by_threshold(gold.gold, found, False) == []
