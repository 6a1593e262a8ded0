"""Where a term occurs, and what an answer about it changes in the labels and in the dictionary. Spans count words."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import NOT_AN_ENTITY, Span, Spans
from weaktag.evaluation.excerpts import Excerpts
from weaktag.evaluation.votes import word_keys
from weaktag.sources.dictionaries.dictionary import Dictionary
from weaktag.sources.dictionaries.matching import Matcher
from weaktag.sources.dictionaries.spelling import folded_spelling

Types = Mapping[str, str]
"""The answered terms, each with its type or O."""


def term_key(term: str) -> str:
    """The same for two spellings of a term."""
    return folded_spelling(term).replace(" ", "")


class Terms:
    def __init__(self, corpus: Corpus, case: str) -> None:
        self.corpus, self.excerpts, self.case = corpus, Excerpts(corpus), case
        self._found: dict[str, Spans] = {}

    def written(self, span: Span) -> str:
        return " ".join(self.excerpts.text(span).split())

    @cached_property
    def labelled(self) -> Counter[str]:
        """How often each string is labelled."""
        return Counter(map(self.written, self.corpus.entities))

    @cached_property
    def _letters(self) -> list[str]:
        keys, bounds = word_keys(self.corpus), self.corpus.sentences.bounds.tolist()
        return ["".join(keys[start:end]).replace(" ", "") for start, end in pairwise(bounds)]

    def occurrences(self, term: str) -> Spans:
        """Where a dictionary with only this term would match."""
        if term not in self._found:
            matcher, key = Matcher(Dictionary.of([(term, NOT_AN_ENTITY)]), self.case), term_key(term)
            self._found[term] = Spans(
                Span(first + span.start, first + span.end, "")
                for number, letters in enumerate(self._letters)
                if key in letters
                for first in [self.excerpts.sentence(number).start]
                for span in matcher.proposals(self.excerpts.record(number))
            )
        return self._found[term]

    def matches(self, term: str, types: Types) -> list[Span]:
        """The occurrences that an answer about the term goes for.

        They include its other spellings, but not one with an answer or a type of its own: `Turkey`, labelled as a
        place, is not the animal `turkey`. Nor do they lie within a longer label, as `bank` does in `Bank of Ghana`.
        """
        labels = self.corpus.entities
        found = [span for span in self.occurrences(term) if _stands_alone(span, labels)]
        own = {label for span in found if self.written(span) == term for label in labels_of(span, labels)}
        apart = {*types, *(self.written(span) for span in found if not own.issuperset(labels_of(span, labels)))}
        return [span for span in found if (written := self.written(span)) == term or written not in apart]

    def corrected(self, entities: Sequence[Span], types: Types, within: Span | None = None) -> list[Span]:
        """The entities after the answers, everywhere or `within` one sentence. Spans of the type O are among them."""
        entities = Spans(entities)
        if within is not None:
            entities = Spans(entities.overlapping(*within.edges))
        answered = [
            Span(span.start, span.end, label)
            for term, label in reversed(list(types.items()))  # For a third spelling, the later of two answers wins.
            if within is None or self.occurrences(term).overlapping(*within.edges)
            for span in self.matches(term, types)
            if (within is None or within.start <= span.start < within.end) and _stands_alone(span, entities)
        ]
        applied: list[Span] = []
        for span in Spans(answered):
            if not applied or applied[-1].end <= span.start:
                applied.append(span)
        return list(Spans([*_apart_from(entities, applied), *applied]))

    def corrected_corpus(self, types: Types) -> Corpus:
        corpus = self.corpus
        if not types:
            return corpus
        spans, before = self.corrected(corpus.entities, types), {id(span) for span in corpus.entities}
        applied = [span for span in spans if id(span) not in before]
        outside = [*_apart_from(corpus.outside, applied), *(span for span in applied if span.label == NOT_AN_ENTITY)]
        soft = [*_apart_from(corpus.soft, applied), *(replace(span, score=1.0) for span in without_outside(applied))]
        return corpus.with_entities(
            without_outside(spans), complete=False, outside=Spans(outside), soft=Spans(soft) if corpus.soft else ()
        )

    def corrected_dictionary(self, given: Dictionary, types: Types) -> Dictionary:
        """The user's dictionary, in which each spelling that an answer went for has the answer's type."""
        answered = {self.written(span): label for term, label in types.items() for span in self.matches(term, types)}
        answered = {**answered, **types}
        decisions = {entry: action for entry, action in given.decisions.items() if entry[0] not in answered}
        return replace(
            given,
            terms=dict(sorted({**given.terms, **{term: (label,) for term, label in answered.items()}}.items())),
            decisions=dict.fromkeys(answered.items(), "keep") | decisions,
        )


def dictionary_rows(dictionary: Dictionary) -> Iterator[dict[str, Any]]:
    """For `write_dictionary`, with the decided terms first."""
    entries = [(term, label) for term, labels in dictionary.terms.items() for label in labels]
    for term, label in dict.fromkeys([*dictionary.decisions, *entries]):
        row = {"term": term, "type": label, "action": dictionary.decisions.get((term, label), "")}
        identifier = dictionary.id_of(term, label) or dictionary.ids.get(term)
        yield row | ({"id": identifier} if identifier else {})
    yield from dictionary.pattern_rows()


def labels_of(match: Span, entities: Spans) -> tuple[str, ...]:
    """The types of the entities that have exactly the match's words."""
    return tuple(label for it in entities.overlapping(*match.edges) if it.edges == match.edges for label in it.labels)


def without_outside(spans: Sequence[Span]) -> list[Span]:
    return [span for span in spans if span.label != NOT_AN_ENTITY]


def _stands_alone(match: Span, entities: Spans) -> bool:
    return all(match.start <= it.start and it.end <= match.end for it in entities.overlapping(*match.edges))


def _apart_from(spans: Sequence[Span], others: Sequence[Span]) -> list[Span]:
    others = Spans(others)
    return [span for span in spans if not others.overlapping(span.start, span.end)]
