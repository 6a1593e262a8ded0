"""The sweep files, the results that they gave, and the pages that show them."""

import re
import sys
from pathlib import Path

import pytest

from weaktag.evaluation.comparison import Table
from weaktag.evaluation.results import read_results
from weaktag.platform.sweeps.reading import read_spec

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "experiments" / "results"
SWEEPS = sorted(path.relative_to(ROOT).as_posix() for path in (ROOT / "experiments").rglob("*.yaml"))


@pytest.fixture(scope="module")
def measured():
    results = [result for path in RESULTS.rglob("*.jsonl") for result in read_results([path]).values()]
    return [result for result in results if result.paper is None]


@pytest.mark.parametrize("file", SWEEPS)
def test_a_sweep_file_is_valid_and_has_the_rows_of_its_results(file, measured, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    spec = read_spec(ROOT / file)
    rows = {(point.data, spec.trial(1, point).description): spec.settings(point) for point in spec.grid_points()}
    for result in (result for result in measured if result.sweep == file):
        assert rows[result.corpus, result.method] == result.settings


def test_every_result_and_page_names_files_that_exist(measured):
    assert {result.sweep for result in measured} <= {*SWEEPS, None}
    pages = "".join(page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")])
    assert [
        name for name in re.findall(r"experiments/[a-z\d_/-]+\.(?:py|yaml|jsonl)", pages) if not (ROOT / name).exists()
    ] == []


def test_the_leaderboard_is_up_to_date(command, tmp_path):
    assert command("leaderboard", RESULTS, "-o", tmp_path).code == 0
    for name in ("leaderboard.md", "leaderboard.html"):
        same = (tmp_path / name).read_bytes() == (ROOT / "docs" / name).read_bytes()
        assert same, "run `weaktag leaderboard experiments/results -o docs`"


@pytest.mark.parametrize("file", sorted((RESULTS / "studies").iterdir()), ids=lambda file: file.stem)
def test_the_results_page_has_each_score_of_a_study_after_its_sweep_file(file):
    cells = Table(list(read_results([file]).values())).cells
    after = (ROOT / "docs" / "results.md").read_text(encoding="utf-8").partition(cells[0].first.sweep or file.name)[2]
    table = re.search(r"(^\|.*\n)+", after, re.MULTILINE)[0]
    assert [cell.name for cell in cells if f"| {100 * cell.f1:.1f} " not in table] == []
