"""A review, apart from HTTP and from any thread of its own: questions, answers, rounds and Finish.

Any thread may ask and answer. One thread at a time may call `read`, `retrain`, `finish` or `score`, and one
`write_files`.
"""

import logging
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from weaktag.commands.options import ReviewOptions
from weaktag.datasets.corpus import Corpus
from weaktag.datasets.overwriting import check_apart
from weaktag.datasets.spans import NOT_AN_ENTITY
from weaktag.errors import WeaktagError
from weaktag.models.digests import digest_of
from weaktag.options import TrainingOptions
from weaktag.outputs import output_folder
from weaktag.platform.run_folder import Run, read_run
from weaktag.review.answers import Answer, AnswerLog, Answers, Kind, Subject, TypeChange
from weaktag.review.derived import Derived
from weaktag.review.folder import ANSWERS, FILES, ROUNDS, RUN, ReviewFolder, locked
from weaktag.review.opening import read_opening
from weaktag.review.outcome import describe_progress, describe_run
from weaktag.review.progress import Curve, wants_scoring
from weaktag.review.questions import Lessons, Model, Questions, Report, in_words, unreported
from weaktag.review.suggestions import AHEAD, Suggestions
from weaktag.review.terms import Types
from weaktag.review.text import ReviewText
from weaktag.review.type_list import TypeList
from weaktag.sources.dictionaries.spelling import type_key
from weaktag.sources.guidelines import read_guidelines
from weaktag.sources.preparation import Data, prepare

if TYPE_CHECKING:
    from weaktag.review.learning import Learner
    from weaktag.review.process import LearnerProcess

log = logging.getLogger(__name__)

MOST_TRIED_CHARACTERS = 5000
_FIRST_ENTITIES = 3
"""Without weak labels, the first round waits until the answers have this many. It then finds more like them."""


class AnsweredElsewhereError(WeaktagError):
    """The question has an answer that its asker has not seen."""

    def __init__(self, line: int | None) -> None:
        super().__init__("This was answered differently in another tab. Answer again to replace that answer.")
        self.line = line


@dataclass(frozen=True)
class Reply:
    """What the user says to a question, with the fields of an `Answer`."""

    kind: Kind
    text: str
    spans: tuple[tuple[int, int, str], ...] = ()
    type: str | None = None
    skipped: bool = False
    replaces: int | None = None
    """The question's `line`: that of the answer which the user saw, if there was one."""


@contextmanager
def open_session(options: ReviewOptions) -> Iterator["Session"]:
    """Start a review in its folder, or go on with the one that is there. Of a long text only the opening is read."""
    path = output_folder(options.output, "review")
    check_apart(options.files, *(path / name for name in FILES))
    described = read_guidelines(options.guidelines) if options.guidelines else {}
    mapped = {type_key(old): new for old, new in options.mapped.items()}
    guidelines = {mapped.get(type_key(name), name): guideline for name, guideline in described.items()}
    guidelines.pop(NOT_AN_ENTITY, None)
    suggestions = Suggestions(options) if options.llm else None
    opening = read_opening(options)
    data = None if opening else _prepared(options)
    with locked(path):
        folder = ReviewFolder(path)
        session = Session(options, folder, TypeList(guidelines, folder.types), suggestions)
        if opening is None or not session.start_on(*opening):
            session.read(data)
        yield session


def _prepared(options: ReviewOptions) -> Data:
    data = prepare(options, options.seed, needs_labels=False, whole_text=True)
    if not (data.train.entities or options.guidelines):
        raise WeaktagError(
            f"{options.name} has no labelled entity, so the review does not know the types. Describe them with "
            "--guidelines, or give a list of terms with --dictionary."
        )
    return data


class Session:
    """It takes answers once `start_on` or `read` has given it a text, and trains only after `read`."""

    questions: Questions

    def __init__(
        self, options: ReviewOptions, folder: ReviewFolder, types: TypeList, suggestions: Suggestions | None
    ) -> None:
        self.options, self.folder, self.types, self._suggestions = options, folder, types, suggestions
        self.recipe: TrainingOptions = options
        self.log = AnswerLog(folder.path / ANSWERS)
        self.data: Data | None = None
        self.model: Model | None = None
        self.run = read_run(folder.path / RUN)
        self.notices: list[str] = []
        self.measuring = False
        """Whether the user has asked for an F1, so that scoring sentences come first until they give one."""
        self._lock = threading.RLock()
        self._opening: ReviewText | None = None
        self._learnt: Mapping[Subject, Answer] = {}
        self._rounds = 0
        self._written_terms: Types | None = None
        self._progress: tuple[object, dict[str, Any]] = None, {}
        self._test_f1: float | None = None

    @property
    def text(self) -> ReviewText:
        return self.questions.text

    def start_on(self, opening: Corpus, types: Sequence[str]) -> bool:
        """Ask about the opening until the whole is read. It declines if earlier answers may be about another text."""
        self._opening = ReviewText(opening, self.options.case, self.recipe.seed)
        if self.log.answers.current and self.folder.opening != opening.sentences.digest:
            return False
        self.questions, self.folder.opening = Questions(self._opening, self.types.examples), opening.sentences.digest
        self.types.update(self.log.answers, _by_frequency(types, opening))
        self.folder.describe()
        return True

    def read(self, data: Data | None = None) -> None:
        """Read and label the whole text, unless `data` has it."""
        data = data or _prepared(self.options)
        text = ReviewText(data.train, self.options.case, self.recipe.seed, partly_seen=bool(self.options.llm))
        digests = {"text": data.train.sentences.digest, "labels": data.train.digest}
        notices = [*self._changes(text, digests), *text.notices]
        for notice in notices:
            log.warning(notice)
        identity = digest_of([digests, _described(self.recipe), text.corpus.sentences])
        with self._lock:
            self._curve, self.notices = Curve(self.folder.path / ROUNDS, identity), notices
            self.types.update(self.log.answers, _by_frequency([*self.types.given, *data.train.types], data.train))
            self.folder.input = digests
            self.folder.opening = self._opening.whole.sentences.digest if self._opening else None
            self.folder.describe()
            self.questions, self.data = Questions(text, self.types.examples), data

    def _changes(self, text: ReviewText, digests: Mapping[str, str]) -> list[str]:
        before = self.folder.input
        if not self.log.answers.current or before == digests:
            return []
        if before.get("text") == digests["text"]:
            return ["The labels have changed since your last answers. All answers are kept; the plot starts again."]
        sentences = self.log.answers.given("sentence", "scoring")
        lost = [answer for answer in sentences if text.placed(answer) is None]
        if 2 * sum(not any(it.text in other for other in text.texts) for it in lost) > len(sentences):
            raise WeaktagError(
                f"The input has changed: {len(lost)} of the {len(sentences)} sentences that were answered in "
                f"{self.folder.path} are not in {self.options.name}. Nothing was changed. Give the earlier input, "
                "or a new folder with -o."
            )
        missing = f" The text no longer has {len(lost)} of the answered sentences, so only Finish uses them."
        changed = "The input has changed since your last answers. All answers are kept."
        return [changed + missing * bool(lost)] if before else []

    def next_question(self) -> dict[str, Any] | None:
        coming = self.questions.coming(self.log.answers, self.model, self.measuring)
        first = next(coming, None)
        if first and (suggestions := self._first_suggestions):
            suggestions.prefetch([text for kind, text in (first, *islice(coming, AHEAD)) if kind != "term"])
        return first and self.question(*first)

    @property
    def _first_suggestions(self) -> Suggestions | None:
        return None if self.model and self.model.tuned else self._suggestions

    def question(self, kind: Kind, text: str) -> dict[str, Any]:
        """A question as the page shows it. A sentence has the marks of its answer, even of one that was undone."""
        answers, model, questions = self.log.answers, self.model, self.questions
        saved = answers.current.get(subject := (kind == "term", text))
        given = saved.answer if saved and not saved.answer.skipped else None
        asked = {"kind": kind, "text": text, "line": saved.line if saved else None, "answered": given is not None}
        if kind == "term":
            return asked | {"answer": given and given.type} | questions.term(text, model, answers.terms)
        undone, number = answers.taken_back.get(subject), questions.text.numbers.get(text)
        marked = given or (undone.answer if undone and not undone.answer.skipped else None)
        if marked is None and number is not None:
            suggested = None
            if suggestions := self._first_suggestions:
                asked["waiting"] = not suggestions.has_answered(text)
                suggested = suggestions.spans(questions.text.record(number), self.types.names)
            record = questions.guessed(number, model, answers.terms, suggested)
        else:
            record = self.derived().record(marked or Answer(kind=kind, text=text))
        record = replace(record, spans=[span for span in record.spans if span.label in self.types.names])
        context = {} if number is None else questions.text.context(number)
        return asked | {"suggested": marked is None} | in_words(record) | context

    def search(self, wanted: str) -> list[dict[str, Any]]:
        """Terms that the user can answer about, with her answers."""
        answers = self.log.answers
        given = {it.text: {"answer": it.type} for it in answers.given("term")}
        return [it | given.get(it["text"], {}) for it in self.questions.search(wanted, self.model, answers.terms)]

    def answer(self, reply: Reply) -> int:
        """Gives the answer's line once it is on the disk. The same reply twice is one answer."""
        with self._lock:
            saved = self.log.answers.current.get((reply.kind == "term", reply.text))
            answer = self._checked(reply, saved.answer if saved else None)
            if saved and saved.answer == answer:
                return saved.line
            if saved and saved.line != reply.replaces:
                raise AnsweredElsewhereError(saved.line)
            return self._added(answer)

    def _checked(self, reply: Reply, earlier: Answer | None) -> Answer:
        answers, kind, text = self.log.answers, reply.kind, reply.text
        if kind == "term":
            known = any(map(str.isalnum, text)) and bool(self.text.terms.occurrences(text))
        else:
            known = any(it and text in it.numbers for it in (self.text, self._opening))
        if not (known or earlier or (kind == "term", text) in answers.taken_back):
            raise WeaktagError(f"The text does not have the {'term' if kind == 'term' else 'sentence'} {text[:60]!r}.")
        # A sentence never changes sides, so that what is scored is not trained on.
        kind = earlier.kind if earlier else kind
        if reply.skipped:
            return Answer(kind=kind, text=text, skipped=True)
        try:
            spans = () if kind == "term" else tuple(sorted(reply.spans, key=lambda span: (span[0], -span[1])))
            answer = Answer(kind=kind, text=text, spans=spans, type=reply.type if kind == "term" else None)
        except ValueError as error:
            raise WeaktagError(f"It does not fit the sentence: {error}.") from None
        for label in answer.labels if answer.type != NOT_AN_ENTITY else ():
            self.types.check(label)
        return answer

    def change_type(self, change: TypeChange) -> int:
        """Add, rename or remove a type. Gives the change's line."""
        with self._lock:
            self.types.check_change(change)
            return self._added(change)

    def _added(self, entry: Answer | TypeChange) -> int:
        line = self.log.add(entry)
        self.types.update(self.log.answers)
        return line

    def undo(self, line: int) -> dict[str, Any] | None:
        """Take back a line of the log. If it was an answer, give its question."""
        with self._lock:
            entry = self.log.undo(line)
            self.types.update(self.log.answers)
        return self.question(entry.kind, entry.text) if isinstance(entry, Answer) else None

    def redo(self, line: int) -> None:
        with self._lock:
            self.log.redo(line)
            self.types.update(self.log.answers)

    def history(self) -> list[dict[str, Any]]:
        """The answers that count, the latest first."""
        return [
            asdict(saved.answer)
            | ({} if saved.answer.kind == "term" else in_words(self.derived().record(saved.answer)))
            for saved in reversed(list(self.log.answers.current.values()))
        ]

    def derived(self, answers: Answers | None = None) -> Derived:
        return Derived(answers or self.log.answers, self.text, self.options.reading.splitter)

    @property
    def unlearnt(self) -> int:
        """How many answers have been given, changed or taken back since the model was trained."""
        now, then = _teaching(self.log.answers), self._learnt
        return sum(now.get(subject) != then.get(subject) for subject in now.keys() | then.keys())

    @property
    def can_train(self) -> bool:
        answers = self.log.answers
        has_terms = any(label != NOT_AN_ENTITY for label in answers.terms.values())
        marked = sum(len(it.spans) for it in answers.given("sentence"))
        return self.data is not None and bool(self.text.corpus.entities or has_terms or marked >= _FIRST_ENTITIES)

    @cached_property
    def learner(self) -> "Learner | LearnerProcess":
        """It trains in this process, unless `Background` has put a `LearnerProcess` here."""
        from weaktag.review.learning import Learner

        return Learner(self.text.corpus, self.options.case, self.recipe, self.options.reading.splitter)

    def lessons(self, answers: Answers) -> Lessons:
        text = self.text
        asked = {
            text.numbers[it]: saved.answer.kind
            for (is_term, it), saved in answers.current.items()
            if not is_term and it in text.numbers
        }
        clean = dict(filter(None, map(text.placed, answers.given("sentence"))))
        scoring = {*text.scoring, *(number for number, kind in asked.items() if kind == "scoring")}
        pool = text.pool([*scoring, *clean], len(clean))
        return Lessons(
            types=answers.terms, clean=clean, seen=text.seen, pool=pool, scoring=scoring, barred={*scoring, *asked}
        )

    def retrain(self, report: Report = unreported) -> Model:
        """Train on the answers so far, and choose the questions afresh."""
        answers = self.log.answers
        model = self.learner.learn(lessons := self.lessons(answers), report)
        self._curve.add(len(answers.given("sentence")), self.text.within(lessons.scoring, model.predicted))
        self.model, self._learnt, self._rounds = model, _teaching(answers), self._rounds + 1
        return model

    def tag(self, text: str) -> dict[str, Any]:
        """Any text, as the latest round's model tags it."""
        if self.model is None:
            raise WeaktagError("There is no tagger yet. Your text is tagged here as soon as there is one.")
        if len(text) > MOST_TRIED_CHARACTERS:
            raise WeaktagError(f"Try up to {MOST_TRIED_CHARACTERS:,} characters here. `weaktag tag` takes any length.")
        return in_words(self.learner.tag(text.encode(errors="replace").decode()))

    def state(self) -> dict[str, Any]:
        """All that the page shows beside the question."""
        answers, run = self.log.answers, self.run
        counts = Counter(it.kind for it in answers.given("sentence", "scoring", "term"))
        learnt = {*self.text.corpus.types, *(label for it in _teaching(answers).values() for label in it.labels)}
        return {
            "types": self.types.as_json(learnt),
            "answers": {kind: counts[kind] for kind in ("sentence", "scoring", "term")},
            "last_line": max(answers.lines, default=None),
            "rounds": self._rounds,
            "unlearnt": self.unlearnt,
            "can_train": self.can_train,
            "can_measure": self._can_measure(answers),
            "measuring": self.measuring,
            "notices": self.notices,
            "progress": self._cached_progress(answers),
            "finished": run and describe_run(run, self._digest(answers) if self.data else None, self._test_f1),
        }

    def _can_measure(self, answers: Answers) -> bool:
        left = any((False, self.text.texts[number]) not in answers.current for number in self.text.scoring)
        return left and self.model is not None and wants_scoring(0, answers.given("scoring"), measuring=True)

    def _cached_progress(self, answers: Answers) -> dict[str, Any] | None:
        if self.data is None:
            return None
        if self._progress[0] != (state := (answers, self._rounds)):
            self._progress = state, describe_progress(self.derived(answers), self._curve, self.types.described)
        return self._progress[1]

    def write_files(self) -> None:
        """Bring the files that are made from the answers up to date."""
        with self._lock:
            derived, data, self.folder.types = self.derived(), self.data, self.types.slots
            self.folder.describe()
        derived.write_sentences(self.folder)
        if data and derived.answers.terms != self._written_terms:
            derived.write_terms(self.folder, data)
            self._written_terms = derived.answers.terms

    def finish(self, report: Report = unreported) -> Run:
        """Train the full tagger with the answers so far. The review can go on afterwards."""
        if self.data is None or not self.can_train:
            raise WeaktagError(f"There is too little to learn from. Mark at least {_FIRST_ENTITIES} entities first.")
        answers = self.log.answers
        counts = {kind: len(answers.given(kind)) for kind in ("sentence", "term", "scoring")}
        review = {"digest": self._digest(answers), "answers": counts}
        with self.folder.linked_run() as folder:
            run = self.learner.finish(self.derived(answers).data(self.data), folder, {"review": review}, report)
        self.run, self._test_f1 = run, None
        return run

    @property
    def needs_score(self) -> bool:
        """Whether there is a finished tagger that has not been scored on this command's test set."""
        if self.run is None or self.data is None or self.data.test is None or self._test_f1 is not None:
            return False
        return self.run.result["data"]["digests"].get("test") != self.data.test.digest

    def score(self, report: Report = unreported) -> None:
        assert self.run is not None and self.data is not None and self.data.test is not None
        self._test_f1 = self.learner.score(self.run.folder, replace(self.data.test), report)
        log.info("The finished tagger's F1 on the test set is %.1f.", 100 * self._test_f1)

    def _digest(self, answers: Answers) -> str:
        return digest_of([self.folder.input, _described(self.recipe), answers.lines])


def _described(recipe: TrainingOptions) -> list[Any]:
    """As the digests in a review's folder have it."""
    return ["Recipe", None, {"algorithm": None, "settings": recipe.settings, "seed": recipe.seed}]


def _by_frequency(types: Sequence[str], corpus: Corpus) -> list[str]:
    counts = Counter(span.label for span in corpus.entities)
    return sorted(dict.fromkeys(types), key=lambda label: -counts[label])


def _teaching(answers: Answers) -> dict[Subject, Answer]:
    return {answer.subject: answer for answer in answers.given("sentence", "term")}
