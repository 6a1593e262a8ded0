"""HTML pages that hold everything they show. The templates escape every value."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

SHOWN = 100
_COLOURS = 8


def audit_page(content: Mapping[str, Any]) -> str:
    """The page for an `audit.json`."""
    return render(
        "audit.html",
        content["data"]["train"]["types"],
        audit=content,
        shown=SHOWN,
        suspects=_distinct(content["suspect_labels"]),
        missed=_distinct(content["missed_entities"]),
        sentences=[list(_pieces(sentence)) for sentence in content["sentences"][:SHOWN]],
    )


def render(template: str, types: Iterable[str], **values: Any) -> str:
    colours = {name: number % _COLOURS for number, name in enumerate(dict.fromkeys(types))}
    return _environment().get_template(template).render(colours=colours, **values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("weaktag.evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda share, digits=1: f"{100 * share:.{digits}f}"
    environment.filters["number"] = "{:,}".format
    return environment


def _distinct(findings: Sequence[Mapping[str, Any]]) -> list[list[Mapping[str, Any]]]:
    """Findings that say the same of the same string, together, so that a frequent one does not fill the page."""
    groups: dict[tuple[str, ...], list[Mapping[str, Any]]] = {}
    for finding in findings:
        suggestion = finding.get("suggestion") or {"text": "", "label": ""}
        key = finding["text"].casefold(), finding["label"], suggestion["text"].casefold(), suggestion["label"]
        groups.setdefault(key, []).append(finding)
    return list(groups.values())[:SHOWN]


def _pieces(sentence: Mapping[str, Any]) -> Iterator[tuple[str, str | None]]:
    reached = 0
    for span in sentence["spans"]:
        yield sentence["text"][reached : span["start"]], None
        yield sentence["text"][span["start"] : span["end"]], span["label"]
        reached = span["end"]
    yield sentence["text"][reached:], None
