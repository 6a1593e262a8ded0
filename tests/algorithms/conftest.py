import pytest

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.evaluation.scores import score


@pytest.fixture
def trained(tiny_encoder, toy, runner):
    """Train on the toy corpus, and give the task, the outcome and its scores on the dev set."""

    def train(name, corpus=toy.train, dev=toy.dev, **settings):
        algorithm = make_algorithm(name, {"encoder": tiny_encoder, "steps": 40, "batch_size": 16} | settings)
        task = algorithm.task(corpus, dev, 0, "cpu")
        outcome = algorithm.train(task, runner)
        found = task.head.decode([member.evaluated() for member in outcome.members], dev.sentences)
        return task, outcome, score(dev, found)

    return train
