"""Algorithms without training: a runner that answers each fit with given scores, and losses on given scores."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import Span
from weaktag.models.architecture import Architecture
from weaktag.models.batches import Feed, padded
from weaktag.models.hardware import to_device
from weaktag.models.heads import head_of
from weaktag.models.objectives import tensors_of
from weaktag.models.training.fit import FitResult, Renewable
from weaktag.plugin import Outcome, Task


def corpus_of(labels, complete=False, documents=None):
    """`A . | B+A` is two sentences: a word of type A and an unlabelled one, then a word that may be B or A."""
    records = []
    for number, sentence in enumerate(labels.split("|")):
        words = [word.split("+") for word in sentence.split()]
        edges = [(2 * i, 2 * i + 1) for i in range(len(words))]
        spans = [Span(*edges[i], word[0], tuple(word[1:])) for i, word in enumerate(words) if word != ["."]]
        records.append(
            Record(" ".join("w" * len(words)), edges, [len(words)], spans, document=documents and documents[number])
        )
    return Corpus.of(records, complete=complete)


def scores_of(fit, text, emissions, step=0, capacity=None):
    tags = head_of(fit.architecture)
    batch = to_device(Feed(text).layout(np.arange(len(text)), capacity), "cpu")
    return tags.scores(
        tags.layer(1), torch.as_tensor(emissions, dtype=torch.float32)[batch["word"]], batch, torch.tensor(float(step))
    )


class Scripted:
    """`answer(number, fit, text)` gives the emissions of the numbered fit's model for all of a text."""

    def __init__(self, answer):
        self.answer = answer or (lambda number, fit, text: np.zeros((text.word_count, len(head_of(fit.architecture)))))
        self.fits = []

    def run(self, fits):
        self.fits += fits
        return [self.result(number, fit) for number, fit in enumerate(fits, len(self.fits) - len(fits))]

    def emissions(self, number, fit, text):
        if fit.steps:
            return self.answer(number, fit, text)
        start = self.answer(int(fit.start.key), self.fits[int(fit.start.key)], text)
        return start + fit.outside_bias * (np.arange(start.shape[1]) == 0)

    def result(self, number, fit):
        arrays, last = {}, f"evaluated.{len(fit.stages) - 1}"
        for name, text in (("predicted", None if fit.predict is None else fit.text), (last, fit.evaluate_on)):
            if text is not None:
                scores = scores_of(fit, text, self.emissions(number, fit, text))
                words = text.positions(fit.predict) if name == "predicted" else slice(None)
                arrays[f"{name}.emissions"] = scores.emissions.numpy()[words]
                if fit.architecture.decoder == "crf":
                    arrays[f"{name}.transitions"] = scores.transitions.detach().numpy()
        return FitResult(str(number), {"stages": fit.stages, "weights": "kept" if fit.keep_weights else None}, arrays)


@dataclass(frozen=True)
class Asked:
    fits: list
    """In order. A result's key is its fit's place here."""
    outcome: Outcome
    task: Task

    def loss(self, emissions, fit=-1, stage=0, step=0, capacity=None):
        """With the fit's whole text as one batch, padded to `capacity` words if that is given."""
        objective, text = self.fits[fit].stages[stage].objective, self.fits[fit].text
        if isinstance(objective, Renewable):
            objective = objective.renewed(torch.as_tensor(emissions, dtype=torch.float32).softmax(1))
        words = torch.from_numpy(padded(np.arange(text.word_count), capacity))
        batched = replace(objective, **{name: table[words] for name, table in tensors_of(objective).items()})
        return batched.loss(scores_of(self.fits[fit], text, emissions, step, capacity))

    def pull(self, fit=-1, stage=0):
        """[words, tags]: how hard the loss pulls each score up, when all are zero."""
        chosen = self.fits[fit]
        emissions = torch.zeros(chosen.text.word_count, len(head_of(chosen.architecture)), requires_grad=True)
        return -torch.autograd.grad(self.loss(emissions, fit, stage), emissions)[0].numpy()

    def counted(self, fit=-1, stage=0):
        """The words that are in the loss."""
        return np.flatnonzero(np.abs(self.pull(fit, stage)).max(1) > 1e-7).tolist()

    def favoured(self, fit=-1):
        """Each word's class that the loss favours: `.` or a type."""
        tags = head_of(self.fits[fit].architecture)
        return " ".join((".", *tags.types)[kind] for kind in tags.by_class(self.pull(fit)).argmax(1))


@pytest.fixture(scope="session")
def ask():
    def run(name, labels, answer=None, dev=None, seed=0, on="cpu", documents=None, dev_complete=True, **settings):
        algorithm, corpus = make_algorithm(name, settings), corpus_of(labels, documents=documents)
        decoder = algorithm.decoder_for(corpus, None)
        network = {"layers": algorithm.layers or 0, "decoder": decoder, "types": corpus.types, "longest": 3}
        architecture = Architecture(encoder=algorithm.encoder, revision="", width=8, depth=12, **network)
        dev = dev and corpus_of(dev, complete=dev_complete)
        task = Task(corpus=corpus, dev=dev, seed=seed, architecture=architecture, device=on, precision="float32")
        runner = Scripted(answer)
        return Asked(runner.fits, algorithm.train(task, runner), task)

    return run


@pytest.fixture(scope="session")
def scripted():
    return Scripted
