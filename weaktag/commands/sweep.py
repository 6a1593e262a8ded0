"""`weaktag sweep`: check everything, run the trials, then choose and test a winner or fill in the table."""

import logging
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from weaktag.commands.options import SweepOptions
from weaktag.datasets.overwriting import check_apart
from weaktag.errors import WeaktagError
from weaktag.example import FOLDER
from weaktag.home import home
from weaktag.migrations import SWEEP
from weaktag.outputs import earlier_output, locked, output_folder
from weaktag.platform.attempts import attempt
from weaktag.platform.run_folder import BEST, MODEL, publish, read_run
from weaktag.platform.runners import ProgressObserver, StoreRunner, open_runner
from weaktag.platform.store import Store
from weaktag.platform.sweeps.folder import PLOTS, RESULTS, STUDY, SUMMARY, TABLE_FILES, TRIALS, TUNE, SweepFolder, Trial
from weaktag.platform.sweeps.reading import read_spec
from weaktag.platform.sweeps.results import write_results
from weaktag.platform.sweeps.resuming import definition, resumed, settled_device, with_one_recipe
from weaktag.platform.sweeps.running import run_locally
from weaktag.platform.sweeps.search import Trials
from weaktag.platform.sweeps.spec import Spec, Tasks, read_data
from weaktag.platform.sweeps.summary import fit_counts, leaderboard, over_seeds, plot_effects, table
from weaktag.platform.tracking.tracker import log_folder, log_missed

EXAMPLE = FOLDER / "sweep.yaml"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sweep:
    folder: Path
    summary: dict[str, Any]
    """As in `sweep.json`."""


def sweep(
    spec: str | Path | None = None,
    output: str | Path | None = None,
    *,
    runner: Literal["ray", "local"] = "ray",
    overwrite: bool = False,
) -> Sweep:
    """Run the sweep that a YAML file describes, or the packaged example's. Called again, it resumes.

    A table's file may change between calls. Then only the trials that the folder lacks are run.

    Args:
        spec: The sweep file.
        output: The sweep's folder. By default it is `sweeps/NAME` under `WEAKTAG_HOME`.
        runner: `ray` runs trials side by side on Ray Tune. `local` runs one after another in this process.
        overwrite: Start afresh in a folder that holds another sweep.

    Returns:
        The sweep: its `folder`, and the content of `sweep.json` as `summary`.

    Raises:
        WeaktagError: The file or an input is wrong, or `output` holds something else.
    """
    options = SweepOptions.of(spec, output=output, runner=runner, overwrite=overwrite)
    file = options.spec or EXAMPLE
    plan = read_spec(file)
    path = output_folder(options.output or home() / "sweeps" / plan.name, "sweep")
    read = [name for dataset in plan.datasets.values() for name in dataset.options.files]
    written = (SUMMARY, TRIALS, RESULTS, PLOTS, STUDY, TUNE, BEST, *TABLE_FILES)
    check_apart([file, *read], *(path / name for name in written))
    with locked(path):
        head, data = earlier_output(path, SUMMARY, SWEEP), read_data(plan)
        earlier = resumed(path, head, plan, data) if head and not overwrite else None
        if earlier and _is_finished(earlier, plan):
            log.info("%s is already finished.", path)
            if not all((path / name).exists() for name in TABLE_FILES):
                write_results(earlier, plan, file)
            log_missed()
            return Sweep(path, earlier.head["summary"])
        starting = " Starting Ray." if runner == "ray" else ""
        log.info("Sweep %s: %d trials of %s.%s", plan.name, plan.trials, ", ".join(plan.entries), starting)
        store, resources = Store(), plan.file.resources
        with (
            ProgressObserver() as progress,
            open_runner(runner, store, observer=progress, **resources) as fits,
        ):
            tasks = Tasks(plan, data, settled_device(earlier, fits.device) if earlier else fits.device)
            tasks.check_models()
            folder = earlier or SweepFolder.start(path)
            if earlier:
                folder.write_trials()  # First, since the old definition is all that says what they trained.
            folder.update(name=plan.name, definition=definition(plan, data), device=tasks.device, summary=None)
            try:
                tasks = with_one_recipe(folder, tasks)
                _run_trials(tasks, folder, store, fits)
                write_results(folder, plan, file)
                folder.update(summary=_conclude(tasks, folder, store, fits))
            finally:
                log_folder(path, file)
        return Sweep(path, folder.head["summary"])


def _is_finished(folder: SweepFolder, spec: Spec) -> bool:
    summary = folder.head["summary"]
    whole = not folder.having("failed") and (not spec.searching or (folder.path / BEST / MODEL).is_dir())
    return bool(summary) and summary["budget"] == _budget(spec) and whole


def _budget(spec: Spec) -> dict[str, Any]:
    return {"trials": spec.trials, "minutes": spec.file.minutes}


def _run_trials(tasks: Tasks, folder: SweepFolder, store: Store, runner: StoreRunner) -> None:
    """Those that the folder lacks, or has as unfinished or failed."""
    spec = tasks.spec
    if runner.name == "local":
        run_locally(Trials(spec, folder), tasks.for_trials(), store, runner.backend)
        return
    from weaktag.platform.sweeps.ray_tune import run_on_tune

    # A Ray Train run takes long to start, so one trains the voters of many trials. With a budget of minutes, though,
    # those trials may never start.
    if spec.searching and not folder.trials and not spec.file.minutes:
        with suppress(WeaktagError, RuntimeError):  # The trials that need a failing voter will say so.
            runner.run(tasks.shared_voters())
    trials = Trials(spec, folder, trained_ahead=[key for _, key in runner.trained])
    if trials.left:
        run_on_tune(trials, tasks.for_trials(), store, runner.backend, folder.path / TUNE)


def _conclude(tasks: Tasks, folder: SweepFolder, store: Store, runner: StoreRunner) -> dict[str, Any]:
    spec, trials, finished = tasks.spec, folder.current, folder.having("finished")
    if not finished:
        raise WeaktagError(f"No trial finished. The first failed with: {trials[0].error}")
    summary: dict[str, Any] = {
        "mode": spec.file.mode,
        "budget": _budget(spec),
        "trials": Counter(trial.status for trial in trials),
        "fits": fit_counts(trials),
    }
    if spec.searching:
        summary["leaderboard"] = leaderboard(folder)
        winner = folder.trials[summary["leaderboard"][0]["trial"]]
        summary["best"] = _test_winner(tasks, winner, store, runner, folder.path / BEST)
    else:
        summary["table"] = table(spec.in_order(finished))
        if read_run(folder.path / BEST):  # Of a search that this table has overwritten.
            shutil.rmtree(folder.path / BEST)
    shutil.rmtree(folder.path / PLOTS, ignore_errors=True)  # A table may no longer vary what it did.
    plot_effects(spec, finished, folder.path / PLOTS)
    return summary


def _test_winner(tasks: Tasks, winner: Trial, store: Store, runner: StoreRunner, best: Path) -> dict[str, Any]:
    """The only place where a search looks at the test set. The model that is kept is the one that was ranked."""
    algorithm, runs = tasks.spec.algorithm(winner.point), []
    log.info("Training the winner, #%d %s, with every seed.", winner.trial, winner.description)
    points = [replace(winner.point, seed=seed) for seed in tasks.spec.seeds]
    if runner.name == "ray":  # The seeds side by side, as far as their fits are known.
        runner.run([fit for point in points for fit in tasks.first_fits(point)])
    for point in points:
        made = attempt(winner.algorithm, algorithm, tasks.task(point), tasks.data(point), runner, store)
        runs.append(made.result())
        if point.seed == winner.seed:
            publish(best, made, runs[-1])
    return {
        "trial": winner.trial,
        "description": winner.description,
        "settings": winner.settings,
        **over_seeds([run["scores"] for run in runs]),
        "runs": [{"seed": run["seed"], "scores": run["scores"]} for run in runs],
        "warnings": list(dict.fromkeys(warning for run in runs for warning in run["warnings"])),
    }
