"""Sources for a command that trains. There a voter chooses some of the sentences to ask a language model about."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from weaktag.datasets.corpus import Corpus, Sentences
from weaktag.options import DataOptions
from weaktag.platform.runners import open_runner
from weaktag.platform.store import Store
from weaktag.sources.catalogue import SourceSet

log = logging.getLogger(__name__)


def sources_for_training(options: DataOptions, seed: int, settings: Mapping[str, Any]) -> SourceSet:
    """The voter has the encoder and the device that the algorithm's `settings` name."""
    network = {name: settings[name] for name in ("encoder", "vectors", "device", "precision") if name in settings}
    return SourceSet(options, options.reading.splitter, seed, doubt=partial(_doubt, network))


def _doubt(settings: Mapping[str, Any], labelled: Corpus, text: Sentences) -> np.ndarray:
    """[words]: 1 minus the probability of the likeliest class, for a quick voter that has learnt `labelled`."""
    from weaktag.algorithms.algorithm import predictions_of
    from weaktag.algorithms.catalogue import make_algorithm

    log.info("Training a voter on the %d answers so far, to choose the sentences that it doubts.", len(labelled))
    frozen = {} if str(settings.get("encoder")).lower() == "bilstm" else {"layers": 0}
    algorithm = make_algorithm("simple", {**settings, **frozen, "decoder": "softmax", "steps": 100})
    with open_runner("local", Store()) as runner:
        task = algorithm.task(labelled, None, 0, runner.device, announce=False)
        predictions = predictions_of(task, runner, algorithm.train(task, runner).members, text)
    return (1 - task.head.type_probabilities(predictions, text).max(1)).clip(min=0)
