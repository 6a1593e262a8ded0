"""Split text into words and sentences, with offsets into the untouched text."""

import logging
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Any

import regex
import sentencex

from weaktag.datasets.record import Record
from weaktag.datasets.spans import Span, Spans, are_apart
from weaktag.datasets.word_patterns import ASCII_WORD, BEYOND_VERSION_1, WORD_PATTERNS
from weaktag.errors import WeaktagError

_ASCII_WORD = re.compile(ASCII_WORD)
_NEEDS_LATEST = re.compile(BEYOND_VERSION_1)
_WIDE_SPACE_AFTER_INITIAL = regex.compile(r"(?<=\b[A-Z]\s*)[^\S\x00-\x7f](?=\.)")
"""sentencex 1.0 panics on one, as in "vitamin C ." with a no-break space. A plain space gives the same breaks."""
# sentencex needs more than linear time on a long paragraph, so it sees a window at a time.
WINDOW = 4000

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


@dataclass(frozen=True)
class Splitter:
    """The rules by which text becomes words and sentences. A tagger keeps those that it was trained with."""

    language: str | None = None
    """Whose sentence rules apply. If None, each text's script decides."""
    version: int = max(WORD_PATTERNS)

    @classmethod
    def of(cls, language: str | None) -> "Splitter":
        """Today's rules, for a language as the user names it."""
        return cls(None if language is None else language_code(language))

    def words(self, text: str) -> list[tuple[int, int]]:
        """Each word's start and end. A punctuation mark, an emoji or a character of an unspaced script is a word."""
        version = self.version if _NEEDS_LATEST.search(text) else 1
        pattern = _ASCII_WORD if version == 1 and text.isascii() else _compiled(version)
        return [match.span() for match in pattern.finditer(text)]

    def segment(self, text: str, spans: Sequence[Span] = (), fields: Mapping[str, Any] | None = None) -> Record:
        """The record of `text`. Words are cut at the edges of `spans`, and sentences are joined where one crosses."""
        words = self.words(text)
        breaks = list(_breaks(text, self.language or language_of(text)))
        if breaks and self.version > 1:
            breaks = [place for place in breaks if not _inside_a_word(place, words)]
        return assemble(text, words, breaks, spans, fields, presplit=False)


DEFAULT_SPLITTER = Splitter()
FIRST_SPLITTER = Splitter("en", 1)
"""The first version of the rules, for English. The earliest taggers were trained with it."""
segment = DEFAULT_SPLITTER.segment


def assemble(
    text: str,
    words: Sequence[tuple[int, int]],
    breaks: Sequence[int],
    spans: Sequence[Span] = (),
    fields: Mapping[str, Any] | None = None,
    *,
    presplit: bool = True,
) -> Record:
    """A record of the given words, cut at the spans' edges, whose sentences end at `breaks` unless a span crosses."""
    words, spans = tuple(words), tuple(spans if are_apart(spans) else Spans(spans))
    plain = fitted = words, _sentence_ends(words, breaks, ())
    if spans and ((pieces := fitted_words(words, spans)) is not words or breaks):
        fitted = tuple(pieces), _sentence_ends(pieces, breaks, spans)
    uncut = None if fitted is plain or fitted == plain else plain
    return Record(text, *fitted, spans, fields=fields or {}, uncut=uncut, presplit=presplit)


def add_spans(record: Record, spans: Sequence[Span]) -> Record:
    """`spans` are sorted, count words and touch none of the record's own. Each joins the sentences that it crosses."""
    words, ends, uncut, unknown = record.words, record.sentence_ends, record.uncut, record.unknown
    if len(ends) > 1:
        crossed = {word for span in spans for word in range(span.start + 1, span.end)}
        if not crossed.isdisjoint(ends):
            ends, uncut = tuple(end for end in ends if end not in crossed), uncut or (words, ends)
    if unknown:
        matched = {word for span in spans for word in range(span.start, span.end)}
        unknown = tuple(word for word in unknown if word not in matched)
    placed = [span.moved(words[span.start][0], words[span.end - 1][1]) for span in spans]
    if record.spans:
        placed = list(Spans([*record.spans, *placed]))
    return replace(record, sentence_ends=ends, spans=tuple(placed), unknown=unknown, uncut=uncut)


def cut(words: Sequence[tuple[int, int]], places: Sequence[int]) -> list[tuple[int, int]]:
    """The words, each cut at those of the sorted, distinct `places` that fall inside it."""
    pieces: list[tuple[int, int]] = []
    for start, end in words:
        pieces.extend(pairwise((start, *places[bisect_right(places, start) : bisect_left(places, end)], end)))
    return pieces


def _sentence_ends(words: Sequence[tuple[int, int]], breaks: Sequence[int], spans: Sequence[Span]) -> tuple[int, ...]:
    if not breaks:
        return (len(words),) if words else ()
    spans = Spans(spans)
    ends = {len(words)}
    for place in breaks:
        count = bisect_left(words, (place, 0))
        # An empty range overlaps the spans that start before it and end after it.
        if count < len(words) and not (spans and spans.overlapping(words[count][0], words[count][0])):
            ends.add(count)
    return tuple(sorted(ends - {0}))


def _inside_a_word(place: int, words: Sequence[tuple[int, int]]) -> bool:
    """As after the question mark in an address."""
    count = bisect_left(words, (place, 0))
    return count > 0 and place < words[count - 1][1]


def _breaks(text: str, language: str) -> Iterator[int]:
    """The offsets at which a new sentence starts."""
    if not text.isascii():
        text = _WIDE_SPACE_AFTER_INITIAL.sub(" ", text)
    start = 0
    while start < len(text):
        window = text[start : start + WINDOW]
        found = [
            start + sentence["start_index"] for sentence in sentencex.get_sentence_boundaries(language, window)[1:]
        ]
        if start + WINDOW >= len(text):
            yield from found
            return
        # A break near the window's end was judged without its context: the next window judges it again.
        sure = [place for place in found if start < place <= start + WINDOW * 3 // 4]
        yield from sure
        start = max(sure[-1] if sure else start, start + WINDOW // 8)


def fitted_words(words: Sequence[tuple[int, int]], spans: Sequence[Span]) -> Sequence[tuple[int, int]]:
    """The words, cut at the spans' edges. They are returned themselves if no edge falls inside one."""
    starts = dict(words)
    ends = set(starts.values())
    if all(span.start in starts and span.end in ends for span in spans):
        return words
    pieces = cut(words, sorted({edge for span in spans for edge in (span.start, span.end)}))
    starts = dict(pieces)
    ends = set(starts.values())
    # An edge between words, on an invisible character say, makes that character a word.
    added = {(span.start, span.start + 1) for span in spans if span.start not in starts}
    added |= {(span.end - 1, span.end) for span in spans if span.end not in ends}
    return sorted({*pieces, *added})


@cache
def _compiled(version: int) -> regex.Pattern[str]:
    return regex.compile(WORD_PATTERNS[version], regex.V1)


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
