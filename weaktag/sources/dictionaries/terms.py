"""The dictionary in memory: terms with their types and ids, and patterns."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from weaktag.datasets.spans import NOT_AN_ENTITY
from weaktag.sources.dictionaries.patterns import REGEX, TOKENS, Pattern
from weaktag.sources.dictionaries.spelling import folded_spelling


@dataclass(frozen=True, eq=False)
class Dictionary:
    """Each term as it was typed, with its types. Both are sorted, so the order of a file's lines never matters."""

    terms: Mapping[str, tuple[str, ...]]
    decisions: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """The terms and types whose row says `keep` or `remove`, so that an audit does not ask about them again."""
    ids: Mapping[str, str] = field(default_factory=dict)
    """For the terms that have one. Several are sorted and joined by `|`."""
    patterns: Sequence[Pattern] = ()
    typed_ids: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For those of `ids` that have several types: the id of each type that has one."""

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]]) -> "Dictionary":
        """From (term, type) pairs."""
        terms: dict[str, tuple[str, ...]] = {}
        shared: dict[tuple[str, ...], tuple[str, ...]] = {}
        for term, label in pairs:
            types = tuple(sorted({label, *terms[term]})) if term in terms else (label,)
            terms[term] = shared.setdefault(types, types)
        return cls({term: terms[term] for term in sorted(terms)})

    def id_of(self, term: str, label: str) -> str | None:
        """The id that a term has as an entity of one type: `cold` may be both a disease and a temperature."""
        return self.typed_ids[term].get(label) if term in self.typed_ids else self.ids.get(term)

    @cached_property
    def digest(self) -> str:
        patterns = sorted((pattern.expression, pattern.label, pattern.tokens) for pattern in self.patterns)
        return hashlib.sha256(json.dumps([*self.terms.items(), *patterns]).encode()).hexdigest()

    @cached_property
    def index(self) -> tuple[list[str], list[str]]:
        """What a matcher searches: each term's folded spelling, sorted, and the terms in that order."""
        terms = list(self.terms)
        keys = list(map(folded_spelling, terms))
        order = sorted(range(len(keys)), key=keys.__getitem__)
        return [keys[row] for row in order], [terms[row] for row in order]

    @cached_property
    def labels(self) -> set[str]:
        """The types that the terms have."""
        return set().union(*set(self.terms.values()))

    @property
    def has_non_entities(self) -> bool:
        return NOT_AN_ENTITY in self.labels

    def pattern_rows(self) -> Iterator[dict[str, Any]]:
        """The patterns as rows for `write_dictionary`."""
        for pattern in self.patterns:
            regex = TOKENS if pattern.tokens else REGEX
            yield {"term": pattern.expression, "type": pattern.label, "regex": regex, "id": pattern.id}

    def sample(self, share: float, seed: int) -> "Dictionary":
        """A random share of the terms. With one seed, a smaller sample lies within a larger."""
        shuffled = sorted(self.terms, key=lambda term: hashlib.sha256(f"{seed} {term}".encode()).digest())
        kept = sorted(shuffled[: max(1, round(share * len(shuffled)))])
        return replace(self, terms={term: self.terms[term] for term in kept}, decisions={})
