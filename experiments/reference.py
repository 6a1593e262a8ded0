"""Write the end of `docs/reference.md` from the options and the public functions: `python experiments/reference.py`."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import weaktag
from weaktag.cli import commands
from weaktag.cli.flags import metavar
from weaktag.commands import options
from weaktag.models.tagger import Tagger
from weaktag.options import (
    AnnotatedOptions,
    Options,
    ReadingOptions,
    SimulationOptions,
    SourceOptions,
    TrainingOptions,
    flags,
)

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
MARK = "<!-- `python experiments/reference.py` writes the rest of this page from the code. -->\n\n## Options\n"
GROUPS = (SourceOptions, AnnotatedOptions, TrainingOptions, ReadingOptions, SimulationOptions)


def function_lines(name: str, function: Callable[..., Any]) -> Iterator[str]:
    header = textwrap.dedent(inspect.getsource(function)).split(':\n    """')[0]
    yield f"### {name}\n\n```python\n{header}: ...\n```\n"
    summary, *sections = re.split(r"\n\n(?=\w+:\n)", inspect.getdoc(function) or "")
    yield f"{summary}\n"
    for section in sections:
        title, body = section.split(":\n", 1)
        items = [" ".join(item.split()) for item in re.split(r"\n(?=\S)", textwrap.dedent(body))]
        if title == "Args":
            yield from ("- `{}`: {}".format(*item.split(": ", 1)) for item in items)
            yield ""
        else:
            yield f"**{title}.** {' '.join(items)}\n"


def option_lines() -> Iterator[str]:
    """Each shared group of options once, and then what each command adds or lacks."""
    for group in GROUPS:
        yield f"### {group.__doc__}\n"
        yield from table(group, group.names())
    for name, model in vars(options).items():
        if name.endswith("Options") and model.__module__ == options.__name__ and model.ARGUMENTS:
            command = name.removesuffix("Options").lower()
            groups = [it for it in GROUPS if issubclass(model, it) and not set(it.names()) <= set(model.UNUSED)]
            shared = {(key, field.description) for it in groups for key, field in it.model_fields.items()}
            yield f"### weaktag {command}\n\n{getattr(commands, command).__doc__}\n"
            yield from table(
                model, [key for key in model.names() if (key, model.model_fields[key].description) not in shared]
            )
            if groups:
                unused = ", ".join(
                    f"`{flag(model, key)}`" for key in model.UNUSED if any(key in it.model_fields for it in groups)
                )
                links = ", ".join(
                    f"[{title}](#{title.replace(' ', '-')})" for it in groups for title in [str(it.__doc__).lower()]
                )
                yield f"It also takes the options for {links}{f', except {unused}' if unused else ''}.\n"


def table(model: type[Options], names: list[str]) -> Iterator[str]:
    yield "| Option | Meaning |\n|---|---|"
    for name in names:
        field = model.model_fields[name]
        typed = metavar(field) if name in model.ARGUMENTS else f"{flag(model, name)} {metavar(field)}".strip()
        default = f" Default: `{field.default}`." if field.default and not field.is_required() else ""
        yield f"| `{typed.replace('|', chr(92) + '|')}` | {str(field.description).replace('<', '&lt;')}{default} |"
    yield ""


def flag(model: type[Options], name: str) -> str:
    return ", ".join(flags(name, model.model_fields[name]))


def page() -> str:
    functions = {name: getattr(weaktag, name) for name in weaktag.__all__ if name.islower()} | {
        "tagger.tag": Tagger.tag
    }
    lines = [*option_lines(), "## Python\n"]
    lines += (line for name, function in functions.items() for line in function_lines(name, function))
    lines.insert(0, PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK)
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
