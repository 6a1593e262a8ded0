"""A sweep's folder, from which, and from the store, it resumes.

sweep.json     what the sweep is and, once it is finished, its summary
trials.jsonl   one line for each trial
trials/N.json  a finished trial's whole result, with its counts for each sentence
optuna.db      a search's Optuna study
tune/          Ray Tune's own results, in a folder for each time that the command ran
"""

import json
import shutil
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from weaktag.errors import WeaktagError
from weaktag.platform.run_folder import read_marked
from weaktag.platform.sweeps.config.spec import Point, Spec

FORMAT = 1
SUMMARY, TRIALS, RESULTS, PLOTS = "sweep.json", "trials.jsonl", "trials", "plots"
STUDY, TUNE = "optuna.db", "tune"
_KIND = "weaktag sweep"


@dataclass(frozen=True, kw_only=True)
class Trial:
    trial: int
    """Its number, from 1."""
    status: Literal["unfinished", "finished", "stopped", "failed"] = "unfinished"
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

    @classmethod
    def at(cls, number: int, point: Point, spec: Spec) -> "Trial":
        name, settings = spec.entries[point.label].name, asdict(spec.algorithm(point))
        place: dict[str, Any] = {"label": point.label, "data": point.data, "seed": point.seed}
        return cls(trial=number, algorithm=name, **place, varied=point.values, settings=settings)

    @property
    def point(self) -> Point:
        return Point(self.data, self.label, self.varied, self.seed)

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


class SweepFolder:
    def __init__(self, folder: Path, head: dict[str, Any], trials: dict[int, Trial]) -> None:
        self.folder, self._head, self.trials = folder, head, trials

    @classmethod
    def read(cls, folder: Path) -> "SweepFolder | None":
        """The sweep in a folder, or None if the folder is missing or empty."""
        if not folder.exists() or all(path.name == f"{SUMMARY}.partial" for path in folder.iterdir()):
            return None
        if (head := read_marked(folder / SUMMARY, _KIND, FORMAT)) is None:
            raise WeaktagError(
                f"{folder} holds files and is not a weaktag sweep, so not even --overwrite writes there. "
                "Choose a new or an empty folder with -o."
            )
        return cls(folder, head, {})

    @classmethod
    def start(cls, folder: Path, name: str, identity: str) -> "SweepFolder":
        """An empty sweep in place of any other. An old `best/` stays until there is a new one."""
        folder.mkdir(parents=True, exist_ok=True)
        for name in (TRIALS, STUDY):
            (folder / name).unlink(missing_ok=True)
        for part in (RESULTS, PLOTS, TUNE):
            shutil.rmtree(folder / part, ignore_errors=True)
        head = {"kind": _KIND, "format": FORMAT, "name": name, "identity": identity, "id": uuid.uuid4().hex}
        saved = cls(folder, head, {})
        saved.summarise(None)
        return saved

    @property
    def identity(self) -> str:
        """The same for two sweep files that ask for the same trials, whatever their budgets."""
        return self._head["identity"]

    @property
    def id(self) -> str:
        """Names the sweep's run in MLflow, so that a resumed sweep continues it."""
        return self._head["id"]

    @property
    def summary(self) -> dict[str, Any] | None:
        return self._head["summary"]

    def load_trials(self) -> None:
        path = self.folder / TRIALS
        try:
            lines = path.read_text(encoding="utf-8-sig").split("\n") if path.exists() else []
            trials = [Trial(**json.loads(line)) for line in lines if line.strip()]
        except (ValueError, TypeError) as error:
            raise WeaktagError(f"{path} is damaged ({error}). --overwrite starts afresh, reusing every fit.") from None
        self.trials = {trial.trial: trial for trial in trials}

    def having(self, *statuses: str) -> list[Trial]:
        return [trial for trial in self.trials.values() if trial.status in statuses]

    def record(self, trial: Trial, result: Mapping[str, Any] | None = None) -> None:
        """Add a trial, or replace the one with its number."""
        if result is not None:
            (self.folder / RESULTS).mkdir(exist_ok=True)
            self._write(f"{RESULTS}/{trial.trial}.json", json.dumps(result))
        self.trials[trial.trial] = trial
        self._write(TRIALS, "".join(json.dumps(asdict(known)) + "\n" for known in self.trials.values()))

    def result(self, trial: Trial) -> dict[str, Any]:
        return json.loads((self.folder / RESULTS / f"{trial.trial}.json").read_text(encoding="utf-8"))

    def summarise(self, summary: Mapping[str, Any] | None) -> None:
        """Mark the sweep as finished, or with None as under way."""
        text = json.dumps({**self._head, "summary": summary}, indent=2)
        self._write(SUMMARY, text + "\n")
        self._head = json.loads(text)

    def _write(self, name: str, text: str) -> None:
        partial = self.folder / f"{name}.partial"
        try:
            partial.write_text(text, encoding="utf-8")
            partial.replace(self.folder / name)
        except OSError as error:
            partial.unlink(missing_ok=True)
            raise WeaktagError(
                f"Cannot write {self.folder / name}: {error.strerror}. Finished fits are safe: mend that and run the "
                "same command again."
            ) from error
