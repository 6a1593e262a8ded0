"""Which language's sentence rules a text gets."""

import logging

import regex

from weaktag.errors import WeaktagError

log = logging.getLogger(__name__)

WITH_RULES = (
    *("am", "ar", "bg", "bn", "ca", "da", "de", "el", "en", "es", "fi", "fr", "gu", "hi", "hy", "it", "ja"),
    *("kk", "kn", "ml", "mr", "my", "nl", "pa", "pl", "pt", "ru", "sk", "ta", "te", "uk"),
)
"""The languages that sentencex knows. For another it takes a related one's rules, or the English ones."""

SCRIPTS = {
    "am": r"\p{Ethiopic}",
    "ar": r"\p{Arabic}",
    "bn": r"\p{Bengali}",
    "el": r"\p{Greek}",
    "gu": r"\p{Gujarati}",
    "hi": r"\p{Devanagari}",
    "hy": r"\p{Armenian}",
    "kn": r"\p{Kannada}",
    "ml": r"\p{Malayalam}",
    "my": r"\p{Myanmar}",
    "pa": r"\p{Gurmukhi}",
    "ru": r"\p{Cyrillic}",
    "ta": r"\p{Tamil}",
    "te": r"\p{Telugu}",
}
"""The scripts that point to one language's rules. Saved taggers rely on this table, as on the patterns of words."""
OPENING = 500
"""Characters by which a text's script is judged."""

_LETTER = regex.compile(r"[\p{L}\p{M}]")
_SCRIPTS = {language: regex.compile(script) for language, script in SCRIPTS.items()}
_ANY_SCRIPT = regex.compile(f"[{''.join(SCRIPTS.values())}]")


def language_code(name: str) -> str:
    """`de` for `de`, `DE`, `de-AT` and `de_DE.UTF-8`."""
    found = regex.fullmatch(r"([a-z]{2,3})(?:[-_].*)?", str(name).strip().lower())
    if not found or not isinstance(name, str):
        raise WeaktagError(f"--language is {name!r}. Give a language's code, such as {', '.join(WITH_RULES)}.")
    if found[1] not in WITH_RULES:
        log.warning(
            "The language %s has no sentence rules of its own, so it gets a related language's or the English ones. "
            "These have their own: %s.",
            *(found[1], ", ".join(WITH_RULES)),
        )
    return found[1]


def language_of(text: str) -> str:
    """The language of the script in which most of the text's opening is written, and otherwise English."""
    opening = text[:OPENING]
    if opening.isascii() or not _ANY_SCRIPT.search(opening):
        return "en"
    letters = len(_LETTER.findall(opening))
    return next((language for language, script in _SCRIPTS.items() if 2 * len(script.findall(opening)) > letters), "en")
