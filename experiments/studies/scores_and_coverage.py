"""Can auto's scores and its estimate of the labels' coverage be trusted? Both against gold, on the quick suite.

    python experiments/studies/scores_and_coverage.py

After `weaktag sweep experiments/suite.yaml`, all of its fits are in the store.
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from weaktag.datasets.spans import covered
from weaktag.evaluation.scores import calibration_error, judged
from weaktag.platform.attempts import Attempt, attempt
from weaktag.platform.runners import open_runner
from weaktag.platform.store import Store
from weaktag.platform.sweeps.reading import read_spec
from weaktag.platform.sweeps.spec import Tasks, read_data

COLUMNS = ("raw error", "error", "0.9 or more", "right of those", "true coverage", "estimate", "from", "to", "holds")


def measured(made: Attempt) -> list[float]:
    """The true coverage is the share of the gold entities that a label touches."""
    data, coverage = made.data, made.outcome.coverage
    assert data.dev is not None and data.hidden is not None and coverage is not None
    raw = replace(made, outcome=replace(made.outcome, calibration=None))
    scores, right = judged(data.dev, made.dev_entities or ())
    errors = calibration_error(*judged(data.dev, raw.dev_entities or ())), calibration_error(scores, right)
    labelled = covered(data.train.entities, data.train.sentences.word_count)
    truth = float(np.mean([labelled[span.start : span.end].any() for span in data.hidden]))
    (low, high), sure = coverage.range, scores >= 0.9
    return [*errors, sure.mean(), right[sure].mean(), truth, coverage.share, low, high, low <= truth <= high]


def main() -> None:
    spec, store = read_spec(Path(__file__).parents[1] / "suite.yaml"), Store()
    rows: dict[float, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    with open_runner("local", store) as runner:
        tasks = Tasks(spec, read_data(spec), runner.device)
        for point in spec.grid_points():
            made = attempt("auto", spec.algorithm(point), tasks.task(point), tasks.data(point), runner, store)
            rows[spec.datasets[point.data].amounts["clean_sentences"]][point.data].append(measured(made))
    print("In percent, as means over the seeds:", ", ".join(COLUMNS))
    for sets in rows.values():
        means = {label: np.nanmean(runs, axis=0) for label, runs in sets.items()}
        for label, row in (*means.items(), ("Mean", np.nanmean(list(means.values()), axis=0))):
            print(label.ljust(56), *(f"{100 * value:6.1f}" for value in row))


if __name__ == "__main__":
    main()
