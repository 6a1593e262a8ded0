"""The sweep file: read, and checked as far as that is possible without the data or a cluster."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import product
from pathlib import Path
from typing import Any

from weaktag.algorithms.algorithm import Algorithm
from weaktag.algorithms.catalogue import make_algorithm
from weaktag.datasets import benchmarks
from weaktag.errors import WeaktagError, unknown_name
from weaktag.platform.runs.data import NONE, Sources
from weaktag.platform.runs.outputs import in_upload
from weaktag.platform.sweeps.entries import TUNING, Entry, check_settings, fixed_settings, read_entries, setting_names
from weaktag.platform.sweeps.sections import Section, read_yaml

MAX_TRIALS = 2000
DEFAULT_TRIALS = 20
_BUDGET = ("trials", "minutes", "parallel", "early_stopping", "gpus_per_fit", "cpus_per_fit")
SHARES = ("keep_share", "dictionary_share")
_FILES = ("input", "dictionary", "dev", "test", "clean")
_UPLOAD = (
    "This job runs in the copy that `ray job submit --working-dir` uploaded, which lacks whatever .gitignore or "
    ".rayignore lists and whatever lies outside that folder. Include the file, or give its absolute path on the head."
)


@dataclass(frozen=True)
class Dataset:
    label: str
    sources: Sources
    clean: str | None
    """Annotated sentences for the algorithms that train on a dev set, so that the real one can rank them."""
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
    minutes: float | None
    parallel: int | None
    early_stopping: bool
    gpus_per_fit: float | None
    cpus_per_fit: int | None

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
    top = read_yaml(path)
    top.allow(("name", "mode", "data", "algorithms", "seeds", *TUNING, *_BUDGET))
    mode = top.typed("mode", str, default="search").lower()
    if mode not in ("search", "table"):
        raise top.error("mode", str(unknown_name("mode", mode, ("search", "table"))))
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # For a plugin beside the file.
    data_sections, items = top.sections("data", "input"), top.sections("algorithms", "name")
    for key, given, example in (("data", data_sections, "wikigold"), ("algorithms", items, "[cupul, simple]")):
        if not given:
            raise top.error(key, f"A sweep needs `{key}:`, as in `{key}: {example}`.")
    entries = read_entries(top, items)
    for data in data_sections:
        check_settings(data.section("set"), [entry.name for entry in entries])
    spec = Spec(
        name=top.typed("name", str, default=path.stem),
        searching=mode == "search",
        datasets=_by_label([dataset for data in data_sections for dataset in _datasets(data)], top, "data"),
        entries=_by_label(entries, top, "algorithms"),
        shared=fixed_settings(top),
        seeds=_seeds(top),
        trials=0,
        minutes=top.positive("minutes", float, 1_000_000),
        parallel=top.positive("parallel", int, 256),
        early_stopping=top.typed("early_stopping", bool, default=True) and mode == "search",
        gpus_per_fit=top.typed("gpus_per_fit", float),
        cpus_per_fit=top.typed("cpus_per_fit", int),
    )
    if Path(spec.name).name != spec.name or spec.name in ("", ".."):
        raise top.error("name", f"name becomes a folder's name, so it cannot be {spec.name!r}.")
    spec = replace(spec, trials=_trials(spec, top))
    for item, entry in zip(items, entries, strict=True):
        alone = replace(spec, entries={entry.label: entry})
        try:
            for point in (*alone.probes(), *alone.grid_points()):
                spec.algorithm(point)
        except WeaktagError as error:
            key = str(error).partition("=")[0]  # A refusal of a value begins with its setting.
            parts = (owner.get(part) for owner in (item, *data_sections, top) for part in TUNING)
            section = next((part for part in parts if isinstance(part, Section) and key in part), item)
            raise section.error(key, str(error)) from error
    return spec


def _trials(spec: Spec, top: Section) -> int:
    """How many trials the sweep may run, once its parts are known to fit together."""
    spaces = any(entry.space for entry in spec.entries.values())
    if spec.searching and len(spec.datasets) > 1:
        raise top.error("data", "A search ranks its trials on one dev set. Give one data set, or add `mode: table`.")
    if spaces and not spec.searching:
        raise top.error("mode", "A table runs every point and selects nothing, so it takes a `grid:` and no `space:`.")
    points = sum(math.prod(len(grid.values) for grid in entry.grid.values()) for entry in spec.entries.values())
    fixed = points * len(spec.datasets) * (1 if spec.searching else len(spec.seeds))
    if fixed > MAX_TRIALS:
        raise top.error("grid", f"This makes {fixed:,} trials, and the limit is {MAX_TRIALS:,}. Split the sweep.")
    trials = top.positive("trials", int, MAX_TRIALS)
    if trials is not None and trials < fixed:
        raise top.error("trials", f"trials is {trials}, but the algorithms and grids alone make {fixed}. Raise it.")
    if trials is not None and trials > fixed and not spaces:
        fix = "Add a `space:` (`space: default` will do), or leave" if spec.searching else "Leave"
        raise top.error("trials", f"trials is {trials}, but there are only {fixed} to run. {fix} `trials` out.")
    return trials or (max(DEFAULT_TRIALS, fixed) if spaces else fixed)


def _datasets(section: Section) -> Iterator[Dataset]:
    """One for each combination of the shares."""
    section.allow((*(field.name for field in fields(Sources)), "clean", "label", "set"))
    if section.get("input") is None:
        raise section.error(None, "The data needs `input:`, a file, a folder or a benchmark's name.")
    given: dict[str, Any] = {key: _file(section, key) for key in _FILES if key in section}
    for field in fields(Sources):
        if field.name not in (*_FILES, *SHARES):
            kinds = [bool] if field.default is False else [str, int] if field.name.endswith("column") else [str]
            given[field.name] = section.typed(field.name, *kinds, default=field.default)
    clean = given.pop("clean", None)
    listed = {key: section[key] if isinstance(section.get(key), list) else [section.get(key)] for key in SHARES}
    for values in product(*(values or [None] for values in listed.values())):
        shares = {
            key: section.around(key, {key: value}).positive(key, float, 1)
            for key, value in zip(SHARES, values, strict=True)
        }
        sources = Sources(**given, **shares)
        kept = "".join(f" {key}={share:g}" for key, share in shares.items() if share)
        yield Dataset(section.typed("label", str, default=sources.name) + kept, sources, clean, fixed_settings(section))


def _file(section: Section, key: str) -> str | None:
    """Paths start at the sweep file's folder, so that it means the same from anywhere."""
    if key != "input" and (
        section[key] in (None, False) or (isinstance(section[key], str) and section[key].lower() == NONE)
    ):
        return NONE if key in ("dev", "test") else None
    given = section.typed(key, str)
    path = section.path.parent / Path(given).expanduser()
    if path.exists():
        return str(path.resolve())
    if benchmarks.find(given):
        return given
    fix = _UPLOAD if in_upload(section.path) else "Paths start at the sweep file's folder."
    raise section.error(key, f"{key} is {given}, which is no benchmark, and {path} does not exist. {fix}")


def _seeds(top: Section) -> list[int]:
    given = top.typed("seeds", int, list, default=3)
    seeds = list(range(min(given, MAX_TRIALS + 1))) if isinstance(given, int) else given
    if (
        not 0 < len(seeds) <= 100
        or any(type(seed) is not int or seed < 0 for seed in seeds)
        or len(set(seeds)) < len(seeds)
    ):
        raise top.error("seeds", "seeds must be a count from 1 to 100, or a list of different seeds such as [0, 1, 2].")
    return seeds


def _by_label(items: Sequence[Any], top: Section, key: str) -> dict[str, Any]:
    labelled: dict[str, Any] = {}
    for item in items:
        if labelled.setdefault(item.label, item) is not item:
            raise top.error(key, f"Two items of {key} are called {item.label}. Give each a `label:` of its own.")
    return labelled
