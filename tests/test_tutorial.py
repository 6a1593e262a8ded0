"""The tutorial's own commands, on the first sentences of each file and with the tiny encoder."""

import json
import os
import re
import shlex
import subprocess
from itertools import islice
from pathlib import Path

import pytest

from weaktag.cli import main
from weaktag.datasets.benchmarks import Benchmark
from weaktag.platform.tracking import tracker as tracking

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"
SENTENCES = 160


@pytest.mark.skipif(not os.environ.get("WEAKTAG_MIRROR"), reason="needs the public corpora in WEAKTAG_MIRROR")
def test_the_tutorial_runs_from_top_to_bottom(tiny_encoder, tmp_path, monkeypatch):
    whole = Benchmark.records
    monkeypatch.setattr(Benchmark, "records", lambda self, split: islice(whole(self, split), SENTENCES))
    monkeypatch.setattr(tracking, "find_spec", lambda name: None)
    monkeypatch.chdir(tmp_path)
    small = ["--encoder", tiny_encoder, "--set", "voters=2", "--set", "steps=40", "--runner", "local"]
    small += ["--set", "layers=0"]  # As a corpus of the full size gets.

    for language, block in re.findall(r"```(\w+)\n(.*?)```", TUTORIAL.read_text(encoding="utf-8"), re.DOTALL):
        if language == "python":
            exec(block, {})
            continue
        for line in block.splitlines():
            program, *arguments = shlex.split(line)
            if program != "weaktag":
                subprocess.run(line, shell=True, check=True)
                continue
            with pytest.raises(SystemExit) as ended:
                main(arguments + (small if arguments[0] in ("train", "audit") else []))
            assert ended.value.code == 0, line

    def records(name):
        return [json.loads(line) for line in Path(name).read_text().splitlines()]

    first, second = (json.loads(Path(run, "result.json").read_text()) for run in ("first", "second"))
    assert [each["text"] for each in records("annotated.jsonl")] == [e["text"] for e in records("audit/annotate.jsonl")]
    assert second["data"]["clean"]["sentences"] == 30
    assert second["data"]["digests"]["dictionary"] != first["data"]["digests"]["dictionary"]
    assert second["scores"]["test"]["strict"]["f1"] > 0.2
    report = Path("second/report.html").read_text()
    assert "Outside the dictionary" in report
    assert "Dev set" not in report
    [tagged] = records("tagged.jsonl")
    assert all(span["score"] >= 0.8 for span in tagged["spans"])
    assert Path("exported/onnx/model.onnx").is_file()
