"""The form in which terms and text are compared, whatever their encoding and however they were split into words."""

import html
import unicodedata
from functools import lru_cache

import regex

from weaktag.datasets.word_patterns import HTML_ENTITY, UNSPACED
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


@lru_cache(maxsize=1 << 17)
def word_spelling(word: str) -> str:
    """`spelling`, remembered for the words that a text repeats."""
    return spelling(word)


@lru_cache(maxsize=1 << 17)
def folded_word_spelling(word: str) -> str:
    return fold(spelling(word))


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
