"""Where CuPUL's wrong labels on Wikigold are, and how many open a sentence: `python experiments/first_words.py`.

It takes the fits of the sweeps in `papers/` from the store, and trains those that are not there.
"""

import argparse
from collections.abc import Sequence

import numpy as np

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.cupul import CuPUL
from weaktag.datasets.corpus import Sentences
from weaktag.datasets.spans import Span, covered
from weaktag.evaluation.scores import score
from weaktag.models.inference import OUTSIDE
from weaktag.options import DataOptions
from weaktag.platform.attempts import Attempt, attempt, task_for
from weaktag.platform.runners import open_runner
from weaktag.platform.store import Store
from weaktag.sources.preparation import prepare


def false_starts(text: Sentences, spans: Sequence[Span], gold: Sequence[Span]) -> list[Span]:
    """The spans that open a sentence and touch no gold entity."""
    first, named = set(text.bounds.tolist()), covered(gold, text.word_count)
    return [span for span in spans if span.start in first and not named[span.start : span.end].any()]


def report_labels(made: Attempt) -> None:
    """The wrong labels and the false starts of each curriculum, and the unlabelled words that Conf-MPU leaves out."""
    algorithm, corpus, gold = made.algorithm, made.data.train, made.data.hidden
    assert isinstance(algorithm, CuPUL) and gold is not None
    text, risk = corpus.sentences, algorithm.voters_risk(made.task)
    curriculum = algorithm.curricula_of(made.task, risk.group, made.outcome.steps["voters"])[1].numpy()
    wrong = ~(risk.target[:].numpy() & made.task.head.known(gold, len(curriculum))).any(1)
    parts = (wrong[(risk.group.numpy() > 0) & (curriculum == number)] for number in range(algorithm.curricula))
    print("Wrong, of each curriculum's labelled words:", *(f"{part.mean():.1%}" for part in parts if len(part)))

    labels = false_starts(text, corpus.entities, gold)
    counts = np.bincount(curriculum[[span.start for span in labels]], minlength=algorithm.curricula)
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
    data, store = prepare(DataOptions.of("wikigold", dev="wikigold:holdout"), seed), Store()
    with open_runner("local", store) as runner:
        for row, settings in (("CuPUL", {}), ("CuPUL without Conf-MPU", {"risk": "plain"})):
            algorithm = make_algorithm("cupul", {"preset": "wikigold", **settings})
            made = attempt("cupul", algorithm, task_for(algorithm, data, seed, runner.device), data, runner, store)
            if row == "CuPUL":
                report_labels(made)
            report_validation(row, made)


if __name__ == "__main__":
    main()
