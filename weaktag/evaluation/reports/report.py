"""A run's report: its scores beside the dictionary's, its mistakes, its plots and some examples."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import Span, Spans
from weaktag.evaluation.bootstrap import interval
from weaktag.evaluation.excerpts import Excerpts
from weaktag.evaluation.mistakes import BOUNDARY_KINDS, Comparison, compare_spans
from weaktag.evaluation.overlap import CHANCE_OVERLAP, shared_sentences
from weaktag.evaluation.reports.figures import plots
from weaktag.evaluation.reports.pages import render
from weaktag.evaluation.scores import by_threshold, score, sentence_counts

_EXAMPLES = 5
_CONFUSIONS = 12
_OPENING = 40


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
        "seen": shared > CHANCE_OVERLAP * len(gold.sentences),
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
