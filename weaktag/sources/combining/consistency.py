"""How regularly a source labels a string. It needs no other source, and tells careful labels from random ones."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from weaktag.sources.combining.candidates import Candidates
from weaktag.sources.labelling import Labelling, reach

_LONGEST = 8
"""A string of more words is taken to occur once."""
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def repeats(words: pa.Array, labellings: Sequence[Labelling], candidates: Candidates) -> tuple[np.ndarray, np.ndarray]:
    """[sources, candidates] each: at how many other places a source saw the string, and at how many it agreed.

    A place inside one of its longer spans does not count. Both are 0 for a candidate that is not the source's.
    """
    string, starts, ends, found = _occurrences(words, candidates)
    typed = np.unique(string * len(candidates.types) + candidates.kinds, return_inverse=True)[1]
    chances, taken = (np.zeros(candidates.stances.shape, dtype=np.int32) for _ in range(2))
    for number, source in enumerate(labellings):
        own = np.flatnonzero(candidates.agrees[number])
        free = source.seen[starts] & (reach(candidates.starts[own], candidates.ends[own], len(words))[starts] < ends)
        # An ambiguous span is several candidates and one place.
        places = own[np.unique(candidates.starts[own] * (len(words) + 1) + candidates.ends[own], return_index=True)[1]]
        chances[number, own] = np.bincount(np.append(found[free], string[places]), minlength=1)[string[own]] - 1
        taken[number, own] = np.bincount(typed[own], minlength=1)[typed[own]] - 1
    return chances, taken


def _occurrences(words: pa.Array, candidates: Candidates) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The number of each candidate's string; and the start, end and string of every place where one of them occurs."""
    codes = words.dictionary_encode().indices.to_numpy().astype(np.uint64) + np.uint64(1)
    lengths = candidates.ends - candidates.starts
    string, count = np.arange(len(candidates)), len(candidates)
    parts = [(np.zeros(0, dtype=np.int64),) * 3]
    hashes = np.zeros(len(codes) + 1, dtype=np.uint64)
    for length in range(1, min(_LONGEST, lengths.max(initial=0)) + 1):
        hashes = hashes[:-1] * _MULTIPLIER + codes[length - 1 :]
        own = np.flatnonzero(lengths == length)
        if len(own):
            distinct, numbers = np.unique(hashes[candidates.starts[own]], return_inverse=True)
            nearest = np.searchsorted(distinct, hashes).clip(max=len(distinct) - 1)
            starts = np.flatnonzero(distinct[nearest] == hashes)
            parts.append((starts, starts + length, count + nearest[starts]))
            string[own], count = count + numbers, count + len(distinct)
    starts, ends, found = map(np.concatenate, zip(*parts, strict=True))
    return string, starts, ends, found
