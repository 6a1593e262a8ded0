"""Finding out which fits trials will ask for first, so that one Ray Train run can train the voters of them all."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product

from weaktag.models.architecture import Device
from weaktag.models.training.fit import Fit, FitResult
from weaktag.platform.sweeps.config.entries import Range
from weaktag.platform.sweeps.config.spec import Point, Spec
from weaktag.platform.sweeps.inputs import SweepData

_MOST_POINTS = 32
"""Each point's labels are held in memory until its voters are trained."""


class _Asked(BaseException):
    """Not an `Exception`, which an algorithm might catch."""


class _Interrupting:
    def run(self, fits: Sequence[Fit]) -> list[FitResult]:
        raise _Asked(*fits)


def first_fits(spec: Spec, sweep_data: SweepData, point: Point, device: Device) -> Sequence[Fit]:
    try:
        algorithm = spec.algorithm(point)
        algorithm.train(sweep_data.task(algorithm, point, device), _Interrupting())
    except _Asked as asked:
        return asked.args
    except Exception:  # A trial that meets this error records it.
        pass
    return ()


def expected_voters(spec: Spec, sweep_data: SweepData, device: Device) -> list[Fit]:
    """Those of a search's defaults and grid, and those of its space if most trials would share them."""

    def voters(point: Point) -> dict[str, Fit]:
        return {fit.key: fit for fit in first_fits(spec, sweep_data, point, device) if fit.role == "voter"}

    def in_space(point: Point, own: set[str]) -> Iterator[Point]:
        """Every combination of the settings that change the voters. None, if each value of a range has its own."""
        changing = {}
        for key, space in spec.entries[point.label].space.items():
            found = [voters(replace(point, values={**point.values, key: value})).keys() for value in space.values]
            if isinstance(space, Range) and found[0].isdisjoint(found[1]):
                return
            if any(keys != own for keys in found):
                changing[key] = space.values[1:] if isinstance(space, Range) else space.values
        for values in product(*changing.values()):
            yield replace(point, values={**point.values, **dict(zip(changing, values, strict=True))})

    fixed = spec.grid_points()[:_MOST_POINTS]
    expected: dict[str, Fit] = {}
    for point in fixed:
        expected |= (own := voters(point))
        most = min(spec.trials // 2, _MOST_POINTS) // len(fixed)
        others = list(islice(in_space(point, set(own)), most + 1)) if own and most else []
        for other in others if len(others) <= most else ():
            expected |= voters(other)
    return list(expected.values())
