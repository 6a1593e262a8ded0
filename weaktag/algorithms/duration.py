"""A rough forecast of the time that a CPU needs, from the arithmetic in a network and a short test of the machine."""

import time

import torch

from weaktag.algorithms.task import Task
from weaktag.models.architecture import Architecture
from weaktag.models.features import cache_folder, identity_of, tapped_layers
from weaktag.models.networks.transformer import HEAD_UNITS

_PIECES_PER_WORD = 1.3
_HEAD_COST = 1.5
"""A frozen encoder's head is so small that dropout, the CRF and the optimiser add to its time."""
_EFFICIENCY = 0.5
"""The share of the speed of one large matrix product that a whole network reaches."""


def feature_operations(task: Task, network: Architecture) -> float:
    """Of the frozen layers, over the training text. Nothing if the cache has begun on them."""
    text = task.corpus.sentences
    if network.layers == "all" or cache_folder(identity_of(network, task.device, task.precision, text)).exists():
        return 0.0
    layers = network.depth - network.layers if network.layers else tapped_layers(network)[1]
    return 2 * _weights_per_word(network, layers) * text.word_count / (2 if task.precision == "int8" else 1)


def training_operations(task: Task, network: Architecture, sentences: int) -> float:
    """Of the forward and backward passes over that many sentences."""
    text, layers = task.corpus.sentences, network.depth if network.layers == "all" else network.layers
    weights = _weights_per_word(network, layers) or (2 * network.width + 3 * HEAD_UNITS) * HEAD_UNITS * _HEAD_COST
    return 6 * weights * sentences * text.word_count / len(text)


def seconds_for(operations: float, task: Task) -> float:
    matrix, times = torch.ones(768, 768, dtype=torch.bfloat16 if task.precision == "bfloat16" else torch.float32), []
    for _ in range(5):
        began = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - began)
    return operations * min(times) / (2 * 768**3) / _EFFICIENCY


def _weights_per_word(network: Architecture, layers: int) -> float:
    return _PIECES_PER_WORD * layers * 12 * network.width**2
