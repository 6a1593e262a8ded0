import json
import platform
import subprocess
import sys
from pathlib import Path

import pytest

import weaktag

HEAVY = ("torch", "transformers", "ray", "mlflow", "optuna", "pyarrow", "numpy")


def test_help_imports_no_heavy_library():
    ended = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "weaktag", "train", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert ended.returncode == 0
    assert "--dictionary" in ended.stdout
    assert "typer" in imported
    assert imported.isdisjoint(HEAVY)


def test_the_version_is_the_packages(command):
    assert command("--version").out == f"weaktag {weaktag.__version__}\n"


def test_an_unknown_option_is_refused_with_the_nearest(command):
    ended = command("train", "x.txt", "--dictonary", "y.tsv", "-o", "run")
    assert ended.code == 2
    assert "--dictionary" in ended.err


@pytest.mark.parametrize(
    "arguments",
    [
        "train a.txt -o run",
        "audit a.txt -o found",
        "review a.txt -o work",
        "ui",
        "head",
        "tag . a.txt --runner ray -o out",
    ],
)
def test_windows_gets_a_message_for_what_cannot_run_there(refusal, monkeypatch, arguments):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    assert "needs Linux or macOS" in refusal(*arguments.split())


def test_a_closed_pipe_ends_a_command_quietly(tmp_path):
    (tmp_path / "long.txt").write_text("The ferry to Oslo leaves at noon.\n" * 20_000)
    with subprocess.Popen(
        [sys.executable, "-m", "weaktag", "convert", tmp_path / "long.txt"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        assert b"Oslo" in process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_the_python_surface_is_what_the_package_lists():
    assert all(callable(getattr(weaktag, name)) for name in weaktag.__all__)
    with pytest.raises(AttributeError):
        weaktag.trian  # noqa: B018


def test_a_types_name_reaches_the_terminal_as_text(command):
    name = "\x1b[2J[bold]\x9bX"
    Path("gold.jsonl").write_text(json.dumps({"text": "in Oslo", "spans": [[3, 7, name]]}))
    scored = command("score", "gold.jsonl", "gold.jsonl")
    labelled = command("label", "gold.jsonl", "--pattern", f"{name}=Oslo")
    assert r"\x1b[2J[bold]\x9bX" in scored.out
    assert r"\x1b[2J[bold]\x9bX" in labelled.err
    assert not {"\x1b", "\x9b"} & set(scored.out + scored.err + labelled.err)
