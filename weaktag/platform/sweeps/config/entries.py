"""The `algorithms` of a sweep file, each with its fixed settings, its grid and its space."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from weaktag.algorithms.catalogue import algorithm_class, search_space
from weaktag.algorithms.settings import parse
from weaktag.errors import WeaktagError, unknown_name
from weaktag.platform.sweeps.config.schema import AlgorithmKeys, SpaceKeys, SweepFile, Tuning
from weaktag.platform.sweeps.config.yaml_file import Mistake, Place, at

TUNING = ("set", "grid", "space")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choices:
    values: tuple[Any, ...]


@dataclass(frozen=True)
class Range:
    """Both ends belong to it. It holds whole numbers if `low` is an `int`."""

    low: float
    high: float
    log: bool = False

    @property
    def values(self) -> tuple[float, float]:
        """If an algorithm takes these, it takes those between."""
        return self.low, self.high


Space = Choices | Range


@dataclass(frozen=True)
class Entry:
    name: str
    label: str
    settings: Mapping[str, Any]
    grid: Mapping[str, Choices]
    space: Mapping[str, Space]

    @property
    def varied(self) -> dict[str, Space]:
        return {**self.grid, **self.space}


def read_entries(file: SweepFile, folder: Path) -> list[Entry]:
    """What the top of the file varies applies to each algorithm that has the setting and does not mention it."""
    for index, item in enumerate(file.algorithms):
        with at("algorithms", index, "name"):
            _check_owner(item, ("algorithms", index), [item.name])
    _check_owner(file, (), [item.name for item in file.algorithms])
    return [_entry(item, ("algorithms", index), file, folder) for index, item in enumerate(file.algorithms)]


def setting_names(name: str) -> list[str]:
    kind = algorithm_class(name)
    return [field.name for field in fields(kind)] + (["preset"] if kind.PRESETS else [])


def check_settings(keys: Iterable[str], place: Place, names: Sequence[str]) -> None:
    known = {key for name in names for key in setting_names(name)}
    for key in (key for key in keys if key not in known):
        raise Mistake((*place, key), unknown_name(f"setting of {' or '.join(dict.fromkeys(names))}", key, known))


def located(settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """A setting that names a file or a folder beside the sweep file means that one."""
    named = {key: folder / str(value) for key, value in settings.items() if key in ("encoder", "vectors")}
    return {**settings, **{key: str(path.resolve()) for key, path in named.items() if path.exists()}}


def _check_owner(owner: Tuning, place: Place, names: Sequence[str]) -> None:
    seen: set[str] = set()
    for part in TUNING:
        keys = set() if getattr(owner, part) == "default" else getattr(owner, part).keys()
        check_settings(keys, (*place, part), names)
        for key in seen & keys:
            raise Mistake((*place, part, key), f"{key} is under more than one of set, grid and space. Keep one.")
        seen |= keys


def _entry(item: AlgorithmKeys, place: Place, top: SweepFile, folder: Path) -> Entry:
    known, defaults = setting_names(item.name), search_space(algorithm_class(item.name))
    free = dict.fromkeys((key for key in defaults if key not in (*top.set, *top.grid)), "default")
    grid: dict[str, Any] = {}
    space: dict[str, Space] = {}
    for owner, where in ((item, place), (top, ())):
        for part, found in (("grid", grid), ("space", space)):
            for key, given in (free if getattr(owner, part) == "default" else getattr(owner, part)).items():
                if key in known and key not in (*item.set, *grid, *space):
                    with at(*where, part, key):
                        found[key] = _typed(item.name, key, _space(key, given, defaults), folder)
    return Entry(item.name, item.label or item.name, located(item.set, folder), grid, space)


def _space(key: str, given: Any, defaults: Mapping[str, Mapping[str, Any]]) -> Space:
    if given == "default":
        if key not in defaults:
            raise WeaktagError(f"{key} has no default space. Give a list of values, or {{low: ..., high: ...}}.")
        given = SpaceKeys.model_validate(dict(defaults[key]), strict=False)
    if isinstance(given, list) or given.choices:
        return Choices(tuple(getattr(given, "choices", given)))
    if given.low is None or given.high is None:
        raise WeaktagError(f"The range of {key} needs two numbers, `low` and `high`.")
    if given.low >= given.high:
        raise WeaktagError(f"The range of {key} is empty: low is {given.low:g} and high is {given.high:g}.")
    if given.log and given.low <= 0:
        raise WeaktagError(f"The range of {key} is logarithmic, so low must be above 0, not {given.low:g}.")
    return Range(given.low, given.high, given.log)


def _typed(name: str, key: str, space: Space, folder: Path) -> Space:
    """The space in the setting's own type."""
    values = [located({key: value}, folder)[key] for value in space.values]
    if key != "preset":
        values = [parse(algorithm_class(name), {key: value}, {})[key] for value in values]
    if isinstance(space, Choices):
        return Choices(tuple(value for i, value in enumerate(values) if value not in values[:i]))
    if any(type(value) not in (int, float) for value in values):
        raise WeaktagError(f"{key} is not a number, so it has no range. Give a list of values.")
    if key == "gamma":
        log.warning("Each value of gamma needs voters of its own. Give it a short list, and trials will share them.")
    return Range(values[0], values[1], space.log)
