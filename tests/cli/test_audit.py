import json
from pathlib import Path

import pytest

from weaktag.datasets.files import read_corpus
from weaktag.example import FOLDER
from weaktag.sources.dictionaries.dictionary import read_dictionary

HARMFUL, TEXT = "the", FOLDER / "abstracts.txt"


@pytest.fixture
def short(tiny_encoder):
    return ["--encoder", tiny_encoder, "--set", "voters=2", "--set", "steps=60", "--runner", "local"]


@pytest.fixture
def auditing(toy, short):
    return ["audit", toy.folder / "train.conll", *short, "--sentences", "5", "-o", "found"]


def content():
    return json.loads(Path("found/audit.json").read_text())


def test_a_frequent_wrong_term_comes_first_and_the_dictionary_passes_back_unchanged(command, short):
    Path("terms.tsv").write_text((FOLDER / "terms.tsv").read_text() + f"{HARMFUL}\tCROP\n")
    ended = command("audit", TEXT, "--dictionary", "terms.tsv", *short, "-o", "found")
    worst, given = content()["harmful_terms"][0], read_dictionary("terms.tsv").terms
    assert (ended.code, worst["term"], worst["advice"]) == (0, HARMFUL, "remove")
    assert read_dictionary("found/dictionary.tsv").terms == given
    assert {term["action"] for term in content()["new_terms"]} == {"proposed"}
    lines = TEXT.read_text().splitlines()
    for found in content()["missed_entities"]:
        assert lines[found["record"] - 1][found["start"] : found["end"]] == found["text"]


def test_the_missed_entities_are_real_and_the_voters_are_a_runs(command, auditing, toy, short):
    assert command(*auditing).code == 0
    labelled = {(record.text[s.start : s.end], s.label) for record in toy.train.records() for s in record.spans}
    missed = content()["missed_entities"][:20]
    assert sum((found["text"], found["label"]) in labelled for found in missed) >= 18
    command("train", toy.folder / "train.conll", "--algorithm", "cupul", *short, "-o", "run")
    assert json.loads(Path("run/result.json").read_text())["fits_reused"] == 2 + 3  # Three hold out strings.
    assert "Examples from the training text" in Path("run/report.html").read_text()


def test_the_voters_learn_from_the_clean_sentences_before_they_choose_and_guess(command, auditing, toy):
    Path("clean.conll").write_text((toy.folder / "dev.conll").read_text().replace("noon\tO", "noon\tB-FOOD"))
    assert command(*auditing[:-4], "--sentences", "30", "--clean", "clean.conll", "-o", "found").code == 0
    guessed = {each["text"][s["start"] : s["end"]] for each in content()["sentences"] for s in each["spans"]}
    assert "noon" in guessed
    assert "noon" not in {found["text"] for found in content()["missed_entities"]}


@pytest.mark.parametrize("tool", ["jsonl", "doccano", "label-studio", "prodigy", "brat", "conll"])
def test_the_sentences_to_annotate_are_read_back_with_their_guesses(command, auditing, tool):
    command(*auditing, "--to", tool)
    records = read_corpus(Path("found", content()["annotate"]), complete=True).records()
    read = {record.text.strip(): [(s.start, s.end, s.label) for s in record.spans] for record in records}
    assert read == {each["text"]: [tuple(span.values()) for span in each["spans"]] for each in content()["sentences"]}
    assert len(read) == 5


@pytest.mark.parametrize("name", ["dictionary.tsv", "annotate.jsonl"])
def test_an_edited_file_is_replaced_only_when_asked(command, refusal, auditing, name):
    command(*auditing)
    Path("found/notes.txt").write_text("mine")
    assert command(*auditing).code == 0
    Path("found", name).write_text("my work")
    assert f"{name} has been edited" in refusal(*auditing)
    assert Path("found", name).read_text() == "my work"
    assert command(*auditing, "--overwrite").code == 0
    assert Path("found", name).read_text() != "my work"
    assert Path("found/notes.txt").read_text() == "mine"


def test_a_damaged_audit_is_repaired_unless_that_would_cost_an_edit(command, refusal, auditing):
    command(*auditing)
    Path("found/audit.json").write_text("")
    assert "is damaged" in command(*auditing).err
    assert len(content()["sentences"]) == 5
    Path("found/audit.json").write_text("")
    Path("found/annotate.jsonl").write_text("my work")
    assert "has been edited" in refusal(*auditing)
    assert Path("found/annotate.jsonl").read_text() == "my work"


def test_prodigy_gets_token_objects(command, auditing):
    command(*auditing, "--to", "prodigy")
    task = json.loads(Path("found/annotate.jsonl").read_text().splitlines()[0])
    assert [task["text"][token["start"] : token["end"]] for token in task["tokens"]] == task["text"].split()


def test_annotations_in_another_format_outlive_a_new_audit(command, auditing):
    command(*auditing, "--to", "brat")
    Path("found/annotate/mine.ann").write_text("my work")
    assert command(*auditing).code == 0
    assert Path("found/annotate/mine.ann").read_text() == "my work"


def test_mistakes_are_refused_and_touch_nothing(refusal, auditing):
    assert "or equal to 1" in refusal(*auditing[:-4], "--sentences", "0", "-o", "found")
    assert "doccano" in refusal(*auditing, "--to", "parquet")
    assert "voters" in refusal(*auditing, "--set", "voter=2")
    assert list(Path().iterdir()) == []
    Path("found").mkdir()
    Path("found/dictionary.tsv").write_text("mine")
    assert "not a weaktag audit" in refusal(*auditing, "--overwrite")
    Path("found/audit.json").write_text('{"kind": "weaktag audit", "format": 99}')
    assert "Upgrade weaktag" in refusal(*auditing, "--overwrite")
