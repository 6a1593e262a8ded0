"""What a sweep consists of: data sets, algorithms with their grids and spaces, and the points that trials run."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, TypeAlias

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from weaktag.algorithms.algorithm import Algorithm
from weaktag.algorithms.catalogue import algorithm_class, make_algorithm, setting_names
from weaktag.errors import WeaktagError
from weaktag.options import DataOptions
from weaktag.platform.sweeps.sweep_file import SweepFile

Space: TypeAlias = CategoricalDistribution | IntDistribution | FloatDistribution


def extremes(space: Space) -> Sequence[Any]:
    """Every choice, or both ends of a range. An algorithm that takes these takes the whole space."""
    return space.choices if isinstance(space, CategoricalDistribution) else (space.low, space.high)


def known_settings(algorithm: str) -> list[str]:
    kind = algorithm_class(algorithm)
    return setting_names(kind) + (["preset"] if kind.PRESETS else [])


@dataclass(frozen=True)
class Dataset:
    label: str
    options: DataOptions
    settings: Mapping[str, Any]
    shares: Mapping[str, float]
    """`keep_share` and `dictionary_share`, where given. With one, each seed has other labels."""


@dataclass(frozen=True)
class Entry:
    """An item of `algorithms`."""

    name: str
    label: str
    settings: Mapping[str, Any]
    grid: Mapping[str, CategoricalDistribution]
    space: Mapping[str, Space]

    @property
    def kind(self) -> type[Algorithm]:
        return algorithm_class(self.name)

    @property
    def varied(self) -> dict[str, Space]:
        return {**self.grid, **self.space}


@dataclass(frozen=True)
class Point:
    """What one trial runs: a data set and an entry by their labels, the values of the varied settings, and a seed."""

    data: str
    label: str
    values: Mapping[str, Any]
    seed: int

    def with_values(self, values: Mapping[str, Any]) -> "Point":
        return replace(self, values={**self.values, **values})


@dataclass(frozen=True, kw_only=True)
class Spec:
    """Get one from `read_spec`."""

    name: str
    datasets: Mapping[str, Dataset]
    entries: Mapping[str, Entry]
    shared: Mapping[str, Any]
    """The settings at the top of the file."""
    seeds: Sequence[int]
    trials: int
    file: SweepFile
    """For the keys that need no working out, such as `minutes`."""
    kept: Mapping[tuple[str, str], Mapping[str, Any]] = field(default_factory=dict)
    """By data set and entry: defaults of an earlier weaktag, which a resumed sweep keeps."""

    @property
    def searching(self) -> bool:
        """Whether trials compete on the dev set. If not, every one is run on every seed and scored on test."""
        return self.file.mode == "search"

    @property
    def stops_early(self) -> bool:
        return self.searching and self.file.early_stopping

    def settings(self, point: Point) -> dict[str, Any]:
        entry = self.entries[point.label]
        known = known_settings(entry.name)
        shared = {**self.shared, **self.datasets[point.data].settings}
        shared = {key: value for key, value in shared.items() if key in known}
        return {**shared, **entry.settings, **self.kept.get((point.data, point.label), {}), **point.values}

    def algorithm(self, point: Point) -> Algorithm:
        return make_algorithm(self.entries[point.label].name, self.settings(point))

    def grid_points(self) -> list[Point]:
        """The trials that need no search. In them, the settings of a space have the algorithm's own values."""
        points = []
        for data, seed in product(self.datasets, self.seeds[:1] if self.searching else self.seeds):
            for label, entry in self.entries.items():
                for values in product(*(grid.choices for grid in entry.grid.values())):
                    point = Point(data, label, dict(zip(entry.grid, values, strict=True)), seed)
                    own = {key: getattr(self.algorithm(point), key, None) for key in entry.space}
                    points.append(point.with_values(own))
        return points

    def grid_cell(self, point: Point) -> str:
        """The same for points that differ only in the settings of a space."""
        grid = {key: point.values.get(key) for key in self.entries[point.label].grid}
        return json.dumps([point.data, point.label, point.seed, grid], sort_keys=True)

    def is_default(self, point: Point) -> bool:
        """Whether the point's values are those that the algorithm has anyway: for CuPUL, the paper's."""
        try:
            return self.algorithm(point) == self.algorithm(replace(point, values={}))
        except WeaktagError:  # The fixed settings only work together with the grid's.
            return False

    def first_point(self, data: str, entry: Entry) -> Point:
        return Point(data, entry.label, {key: grid.choices[0] for key, grid in entry.grid.items()}, self.seeds[0])

    def probes(self) -> Iterator[Point]:
        """For each entry, its first point and then each extreme of each setting alone."""
        for data, entry in product(self.datasets, self.entries.values()):
            yield (first := self.first_point(data, entry))
            for key, space in entry.varied.items():
                yield from (first.with_values({key: value}) for value in extremes(space))
