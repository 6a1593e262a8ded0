"""A run's or a sweep's folder as MLflow's runs. The names are the same for every algorithm."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from weaktag import migrations
from weaktag.evaluation.scores import headline
from weaktag.outputs import write_text
from weaktag.platform.run_folder import BEST, MODEL, REPORT, RESULT, result_text
from weaktag.platform.sweeps.folder import PLOTS, SUMMARY, TABLE_FILES, TRIALS, SweepFolder, Trial

Point = tuple[str, int, float]
"""A metric's name, a step and its value there."""

_STATUSES = {"finished": "FINISHED", "failed": "FAILED"}
"""Any other trial was stopped early, interrupted or superseded, and is KILLED."""


@dataclass(kw_only=True)
class RunContent:
    """What one of MLflow's runs should hold."""

    identity: str
    """Finds the same run again."""
    title: str
    status: str = "FINISHED"
    started: float
    ended: float
    params: dict[str, Any] = field(default_factory=dict)
    tags: dict[str, Any] = field(default_factory=dict)
    points: list[Point] = field(default_factory=list)
    dataset: dict[str, str] | None = None
    """The training data, as the arguments of MLflow's `Dataset`."""
    files: list[Path] = field(default_factory=list)
    model: Path | None = None
    revision: str = ""
    """Changes whenever the files do."""


def entries_of(folder: Path, files: Sequence[Path] = ()) -> list[RunContent]:
    """A run, or a sweep and then its trials. `files` are logged beside the folder's own."""
    if (result := migrations.RUN.read(folder / RESULT)) is not None:
        entries = [_run(folder, result)]
    elif (sweep := migrations.SWEEP.read(folder / SUMMARY)) is not None:
        entries = _sweep(folder, sweep)
    else:
        raise ValueError("it holds no run or sweep")
    entries[0].files += files
    return entries


def _run(folder: Path, result: Mapping[str, Any]) -> RunContent:
    # The result has the times that training took, so a copy of a run has the same digest, and a rerun has another.
    digest, ended = _run_digest(folder / RESULT), (folder / RESULT).stat().st_mtime
    data = Path(result["data"]["sources"]["input"]).name
    return RunContent(
        identity=digest,
        title=f"review of {data}" if "review" in result else f"{result['algorithm']} on {data}",
        started=ended - sum(result["seconds"].values()),
        ended=ended,
        params=_params(result),
        tags=_tags(result),
        points=_points(result, result["train_seconds"]),
        dataset=_dataset(data, result),
        files=[folder / RESULT, folder / REPORT],
        model=folder / MODEL,
        revision=digest,
    )


def _sweep(folder: Path, sweep: dict[str, Any]) -> list[RunContent]:
    stored, summary = SweepFolder.read(folder, sweep), sweep["summary"] or {}
    several = len({(trial.data, trial.seed) for trial in stored.trials.values()}) > 1
    trials = [_trial(stored, trial, several) for trial in stored.trials.values()]
    written = (folder / SUMMARY).stat().st_mtime
    failed = {trial.status for trial in trials} == {"FAILED"}
    parent = RunContent(
        identity=sweep["id"],
        title=f"sweep {sweep['name'] or folder.name}",
        status="FINISHED" if summary else "FAILED" if failed else "KILLED",
        started=min([written, *(trial.started for trial in trials)]),
        ended=max([written, *(trial.ended for trial in trials)]),
    )
    for name in ("digest", "version"):
        values = [trial.tags[name] for trial in trials if name in trial.tags]
        if values and all(value == values[0] for value in values):
            parent.tags[name] = values[0]
    if defined := sweep["definition"]:
        algorithms = ", ".join(defined["algorithms"])
        parent.params = {"mode": defined["mode"]}
        # A table may grow, and only tags can change.
        described = parent.tags if defined["mode"] == "table" else parent.params
        described |= {"algorithms": algorithms, "seeds": defined["seeds"]}
    if summary:
        parent.files = [folder / name for name in (SUMMARY, TRIALS, PLOTS, *TABLE_FILES)]
        parent.revision = _digest(folder / SUMMARY)
    if best := summary.get("best"):
        # As tags and at a step, because a sweep whose budget is raised may find another winner.
        parent.tags["best"] = {"trial": best["trial"], "settings": best["description"]}
        for name, value in flat({split: best.get(split, {}) for split in ("dev", "test")}):
            name = name.removesuffix("/mean").replace("/std", "_std")
            parent.points += _at_step({name: value}, summary["trials"]["finished"])
        parent.model = folder / BEST / MODEL
    return [parent, *trials]


def _trial(sweep: SweepFolder, trial: Trial, several: bool) -> RunContent:
    """With `several` data sets or seeds in the sweep, the title names the trial's."""
    title, stored = f"#{trial.trial} {trial.description}", sweep.result_path(trial)
    ended = (stored if stored.exists() else sweep.path / TRIALS).stat().st_mtime
    entry = RunContent(
        identity=f"{sweep.head['id']}/{trial.trial}",
        title=f"{title}, {trial.data}, seed {trial.seed}" if several else title,
        status=_STATUSES.get(trial.status, "KILLED"),
        started=ended - trial.seconds,
        ended=ended,
        tags={"trial": trial.trial, "status": trial.status, "label": trial.label, "error": trial.error or ""},
    )
    if trial.status == "finished":
        result = sweep.result(trial)
        # Only its own fits, so that a sweep's trials add up to the sweep's cost.
        seconds = sum(stage["seconds"] for fit in result["fits"] if not fit["reused"] for stage in fit["stages"])
        entry.params, entry.points = _params(result), _points(result, seconds)
        entry.dataset = _dataset(trial.data, result)
        entry.tags |= _tags(result)
    else:
        # Not the derived settings: a parameter cannot change, and this trial may yet be run again.
        entry.params = {"algorithm": trial.algorithm, "seed": trial.seed, **trial.varied}
        entry.points = [("stage/dev/f1", stage, f1) for stage, f1 in enumerate(trial.stage_f1, 1)]
    return entry


def _params(result: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in result["data"]["sources"].items() if value not in (None, False)}
    used = {name: result["model"][name] for name in ("encoder", "layers", "decoder", "device", "precision")}
    settings = result.get("resolved", result["settings"])  # Earlier releases did not record it.
    # What only training can derive, such as a bias, is among the details.
    settings = {name: result["details"].get(name) if value is None else value for name, value in settings.items()}
    return {"algorithm": result["algorithm"], "seed": result["seed"], **settings, **used, "data": given}


def _dataset(name: str, result: Mapping[str, Any]) -> dict[str, str]:
    """MLflow takes 500 characters of a name, and 36 of a digest."""
    data = result["data"]
    return {
        "name": name[:500].encode(errors="replace").decode(),
        "digest": data["digests"]["train"][:12],
        "source_type": "local",
        "source": json.dumps({"uri": data["sources"]["input"]}),
        "profile": json.dumps({key: data["train"][key] for key in ("sentences", "words", "entities")}),
    }


def _tags(result: Mapping[str, Any]) -> dict[str, Any]:
    tags = {"digest": result["data"]["digests"], "version": result["versions"], "runner": result["runner"]}
    for name, joint in (("seen_in_training", " and "), ("warnings", " ")):
        if result[name]:
            tags[name] = joint.join(result[name])
    return tags


def _points(result: Mapping[str, Any], train_seconds: float) -> list[Point]:
    scores = result["scores"]
    points = _at_step(
        {
            **{split: _all_scores(scores[split]) for split in ("dev", "test") if split in scores},
            "dictionary": {split: headline(alone) for split, alone in scores["dictionary"].items()},
            "clean_alone": {split: headline(alone) for split, alone in scores.get("clean_alone", {}).items()},
            "steps": {name: {"dev": headline(step)} for name, step in scores.get("steps", {}).items()},
            "labels": result.get("labels", {}),
            "own": result.get("metrics", {}),
            "recovered": scores.get("recovered", {}),
            **{name: result[name] for name in ("fits_trained", "fits_reused")},
            "train_seconds": train_seconds,
        }
    )
    for number, stage in enumerate(scores.get("stages", ()), 1):
        points += _at_step({"stage/dev": headline(stage)}, number)
    seen: Counter[str] = Counter()
    for fit in result["fits"]:
        seen[role := fit["role"]] += 1
        points += [(f"loss/{role}/{seen[role]}", step, loss) for step, loss in fit["curve"] or ()]
    return points


def _all_scores(scores: Mapping[str, Any]) -> dict[str, Any]:
    others = ("relaxed", "inner", "types", "entity_rate")
    return headline(scores) | {name: scores[name] for name in others if name in scores}


def _at_step(values: Mapping[str, Any], step: int = 0) -> list[Point]:
    """Values that are not numbers are left out."""
    return [(name, step, value) for name, value in flat(values) if isinstance(value, int | float)]


def flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """`{"dev": {"f1": 1}}` gives `("dev/f1", 1)`."""
    for name, value in values.items():
        yield from flat(value, f"{prefix}{name}/") if isinstance(value, Mapping) else [(f"{prefix}{name}", value)]


def _run_digest(path: Path) -> str:
    """That of `result.json` as it was written, before `mlflow` was added to it."""
    content = {key: value for key, value in json.loads(path.read_bytes()).items() if key != "mlflow"}
    return hashlib.sha256(result_text(content).encode()).hexdigest()


def note_run(folder: Path, entry: RunContent, run_id: str) -> None:
    """Name MLflow's run in the folder's `result.json`, unless that is by now another run's."""
    if _run_digest(path := folder / RESULT) == entry.identity:
        noted = json.loads(path.read_bytes()) | {"mlflow": {"run_id": run_id, "model_uri": f"runs:/{run_id}/model"}}
        write_text(path, result_text(noted))


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
