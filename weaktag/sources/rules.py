"""A dictionary or a pattern as a source."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from weaktag.datasets.corpus import NOT_AN_ENTITY, Record, Span
from weaktag.sources.dictionaries.dictionary import Dictionary
from weaktag.sources.dictionaries.matching import Matcher
from weaktag.sources.dictionaries.patterns import Search
from weaktag.sources.labelling import Labelling
from weaktag.sources.text import Text

log = logging.getLogger(__name__)


class Rules:
    def __init__(self, name: str, kind: str, dictionary: Dictionary, case: str) -> None:
        self.name, self._kind = name, kind
        self.matcher = Matcher(dictionary, case) if dictionary.terms else None
        self._searches = [Search(pattern) for pattern in dictionary.patterns]

    def label(self, text: Text) -> Labelling:
        return Labelling(self.name, text.gathered(map(self._spans, text.records)), text.everywhere(), self._kind)

    def report(self) -> None:
        if count := sum(search.inside_words for search in self._searches):
            matches = "1 match" if count == 1 else f"{count:,} matches"
            log.warning("%s: passed over %s of a pattern, for starting or ending inside a word.", self.name, matches)

    def _spans(self, record: Record) -> list[Span]:
        spans = self.matcher.proposals(record) if self.matcher else []
        if found := [span for search in self._searches for span in search.find(record)]:
            return list(_outermost([*spans, *found]))
        return spans


def _outermost(spans: list[Span]) -> Iterator[Span]:
    """Without those that lie within another. Spans on the same words pool their types, unless one says O."""
    reached = 0
    for _, group in groupby(sorted(spans, key=lambda span: (span.start, -span.end)), lambda it: (it.start, it.end)):
        same = list(group)
        if same[0].end > reached:
            reached, types = same[0].end, sorted({label for span in same for label in span.labels})
            label, *others = [NOT_AN_ENTITY] if NOT_AN_ENTITY in types else types
            identifier = next((span.id for span in same if span.id), None)
            yield replace(same[0], label=label, alternatives=tuple(others), id=identifier)
