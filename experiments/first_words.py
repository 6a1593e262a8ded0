"""How much of CuPUL's error on Wikigold is sentences' first words: `python experiments/first_words.py --seed 0`.

It takes the fits of `papers.py ablations --mode full` from the store, and trains those that are not there.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from cells import MODES, ablations
from papers import curriculum_of, train

from weaktag.algorithms.cupul.algorithm import CuPUL
from weaktag.datasets.corpus import Sentences, Span
from weaktag.evaluation.scores import score
from weaktag.platform.execution.runners import open_runner
from weaktag.platform.execution.store import Store


def false_starts(text: Sentences, spans: Sequence[Span], gold: Sequence[Span]) -> list[Span]:
    """The spans that open a sentence and touch no gold entity."""
    first, named = set(text.bounds.tolist()), {word for span in gold for word in range(span.start, span.end)}
    return [span for span in spans if span.start in first and named.isdisjoint(range(span.start, span.end))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    cell, store = next(cell for cell in ablations("full") if cell.row == "CuPUL"), Store()
    with open_runner("local", store) as runner:
        made = train(replace(cell, settings=MODES["full"] | dict(cell.settings)), seed, runner, store)
        found = made.dev_entities
    algorithm, data = made.algorithm, made.data
    assert isinstance(algorithm, CuPUL) and data.hidden is not None and data.dev is not None and found is not None

    labels = false_starts(data.train.sentences, data.train.entities, data.hidden)
    counts = np.bincount(curriculum_of(made)[[span.start for span in labels]], minlength=algorithm.curricula)
    print(f"Training labels: {len(labels)} of {len(data.train.entities)}. By curriculum: {counts.tolist()}")

    wrong = false_starts(data.dev.sentences, found, data.dev.entities)
    print(f"Spans found in the validation sentences: {len(wrong)} of {len(found)}")
    for name, spans in (("With them", found), ("Without them", [span for span in found if span not in wrong])):
        print(name, {key: round(100 * value, 1) for key, value in score(data.dev, spans)["strict"].items()})


if __name__ == "__main__":
    main()
