"""`weaktag train`: prepare the data, make an attempt, publish the run and log it."""

import logging
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from weaktag.commands.next_step import advice_for
from weaktag.commands.options import TrainOptions
from weaktag.datasets.in_memory import Texts
from weaktag.datasets.overwriting import check_apart
from weaktag.errors import WeaktagError
from weaktag.migrations import RUN
from weaktag.models.digests import digest_of, source_digest
from weaktag.models.loading import DESCRIPTION, damage
from weaktag.options import TrainingOptions
from weaktag.outputs import earlier_output, output_folder, reserved
from weaktag.platform.doubts import sources_for_training
from weaktag.platform.run_folder import FILES, MODEL, RESULT, Run, publish, read_run
from weaktag.platform.runners import Observer, ProgressObserver, open_runner
from weaktag.platform.store import Store
from weaktag.platform.tracking.tracker import log_folder, log_missed
from weaktag.sources.preparation import Data, prepare

if TYPE_CHECKING:
    from weaktag.algorithms.algorithm import Algorithm

log = logging.getLogger(__name__)


def train(input: Texts | None = None, output: str | Path | None = None, **options: Any) -> Run:
    """Train a tagger and save it as the run `output`. Called again, it resumes, or returns the finished run.

    Args:
        input: A path or a list of paths, a benchmark's name, a list of strings or of records, or a table. With
            `clean` alone, it may be left out.
        output: The run's folder.
        options: Those of `weaktag train`, with underscores, such as `dictionary={"CROP": ["maize"]}`,
            `algorithm="cupul"` or `settings={"voters": 3}`.

    Returns:
        The run: its `folder`, and the content of `result.json` as `result`.

    Raises:
        WeaktagError: An input or a setting is wrong, or `output` holds something else.
    """
    given = TrainOptions.of(input, output=output, **options)
    began, folder = time.monotonic(), output_folder(given.output, "run")
    check_apart(given.files, *(folder / name for name in FILES))
    with reserved(folder):
        existing, damaged = _existing_run(folder)
        data = prepare(given, given.seed, sources_for_training(given, given.seed, given.settings))
        if existing and not given.overwrite and (folder / MODEL).is_dir():
            _refuse_other_run(existing, data, given)
        if damaged:
            log.warning("The run in %s is damaged: %s. It is written again.", folder, damaged)
        elif existing and not given.overwrite:
            log.info("%s is already finished with this data and these settings.", folder)
            log_missed()
            return read_run(folder) or existing
        # Without its result, nothing says that the run which was there is the one asked for.
        unknown = bool(damaged and not existing and not given.overwrite)
        return train_on(data, given, folder, prepare_seconds=time.monotonic() - began, keep_other_model=unknown)


def train_on(
    data: Data,
    options: TrainingOptions,
    folder: Path,
    *,
    observer: Observer | None = None,
    extra: Mapping[str, Any] | None = None,
    prepare_seconds: float = 0.0,
    keep_other_model: bool = False,
) -> Run:
    """Train on prepared data, publish the run in `folder`, which the caller has locked, and log it to MLflow.

    An `observer` replaces the progress bars. `extra` is added to `result.json`.
    """
    from weaktag.platform.attempts import attempt, task_for

    name, algorithm = _algorithm(options)
    if data.clean is not None and not data.train.entities:
        data = data.clean_alone()
    if data.clean is not None and not algorithm.uses_dev:
        raise WeaktagError(
            f"With these settings, {name} cannot train on --clean. Use the default algorithm, auto, or give those "
            "sentences as --dev to have them scored."
        )
    store, resources = Store(), options.model_dump(include={"gpus_per_fit", "cpus_per_fit"})
    with (
        nullcontext(observer) if observer else ProgressObserver() as progress,
        open_runner(options.runner, store, observer=progress, **resources) as runner,
    ):
        task = task_for(algorithm, data, options.seed, runner.device)
        if runner.name == "local" and (minutes := round((algorithm.expected_seconds(task) or 0) / 60)) >= 2:
            log.info("This takes roughly %d minutes here, less what the store already has.", minutes)
        made = attempt(name, algorithm, task, data, runner, store)
        result = made.result()
        result["seconds"]["prepare"] = prepare_seconds
        began = time.monotonic()
        if alone := made.clean_alone_scores():
            result["scores"]["clean_alone"], result["seconds"]["clean_alone"] = alone, time.monotonic() - began
        result["next_step"] = advice_for(result, data, options, folder)
        run = publish(folder, made, {**result, **(extra or {})}, keep_other_model)
    log_folder(folder)
    return read_run(folder) or run  # Its result now names MLflow's run.


def _algorithm(options: TrainingOptions) -> tuple[str, "Algorithm"]:
    # Only now torch, which takes seconds: a mistake in a file is reported without that wait.
    from weaktag.algorithms.catalogue import DEFAULT, make_algorithm

    name = options.algorithm or DEFAULT
    return name, make_algorithm(name, options.settings)


def _existing_run(folder: Path) -> tuple[Run | None, str | None]:
    """The folder's run, if its result can be read, and what is damaged in it, if anything."""
    if not (folder / RESULT).exists() and (folder / MODEL).is_dir() and damage(folder / MODEL) is None:
        return None, f"{RESULT} is missing"
    result = earlier_output(folder, RESULT, RUN, evidence=f"{MODEL}/{DESCRIPTION}")
    if not result:
        return None, None if result is None else f"{RESULT} is cut short"
    return Run(folder, result), (cause := damage(folder / MODEL)) and f"{MODEL}/{cause}"


def _refuse_other_run(existing: Run, data: Data, options: TrainingOptions) -> None:
    """Values are compared one by one, so a run of an earlier release is the same run only if it had every setting."""
    (name, algorithm), old = _algorithm(options), existing.result
    before, now = {"seed": old["seed"]}, dict[str, Any](seed=options.seed)
    if old["algorithm"].lower().replace("_", "-") != name.lower().replace("_", "-"):
        before["algorithm"], now["algorithm"] = old["algorithm"], name
    else:
        before |= old["settings"] | {key: old["settings"][key] or old["model"][key] for key in ("encoder", "decoder")}
        decoder = algorithm.decoder_for(data.train, data.clean if data.dev_is_only_scored else data.dev)
        now |= asdict(algorithm) | {"encoder": algorithm.encoder_for(data.train), "decoder": decoder}
    changes = [
        f"{key} was {before.get(key, 'not yet a setting')}"
        for key in now
        if key not in before or digest_of(before[key]) != digest_of(now[key])
    ]
    digests = old["data"]["digests"]
    changes += [
        "the language differs" if part == "language" else f"the {part} data differs"
        for part in digests | data.digests
        if digests.get(part) != data.digests.get(part)
    ]
    if not changes and old.get("algorithm_code") != source_digest(cast(type, type(algorithm))):
        changes.append("the code of the algorithm may differ")
    if changes:
        raise WeaktagError(
            f"{existing.folder} holds another run: {'; '.join(changes)}. "
            "Add --overwrite to replace it, or choose another folder with -o."
        )
