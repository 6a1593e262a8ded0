"""Resuming a stored sweep: is it the one that the file describes, and would its trials be trained the same today?"""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast

from optuna.distributions import CategoricalDistribution

from weaktag.errors import WeaktagError
from weaktag.migrations import completed_sweep, upgraded_settings
from weaktag.models.architecture import Device
from weaktag.models.digests import source_digest
from weaktag.platform.sweeps.folder import Point, SweepFolder, as_typed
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


def resumed(path: Path, head: dict[str, Any], spec: Spec, asked: dict[str, Any]) -> SweepFolder:
    """The stored sweep whose `sweep.json` holds `head`. It is refused unless its `definition` is the one `asked`."""
    folder = SweepFolder.read(path, head)
    folder.head = completed_sweep(path, head, [asdict(trial) for trial in folder.trials.values()], asked)
    changes = list(_changes(folder.head["definition"], asked))
    cells = {spec.grid_cell(point) for point in spec.grid_points()}
    for trial in folder.trials.values():
        entry = spec.entries.get(trial.label)
        if entry is None or entry.varied.keys() != trial.varied.keys() or spec.grid_cell(trial.point) not in cells:
            changes.append(f"its trial #{trial.trial}, {trial.description}, is not one of this file's")
    if changes:
        raise WeaktagError(
            f"{folder.path} holds another sweep: {changes[0]}. Only the budget may change. "
            "Add --overwrite to start afresh, which reuses finished fits, or choose another folder with -o."
        )
    return folder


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
