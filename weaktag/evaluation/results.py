"""Results as files: JSON Lines, with a line for each method, corpus and seed. Every table is made from these."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from weaktag.datasets import benchmarks
from weaktag.errors import OptionError, WeaktagError
from weaktag.evaluation.scores import sentence_counts, total_f1
from weaktag.migrations import RESULT
from weaktag.sources.simulation import records_at, sample
from weaktag.validation import validated

FILE = "results.jsonl"
"""Its name in a sweep's folder."""
SAMPLE = " sample="
"""In `scored_on`, between a set's name and the number of sentences that were drawn from it."""
_ROUNDING = 1e-4

Name = Annotated[str, Field(min_length=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, lt=2**31)]


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Protocol(_Stored):
    """What a method was given besides the weak labels. None is what a paper does not state."""

    layers: Count | Literal["all"] | None = None
    decoder: Name | None = None
    encoder: Name | None = None
    clean: Count | None = None
    """How many annotated sentences it could train on, or choose a checkpoint by."""
    gold_priors: bool = False
    gold_labels: bool = False
    """It was trained on complete labels, so it is an upper bound and no competitor."""


class Counts(_Stored):
    """The numbers of entities in each scored sentence."""

    correct: list[Count]
    predicted: list[Count]
    gold: list[Count]

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if not len(self.correct) == len(self.predicted) == len(self.gold):
            raise ValueError("The three lists of counts differ in length.")
        for number, (correct, *others) in enumerate(self.array.tolist(), 1):
            if correct > min(others):
                raise ValueError(f"Sentence {number} has more correct entities than predicted or gold ones.")
        return self

    @property
    def array(self) -> np.ndarray:
        """[sentences, 3], as `sentence_counts` gives them."""
        return np.array([self.correct, self.predicted, self.gold], dtype=np.int64).T

    @property
    def scores(self) -> dict[str, float]:
        correct, predicted, gold = self.array.sum(0).tolist()
        measures = {"precision": correct / max(predicted, 1), "recall": correct / max(gold, 1)}
        return {"f1": total_f1(self.array), **measures, "entities": gold}


class Result(_Stored):
    """A line of a results file. docs/sweeps.md describes the keys."""

    corpus: Name
    scored_on: Name
    method: Name
    paper: Name | None = None
    seed: Count | None = None
    f1: Fraction
    precision: Fraction | None = None
    recall: Fraction | None = None
    entities: Count | None = None
    dictionary_f1: Fraction | None = None
    protocol: Protocol = Protocol()
    sweep: str | None = None
    settings: dict[str, Any] = {}
    version: str | None = None
    hardware: str | None = None
    seconds: float | None = None
    warnings: list[str] = []
    details: dict[str, Any] = {}
    counts: Counts | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.paper is None and (self.seed is None or None in dict(self.protocol).values()):
            raise ValueError(
                "A measured result needs its seed, and the encoder, layers, decoder and clean of its protocol. "
                "A published one needs its paper."
            )
        for name, counted in self.counts.scores.items() if self.counts else ():
            if (stated := getattr(self, name)) is None or abs(stated - counted) > _ROUNDING:
                raise ValueError(f"{name} is {stated}, but its counts give {counted:.6g}. Run its sweep again.")
        return self

    @property
    def column(self) -> tuple[str, str]:
        """Results are compared only with those that have the same."""
        return self.corpus, self.scored_on

    @property
    def cell(self) -> tuple[Any, ...]:
        """The same for results that differ only in the seed."""
        return self.column, self.method, self.paper, self.protocol

    def line(self) -> str:
        content = RESULT.stamp(self.model_dump(mode="json", exclude_defaults=True))
        return json.dumps(content, ensure_ascii=False, separators=(",", ":")) + "\n"


def read_results(paths: Iterable[Path]) -> dict[str, Result]:
    """The results in files, in sweeps' folders and in folders of such files, each under its file and line.

    Raises:
        WeaktagError: A line is wrong, disagrees with its own counts, or cannot stand in one table with an earlier one.
    """
    results = {place: result for path in paths for file in _files(path) for place, result in _lines(file)}
    firsts: dict[Any, str] = {}
    for place, result in results.items():
        which = f"{result.method} on {result.corpus}"
        if (first := firsts.setdefault((result.cell, result.seed), place)) != place:
            raise WeaktagError(f"{place} repeats {first}: {which}, with the same protocol and seed. Keep one.")
        if results[first := firsts.setdefault(result.cell, place)].settings != result.settings:
            raise WeaktagError(f"{place}: {which} has other settings than in {first}. Give the method another name.")
        if result.counts:
            other = results[first := firsts.setdefault(result.column, place)].counts
            if other and other.gold != result.counts.gold:
                raise WeaktagError(
                    f"{place}: {which} was scored on other sentences or gold labels than {first}, though both say "
                    f"{result.scored_on}. Give the corpus another name."
                )
    return results


def check_results(results: Mapping[str, Result]) -> None:
    """Refuse a measured result unless it has counts, and their gold entities are those of the benchmark."""
    gold_counts = cache(_gold_counts)
    for place, result in results.items():
        if result.paper is not None:
            continue
        if result.counts is None:
            raise WeaktagError(f"{place} has no counts, so it cannot be checked. Take the line that its sweep wrote.")
        benchmark, _, size = result.scored_on.partition(SAMPLE)
        if not benchmarks.find(benchmark) or (size and not size.isdecimal()):
            raise WeaktagError(
                f"{place} agrees with its counts, but only a benchmark's gold entities can be checked, and it was "
                f"scored on {result.scored_on}. To check it, run its sweep file on the author's data."
            )
        if result.counts.gold != (gold := gold_counts(benchmark, int(size) if size else None)):
            raise WeaktagError(
                f"{place} was not scored on {result.scored_on}: its {result.entities:,} gold entities in "
                f"{len(result.counts.gold):,} sentences do not match the benchmark's {sum(gold):,} in {len(gold):,}, "
                "sentence by sentence."
            )


def _gold_counts(benchmark: str, sentences: int | None) -> Sequence[int]:
    corpus = benchmarks.load(benchmark)
    return sentence_counts(records_at(corpus, sample(corpus, sentences)).for_scoring(), [])[:, 2].tolist()


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / FILE).is_file() and (path / "sweep.json").is_file():
        return [path / FILE]
    if (path / "sweep.json").is_file() or not (files := sorted(path.glob("*.jsonl"))):
        raise WeaktagError(f"{path} has no results. A sweep with `mode: table` writes {FILE} when it is finished.")
    return files


def _lines(file: Path) -> Iterator[tuple[str, Result]]:
    for number, line in enumerate(file.read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        place = f"{file}, line {number}"
        try:
            content = RESULT.upgrade(json.loads(line), place)
        except (ValueError, RecursionError) as error:
            raise WeaktagError(f"{place} is no result ({error}). Give the {FILE} that a sweep wrote.") from None
        del content[RESULT.kind_key], content[RESULT.version_key]
        try:
            yield place, validated(Result, content)
        except OptionError as error:
            raise WeaktagError(f"{place}: {error}") from None
