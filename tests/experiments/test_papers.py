import importlib
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from weaktag.options import DataOptions


@pytest.fixture
def papers(monkeypatch, toy, tiny_encoder, tmp_path):
    """Runs the script's Wikigold cells, small, on a corpus whose gold labels are hidden, and gives the records."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    script = importlib.import_module("papers")
    gold = toy.folder / "dev.conll"
    options = DataOptions.of(gold, dev=gold, test=gold, keep_share=0.5)
    monkeypatch.setattr("cells.DataOptions", SimpleNamespace(of=lambda *_, **__: options))

    def run(experiment, *arguments):
        small = (f"encoder={tiny_encoder}", "voters=2", "epochs=2", "stage_epochs=1", "priors=LOC:0.1,FOOD:0.1")
        settings = [f"--set={setting}" for setting in small]
        where = ["--mode=full", "--runner=local", "--seeds=0", "--columns=wikigold", f"--results={tmp_path}"]
        monkeypatch.setattr(sys, "argv", ["papers.py", experiment, *where, *settings, *arguments])
        script.main()
        return {record["row"]: record for record in script.saved(experiment, tmp_path)}

    return run


def test_each_ablation_is_recorded_once_with_its_stages_and_wrong_labels(papers, tmp_path):
    assert list(papers("ablations", "--rows", "Voters' ensemble")) == ["Voters' ensemble"]
    records = papers("ablations")
    assert len((tmp_path / "ablations.jsonl").read_text().splitlines()) == 5
    assert [len(record["stages"]) for record in records.values()] == [1, 5, 1, 5, 5]
    assert records["Voters' ensemble"]["wrong_by_curriculum"] is None
    # The labels miss entities, but those that are there are right.
    assert records["CuPUL without curricula"]["wrong_by_curriculum"] == [0]
    assert set(records["CuPUL"]["wrong_by_curriculum"]) - {None} == {0}
