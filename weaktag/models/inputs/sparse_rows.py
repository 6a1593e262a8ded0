"""A table with a row for each word, most of whose rows are the same."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

_WORDS_AT_ONCE = 65_536

WordRows = Tensor | Any
"""The type of an objective's field that may be given as `SparseRows`, and is a tensor by the time of `loss`."""


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Stands for the tensor `rows[codes]` in an objective, in about a byte for each word. Indexing makes rows dense."""

    rows: Tensor
    """[distinct rows, tags]."""
    codes: Tensor
    """[words]: which of them each word has."""

    @classmethod
    def of(cls, rows: np.ndarray, codes: np.ndarray) -> "SparseRows":
        return cls(torch.from_numpy(rows), torch.from_numpy(codes.astype(np.uint8 if len(rows) <= 256 else np.int32)))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, words: Tensor | np.ndarray | slice) -> Tensor:
        return self.rows[self.codes[words].long()]

    def map(self, function: Callable[[Tensor], Tensor]) -> "SparseRows":
        """`function` must treat each row by itself."""
        return SparseRows(function(self.rows), self.codes)

    def to(self, device: str) -> "SparseRows":
        return SparseRows(self.rows.to(device), self.codes.to(device))

    @cached_property
    def dense_description(self) -> list[object]:
        """What `digest_of` makes of the dense tensor, so that a fit has the same key with either."""
        rows, codes, digest = self.rows.numpy(), self.codes.numpy(), hashlib.sha256()
        for start in range(0, len(codes), _WORDS_AT_ONCE):
            digest.update(rows.take(codes[start : start + _WORDS_AT_ONCE], axis=0).data)
        return [rows.dtype.name, (len(codes), *rows.shape[1:]), digest.hexdigest()]
