import json

import pytest

from weaktag.datasets.files import read_corpus
from weaktag.errors import WeaktagError
from weaktag.example import FOLDER
from weaktag.options import DataOptions
from weaktag.review import text as review_text
from weaktag.review.session import AnsweredElsewhereError, Reply, open_session
from weaktag.sources.dictionaries.dictionary import read_dictionary
from weaktag.sources.preparation import prepare

TEXT = "The bank is shut.\nThe Bank of Ghana is in Accra.\nAccra has a bank in 🌍 New York.\nWe saw York.\n"
TERMS = "term\ttype\tid\nBank\tORG\t\nbank\tORG\t\nBank of Ghana\tORG\t\nAccra\tORG\tQ1\nYork\tLOC\t\n=1+1\tLOC\t\n"
ABSTRACTS = (FOLDER / "abstracts.txt").read_text()


def strings(corpus, spans):
    return [(" ".join(corpus.sentences.words[it.start : it.end].to_pylist()), it.label) for it in spans]


def accept(session, kinds=("scoring",)):
    question = session.next_question(kinds)
    return session.answer(Reply(question["kind"], question["text"], tuple(question["spans"])))


def test_before_any_model_it_asks_about_frequent_terms_and_scoring_sentences_and_never_twice(review):
    session, asked = review(), []
    while question := session.next_question():
        asked.append((question["kind"], question["text"]))
        session.answer(Reply(question["kind"], question["text"], skipped=True))
    assert [kind for kind, _ in asked[:4]] == ["term", "scoring", "term", "scoring"]
    assert len(set(asked)) == len(asked)
    assert sum(kind == "scoring" for kind, _ in asked) == len(session.text.texts) // 5


def test_an_answer_about_a_term_corrects_every_occurrence_and_the_dictionary_gives_the_same_labels(review, tmp_path):
    session = review(TEXT, TERMS)
    for term, label in (("bank", "O"), ("Accra", "LOC"), ("New York", "LOC"), ("York", None)):
        session.answer(Reply("term", term, type=label))
    corrected = session.answered_data().train
    expected = [("Bank of Ghana", "ORG"), ("Accra", "LOC"), ("Accra", "LOC"), ("New York", "LOC"), ("York", "LOC")]
    assert strings(corrected, corrected.entities) == expected
    assert strings(corrected, corrected.outside) == [("bank", "O")] * 2
    assert session.question("sentence", "Accra has a bank in 🌍 New York.")["spans"] == [(0, 1, "LOC"), (6, 8, "LOC")]

    session.write_files()
    written = tmp_path / "review/dictionary.tsv"
    assert prepare(DataOptions.of(tmp_path / "abstracts.txt", dictionary=written)).train.digest == corrected.digest
    dictionary = read_dictionary(written)
    assert (dictionary.terms["Bank"], dictionary.ids, dictionary.terms["=1+1"]) == (("O",), {"Accra": "Q1"}, ("LOC",))
    assert "\n'=1+1" in written.read_text()


def test_an_answer_overrules_the_soft_labels_of_several_sources(review):
    session = review(TEXT, TERMS, pattern=["ORG=Accra", "LOC=New York|Accra"])
    session.answer(Reply("term", "Accra", type="LOC"))
    corrected = session.answered_data().train
    assert ("Accra", "ORG") in strings(corrected, session.text.corpus.soft)
    accra = [(span.label, span.score) for span in corrected.soft if strings(corrected, [span])[0][0] == "Accra"]
    assert accra == [("LOC", 1.0)] * 2


def test_what_a_sentence_has_of_a_new_type_is_labelled_everywhere_until_a_term_says_otherwise(review, tmp_path):
    session = review(TEXT + "It is shut.\n", TERMS)
    texts = [text for number, text in enumerate(session.text.texts) if number not in session.text.scoring]
    text = next(text for text in texts if "shut" in text)
    last = len(session.question("sentence", text)["words"]) - 1
    session.answer(Reply("sentence", text, ((last - 1, last, "DOOR"),), new_types=("DOOR",)))
    session = review(TEXT + "It is shut.\n", TERMS)
    assert session.types == ["ORG", "LOC", "DOOR"]
    train = session.answered_data().train
    assert strings(train, train.entities).count(("shut", "DOOR")) == 2
    session.write_files()
    assert read_dictionary(tmp_path / "review/dictionary.tsv").terms["shut"] == ("DOOR",)
    session.answer(Reply("term", "shut", type=None))
    assert "DOOR" not in session.answered_data().train.types


def test_no_more_scoring_sentences_are_drawn_where_they_hold_next_to_no_entity(review):
    session = review("We saw York.\n" + "".join(f"Nothing happened on day {day}.\n" for day in range(300)), TERMS)
    while session.next_question(["scoring"]):
        accept(session)
    assert (len(session.log.current), len(session.text.scoring)) == (40, 60)
    assert "no more are drawn" in session.progress()["score"]["message"]


def test_the_scoring_sentences_show_how_many_entities_the_labels_have(review):
    session = review()
    question = next(
        it
        for at in session.text.scoring
        if len((it := session.question("scoring", session.text.texts[at]))["spans"]) > 1
    )
    first, (start, end, label), *_ = question["spans"]
    other = next(it for it in session.types if it != label)
    session.answer(Reply("scoring", question["text"], (first, (start, end, other))))
    assert [session.progress()["score"][name] for name in ("labelled", "entities")] == [1, 2]


def test_context_stays_within_a_document_unless_each_line_is_a_sentence(review):
    assert review(TEXT, TERMS).text.context(1)["before"] == "The bank is shut."
    documents = review("We saw York. It rained.\nWe left. It was late.\n", TERMS)
    assert documents.text.context(1) == {"before": "We saw York.", "after": ""}


def test_each_rounds_pool_is_another_draw_with_the_scoring_sentences_and_every_type(review, monkeypatch):
    monkeypatch.setattr(review_text, "POOL_WORDS", 100)
    text = review(ABSTRACTS + "We saw York.\n", (FOLDER / "terms.tsv").read_text() + "York\tLOC\n").text
    first, second = (set(text.pool(text.corpus.entities, draw)) for draw in (0, 1))
    assert first != second
    assert {*text.scoring, text.numbers["We saw York."]} <= first & second
    assert len(first) < len(text.scoring) + 20


def test_a_scoring_sentence_never_reaches_the_clean_file(review, tmp_path):
    session = review()
    set_aside = session.text.texts[session.text.scoring[0]]
    other = next(text for number, text in enumerate(session.text.texts) if number not in session.text.scoring)
    for text in (set_aside, other):
        saved = session.answer(Reply("sentence", text, ((0, 2, "PEST"),)))
    session.write_files()
    [clean], [scored] = (
        read_corpus(tmp_path / f"review/{it}.jsonl", complete=True).records() for it in ("clean", "scoring")
    )
    assert (clean.text, scored.text) == (other, set_aside)
    assert [(span.start, span.end, span.label) for span in clean.spans] == [(0, clean.words[1][1], "PEST")]
    assert session.undo(saved.line)["spans"] == [(0, 2, "PEST")]
    session.write_files()
    assert not (tmp_path / "review/clean.jsonl").exists()


def test_an_edited_file_is_kept_beside_the_new_one(review, tmp_path):
    session = review()
    for _ in range(2):
        accept(session)
        session.write_files()
    (tmp_path / "review/scoring.jsonl").write_text("my work")
    review().write_files()
    assert [path.read_text() for path in (tmp_path / "review").glob("*-edited-*")] == ["my work"]
    assert len((tmp_path / "review/scoring.jsonl").read_text().splitlines()) == 2


def test_a_repeated_reply_is_one_answer_and_another_tabs_is_not_replaced_unseen(review):
    session = review()
    first = session.answer(Reply("term", "maize", type="CROP"))
    assert session.answer(Reply("term", "maize", type="CROP")) == first
    with pytest.raises(AnsweredElsewhereError):
        session.answer(Reply("term", "maize", type="O"))
    session.answer(Reply("term", "maize", type="O", replaces=first.line))
    assert [each["type"] for each in session.history()] == ["O"]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply("sentence", "We saw York.", ((0, 2, "LOC"), (1, 3, "LOC"))), "overlap"),
        (Reply("sentence", "We saw York.", ((2, 5, "LOC"),)), "outside the sentence"),
        (Reply("sentence", "We saw York.", ((2, 3, "LOK"),)), "Did you mean LOC"),
        (Reply("sentence", "We saw Oslo."), "does not have the sentence"),
        (Reply("term", "Oslo", type="LOC"), "does not have the term"),
        (Reply("term", "York", type="CITY"), "Unknown type"),
        (Reply("term", "York", type="loc", new_types=("loc",)), "Did you mean LOC"),
        (Reply("term", "York", type="A|B", new_types=("A|B",)), "cannot be a type"),
        (Reply("sentence", "We saw York.", ((2, 3, "O"),), new_types=("O",)), "cannot be a type"),
    ],
)
def test_a_reply_that_does_not_fit_is_refused(review, reply, message):
    session = review(TEXT, TERMS)
    with pytest.raises(WeaktagError, match=message):
        session.answer(reply)
    assert not session.log.current


def test_it_goes_on_where_it_was_and_notices_a_changed_input(review, tmp_path):
    session = review()
    first, *_ = (accept(session).answer for _ in range(3))
    coming = session.next_question()
    session = review()
    assert (session.next_question(), session.notices) == (coming, [])
    assert "weak labels have changed" in review(terms=(FOLDER / "terms.tsv").read_text() + "plots\tCROP\n").notices[0]

    session = review(ABSTRACTS.replace(first.text, "Nothing grew."))
    assert "no longer has 1 of the answered" in session.notices[0]
    session.write_files()
    assert first.text in [json.loads(it)["text"] for it in (tmp_path / "review/scoring.jsonl").read_text().splitlines()]
    with pytest.raises(WeaktagError, match="The input has changed: 3 of the 3"):
        review(TEXT, TERMS)
    assert len(review().history()) == 3


def test_a_folder_is_for_one_process_and_for_nothing_else(review, tmp_path, monkeypatch):
    sources = review().data.options
    monkeypatch.setenv("WEAKTAG_HOME", str(tmp_path / "another home"))
    for folder, message in ((tmp_path / "review", "Another weaktag review"), (tmp_path, "is not a weaktag review")):
        with pytest.raises(WeaktagError, match=message), open_session(sources.model_copy(update={"output": folder})):
            pass


def test_a_long_text_is_reviewed_on_a_stated_sample_with_its_real_neighbours(review, monkeypatch):
    whole = review().text
    monkeypatch.setattr(review_text, "MOST_WORDS", 500)
    session = review()
    assert f"of the {whole.corpus.sentences.word_count:,} words" in session.notices[0]
    assert 20 < len(session.text.texts) < len(whole.texts) / 2
    for number, text in enumerate(session.text.texts):
        assert session.text.context(number) == whole.context(whole.numbers[text])
        own = session.text.record(number, session.text.corpus.entities)
        assert own == whole.record(whole.numbers[text], whole.corpus.entities)
