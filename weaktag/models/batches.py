"""From text to batches: a transformer's pieces, which windows go together, and where each word and piece stands.

A window is a sentence, or a part of one that is too long for the encoder. A batch is a dictionary of tensors:

- `word`, `real` [words]: each word's position in the text, and whether it counts (padding and context do not);
- `first`, `last` [words]: whether it starts or ends its sentence; `linked`: whether the word before is in its window;
- `grid`, `mask` [windows, positions] and `cell` [words]: to and from one row for each window;
- whatever the network's feed adds.
"""

import copy
import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from weaktag.datasets.corpus import Sentences, ranges
from weaktag.models.inference import EncoderWindow, widened, window_bounds

if TYPE_CHECKING:
    from torch import Tensor

Batch = dict[str, "Tensor"]
Arrays = dict[str, np.ndarray]

WINDOW_WORDS = 256
WINDOW_PIECES = 256
_WORDS_AT_ONCE = 20_000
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


@dataclass(frozen=True, eq=False)
class Pieces:
    """Each word belongs to one window. A window of a long sentence also holds some pieces on either side."""

    ids: np.ndarray
    """All windows end to end, with their special pieces."""
    starts: np.ndarray
    """[windows + 1]: where each window starts in `ids`."""
    windows: np.ndarray
    """[windows + 1]: each window's first word."""
    first: np.ndarray
    last: np.ndarray
    """[words]: where a word's first and last piece stand in its window."""
    low: np.ndarray
    """[windows]: how many of the text's pieces come before those that each window holds."""
    reach: tuple[np.ndarray, np.ndarray]
    """[windows] each: the first word that is whole in the window or its context, and the one after the last."""

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def arrange(self, chosen: np.ndarray, *, packed: bool, fixed: bool = False, context: bool = False) -> Arrays:
        """The chosen windows in rows: end to end if `packed`, else one to a row.

        `ids`, `source` (the index into `self.ids`), `positions` and `segments` (0 for padding) are [rows, width].
        `first_piece` and `last_piece` are [words], counting along the rows. With `context`, for all within `reach`.
        """
        sizes = self.sizes[chosen]
        if packed:
            offsets, shape = pack(sizes, fixed)
        else:
            offsets, shape = np.arange(len(chosen)) * sizes.max(), (len(chosen), int(sizes.max()))
        cells = ranges(offsets, sizes)
        source = ranges(self.starts[chosen], sizes)
        grids = np.zeros((4, shape[0] * shape[1]), dtype=np.int64)
        segments = np.repeat(np.arange(1, len(chosen) + 1), sizes)
        grids[:, cells] = self.ids[source], source, cells - np.repeat(offsets, sizes), segments
        start, end = (edge[chosen] for edge in (self.reach if context else (self.windows, self.windows[1:])))
        words = ranges(start, end - start)
        own = np.searchsorted(self.windows, words, "right") - 1
        shift = np.repeat(offsets - self.low[chosen], end - start) + self.low[own]
        arrays = dict(zip(("ids", "source", "positions", "segments"), grids.reshape(4, *shape), strict=True))
        return arrays | {"first_piece": self.first[words] + shift, "last_piece": self.last[words] + shift}


def split_into_pieces(sentences: Sentences, tokenizer: Any, limit: int) -> Pieces:
    """Tokenise each distinct word once. No window is longer than `limit` pieces."""
    prefix, suffix = _special_pieces(tokenizer)
    window = EncoderWindow(limit, len(prefix) + len(suffix))
    flat, counts = _word_pieces(sentences, tokenizer, window)
    word_starts = np.append(0, np.cumsum(counts))
    windows, low, high = window.cut(word_starts, sentences.bounds)
    starts = np.append(0, np.cumsum(high - low + window.special))
    ids = np.empty(starts[-1], dtype=np.int32)
    ids[starts[:-1, None] + np.arange(len(prefix))] = prefix
    ids[ranges(starts[:-1] + len(prefix), high - low)] = flat[ranges(low, high - low)]
    ids[starts[1:, None] + np.arange(-len(suffix), 0)] = suffix
    first = word_starts[:-1] - np.repeat(low, np.diff(windows)) + len(prefix)
    reach = np.searchsorted(word_starts, low), np.searchsorted(word_starts, high, "right") - 1
    return Pieces(ids, starts, windows, first, first + counts - 1, low, reach)


def _special_pieces(tokenizer: Any) -> tuple[list[int], list[int]]:
    """What the tokenizer puts before and after a sentence."""
    encoded = tokenizer("a", return_special_tokens_mask=True)
    plain = np.flatnonzero(np.array(encoded["special_tokens_mask"]) == 0)
    return encoded["input_ids"][: plain[0]], encoded["input_ids"][plain[-1] + 1 :]


def _word_pieces(sentences: Sentences, tokenizer: Any, window: EncoderWindow) -> tuple[np.ndarray, np.ndarray]:
    """All words' pieces end to end, and how many each word has: at least one, and only the ends of a huge word."""
    distinct = sentences.words.dictionary_encode()
    unknown = [tokenizer.unk_token_id or 0]
    pieces: list[list[int]] = []
    for start in range(0, len(distinct.dictionary), _WORDS_AT_ONCE):
        encoded = tokenizer(
            [[word] for word in distinct.dictionary[start : start + _WORDS_AT_ONCE].to_pylist()],
            is_split_into_words=True,
            add_special_tokens=False,
            split_special_tokens=True,
            return_attention_mask=False,
            return_token_type_ids=False,
            verbose=False,
        )["input_ids"]
        pieces.extend(window.shortened(ids) or unknown for ids in encoded)
    counts = np.array([len(ids) for ids in pieces], dtype=np.int64)
    table = np.fromiter(chain.from_iterable(pieces), dtype=np.int32)
    table[np.isin(table, tokenizer.all_special_ids)] = unknown  # SentencePiece finds `<s>` in its vocabulary anyway.
    index = distinct.indices.to_numpy()
    return table[ranges((np.cumsum(counts) - counts)[index], counts[index])], counts[index]
