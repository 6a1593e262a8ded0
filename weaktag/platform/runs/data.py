"""The flat description of a run's data, until its last callers use `weaktag.datasets.options`."""

from dataclasses import asdict, dataclass
from typing import Any

from weaktag.datasets import preparation
from weaktag.datasets.options import NONE, sources_of
from weaktag.datasets.preparation import Data

__all__ = ["NONE", "Data", "Sources", "prepare", "read_scoring_set", "read_terms"]


@dataclass(frozen=True)
class Sources:
    input: str
    dictionary: str | None = None
    dev: str | None = None
    test: str | None = None
    case: str = "smart"
    type: str | None = None
    dictionary_share: float | None = None
    keep_share: float | None = None
    partial: bool = False
    partial_test: bool = False
    format: str | None = None
    word_column: int | str | None = None
    tag_column: int | str | None = None
    gold_column: int | str | None = None
    text_column: int | str | None = None
    utf16: bool = False

    @property
    def name(self) -> str:
        return sources_of(self.input).name


def prepare(sources: Sources, seed: int = 0, dictionary: Any = None) -> Data:
    return preparation.prepare(sources_of(**asdict(sources)), seed, dictionary)


def read_scoring_set(sources: Sources, split: str, given: str | None) -> Any:
    return preparation.read_scoring_set(sources_of(**asdict(sources)), split, given)


def read_terms(sources: Sources, seed: int) -> Any:
    return preparation.read_terms(sources_of(**asdict(sources)).matching, seed)
