from types import SimpleNamespace

import numpy as np
import pytest

from weaktag.datasets.corpus import Sentences, Span
from weaktag.models.heads import decode, type_probabilities
from weaktag.models.training.fit import Prediction

SOFTMAX = SimpleNamespace(types=("A", "B"), decoder="softmax")
CRF = SimpleNamespace(types=("A",), decoder="crf")


def prediction(*rows, transitions=None):
    return Prediction(np.log(np.array(rows, dtype=np.float32) + 1e-9), transitions)


def text(*lengths):
    return Sentences.of(["word"] * length for length in lengths)


def test_a_run_of_one_type_is_one_entity_that_ends_with_its_sentence():
    rows = prediction([0.1, 0.9, 0], [0.2, 0.8, 0], [0.3, 0.7, 0], [0, 0.4, 0.6])
    assert decode([rows], text(2, 2), SOFTMAX) == [
        Span(0, 2, "A", score=0.8),
        Span(2, 3, "A", score=0.6),  # Its neighbour might join it.
        Span(3, 4, "B", score=0.6),
    ]


def test_an_ensemble_averages_probabilities_and_the_bias_favours_outside():
    members = [prediction([0.7, 0.3, 0]), prediction([0.1, 0.9, 0])]
    assert decode(members, text(1), SOFTMAX) == [Span(0, 1, "A", score=0.6)]
    assert type_probabilities(members, text(1), SOFTMAX)[0] == pytest.approx([0.4, 0.6, 0], abs=1e-6)
    assert decode(members, text(1), SOFTMAX, outside_bias=0.5) == []


def test_an_ensemble_of_chains_takes_a_legal_path_and_keeps_neighbours_apart():
    # O, B, I, E, S. Word by word, the best tags would be B, O, S, S.
    rows = prediction(
        [0.1, 0.9, 0, 0, 0], [0.6, 0, 0, 0.4, 0], [0, 0, 0, 0, 1], [0, 0, 0, 0, 1], transitions=np.zeros((5, 5), "f")
    )
    assert [(span.start, span.end) for span in decode([rows, rows], text(4), CRF)] == [(0, 2), (2, 3), (3, 4)]
