"""The one error that users are meant to see."""

import platform
from collections.abc import Iterable
from difflib import get_close_matches
from types import UnionType
from typing import get_args


class WeaktagError(Exception):
    """A problem that the user can mend. The message names the place, the cause and the fix."""


def check_system(what: str) -> None:
    """Training and serving rely on POSIX signals, process groups and symbolic links."""
    if platform.system() == "Windows":
        raise WeaktagError(f"{what} needs Linux or macOS. On Windows, install weaktag under WSL 2.")


def check_argument(name: str, value: object, kind: type | UnionType) -> None:
    """Refuse a Python caller's value of the wrong type. A whole number will do for a float or a flag."""
    kinds = get_args(kind) or (kind,)
    if not isinstance(value, kind) and not (isinstance(value, int) and {float, bool} & set(kinds)):
        wanted = " or ".join(each.__name__ for each in kinds if each is not type(None))
        raise WeaktagError(f"{name} is {value!r:.60}. Give a value of the type {wanted}.")


def unknown_name(kind: str, name: str, known: Iterable[str]) -> WeaktagError:
    """The error for a misspelt name: it offers the nearest known names, or all of them."""
    names = sorted(known)
    folded = {known_name.lower(): known_name for known_name in names}
    nearest = [folded[match] for match in get_close_matches(name.lower(), folded, n=3)]
    hint = f"Did you mean {' or '.join(nearest)}?" if nearest else f"Choose from: {', '.join(names)}."
    return WeaktagError(f"Unknown {kind} {name!r}. {hint}")
