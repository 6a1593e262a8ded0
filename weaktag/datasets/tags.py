"""A label for each word: tags to and from spans, unknown words, and records with flat spans.

One parser reads IO, IOB1, IOB2, BIOES, BMES and BILOU.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from weaktag.datasets.corpus import Corpus, Record, attach
from weaktag.datasets.spans import Span, Spans, warn_left_out
from weaktag.datasets.words import assemble
from weaktag.errors import WeaktagError

UNTYPED = "ENTITY"
"""The type of entities that are tagged just B and I."""

CONTRADICTED = "split in two for contradictory tags, as in B-LOC I-ORG"

_PREFIXED = re.compile(r"([BIMELSUbimelsu])[-_](\S.*)", re.DOTALL)
_SUFFIXED = re.compile(r"(.+)-([BI])")
_ALTERNATIVE = re.compile(r"\|[BIMELSU]-")


class Tag(NamedTuple):
    """`position` is a prefix such as B, or O, or ? for an unknown word, or empty for a bare type."""

    position: str
    labels: tuple[str, ...] = ()


OUTSIDE = Tag("O")
UNKNOWN = Tag("?")


@lru_cache(maxsize=4096)
def parse_tag(text: str) -> Tag:
    if text in ("O", "o"):
        return OUTSIDE
    if text in ("?", "-", "_"):
        return UNKNOWN
    if text in ("B", "I"):
        return Tag(text, (UNTYPED,))
    if match := _PREFIXED.fullmatch(text):
        return Tag(match[1].upper(), tuple(dict.fromkeys(filter(None, _ALTERNATIVE.split(match[2])))) or (match[2],))
    if match := _SUFFIXED.fullmatch(text):
        return Tag(match[2], (match[1],))
    return Tag("", (text,))


def spans_of_tags(tags: Iterable[Tag]) -> list[Span]:
    """The entities, in word positions. A run of one type is one entity unless its prefixes say otherwise."""
    spans = []
    start = 0
    current: tuple[str, ...] = ()
    for index, (position, labels) in enumerate((*tags, OUTSIDE)):
        if current and (labels != current or position in ("B", "S", "U")):
            spans.append(Span(start, index, current[0], current[1:]))
            current = ()
        if labels and not current:
            start, current = index, labels
        if position in ("E", "L", "S", "U"):
            spans.append(Span(start, index + 1, current[0], current[1:]))
            current = ()
    return spans


def contradictions(tags: Sequence[Tag]) -> int:
    """How often an entity begins as one type and goes on as another, as in B-LOC I-ORG."""
    return sum(
        before.position == "B" and tag.position in ("I", "M", "E", "L") and before.labels != tag.labels
        for before, tag in pairwise(tags)
    )


def join_words(words: Sequence[str]) -> tuple[str, tuple[tuple[int, int], ...]]:
    """The words joined by single spaces, and their offsets."""
    offsets = []
    start = 0
    for word in words:
        offsets.append((start, start + len(word)))
        start += len(word) + 1
    return " ".join(words), tuple(offsets)


def tagged_record(
    text: str, words: Sequence[tuple[int, int]], tags: Sequence[Tag], document: int | None = None
) -> Record:
    """One sentence, with a tag for each word or with no tags at all."""
    spans = tuple(
        Span(words[span.start][0], words[span.end - 1][1], span.label, span.alternatives)
        for span in spans_of_tags(tags)
    )
    unknown = tuple(index for index, tag in enumerate(tags) if tag is UNKNOWN)
    return Record(text, words, (len(words),) if words else (), spans, unknown, document)


def tags_of(record: Record) -> list[str]:
    """A flat record's IOB2 tags: `?` for an unknown word, `B-LOC|B-ORG` for a span of either type."""
    tags = ["O"] * len(record.words)
    for index in record.unknown:
        tags[index] = "?"
    for span, covered in zip(record.spans, record.covered_words(), strict=True):
        for index in covered:
            prefix = "B-" if index == covered.start else "I-"
            tags[index] = "|".join(prefix + label for label in span.labels)
    return tags


def mark_partial(record: Record) -> Record:
    """The record with every word outside its spans marked as unknown."""
    labelled = {index for covered in record.covered_words() for index in covered}
    return replace(record, unknown=tuple(index for index in range(len(record.words)) if index not in labelled))


def with_unknown(record: Record, ranges: Sequence[Sequence[int]]) -> Record:
    """Mark as unknown the words that start in the ranges of characters, unless a span covers them."""
    starts = [start for start, _ in record.words]
    marked = set(record.unknown)
    reached = 0
    for start, end in sorted(map(tuple, ranges)):
        marked.update(range(bisect_left(starts, max(start, reached)), bisect_left(starts, end)))
        reached = max(reached, end)
    return replace(record, unknown=tuple(sorted(marked.difference(*record.covered_words()))))


def flat_record(record: Record) -> Record:
    """The record as if it had only the spans that `Spans.flat` keeps: the others cut no word and join no sentences."""
    if len(record.spans) < 2 or (spans := Spans(record.spans)).is_flat:
        return record
    plain = record.without_labels()
    breaks = plain.sentence_breaks()
    flat = assemble(record.text, plain.words, breaks, spans.flat(), record.fields, presplit=record.presplit)
    unknown = [record.words[index] for index in record.unknown]
    if unknown:  # In a partly annotated record, the words of a span that is left out must not become known O.
        unknown += [span.edges for span in spans]
    return with_unknown(replace(flat, document=record.document), unknown)


def flat_records(records: Iterable[Record], consumer: str) -> Iterator[Record]:
    """Each record's `flat_record`. At the end, a warning says how many spans were left out of `consumer`."""
    left_out = 0
    for record in records:
        flat = flat_record(record)
        left_out += len(record.spans) - len(flat.spans)
        yield flat
    warn_left_out(left_out, consumer)


def flat_corpus(corpus: Corpus, consumer: str) -> Corpus:
    """A corpus as it was read, after `flat_records`. One that is flat already is returned itself."""
    if not corpus.span_count or corpus.entities.is_flat:
        return corpus
    return Corpus.of(flat_records(corpus.records(), consumer), complete=corpus.complete)


def keep_share(corpus: Corpus, share: float, seed: int) -> Corpus:
    """Keep a random `share` of the entities, whole; every other word becomes unknown.

    With one seed, a smaller share keeps a subset of what a larger one keeps.
    """
    if not 0 <= share <= 1:
        raise WeaktagError(f"The share of entities to keep must be between 0 and 1, not {share}.")
    entities = corpus.entities
    chosen = np.random.default_rng(seed).permutation(len(entities))[: round(share * len(entities))]
    kept = attach(corpus.records(), (entities[index] for index in sorted(chosen)))
    return Corpus.of(map(mark_partial, kept), complete=False)
