"""An input being read: its lines, the limits on its size, and what the reader has to say about it."""

import gzip
import io
import logging
import sys
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from weaktag.datasets.corpus import Record
from weaktag.datasets.spans import Span
from weaktag.datasets.words import DEFAULT_SPLITTER, Splitter
from weaktag.errors import WeaktagError, counted

log = logging.getLogger(__name__)

MAX_DOCUMENT = 5_000_000
"""Characters in one record's text."""
MAX_LINE = 20_000_000
"""Characters in one line, which may hold a document and its annotations."""
MAX_WHOLE = 500_000_000
"""Characters or bytes in a file that cannot be read piece by piece."""
MAX_EXPANSION = 200
"""How many times its own size a compressed file may unpack to, once past `FREE_EXPANSION` bytes."""
FREE_EXPANSION = 5_000_000
MAX_ROWS_PER_BYTE = 5
"""How many lines or rows it may unpack to, once past `FREE_ROWS`. Each costs time, however short it is."""
FREE_ROWS = 500_000

_MARK = "\ufeff"
"""A byte-order mark. Files that were joined each bring one, at the start of a line."""
_HEAD_LINES = 5000
_HEAD_CHARACTERS = 200_000


class Unit(StrEnum):
    """What a span's offsets count."""

    CHARACTERS = "offsets count characters"
    WORDS = "offsets count words, without the end"
    WORDS_WITH_END = "offsets count words, with the end"


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a file. A column is a name, or a number counted from 1."""

    format: str | None = None
    word_column: int | str | None = None
    tag_column: int | str | None = None
    text_column: int | str | None = None
    utf16: bool = False
    """Offsets count UTF-16 units, as JavaScript does, and not code points."""
    partial: bool = False
    """Words outside the spans are unknown."""
    record: str | None = None
    """What makes a record of plain text: a `line`, as by default, a `paragraph` or the `file`."""
    splitter: Splitter = DEFAULT_SPLITTER
    split: bool = True
    """Without it, a reader may leave raw text without words and sentences."""
    texts: Mapping[str, str | None] | None = field(default=None, compare=False)
    """Set for a file that labels another input's records, to their texts by id: None for an id that several share.

    A record may then leave its text out. Flawed spans are corrected or skipped, and those that overlap are all kept.
    """


class InputFile:
    """A file, or standard input if `path` is None. It is read once, so a pipe will do."""

    def __init__(self, path: Path | None, options: ReadOptions, labels: bool = True) -> None:
        self.path = path
        self.options = options
        self.labels = labels
        self.is_source = options.texts is not None
        """It labels another input's records, as a file given to --labels does."""
        self.name = "standard input" if path is None else str(path)
        self.format = ""
        """The format that it is read in, once that is chosen."""
        self.unit: Unit | None = None
        """What its offsets count, if the format says."""
        self.text_field = None if options.text_column is None else str(options.text_column)
        """The field with the text, if the user or a table's header names it."""
        self.notes: dict[str, None] = {}
        """How it is being read, such as "words in column 2", in order."""
        self.passed_over: Counter[str] = Counter()
        self._counts: Counter[tuple[str, str]] = Counter()
        self._open = ExitStack()
        self._ahead: list[str] = []
        self._unpacked = 0

    def __enter__(self) -> "InputFile":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._open.close()
        if kind is None:
            for notice in self.notices():
                log.warning("%s: %s", self.name, notice)

    @property
    def compressed(self) -> bool:
        return self.path is not None and self.path.suffix.lower() == ".gz"

    @property
    def suffix(self) -> str:
        return "" if self.path is None else suffix_of(self.path)

    def error(self, place: str | None, problem: str) -> WeaktagError:
        return WeaktagError(f"{self.name}, {place}: {problem}" if place else f"{self.name}: {problem}")

    def count(self, noun: str, what: str, number: int = 1) -> None:
        """Add to a notice such as "2 spans trimmed", which is given once the input has been read."""
        if number:
            self._counts[noun, what] += number

    def notices(self) -> list[str]:
        return [f"{counted(count, noun)} {what}" for (noun, what), count in self._counts.items()]

    def note(self, how: str) -> None:
        self.notes[how] = None

    def pass_over(self, noun: str, number: int = 1) -> None:
        """Count what a format may well hold and weaktag has no use for, such as a comment. It earns no warning."""
        if number:
            self.passed_over[noun] += number

    def segment(self, text: str, spans: Sequence[Span] = (), fields: Mapping[str, Any] | None = None) -> Record:
        return self.options.splitter.segment(text, spans, fields)

    def adopt_counts(self, part: "InputFile") -> None:
        """Take over the notices of one of this input's files, so that a folder gives each notice once."""
        self._counts += part._counts
        self.passed_over += part.passed_over
        self.notes |= part.notes
        part._counts.clear()

    def check_length(self, place: str | None, length: int) -> None:
        if length > MAX_DOCUMENT:
            raise self.error(place, f"the text is longer than {MAX_DOCUMENT:,} characters. Split it into parts.")

    def check_whole(self) -> None:
        """For a reader that keeps all of the file in memory. It is called as the file is read."""
        if self._unpacked > MAX_WHOLE:
            raise self.error(None, f"the file is longer than {MAX_WHOLE:,} characters. Split it into several files.")

    def check_expansion(self, packed: int, *, size: int = 0, rows: int = 0, fix: str = "unpack it first") -> None:
        """Refuse `packed` bytes that unpack to far more bytes or rows than real data does."""
        if size > max(FREE_EXPANSION, MAX_EXPANSION * packed):
            raise self.error(None, f"it unpacks to over {MAX_EXPANSION} times its size. If that is right, {fix}.")
        if rows > max(FREE_ROWS, MAX_ROWS_PER_BYTE * packed):
            raise self.error(None, f"its {packed:,} bytes unpack to {rows:,} rows or more. If that is right, {fix}.")

    def first_line(self) -> str:
        """The first line that is not blank, without using it up."""
        while not (self._ahead and self._ahead[-1].strip()) and len(self._ahead) < _HEAD_LINES and self._look_ahead():
            pass
        return next(filter(None, (line.strip() for line in self._ahead)), "")

    def head(self) -> list[str]:
        """The first lines, without using them up."""
        size = sum(map(len, self._ahead))
        while len(self._ahead) < _HEAD_LINES and size < _HEAD_CHARACTERS and self._look_ahead():
            size += len(self._ahead[-1])
        return list(self._ahead)

    def lines(self) -> Iterator[str]:
        """Every line, with its line end."""
        ahead, self._ahead = self._ahead, []
        return chain(ahead, self._lines)

    def text(self) -> str:
        """All of the text, with its line ends as they are."""
        return self._rest(MAX_WHOLE).replace(f"\n{_MARK}", "\n")

    def document(self) -> str:
        """The file as one record's text. It is untouched, since offsets point into it."""
        text = self._rest(MAX_DOCUMENT)
        self.check_length(None, len(text))
        return text

    def content(self) -> bytes:
        """All of the bytes of a binary file."""
        with self._reading():
            content = self._bytes.read(MAX_WHOLE + 1)
        self._unpacked = len(content)
        self.check_whole()
        return content

    def _rest(self, limit: int) -> str:
        with self._reading():
            rest = self._text.read(limit + 1)
        self._check_start(rest)
        self._unpacked += len(rest)
        self.check_whole()
        return "".join([*self._ahead, rest])

    def _look_ahead(self) -> bool:
        if line := next(self._lines, ""):
            self._ahead.append(line)
        return bool(line)

    @cached_property
    def _lines(self) -> Iterator[str]:
        with self._reading():
            for number, line in enumerate(iter(partial(self._text.readline, MAX_LINE + 1), ""), 1):
                if number == 1:
                    self._check_start(line)
                if len(line) > MAX_LINE:
                    problem = f"the line is longer than {MAX_LINE:,} characters. Put each document on its own line."
                    raise self.error(f"line {number}", problem)
                self._unpacked += len(line)
                yield line.removeprefix(_MARK)

    @cached_property
    def _bytes(self) -> Any:
        if self.path is None:
            return sys.stdin.buffer
        stream: IO[bytes] = self._open.enter_context(self.path.open("rb"))
        if not self.compressed:
            return stream
        stream = stream if stream.seekable() else io.BytesIO(stream.read(MAX_WHOLE))
        packed, size, lines = stream.seek(0, io.SEEK_END), 0, 0
        stream.seek(0)
        # Unpacking is a hundred times quicker than parsing, so a bomb is measured before any of it is parsed.
        unpacked = self._open.enter_context(gzip.GzipFile(fileobj=stream))
        while part := unpacked.read(1 << 20):
            size, lines = size + len(part), lines + max(part.count(b"\n"), part.count(b"\r"))
            self.check_expansion(packed, size=size, rows=lines)
        unpacked.rewind()
        return unpacked

    @cached_property
    def _text(self) -> IO[str]:
        text = io.TextIOWrapper(self._bytes, encoding="utf-8-sig", newline="")
        # Left attached, the wrapper would close standard input when it is collected.
        self._open.callback(text.detach)
        return text

    def _check_start(self, text: str) -> None:
        if not self._unpacked and "\0" in text[:100]:
            raise self.error(None, "it holds NUL bytes, so it is binary or UTF-16. Save it as UTF-8 text.")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError as error:
            near = bytes(error.object[max(0, error.start - 20) : error.end + 10])
            raise self.error(None, f"it is not UTF-8 text (near {near!r}). Save it as UTF-8.") from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise self.error(None, f"the gzip file is damaged ({error}). Compress or copy it again.") from None
        except OSError as error:
            raise self.error(None, f"it cannot be read: {error.strerror or error}.") from None


def suffix_of(path: Path) -> str:
    """The extension, in lower case, that is left without `.gz`."""
    return (Path(path.stem) if path.suffix.lower() == ".gz" else path).suffix.lower()


def shown(value: object) -> str:
    """A value as a message quotes it."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."
