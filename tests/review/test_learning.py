import os
import signal

import pytest

import weaktag
from weaktag.errors import WeaktagError
from weaktag.options import TrainingOptions
from weaktag.review.background import Cancelled, LearnerProcess
from weaktag.review.session import Reply


@pytest.fixture
def session(review, tiny_encoder):
    session = review()
    settings = {"encoder": tiny_encoder, "voters": 1, "steps": 10, "batch_size": 8, "learning_rate": 0.005}
    session.recipe = TrainingOptions.of(settings=settings | {"effort": "quick", "precision": "float32"})
    return session


def accept_sentences(session, count):
    for _ in range(count):
        question = session.next_question(["sentence"])
        session.answer(Reply("sentence", question["text"], tuple(question["spans"])))


@pytest.mark.parametrize(("sentences", "use"), [(2, "none"), (15, "tuned")])
def test_finish_trains_the_tagger_that_the_last_round_plotted(session, sentences, use):
    session.retrain()
    accept_sentences(session, sentences)
    for _ in range(20):  # Enough to train on, which they never are.
        question = session.next_question(["scoring"])
        session.answer(Reply("scoring", question["text"], tuple(question["spans"])))
    session.retrain()
    result, text = session.finish().result, session.text.corpus.sentences
    plotted, finished = (
        [(span.edges, span.label) for span in tagger.entities(text, cache=True)]
        for tagger in (session.learner.tagger, weaktag.load(session.folder.path))
    )
    assert plotted == finished != []
    assert (result["details"]["dev_use"], result["trained_on_dev"]) == (use, False)
    assert all(fit["reused"] for fit in result["fits"] if fit["role"] == "voter")


def test_an_answer_about_a_term_takes_a_few_steps_and_a_new_type_starts_again(session):
    def round_after(reply):
        activities = set()
        line = session.answer(reply).line
        session.retrain(lambda changes: activities.add(changes.get("activity")))
        return line, activities - {None, "features"}

    session.retrain()
    line, activities = round_after(Reply("term", "maize", type="O"))
    assert activities == {"correction"}
    session.undo(line)
    assert round_after(Reply("term", "maize", type="CEREAL", new_types=("CEREAL",)))[1] == {"voter"}
    assert "CEREAL" in session.learner.tagger.types


def test_the_training_process_can_be_cancelled_and_its_death_is_explained(session):
    def cancel(changes):
        raise Cancelled

    def kill(changes):
        os.kill(learner._process.pid, signal.SIGKILL)

    session.learner = learner = LearnerProcess(session.text, session.recipe, session.data.options.reading.splitter)
    try:
        with pytest.raises(Cancelled):
            session.retrain(cancel)
        session.retrain()
        assert session.tag("We grow maize.")["words"] == ["We", "grow", "maize", "."]
        accept_sentences(session, 15)
        with pytest.raises(WeaktagError, match="ended unexpectedly"):
            session.retrain(kill)
        with pytest.raises(WeaktagError, match="after the next round"):
            session.tag("We grow maize.")
    finally:
        learner.close()
