"""A frozen encoder's outputs, computed once for each text and kept on disk."""

import json
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from weaktag.datasets.corpus import Sentences
from weaktag.errors import WeaktagError
from weaktag.home import home
from weaktag.models.architecture import Architecture, Device, Precision
from weaktag.models.digests import digest_of
from weaktag.models.inputs.sampling import LIMIT

Report = Callable[[str, int, int], None]
"""Takes an activity, how much of it is done, and the total."""

_VERSION = 2
_CHUNK_ROWS = 8192
_ROWS, _WHOLE = "rows.f16", "whole.json"


class CachedRows:
    """A float16 matrix in a file."""

    def __init__(self, path: Path, width: int) -> None:
        self._path = path
        self._width = width

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        # Mapped afresh for each read, so that the pages of a large corpus do not pile up in this process.
        try:
            return np.asarray(np.memmap(self._path, np.float16, "r").reshape(-1, self._width)[rows])
        except (FileNotFoundError, ValueError, IndexError) as error:
            raise WeaktagError(
                f"The cached features in {self._path} were removed or cut short while in use. "
                "Run the same command again, which computes what is missing."
            ) from error


Rows = CachedRows | np.ndarray


def tapped_layers(architecture: Architecture) -> tuple[int, int]:
    """The layers of a frozen encoder that a head reads: those half and three quarters of the way up."""
    return -(-architecture.depth // 2), -(-3 * architecture.depth // 4)


def bytes_per_word(architecture: Architecture) -> int:
    """Of the cache. A frozen encoder has two layers for each word; below tuned layers, about two pieces have one."""
    return 0 if architecture.layers == "all" else 2 * architecture.width * 2


def identity_of(architecture: Architecture, device: Device, precision: Precision, sentences: Sentences) -> object:
    """All that the cached features of a text depend on."""
    if architecture.layers == 0:
        return ["words", architecture.revision, tapped_layers(architecture), device, precision, sentences]
    frozen = 0 if architecture.layers == "all" else architecture.depth - architecture.layers
    return ["pieces", architecture.revision, frozen, device, precision, sentences]


def cache_folder(identity: object) -> Path:
    return home() / "features" / digest_of([_VERSION, identity])


def is_cached(identity: object) -> bool:
    return _is_whole(cache_folder(identity))


def computed_rows(bounds: np.ndarray, width: int, compute: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The same values as `cached_rows`, in memory."""
    rows = np.empty((bounds[-1], width), dtype=np.float16)
    for first, last in pairwise(_chunks(bounds)):
        rows[bounds[first] : bounds[last]] = compute(np.arange(first, last))
    return rows


def cached_rows(
    identity: object,
    width: int,
    bounds: Callable[[], np.ndarray],
    compute: Callable[[np.ndarray], np.ndarray],
    report: Report,
) -> CachedRows:
    """Window `i` has the rows from `bounds()[i]` up to the next, and `compute` gives those of consecutive windows.

    Neither is called while the cache is whole. Processes that want the same rows share the chunks out between them.
    Each chunk's checksum is written after it, so a chunk that is missing or damaged is computed again, and no other.
    """
    folder = cache_folder(identity)
    path = folder / _ROWS
    if _is_whole(folder):
        (folder / _WHOLE).touch()  # Pruning goes by the time of the last use.
        return CachedRows(path, width)

    edges = bounds()
    chunks = _chunks(edges)
    offsets = [int(row) * width * 2 for row in edges[chunks]]
    folder.mkdir(parents=True, exist_ok=True)
    path.open("ab").close()
    _check_room(path, offsets[-1])
    checksums: dict[int, int] = {}
    count = len(chunks) - 1
    for patience in (0, -1):  # First the chunks that nobody else is at, then wait for the others.
        for index in sorted(set(range(count)) - set(checksums)):
            mark, (start, end) = folder / f"{index}.crc", offsets[index : index + 2]
            with suppress(Timeout), FileLock(mark.with_suffix(".lock"), timeout=patience):
                checksum = _checksum(path, start, end) if mark.exists() else None
                if checksum is None or mark.read_bytes() != b"%d" % checksum:
                    report("features", len(checksums), count)
                    rows = compute(np.arange(*chunks[index : index + 2]))
                    with path.open("r+b") as file:
                        file.seek(start)
                        file.write(rows.data)
                    checksum = zlib.crc32(rows.data)
                    mark.write_bytes(b"%d" % checksum)
                checksums[index] = checksum
    (folder / _WHOLE).write_text(json.dumps([[*offsets[i : i + 2], checksums[i]] for i in range(count)]))
    return CachedRows(path, width)


def _check_room(path: Path, needed: int) -> None:
    """A small disk is refused. Taking a sample instead would make the result depend on the free space."""
    free = shutil.disk_usage(path.parent).free
    if free < needed - path.stat().st_size:
        raise WeaktagError(
            f"The encoder's features need {needed / 1e9:.3g} GB in {path.parent.parent}, and its disk has "
            f"{free / 1e9:.3g} GB free. Run `weaktag store prune`, or set WEAKTAG_HOME to a larger disk. Or set "
            f"{LIMIT}={0.8 * free / 1e9:.2g}, with which `train` and `sweep` use a sample of the text."
        )


def _is_whole(folder: Path) -> bool:
    try:
        stat = (folder / _ROWS).stat()
        return _has_checksums(folder / _ROWS, (folder / _WHOLE).read_bytes(), stat.st_size, stat.st_ctime_ns)
    except (FileNotFoundError, ValueError):
        return False


@lru_cache
def _has_checksums(path: Path, listed: bytes, size: int, changed: int) -> bool:
    """The size and the time are arguments so that a process reads an unchanged file once, not for each fit."""
    return all(_checksum(path, start, end) == checksum for start, end, checksum in json.loads(listed))


def _checksum(path: Path, start: int, end: int) -> int:
    with path.open("rb") as file:
        file.seek(start)
        return zlib.crc32(file.read(end - start))


def _chunks(bounds: np.ndarray) -> np.ndarray:
    return np.unique(np.append(np.searchsorted(bounds, np.arange(0, bounds[-1], _CHUNK_ROWS)), len(bounds) - 1))
