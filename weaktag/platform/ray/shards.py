"""A large input as files that are read apart and cut into shards, and the output folder that a command resumes from.

Either may be in an object store. Nothing here needs Ray. The output folder holds:

NAME-00000.jsonl                     a shard of the input file NAME; it appears whole or not at all
.weaktag/command                     what made the shards, and each input file's size and time
.weaktag/NAME.SHARDS.DOCUMENTS.read  empty; NAME has been read to its end, and has so many shards and documents
"""

import json
import logging
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from itertools import repeat
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from pyarrow import fs

from weaktag import migrations
from weaktag.datasets.corpus import Record, in_blocks
from weaktag.datasets.files import ReadOptions, as_part_of_folder, folder_files, read_records, write_records
from weaktag.datasets.formats.catalogue import format_of, named_format
from weaktag.datasets.formats.input_file import InputFile
from weaktag.errors import WeaktagError
from weaktag.platform.location import Location
from weaktag.sources.dictionaries.abbreviations import Abbreviations

SHARD_WORDS = 32_768
_COMMAND = ".weaktag/command"
_SHARD = re.compile(r"([^/]+)-(\d{5,})\.(?:jsonl|parquet)")
_END = re.compile(r"\.weaktag/(.+)\.(\d+)\.(\d+)\.read")
_DRAFT = re.compile(r"\.[^/]+\.part")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class UnfinishedFile:
    """An input file of which the output lacks some shards."""

    name: str
    first_document: int | None = 0
    """None until the files before it have been read, since a folder's documents are numbered throughout."""
    written: frozenset[int] = frozenset()
    """The numbers of the shards that the output has."""


@dataclass(frozen=True)
class Shard:
    """Consecutive records of the input file `name`."""

    name: str
    number: int
    records: list[Record]
    earlier: tuple[Record, ...] = ()
    """To be labelled first and not written: the abbreviations of a document that began in an earlier shard."""


@dataclass(frozen=True)
class EncodedShard:
    """A labelled shard in the output's format."""

    name: str
    number: int
    content: bytes | None
    """None once it is in the folder."""
    words: int = 0
    spans: int = 0


@dataclass
class FileEnd:
    """How many shards and documents a file turned out to have, or why it could not be read to its end."""

    name: str
    shards: int = 0
    documents: int = 0
    error: str | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class LargeInput:
    place: Location
    is_folder: bool
    options: ReadOptions
    labels: bool
    shard_words: int

    @classmethod
    def open(cls, source: str, options: ReadOptions, labels: bool) -> tuple["LargeInput", dict[str, fs.FileInfo]]:
        """The input, and its files in the order in which the local commands read them."""
        place = Location.of(source)
        if (info := place.info()).is_file:
            return cls(place, False, options, labels, SHARD_WORDS), {info.base_name: info}
        if info.type != fs.FileType.Directory:
            raise WeaktagError(f"{place.shown} is no file, folder or s3:// prefix, which --runner ray needs.")
        found = {name: info for name, info in place.listing().items() if ".." not in name.split("/")}
        with tempfile.TemporaryDirectory() as scratch, _collected_warnings(scratch, place.shown) as warnings:
            folder = Path(place.path if place.local else scratch)
            for name in () if place.local else found:  # The choice of files goes by their names alone.
                (folder / name.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
                (folder / name.lstrip("/")).touch()
            paths, options = folder_files(folder, options)
        for warning in warnings:
            log.warning("%s", warning)
        names = (path.relative_to(folder).as_posix() for path in paths)
        return cls(place, True, options, labels, SHARD_WORDS), {name: found[name] for name in names}

    def settings(self) -> dict[str, Any]:
        """All that decides which records a shard holds, as JSON values. An option at its default is left out."""
        defaults = asdict(ReadOptions()) | {"splitter": None}  # The default rules for words change between releases.
        options = {name: value for name, value in asdict(self.options).items() if value != defaults[name]}
        return {"folder": self.is_folder, "labels": self.labels, "shard_words": self.shard_words, "options": options}

    def shards(self, file: UnfinishedFile) -> Iterator[Shard | FileEnd]:
        """The shards that are not yet written, and then how the file ended."""
        end, first, abbreviations = FileEnd(file.name), file.first_document or 0, Abbreviations()
        try:
            with self._records(end) as records:
                named = as_part_of_folder(records, end.name, first) if self.is_folder else records
                for block in in_blocks(named, repeat(self.shard_words)):
                    numbers = (record.document + 1 - first for record in block if record.document is not None)
                    end.documents = max([end.documents, *numbers]) if self.is_folder else 0
                    unnumbered = end.documents and file.first_document is None
                    if end.shards not in file.written and not unnumbered:
                        earlier = (abbreviations.as_record(),) if abbreviations.long_forms else ()
                        yield Shard(end.name, end.shards, block, earlier)
                    for record in block:
                        if record.document is not None or abbreviations.long_forms:
                            abbreviations.read(record)
                    end.shards += 1
        except WeaktagError as error:
            end.error = str(error)
        yield end

    @contextmanager
    def _records(self, end: FileEnd) -> Iterator[Iterator[Record]]:
        place = self.place / end.name if self.is_folder else self.place
        path, options = Path(place.path), self.options
        with ExitStack() as stack:
            if not place.local:  # The readers take files, and Parquet is read from its end.
                path = Path(stack.enter_context(tempfile.TemporaryDirectory()), path.name)
                place.download(path)
            end.warnings = stack.enter_context(_collected_warnings(str(path), place.shown))
            if self.is_folder and options.record:  # In a folder, --record is for those of its files that are text.
                with InputFile(path, options) as source:
                    options = options if format_of(source) == "text" else replace(options, record=None)
            yield read_records(path, options, labels=self.labels)


class ShardFolder:
    def __init__(self, place: Location, format: str) -> None:
        self.place, self.format = place, named_format(format)
        if self.format not in ("jsonl", "parquet"):
            raise WeaktagError(f"--runner ray writes shards as jsonl or parquet, not as {format}. Change --to.")

    def begin(self, command: Mapping[str, Any], files: Mapping[str, fs.FileInfo]) -> set[str]:
        """Refuse another command's folder, remove the shards of changed files, and name the inputs that are gone.

        `command` holds JSON values, under the names by which a message calls them. Its `way of reading` is
        `LargeInput.settings()`.
        """
        command = {**command, "output format": self.format}
        present = self.place.listing()
        before = self._files_done_by(command, present)
        stamps = {name: [info.size, info.mtime_ns] for name, info in files.items()}
        if changed := {_flat(name) for name in stamps if stamps[name] != before.get(name)}:
            # A change may also move the numbers of the documents in the other files.
            safe = {name for name, (_, documents) in _ends(present).items() if not documents} - changed
            stale = set(map(_flat, stamps)) - safe
            for name in present:
                if (found := _SHARD.fullmatch(name) or _END.fullmatch(name)) and found[1] in stale:
                    (self.place / name).delete()
            stored = migrations.SHARDS.stamp({**command, "files": before | stamps})
            (self.place / _COMMAND).write(json.dumps(stored).encode())
        for name in filter(_DRAFT.fullmatch, present):  # Left by a kill.
            (self.place / name).delete()
        return before.keys() - stamps

    def unfinished(self, names: Iterable[str]) -> list[UnfinishedFile]:
        """What is left to do of these files, which are all of the input's, in order."""
        present = self.place.listing()
        ends, written = _ends(present), defaultdict(set)
        for found in filter(None, map(_SHARD.fullmatch, present)):
            written[found[1]].add(int(found[2]))
        left, first, known = [], 0, True
        for name in names:
            shards, documents = ends.get(_flat(name), (None, 0))
            if shards is None or not written[_flat(name)] >= set(range(shards)):
                left.append(UnfinishedFile(name, first if known else None, frozenset(written[_flat(name)])))
            first, known = first + documents, known and shards is not None
        return left

    def encode(self, shard: Shard) -> EncodedShard:
        with tempfile.TemporaryDirectory() as scratch:
            write_records(shard.records, Path(scratch, "shard"), self.format)
            content = Path(scratch, "shard").read_bytes()
        words = sum(len(record.words) for record in shard.records)
        spans = sum(len(record.spans) for record in shard.records)
        return EncodedShard(shard.name, shard.number, content, words, spans)

    def add_shard(self, shard: EncodedShard) -> EncodedShard:
        if shard.content is not None:
            (self.place / f"{_flat(shard.name)}-{shard.number:05}.{self.format}").write(shard.content)
        return replace(shard, content=None)

    def add_end(self, end: FileEnd) -> None:
        (self.place / f".weaktag/{_flat(end.name)}.{end.shards}.{end.documents}.read").write(b"")

    def _files_done_by(self, command: Mapping[str, Any], present: Iterable[str]) -> dict[str, list[int]]:
        """The size and time of each input file that this same command has begun here."""
        file = self.place / _COMMAND
        if (content := file.read()) is None:
            if any(not name.startswith(".") for name in present):
                raise WeaktagError(f"{self.place.shown} holds other files. Choose a new or an empty folder with -o.")
            return {}
        advice = "Delete the folder, or choose another with -o."
        try:
            stored = migrations.shard_command(json.loads(content), command["way of reading"], file.shown)
        except ValueError:
            raise WeaktagError(f"{file.shown} is damaged, so the command cannot resume. {advice}") from None
        if other := next((key for key in command if stored.get(key) != command[key]), None):
            raise WeaktagError(f"{self.place.shown} holds the output of another command: its {other} differs. {advice}")
        return stored["files"]


def _ends(present: Iterable[str]) -> dict[str, tuple[int, int]]:
    """The numbers of shards and of documents of each file that was read to its end."""
    return {found[1]: (int(found[2]), int(found[3])) for found in filter(None, map(_END.fullmatch, present))}


def _flat(name: str) -> str:
    return name.replace("%", "%25").replace("/", "%2F")


@contextmanager
def _collected_warnings(path: str, shown: str) -> Iterator[list[str]]:
    """Collect the readers' warnings, and have them and any error name the file as the user does."""
    logger, handler = logging.getLogger("weaktag.datasets"), BufferingHandler(1000)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    logger.propagate = False
    warnings: list[str] = []
    try:
        yield warnings
    except WeaktagError as error:
        raise WeaktagError(str(error).replace(path, shown)) from None
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
        warnings += [record.getMessage().replace(path, shown) for record in handler.buffer]
