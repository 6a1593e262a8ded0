"""What a source gives for one record."""

from collections.abc import Sequence
from dataclasses import dataclass

from weaktag.datasets.spans import Span

MODEL = "model"
"""The name under which `weaktag tag` lists its tagger among a span's sources."""


@dataclass(frozen=True, slots=True)
class Found:
    """What a source found in one record. Offsets count the characters of `record.text`."""

    spans: Sequence[Span] = ()
    """They may overlap, and may have a `score` from 0 to 1 and an `id`. Each is widened to whole words."""
    unseen: Sequence[tuple[int, int]] = ()
    """The start and end of each part that the source did not look at. Its silence there is no vote."""
