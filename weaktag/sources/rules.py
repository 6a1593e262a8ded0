"""A dictionary and a pattern as sources."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby

from weaktag.datasets.corpus import Record
from weaktag.datasets.in_memory import Input
from weaktag.datasets.record import in_characters
from weaktag.datasets.spans import NOT_AN_ENTITY, Span, Spans
from weaktag.errors import WeaktagError
from weaktag.sources.dictionaries.dictionary import read_dictionary
from weaktag.sources.dictionaries.matching import Matcher
from weaktag.sources.dictionaries.patterns import Pattern, Search, check_patterns
from weaktag.sources.source import DICTIONARY, PATTERN, Found, Source, SourceContext

log = logging.getLogger(__name__)


class DictionarySource(Source):
    """`--dictionary PATH`: terms, and any patterns beside them."""

    kind = DICTIONARY

    def __init__(self, argument: Input, context: SourceContext) -> None:
        super().__init__(argument, context)
        self.dictionary = read_dictionary(argument, label=context.options.type)
        if share := context.options.dictionary_share:
            self.dictionary = self.dictionary.sample(share, context.seed)
        self._searches = [Search(pattern) for pattern in self.dictionary.patterns]

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.dictionary, self.context.options.case)

    def label(self, records: Iterable[Record]) -> Iterator[Found]:
        for record in records:
            terms = self.matcher.proposals(record) if self.dictionary.terms else []
            patterns = [span for search in self._searches for span in search.find(record)]
            yield Found(in_characters(record, _outermost([*terms, *patterns]) if patterns else terms))

    def finish(self) -> None:
        _warn_of_matches_inside_words(self.context.name, self._searches)


class PatternSource(Source):
    """`--pattern TYPE=REGEX`."""

    kind = PATTERN

    def __init__(self, argument: str, context: SourceContext) -> None:
        super().__init__(argument, context)
        label, _, expression = argument.partition("=")
        if not label.strip() or not expression:
            raise WeaktagError(rf"The pattern {argument} is not TYPE=REGEX, as in 'DOSE=\d+ ?mg'.")
        pattern = Pattern(expression, label.strip(), "--pattern")
        check_patterns([pattern])
        self._search = Search(pattern)

    def label(self, records: Iterable[Record]) -> Iterator[Found]:
        return (Found(in_characters(record, self._search.find(record))) for record in records)

    def finish(self) -> None:
        _warn_of_matches_inside_words(self.context.name, [self._search])


def _outermost(spans: Iterable[Span]) -> Iterator[Span]:
    """Without those that lie within another. Spans on the same words pool their types, unless one says O."""
    reached = 0
    for (_, end), group in groupby(Spans(spans), lambda span: span.edges):
        if end > reached:
            same, reached = list(group), end
            types = sorted({label for span in same for label in span.labels})
            label, *others = [NOT_AN_ENTITY] if NOT_AN_ENTITY in types else types
            identifier = next((span.id for span in same if span.id), None)
            yield replace(same[0], label=label, alternatives=tuple(others), id=identifier)


def _warn_of_matches_inside_words(name: str, searches: Sequence[Search]) -> None:
    if count := sum(search.inside_words for search in searches):
        matches = "1 match" if count == 1 else f"{count:,} matches"
        log.warning("%s: passed over %s of a pattern, for starting or ending inside a word.", name, matches)
