"""An attempt as the page `report.html`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weaktag.evaluation.reports import Tagged, opening_of, report_page

if TYPE_CHECKING:
    from weaktag.platform.attempts import Attempt


def write_report(path: Path, attempt: "Attempt", result: Mapping[str, Any]) -> None:
    data = attempt.data
    found = {"test": attempt.test_entities, "dev": attempt.dev_entities}
    scored = {name: Tagged(data.corpora[name], it, data.alone[name]) for name, it in found.items() if it is not None}
    sample = None
    if not scored:
        text = opening_of(data.train)
        sample = Tagged(text, attempt.entities(text.sentences), text.entities)
    path.write_text(report_page(data.sources.name, result, attempt.trained_on, scored, sample), encoding="utf-8")
