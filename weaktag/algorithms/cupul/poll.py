"""What CuPUL's voters make of a training text, for an audit or a review."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from weaktag.algorithms.clean_sentences import enough, tuning
from weaktag.algorithms.cupul.algorithm import CuPUL
from weaktag.algorithms.protocols import Runner, Task
from weaktag.datasets.corpus import Corpus, covered
from weaktag.evaluation.audit.votes import Votes
from weaktag.evaluation.coverage import HeldOut, estimate_coverage
from weaktag.models.heads import decode, type_probabilities
from weaktag.models.training.fit import Prediction


def poll(algorithm: CuPUL, task: Task, runner: Runner) -> Votes:
    """The voters are those of a run with the same settings."""
    voters, held_out = algorithm.vote(task, runner, hold_out=True)
    coverage = estimate_coverage(task.corpus, held_out)
    bias = algorithm.bias(task, voters, coverage)
    return replace(votes_of(task, [voter.predicted for voter in voters], held_out, bias), coverage=coverage)


def poll_after_tuning(algorithm: CuPUL, task: Task, runner: Runner, clean: Corpus) -> Votes | None:
    """The same voters after learning from clean sentences. None if those are too few, or the voters kept no weights."""
    risk = algorithm.voters_risk(task)
    fits = [algorithm.voter(task, risk, index) for index in range(algorithm.voters)]
    if not (clean.complete and enough(clean) and fits[0].leaves_weights):
        return None
    further = tuning(replace(task, dev=clean), fits, runner.run(fits))
    tuned = runner.run([replace(fit, evaluate_on=task.corpus.sentences) for fit in further])
    return replace(
        votes_of(task, [voter.evaluated() for voter in tuned], (), algorithm.outside_bias or 0.0), tuned=True
    )


def votes_of(task: Task, predictions: Sequence[Prediction], held_out: Sequence[HeldOut], bias: float) -> Votes:
    """`predictions` are an ensemble's for the training text, and `bias` is its bias towards O."""
    text = task.corpus.sentences
    probabilities = type_probabilities(predictions, text, task.architecture)
    # The bias is about entities that the labels miss. It is no reason to doubt a label.
    unlabelled = ~covered(task.corpus.entities, text.word_count)
    probabilities[unlabelled, 0] *= np.exp(bias)
    probabilities /= probabilities.sum(1, keepdims=True)
    unseen = probabilities.copy()
    for voter in held_out:
        unseen[voter.words] = voter.probabilities[voter.words]
    return Votes(task.corpus, probabilities, unseen, decode(predictions, text, task.architecture, bias))
