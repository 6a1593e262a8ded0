"""What a training objective holds, and the scores that its loss is given."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor

from weaktag.models import crf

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


@dataclass(frozen=True)
class Scores:
    """Scores under a softmax for each word. All words of the batch stand in one row.

    On a GPU the row is padded to a fixed length, so a loss must count only `real` words, and must not branch on
    a tensor's value. `bias` is [words, tags] and is added to the emissions: log q, or `FORBIDDEN`.
    """

    emissions: Tensor
    """[words, tags], float32."""
    real: Tensor
    """[words]."""
    step: Tensor
    """How many steps the fit has taken."""

    def mean(self, values: Tensor, among: Tensor | None = None) -> Tensor:
        """The mean of [words] over the real words, or over those of them where `among` is true. It is 0 over none."""
        counted = self.real if among is None else self.real & among
        return (values * counted).sum() / counted.sum().clamp(min=1)

    def log_probabilities(self) -> Tensor:
        """[words, tags]."""
        return self.emissions.log_softmax(1)

    def word_log_likelihood(self, bias: Tensor) -> Tensor:
        """[words]: the log probability that the word is labelled as `bias` allows. Every head answers this."""
        return (self.log_probabilities() + bias).logsumexp(1)

    def log_likelihood(self, bias: Tensor) -> Tensor:
        """The log partition with `bias` minus the one without, summed over the batch."""
        return (self.word_log_likelihood(bias) * self.real).sum()

    def cross_entropy(self, probabilities: Tensor) -> Tensor:
        """[words]: with another network's `Head.probabilities`. A CRF's transitions have no part in it."""
        return -(probabilities * self.emissions.log_softmax(1)).sum(1)

    def best_path(self, bias: Tensor | float = 0.0) -> Tensor:
        """[words]."""
        return (self.emissions + bias).argmax(1)

    def path_score(self, path: Tensor, counted: Tensor) -> Tensor:
        """The score of `path` at the `counted` words, summed over the batch."""
        return (self.emissions.gather(1, path.unsqueeze(1)).squeeze(1) * (counted & self.real)).sum()


@dataclass(frozen=True)
class ChainScores(Scores):
    """The same questions, answered by the CRF."""

    transitions: Tensor
    grid: Tensor
    mask: Tensor
    cell: Tensor

    def log_probabilities(self) -> Tensor:
        rows = crf.log_marginals(self._rows(self.emissions), self.transitions, self.mask)
        return rows.flatten(0, 1).index_select(0, self.cell)

    def log_likelihood(self, bias: Tensor) -> Tensor:
        both = torch.cat([self._rows(self.emissions + bias), self._rows(self.emissions)])
        weighted, free = crf.log_partition(both, self.transitions, self.mask.repeat(2, 1)).chunk(2)
        return (weighted - free).sum()

    def best_path(self, bias: Tensor | float = 0.0) -> Tensor:
        return crf.best_path((self.emissions + bias)[self.grid], self.transitions, self.mask).flatten()[self.cell]

    def path_score(self, path: Tensor, counted: Tensor) -> Tensor:
        counted = counted[self.grid] & self.mask
        return crf.path_score(self._rows(self.emissions), self.transitions, path[self.grid], counted).sum()

    def _rows(self, values: Tensor) -> Tensor:
        # On a GPU, the gradient of `values[self.grid]` adds up the padding's repeated index one by one.
        return values.index_select(0, self.grid.flatten()).unflatten(0, self.grid.shape)


def tensors_of(objective: Any) -> dict[str, Any]:
    """An objective's fields that have a row for each word: tensors, and before batching also `SparseRows`."""
    values = {field.name: getattr(objective, field.name) for field in fields(objective)}
    return {name: value for name, value in values.items() if isinstance(value, Tensor | SparseRows)}
