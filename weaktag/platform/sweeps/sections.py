"""YAML mappings that remember their lines, so that a refusal can name the place."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from weaktag.errors import WeaktagError, unknown_name

MAX_BYTES = 1 << 20
_KINDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false", list: "a list"}


class Section(dict[str, Any]):
    def __init__(self, values: dict[str, Any], path: Path, line: int, lines: dict[str, int]) -> None:
        super().__init__(values)
        self.path, self.line, self.lines = path, line, lines

    def error(self, key: str | None, message: str) -> WeaktagError:
        return WeaktagError(f"{self.path}, line {self.lines.get(key or '', self.line)}: {message}")

    @contextmanager
    def blamed(self, key: str | None) -> Iterator[None]:
        """Put this place before whatever is refused within."""
        try:
            yield
        except WeaktagError as error:
            raise self.error(key, str(error)) from error

    def allow(self, known: Collection[str]) -> None:
        for key in self:
            if key not in known:
                raise self.error(key, str(unknown_name("key", key, known)))

    def typed(self, key: str, *kinds: type, default: Any = None) -> Any:
        """The value, if it is of one of the kinds. A key with nothing after it counts as left out."""
        value = self.get(key)
        if value is None:
            return default
        if float in kinds and (number := as_number(value)) is not None:
            return number
        if type(value) not in kinds:
            wanted = " or ".join(_KINDS.get(kind, "keys with values") for kind in kinds)
            given = _KINDS.get(type(value), "keys with values") if isinstance(value, list | dict) else repr(value)
            raise self.error(key, f"{key} must be {wanted}, not {given}.")
        return value

    def positive(self, key: str, kind: type, most: float) -> Any:
        value = self.typed(key, kind)
        if value is not None and not 0 < value <= most:
            raise self.error(key, f"{key} is {value}. Give a number above 0 and at most {most:,}.")
        return value

    def section(self, key: str) -> "Section":
        return self.typed(key, Section, default=self.around(key, {}))

    def sections(self, key: str, short_for: str) -> list["Section"]:
        """One item or a list of them, where `x` is short for `{short_for: x}`."""
        value = self.typed(key, str, Section, list, default=[])
        items = value if isinstance(value, list) else [value]
        return [item if isinstance(item, Section) else self.around(key, {short_for: item}) for item in items]

    def around(self, key: str, values: dict[str, Any]) -> "Section":
        """A section that the file only implies, at the line of `key`."""
        return Section(values, self.path, self.lines.get(key, self.line), {})


def as_number(value: Any) -> int | float | None:
    """YAML reads 1e-5 as text."""
    try:
        return float(value) if isinstance(value, str) else value if type(value) in (int, float) else None
    except ValueError:
        return None


def read_yaml(path: Path) -> Section:
    class Loader(yaml.SafeLoader):
        pass

    def construct(loader: Loader, node: yaml.MappingNode) -> Section:
        section = Section({}, path, node.start_mark.line + 1, {})
        for key, _ in node.value:
            name = str(key.value) if isinstance(key, yaml.ScalarNode) else ""
            repeated, section.lines[name] = name in section.lines, key.start_mark.line + 1
            if repeated:
                raise section.error(name, f"{name} is given twice. Keep one.")
        section.update({str(key): value for key, value in loader.construct_mapping(node, deep=True).items()})
        return section

    Loader.add_constructor("tag:yaml.org,2002:map", construct)
    if path.stat().st_size > MAX_BYTES:
        raise WeaktagError(
            f"{path} is over {MAX_BYTES >> 20} MB, so it is no sweep file. Data goes under `data:` in one."
        )
    try:
        content = yaml.load(path.read_text(encoding="utf-8-sig"), Loader)
    except UnicodeDecodeError:
        raise WeaktagError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise WeaktagError(
            f"{path}, line {line}: not valid YAML ({error.problem}). Indent with spaces, and put one after each colon."
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise WeaktagError(f"{path} is not valid YAML ({' '.join(str(error).split())}).") from None
    if not isinstance(content, Section):
        raise WeaktagError(f"{path} is no sweep file. One has lines such as `data: wikigold` and `algorithms: cupul`.")
    return content
