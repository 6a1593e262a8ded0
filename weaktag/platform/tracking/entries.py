"""A note as MLflow's runs, read from the folder that it names."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from weaktag.evaluation.reports.metrics import at_step, flat, params_of, points_of, tags_of
from weaktag.platform.tracking.pending import Entry

_STATUSES = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
log = logging.getLogger(__name__)


def entries_of(note: Path, ended: bool, logged: set[str]) -> list[Entry]:
    """A run, or a sweep and then its trials. `logged` holds the lines of `trials.jsonl` to skip, and gains the rest."""
    entries = _from_journal(note) if note.is_dir() else [Entry(**_read(note))]
    for entry in entries:
        entry.status = "KILLED" if ended and entry.status == "RUNNING" else entry.status
    if note.is_dir():
        return entries
    [run] = entries
    if not ended:
        if run.status != "RUNNING":  # Another command is sending it.
            return []
        entries = [] if note.name in logged else entries
        logged.add(note.name)
    if run.result:
        _add_result(run, run.result)
    try:
        return entries + (_add_folder(run, Path(run.folder), logged) if run.folder else [])
    except (OSError, ValueError, KeyError) as error:
        if ended:
            log.warning("MLflow does not get what %s held for %s: %s.", run.folder, run.title, error)
        return entries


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
                run.points += at_step({name: value}, summary["trials"]["finished"])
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
    entry.params |= params_of(result)
    entry.tags |= tags_of(result)
    entry.points += points_of(result)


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


def _read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text(encoding="utf-8-sig"))
