"""Names and figures as Markdown and LaTeX, in which they stay text."""

import re
from collections.abc import Sequence

_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {
        **{special: f"\\{special}" for special in "&%$#_{}"},
        **{special: f"{{{special}}}" for special in "[*`"},  # So that LaTeX cannot join them to what precedes.
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r'\texttt{"}',
        "±": r"$\pm$",
        "≈": r"$\approx$",
        "↓": r"$\downarrow$",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
        "§": r"\S{}",
    }
)


class Bold(str):
    """Text that each format sets in bold."""


def one_line(text: str) -> str:
    return " ".join("".join(it if it.isprintable() else " " for it in text).split())


def as_markdown(text: str) -> str:
    escaped = _MARKDOWN.sub(r"\\\g<0>", one_line(text))
    return f"**{escaped}**" if isinstance(text, Bold) else escaped


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    header, *body = (f"| {' | '.join(map(as_markdown, row))} |\n" for row in rows)
    return "".join([header, "|---" * len(rows[0]) + "|\n", *body])


def as_latex(text: str) -> str:
    escaped = re.sub(r"([-',])(?=\1)", r"\1{}", one_line(text).translate(_LATEX))  # No ligatures, as of --.
    return rf"\textbf{{{escaped}}}" if isinstance(text, Bold) else escaped
