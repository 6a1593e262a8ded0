"""A sweep's folder. `trials.jsonl` is the one record of its trials, and only the driver writes it.

sweep.json     what the sweep is and, once it is finished, its summary
trials.jsonl   one line for each trial
trials/N.json  a trial's whole result or its traceback, written before the line that says the trial has ended
results.jsonl  a finished table's results, and table.md, .tex and .csv to show them; weaktag makes them from the trials
optuna.db      a search's Optuna study, made afresh from `trials.jsonl` whenever the sweep goes on
tune/          Ray Tune's own results, which weaktag never reads
"""

import json
import shutil
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from weaktag.errors import WeaktagError
from weaktag.migrations import SWEEP
from weaktag.outputs import write_text

SUMMARY, TRIALS, RESULTS, PLOTS = "sweep.json", "trials.jsonl", "trials", "plots"
STUDY, TUNE = "optuna.db", "tune"
TABLE_FILES = ("results.jsonl", "table.md", "table.tex", "table.csv")


@dataclass(frozen=True)
class Point:
    """What one trial runs: a data set and an entry by their labels, the values of the varied settings, and a seed."""

    data: str
    label: str
    values: Mapping[str, Any]
    seed: int

    def with_values(self, values: Mapping[str, Any]) -> "Point":
        return replace(self, values={**self.values, **values})


@dataclass(frozen=True, kw_only=True)
class Trial:
    """A line of `trials.jsonl`."""

    trial: int
    """Its number, from 1."""
    status: Literal["unfinished", "finished", "stopped", "failed", "superseded"] = "unfinished"
    """A table's trial is superseded while the sweep file does not ask for what it trained."""
    algorithm: str
    label: str
    data: str
    seed: int
    varied: Mapping[str, Any]
    settings: Mapping[str, Any]
    scores: Mapping[str, Any] = field(default_factory=dict)
    stage_f1: list[float] = field(default_factory=list)
    """Dev F1 after each stage that it got through."""
    fits_trained: int = 0
    fits_reused: int = 0
    fits: list[dict[str, Any]] = field(default_factory=list)
    seconds: float = 0.0
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    definition: Mapping[str, Any] | None = None
    """Its part of the sweep's definition, if it had finished when that changed."""

    @property
    def point(self) -> Point:
        return Point(self.data, self.label, self.varied, self.seed)

    @property
    def config(self) -> dict[str, Any]:
        """What a scheduler sees of it."""
        described = {"number": self.trial, "algorithm": self.label, "data": self.data, "seed": self.seed}
        return {**self.varied, "trial": described}

    @property
    def dev_f1(self) -> float | None:
        return self.scores.get("dev", {}).get("strict", {}).get("f1")

    @property
    def description(self) -> str:
        return " ".join([self.label, *(f"{key}={as_typed(value)}" for key, value in self.varied.items())])


def as_typed(value: Any) -> str:
    """A setting's value as `--set` takes it."""
    if value is None or isinstance(value, bool):
        return "auto" if value is None else str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


@dataclass
class SweepFolder:
    path: Path
    head: dict[str, Any]
    """The content of `sweep.json`. Its `id` names the sweep's run in MLflow, so a resumed sweep continues that run."""
    trials: dict[int, Trial] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, head: dict[str, Any]) -> "SweepFolder":
        """The sweep whose `sweep.json` holds `head`, with its trials."""
        file = path / TRIALS
        try:
            lines = file.read_text(encoding="utf-8-sig").split("\n") if file.exists() else []
            trials = [Trial(**json.loads(line)) for line in lines if line.strip()]
        except (ValueError, TypeError) as error:
            raise _damaged(file, error) from None
        return cls(path, head, {trial.trial: trial for trial in trials})

    @classmethod
    def start(cls, path: Path) -> "SweepFolder":
        """An empty sweep in place of any other. An old `best/` stays until there is a new one."""
        for name in (TRIALS, STUDY, *TABLE_FILES):
            (path / name).unlink(missing_ok=True)
        for name in (RESULTS, PLOTS, TUNE):
            shutil.rmtree(path / name, ignore_errors=True)
        return cls(path, SWEEP.stamp({"id": uuid.uuid4().hex}))

    def update(self, **values: Any) -> None:
        """Set keys of `sweep.json`. A `summary` of None marks the sweep as under way."""
        text = json.dumps(self.head | values, indent=2)
        self._write(SUMMARY, text + "\n")
        self.head = json.loads(text)

    @property
    def current(self) -> list[Trial]:
        return [trial for trial in self.trials.values() if trial.status != "superseded"]

    def having(self, *statuses: str) -> list[Trial]:
        return [trial for trial in self.trials.values() if trial.status in statuses]

    def record(self, trial: Trial, result: Mapping[str, Any] | None = None) -> None:
        """Add a trial, or replace the one with its number."""
        if result is not None:
            self._write(f"{RESULTS}/{trial.trial}.json", json.dumps(result))
        self.trials[trial.trial] = trial
        self.write_trials()
        if result is None:
            self.result_path(trial).unlink(missing_ok=True)  # Of an earlier attempt.

    def write_trials(self) -> None:
        self._write(TRIALS, "".join(json.dumps(asdict(trial)) + "\n" for trial in self.trials.values()))

    def result_path(self, trial: Trial) -> Path:
        return self.path / RESULTS / f"{trial.trial}.json"

    def result(self, trial: Trial) -> dict[str, Any]:
        try:
            return json.loads(self.result_path(trial).read_text(encoding="utf-8-sig"))
        except (FileNotFoundError, ValueError) as error:
            raise _damaged(self.result_path(trial), error) from None

    def _write(self, name: str, text: str) -> None:
        try:
            write_text(self.path / name, text)
        except OSError as error:
            raise WeaktagError(
                f"Cannot write {self.path / name}: {error.strerror}. Finished fits are safe: put that right and run "
                "the same command again."
            ) from error


def _damaged(path: Path, error: Exception) -> WeaktagError:
    return WeaktagError(f"{path} is damaged ({error}). --overwrite starts afresh, reusing every fit.")
