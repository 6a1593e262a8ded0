"""Linking: a span gets the id of the nearest term of its type, or that of its long form if it is an abbreviation."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache, reduce
from typing import NamedTuple

from weaktag.datasets.record import Record
from weaktag.datasets.spans import Span, joined_ids
from weaktag.sources.dictionaries.abbreviations import Abbreviations
from weaktag.sources.dictionaries.nearest import NearestTerms
from weaktag.sources.dictionaries.spelling import folded_spelling, folded_word_spelling, spelling, type_key
from weaktag.sources.dictionaries.terms import Dictionary

ID_THRESHOLD = 0.5
_NO_TERM = 0.99
"""The highest score of a string that is no term, such as one with a term's words in another order."""
_FALLBACK = 0.8
"""The dictionary may lack a long form. So the abbreviation's own score, times this, competes with the long form's."""


class Link(NamedTuple):
    id: str | None
    score: float


NO_LINK = Link(None, 0.0)


class Linker:
    """Gives spans the ids of some dictionaries. A type's index is built when a span that is no term first needs it.

    Args:
        dictionaries: Each with the new names of its types, as `--map` gives them. Of several that have a term, the
            first gives its id.
        threshold: A span that is no term needs a higher score to get an id.
    """

    def __init__(
        self, dictionaries: Iterable[tuple[Dictionary, Mapping[str, str]]], threshold: float | None = None
    ) -> None:
        self._threshold = ID_THRESHOLD if threshold is None else threshold
        self._dictionaries = [(it, _type_keys(it, mapped)) for it, mapped in dictionaries if it.ids]
        self._index, self.link = cache(self._index_of), lru_cache(1 << 16)(self._link)

    def linked(self, records: Iterable[Record]) -> Iterator[Record]:
        """The records with ids on their spans. An id that no term gave, such as an annotator's, stays."""
        abbreviations = Abbreviations()
        for record in records:
            if self._dictionaries:
                abbreviations.read(record)
                spans = tuple(self._linked(it, record.text[it.start : it.end], abbreviations) for it in record.spans)
                record = replace(record, spans=spans)
            yield record

    def _linked(self, span: Span, text: str, abbreviations: Abbreviations) -> Span:
        if span.id is not None and not (span.id_score == 1 and self._is_term(text)):
            return span
        link = self.link(text, span.labels)
        if (long := abbreviations.expanded(text)) != text:
            written_out = self.link(long, span.labels)
            link = written_out if written_out.score >= _FALLBACK * link.score else link
        return span if link.id == span.id else replace(span, id=link.id, id_score=link.score or None)

    def _link(self, text: str, labels: Sequence[str]) -> Link:
        """The id of a string that may have any of these types. A term has its own, with the score 1."""
        key, kinds = folded_spelling(text), list(map(type_key, labels))
        for dictionary, keys in self._dictionaries:
            found = [
                (term, identifier)
                for term in _terms(dictionary, key)
                for label in dictionary.terms[term]
                if keys[label] in kinds and (identifier := dictionary.id_of(term, label))
            ]
            if found := [it for it in found if spelling(it[0]) == spelling(text)] or found:
                return Link(reduce(joined_ids, (identifier for _, identifier in found)), 1.0)
        near = filter(None, (self._index(kind).nearest(key) for kind in kinds if self._threshold < _NO_TERM))
        identifier, score = max(near, key=lambda it: it[1], default=(None, 0.0))
        score = round(min(score, _NO_TERM), 4)
        return Link(identifier, score) if score > self._threshold else NO_LINK

    def _is_term(self, text: str) -> bool:
        key = folded_word_spelling(text)
        return any(_terms(dictionary, key) for dictionary, _ in self._dictionaries)

    def _index_of(self, kind: str) -> NearestTerms:
        return NearestTerms(
            (key, identifier)
            for dictionary, keys in self._dictionaries
            if kind in keys.values()
            for key, term in zip(*dictionary.index, strict=True)
            for label in dictionary.terms[term]
            if keys[label] == kind and (identifier := dictionary.id_of(term, label))
        )


def _terms(dictionary: Dictionary, key: str) -> Sequence[str]:
    """Those with this folded spelling."""
    keys, terms = dictionary.index
    return terms[bisect_left(keys, key) : bisect_right(keys, key)]


def _type_keys(dictionary: Dictionary, mapped: Mapping[str, str]) -> dict[str, str]:
    """For each of the dictionary's types, the key of its new name."""
    new = {type_key(old): name for old, name in mapped.items()}
    return {label: type_key(new.get(type_key(label), label)) for label in dictionary.labels}
