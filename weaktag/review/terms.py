"""Where a term occurs, and what an answer about it does to the labels and to the dictionary."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import NOT_AN_ENTITY, Span, Spans
from weaktag.datasets.words import segment
from weaktag.evaluation.excerpts import Excerpts
from weaktag.evaluation.votes import word_keys
from weaktag.sources.dictionaries.dictionary import Dictionary
from weaktag.sources.dictionaries.matching import Matcher
from weaktag.sources.dictionaries.spelling import fold, spelling

Types = Mapping[str, str]
"""The answered terms, each with its type or O."""


def term_key(term: str) -> str:
    """The same for two spellings of a term."""
    return fold(spelling(term)).replace(" ", "")


class Occurrences:
    """Finds terms in a corpus as a dictionary would. Spans count words."""

    def __init__(self, corpus: Corpus, case: str) -> None:
        self.corpus, self.excerpts, self.case = corpus, Excerpts(corpus), case
        keys, bounds = word_keys(corpus), corpus.sentences.bounds.tolist()
        self._letters = ["".join(keys[start:end]).replace(" ", "") for start, end in pairwise(bounds)]
        self._found: dict[str, Spans] = {}

    def of(self, term: str) -> Spans:
        if term not in self._found:
            matcher, key = _matcher(term, self.case), term_key(term)
            self._found[term] = Spans(
                Span(first + span.start, first + span.end, "")
                for number, letters in enumerate(self._letters)
                if key in letters
                for first in [self.excerpts.sentence(number).start]
                for span in matcher.proposals(self.excerpts.record(number))
            )
        return self._found[term]

    def corrected(self, entities: Sequence[Span], types: Types, within: Span | None = None) -> list[Span]:
        """The entities after the answers, everywhere or `within` one sentence. Spans of the type O are among them."""
        entities = Spans(entities)
        if within is not None:
            entities = Spans(entities.overlapping(within.start, within.end))
        matches = [
            Span(span.start, span.end, label)
            for term, label in reversed(list(types.items()))  # Of two spellings of a term, the later answer wins.
            for span in (self.of(term) if within is None else self.of(term).overlapping(within.start, within.end))
            if stands_alone(span, entities)
        ]
        applied: list[Span] = []
        for span in sorted(matches, key=lambda span: (span.start, -span.end)):
            if not applied or applied[-1].end <= span.start:
                applied.append(span)
        return sorted([*_apart_from(entities, applied), *applied], key=lambda span: span.start)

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


def stands_alone(match: Span, entities: Sequence[Span]) -> bool:
    """Whether no entity reaches out of the match. An answer about `bank` leaves `Bank of Ghana` as it is."""
    return all(
        match.start <= it.start and it.end <= match.end for it in Spans(entities).overlapping(match.start, match.end)
    )


def without_outside(spans: Sequence[Span]) -> list[Span]:
    return [span for span in spans if span.label != NOT_AN_ENTITY]


class AnsweredDictionary:
    """The user's whole dictionary, with the answers about terms."""

    def __init__(self, dictionary: Dictionary, case: str) -> None:
        self._dictionary, self._case = dictionary, case

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for term in self._dictionary.terms:
            spellings[term_key(term)].append(term)
        return dict(spellings)

    def rows(self, types: Types) -> Iterator[dict[str, Any]]:
        """For `write_dictionary`. An answer goes for each of the dictionary's spellings that its term matches."""
        given, answered = self._dictionary, dict[str, str]()
        for term, label in types.items():
            matcher = _matcher(term, self._case)
            others = [it for it in self._spellings.get(term_key(term), ()) if matcher.proposals(segment(it))]
            answered |= dict.fromkeys([term, *others], label)
        actions = {(term, label): "" for term, labels in given.terms.items() for label in labels} | dict(
            given.decisions
        )
        rest = {entry: action for entry, action in actions.items() if entry[0] not in answered}
        for (term, label), action in (dict.fromkeys(answered.items(), "keep") | rest).items():
            yield {"term": term, "type": label, "action": action} | (
                {"id": given.ids[term]} if term in given.ids else {}
            )
        yield from given.pattern_rows()


def _matcher(term: str, case: str) -> Matcher:
    return Matcher(Dictionary.of([(term, NOT_AN_ENTITY)]), case)


def _apart_from(spans: Sequence[Span], others: Sequence[Span]) -> list[Span]:
    others = Spans(others)
    return [span for span in spans if not others.overlapping(span.start, span.end)]
