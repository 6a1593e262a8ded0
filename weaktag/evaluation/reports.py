"""HTML for a run, an audit and a notebook, with the analysis of a run's mistakes and its plots.

A page loads nothing, and the templates escape every value.
"""

import base64
import io
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from weaktag.datasets.corpus import Corpus
from weaktag.datasets.pieces import Piece, pieces_of
from weaktag.datasets.spans import Span, Spans
from weaktag.evaluation.changes import summary, titles
from weaktag.evaluation.excerpts import Excerpts
from weaktag.evaluation.provenance import shown_value
from weaktag.evaluation.scores import (
    SHARED_BY_CHANCE,
    by_threshold,
    has_word_edges,
    interval,
    score,
    sentence_counts,
    shared_sentences,
    strict_matches,
)

_EXAMPLES = 5
_CONFUSIONS = 12
_OPENING = 40
_SHOWN, _STRINGS = 100, 1000
_COLOURS = 8
Item = Mapping[str, Any]

Kind = Literal["right", "wrong type", "too long", "too short", "shifted", "joined", "split", "missed", "spurious"]
BOUNDARY_KINDS: tuple[Kind, ...] = ("too long", "too short", "shifted", "joined", "split")

_BLUE, _ORANGE, _GREY = "#2563a8", "#c2570c", "#6b7280"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "weaktag",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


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
    sets = [{"name": split, **_analysis(tagged, trained_on)} for split, tagged in scored.items()]
    corpora = [*trained_on, *(tagged.corpus for tagged in scored.values())]
    return render(
        "report.html",
        [label for corpus in corpora for label in corpus.types],
        name=name,
        result=result,
        sets=sets,
        sample=_sample(sample) if sample else [],
        plots=list(_plots(result, stages=any(each["name"] == "dev" and not each["seen"] for each in sets))),
    )


def opening_of(corpus: Corpus) -> Corpus:
    """Its first sentences, as a corpus that is quick to tag however long its records are."""
    excerpts = Excerpts(corpus)
    numbers = range(min(_OPENING, len(corpus.sentences)))
    return Corpus.of((excerpts.record(number, corpus.entities) for number in numbers), complete=False)


@dataclass(frozen=True)
class Comparison:
    """What the tagger made of one gold entity, or a prediction that stands for none."""

    kind: Kind
    span: Span
    """A gold entity, or a predicted one if it is spurious."""
    predicted: str | None = None
    """The type that was predicted for exactly these words."""


def compare_spans(gold: Corpus, predicted: Sequence[Span]) -> list[Comparison]:
    """One for each gold entity and, if the gold is complete, one for each prediction that explains none.

    A prediction with a gold entity's edges says nothing about the entities in or around it: if `Bank of Ghana` is
    found, `Ghana` is missed, and not found too long.
    """
    known = gold.gold
    matches = strict_matches(known, predicted)
    right = set(matches.values())
    wrong = Spans(span for number, span in enumerate(predicted) if number not in right)
    unmatched = {span.edges for number, span in enumerate(known) if number not in matches and has_word_edges(span)}
    comparisons, explained = [], set[Span]()
    for number, span in enumerate(known):
        if number in matches:
            comparisons.append(Comparison("right", span, predicted[matches[number]].label))
            continue
        touching = wrong.overlapping(*span.edges)
        if same := [other for other in touching if other.edges == span.edges and has_word_edges(span)]:
            touching = same[:1]
            comparisons.append(Comparison("wrong type", span, same[0].label))
        else:
            touching = [other for other in touching if other.edges not in unmatched]
            comparisons.append(Comparison(_boundary_mistake(span, known, touching), span))
        explained.update(touching)
    if gold.complete:
        comparisons += [Comparison("spurious", span) for span in wrong if span not in explained]
    return comparisons


def _boundary_mistake(span: Span, known: Spans, touching: Sequence[Span]) -> Kind:
    if len(touching) != 1:
        return "split" if touching else "missed"
    (other,) = touching
    if any(beside.end <= span.start or span.end <= beside.start for beside in known.overlapping(*other.edges)):
        return "joined"
    if other.start <= span.start and span.end <= other.end:
        return "too long"
    return "too short" if span.start <= other.start and other.end <= span.end else "shifted"


def _analysis(tagged: Tagged, trained_on: Sequence[Corpus]) -> dict[str, Any]:
    gold = tagged.corpus
    judged = compare_spans(gold, tagged.entities)
    matched = {(span.start, span.end) for span in tagged.alone}
    entities = [each for each in judged if each.kind != "spurious"]
    inside = [each for each in entities if (each.span.start, each.span.end) in matched]
    outside = [each for each in entities if (each.span.start, each.span.end) not in matched]
    recall = {"Inside the dictionary": _recall(inside), "Outside the dictionary": _recall(outside)}
    if inner := set(gold.gold.inner()):
        recall["Within another entity"] = _recall([each for each in entities if each.span in inner])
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
        "thresholds": by_threshold(gold.gold, tagged.entities, gold.complete),
        "interval": interval(sentence_counts(gold, tagged.entities)) if gold.complete else None,
        "recall": recall,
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


class Plot(NamedTuple):
    caption: str
    source: str
    """A data URL."""


def _plots(result: Mapping[str, Any], *, stages: bool) -> Iterator[Plot]:
    """Those that a `result.json` has the numbers for. `stages` is whether its dev scores may be shown."""
    details, by_stage = result["details"], result["scores"].get("stages", ())
    if "difficulty" in details:
        caption = "How many labelled words have each difficulty, which is the voters' disagreement."
        yield _plot(caption, _difficulty, details["difficulty"])
    if "curricula" in details:
        caption = "Each curriculum's labelled words, and their mean difficulty. Training adds them from the left."
        yield _plot(caption, _curricula, details["curricula"])
    if stages and len(by_stage) > 1:
        yield _plot("Scores on the dev set after each stage of training.", _stages, by_stage)
    if "rounds" in details:
        yield _plot("What the held-out folds find in each round.", _rounds, details["rounds"])


def _plot(caption: str, draw: Callable[[Any, Any], None], values: Any) -> Plot:
    import matplotlib  # Here, since it is slow to import.
    from matplotlib.figure import Figure

    image = io.BytesIO()
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(4.6, 2.9))
        figure.subplots_adjust(left=0.16, right=0.85, bottom=0.17, top=0.88)
        draw(figure.subplots(), values)
        figure.savefig(image, format="svg", metadata={"Date": None})
    return Plot(caption, "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode())


def _difficulty(axes: Any, histogram: Mapping[str, Sequence[float]]) -> None:
    axes.stairs(histogram["counts"], histogram["edges"], fill=True, color=_BLUE)
    axes.set(xlabel="difficulty", ylabel="labelled words", yscale="symlog", ylim=(0, None))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.locator_params(axis="x", nbins=5)


def _curricula(axes: Any, curricula: Sequence[Mapping[str, Any]]) -> None:
    words, difficulty = ([part[name] for part in curricula] for name in ("words", "difficulty"))
    _bars_and_line(axes, "curriculum", 1, ("labelled words", words), ("mean difficulty", difficulty))


def _rounds(axes: Any, rounds: Sequence[Mapping[str, Any]]) -> None:
    found, recall = [part["predicted"] for part in rounds], [100 * part["known_recall"] for part in rounds]
    _bars_and_line(axes, "round", 0, ("entities found", found), ("recall on known spans, %", recall))


def _bars_and_line(axes: Any, name: str, first: int, bars: tuple[str, list[Any]], line: tuple[str, list[Any]]) -> None:
    numbers = range(first, first + len(bars[1]))
    axes.bar(numbers, bars[1], color=_BLUE, alpha=0.75)
    axes.set_xlabel(name)
    axes.set_ylabel(bars[0], color=_BLUE)
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    right = axes.twinx()
    right.plot(numbers, line[1], marker="o", color=_ORANGE)
    right.set_ylabel(line[0], color=_ORANGE)
    right.set_ylim(bottom=0)


def _stages(axes: Any, stages: Sequence[Mapping[str, Any]]) -> None:
    measures = [stage.get("strict") or stage["known"] for stage in stages]
    for name, label, colour in (("f1", "F1", _BLUE), ("precision", "precision", _ORANGE), ("recall", "recall", _GREY)):
        if name in measures[0]:
            values = [100 * part[name] for part in measures]
            axes.plot(range(1, len(stages) + 1), values, marker="o", label=label, color=colour)
    axes.set(xlabel="stage", ylabel="%")
    axes.locator_params(axis="x", integer=True)
    axes.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))


def audit_page(content: Mapping[str, Any]) -> str:
    """The page for an `audit.json`."""
    return render(
        "audit.html",
        content["data"]["train"]["types"],
        audit=content,
        shown=_SHOWN,
        suspects=_grouped(content["suspect_labels"], _finding_key),
        missed=_grouped(content["missed_entities"], _finding_key),
        harmful=_grouped(content["harmful_terms"], _term_key),
        new=_grouped(content["new_terms"], _term_key),
        sentences=[_pieces(sentence) for sentence in content["sentences"][:_SHOWN]],
    )


def compare_page(compared: Mapping[str, Any]) -> str:
    """The page for what `weaktag compare --json` prints."""
    named = titles(compared)
    return render(
        "compare.html",
        sorted({group[key] for kind in named for group in compared[kind] for key in ("label", "was") if key in group}),
        compared=compared,
        summary=summary(compared),
        titles=named,
        shown=_STRINGS,
        value=shown_value,
        pieces=lambda text, spans: pieces_of(text, (Span(*span) for span in spans)),
    )


def render(template: str, types: Iterable[str], **values: Any) -> str:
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


def _pieces(sentence: Item) -> list[Piece]:
    return pieces_of(sentence["text"], (Span(span["start"], span["end"], span["label"]) for span in sentence["spans"]))


def run_html(folder: object, result: Mapping[str, Any]) -> str:
    """A run's scores, as a notebook shows them. `result` is its `result.json`."""
    scores = result["scores"]
    kinds = {"sources alone": scores["dictionary"], "clean sentences alone": scores.get("clean_alone", {})}
    kinds["tagger"] = scores
    rows = [
        (f"{split}: {name}", part.get("strict") or part["known"])
        for split in ("dev", "test")
        for name, by_split in kinds.items()
        if (part := by_split.get(split))
    ]
    return render("notebook.html", [], run=result, folder=folder, rows=rows)
