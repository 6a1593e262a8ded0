"""`weaktag sweep`: check everything, run the trials, then choose and test a winner or fill in the table."""

import logging
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from weaktag.datasets.overwriting import check_apart
from weaktag.errors import WeaktagError
from weaktag.example import FOLDER
from weaktag.home import home
from weaktag.models.digests import digest_of
from weaktag.outputs import locked, output_folder
from weaktag.platform.attempts import attempt
from weaktag.platform.progress import ProgressObserver
from weaktag.platform.run_folder import BEST, MODEL, publish, read_run
from weaktag.platform.runners import StoreRunner, open_runner
from weaktag.platform.store import Store
from weaktag.platform.sweeps.config.spec import Spec, read_spec
from weaktag.platform.sweeps.inputs import SweepData
from weaktag.platform.sweeps.planning import expected_voters, first_fits
from weaktag.platform.sweeps.plots import plot_effects
from weaktag.platform.sweeps.ranking import fit_counts, leaderboard, over_seeds, table
from weaktag.platform.sweeps.sweep_folder import PLOTS, RESULTS, STUDY, SUMMARY, TRIALS, TUNE, SweepFolder, Trial
from weaktag.platform.sweeps.tuning import run_trials
from weaktag.platform.tracking.tracker import log_folder, log_missed
from weaktag.validation import validated

EXAMPLE = FOLDER / "sweep.yaml"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sweep:
    folder: Path
    summary: dict[str, Any]
    """As in `sweep.json`."""


def sweep(spec: str | Path | None = None, output: str | Path | None = None, *, overwrite: bool = False) -> Sweep:
    """Run the sweep that a YAML file describes, or the packaged example's. Called again, it resumes.

    Args:
        spec: The sweep file.
        output: The sweep's folder. By default it is `sweeps/NAME` under `WEAKTAG_HOME`.
        overwrite: Start afresh in a folder that holds another sweep.

    Returns:
        The sweep: its `folder`, and the content of `sweep.json` as `summary`.

    Raises:
        WeaktagError: The file or an input is wrong, or `output` holds something else.
    """
    path = validated(Path, spec, "spec").expanduser() if spec else EXAMPLE
    plan = read_spec(path)
    folder = output_folder(validated(Path, output, "output") if output else home() / "sweeps" / plan.name, "sweep")
    read = [name for data in plan.datasets.values() for name in data.sources.files]
    check_apart([path, *read], *(folder / name for name in (SUMMARY, TRIALS, RESULTS, PLOTS, STUDY, TUNE, BEST)))
    with locked(folder):
        saved = SweepFolder.read(folder)
        sweep_data = SweepData(plan)
        identity = _identity(plan, sweep_data)
        if saved and not overwrite:
            if saved.identity != identity:
                raise WeaktagError(
                    f"{folder} holds a sweep with other data, algorithms, spaces or seeds; only the budget may change. "
                    "Add --overwrite to start afresh, which reuses finished fits, or choose another folder with -o."
                )
            saved.load_trials()
            whole = not saved.having("failed") and (not plan.searching or (folder / BEST / MODEL).is_dir())
            if saved.summary and saved.summary["budget"] == _budget(plan) and whole:
                log.info("%s is already finished.", folder)
                log_missed()
                return Sweep(folder, saved.summary)
        log.info("Sweep %s: %d trials of %s. Starting Ray.", plan.name, plan.trials, ", ".join(plan.entries))
        store = Store()
        resources: dict[str, Any] = {"gpus_per_fit": plan.file.gpus_per_fit, "cpus_per_fit": plan.file.cpus_per_fit}
        with ProgressObserver() as progress, open_runner("ray", store, observer=progress, **resources) as runner:
            _check_models(plan, sweep_data, runner)
            if saved is None or overwrite:
                saved = SweepFolder.start(folder, plan.name, identity)
            saved.summarise(None)
            try:
                _search(plan, sweep_data, saved, store, runner)
                saved.summarise(_conclude(plan, sweep_data, saved, store, runner))
            finally:
                log_folder(folder, path)
        return Sweep(folder, saved.summary or {})


def _search(spec: Spec, sweep_data: SweepData, saved: SweepFolder, store: Store, runner: StoreRunner) -> None:
    # With a budget of minutes, the trials that would use the voters may never start.
    if spec.searching and not saved.trials and not spec.file.minutes:
        with suppress(WeaktagError, RuntimeError):  # The trials that need a failing voter will say so.
            runner.run(expected_voters(spec, sweep_data, runner.device))
    run_trials(spec, sweep_data, saved, store, [key for _, key in runner.trained])


def _conclude(
    spec: Spec, sweep_data: SweepData, saved: SweepFolder, store: Store, runner: StoreRunner
) -> dict[str, Any]:
    trials, finished = list(saved.trials.values()), saved.having("finished")
    if not finished:
        raise WeaktagError(f"No trial finished. The first failed with: {trials[0].error}")
    summary: dict[str, Any] = {
        "mode": spec.file.mode,
        "budget": _budget(spec),
        "trials": Counter(trial.status for trial in trials),
        "fits": fit_counts(trials),
    }
    if spec.searching:
        summary["leaderboard"] = leaderboard(saved)
        winner = saved.trials[summary["leaderboard"][0]["trial"]]
        summary["best"] = _test_winner(spec, sweep_data, winner, store, runner, saved.folder / BEST)
    else:
        summary["table"] = table(finished)
        if read_run(saved.folder / BEST):  # Of a search that this table has overwritten.
            shutil.rmtree(saved.folder / BEST)
    plot_effects(spec, finished, saved.folder / PLOTS)
    return summary


def _test_winner(
    spec: Spec, sweep_data: SweepData, winner: Trial, store: Store, runner: StoreRunner, folder: Path
) -> dict[str, Any]:
    """The only place where a search looks at the test set. The model that is kept is the one that was ranked."""
    algorithm, runs = spec.algorithm(winner.point), []
    log.info("Training the winner, #%d %s, with every seed.", winner.trial, winner.description)
    points = [replace(winner.point, seed=seed) for seed in spec.seeds]
    runner.run([fit for point in points for fit in first_fits(spec, sweep_data, point, runner.device)])
    for point in points:
        task = sweep_data.task(algorithm, point, runner.device)
        made = attempt(winner.algorithm, algorithm, task, sweep_data.get(point.data, point.seed), runner, store)
        runs.append(made.result())
        if point.seed == winner.seed:
            publish(folder, made, runs[-1])
    return {
        "trial": winner.trial,
        "description": winner.description,
        "settings": winner.settings,
        **over_seeds([run["scores"] for run in runs]),
        "runs": [{"seed": run["seed"], "scores": run["scores"]} for run in runs],
        "warnings": list(dict.fromkeys(warning for run in runs for warning in run["warnings"])),
    }


def _check_models(spec: Spec, sweep_data: SweepData, runner: StoreRunner) -> None:
    """Refuse an unknown encoder or device now, rather than in each trial."""
    seen = set()
    for point in spec.probes():
        algorithm = spec.algorithm(point)
        if (model := (point.data, point.label, algorithm.encoder, algorithm.layers, algorithm.device)) not in seen:
            seen.add(model)
            sweep_data.task(algorithm, point, runner.device)


def _identity(spec: Spec, sweep_data: SweepData) -> str:
    """Made of values and digests, not of paths, which differ each time that a job is uploaded."""
    probes = [(point.data, point.label, spec.algorithm(point)) for point in spec.probes()]
    spaces = [(label, entry.grid, entry.space) for label, entry in spec.entries.items()]
    return digest_of([spec.searching, sweep_data.digests, probes, spaces, spec.seeds])


def _budget(spec: Spec) -> dict[str, Any]:
    return {"trials": spec.trials, "minutes": spec.file.minutes}
