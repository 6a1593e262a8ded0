"""Find a span that is given as its string, as a language model gives it."""

import re
from functools import cached_property

from weaktag.datasets.words import Splitter

_PIECE = re.compile(r"\w+|\S")
_LONGEST = 1000


class Quotations:
    def __init__(self, text: str, splitter: Splitter) -> None:
        self._text, self._splitter = text, splitter

    def places(self, quote: str) -> list[tuple[int, int]]:
        """Wherever the text has it as whole words: as it is quoted, or failing that with other spaces or case."""
        quote, found = quote.strip(), list[tuple[int, int]]()
        if not quote:
            return []
        start = self._text.find(quote)
        while start >= 0:
            found.append((start, start + len(quote)))
            start = self._text.find(quote, start + 1)
        if (whole := self._whole(found)) or len(quote) > _LONGEST:
            return whole
        loose = re.compile(r"\s*".join(map(re.escape, _PIECE.findall(quote))), re.IGNORECASE)
        return self._whole([match.span() for match in loose.finditer(self._text)])

    def nearest(self, quote: str, start: int) -> tuple[int, int] | None:
        return min(self.places(quote), key=lambda place: abs(place[0] - start), default=None)

    def _whole(self, places: list[tuple[int, int]]) -> list[tuple[int, int]]:
        return [(start, end) for start, end in places if start in self._edges[0] and end in self._edges[1]]

    @cached_property
    def _edges(self) -> tuple[set[int], set[int]]:
        words = self._splitter.words(self._text)
        return {start for start, _ in words}, {end for _, end in words}
