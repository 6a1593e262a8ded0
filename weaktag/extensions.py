"""Find the class that a user names: one that is built in, installed as an entry point, or given as `module:Class`."""

import importlib
import sys
from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from weaktag.errors import WeaktagError, unknown_name


def find_class(what: str, name: str, built_in: Mapping[str, str], group: str, base: type) -> Any:
    """The subclass of `base` that `name` stands for.

    `what` is the word for it in messages, such as "source". `built_in` gives the `module:Class` of weaktag's own names,
    and `group` is the group of entry points under which other packages add theirs.
    """
    if (plain := name.lower().replace("_", "-")) in built_in:
        reference = built_in[plain]
    elif ":" in name:
        reference = name
    else:
        installed = {point.name: point.value for point in entry_points(group=group)}
        if name not in installed:
            unknown = unknown_name(what, name, [*built_in, *installed])
            raise WeaktagError(f"{unknown} For a plugin, give FILE:CLASS, as in mine.py:Mine.")
        reference = installed[name]
    found = _imported(what, reference)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise WeaktagError(f"{reference} is not a subclass of weaktag.plugin.{base.__name__}.")
    return found


def _imported(what: str, reference: str) -> Any:
    module_name, _, class_name = reference.rpartition(":")
    module_name = module_name.removesuffix(".py")
    if not module_name.startswith("weaktag.") and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except Exception as error:  # A plugin is a user's file, and may raise anything.
        raise WeaktagError(
            f"Cannot import the {what} {reference}: {type(error).__name__}: {error}. Give MODULE:CLASS, where the "
            "module is installed or is a file in the working directory."
        ) from error
    if not hasattr(module, class_name):
        classes = [name for name, value in vars(module).items() if isinstance(value, type)]
        raise unknown_name(f"class in {module_name}", class_name, classes)
    return getattr(module, class_name)
