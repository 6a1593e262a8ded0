"""`encoder=bilstm`: word embeddings and a character LSTM under a BiLSTM, after Lample et al. (2016)."""

import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from weaktag.datasets.corpus import Sentences
from weaktag.errors import WeaktagError
from weaktag.models.architecture import Architecture, Device
from weaktag.models.batches import Arrays, Batch, Feed
from weaktag.models.crf import mirror
from weaktag.models.features import Report
from weaktag.models.hardware import dropout
from weaktag.models.networks.network import Network, silent
from weaktag.models.training.fit import Weights

_WORD_SIZE, _CHARACTER_SIZE, _SPELLING_SIZE, _HIDDEN_SIZE = 100, 25, 50, 200
_DROPOUT = 0.5
_LONGEST_SPELLING = 24
TABLES = ("words", "characters", "vector_words", "vectors")


def tables_for(sentences: Sentences, vectors: str | None) -> Weights:
    """The vocabularies, as sorted hashes so that they are saved with the weights, and the given word vectors.

    A word seen once gets no embedding of its own, which trains the one for unknown words.
    """
    counted = sentences.words.value_counts()
    words = counted.field("values").to_pylist()
    hashes, index = np.unique(_hashes(map(_normal, words)), return_inverse=True)
    frequent = np.bincount(index, counted.field("counts").to_numpy()) > 1
    names, values = read_vectors(Path(vectors)) if vectors else ([], np.zeros((0, _WORD_SIZE), dtype=np.float32))
    vector_words, first = np.unique(_hashes(names), return_index=True)
    return {
        "words": hashes[frequent],
        "characters": np.array(sorted(map(ord, set("".join(words)))), dtype=np.int64),
        "vector_words": vector_words,
        "vectors": np.concatenate([np.zeros((1, values.shape[1]), dtype=np.float32), values[first]]),
    }


def _normal(word: str) -> str:
    return re.sub(r"\d", "0", word.lower())


def _hashes(words: Iterable[str]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.blake2b(word.encode(), digest_size=8).digest() for word in words), "<i8")


def _find(table: Tensor, keys: np.ndarray) -> np.ndarray:
    """1 + each key's index in a sorted table, or 0."""
    known = table.cpu().numpy()
    return (np.searchsorted(known, keys) + 1) * np.isin(keys, known)


class SpellingFeed(Feed):
    def __init__(self, sentences: Sentences, network: "BiLSTMNetwork") -> None:
        super().__init__(sentences)
        distinct = sentences.words.dictionary_encode()
        words = distinct.dictionary.to_pylist()
        self._index = distinct.indices.to_numpy()
        self._words = _find(network.words, _hashes(map(_normal, words)))
        exact, lower = (_find(network.vector_words, _hashes(map(form, words))) for form in (str, str.lower))
        self._vectors = np.where(exact > 0, exact, lower)
        self._spelt = np.array([min(len(word), _LONGEST_SPELLING) for word in words], dtype=np.int64)
        points = np.array(words, dtype=f"<U{_LONGEST_SPELLING}").view("<i4").reshape(-1, _LONGEST_SPELLING)
        self._characters = _find(network.characters, points)

    def batch(self, chosen: np.ndarray, fixed: bool) -> Arrays:
        arrays = self.layout(chosen)
        distinct, spelling = np.unique(self._index[arrays["word"]], return_inverse=True)
        longest = self._spelt[distinct].max()
        return arrays | {
            "word_ids": self._words[distinct][spelling],
            "vector_ids": self._vectors[distinct][spelling],
            "spelling": spelling,
            "characters": self._characters[distinct, :longest],
            "character_mask": np.arange(longest) < self._spelt[distinct, None],
        }


class _BothWays(nn.Module):
    """Two LSTMs over padded rows. Mirroring each row keeps padding out of the second, faster than packing does."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.ahead = nn.LSTM(inputs, outputs // 2, batch_first=True)
        self.back = nn.LSTM(inputs, outputs // 2, batch_first=True)

    def forward(self, values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return self.ahead(values)[0], mirror(self.back(mirror(values, mask))[0], mask)


class BiLSTMNetwork(Network):
    """Given word vectors stay fixed, and a trained embedding is added to them."""

    fixed_shapes = False
    words: Tensor
    characters: Tensor
    vector_words: Tensor
    vectors: Tensor

    def __init__(self, architecture: Architecture, tables: Weights, device: Device) -> None:
        super().__init__(architecture, device, "float32")
        for name in TABLES:
            self.register_buffer(name, torch.tensor(tables[name]))
        size = self.vectors.shape[1]
        self.word_embedding = nn.Embedding(len(self.words) + 1, size)
        self.character_embedding = nn.Embedding(len(self.characters) + 1, _CHARACTER_SIZE)
        self.spelling = _BothWays(_CHARACTER_SIZE, _SPELLING_SIZE)
        self.context = _BothWays(size + _SPELLING_SIZE, _HIDDEN_SIZE)
        self.output = self.head.layer(_HIDDEN_SIZE)

    def feed(self, sentences: Sentences, cache: bool, report: Report = silent) -> Feed:
        return SpellingFeed(sentences, self)

    def restart(self, feed: Feed) -> None:
        super().restart(feed)
        nn.init.normal_(self.word_embedding.weight, std=self.word_embedding.embedding_dim**-0.5)

    def encode(self, batch: Batch) -> Tensor:
        spelt = batch["character_mask"]
        ahead, back = self.spelling(self.character_embedding(batch["characters"]), spelt)
        spellings = torch.cat([mirror(ahead, spelt)[:, 0], back[:, 0]], dim=1)
        meanings = self.word_embedding(batch["word_ids"]) + self.vectors[batch["vector_ids"]]
        words = torch.cat([meanings, spellings.index_select(0, batch["spelling"])], dim=1)
        rows = nn.functional.embedding(batch["grid"], dropout(words, _DROPOUT, self.training))
        hidden = torch.cat(self.context(rows, batch["mask"]), dim=2).flatten(0, 1).index_select(0, batch["cell"])
        return dropout(hidden, _DROPOUT, self.training)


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
