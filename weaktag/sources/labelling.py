"""From sources to labels. `label`, `train`, `audit`, `review` and sweeps all go through `Labels`."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import tee
from typing import Any

import numpy as np

from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import NOT_AN_ENTITY, Span
from weaktag.errors import counted
from weaktag.garbage import collecting_garbage_seldom
from weaktag.sources.catalogue import NamedSource, SourceSet
from weaktag.sources.combining import (
    Combined,
    check,
    combine,
    describe,
    lone_source,
    outside_runs,
    runs,
    source_warnings,
)
from weaktag.sources.dictionaries.matching import Summary
from weaktag.sources.dictionaries.spelling import type_key
from weaktag.sources.nested_matches import inner_matches, nesting, outvoted
from weaktag.sources.source import DICTIONARY, INPUT, LABELS, LLM, Labelling, Text

log = logging.getLogger(__name__)

_RARE = 0.1

Renaming = Mapping[tuple[str, str], str | None]
"""For a source's name and one of its types: the type that it becomes, or None if its spans are dropped."""


class Labels:
    """What `sources` make of a text. Take its `records` or its `corpus`, once. The attributes are set by then.

    Args:
        records: The text.
        sources: At least one source.
        keep_labels: Whether the records may have spans of their own. Those win over all others.
        clean: Annotated sentences on which the sources' precision is measured.
        scored: Further texts by name, such as the dev set. Each is labelled by itself and has no bearing on `records`.
    """

    sources: Sequence[dict[str, Any]] = ()
    """What each source gave, as `labels.sources` in `result.json` has it."""
    matched: Summary | None = None
    """What the dictionaries' terms matched."""
    scored: Mapping[str, Sequence[Span]] = {}
    """The entities of each of the scored texts, if some source has seen most of it."""
    unseen: np.ndarray | None = None
    """[words], if a language model is among the sources: whether no source has looked at the word."""

    def __init__(
        self,
        records: Iterable[Record],
        sources: SourceSet,
        *,
        keep_labels: bool = False,
        clean: Corpus | None = None,
        scored: Mapping[str, Corpus] | None = None,
    ) -> None:
        self._records, self._sources, self._clean, self._scored = records, sources, clean, scored or {}
        self._names: Renaming = {}
        # With one list of terms there is nothing to weigh, unless its O terms meet the input's own labels.
        self._streams = len(sources) == 1 and sources.only_terms
        if self._streams and keep_labels:
            self._streams = not sources.dictionary_sources[0].dictionary.has_non_entities

    def records(self) -> Iterator[Record]:
        if self._streams:
            yield from self._match(None)
            self._log_matches()
        else:
            text, combined = self._combine()
            yield from self._labelled(text, combined)
        for warning in source_warnings(self.sources):
            log.warning(warning)

    def corpus(self) -> Corpus:
        """The records, with the words that are known to be no entity and the label model's probabilities."""
        if self._streams:
            vetoes: list[Span] = []
            corpus = Corpus.of(self._match(vetoes), complete=False)
            if self.matched and not self.matched.is_empty:  # Otherwise the caller refuses to train, and says why.
                self._log_matches()
            if vetoes:
                corpus = replace(corpus, outside=outside_runs(vetoes, corpus.entities, corpus.sentences.word_count))
            return self._with_nested(corpus, ())
        text, combined = self._combine()
        corpus = Corpus.of(self._labelled(text, combined), complete=False)
        # A model cannot learn a type that no entity has, nor a span that crosses the end of a sentence.
        types = {label for span in combined.entities for label in span.labels}
        bounds = set(corpus.sentences.bounds.tolist())
        soft = (it for it in combined.soft if it.label in types and bounds.isdisjoint(range(it.start + 1, it.end)))
        outside = [*combined.outside, *self._read_in_full(combined, types)]
        corpus = replace(corpus, outside=outside_runs(outside, combined.entities, text.word_count), soft=tuple(soft))
        return self._with_nested(corpus, combined.labellings)

    def _with_nested(self, corpus: Corpus, labellings: Sequence[Labelling]) -> Corpus:
        matches = list(outvoted(labellings))
        for source in (source for source in self._sources.dictionary_sources if source.dictionary.terms):
            inner = inner_matches(source.matcher, corpus.sentences, corpus.entities)
            found = Labelling(source.context.name, inner, np.ones(0, dtype=bool))
            matches += _renamed(found, self._names, self._sources.options.mapped).entities
        return replace(corpus, nested=nested) if (nested := nesting(matches, corpus)) else corpus

    def _labelled(self, text: Text, combined: Combined) -> Iterator[Record]:
        """Words that are `unseen` are marked as unknown, so that they do not pass for having no entity."""
        for record, offset in zip(text.labelled(combined.entities), text.offsets, strict=False):
            if self.unseen is not None and (unseen := self.unseen[offset : offset + len(record.words)]).any():
                record = replace(record, unknown=np.flatnonzero(unseen).tolist())
            yield record

    def _read_in_full(self, combined: Combined, types: set[str]) -> Sequence[Span]:
        """The runs of words that a language model has seen, if it was asked for every one of the `types`."""
        if (model := self._sources.language_model) is None or not model.types.keys() >= set(map(type_key, types)):
            return ()
        return runs(next(it.seen for it in combined.labellings if it.kind == LLM))

    def _match(self, vetoes: list[Span] | None) -> Iterator[Record]:
        """Stream the text through the one dictionary. Its matches of the type O are appended to `vetoes`."""
        [terms], own_spans = self._sources.dictionary_sources, 0
        ours, theirs = tee(self._records)
        for record, labelled in zip(ours, terms.matcher.label(theirs, vetoes), strict=True):
            own_spans += len(record.spans)
            yield labelled
        self.matched = matched = Summary.total([terms.matcher.summary])
        own = [lone_source(INPUT, INPUT, own_spans)] if own_spans else []
        self.sources = [*own, lone_source(terms.context.name, DICTIONARY, matched.spans, matched.non_entities)]
        self.scored = {name: terms.matcher.find(corpus) for name, corpus in self._scored.items()}

    def _log_matches(self) -> None:
        assert self.matched is not None
        for line in self.matched.lines():
            log.log(logging.INFO if self.matched.spans else logging.WARNING, line)

    @collecting_garbage_seldom()
    def _combine(self) -> tuple[Text, Combined]:
        """Run each source on the whole text, and weigh their spans against each other."""
        text, sources, options, clean = Text(self._records), self._sources, self._sources.options, self._clean
        others = {name: _unlabelled(corpus) for name, corpus in self._scored.items()}
        shown = {"input": text.records, **{name: other.records for name, other in others.items()}}
        if clean:
            others["clean"], shown["clean"] = _unlabelled(clean), list(clean.records())
        for named in sources:
            named.source.prepare(shown)

        labellings = [run_source(named, text) for named in sources]
        if own := text.own_spans():
            labellings.insert(0, Labelling(INPUT, own, text.everywhere(), INPUT, trusted=True))
        if summaries := [it.matcher.summary for it in sources.dictionary_sources if it.dictionary.terms]:
            self.matched = Summary.total(summaries)
        elsewhere = {name: [run_source(named, other) for named in sources] for name, other in others.items()}
        for named in sources:
            named.finish()

        names = self._names = _renaming(labellings, options.mapped)
        labellings = [_renamed(it, names, options.mapped) for it in labellings]
        elsewhere = {name: [_renamed(it, names, options.mapped) for it in each] for name, each in elsewhere.items()}
        checked = check(elsewhere.pop("clean"), clean.gold) if clean else {}
        combined = combine(labellings, text.words, options.combine, checked)
        self.sources = describe(combined, text, checked)
        if model := sources.language_model:
            self.sources = [it | {"llm": model.facts()} if it["kind"] == LLM else it for it in self.sources]
            self.unseen = ~np.any([it.seen for it in labellings], axis=0)
        self.scored = {
            name: combine(present, others[name].words, options.combine, checked).entities
            for name, each in elsewhere.items()
            if (present := [it for it in each if 2 * it.seen.sum() > len(it.seen)])
        }
        for line in (*(self.matched.lines() if self.matched else ()), _total(combined.entities)):
            log.info(line)
        return text, combined


def run_source(named: NamedSource, text: Text) -> Labelling:
    """What one source says about a whole text."""
    spans, seen = list[Span](), text.everywhere()
    for found, offset in zip(named.label(text.records), text.offsets, strict=False):
        spans += [span.moved(offset + span.start, offset + span.end) for span in found.spans]
        for start, end in found.unseen:
            seen[offset + start : offset + end] = False
    return Labelling(named.name, spans, seen, named.source.kind, named.trusted)


def _unlabelled(corpus: Corpus) -> Text:
    return Text(record.without_labels() for record in corpus.records())


def _total(entities: Sequence[Span]) -> str:
    counts = Counter("|".join(span.labels) for span in entities)
    by_type = ", ".join(f"{name} {count:,}" for name, count in counts.most_common())
    return f"The labels have {counted(counts.total(), 'span')}{': ' * bool(counts)}{by_type}."


def _renaming(labellings: Sequence[Labelling], mapped: Mapping[str, str]) -> Renaming:
    """One scheme for the sources' types: `--map`, one spelling for each, and none that a file made up.

    The earliest source that has a type decides its spelling. `mapped` does not apply to the input's own labels.
    """
    targets = {type_key(old): new for old, new in mapped.items()}
    spellings = {type_key(new): new for new in mapped.values()}
    counts = {it.name: Counter(label for span in it.entities for label in span.labels) for it in labellings}
    names: dict[tuple[str, str], str | None] = {}
    for source in labellings:
        for label, count in counts[source.name].most_common():
            key = type_key(label)
            if source.kind == INPUT:
                new = spellings[key] = label
            elif key in targets:
                new = targets[key]
            elif (new := spellings.setdefault(key, label)) != label:
                log.warning("%s: read the type %r as %r (%s).", source.name, label, new, counted(count, "span"))
            names[source.name, label] = None if new == NOT_AN_ENTITY else new
    given = {type_key(label) for it in labellings if it.kind != INPUT for label in counts[it.name]}
    for old in (old for old in mapped if type_key(old) not in given):
        log.warning("--map %s=%s changes nothing: no source gives the type %s in this text.", old, mapped[old], old)
    for source in labellings:
        if source.kind == LABELS and not source.trusted:
            known = {new for (name, _), new in names.items() if name != source.name} | set(mapped.values())
            own = {label: names[source.name, label] for label in counts[source.name]}
            for label in _made_up(own, counts[source.name], known):
                names[source.name, label] = None
                log.warning(
                    "%s: skipped %s of the type %r, which no other source has. --map '%s=%s' keeps it.",
                    *(source.name, counted(counts[source.name][label], "span"), label, label, label),
                )
    return names


def _renamed(source: Labelling, names: Renaming, mapped: Mapping[str, str]) -> Labelling:
    """A type that `names` lacks, since it is only in another text, follows `mapped` alone."""
    targets = {type_key(old): None if new == NOT_AN_ENTITY else new for old, new in mapped.items()}
    changed = {}
    for labels in {span.labels for span in source.entities}:
        new = (names.get((source.name, label), targets.get(type_key(label), label)) for label in labels)
        if (kept := tuple(dict.fromkeys(filter(None, new)))) != labels:
            changed[labels] = kept
    if not changed:
        return source
    pairs = ((span, changed.get(span.labels, span.labels)) for span in source.spans)
    return replace(source, spans=[replace(span, label=new[0], alternatives=new[1:]) for span, new in pairs if new])


def _made_up(new: Mapping[str, str | None], counts: Counter[str], known: set[str | None]) -> list[str]:
    """The rare types that only this file has, if most of its spans follow the others' scheme."""
    totals: Counter[str] = Counter()
    for label, name in new.items():
        if name:
            totals[name] += counts[label]
    if 2 * sum(count for name, count in totals.items() if name in known) < totals.total():
        return []
    rare = {name for name, count in totals.items() if name not in known and count <= max(1, _RARE * totals.total())}
    return [label for label, name in new.items() if name in rare]
