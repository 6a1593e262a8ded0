"""A large input, in a folder or an object store, as files that are read apart and cut into shards."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from logging.handlers import BufferingHandler
from pathlib import Path

from pyarrow import fs

from weaktag.datasets.corpus import Record
from weaktag.datasets.files import ReadOptions, as_part_of_folder, folder_files, read_records
from weaktag.datasets.formats.detection import format_of
from weaktag.datasets.formats.input_file import InputFile
from weaktag.errors import WeaktagError
from weaktag.platform.ray.shards.location import Location

SHARD_WORDS = 32_768


@dataclass(frozen=True)
class Reading:
    """What is left to do of one file."""

    name: str
    first_document: int | None = 0
    """None until the files before it have been read, since a folder's documents are numbered throughout."""
    written: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Shard:
    name: str
    number: int
    records: list[Record]


@dataclass
class FileRead:
    """What came of reading a file."""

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
        with place.explained("read"):
            info = place.files.get_file_info(place.root)
            if info.is_file:
                return cls(place, False, options, labels, SHARD_WORDS), {info.base_name: info}
            if info.type != fs.FileType.Directory:
                raise WeaktagError(f"{place.shown} is no file, folder or s3:// prefix, which --runner ray needs.")
            found = {name: info for name, info in place.listing().items() if ".." not in name.split("/")}
        with tempfile.TemporaryDirectory() as scratch, _relayed(scratch, place.shown) as warnings:
            folder = Path(place.root if place.local else scratch)
            for name in () if place.local else found:  # The choice of files goes by their names alone.
                (folder / name.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
                (folder / name.lstrip("/")).touch()
            paths, options = folder_files(folder, options)
        for warning in warnings:
            logging.getLogger(__name__).warning("%s", warning)
        names = (path.relative_to(folder).as_posix() for path in paths)
        return cls(place, True, options, labels, SHARD_WORDS), {name: found[name] for name in names}

    @property
    def manner(self) -> tuple[object, ...]:
        """All that decides which records a file's shards hold."""
        return self.is_folder, self.options, self.labels, self.shard_words

    def shards(self, reading: Reading) -> Iterator[Shard | FileRead]:
        """The shards that are not yet written, and then how the file ended."""
        end, first = FileRead(reading.name), reading.first_document or 0
        try:
            with self._records(reading.name, end) as records:
                for block in self._blocks(as_part_of_folder(records, end.name, first) if self.is_folder else records):
                    numbers = (record.document + 1 - first for record in block if record.document is not None)
                    end.documents = max([end.documents, *numbers]) if self.is_folder else 0
                    unnumbered = end.documents and reading.first_document is None
                    if end.shards not in reading.written and not unnumbered:
                        yield Shard(end.name, end.shards, block)
                    end.shards += 1
        except WeaktagError as error:
            end.error = str(error)
        yield end

    def _blocks(self, records: Iterator[Record]) -> Iterator[list[Record]]:
        block: list[Record] = []
        words = 0
        for record in records:
            block.append(record)
            words += len(record.words) + 1
            if words >= self.shard_words:
                yield block
                block, words = [], 0
        if block:
            yield block

    @contextmanager
    def _records(self, name: str, end: FileRead) -> Iterator[Iterator[Record]]:
        path, shown = (f"{top}/{name}" if self.is_folder else top for top in (self.place.root, self.place.shown))
        with ExitStack() as stack:
            if not self.place.local:  # The readers take files, and Parquet is read from its end.
                copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), Path(name).name)
                with self.place.explained("read"):
                    fs.copy_files(path, str(copy), self.place.files, fs.LocalFileSystem())
                path = str(copy)
            end.warnings = stack.enter_context(_relayed(path, shown))
            options = self.options
            if self.is_folder and options.record:  # In a folder, --record is for those of its files that are text.
                with InputFile(Path(path), options) as source:
                    options = options if format_of(source) == "text" else replace(options, record=None)
            yield read_records(path, options, labels=self.labels)


@contextmanager
def _relayed(path: str, shown: str) -> Iterator[list[str]]:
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
