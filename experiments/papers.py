"""Run an experiment: `python experiments/papers.py incomplete --mode cpu`.

Each finished cell is logged to MLflow and added to `experiments/results/`, so the same command resumes.
`experiments/results.py` then writes `docs/results.md`.
"""

import argparse
import json
import logging
import platform
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from cells import EXPERIMENTS, MODES, Cell

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.cupul import CuPUL
from weaktag.errors import WeaktagError
from weaktag.evaluation.scores import calibration_error, judged, paired_p_value, sentence_counts
from weaktag.options import DataOptions
from weaktag.platform.attempts import Attempt, attempt, task_for
from weaktag.platform.runners import StoreRunner, open_runner
from weaktag.platform.store import Store
from weaktag.sources.preparation import prepare

RESULTS = Path(__file__).parent / "results"
log = logging.getLogger("papers")


def saved(experiment: str, folder: Path = RESULTS) -> list[dict[str, Any]]:
    path = folder / f"{experiment}.jsonl"
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()] if path.exists() else []


def train(cell: Cell, seed: int, runner: StoreRunner, store: Store) -> Attempt:
    data, algorithm = prepare(cell.sources, seed), make_algorithm(cell.algorithm, cell.settings)
    return attempt(cell.algorithm, algorithm, task_for(algorithm, data, seed, runner.device), data, runner, store)


def summary(made: Attempt, result: dict[str, Any]) -> dict[str, Any]:
    scores, model = result["scores"], result["model"]
    cpu = f"{platform.machine()} CPU, {torch.get_num_threads()} thread(s)"
    return {
        "strict": scores["test"]["strict"],
        "relaxed": scores["test"]["relaxed"],
        "dictionary": scores["dictionary"]["test"]["strict"]["f1"],
        "calibration_error": calibration_error(*judged(made.data.corpora["test"], made.test_entities or ())),
        "stages": [stage["strict"]["f1"] for stage in scores.get("stages", ())],
        "recovered": scores.get("recovered"),
        "wrong_by_curriculum": wrong_by_curriculum(made),
        "details": result["details"],
        "warnings": result["warnings"],
        "train_seconds": result["train_seconds"],
        "encoder": model["encoder"],
        "layers": model["layers"],
        "vectors": model["vectors"] and Path(model["vectors"]).name,
        "hardware": f"{torch.cuda.get_device_name() if model['device'] == 'cuda' else cpu}, {model['precision']}",
    }


def curriculum_of(made: Attempt) -> np.ndarray:
    """[words]: the curriculum, counted from 0, that CuPUL gave each word of the training text."""
    algorithm, task = made.algorithm, made.task
    assert isinstance(algorithm, CuPUL)
    return algorithm.curricula_of(task, algorithm.voters_risk(task).group, made.outcome.steps["voters"])[1].numpy()


def wrong_by_curriculum(made: Attempt) -> list[float | None] | None:
    """The share of each curriculum's labelled words that gold labels otherwise."""
    algorithm, task, gold = made.algorithm, made.task, made.data.hidden
    if not isinstance(algorithm, CuPUL) or algorithm.ensemble or gold is None:
        return None
    risk, curriculum = algorithm.voters_risk(task), curriculum_of(made)
    wrong = ~(risk.target[:].numpy() & task.head.known(gold, len(curriculum))).any(1)
    parts = (wrong[(risk.group.numpy() > 0) & (curriculum == number)] for number in range(algorithm.curricula))
    return [float(part.mean()) if len(part) else None for part in parts]


def _counts(made: Attempt) -> np.ndarray:
    assert made.data.test is not None and made.test_entities is not None
    return sentence_counts(made.data.test, made.test_entities)


def chosen_cells(options: argparse.Namespace) -> list[Cell]:
    files = dict(item.split("=", 1) for item in options.train_file)
    settings = MODES[options.mode] | dict(item.split("=", 1) for item in options.set)
    cells = []
    for cell in EXPERIMENTS[options.experiment](options.mode):
        if cell.row not in (options.rows or [cell.row]) or cell.column not in (options.columns or [cell.column]):
            continue
        sources = cell.sources
        if (name := sources.input) in files:
            column = 2 if cell.algorithm == "complete" else 3
            own = {"input": files[name], "tag_column": column, "dev": f"{name}:dev", "test": f"{name}:test"}
            sources = DataOptions.of(**sources.as_json() | own)
        elif name in ("ontonotes", "qtl"):
            log.info("Leaving out %s on %s, which needs --train-file %s=PATH.", cell.row, name, name)
            continue
        cells.append(replace(cell, sources=sources, settings=settings | dict(cell.settings)))
    return cells


def run(options: argparse.Namespace) -> None:
    done = {(r["mode"], r["row"], r["column"], r["seed"]) for r in saved(options.experiment, options.results)}
    cells, store = chosen_cells(options), Store()
    options.results.mkdir(parents=True, exist_ok=True)
    with open_runner(options.runner, store) as runner:
        for seed in options.seeds:
            for cell in cells:
                if (key := (options.mode, cell.row, cell.column, seed)) in done:
                    continue
                title = f"{options.experiment}: {cell.row}, {cell.column}, {options.mode}, seed {seed}"
                made = train(cell, seed, runner, store)
                result = made.result()
                record: dict[str, Any] = dict(zip(("mode", "row", "column", "seed"), key, strict=True))
                record |= summary(made, result)
                if cell.rival:
                    rival = train(replace(cell, algorithm=cell.rival), seed, runner, store)
                    record["p_value"] = paired_p_value(_counts(made), _counts(rival))
                rounded = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.5g}"))
                with (options.results / f"{options.experiment}.jsonl").open("a", encoding="utf-8") as file:
                    file.write(json.dumps(rounded, ensure_ascii=False) + "\n")
                log.info("%s: F1 %.1f", title, 100 * record["strict"]["f1"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("--mode", choices=MODES, default="full" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--rows", nargs="+", help="only these rows of the table")
    parser.add_argument("--columns", nargs="+", help="only these columns, which are mostly corpora")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="such as vectors=glove.txt")
    parser.add_argument("--train-file", action="append", default=[], metavar="NAME=PATH", help="for ontonotes or qtl")
    parser.add_argument("--runner", default="auto", choices=["auto", "ray", "local"])
    parser.add_argument("--results", type=Path, default=RESULTS, help="an empty folder runs every cell again")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    try:
        run(options)
    except WeaktagError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
