"""Text and terms that a Python caller gives in place of a path."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Any

from weaktag.errors import WeaktagError

Texts = str | os.PathLike[str] | Iterable[Any]
"""A path or a benchmark's name; or strings, records, a DataFrame, an Arrow table or a Hugging Face data set."""


@dataclass(frozen=True, eq=False)
class InMemory:
    """Data in place of a file."""

    name: str
    """What messages and `result.json` call it: its argument, as in `<dev>`."""
    content: Any = field(repr=False)
    """The data, as values that JSON can hold."""
    tag_names: Mapping[str, list[str]] = field(repr=False)
    """For a column of tag numbers, the tag that each stands for."""

    @classmethod
    def of(cls, argument: str, content: Any, tag_names: Mapping[str, list[str]] | None = None) -> "InMemory":
        name = f"<{argument}>"
        try:
            text = json.dumps(content, default=_plain, ensure_ascii=False)
            text.encode()
        except UnicodeEncodeError as error:
            raise WeaktagError(f"{name} holds {text[error.start]!a}, half of a character. Remove it.") from None
        except (TypeError, ValueError, RecursionError) as error:
            raise WeaktagError(f"{name} cannot be read: {error}.") from None
        return cls(name, json.loads(text, parse_constant=lambda _: None), tag_names or {})

    def __str__(self) -> str:
        return self.name

    def rows(self, text_column: int | str | None) -> Iterator[tuple[str, Any]]:
        """Each item and its place. A file may have an empty cell, but here a missing text is a mistake."""
        column = str(text_column or "text").lower()
        for index, row in enumerate(self.content):
            cells = row.items() if isinstance(row, dict) else [(column, row)]
            if any(value is None and name.lower() == column for name, value in cells):
                raise WeaktagError(f"{self}, position {index}: the {column!r} is missing. Fill it, or drop the row.")
            yield f"position {index}", row


Input = str | InMemory
"""What is read: a path, a benchmark's name, `-` for standard input, or data in memory."""


def texts_input(argument: str, given: Any) -> Input:
    """From any of `Texts`."""
    if isinstance(given, str | os.PathLike | InMemory):
        return given if isinstance(given, InMemory) else os.fspath(given)
    if isinstance(given, Mapping | Set | bytes | bytearray) or not (is_table(given) or isinstance(given, Iterable)):
        raise WeaktagError(
            f"{argument} is of the type {type(given).__name__}. Give a path, a list of strings or records, or a table."
        )
    return InMemory.of(argument, _rows(argument, given), _tag_names(given))


def terms_input(argument: str, given: Any) -> Input:
    """From a path, a mapping such as `{"CROP": ["maize"]}`, a list of entries or a table."""
    if isinstance(given, str | os.PathLike | InMemory):
        return given if isinstance(given, InMemory) else os.fspath(given)
    if not isinstance(given, Mapping | list) and not is_table(given):
        raise WeaktagError(f'{argument} is {given!r:.60}. Give a path, or terms by type: {{"CROP": ["maize"]}}.')
    return InMemory.of(argument, dict(given) if isinstance(given, Mapping) else _rows(argument, given))


def is_path(given: object) -> bool:
    """A path object, or a string that names something on the disk."""
    return isinstance(given, os.PathLike) or (isinstance(given, str) and os.path.exists(given))  # noqa: PTH110 - it may be long


def is_table(given: object) -> bool:
    """pandas and polars have `columns`; pyarrow and Hugging Face's data sets have `column_names`."""
    return any(hasattr(type(given), name) for name in ("columns", "column_names"))


def _rows(argument: str, given: Any) -> list[Any]:
    for method in ("to_pylist", "to_dicts", "to_list"):  # Of pyarrow, polars and Hugging Face.
        if hasattr(type(given), method):
            return getattr(given, method)()
    if not hasattr(type(given), "to_dict"):
        return list(given)
    if not given.columns.is_unique:
        raise WeaktagError(f"{argument} has two columns named {given.columns[given.columns.duplicated()][0]!r}.")
    # pandas holds whole numbers as floats once one is missing. Arrow would refuse a cell such as [[3, 7, "LOC"]].
    return given.convert_dtypes().to_dict("records")


def _tag_names(given: Any) -> dict[str, list[str]]:
    features = given.features or {} if hasattr(type(given), "features") else {}
    items = {
        name: kind[0] if isinstance(kind, list) else getattr(kind, "feature", 0) for name, kind in features.items()
    }
    return {name: list(item.names) for name, item in items.items() if hasattr(item, "names")}


def _plain(value: Any) -> Any:
    """Arrays become lists, and dates and the like become text, as they do in a Parquet file."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value)
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if type(value).__str__ is object.__str__ or isinstance(value, bytes | bytearray | os.PathLike):
        raise TypeError(f"it holds a {type(value).__name__}, which is neither text nor a record")
    return str(value)
