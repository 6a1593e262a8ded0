"""HTML pages that hold everything they show. The templates escape every value."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

SHOWN = 100
_COLOURS = 8
Item = Mapping[str, Any]


def audit_page(content: Mapping[str, Any]) -> str:
    """The page for an `audit.json`."""
    return render(
        "audit.html",
        content["data"]["train"]["types"],
        audit=content,
        shown=SHOWN,
        suspects=_grouped(content["suspect_labels"], _finding_key),
        missed=_grouped(content["missed_entities"], _finding_key),
        harmful=_grouped(content["harmful_terms"], _term_key),
        new=_grouped(content["new_terms"], _term_key),
        sentences=[list(_pieces(sentence)) for sentence in content["sentences"][:SHOWN]],
    )


def render(template: str, types: Iterable[str], **values: Any) -> str:
    colours = {name: number % _COLOURS for number, name in enumerate(dict.fromkeys(types))}
    return _environment().get_template(template).render(colours=colours, **values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("weaktag.evaluation.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda share, digits=1: f"{100 * share:.{digits}f}"
    environment.filters["number"] = "{:,}".format
    return environment


def _grouped(items: Sequence[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Items that say the same of the same string, together, so that a frequent one does not fill the page."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())[:SHOWN]


def _finding_key(finding: Item) -> Hashable:
    return tuple((span["text"].casefold(), span["label"]) for span in (finding, finding.get("suggestion")) if span)


def _term_key(term: Item) -> Hashable:
    return term["term"].casefold(), term["type"], term["matches"]


def _pieces(sentence: Item) -> Iterator[tuple[str, str | None]]:
    reached = 0
    for span in sentence["spans"]:
        yield sentence["text"][reached : span["start"]], None
        yield sentence["text"][span["start"] : span["end"]], span["label"]
        reached = span["end"]
    yield sentence["text"][reached:], None
