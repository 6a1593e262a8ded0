"""From a sweep file to its `Spec`, checked as far as that is possible without the data or a cluster."""

import logging
import math
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from weaktag.algorithms.catalogue import algorithm_class, parse, search_space
from weaktag.datasets import benchmarks
from weaktag.errors import OptionError, WeaktagError, unknown_name
from weaktag.models.architecture import BILSTM
from weaktag.options import NONE, DataOptions
from weaktag.outputs import in_upload
from weaktag.platform.sweeps.running import make_scheduler
from weaktag.platform.sweeps.search import make_sampler
from weaktag.platform.sweeps.spec import Dataset, Entry, Space, Spec, known_settings
from weaktag.platform.sweeps.sweep_file import (
    AMOUNTS,
    MAX_TRIALS,
    AlgorithmKeys,
    DataKeys,
    SpaceKeys,
    SweepFile,
    Tuning,
    at,
    opened,
)
from weaktag.validation import validated

DEFAULT_TRIALS = 20
_UPLOAD = (
    "This job runs in the copy that `ray job submit --working-dir` uploaded, which lacks whatever .gitignore or "
    ".rayignore lists and whatever lies outside that folder. Include the file, or give its absolute path on the head."
)
_Labelled = TypeVar("_Labelled", Dataset, Entry)
log = logging.getLogger(__name__)


def read_spec(path: Path) -> Spec:
    """Read a sweep file. A mistake in it raises a `WeaktagError` with its line."""
    if not path.is_file():
        cause = "is a folder" if path.exists() else "does not exist"
        fix = _UPLOAD if in_upload(Path.cwd()) else "Give a YAML file."
        raise WeaktagError(f"The sweep file {path} {cause}. {fix}")
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # For a plugin beside the file.
    with opened(path) as file:
        spec = _spec(file, path)
        for index, entry in enumerate(spec.entries.values()):
            alone = replace(spec, entries={entry.label: entry})
            with at("algorithms", index):  # Values that are each right may not go together.
                for point in (*alone.probes(), *alone.grid_points()):
                    alone.algorithm(point)
        if "scheduler" in file.model_fields_set:
            with at("scheduler"):
                make_scheduler(file.scheduler)
        with at("sampler"):
            make_sampler(file.sampler, 0, spec.trials)
        return spec


def _spec(file: SweepFile, path: Path) -> Spec:
    for key, example in (("data", "wikigold"), ("algorithms", "[cupul, simple]")):
        if not getattr(file, key):
            raise OptionError((key,), f"A sweep needs `{key}:`, as in `{key}: {example}`.")
    for index, item in enumerate(file.algorithms):
        with at("algorithms", index, "name"):
            algorithm_class(item.name)
        with at("algorithms", index):
            _check_settings(item, [item])
    _check_settings(file, file.algorithms)
    datasets: list[Dataset] = []
    for index, data in enumerate(file.data):
        with at("data", index):
            _check_settings(data, file.algorithms)
            datasets += _datasets(data, file.set, path.parent)
    entries = [_entry(file, index, path.parent) for index in range(len(file.algorithms))]
    return Spec(
        name=file.name or path.stem,
        datasets=_by_label(datasets, "data"),
        entries=_by_label(entries, "algorithms"),
        trials=_trials(file, len(datasets), entries),
        file=file,
    )


def _by_label(items: Sequence[_Labelled], key: str) -> dict[str, _Labelled]:
    labelled: dict[str, _Labelled] = {}
    for item in items:
        if labelled.setdefault(item.label, item) is not item:
            raise OptionError((key,), f"Two items of {key} are called {item.label}. Give each a `label:` of its own.")
    return labelled


def _trials(file: SweepFile, datasets: int, entries: Sequence[Entry]) -> int:
    """How many trials the sweep may run, once its parts are known to fit together."""
    searching, spaces, trials = file.mode == "search", any(entry.space for entry in entries), file.trials
    if searching and datasets > 1:
        raise OptionError(("data",), "A search ranks on one dev set. Give one data set, or add `mode: table`.")
    if spaces and not searching:
        raise OptionError(("mode",), "A table runs every point, so it takes a `grid:` and no `space:`.")
    points = sum(math.prod(len(grid.choices) for grid in entry.grid.values()) for entry in entries)
    fixed = points * datasets * (1 if searching else len(file.seeds))
    if fixed > MAX_TRIALS:
        raise OptionError(("grid",), f"This makes {fixed:,} trials, and the limit is {MAX_TRIALS:,}. Split the sweep.")
    if trials is not None and trials < fixed:
        raise OptionError(
            ("trials",), f"trials is {trials}, but the algorithms and grids alone make {fixed}. Raise it."
        )
    if trials is not None and trials > fixed and not spaces:
        fix = "Add a `space:` (`space: default` will do), or leave" if searching else "Leave"
        raise OptionError(("trials",), f"trials is {trials}, but there are only {fixed} to run. {fix} `trials` out.")
    return trials or (max(DEFAULT_TRIALS, fixed) if spaces else fixed)


def _datasets(data: DataKeys, shared: Mapping[str, Any], folder: Path) -> Iterator[Dataset]:
    """One for each combination of the shares and counts. `shared` are the settings at the top of the file."""
    given = {key: _with_paths(key, getattr(data, key), folder) for key in DataOptions.model_fields}
    for values in product(*(given[key] or [None] for key in AMOUNTS)):
        amounts = dict(zip(AMOUNTS, values, strict=True))
        options = DataOptions.of(**given | amounts)
        kept = {key: amount for key, amount in amounts.items() if amount is not None}
        name = data.label or options.name + " clean_only" * options.clean_only
        label = " ".join([name, *(f"{key}={amount:g}" for key, amount in kept.items())])
        yield Dataset(label, name, options, _located({**shared, **data.set}, folder), kept)


def _with_paths(key: str, given: Any, folder: Path) -> Any:
    """An option's value with its paths starting at the sweep file's folder, so that it means the same from anywhere."""
    if isinstance(given, tuple):
        return [_with_paths(key, each, folder) for each in given]
    if not isinstance(given, str) or (given == NONE and key != "input"):
        return given
    if key in ("tagger", "trust"):  # These may be names.
        return _beside(given, folder) or given
    if key == "source":
        name, _, argument = given.partition("=")
        return f"{name}={_beside(argument, folder) or argument}" if argument else given
    shown: Any = DataOptions.model_fields[key].json_schema_extra
    if shown["metavar"] not in ("INPUT", "FILE", "PATH"):  # As `--help` calls it, so a new option needs no entry here.
        return given
    if (path := _beside(given, folder)) or benchmarks.find(given):
        return path or given
    fix = _UPLOAD if in_upload(folder) else "Paths start at the sweep file's folder."
    raise OptionError((key,), f"{key} is {given}, which is no benchmark, and {folder / given} does not exist. {fix}")


def _beside(name: str, folder: Path) -> str | None:
    path = folder / Path(name).expanduser()
    return str(path.resolve()) if path.exists() else None


def _located(settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """A setting that names a file or a folder beside the sweep file means that one."""
    paths = {key: _beside(str(settings[key]), folder) for key in ("encoder", "vectors") if key in settings}
    if str(settings.get("encoder")).lower() == BILSTM:  # Even beside a folder of that name.
        del paths["encoder"]
    return {**settings, **{key: path for key, path in paths.items() if path}}


def _check_settings(owner: Tuning | DataKeys, algorithms: Sequence[AlgorithmKeys]) -> None:
    """Each setting is named once and belongs to one of the algorithms, and a fixed value suits those that get it."""
    known = {key for item in algorithms for key in known_settings(item.name)}
    seen = set()
    for part in ("set", "grid", "space"):
        given = getattr(owner, part, {})
        for key in () if given == "default" else given:
            with at(part, key):
                if key not in known:
                    names = dict.fromkeys(item.name for item in algorithms)
                    raise unknown_name(f"setting of {' or '.join(names)}", key, known)
                if key in seen:
                    raise WeaktagError(f"{key} is under more than one of set, grid and space. Keep one.")
            seen.add(key)
    for item, (key, value) in product(algorithms, owner.set.items()):
        if key in known_settings(item.name) and (item is owner or key not in item.set):
            with at("set", key):
                _typed(algorithm_class(item.name), key, value)


def _typed(kind: type, key: str, value: Any) -> Any:
    return value if key == "preset" else parse(kind, {key: value})[key]


def _entry(top: SweepFile, index: int, folder: Path) -> Entry:
    """What the top of the file varies applies to each algorithm that has the setting and does not mention it."""
    item = top.algorithms[index]
    kind, known = algorithm_class(item.name), known_settings(item.name)
    free = dict.fromkeys((key for key in search_space(kind) if key not in (*top.set, *top.grid)), "default")
    grid: dict[str, Any] = {}
    space: dict[str, Space] = {}
    for owner, where in ((item, ("algorithms", index)), (top, ())):
        for part, found in (("grid", grid), ("space", space)):
            for key, given in (free if getattr(owner, part) == "default" else getattr(owner, part)).items():
                if key in known and key not in (*item.set, *grid, *space):
                    with at(*where, part, key):
                        found[key] = _space(kind, key, given, folder)
    return Entry(item.name, item.label or item.name, _located(item.set, folder), grid, space)


def _space(kind: Any, key: str, given: Any, folder: Path) -> Space:
    """A list, a range or `default`, as a distribution of values in the setting's own type."""
    if given == "default":
        if key not in search_space(kind):
            raise WeaktagError(f"{key} has no default space. Give a list of values, or {{low: ..., high: ...}}.")
        given = validated(SpaceKeys, search_space(kind)[key])
    if choices := given if isinstance(given, list) else given.choices:
        values = [_typed(kind, key, _located({key: value}, folder)[key]) for value in choices]
        with warnings.catch_warnings(action="ignore"):  # That a list cannot be stored. The search stores it as text.
            return CategoricalDistribution([value for i, value in enumerate(values) if value not in values[:i]])
    low, high = _typed(kind, key, given.low), _typed(kind, key, given.high)
    if {type(low), type(high)} - {int, float}:
        raise WeaktagError(f"{key} is not a number, so it has no range. Give a list of values.")
    if key == "gamma":
        log.warning("Each value of gamma needs voters of its own. Give it a short list, and trials will share them.")
    return (IntDistribution if isinstance(low, int) else FloatDistribution)(low, high, log=given.log)
