"""`--guidelines`: the entity types, each with a description for a person or a language model to label by."""

from pathlib import Path
from typing import Any, NamedTuple

from weaktag.datasets.formats.input_file import shown
from weaktag.datasets.in_memory import InMemory, Input
from weaktag.datasets.spans import NOT_AN_ENTITY
from weaktag.errors import WeaktagError
from weaktag.sources.dictionaries.spelling import type_key
from weaktag.yaml_files import read_yaml

MAX_TYPES = 200
MAX_CHARACTERS = 100_000
_FORM = "Give a line for each type, as in `Dish: A food that one can order`."


class Guideline(NamedTuple):
    description: str = ""
    examples: tuple[str, ...] = ()
    """Strings that are entities of the type."""


Guidelines = dict[str, Guideline]
"""By type, in the user's order."""


def read_guidelines(given: Input) -> Guidelines:
    """Read a YAML file, or the same data from Python.

    A type has a description, or the keys `description` and `examples`. A list of types has no descriptions.

    Raises:
        WeaktagError: The file cannot be read, or has another form.
    """
    if isinstance(given, InMemory):
        content = given.content
    else:
        content = read_yaml(Path(given).expanduser(), "file of guidelines", as_text=True)[1]
    items = content if isinstance(content, list) else [content]
    if not all(isinstance(item, dict) or (isinstance(item, str) and items is content) for item in items):
        raise WeaktagError(f"{given} names no types. {_FORM} A space follows the colon.")
    if not 0 < sum(len(item) if isinstance(item, dict) else 1 for item in items) <= MAX_TYPES:
        raise WeaktagError(f"{given} must have from 1 to {MAX_TYPES} types. {_FORM}")
    guidelines, taken = Guidelines(), set[str]()
    for name, value in (pair for item in items for pair in (item if isinstance(item, dict) else {item: ""}).items()):
        if not (name := name.strip()) or name == NOT_AN_ENTITY:
            raise WeaktagError(f"{given}: {name!r} cannot be a type. Leave it out, or give it another name.")
        if type_key(name) in taken:
            raise WeaktagError(f"{given}: the type {name} is given twice. Keep one.")
        taken.add(type_key(name))
        guidelines[name] = _guideline(value or "", f"{given}: the type {name}")
    if sum(len(it.description) + sum(map(len, it.examples)) for it in guidelines.values()) > MAX_CHARACTERS:
        raise WeaktagError(f"{given} has over {MAX_CHARACTERS:,} characters. Terms go in a --dictionary.")
    return guidelines


def _guideline(value: Any, place: str) -> Guideline:
    if isinstance(value, list):
        value = {"examples": value}
    keys = {key.lower(): it for key, it in value.items()} if isinstance(value, dict) else {"description": value}
    for key in keys.keys() - set(Guideline._fields):
        raise WeaktagError(f"{place} has the key {shown(key)}, but takes only description and examples. {_FORM}")
    description, examples = keys.get("description") or "", keys.get("examples") or []
    examples = examples if isinstance(examples, list) else [examples]
    if not all(isinstance(text, str) for text in (description, *examples)):
        raise WeaktagError(f"{place} needs text as its description, and a list of strings as its examples.")
    return Guideline(description.strip(), tuple(filter(None, map(str.strip, examples))))
