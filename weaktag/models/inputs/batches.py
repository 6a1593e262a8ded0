"""Batches: which windows go together, and where each word and piece stands.

A window is a sentence, or a part of one that is too long for the encoder. A batch is a dictionary of tensors:

- `word`, `real` [words]: each word's position in the text, and whether it counts (padding and context do not);
- `first`, `last` [words]: whether it starts or ends its sentence; `linked`: whether the word before is in its window;
- `grid`, `mask` [windows, positions] and `cell` [words]: to and from one row for each window;
- whatever the network's feed adds.
"""

import copy
import heapq
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from weaktag.datasets.corpus import Sentences, ranges
from weaktag.models.inference import widened, window_bounds

if TYPE_CHECKING:
    from torch import Tensor

Batch = dict[str, "Tensor"]
Arrays = dict[str, np.ndarray]

WINDOW_WORDS = 256
_CONTEXT_WORDS = 32
_TIGHT_ROW = 64
_FIXED_ROW = 128


class Feed:
    """Makes batches of a text. Window `i` holds the words from `windows[i]` up to `windows[i + 1]`."""

    def __init__(self, sentences: Sentences, windows: np.ndarray | None = None) -> None:
        self.sentences = sentences
        if windows is None:
            windows = window_bounds(np.arange(sentences.word_count + 1), sentences.bounds, WINDOW_WORDS, WINDOW_WORDS)
        self.windows = windows
        self._starts = windows[:-1]
        self.lengths = np.diff(windows)
        self.sizes = self.lengths
        """What each window costs."""

    @cached_property
    def _edge(self) -> np.ndarray:
        edge = np.zeros(self.sentences.word_count + 1, dtype=bool)
        edge[self.sentences.bounds] = True
        return edge

    def windows_of(self, sentences: np.ndarray | None) -> np.ndarray:
        """The windows of the given sentences, or of all."""
        if sentences is None:
            return np.arange(len(self.lengths))
        first = np.searchsorted(self.windows, self.sentences.bounds)
        return ranges(first[sentences], np.diff(first)[sentences])

    def with_context(self) -> "Feed":
        """For prediction: each part of a long sentence also holds some words on either side, which are not `real`."""
        wider = copy.copy(self)
        wider._starts, ends = widened(self.windows, self.sentences.bounds, _CONTEXT_WORDS)
        wider.lengths = wider.sizes = ends - wider._starts
        return wider

    def batch(self, chosen: np.ndarray, fixed: bool) -> Arrays:
        """With `fixed`, every array is padded to one of a few shapes, so that a captured step can be replayed."""
        raise NotImplementedError

    def layout(self, chosen: np.ndarray, capacity: int | None = None, rows: bool = True) -> Arrays:
        """The words' part of a batch, padded to `capacity` words if that is given."""
        lengths = self.lengths[chosen]
        word, window = ranges(self._starts[chosen], lengths), np.repeat(chosen, lengths)
        arrays = {
            "word": word,
            "real": (word >= self.windows[window]) & (word < self.windows[window + 1]),
            "first": self._edge[word],
            "last": self._edge[word + 1],
            "linked": word > self._starts[window],
        }
        grids = {}
        if rows:
            width = int(lengths.max()) if capacity is None else power_of_two(lengths.max(), 64)
            mask = np.arange(width) < lengths[:, None]
            grids = {"mask": mask, "grid": ((np.cumsum(lengths) - lengths)[:, None] + np.arange(width)) * mask}
            arrays["cell"] = np.flatnonzero(mask)
        return {name: padded(array, capacity) for name, array in arrays.items()} | grids


def padded(array: np.ndarray, length: int | None) -> np.ndarray:
    if length is None:
        return array
    longer = np.zeros((length, *array.shape[1:]), dtype=array.dtype)
    longer[: len(array)] = array
    return longer


def power_of_two(size: int, least: int) -> int:
    return max(least, 1 << int(size - 1).bit_length())


def shuffled(windows: np.ndarray, batch_size: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Full batches without end, each epoch in a new order."""
    batch_size = min(batch_size, len(windows))
    waiting = windows[:0]
    while True:
        if len(waiting) < batch_size:
            waiting = np.concatenate([waiting, random.permutation(windows)])
        yield waiting[:batch_size]
        waiting = waiting[batch_size:]


def pack(sizes: np.ndarray, fixed: bool) -> tuple[np.ndarray, tuple[int, int]]:
    """Lay windows end to end in rows. Gives where each starts, counting along the rows, and (rows, width).

    Attention costs the square of the width and everything else the area, so rows are short and evenly full.
    """
    total, longest = int(sizes.sum()), int(sizes.max())
    if fixed:
        width = power_of_two(longest, _FIXED_ROW)
        rows = -(-total // width)
        while (spread := _spread(sizes, rows))[2] > width:
            rows += 1
        row, column, _ = spread
        step = power_of_two(rows, 8) // 8  # At most four shapes for each doubling.
        rows = -(-rows // step) * step
    else:
        rows = max(1, total // max(longest, _TIGHT_ROW))
        row, column, width = _spread(sizes, rows)
        width += -width % 4
    return row * width + column, (rows, width)


def _spread(sizes: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Longest first, each into the emptiest row."""
    filled = [(0, row) for row in range(rows)]
    places = np.empty((2, len(sizes)), dtype=np.int64)
    for index in np.argsort(-sizes, kind="stable").tolist():
        column, row = filled[0]
        places[:, index] = row, column
        heapq.heapreplace(filled, (column + int(sizes[index]), row))
    return places[0], places[1], max(filled)[0]
