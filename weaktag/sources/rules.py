"""A dictionary and a pattern as sources."""

import logging
from collections.abc import Iterable, Iterator

from weaktag.datasets.in_memory import Input
from weaktag.datasets.record import Record, in_characters
from weaktag.errors import WeaktagError
from weaktag.sources.dictionaries.dictionary import read_dictionary
from weaktag.sources.dictionaries.finder import Finder
from weaktag.sources.dictionaries.matching import Matcher
from weaktag.sources.dictionaries.patterns import Pattern, check_patterns
from weaktag.sources.dictionaries.terms import Dictionary
from weaktag.sources.source import DICTIONARY, PATTERN, Found, Source, SourceContext

log = logging.getLogger(__name__)


class PackableSource(Source):
    """A source that is only terms and patterns, so that a tagger can carry it."""

    finder: Finder

    def label(self, records: Iterable[Record]) -> Iterator[Found]:
        return (Found(in_characters(record, self.finder.find(record))) for record in records)

    def finish(self) -> None:
        if count := sum(search.inside_words for search in self.finder.searches):
            name, matches = self.context.name, "1 match" if count == 1 else f"{count:,} matches"
            log.warning("%s: passed over %s of a pattern, for starting or ending inside a word.", name, matches)


class DictionarySource(PackableSource):
    """`--dictionary PATH`: terms, and any patterns beside them."""

    kind = DICTIONARY

    def __init__(self, argument: Input, context: SourceContext) -> None:
        super().__init__(argument, context)
        self.dictionary = read_dictionary(argument, label=context.options.type)
        if share := context.options.dictionary_share:
            self.dictionary = self.dictionary.sample(share, context.seed)
        self.finder = Finder(self.dictionary, context.options.case)

    @property
    def matcher(self) -> Matcher:
        return self.finder.matcher


class PatternSource(PackableSource):
    """`--pattern TYPE=REGEX`."""

    kind = PATTERN

    def __init__(self, argument: str, context: SourceContext) -> None:
        super().__init__(argument, context)
        label, _, expression = argument.partition("=")
        if not label.strip() or not expression:
            raise WeaktagError(rf"The pattern {argument} is not TYPE=REGEX, as in 'DOSE=\d+ ?mg'.")
        pattern = Pattern(expression, label.strip(), "--pattern")
        check_patterns([pattern])
        self.finder = Finder(Dictionary({}, patterns=[pattern]), context.options.case)
