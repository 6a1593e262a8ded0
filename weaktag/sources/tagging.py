"""Add sources to a trained tagger's entities, as `weaktag tag` does.

Nothing is estimated here, so a record's entities never depend on other records, and the text is streamed. A span of the
tagger's that no source touches stays exactly as it is. Elsewhere:

1. A trusted source's span wins, and an earlier trusted source's over a later one's.
2. A span of the type O removes the untrusted spans that lie within it.
3. With `--combine vote`, a source's span needs half of the votes, and more votes beat a greater length.
4. Of overlapping spans the longest wins. On the same words, the type that most give wins, and then the best score.

A span's score is the best that any of its sources gives it. A span that has no score, or is trusted, has the score 1.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import tee

from weaktag.datasets.corpus import Record
from weaktag.datasets.spans import NOT_AN_ENTITY, Span, Spans
from weaktag.datasets.words import add_spans
from weaktag.sources.catalogue import NamedSource, SourceSet
from weaktag.sources.dictionaries.spelling import type_key
from weaktag.sources.source import MODEL, RULES, Found, in_words

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Vote:
    """One type that one source gives to some words."""

    source: str
    span: Span
    trusted: bool = False


def tag_with_sources(
    tagged: Iterable[Record], sources: SourceSet, types: Sequence[str], threshold: float = 0.0
) -> Iterator[Record]:
    """The records that a tagger has tagged, with the spans of `sources` added.

    Args:
        tagged: The tagger's records.
        sources: At least one source.
        types: The tagger's types. A source's `loc` is read as its `LOC`.
        threshold: A span with a lower score is left out before it can displace another.
    """
    rule = _Rule(sources, types, threshold)
    records, *copies = tee(tagged, 1 + len(sources))
    found = [named.label(map(_without_spans, copy)) for named, copy in zip(sources, copies, strict=True)]
    given, kept = Counter[str](), Counter[str]()
    for record, *each in zip(records, *found, strict=True):
        given.update({named.name: len(it.spans) for named, it in zip(sources, each, strict=True)})
        spans = rule.entities(in_words(record, record.spans), each)
        kept.update(name for span in spans for name in span.sources)
        yield add_spans(_without_spans(record), spans)
    for named in sources:
        named.finish()
        level = logging.INFO if given[named.name] else logging.WARNING
        log.log(level, "%s: spans found: %d; among the entities: %d.", named.name, given[named.name], kept[named.name])


class _Rule:
    """Combines the spans of one record. All count its words."""

    def __init__(self, sources: SourceSet, types: Sequence[str], threshold: float) -> None:
        self._sources, self._types, self._threshold = sources, types, threshold
        self._by_vote = sources.options.combine == "vote"
        self._names = {type_key(name): name for name in types}
        self._names |= {
            type_key(old): self._names.get(type_key(new), new) for old, new in sources.options.mapped.items()
        }

    def entities(self, own: Sequence[Span], found: Sequence[Found]) -> Spans:
        own = [span for span in own if (span.score or 0.0) >= self._threshold]
        votes = [vote for named, it in zip(self._sources, found, strict=True) for vote in self._votes(named, it.spans)]
        if not votes:
            return Spans(own)
        vetoes = Spans(vote.span for vote in votes if vote.span.label == NOT_AN_ENTITY)
        by_edges: dict[tuple[int, int], list[_Vote]] = defaultdict(list)
        for vote in (*(_Vote(MODEL, span) for span in own), *votes):
            if vote.span.label != NOT_AN_ENTITY and (vote.trusted or not _lies_within(vote.span, vetoes)):
                by_edges[vote.span.edges].append(vote)
        proposed = [self._best_type(same) for same in by_edges.values()]
        if self._by_vote:
            proposed = [same for same in proposed if self._has_half(same, votes, found)]
        kept: list[Sequence[_Vote]] = []
        # For each word of a kept span, whether a source gave it. The tagger's own spans do not displace each other.
        taken: dict[int, bool] = {}
        for same in sorted(proposed, key=self._rank):
            words, added = range(*same[0].span.edges), same[-1].source != MODEL
            if not any(word in taken and (added or taken[word]) for word in words):
                taken |= dict.fromkeys(words, added)
                kept.append(same)
        return Spans(map(_entity, kept))

    def _votes(self, named: NamedSource, spans: Sequence[Span]) -> Iterator[_Vote]:
        for span in spans:
            score = 1.0 if named.trusted or span.score is None or not 0 <= span.score <= 1 else span.score
            if span.label == NOT_AN_ENTITY:
                if named.trusted or named.source.kind in RULES:
                    yield _Vote(named.name, span)
            elif score >= self._threshold:
                for label in dict.fromkeys(self._names.get(type_key(label), label) for label in span.labels):
                    if label != NOT_AN_ENTITY:
                        typed = replace(span, label=label, alternatives=(), score=score)
                        yield _Vote(named.name, typed, named.trusted)

    def _best_type(self, same: Sequence[_Vote]) -> list[_Vote]:
        """Of the votes for the same words, those for the best type, or for each of the types that tie."""
        trusted = next((vote.source for vote in same if vote.trusted), None)
        by_type: dict[str, list[_Vote]] = defaultdict(list)
        for vote in same:
            by_type[type_key(vote.span.label)].append(vote)

        def support(votes: Sequence[_Vote]) -> tuple[bool, int, float, bool]:
            names, score = {vote.source for vote in votes}, max(vote.span.score or 0.0 for vote in votes)
            return trusted in names, len(names), score, names != {MODEL}

        best = max(map(support, by_type.values()))
        return [vote for vote in same if support(by_type[type_key(vote.span.label)]) == best]

    def _has_half(self, same: Sequence[_Vote], votes: Sequence[_Vote], found: Sequence[Found]) -> bool:
        """The silence of a rule is no vote, and neither is any silence about a type that the tagger lacks."""
        span, names = same[0].span, {vote.source for vote in same}
        if MODEL in names or any(vote.trusted for vote in same):
            return True
        voters = {vote.source for vote in votes if vote.span.start < span.end and span.start < vote.span.end}
        if span.label in self._types:
            voters |= {MODEL} | {
                named.name
                for named, it in zip(self._sources, found, strict=True)
                if named.source.kind not in RULES and not any(start <= span.start < end for start, end in it.unseen)
            }
        return 2 * len(names) >= len(voters)

    def _rank(self, same: Sequence[_Vote]) -> tuple[float, ...]:
        span, names = same[0].span, {vote.source for vote in same}
        trust = next((at for at, it in enumerate(self._sources) if it.trusted and it.name in names), len(self._sources))
        score = max(vote.span.score or 0.0 for vote in same)
        return (
            trust,
            -len(names) * self._by_vote,
            span.start - span.end,
            -len(names),
            -score,
            MODEL in names,
            span.start,
        )


def _entity(votes: Sequence[_Vote]) -> Span:
    if votes[-1].source == MODEL:
        return votes[0].span
    spellings: dict[str, str] = {}
    for vote in votes:
        spellings.setdefault(type_key(vote.span.label), vote.span.label)
    label, *alternatives = spellings.values()
    return Span(
        *votes[0].span.edges,
        label,
        tuple(alternatives),
        max(vote.span.score or 0.0 for vote in votes),
        id=next((vote.span.id for vote in votes if vote.span.id), None),
        sources=tuple(dict.fromkeys(vote.source for vote in votes)),
    )


def _lies_within(span: Span, others: Spans) -> bool:
    return any(other.start <= span.start and span.end <= other.end for other in others.overlapping(*span.edges))


def _without_spans(record: Record) -> Record:
    return replace(record, spans=()) if record.spans else record
