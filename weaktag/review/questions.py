"""Which question comes next, and what the page is told about it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from weaktag.datasets.corpus import Record
from weaktag.datasets.spans import NOT_AN_ENTITY, Span, Spans
from weaktag.review.answers import Answers, Kind
from weaktag.review.progress import wants_scoring
from weaktag.review.terms import Types, labels_of, term_key, without_outside
from weaktag.review.text import ReviewText

_SENTENCES_FOR_A_TERM = 5
_MANY_LABELS, _MANY_LABELS_SHARE = 10, 0.02
"""A term is asked about only if its answer is expected to change that many labels, and that share of all."""
_EXAMPLES, _EXAMPLE_REACH = 5, 8
_LISTED_TERMS = _SOUGHT_EXAMPLES = 50
_USUAL_WORDS = range(5, 61)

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
    seen: np.ndarray | None
    """The sentences whose labels are trained on, unless that is all of them."""
    pool: np.ndarray
    """The sentences to tag and to choose from."""
    scoring: Collection[int]
    barred: Collection[int]
    """The sentences that are not to be chosen."""


class DoubtfulTerm(NamedTuple):
    text: str
    type: str
    changes: float
    """The labels that an answer is expected to add or to correct."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """What the questions and the plot need of a round's tagger."""

    pool: Collection[int]
    predicted: Spans
    """Its entities in the sentences of the pool."""
    tuned: bool
    """Whether it has learnt from the user's sentences."""
    sentences: Sequence[int]
    """To ask about, the most useful first."""
    terms: Sequence[DoubtfulTerm]
    """Terms to ask about, the most useful first."""


class Questions:
    def __init__(self, text: ReviewText, examples: Sequence[str]) -> None:
        """`examples` are those of the guidelines."""
        self.text, self._terms, self._examples = text, text.terms, examples[:_SOUGHT_EXAMPLES]

    def coming(self, answers: Answers, model: Model | None, measuring: bool = False) -> Iterator[tuple[Kind, str]]:
        """The questions that are due, the next one first. Sentences teach most, so they are the rule.

        `measuring` says that the user wants an F1 now.
        """
        for saved in sorted(answers.taken_back.values(), key=lambda saved: saved.line):
            yield saved.answer.kind, saved.answer.text
        counts = Counter(saved.answer.kind for saved in answers.current.values())
        terms = self._worth_asking(answers, model)
        if (counts["term"] + 1) * _SENTENCES_FOR_A_TERM <= counts["sentence"]:
            yield from islice(terms, 1)
        if wants_scoring(len(answers.given("sentence")), answers.given("scoring"), measuring):
            yield from islice(self._unanswered("scoring", self.text.scoring, answers), 1)
        yield from self._unanswered("sentence", chain(model.sentences if model else (), self._unchosen), answers)
        yield from terms

    def _unanswered(self, kind: Kind, numbers: Iterable[int], answers: Answers) -> Iterator[tuple[Kind, str]]:
        texts = (self.text.texts[number] for number in numbers)
        return ((kind, it) for it in texts if (False, it) not in answers.current and not answers.clash(kind, it))

    def _worth_asking(self, answers: Answers, model: Model | None) -> Iterator[tuple[Kind, str]]:
        asked = {term_key(text) for is_term, text in answers.current if is_term}
        many = max(_MANY_LABELS, _MANY_LABELS_SHARE * len(self.text.corpus.entities))
        for term in model.terms if model else ():
            if term.changes >= many and term_key(term.text) not in asked and self._terms.matches(term.text, {}):
                yield "term", term.text

    @cached_property
    def _unchosen(self) -> list[int]:
        """Without a model's choice: random sentences of a usual length, and first those with a label or an example."""
        text = self.text
        known = Spans(chain(text.corpus.entities, *map(self._terms.occurrences, filter(term_key, self._examples))))

        def rank(number: int) -> tuple[bool, bool]:
            start, end = text.sentence(number).edges
            return end - start not in _USUAL_WORDS, not known.overlapping(start, end)

        return sorted(text.others, key=rank)

    def guessed(self, number: int, model: Model | None, types: Types, suggested: Sequence[Span] | None) -> Record:
        """A sentence with the `suggested` spans or else the tagger's. An answer about a term shows in them at once."""
        guesses = model.predicted if model and number in model.pool else self.text.corpus.entities
        sentence = self.text.sentence(number)
        if suggested is not None:
            guesses = Spans(it.moved(sentence.start + it.start, sentence.start + it.end) for it in suggested)
        corrected = self._terms.corrected(guesses, types, within=sentence)
        return self.text.record(number, Spans(without_outside(corrected)).uncrossed())

    def term(self, term: str, model: Model | None, types: Types) -> dict[str, Any]:
        """All that an answer would change: each spelling, and an example of each way in which it is labelled now."""
        terms, labels = self._terms, self.text.corpus.entities
        matches = terms.matches(term, types)

        def labelling(match: Span) -> tuple[object, ...]:
            inside = labels.overlapping(*match.edges)
            return terms.written(match), *((terms.written(it), it.labels) for it in inside)

        unlike = {labelling(match): match for match in reversed(matches)}.values()
        spread = matches[:: max(1, len(matches) // _EXAMPLES)]
        shown = list(dict.fromkeys([*unlike, *spread]))[: max(_EXAMPLES, len(unlike))]
        labelled = Counter(label for match in matches for label in labels_of(match, labels)[:1])
        doubted = (it.type for it in (model.terms if model else ()) if it.text == term)
        likely = (types.get(term), *doubted, *dict(labelled.most_common()))
        return {
            "type": next((label for label in likely if label not in (None, NOT_AN_ENTITY)), None),
            "spellings": Counter(map(terms.written, matches)).most_common(),
            "labelled": labelled.total(),
            "examples": [self._example(match) for match in Spans(shown)],
        }

    def _example(self, match: Span) -> dict[str, Any]:
        """The match with its labels, as `in_words` gives a sentence, and the words around it."""
        excerpts, labels = self._terms.excerpts, self.text.corpus.entities
        around = excerpts.describe(match, _EXAMPLE_REACH)
        number = excerpts.sentence_of(match.start)
        sentence, first = in_words(excerpts.record(number)), self.text.sentence(number).start
        start, end = match.start - first, match.end - first
        inside = Spans(labels.overlapping(*match.edges)).uncrossed()
        return {
            "before": around["before"],
            "words": sentence["words"][start:end],
            "gaps": sentence["gaps"][start:end],
            "spans": [(it.start - match.start, it.end - match.start, " or ".join(it.labels)) for it in inside],
            "after": around["after"],
        }

    def search(self, wanted: str, model: Model | None, types: Types) -> list[dict[str, Any]]:
        """The wanted string in each of its spellings, and the doubtful and the labelled terms that contain it."""
        terms, key = self._terms, term_key(wanted)
        places = Spans({*terms.occurrences(wanted), *terms.occurrences(wanted.lower())} if key else ())
        spelt = dict(Counter(map(terms.written, places)).most_common())
        doubtful = {it.text: None for it in (model.terms if model else ())}
        known = chain(doubtful if key else islice(doubtful, _LISTED_TERMS // 2), dict(terms.labelled.most_common()))
        found = dict.fromkeys(chain(spelt, (term for term in known if key in term_key(term))))
        labels = self.text.corpus.entities
        listed = (
            {
                "text": term,
                "matches": len(matches),
                "labels": sorted({label for match in matches for label in labels_of(match, labels)}),
                "doubtful": term in doubtful,
            }
            for term in found
            if (matches := terms.matches(term, types))
        )
        return list(islice(listed, _LISTED_TERMS))


def in_words(record: Record) -> dict[str, Any]:
    """A record for the page: its words, the text before each and after the last, and spans that count words."""
    starts, ends = ({word[side]: number + side for number, word in enumerate(record.words)} for side in (0, 1))
    edges = [(0, 0), *record.words, (len(record.text), 0)]
    return {
        "words": [record.text[start:end] for start, end in record.words],
        "gaps": [record.text[end:start] for (_, end), (start, _) in pairwise(edges)],
        "spans": [(starts[span.start], ends[span.end], span.label) for span in record.spans],
    }
