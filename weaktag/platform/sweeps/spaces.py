"""The values that a search may give one setting."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from weaktag.platform.sweeps.sections import Section, as_number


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


def read_choices(section: Section, key: str) -> Choices:
    values = section[key]
    if not isinstance(values, list) or not values:
        raise section.error(key, f"{key} needs a list of values, such as [3, 5].")
    return Choices(tuple(values))


def read_space(section: Section, key: str, defaults: Mapping[str, Mapping[str, Any]]) -> Space:
    """A list of values, `{low, high, log}`, or `default` for the space that the algorithm gives the setting."""
    given = section[key]
    if given == "default":
        if key not in defaults:
            raise section.error(key, f"{key} has no default space. Give a list of values, or {{low: ..., high: ...}}.")
        given = section.around(key, dict(defaults[key]))
    if isinstance(given, list):
        return read_choices(section, key)
    if not isinstance(given, Section):
        raise section.error(key, f"{key} needs a list or {{low: ..., high: ...}}. A fixed value goes under `set:`.")
    if "choices" in given:
        given.allow(["choices"])
        choices = given["choices"]
        return read_choices(section.around(key, {key: list(choices) if isinstance(choices, tuple) else choices}), key)
    given.allow(["low", "high", "log", "choices"])
    low, high, log = as_number(given.get("low")), as_number(given.get("high")), given.typed("log", bool, default=False)
    if low is None or high is None or not math.isfinite(low + high):
        raise section.error(key, f"The range of {key} needs two numbers, `low` and `high`.")
    if low >= high:
        raise section.error(
            key, f"The range of {key} is empty: low is {low:g} and high is {high:g}. Put low below high."
        )
    if log and low <= 0:
        raise section.error(key, f"The range of {key} is logarithmic, so low must be above 0, not {low:g}.")
    return Range(low, high, log)
