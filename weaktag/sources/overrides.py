"""What a tagger does after its network: it adds its sources' spans, and links all spans to ids.

Every way of tagging goes through `Overrides.applied`. An export carries a copy of this module and of all that it
imports, so they keep to numpy, regex and sentencex.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, tee
from typing import Any

from weaktag.datasets.record import Record, in_words
from weaktag.datasets.spans import Span, span_json
from weaktag.datasets.words import add_spans
from weaktag.sources.dictionaries.finder import Finder
from weaktag.sources.dictionaries.linking import Linker
from weaktag.sources.dictionaries.patterns import Pattern, check_patterns
from weaktag.sources.dictionaries.terms import Dictionary
from weaktag.sources.tagging import Override, Rule

Json = dict[str, Any]
_Sentences = Sequence[Sequence[tuple[str, tuple[int, int]]]]
"""Each word with its offsets."""


@dataclass(frozen=True, eq=False)
class Overrides:
    """A tagger's sources, in the order of their precedence."""

    sources: Sequence[Override] = ()
    by_vote: bool = False
    id_threshold: float | None = None
    found: Counter[str] = field(default_factory=Counter)
    """How many spans each source has given so far."""

    @cached_property
    def linker(self) -> Linker:
        ranked = sorted(self.sources, key=lambda source: not source.trusted)
        dictionaries = [(it.finder.dictionary, it.mapped) for it in ranked if isinstance(it.finder, Finder)]
        return Linker(dictionaries, self.id_threshold)

    def over(self, carried: "Overrides | None") -> "Overrides":
        """These, and after them those that a tagger carries already."""
        if carried is None:
            return self
        sources = list(self.sources)
        for source in carried.sources:
            while any(source.name == other.name for other in sources):
                source = replace(source, name=f"{source.name} (packed)")
            sources.append(source)
        id_threshold = carried.id_threshold if self.id_threshold is None else self.id_threshold
        return Overrides(sources, self.by_vote or carried.by_vote, id_threshold, self.found)

    def applied(
        self, tagged: Iterable[Record], types: Sequence[str], threshold: float = 0.0, nested: bool = False
    ) -> Iterator[Record]:
        """A tagger's records with their final spans, as a stream. `Rule` explains the other arguments."""
        rule = Rule(self.sources, types, threshold, by_vote=self.by_vote, nested=nested)
        return self.linker.linked(self._combined(tagged, rule)) if self.sources else iter(tagged)

    def applied_to_json(
        self, tagged: Sequence[Json], split: Sequence[_Sentences], types: Sequence[str], threshold: float, nested: bool
    ) -> list[Json]:
        """`applied` for an export's `tag.py`, which has records as JSON, and each one's sentences."""
        records = self.applied(map(_record, tagged, split), types, threshold, nested)
        return [{"text": it.text, "spans": [span_json(span, it.text) for span in it.spans]} for it in records]

    def _combined(self, tagged: Iterable[Record], rule: Rule) -> Iterator[Record]:
        records, *copies = tee(tagged, 1 + len(self.sources))
        found = [source.label(map(_without_spans, copy)) for source, copy in zip(self.sources, copies, strict=True)]
        for record, *each in zip(records, *found, strict=True):
            for source, it in zip(self.sources, each, strict=True):
                self.found[source.name] += len(it.spans)
            yield add_spans(_without_spans(record), rule.entities(in_words(record, record.spans), each))

    def as_json(self) -> Json:
        """The content of `dictionaries.json`. Every source must be terms and patterns."""
        sources = list(map(_source_json, self.sources))
        return {"sources": sources, "by_vote": self.by_vote, "id_threshold": self.id_threshold}

    @classmethod
    def of_json(cls, content: Mapping[str, Any]) -> "Overrides":
        return cls(list(map(_source_of, content["sources"])), content["by_vote"], content["id_threshold"])


def _source_json(source: Override) -> Json:
    """Only what tagging needs: not the rows that were removed or proposed, nor the file's path."""
    assert isinstance(source.finder, Finder)
    dictionary, terms = source.finder.dictionary, defaultdict(list)
    for term, types in dictionary.terms.items():
        for label in types:
            terms[label].append(term)
    return {
        "name": source.name,
        "trusted": source.trusted,
        "case": source.finder.case,
        "map": source.mapped,
        "terms": terms,
        "ids": dict(dictionary.ids.items()),
        "ids_by_type": dict(dictionary.typed_ids),
        "patterns": [
            {"expression": it.expression, "label": it.label, "tokens": it.tokens, "id": it.id}
            for it in dictionary.patterns
        ],
    }


def _source_of(content: Mapping[str, Any]) -> Override:
    patterns = [Pattern(place=content["name"], **pattern) for pattern in content["patterns"]]
    check_patterns(patterns)
    terms = Dictionary.of((term, label) for label, own in content["terms"].items() for term in own)
    dictionary = replace(terms, ids=content["ids"], typed_ids=content["ids_by_type"], patterns=patterns)
    return Override(content["name"], Finder(dictionary, content["case"]), content["map"], content["trusted"])


def _record(tagged: Json, sentences: _Sentences) -> Record:
    words = [offsets for sentence in sentences for _, offsets in sentence]
    spans = [Span(it["start"], it["end"], it["label"], score=it["score"]) for it in tagged["spans"]]
    return Record(tagged["text"], words, list(accumulate(map(len, sentences))), spans)


def _without_spans(record: Record) -> Record:
    return replace(record, spans=()) if record.spans else record
