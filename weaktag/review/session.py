"""A review, apart from HTTP and from any thread of its own: questions, answers, rounds and Finish.

Any thread may ask and answer. One thread at a time may call `retrain` or `finish`, and one `write_files`.
"""

import logging
import re
import threading
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weaktag.commands.options import ReviewOptions
from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.files import write_records
from weaktag.datasets.overwriting import check_apart
from weaktag.datasets.spans import NOT_AN_ENTITY, Span, Spans
from weaktag.errors import WeaktagError, unknown_name
from weaktag.evaluation.coverage import coverage_json
from weaktag.models.digests import digest_of
from weaktag.options import TrainingOptions
from weaktag.outputs import output_folder
from weaktag.platform.run_folder import Run, read_run
from weaktag.review.answers import (
    ANSWERS,
    CLEAN,
    DICTIONARY,
    FILES,
    ROUNDS,
    RUN,
    SCORING,
    Answer,
    AnswerLog,
    Kind,
    ReviewFolder,
    Saved,
    Subject,
    locked,
)
from weaktag.review.curve import Curve
from weaktag.review.questions import MIX, Lessons, Model, Questions, Report, answered_types, in_words, unreported
from weaktag.review.text import AnsweredDictionary, Occurrences, ReviewText, Types
from weaktag.sources.catalogue import SourceSet
from weaktag.sources.dictionaries.dictionary import Dictionary, write_dictionary
from weaktag.sources.dictionaries.spelling import type_key
from weaktag.sources.preparation import Data, prepare

if TYPE_CHECKING:
    from weaktag.review.background import LearnerProcess
    from weaktag.review.learning import Learner

log = logging.getLogger(__name__)

MOST_TRIED_CHARACTERS = 5000
_TYPE_NAME = re.compile(r"[^\s|]{1,40}")
Answers = Mapping[Subject, Saved]


class AnsweredElsewhereError(WeaktagError):
    """The question has an answer that its asker has not seen."""

    def __init__(self, line: int | None) -> None:
        super().__init__("This was answered differently in another tab. Answer again to replace that answer.")
        self.line = line


@dataclass(frozen=True)
class Reply:
    """What the user says to a question. A sentence's spans count the question's `words`."""

    kind: Kind
    text: str
    spans: tuple[tuple[int, int, str], ...] = ()
    type: str | None = None
    skipped: bool = False
    replaces: int | None = None
    """The question's `line`: that of the answer which the user saw, if there was one."""
    new_types: tuple[str, ...] = ()
    """Types that the user has added. Any other unknown one is a mistake."""


@contextmanager
def open_session(options: ReviewOptions) -> Iterator["Session"]:
    """Start a review in its folder, or go on with the one that is there. No model is loaded yet."""
    path = output_folder(options.output, "review")
    check_apart(options.files, *(path / name for name in FILES))
    chosen = SourceSet(options, options.reading.splitter, options.seed)
    data = prepare(options, options.seed, chosen)
    with locked(path):
        yield Session(data, chosen.dictionary or Dictionary({}), options, path)


class Session:
    def __init__(self, data: Data, dictionary: Dictionary, recipe: TrainingOptions, path: Path) -> None:
        self.data, self.recipe, self.folder = data, recipe, ReviewFolder(path)
        self.log = AnswerLog(path / ANSWERS)
        self.text = ReviewText(data.train, data.options.case, recipe.seed)
        self.questions = Questions(self.text)
        self.model: Model | None = None
        self.run = read_run(path / RUN)
        self._lock = threading.Lock()
        self._learnt: Answers = {}
        self._dictionary = AnsweredDictionary(dictionary, data.options.case)
        self._written_types: Types | None = None
        self._input = {"text": data.train.sentences.digest, "labels": data.train.digest}
        self._curve = Curve(path / ROUNDS, digest_of([self._input, _described(recipe), self.text.corpus.sentences]))
        self._score: tuple[object, dict[str, Any]] = None, {}
        self.notices = [*self._changes(), *self.text.notices]
        for notice in self.notices:
            log.warning(notice)
        self.folder.remember(self._input)

    def _changes(self) -> list[str]:
        before = self.folder.input
        if not self.log.current or before == self._input:
            return []
        if before.get("text") == self._input["text"]:
            return ["The weak labels have changed since the last answers. All answers are kept; the plot starts again."]
        sentences = [answer for kind in ("sentence", "scoring") for answer in _given(self.log.current, kind)]
        lost = sum(self.text.placed(answer) is None for answer in sentences)
        if 2 * lost > len(sentences):
            raise WeaktagError(
                f"The input has changed: {lost} of the {len(sentences)} sentences that were answered in "
                f"{self.folder.path} are not in {self.data.options.name}. Nothing was changed. Give the earlier input, "
                "or a new folder with -o."
            )
        missing = f" The text no longer has {lost} of the answered sentences, so only Finish uses them." if lost else ""
        return [f"The input has changed since the last answers. All answers are kept.{missing}"] if before else []

    @property
    def types(self) -> list[str]:
        """Those of the weak labels, and then those that only answers have. The first nine get a key."""
        answers = [saved.answer for saved in self.log.current.values()]
        used = {label for it in answers for label in (it.type, *(span[2] for span in it.spans)) if label is not None}
        return [*self._frequent_types, *sorted(used - {NOT_AN_ENTITY, *self.data.train.types})]

    @cached_property
    def _frequent_types(self) -> list[str]:
        counts = Counter(span.label for span in self.data.train.entities)
        return sorted(self.data.train.types, key=lambda label: -counts[label])

    def next_question(self, kinds: Collection[Kind] = MIX) -> dict[str, Any] | None:
        chosen = self.questions.next(self.log.current, self.model, kinds)
        return None if chosen is None else self.question(*chosen)

    def question(self, kind: Kind, text: str) -> dict[str, Any]:
        """A question as the page shows it, with the answer if it has one."""
        answers, model = self.log.current, self.model
        saved = answers.get((kind == "term", text))
        given = saved.answer if saved and not saved.answer.skipped else None
        asked = {"kind": kind, "text": text, "line": saved.line if saved else None, "answered": given is not None}
        if kind == "term":
            answered = given.type if given else None
            return asked | {"answer": answered} | self.questions.term(text, model, answered)
        number = self.text.numbers.get(text)
        if given is None and number is not None:
            record = self.questions.guessed(number, model, answered_types(answers, self.data.train.types))
        else:
            record = self._as_answered(text, saved)
        return asked | in_words(record) | ({} if number is None else self.text.context(number))

    def answer(self, reply: Reply) -> Saved:
        """Returns once the answer is on the disk. The same reply twice is one answer."""
        with self._lock:
            saved = self.log.current.get((reply.kind == "term", reply.text))
            answer = self._term_answer(reply, saved) if reply.kind == "term" else self._sentence_answer(reply, saved)
            if saved and saved.answer == answer:
                return saved
            if saved and saved.line != reply.replaces:
                raise AnsweredElsewhereError(saved.line)
            return self.log.add(answer)

    def _term_answer(self, reply: Reply, saved: Saved | None) -> Answer:
        if not saved and not (any(map(str.isalnum, reply.text)) and self.text.occurrences.of(reply.text)):
            raise WeaktagError(f"The text does not have the term {reply.text[:60]!r}.")
        if reply.type is not None and reply.type != NOT_AN_ENTITY:
            self._check_type(reply.type, reply)
        return Answer(kind="term", text=reply.text, type=None if reply.skipped else reply.type, skipped=reply.skipped)

    def _sentence_answer(self, reply: Reply, saved: Saved | None) -> Answer:
        words = self._as_answered(reply.text, saved).words
        # Not the reply's own kind: a scoring sentence never becomes one to train on.
        set_aside = self.text.numbers.get(reply.text) in self.text.scoring
        kind: Kind = saved.answer.kind if saved else "scoring" if set_aside else "sentence"
        spans, reached = [], 0
        for start, end, label in () if reply.skipped else sorted(reply.spans):
            if not reached <= start < end <= len(words):
                raise WeaktagError("The spans overlap, or lie outside the sentence.")
            self._check_type(label, reply)
            spans.append((words[start][0], words[end - 1][1], label))
            reached = end
        return Answer(kind=kind, text=reply.text, spans=tuple(spans), skipped=reply.skipped)

    def _check_type(self, label: str, reply: Reply) -> None:
        if label in (types := self.types):
            return
        others = {*types, *reply.new_types, NOT_AN_ENTITY} - {label}
        if label not in reply.new_types or type_key(label) in map(type_key, others):
            raise unknown_name("type", label, types)
        if label == NOT_AN_ENTITY or not (_TYPE_NAME.fullmatch(label) and label.isprintable()):
            raise WeaktagError(f"{label[:60]!r} cannot be a type. Use up to 40 characters, without a space or a |.")

    def _as_answered(self, text: str, saved: Saved | None) -> Record:
        """The sentence with its earlier answer, or else without spans."""
        if saved:
            return self._record(saved.answer)
        if text not in self.text.numbers:
            raise WeaktagError(f"The text does not have the sentence {text[:60]!r}.")
        return self.text.record(self.text.numbers[text])

    def _record(self, answer: Answer) -> Record:
        if placed := self.text.placed(answer):
            return self.text.record(*placed)
        return self.data.options.reading.splitter.segment(answer.text, [Span(*span) for span in answer.spans])

    def undo(self, line: int) -> dict[str, Any] | None:
        """Take back the answer on a line of the log, and give its question with what had been marked in it."""
        with self._lock:
            answer = self.log.undo(line)
        if answer.kind != "term" and answer.text not in self.text.numbers:
            return None
        question = self.question(answer.kind, answer.text)
        if answer.kind == "term" or answer.skipped or question["answered"] or not self.text.placed(answer):
            return question
        return question | in_words(self._record(answer))

    def history(self) -> list[dict[str, Any]]:
        """The answers that count, the latest first."""
        return [
            {"line": saved.line, **asdict(saved.answer)}
            | ({} if saved.answer.kind == "term" else in_words(self._record(saved.answer)))
            for saved in reversed(list(self.log.current.values()))
        ]

    @property
    def unlearnt(self) -> int:
        """How many answers have been given, changed or taken back since the model was trained."""
        now, then = _teaching(self.log.current), self._learnt
        return sum(now.get(subject) != then.get(subject) for subject in now.keys() | then.keys())

    @cached_property
    def learner(self) -> "Learner | LearnerProcess":
        """It trains in this process, unless `Background` has put a `LearnerProcess` here."""
        from weaktag.review.learning import Learner

        return Learner(self.text, self.recipe, self.data.options.reading.splitter)

    def retrain(self, report: Report = unreported) -> Model:
        """Train on the answers so far, and choose the questions afresh."""
        answers, numbers = self.log.current, self.text.numbers
        asked = [numbers[text] for is_term, text in answers if not is_term and text in numbers]
        lessons = Lessons(
            types=answered_types(answers, self.data.train.types),
            clean=dict(filter(None, map(self.text.placed, _given(answers, "sentence")))),
            barred=[*self.text.scoring, *asked],
        )
        model = self.learner.learn(lessons, report)
        self._curve.add(len(_given(answers, "sentence")) + len(_given(answers, "term")), model.predicted)
        self.model, self._learnt = model, _teaching(answers)
        return model

    def progress(self) -> dict[str, Any]:
        answers, model, run = self.log.current, self.model, self.run
        counts = Counter("skipped" if it.answer.skipped else it.answer.kind for it in answers.values())
        return {
            "answers": {name: counts[name] for name in (*MIX, "skipped")},
            "last_line": max((saved.line for saved in answers.values()), default=None),
            "has_model": model is not None,
            "unlearnt": self.unlearnt,
            "score": self._scored(answers),
            **coverage_json(model.coverage if model else None),
            "notices": [*self.notices, *(model.warnings if model else ())],
            "finished": None if run is None else self._finished(run, answers),
        }

    def _scored(self, answers: Answers) -> dict[str, Any]:
        given = _given(answers, "scoring")
        left = sum((False, self.text.texts[number]) not in answers for number in self.text.scoring)
        if self._score[0] != (state := (given, left, self._curve.rounds)):
            placed = filter(None, map(self.text.placed, given))
            scored = {self.text.sentence(number): spans for number, spans in placed if number in self.text.scoring}
            labels = Spans(self.model.labels if self.model else self.text.corpus.entities)
            labelled = sum(
                any((it.start, it.end) == (span.start, span.end) and span.label in it.labels for it in touched)
                for spans in scored.values()
                for span in spans
                for touched in [labels.overlapping(span.start, span.end)]
            )
            self._score = state, self._curve.describe(scored, len(scored) + left) | {"labelled": labelled}
        return self._score[1]

    def _finished(self, run: Run, answers: Answers) -> dict[str, Any]:
        scores = run.result["scores"]
        return {
            "current": run.result.get("review", {}).get("digest") == self._digest(answers),
            "f1": {split: scores[split]["strict"]["f1"] for split in ("dev", "test") if split in scores},
            "warnings": run.result["warnings"],
            "notices": run.result["notices"],
        }

    def _digest(self, answers: Answers) -> str:
        return digest_of([self._input, _described(self.recipe), [saved.line for saved in answers.values()]])

    def tag(self, text: str) -> dict[str, Any]:
        """Any text, as the latest round's model tags it."""
        if self.model is None:
            raise WeaktagError("There is no model yet. Try again when the first one is ready.")
        if len(text) > MOST_TRIED_CHARACTERS:
            raise WeaktagError(f"Try up to {MOST_TRIED_CHARACTERS:,} characters here. `weaktag tag` takes any length.")
        return in_words(self.learner.tag(text.encode(errors="replace").decode()))

    def write_files(self) -> None:
        """Bring `clean.jsonl`, `scoring.jsonl` and `dictionary.tsv` up to date. An empty one is left out."""
        answers = self.log.current
        for name, kind in ((CLEAN, "sentence"), (SCORING, "scoring")):
            records = self._records(_given(answers, kind))
            self.folder.write(name, partial(write_records, records) if records else None)
        if (types := answered_types(answers, self.data.train.types)) != self._written_types:
            rows = list(self._dictionary.rows(types))
            self.folder.write(DICTIONARY, partial(write_dictionary, rows) if rows else None)
            self._written_types = types

    def _records(self, answers: Sequence[Answer]) -> list[Record]:
        """In the order of the text, since cross-validation takes neighbours for one document."""
        return [self._record(it) for it in sorted(answers, key=lambda it: self.text.numbers.get(it.text, -1))]

    def answered_data(self, answers: Answers | None = None) -> Data:
        """What Finish trains on: the whole text with corrected labels, the clean sentences, and those for scoring."""
        answers, data, text = self.log.current if answers is None else answers, self.data, self.text
        everywhere = text.occurrences if text.corpus is text.whole else Occurrences(text.whole, text.occurrences.case)
        clean = Corpus.of(self._records(_given(answers, "sentence")), complete=True)
        scored = sorted(filter(None, map(text.placed, _given(answers, "scoring"))), key=lambda placed: placed[0])
        dev = Corpus.of((text.record(*placed) for placed in scored), complete=True)
        weak = Corpus.of((text.record(number, text.corpus.entities) for number, _ in scored), complete=False)
        return replace(
            data,
            train=everywhere.corrected_corpus(answered_types(answers, self.data.train.types)),
            clean=clean.for_scoring() if clean.entities else None,
            dev=dev if dev.entities else None,
            alone={**data.alone, "dev": weak.entities},
        )

    def finish(self, report: Report = unreported) -> Run:
        """Train the full tagger with the answers so far. The review can go on afterwards."""
        answers = self.log.current
        review = {"digest": self._digest(answers), "answers": {kind: len(_given(answers, kind)) for kind in MIX}}
        with self.folder.linked_run() as folder:
            run = self.learner.finish(self.answered_data(answers), folder, {"review": review}, report)
        self.run = run
        return run


def _described(recipe: TrainingOptions) -> list[Any]:
    """As the digests in a review's folder have it."""
    return ["Recipe", None, {"algorithm": None, "settings": recipe.settings, "seed": recipe.seed}]


def _given(answers: Answers, kind: str) -> list[Answer]:
    return [saved.answer for saved in answers.values() if saved.answer.kind == kind and not saved.answer.skipped]


def _teaching(answers: Answers) -> Answers:
    """Those that bear on the next round. A skip does, since another question has to take its place."""
    return {subject: saved for subject, saved in answers.items() if saved.answer.kind != "scoring"}
