"""The one place that decides whether writing an output could harm an input.

Files are compared by device and inode, so no link, spelling or redirection hides that two names mean one file.
"""

import os
import stat
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from weaktag.datasets.in_memory import InMemory, Input
from weaktag.errors import WeaktagError

Identity = tuple[int, int]


def check_apart(inputs: Iterable[Input | Path], *outputs: str | Path | None) -> None:
    """Refuse an output that is an input, holds one, or lies in a folder that is read.

    An output is a file or a folder that will be replaced; `None` and `-` are standard output. An input is a path, or
    `-` for standard input. A name that is no file, such as a benchmark's, is passed over. URIs are compared as text.
    """
    read = [source for source in inputs if not isinstance(source, InMemory)]
    for output in outputs:
        piped = output is None or str(output) == "-"
        path = None if piped else Path(str(output)).expanduser()
        # Writers resolve the path, so `missing/../a.jsonl` replaces a.jsonl though it cannot itself be opened.
        replaced = _stream(sys.stdout) if path is None else _contents(Path(os.path.realpath(path)))
        around = set() if path is None else _folders_around(path)
        for source in read:
            name = "standard input" if str(source) == "-" else source
            if piped and replaced and replaced & _read(source):
                raise WeaktagError(f"Standard output goes to a file that is being read ({name}). Send it elsewhere.")
            if replaced and replaced & _read(source):
                raise WeaktagError(f"Writing {output} would replace what is being read ({name}). Choose another -o.")
            if _identity(Path(source).expanduser()) in around or _nested_uris(str(source), str(output)):
                raise WeaktagError(
                    f"{output} is in {source}, which is being read, so it would become part of the input. "
                    "Choose a place outside it with -o."
                )


def _read(source: str | Path) -> set[Identity]:
    if str(source) == "-":
        return _stream(sys.stdin)
    path = Path(source).expanduser()
    found = _contents(path)
    if found and path.is_file():
        # Files that are read without being named: the names of type numbers, and the rest of a brat document.
        halves = (".txt", ".ann", ".TXT", ".ANN") if path.suffix.lower() in (".txt", ".ann") else ()
        beside = map(path.with_name, ("types.txt", "annotation.conf"))
        found.update(filter(None, map(_identity, [*beside, *map(path.with_suffix, halves)])))
    return found


def _contents(path: Path) -> set[Identity]:
    """A file, or a folder with all that is in it."""
    if (own := _identity(path)) is None:
        return set()
    return {own, *filter(None, map(_identity, path.rglob("*")))}


def _folders_around(path: Path) -> set[Identity]:
    """A link has two places: where it is, and where it leads."""
    places = (Path(os.path.realpath(path)), Path(os.path.realpath(path.parent), path.name))
    return set(filter(None, (_identity(folder) for place in places for folder in place.parents)))


def _stream(stream: IO[str]) -> set[Identity]:
    try:
        return set(filter(None, [_identity(stream.fileno())]))
    except (AttributeError, OSError, ValueError):  # A stream that a notebook has replaced is no file.
        return set()


def _identity(file: Path | int) -> Identity | None:
    """None for what is missing, and for pipes and terminals, which may well be both read and written."""
    try:
        status = os.stat(file)  # noqa: PTH116 - it may be a descriptor
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode) else None


def _nested_uris(source: str, output: str) -> bool:
    one, other = source.rstrip("/") + "/", output.rstrip("/") + "/"
    return "://" in source and "://" in output and (one.startswith(other) or other.startswith(one))
