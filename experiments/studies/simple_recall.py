"""Why Simple's recall is lower than its paper's: `python experiments/studies/simple_recall.py`.

A BiLSTM learns CoNLL03 with half of its entities labelled. Its learning rate first stays constant, as in the paper's
code, and then decays to zero, as weaktag's does. A checkpoint of the first part is chosen on one half of some
validation sentences, and all scores are on the other half.
"""

from dataclasses import replace
from unittest.mock import patch

import numpy as np

from weaktag.algorithms.baselines import Simple
from weaktag.datasets.corpus import Corpus
from weaktag.evaluation.scores import score
from weaktag.models.inference import Prediction
from weaktag.models.training import loop
from weaktag.options import DataOptions
from weaktag.sources.preparation import prepare

HALF, STEPS, CONSTANT, DECAYING = 400, 50, 28, 6
"""Validation sentences; the steps between checkpoints; and how many checkpoints each part has."""


def rate_share(step: int, steps: int) -> float:
    return min(1.0, (steps - step) / (DECAYING * STEPS))


def main() -> None:
    data = prepare(DataOptions.of("conll03", keep_share=0.5), 0)
    assert data.dev is not None
    records = list(data.dev.records())
    drawn = np.random.default_rng(0).permutation(len(records))[: 2 * HALF]
    dev = Corpus.of((records[number] for number in drawn), complete=True)
    simple = Simple(encoder="bilstm", decoder="crf", steps=STEPS)
    task = simple.task(data.train, dev, 0, "cpu")
    [fit] = simple.first_fits(task)
    with patch.object(loop, "rate_share", rate_share):
        result, _ = loop.execute(replace(fit, stages=fit.stages * (CONSTANT + DECAYING)), None, lambda event: None)

    def scores(stage: int, first: int = HALF, bias: float = 0.0) -> dict[str, float]:
        half, whole = dev.slice(first, first + HALF), result.evaluated(stage)
        own = Prediction(whole.emissions[dev.sentences.positions(np.arange(first, first + HALF))], whole.transitions)
        found = score(half, task.head.decode([own], half.sentences, bias))["strict"]
        return {name: round(100 * found[name], 1) for name in ("precision", "recall", "f1")}

    print("Recall at each checkpoint:", *(scores(stage)["recall"] for stage in range(CONSTANT + DECAYING)))
    print("The best at a constant rate:", scores(max(range(CONSTANT), key=lambda stage: scores(stage, 0)["f1"])))
    for bias in (0.0, -0.25, -0.5, -1.0):
        print(f"The last, with a bias towards O of {bias}:", scores(-1, bias=bias))


if __name__ == "__main__":
    main()
