"""Declaring an algorithm's settings, and reading them as users type them."""

import dataclasses
import math
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal

from weaktag.errors import WeaktagError, unknown_name
from weaktag.models.digests import ADDED_LATER

_WORDS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def setting(
    default: Any,
    *,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
    below: float | None = None,
    search: Mapping[str, Any] | None = None,
    added_later: bool = False,
) -> Any:
    """A dataclass field with its legal range, and the space that a sweep searches unless told another.

    `search` is `{"low": ..., "high": ..., "log": ...}` or `{"choices": [...]}`. With `added_later`, runs and
    sweeps from before the setting existed count as having its default.
    """
    limits = {"at least": least, "above": above, "at most": most, "below": below}
    metadata = {"limits": {word: limit for word, limit in limits.items() if limit is not None}, "search": search}
    return dataclasses.field(default=default, metadata={**metadata, ADDED_LATER: added_later})


def check_ranges(algorithm: Any) -> None:
    for field in dataclasses.fields(algorithm):
        value, limits = getattr(algorithm, field.name), field.metadata.get("limits", {})
        if not isinstance(value, int | float):
            continue
        for word, limit in limits.items():
            within = {"at least": value >= limit, "above": value > limit, "at most": value <= limit}
            if not within.get(word, value < limit):
                wanted = " and ".join(f"{word} {limit:g}" for word, limit in limits.items())
                raise WeaktagError(f"{field.name}={value} is out of range: it must be {wanted}.")


def parse(kind: type, settings: Mapping[str, Any], others: Mapping[str, type]) -> dict[str, Any]:
    """Turn values from a command line or a YAML file into the types of `kind`'s fields.

    A setting that `kind` lacks may be meant for one of the `others`, which the error then names.
    """
    hints = typing.get_type_hints(kind)
    names = [field.name for field in dataclasses.fields(kind)]
    parsed = {}
    for key, value in settings.items():
        name = key.strip().lower().replace("-", "_")
        if name not in names:
            if owners := [other for other in others if name in typing.get_type_hints(others[other])]:
                raise WeaktagError(f"{kind.__name__} has no setting {name}. It belongs to --algorithm {owners[0]}.")
            raise unknown_name(f"setting of {kind.__name__}", key, [*names, "preset"])
        union = typing.get_origin(hints[name]) in (typing.Union, types.UnionType)
        options = typing.get_args(hints[name]) if union else (hints[name],)
        if value is None and types.NoneType in options:  # Or it would read as a choice named "none".
            options = (types.NoneType,)
        for option in sorted(options, key=lambda option: option is str):  # Anything reads as text, so text is last.
            try:
                parsed[name] = _convert(value, option)
                break
            except (ValueError, KeyError):
                continue
        else:
            raise WeaktagError(f"{name}={value} is not allowed: give {' or '.join(map(_describe, options))}.")
    return parsed


def _convert(value: Any, option: Any) -> Any:
    text = str(value).strip()
    if option is types.NoneType:
        return {"none": None, "auto": None, "null": None}[text.lower()]
    if typing.get_origin(option) is Literal:
        return {str(choice): choice for choice in typing.get_args(option)}[text.lower()]
    if option is bool:
        return _WORDS[text.lower()]
    if option is int:
        return int(text)
    if option is float and not math.isfinite(float(text)):
        raise ValueError(text)
    return option(text) if option in (float, str) else value


def _describe(option: Any) -> str:
    if typing.get_origin(option) is Literal:
        return " or ".join(map(str, typing.get_args(option)))
    return {types.NoneType: "auto", bool: "true or false", int: "a whole number", float: "a number"}.get(option, "text")
