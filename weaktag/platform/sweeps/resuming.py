"""Resuming a stored sweep: which of its trials does the file ask for, and would they be trained the same today?"""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast

from optuna.distributions import CategoricalDistribution

from weaktag.errors import WeaktagError, counted
from weaktag.migrations import completed_sweep, upgraded_settings
from weaktag.models.architecture import Device
from weaktag.models.digests import source_digest
from weaktag.platform.sweeps.folder import Point, SweepFolder, Trial, as_typed
from weaktag.platform.sweeps.spec import Entry, Space, Spec, Tasks
from weaktag.sources.preparation import Data

log = logging.getLogger(__name__)


def definition(spec: Spec, data: Mapping[str, Data]) -> dict[str, Any]:
    """What the file asks for apart from its budget, as JSON values.

    Data stands as its digests, since paths differ each time that a job is uploaded. weaktag's own defaults are left
    out, so that a new release does not make it another sweep.
    """
    entries = spec.entries
    described = {
        "mode": spec.file.mode,
        "seeds": spec.seeds,
        "algorithms": sorted(entries),
        "data": {label: each.digests for label, each in data.items()},
        "name": {label: entry.name for label, entry in entries.items()},
        "code": {label: source_digest(cast(type, entry.kind)) for label, entry in entries.items()},
        "set": {label: {name: _fixed(spec, entry, name) for name in data} for label, entry in entries.items()},
        "grid": {label: _spaces(entry.grid) for label, entry in entries.items()},
        "space": {label: _spaces(entry.space) for label, entry in entries.items()},
    }
    return _as_json(described)


def resumed(path: Path, head: dict[str, Any], spec: Spec, data: Mapping[str, Data]) -> SweepFolder:
    """The stored sweep whose `sweep.json` holds `head`, as it is to go on. Nothing is written.

    A table's trials are independent, so it follows its file. A search's are not, so its `definition` may not change.
    """
    asked = definition(spec, data)
    folder = SweepFolder.read(path, head)
    folder.head = completed_sweep(path, head, [asdict(trial) for trial in folder.trials.values()], asked)
    if folder.head["definition"]["mode"] == asked["mode"] == "table":
        _follow_file(folder, Tasks(spec, data, folder.head["device"]), asked)
        return folder
    changes = list(_changes(folder.head["definition"], asked))
    cells = {spec.grid_cell(point) for point in spec.grid_points()}
    for trial in folder.trials.values():
        entry = spec.entries.get(trial.label)
        if entry is None or entry.varied.keys() != trial.varied.keys() or spec.grid_cell(trial.point) not in cells:
            changes.append(f"its trial #{trial.trial}, {trial.description}, is not one of this file's")
    if changes:
        raise WeaktagError(
            f"{folder.path} holds another sweep: {changes[0]}. A search may change only its budget. "
            "Add --overwrite to start afresh, which reuses finished fits, or choose another folder with -o."
        )
    return folder


def _follow_file(folder: SweepFolder, tasks: Tasks, asked: dict[str, Any]) -> None:
    """Know each trial by what it trained. It counts while the file asks for that, and is superseded while not."""
    before, stored = dict(folder.trials), defaultdict(list)
    for trial in before.values():
        stored[_place(trial.point)].append(trial)
        folder.trials[trial.trial] = replace(trial, status="superseded", definition=_trained(folder, trial))
    again: Counter[tuple[str, str]] = Counter()
    for point in tasks.spec.grid_points():
        earlier = stored.pop(_place(point), [])
        wanted = _part(asked, point, tasks.data(point).digests) if earlier else None
        same = [trial for trial in earlier if folder.trials[trial.trial].definition == wanted]
        unended = [trial for trial in earlier if trial.status in ("unfinished", "failed")]
        if same:
            folder.trials[same[0].trial] = replace(same[0], status="finished")
        elif unended:
            folder.trials[unended[0].trial] = unended[0]
        for trial in earlier:
            if trial.status == "finished" and not same:
                again[point.label, next(_changes(folder.trials[trial.trial].definition, wanted))] += 1
    for (label, change), count in again.items():
        log.warning("Running %s of %s again: %s.", counted(count, "trial"), label, change)
    if gone := sum(trial.status == "finished" for trials in stored.values() for trial in trials):
        log.warning("Leaving out %s that the file no longer lists. Nothing is deleted.", counted(gone, "trial"))
    if folder.trials != before or folder.head["definition"] != asked:
        folder.head["summary"] = None


def _place(point: Point) -> str:
    return json.dumps(asdict(point), sort_keys=True)


def _trained(folder: SweepFolder, trial: Trial) -> Mapping[str, Any] | None:
    """The definition under which a trial finished, or None if it never did."""
    if trial.definition or trial.status != "finished":
        return trial.definition
    return _part(folder.head["definition"], trial.point, folder.result(trial)["data"]["digests"])


def _part(defined: Mapping[str, Any], point: Point, digests: Mapping[str, str]) -> dict[str, Any]:
    """What a definition says of one point. The `digests` are of its own data, which may depend on its seed."""
    own = {key: defined[key].get(point.label) for key in ("name", "code")}
    return {**own, "set": defined["set"].get(point.label, {}).get(point.data), "data": digests}


def settled_device(folder: SweepFolder, offered: Device) -> Device:
    """The device on which the sweep's finished trials were trained, since the device decides what is trained."""
    device = folder.head["device"] if folder.having("finished") else offered
    if device not in ("cpu", offered):
        raise WeaktagError(
            f"The trials in {folder.path} were trained on {device}, and there is only {offered} here, where they "
            "would be other models. Run it again when the GPU is there, or add --overwrite to start afresh."
        )
    return device


def with_one_recipe(folder: SweepFolder, tasks: Tasks) -> Tasks:
    """The tasks with which to go on, so that trials of two recipes are never ranked together.

    Where a default has changed since an algorithm's finished trials, the sweep keeps their value. A trial that would
    still be trained otherwise today, as on a newer revision of the encoder, is marked to run again.
    """
    finished = folder.having("finished")
    recipes = {
        trial.trial: _recipe(upgraded_settings(trial.algorithm, trial.settings), folder.result(trial)["model"])
        for trial in finished
    }
    groups = defaultdict(list)
    for trial in finished:
        groups[trial.data, trial.label].append(trial)
    kept: dict[tuple[str, str], dict[str, Any]] = {group: {} for group in groups}
    for group, (first, *others) in groups.items():
        for key, value in _outdated(recipes[first.trial], tasks, first.point).items():
            shared = all(recipes[other.trial].get(key) == value for other in others)
            if shared and key not in ("device", "revision", *first.varied):
                log.info("%s goes on with %s=%s, as in its earlier trials.", first.label, key, as_typed(value))
                kept[group][key] = value
    tasks = replace(tasks, spec=replace(tasks.spec, kept=kept))
    for trial in finished:
        if outdated := _outdated(recipes[trial.trial], tasks, trial.point):
            had = ", ".join(f"{key}={as_typed(value)}" for key, value in outdated.items())
            log.warning("#%d was trained with %s, unlike the trials to come, so it runs again.", trial.trial, had)
            folder.record(tasks.spec.trial(trial.trial, trial.point))
    return tasks


def _outdated(recorded: Mapping[str, Any], tasks: Tasks, point: Point) -> dict[str, Any]:
    """The parts of a recorded recipe that would be different now."""
    task = tasks.task(replace(point, seed=tasks.spec.seeds[0]))
    now = _recipe(asdict(tasks.spec.algorithm(point)), {**asdict(task.architecture), "device": task.device})
    return {key: value for key, value in recorded.items() if now.get(key, value) != value}


def _recipe(settings: Mapping[str, Any], model: Mapping[str, Any]) -> dict[str, Any]:
    """The settings, with the values that the open ones resolved to. The precision follows each machine's processor."""
    resolved = {key: value for key, value in model.items() if key in (*settings, "revision") and key != "precision"}
    return _as_json({**settings, **resolved})


def _fixed(spec: Spec, entry: Entry, data: str) -> dict[str, Any]:
    """The settings that the file fixes, itself or through a preset."""
    point = spec.first_point(data, entry)
    given, algorithm = spec.settings(point), spec.algorithm(point)
    preset = {} if "preset" in entry.varied else entry.kind.PRESETS.get(str(given.get("preset")).lower(), {})
    named = (given.keys() | preset.keys()) - entry.varied.keys()
    return {key: value for key, value in asdict(algorithm).items() if key in named}


def _spaces(spaces: Mapping[str, Space]) -> dict[str, Any]:
    return {
        key: it.choices if isinstance(it, CategoricalDistribution) else {"low": it.low, "high": it.high, "log": it.log}
        for key, it in spaces.items()
    }


def _changes(before: Any, now: Any, place: tuple[str, ...] = ()) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            if key in before and key in now:
                yield from _changes(before[key], now[key], (*place, key))
            else:
                yield f"{' > '.join((*place, key))} {'is gone' if key in before else 'is new'}"
    elif before != now:
        yield f"{' > '.join(place)} {'differs' if place[0] in ('data', 'code') else f'was {json.dumps(before)}'}"


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value))
