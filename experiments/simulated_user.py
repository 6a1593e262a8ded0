"""A user of `weaktag review` who answers from the gold labels, as an algorithm for review.yaml."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Literal

from weaktag.algorithms.auto import Auto
from weaktag.algorithms.catalogue import setting
from weaktag.algorithms.task import Outcome, Runner, Task
from weaktag.commands.options import ReviewOptions
from weaktag.datasets.spans import NOT_AN_ENTITY, Span, Spans
from weaktag.errors import WeaktagError
from weaktag.review.folder import ReviewFolder
from weaktag.review.learning import Learner
from weaktag.review.session import Reply, Session
from weaktag.review.type_list import TypeList
from weaktag.sources.preparation import Data

_AGREEING = 0.8
"""The share of a term's examples that must agree, or else the answer is "it depends"."""
_EXAMPLES = 5


@dataclass(frozen=True, kw_only=True)
class SimulatedUser(Auto):
    """The tagger is that of the review's last round. She marks only outermost entities, of the weak labels' types."""

    asked: Literal["default", "random"] = "default"
    """The review's own questions, or random sentences."""
    reads: int = setting(50, least=0)
    """She reads as many words as this many average sentences have. Scoring sentences and terms' examples count."""
    round_after: int = setting(10, least=1)
    """Answers between two rounds."""

    simulates_user: ClassVar[bool] = True

    def train(self, task: Task, runner: Runner) -> Outcome:
        if task.gold is None:
            raise WeaktagError("A simulated user needs a benchmark that has gold training labels.")
        gold = Spans(span for span in task.gold if span.label in task.corpus.types).flat()
        settings = {it.name: value for it in fields(Auto) if (value := asdict(self)[it.name]) is not None}
        with TemporaryDirectory() as folder:
            options = ReviewOptions.of("simulation", output=folder, settings=settings, seed=task.seed)
            session = Session(options, ReviewFolder(Path(folder)), TypeList({}, []), None)
            session.read(Data(options=options, train=task.corpus, dev=None, test=None))
            words, questions = 0, self._questions(session)
            while words < self.reads * task.corpus.sentences.lengths.mean() and (question := next(questions, None)):
                words += _answer(session, question, gold)
        answers, learner = session.log.answers, session.learner
        assert isinstance(learner, Learner)
        voters = learner.voters(session.lessons(answers), runner)
        counts = {kind: len(answers.given(kind)) for kind in ("sentence", "scoring", "term")}
        return Outcome(members=voters.members(), outside_bias=voters.bias, metrics={"words": words, **counts})

    def _questions(self, session: Session) -> Iterator[dict[str, Any] | None]:
        if self.asked == "random":
            yield from (session.question("sentence", session.text.texts[number]) for number in session.text.others)
        while self.asked == "default":
            if session.model is None or session.unlearnt >= self.round_after:
                session.retrain()
            yield session.next_question()


def _answer(session: Session, question: dict[str, Any], gold: Spans) -> int:
    """Gives the number of words that she has read."""
    kind, text = question["kind"], question["text"]
    if kind != "term":
        spans = session.text.record(session.text.numbers[text], gold).spans
        session.answer(Reply(kind, text, tuple((span.start, span.end, span.label) for span in spans)))
        return len(question["words"])
    matches = session.text.terms.matches(text, session.log.answers.terms)
    seen = matches[:: max(1, len(matches) // _EXAMPLES)][:_EXAMPLES]
    [(label, count)] = Counter(_type(match, gold) for match in seen).most_common(1)
    session.answer(Reply(kind, text, type=label if count >= _AGREEING * len(seen) else None))
    return sum(len(it["words"]) + len(f"{it['before']} {it['after']}".split()) for it in question["examples"])


def _type(match: Span, gold: Spans) -> str | None:
    if not (touched := gold.overlapping(*match.edges)):
        return NOT_AN_ENTITY
    return touched[0].label if touched[0].edges == match.edges else None
