"""An audit's findings: suspect labels, missed entities, advice on the dictionary, and what to annotate next."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from weaktag.datasets.corpus import Corpus, Record, Sentences, attach
from weaktag.datasets.spans import Span
from weaktag.evaluation.excerpts import Excerpts
from weaktag.evaluation.votes import Suspect, Votes, choose_sentences, missed_entities, pre_annotations, suspect_labels
from weaktag.sources.dictionaries.dictionary import PROPOSED, Dictionary
from weaktag.sources.dictionaries.linking import NO_LINK, Link, Linker
from weaktag.sources.dictionaries.matching import Matcher
from weaktag.sources.dictionaries.spelling import folded_spelling

_DOUBTFUL, _HARMFUL, _WORTH_ADDING = 0.5, 0.25, 0.9
"""Bounds on a term's support. The last is high because the voters find too many entities."""
_LONGEST_TERM = 100
_MOST_NEW = 100
"""No more than the user will read."""

TypedTerm = tuple[str, str]
"""A term and one of its types."""

MOST_LISTED = 5000


@dataclass(frozen=True)
class Term:
    """A term of the dictionary, or one proposed for it, with the evidence from the text."""

    term: str
    type: str
    spans: Sequence[Span]
    """Its matches."""
    support: float
    """The mean probability that a match is an entity of this type."""
    example: Span
    rather: str | None = None
    """The type that the voters prefer, if they prefer one to O."""
    link: Link = NO_LINK
    """The id that is suggested for a new term."""

    @property
    def matches(self) -> int:
        return len(self.spans)


@dataclass(frozen=True)
class Advice:
    """Which of a dictionary's terms may do harm, and which new ones are worth adding."""

    dictionary: Dictionary
    known: Mapping[TypedTerm, Term]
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
        for row in self._term_rows(excerpts):
            yield row | ({"id": own} if (own := self.dictionary.id_of(row["term"], row["type"])) else {})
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
                **({"id": term.link.id, "id_score": f"{term.link.score:.0%}"} if term.link.id else {}),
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
    dictionary = dictionary or _labelled_strings(votes, excerpts, case)
    keys = {term: folded_spelling(term) for term in dictionary.terms}
    labelled = {votes.key(span) for span in votes.corpus.entities}
    present = [(term, label) for term, types in dictionary.terms.items() if keys[term] in labelled for label in types]
    present = [(term, label) for term, label in present if label in votes.classes]
    known = {entry: _judged(votes, entry, spans) for entry, spans in _matches(votes, present, case).items()}
    harmful = [
        term for entry, term in known.items() if term.support < _DOUBTFUL and dictionary.decisions.get(entry) != "keep"
    ]

    settled = {*keys.values(), *(folded_spelling(term) for term, _ in dictionary.decisions)}
    candidates = set(_strings(votes, excerpts, [span for span in found if votes.key(span) not in settled]))
    # A candidate is judged by all that it would match beside the other terms, not only by where it was found.
    trial = _matches(votes, [*present, *candidates], case)
    new = [_proposed(votes, entry, trial[entry]) for entry in sorted(candidates & trial.keys())]
    new = [term for term in new if term.support >= least_support]
    harmful.sort(key=lambda term: -term.matches * (1 - term.support))
    new.sort(key=lambda term: -term.matches * (2 * term.support - 1))
    return Advice(dictionary, known, harmful, new[:_MOST_NEW] if trusted else [], trusted)


def _labelled_strings(votes: Votes, excerpts: Excerpts, case: str) -> Dictionary:
    """The strings that are labelled at least half of the time. One stray label does not make "in" a term."""
    matches = _matches(votes, _strings(votes, excerpts, votes.corpus.entities), case)
    return Dictionary.of(
        entry
        for entry, spans in matches.items()
        if 2 * sum(bool(votes.labelled[span.start]) for span in spans) >= len(spans)
    )


def _strings(votes: Votes, excerpts: Excerpts, spans: Sequence[Span]) -> list[TypedTerm]:
    """One entry for each string that could be a term: its most frequent spelling and type."""
    seen: dict[str, Counter[TypedTerm]] = defaultdict(Counter)
    for span in sorted(spans, key=lambda span: span.start):
        text = " ".join(excerpts.text(span).split())
        if len(text) <= _LONGEST_TERM and text.isprintable() and any(map(str.isalpha, text)):
            seen[votes.key(span)][text, span.label] += 1
    return [counts.most_common(1)[0][0] for counts in seen.values()]


def _matches(votes: Votes, entries: Collection[TypedTerm], case: str) -> dict[TypedTerm, list[Span]]:
    variants: dict[str, list[TypedTerm]] = defaultdict(list)
    for entry in entries:
        variants[folded_spelling(entry[0])].append(entry)
    matches: dict[TypedTerm, list[Span]] = defaultdict(list)
    if entries:
        for span in Matcher(Dictionary.of(entries), case).find(votes.corpus):
            for term, label in variants[votes.key(span)]:
                if label in span.labels:
                    matches[term, label].append(Span(span.start, span.end, label))
    return matches


def _judged(votes: Votes, entry: TypedTerm, spans: Sequence[Span]) -> Term:
    """A dictionary's term with its support from voters that never saw it. The others have learnt it by heart."""
    rows = np.array([votes.unseen[span.start : span.end].mean(0) for span in spans])
    own, best = votes.classes[entry[1]], int(rows.sum(0).argmax())
    rather = votes.types[best - 1] if best not in (0, own) else None
    return Term(*entry, spans, float(rows[:, own].mean()), spans[int(rows[:, own].argmin())], rather)


def _proposed(votes: Votes, entry: TypedTerm, spans: Sequence[Span]) -> Term:
    support = np.array([votes.support(span) * votes.whole(span) * votes.usual(span) for span in spans])
    return Term(*entry, spans, float(support.mean()), spans[int(support.argmax())])


@dataclass(frozen=True, eq=False)
class Findings:
    """Each list is ranked. Spans count words."""

    excerpts: Excerpts
    suspects: Sequence[Suspect]
    missed: Sequence[Span]
    advice: Advice
    sentences: Sequence[int]
    to_annotate: Sequence[Record]
    """Those sentences, pre-annotated."""

    def as_json(self) -> dict[str, Any]:
        lists: dict[str, Sequence[Any]] = {
            "suspect_labels": self.suspects,
            "missed_entities": self.missed,
            "harmful_terms": self.advice.harmful,
            "new_terms": self.advice.new,
            "sentences": self.sentences,
        }
        return {
            "totals": {name: len(items) for name, items in lists.items()},
            "suspect_labels": [self._suspect(suspect) for suspect in self.suspects[:MOST_LISTED]],
            "missed_entities": [self._scored(span) for span in self.missed[:MOST_LISTED]],
            "harmful_terms": [self._term(term) for term in self.advice.harmful[:MOST_LISTED]],
            "new_terms": [self._term(term) for term in self.advice.new],
            "sentences": [_sentence(record) for record in self.to_annotate],
        }

    def _scored(self, span: Span) -> dict[str, Any]:
        return {"score": round(span.score or 0, 4), **self.excerpts.describe(span)}

    def _suspect(self, suspect: Suspect) -> dict[str, Any]:
        suggestion = suspect.suggestion and self.excerpts.place(suspect.suggestion)
        return {**self._scored(suspect.span), "reason": suspect.reason, "suggestion": suggestion}

    def _term(self, term: Term) -> dict[str, Any]:
        return {
            "term": term.term,
            "type": term.type,
            "action": self.advice.action(term),
            "advice": self.advice.recommendation(term),
            "matches": term.matches,
            "support": round(term.support, 4),
            "rather": term.rather,
            "id": term.link.id,
            "id_score": term.link.score or None,
            "example": self.excerpts.describe(term.example, reach=12),
        }


def examine(
    votes: Votes,
    sentences: int,
    *,
    dictionary: Dictionary | None = None,
    case: str = "smart",
    annotated: Sentences | None = None,
    trusted: bool = True,
    tuned: Votes | None = None,
    linker: Linker | None = None,
) -> Findings:
    """Turn the votes into findings, with a number of `sentences` to annotate that are not among the `annotated`.

    Unless the voters are `trusted`, no change to the dictionary is recommended. `tuned` are the votes after
    training on clean sentences. If given, they choose the sentences and pre-annotate them. `linker` suggests ids.
    """
    excerpts = Excerpts(votes.corpus)
    suspects, missed = suspect_labels(votes), missed_entities(votes)
    corrected = [suspect.suggestion for suspect in suspects if suspect.suggestion]
    advice = advise(votes, excerpts, dictionary, case, [*missed, *corrected], trusted=trusted)
    if linker and advice.dictionary.ids:
        advice = replace(advice, new=_with_ids(advice.new, votes.corpus, linker))
    chosen = choose_sentences(tuned or votes, sentences, annotated)
    spans = pre_annotations(tuned or votes, [suspect.span for suspect in suspects])
    return Findings(excerpts, suspects, missed, advice, chosen, [excerpts.record(number, spans) for number in chosen])


def _with_ids(terms: Sequence[Term], corpus: Corpus, linker: Linker) -> list[Term]:
    """Each with the id that most of its matches get in their documents, which may define it as an abbreviation."""
    matches = sorted(
        ((span, number) for number, it in enumerate(terms) for span in it.spans), key=lambda it: it[0].edges
    )
    records = linker.linked(attach(corpus.records(), (span for span, _ in matches)))
    links = [Counter[Link]() for _ in terms]
    for (_, number), span in zip(matches, (span for record in records for span in record.spans), strict=True):
        if span.id:
            links[number][Link(span.id, span.id_score or 0.0)] += 1
    return [
        replace(it, link=max(own, key=own.__getitem__, default=NO_LINK)) for it, own in zip(terms, links, strict=True)
    ]


def _sentence(record: Record) -> dict[str, Any]:
    spans = [{"start": span.start, "end": span.end, "label": span.label} for span in record.spans]
    return {"record": record.fields["source_record"], "text": record.text, "spans": spans}
