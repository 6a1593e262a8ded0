"""The matches that flat labels have no room for, because they lie within a label or around one. Spans count words."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from weaktag.datasets.corpus import Corpus, Sentences
from weaktag.datasets.spans import Span, Spans
from weaktag.sources.dictionaries.matching import Matcher
from weaktag.sources.source import RULES, Labelling


def inner_matches(matcher: Matcher, text: Sentences, spans: Sequence[Span]) -> list[Span]:
    """The terms within each of the spans, at any depth. Each distinct string is searched once."""

    @cache
    def within(words: tuple[str, ...]) -> list[Span]:
        found: dict[Span, None] = {}
        # A matcher prefers the longest term, so the string loses its last word, and then its first.
        for shift, part in ((0, words[:-1]), (1, words[1:])) if len(words) > 1 else ():
            for match in _shifted(matcher.entities(Sentences.of([part])), shift):
                found |= dict.fromkeys([match, *_shifted(within(words[match.start : match.end]), match.start)])
        return list(found)

    wide = [span for span in spans if span.end - span.start > 1]
    strings = (tuple(text.words[span.start : span.end].to_pylist()) for span in wide)
    return [match for span, words in zip(wide, strings, strict=True) for match in _shifted(within(words), span.start)]


def outvoted(labellings: Sequence[Labelling]) -> Iterator[Span]:
    """Spans that may have been dropped only for overlapping: a rule's, and those that overlap within one source."""
    for source in labellings:
        own = Spans(source.entities)
        if source.kind in RULES:
            yield from own
        elif not own.is_flat:
            yield from (span for span in own if len(own.overlapping(*span.edges)) > 1)


def nesting(matches: Iterable[Span], corpus: Corpus) -> tuple[Span, ...]:
    """The matches that nest with the corpus's entities. None crosses one, or touches a word that is known to be O."""
    entities, bounds, kept = corpus.entities, set(corpus.sentences.bounds.tolist()), {}
    labelled = {span.edges for span in entities}
    for match in (match for match in matches if match.edges not in labelled):
        others = entities.overlapping(*match.edges)
        nests = others and len(Spans([match, *others]).uncrossed()) > len(Spans(others).uncrossed())
        in_one_sentence = bounds.isdisjoint(range(match.start + 1, match.end))
        if nests and in_one_sentence and not corpus.known_outside[match.start : match.end].any():
            kept[match.edges, match.labels] = Span(*match.edges, match.label, match.alternatives)
    return tuple(kept.values())


def _shifted(spans: Sequence[Span], by: int) -> Iterator[Span]:
    return (span.moved(span.start + by, span.end + by) for span in spans)
