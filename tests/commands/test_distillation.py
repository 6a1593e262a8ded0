import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import weaktag
from weaktag.models import distillation as students

TEXT = "We ate apple pie in Oslo last night ."
FOUND = [("apple pie", "FOOD"), ("Oslo", "LOC")]
TEST = {"text": "Rome has no ferry", "spans": [{"start": 0, "end": 4, "label": "LOC"}]}


@pytest.fixture(scope="module")
def run(toy, tiny_encoder, tmp_path_factory):
    """Frozen and with a CRF, like the default tagger."""
    dev, settings = toy.folder / "dev.conll", {"layers": 0, "decoder": "crf", "steps": 40}
    options = {"algorithm": "simple", "encoder": tiny_encoder, "settings": settings, "runner": "local"}
    return weaktag.train(dev, tmp_path_factory.mktemp("run"), test=[TEST], **options).folder


@pytest.fixture(autouse=True)
def short_lessons(monkeypatch, tmp_path):
    monkeypatch.setattr(students, "SMALL", replace(students.SMALL, words=2000, epochs=4, learning_rate=3e-3))
    monkeypatch.setattr(students, "TINY", replace(students.TINY, words=2000, epochs=6, units=32, learning_rate=1e-2))
    monkeypatch.chdir(tmp_path)


def entities(record):
    return [(span["text"], span["label"]) for span in record["spans"]]


def test_the_small_student_agrees_and_tags_without_torch(run, toy, caplog):
    folder = weaktag.export(run, "out", small=True, text=toy.folder / "train.conll")["onnx"]
    report = json.loads((folder / "student.json").read_text())
    assert report["words"]["given"] == toy.train.sentences.word_count + toy.dev.sentences.word_count
    assert (report["layers"], report["agreement"] > 0.8, "agrees poorly" in caplog.text) == (1, True, False)
    assert report["bytes"]["student"] < report["bytes"]["teacher"] / 3

    (folder / "tag.py").write_text("raise SystemExit('The code in a model folder has run.')")
    command = [sys.executable, "-X", "importtime", "-m", "weaktag", "tag", "out", "-"]
    ended = subprocess.run(command, input=TEXT, text=True, capture_output=True, check=True)
    assert entities(json.loads(ended.stdout)) == FOUND
    assert {"onnxruntime", "torch", "transformers", "pandas"} & set(ended.stderr.split()) == {"onnxruntime"}

    with pytest.raises(weaktag.WeaktagError, match="an export already"):
        weaktag.export("out", "again")
    (folder / "model.onnx").write_bytes((folder / "model.onnx").read_bytes()[:1000])
    with pytest.raises(weaktag.WeaktagError, match="is damaged"):
        weaktag.load("out")


def test_the_tiny_student_works_in_spacy_and_outlives_its_folder(run, caplog):
    import spacy

    Path("review").mkdir()
    Path("review/model").symlink_to(run / "model")
    weaktag.export("review", "out", tiny=True)
    assert "too few entities" in caplog.text
    assert entities(weaktag.load("out").tag(["", TEXT, "Oslo"])[1]) == FOUND
    student, texts = weaktag.load("out"), [TEXT, "Zürich cheese !", "Rome", "They sell Qqq and beans in Accra ."]
    assert student.tag(texts) == [student.tag(text)[0] for text in texts]  # In int8 too, a batch changes no score.
    nlp = spacy.blank("en")
    nlp.add_pipe("weaktag", config={"path": "out"})
    nlp.to_disk("pipeline")
    shutil.rmtree("out")
    assert [(span.text, span.label_) for span in spacy.load("pipeline")(TEXT).ents] == FOUND


def test_a_frozen_tagger_with_a_crf_becomes_a_token_classifier_with_a_card(run):
    from transformers import pipeline

    folder = weaktag.export(run, "out", format="huggingface")["huggingface"]
    ner = pipeline("token-classification", str(folder), aggregation_strategy="first")
    assert list(ner.model.config.id2label.values()) == ["O", "B-FOOD", "I-FOOD", "B-LOC", "I-LOC"]
    assert [(TEXT[each["start"] : each["end"]], each["entity_group"]) for each in ner(TEXT)] == FOUND

    card, scores = (folder / "README.md").read_text(), json.loads((run / "result.json").read_text())["scores"]
    assert f"{100 * scores['test']['strict']['f1']:.1f} |" in card
    assert "FOOD, LOC" in card
    assert "30 sentences" in card
    assert str(run.parent) not in card


def test_a_student_that_has_learnt_nothing_gets_a_warning(run, toy, monkeypatch, caplog):
    monkeypatch.setattr(students, "SMALL", replace(students.SMALL, epochs=0.01, learning_rate=1e-9))
    weaktag.export(run, "out", format="huggingface", text=[record.text for record in toy.train.records()] * 3)
    assert "agrees poorly" in caplog.text


def test_a_model_without_its_text_says_which_to_give(run):
    shutil.copytree(run / "model", "model")
    with pytest.raises(weaktag.WeaktagError, match=r"text that the tagger was trained on.*--text"):
        weaktag.export("model", "out", small=True)
    assert not Path("out").exists()


def test_the_tiny_student_keeps_inner_entities_and_a_hugging_face_one_counts_them(nested_records, tiny_encoder, caplog):
    settings = {"layers": 0, "steps": 60, "batch_size": 8, "learning_rate": 3e-3}
    options = {"algorithm": "simple", "encoder": tiny_encoder, "settings": settings, "runner": "local"}
    weaktag.train(nested_records(80), "run", **options)
    weaktag.export("run", "out", tiny=True)
    [record] = weaktag.load("out").tag(["We wrote to Bank of Oslo from Rome ."])
    assert entities(record) == [("Bank of Oslo", "ORG"), ("Oslo", "LOC"), ("Rome", "LOC")]

    folder = weaktag.export("run", "flat", format="huggingface")["huggingface"]
    assert json.loads((folder / "student.json").read_text())["agreement"] > 0.8
    assert re.search(r"leaves out inner entities: [1-9]", caplog.text)
