"""The one error that users are meant to see."""

import platform
from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class WeaktagError(Exception):
    """A problem that the user can correct. The message names the place, the cause and the fix."""


class OptionError(WeaktagError):
    """A wrong value of an option or a setting.

    `place` holds the keys and positions that lead to it. With `given`, the message starts with its name and value.
    """

    def __init__(self, place: tuple[str | int, ...], problem: str, given: str | None = None) -> None:
        super().__init__(place, problem, given)
        self.place, self.problem, self.given = place, problem, given

    @property
    def name(self) -> str:
        return next((step for step in reversed(self.place) if isinstance(step, str)), "The value")

    def message(self, name: str) -> str:
        """With the option called by another name, such as its flag."""
        return self.problem if self.given is None else f"{name} is {self.given}. {self.problem}"

    def __str__(self) -> str:
        return self.message(self.name)


def check_system(what: str) -> None:
    """Training and serving rely on POSIX signals, process groups and symbolic links."""
    if platform.system() == "Windows":
        raise WeaktagError(f"{what} needs Linux or macOS. On Windows, install weaktag under WSL 2.")


def counted(number: int, noun: str) -> str:
    """For messages: `1 span`, `1,200 spans`."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(names: Sequence[str], most: int = 5) -> str:
    """For messages: `A, B, C, D, E and 2 more`."""
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def unknown_name(kind: str, name: str, known: Iterable[str]) -> WeaktagError:
    """The error for a misspelt name: it offers the nearest known names, or all of them."""
    names = sorted(known)
    folded = {known_name.lower(): known_name for known_name in names}
    nearest = [folded[match] for match in get_close_matches(name.lower(), folded, n=3)]
    hint = f"Did you mean {' or '.join(nearest)}?" if nearest else f"Choose from: {', '.join(names)}."
    return WeaktagError(f"Unknown {kind} {name!r}. {hint}")
