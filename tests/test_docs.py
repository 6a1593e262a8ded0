"""The notebook runs, and the reference page is what the code says."""

import json
import runpy
from pathlib import Path

import weaktag

ROOT = Path(__file__).parents[1]


def test_the_reference_page_is_up_to_date():
    page = runpy.run_path(str(ROOT / "experiments" / "reference.py"))["page"]()
    assert (ROOT / "docs" / "reference.md").read_text(encoding="utf-8") == page, "run experiments/reference.py"


def test_the_notebook_runs_and_its_two_scores_agree(tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = json.loads((ROOT / "docs" / "example.ipynb").read_bytes())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    names = {}
    exec(code.replace("sentence-transformers/all-MiniLM-L6-v2", tiny_encoder), names)
    scores = weaktag.score(names["test"], names["tagged"])["strict"]
    assert scores == names["run"].result["scores"]["test"]["strict"]
    assert scores["f1"] > 0.3
