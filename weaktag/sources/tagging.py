"""The rule by which sources override a trained tagger's entities.

Nothing is estimated here, so a record's entities never depend on other records, and the text is streamed. A span of the
tagger's that no source touches stays exactly as it is. Elsewhere:

1. A trusted source's span wins, and an earlier trusted source's over a later one's.
2. A span of the type O removes the untrusted spans that lie within it.
3. With `--combine vote`, a source's span needs half of the votes, and more votes beat a greater length.
4. Of overlapping spans the longest wins. On the same words, the type that most give wins, and then the best score.

Spans that the tagger gave never displace each other. If it finds nested entities, nor do spans of different types of
which one lies inside the other.

A span's score is the best that any of its sources gives it. A span that has no score, or is trusted, has the score 1.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from weaktag.datasets.record import Record
from weaktag.datasets.spans import NOT_AN_ENTITY, Span, Spans
from weaktag.sources.dictionaries.finder import Finder
from weaktag.sources.dictionaries.spelling import type_key
from weaktag.sources.found import MODEL, Found


@dataclass(frozen=True, eq=False)
class Override:
    """One source that is added to a tagger."""

    name: str
    finder: Finder | Callable[[Iterable[Record]], Iterable[Found]]
    """Terms and patterns, or any other source's way of labelling records. Spans count words."""
    mapped: Mapping[str, str]
    """The new names of its types, as `--map` gives them."""
    trusted: bool = False
    is_rule: bool = True
    """A rule's silence is no vote, and its spans of the type O remove others."""

    def label(self, records: Iterable[Record]) -> Iterable[Found]:
        if isinstance(self.finder, Finder):
            return map(Found, map(self.finder.find, records))
        return self.finder(records)

    @cached_property
    def new_names(self) -> dict[str, str]:
        return {type_key(old): new for old, new in self.mapped.items()}


@dataclass(frozen=True, slots=True)
class _Vote:
    """One type that one source gives to some words."""

    source: str
    span: Span
    trusted: bool = False


class Rule:
    """Combines the spans of one record. All count its words.

    Args:
        sources: In the order of their precedence.
        types: The tagger's. A source's `loc` is read as its `LOC`.
        threshold: A span with a lower score is left out before it can displace another.
        by_vote: Whether step 3 applies.
        nested: Whether the tagger finds nested entities.
    """

    def __init__(
        self, sources: Sequence[Override], types: Sequence[str], threshold: float, *, by_vote: bool, nested: bool
    ) -> None:
        self._sources, self._types, self._threshold = sources, types, threshold
        self._by_vote, self._nested = by_vote, nested
        self._names = {type_key(name): name for name in types}

    def entities(self, own: Sequence[Span], found: Sequence[Found]) -> Spans:
        own = [span for span in own if (span.score or 0.0) >= self._threshold]
        votes = [vote for named, it in zip(self._sources, found, strict=True) for vote in self._votes(named, it.spans)]
        if not votes:
            return Spans(own)
        by_edges: dict[tuple[int, int], list[_Vote]] = defaultdict(list)
        outside = Spans(replace(it.span, sources=(it.source,)) for it in votes if it.span.label == NOT_AN_ENTITY)
        for vote in (*(_Vote(MODEL, span) for span in own), *votes):
            if vote.span.label != NOT_AN_ENTITY and not self._is_vetoed(vote, outside):
                by_edges[vote.span.edges].append(vote)
        proposed = [self._best_type(same) for same in by_edges.values()]
        if self._by_vote:
            proposed = [same for same in proposed if self._has_half(same, votes, found)]
        kept: list[Span] = []
        at_word: dict[int, list[Sequence[_Vote]]] = defaultdict(list)
        for same in sorted(proposed, key=self._rank):
            words = range(*same[0].span.edges)
            if all(self._may_overlap(same, other) for word in words for other in at_word[word]):
                for word in words:
                    at_word[word].append(same)
                kept.append(entity := _entity(same))
                if same[0].source == MODEL:  # The tagger may give the same words a second type.
                    rivals = (vote.span for vote in by_edges[entity.edges] if vote.source == MODEL)
                    kept += [span for span in rivals if span.label not in entity.labels]
        return Spans(kept)

    def _is_vetoed(self, vote: _Vote, outside: Spans) -> bool:
        """Whether it lies within a span of the type O. Only an earlier trusted source removes a trusted span."""
        return any(
            veto.start <= vote.span.start and vote.span.end <= veto.end
            for veto in outside.overlapping(*vote.span.edges)
            if not vote.trusted or self._trust(veto.sources) < self._trust([vote.source])
        )

    def _trust(self, names: Collection[str]) -> int:
        """The place of the first of these sources that is trusted."""
        return next((at for at, it in enumerate(self._sources) if it.trusted and it.name in names), len(self._sources))

    def _may_overlap(self, one: Sequence[_Vote], other: Sequence[_Vote]) -> bool:
        if one[0].source == other[0].source == MODEL:
            return True
        outer, inner = Spans([one[0].span, other[0].span])
        return self._nested and inner.end <= outer.end and inner.label != outer.label

    def _votes(self, source: Override, spans: Sequence[Span]) -> Iterator[_Vote]:
        for span in spans:
            score = 1.0 if source.trusted or span.score is None or not 0 <= span.score <= 1 else span.score
            if span.label == NOT_AN_ENTITY:
                if source.trusted or source.is_rule:
                    yield _Vote(source.name, span)
            elif score >= self._threshold:
                renamed = (source.new_names.get(type_key(label), label) for label in span.labels)
                for label in dict.fromkeys(self._names.get(type_key(label), label) for label in renamed):
                    if label != NOT_AN_ENTITY:
                        typed = replace(span, label=label, alternatives=(), score=score)
                        yield _Vote(source.name, typed, source.trusted)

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
                if not named.is_rule and not any(start <= span.start < end for start, end in it.unseen)
            }
        return 2 * len(names) >= len(voters)

    def _rank(self, same: Sequence[_Vote]) -> tuple[float, ...]:
        span, names = same[0].span, {vote.source for vote in same}
        score = max(vote.span.score or 0.0 for vote in same)
        return (
            self._trust(names),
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
    linked = max(votes, key=lambda vote: (vote.span.id is not None, vote.trusted)).span
    return Span(
        *votes[0].span.edges,
        label,
        tuple(alternatives),
        max(vote.span.score or 0.0 for vote in votes),
        id=linked.id,
        id_score=linked.id_score,
        sources=tuple(dict.fromkeys(vote.source for vote in votes)),
    )
