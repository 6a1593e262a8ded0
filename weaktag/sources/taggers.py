"""An existing tagger as a source. What it finds is kept, so it reads a text only once."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from weaktag.datasets.corpus import Record, Span
from weaktag.home import home
from weaktag.sources.labelling import TAGGER, Labelling
from weaktag.sources.text import Text

log = logging.getLogger(__name__)

VERSION = 1
_BLOCK_WORDS = 20_000


@dataclass(frozen=True)
class Existing:
    """A tagger that is located, and loads when it is first needed. `weaktag.sources.existing` makes these."""

    kind: str
    """Such as "a spaCy pipeline"."""
    identity: str
    """Changes with its weights."""
    tag: Callable[[Sequence[Record]], Sequence[Sequence[Span]]]
    """Each record's entities, counted in its words."""


class CachedTagger:
    def __init__(self, name: str, tagger: Existing) -> None:
        self.name, self._tagger = name, tagger
        self._records = self._cached = 0

    def label(self, text: Text) -> Labelling:
        spans = (own for block in _blocks(text.records) for own in self._tagged(block))
        return Labelling(self.name, text.gathered(spans), text.everywhere(), TAGGER)

    def report(self) -> None:
        counts = f"{self._records:,} record{'s' * (self._records != 1)}, {self._cached:,} of them from the cache"
        log.info("Ran %s as %s: %s.", self.name, self._tagger.kind, counts)

    def _tagged(self, block: Sequence[Record]) -> Sequence[Sequence[Span]]:
        described = [VERSION, self._tagger.identity, [(it.text, it.words, it.sentence_ends) for it in block]]
        path = home() / "tagged" / f"{hashlib.sha256(json.dumps(described).encode()).hexdigest()}.json"
        self._records += len(block)
        if (spans := _read(path, len(block))) is not None:
            self._cached += len(block)
            return spans
        found = self._tagger.tag(block)
        rows = [[(span.start, span.end, span.label, span.score) for span in own] for own in found]
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_text(json.dumps({"format": VERSION, "records": rows}), encoding="utf-8")
        partial.replace(path)
        return found


def _read(path: Path, records: int) -> list[list[Span]] | None:
    """None if the file is missing or damaged."""
    try:
        rows = json.loads(path.read_bytes())["records"]
        spans = [[Span(start, end, label, score=score) for start, end, label, score in own] for own in rows]
    except (OSError, ValueError, TypeError, KeyError):
        return None
    return spans if len(spans) == records else None


def _blocks(records: Sequence[Record]) -> Iterator[Sequence[Record]]:
    first = words = 0
    for last, record in enumerate(records, 1):
        words += len(record.words)
        if words >= _BLOCK_WORDS or last == len(records):
            yield records[first:last]
            first, words = last, 0
