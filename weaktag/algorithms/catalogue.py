"""Algorithms by name: built in, installed as an entry point, or `module:Class`."""

import dataclasses
import importlib
import sys
from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weaktag.algorithms.settings import parse, setting_name, setting_names
from weaktag.errors import OptionError, WeaktagError, unknown_name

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

    if (plain := name.lower().replace("_", "-")) in _BUILT_IN:
        reference = f"weaktag.algorithms.{_BUILT_IN[plain]}"
    elif ":" in name:
        reference = name
    else:
        installed = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}
        if name not in installed:
            raise unknown_name("algorithm", name, [*NAMES, *installed])
        reference = installed[name]
    kind = _imported(reference)
    if not (isinstance(kind, type) and issubclass(kind, Algorithm)):
        raise WeaktagError(f"{reference} is not a subclass of weaktag.plugin.Algorithm.")
    if "__dataclass_fields__" not in vars(kind) and vars(kind).get("__annotations__"):
        raise WeaktagError(f"{reference} has settings, so it needs @dataclass(frozen=True, kw_only=True).")
    return kind


def search_space(algorithm: "Algorithm | type[Algorithm]") -> dict[str, dict[str, Any]]:
    """The fields that a sweep searches unless told otherwise."""
    fields = dataclasses.fields(algorithm)
    return {field.name: dict(field.metadata["search"]) for field in fields if field.metadata.get("search")}


def _refuse_if_another_algorithms(kind: type, key: str) -> None:
    for other in NAMES:
        if setting_name(key) in setting_names(algorithm_class(other)):
            raise OptionError((key,), f"{kind.__name__} has no setting {key}. It belongs to --algorithm {other}.")


def _imported(reference: str) -> Any:
    module_name, _, class_name = reference.rpartition(":")
    module_name = module_name.removesuffix(".py")
    if not module_name.startswith("weaktag.") and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except Exception as error:  # A plugin is a user's file: whatever it raises is hers to mend.
        raise WeaktagError(
            f"Cannot import the algorithm {reference}: {type(error).__name__}: {error}. Give MODULE:CLASS, where the "
            "module is installed or is a file in the working directory."
        ) from error
    if not hasattr(module, class_name):
        classes = [name for name, value in vars(module).items() if isinstance(value, type)]
        raise unknown_name(f"class in {module_name}", class_name, classes)
    return getattr(module, class_name)
