"""From the options that name sources to sources that are ready to run."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import tee, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from weaktag.datasets import benchmarks
from weaktag.datasets.corpus import Record
from weaktag.datasets.in_memory import Input
from weaktag.datasets.record import touched_words
from weaktag.datasets.spans import Span
from weaktag.datasets.words import DEFAULT_SPLITTER, Splitter
from weaktag.errors import WeaktagError, counted, unknown_name
from weaktag.extensions import find_class
from weaktag.options import SourceOptions
from weaktag.sources.dictionaries.dictionary import Dictionary, merged
from weaktag.sources.found import MODEL
from weaktag.sources.overrides import Overrides
from weaktag.sources.rules import DictionarySource, PackableSource
from weaktag.sources.source import INPUT, LABELS, LLM, RULES, TAGGER, Doubt, Found, Source, SourceContext
from weaktag.sources.tagging import Override

if TYPE_CHECKING:
    from weaktag.sources.llm.source import LanguageModel

log = logging.getLogger(__name__)

BUILT_IN = {
    "dictionary": "weaktag.sources.rules:DictionarySource",
    "pattern": "weaktag.sources.rules:PatternSource",
    "tagger": "weaktag.sources.taggers:TaggerSource",
    "labels": "weaktag.sources.span_files:SpanFile",
    "llm": "weaktag.sources.llm.source:LanguageModel",
}
"""Each has an option of its name. Where sources tie, the one that is earlier here wins."""
ENTRY_POINTS = "weaktag.sources"
_ENDED: Any = object()


@dataclass(frozen=True, eq=False)
class NamedSource:
    """A source with the name and the trust that the user gave it. What it yields is checked here."""

    name: str
    source: Source
    trusted: bool = False
    _counts: Counter[str] = field(default_factory=Counter)

    def label(self, records: Iterable[Record]) -> Iterator[Found]:
        """What the source finds in each record, counted in the record's words."""
        ours, theirs = tee(records)
        for record, found in zip_longest(ours, self.source.label(theirs), fillvalue=_ENDED):
            if record is _ENDED or not (found is None or isinstance(found, Found)):
                raise WeaktagError(f"The source {self.name} must yield one Found, or None, for each record.")
            if found is None:
                yield Found([], [(0, len(record.words))])
            else:
                unseen = [touched_words(record, *part) for part in found.unseen]
                yield Found(self._in_words(record, found.spans), unseen)

    def finish(self) -> None:
        self.source.finish()
        for what, count in self._counts.items():
            log.warning("%s: %s %s", self.name, counted(count, "span"), what)

    def _in_words(self, record: Record, spans: Iterable[Span]) -> list[Span]:
        moved = []
        for span in spans:
            if not _is_valid(span, record):
                raise WeaktagError(
                    f"The source {self.name} gave {span!r:.100} for the text {record.text[:60]!r}. A Span needs a "
                    "start and an end within the text, a type, and a float or None as its score."
                )
            first, end = touched_words(record, span.start, span.end)
            if first >= end:
                self._counts["skipped for covering no word"] += 1
                continue
            if span.start > record.words[first][0] or span.end < record.words[end - 1][1]:
                self._counts["widened to whole words"] += 1
            moved.append(span.moved(first, end))
        # An annotator or a language model may give a span twice, and it is still one vote.
        return list(dict.fromkeys(moved)) if self.source.kind == LABELS else moved


class SourceSet(list[NamedSource]):
    """The sources that `options` name. Making it checks all that can be checked without the text.

    `seed` decides which terms `--dictionary-share` keeps. With `doubt`, a language model is asked about doubtful
    sentences too, and not only about varied ones.
    """

    def __init__(
        self, options: SourceOptions, splitter: Splitter = DEFAULT_SPLITTER, seed: int = 0, doubt: Doubt | None = None
    ) -> None:
        self.options = options
        requests = list({request.full_name: request for request in _requests(options)}.values())
        for request, name in zip(requests, _short_names(requests), strict=True):
            kind = find_class("source", request.class_name, BUILT_IN, ENTRY_POINTS, Source)
            if kind.label is Source.label:
                raise WeaktagError(f"The source {name} has no method label(self, records). Add one.")
            if kind.kind not in (*RULES, LABELS, TAGGER) and request.class_name != LLM:
                raise unknown_name(f"kind of the source {name},", str(kind.kind), (*RULES, LABELS, TAGGER))
            source = kind(request.argument, SourceContext(name, options, splitter, seed, doubt))
            trusted = request.given in options.trust or Path(request.given).name in options.trust
            self.append(NamedSource(name, source, trusted))

    @property
    def dictionary_sources(self) -> list[DictionarySource]:
        return [named.source for named in self if isinstance(named.source, DictionarySource)]

    @property
    def language_model(self) -> "LanguageModel | None":
        return next((cast("LanguageModel", named.source) for named in self if named.source.kind == LLM), None)

    @cached_property
    def dictionary(self) -> Dictionary | None:
        """All the dictionaries as one."""
        by_path = {str(source.argument): source.dictionary for source in self.dictionary_sources}
        return merged(by_path) if by_path else None

    def overrides(self, id_threshold: float | None = None) -> Overrides:
        """The sources as a tagger takes them."""
        sources = [
            Override(
                named.name,
                named.source.finder if isinstance(named.source, PackableSource) else named.label,
                self.options.mapped,
                named.trusted,
                is_rule=named.source.kind in RULES,
            )
            for named in self
        ]
        return Overrides(sources, self.options.combine == "vote", id_threshold)

    @property
    def only_terms(self) -> bool:
        """Whether every source is a dictionary without patterns, and no type is renamed."""
        of_terms = [source for source in self.dictionary_sources if not source.dictionary.patterns]
        return 0 < len(of_terms) == len(self) and not self.options.map


class _Request(NamedTuple):
    class_name: str
    argument: Input
    full_name: str
    given: str
    """As the user wrote it, and as `--trust` names it."""
    may_be_file: bool = False


def _requests(options: SourceOptions) -> Iterator[_Request]:
    for class_name in BUILT_IN:
        several = getattr(options, class_name) or ()
        for given in [several] if isinstance(several, str) else several:
            for argument in _span_files(given) if class_name == "labels" else [given]:
                yield _Request(class_name, argument, str(argument), str(given), class_name not in ("pattern", LLM))
    for given in options.source:
        class_name, _, argument = given.partition("=")
        yield _Request(class_name.strip(), argument, given, given)


def _span_files(given: Input) -> list[Input]:
    """A benchmark's name stands for all of its sources."""
    if isinstance(given, str) and ":" not in given and (found := benchmarks.find(given)) and found[0].sources:
        return [f"{found[0].name}:{source}" for source in found[0].sources]
    return [given]


def _short_names(requests: Sequence[_Request]) -> list[str]:
    """A file goes by its name without its folders, unless another source has that name too."""
    full = [request.full_name for request in requests]
    short = [
        Path(it.full_name).name if it.may_be_file and Path(it.full_name).expanduser().exists() else it.full_name
        for it in requests
    ]
    counts = Counter([INPUT, MODEL, "", *short])
    return [
        name if counts[name] == 1 else path if path != name else f"./{path}"
        for path, name in zip(full, short, strict=True)
    ]


def _is_valid(span: Any, record: Record) -> bool:
    return (
        isinstance(span, Span)
        and 0 <= span.start <= span.end <= len(record.text)
        and isinstance(span.label, str)
        and bool(span.label)
        and (span.score is None or isinstance(span.score, float | int))
    )
