"""A text cut into plain and marked pieces, for a page to show. Marks nest as their spans do."""

from collections.abc import Iterable
from typing import Any

from weaktag.datasets.spans import Span, Spans

Piece = tuple[Any, Span | None]
"""Plain text with None, or the pieces inside a span with that span."""

_DEEPEST = 20
"""Spans within more than this many others are not marked."""


def pieces_of(text: str, spans: Iterable[Span], start: int = 0, end: int | None = None) -> list[Piece]:
    """The text from `start` up to `end`. Spans count characters, and one that crosses another ends where that does."""
    whole: list[Piece] = []
    opened, reached = [(whole, len(text) if end is None else end)], start

    def fill(upto: int) -> None:
        nonlocal reached
        if upto > reached:
            opened[-1][0].append((text[reached:upto], None))
            reached = upto

    for span in Spans(spans).overlapping(start, opened[0][1]):
        while opened[-1][1] <= span.start:
            fill(opened[-1][1])
            opened.pop()
        if len(opened) <= _DEEPEST:
            fill(span.start)
            inner: list[Piece] = []
            opened[-1][0].append((inner, span))
            opened.append((inner, min(span.end, opened[-1][1])))
    while opened:
        fill(opened[-1][1])
        opened.pop()
    return whole
