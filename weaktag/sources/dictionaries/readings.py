"""What typesetting leaves open: `aspi-⏎rin` may be one word or two, and the `²` of `CO²` a digit or a footnote mark.

The matcher looks for terms in each way to read a record, and the record's own words stay as they are.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import regex

from weaktag.datasets.corpus import Record
from weaktag.datasets.word_patterns import FOOTNOTE_CHARACTERS

_MARKS = re.compile(f"[{FOOTNOTE_CHARACTERS}]+(?:⁻[{FOOTNOTE_CHARACTERS}]+)?")
# Scanned pages often have ¬ for the hyphen.
_LINE_HYPHEN = regex.compile(r"[-‐‑\u00ad¬](?<=[\p{L}\p{M}].)\h*+(?:\r\n|[\n\r\u2028])\f?\h*+(?=\p{L})")


@dataclass
class Reading:
    """A text for each of the record's words. It is empty for a word that is left out, or joined to an earlier one."""

    words: list[str]
    ends: dict[int, int] = field(default_factory=dict)
    """For the first of some joined words, the position after their last."""

    def join(self, first: int, last: int, text: str) -> None:
        self.words[first : last + 1] = [text, *[""] * (last - first)]
        self.ends[first] = last + 1


def readings(record: Record, is_known: Callable[[str], bool]) -> Iterator[Reading]:
    """The record as it is written, and without its footnote marks and line hyphens if it has any.

    A hyphen is dropped only if the word that this gives `is_known`, so that a term can keep one and lose another.
    """
    text = record.text
    words = [text[start:end] for start, end in record.words]
    marks = []
    if not text.isascii() and _MARKS.search(text):
        marks = [index for index, word in enumerate(words) if _MARKS.fullmatch(word)]
    halves = [pair for pair in _halves(record) if is_known(words[pair[0]] + words[pair[1]])]
    if not marks and not halves:
        yield Reading(words)
        return

    written, cleaned = Reading(words.copy()), Reading(words.copy())
    for index in marks:
        cleaned.words[index] = ""
        for first in (index - 1, index):
            touching = 0 <= first < len(words) - 1 and record.words[first][1] == record.words[first + 1][0]
            if touching and written.words[first]:
                written.join(first, first + 1, words[first] + words[first + 1])
    for first, last in halves:
        if cleaned.words[first]:
            cleaned.join(first, last, words[first] + words[last])
    yield written
    yield cleaned


def _halves(record: Record) -> Iterator[tuple[int, int]]:
    """The positions of the words before and after each hyphen at a line's end."""
    if "\n" in record.text or "\r" in record.text or "\u2028" in record.text:
        for hyphen in _LINE_HYPHEN.finditer(record.text):
            first, last = (
                bisect_left(record.words, (hyphen.start(), 0)) - 1,
                bisect_left(record.words, (hyphen.end(), 0)),
            )
            if first >= 0 and last < len(record.words) and record.words[last][0] == hyphen.end():
                yield first, last
