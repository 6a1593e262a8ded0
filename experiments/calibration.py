"""How far a span's confidence can be trusted, on benchmarks' test sets: calibration.py wikigold bc5cdr"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import typer

from weaktag.algorithms.catalogue import DEFAULT, make_algorithm
from weaktag.cli import quieten_libraries
from weaktag.cli.options import Settings, parse_settings
from weaktag.datasets.options import Sources, sources_of
from weaktag.datasets.preparation import prepare
from weaktag.platform.execution.runners import open_runner
from weaktag.platform.execution.store import Store
from weaktag.platform.runs.attempts import attempt, task_for

BINS = 10
THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


@dataclass(frozen=True)
class Judged:
    """A tagger's spans in a test set."""

    confidence: np.ndarray
    right: np.ndarray
    """Whether start, end and type are those of a gold entity."""
    gold: int

    @property
    def bins(self) -> np.ndarray:
        return np.minimum((self.confidence * BINS).astype(int), BINS - 1)

    @property
    def calibration_error(self) -> float:
        """The gap between mean confidence and share right in each bin, averaged over the spans."""
        return float(np.abs(np.bincount(self.bins, self.confidence - self.right)).sum() / max(len(self.right), 1))

    def at(self, threshold: float) -> tuple[float, float, float]:
        """Precision, recall and F1 of the spans that `tag --threshold` keeps."""
        kept = self.right[self.confidence >= threshold]
        return kept.sum() / max(len(kept), 1), kept.sum() / self.gold, 2 * kept.sum() / (len(kept) + self.gold)


def judge(sources: Sources, name: str, settings: dict[str, str], seeds: int) -> list[Judged]:
    algorithm, data, store = make_algorithm(name, settings), prepare(sources), Store()
    if data.test is None:
        raise typer.BadParameter(f"{sources.name} is not a benchmark with a test set.")
    gold, judged = {(span.start, span.end, span.label) for span in data.test.entities}, []
    with open_runner("auto", store) as runner:
        for seed in range(seeds):
            task = task_for(algorithm, data, seed, runner.device)
            spans = attempt(name, algorithm, task, data, runner, store).test_entities or ()
            right = np.array([(span.start, span.end, span.label) in gold for span in spans], dtype=bool)
            judged.append(Judged(np.array([span.score for span in spans]), right, len(gold)))
    return judged


def tables(runs: list[Judged]) -> list[str]:
    """Markdown. The reliability table pools the seeds; the other figures are their mean and standard deviation."""

    def spread(values: list[float]) -> str:
        return f"{100 * np.mean(values):.1f}" + (f" ± {100 * np.std(values, ddof=1):.1f}" if len(values) > 1 else "")

    pooled = Judged(np.concatenate([run.confidence for run in runs]), np.concatenate([run.right for run in runs]), 0)
    lines = [f"Expected calibration error, in points: {spread([run.calibration_error for run in runs])}", ""]
    lines += ["| Confidence | Spans | Mean confidence | Right |", "|---|---|---|---|"]
    for number in np.unique(pooled.bins):
        inside = pooled.bins == number
        shares = f"{pooled.confidence[inside].mean():.1%} | {pooled.right[inside].mean():.1%}"
        lines.append(f"| {number / BINS:.1f} to {(number + 1) / BINS:.1f} | {inside.sum():,} | {shares} |")
    lines += ["", "| Threshold | Precision | Recall | F1 |", "|---|---|---|---|"]
    for threshold in THRESHOLDS:
        columns = zip(*(run.at(threshold) for run in runs), strict=True)
        lines.append(f"| {threshold} | {' | '.join(spread(list(column)) for column in columns)} |")
    return lines


def measure(
    benchmarks: list[str],
    algorithm: str = DEFAULT,
    dictionary: str | None = None,
    settings: Settings = None,
    seeds: Annotated[int, typer.Option(min=1)] = 3,
) -> None:
    for benchmark in benchmarks:
        lines = tables(judge(sources_of(benchmark, dictionary=dictionary), algorithm, parse_settings(settings), seeds))
        print(f"## {algorithm} on {benchmark}, seeds 0 to {seeds - 1}\n", *lines, "", sep="\n", flush=True)


if __name__ == "__main__":
    quieten_libraries()
    typer.run(measure)
