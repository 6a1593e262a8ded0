"""Between spans and one tag for each word."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from weaktag.datasets.corpus import Span
from weaktag.models.architecture import Architecture

OUTSIDE = 0
BEGIN, INSIDE, END, SINGLE = range(4)


@dataclass(frozen=True)
class TagSet:
    """Tag 0 is O. Then each type has one tag, or with `bioes` four: B, I, E and S."""

    types: tuple[str, ...]
    bioes: bool

    @classmethod
    def of(cls, architecture: Architecture) -> "TagSet":
        return cls(architecture.types, bioes=architecture.decoder == "crf")

    def __len__(self) -> int:
        return len(self.classes)

    @cached_property
    def classes(self) -> np.ndarray:
        """[tags]: 0 for O, else 1 + the index of the tag's type."""
        return np.append(0, np.repeat(np.arange(1, len(self.types) + 1), 4 if self.bioes else 1))

    @cached_property
    def can_start(self) -> np.ndarray:
        """[tags]: whether the tag needs no word before it."""
        return self._outside_or(BEGIN, SINGLE)

    @cached_property
    def can_end(self) -> np.ndarray:
        return self._outside_or(END, SINGLE)

    @cached_property
    def can_follow(self) -> np.ndarray:
        """[previous tag, tag]."""
        continues = np.outer(~self.can_end, ~self.can_start) & (self.classes[:, None] == self.classes)
        return np.outer(self.can_end, self.can_start) | continues

    def _outside_or(self, *parts: int) -> np.ndarray:
        if not self.bioes:
            return np.ones(len(self), dtype=bool)
        return np.append(True, np.tile(np.isin(np.arange(4), parts), len(self.types)))

    def known(self, entities: Iterable[Span], words: int) -> np.ndarray:
        """[words, tags]: the tags that the spans allow. The row of a word outside them is all False."""
        allowed = np.zeros((words, len(self)), dtype=bool)
        index = {name: i for i, name in enumerate(self.types)}
        for span in entities:
            for kind in (index[label] for label in span.labels if label in index):
                if not self.bioes:
                    allowed[span.start : span.end, 1 + kind] = True
                elif span.end - span.start == 1:
                    allowed[span.start, 1 + 4 * kind + SINGLE] = True
                else:
                    allowed[span.start, 1 + 4 * kind + BEGIN] = True
                    allowed[span.start + 1 : span.end - 1, 1 + 4 * kind + INSIDE] = True
                    allowed[span.end - 1, 1 + 4 * kind + END] = True
        return allowed

    def edges(self, path: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The starts and ends of the entities in a legal path. Without BIOES, a run of one type is one entity."""
        breaks = np.ones(len(path) + 1, dtype=bool)
        breaks[1:-1] = self.can_start[path[1:]] if self.bioes else path[1:] != path[:-1]
        breaks[bounds] = True
        cuts = np.flatnonzero(breaks)
        entity = path[cuts[:-1]] != OUTSIDE
        return cuts[:-1][entity], cuts[1:][entity]

    def by_class(self, values: np.ndarray) -> np.ndarray:
        """Sum [words, tags] into [words, 1 + types]."""
        return np.add.reduceat(values, np.searchsorted(self.classes, np.arange(len(self.types) + 1)), axis=1)
