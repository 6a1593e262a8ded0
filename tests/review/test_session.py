import json
import threading

import pytest

from weaktag.datasets.files import read_corpus
from weaktag.datasets.spans import Spans
from weaktag.errors import WeaktagError
from weaktag.example import FOLDER
from weaktag.options import DataOptions
from weaktag.review import text as review_text
from weaktag.review.answers import TypeChange
from weaktag.review.questions import DoubtfulTerm, Model
from weaktag.review.session import AnsweredElsewhereError, Reply, open_session
from weaktag.sources.dictionaries.dictionary import read_dictionary
from weaktag.sources.preparation import prepare

TEXT = "The bank is shut.\nThe Bank of Ghana is in Accra.\nAccra has a bank in 🌍 New York.\nWe saw York.\n"
TERMS = "term\ttype\tid\nbank\tORG\t\nBank of Ghana\tORG\t\nAccra\tORG\tQ1\nYork\tLOC\t\n=1+1\tLOC\t\n"
ABSTRACTS = (FOLDER / "abstracts.txt").read_text()
GUIDELINES = {"LOC": "A place", "FOOD": {"description": "What one eats", "examples": ["rice"]}}


def strings(corpus, spans=None):
    spans = corpus.entities if spans is None else spans
    return [(" ".join(corpus.sentences.words[it.start : it.end].to_pylist()), it.label) for it in spans]


def keys(session):
    return {it["name"]: it["number"] for it in session.state()["types"]}


def labels_from_the_dictionary(session, tmp_path):
    session.write_files()
    return prepare(DataOptions.of(tmp_path / "abstracts.txt", dictionary=tmp_path / "review/dictionary.tsv")).train


def test_it_asks_about_sentences_and_about_a_term_only_if_that_changes_many_labels(review, accept):
    session = review()
    terms = [DoubtfulTerm("maize", "CROP", 30), DoubtfulTerm("wheat", "CROP", 3)]
    session.model = Model(pool=(), predicted=Spans(), tuned=False, sentences=[], terms=terms)
    asked = [accept(session) for _ in range(16)]
    kinds = [question["kind"] for question in asked]
    assert kinds == [*["sentence"] * 5, "term", *["sentence"] * 10]
    assert len({question["text"] for question in asked}) == 16


def test_an_answer_about_a_term_corrects_every_occurrence_and_the_dictionary_gives_the_same_labels(review, tmp_path):
    session = review(TEXT + "Bank on it.\n", TERMS)
    assert session.question("term", "bank")["spellings"] == [("bank", 2), ("Bank", 1)]
    assert session.question("term", "New York")["examples"][0]["spans"] == [(1, 2, "LOC")]
    for term, label in (("bank", "O"), ("Accra", "LOC"), ("New York", "LOC"), ("York", None)):
        session.answer(Reply("term", term, type=label))
    corrected = session.derived().data(session.data).train
    expected = [("Bank of Ghana", "ORG"), ("Accra", "LOC"), ("Accra", "LOC"), ("New York", "LOC"), ("York", "LOC")]
    assert strings(corrected) == expected
    assert strings(corrected, corrected.outside) == [("bank", "O"), ("bank", "O"), ("Bank", "O")]
    assert session.question("sentence", "Accra has a bank in 🌍 New York.")["spans"] == [(0, 1, "LOC"), (6, 8, "LOC")]

    assert labels_from_the_dictionary(session, tmp_path).digest == corrected.digest
    dictionary = read_dictionary(written := tmp_path / "review/dictionary.tsv")
    assert (dictionary.terms["bank"], dictionary.ids, dictionary.terms["=1+1"]) == (("O",), {"Accra": "Q1"}, ("LOC",))
    assert "\n'=1+1" in written.read_text()


def test_an_answer_leaves_a_spelling_with_a_type_or_an_answer_of_its_own(review, tmp_path):
    session = review(
        "A turkey flew to Turkey.\nWe like reading in Reading.\n", "Turkey\tPLACE\nturkey\tANIMAL\nreading\tPLACE\n"
    )
    assert session.question("term", "turkey")["spellings"] == [("turkey", 1)]
    for term, label in (("turkey", "ANIMAL"), ("Reading", "PLACE"), ("reading", "O")):
        session.answer(Reply("term", term, type=label))
    expected = [("turkey", "ANIMAL"), ("Turkey", "PLACE"), ("Reading", "PLACE")]
    assert (
        strings(session.derived().data(session.data).train)
        == strings(labels_from_the_dictionary(session, tmp_path))
        == expected
    )


def test_an_answer_overrules_the_soft_labels_of_several_sources(review):
    session = review(TEXT, TERMS, pattern=["ORG=Accra", "LOC=New York|Accra"])
    session.answer(Reply("term", "Accra", type="LOC"))
    corrected = session.derived().data(session.data).train
    assert ("Accra", "ORG") in strings(corrected, session.text.corpus.soft)
    accra = [(span.label, span.score) for span in corrected.soft if strings(corrected, [span])[0][0] == "Accra"]
    assert accra == [("LOC", 1.0)] * 2


def test_a_mark_in_a_sentence_changes_no_other_label(review, tmp_path):
    session = review(TEXT, TERMS)
    session.change_type(TypeChange(new_type="BUILDING"))
    session.answer(Reply("sentence", "The bank is shut.", ((4, 8, "BUILDING"),)))
    data = session.derived().data(session.data)
    assert strings(data.clean) == [("bank", "BUILDING")]
    assert data.train.digest == labels_from_the_dictionary(session, tmp_path).digest == session.data.train.digest


def test_a_type_keeps_its_key_through_other_types_coming_and_going_and_a_new_start(review):
    session = review(TEXT, TERMS)
    for name in ("PESTICID", "OOPS", "DISEASE"):
        session.change_type(TypeChange(new_type=name))
    session.answer(Reply("sentence", "We saw York.", ((0, 2, "OOPS"), (7, 11, "PESTICID"))))
    removal = session.change_type(TypeChange(old_type="OOPS"))
    session.change_type(TypeChange(old_type="PESTICID", new_type="PESTICIDE"))
    assert keys(session) == {"ORG": 1, "LOC": 2, "PESTICIDE": 3, "DISEASE": 5}
    assert session.history()[0]["spans"] == [(2, 3, "PESTICIDE")]
    session.undo(removal)
    assert (keys(session)["OOPS"], len(session.history()[0]["spans"])) == (4, 2)
    session.write_files()
    assert keys(review(TEXT, "a\tWORD\nis\tWORD\nThe\tWORD\nin\tWORD\n" + "York\tLOC\nbank\tORG\n")) == keys(
        session
    ) | {"WORD": 6}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (None, "loc", "already a type LOC"),
        (None, "A|B", "cannot be"),
        (None, "o", "cannot be"),
        ("LOC", "CITY", "--map"),
    ],
)
def test_a_type_that_cannot_be_is_refused(review, old, new, message):
    with pytest.raises(WeaktagError, match=message):
        review(TEXT, TERMS).change_type(TypeChange(old_type=old, new_type=new))


def test_an_undone_answer_is_asked_again_with_its_marks_even_after_a_new_start(review):
    session = review(TEXT, TERMS)
    session.undo(session.answer(Reply("sentence", "We saw York.", ((0, 6, "ORG"), (3, 6, "LOC")))))
    question = review(TEXT, TERMS).next_question()
    assert (question["text"], question["spans"]) == ("We saw York.", [(0, 2, "ORG"), (1, 2, "LOC")])


def test_context_stays_within_a_document_unless_each_line_is_a_sentence(review):
    assert review(TEXT, TERMS).text.context(1)["before"] == "The bank is shut."
    documents = review("We saw York. It rained.\nWe left. It was late.\n", TERMS)
    assert documents.text.context(1) == {"before": "We saw York.", "after": ""}


def test_each_kind_of_sentence_has_its_own_file(review, accept, tmp_path):
    session = review()
    asked = [accept(session, kind=kind)["text"] for kind in ("sentence", "scoring")]
    session.answer(Reply("sentence", asked[1], replaces=session.log.lines))
    session.write_files()
    files = (read_corpus(tmp_path / f"review/{it}.jsonl", complete=True) for it in ("clean", "scoring"))
    assert [record.text for corpus in files for record in corpus.records()] == asked
    session.undo(2)
    session.write_files()
    assert not (tmp_path / "review/clean.jsonl").exists()


def test_a_scoring_sentence_is_not_trained_on_when_a_new_term_joins_it_to_another(review, tmp_path):
    half, whole = "At The Disco played in York.", "We heard Panic! At The Disco played in York."
    review(TEXT + whole, TERMS).answer(Reply("scoring", half, ((23, 27, "LOC"),)))
    session = review(TEXT + whole, TERMS + "Panic! At The Disco\tORG\t\n")
    assert whole in session.text.texts
    assert whole not in [text for _, text in session.questions.coming(session.log.answers, None)]
    session.answer(Reply("sentence", whole))
    session.write_files()
    assert not (tmp_path / "review/scoring.jsonl").exists()


def test_an_edited_file_is_kept_beside_the_new_one(review, accept, tmp_path):
    session = review()
    for _ in range(2):
        accept(session)
        session.write_files()
    (tmp_path / "review/clean.jsonl").write_text("my work")
    review().write_files()
    assert [path.read_text() for path in (tmp_path / "review").glob("*-edited-*")] == ["my work"]
    assert len((tmp_path / "review/clean.jsonl").read_text().splitlines()) == 2


def test_a_repeated_reply_is_one_answer_and_another_tabs_is_not_replaced_unseen(review):
    session = review()
    first = session.answer(Reply("term", "maize", type="CROP"))
    assert session.answer(Reply("term", "maize", type="CROP")) == first
    with pytest.raises(AnsweredElsewhereError):
        session.answer(Reply("term", "maize", type="O"))
    session.answer(Reply("term", "maize", type="O", replaces=first))
    assert [each["type"] for each in session.history()] == ["O"]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply("sentence", "We saw York.", ((0, 6, "LOC"), (3, 11, "LOC"))), "overlap"),
        (Reply("sentence", "We saw York.", ((7, 15, "LOC"),)), "outside the sentence"),
        (Reply("sentence", "We saw York.", ((7, 11, "LOK"),)), "Did you mean LOC"),
        (Reply("sentence", "We saw York.", ((7, 11, "O"),)), "Unknown type"),
        (Reply("sentence", "We saw Oslo."), "does not have the sentence"),
        (Reply("term", "Oslo", type="LOC"), "does not have the term"),
        (Reply("term", "York", type="CITY"), "Unknown type"),
    ],
)
def test_a_reply_that_does_not_fit_is_refused(review, reply, message):
    session = review(TEXT, TERMS)
    with pytest.raises(WeaktagError, match=message):
        session.answer(reply)
    assert not session.history()


def test_it_goes_on_where_it_was_and_notices_a_changed_input(review, accept, tmp_path):
    session = review()
    first, *_ = (accept(session)["text"] for _ in range(3))
    coming = session.next_question()
    session = review()
    assert (session.next_question(), session.notices) == (coming, [])
    assert "labels have changed" in review(terms=(FOLDER / "terms.tsv").read_text() + "plots\tCROP\n").notices[0]

    session = review(ABSTRACTS.replace(first, "Nothing grew."))
    assert "no longer has 1 of the answered" in session.notices[0]
    session.write_files()
    assert first in [json.loads(it)["text"] for it in (tmp_path / "review/clean.jsonl").read_text().splitlines()]
    with pytest.raises(WeaktagError, match="The input has changed: 3 of the 3"):
        review(TEXT, TERMS)
    assert len(review().history()) == 3


def test_a_folder_is_for_one_process_and_for_nothing_else(review, tmp_path, monkeypatch):
    sources = review().options
    monkeypatch.setenv("WEAKTAG_HOME", str(tmp_path / "another home"))
    for folder, message in ((tmp_path / "review", "Another weaktag review"), (tmp_path, "is not a weaktag review")):
        with pytest.raises(WeaktagError, match=message), open_session(sources.model_copy(update={"output": folder})):
            pass


def test_a_long_text_is_asked_about_before_it_is_read_and_then_on_a_stated_sample(review, accept, monkeypatch):
    whole = review().text
    for name, words in {"text.MOST_WORDS": 500, "text.OPENING_WORDS": 99, "opening.OPENING_WORDS": 99}.items():
        monkeypatch.setattr(f"weaktag.review.{name}", words)
    monkeypatch.setattr("weaktag.review.opening._SHORT_TEXT_WORDS", 200)
    session = review(terms=(FOLDER / "terms.tsv").read_text() + "York\tLOC\n", map="LOC=PLACE")
    assert (session.data, set(keys(session))) == (None, {*whole.corpus.types, "PLACE"})
    assert accept(session, 3)["spans"]
    session = review()
    assert session.data is None
    session.read()
    assert all(map(session.text.placed, session.log.answers.given("sentence")))
    assert f"of the {whole.corpus.sentences.word_count:,} words" in session.notices[-1]
    assert 20 < len(session.text.texts) < len(whole.texts) * 0.6
    for number, text in enumerate(session.text.texts):
        assert session.text.context(number) == whole.context(whole.numbers[text])
        own = session.text.record(number, session.text.corpus.entities)
        assert own == whole.record(whole.numbers[text], whole.corpus.entities)
    with pytest.raises(WeaktagError, match="The input has changed"):
        review("".join(f"Day {day} was dry.\n" for day in range(200)) + "We grow maize.")


def test_each_rounds_pool_is_another_draw(review, monkeypatch):
    monkeypatch.setattr(review_text, "POOL_WORDS", 100)
    text = review().text
    first, second = (set(text.pool(text.scoring, draw)) for draw in (0, 1))
    assert first != second
    assert set(text.scoring) <= first & second
    assert len(first) < len(text.scoring) + 20


def test_guidelines_alone_give_the_types_and_training_waits_for_some_entities(review):
    text = "".join(f"We saw York on day {day}.\n" for day in [*range(40), "one with rice", "two with rice"])
    session = review(text, dictionary=None, guidelines=GUIDELINES)
    assert [(it["name"], it["description"]) for it in session.state()["types"]] == [
        ("LOC", "A place"),
        ("FOOD", "What one eats"),
    ]
    assert "rice" in session.next_question()["text"]
    for _ in range(3):
        assert not session.can_train
        session.answer(Reply("sentence", session.next_question()["text"], ((7, 11, "LOC"),)))
    assert session.can_train
    assert "too little" in session.state()["progress"]["shortage"]


def test_a_language_models_answers_are_the_first_suggestions_and_a_slow_one_holds_nothing_up(
    review, chat_server, monkeypatch
):
    monkeypatch.setattr("weaktag.review.suggestions._PATIENCE_SECONDS", 0)
    text, answer, go = (
        "".join(f"We ate rice in Oslo on day {day}.\n" for day in range(30)),
        chat_server.answer,
        threading.Event(),
    )
    chat_server.answer = lambda request: go.wait(60) and answer(request)
    session = review(
        text,
        dictionary=None,
        guidelines=GUIDELINES,
        llm="small",
        llm_url=chat_server.url,
        llm_sentences=5,
        map="LOC=CITY",
    )
    question = session.next_question()
    assert (question["waiting"], question["spans"]) == (True, [])
    go.set()
    monkeypatch.setattr("weaktag.review.suggestions._PATIENCE_SECONDS", 60)
    assert session.next_question()["spans"] == [(2, 3, "FOOD"), (4, 5, "CITY")]
    session.read()
    assert (len(session.text.texts), len(session.derived().data(session.data).train.sentences)) == (30, 5)


def test_the_advice_is_a_goal_that_stays_until_it_is_reached_or_the_text_runs_out(review, accept):
    session, advised = review("".join(f"We saw York on day {day}.\n" for day in range(75)), TERMS), []
    for _ in range(60):
        accept(session, kind="sentence")
        advised.append(session.state()["progress"]["advice"].split(" sentences")[0])
    assert advised == [*["Give the tagger 50"] * 49, *["Give the tagger 60"] * 10, "Train the tagger under Finish."]
