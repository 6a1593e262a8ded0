"""What CuPUL's voters make of a training text, for an audit."""

import numpy as np

from weaktag.algorithms.cupul.algorithm import CuPUL
from weaktag.algorithms.protocols import Runner, Task
from weaktag.evaluation.audit.votes import Votes
from weaktag.evaluation.coverage import estimate_coverage
from weaktag.models.structure.decoding import decode, type_probabilities


def poll(algorithm: CuPUL, task: Task, runner: Runner) -> Votes:
    """The voters are those of a run with the same settings."""
    text = task.corpus.sentences
    voters, held_out = algorithm.vote(task, runner, hold_out=True)
    coverage = estimate_coverage(task.corpus, held_out)
    bias = algorithm.bias(task, voters, coverage)
    predictions = [voter.predicted for voter in voters]
    probabilities = type_probabilities(predictions, text, task.architecture)
    # The bias is about entities that the labels miss. It is no reason to doubt a label.
    unlabelled = (algorithm.voters_risk(task).group == 0).numpy()
    probabilities[unlabelled, 0] *= np.exp(bias)
    probabilities /= probabilities.sum(1, keepdims=True)
    unseen = probabilities.copy()
    for voter in held_out:
        unseen[voter.words] = voter.probabilities[voter.words]
    return Votes(task.corpus, probabilities, unseen, decode(predictions, text, task.architecture, bias), coverage)
