"""A frozen encoder's outputs, computed once for each text and kept on disk."""

import json
import shutil
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from weaktag.errors import WeaktagError
from weaktag.home import home
from weaktag.models.digests import digest_of

Report = Callable[[str, int, int], None]
"""Takes an activity, how much of it is done, and the total."""

_VERSION = 1
_CHUNK_ROWS = 8192


class CachedRows:
    """A float16 matrix in a file."""

    def __init__(self, path: Path, width: int) -> None:
        self._path = path
        self._width = width

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        # Mapped afresh for each read, so that the pages of a large corpus do not pile up in this process.
        return np.asarray(np.memmap(self._path, np.float16, "r").reshape(-1, self._width)[rows])


Rows = CachedRows | np.ndarray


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
    folder = home() / "features" / digest_of([_VERSION, identity])
    path, whole = folder / "rows.f16", folder / "whole.json"
    if whole.exists():
        whole.touch()
        return CachedRows(path, width)

    edges = bounds()
    chunks = _chunks(edges)
    folder.mkdir(parents=True, exist_ok=True)
    path.touch()
    needed = int(edges[-1]) * width * 2
    if shutil.disk_usage(folder).free < needed - path.stat().st_size:
        raise WeaktagError(
            f"The encoder's features need {needed / 1e9:.1f} GB in {folder.parent}, and its disk has less free. "
            "Run `weaktag store prune`, or set WEAKTAG_HOME to a larger disk."
        )
    marks = [folder / f"{index}.done" for index in range(len(chunks) - 1)]
    for patience in (0, -1):  # First the chunks that nobody else is at, then wait for the others.
        for mark, (first, last) in zip(marks, pairwise(chunks), strict=True):
            try:
                with FileLock(mark.with_suffix(".lock"), timeout=patience):
                    if mark.exists():
                        continue
                    report("features", sum(other.exists() for other in marks), len(marks))
                    rows = compute(np.arange(first, last))
                    with path.open("r+b") as file:
                        file.seek(int(edges[first]) * width * 2)
                        file.write(rows.data)
                    mark.touch()
            except Timeout:
                continue
    whole.write_text(json.dumps({"rows": int(edges[-1]), "width": width}))
    return CachedRows(path, width)


def _chunks(bounds: np.ndarray) -> np.ndarray:
    return np.unique(np.append(np.searchsorted(bounds, np.arange(0, bounds[-1], _CHUNK_ROWS)), len(bounds) - 1))
