import numpy as np

from weaktag.datasets.corpus import Sentences
from weaktag.review.choice import choose

KINDS = "aaaaaabbbcz"
"""A sentence for each letter. The tagger is sure only of `z`."""


def chosen(count, **given):
    pool = Sentences.of([kind, *"zzz"] for kind in KINDS)
    words = pool.words.to_pylist()
    features = np.eye(4)[["abcz".index(word) for word in words]]
    doubt = np.array([1e-9 if word == "z" else 0.5 for word in words])
    return "".join(KINDS[number] for number in choose(pool, doubt, features.__getitem__, count, **given))


def test_each_kind_of_doubtful_word_is_asked_about_once_and_the_commonest_first():
    assert chosen(3) == "abc"


def test_an_answered_sentence_stands_for_its_like_and_a_barred_one_does_not():
    assert chosen(2, answered=[0], barred=[6]) == "bc"
    assert len(chosen(99, answered=[0], barred=[6])) == len(KINDS) - 2
