"""From stored predictions to probabilities and entities, a whole sentence at a time."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from weaktag.datasets.corpus import Sentences, Span
from weaktag.models.architecture import Architecture
from weaktag.models.inputs.batches import by_size
from weaktag.models.structure import crf
from weaktag.models.structure.calibration import Calibration
from weaktag.models.structure.tags import OUTSIDE, TagSet
from weaktag.models.training.fit import Prediction

_WORDS_IN_A_BATCH = 16384


def marginals(prediction: Prediction, sentences: Sentences, bias: np.ndarray | float = 0.0) -> np.ndarray:
    """[words, tags]: each tag's probability, after adding `bias` to the emissions."""
    emissions = (prediction.emissions + bias).astype(np.float32)
    if prediction.transitions is None:
        return torch.from_numpy(emissions).softmax(1).numpy()
    return np.exp(_by_sentence(crf.log_marginals, emissions, prediction.transitions, sentences, emissions.copy()))


def best_path(prediction: Prediction, sentences: Sentences, bias: np.ndarray | float = 0.0) -> np.ndarray:
    """[words]: the tags of each sentence's best path, after adding `bias` to the emissions."""
    emissions = (prediction.emissions + bias).astype(np.float32)
    if prediction.transitions is None:
        return emissions.argmax(1)
    path = np.zeros(len(emissions), dtype=np.int64)
    return _by_sentence(crf.best_path, emissions, prediction.transitions, sentences, path)


def with_outside_bias(prediction: Prediction, bias: float) -> Prediction:
    emissions = prediction.emissions.copy()
    emissions[:, OUTSIDE] += bias
    return Prediction(emissions, prediction.transitions)


def mean_marginals(predictions: Sequence[Prediction], sentences: Sentences) -> np.ndarray:
    """[words, tags]: the ensemble's probabilities."""
    total = marginals(predictions[0], sentences)
    for prediction in predictions[1:]:
        total += marginals(prediction, sentences)
    return total / len(predictions)


def type_probabilities(
    predictions: Sequence[Prediction], sentences: Sentences, architecture: Architecture
) -> np.ndarray:
    """[words, 1 + types], with O first."""
    return TagSet.of(architecture).by_class(mean_marginals(predictions, sentences))


def combine(predictions: Sequence[Prediction], sentences: Sentences, tags: TagSet) -> Prediction:
    """An ensemble as one prediction: its members' mean probabilities, with only the illegal paths ruled out."""
    if len(predictions) == 1:
        return predictions[0]
    emissions = np.log(mean_marginals(predictions, sentences).clip(min=1e-30))
    if not tags.bioes:
        return Prediction(emissions, None)
    emissions[sentences.bounds[:-1]] += ~tags.can_start * crf.FORBIDDEN
    emissions[sentences.bounds[1:] - 1] += ~tags.can_end * crf.FORBIDDEN
    return Prediction(emissions, (~tags.can_follow * crf.FORBIDDEN).astype(np.float32))


def decode(
    predictions: Sequence[Prediction],
    sentences: Sentences,
    architecture: Architecture,
    outside_bias: float = 0.0,
    calibration: Calibration | None = None,
) -> list[Span]:
    """The entities that an ensemble finds, counted in words, each with its confidence."""
    tags = TagSet.of(architecture)
    bias = outside_bias * (np.arange(len(tags)) == OUTSIDE).astype(np.float32)
    return entities(combine(predictions, sentences, tags), sentences, tags, bias, calibration)


def entities(
    prediction: Prediction,
    sentences: Sentences,
    tags: TagSet,
    bias: np.ndarray | float = 0.0,
    calibration: Calibration | None = None,
) -> list[Span]:
    """The spans on the best path. A span's confidence is the least probable of the decisions that make it."""
    path = best_path(prediction, sentences, bias)
    starts, ends = tags.edges(path, sentences.bounds)
    if not len(starts):
        return []
    probabilities = marginals(prediction, sentences, bias)
    chosen = np.append(probabilities[np.arange(len(path)), path], 1.0)
    scores = np.minimum.reduceat(chosen, np.stack([starts, ends], axis=1).ravel())[::2]
    if not tags.bioes:  # Here a span also needs its neighbours not to join it.
        for edge, neighbour in ((starts, starts - 1), (ends, ends % len(path))):
            joins = probabilities[neighbour, path[starts]] * ~np.isin(edge, sentences.bounds)
            scores = np.minimum(scores, 1 - joins)
    if calibration:
        scores = calibration.of(scores)
    kinds = tags.classes[path[starts]] - 1
    return [
        Span(start, end, tags.types[kind], score=round(score, 4))
        for start, end, kind, score in zip(starts.tolist(), ends.tolist(), kinds, scores.tolist(), strict=True)
    ]


def _by_sentence(
    compute: Callable[[Tensor, Tensor, Tensor], Tensor],
    emissions: np.ndarray,
    transitions: np.ndarray,
    sentences: Sentences,
    out: np.ndarray,
) -> np.ndarray:
    # A constant for each word changes no result, and keeps the sums small in a very long sentence.
    centred = emissions - emissions.max(1, keepdims=True)
    for chosen in by_size(np.arange(len(sentences)), sentences.lengths, _WORDS_IN_A_BATCH):
        steps = np.arange(sentences.lengths[chosen].max())
        mask = steps < sentences.lengths[chosen, None]
        words = (sentences.bounds[chosen, None] + steps) * mask
        result = compute(torch.from_numpy(centred[words]), torch.tensor(transitions), torch.from_numpy(mask))
        out[words[mask]] = result.numpy()[mask]
    return out
