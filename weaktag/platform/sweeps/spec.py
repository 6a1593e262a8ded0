"""What a sweep consists of: data sets, algorithms with their grids and spaces, and the task of each point."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import islice, product
from typing import Any, TypeAlias

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from weaktag.algorithms.algorithm import Algorithm
from weaktag.algorithms.catalogue import algorithm_class, make_algorithm, setting_names
from weaktag.algorithms.task import Task
from weaktag.datasets.corpus import Corpus
from weaktag.errors import WeaktagError
from weaktag.models.architecture import Device
from weaktag.models.training.fit import Fit
from weaktag.options import DataOptions
from weaktag.platform.attempts import task_for
from weaktag.platform.doubts import sources_for_training
from weaktag.platform.sweeps.folder import Point, Trial
from weaktag.platform.sweeps.sweep_file import SweepFile
from weaktag.sources.preparation import Data, prepare

_MOST_POINTS = 32
"""Voters are planned for no more, since each point's labels are held in memory until its voters are trained."""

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
    name: str
    """The label without the `amounts`."""
    options: DataOptions
    settings: Mapping[str, Any]
    """Its own and those at the top of the file, for each algorithm that has them."""
    amounts: Mapping[str, float]
    """The shares and counts that a table may sweep, where given. With one, each seed may have other labels."""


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


@dataclass(frozen=True, kw_only=True)
class Spec:
    """Get one from `read_spec`."""

    name: str
    datasets: Mapping[str, Dataset]
    entries: Mapping[str, Entry]
    trials: int
    file: SweepFile
    """For the keys that need no working out, such as `minutes`."""
    kept: Mapping[tuple[str, str], Mapping[str, Any]] = field(default_factory=dict)
    """By data set and entry: defaults of an earlier weaktag, which a resumed sweep keeps."""

    @property
    def seeds(self) -> Sequence[int]:
        return self.file.seeds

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
        shared = {key: value for key, value in self.datasets[point.data].settings.items() if key in known}
        return {**shared, **entry.settings, **self.kept.get((point.data, point.label), {}), **point.values}

    def algorithm(self, point: Point) -> Algorithm:
        return make_algorithm(self.entries[point.label].name, self.settings(point))

    def trial(self, number: int, point: Point) -> Trial:
        """The record of a trial that is about to start."""
        return Trial(
            trial=number,
            algorithm=self.entries[point.label].name,
            label=point.label,
            data=point.data,
            seed=point.seed,
            varied=point.values,
            settings=asdict(self.algorithm(point)),
        )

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

    def in_order(self, trials: Sequence[Trial]) -> list[Trial]:
        """As the file lists them, whenever each was added to it."""
        places = {self.grid_cell(point): place for place, point in enumerate(self.grid_points())}
        return sorted(trials, key=lambda trial: places[self.grid_cell(trial.point)])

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


def read_data(spec: Spec) -> dict[str, Data]:
    """Every data set at once, so that a mistake in the last does not wait for the trials of the first."""
    return {label: _read(spec, dataset, spec.seeds[0]) for label, dataset in spec.datasets.items()}


@dataclass
class Tasks:
    """Makes every task of a sweep, on the one device that the driver has settled."""

    spec: Spec
    first: Mapping[str, Data]
    """What `read_data` gives: each data set with the first seed."""
    device: Device
    _latest: dict[tuple[str, int], Data] = field(default_factory=dict, init=False)

    def data(self, point: Point) -> Data:
        dataset = self.spec.datasets[point.data]
        drawn = any(amount for key, amount in dataset.amounts.items() if key != "llm_sentences")
        if point.seed == self.spec.seeds[0] or not drawn:
            return self.first[point.data]
        if (key := (point.data, point.seed)) not in self._latest:  # Trials come in this order, so one is enough.
            self._latest = {key: _read(self.spec, dataset, point.seed)}
        return self._latest[key]

    def task(self, point: Point) -> Task:
        """An algorithm that trains on its dev set never gets the sentences that it is ranked on."""
        algorithm, data = self.spec.algorithm(point), self.data(point)
        apart = algorithm.uses_dev and self.spec.searching
        return task_for(algorithm, replace(data, dev=None) if apart else data, point.seed, self.device)

    def for_trials(self) -> "Tasks":
        """A search's trials, which all have the first seed, are not given the test set."""
        if not self.spec.searching:
            return self
        first = {label: replace(it, test=None, alone={"dev": it.alone["dev"]}) for label, it in self.first.items()}
        return replace(self, first=first)

    def check_models(self) -> None:
        """Refuse an unknown encoder or device now, rather than in each trial."""
        points = {}
        for point in self.spec.probes():
            algorithm = self.spec.algorithm(point)
            points[point.data, point.label, algorithm.encoder, algorithm.layers, algorithm.device] = point
        for point in points.values():
            self.task(point)

    def first_fits(self, point: Point) -> Sequence[Fit]:
        try:
            return self.spec.algorithm(point).first_fits(self.task(point))
        except Exception:  # A trial that meets this error records it.
            return ()

    def shared_voters(self) -> list[Fit]:
        """The voters of a search's defaults and grid, and those of its space if most trials would share them."""
        fixed = self.spec.grid_points()[:_MOST_POINTS]
        most = min(self.spec.trials // 2, _MOST_POINTS) // len(fixed)
        voters: dict[str, Fit] = {}
        for point in fixed:
            voters |= (own := self._voters(point))
            others = list(islice(self._with_other_voters(point, set(own)), most + 1)) if own and most else []
            for other in others if len(others) <= most else ():
                voters |= self._voters(other)
        return list(voters.values())

    def _voters(self, point: Point) -> dict[str, Fit]:
        return {fit.key: fit for fit in self.first_fits(point) if fit.role == "voter"}

    def _with_other_voters(self, point: Point, own: set[str]) -> Iterator[Point]:
        """Every combination of the settings that change the voters. None, if each value of a range has its own."""
        changing = {}
        for key, space in self.spec.entries[point.label].space.items():
            values, is_range = extremes(space), not isinstance(space, CategoricalDistribution)
            found = [self._voters(point.with_values({key: value})).keys() for value in values]
            if is_range and found[0].isdisjoint(found[1]):
                return
            if any(keys != own for keys in found):
                changing[key] = values[1:] if is_range else values
        for values in product(*changing.values()):
            yield point.with_values(dict(zip(changing, values, strict=True)))


def _read(spec: Spec, dataset: Dataset, seed: int) -> Data:
    settings = spec.settings(spec.first_point(dataset.label, next(iter(spec.entries.values()))))
    data = prepare(dataset.options, seed, sources_for_training(dataset.options, seed, settings))
    if spec.searching and data.dev is None:
        raise WeaktagError(f"A search chooses on a dev set, and {dataset.label} has none. Add `dev:` to its data.")
    if spec.searching and data.dev is not None and not data.dev.complete:
        raise WeaktagError(
            f"The dev set of {dataset.label} is partial, so it gives no F1 to choose by, and recall alone would "
            "favour the tagger that marks most words. Give a dev set in which every entity is labelled."
        )
    if data.dev is None and data.test is None:
        raise WeaktagError(f"{dataset.label} has nothing to score on. Add `dev:` or `test:` to its data.")
    for split in ("dev", "test"):
        if data.clean is not None and split in data.corpora and _mostly_shared(data.clean, data.corpora[split]):
            raise WeaktagError(
                f"The clean sentences of {dataset.label} are in its {split} set too, so an algorithm would be "
                "scored on what it was trained on. Keep them apart, as NAME:dev and NAME:holdout are."
            )
    return data


def _mostly_shared(one: Corpus, other: Corpus) -> bool:
    """Separate sets may well share a few sentences, such as datelines."""
    first, second = ({tuple(c.sentences[i]) for i in range(len(c.sentences))} for c in (one, other))
    return len(first & second) > min(len(first), len(second)) / 5
