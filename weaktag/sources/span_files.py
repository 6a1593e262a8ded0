"""A file of spans as a source: another labelling of the same records, in any format."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from weaktag.datasets import benchmarks
from weaktag.datasets.corpus import Record, Span
from weaktag.datasets.files import ReadOptions, read_records
from weaktag.datasets.formats.dialects import id_key
from weaktag.datasets.formats.offsets import Quotations
from weaktag.errors import WeaktagError
from weaktag.sources.labelling import Labelling
from weaktag.sources.text import Text, in_words

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Answer:
    """What is kept of one of the file's records. Spans count characters."""

    text: str
    spans: Sequence[Span]
    unknown: Sequence[Span]


class SpanFile:
    """`options.texts` has the texts that it may label, by id."""

    def __init__(self, name: str, path: str, options: ReadOptions) -> None:
        self.name, self._path, self._splitter = name, path, options.splitter
        self._answers: list[_Answer] = []
        self._by_id: dict[str, list[int]] = defaultdict(list)
        self._by_text: dict[str, list[int]] = defaultdict(list)
        self._paired: set[int] = set()
        self._has_ids = bool(options.texts)
        self._counts: Counter[str] = Counter()
        try:
            for record in read_records(path, options):
                self._add(record)
        except WeaktagError as error:
            hint = " Options for reading apply to INPUT, so give this file to `weaktag convert` with them first."
            raise WeaktagError(f"{error}{hint if ' --' in str(error) else ''}") from None

    def label(self, text: Text) -> Labelling:
        seen, spans, met = np.zeros(text.word_count, dtype=bool), [], Counter[str]()
        for record, offset in zip(text.records, text.offsets, strict=False):
            own: list[Span] = []
            for number in self._partners(record, met):
                self._paired.add(number)
                answer = self._answers[number]
                seen[offset : offset + len(record.words)] = True
                for span in in_words(record, self._placed(answer, answer.unknown, record)):
                    seen[offset + span.start : offset + span.end] = False
                if not answer.spans:
                    continue
                placed = self._placed(answer, answer.spans, record)
                found = in_words(record, placed)
                self._counts["skipped for quoting a string that is not in the text"] += len(answer.spans) - len(found)
                self._counts["widened to whole words"] += sum(
                    span.start > record.words[it.start][0] or span.end < record.words[it.end - 1][1]
                    for span, it in zip(placed, found, strict=False)
                    if len(placed) == len(found)
                )
                own += found
            spans.append(dict.fromkeys(own))
        return Labelling(self.name, text.gathered(spans), seen)

    def report(self) -> None:
        """Once every text has been labelled: refuse a file that labelled none, and count what was left over."""
        if not self._paired:
            first = f" Its first text is {self._answers[0].text[:60]!r}." if self._answers else " It gave no record."
            first += "" if self._has_ids else " The input's records have no field named id."
            raise WeaktagError(
                f"{self._path}: none of its records has the id or the text of a record of the input.{first} "
                "--labels takes another labelling of the same records; annotated sentences of other text are --clean."
            )
        if (left := len(self._answers) - len(self._paired)) and not benchmarks.find(self._path):
            log.warning(
                "%s: %d of its %d records pair with no record of the input, by id or by text.",
                *(self._path, left, len(self._answers)),
            )
        for what, count in (+self._counts).items():
            log.warning("%s: %d span%s %s", self._path, count, "s" * (count > 1), what)

    def _add(self, record: Record) -> None:
        if record.fields.get("id") is not None:
            self._by_id[id_key(record.fields["id"])].append(len(self._answers))
        self._by_text[_squeezed(record.text)].append(len(self._answers))
        unknown = [Span(*record.words[word], "") for word in record.unknown]
        self._answers.append(_Answer(record.text, record.spans, unknown))

    def _partners(self, record: Record, met: Counter[str]) -> list[int]:
        """By id, unless the texts show that the ids are another numbering. Repeats of a text pair in their order."""
        key, identifier = _squeezed(record.text), record.fields.get("id")
        named = [] if identifier is None else self._by_id.get(id_key(identifier), [])
        if same := [number for number in named if _squeezed(self._answers[number].text) == key]:
            return same
        if alike := self._by_text.get(key):
            met[key] += 1
            return [alike[min(met[key], len(alike)) - 1]]
        return [number for number in named if _mostly_the_same(self._answers[number].text, record.text)]

    def _placed(self, answer: _Answer, spans: Sequence[Span], record: Record) -> Sequence[Span]:
        """The spans in the record's text, which may be spaced otherwise than the answer's, or differ a little."""
        if not spans or answer.text == record.text:
            return spans
        if _squeezed(answer.text) == _squeezed(record.text):
            before = list(accumulate((not character.isspace() for character in answer.text), initial=0))
            places = [place for place, character in enumerate(record.text) if not character.isspace()]
            filled = (span for span in spans if before[span.start] < before[span.end])
            return [span.moved(places[before[span.start]], places[before[span.end] - 1] + 1) for span in filled]
        quotations = Quotations(record.text, self._splitter)
        nearest = ((span, quotations.nearest(answer.text[span.start : span.end], span.start)) for span in spans)
        return [span.moved(*place) for span, place in nearest if place]


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _mostly_the_same(one: str, other: str) -> bool:
    """As when a language model has copied a text with changes."""
    first, second = set(one.lower().split()), set(other.lower().split())
    return 2 * len(first & second) >= max(len(first), len(second))
