"""What version 0.1.0 wrote still opens, and what it accepted is still accepted."""

import inspect
import json
import shutil
from pathlib import Path

import pytest
import typer.main

import weaktag
from weaktag.cli import app
from weaktag.datasets.files import read_records
from weaktag.options import DataOptions

RELEASED = Path(__file__).parents[1] / "released"
FILES, TRAIN, DEV = RELEASED / "files", RELEASED / "store/train.conll", RELEASED / "store/dev.conll"
COMMON = {"dictionary": FILES / "terms.tsv", "encoder": "bilstm", "runner": "local"}


def test_a_parquet_corpus_opens_whole():
    assert list(read_records(FILES / "corpus.parquet")) == list(read_records(FILES / "corpus.jsonl"))


def test_a_run_counts_as_finished_and_is_printed(command, refusal):
    shutil.copytree(FILES / "run", "run")
    shutil.copytree(RELEASED / "tagger/model", "run/model")
    options = [f"--{name}={value}" for name, value in COMMON.items()]
    arguments = ["train", TRAIN, "--dev", DEV, *options, "--algorithm", "simple", "--set", "steps=2", "-o", "run"]
    ended = command(*arguments)
    assert "already finished" in ended.err
    assert "dictionary alone" in ended.out
    assert Path("run/result.json").read_bytes() == (FILES / "run/result.json").read_bytes()
    assert refusal(*arguments, "--seed", 1).count(" was ") == 1


def test_an_audit_is_read_and_replaced_unless_it_was_edited(command):
    def audit():
        return weaktag.audit(TRAIN, "audit", settings={"steps": 2, "voters": 2}, sentences=2, **COMMON)

    shutil.copytree(FILES / "audit", "audit")
    earlier = json.loads(Path("audit/audit.json").read_text())
    assert len(command("label", "audit/annotate.jsonl", "--dictionary", "audit/dictionary.tsv").records) == 2
    assert audit().result.keys() >= earlier.keys()
    shutil.copytree(FILES / "audit", "audit", dirs_exist_ok=True)
    Path("audit/annotate.jsonl").write_text("my work")
    with pytest.raises(weaktag.WeaktagError, match=r"annotate\.jsonl has been edited"):
        audit()


@pytest.mark.parametrize("line", (FILES / "flags.txt").read_text().splitlines(), ids=lambda line: line.split(":")[0])
def test_every_flag_is_still_there(line):
    names, flags = line.split(":")
    command = typer.main.get_command(app)
    for name in names.split():
        command = command.commands[name]
    assert set(flags.split()) <= {flag for option in command.params for flag in option.opts}


@pytest.mark.parametrize(
    ("name", "positional", "keywords"),
    [
        ("train", "input output", "algorithm encoder settings seed runner gpus_per_fit cpus_per_fit overwrite"),
        ("audit", "input output", "sentences to encoder settings seed runner overwrite"),
        ("export", "run output", "format overwrite"),
        ("sweep", "spec output", "overwrite"),
        ("load", "path", ""),
    ],
)
def test_every_argument_is_still_there(name, positional, keywords):
    parameters = list(inspect.signature(getattr(weaktag, name)).parameters)
    assert parameters[: len(positional.split())] == positional.split()
    assert set(keywords.split()) <= set(parameters)


def test_every_keyword_about_the_data_keeps_its_meaning():
    given = {
        **{"dictionary": "d.tsv", "dev": "dev.csv", "test": "test.csv", "case": "exact", "type": "LOC"},
        **{"dictionary_share": 0.5, "keep_share": 0.25, "partial": True, "partial_test": True, "utf16": True},
        **{"format": "csv", "word_column": 1, "tag_column": 2, "gold_column": 3, "text_column": "body"},
    }
    assert given.keys() | {"input"} == json.loads((FILES / "run/result.json").read_text())["data"]["sources"].keys()
    assert DataOptions.of("a.csv", **given).as_json().items() >= given.items()
