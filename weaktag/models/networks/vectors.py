"""Word vectors from a GloVe or word2vec text file."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from weaktag.errors import WeaktagError

MOST_VECTORS = 500_000
"""Such files list frequent words first. Later lines are not read."""


def read_vectors(path: Path, most: int = MOST_VECTORS) -> tuple[list[str], np.ndarray]:
    """The words, and their vectors as [words, size]."""
    try:
        return _read(path, path.stat().st_mtime_ns, most)
    except UnicodeDecodeError:
        raise WeaktagError(f"{path} is not UTF-8 text. Save the word vectors in the text format.") from None
    except OSError as error:
        raise WeaktagError(f"Cannot read the word vectors {path}: {error.strerror}.") from None


@lru_cache(maxsize=1)
def _read(path: Path, modified: int, most: int) -> tuple[list[str], np.ndarray]:
    words: list[str] = []
    rows: list[np.ndarray] = []
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            cells = line.rstrip().replace("\t", " ").split(" ")
            if cells == [""] or (not rows and len(cells) == 2 and "".join(cells).isdigit()):  # word2vec's header
                continue
            size = len(rows[0]) if rows else len(cells) - 1
            try:
                rows.append(np.array(cells[1:][-size:], dtype=np.float32).reshape(max(size, 1)))
            except ValueError:
                raise WeaktagError(f"{path}, line {number}: expected a word and {size or 'its'} numbers.") from None
            words.append(" ".join(cells[:-size]))
            if len(words) == most:
                break
    if not rows:
        raise WeaktagError(f"{path} holds no word vectors. Each line is a word and its numbers.")
    return words, np.stack(rows)
