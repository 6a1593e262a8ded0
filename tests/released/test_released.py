"""What users stored with earlier releases opens whole, through the commands and the public functions."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

import weaktag

FIRST, SECOND = RELEASES = "9bd89fe", "e37006e"
DATA = ("text.txt", "--dictionary", "terms.tsv")
LSTM = (*DATA, "--dev", "dev.jsonl", "--algorithm", "simple", "--encoder", "bilstm", "--runner", "local")
LSTM += ("--set", "steps=150", "--set", "learning_rate=0.03", "-o", "lstm")

each_release = pytest.mark.parametrize("release", RELEASES)


def lines(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def roughly(records):
    """Scores differ a little between machines."""
    for span in (span for record in records for span in record["spans"]):
        span["score"] = pytest.approx(span["score"], abs=0.02)
    return records


def rows(printed):
    """The rows of the tables that have a figure, as words."""
    return [line.split() for line in printed.splitlines() if line.startswith("  ") and line[-1].isdigit()]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("release", "name"),
    [
        *((release, name) for release in RELEASES for name in ("run", "tuned", "lstm", "export-crf")),
        (SECOND, "export"),
        (SECOND, "review"),
    ],
)
def test_a_tagger_or_an_export_finds_what_it_found_then(command, released, release, name):
    released(release)
    before, expected = contents(name), roughly(lines(f"gave/{name}.jsonl"))
    assert any(record["spans"] for record in expected)
    assert command("tag", name, "new.txt").records == expected
    assert contents(name) == before


@each_release
def test_a_run_is_exported_with_its_own_rules_for_words(command, released, release):
    released(release)
    assert command("export", "tuned", "-o", "again").code == 0
    assert command("tag", "again", "new.txt").records == roughly(lines("gave/tuned.jsonl"))
    assert "FOOD" in Path("again/huggingface/README.md").read_text(encoding="utf-8")


@each_release
def test_a_run_counts_as_finished_and_prints_its_scores(command, refusal, released, release):
    released(release)
    before, ended = contents("lstm"), command("train", *LSTM)
    assert "already finished" in ended.err
    assert rows(ended.out) == rows(Path("gave/lstm.txt").read_text()) != []
    assert refusal("train", *LSTM, "--seed", 1).count(" was ") == 1
    assert contents("lstm") == before


def test_a_run_from_before_auto_corrected_labels_is_not_the_run_that_does(refusal, released):
    released(FIRST)
    settings = ("precision=float32", "layers=0", "voters=2", "dev_use=none", "steps=200", "learning_rate=0.02")
    arguments = (*DATA, "--dev", "dev.jsonl", "--encoder", "encoder", *(f"--set={setting}" for setting in settings))
    assert "_labels was False" in refusal("train", *arguments, "-o", "run")


@each_release
def test_a_run_opens_in_python_with_all_of_its_result(released, release):
    released(release)
    options = {"dictionary": "terms.tsv", "dev": "dev.jsonl", "algorithm": "simple", "encoder": "bilstm"}
    run = weaktag.train("text.txt", "lstm", **options, settings={"steps": 150, "learning_rate": 0.03})
    stored = json.loads(Path("lstm/result.json").read_text())
    assert (run.result["scores"], run.result["fits"]) == (stored["scores"], stored["fits"])
    assert f"{100 * stored['scores']['dev']['strict']['f1']:.1f}" in run._repr_html_()


@each_release
def test_a_sweep_counts_as_finished_and_prints_its_ranking(command, released, release):
    released(release)
    ended = command("sweep", "sweep.yaml", "-o", "sweep")
    assert "already finished" in ended.err
    assert rows(ended.out) == rows(Path("gave/sweep.txt").read_text()) != []
    assert command("tag", "sweep", "new.txt").records == roughly(lines("gave/lstm.jsonl"))


@each_release
def test_a_parquet_corpus_has_all_that_it_had(command, released, release):
    released(release)
    records = command("convert", "corpus.parquet", "-o", "-").records
    for record, stored in zip(records, lines("gave/corpus.jsonl"), strict=True):
        spans = [{**span, "text": stored["text"][span["start"] : span["end"]]} for span in stored["spans"]]
        assert record == {**stored, "spans": spans}


@each_release
def test_an_audit_is_read_and_replaced_unless_it_was_edited(command, refusal, released, release):
    released(release)
    audit = ("audit", *DATA, "--encoder", "encoder", "--runner", "local", "--set", "steps=2", "--set", "voters=2")
    labelled = command("label", "audit/annotate.jsonl", "--dictionary", "audit/dictionary.tsv").records
    assert [record["text"] for record in labelled] == [record["text"] for record in lines("audit/annotate.jsonl")]
    assert any(record["spans"] for record in labelled)
    unedited = Path("audit/annotate.jsonl").read_bytes()
    Path("audit/annotate.jsonl").write_text("my work")
    assert "annotate.jsonl has been edited" in refusal(*audit, "-o", "audit")
    Path("audit/annotate.jsonl").write_bytes(unedited)
    assert command(*audit, "-o", "audit").code == 0


def test_tagged_shards_are_one_corpus(command, released):
    released(SECOND)
    assert command("convert", "shards", "-o", "-").records == lines("gave/shards.jsonl")


def test_a_review_goes_on_with_every_answer(released):
    released(SECOND)
    log = Path("review/answers.jsonl").read_bytes()
    made = {name: lines(f"review/{name}") for name in ("clean.jsonl", "scoring.jsonl")}
    arguments = [sys.executable, "-m", "weaktag", "review", *DATA, "--encoder", "encoder", "-o", "review"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as review:
        try:
            address, fetch = review.stdout.readline().strip(), build_opener(ProxyHandler({})).open
            answers, state = (json.load(fetch(f"{address}api/{name}")) for name in ("answers", "state"))
        finally:
            os.kill(review.pid, signal.SIGINT)
        said = review.stderr.read()

    def essentials(answer):
        return *(answer[key] for key in ("kind", "text", "type", "skipped")), [span[2] for span in answer["spans"]]

    expected = json.loads(Path("gave/review-answers.json").read_text())
    assert list(map(essentials, answers["answers"])) == list(map(essentials, expected))
    assert state["finished"] is not None
    assert "changed" not in said and "edited" not in said
    assert Path("review/answers.jsonl").read_bytes().startswith(log)
    assert {name: lines(f"review/{name}") for name in made} == made


def test_a_plugin_still_trains_after_its_upgrade_step(command, released, monkeypatch):
    monkeypatch.syspath_prepend(released(FIRST))
    plugin = Path("two_passes.py")
    plugin.write_text(plugin.read_text().replace("torch.from_numpy(plugin.marginals", "(plugin.marginals"))
    settings = ("--set", "steps=4", "--set", "decoder=crf", "--encoder", "encoder", "--runner", "local")
    assert command("train", *DATA, "--algorithm", "two_passes:TwoPasses", *settings, "-o", "new").code == 0
    assert [fit["role"] for fit in json.loads(Path("new/result.json").read_text())["fits"]] == ["voter", "final"]


@pytest.mark.parametrize(
    ("file", "key", "arguments"),
    [
        ("tuned/model/tagger.json", "version", ("tag", "tuned", "new.txt")),
        ("export/onnx/tagging.json", "version", ("tag", "export", "new.txt")),
        ("lstm/result.json", "format", ("train", *LSTM)),
        ("sweep/sweep.json", "format", ("sweep", "sweep.yaml", "-o", "sweep")),
        ("audit/audit.json", "format", ("audit", *DATA, "--encoder", "encoder", "-o", "audit")),
        ("review/review.json", "format", ("review", *DATA, "-o", "review")),
    ],
    ids=lambda value: value if "/" in value else "",
)
def test_what_a_later_release_wrote_is_refused(refusal, released, file, key, arguments):
    released(SECOND)
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | {key: 99}))
    message = refusal(*arguments)
    assert "format 99" in message and "Upgrade weaktag" in message
