"""Eleven sets of weak labels with validation sentences, on which the recipe is developed. No test set is read.

The forum posts and NCBI-Disease are no benchmarks of weaktag, so they are read from the folder `WEAKTAG_MIRROR`:
`explosion/projects` (Prodigy's ner_drugs tutorial) and `Yinghao-Li/CHMM-ALT` (Li et al. 2021; Doğan et al. 2014).
"""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path

from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.files import read_corpus
from weaktag.datasets.spans import Span
from weaktag.datasets.words import assemble
from weaktag.options import DataOptions
from weaktag.sources.dictionaries.dictionary import read_dictionary
from weaktag.sources.dictionaries.matching import Lookup, Matcher
from weaktag.sources.preparation import prepare

_MOST_RECORDS = 1200


@dataclass(frozen=True)
class LabelSet:
    train: Corpus
    validation: Corpus
    find: Callable[[Corpus], Sequence[Span]]
    """What the labels alone give for other text: the dictionary's matches, or a lookup of the labelled strings."""


def _benchmark(name: str, **options: object) -> LabelSet:
    data = prepare(DataOptions.of(name, dev="none", test="none", **options))
    validation = read_corpus(f"{name}:valid", complete=True).slice(0, _MOST_RECORDS)
    return LabelSet(data.train, validation, Lookup(data.train).find)


def _bc5cdr(share: float | None) -> LabelSet:
    terms = read_dictionary("bc5cdr")
    matcher = Matcher(terms.sample(share, 0) if share else terms, "smart")
    return replace(_benchmark("bc5cdr", dictionary="bc5cdr", dictionary_share=share), find=matcher.find)


def _one_type(name: str, label: str) -> LabelSet:
    whole = _benchmark(name)
    train, validation = (
        corpus.with_entities([span for span in corpus.entities if span.label == label], complete=corpus.complete)
        for corpus in (whole.train, whole.validation)
    )
    return LabelSet(train, validation, Lookup(train).find)


def _forum_posts() -> LabelSet:
    """The annotated training posts: the first 1,000 labelled by the patterns, and the others for validation."""
    folder = Path(os.environ["WEAKTAG_MIRROR"], "explosion/projects/tutorials/ner_drugs/assets")
    posts = read_corpus(folder / "drugs_training.jsonl", complete=True)
    matcher = Matcher(read_dictionary(folder / "drugs_patterns.jsonl"), "smart")
    text = (record.without_labels() for record in posts.slice(0, 1000).records())
    return LabelSet(Corpus.of(matcher.label(text), complete=False), posts.slice(1000).for_scoring(), matcher.find)


def _ncbi() -> LabelSet:
    """Labelled by the uncased core dictionary, the first of its sources."""
    folder = Path(os.environ["WEAKTAG_MIRROR"], "Yinghao-Li/CHMM-ALT/data/NCBI-Disease")

    def record(words: list[str], spans: list[list]) -> Record:
        places = [
            (end - len(word) - 1, end - 1)
            for word, end in zip(words, accumulate(len(w) + 1 for w in words), strict=True)
        ]
        breaks = [end + 1 for word, (_, end) in zip(words[:-1], places, strict=False) if word == "."]
        found = [Span(places[start][0], places[end - 1][1], label) for start, end, label in spans]
        return assemble(" ".join(words), places, breaks, found)

    train, valid = (json.loads((folder / f"{name}.json").read_bytes()).values() for name in ("train", "valid"))
    weak = Corpus.of((record(each["data"]["text"], each["weak_labels"][0]) for each in train), complete=False)
    gold = Corpus.of((record(each["data"]["text"], each["label"]) for each in valid), complete=True)
    return LabelSet(weak, gold, Lookup(weak).find)


LABEL_SETS: dict[str, Callable[[], LabelSet]] = {
    "Webpage": partial(_benchmark, "webpage"),
    "Wikigold": partial(_benchmark, "wikigold"),
    "Wikigold, ORG alone": partial(_one_type, "wikigold", "ORG"),
    "Twitter": partial(_benchmark, "twitter"),
    "Twitter, person alone": partial(_one_type, "twitter", "person"),
    "Forum posts": _forum_posts,
    "BC5CDR": partial(_bc5cdr, None),
    "BC5CDR, a fifth of the terms": partial(_bc5cdr, 0.2),
    "CoNLL03": partial(_benchmark, "conll03-kb"),
    "CoNLL03, LOC alone": partial(_one_type, "conll03-kb", "LOC"),
    "NCBI-Disease": _ncbi,
}
