"""How far an F1 can be trusted: resample the sentences. Counts are those of `scores.sentence_counts`."""

import numpy as np

_RESAMPLES = 2000


def total_f1(counts: np.ndarray) -> float:
    """Strict F1 over all the sentences."""
    return float(_f1(counts.sum(0, keepdims=True))[0])


def interval(counts: np.ndarray, seed: int = 0) -> tuple[float, float]:
    """The 95% percentile interval of strict F1."""
    low, high = np.quantile(_f1(_resampled(np.asarray(counts), seed)), [0.025, 0.975])
    return float(low), float(high)


def paired_p_value(counts_a: np.ndarray, counts_b: np.ndarray, seed: int = 0) -> float:
    """The share of resamples, the same for both systems, in which a's F1 is no higher than b's."""
    totals = _resampled(np.hstack([counts_a, counts_b]), seed)
    # Counting one more keeps a finite number of resamples from claiming certainty.
    return (int(np.sum(_f1(totals[:, :3]) <= _f1(totals[:, 3:]))) + 1) / (_RESAMPLES + 1)


def _resampled(counts: np.ndarray, seed: int) -> np.ndarray:
    """The column totals of each resample: [resamples, columns]."""
    if not len(counts):
        return np.zeros((_RESAMPLES, counts.shape[1]))
    # Sentences with equal counts are interchangeable, so one multinomial draw over the kinds is a whole resample.
    kinds, sizes = np.unique(counts, axis=0, return_counts=True)
    return np.random.default_rng(seed).multinomial(len(counts), sizes / len(counts), _RESAMPLES) @ kinds


def _f1(totals: np.ndarray) -> np.ndarray:
    return 2 * totals[:, 0] / np.maximum(totals[:, 1] + totals[:, 2], 1)
