"""A runner with no store, for checks and benchmarks."""

from collections.abc import Sequence

from weaktag.models.training.fit import Fit, FitResult, Weights, with_evaluations
from weaktag.models.training.loop import execute


class InMemoryRunner:
    def __init__(self) -> None:
        self.fits: list[Fit] = []
        """All that were asked for, in order."""
        self.results: dict[str, FitResult] = {}
        self.weights: dict[str, Weights] = {}

    def run(self, fits: Sequence[Fit]) -> list[FitResult]:
        self.fits += fits
        for fit in fits:
            if fit.key not in self.results:
                start = None if fit.start is None else self.weights[fit.start.key]
                self.results[fit.key], weights = execute(fit, start, lambda event: None)
                if weights is not None:
                    self.weights[fit.key] = weights
        return with_evaluations(fits, [self.results[fit.key] for fit in fits], self.run)
