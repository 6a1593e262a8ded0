"""How far the spans' scores can be trusted, and the calibration that annotated sentences give them."""

from collections.abc import Sequence

import numpy as np

from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import Span
from weaktag.evaluation.scores import right_spans
from weaktag.models.inference import Calibration, log_odds

_BINS = 10
_SPREAD = np.array([0.1, 0.6])
"""The standard deviations of the slope and of the intercept between one corpus and another."""
_LEAST_SLOPE = 0.05
"""A calibration must keep the order of the scores."""


def judged(gold: Corpus, predicted: Sequence[Span]) -> tuple[np.ndarray, np.ndarray]:
    """[spans] each: the score, and whether the span is right."""
    return np.array([span.score for span in predicted], dtype=float), np.array(right_spans(gold, predicted), dtype=bool)


def calibration_error(scores: np.ndarray, right: np.ndarray) -> float:
    """The gap between the mean score and the share right in each tenth of the scale, averaged over the spans."""
    bins = np.minimum((scores * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, scores - right)).sum() / max(len(right), 1))


def fit_calibration(scores: np.ndarray, right: np.ndarray, prior: Calibration) -> Calibration:
    """Fits the line by logistic regression with a normal prior, so that a few spans move it little.

    It estimates the share right at each score. Choosing sentences for their low scores does not change that share.
    The last rise to 1 becomes ten or a hundred times narrower if that saves more squared error than one or two sure
    mistakes make.
    """
    features = np.stack([log_odds(scores), np.ones(len(scores))], axis=1)
    mean = fitted = np.array([prior.slope, prior.intercept])
    # Newton's method with the greatest curvature that the loss can have, with which no step overshoots.
    curvature = features.T @ features / 4 + np.diag(_SPREAD**-2)
    for _ in range(200):
        gradient = (
            features.T @ (Calibration(fitted[0], fitted[1], rise=0).of(scores) - right) + (fitted - mean) / _SPREAD**2
        )
        fitted = fitted - np.linalg.solve(curvature, gradient)
    slope, intercept = round(max(float(fitted[0]), _LEAST_SLOPE), 3), round(float(fitted[1]), 3)

    def loss(steps: int) -> float:
        return float(((Calibration(slope, intercept, prior.rise / 10**steps).of(scores) - right) ** 2).sum()) + steps

    return Calibration(slope, intercept, prior.rise / 10 ** min(range(3), key=loss))
