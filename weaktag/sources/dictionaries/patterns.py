"""Regular expressions as terms: over a record's text, or over its words as in spaCy's token patterns."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import regex

from weaktag.datasets.record import Record, touched_words
from weaktag.datasets.spans import Span
from weaktag.errors import WeaktagError

REGEX, TOKENS = "true", "tokens"
"""What the column `regex` says of a regular expression, and of a spaCy token pattern as JSON."""
FREE_SECONDS, SECONDS_PER_CHARACTER = 2.0, 2e-5
"""A pattern's time limit: a fixed allowance, and more for each character that it searches."""
_MOST_SAVED_SECONDS = 10.0
"""The most unused time that carries over. Otherwise one text could hold up a long-running server for hours."""
_MOST_REPEATS = 9_999
_MOST_GROWTH, _MOST_GROWTH_IN_ALL = 100_000, 1_000_000
"""How many parts writing out their repetitions may add to one pattern, and to a file's. Each takes about 200 bytes."""
_PART = regex.compile(
    r"""(?P<open>\((?!\?\#)) | (?P<close>\)) | (?P<comment>\(\?\#(?:\\.|[^)])*+\))
    | (?P<repeat> \{(?P<least>\d*+)(?:,\d*+)?\} | [*+?] ) [+?]?
    | \[\^?\]?(?:\\.|\[:\^?\w+:\]|[^\]])*+\] | \\. | .""",
    regex.VERBOSE | regex.DOTALL,
)
_VERBOSE = regex.compile(r"\(\?[a-zA-Z01]*x")
_IGNORED_IF_VERBOSE = regex.compile(r"(\\.|\[\^?\]?(?:\\.|[^\]])*+\]|\(\?#)|\s+|#[^\n]*", regex.DOTALL)
_SPELLINGS = ("ORTH", "TEXT", "LOWER")
_FLAGS: Mapping[str, Callable[[str], bool]] = {
    "IS_ALPHA": str.isalpha,
    "IS_DIGIT": str.isdigit,
    "IS_LOWER": str.islower,
    "IS_UPPER": str.isupper,
    "IS_TITLE": str.istitle,
    "IS_PUNCT": lambda word: bool(regex.fullmatch(r"\p{P}+", word)),
}
_MOST_JOINED = 7


@dataclass(frozen=True)
class Pattern:
    expression: str
    """With `tokens`, spaCy's token pattern as JSON."""
    label: str
    place: str
    """Where the user gave it, for messages."""
    tokens: bool = False
    id: str | None = None

    @property
    def expressions(self) -> list[str]:
        """The regular expressions in it."""
        if not self.tokens:
            return [self.expression]
        tests = [test for token in json.loads(self.expression) for test in token.values() if isinstance(test, dict)]
        return [test["REGEX"] for test in tests if "REGEX" in test]


def check_patterns(patterns: Sequence[Pattern]) -> None:
    """Refuse a pattern that does not compile, and patterns that would fill the memory when they do."""
    growth = 0
    for pattern in patterns:
        for expression in pattern.expressions:
            size, most_repeats = _written_out(expression)
            own = max(0, size - 10 * len(expression))
            growth += own
            if most_repeats > _MOST_REPEATS or own > _MOST_GROWTH or growth > _MOST_GROWTH_IN_ALL:
                who = "it repeats" if max(own, 10 * most_repeats) >= _MOST_GROWTH else "the patterns up to here repeat"
                raise WeaktagError(
                    f"{pattern.place}: {expression[:200]} cannot be used, as {who} something 10,000 times or more. "
                    "Repetitions within each other multiply. Use lower counts, or + or * in their place."
                )
    for pattern in patterns:
        Search(pattern)


def _written_out(expression: str) -> tuple[int, int]:
    """About how many parts the compiled expression has, and its highest count.

    `regex` writes out each required repetition as it compiles, so `((a{999}){999}){999}` would take gigabytes.
    """
    if _VERBOSE.search(expression):
        expression = _IGNORED_IF_VERBOSE.sub(lambda found: found[1] or "", expression)
    groups, last, highest = [0], 0, 0
    for part in _PART.finditer(expression):
        if part["open"]:
            groups.append(0)
            last = 0
        elif part["close"] and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        elif part["repeat"]:
            count = int((part["least"] or "0").lstrip("0")[:9] or 0) + (part["repeat"] == "+")
            groups[-1] += count * last
            last, highest = min((count + 1) * last, 2**40), max(highest, count)
        elif not part["comment"]:
            last = len(part[0])
            groups[-1] += last
    return sum(groups), highest


def can_match_tokens(written: str) -> bool:
    """Whether the JSON of a spaCy pattern has a `REGEX`, and needs nothing that only a trained pipeline knows."""

    def known(key: str, value: Any) -> bool:
        match value:
            case str():
                return key in _SPELLINGS or (key == "OP" and value in ("?", "*", "+"))
            case bool():
                return key in _FLAGS
            case {"REGEX": str()} | {"IN": list()} | {"NOT_IN": list()}:
                return key in _SPELLINGS and len(value) == 1
        return False

    try:
        tests = [test for token in json.loads(written) for test in token.items()]
    except (ValueError, TypeError, AttributeError, RecursionError):
        return False
    return all(known(*test) for test in tests) and any(isinstance(it, dict) and "REGEX" in it for _, it in tests)


class Search:
    """Runs one pattern, within a time that grows with the text."""

    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        self.inside_words = 0
        """How many matches were passed over for starting or ending inside a word."""
        self._seconds = FREE_SECONDS
        self._tokens: list[dict[str, Any]] = json.loads(pattern.expression) if pattern.tokens else []
        self._compiled = {expression: self._compile(expression) for expression in pattern.expressions}
        self.over_text = None if pattern.tokens else self._compiled[pattern.expression]
        self._passes = lru_cache(maxsize=1 << 16)(self._test)

    def find(self, record: Record) -> list[Span]:
        """The matches that are whole words, counted in words."""
        self._seconds = min(self._seconds, _MOST_SAVED_SECONDS) + SECONDS_PER_CHARACTER * len(record.text)
        began = time.process_time()
        try:
            places = list(self._in_words(record, began) if self._tokens else self._in_text(record))
        except (TimeoutError, MemoryError):
            raise WeaktagError(
                f"{self.pattern.place}: the pattern {self.pattern.expression[:200]} was stopped, as it takes too long "
                f"on the text {record.text[:60]!r}. Avoid a repetition within a repetition, as in (a+)+ or (a|aa)*."
            ) from None
        self._seconds = max(0.001, self._seconds - (time.process_time() - began))
        return [Span(start, end, self.pattern.label, id=self.pattern.id) for start, end in places]

    def _compile(self, expression: str) -> regex.Pattern[str]:
        try:
            return regex.compile(expression)
        except (regex.error, ValueError, RecursionError, OverflowError) as error:
            raise WeaktagError(
                f"{self.pattern.place}: {expression[:200]} cannot be used as a regular expression ({error}). Fix it; "
                "a backslash makes a character such as ( or + stand for itself."
            ) from None

    def _in_text(self, record: Record) -> Iterator[tuple[int, int]]:
        words = record.words
        for match in list(self._compiled[self.pattern.expression].finditer(record.text, timeout=self._seconds)):
            start, end = match.span()
            first, last = touched_words(record, start, end)
            if start < end and first < last:
                if start <= words[first][0] and words[last - 1][1] <= end:
                    yield first, last
                else:
                    self.inside_words += 1

    def _in_words(self, record: Record, began: float) -> Iterator[tuple[int, int]]:
        """The leftmost match, and of those the longest, within a sentence."""
        for start, limit in zip((0, *record.sentence_ends), record.sentence_ends, strict=False):
            while start < limit:
                reached = {start}
                for number in range(len(self._tokens)):
                    if not (reached := self._advance(number, record, reached, limit)):
                        break
                if (end := max(reached, default=start)) > start:
                    yield start, end
                if (reached or start % 64 == 0) and time.process_time() - began > self._seconds:
                    raise TimeoutError
                start = max(end, start + 1)

    def _advance(self, number: int, record: Record, starts: set[int], limit: int) -> set[int]:
        """Where the token with this number can end."""
        operator = self._tokens[number].get("OP")
        reached = set(starts) if operator in ("?", "*") else set()
        while ends := {end for start in starts for end in self._ends(number, record, start, limit)} - reached:
            reached, starts = reached | ends, ends
            if operator not in ("*", "+"):
                break
        return reached

    def _ends(self, number: int, record: Record, start: int, limit: int) -> Iterator[int]:
        """spaCy keeps `COVID-19` as one token, so a token may be several words that have no space between them."""
        words: Sequence[tuple[int, int]] = record.words
        for last in range(start, min(limit, start + _MOST_JOINED)):
            if last > start and words[last - 1][1] != words[last][0]:
                return
            if self._passes(number, record.text[words[start][0] : words[last][1]], last > start):
                yield last + 1

    def _test(self, number: int, word: str, joined: bool) -> bool:
        """`REGEX` is searched for in a word, as spaCy does, but must be all of several joined ones."""

        def holds(key: str, wanted: Any) -> bool:
            text = word.lower() if key == "LOWER" else word
            match wanted:
                case {"REGEX": expression}:
                    compiled = self._compiled[expression]
                    return bool((compiled.fullmatch if joined else compiled.search)(text, timeout=self._seconds))
                case {"IN": choices}:
                    return text in choices
                case {"NOT_IN": choices}:
                    return not joined and text not in choices
                case bool():
                    return not joined and _FLAGS[key](word) == wanted
            return bool(text == wanted)

        tests = [(key, wanted) for key, wanted in self._tokens[number].items() if key != "OP"]
        return all(holds(*test) for test in tests) if tests else not joined


def worth_running(searches: Sequence[Search], text: str) -> Sequence[Search]:
    """Without the searches that are sure to find nothing in the text, as most are.

    Timing each search takes longer than the search itself, so here they are timed together. If that shows any to be
    slow, all are returned, and each answers for its own time.
    """
    if len(searches) < 2:
        return searches
    allowed, began = SECONDS_PER_CHARACTER * len(text), time.process_time()
    with suppress(TimeoutError, MemoryError):
        # The last argument is the timeout. Passing it by keyword makes the call 50% slower.
        left = [it for it in searches if not it.over_text or it.over_text.search(text, 0, None, False, False, allowed)]
        if time.process_time() - began <= allowed * len(searches):
            return left
    return searches
