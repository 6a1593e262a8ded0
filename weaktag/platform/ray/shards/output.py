"""The output of `tag` and `label` on Ray Data, which is also what they resume from.

NAME-00000.jsonl                     a shard of the input file NAME; it appears whole or not at all
.weaktag/command                     what made the shards, and each input file's size and time
.weaktag/NAME.SHARDS.DOCUMENTS.read  empty; NAME has been read to its end, and has so many shards and documents
"""

import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pyarrow import fs

from weaktag.datasets.files import write_records
from weaktag.datasets.formats.destination import binary_output
from weaktag.datasets.formats.detection import named_format
from weaktag.errors import WeaktagError
from weaktag.platform.ray.shards.input import FileRead, Reading, Shard
from weaktag.platform.ray.shards.location import Location

FORMAT = 1
_COMMAND = ".weaktag/command"


@dataclass(frozen=True)
class Labelled:
    """A shard in the output's format."""

    name: str
    number: int
    content: bytes | None
    """None once it is in the folder."""
    words: int = 0
    spans: int = 0


class ShardFolder:
    def __init__(self, place: Location, format: str) -> None:
        self.place, self.format = place, named_format(format)
        if self.format not in ("jsonl", "parquet"):
            raise WeaktagError(f"--runner ray writes shards as jsonl or parquet, not as {format}. Change --to.")

    def begin(self, command: Mapping[str, Any], files: Mapping[str, fs.FileInfo]) -> set[str]:
        """Refuse another command's folder, remove the shards of changed files, and name the inputs that are gone."""
        stamps = {name: [info.size, info.mtime_ns] for name, info in files.items()}
        now = {"format": FORMAT, **command, "output format": self.format}
        with self.place.explained("write to"):
            present = self.place.listing()
            before = {**now, "files": {}}
            if _COMMAND in present:
                with self.place.files.open_input_stream(present[_COMMAND].path) as file:
                    before = json.load(file)
            elif any(not name.startswith(".") for name in present):
                raise WeaktagError(f"{self.place.shown} holds other files. Choose a new or an empty folder with -o.")
            if other := [key for key in now if before.get(key) != now[key]]:
                raise WeaktagError(
                    f"{self.place.shown} holds the output of another command: its {other[0]} differs. "
                    "Delete the folder, or choose another with -o."
                )
            if changed := {_flat(name) for name in stamps if stamps[name] != before["files"].get(name)}:
                # A change may also move the numbers of the documents in the other files.
                safe = {name for name, (_, documents) in _ends(present).items() if not documents} - changed
                stale = set(map(_flat, stamps)) - safe
                for name, info in present.items():
                    if (found := _SHARD.fullmatch(name) or _END.fullmatch(name)) and found[1] in stale:
                        self.place.files.delete_file(info.path)
                self._write(_COMMAND, json.dumps({**now, "files": before["files"] | stamps}).encode())
            for name in filter(_DRAFT.fullmatch, present):  # Left by a kill.
                self.place.files.delete_file(present[name].path)
        return before["files"].keys() - stamps

    def unfinished(self, names: list[str]) -> list[Reading]:
        """What is left to do of these files, which are all of the input's, in order."""
        with self.place.explained("read"):
            present = self.place.listing()
        ends, written = _ends(present), defaultdict(set)
        for found in filter(None, map(_SHARD.fullmatch, present)):
            written[found[1]].add(int(found[2]))
        left, first, known = [], 0, True
        for name in names:
            shards, documents = ends.get(_flat(name), (None, 0))
            if shards is None or not written[_flat(name)] >= set(range(shards)):
                left.append(Reading(name, first if known else None, frozenset(written[_flat(name)])))
            first, known = first + documents, known and shards is not None
        return left

    def encode(self, shard: Shard) -> Labelled:
        with tempfile.TemporaryDirectory() as scratch:
            write_records(shard.records, Path(scratch, "shard"), self.format)
            content = Path(scratch, "shard").read_bytes()
        words = sum(len(record.words) for record in shard.records)
        return Labelled(shard.name, shard.number, content, words, sum(len(record.spans) for record in shard.records))

    def add_shard(self, shard: Labelled) -> Labelled:
        if shard.content is not None:
            self._write(f"{_flat(shard.name)}-{shard.number:05}.{self.format}", shard.content)
        return replace(shard, content=None)

    def add_end(self, end: FileRead) -> None:
        self._write(f".weaktag/{_flat(end.name)}.{end.shards}.{end.documents}.read", b"")

    def _write(self, name: str, content: bytes) -> None:
        path = f"{self.place.root}/{name}"
        with self.place.explained("write to"):
            # An object store shows an object only once it is whole.
            opened = binary_output(Path(path)) if self.place.local else self.place.files.open_output_stream(path)
            with opened as file:
                file.write(content)


_SHARD = re.compile(r"([^/]+)-(\d{5,})\.(?:jsonl|parquet)")
_DRAFT = re.compile(r"\.[0-9a-f]{12}\.part")
_END = re.compile(r"\.weaktag/(.+)\.(\d+)\.(\d+)\.read")


def _ends(present: Mapping[str, object]) -> dict[str, tuple[int, int]]:
    return {found[1]: (int(found[2]), int(found[3])) for found in filter(None, map(_END.fullmatch, present))}


def _flat(name: str) -> str:
    return name.replace("%", "%25").replace("/", "%2F")
