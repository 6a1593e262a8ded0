"""A frozen encoder's outputs, computed once for each text and kept on disk."""

import json
import shutil
from collections.abc import Callable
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

_VERSION = 1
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
    return _is_whole(cache_folder(identity) / _ROWS, cache_folder(identity) / _WHOLE)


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

    Neither is called once the cache is whole. Processes that want the same rows share the chunks out between them,
    and a chunk is marked only after it is written, so an interrupted computation goes on where it stopped.
    """
    folder = cache_folder(identity)
    path, whole = folder / _ROWS, folder / _WHOLE
    if _is_whole(path, whole):
        whole.touch()
        return CachedRows(path, width)

    edges = bounds()
    chunks = _chunks(edges)
    folder.mkdir(parents=True, exist_ok=True)
    whole.unlink(missing_ok=True)
    path.touch()
    marks = [folder / f"{index}.done" for index in range(len(chunks) - 1)]
    done = {mark for mark in marks if mark.exists()}
    size = path.stat().st_size  # Read after the marks, so that it covers every chunk that was marked by then.
    for mark, last in zip(marks, chunks[1:], strict=True):
        if mark in done and int(edges[last]) * width * 2 > size:  # The file has been cut short.
            mark.unlink(missing_ok=True)
            done.remove(mark)
    needed = int(edges[-1]) * width * 2
    if shutil.disk_usage(folder).free < needed - size:
        raise WeaktagError(
            f"The encoder's features need {needed / 1e9:.1f} GB in {folder.parent}, and its disk has less free. Run "
            f"`weaktag store prune`, set WEAKTAG_HOME to a larger disk, or lower {LIMIT} to train on a sample."
        )
    for patience in (0, -1):  # First the chunks that nobody else is at, then wait for the others.
        for mark, (first, last) in zip(marks, pairwise(chunks), strict=True):
            try:
                with FileLock(mark.with_suffix(".lock"), timeout=patience):
                    if not mark.exists():
                        report("features", len(done), len(marks))
                        rows = compute(np.arange(first, last))
                        with path.open("r+b") as file:
                            file.seek(int(edges[first]) * width * 2)
                            file.write(rows.data)
                        mark.touch()
                    done.add(mark)
            except Timeout:
                continue
    whole.write_text(json.dumps({"rows": int(edges[-1]), "width": width}))
    return CachedRows(path, width)


def _is_whole(path: Path, whole: Path) -> bool:
    try:
        shape = json.loads(whole.read_text())
        return path.stat().st_size == shape["rows"] * shape["width"] * 2
    except (FileNotFoundError, ValueError):
        return False


def _chunks(bounds: np.ndarray) -> np.ndarray:
    return np.unique(np.append(np.searchsorted(bounds, np.arange(0, bounds[-1], _CHUNK_ROWS)), len(bounds) - 1))
