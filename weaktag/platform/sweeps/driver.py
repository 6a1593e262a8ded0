"""`weaktag sweep`: check everything, run the trials, then choose and test a winner or fill in the table."""

import logging
import shutil
from collections import Counter
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from weaktag.errors import WeaktagError
from weaktag.example import FOLDER
from weaktag.home import home
from weaktag.models.digests import digest_of
from weaktag.platform.execution.progress import ProgressObserver
from weaktag.platform.execution.runners import StoreRunner, open_runner
from weaktag.platform.execution.store import Store
from weaktag.platform.runs.attempts import attempt, versions
from weaktag.platform.runs.outputs import claimed, output_folder
from weaktag.platform.runs.run_folder import BEST, MODEL, publish, read_run
from weaktag.platform.sweeps.inputs import Supply
from weaktag.platform.sweeps.ledger import PLOTS, SUMMARY, TRIALS, Ledger, Trial
from weaktag.platform.sweeps.ranking import fit_counts, leaderboard, over_seeds, table
from weaktag.platform.sweeps.spec import Spec, read_spec
from weaktag.platform.tracking.tracker import TrackedRun, open_tracker

EXAMPLE = FOLDER / "sweep.yaml"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sweep:
    folder: Path
    summary: dict[str, Any]
    """As in `sweep.json`."""


def sweep(spec: str | Path | None = None, output: str | Path | None = None, *, overwrite: bool = False) -> Sweep:
    """Run the sweep that a YAML file describes, or the packaged example's. Called again, it resumes.

    Without `output`, it goes to `sweeps/NAME` under `WEAKTAG_HOME`.
    """
    for library in ("ray", "optuna", "matplotlib"):
        if find_spec(library) is None:
            raise WeaktagError(f"A sweep needs {library}, which is not installed. Install weaktag's dependencies.")
    path = Path(spec).expanduser() if spec else EXAMPLE
    plan = read_spec(path)
    folder = output_folder(output or home() / "sweeps" / plan.name, "sweep")
    with claimed(folder):
        ledger = Ledger.read(folder)
        supply = Supply(plan)
        identity = _identity(plan, supply)
        if ledger and not overwrite:
            if ledger.identity != identity:
                raise WeaktagError(
                    f"{folder} holds a sweep with other data, algorithms, spaces or seeds; only the budget may change. "
                    "Add --overwrite to start afresh, which reuses finished fits, or choose another folder with -o."
                )
            ledger.load_trials()
            whole = not ledger.having("failed") and (not plan.searching or (folder / BEST / MODEL).is_dir())
            if ledger.summary and ledger.summary["budget"] == _budget(plan) and whole:
                log.info("%s is already finished.", folder)
                return Sweep(folder, ledger.summary)
        store = Store()
        resources: dict[str, Any] = {"gpus_per_fit": plan.gpus_per_fit, "cpus_per_fit": plan.cpus_per_fit}
        with ProgressObserver() as progress, open_runner("ray", store, observer=progress, **resources) as runner:
            _check_models(plan, supply, runner)
            if ledger is None or overwrite:
                ledger = Ledger.start(folder, plan.name, identity)
            with open_tracker() as tracker, tracker.run(ledger.id, f"sweep {plan.name}") as parent:
                parent.artifact(path)
                summary = _conduct(plan, supply, ledger, store, runner, parent)
        return Sweep(folder, summary)


def _conduct(
    spec: Spec, supply: Supply, ledger: Ledger, store: Store, runner: StoreRunner, parent: TrackedRun
) -> dict[str, Any]:
    from weaktag.platform.sweeps.plots import plot_effects
    from weaktag.platform.sweeps.tuning import run_trials

    mode = "search" if spec.searching else "table"
    parent.params({"mode": mode, "algorithms": ", ".join(spec.entries), "seeds": list(spec.seeds)})
    digests = supply.digests
    parent.tags({"digest": digests if len(digests) > 1 else digests.popitem()[1], "version": versions()})
    ledger.summarise(None)
    run_trials(spec, supply, ledger, store, parent)
    trials, finished = list(ledger.trials.values()), ledger.having("finished")
    if not finished:
        raise WeaktagError(f"No trial finished. The first failed with: {trials[0].error}")
    summary: dict[str, Any] = {
        "mode": mode,
        "budget": _budget(spec),
        "trials": Counter(trial.status for trial in trials),
        "fits": fit_counts(trials),
    }
    if spec.searching:
        summary["leaderboard"] = leaderboard(ledger)
        winner = ledger.trials[summary["leaderboard"][0]["trial"]]
        summary["best"] = _test_winner(spec, supply, winner, store, runner, ledger.folder / BEST)
        _log_winner(parent, summary["best"], ledger.folder / BEST, step=len(finished))
    else:
        summary["table"] = table(finished)
        if read_run(ledger.folder / BEST):  # Of a search that this table has overwritten.
            shutil.rmtree(ledger.folder / BEST)
    plot_effects(spec, finished, ledger.folder / PLOTS)
    ledger.summarise(summary)
    for name in (SUMMARY, TRIALS, PLOTS):
        if (ledger.folder / name).exists():
            parent.artifact(ledger.folder / name)
    return ledger.summary or summary


def _test_winner(
    spec: Spec, supply: Supply, winner: Trial, store: Store, runner: StoreRunner, folder: Path
) -> dict[str, Any]:
    """The only place where a search looks at the test set. The model that is kept is the one that was ranked."""
    algorithm, runs = spec.algorithm(winner.point), []
    for seed in spec.seeds:
        log.info("The winner, #%d %s, with seed %d:", winner.trial, winner.description, seed)
        inputs = supply.get(winner.data, seed)
        made = attempt(
            winner.algorithm, algorithm, inputs.task(algorithm, seed, runner.device), inputs.data, runner, store
        )
        runs.append(made.result())
        if seed == winner.seed:
            publish(folder, made, runs[-1])
    return {
        "trial": winner.trial,
        "description": winner.description,
        "settings": winner.settings,
        **over_seeds([run["scores"] for run in runs]),
        "runs": [{"seed": run["seed"], "scores": run["scores"]} for run in runs],
        "warnings": list(dict.fromkeys(warning for run in runs for warning in run["warnings"])),
    }


def _log_winner(parent: TrackedRun, best: dict[str, Any], folder: Path, step: int) -> None:
    """As tags and at a step, because a sweep whose budget is raised may find another winner."""
    parent.tags({"best": {"trial": best["trial"], "settings": best["description"]}})
    for split in ("dev", "test"):
        for name, spread in best.get(split, {}).items():
            parent.metrics({f"{split}/{name}": spread["mean"], f"{split}/{name}_std": spread["std"]}, step)
    parent.model(folder / MODEL)


def _check_models(spec: Spec, supply: Supply, runner: StoreRunner) -> None:
    """Refuse an unknown encoder or device now, rather than in each trial."""
    seen = set()
    for point in spec.probes():
        algorithm = spec.algorithm(point)
        if (model := (point.data, point.label, algorithm.encoder, algorithm.layers, algorithm.device)) not in seen:
            seen.add(model)
            supply.get(point.data, point.seed).task(algorithm, point.seed, runner.device)


def _identity(spec: Spec, supply: Supply) -> str:
    """Made of values and digests, not of paths, which differ each time that a job is uploaded."""
    probes = [(point.data, point.label, spec.algorithm(point)) for point in spec.probes()]
    spaces = [(label, entry.grid, entry.space) for label, entry in spec.entries.items()]
    return digest_of([spec.searching, supply.digests, probes, spaces, spec.seeds])


def _budget(spec: Spec) -> dict[str, Any]:
    return {"trials": spec.trials, "minutes": spec.minutes}
