"""Split text into words and sentences, with offsets into the untouched text."""

import logging
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import regex

from weaktag.datasets.corpus import Record, Span

log = logging.getLogger(__name__)

# Line-break class SA is Thai, Lao, Khmer, Myanmar and their neighbours.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}\p{Line_Break=SA}\u30fc\uff70"
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]]"
# Joiners and soft hyphens sit inside words.
_RUN = rf"{_LETTER}[{_LETTER}\p{{M}}\u200c\u200d\u00ad]*+"
_FLAG = r"\p{Regional_Indicator}{2}"
_WORD = regex.compile(rf"{_RUN}(?:(?<=\d)[.,](?=\d){_RUN})*+|{_FLAG}|(?![\s\p{{Cc}}\u200b\ufeff])\X", regex.V1)

# sentencex needs more than linear time on a long paragraph, so it sees a window at a time.
_WINDOW = 4000


def split_words(text: str) -> list[tuple[int, int]]:
    """Each word's start and end. A punctuation mark, an emoji or a character of an unspaced script is a word."""
    return [match.span() for match in _WORD.finditer(text)]


def segment(text: str, spans: Sequence[Span] = (), fields: Mapping[str, Any] | None = None) -> Record:
    """The record of `text`. `spans` are sorted and do not overlap; words and sentences give way to them."""
    return assemble(text, split_words(text), sentence_breaks(text), spans, fields)


def assemble(
    text: str,
    words: Sequence[tuple[int, int]],
    breaks: Sequence[int],
    spans: Sequence[Span] = (),
    fields: Mapping[str, Any] | None = None,
) -> Record:
    """A record of the given words, cut at the spans' edges, whose sentences end at `breaks` unless a span crosses."""
    if spans:
        words = _fit(words, spans)
    starts = [start for start, _ in words]
    span_starts = [span.start for span in spans]
    ends = {len(words)}
    for place in breaks:
        count = bisect_left(starts, place)
        if count < len(words):
            before = bisect_left(span_starts, starts[count])
            if not before or spans[before - 1].end <= starts[count]:
                ends.add(count)
    return Record(text, tuple(words), tuple(sorted(ends - {0})), tuple(spans), fields=fields or {})


def cut(words: Sequence[tuple[int, int]], places: Sequence[int]) -> list[tuple[int, int]]:
    """The words, each cut at those of the sorted, distinct `places` that fall inside it."""
    pieces: list[tuple[int, int]] = []
    for start, end in words:
        pieces.extend(pairwise((start, *places[bisect_right(places, start) : bisect_left(places, end)], end)))
    return pieces


def sentence_breaks(text: str) -> list[int]:
    """The offsets at which a new sentence starts."""
    splitter = _splitter()
    return list(_breaks(text, splitter)) if splitter else []


def _breaks(text: str, splitter: Callable[..., Any]) -> Iterator[int]:
    start = 0
    while start < len(text):
        window = text[start : start + _WINDOW]
        found = [start + sentence["start_index"] for sentence in splitter("en", window)[1:]]
        if start + _WINDOW >= len(text):
            yield from found
            return
        # A break near the window's end was judged without its context: the next window judges it again.
        sure = [place for place in found if start < place <= start + _WINDOW * 3 // 4]
        yield from sure
        start = max(sure[-1] if sure else start, start + _WINDOW // 8)


def _fit(words: Sequence[tuple[int, int]], spans: Sequence[Span]) -> Sequence[tuple[int, int]]:
    starts, ends = {start for start, _ in words}, {end for _, end in words}
    if all(span.start in starts and span.end in ends for span in spans):
        return words
    pieces = cut(words, sorted({edge for span in spans for edge in (span.start, span.end)}))
    starts, ends = {start for start, _ in pieces}, {end for _, end in pieces}
    # An edge between words, on an invisible character say, makes that character a word.
    added = {(span.start, span.start + 1) for span in spans if span.start not in starts}
    added |= {(span.end - 1, span.end) for span in spans if span.end not in ends}
    return sorted({*pieces, *added})


@cache
def _splitter() -> Callable[..., Any] | None:
    try:
        import sentencex
    except ImportError:
        log.warning("sentencex is not installed, so each record counts as one sentence (pip install sentencex).")
        return None
    return sentencex.get_sentence_boundaries
