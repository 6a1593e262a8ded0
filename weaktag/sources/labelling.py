"""What one source says about a text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from weaktag.datasets.corpus import NOT_AN_ENTITY, Span

INPUT, DICTIONARY, PATTERN, LABELS, TAGGER, MODEL = "input", "dictionary", "pattern", "labels", "tagger", "model"
"""The kinds of sources. `MODEL` is the tagger that `weaktag tag` runs."""
RULES = (DICTIONARY, PATTERN)


@dataclass(frozen=True, eq=False)
class Labelling:
    """Spans count words, as in `Corpus.entities`, but they may overlap and may cross the end of a sentence."""

    name: str
    spans: Sequence[Span]
    seen: np.ndarray
    """[words]: whether the source looked at the word. Where it did not, its silence says nothing."""
    kind: str = LABELS
    trusted: bool = False
    """Its spans are taken as right, and the spans of others that touch them as wrong."""

    @cached_property
    def entities(self) -> list[Span]:
        return [span for span in self.spans if span.label != NOT_AN_ENTITY]

    @cached_property
    def non_entities(self) -> list[Span]:
        return [span for span in self.spans if span.label == NOT_AN_ENTITY]


def edges(spans: Sequence[Span]) -> tuple[np.ndarray, np.ndarray]:
    """[spans] each: the starts and the ends."""
    starts = np.fromiter((span.start for span in spans), np.int64, len(spans))
    return starts, np.fromiter((span.end for span in spans), np.int64, len(spans))


def reach(starts: np.ndarray, ends: np.ndarray, words: int) -> np.ndarray:
    """[words]: the furthest end of the spans that start at or before each word.

    So some span holds all of `start:end` if `reach[start] >= end`, and touches it if `reach[end - 1] > start`.
    """
    furthest = np.zeros(words, dtype=np.int64)
    np.maximum.at(furthest, starts, ends)
    return np.maximum.accumulate(furthest)
