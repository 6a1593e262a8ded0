"""The map from a span's raw confidence to the probability that it is right."""

from dataclasses import dataclass

import numpy as np

EDGE = 1e-4
"""Nearer to 0 or 1 than this, a confidence is mostly rounding."""


@dataclass(frozen=True)
class Calibration:
    """Platt scaling: a straight line between the two log odds."""

    slope: float
    intercept: float

    def of(self, confidence: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-self.slope * log_odds(confidence) - self.intercept))


def log_odds(confidence: np.ndarray) -> np.ndarray:
    clipped = np.clip(confidence, EDGE, 1 - EDGE)
    return np.log(clipped / (1 - clipped))
