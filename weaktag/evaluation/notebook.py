"""How records and runs show themselves in a notebook."""

from collections.abc import Iterator, Mapping
from typing import Any

_SHOWN_RECORDS = 50
_SHOWN_CHARACTERS = 2000


class Records(list[dict[str, Any]]):
    """A list of records, which a notebook shows with their entities highlighted."""

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # So that a pickle opens without weaktag.

    def _repr_html_(self) -> str:
        shown = self[:_SHOWN_RECORDS]
        types = sorted({span["label"] for record in shown for span in record["spans"]})
        return _render(types, texts=[list(_pieces(record)) for record in shown], more=len(self) - len(shown), run=None)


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


def _pieces(record: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any] | None]]:
    text, reached = record["text"], 0
    for span in record["spans"]:
        if reached <= span["start"] < _SHOWN_CHARACTERS:
            yield text[reached : span["start"]], None
            yield text[span["start"] : span["end"]], span
            reached = span["end"]
    end = max(reached, _SHOWN_CHARACTERS)
    yield text[reached:end] + "…" * (len(text) > end), None
