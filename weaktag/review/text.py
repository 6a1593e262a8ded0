"""The sentences that a review asks about, where a term occurs in them, and what an answer about a term changes."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import NOT_AN_ENTITY, Span, Spans
from weaktag.datasets.words import segment
from weaktag.evaluation.excerpts import Excerpts
from weaktag.evaluation.votes import word_keys
from weaktag.models.features import Sample, examples_of_each_type
from weaktag.review.answers import Answer
from weaktag.sources.dictionaries.dictionary import Dictionary
from weaktag.sources.dictionaries.matching import Matcher
from weaktag.sources.dictionaries.spelling import fold, spelling

MOST_WORDS, POOL_WORDS = 150_000, 30_000
MOST_SCORING, _SCORING_SHARE = 200, 0.2
_LONGEST_SCORING = 1000
_CONTEXT_CHARACTERS = 300

Types = Mapping[str, str]
"""The answered terms, each with its type or O."""


class ReviewText:
    """Sentences are numbered within the sample, and spans count its words."""

    def __init__(self, whole: Corpus, case: str, seed: int) -> None:
        self.whole, self._excerpts, self._seed = whole, Excerpts(whole), seed
        texts = [self._text(number) for number in range(len(whole.sentences))]
        # By a hash of each sentence, so that a small change of the input is a small change of the draw.
        order = np.argsort(
            [hashlib.sha256(f"{seed} {text}".encode()).hexdigest()[:16] for text in texts], kind="stable"
        )
        self._in_whole = self._sample(order)
        sampled = len(self._in_whole) < len(texts)
        self.corpus = Sample(whole, self._in_whole).corpus if sampled else whole
        self.occurrences = Occurrences(self.corpus, case)
        self.texts = [texts[number] for number in self._in_whole]
        self.numbers = {text: number for number, text in reversed(list(enumerate(self.texts)))}
        """Of copies of a sentence, the first is asked about."""
        drawn = dict.fromkeys(self.numbers[texts[it]] for it in order[: 10 * MOST_SCORING] if texts[it] in self.numbers)
        short = [number for number in drawn if self.corpus.sentences.lengths[number] <= _LONGEST_SCORING]
        self.scoring = short[: min(MOST_SCORING, int(_SCORING_SHARE * len(self.numbers)))]
        """The random sentences that are set aside for scoring, in the order of asking."""
        # Where most documents are one sentence, the input is probably a running text with a sentence on each line.
        self._documents = whole.documents * (np.median(np.bincount(whole.documents)) > 1)

    def _sample(self, order: np.ndarray) -> np.ndarray:
        drawn = order[: max(1, np.searchsorted(np.cumsum(self.whole.sentences.lengths[order]), MOST_WORDS, "right"))]
        return np.union1d(drawn, examples_of_each_type(self.whole))

    def pool(self, labels: Sequence[Span], draw: int) -> np.ndarray:
        """The sentences that a round tags and chooses from: a fresh draw, those for scoring, and one of each type."""
        examples = {label: span.start for span in labels for label in span.labels}
        needed = [*self.scoring, *map(self.occurrences.excerpts.sentence_of, examples.values())]
        lengths = self.corpus.sentences.lengths
        order = np.random.default_rng([self._seed, draw]).permutation(len(lengths))
        drawn = order[: 1 + np.searchsorted(np.cumsum(lengths[order]), POOL_WORDS)]
        return np.union1d(drawn, needed).astype(np.int64)

    @property
    def notices(self) -> list[str]:
        if self.corpus is self.whole:
            return []
        return [
            f"The questions come from a random sample: {self.corpus.sentences.word_count:,} of the "
            f"{self.whole.sentences.word_count:,} words. Finish trains on the whole text."
        ]

    def sentence(self, number: int) -> Span:
        return self.occurrences.excerpts.sentence(number)

    def in_scoring_sentences(self, spans: Sequence[Span]) -> list[Span]:
        spans = Spans(spans)
        return [span for number in self.scoring for span in spans.overlapping(*self.sentence(number).edges)]

    def record(self, number: int, spans: Sequence[Span] = ()) -> Record:
        """A sentence as a record of its own, with those of the sorted `spans` that are in it."""
        own, there = self.sentence(number), int(self._in_whole[number])
        shift = self._excerpts.sentence(there).start - own.start
        moved = [it.moved(it.start + shift, it.end + shift) for it in Spans(spans).overlapping(own.start, own.end)]
        return self._excerpts.record(there, moved)

    def placed(self, answer: Answer) -> tuple[int, list[Span]] | None:
        """An answered sentence's number and entities. None if the text no longer has it with the same words."""
        if (number := self.numbers.get(answer.text)) is None:
            return None
        words = self.record(number).words
        first = self.sentence(number).start
        starts = {start: word for word, (start, _) in enumerate(words, first)}
        ends = {end: word + 1 for word, (_, end) in enumerate(words, first)}
        if any(start not in starts or end not in ends for start, end, _ in answer.spans):
            return None
        return number, [Span(starts[start], ends[end], label) for start, end, label in answer.spans]

    def context(self, number: int) -> dict[str, Any]:
        """The sentences before and after it in its document, cut short if they are long."""
        there, most, documents = int(self._in_whole[number]), _CONTEXT_CHARACTERS, self._documents
        before, after = (
            self._text(it) if 0 <= it < len(documents) and documents[it] == documents[there] else ""
            for it in (there - 1, there + 1)
        )
        return {
            "before": "…" * (len(before) > most) + before[-most:],
            "after": after[:most] + "…" * (len(after) > most),
        }

    def _text(self, number: int) -> str:
        return self._excerpts.text(self._excerpts.sentence(number))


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
