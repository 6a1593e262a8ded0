"""Large dictionaries, kept as they were parsed and indexed, so that a second use takes a fraction of the time.

An entry's name is a hash of all that its content depends on, weaktag's code too, so no entry is ever stale. It holds
text only: a JSON header, and then the columns of `Dictionary.index` with each term's types and id.
"""

import gzip
import hashlib
import json
import logging
import sys
import threading
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable, ItemsView, Iterator, Mapping, Sequence, ValuesView
from contextlib import contextmanager, suppress
from dataclasses import astuple
from functools import cache, cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

import regex

import weaktag
from weaktag.garbage import collecting_garbage_seldom
from weaktag.home import home
from weaktag.outputs import written
from weaktag.sources.dictionaries.patterns import Pattern
from weaktag.sources.dictionaries.spelling import folded_word_spelling
from weaktag.sources.dictionaries.terms import Dictionary

log = logging.getLogger(__name__)

LEAST_BYTES = 100_000
"""A smaller dictionary is parsed at once."""
MOST_BYTES = 1_000_000_000
"""In all. The entries that were used longest ago make room."""
_CELL, _COLUMN = "\0", b"\1"
"""No term, type or id may hold these."""

T = TypeVar("T")
Notice = tuple[int, str]
"""A line of the log, after its level."""


@collecting_garbage_seldom()
def cached(parse: Callable[[], Dictionary], parts: Sequence[Path | str], settings: Sequence[str | None]) -> Dictionary:
    """What `parse` gives and logs, which must depend only on `parts`, each a file or a text, and on `settings`."""
    if (name := _name(parts, settings)) is None:
        return parse()
    path = home() / "dictionaries" / name
    with suppress(OSError, ValueError, EOFError, zlib.error):  # What is missing or damaged is parsed again.
        return _read(path)
    with _heard() as notices:
        dictionary = parse()
    if _name(parts, settings) == name:  # A file may have been saved meanwhile.
        with suppress(OSError):  # A full or read-only home only costs time.
            _write(dictionary, notices, path)
            _make_room(path.parent)
    return dictionary


def _name(parts: Sequence[Path | str], settings: Sequence[str | None]) -> str | None:
    """None for what is small, unreadable or a pipe, which can be read only once."""
    try:
        sizes = (len(part) if isinstance(part, str) else part.stat().st_size * part.is_file() for part in parts)
        return _hash([_code(), settings, *map(_described, parts)]) if sum(sizes) >= LEAST_BYTES else None
    except OSError:
        return None


def _described(part: Path | str) -> Any:
    """A file's name counts too: it can be the type of its terms, and messages quote it."""
    if isinstance(part, str):
        return part
    with part.open("rb") as file:
        return str(part), hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _code() -> str:
    """Python and `regex` each bring a version of Unicode."""
    return _hash(
        [sys.version, regex.__version__, *map(_described, sorted(Path(weaktag.__file__).parent.rglob("*.py")))]
    )


def _hash(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


@contextmanager
def _heard() -> Iterator[list[Notice]]:
    """What this thread logs, such as the rows that were skipped. Each use of the dictionary must say it again."""
    notices, thread = list[Notice](), threading.get_ident()

    class Listener(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.thread == thread:
                notices.append((record.levelno, record.getMessage()))

    logger, listener = logging.getLogger("weaktag"), Listener()
    # Python prints warnings through its last resort only while there is no handler at all.
    added = [listener] if logger.hasHandlers() or not logging.lastResort else [listener, logging.lastResort]
    for handler in added:
        logger.addHandler(handler)
    try:
        yield notices
    finally:
        for handler in added:
            logger.removeHandler(handler)


def _levels_logged() -> int:
    return sum(map(log.isEnabledFor, (logging.INFO, logging.WARNING)))


def _write(dictionary: Dictionary, notices: Sequence[Notice], path: Path) -> None:
    keys, terms = dictionary.index
    kinds = {types: str(number) for number, types in enumerate(set(dictionary.terms.values()))}
    header = {
        "levels": _levels_logged(),
        "notices": notices,
        "kinds": list(kinds),
        "decisions": list(dictionary.decisions.items()),
        "patterns": list(map(astuple, dictionary.patterns)),
        "typed_ids": dictionary.typed_ids,
    }
    types, ids = (kinds[dictionary.terms[term]] for term in terms), (dictionary.ids.get(term, "") for term in terms)
    # gzip is here for its checksum.
    with written(path) as draft, gzip.open(draft, "wb", compresslevel=0) as file:
        draft.chmod(0o600)  # The user's own file may be private.
        file.write(json.dumps(header).encode())
        for column in (keys, terms, types, ids):
            file.write(_COLUMN + _CELL.join(column).encode())


def _read(path: Path) -> Dictionary:
    first, *columns = gzip.decompress(path.read_bytes()).split(_COLUMN)
    header = json.loads(first)
    if header["levels"] < _levels_logged():
        raise ValueError("It was parsed with a quieter log, so some notices are missing.")
    # Each column's bytes are freed as soon as it is split.
    ids, numbers, terms, keys = (columns.pop().decode().split(_CELL) if header["kinds"] else [] for _ in range(4))
    kinds = {str(number): tuple(types) for number, types in enumerate(header["kinds"])}
    dictionary = Dictionary(
        terms=_Column(keys, terms, list(map(kinds.__getitem__, numbers))),
        decisions={tuple(entry): action for entry, action in header["decisions"]},
        ids=_Column(keys, terms, ids),
        patterns=tuple(Pattern(*fields) for fields in header["patterns"]),
        typed_ids=header["typed_ids"],
    )
    vars(dictionary).update(index=(keys, terms), labels=set().union(*kinds.values()))
    with suppress(OSError):
        path.touch()
    for level, message in header["notices"]:
        log.log(level, message)
    return dictionary


def _make_room(folder: Path) -> None:
    total = 0
    for path in sorted(folder.glob("[!.]*"), key=lambda path: -path.stat().st_mtime):
        if (total := total + path.stat().st_size) > MOST_BYTES:
            path.unlink()


class _Column(Mapping[str, T]):
    """A value for each term that has one, looked up through the index. A `dict` would take longer than all the rest."""

    def __init__(self, keys: Sequence[str], terms: Sequence[str], cells: Sequence[T]) -> None:
        self._keys, self._terms, self._cells = keys, terms, cells

    def __getitem__(self, term: str) -> T:
        first = bisect_left(self._keys, key := folded_word_spelling(term))
        row = bisect_left(self._terms, term, first, bisect_right(self._keys, key, first))
        if row < len(self._terms) and self._terms[row] == term and self._cells[row]:
            return self._cells[row]
        raise KeyError(term)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[str]:
        return iter(self._whole)

    def items(self) -> ItemsView[str, T]:
        return self._whole.items()

    def values(self) -> ValuesView[T]:
        return self._whole.values()

    @cached_property
    def _length(self) -> int:
        return sum(map(bool, self._cells))

    @cached_property
    def _whole(self) -> dict[str, T]:
        return dict(sorted(filter(itemgetter(1), zip(self._terms, self._cells, strict=True)), key=itemgetter(0)))
