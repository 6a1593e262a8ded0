"""Every distinct span that some source proposes, and how each source stands to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from weaktag.sources.combining.overlaps import Overlaps
from weaktag.sources.labelling import Labelling, edges, reach


class Stance(IntEnum):
    ABSTAINS = 0
    """It did not see the words, or it never gives this type and has no span here."""
    SILENT = 1
    AGREES = 2
    PART = 3
    """It marks only a part of the span."""
    CONFLICTS = 4
    """It gives the words another type, or has a span that runs beyond them."""


@dataclass(frozen=True, eq=False)
class Proposals:
    """One source's spans, with a row for each type of an ambiguous one."""

    span: np.ndarray
    """The row's place in `Labelling.entities`."""
    candidate: np.ndarray


@dataclass(frozen=True, eq=False)
class Candidates:
    """Sorted by start, end and type."""

    types: tuple[str, ...]
    starts: np.ndarray
    ends: np.ndarray
    kinds: np.ndarray
    """Places in `types`."""
    stances: np.ndarray
    """[sources, candidates]."""
    proposals: Sequence[Proposals]

    @classmethod
    def of(cls, labellings: Sequence[Labelling]) -> "Candidates":
        types = tuple(sorted({name for source in labellings for span in source.entities for name in span.labels}))
        numbers, words = {name: number for number, name in enumerate(types)}, len(labellings[0].seen)
        rows = []
        for source in labellings:
            spans = source.entities
            index = np.repeat(np.arange(len(spans)), [1 + len(span.alternatives) for span in spans])
            kinds = np.array([numbers[name] for span in spans for name in span.labels], dtype=np.int64)
            starts, ends = edges(spans)
            rows.append((index, (starts[index] * (words + 1) + ends[index]) * len(types) + kinds))
        distinct = np.unique(np.concatenate([keys for _, keys in rows]))
        places, kinds = np.divmod(distinct, max(1, len(types)))
        starts, ends = np.divmod(places, words + 1)
        proposals = [Proposals(index, np.searchsorted(distinct, keys)) for index, keys in rows]
        stances = [
            _stances(source.seen, own.candidate, starts, ends, kinds)
            for source, own in zip(labellings, proposals, strict=True)
        ]
        return cls(types, starts, ends, kinds, np.stack(stances), proposals)

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def agrees(self) -> np.ndarray:
        """[sources, candidates]."""
        return self.stances == Stance.AGREES

    @cached_property
    def places(self) -> np.ndarray:
        """[candidates]: a number that those with the same edges share."""
        return np.cumsum((np.diff(self.starts, prepend=-1) != 0) | (np.diff(self.ends, prepend=-1) != 0)) - 1

    @cached_property
    def overlaps(self) -> Overlaps:
        return Overlaps(self.starts, self.ends)

    @cached_property
    def shapes(self) -> np.ndarray:
        """[candidates]: the type, and whether there is more than one word. A source may be good at only one length."""
        return 2 * self.kinds + (self.ends - self.starts > 1)


def _stances(seen: np.ndarray, own: np.ndarray, starts: np.ndarray, ends: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    furthest = reach(starts[own], ends[own], len(seen))
    before = np.append(0, furthest)[starts]
    touched = furthest[ends - 1] > starts
    within = (before <= starts) & (furthest[ends - 1] <= ends) & (furthest[starts] < ends)
    stances = np.where(seen[starts] & np.isin(kinds, kinds[own]), Stance.SILENT, Stance.ABSTAINS).astype(np.int8)
    stances[touched] = np.where(within, Stance.PART, Stance.CONFLICTS)[touched]
    stances[own] = Stance.AGREES
    return stances
