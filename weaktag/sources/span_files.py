"""A file of spans as a source: another labelling of the same records, in any format."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from weaktag.datasets import benchmarks
from weaktag.datasets.corpus import Record
from weaktag.datasets.files import ReadOptions, read_records
from weaktag.datasets.formats.dialects import id_key
from weaktag.datasets.formats.offsets import Quotations
from weaktag.datasets.in_memory import InMemory, Input
from weaktag.datasets.spans import Span
from weaktag.errors import WeaktagError, counted
from weaktag.sources.source import LABELS, Found, Source, SourceContext

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Row:
    """What is kept of one of the file's records. Spans count characters."""

    text: str
    spans: Sequence[Span]
    unknown: Sequence[Span]


class SpanFile(Source):
    """`--labels FILE`. Its rows pair with the input's records by id and by text.

    Several rows for one record are merged. The exception is a text that the input repeats as often as the file does,
    or more often: those repeats pair in their order, since a corpus may label one sentence differently in two places.
    """

    kind = LABELS

    def __init__(self, argument: Input, context: SourceContext) -> None:
        super().__init__(argument, context)
        if argument == "-":
            raise WeaktagError("--labels cannot read standard input. Give a file.")
        if not isinstance(argument, InMemory) and not (
            benchmarks.find(argument) or (argument and Path(argument).expanduser().exists())
        ):
            fix = "Give a file or a folder with spans over the same text."
            raise WeaktagError(f"--labels {argument} does not exist. {fix}")
        self._rows: list[_Row] = []
        self._by_id: dict[str, list[int]] = defaultdict(list)
        self._by_text: dict[str, list[int]] = defaultdict(list)
        self._paired: set[int] = set()
        self._prepared = self._input_has_ids = False
        self._misquoted = 0

    def prepare(self, texts: Mapping[str, Sequence[Record]]) -> None:
        self._read(list(texts.values()))
        self._prepared = True

    def label(self, records: Iterable[Record]) -> Iterator[Found | None]:
        records = list(records)  # A row may give only an id, so the file cannot be read without the input.
        if not self._prepared:
            self._read([records])
        keys = [_squeezed(record.text) for record in records]
        repeats, met = Counter(keys), Counter[str]()
        for record, key in zip(records, keys, strict=True):
            identifier = record.fields.get("id")
            named = [] if identifier is None else self._by_id.get(id_key(identifier), [])
            # The text counts for more than the id, which may come from another numbering.
            if not (numbers := [number for number in named if _squeezed(self._rows[number].text) == key]):
                numbers = self._by_text.get(key, [])
                if self._prepared and 1 < len(numbers) <= repeats[key]:
                    numbers = [numbers[min(met[key], len(numbers) - 1)]]
                    met[key] += 1
            numbers = numbers or [number for number in named if _mostly_the_same(self._rows[number].text, record.text)]
            self._paired.update(numbers)
            yield self._merged([self._rows[number] for number in numbers], record) if numbers else None

    def finish(self) -> None:
        """Refuse a file that labelled nothing, and count what was left over."""
        path, rows = self.argument, self._rows
        if not self._paired:
            first = f" Its first text is {rows[0].text[:60]!r}." if rows else " It gave no record."
            first += "" if self._input_has_ids else " The input's records have no field named id."
            raise WeaktagError(
                f"{path}: none of its records has the id or the text of a record of the input.{first} "
                "--labels takes another labelling of the same records; annotated sentences of other text are --clean."
            )
        if (left := len(rows) - len(self._paired)) and not benchmarks.find(str(path)):
            message = "%s: %d of its %d records pair with no record of the input, by id or by text."
            log.warning(message, path, left, len(rows))
        if count := self._misquoted:
            log.warning("%s: %s skipped for quoting a string that is not in the text", path, counted(count, "span"))

    def _read(self, texts: Sequence[Sequence[Record]]) -> None:
        options = ReadOptions(splitter=self.context.splitter, texts=_texts_by_id(texts))
        self._input_has_ids = bool(options.texts)
        try:
            for record in read_records(self.argument, options):
                if record.fields.get("id") is not None:
                    self._by_id[id_key(record.fields["id"])].append(len(self._rows))
                self._by_text[_squeezed(record.text)].append(len(self._rows))
                unknown = [Span(*record.words[word], "") for word in record.unknown]
                self._rows.append(_Row(record.text, record.spans, unknown))
        except WeaktagError as error:
            hint = " Options for reading apply to INPUT, so give this file to `weaktag convert` with them first."
            raise WeaktagError(f"{error}{hint if ' --' in str(error) else ''}") from None

    def _merged(self, rows: Sequence[_Row], record: Record) -> Found:
        """All of the rows' spans. A word is unseen if every row marks it as unknown."""
        spans = [span for row in rows for span in self._placed(row, row.spans, record)]
        self._misquoted += sum(len(row.spans) for row in rows) - len(spans)
        if not all(row.unknown for row in rows):
            return Found(spans)
        unknown = ({span.edges for span in self._placed(row, row.unknown, record)} for row in rows)
        return Found(spans, sorted(set.intersection(*unknown)))

    def _placed(self, row: _Row, spans: Sequence[Span], record: Record) -> Sequence[Span]:
        """The spans in the record's text, which may be spaced otherwise than the row's, or differ a little."""
        if not spans or row.text == record.text:
            return spans
        if _squeezed(row.text) == _squeezed(record.text):
            before = list(accumulate((not character.isspace() for character in row.text), initial=0))
            places = [place for place, character in enumerate(record.text) if not character.isspace()]
            filled = (span for span in spans if before[span.start] < before[span.end])
            return [span.moved(places[before[span.start]], places[before[span.end] - 1] + 1) for span in filled]
        quotations = Quotations(record.text, self.context.splitter)
        nearest = ((span, quotations.nearest(row.text[span.start : span.end], span.start)) for span in spans)
        return [span.moved(*place) for span, place in nearest if place]


def _texts_by_id(texts: Sequence[Sequence[Record]]) -> dict[str, str | None]:
    """The first of `texts` that has an id decides. None if it gives that id to records that differ."""
    found: dict[str, str | None] = {}
    for records in reversed(texts):
        own: dict[str, str | None] = {}
        for record in records:
            if record.fields.get("id") is not None:
                key = id_key(record.fields["id"])
                own[key] = record.text if own.get(key, record.text) == record.text else None
        found |= own
    return found


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _mostly_the_same(one: str, other: str) -> bool:
    """As when a language model has copied a text with changes."""
    first, second = set(one.lower().split()), set(other.lower().split())
    return 2 * len(first & second) >= max(len(first), len(second))
