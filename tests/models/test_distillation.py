from itertools import islice

import numpy as np
import pytest
import torch

from weaktag.datasets.corpus import Sentences
from weaktag.datasets.spans import Span
from weaktag.errors import WeaktagError
from weaktag.models.distillation import SMALL, TINY, transfer_set, variations
from weaktag.models.heads import ChainHead, SoftmaxHead
from weaktag.models.networks import build
from weaktag.models.networks.transformer import _neighbours


def listed(text):
    return [text[index] for index in range(len(text))]


@pytest.mark.parametrize(
    ("kind", "expected"), [(ChainHead, [1, 2, 2, 1, 1, 0, 3]), (SoftmaxHead, [1, 2, 2, 2, 1, 0, 3])]
)
def test_b_marks_every_start_that_the_teacher_can_tell(kind, expected):
    head = kind(("X", "Y"))
    known = head.known([Span(0, 3, "X"), Span(3, 4, "X"), Span(4, 5, "X"), Span(6, 7, "Y")], 7).astype(float)
    known[5, 0] = 1
    np.testing.assert_array_equal(head.as_bio(known, np.array([0, 4, 7])), np.eye(5)[expected])


def test_held_out_sentences_are_not_learnt_from_even_when_varied(tagger_of):
    text = Sentences.of([str(number), "ferries", "sail", "to", "Oslo"] for number in range(1000, 1050))
    made = transfer_set(tagger_of(layers=0), "held out", [text], varied_words=600, seed=0)
    held, learnt = ({sentence[0] for sentence in listed(part)} for part in (made.held_out, made.sentences))
    assert (len(held), len(learnt), held & learnt) == (4, 46, set())
    assert len(made.probabilities) == made.sentences.word_count >= 5 * 46 + 600


def test_a_text_that_is_given_twice_does_not_leak_into_the_training_text(tagger_of):
    text = Sentences.of([str(number), "ferries"] for number in range(50))
    made = transfer_set(tagger_of(layers=0), "twice", [text, text], varied_words=0, seed=0)
    assert not {sentence[0] for sentence in listed(made.held_out)} & {it[0] for it in listed(made.sentences)}


def test_the_targets_hold_the_teachers_bias(tagger_of, toy):
    def outside(bias):
        made = transfer_set(tagger_of(layers=0, outside_bias=bias), f"bias {bias}", [toy.dev.sentences], 0, seed=0)
        return made.probabilities[:, 0].astype(float).mean()

    assert outside(0.0) < 0.9 < outside(30.0)


def test_one_sentence_is_too_little(tagger_of):
    with pytest.raises(WeaktagError, match="--text"):
        transfer_set(tagger_of(layers=0), "one", [Sentences.of([["Oslo"]])], 0, seed=0)


def test_variations_bring_new_names_and_keep_most_other_words(tagger_of, toy):
    text = toy.dev.sentences
    varied = variations(text, toy.dev.entities, tagger_of(layers=0).pretrained, np.random.default_rng(0))
    words, own = [word for sentence in islice(varied, 90) for word in sentence], set(text.words.to_pylist())
    assert 0.05 < np.mean([word not in own for word in words]) < 0.3
    assert not any("#" in word or " " in word or not word for word in words)


def test_a_long_text_needs_no_variations():
    assert [SMALL.varied_words(words) for words in (10, SMALL.words - 5, 10**7)] == [200, 5, 0]


def test_convolutions_stay_within_a_sentence_and_a_table_gives_the_same_scores(tagger_of, toy):
    teacher, text = tagger_of(layers=0), toy.dev.sentences
    torch.manual_seed(0)
    network = build(TINY.architecture(teacher, "any"), teacher.pretrained, "float32", {})
    together = network.predict(network.feed(text, cache=False)).emissions
    network.tabulate()
    for index in range(3):
        alone = network.predict(network.feed(text.select(np.array([index])), cache=False)).emissions
        np.testing.assert_allclose(alone, together[text.positions(np.array([index]))], atol=1e-4)


def test_a_convolution_reads_the_words_at_its_reach_within_the_sentence():
    sentence = [0, 0, 0, 1, 2, 2, 2, 2, 2]
    linked = torch.tensor([word > 0 and sentence[word - 1] == sentence[word] for word in range(9)])
    for reach, rows in zip((1, 4), _neighbours(linked, [1, 4]).tolist(), strict=True):
        pairs = [(word, word + step) for word in range(9) for step in (-reach, 0, reach)]
        assert rows == [near + 1 if 0 <= near < 9 and sentence[near] == sentence[word] else 0 for word, near in pairs]
