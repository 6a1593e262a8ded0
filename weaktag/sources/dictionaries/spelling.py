"""The form in which terms and text are compared, whatever their encoding and however they were split into words.

Typesetting leaves some things open: `aspi-⏎rin` may be one word or two, and the `²` of `CO²` a digit or a footnote
mark. So a record has several `readings`, and terms are looked for in each. Its own words stay as they are.
"""

import html
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import regex

from weaktag.datasets.record import Record
from weaktag.datasets.word_patterns import FOOTNOTE_CHARACTERS, HTML_ENTITY, UNSPACED
from weaktag.datasets.words import FIRST_SPLITTER

# At least as fine as any tokeniser's words, so that `Alfa-Tek` and `Alfa - Tek` give the same pieces. Korean goes
# by syllables, since a name's last syllable may pass for a particle.
_PIECE = regex.compile(rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}\p{{Hangul}}]]+|[^\s\p{{Cc}}]", regex.V1)
_ENTITY = regex.compile(HTML_ENTITY)
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_PLAIN = str.maketrans({**dict.fromkeys("‐‑‒–—−", "-"), **dict.fromkeys("‘’ʼ′", "'"), **dict.fromkeys("“”„", '"')})

# Hebrew's, Arabic's and Syriac's. Not Arabic's hamza, nor the vowel signs of India or Thailand: those are spelling.
_VOWEL = r"[\u05b0-\u05bc\u05c1\u05c2\u05c7\u064b-\u0652\u0656-\u065e\u0670\u0730-\u074a]"
# Also the marks for chanting, the stroke that stretches an Arabic word, and stress in Cyrillic.
_OPTIONAL = regex.compile(
    rf"{_VOWEL}|[\u0591-\u05af\u05bd\u05bf\u05c4\u05c5\u0610-\u061a\u06d6-\u06dc\u06df-\u06e4\u0640]"
    r"|(?<=\p{Cyrillic})\u0301"
)
_HAS_VOWEL = regex.compile(_VOWEL)
_MARKED_LETTER = regex.compile(r"\p{Lo}([\p{M}\u0640]*+)(\p{Lo})?")
_MARKS = re.compile(f"[{FOOTNOTE_CHARACTERS}]+(?:⁻[{FOOTNOTE_CHARACTERS}]+)?")
# Scanned pages often have ¬ for the hyphen.
_LINE_HYPHEN = regex.compile(r"[-‐‑\u00ad¬](?<=[\p{L}\p{M}].)\h*+(?:\r\n|[\n\r\u2028])\f?\h*+(?=\p{L})")


def spelling(text: str) -> str:
    """The text's runs of letters and digits and its other characters, in NFKC, each followed by one space.

    A phrase's spelling is the sum of its words' spellings.
    """
    if "&" in text:
        text = _ENTITY.sub(_unescaped, text)
    if not text.isascii():
        # Words are set apart first, or `Alfa™` would become the one piece `AlfaTM`. The first rules do that
        # without regard to a word's neighbours.
        apart = " ".join(text[start:end] for start, end in FIRST_SPLITTER.words(text))
        text = _OPTIONAL.sub("", unicodedata.normalize("NFKC", _INVISIBLE.sub("", apart))).translate(_PLAIN)
    pieces = _PIECE.findall(text)
    return " ".join(pieces) + " " if pieces else ""


def fold(spelt: str) -> str:
    """A spelling without its case."""
    if spelt.isascii():
        return spelt.lower()
    # Unicode folds the Turkish İ to an i with a second dot, which nobody types, and keeps ı apart from I.
    return unicodedata.normalize("NFC", spelt.casefold().replace("i\u0307", "i").replace("ı", "i"))


def folded_spelling(text: str) -> str:
    """Equal for terms, or for words, that differ only in case and typesetting."""
    return fold(spelling(text))


# The same, remembered for the words that a text repeats.
word_spelling = lru_cache(1 << 17)(spelling)
folded_word_spelling = lru_cache(1 << 17)(folded_spelling)


def type_key(name: str) -> str:
    """Equal for types that differ only in case, width or a final full stop."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def vowels_differ(term: str, written: str) -> bool:
    """Whether two texts of one spelling give one letter different vowel marks, and so are different words."""
    if term.isascii() or not (_HAS_VOWEL.search(term) and _HAS_VOWEL.search(written)):
        return False
    return not all(one <= other or other <= one for one, other in zip(_vowels(term), _vowels(written), strict=False))


def _vowels(text: str) -> list[set[str]]:
    """Each letter's marks. Those of a word's last letter are left out, since they change with its grammatical case."""
    letters = _MARKED_LETTER.finditer(unicodedata.normalize("NFKC", text), overlapped=True)
    return [set(_HAS_VOWEL.findall(letter[1])) if letter[2] else set() for letter in letters]


def _unescaped(entity: regex.Match[str]) -> str:
    """An entity with a number is a word of its own, even if it stands for a letter."""
    plain = html.unescape(html.unescape(entity[0]))  # Scraped text is often escaped twice.
    return f" {plain} " if "#" in entity[0] or "amp;" in entity[0] else plain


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
