"""Tuning a model on a few annotated sentences, and finding out by cross-validation whether that helps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from weaktag.algorithms.paths import WeightedPaths, only, unknown_as_outside
from weaktag.algorithms.protocols import Runner, Task
from weaktag.datasets.corpus import Corpus, Misfit, Sentences, Span
from weaktag.evaluation.bootstrap import paired_p_value
from weaktag.evaluation.scores import sentence_counts
from weaktag.models.digests import derive_seed
from weaktag.models.heads import decode, with_outside_bias
from weaktag.models.objectives import SparseRows
from weaktag.models.training.fit import Fit, FitResult, Stage

DevUse = Literal["none", "mixed", "tuned"]
"""Which voters teach: those from the weak labels, those after tuning on the clean sentences, or both."""

LEAST_ENTITIES = 15
_FOLDS = 4
_TUNED_WINS, _NONE_WINS = 0.15, 0.02
"""The p-values that they need."""
_SHIFTS = (0, 0.5, -0.5, 1, -1, 2, -2, 3, -3, 4, -4)
_BREAK_EVEN = 0.35
"""Half of a usual F1: a span that is right more often than that raises it."""
_SHRINKAGE = 0.25


def enough(clean: Corpus) -> bool:
    return len(clean.entities) >= LEAST_ENTITIES and len(clean.sentences) >= _FOLDS


def tuning(task: Task, fits: Sequence[Fit], results: Sequence[FitResult]) -> list[Fit]:
    """Each fit goes on for a few steps on the clean sentences, at a third of its learning rate."""
    assert task.dev is not None
    clean = task.dev.sentences
    steps = min(fits[0].steps, max(30, 5 * len(clean) // fits[0].batch_size))
    stage = Stage("clean sentences", WeightedPaths(complete_labels(task, task.dev.gold, clean)), steps)
    return [
        replace(
            fit,
            role="tuning",
            text=clean,
            subset=None,
            stages=(stage,),
            learning_rate=fit.learning_rate / 3,
            seed=derive_seed(fit.seed, "tuning"),
            start=result.checkpoint,
            predict=None,
            keep_weights=False,
        )
        for fit, result in zip(fits, results, strict=True)
    ]


def without_steps(fit: Fit, outside_bias: float) -> Fit:
    """In place of a fit from `tuning`: the voter as it was, but for a bias towards O of its own."""
    return replace(fit, stages=(replace(fit.stages[0], name="bias", steps=0),), outside_bias=outside_bias)


def cross_validated(
    task: Task, runner: Runner, fits: Sequence[Fit], voters: Sequence[FitResult], estimate: float, bias: float
) -> dict[DevUse, list[Span]]:
    """What the tuned ensembles find in the clean sentences, each sentence by voters that were not tuned on it.

    `estimate` is the bias towards O of the untuned voters alone, and `bias` that of each whole ensemble.
    """
    assert task.dev is not None
    clean = task.dev.sentences
    # Folds are runs of neighbours, because sentences of one document share their entities.
    everything = np.arange(len(clean))
    folds, tuned = np.array_split(everything, _FOLDS), tuning(task, fits, voters)
    results = runner.run([replace(fit, subset=np.setdiff1d(everything, fold)) for fold in folds for fit in tuned])
    before = [with_outside_bias(voter.evaluated(), estimate) for voter in voters]
    found: dict[DevUse, list[Span]] = {"mixed": [], "tuned": []}
    for number, fold in enumerate(folds):
        after = [result.evaluated() for result in results[number * len(tuned) : (number + 1) * len(tuned)]]
        words = range(clean.bounds[fold[0]], clean.bounds[fold[-1] + 1])
        for use, ensemble in zip(found, (before + after, after), strict=True):
            found[use] += [span for span in decode(ensemble, clean, task.architecture, bias) if span.start in words]
    return found


def choose_dev_use(counts: Mapping[DevUse, np.ndarray]) -> DevUse:
    """`mixed`, which is seldom worse than `none`, unless another clearly wins. `counts` are as `sentence_counts`.

    A few sentences often share their names, and cross-validation within them then flatters `tuned`.
    """
    if all(paired_p_value(counts["tuned"], counts[other]) < _TUNED_WINS for other in ("mixed", "none")):
        return "tuned"
    return "none" if paired_p_value(counts["none"], counts["mixed"]) < _NONE_WINS else "mixed"


def refined_bias(task: Task, voters: Sequence[FitResult], bias: float) -> float:
    """The bias that does best on the clean sentences, held near the given one unless many spans speak against it.

    A span is worth keeping if it is right more often than `_BREAK_EVEN`. F1 itself would put that point lower in
    sentences that were chosen for being hard.
    """
    assert task.dev is not None
    clean, votes = task.dev, [voter.evaluated() for voter in voters]

    def worth(shift: float) -> float:
        found = decode(votes, clean.sentences, task.architecture, bias + shift)
        correct, made, _ = sentence_counts(clean, found).sum(0)
        return correct - _BREAK_EVEN * made - _SHRINKAGE * shift**2

    return bias + max(_SHIFTS, key=worth)


def complete_labels(task: Task, entities: Sequence[Span], sentences: Sentences) -> SparseRows:
    """[words, tags]: the log q of labels that miss nothing. The words of a `Misfit` may have any tag."""
    rows, codes = task.tags.known_rows((span for span in entities if type(span) is Span), sentences.word_count)
    for span in entities:
        if isinstance(span, Misfit):
            words = codes[span.start : span.end]
            words[words == 0] = len(rows)
    rows = np.vstack([rows, np.ones_like(rows[0])])
    return SparseRows.of(rows, codes).map(unknown_as_outside).map(only)
