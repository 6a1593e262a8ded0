"""How much of CuPUL's error on Wikigold is sentences' first words: `python experiments/first_words.py --seed 0`.

It takes the fits of `papers.py ablations --mode full` from the store, and trains those that are not there.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from cells import MODES, ablations
from papers import curriculum_of, train

from weaktag.algorithms.cupul import CuPUL
from weaktag.datasets.corpus import Sentences
from weaktag.datasets.spans import Span, covered
from weaktag.evaluation.scores import score
from weaktag.models.inference import OUTSIDE
from weaktag.platform.attempts import Attempt
from weaktag.platform.runners import open_runner
from weaktag.platform.store import Store


def false_starts(text: Sentences, spans: Sequence[Span], gold: Sequence[Span]) -> list[Span]:
    """The spans that open a sentence and touch no gold entity."""
    first, named = set(text.bounds.tolist()), covered(gold, text.word_count)
    return [span for span in spans if span.start in first and not named[span.start : span.end].any()]


def report_labels(made: Attempt) -> None:
    """Which false starts CuPUL trains on, and which unlabelled words Conf-MPU leaves out of the loss."""
    algorithm, corpus, gold = made.algorithm, made.data.train, made.data.hidden
    assert isinstance(algorithm, CuPUL) and gold is not None
    text = corpus.sentences
    labels = false_starts(text, corpus.entities, gold)
    counts = np.bincount(curriculum_of(made)[[span.start for span in labels]], minlength=algorithm.curricula)
    print(f"Training labels: {len(labels)} of {len(corpus.entities)}. By curriculum: {counts.tolist()}")

    votes = made.task.head.probabilities([voter.predicted for voter in made.outcome.steps["voters"]], text)
    left_out = (1 - votes[:, OUTSIDE] > algorithm.threshold) & ~covered(corpus.entities, text.word_count)
    wrongly = left_out & ~covered(gold, text.word_count)
    first = wrongly[text.bounds[:-1]].sum()
    print(f"Conf-MPU leaves out {left_out.sum()} words: {wrongly.sum()} in no entity, {first} of those first words")


def report_validation(row: str, made: Attempt) -> None:
    dev, found = made.data.dev, made.dev_entities
    assert dev is not None and found is not None
    wrong = false_starts(dev.sentences, found, dev.entities)
    print(f"{row}: {len(wrong)} of the {len(found)} spans found in the validation sentences")
    for name, spans in (("With them", found), ("Without them", [span for span in found if span not in wrong])):
        print(" ", name, {key: round(100 * value, 1) for key, value in score(dev, spans)["strict"].items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    cells, store = {cell.row: cell for cell in ablations("full")}, Store()
    with open_runner("local", store) as runner:
        for row in ("CuPUL", "CuPUL without Conf-MPU"):
            made = train(replace(cells[row], settings=MODES["full"] | dict(cells[row].settings)), seed, runner, store)
            if row == "CuPUL":
                report_labels(made)
            report_validation(row, made)


if __name__ == "__main__":
    main()
