"""No way of naming an input as the output costs the input."""

import sys
from pathlib import Path

import pytest

MINE = '{"text": "in Oslo", "spans": [[3, 7, "LOC"]]}\n'


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def files(command):
    for name in ("notes/mine.jsonl", "run/completed.jsonl", "found/annotate.jsonl", "alone.jsonl"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(MINE)
    Path("run/result.json").write_text('{"kind": "weaktag run", "format": 1}')
    Path("d.tsv").write_text("oslo\tLOC\n")
    Path("link.jsonl").symlink_to("alone.jsonl")
    Path("hard.jsonl").hardlink_to("notes/mine.jsonl")
    Path("shortcut").symlink_to("notes")
    Path("annotation.conf").write_text("[entities]\nLOC\n")
    Path("doc.txt").write_text("in Oslo")
    Path("doc.ann").write_text("T1\tLOC 3 7\tOslo\n")


@pytest.mark.parametrize(
    "arguments",
    [
        "label notes --dictionary d.tsv -o notes/mine.jsonl",
        "label notes --dictionary d.tsv -o notes/new/out.jsonl",
        "label notes --dictionary d.tsv -o shortcut/out.jsonl",
        "label notes --dictionary d.tsv -o hard.jsonl",
        "label notes --dictionary d.tsv --to jsonl -o d.tsv",
        "convert alone.jsonl -o link.jsonl",
        "convert link.jsonl -o notes/../alone.jsonl",
        "convert alone.jsonl -o missing/../alone.jsonl",
        "label doc.txt --labels alone.jsonl -o missing/../link.jsonl",
        "label doc.txt --dictionary d.tsv --clean alone.jsonl -o missing/../alone.jsonl",
        "convert doc.ann --to jsonl -o annotation.conf",
        "convert doc.txt --to jsonl -o doc.ann",
        "tag run notes -o notes/mine.jsonl",
        "tag run notes --to json -o run/result.json",
        "train run/completed.jsonl -o run --overwrite",
        "train alone.jsonl --dev run/completed.jsonl -o run --overwrite",
        "train notes -o notes/run",
        "audit alone.jsonl --dev found/annotate.jsonl -o found --overwrite",
    ],
)
def test_an_output_that_could_touch_an_input_is_refused(refusal, arguments):
    before = contents()
    assert "being read" in refusal(*arguments.split())
    assert contents() == before


@pytest.mark.parametrize(
    ("stream", "mode", "arguments"), [("stdin", "r", "- -o link.jsonl"), ("stdout", "a", "link.jsonl")]
)
def test_a_redirection_hides_nothing(refusal, monkeypatch, stream, mode, arguments):
    with Path("alone.jsonl").open(mode) as file, monkeypatch.context() as patch:
        patch.setattr(sys, stream, file)
        assert "being read" in refusal("convert", *arguments.split())
    assert Path("alone.jsonl").read_text() == MINE


def test_an_output_beside_the_input_is_written(command):
    assert command("convert", "notes/mine.jsonl", "-o", "notes/mine.conll").code == 0
    assert Path("notes/mine.conll").read_text() == "in\tO\nOslo\tB-LOC\n\n"
