"""From words to a transformer's pieces, in overlapping windows."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from weaktag.datasets.corpus import Sentences, ranges
from weaktag.models.inference import EncoderWindow
from weaktag.models.inputs.batches import Arrays, pack

WINDOW_PIECES = 256
_WORDS_AT_ONCE = 20_000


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

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def arrange(self, chosen: np.ndarray, *, packed: bool, fixed: bool = False) -> Arrays:
        """The chosen windows in rows: end to end if `packed`, else one to a row.

        `ids`, `source` (the index into `self.ids`), `positions` and `segments` (0 for padding) are [rows, width].
        `first_piece` and `last_piece` are [words], counting along the rows.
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
        lengths = self.windows[chosen + 1] - self.windows[chosen]
        words, shift = ranges(self.windows[chosen], lengths), np.repeat(offsets, lengths)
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
    return Pieces(ids, starts, windows, first, first + counts - 1)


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
