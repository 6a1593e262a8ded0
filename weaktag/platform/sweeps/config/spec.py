"""The trials that a sweep file asks for, checked as far as that is possible without the data or a cluster."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from weaktag.algorithms.algorithm import Algorithm
from weaktag.algorithms.catalogue import make_algorithm
from weaktag.datasets import benchmarks
from weaktag.errors import WeaktagError
from weaktag.options import NONE, DataOptions
from weaktag.outputs import in_upload
from weaktag.platform.sweeps.config.entries import TUNING, Entry, check_settings, located, read_entries, setting_names
from weaktag.platform.sweeps.config.schema import MAX_TRIALS, SHARES, SweepFile
from weaktag.platform.sweeps.config.yaml_file import Mistake, Place, at, opened
from weaktag.platform.sweeps.strategies import make_sampler, make_scheduler

DEFAULT_TRIALS = 20
_FILES = ("input", "dictionary", "labels", "tagger", "trust", "dev", "test", "clean")
_UPLOAD = (
    "This job runs in the copy that `ray job submit --working-dir` uploaded, which lacks whatever .gitignore or "
    ".rayignore lists and whatever lies outside that folder. Include the file, or give its absolute path on the head."
)


@dataclass(frozen=True)
class Dataset:
    label: str
    sources: DataOptions
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class Point:
    """What one trial runs: a dataset and an entry by their labels, the values of the varied settings, and a seed."""

    data: str
    label: str
    values: Mapping[str, Any]
    seed: int


@dataclass(frozen=True, kw_only=True)
class Spec:
    name: str
    searching: bool
    """Whether trials compete on the dev set. If not, every one is run on every seed and scored on test."""
    datasets: Mapping[str, Dataset]
    entries: Mapping[str, Entry]
    shared: Mapping[str, Any]
    seeds: Sequence[int]
    trials: int
    file: SweepFile
    """For the keys that need no working out, such as `minutes`."""

    def settings(self, point: Point) -> dict[str, Any]:
        entry = self.entries[point.label]
        known = setting_names(entry.name)
        shared = {
            key: value for key, value in {**self.shared, **self.datasets[point.data].settings}.items() if key in known
        }
        return {**shared, **entry.settings, **point.values}

    def algorithm(self, point: Point) -> Algorithm:
        return make_algorithm(self.entries[point.label].name, self.settings(point))

    def grid_points(self) -> list[Point]:
        """The trials that need no search. In them, the settings of a space have the algorithm's own values."""
        points = []
        for data, seed in product(self.datasets, self.seeds[:1] if self.searching else self.seeds):
            for label, entry in self.entries.items():
                for values in product(*(choices.values for choices in entry.grid.values())):
                    point = Point(data, label, dict(zip(entry.grid, values, strict=True)), seed)
                    own = {key: getattr(self.algorithm(point), key, None) for key in entry.space}
                    points.append(replace(point, values={**point.values, **own}))
        return points

    def is_default(self, point: Point) -> bool:
        """Whether the point's values are those that the algorithm has anyway: for CuPUL, the paper's."""
        try:
            return self.algorithm(point) == self.algorithm(replace(point, values={}))
        except WeaktagError:  # The fixed settings only work together with the grid's.
            return False

    def probes(self) -> Iterator[Point]:
        """For each entry, its defaults and then each value of each setting alone."""
        for data, entry in product(self.datasets, self.entries.values()):
            first = {key: choices.values[0] for key, choices in entry.grid.items()}
            yield Point(data, entry.label, first, self.seeds[0])
            for key, space in entry.varied.items():
                yield from (Point(data, entry.label, {**first, key: value}, self.seeds[0]) for value in space.values)


def read_spec(path: Path) -> Spec:
    if not path.is_file():
        cause = "is a folder" if path.exists() else "does not exist"
        raise WeaktagError(
            f"The sweep file {path} {cause}. {_UPLOAD if in_upload(Path.cwd()) else 'Give a YAML file.'}"
        )
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # For a plugin beside the file.
    with opened(path) as file:
        spec = _spec(file, path)
        spec = replace(spec, trials=_trials(spec))
        for index, entry in enumerate(spec.entries.values()):
            _check_values(replace(spec, entries={entry.label: entry}), index)
        with at("scheduler"):
            make_scheduler(file.scheduler)
        with at("sampler"):
            make_sampler(file.sampler, 0, spec.trials)
        return spec


def _spec(file: SweepFile, path: Path) -> Spec:
    for key, example in (("data", "wikigold"), ("algorithms", "[cupul, simple]")):
        if not getattr(file, key):
            raise Mistake((key,), f"A sweep needs `{key}:`, as in `{key}: {example}`.")
    name = path.stem if file.name is None else file.name
    if Path(name).name != name or name in ("", ".."):
        raise Mistake(("name",), f"name becomes a folder's name, so it cannot be {name!r}.")
    seeds = list(range(min(file.seeds, 101))) if isinstance(file.seeds, int) else file.seeds
    if not 0 < len(seeds) <= 100 or min(seeds) < 0 or len(set(seeds)) < len(seeds):
        raise Mistake(("seeds",), "seeds must be a count from 1 to 100, or a list of different seeds such as [0, 1].")
    entries, datasets = read_entries(file, path.parent), list[Dataset]()
    for index, data in enumerate(file.data):
        check_settings(data.set, ("data", index, "set"), [entry.name for entry in entries])
        with at("data", index):
            datasets += _datasets(data, ("data", index), path.parent)
    return Spec(
        name=name,
        searching=file.mode == "search",
        datasets=_by_label(datasets, "data"),
        entries=_by_label(entries, "algorithms"),
        shared=located(file.set, path.parent),
        seeds=seeds,
        trials=0,
        file=file,
    )


def _check_values(alone: Spec, index: int) -> None:
    """Make the one algorithm of `alone` with each value that the file gives it."""
    file = alone.file
    try:
        for point in (*alone.probes(), *alone.grid_points()):
            alone.algorithm(point)
    except WeaktagError as error:
        key = str(error).partition("=")[0]  # A refusal of a value begins with its setting.
        owners: dict[Place, Any] = {("algorithms", index): file.algorithms[index]}
        owners |= {("data", number): data for number, data in enumerate(file.data)} | {(): file}
        places = ((*where, part, key) for where in owners for part in TUNING if key in getattr(owners[where], part, ()))
        raise Mistake(next(places, ("algorithms", index)), error) from error


def _trials(spec: Spec) -> int:
    """How many trials the sweep may run, once its parts are known to fit together."""
    spaces, trials = any(entry.space for entry in spec.entries.values()), spec.file.trials
    if spec.searching and len(spec.datasets) > 1:
        raise Mistake(("data",), "A search ranks its trials on one dev set. Give one data set, or add `mode: table`.")
    if spaces and not spec.searching:
        raise Mistake(("mode",), "A table runs every point and selects nothing, so it takes a `grid:` and no `space:`.")
    points = sum(math.prod(len(grid.values) for grid in entry.grid.values()) for entry in spec.entries.values())
    fixed = points * len(spec.datasets) * (1 if spec.searching else len(spec.seeds))
    if fixed > MAX_TRIALS:
        raise Mistake(("grid",), f"This makes {fixed:,} trials, and the limit is {MAX_TRIALS:,}. Split the sweep.")
    if trials is not None and trials < fixed:
        raise Mistake(("trials",), f"trials is {trials}, but the algorithms and grids alone make {fixed}. Raise it.")
    if trials is not None and trials > fixed and not spaces:
        fix = "Add a `space:` (`space: default` will do), or leave" if spec.searching else "Leave"
        raise Mistake(("trials",), f"trials is {trials}, but there are only {fixed} to run. {fix} `trials` out.")
    return trials or (max(DEFAULT_TRIALS, fixed) if spaces else fixed)


def _datasets(data: Any, place: Place, folder: Path) -> Iterator[Dataset]:
    """One for each combination of the shares."""
    given = {key: _file(value, (*place, key), folder) if key in _FILES else value for key, value in data}
    label, settings = given.pop("label"), given.pop("set")
    for values in product(*(given[key] or [None] for key in SHARES)):
        shares = dict(zip(SHARES, values, strict=True))
        sources = DataOptions.of(**given | shares)
        kept = "".join(f" {key}={share:g}" for key, share in shares.items() if share)
        yield Dataset((label or sources.name) + kept, sources, located(settings, folder))


def _file(given: Any, place: Place, folder: Path) -> Any:
    """Paths start at the sweep file's folder, so that it means the same from anywhere."""
    if isinstance(given, list):
        return [_file(each, place, folder) for each in given]
    if not isinstance(given, str) or (given == NONE and place[-1] != "input"):
        return given
    if (path := folder / Path(given).expanduser()).exists():
        return str(path.resolve())
    if benchmarks.find(given) or place[-1] in ("tagger", "trust"):  # Those may be names.
        return given
    fix = _UPLOAD if in_upload(folder) else "Paths start at the sweep file's folder."
    raise Mistake(place, f"{place[-1]} is {given}, which is no benchmark, and {path} does not exist. {fix}")


def _by_label(items: Sequence[Any], key: str) -> dict[str, Any]:
    labelled: dict[str, Any] = {}
    for item in items:
        if labelled.setdefault(item.label, item) is not item:
            raise Mistake((key,), f"Two items of {key} are called {item.label}. Give each a `label:` of its own.")
    return labelled
