import json

import pytest

from weaktag.evaluation.results import read_results
from weaktag.options import DataOptions
from weaktag.platform.sweeps.folder import SweepFolder
from weaktag.platform.sweeps.results import _clean


def test_a_table_leaves_its_results_with_their_protocols(command, write_spec, trials, toy, tmp_path, unlogged):
    (tmp_path / "few.conll").write_text("Oslo\tB-LOC\nsells\tO\nrice\tB-FOOD\n\nIt\tO\nrains\tO\n")
    algorithms = [{"name": "simple", "set": {"decoder": "softmax"}}, "complete", "scripted:Peeking"]
    data = {"dev": "few.conll", "test": str(toy.folder / "dev.conll")}
    spec = write_spec(data, {"steps": 5, "layers": 0}, mode="table", seeds=1, algorithms=algorithms)
    ended, folder = command("sweep", spec, "-o", "out", "--runner", "local"), tmp_path / "out"

    results = list(read_results([folder]).values())
    scores = [row["scores"]["test"]["strict"]["f1"] for row in trials(folder)]
    assert [result.f1 for result in results] == pytest.approx(scores)
    assert [(it.protocol.decoder, it.protocol.clean, it.protocol.gold_labels) for it in results] == [
        ("softmax", 0, False),
        ("crf", 0, True),
        ("softmax", 2, False),
    ]
    assert {(result.scored_on, result.sweep) for result in results} == {("dev.conll", "spec.yaml")}
    assert "differ in decoder and clean sentences" in ended.err
    assert "§ The dev set of train.conll has only 2 entities" in ended.out
    for name, format in (("md", "markdown"), ("tex", "latex"), ("csv", "csv")):
        assert (folder / f"table.{name}").read_text() == command("table", "out", "--to", format).out

    (folder / "results.jsonl").unlink()
    assert "already finished" in command("sweep", spec, "-o", "out", "--runner", "local").err
    assert json.loads((folder / "results.jsonl").read_text().splitlines()[0])["method"] == "simple"

    SweepFolder.start(folder)
    assert not (folder / "results.jsonl").exists() and not list(folder.glob("table.*"))


def test_clean_sentences_alone_are_counted_as_the_training_text():
    options = DataOptions.of("text.txt", clean="clean.jsonl", clean_only=True)
    assert _clean(options, {"train": {"sentences": 20}, "dev": {"sentences": 300}}) == 20
