"""Algorithms by name: built in, installed as an entry point, or `module:Class`."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from weaktag.algorithms.settings import parse, setting_name, setting_names
from weaktag.errors import OptionError, WeaktagError, unknown_name
from weaktag.extensions import find_class

if TYPE_CHECKING:
    from weaktag.algorithms.algorithm import Algorithm

_BUILT_IN = {
    "auto": "auto:Auto",
    "cupul": "cupul.algorithm:CuPUL",
    "simple": "baselines:Simple",
    "complete": "baselines:Complete",
    "mcrf": "baselines:MCRF",
    "partial-perceptron": "baselines:PartialPerceptron",
    "transductive-perceptron": "baselines:TransductivePerceptron",
    "kfold-hard": "kfold:KFoldHard",
    "kfold-soft": "kfold:KFoldSoft",
}
NAMES = tuple(_BUILT_IN)
DEFAULT = "auto"
ENTRY_POINTS = "weaktag.algorithms"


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
