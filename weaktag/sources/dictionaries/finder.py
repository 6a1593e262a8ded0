"""A dictionary's terms and patterns, found together."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import groupby

from weaktag.datasets.record import Record
from weaktag.datasets.spans import NOT_AN_ENTITY, Span, Spans
from weaktag.sources.dictionaries.matching import Matcher
from weaktag.sources.dictionaries.patterns import Search, worth_running
from weaktag.sources.dictionaries.terms import Dictionary


class Finder:
    def __init__(self, dictionary: Dictionary, case: str) -> None:
        self.dictionary, self.case = dictionary, case
        self.searches = [Search(pattern) for pattern in dictionary.patterns]

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.dictionary, self.case)

    def find(self, record: Record) -> list[Span]:
        """The matches, counted in words, with those of the type O."""
        terms = self.matcher.proposals(record) if self.dictionary.terms else []
        patterns = [span for search in worth_running(self.searches, record.text) for span in search.find(record)]
        return list(_outermost([*terms, *patterns])) if patterns else terms


def _outermost(spans: Iterable[Span]) -> Iterator[Span]:
    """Without those that lie within another. Spans on the same words pool their types, unless one says O."""
    reached = 0
    for (_, end), group in groupby(Spans(spans), lambda span: span.edges):
        if end > reached:
            same, reached = list(group), end
            types = sorted({label for span in same for label in span.labels})
            label, *others = [NOT_AN_ENTITY] if NOT_AN_ENTITY in types else types
            linked = next((span for span in same if span.id), same[0])
            yield replace(linked, label=label, alternatives=tuple(others))
