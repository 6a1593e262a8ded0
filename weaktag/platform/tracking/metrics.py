"""A note as MLflow's runs, read from the folder that it names, under the same names for every algorithm."""

import json
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weaktag.platform.tracking.pending import Entry

if TYPE_CHECKING:
    from weaktag.models.training.fit import FitResult
    from weaktag.platform.tracking.tracker import TrackedRun

_STATUSES = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
log = logging.getLogger(__name__)


def headline(scores: Mapping[str, Any]) -> dict[str, float]:
    """Strict precision, recall and F1; for a partial set, which has no F1, the recall on its known spans."""
    if "strict" not in scores:
        return {"known_recall": scores["known"]["recall"]}
    # MLflow's comparison opens on the metric that was logged first.
    return {name: scores["strict"][name] for name in ("f1", "precision", "recall")}


def entries_of(note: Path, abandoned: bool, logged: set[str]) -> list[Entry]:
    """A run, or a sweep and then its trials. `logged` holds the lines of `trials.jsonl` to skip, and gains the rest."""
    entries = _from_journal(note) if note.is_dir() else [Entry(**_read(note))]
    for entry in entries:
        entry.status = "KILLED" if abandoned and entry.status == "RUNNING" else entry.status
    if note.is_dir():
        return entries
    [run] = entries
    if run.result:
        _add_result(run, run.result)
    if run.folder:
        try:
            entries += _add_folder(run, Path(run.folder), logged)
        except (OSError, ValueError, KeyError) as error:
            log.warning("MLflow does not get what %s held for %s: %s.", run.folder, run.title, error)
    return entries


def flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        yield from flat(value, f"{prefix}{name}/") if isinstance(value, Mapping) else [(f"{prefix}{name}", value)]


def _add_folder(run: Entry, folder: Path, logged: set[str]) -> list[Entry]:
    if run.result:
        if _read(folder / "result.json") != run.result:
            raise ValueError("another run has replaced it")
        run.files += [str(folder / name) for name in ("result.json", "report.html")]
        run.model = str(folder / "model")
        return []
    sweep, table = _read(folder / "sweep.json"), folder / "trials.jsonl"
    if sweep["id"] != run.identity:
        raise ValueError("another sweep has replaced it")
    if run.status == "FINISHED" and (summary := sweep["summary"]):
        run.files += [str(folder / name) for name in ("sweep.json", "trials.jsonl", "plots")]
        if best := summary.get("best"):
            # As tags and at a step, because a sweep whose budget is raised may find another winner.
            run.tags["best"] = {"trial": best["trial"], "settings": best["description"]}
            for name, value in flat({split: best.get(split, {}) for split in ("dev", "test")}):
                name = name.removesuffix("/mean").replace("/std", "_std")
                run.points += _points({name: value}, summary["trials"]["finished"])
            run.model = str(folder / "best" / "model")
    lines = table.read_text(encoding="utf-8-sig").split("\n") if table.exists() else []
    trials = [_trial(run, folder, json.loads(line)) for line in lines if line.strip() and line not in logged]
    logged.update(lines)
    return trials


def _trial(sweep: Entry, folder: Path, trial: Mapping[str, Any]) -> Entry:
    typed = {key: "auto" if value is None else json.dumps(value).strip('"') for key, value in trial["varied"].items()}
    title = f"#{trial['trial']} {trial['label']}" + "".join(f" {k}={v.removesuffix('.0')}" for k, v in typed.items())
    title += f", {trial['data']}, seed {trial['seed']}" if sweep.params.get("mode") == "table" else ""
    status = _STATUSES.get(trial["status"], "RUNNING" if sweep.status == "RUNNING" else "KILLED")
    entry = Entry(f"{sweep.identity}/{trial['trial']}", title, status, sweep.identity)
    entry.tags = {name: trial[name] or "" for name in ("trial", "status", "label", "error")}
    if status == "FINISHED":
        _add_result(entry, _read(folder / "trials" / f"{trial['trial']}.json"))
    else:
        # Not the derived settings: a parameter cannot change, and a failed trial may yet be run again.
        entry.params = {"algorithm": trial["algorithm"], "seed": trial["seed"], **trial["varied"]}
        entry.points = [("stage/dev/f1", stage, f1) for stage, f1 in enumerate(trial["stage_f1"], 1)]
    return entry


def _add_result(entry: Entry, result: Mapping[str, Any]) -> None:
    data, scores = result["data"], result["scores"]
    given = {name: value for name, value in data["sources"].items() if value not in (None, False)}
    used = {name: result["model"][name] for name in ("encoder", "layers", "decoder", "device", "precision")}
    entry.params |= {"algorithm": result["algorithm"], "seed": result["seed"], **result["settings"], **used}
    entry.params["data"] = given
    entry.tags |= {"digest": data["digests"], "version": result["versions"], "runner": result["runner"]}
    for name, joint in (("seen_in_training", " and "), ("warnings", " ")):
        if result[name]:
            entry.tags[name] = joint.join(result[name])
    entry.points += _points(
        {
            **{split: _all(scores[split]) for split in ("dev", "test") if split in scores},
            "dictionary": {split: headline(alone) for split, alone in scores["dictionary"].items()},
            "steps": {name: {"dev": headline(step)} for name, step in scores.get("steps", {}).items()},
            "recovered": scores.get("recovered", {}),
            **{name: result[name] for name in ("fits_trained", "fits_reused", "train_seconds")},
        }
    )
    for number, stage in enumerate(scores.get("stages", ()), 1):
        entry.points += _points({"stage/dev": headline(stage)}, number)
    seen: Counter[str] = Counter()
    for fit in result["fits"]:
        seen[role := fit["role"]] += 1
        entry.points += [(f"loss/{role}/{seen[role]}", step, loss) for step, loss in fit.get("curve") or ()]


def _from_journal(journal: Path) -> list[Entry]:
    """An earlier weaktag wrote down each call to MLflow, and kept copies of the files."""
    entries: dict[str, Entry] = {}
    calls = journal / "entries.jsonl"
    for line in calls.read_bytes().splitlines() if calls.exists() else ():
        try:
            call = json.loads(line)
        except ValueError:  # Empty, or cut short by a kill.
            continue
        entry = entries.setdefault(call["run"], Entry(call["run"], call.get("name", ""), started=call["time"]))
        entry.parent, entry.ended = call.get("parent", entry.parent), call["time"]
        entry.status = "RUNNING" if call["action"] == "start" else call.get("status", entry.status)
        entry.points += call.get("points", [])
        (entry.params if call["action"] == "params" else entry.tags).update(call.get("values", {}))
        if call["action"] == "model":
            entry.model = str(journal / call["attached"])
        elif call["action"] == "artifact":
            entry.files.append(str(journal / call["attached"]))
    return list(entries.values())


def _points(values: Mapping[str, Any], step: int = 0) -> list[tuple[str, int, float]]:
    return [(name, step, value) for name, value in flat(values) if isinstance(value, int | float)]


def _all(scores: Mapping[str, Any]) -> dict[str, Any]:
    return headline(scores) | {name: scores[name] for name in ("relaxed", "types", "entity_rate") if name in scores}


def _read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text(encoding="utf-8-sig"))


def log_result(run: "TrackedRun", result: Mapping[str, Any]) -> None:
    data, scores = result["data"], result["scores"]
    given = {name: value for name, value in data["sources"].items() if value not in (None, False)}
    used = {name: result["model"][name] for name in ("encoder", "layers", "decoder", "device", "precision")}
    run.params({"algorithm": result["algorithm"], "seed": result["seed"], **result["settings"], **used, "data": given})
    run.tags({"digest": data["digests"], "version": result["versions"], "runner": result["runner"]})
    if result["seen_in_training"]:
        run.tags({"seen_in_training": " and ".join(result["seen_in_training"])})
    if result["warnings"]:
        run.tags({"warnings": " ".join(result["warnings"])})
    run.metrics(
        {
            **{split: _all(scores[split]) for split in ("dev", "test") if split in scores},
            "dictionary": {split: headline(alone) for split, alone in scores["dictionary"].items()},
            "steps": {name: {"dev": headline(step)} for name, step in scores.get("steps", {}).items()},
            "recovered": scores.get("recovered", {}),
            **{name: result[name] for name in ("fits_trained", "fits_reused", "train_seconds")},
        }
    )
    for number, stage in enumerate(scores.get("stages", ()), 1):
        run.metrics({"stage": {"dev": headline(stage)}}, step=number)


def log_curves(run: "TrackedRun", fits: Sequence["FitResult"]) -> None:
    seen: Counter[str] = Counter()
    for fit in fits:
        role = fit.facts["role"]
        seen[role] += 1
        run.curve(f"loss/{role}/{seen[role]}", fit.facts["curve"])
