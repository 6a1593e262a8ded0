"""Algorithms by name (built in, an entry point, or `module:Class`), and their settings, which pydantic checks."""

import dataclasses
import operator
import os
import types
import typing
from collections.abc import Mapping
from functools import cache, reduce
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from weaktag.errors import OptionError, WeaktagError, unknown_name
from weaktag.extensions import find_class
from weaktag.validation import validated

if TYPE_CHECKING:
    from weaktag.algorithms.algorithm import Algorithm

_BUILT_IN = {
    "auto": "auto:Auto",
    "cupul": "cupul:CuPUL",
    "simple": "baselines:Simple",
    "complete": "baselines:Complete",
    "mcrf": "baselines:MCRF",
    "partial-perceptron": "baselines:PartialPerceptron",
    "transductive-perceptron": "baselines:TransductivePerceptron",
    "kfold-hard": "kfold:KFoldHard",
    "kfold-soft": "kfold:KFoldSoft",
    "bond": "bond:BOND",
    "roster": "roster:RoSTER",
    "conf-mpu": "conf_mpu:ConfMPU",
    "negative-sampling": "negative_sampling:NegativeSampling",
}
NAMES = tuple(_BUILT_IN)
DEFAULT = "auto"
ENTRY_POINTS = "weaktag.algorithms"
_DERIVED = ("auto", "none", "null")
"""The ways to write None, which asks for a setting to be derived."""


def make_algorithm(name: str, settings: Mapping[str, Any] | None = None) -> "Algorithm":
    """`settings` may be text. `preset` names some of the algorithm's own, and the others win over it."""
    kind = algorithm_class(name)
    given = dict(settings or {})
    preset: dict[str, Any] = {}
    if (chosen := given.pop("preset", None)) is not None:
        if not kind.PRESETS:
            raise OptionError(
                ("preset",), f"{name} has no presets. The paper's settings are presets of --algorithm cupul."
            )
        if str(chosen).lower() not in kind.PRESETS:
            raise OptionError(("preset",), str(unknown_name("preset", str(chosen), kind.PRESETS)))
        preset = parse(kind, kind.PRESETS[str(chosen).lower()])
    for key in given:
        if setting_name(key) not in setting_names(kind):
            _refuse_if_another_algorithms(kind, key)
    explicit = parse(kind, given)
    if "steps" in explicit:
        preset.pop("epochs", None)
    return kind(**preset | explicit)


def algorithm_class(name: str) -> "type[Algorithm]":
    from weaktag.algorithms.algorithm import Algorithm

    built_in = {known: f"weaktag.algorithms.{reference}" for known, reference in _BUILT_IN.items()}
    kind = find_class("algorithm", name, built_in, ENTRY_POINTS, Algorithm)
    if "__dataclass_fields__" not in vars(kind) and vars(kind).get("__annotations__"):
        raise WeaktagError(f"{name} has settings, so it needs @dataclass(frozen=True, kw_only=True).")
    return kind


def search_space(algorithm: "Algorithm | type[Algorithm]") -> dict[str, dict[str, Any]]:
    """The fields that a sweep searches unless told otherwise."""
    fields = dataclasses.fields(algorithm)
    return {field.name: dict(field.metadata["search"]) for field in fields if field.metadata.get("search")}


def _refuse_if_another_algorithms(kind: type, key: str) -> None:
    for other in NAMES:
        if setting_name(key) in setting_names(algorithm_class(other)):
            raise OptionError((key,), f"{kind.__name__} has no setting {key}. It belongs to --algorithm {other}.")


def setting(
    default: Any,
    *,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
    below: float | None = None,
    search: Mapping[str, Any] | None = None,
) -> Any:
    """A dataclass field with its legal range, and the space that a sweep searches unless told another.

    `search` is `{"low": ..., "high": ..., "log": ...}` or `{"choices": [...]}`.
    """
    limits = {"ge": least, "gt": above, "le": most, "lt": below}
    return dataclasses.field(default=default, metadata={"limits": limits, "search": search})


def setting_names(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def setting_name(key: str) -> str:
    """A setting's name, however it was typed."""
    return key.strip().lower().replace("-", "_")


def parse(kind: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Turn values from a command line, a YAML file or Python into those of the fields of the algorithm `kind`.

    Raises:
        OptionError: With the name of the first setting that is unknown or wrong.
    """
    parsed = {}
    for key, value in settings.items():
        if (name := setting_name(key)) not in (names := setting_names(kind)):
            raise OptionError((key,), str(unknown_name(f"setting of {kind.__name__}", key, [*names, "preset"])))
        parsed[name] = validated(_annotation(kind, name), _as_typed(value, _members(kind, name)), name)
    return parsed


def check_ranges(algorithm: Any) -> None:
    """For an algorithm that was made in Python, without `parse`."""
    kind: type = type(algorithm)
    for field in dataclasses.fields(algorithm):
        if "limits" in field.metadata and isinstance(value := getattr(algorithm, field.name), int | float):
            validated(_annotation(kind, field.name), value, field.name)


@cache
def _members(kind: type, name: str) -> tuple[Any, ...]:
    """The types that a setting may have."""
    hint = typing.get_type_hints(kind)[name]
    return typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)


@cache
def _annotation(kind: type, name: str) -> Any:
    """The setting's type, with its range on the numbers in it."""
    [limits] = [field.metadata.get("limits", {}) for field in dataclasses.fields(kind) if field.name == name]
    numbers = {int: Annotated[int, Field(**limits)], float: Annotated[float, Field(**limits, allow_inf_nan=False)]}
    members = [numbers.get(member, member) for member in _members(kind, name)]
    return reduce(operator.or_, members)


def _as_typed(value: Any, members: tuple[Any, ...]) -> Any:
    """A value as a user would type it, except that a choice in any letter case becomes that choice."""
    if not isinstance(value, str | os.PathLike | int | float):
        return value
    text = str(value).strip()
    literals = (member for member in members if typing.get_origin(member) is Literal)
    choices = {str(choice).lower(): choice for literal in literals for choice in typing.get_args(literal)}
    derived = dict.fromkeys(_DERIVED) if types.NoneType in members else {}
    return (derived | choices).get(text.lower(), text if {int, float, str, bool} & {*members} else value)
