"""Links resolve, the notebook runs, and the reference page is what the code says."""

import json
import re
import runpy
from pathlib import Path

import pytest

import weaktag

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def links(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    broken = [(path, at) for path, at in links(page) if not path.exists() or (at and at not in anchors(path))]
    assert not broken


def test_every_page_and_image_is_linked_to():
    linked = {path for page in PAGES for path, _ in links(page) if path != page}
    assert {path.resolve() for path in (ROOT / "docs").rglob("*.*")} <= linked


def test_the_reference_page_is_up_to_date():
    page = runpy.run_path(str(ROOT / "experiments" / "reference.py"))["page"]()
    assert (ROOT / "docs" / "reference.md").read_text(encoding="utf-8") == page, "run experiments/reference.py"


def test_the_source_in_the_manual_labels_text(tmp_path, monkeypatch):
    section = (ROOT / "docs" / "plugins.md").read_text(encoding="utf-8").split("\n## A source\n")[1]
    (tmp_path / "manual_titles.py").write_text(section.split("```python\n")[1].split("```")[0], encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    [record] = weaktag.label(["Ask Dr. Mira Holt today."], source="manual_titles:AfterTitle=DOCTOR")
    assert [(span["text"], span["label"]) for span in record["spans"]] == [("Mira Holt", "DOCTOR")]


def test_the_notebook_runs_and_its_two_scores_agree(tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = json.loads((ROOT / "docs" / "example.ipynb").read_bytes())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    names = {}
    exec(code.replace("sentence-transformers/all-MiniLM-L6-v2", tiny_encoder), names)
    scores = weaktag.score(names["test"], names["tagged"])["strict"]
    assert scores == names["run"].result["scores"]["test"]["strict"]
    assert scores["f1"] > 0.3
