from dataclasses import replace

import pytest

from weaktag.evaluation.excerpts import Excerpts
from weaktag.evaluation.votes import missed_entities, suspect_labels

RIGHT = "[Ada]PER lives in [Oslo]LOC"


def described(votes):
    text = Excerpts(votes.corpus).text
    return [
        (text(each.span), each.reason, each.suggestion and (text(each.suggestion), each.suggestion.label))
        for each in suspect_labels(votes)
    ]


def test_labels_that_the_voters_share_are_not_suspect(votes):
    assert described(votes(RIGHT)) == []
    assert missed_entities(votes(RIGHT)) == []


@pytest.mark.parametrize(
    ("labelled", "voted", "expected"),
    [
        ("[Will]PER it rain", "Will it rain", ("Will", "no entity", None)),
        ("ask [Paris]LOC", "ask [Paris]PER", ("Paris", "other type", ("Paris", "PER"))),
        ("in New [York]LOC now", "in [New York]LOC now", ("York", "other boundary", ("New York", "LOC"))),
        ("[Bo]PER van [Dam]PER", "[Bo van Dam]PER", ("Bo", "other boundary", ("Bo van Dam", "PER"))),
    ],
)
def test_a_suspect_label_comes_with_what_the_voters_would_have(votes, labelled, voted, expected):
    assert described(votes(RIGHT, (labelled, voted)))[0] == expected


def test_neither_the_next_label_nor_the_next_sentence_makes_a_label_too_short(votes):
    assert described(votes("[Ada]PER saw [Oslo]LOC [Bergen]LOC", ("Paris sleeps", "[Paris]LOC sleeps"))) == []


def test_a_label_that_the_voters_only_learnt_by_heart_is_suspect(votes):
    found = described(votes(RIGHT, ("[The]LOC end", "[The]LOC end", "The end")))
    assert [text for text, _, _ in found] == ["The"]


def test_a_span_of_either_type_is_right_if_the_voters_choose_one(votes):
    made = votes(RIGHT, ("ask [Paris]LOC", "ask [Paris]PER"))
    *others, paris = made.corpus.entities
    either = made.corpus.with_entities([*others, replace(paris, alternatives=("PER",))], complete=False)
    assert described(replace(made, corpus=either)) == []


def test_a_word_that_is_an_entity_everywhere_outranks_one_that_seldom_is(votes):
    made = votes(RIGHT, ("They left", "[They]PER left"), "so they say", ("to Bergen now", "to [Bergen]LOC now"))
    assert [Excerpts(made.corpus).text(span) for span in missed_entities(made)] == ["Bergen", "They"]
