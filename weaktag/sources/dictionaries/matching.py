"""Labelling text with a dictionary's terms, or with the strings that a corpus has labelled."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from statistics import median
from typing import TYPE_CHECKING, Any

from weaktag.datasets.record import Record, in_words
from weaktag.datasets.spans import NOT_AN_ENTITY, Span, covered
from weaktag.datasets.words import add_spans
from weaktag.errors import counted
from weaktag.sources.dictionaries.spelling import Reading, folded_word_spelling, readings, vowels_differ, word_spelling
from weaktag.sources.dictionaries.terms import Dictionary

if TYPE_CHECKING:  # An export carries this module, and has no pyarrow.
    from weaktag.datasets.corpus import Corpus, Sentences

_SHORT = 6
"""Under `smart`, a term of at most this many letters keeps its capitals: `US`, `Will` and `Amazon` are also words."""
_LISTED = 10
_LEAST_REGULAR = 0.1
_BLANK_LINE = re.compile(r"\n\s*\n|\u2029")
_INLINE_ITEM = re.compile(r" +(?:\d+|[A-Za-z]|[ivxIVX]+)[.)]")
"""Sentence rules take `type 2)` for a list's next item."""
_AFTER_A_STEM = re.compile(r"(?<=\w)[\u1100-\u11ff\uac00-\ud7a3]")
"""Where a word starts so, it is a Korean particle."""

_Variant = tuple[str, tuple[str, ...]]
"""A term as it was typed, and its types."""


@dataclass
class Summary:
    """What a matcher has labelled so far. It grows with the dictionary, never with the text."""

    terms: int
    case: str
    sentences: int = 0
    conflicts: int = 0
    """Matches that lost to one that began further left and did not contain them."""
    overruled: int = 0
    """Matches that were dropped because they touched a span of the input."""
    non_entities: int = 0
    """Matches of terms of the type O."""
    matches: Counter[_Variant] = field(default_factory=Counter)
    other_case: Counter[str] = field(default_factory=Counter)
    """Short terms that `smart` did not match because the text lacked their capitals."""
    dictionaries: int = 1

    @classmethod
    def total(cls, parts: Sequence["Summary"]) -> "Summary":
        """The sum of what one or more dictionaries have matched so far in one text."""
        total = cls(sum(part.terms for part in parts), parts[0].case, parts[0].sentences, dictionaries=len(parts))
        for part in parts:
            total.conflicts += part.conflicts
            total.overruled += part.overruled
            total.non_entities += part.non_entities
            total.matches += part.matches
            total.other_case += part.other_case
        return total

    @property
    def spans(self) -> int:
        return self.matches.total()

    @property
    def is_empty(self) -> bool:
        """Whether no term occurred at all."""
        return not (self.spans or self.overruled or self.non_entities)

    def as_json(self) -> dict[str, Any]:
        ranked = sorted(self.matches.items(), key=lambda item: (-item[1], item[0]))
        described = [{"term": term, "types": list(types), "count": count} for (term, types), count in ranked]
        ambiguous = [match for match, ((_, types), _) in zip(described, ranked, strict=True) if len(types) > 1]
        by_type: Counter[str] = Counter()
        for (_, types), count in ranked:
            by_type["|".join(types)] += count
        return {
            "terms": self.terms,
            "case": self.case,
            "sentences": self.sentences,
            "spans": self.spans,
            "types": dict(by_type.most_common()),
            "matched_terms": len({term for term, _ in self.matches}),
            "ambiguous_terms": len(ambiguous),
            "ambiguous": ambiguous[:_LISTED],
            "conflicts": self.conflicts,
            "overruled": self.overruled,
            "other_case": dict(sorted(self.other_case.items(), key=lambda item: (-item[1], item[0]))[:_LISTED]),
            "most_frequent": described[:_LISTED],
        }

    def lines(self) -> list[str]:
        """The summary as plain sentences, the count of spans first."""
        facts = self.as_json()
        who, whose = ("dictionary", "its") if self.dictionaries == 1 else (f"{self.dictionaries} dictionaries", "their")
        lines = [f"The {who} matched {counted(self.spans, 'span')} in {counted(self.sentences, 'sentence')}."]
        if self.matches:
            by_type = ", ".join(f"{name} {count:,}" for name, count in facts["types"].items())
            frequent = ", ".join(f"{match['term']} ({match['count']:,})" for match in facts["most_frequent"])
            lines += [f"By type: {by_type}.", f"Most frequent: {frequent}."]
            lines.append(f"{facts['matched_terms']:,} of {whose} {counted(self.terms, 'term')} occurred.")
        if facts["ambiguous"]:
            listed = ", ".join(f"{match['term']} ({' or '.join(match['types'])})" for match in facts["ambiguous"])
            more = ", ..." if facts["ambiguous_terms"] > _LISTED else "."
            lines.append(f"{counted(facts['ambiguous_terms'], 'ambiguous term')}: {listed}{more}")
        if self.conflicts:
            lines.append(f"{counted(self.conflicts, 'conflict')} between overlapping terms; the leftmost was kept.")
        if self.non_entities:
            lines.append(f"Terms of the type O marked {counted(self.non_entities, 'span')} as no entity.")
        if self.overruled:
            lines.append(f"{counted(self.overruled, 'span')} of the dictionary gave way to the input's own labels.")
        if self.other_case:
            listed = ", ".join(f"{term} ({count:,})" for term, count in facts["other_case"].items())
            lines.append(f"Not matched without their capitals: {listed}. Type them in lower case or use --case ignore.")
        return lines


class Matcher:
    """Finds a dictionary's terms as whole words: the leftmost first, then the longest."""

    def __init__(self, dictionary: Dictionary, case: str = "smart") -> None:
        self.summary = Summary(len(dictionary.terms), case)
        self._case, self._types, self._ids = case, dictionary.terms, dictionary.ids
        self._keys, self._terms = dictionary.index
        self._opening = lru_cache(maxsize=1 << 17)(partial(_first_with, self._keys))

    def label(self, records: Iterable[Record], non_entities: list[Span] | None = None) -> Iterator[Record]:
        """Add the matches to each record. Its own spans stay, and a match that touches one is dropped.

        A match joins the sentences that it crosses, as a label in a file does. The matches of the type O are appended
        to `non_entities`, counted in words from the first record.
        """
        offset = 0
        for record in records:
            taken = covered(in_words(record, record.spans), len(record.words)).tolist() if record.spans else ()
            if matches := list(self._match(record, taken)):
                if non_entities is not None:
                    found = (span for span in matches if span.label == NOT_AN_ENTITY)
                    non_entities += (span.moved(offset + span.start, offset + span.end) for span in found)
                if entities := _entities(matches):
                    record = add_spans(record, entities)
            offset += len(record.words)
            self.summary.sentences += len(record.sentence_ends)
            yield record

    def proposals(self, record: Record) -> list[Span]:
        """The matches, counted in words, with those of the type O and those that only overlap an earlier one."""
        self.summary.sentences += len(record.sentence_ends)
        return list(self._match(record))

    def find(self, corpus: "Corpus") -> list[Span]:
        """What `label` finds in the corpus's text, counted in words as in `Corpus.entities`."""
        return self._find(corpus.records())

    def entities(self, sentences: "Sentences") -> list[Span]:
        """As `find`, for words without their text."""
        from weaktag.datasets.tags import join_words  # Here, since an export does without that module.

        each = (sentences[index] for index in range(len(sentences)))
        return self._find(Record(*join_words(words), (len(words),)) for words in each)

    def _find(self, records: Iterable[Record]) -> list[Span]:
        found: list[Span] = []
        offset = 0
        for record in records:
            entities = _entities(list(self._match(record)))
            found += [Span(offset + it.start, offset + it.end, it.label, it.alternatives) for it in entities]
            offset += len(record.words)
        return found

    @cached_property
    def _pieces(self) -> set[str]:
        return set("".join(self._keys).split())

    def _is_known(self, word: str) -> bool:
        return self._pieces.issuperset(folded_word_spelling(word).split())

    def _match(self, record: Record, taken: Sequence[bool] = ()) -> Iterator[Span]:
        """In order, the matches that lie within no earlier one and touch no word that is `taken`."""
        candidates: dict[tuple[int, int, int], list[str]] = {}
        for reading in readings(record, self._is_known):
            candidates |= dict.fromkeys(self._candidates(reading), reading.words)
        reached = overruled_to = 0
        for start, end, row in sorted(candidates, key=lambda found: (found[0], -found[1])):
            if end <= reached or not _may_be_one_entity(record, start, end):
                continue
            words = candidates[start, end, row][start:end]
            if not (variants := self._variants(row, words)):
                continue
            variant = self._choose(variants, words)
            if variant is None:
                self.summary.other_case[variants[0][0]] += 1
            elif any(taken[start:end]):
                self.summary.overruled += end > overruled_to
                overruled_to = max(overruled_to, end)
            elif start < reached:
                self.summary.conflicts += 1
                yield self._span(start, end, variant)
            else:
                reached = end
                if NOT_AN_ENTITY in variant[1]:
                    self.summary.non_entities += 1
                else:
                    self.summary.matches[variant] += 1
                yield self._span(start, end, variant)

    def _span(self, start: int, end: int, variant: _Variant) -> Span:
        types = (NOT_AN_ENTITY,) if NOT_AN_ENTITY in variant[1] else variant[1]
        identifier = self._ids.get(variant[0])
        return Span(start, end, types[0], types[1:], id=identifier, id_score=1.0 if identifier else None)

    def _candidates(self, reading: Reading) -> Iterator[tuple[int, int, int]]:
        """Every occurrence of a key as whole words: its first word, the word after its last, and its first row.

        A phrase grows by one word at a time, for as long as some key starts with it.
        """
        spellings = list(map(folded_word_spelling, reading.words))
        for start, row in enumerate(map(self._opening, spellings)):
            last, phrase = start, spellings[start]
            while row is not None:
                if self._keys[row] == phrase:
                    yield start, reading.ends.get(last, last + 1), row
                last += 1
                while last < len(spellings) and not spellings[last]:  # An invisible word has no spelling.
                    last += 1
                if last == len(spellings):
                    break
                phrase += spellings[last]
                row = _first_with(self._keys, phrase, row)

    def _variants(self, row: int, words: Sequence[str]) -> list[_Variant]:
        """The terms that have the row's key, except those whose vowel marks, or with `exact` whose case, differ."""
        terms, written = self._terms[row : bisect_right(self._keys, self._keys[row], row)], " ".join(words)
        if self._case == "exact":
            terms = [term for term in terms if word_spelling(term) == "".join(map(word_spelling, words))]
        return [(term, self._types[term]) for term in terms if not vowels_differ(term, written)]

    def _choose(self, variants: Sequence[_Variant], words: Sequence[str]) -> _Variant | None:
        """Of the terms that have the words' key, those that suit their case, as one term with all of their types."""
        if self._case == "smart":
            written = "".join(map(word_spelling, words))
            same = [variant for variant in variants if word_spelling(variant[0]) == written]
            variants = same or [variant for variant in variants if _may_differ(word_spelling(variant[0]), written)]
        if len(variants) > 1:
            return variants[0][0], tuple(sorted({name for _, types in variants for name in types}))
        return variants[0] if variants else None


class Lookup:
    """Finds the strings that a corpus has labelled, in their own case, each with its most frequent type.

    A string that is labelled far less regularly than the others is left out: one stray label on "the" would
    otherwise match everywhere. The bar is relative, because incomplete annotations skip every string at times.
    """

    def __init__(self, corpus: "Corpus") -> None:
        words = corpus.sentences.words.to_pylist()

        def string(span: Span) -> str:
            return "".join(map(word_spelling, words[span.start : span.end]))

        types: dict[str, Counter[str]] = defaultdict(Counter)
        for span in corpus.entities:
            types[string(span)].update(span.labels)
        terms = {term: max(sorted(counts), key=counts.__getitem__) for term, counts in types.items()}
        found = Counter(map(string, Matcher(Dictionary.of(terms.items()), "exact").entities(corpus.sentences)))
        labelled = Counter(map(string, corpus.entities))
        shares = {term: count / max(count, found[term]) for term, count in labelled.items()}
        least = _LEAST_REGULAR * median(map(shares.__getitem__, labelled.elements())) if labelled else 0
        regular = Dictionary.of(entry for entry in terms.items() if shares[entry[0]] >= least)
        self.entities = Matcher(regular, "exact").entities

    def find(self, corpus: "Corpus") -> list[Span]:
        """The matches within sentences, counted in words as in `Corpus.entities`."""
        return self.entities(corpus.sentences)


def _entities(matches: Sequence[Span]) -> list[Span]:
    """Of sorted matches, each that overlaps no earlier entity and lies within no match of the type O."""
    entities: list[Span] = []
    outside_to = 0
    for span in matches:
        if span.label == NOT_AN_ENTITY:
            outside_to = max(outside_to, span.end)
        elif span.end > outside_to and not (entities and span.start < entities[-1].end):
            entities.append(span)
    return entities


def _first_with(keys: Sequence[str], opening: str, start: int = 0) -> int | None:
    """The first of the sorted keys that starts so, if any."""
    row = bisect_left(keys, opening, start)
    return row if opening and row < len(keys) and keys[row].startswith(opening) else None


def _may_be_one_entity(record: Record, start: int, end: int) -> bool:
    """Not from a particle on, and across a sentence's end only if punctuation caused it."""
    text, words, ends = record.text, record.words, record.sentence_ends
    if _AFTER_A_STEM.match(text, words[start][0]):
        return False
    for word in ends[bisect_right(ends, start) : bisect_left(ends, end)]:
        gap = words[word - 1][1], words[word][0]
        if _BLANK_LINE.search(text, *gap) or (text[gap[0] - 1].isalnum() and not _INLINE_ITEM.match(text, gap[0])):
            return False
    return True


def _may_differ(term: str, written: str) -> bool:
    """Whether, under `smart`, a term matches text that differs from it in case."""
    if sum(map(str.isalpha, term)) > _SHORT:
        return True
    return not any(wanted.isupper() and seen.islower() for wanted, seen in zip(term, written, strict=False))
