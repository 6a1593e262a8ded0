"""Which question comes next, and what the page is told about it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from weaktag.datasets.corpus import Record
from weaktag.datasets.spans import NOT_AN_ENTITY, Span, Spans
from weaktag.evaluation.coverage import Coverage
from weaktag.review.answers import Kind, Saved, Subject
from weaktag.review.curve import scoring_is_futile
from weaktag.review.text import ReviewText, Types, stands_alone, term_key, without_outside

MIX: Mapping[Kind, int] = {"sentence": 3, "term": 2, "scoring": 2}
"""How often each kind is asked, while there are questions of that kind."""
_FREQUENT_TERMS = 20
_EXAMPLES, _EXAMPLE_REACH = 5, 8

Report = Callable[[Mapping[str, Any]], None]
"""Takes what has changed of a job's `activity`, `share` and `minutes`. It may raise `Cancelled`."""


def unreported(changes: Mapping[str, Any]) -> None:
    """A `Report` that reports nothing."""


@dataclass(frozen=True, kw_only=True)
class Lessons:
    """What a round learns from. Spans count the words of the review's text."""

    types: Types
    clean: Mapping[int, Sequence[Span]]
    """The answered sentences' entities, by the sentence's number."""
    barred: Collection[int]
    """The sentences that are not to be chosen."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """What the questions and the plot need of a round's tagger."""

    predicted: Sequence[Span]
    """Its entities in the scoring sentences."""
    guesses: Spans
    """What the page marks: until the voters are tuned, the labels that they do not doubt come first."""
    labels: Spans
    """The weak labels after the answers about terms."""
    sentences: Sequence[int]
    """To ask about, the most useful first."""
    terms: Sequence[tuple[str, str]]
    """The same for terms, each with its likely type."""
    coverage: Coverage | None
    warnings: Sequence[str]


def answered_types(answers: Mapping[Subject, Saved], known: Collection[str]) -> Types:
    """The answered terms. What a sentence has of a type outside `known` is a term too, or no label would have it."""
    given = [saved.answer for saved in answers.values() if not saved.answer.skipped]
    asked = {term_key(it.text) for it in given if it.kind == "term"}
    marked = {
        " ".join(it.text[start:end].split()): label
        for it in given
        if it.kind == "sentence"
        for start, end, label in it.spans
        if label not in known
    }
    new = {term: label for term, label in marked.items() if any(map(str.isalnum, term)) and term_key(term) not in asked}
    return new | {it.text: it.type for it in given if it.type is not None}


class Questions:
    def __init__(self, text: ReviewText) -> None:
        self._text, self._excerpts = text, text.occurrences.excerpts

    def next(
        self, answers: Mapping[Subject, Saved], model: Model | None, kinds: Collection[Kind]
    ) -> tuple[Kind, str] | None:
        """Of the kinds that have a question, the one that is furthest behind its share."""
        counts = Counter(saved.answer.kind for saved in answers.values())
        scored = [it.answer for it in answers.values() if it.answer.kind == "scoring" and not it.answer.skipped]
        if scoring_is_futile(len(scored), sum(len(it.spans) for it in scored)):
            kinds = set(kinds) - {"scoring"}
        for kind in sorted((kind for kind in MIX if kind in kinds), key=lambda kind: counts[kind] / MIX[kind]):
            for text in self._queue(kind, answers, model):
                return kind, text
        return None

    def _queue(self, kind: Kind, answers: Mapping[Subject, Saved], model: Model | None) -> Iterator[str]:
        if kind == "term":
            asked = {term_key(text) for is_term, text in answers if is_term}
            terms = (term for term, _ in self._terms(model) if term_key(term) not in asked)
            return (term for term in terms if self._matches(term, model))
        numbers = self._text.scoring if kind == "scoring" else model.sentences if model else ()
        return (self._text.texts[it] for it in numbers if (False, self._text.texts[it]) not in answers)

    def _terms(self, model: Model | None) -> Sequence[tuple[str, str]]:
        return model.terms if model else self._frequent_terms

    @cached_property
    def _frequent_terms(self) -> list[tuple[str, str]]:
        """Until there is a model: a wrong label on one of these would do the most harm."""
        counts = Counter((" ".join(self._excerpts.text(it).split()), it.label) for it in self._text.corpus.entities)
        return [it for it, count in counts.most_common(_FREQUENT_TERMS) if count > 2 and any(map(str.isalpha, it[0]))]

    def _labels(self, model: Model | None) -> Sequence[Span]:
        return model.labels if model else self._text.corpus.entities

    def _matches(self, term: str, model: Model | None) -> list[Span]:
        return [span for span in self._text.occurrences.of(term) if stands_alone(span, self._labels(model))]

    def examples(self, term: str, model: Model | None) -> list[Span]:
        """A few of the places that an answer would change, from all over the text."""
        matches = self._matches(term, model)
        count = min(len(matches), _EXAMPLES)
        return [matches[index * len(matches) // count] for index in range(count)]

    def term(self, term: str, model: Model | None, answered: str | None) -> dict[str, Any]:
        """`answered` is the type that the user gave earlier."""
        matches, types = self._matches(term, model), self._text.whole.types
        places = {(span.start, span.end) for span in matches}
        labelled = Counter(span.label for span in self._labels(model) if (span.start, span.end) in places)
        likely = [dict(self._terms(model)).get(term), answered, *dict(labelled.most_common()), types[0]]
        examples = [self._excerpts.describe(span, _EXAMPLE_REACH) for span in self.examples(term, model)]
        return {
            "type": next(label for label in likely if label not in (None, NOT_AN_ENTITY)),
            "matches": len(matches),
            "labelled": labelled.total(),
            "examples": [{part: example[part] for part in ("before", "text", "after")} for example in examples],
        }

    def guessed(self, number: int, model: Model | None, types: Types) -> Record:
        """A sentence with the current guesses. An answer about a term shows at once, before any retraining."""
        guesses = model.guesses if model else self._text.corpus.entities
        corrected = self._text.occurrences.corrected(guesses, types, within=self._text.sentence(number))
        return self._text.record(number, without_outside(corrected))


def in_words(record: Record) -> dict[str, Any]:
    """A record for the page, without offsets: its words, the text after each, and spans that count words."""
    starts, ends = ({word[side]: number + side for number, word in enumerate(record.words)} for side in (0, 1))
    return {
        "words": [record.text[start:end] for start, end in record.words],
        "gaps": [record.text[end:start] for (_, end), (start, _) in pairwise([*record.words, (len(record.text), 0)])],
        "spans": [(starts[span.start], ends[span.end], span.label) for span in record.spans],
    }
