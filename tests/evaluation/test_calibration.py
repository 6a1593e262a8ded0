from dataclasses import replace

import numpy as np
import pytest

from weaktag.evaluation.alignment import Labelled, score_files
from weaktag.evaluation.scores import by_threshold, calibration_error, judged
from weaktag.models.inference import Calibration


def test_the_error_is_the_mean_gap_within_each_tenth():
    scores, right = np.array([1.0, 0.9, 0.55, 0.55]), np.array([True, False, True, True])
    assert calibration_error(scores, right) == pytest.approx((2 * abs(0.95 - 0.5) + 2 * abs(0.55 - 1)) / 4)


@pytest.mark.parametrize("line", [(0.05, -3), (0.3, -0.8), (0.6, 1)])
def test_scores_rise_with_the_confidence_and_reach_one(line):
    scores = Calibration(*line).of(np.linspace(0.001, 1, 10_000))
    assert (np.diff(scores) > 0).all() and np.diff(scores).max() < 0.011
    assert scores[0] > 0 and scores[-1] == 1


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
