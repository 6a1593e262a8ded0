"""Voters that each go without the labels of some strings. They show what a model makes of an entity that is new."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from weaktag.algorithms.cupul.algorithm import CuPUL
from weaktag.algorithms.protocols import Runner, Task
from weaktag.evaluation.audit.votes import Votes, string_folds
from weaktag.evaluation.coverage import HeldOut, estimate_coverage
from weaktag.models.structure.decoding import decode, type_probabilities
from weaktag.models.training.fit import Fit, FitResult

_FOLDS = 3


def with_held_out(
    algorithm: CuPUL, task: Task, runner: Runner, voters: Sequence[Fit]
) -> tuple[list[FitResult], list[HeldOut]]:
    """Train `voters`, and beside them one for each fold of the strings. With too few strings there is none."""
    risk, fold_of = algorithm.voters_risk(task), string_folds(task.corpus, _FOLDS)
    folds = [fold_of == fold for fold in np.unique(fold_of[fold_of >= 0])]
    # A held-out word leaves the loss. Were it trained as O, the voter would learn that instead.
    risks = [replace(risk, weight=risk.weight * torch.from_numpy(~words)) for words in folds]
    fits = [replace(algorithm.voter(task, each, index), keep_weights=False) for index, each in enumerate(risks)]
    results = runner.run([*voters, *fits])
    return results[: len(voters)], [
        HeldOut(words, type_probabilities([result.predicted], task.corpus.sentences, task.architecture))
        for words, result in zip(folds, results[len(voters) :], strict=True)
    ]


def poll(algorithm: CuPUL, task: Task, runner: Runner) -> Votes:
    """For an audit: the voters of a CuPUL run with these settings, and the held-out ones."""
    text, risk = task.corpus.sentences, algorithm.voters_risk(task)
    fits = [algorithm.voter(task, risk, index) for index in range(algorithm.voters)]
    voters, held_out = with_held_out(algorithm, task, runner, fits)
    predictions = [voter.predicted for voter in voters]
    probabilities = type_probabilities(predictions, text, task.architecture)
    unseen = probabilities.copy()
    for voter in held_out:
        unseen[voter.words] = voter.probabilities[voter.words]
    coverage = estimate_coverage(task.corpus, held_out)
    return Votes(task.corpus, probabilities, unseen, decode(predictions, text, task.architecture), coverage)
