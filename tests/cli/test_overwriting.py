"""No output costs an input, or a file that was there before, or is itself lost."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from weaktag.home import home
from weaktag.outputs import locked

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


WRITERS = ["label doc.txt --dictionary d.tsv", "convert doc.ann", "tag {run} doc.txt"]


@pytest.mark.parametrize("writer", WRITERS)
def test_an_annotated_file_is_replaced_only_with_overwrite(command, refusal, toy_run, writer):
    arguments = [*writer.format(run=toy_run.folder).split(), "-o", "alone.jsonl"]
    before = contents()
    assert "--overwrite" in refusal(*arguments)
    assert contents() == before
    assert command(*arguments, "--overwrite").code == 0
    assert Path("alone.jsonl").read_text() != MINE


def test_a_file_that_appears_while_the_records_are_made_is_kept(refusal, monkeypatch):
    def slow_input(*_):
        Path("out.jsonl").write_text(MINE)
        return []

    monkeypatch.setattr("weaktag.commands.records.read_records", slow_input)
    assert "--overwrite" in refusal("convert", "doc.ann", "-o", "out.jsonl")
    assert Path("out.jsonl").read_text() == MINE


def test_the_next_command_removes_what_a_killed_one_left(command):
    before = set(Path().iterdir())
    arguments = [sys.executable, "-m", "weaktag", "convert", "-", "--format", "text", "-o", "out.jsonl"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE) as process:
        while process.poll() is None and set(Path().iterdir()) == before:
            time.sleep(0.02)
        process.kill()
    assert len(set(Path().iterdir()) - before) == 1
    assert command("convert", "doc.ann", "-o", "out.jsonl").code == 0
    assert set(Path().iterdir()) - before == {Path("out.jsonl")}


@pytest.mark.parametrize("writer", [*WRITERS, "export {run} --format onnx"])
def test_an_output_outlives_the_temporary_copy_that_a_ray_job_runs_in(command, toy_run, monkeypatch, tmp_path, writer):
    monkeypatch.setenv("WEAKTAG_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("weaktag.models.exports.onnx.write", lambda tagger, folder, **_: (folder / "model").touch())
    upload = Path("runtime_resources/working_dir_files/_ray_pkg_1")
    upload.mkdir(parents=True)
    for name in ("doc.txt", "doc.ann", "d.tsv"):
        Path(name).rename(upload / name)
    monkeypatch.chdir(upload)
    ended = command(*writer.format(run=toy_run.folder).split(), "-o", "out.jsonl")
    [kept] = home().glob("*/out.jsonl")
    assert str(kept) in ended.err
    assert not Path("out.jsonl").exists()


def test_two_exports_cannot_write_one_folder(refusal, toy_run):
    with locked(Path("small/onnx").resolve()):
        assert "Another weaktag command is writing" in refusal("export", toy_run.folder, "--small", "-o", "small")
