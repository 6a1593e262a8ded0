"""HTML for a run, an audit and a notebook. A page loads nothing, and the templates escape every value."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import Span, Spans
from weaktag.evaluation.excerpts import Excerpts
from weaktag.evaluation.mistakes import BOUNDARY_KINDS, Comparison, compare_spans
from weaktag.evaluation.scores import SHARED_BY_CHANCE, by_threshold, interval, score, sentence_counts, shared_sentences

_EXAMPLES = 5
_CONFUSIONS = 12
_OPENING = 40

_SHOWN = 100
_COLOURS = 8
Item = Mapping[str, Any]


@dataclass(frozen=True)
class Tagged:
    """A corpus with the entities that the tagger finds in it, and those of the dictionary alone."""

    corpus: Corpus
    entities: Sequence[Span]
    alone: Sequence[Span]


def report_page(
    name: str,
    result: Mapping[str, Any],
    trained_on: Sequence[Corpus],
    scored: Mapping[str, Tagged],
    sample: Tagged | None = None,
) -> str:
    """`result` is the run's `result.json`. `sample` is some training text, to show where nothing can be scored."""
    from weaktag.evaluation.figures import plots  # Here, since matplotlib is slow to import.

    sets = [{"name": split, **_analysis(tagged, trained_on)} for split, tagged in scored.items()]
    corpora = [*trained_on, *(tagged.corpus for tagged in scored.values())]
    return _render(
        "report.html",
        [label for corpus in corpora for label in corpus.types],
        name=name,
        result=result,
        sets=sets,
        sample=_sample(sample) if sample else [],
        plots=list(plots(result, stages=any(each["name"] == "dev" and not each["seen"] for each in sets))),
    )


def opening_of(corpus: Corpus) -> Corpus:
    """Its first sentences, as a corpus that is quick to tag however long its records are."""
    excerpts = Excerpts(corpus)
    numbers = range(min(_OPENING, len(corpus.sentences)))
    return Corpus.of((excerpts.record(number, corpus.entities) for number in numbers), complete=False)


def _analysis(tagged: Tagged, trained_on: Sequence[Corpus]) -> dict[str, Any]:
    gold = tagged.corpus
    judged = compare_spans(gold, tagged.entities)
    matched = {(span.start, span.end) for span in tagged.alone}
    entities = [each for each in judged if each.kind != "spurious"]
    inside = [each for each in entities if (each.span.start, each.span.end) in matched]
    outside = [each for each in entities if (each.span.start, each.span.end) not in matched]
    by_type: dict[str, Counter[str]] = defaultdict(Counter)
    for each in judged:
        by_type[each.span.label]["boundary" if each.kind in BOUNDARY_KINDS else each.kind] += 1
    kinds = Counter(each.kind for each in judged)
    confused = Counter((each.span.label, each.predicted) for each in judged if each.kind == "wrong type")
    groups = {
        "Found, though not in the dictionary": [each for each in outside if each.kind == "right"],
        "Wrong type": [each for each in judged if each.kind == "wrong type"],
        "Wrong boundary": [each for each in judged if each.kind in BOUNDARY_KINDS],
        "Missed": [each for each in judged if each.kind == "missed"],
        "Spurious": [each for each in judged if each.kind == "spurious"],
    }
    excerpts, shared = Excerpts(gold), shared_sentences(gold.sentences, trained_on)
    return {
        "sentences": len(gold.sentences),
        "in_training": shared,
        "seen": shared > SHARED_BY_CHANCE * len(gold.sentences),
        "entities": len(entities),
        "complete": gold.complete,
        "tagger": score(gold, tagged.entities),
        "alone": score(gold, tagged.alone),
        "thresholds": by_threshold(gold, tagged.entities),
        "interval": interval(sentence_counts(gold, tagged.entities)) if gold.complete else None,
        "recall": {"Inside the dictionary": _recall(inside), "Outside the dictionary": _recall(outside)},
        "by_type": dict(sorted(by_type.items())),
        "confusions": confused.most_common(_CONFUSIONS),
        "boundaries": {kind: kinds[kind] for kind in BOUNDARY_KINDS},
        "examples": [
            (title, len(group), _examples(tagged, excerpts, group)) for title, group in groups.items() if group
        ],
    }


def _recall(judged: Sequence[Comparison]) -> tuple[int, int]:
    return sum(each.kind == "right" for each in judged), len(judged)


def _examples(tagged: Tagged, excerpts: Excerpts, judged: Sequence[Comparison]) -> list[dict[str, Any]]:
    """Spread over the whole set, so that they are not all from its first document."""
    spans = [judged[i].span for i in np.unique(np.linspace(0, len(judged) - 1, _EXAMPLES).astype(int))]
    sides = {"Tagger": Spans(tagged.entities)}
    if judged[0].kind != "right":
        sides = {"Gold": tagged.corpus.entities, **sides}

    def shown(span: Span, side: Spans) -> list[Span]:
        """The entity itself if that side has it, so that one around it does not hide it."""
        touching = side.overlapping(span.start, span.end)
        return [span] if span in touching else [other for other in touching if other.edges == span.edges] or touching

    return [
        {name: excerpts.marked(span, shown(span, side), reach=10) for name, side in sides.items()} for span in spans
    ]


def _sample(tagged: Tagged) -> list[dict[str, Any]]:
    excerpts = Excerpts(tagged.corpus)
    known = {(span.start, span.end, span.label) for span in tagged.alone}
    new = [span for span in tagged.entities if (span.start, span.end, span.label) not in known]
    one_each = {excerpts.sentence_of(span.start): span for span in [*tagged.entities, *new]}
    spans = sorted(one_each.values(), key=lambda span: (span.start, span.end, span.label) in known)[: 2 * _EXAMPLES]
    sides = {"Labels": tagged.alone, "Tagger": tagged.entities}
    return [{name: excerpts.marked(span, side) for name, side in sides.items()} for span in spans]


def audit_page(content: Mapping[str, Any]) -> str:
    """The page for an `audit.json`."""
    return _render(
        "audit.html",
        content["data"]["train"]["types"],
        audit=content,
        shown=_SHOWN,
        suspects=_grouped(content["suspect_labels"], _finding_key),
        missed=_grouped(content["missed_entities"], _finding_key),
        harmful=_grouped(content["harmful_terms"], _term_key),
        new=_grouped(content["new_terms"], _term_key),
        sentences=[list(_pieces(sentence)) for sentence in content["sentences"][:_SHOWN]],
    )


def _render(template: str, types: Iterable[str], **values: Any) -> str:
    colours = {name: number % _COLOURS for number, name in enumerate(dict.fromkeys(types))}
    return _environment().get_template(template).render(colours=colours, **values)


@cache
def _environment() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined  # Here, so that `tag` starts sooner.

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


def _grouped(items: Sequence[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Items that say the same of the same string, together, so that a frequent one does not fill the page."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())[:_SHOWN]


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


def run_html(folder: object, result: Mapping[str, Any]) -> str:
    """A run's scores, as a notebook shows them. `result` is its `result.json`."""
    scores = result["scores"]
    rows = [
        (f"{split}: {name}", part.get("strict") or part["known"])
        for split in ("dev", "test")
        if split in scores
        for name, part in (("sources alone", scores["dictionary"][split]), ("tagger", scores[split]))
    ]
    return _render("notebook.html", [], run=result, folder=folder, rows=rows)
