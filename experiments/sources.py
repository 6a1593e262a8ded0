"""How well several sources combine: `python experiments/sources.py conll03-ds bc5cdr-ds --skweak`.

`--skweak` needs `pip install skweak`. What a tagger makes of the labels is the sweep `studies/sources.yaml`.
"""

import random
import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from functools import cache

import typer

from weaktag.datasets import benchmarks
from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import Span
from weaktag.evaluation.scores import score
from weaktag.options import SourceOptions
from weaktag.sources.catalogue import SourceSet
from weaktag.sources.combining import combine
from weaktag.sources.labelling import run_source
from weaktag.sources.source import Labelling, Text

METHODS = ("estimate", "vote", "union")
ADDED = ("random", "twice")


@cache
def gold_of(name: str, split: str) -> Corpus:
    return benchmarks.load(f"{name}:{split}").for_scoring()


@cache
def labellings_of(name: str, split: str) -> tuple[Corpus, Text, list[Labelling]]:
    gold = gold_of(name, split)
    text, sources = Text(record.without_labels() for record in gold.records()), SourceSet(SourceOptions.of(labels=name))
    for named in sources:
        named.source.prepare({"input": text.records})
    return gold, text, [replace(run_source(named, text), name=named.name.partition(":")[2]) for named in sources]


def random_source(text: Text, types: Sequence[str], count: int, seed: int) -> Labelling:
    """Spans of one to three words that do not overlap, each within a sentence."""
    draw, places = random.Random(seed), []
    for record, offset in zip(text.records, text.offsets, strict=False):
        for first, last in zip((0, *record.sentence_ends), record.sentence_ends, strict=False):
            places += [(offset + at, offset + last) for at in range(first + draw.randrange(3), last, 3)]
    chosen = sorted(draw.sample(places, count))
    spans = [Span(start, min(limit, start + draw.randint(1, 3)), draw.choice(types)) for start, limit in chosen]
    return Labelling("random", spans, text.everywhere())


def added_source(row: str, name: str, split: str) -> Labelling:
    """`random` has as many spans as there are entities. `twice` is a copy of the first source."""
    gold, text, sources = labellings_of(name, split)
    return random_source(text, gold.types, len(gold.gold), 0) if row == "random" else replace(sources[0], name="copy")


def f1(gold: Corpus, entities: Sequence[Span]) -> float:
    """An ambiguous span is scored as its first type."""
    return round(100 * float(score(gold, [replace(span, alternatives=()) for span in entities])["strict"]["f1"]), 2)


def skweak_hmm(text: Text, sources: Sequence[Labelling], types: Sequence[str]) -> list[Span]:
    """With its default settings, fitted on the text that it labels. A record is a `Doc`."""
    import spacy
    from skweak.generative import HMM
    from spacy.tokens import Doc
    from spacy.tokens import Span as DocSpan

    vocabulary, words = spacy.blank("en").vocab, text.words.to_pylist()
    docs = [Doc(vocabulary, words[start:end]) for start, end in zip(text.offsets, text.offsets[1:], strict=False)]
    rows = [row for row, doc in enumerate(docs) for _ in doc]
    for source in sources:
        own = defaultdict(list)
        for span in source.spans:
            row = rows[span.start]
            own[row].append(
                DocSpan(docs[row], span.start - text.offsets[row], span.end - text.offsets[row], span.label)
            )
        for row, doc in enumerate(docs):
            doc.spans[source.name] = own[row]
    with redirect_stdout(sys.stderr):
        model = HMM("hmm", list(types))
        model.fit(docs)
    found = (
        (offset, span) for offset, doc in zip(text.offsets, docs, strict=False) for span in model(doc).spans["hmm"]
    )
    return [Span(offset + span.start, offset + span.end, span.label_) for offset, span in found]


def labels(names: list[str], split: str = "gold", skweak: bool = False) -> None:
    """F1 of the combined labels themselves. Only WRENCH's sources cover the splits `valid` and `test`."""
    for name in names:
        gold, text, sources = labellings_of(name, split)
        rows = {it.name: ([it], METHODS[0]) for it in sources} | {method: (sources, method) for method in METHODS}
        rows |= {row: ([*sources, added_source(row, name, split)], "estimate") for row in ADDED}
        for row, (some, method) in rows.items():
            print(f"{name}\t{row}\t{f1(gold, combine(some, text.words, method).entities):.1f}", flush=True)
        combined = combine(sources, text.words, "estimate")
        assert combined.probabilities is not None
        for source, agrees in zip(sources, combined.candidates.agrees, strict=True):
            true = score(gold, source.spans)["strict"]["precision"]
            print(f"{name}\tprecision of {source.name}\t{combined.probabilities[agrees].mean():.2f}, truly {true:.2f}")
        if skweak:
            print(f"{name}\tskweak\t{f1(gold, skweak_hmm(text, sources, gold.types)):.1f}", flush=True)


if __name__ == "__main__":
    typer.run(labels)
