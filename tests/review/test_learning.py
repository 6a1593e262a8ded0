import os
import signal

import pytest

import weaktag
from weaktag.errors import WeaktagError
from weaktag.options import TrainingOptions
from weaktag.review.answers import TypeChange
from weaktag.review.process import Cancelled, LearnerProcess
from weaktag.review.session import Reply


@pytest.fixture
def session(review, tiny_encoder):
    session = review()
    settings = {"encoder": tiny_encoder, "voters": 1, "steps": 10, "batch_size": 8, "learning_rate": 0.005}
    session.recipe = TrainingOptions.of(settings=settings | {"effort": "quick", "precision": "float32"})
    return session


@pytest.mark.parametrize(("sentences", "use"), [(2, "none"), (15, "mixed")])
def test_finish_trains_the_tagger_that_the_last_round_plotted(session, accept, sentences, use):
    session.retrain()
    accept(session, sentences, "sentence")
    accept(session, 20, "scoring")  # Enough to train on, which they never are.
    session.retrain()
    result, text = session.finish().result, session.text.corpus.sentences
    plotted, finished = (
        [(span.edges, span.label) for span in tagger.entities(text, cache=True)]
        for tagger in (session.learner.tagger, weaktag.load(session.folder.path))
    )
    assert plotted == finished != []
    assert (result["details"]["dev_use"], result["trained_on_dev"]) == (use, False)
    assert all(fit["reused"] for fit in result["fits"] if fit["role"] == "voter")


def test_the_training_process_can_be_cancelled_and_its_death_is_explained(session, accept):
    def cancel(changes):
        raise Cancelled

    def kill(changes):
        os.kill(learner._process.pid, signal.SIGKILL)

    recipe = session.recipe.model_copy(update={"seed": 1})  # So that the store has none of its fits.
    session.learner = learner = LearnerProcess(session.text.corpus, "smart", recipe, session.options.reading.splitter)
    try:
        with pytest.raises(Cancelled):
            session.retrain(cancel)
        session.retrain()
        assert session.tag("We grow maize.")["words"] == ["We", "grow", "maize", "."]
        accept(session, 15, "sentence")
        with pytest.raises(WeaktagError, match="ended unexpectedly"):
            session.retrain(kill)
        with pytest.raises(WeaktagError, match="Training has stopped"):
            session.tag("We grow maize.")
    finally:
        learner.close()


def test_a_finished_tagger_is_scored_on_a_test_set_that_comes_later_and_progress_only_grows(
    review, session, accept, tmp_path
):
    shares = []
    accept(session, 16, "sentence")
    accept(session, 20, "scoring")
    session.write_files()
    f1 = session.finish(lambda changes: shares.append(changes.get("share"))).result["scores"]["dev"]["strict"]["f1"]
    shares = [share for share in shares if share is not None]
    assert shares == sorted(shares) != []
    test = (tmp_path / "review/scoring.jsonl").rename(tmp_path / "test.jsonl")
    session = review(test=test, settings=session.recipe.settings)
    assert session.needs_score
    session.score()
    finished = session.state()["finished"]
    assert (finished["f1"]["test"], finished["current"], session.needs_score) == (
        pytest.approx(f1, abs=0.03),
        True,
        False,
    )


@pytest.mark.parametrize("weak", [True, False])
def test_an_entity_inside_another_and_a_new_type_are_learnt_with_or_without_weak_labels(review, tiny_encoder, weak):
    towns = ["Oslo", "Paris", "Lima", "Rome", "Accra", "Berlin"]
    text = "".join(f"The Bank of {town} opened on day {day}.\n" for day in range(10) for town in towns)
    settings = {
        "encoder": tiny_encoder,
        "voters": 1,
        "steps": 30,
        "learning_rate": 0.01,
        "dev_use": "tuned",
    }
    sources = {} if weak else {"dictionary": None, "guidelines": ["LOC"]}
    session = review(text, "Oslo\tLOC\nLima\tLOC\n", settings=settings, **sources)
    session.change_type(TypeChange(new_type="ORG"))
    for _ in range(40):
        text = session.next_question()["text"]
        end = text.index(" opened")
        session.answer(Reply("sentence", text, ((4, end, "ORG"), (12, end, "LOC"))))
    session.retrain()
    chosen = session.text.texts[session.model.sentences[0]]
    assert session.question("sentence", chosen)["spans"] == [(1, 4, "ORG"), (3, 4, "LOC")]
    [record] = weaktag.load(session.finish().folder).tag("The Bank of Rome opened on day 12.")
    assert [span["text"] for span in record["spans"]] == ["Bank of Rome", "Rome"]
