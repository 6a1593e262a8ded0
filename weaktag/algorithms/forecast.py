"""A rough forecast of how long fits take on this CPU, from their operations and a short test of its speed."""

import time

import torch

from weaktag.algorithms.task import Task
from weaktag.models.architecture import Architecture
from weaktag.models.features import cache_folder, identity_of, tapped_layers

_PIECES_PER_WORD = 1.3
_HEAD_COST = 1.5
"""A frozen encoder's head is so small that dropout and the optimiser add to its time."""
_EFFICIENCY = 0.5
"""The share of the speed of one large matrix product that a whole network reaches."""


def operations(task: Task, sentences: int) -> float:
    """To train the task's network on that many sentences in all, and to compute the features that the cache lacks."""
    network, text = task.architecture, task.corpus.sentences
    trained = network.depth if network.layers == "all" else network.layers
    head = (2 * network.width + 3 * network.hidden_units) * network.hidden_units * _HEAD_COST
    training = 6 * (_weights_per_word(network, trained) or head) * sentences * text.word_count / len(text)
    if network.layers == "all" or cache_folder(identity_of(network, task.device, task.precision, text)).exists():
        return training
    frozen = network.depth - trained if trained else tapped_layers(network)[1]
    return training + 2 * _weights_per_word(network, frozen) * text.word_count / (2 if task.precision == "int8" else 1)


def seconds_for(work: float, task: Task) -> float:
    matrix, times = torch.ones(768, 768, dtype=torch.bfloat16 if task.precision == "bfloat16" else torch.float32), []
    for _ in range(5):
        began = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - began)
    return work * min(times) / (2 * 768**3) / _EFFICIENCY


def _weights_per_word(network: Architecture, layers: int) -> float:
    return _PIECES_PER_WORD * layers * 12 * network.width**2
