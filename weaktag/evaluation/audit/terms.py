"""Advice on a dictionary: terms that do harm, and new ones worth adding."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from weaktag.datasets.corpus import Span
from weaktag.evaluation.audit.votes import Votes
from weaktag.evaluation.excerpts import Excerpts
from weaktag.sources.dictionaries.dictionary import PROPOSED, Dictionary
from weaktag.sources.dictionaries.matching import Matcher
from weaktag.sources.dictionaries.spelling import fold, spelling

_DOUBTFUL, _HARMFUL, _WORTH_ADDING = 0.5, 0.25, 0.9
"""Bounds on a term's support. The last is high because the voters find too many entities."""
_LONGEST = 100
_MOST_NEW = 100
"""No more than the user will read."""

Entry = tuple[str, str]
"""A term and one of its types."""


@dataclass(frozen=True)
class Term:
    term: str
    type: str
    spans: Sequence[Span]
    """Its matches."""
    support: float
    """The mean probability that a match is an entity of this type."""
    example: Span
    rather: str | None = None
    """The type that the voters prefer, if they prefer one to O."""

    @property
    def matches(self) -> int:
        return len(self.spans)


@dataclass(frozen=True)
class Advice:
    dictionary: Dictionary
    known: Mapping[Entry, Term]
    """The dictionary's terms that occur in the text."""
    harmful: Sequence[Term]
    new: Sequence[Term]
    trusted: bool
    """If not, the voters failed, so no term is recommended for removal and none is proposed."""

    def recommendation(self, term: Term) -> str:
        """`add`, `remove` or `check`. It takes effect only when the user copies it to the term's `action`."""
        if (term.term, term.type) not in self.known:
            return "add"
        return "remove" if self.trusted and term.support < _HARMFUL else "check"

    def action(self, term: Term) -> str:
        """The action that leaves things as they are: a new term is not used, and a doubtful one still is."""
        return "" if (term.term, term.type) in self.known else PROPOSED

    def rows(self, excerpts: Excerpts) -> Iterator[dict[str, Any]]:
        """The whole dictionary for `write_dictionary`, with the rows that need a decision first."""
        ids = self.dictionary.ids
        for row in self._term_rows(excerpts):
            yield row | ({"id": ids[row["term"]]} if row["term"] in ids else {})
        yield from self.dictionary.pattern_rows()

    def _term_rows(self, excerpts: Excerpts) -> Iterator[dict[str, Any]]:
        for term in (*self.harmful, *self.new):
            yield {
                "term": term.term,
                "type": term.type,
                "action": self.action(term),
                "advice": self.recommendation(term) + (f", rather {term.rather}" if term.rather else ""),
                "matches": term.matches,
                "support": f"{term.support:.0%}",
                "example": "{before}[{text}]{after}".format_map(excerpts.describe(term.example, reach=8)),
            }
        listed = {(term.term, term.type) for term in self.harmful}
        decided = self.dictionary.decisions
        entries = [(term, label) for term, types in self.dictionary.terms.items() for label in types]
        counts = {entry: term.matches for entry, term in self.known.items()}
        for entry in sorted(entries, key=lambda entry: -counts.get(entry, 0)):
            if entry not in listed:
                action = "keep" if decided.get(entry) == "keep" else ""
                yield {"term": entry[0], "type": entry[1], "action": action, "matches": counts.get(entry, 0)}
        for text, label in decided:
            if label not in self.dictionary.terms.get(text, ()):
                yield {"term": text, "type": label, "action": "remove", "advice": "removed earlier"}


def advise(
    votes: Votes,
    excerpts: Excerpts,
    dictionary: Dictionary | None,
    case: str,
    found: Sequence[Span],
    *,
    trusted: bool,
    least_support: float = _WORTH_ADDING,
) -> Advice:
    """`found` are the entities that the labels lack. Without a dictionary, the labelled strings stand for one."""
    dictionary = dictionary or _stand_in(votes, excerpts, case)
    keys = {term: _key(term) for term in dictionary.terms}
    labelled = {votes.key(span) for span in votes.corpus.entities}
    present = [(term, label) for term, types in dictionary.terms.items() if keys[term] in labelled for label in types]
    present = [(term, label) for term, label in present if label in votes.classes]
    known = {entry: _judged(votes, entry, spans) for entry, spans in _matches(votes, present, case).items()}
    harmful = [
        term for entry, term in known.items() if term.support < _DOUBTFUL and dictionary.decisions.get(entry) != "keep"
    ]

    settled = {*keys.values(), *(_key(term) for term, _ in dictionary.decisions)}
    candidates = set(_strings(votes, excerpts, [span for span in found if votes.key(span) not in settled]))
    # A candidate is judged by all that it would match beside the other terms, not only by where it was found.
    trial = _matches(votes, [*present, *candidates], case)
    new = [_proposed(votes, entry, trial[entry]) for entry in sorted(candidates & trial.keys())]
    new = [term for term in new if term.support >= least_support]
    harmful.sort(key=lambda term: -term.matches * (1 - term.support))
    new.sort(key=lambda term: -term.matches * (2 * term.support - 1))
    return Advice(dictionary, known, harmful, new[:_MOST_NEW] if trusted else [], trusted)


def _key(term: str) -> str:
    return fold(spelling(term))


def _stand_in(votes: Votes, excerpts: Excerpts, case: str) -> Dictionary:
    """The strings that are labelled at least half of the time. One stray label does not make "in" a term."""
    matches = _matches(votes, _strings(votes, excerpts, votes.corpus.entities), case)
    return Dictionary.of(
        entry
        for entry, spans in matches.items()
        if 2 * sum(bool(votes.labelled[span.start]) for span in spans) >= len(spans)
    )


def _strings(votes: Votes, excerpts: Excerpts, spans: Sequence[Span]) -> list[Entry]:
    """One entry for each string that could be a term: its most frequent spelling and type."""
    seen: dict[str, Counter[Entry]] = defaultdict(Counter)
    for span in sorted(spans, key=lambda span: span.start):
        text = " ".join(excerpts.text(span).split())
        if len(text) <= _LONGEST and text.isprintable() and any(map(str.isalpha, text)):
            seen[votes.key(span)][text, span.label] += 1
    return [counts.most_common(1)[0][0] for counts in seen.values()]


def _matches(votes: Votes, entries: Collection[Entry], case: str) -> dict[Entry, list[Span]]:
    variants: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        variants[_key(entry[0])].append(entry)
    matches: dict[Entry, list[Span]] = defaultdict(list)
    if entries:
        for span in Matcher(Dictionary.of(entries), case).find(votes.corpus):
            for term, label in variants[votes.key(span)]:
                if label in span.labels:
                    matches[term, label].append(Span(span.start, span.end, label))
    return matches


def _judged(votes: Votes, entry: Entry, spans: Sequence[Span]) -> Term:
    """By voters that never saw the term: the others have only learnt it by heart."""
    rows = np.array([votes.unseen[span.start : span.end].mean(0) for span in spans])
    own, best = votes.classes[entry[1]], int(rows.sum(0).argmax())
    rather = votes.corpus.types[best - 1] if best not in (0, own) else None
    return Term(*entry, spans, float(rows[:, own].mean()), spans[int(rows[:, own].argmin())], rather)


def _proposed(votes: Votes, entry: Entry, spans: Sequence[Span]) -> Term:
    support = np.array([votes.support(span) * votes.whole(span) * votes.usual(span) for span in spans])
    return Term(*entry, spans, float(support.mean()), spans[int(support.argmax())])
