"""Checking what a user gives against a type, with pydantic, and saying in one sentence what is wrong."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from weaktag.errors import OptionError

T = TypeVar("T")

_adapter: Any = cache(TypeAdapter)


def validated(kind: type[T], value: Any, name: str | None = None) -> T:
    """`value` as a `kind`, which may be a model, a dataclass or any annotation. Text is converted, as in "3" to 3.

    A validator that raises `ValueError` has its message shown as it is.

    Raises:
        OptionError: With the place of the first mistake, below `name` if that is given.
    """
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        raise _first_mistake(error.errors(), value, name) from None


def _first_mistake(errors: Sequence[ErrorDetails], value: Any, name: str | None) -> OptionError:
    path = _path(errors[0], value)
    place = (name, *path) if name else path
    if errors[0]["type"] == "value_error":
        return OptionError(place, str(errors[0]["ctx"]["error"]))
    if errors[0]["type"] == "missing":
        return OptionError(place, f"{errors[0]['loc'][-1]} is missing.")
    # A union gives an error for each of its members.
    wanted = dict.fromkeys(_wanted(error) for error in errors if _path(error, value) == path)
    return OptionError(place, f"It should be {' or '.join(wanted)}.", given=f"{errors[0]['input']!r:.60}")


def _path(error: ErrorDetails, value: Any) -> tuple[str | int, ...]:
    """The keys and positions that lead to the mistake, without the names of a union's members."""
    path = []
    for step in error["loc"]:
        if step in (value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()):
            path.append(step)
            value = value[step]
    return tuple(path)


def _wanted(error: ErrorDetails) -> str:
    if error["type"] == "path_type":
        return "a path"
    return error["msg"].partition(" should be ")[2].partition(", unable")[0] or error["msg"].lower()
