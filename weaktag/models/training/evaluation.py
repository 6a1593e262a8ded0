"""Predictions of a dev or test set from fits that are already trained.

The watched text is not in a fit's key, so a stored fit may have watched another text, or none.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from weaktag.datasets.corpus import Sentences
from weaktag.models.architecture import Architecture, Device, Precision
from weaktag.models.training.fit import REPLAY, SCORING, Checkpoint, Fit, FitResult, arrays_of

Run = Callable[[Sequence[Fit]], list[FitResult]]


def scoring_fit(
    checkpoint: Checkpoint, text: Sentences, architecture: Architecture, device: Device, precision: Precision
) -> Fit:
    """Predicts a text from stored weights. As a fit of no steps, it runs wherever fits do, on a GPU that is its own."""
    return Fit(
        role=SCORING,
        architecture=architecture,
        device=device,
        precision=precision,
        text=text,
        stages=(),
        batch_size=1,
        learning_rate=0.0,
        seed=0,
        start=checkpoint,
        predict=np.arange(len(text)),
    )


def with_watched(fits: Sequence[Fit], stored: Sequence[FitResult], run: Run) -> list[FitResult]:
    """Each stored result, with predictions of the text that its fit watches now.

    Those after the last stage come from the weights, if they were kept. Any other takes training the fit again,
    which is put off until `FitResult.watched` asks for it.
    """
    results, scoring = list(stored), {}
    for index, (fit, result) in enumerate(zip(fits, stored, strict=True)):
        if _has_watched(result, fit.watch):
            continue
        arrays = {name: array for name, array in result.arrays.items() if not name.startswith("watched.")}
        results[index] = replace(result, arrays=arrays, replay=None if fit.watch is None else _replay(fit, run))
        if fit.watch is not None and result.facts["weights"] is not None:
            scoring[index] = scoring_fit(result.checkpoint, fit.watch, fit.architecture, fit.device, fit.precision)
    for index, scored in zip(scoring, run(list(scoring.values())) if scoring else (), strict=True):
        last = arrays_of(f"watched.{len(fits[index].stages) - 1}", scored.predicted)
        results[index] = replace(results[index], arrays=results[index].arrays | last)
    return results


def _has_watched(result: FitResult, text: Sentences | None) -> bool:
    # A fit that does not say what it watched was found by `Fit.key_with_watch`.
    return text is not None and result.has_watched() and result.facts.get("watch", text.digest) == text.digest


def _replay(fit: Fit, run: Run) -> Callable[[], FitResult]:
    return cache(lambda: run([replace(fit, role=REPLAY, predict=None, keep_weights=False)])[0])
