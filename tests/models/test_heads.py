from dataclasses import replace

import numpy as np
import pytest
import torch

from weaktag.datasets.corpus import Sentences
from weaktag.datasets.spans import Span
from weaktag.models.batches import Feed
from weaktag.models.hardware import to_device
from weaktag.models.heads import HEADS, ChainHead, SoftmaxHead, SpanHead
from weaktag.models.inference import Prediction

SOFTMAX = SoftmaxHead(("A", "B"))
CRF = ChainHead(("A",))


def prediction(*rows, transitions=None):
    return Prediction(np.log(np.array(rows, dtype=np.float32) + 1e-9), transitions)


def text(*lengths):
    return Sentences.of(["word"] * length for length in lengths)


def test_a_run_of_one_type_is_one_entity_that_ends_with_its_sentence():
    rows = prediction([0.1, 0.9, 0], [0.2, 0.8, 0], [0.3, 0.7, 0], [0, 0.4, 0.6])
    assert SOFTMAX.decode([rows], text(2, 2)) == [
        Span(0, 2, "A", score=0.8),
        Span(2, 3, "A", score=0.6),  # Its neighbour might join it.
        Span(3, 4, "B", score=0.6),
    ]


def test_an_ensemble_averages_probabilities_and_the_bias_favours_outside():
    members = [prediction([0.7, 0.3, 0]), prediction([0.1, 0.9, 0])]
    assert SOFTMAX.decode(members, text(1)) == [Span(0, 1, "A", score=0.6)]
    assert SOFTMAX.type_probabilities(members, text(1))[0] == pytest.approx([0.4, 0.6, 0], abs=1e-6)
    assert SOFTMAX.decode(members, text(1), outside_bias=0.5) == []


def test_an_ensemble_of_chains_takes_a_legal_path_and_keeps_neighbours_apart():
    # O, B, I, E, S. Word by word, the best tags would be B, O, S, S.
    rows = prediction(
        [0.1, 0.9, 0, 0, 0], [0.6, 0, 0, 0.4, 0], [0, 0, 0, 0, 1], [0, 0, 0, 0, 1], transitions=np.zeros((5, 5), "f")
    )
    assert [(span.start, span.end) for span in CRF.decode([rows, rows], text(4))] == [(0, 2), (2, 3), (3, 4)]


each_head = pytest.mark.parametrize("head", [kind(("A", "B")) for kind in HEADS.values()], ids=list(HEADS))


@each_head
def test_scores_that_follow_the_targets_decode_to_their_spans(head):
    spans = [Span(0, 3, "B"), Span(3, 4, "A"), Span(5, 7, "A"), Span(7, 8, "A")]
    allowed = head.known(spans, 9)
    allowed[:, 0] = ~allowed.any(1)
    found = head.decode([head.prediction(head.layer(1), np.float32(30) * allowed)], text(7, 2))
    assert found == [replace(span, score=1.0) for span in spans]


@each_head
def test_a_type_that_the_head_lacks_is_left_out_of_the_targets(head):
    assert head.known([Span(0, 1, "PERSON"), Span(1, 2, "PERSON", ("A",))], 2).any(1).tolist() == [False, True]


@each_head
def test_a_bias_is_the_same_in_the_weights_in_a_prediction_and_in_decoding(head):
    torch.manual_seed(0)
    layer, words, sentences = head.layer(4), 3 * torch.randn(40, 4), text(25, 15)
    batch = to_device(Feed(sentences).layout(np.arange(2)), "cpu")

    def predicted():
        scores = head.scores(layer, head.emissions(layer, words, batch), batch, None)
        return head.prediction(layer, scores.emissions.detach().numpy())

    if isinstance(head, SpanHead):  # Untrained, it finds nothing.
        head.add_bias(layer, -4.0)
    before = predicted()
    head.add_bias(layer, 2.0)
    np.testing.assert_allclose(predicted().emissions, head.biased(before, 2.0).emissions, rtol=1e-5, atol=1e-5)
    biased = head.decode([before], sentences, 2.0)
    assert biased == head.decode([head.biased(before, 2.0)], sentences)
    assert 0 < len(biased) < len(head.decode([before], sentences))
