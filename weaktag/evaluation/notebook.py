"""How records and runs show themselves in a notebook."""

from collections.abc import Mapping
from typing import Any

from weaktag.datasets.formats.output import Records  # noqa: F401


def run_html(folder: object, result: Mapping[str, Any]) -> str:
    scores = result["scores"]
    rows = [
        (f"{split}: {name}", part.get("strict") or part["known"])
        for split in ("dev", "test")
        if split in scores
        for name, part in (("sources alone", scores["dictionary"][split]), ("tagger", scores[split]))
    ]
    return _render([], run=result, folder=folder, rows=rows)


def _render(types: list[str], **values: Any) -> str:
    from weaktag.evaluation.reports.pages import render  # Tagging itself needs no Jinja.

    return render("notebook.html", types, **values)
