from weaktag.datasets.corpus import Sentences
from weaktag.evaluation.overlap import shared_sentences, was_seen


def test_sentences_count_as_seen_however_they_are_split_once_they_are_more_than_a_few(toy):
    known = ["".join(toy.train.sentences[0][:2]), *toy.train.sentences[0][2:]]
    fresh = [["new", str(number)] for number in range(9)]
    assert shared_sentences(Sentences.of([known, *fresh]), [toy.train]) == 1
    assert not was_seen(Sentences.of([known, *fresh]), [toy.train])
    assert was_seen(Sentences.of([known, fresh[0]]), [toy.train])
