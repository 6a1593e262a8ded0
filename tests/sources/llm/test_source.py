"""Which sentences are asked about, and what becomes of the answers."""

import json
import re
from itertools import product

import numpy as np
import pytest

import weaktag
from weaktag.errors import WeaktagError
from weaktag.options import DataOptions
from weaktag.sources.catalogue import SourceSet
from weaktag.sources.llm import choosing, source
from weaktag.sources.preparation import prepare

CITIES = ["Oslo", "Paris", "Berlin", "Madrid", "Vienna", "Rome"]
TEXTS = [f"We ate {food} in {city} ." for food, city in product(["bread", "rice", "soup", "pasta", "beans"], CITIES)]


def marked(record):
    text = record["text"]
    for span in reversed(record["spans"]):
        text = f"{text[: span['start']]}[{span['text']} {span['label']}]{text[span['end'] :]}"
    return text


@pytest.fixture
def prepared(chat_server):
    def run(texts=TEXTS, doubt=None, guidelines=("LOC", "FOOD"), **options):
        chat_server.requests = []
        given = DataOptions.of(texts, llm="toy", llm_url=chat_server.url, guidelines=guidelines, **options)
        return prepare(given, 0, SourceSet(given, doubt=doubt))

    return run


@pytest.mark.parametrize(
    ("expected", "mentions"),
    [
        ("😀 [Oslo LOC], Osloer and [Oslo LOC]", "Oslo LOC"),
        ("[Turkey FOOD] is rare in [Turkey LOC].", "Turkey FOOD,Turkey LOC"),
        ("[New York LOC] is not [York LOC].", "York LOC,New York LOC"),
        ("[New  York LOC] has no price.", "new york loc"),
        ("[北京烤鸭 FOOD]在[北京 LOC]很贵，[北京 LOC]人不吃。", "北京烤鸭 FOOD,北京 LOC,北京 LOC"),
    ],
)
def test_strings_land_on_each_of_their_places(ask, chat_server, replay, expected, mentions):
    chat_server.answer = lambda request: replay.completion([it.rsplit(" ", 1) for it in mentions.split(",")])
    assert marked(ask([re.sub(r"\[| (LOC|FOOD)\]", "", expected)])[0]) == expected


def test_a_long_record_is_asked_about_by_sentence_and_its_offsets_hold(ask, chat_server):
    sentences = [text.replace(" .", ".") for text in TEXTS[:12]]
    [record] = ask(["  ".join(sentences)])
    assert sorted(chat_server.texts) == sorted(sentences)
    assert [span["text"] for span in record["spans"]] == [word for text in TEXTS[:12] for word in text.split()[2:5:2]]


def test_made_up_strings_unknown_types_and_copied_examples_are_dropped_and_counted(ask, chat_server, replay, caplog):
    wrong = [("Atlantis", "LOC"), ("sushi", "FOOD"), ("rice", "FOOD")]
    chat_server.answer = lambda request: replay.completion([*wrong, ("Ann", "PER"), ("Oslo", "LOC")])
    first, second = ask(["Ann paid the price in Oslo.", "Nobody came."])
    assert marked(first) == "Ann paid the price in [Oslo LOC]."
    assert second["unknown"] == [[0, 12]]
    assert "dropped 9 strings: 6 not in the text, 2 copied from the examples, 1 of an unknown type" in caplog.text


def test_the_cost_is_said_before_and_after(command, flags, chat_server, replay, tmp_path):
    (tmp_path / "text.txt").write_text("\n".join(TEXTS))
    chat_server.answer = lambda request: replay.completion([], usage={"prompt_tokens": 150, "completion_tokens": 7})
    said = command("label", "text.txt", *flags, "--llm-sentences", 10).err
    before = re.search(r"Asking toy at \S+: 10 requests, with about 1,\d\d0 tokens in and \d\d0 out", said)
    assert before.start() < said.index("10 of 10 sentences. It took 10 requests, with 1,500 tokens in and 70 out")
    ended = command("label", "text.txt", *flags)
    assert re.search(r": 20 requests, .*; 10 answers came from the cache", ended.err, re.DOTALL)


def test_label_asks_about_a_large_input_only_if_given_a_number(ask, chat_server, monkeypatch):
    monkeypatch.setattr(source, "MOST_UNANNOUNCED", 20)
    with pytest.raises(WeaktagError, match="Give --llm-sentences 30 to ask about all"):
        ask(TEXTS)
    assert sum("unknown" not in record for record in ask(TEXTS, llm_sentences=25)) == len(chat_server.requests) == 25


def test_varied_sentences_come_first(prepared, chat_server):
    prepared([*TEXTS, *[TEXTS[0]] * 20], llm_sentences=6)
    assert {word for text in chat_server.texts for word in text.split()} == set(" ".join(TEXTS).split())


def test_doubted_sentences_come_next_and_no_later_command_chooses_others(prepared, chat_server, monkeypatch):
    monkeypatch.setattr(choosing, "VARIED", 4)
    texts = [f"Ship {number} left Oslo ." for number in range(100, 160)]

    def doubting(*words):
        return lambda labelled, text: np.isin(text.words.to_pylist(), words).astype(float)

    prepared(texts, doubting(), llm_sentences=4)
    rest = [text for text in texts if text not in chat_server.texts]
    prepared(texts, doubting(*(text.split()[1] for text in rest[:3])), llm_sentences=7)
    assert sorted(chat_server.texts) == rest[:3]
    again = prepared(texts, doubting(rest[9].split()[1]), llm_sentences=7, dictionary={"LOC": ["Oslo"]})
    assert (chat_server.texts, again.labelled_by[1]["llm"]["cached"]) == ([], 7)


def test_alone_only_the_answered_sentences_are_trained_on(prepared, chat_server, replay):
    usual = chat_server.answer
    chat_server.answer = lambda request: replay.completion("No") if "Oslo" in request["text"] else usual(request)
    train = prepared([" ".join(TEXTS)], llm_sentences=12).train
    answered = {text for text in chat_server.texts if "Oslo" not in text}
    assert {" ".join(train.sentences[number]) for number in range(len(train.sentences))} == answered
    assert set(train.sentences.words.filter(train.known_outside).to_pylist()) == {"We", "ate", "in", "."}
    assert len(train.entities) == 2 * len(answered) < 24


def test_beside_a_dictionary_only_the_answered_sentences_have_known_outside_words(prepared, chat_server):
    train = prepared(llm_sentences=5, dictionary={"LOC": ["Oslo"]}).train
    known = np.add.reduceat(train.known_outside, train.sentences.bounds[:-1]) > 0
    assert {text for text, has in zip(TEXTS, known, strict=True) if has} == set(chat_server.texts)
    # The model was not asked for verbs, so its silence does not show that there are none.
    assert not prepared(llm_sentences=5, dictionary={"VERB": ["ate"]}).train.outside


def test_clean_sentences_are_examples_and_the_others_score_each_type(prepared, chat_server):
    def annotated(text):
        spans = [(text.index(word), word, label) for word, label in ((text.split()[2], "Meal"), ("Bergen", "LOC"))]
        return {"text": text, "spans": [[start, start + len(word), label] for start, word, label in spans]}

    clean = [annotated(f"Ann had {food} in Bergen .") for food in ("bread", "rice", "soup", "pasta")]
    test = [annotated("Bo had salmon in Bergen .")]
    data = prepared(TEXTS[:3], clean=clean, test=test, map="FOOD=Meal")
    _, *turns, _ = chat_server.requests[0]["messages"]
    examples = [turn["content"] for turn in turns[::2]]
    assert json.loads(turns[1]["content"])["entities"][1] == {"text": "Bergen", "label": "LOC"}
    assert sorted(examples + chat_server.texts) == sorted([*TEXTS[:3], *(record["text"] for record in clean)])
    scores = data.labelled_by[0]["llm"]["clean"]
    assert [(scores[label]["recall"], scores[label]["support"]) for label in ("FOOD", "LOC")] == [(1, 2), (0, 2)]
    with pytest.raises(WeaktagError, match="have none of the guidelines' types"):
        prepared(clean=clean, guidelines=["City"])


def test_one_text_is_asked_about_once_for_a_suggestion(chat_server):
    model = SourceSet(DataOptions.of("-", llm="toy", llm_url=chat_server.url, guidelines=["LOC"])).language_model
    assert [[span.edges for span in model.suggest("To Oslo")] for _ in range(2)] == [[(3, 7)]] * 2
    assert len(chat_server.requests) == 1


def test_one_command_trains_from_descriptions_and_stores_no_key(
    command, flags, chat_server, tiny_encoder, tmp_path, monkeypatch
):
    monkeypatch.setattr(choosing, "VARIED", 10)
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-a-secret-for-the-test")
    (tmp_path / "text.txt").write_text("\n".join(TEXTS))
    settings = ["--encoder", tiny_encoder, "--set", "layers=0", "--set", "steps=40", "--set", "voters=1"]
    arguments = ["train", "text.txt", *flags, "--llm-sentences", 16, *settings, "-o", "run"]
    ended = command(*arguments)
    assert (ended.code, len(set(chat_server.texts))) == (0, 16)
    assert "up to 16 requests" in ended.err
    assert "to choose the sentences that it doubts" in ended.err
    assert marked(weaktag.load("run").tag([TEXTS[7]])[0]) == "We ate [rice FOOD] in [Paris LOC] ."
    assert "answered 16 of 16 sentences" in (tmp_path / "run" / "report.html").read_text()
    assert "already finished" in command(*arguments).err
    assert len(chat_server.requests) == 16
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and key.encode() in file.read_bytes()]
    assert key not in ended.out + ended.err


def test_a_sweep_file_lists_the_numbers_of_sentences(chat_server, tmp_path):
    from weaktag.platform.sweeps.reading import read_spec
    from weaktag.platform.sweeps.spec import read_data

    (tmp_path / "text.txt").write_text("\n".join(TEXTS))
    (tmp_path / "types.yaml").write_text("LOC: A city")
    (tmp_path / "dev.jsonl").write_text('{"text": "Oslo", "spans": [[0, 4, "LOC"]]}')
    (tmp_path / "sweep.yaml").write_text(
        "mode: table\nalgorithms: auto\ndata: {input: text.txt, dev: dev.jsonl, guidelines: types.yaml, "
        f"llm: toy, llm_url: '{chat_server.url}', llm_sentences: [4, 8]}}"
    )
    assert [len(data.train) for data in read_data(read_spec(tmp_path / "sweep.yaml")).values()] == [4, 8]
    assert len(chat_server.requests) == 8
