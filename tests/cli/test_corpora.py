import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import weaktag

TEXT = "We ate  bread in Oslo last night."


@pytest.fixture
def files(command):
    Path("text.jsonl").write_text(json.dumps({"id": 7, "text": TEXT}) + "\n" + json.dumps({"text": "Nobody came."}))
    Path("terms.tsv").write_text("oslo\tLOC\nbread\tFOOD\n")
    Path("gold.conll").write_text("Oslo\tLOC\nand\tO\nAcme\tORG\n")
    Path("found.conll").write_text("Oslo\tLOC\nand\tO\nAcme\tO\n")


def test_label_gives_a_record_for_each_record_and_says_what_matched(command, files):
    ended = command("label", "text.jsonl", "--dictionary", "terms.tsv")
    first, second = ended.records
    assert first["id"] == 7
    assert first["spans"] == [
        {"start": 8, "end": 13, "label": "FOOD", "text": "bread"},
        {"start": 17, "end": 21, "label": "LOC", "text": "Oslo"},
    ]
    assert second["spans"] == []
    assert "matched 2 spans in 2 sentences" in ended.err
    exact = command("label", "text.jsonl", "--dictionary", "terms.tsv", "--case", "exact")
    assert [span["text"] for span in exact.records[0]["spans"]] == ["bread"]


def test_every_input_gets_a_line_that_says_how_it_was_read(command, files):
    Path("more.tsv").write_text("ORG\tAcme\n")
    ended = command("label", "gold.conll", "--keep-labels", "--dictionary", "terms.tsv", "--dictionary", "more.tsv")
    assert [line for line in ended.err.splitlines() if line.startswith("Read")] == [
        "Read terms.tsv as a dictionary: 2 terms of 2 types, such as 'oslo' of the type LOC.",
        "Read more.tsv as a dictionary: 1 term of 1 type, such as 'Acme' of the type ORG.",
        "Read gold.conll as conll (words in column 1, tags in column 2): 1 record, 2 entities.",
    ]
    assert command("score", "gold.conll", "found.conll").err.count("Read ") == 2


def test_two_dictionaries_are_both_used_and_two_of_another_option_are_refused(command, refusal, files):
    Path("more.tsv").write_text("night\tTIME\n")
    both = ["label", "text.jsonl", "--dictionary", "terms.tsv", "--dictionary", "more.tsv"]
    assert [span["label"] for span in command(*both).records[0]["spans"]] == ["FOOD", "LOC", "TIME"]
    assert "-o/--output is given more than once" in refusal(*both, "-o", "a.jsonl", "--output", "b.jsonl")


def test_label_keeps_the_inputs_labels_only_when_asked(command, files):
    def labels(*more):
        [record] = command("label", "gold.conll", "--dictionary", "terms.tsv", *more).records
        return [span["label"] for span in record["spans"]]

    assert labels() == ["LOC"]
    assert labels("--keep-labels") == ["LOC", "ORG"]


def test_score_prints_a_table_or_fractions(command, files):
    scores = json.loads(command("score", "gold.conll", "found.conll", "--json").out)
    assert scores["strict"] == pytest.approx({"precision": 1, "recall": 0.5, "f1": 2 / 3})
    assert scores["types"]["ORG"]["recall"] == 0
    rows = [line.split() for line in command("score", "gold.conll", "found.conll").out.splitlines()]
    assert ["strict", "100.00", "50.00", "66.67", "2"] in rows


def test_partial_gold_gets_no_f1(command, files):
    shown = command("score", "found.conll", "gold.conll", "--partial").out
    assert "precision cannot be measured" in shown
    assert "F1" not in shown


def test_two_columns_of_one_file_can_be_scored_against_each_other(command, refusal):
    Path("both.conll").write_text("Oslo B-LOC B-LOC\nand O O\nAcme B-ORG O\n")
    assert "--gold-column" in refusal("score", "both.conll", "both.conll")
    ended = command("score", "both.conll", "both.conll", "--gold-column", 2, "--tag-column", 3, "--json")
    assert json.loads(ended.out)["strict"]["recall"] == 0.5


def test_convert_keeps_every_span_through_each_format(command, toy):
    previous = toy.folder / "dev.conll"
    for name in ("a.parquet", "b.jsonl", "c.conll"):
        assert command("convert", previous, "-o", name).code == 0
        previous = name
    assert json.loads(command("score", toy.folder / "dev.conll", previous, "--json").out)["strict"]["f1"] == 1


def test_convert_keeps_a_share_of_the_entities_by_the_seed(command, refusal, toy):
    def kept(seed):
        records = command("convert", toy.folder / "dev.conll", "--keep-share", 0.5, "--seed", seed).records
        return [(row, span["start"]) for row, record in enumerate(records) for span in record["spans"]]

    assert len(kept(1)) == round(len(toy.dev.entities) / 2)
    assert kept(1) == kept(1) != kept(2)
    assert "--keep-share is '0'. It should be greater than 0." in refusal(
        "convert", toy.folder / "dev.conll", "--keep-share", 0
    )


def test_a_command_does_not_replace_what_it_reads(refusal, files):
    before = Path("gold.conll").read_text()
    assert "would replace" in refusal("label", "gold.conll", "--dictionary", "terms.tsv", "-o", "./gold.conll")
    assert Path("gold.conll").read_text() == before


def test_tag_gives_what_python_gives_and_obeys_the_threshold(command, files, toy_run):
    first, second = command("tag", toy_run.folder, "text.jsonl").records
    assert [(span["text"], span["label"]) for span in first["spans"]] == [("bread", "FOOD"), ("Oslo", "LOC")]
    assert first["id"] == 7
    assert second["text"] == "Nobody came."
    assert weaktag.load(toy_run.folder).tag([TEXT])[0]["spans"] == first["spans"]
    lowest = min(span["score"] for span in first["spans"])
    for threshold in (lowest, min(1, lowest + 1e-4)):
        spans = command("tag", toy_run.folder, "text.jsonl", "--threshold", threshold).records[0]["spans"]
        assert spans == [span for span in first["spans"] if span["score"] >= threshold]


def test_a_moved_run_tags_standard_input_without_ray_mlflow_or_noise(toy_run, tmp_path):
    moved = shutil.copytree(toy_run.folder, tmp_path / "moved")
    ended = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "weaktag", "tag", moved, "-"],
        input=TEXT,
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert [span["text"] for span in json.loads(ended.stdout)["spans"]] == ["bread", "Oslo"]
    assert "torch" in imported
    assert imported.isdisjoint({"ray", "mlflow", "optuna"})
    assert [line for line in ended.stderr.splitlines() if not line.startswith("import time:")] == [
        "Read standard input as text (a record for each line): 1 record, 0 entities."
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("nowhere", "text.jsonl"), "nowhere does not exist"),
        (("text.jsonl", "text.jsonl"), "is a file"),
        ((".", "text.jsonl"), "holds no tagger"),
        # The folder has no weights, so these are refused before they would load.
        (("run", "missing.txt"), "missing.txt does not exist"),
        (("run", "text.jsonl", "-o", "out.docx"), "Cannot write out.docx"),
        ((".", "text.jsonl", "--threshold", 90), "less than or equal to 1"),
    ],
)
def test_tag_refuses_a_mistake(refusal, files, arguments, cause):
    Path("run").mkdir()
    shutil.copy(Path(__file__).parents[1] / "released/9bd89fe/tagger/model/tagger.json", "run")
    assert cause in refusal("tag", *arguments)


def test_the_advice_about_a_clean_files_column_works(command, refusal):
    Path("a.txt").write_text("in Oslo\n")
    Path("clean.conll").write_text("in O O\nOslo B-LOC B-ORG\n")
    arguments = ("label", "a.txt", "--pattern", "LOC=Oslo", "--clean", "clean.conll")
    assert "--gold-column" in refusal(*arguments)
    assert command(*arguments, "--gold-column", 2).code == 0


def test_ray_does_not_ignore_a_clean_file(refusal):
    assert "--clean" in refusal(
        "label", "a.txt", "--dictionary", "d.tsv", "--clean", "c.jsonl", "--runner", "ray", "-o", "out"
    )


def test_two_compressed_files_are_not_of_one_format_for_that(command):
    Path("a.jsonl").write_text('{"text": "in Oslo", "spans": [[3, 7, "LOC"]]}\n')
    for name in ("a.jsonl.gz", "a.conll.gz"):
        command("convert", "a.jsonl", "-o", name)
    ended = command("score", "a.jsonl.gz", "a.conll.gz", "--format", "doccano")
    assert ended.code == 0, ended.err
