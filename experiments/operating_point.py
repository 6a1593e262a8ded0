"""How near the estimated bias comes to the best one, and how well scores are calibrated, on each of `label_sets.py`.

Each result is added to `experiments/results/operating_point.jsonl`, so the same command resumes.
"""

import json
from dataclasses import asdict
from itertools import compress, product
from typing import Annotated, Any

import numpy as np
import typer
from label_sets import LABEL_SETS, LabelSet
from papers import RESULTS, saved

from weaktag.algorithms.algorithm import predictions_of
from weaktag.algorithms.catalogue import make_algorithm
from weaktag.cli import quieten_libraries
from weaktag.datasets.corpus import Corpus
from weaktag.evaluation.scores import calibration_error, fit_calibration, judged, score, sentence_counts, total_f1
from weaktag.models.inference import Calibration
from weaktag.platform.runners import StoreRunner, open_runner
from weaktag.platform.store import Store

NAME = "operating_point"
BIASES = (-2, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 5, 6, 8)
CLEAN_SENTENCES = 50
RUNS: dict[str, tuple[str, dict[str, Any]]] = {
    "auto": ("auto", {"layers": 0}),
    "unmended": ("auto", {"layers": 0, "mend_labels": False}),
    "clean": ("auto", {"layers": 0}),
    "simple": ("simple", {"layers": 0}),
    "cupul": ("cupul", {"layers": 0}),
    "student": ("auto", {"layers": "all"}),
    "best": ("auto", {"effort": "best"}),
}
"""The algorithm and its settings. Only `clean` gets clean sentences."""


def drawn(corpus: Corpus, seed: int) -> np.ndarray:
    """[records]: which are chosen, at random, so that they hold about 50 sentences."""
    order = np.random.default_rng(seed).permutation(len(corpus))
    sizes = _sentences_in_records(corpus)[order]
    return np.isin(np.arange(len(corpus)), order[np.cumsum(sizes) - sizes < CLEAN_SENTENCES])


def _sentences_in_records(corpus: Corpus) -> np.ndarray:
    return np.array([len(record.sentence_ends) for record in corpus.records()])


def measured(run: str, labels: LabelSet, seed: int, runner: StoreRunner) -> dict[str, Any]:
    """Scores on the validation sentences, less those that were drawn as clean ones."""
    gold, algorithm, with_clean = labels.validation, make_algorithm(*RUNS[run]), run == "clean"
    chosen = drawn(gold, seed) & with_clean
    clean = Corpus.of(compress(gold.records(), chosen), complete=True) if with_clean else None
    task = algorithm.task(labels.train, clean, seed, runner.device)
    outcome = algorithm.train(task, runner)
    head, text = task.head, gold.sentences
    predictions = predictions_of(task, runner, outcome.members, text)
    scored = ~np.repeat(chosen, _sentences_in_records(gold))

    def f1(bias: float) -> float:
        return total_f1(sentence_counts(gold, head.decode(predictions, text, bias))[scored])

    words = np.repeat(scored, text.lengths)
    raw, right = judged(gold, [s for s in head.decode(predictions, text, outcome.outside_bias) if words[s.start]])
    return {
        "device": task.device,
        "precision": task.precision,
        "entities": len(gold.entities),
        "alone": score(gold, labels.find(gold))["strict"]["f1"],
        "f1": f1(outcome.outside_bias),
        "bias": outcome.outside_bias,
        "by_bias": {bias: f1(bias) for bias in BIASES},
        "coverage": outcome.coverage and outcome.coverage.share,
        "dev_use": outcome.details.get("dev_use"),
        "raw_error": calibration_error(raw, right),
        "error": calibration_error(outcome.calibration.of(raw) if outcome.calibration else raw, right),
        "ideal_calibration": asdict(fit_calibration(raw, right, outcome.calibration or Calibration(0.5, 0))),
    }


def run(
    seeds: int = 1,
    only: Annotated[list[str] | None, typer.Option(help="A label set's name.")] = None,
    runs: Annotated[list[str] | None, typer.Option("--run", help=f"One of {', '.join(RUNS)}.")] = None,
) -> None:
    done = {(record["labels"], record["seed"], record["run"]) for record in saved(NAME)}
    with open_runner("auto", Store()) as runner:
        for seed, name, each in product(range(seeds), only or LABEL_SETS, runs or RUNS):
            if (name, seed, each) in done:
                continue
            found = measured(each, LABEL_SETS[name](), seed, runner)
            text = json.dumps({"labels": name, "seed": seed, "run": each, **found})
            with (RESULTS / f"{NAME}.jsonl").open("a", encoding="utf-8") as file:
                print(json.dumps(json.loads(text, parse_float=lambda number: round(float(number), 4))), file=file)
            print(f"{name}, {each}, seed {seed}: F1 {100 * found['f1']:.1f}", flush=True)


if __name__ == "__main__":
    quieten_libraries()
    typer.run(run)
