"""What a source of labels is, and the text that it labels. Built-in sources and plugins all subclass `Source`.

A source's spans count the characters of one record. To be combined, they count words from the start of the whole text.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa

from weaktag.datasets.record import Record, in_words
from weaktag.datasets.spans import NOT_AN_ENTITY, Span, Spans
from weaktag.datasets.words import DEFAULT_SPLITTER, Splitter, add_spans
from weaktag.options import SourceOptions
from weaktag.sources.found import Found

if TYPE_CHECKING:
    from weaktag.datasets.corpus import Corpus, Sentences

Doubt = Callable[["Corpus", "Sentences"], np.ndarray]
"""Learns from labelled sentences, and gives [words]: how unsure it is of each word of other sentences, from 0 to 1."""

INPUT, DICTIONARY, PATTERN, RULE, LABELS, TAGGER = "input", "dictionary", "pattern", "rule", "labels", "tagger"
"""The kinds of sources. `INPUT` is the input's own labels."""
LLM = "llm"
RULES = (DICTIONARY, PATTERN, RULE)


@dataclass(frozen=True)
class SourceContext:
    """What a source may need to know beside its argument."""

    name: str
    """What messages and reports call this source."""
    options: SourceOptions
    splitter: Splitter = DEFAULT_SPLITTER
    seed: int = 0
    doubt: Doubt | None = None
    """Set in the commands that train."""


class Source:
    """Something that labels text. A subclass needs only `label`.

    It is made before any text is read, so its constructor is the place to refuse a wrong argument with `WeaktagError`.

    Args:
        argument: What follows the `=` in `--source NAME=ARGUMENT`, or an empty string.
        context: The source's name and the command's options.
    """

    kind: ClassVar[str] = RULE
    """How far it is trusted at first.

    A `"rule"` is taken to be precise, and its spans of the type O remove those of other sources. A `"tagger"` is
    trusted less the more often it labels a string in one place and not in another. So are `"labels"`, as from an
    annotator or a language model, whose rare types are also dropped if no other source has them.
    """

    def __init__(self, argument: Any, context: SourceContext) -> None:
        self.argument, self.context = argument, context

    def prepare(self, texts: Mapping[str, Sequence[Record]]) -> None:
        """See all the text before labelling any, for example to choose which sentences are worth a request.

        `texts` has `"input"`, and any of `"dev"`, `"test"` and `"clean"`. Only the clean records have their spans.
        `weaktag tag` does not call this: there, what a source finds in a record must not depend on other records.
        """

    def label(self, records: Iterable[Record]) -> Iterable[Found | None]:
        """Yield what is found in each record, in order, or None for a record that the source did not look at.

        It is called once for each text. `records` may be a stream: read ahead for a batch, and no further.
        """
        raise NotImplementedError

    def finish(self) -> None:
        """Called when all text is labelled. Log what the user should know, or raise `WeaktagError`."""


@dataclass(frozen=True, eq=False)
class Labelling:
    """What one source says about a whole text. Spans count words, and may overlap or cross the end of a sentence."""

    name: str
    spans: Sequence[Span]
    seen: np.ndarray
    """[words]: whether the source looked at the word. Where it did not, its silence says nothing."""
    kind: str = LABELS
    trusted: bool = False
    """Its spans are taken as right, and the spans of others that touch them as wrong."""

    @cached_property
    def entities(self) -> list[Span]:
        return [span for span in self.spans if span.label != NOT_AN_ENTITY]

    @cached_property
    def non_entities(self) -> list[Span]:
        return [span for span in self.spans if span.label == NOT_AN_ENTITY]


class Text:
    """Records in memory, with their words counted from the first record."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.records = list(records)
        self.offsets = list(accumulate((len(record.words) for record in self.records), initial=0))

    @property
    def word_count(self) -> int:
        return self.offsets[-1]

    @cached_property
    def words(self) -> pa.LargeStringArray:
        words = [record.text[start:end] for record in self.records for start, end in record.words]
        return pa.array(words, pa.large_string())

    def everywhere(self) -> np.ndarray:
        """`Labelling.seen` of a source that looked at every word."""
        return np.ones(self.word_count, dtype=bool)

    def own_spans(self) -> Spans:
        """The spans that the records came with. Of overlapping ones only the first, or they would compete."""
        by_edges: dict[tuple[int, int], Span] = {}
        for record, offset in zip(self.records, self.offsets, strict=False):
            for span in in_words(record, record.spans):
                edges = offset + span.start, offset + span.end
                by_edges.setdefault(edges, span.moved(*edges))
        return Spans(by_edges.values()).flat()

    def labelled(self, entities: Sequence[Span]) -> Iterator[Record]:
        """The records with these sorted spans. Those of a record's own spans that are not among them stay."""
        starts = [span.start for span in entities]
        for record, offset in zip(self.records, self.offsets, strict=False):
            inside = entities[bisect_left(starts, offset) : bisect_left(starts, offset + len(record.words))]
            spans = [span.moved(span.start - offset, span.end - offset) for span in inside]
            if record.spans:
                known = {(span.edges, label) for span in spans for label in span.labels}
                nested = [span for span in in_words(record, record.spans) if (span.edges, span.label) not in known]
                record, spans = replace(record, spans=()), list(Spans([*spans, *nested]))
            yield add_spans(record, spans)

    def quoted(self, start: int, end: int) -> str:
        """Those words as their record has them."""
        row = bisect_right(self.offsets, start) - 1
        record, offset = self.records[row], self.offsets[row]
        return record.text[record.words[start - offset][0] : record.words[end - offset - 1][1]]
