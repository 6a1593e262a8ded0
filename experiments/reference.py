"""Write `docs/reference.md` from the public functions' signatures and docstrings: `python experiments/reference.py`."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import weaktag
from weaktag.models.tagger import Tagger
from weaktag.options import DataKeywords, LabelKeywords, ReadKeywords

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
OPENING = """# Python reference

[Python](python.md) shows these functions at work. `python experiments/reference.py` writes this page from the code.
`Texts` is a path or [data in memory](python.md#data-in-memory), and `Terms` a path or a mapping of terms.
"""


def definition(value: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def function_lines(name: str, function: Callable[..., Any]) -> Iterator[str]:
    header = textwrap.dedent(inspect.getsource(function)).split(':\n    """')[0]
    yield f"## {name}\n\n```python\n{header}: ...\n```\n"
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


def keyword_lines(keywords: type) -> Iterator[str]:
    node = definition(keywords)
    base = ast.unparse(node.bases[0])
    yield f"### {node.name}\n" + (f"\nThose of `{base}`, and:\n" if base != "TypedDict" else "")
    yield "```python"
    yield from (ast.unparse(line) for line in node.body if isinstance(line, ast.AnnAssign))
    yield "```\n"


def page() -> str:
    functions = {name: getattr(weaktag, name) for name in weaktag.__all__ if name.islower()} | {
        "tagger.tag": Tagger.tag
    }
    lines = [OPENING, *(line for name, function in functions.items() for line in function_lines(name, function))]
    lines.append("## Keywords\n\nEach is the [command's option](cli.md) of the same name, with underscores.\n")
    lines += (line for keywords in (ReadKeywords, LabelKeywords, DataKeywords) for line in keyword_lines(keywords))
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
