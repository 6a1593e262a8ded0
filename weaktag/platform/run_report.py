"""An attempt as the page `report.html`."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from weaktag.platform.attempts import Attempt

log = logging.getLogger(__name__)


def write_report(path: Path, attempt: "Attempt", result: Mapping[str, Any]) -> None:
    """A run does not need its report, so a host without the libraries goes on without one."""
    try:
        from weaktag.evaluation.reports.report import Tagged, opening_of, report_page
    except ModuleNotFoundError as error:
        log.warning("No %s was written: %s is not installed.", path.name, str(error.name).partition(".")[0])
        return
    data = attempt.data
    found = {"test": attempt.test_entities, "dev": attempt.dev_entities}
    scored = {name: Tagged(data.corpora[name], it, data.alone[name]) for name, it in found.items() if it is not None}
    sample = None
    if not scored:
        text = opening_of(data.train)
        sample = Tagged(text, attempt.entities(text.sentences), text.entities)
    path.write_text(report_page(data.sources.name, result, attempt.trained_on, scored, sample), encoding="utf-8")
