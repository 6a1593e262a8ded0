"""The `algorithms` of a sweep file, each with its fixed settings, its grid and its space."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from weaktag.algorithms.catalogue import algorithm_class, search_space
from weaktag.algorithms.settings import parse
from weaktag.errors import unknown_name
from weaktag.platform.sweeps.sections import Section
from weaktag.platform.sweeps.spaces import Choices, Range, Space, read_choices, read_space

TUNING = ("set", "grid", "space")
log = logging.getLogger(__name__)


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


def read_entries(top: Section, items: Sequence[Section]) -> list[Entry]:
    """What the top of the file varies applies to each algorithm that has the setting and does not mention it."""
    names = [_name(item) for item in items]
    for owner, owners in ((top, names), *((item, [name]) for item, name in zip(items, names, strict=True))):
        seen: set[str] = set()
        for section in (owner.section(part) for part in TUNING if owner.get(part) != "default" or part != "space"):
            check_settings(section, owners)
            for key in seen & section.keys():
                raise section.error(key, f"{key} is under more than one of set, grid and space. Keep one.")
            seen |= section.keys()
    return [_entry(item, top) for item in items]


def setting_names(name: str) -> list[str]:
    kind = algorithm_class(name)
    return [field.name for field in fields(kind)] + (["preset"] if kind.PRESETS else [])


def check_settings(section: Section, names: Sequence[str]) -> None:
    known = {key for name in names for key in setting_names(name)}
    for key in section:
        if key not in known:
            raise section.error(key, str(unknown_name(f"setting of {' or '.join(dict.fromkeys(names))}", key, known)))


def fixed_settings(owner: Section) -> dict[str, Any]:
    section = owner.section("set")
    return {key: _located(section, key, value) for key, value in section.items()}


def _name(item: Section) -> str:
    if "name" not in item:
        raise item.error(None, "An algorithm is a name, or keys with one, as in `- {name: cupul, set: {voters: 3}}`.")
    item.allow(("name", "label", *TUNING))
    name = item.typed("name", str, default="")
    with item.blamed("name"):
        algorithm_class(name)
    return name


def _entry(item: Section, top: Section) -> Entry:
    name, known = item["name"], setting_names(item["name"])
    defaults = search_space(algorithm_class(name))
    taken = set(item.section("set"))
    grid: dict[str, Any] = {}
    space: dict[str, Space] = {}
    for owner in (item, top):
        for key in (section := owner.section("grid")):
            if key in known and key not in (*taken, *grid, *space):
                grid[key] = _typed(name, section, key, read_choices(section, key))
        if owner.get("space") == "default":
            free = [key for key in defaults if key not in (*top.section("set"), *top.section("grid"))]
            section = owner.around("space", dict.fromkeys(free, "default"))
        else:
            section = owner.section("space")
        for key in section:
            if key in known and key not in (*taken, *grid, *space):
                space[key] = _typed(name, section, key, read_space(section, key, defaults))
    return Entry(name, item.typed("label", str, default=name), fixed_settings(item), grid, space)


def _typed(name: str, section: Section, key: str, space: Space) -> Space:
    """The space in the setting's own type."""
    values = [_located(section, key, value) for value in space.values]
    if key != "preset":
        with section.blamed(key):
            values = [parse(algorithm_class(name), {key: value}, {})[key] for value in values]
    if isinstance(space, Choices):
        return Choices(tuple(value for i, value in enumerate(values) if value not in values[:i]))
    if any(type(value) not in (int, float) for value in values):
        raise section.error(key, f"{key} is not a number, so it has no range. Give a list of values.")
    if key == "gamma":
        log.warning("Each value of gamma needs voters of its own. Give it a short list, and trials will share them.")
    return Range(values[0], values[1], space.log)


def _located(section: Section, key: str, value: Any) -> Any:
    """A setting that names a file or a folder beside the sweep file means that one."""
    beside = section.path.parent / value if key in ("encoder", "vectors") and isinstance(value, str) else None
    return str(beside.resolve()) if beside and beside.exists() else value
