"""The form in which terms and text are compared, whatever their encoding and however they were split into words."""

import unicodedata
from functools import lru_cache

import regex

from weaktag.datasets.words import split_words

_SPACELESS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}\p{Line_Break=SA}\u30fc\uff70"
# At least as fine as any tokeniser's words, so that `Alfa-Tek` and `Alfa - Tek` give the same pieces.
_PIECE = regex.compile(rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_SPACELESS}]]+|[^\s\p{{Cc}}]", regex.VERSION1)
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_PLAIN = str.maketrans({**dict.fromkeys("‐‑‒–—−", "-"), **dict.fromkeys("‘’ʼ′", "'"), **dict.fromkeys("“”„", '"')})


def spelling(text: str) -> str:
    """The text's runs of letters and digits and its other characters, in NFKC, each followed by one space.

    A phrase's spelling is the sum of its words' spellings.
    """
    if not text.isascii():
        # Words are set apart first, or `Alfa™` would become the one piece `AlfaTM`.
        apart = " ".join(text[start:end] for start, end in split_words(text))
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", apart)).translate(_PLAIN)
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
