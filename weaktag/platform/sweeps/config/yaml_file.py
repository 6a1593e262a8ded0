"""Reading a sweep file, so that a refusal names its line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from weaktag.errors import WeaktagError
from weaktag.platform.sweeps.config.schema import SweepFile

MAX_BYTES = 1 << 20
Place = tuple[str | int, ...]
"""The keys and the positions in lists that lead to a value."""

_WANTED = {
    "int": "must be a whole number",
    "float": "must be a number",
    "string": "must be text",
    "bool": "must be true or false",
    "dict": "must be keys with values",
    "list": "needs a list of values, such as [3, 5]",
    "too": "needs a list of values, such as [3, 5]",
}
"""By the first word of pydantic's type of error."""


class Mistake(WeaktagError):
    def __init__(self, place: Place, message: object) -> None:
        super().__init__(str(message))
        self.place = place


@contextmanager
def at(*place: str | int) -> Iterator[None]:
    """Whatever is refused within is a mistake at this place."""
    try:
        yield
    except WeaktagError as error:
        raise Mistake(getattr(error, "place", place), error) from error


@contextmanager
def opened(path: Path) -> Iterator[SweepFile]:
    """The file's content. A `Mistake` raised within leaves as an error with its line."""
    root, content = _read_yaml(path)
    try:
        yield SweepFile.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        line, key = _find(root, (*first["loc"], first.get("ctx", {}).get("key", "")))
        raise WeaktagError(f"{path}, line {line}: {_explained(first, key)}") from None
    except Mistake as error:
        raise WeaktagError(f"{path}, line {_find(root, error.place)[0]}: {error}") from error


def _explained(error: ErrorDetails, key: str) -> str:
    kind, given = error["type"], "keys with values" if isinstance(error["input"], dict) else repr(error["input"])
    if kind == "unknown":
        return error["msg"]
    if kind == "missing":
        return f"{key} needs `{error['loc'][-1]}:`."
    if kind == "wanted":
        return f"{key} {error['msg']}."
    if wanted := _WANTED.get(kind.split("_")[0]):
        return f"{key} {wanted}, not {given}."
    return f"{key} is {given}. {error['msg'].replace('Input', 'It', 1)}."


def _find(node: yaml.Node, place: Place) -> tuple[int, str]:
    """The line and the last key on the way. A part that the file only implies, as a list of one, is passed over."""
    line, last = node.start_mark.line, ""
    for part in place:
        if isinstance(node, yaml.SequenceNode) and isinstance(part, int):
            node = node.value[part]
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == part:
                    node, line, last = value, key.start_mark.line, key.value
    return line + 1, last


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise Mistake((key.start_mark.line + 1,), f"{key.value} is given twice. Keep one.")
            seen.add(key.value)
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


def _read_yaml(path: Path) -> tuple[yaml.Node, dict[str, Any]]:
    if path.stat().st_size > MAX_BYTES:
        raise WeaktagError(f"{path} is over {MAX_BYTES >> 20} MB, so it is no sweep file. Data goes under `data:`.")
    try:
        loader = _Loader(path.read_text(encoding="utf-8-sig"))
        root = loader.get_single_node()
        content = root and loader.construct_document(root)
    except Mistake as error:
        raise WeaktagError(f"{path}, line {error.place[0]}: {error}") from None
    except UnicodeDecodeError:
        raise WeaktagError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise WeaktagError(
            f"{path}, line {line}: not valid YAML ({error.problem}). Indent with spaces, and put one after each colon."
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise WeaktagError(f"{path} is not valid YAML ({' '.join(str(error).split())}).") from None
    if root is None or not isinstance(content, dict):
        raise WeaktagError(f"{path} is no sweep file. One has lines such as `data: wikigold` and `algorithms: cupul`.")
    return root, content
