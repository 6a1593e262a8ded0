"""The tutorial's own commands, on the first sentences of each file and with the tiny encoder."""

import json
import os
import re
import shlex
import subprocess
import time
from itertools import islice
from pathlib import Path

import pytest

from weaktag.cli import main
from weaktag.datasets.benchmarks import Benchmark, load
from weaktag.review.session import Reply

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"
SENTENCES = 160


class Reader:
    """Takes the place of the review's page: answers from the gold labels, and finishes."""

    address = "nowhere"

    def __init__(self, session, background, listener):
        self.session, self.background = session, background

    def wait_for(self, done):
        while not done():
            assert not self.background.status()["errors"]
            time.sleep(0.1)

    def run(self, sockets):
        session, gold = self.session, {record.text: record for record in load("bc5cdr:gold").records()}
        self.wait_for(lambda: session.model)
        session.answer(Reply("term", session.search("")[0]["text"], type="O"))
        for number in [it for it in session.model.sentences if session.text.texts[it] in gold][:20]:
            record = gold[session.text.texts[number]]
            spans = tuple((it.start, it.end, it.label) for it in record.spans)
            session.answer(Reply("sentence", record.text, spans))
        self.background.finish()
        self.wait_for(lambda: session.run)


@pytest.mark.skipif(not os.environ.get("WEAKTAG_MIRROR"), reason="needs the public corpora in WEAKTAG_MIRROR")
def test_the_tutorial_runs_from_top_to_bottom(tiny_encoder, tmp_path, monkeypatch):
    whole = Benchmark.records
    monkeypatch.setattr(Benchmark, "records", lambda self, split: islice(whole(self, split), SENTENCES))
    monkeypatch.setattr("weaktag.review.server.Server", Reader)
    monkeypatch.chdir(tmp_path)
    small = ["--encoder", tiny_encoder, "--set", "voters=2", "--set", "steps=40"]
    options = {"train": [*small, "--runner", "local"], "review": small}

    for block in re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(encoding="utf-8"), re.DOTALL):
        for line in block.splitlines():
            program, *arguments = shlex.split(line)
            if program != "weaktag":
                subprocess.run(line, shell=True, check=True)
                continue
            with pytest.raises(SystemExit) as ended:
                main(arguments + options.get(arguments[0], []))
            assert ended.value.code == 0, line

    def records(name):
        return [json.loads(line) for line in Path(name).read_text().splitlines()]

    first, second = (json.loads(Path(run, "result.json").read_text()) for run in ("first", "second"))
    assert second["data"]["clean"]["sentences"] == len(records("second/clean.jsonl")) == 20
    assert second["data"]["digests"]["train"] != first["data"]["digests"]["train"]
    assert "\tO\tkeep" in Path("second/dictionary.tsv").read_text()
    assert second["scores"]["test"]["strict"]["f1"] > 0.2
    report = Path("second/report.html").read_text()
    assert "Outside the dictionary" in report
    assert "Dev set" not in report
    [tagged] = records("tagged.jsonl")
    assert all(span["score"] >= 0.8 for span in tagged["spans"])
    assert Path("exported/onnx/model.onnx").is_file()
