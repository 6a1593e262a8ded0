"""What `train` takes: clean sentences alone and several inputs. And what it says at its end."""

import html
import json
from pathlib import Path

import pytest

import weaktag
from weaktag.commands.options import TrainOptions
from weaktag.datasets.files import read_corpus, write_records
from weaktag.errors import WeaktagError
from weaktag.sources.preparation import prepare


@pytest.fixture(autouse=True)
def files(command, toy):
    write_records(toy.dev.slice(0, 15).records(), "clean.jsonl")
    write_records(toy.dev.slice(15).records(), "test.jsonl")
    Path("text.txt").write_text("".join(f"{record.text}\n" for record in toy.train.records()))
    Path("more.conll").write_text("-DOCSTART-\tO\n\nBergen\tB-LOC\n\nOslo\tO\n")
    Path("terms.tsv").write_text("Oslo\tLOC\nParis\tLOC\nbread\tFOOD\nrice\tFOOD\n")


@pytest.fixture
def quick(tiny_encoder):
    return ["--encoder", tiny_encoder, "--set", "steps=30", "--set", "layers=0", "--runner", "local"]


def result(folder="run"):
    return json.loads(Path(folder, "result.json").read_text())


def prepared(*inputs, **options):
    return prepare(TrainOptions.of(*inputs, output="run", **options))


def test_clean_sentences_alone_give_a_tagger_and_the_text_is_kept_for_a_student(command, quick, toy):
    ended = command("train", "text.txt", "--clean", "clean.jsonl", "--dev", "test.jsonl", *quick, "-o", "run")
    saved = result()
    assert "only the clean sentences are trained on" in ended.err
    assert (saved["data"]["train"]["sentences"], saved["data"]["train"]["complete"]) == (15, True)
    assert not saved["trained_on_dev"] and saved["scores"]["dev"]["strict"]["f1"] > 0.5
    assert len(read_corpus("run/training-text.parquet", complete=False)) == len(toy.train)

    command("train", "--clean", "clean.jsonl", "--dev", "test.jsonl", *quick, "-o", "bare")
    assert (result("bare")["fits_trained"], result("bare")["scores"]) == (0, saved["scores"])


def test_clean_sentences_alone_may_be_read_only_once():
    records = ({"text": f"To Oslo {number}", "spans": [[3, 7, "LOC"]]} for number in range(3))
    assert len(prepared(clean=records).train.entities) == 3


def test_several_inputs_are_one_text_with_their_own_labels_and_documents():
    Path("last.conll").write_text("-DOCSTART-\tO\n\nParis\tO\n")
    data = prepared(["more.conll", Path("last.conll"), "./more.conll"], dictionary="terms.tsv")
    assert [(it.text, len(it.spans), it.fields["file"]) for it in data.train.records()] == [
        ("Bergen", 1, "more.conll"),
        ("Oslo", 1, "more.conll"),
        ("Paris", 1, "last.conll"),
    ]
    assert data.train.documents.tolist() == [0, 0, 1]


def test_a_table_and_plain_text_each_take_the_options_that_suit_them():
    Path("posts.csv").write_text("id,body\n1,To Oslo\n")
    Path("wrapped.txt").write_text("To\nParis\n")
    data = prepared(["wrapped.txt", "posts.csv"], dictionary="terms.tsv", text_column="body", record="file")
    assert [record.text.split() for record in data.train.records()] == [["To", "Paris"], ["To", "Oslo"]]


def test_the_command_trains_on_all_of_its_inputs_and_replaces_none(command, refusal, quick, toy):
    rest = ["--dictionary", "terms.tsv", "--algorithm", "simple", *quick, "-o", "run"]
    command("train", "text.txt", "more.conll", *rest)
    assert result()["data"]["train"]["sentences"] == len(toy.train) + 2
    assert "would replace" in refusal("train", "text.txt", "run/training-text.parquet", *rest, "--overwrite")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "nothing to train on"),
        ("text.txt", "annotated sentences with --clean"),
        ("--clean clean.jsonl --dictionary terms.tsv", "no text to label"),
        ("text.txt lost.txt --dictionary terms.tsv", "lost.txt does not exist"),
        ("more.conll --test test.jsonl clean.jsonl", "--test takes one file"),
        ("--dictionary terms.tsv other.tsv text.txt", "terms.tsv is followed by other.tsv"),
        ("clean.jsonl test.jsonl --test ./test.jsonl", "both an input and the test set"),
        ("clean.jsonl test.jsonl --keep-share 0.5", "one annotated input"),
    ],
)
def test_a_slip_in_the_inputs_is_refused(refusal, arguments, cause):
    assert cause in refusal("train", *arguments.split(), "-o", "run")


def test_an_audit_needs_more_than_clean_sentences():
    with pytest.raises(WeaktagError, match="no labels to audit"):
        weaktag.audit("text.txt", "audit", clean="clean.jsonl")


def test_a_run_shows_what_its_clean_sentences_give_alone(command, quick):
    shared = ["--clean", "clean.jsonl", "--test", "test.jsonl", *quick]
    ended = command("train", "text.txt", "--dictionary", "terms.tsv", *shared, "-o", "run")
    command("train", *shared, "--set", "voters=1", "-o", "alone")
    alone = result()["scores"]["clean_alone"]["test"]
    assert alone == result("alone")["scores"]["test"] != result()["scores"]["test"]
    row = " ".join(f"{100 * alone['strict'][name]:.1f}" for name in ("precision", "recall", "f1"))
    assert f"test clean sentences alone {row}" in " ".join(ended.out.split())
    assert "Clean sentences alone" in Path("run/report.html").read_text()
    assert "clean_alone" not in result("alone")["scores"]


def test_a_run_ends_with_its_mlflow_run_and_the_next_step(command, quick):
    arguments = ["train", "text.txt", "--dictionary", "terms.tsv", "--algorithm", "simple", *quick, "-o", "my run"]
    for ended in (command(*arguments), command(*arguments)):
        step = result("my run")["next_step"]
        assert ended.out.endswith(f"Next: {step['text']}\n  {step['command']}\n")
        assert f"MLflow run: {result('my run')['mlflow']['run_id']}" in ended.out
    assert step["text"].startswith("Annotate 50 sentences.")
    assert step["command"] == f"weaktag review text.txt --encoder {quick[1]} --dictionary terms.tsv -o 'my run-review'"
    assert step["command"] in html.unescape(Path("my run/report.html").read_text())
