"""`weaktag train`: prepare the data, make an attempt, publish the run and log it."""

import logging
import os
import time
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weaktag.errors import WeaktagError, unknown_name
from weaktag.models.digests import digest_of
from weaktag.platform.execution.progress import ProgressObserver
from weaktag.platform.execution.runners import open_runner
from weaktag.platform.execution.store import Store
from weaktag.platform.runs.data import Data, Sources, prepare
from weaktag.platform.runs.outputs import check_replaceable, claimed, output_folder
from weaktag.platform.runs.run_folder import MODEL, REPORT, RESULT, Run, publish, read_run
from weaktag.platform.tracking.metrics import log_curves, log_result
from weaktag.platform.tracking.tracker import open_tracker

if TYPE_CHECKING:
    from weaktag.algorithms.algorithm import Algorithm

log = logging.getLogger(__name__)


def train(
    input: str | Path,
    output: str | Path,
    *,
    algorithm: str | None = None,
    encoder: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    runner: str = "auto",
    gpus_per_fit: float | None = None,
    cpus_per_fit: int | None = None,
    overwrite: bool = False,
    **data_options: Any,
) -> Run:
    """Train a tagger and save it as the run `output`. Called again, it resumes, or returns the finished run.

    `data_options` are the fields of `Sources`: `dictionary`, `dev`, `test`, `case` and so on.
    """
    began = time.monotonic()
    folder = output_folder(output, "run")
    with claimed(folder):
        check_replaceable(folder)
        existing = _existing_run(folder)
        data = prepare(sources_of(input, data_options), seed)
        # Only now torch, which takes seconds: a mistake in a file is reported without that wait.
        from weaktag.algorithms.catalogue import DEFAULT, make_algorithm
        from weaktag.platform.runs.attempts import attempt, run_identity, task_for

        name = algorithm or DEFAULT
        chosen = make_algorithm(name, with_encoder(settings or {}, encoder))
        identity = run_identity(chosen, data, seed)
        if existing and not overwrite:
            if existing.result["identity"] != identity:
                raise _other_run(existing, name, chosen, data, seed)
            log.info("%s is already finished with this data and these settings.", folder)
            return existing
        prepared = time.monotonic()
        store = Store()
        with (
            ProgressObserver() as progress,
            open_runner(runner, store, observer=progress, gpus_per_fit=gpus_per_fit, cpus_per_fit=cpus_per_fit) as fits,
        ):
            task = task_for(chosen, data, seed, fits.device)
            title = f"{name} on {data.sources.name}"
            with open_tracker() as tracker, tracker.run(digest_of([identity, str(folder)]), title) as tracked:
                made = attempt(name, chosen, task, data, fits, store)
                result = made.result()
                result["seconds"]["prepare"] = prepared - began
                run = publish(folder, made, result)
                log_result(tracked, result)
                log_curves(tracked, made.fits)
                tracked.artifact(folder / RESULT)
                if (folder / REPORT).exists():
                    tracked.artifact(folder / REPORT)
                tracked.model(folder / MODEL)
        if tracker.delivered:
            log.info("Logged to MLflow at %s. `weaktag ui` compares the runs.", tracker.uri)
        return run


def sources_of(input: str | Path, options: Mapping[str, Any]) -> Sources:
    known = [field.name for field in fields(Sources)]
    for name in options.keys() - known:
        raise unknown_name("option", name, known)
    paths = {name: os.fspath(value) for name, value in options.items() if isinstance(value, Path)}
    values: dict[str, Any] = {**options, **paths}
    return Sources(os.fspath(input), **values)


def with_encoder(settings: Mapping[str, Any], encoder: str | Path | None) -> Mapping[str, Any]:
    if encoder is None:
        return settings
    if str(settings.get("encoder", encoder)) != str(encoder):
        raise WeaktagError(f"--encoder is {encoder} but --set encoder is {settings['encoder']}. Give one of them.")
    return {**settings, "encoder": str(encoder)}


def _existing_run(folder: Path) -> Run | None:
    if not folder.exists() or not any(folder.iterdir()):
        return None
    if (run := read_run(folder)) is None:
        raise WeaktagError(
            f"{folder} holds files and is not a weaktag run, so not even --overwrite replaces it. "
            "Choose a new or an empty folder with -o."
        )
    return run if (folder / MODEL).is_dir() else None


def _other_run(existing: Run, name: str, algorithm: "Algorithm", data: Data, seed: int) -> WeaktagError:
    old = existing.result
    before, now = {"algorithm": old["algorithm"], "seed": old["seed"]}, {"algorithm": name, "seed": seed}
    if old["algorithm"] == name:
        before, now = before | old["settings"], now | asdict(algorithm)
    changes = [f"{key} was {before.get(key)}" for key in now if digest_of(before.get(key)) != digest_of(now[key])]
    digests = old["data"]["digests"]
    changes += [
        f"the {part} data differs" for part in digests | data.digests if digests.get(part) != data.digests.get(part)
    ]
    return WeaktagError(
        f"{existing.folder} holds another run: {'; '.join(changes) or 'the code of the algorithm differs'}. "
        "Add --overwrite to replace it, or choose another folder with -o."
    )
