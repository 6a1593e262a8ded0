"""What is made from the answers: the folder's files, and the data that Finish trains on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.files import write_records
from weaktag.datasets.spans import Span
from weaktag.datasets.words import Splitter
from weaktag.review.answers import Answer, Answers
from weaktag.review.folder import CLEAN, DICTIONARY, SCORING, ReviewFolder
from weaktag.review.terms import dictionary_rows
from weaktag.review.text import ReviewText
from weaktag.sources.dictionaries.dictionary import Dictionary, write_dictionary
from weaktag.sources.preparation import Data


@dataclass(frozen=True)
class Derived:
    answers: Answers
    text: ReviewText
    splitter: Splitter

    def record(self, answer: Answer) -> Record:
        """An answered sentence, in the text's own words if the text still has it."""
        if placed := self.text.placed(answer):
            return self.text.record(*placed)
        return self.splitter.segment(answer.text, [Span(*span) for span in answer.spans])

    @property
    def scored(self) -> list[tuple[int, list[Span]]]:
        """The scoring sentences that the text has: each one's number and entities."""
        return sorted(filter(None, map(self.text.placed, self._scoring)), key=lambda placed: placed[0])

    def write_sentences(self, folder: ReviewFolder) -> None:
        """An empty file is left out."""
        for name, given in ((CLEAN, self.answers.given("sentence")), (SCORING, self._scoring)):
            folder.write(name, partial(write_records, self._records(given)) if given else None)

    def write_terms(self, folder: ReviewFolder, data: Data) -> None:
        rows = list(dictionary_rows(self._dictionary(data)))
        folder.write(DICTIONARY, partial(write_dictionary, rows) if rows else None)

    def data(self, given: Data) -> Data:
        """The whole text with corrected labels, the clean sentences, and as the dev set those for scoring."""
        text, scored, dictionary = self.text, self.scored, self._dictionary(given)
        clean = Corpus.of(self._records(self.answers.given("sentence")), complete=True)
        dev = Corpus.of((text.record(*placed) for placed in scored), complete=True)
        weak = Corpus.of((text.record(number, text.corpus.entities) for number, _ in scored), complete=False)
        return replace(
            given,
            train=text.training_text(self.answers.terms),
            clean=clean.for_scoring() if clean.entities else None,
            dev=dev if dev.entities else None,
            alone={**given.alone, "dev": weak.entities},
            terms=dictionary if dictionary.terms else given.terms,
        )

    @property
    def _scoring(self) -> list[Answer]:
        """The scoring answers, except those whose text is also trained on."""
        return [it for it in self.answers.given("scoring") if not self.answers.clash("scoring", it.text)]

    def _records(self, answers: Sequence[Answer]) -> list[Record]:
        """In the order of the text, as a round has them."""
        return [self.record(it) for it in sorted(answers, key=lambda it: self.text.numbers.get(it.text, -1))]

    def _dictionary(self, data: Data) -> Dictionary:
        return self.text.terms.corrected_dictionary(data.terms or Dictionary({}), self.answers.terms)
