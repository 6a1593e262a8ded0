"""`weaktag train`: prepare the data, make an attempt, publish the run and log it."""

import logging
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weaktag.commands.options import TrainOptions
from weaktag.datasets.in_memory import Texts
from weaktag.datasets.overwriting import check_apart
from weaktag.errors import WeaktagError
from weaktag.models.digests import digest_of
from weaktag.models.saved import DESCRIPTION, damage
from weaktag.outputs import check_replaceable, claimed, output_folder
from weaktag.platform.progress import ProgressObserver
from weaktag.platform.run_folder import FILES, MODEL, RESULT, Run, is_cut_short, publish, read_run
from weaktag.platform.runners import open_runner
from weaktag.platform.store import Store
from weaktag.platform.tracking.tracker import tracked
from weaktag.sources.existing import find_tagger
from weaktag.sources.preparation import Data, prepare

if TYPE_CHECKING:
    from weaktag.algorithms.algorithm import Algorithm

log = logging.getLogger(__name__)


def train(input: Texts, output: str | Path, **options: Any) -> Run:
    """Train a tagger and save it as the run `output`. Called again, it resumes, or returns the finished run.

    Args:
        input: A path, a benchmark's name, a list of strings or of records, or a table.
        output: The run's folder.
        options: Those of `weaktag train`, with underscores, such as `dictionary={"CROP": ["maize"]}`,
            `algorithm="cupul"` or `settings={"voters": 3}`.

    Returns:
        The run: its `folder`, and the content of `result.json` as `result`.

    Raises:
        WeaktagError: An input or a setting is wrong, or `output` holds something else.
    """
    given = TrainOptions.of(input, output=output, **options)
    began, seed, overwrite = time.monotonic(), given.seed, given.overwrite
    folder = output_folder(given.output, "run")
    check_apart(given.files, *(folder / name for name in FILES))
    with claimed(folder):
        check_replaceable(folder)
        existing, damaged = _existing_run(folder)
        data = prepare(given, seed, find_tagger=find_tagger)
        # Only now torch, which takes seconds: a mistake in a file is reported without that wait.
        from weaktag.algorithms.catalogue import DEFAULT, make_algorithm
        from weaktag.platform.attempts import attempt, run_identity, task_for

        name = given.algorithm or DEFAULT
        chosen = make_algorithm(name, given.settings)
        if data.clean is not None and not chosen.uses_dev:
            raise WeaktagError(
                f"With these settings, {name} cannot train on --clean. Use the default algorithm, auto, or give those "
                "sentences as --dev to have them scored."
            )
        identity = run_identity(chosen, data, seed)
        if existing and not overwrite and existing.result["identity"] != identity and (folder / MODEL).is_dir():
            raise _other_run(existing, name, chosen, data, seed)
        if damaged:
            log.warning("The run in %s is damaged: %s. It is written again.", folder, damaged)
        elif existing and not overwrite:
            log.info("%s is already finished with this data and these settings.", folder)
            return existing
        prepared = time.monotonic()
        store = Store()
        with (
            ProgressObserver() as progress,
            open_runner(
                given.runner,
                store,
                observer=progress,
                gpus_per_fit=given.gpus_per_fit,
                cpus_per_fit=given.cpus_per_fit,
            ) as fits,
        ):
            task = task_for(chosen, data, seed, fits.device)
            if fits.name == "local" and (minutes := round((chosen.expected_seconds(task) or 0) / 60)) >= 2:
                log.info("This takes roughly %d minutes here, less what the store already has.", minutes)
            title = f"{name} on {data.sources.name}"
            with tracked(folder, digest_of([identity, str(folder)]), title):
                made = attempt(name, chosen, task, data, fits, store)
                result = made.result()
                result["seconds"]["prepare"] = prepared - began
                # Without its result, nothing says that the run which was there is the one asked for.
                return publish(folder, made, result, keep_other_model=bool(damaged and not existing and not overwrite))


def _existing_run(folder: Path) -> tuple[Run | None, str | None]:
    """The folder's run, if its result can be read, and what is damaged in it, if anything."""
    if not folder.exists() or not any(folder.iterdir()):
        return None, None
    if (run := read_run(folder)) is not None:
        return run, (cause := damage(folder / MODEL)) and f"{MODEL}/{cause}"
    if is_cut_short(folder / RESULT, "weaktag run") and (folder / MODEL / DESCRIPTION).is_file():
        return None, f"{RESULT} is cut short"
    if not (folder / RESULT).exists() and damage(folder / MODEL) is None:
        return None, f"{RESULT} is missing"
    raise WeaktagError(
        f"{folder} holds files and is not a weaktag run, so not even --overwrite replaces it. "
        "Choose a new or an empty folder with -o."
    )


def _other_run(existing: Run, name: str, algorithm: "Algorithm", data: Data, seed: int) -> WeaktagError:
    old = existing.result
    before, now = {"algorithm": old["algorithm"], "seed": old["seed"]}, {"algorithm": name, "seed": seed}
    if old["algorithm"] == name:
        before, now = before | old["settings"], now | asdict(algorithm)
    changes = [f"{key} was {before[key]}" for key in now if digest_of(before.get(key, now[key])) != digest_of(now[key])]
    digests = old["data"]["digests"]
    changes += [
        "the language differs" if part == "language" else f"the {part} data differs"
        for part in digests | data.digests
        if digests.get(part) != data.digests.get(part)
    ]
    return WeaktagError(
        f"{existing.folder} holds another run: {'; '.join(changes) or 'the code of the algorithm differs'}. "
        "Add --overwrite to replace it, or choose another folder with -o."
    )
