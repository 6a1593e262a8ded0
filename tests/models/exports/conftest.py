from pathlib import Path

import pytest

DOCS = Path(__file__).parents[3] / "docs" / "deploy.md"


@pytest.fixture
def documented():
    """The first Python example under a heading of the manual."""
    text = DOCS.read_text(encoding="utf-8")
    return lambda heading: text.split(f"\n## {heading}\n")[1].split("```python\n")[1].split("```")[0]


@pytest.fixture(autouse=True)
def as_exports_compute(monkeypatch, tmp_path):
    """In float32, and in an empty folder."""
    monkeypatch.setattr("weaktag.models.hardware.default_precision", lambda device: "float32")
    monkeypatch.chdir(tmp_path)
