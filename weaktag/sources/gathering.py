"""From the options that name sources to their combined labels on each text."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from weaktag.datasets import benchmarks
from weaktag.datasets.corpus import Corpus, Span
from weaktag.datasets.formats.dialects import id_key
from weaktag.datasets.formats.input_file import ReadOptions
from weaktag.datasets.in_memory import InMemory
from weaktag.datasets.words import Splitter
from weaktag.errors import WeaktagError
from weaktag.options import Matching
from weaktag.sources.combining.combine import Combined, check, combine
from weaktag.sources.dictionaries.dictionary import Dictionary, read_dictionary
from weaktag.sources.dictionaries.matching import Summary
from weaktag.sources.dictionaries.patterns import Pattern, check_patterns
from weaktag.sources.entity_types import renamed, renaming
from weaktag.sources.labelling import DICTIONARY, INPUT, MODEL, PATTERN, Labelling
from weaktag.sources.rules import Rules
from weaktag.sources.span_files import SpanFile
from weaktag.sources.summary import describe
from weaktag.sources.taggers import CachedTagger, Existing
from weaktag.sources.text import Text, in_words

FindTagger = Callable[[str], Existing]


@dataclass(frozen=True, eq=False)
class Gathered:
    text: Text
    combined: Combined
    sources: list[dict[str, Any]]
    """As `labels.sources` has them."""
    matched: Summary | None
    """What the dictionaries' terms matched in the text."""
    elsewhere: Mapping[str, Sequence[Span]]
    """The combined entities of each other text that some source has seen."""

    def lines(self) -> list[str]:
        """What was matched and what came of it, as plain sentences."""
        counts = Counter("|".join(span.labels) for span in self.combined.entities)
        by_type = ", ".join(f"{name} {count:,}" for name, count in counts.most_common())
        total = f"The labels have {counts.total():,} span{'s' * (counts.total() != 1)}{': ' * bool(counts)}{by_type}."
        return [*(self.matched.lines() if self.matched else []), total]

    def corpus(self) -> Corpus:
        """The soft labels leave out a type that no entity has, and a span that crosses the end of a sentence."""
        corpus = Corpus.of(self.text.labelled(self.combined.entities), complete=False)
        types, bounds = {label for span in self.combined.entities for label in span.labels}, corpus.sentences.bounds
        edges = set(bounds.tolist())
        soft = (it for it in self.combined.soft if it.label in types and edges.isdisjoint(range(it.start + 1, it.end)))
        return replace(corpus, outside=tuple(self.combined.outside), soft=tuple(soft))


def read_dictionaries(matching: Matching, seed: int = 0) -> dict[str, Dictionary]:
    """Each dictionary by its path, or the share of its terms that `seed` chooses."""
    found = {path: read_dictionary(path, label=matching.type) for path in dict.fromkeys(matching.dictionary)}
    share = matching.dictionary_share
    return {path: dictionary.sample(share, seed) if share else dictionary for path, dictionary in found.items()}


def lone_dictionary(matching: Matching, dictionaries: Mapping[str, Dictionary]) -> Dictionary | None:
    """The only source, if that is a list of terms. There is then nothing to combine, so the text can be streamed."""
    if len(dictionaries) != 1 or matching.pattern or matching.labels or matching.tagger or matching.map:
        return None
    [dictionary] = dictionaries.values()
    return None if dictionary.patterns else dictionary


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Millions of spans pile up and none is garbage, so Python's usual passes over them take a quarter of the time."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000, 100, 100)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


class Gatherer:
    """Making one checks all that can be checked without the text."""

    def __init__(
        self,
        matching: Matching,
        dictionaries: Mapping[str, Dictionary],
        splitter: Splitter,
        find_tagger: FindTagger | None = None,
    ) -> None:
        files = {path: given for given in matching.labels for path in _span_files(given)}
        names = source_names([*dictionaries, *files, *matching.tagger])
        self._matching, self._splitter, self._files = matching, splitter, {path: names[path] for path in files}
        self._rules = [Rules(names[path], DICTIONARY, terms, matching.case) for path, terms in dictionaries.items()]
        for given, (label, expression) in matching.patterns.items():
            check_patterns(patterns := [Pattern(expression, label, "--pattern")])
            self._rules.append(Rules(given, PATTERN, Dictionary({}, patterns=patterns), matching.case))
        self._taggers = []
        for given in dict.fromkeys(matching.tagger):
            assert find_tagger is not None, "models are a layer above: the caller says how to find one"
            self._taggers.append(CachedTagger(names[given], find_tagger(given)))
        trusted = {it for it in matching.given if it in matching.trust or Path(it).name in matching.trust}
        self._trusted = {names.get(it, it) for it in (*trusted, *(path for path in files if files[path] in trusted))}

    @_collecting_seldom()
    def gather(
        self,
        text: Text,
        *,
        own: str = INPUT,
        clean: Corpus | None = None,
        others: Mapping[str, Corpus] | None = None,
    ) -> Gathered:
        """Label `text`, whose own spans are one more source: the user's, which are trusted, or the `MODEL`'s.

        The sources are scored on `clean`. Each of the `others` is labelled by itself, and has no bearing on `text`.
        """
        corpora = {**(others or {}), **({"clean": clean} if clean else {})}
        texts = {name: Text(it.without_labels() for it in corpus.records()) for name, corpus in corpora.items()}
        options = ReadOptions(splitter=self._splitter, texts=_by_id([text, *texts.values()]))
        files = [SpanFile(name, path, options) for path, name in self._files.items()]
        sources: list[Rules | SpanFile | CachedTagger] = [*self._rules, *self._taggers, *files]

        def labellings_of(text: Text) -> list[Labelling]:
            return [replace(source.label(text), trusted=source.name in self._trusted) for source in sources]

        labellings = labellings_of(text)
        if (spans := text.gathered(in_words(record, record.spans) for record in text.records)) or own == MODEL:
            labellings.insert(0, Labelling(own, spans, text.everywhere(), own, trusted=own == INPUT))
        matched = Summary.total([rules.matcher.summary for rules in self._rules if rules.matcher])
        elsewhere = {name: labellings_of(other) for name, other in texts.items()}
        for source in sources:
            source.report()
        mapped, method = self._matching.mapped, self._matching.combine
        names = renaming(labellings, mapped)
        elsewhere = {name: [renamed(it, names, mapped) for it in each] for name, each in elsewhere.items()}
        checked = check(elsewhere.pop("clean"), clean.gold) if clean else {}
        combined = combine([renamed(it, names, mapped) for it in labellings], text.words, method, checked)
        found = {
            name: combine(present, texts[name].words, method, checked).entities
            for name, each in elsewhere.items()
            if (present := [it for it in each if 2 * it.seen.sum() > len(it.seen)])
        }
        return Gathered(text, combined, describe(combined, text, checked), matched, found)


def _span_files(given: str) -> list[str]:
    """A benchmark's name stands for all of its sources."""
    if (found := benchmarks.find(given)) and found[0].sources and ":" not in given:
        return [f"{found[0].name}:{source}" for source in found[0].sources]
    if given == "-":
        raise WeaktagError("--labels cannot read standard input. Give a file.")
    if not found and not isinstance(given, InMemory) and not (given and Path(given).expanduser().exists()):
        raise WeaktagError(f"--labels {given} does not exist. Give a file or a folder with spans over the same text.")
    return [given]


def source_names(given: Sequence[str]) -> dict[str, str]:
    """A file goes by its name without its folders, unless another source has that name too."""
    short = {it: Path(it).name if Path(it).expanduser().exists() else it for it in given}
    counts = Counter([INPUT, MODEL, "", *short.values()])
    return {it: name if counts[name] == 1 else it if it != name else f"./{it}" for it, name in short.items()}


def _by_id(texts: Sequence[Text]) -> dict[str, str | None]:
    """The first of `texts` that has an id decides. None if it gives that id to records that differ."""
    found: dict[str, str | None] = {}
    for text in reversed(texts):
        own: dict[str, str | None] = {}
        for record in text.records:
            if record.fields.get("id") is not None:
                key = id_key(record.fields["id"])
                own[key] = record.text if own.get(key, record.text) == record.text else None
        found |= own
    return found
