"""What changed between two taggers' spans, and how a page marks them."""

import pytest

from weaktag.datasets.pieces import pieces_of
from weaktag.datasets.spans import Span
from weaktag.datasets.words import segment
from weaktag.evaluation.changes import KINDS, Changes
from weaktag.evaluation.provenance import Provenance, explanation, training_labels


@pytest.fixture
def changes(corpus):
    def make(gold, a, b):
        return Changes(
            list(corpus(*gold).records()), *([it.spans for it in corpus(*side).records()] for side in (a, b))
        )

    return make


def listed(changes):
    groups = changes.groups(lambda words: [])
    return {kind: [(it["text"], it["label"], it["count"]) for it in groups[kind]] for kind in KINDS if groups[kind]}


A = ["[Coffee]C and [tea]D", "[coffee]C [in]L Oslo", "[Bo]P left Rome"]
B = ["Coffee and [tea]C", "coffee in [Oslo]L", "[Bo]P [left]L Rome"]
GOLD = ["[Coffee]C and [tea]C", "[coffee]C in [Oslo]L", "[Bo]P left [Rome]L"]


def test_with_gold_each_change_is_won_lost_or_false_and_strings_are_grouped(changes):
    assert listed(changes(GOLD, A, B)) == {
        "lost": [("Coffee", "C", 2)],
        "won": [("Oslo", "L", 1), ("tea", "C", 1)],
        "retyped": [("tea", "C", 1)],
        "added": [("left", "L", 1)],
        "dropped": [("in", "L", 1)],
    }


def test_without_gold_there_are_only_differences(changes):
    found = changes(["Coffee and tea", "coffee in Oslo", "Bo left Rome"], A, B)
    assert found.scores(complete=True)["f1_a"] is None
    assert listed(found) == {
        "lost": [("Coffee", "C", 2), ("in", "L", 1)],
        "won": [("left", "L", 1), ("Oslo", "L", 1)],
        "retyped": [("tea", "C", 1)],
    }


def test_the_difference_is_paired_and_two_sided(changes):
    gold, worse = ["[a]X [b]X"] * 30, ["[a]X b"] * 15 + ["[a]X [b]X"] * 15
    up, down, same = (changes(gold, *pair).scores(True) for pair in ((worse, gold), (gold, worse), (worse, worse)))
    assert (up["f1_a"], up["f1_b"], up["difference"]) == pytest.approx((6 / 7, 1, 1 / 7))
    assert 0 < up["interval"][0] < 1 / 7 < up["interval"][1] == -down["interval"][0]
    assert up["p_value"] == down["p_value"] == 2 / 2001  # No resample of 2,000 disagrees, on either side.
    assert (same["interval"], same["p_value"]) == ([0, 0], 1)
    assert changes(gold, worse, gold).scores(complete=False)["f1_a"] is None


def test_an_inner_entity_is_won_beside_its_outer_one():
    outer, inner = Span(4, 17, "ORG"), Span(12, 17, "LOC")
    records = [segment(""), segment("No. Bank of Ghana opened.", [outer, inner], {"id": 7})]
    [won] = Changes(records, [[], [outer]], [[], [outer, inner]]).groups(list)["won"]
    assert won["mentions"] == [{"record": 2, "id": 7, "start": 12, "end": 17, "text": "Ghana"}]
    [example] = won["examples"]
    assert [example["text"][start:end] for start, end, _ in example["b"]] == ["Bank of Ghana", "Ghana"]


def test_marks_nest_and_keep_all_of_the_text():
    def written(pieces):
        return "".join(inside if span is None else f"[{written(inside)}]{span.label}" for inside, span in pieces)

    spans = [Span(0, 3, "A"), Span(1, 2, "B"), Span(1, 2, "C"), Span(2, 5, "D"), Span(5, 6, "E")]
    assert written(pieces_of("abcdefg", spans)) == "[a[[b]C]B[c]D]Ade[f]Eg"
    assert written(pieces_of("abcdefg", spans, 2, 4)) == "[[c]D]Ad"


def test_a_clean_sentence_that_leaves_a_string_unmarked_is_given_as_a_cause(corpus):
    train = corpus("[iced coffee]C now")
    a = Provenance("a", None, training_labels(train, corpus("[Iced coffee]C please"), None))
    b = Provenance(
        "b", None, training_labels(train, corpus("iced coffee please", "[iced coffee]D", "iced coffees"), None)
    )
    assert explanation(a, b, ["iced", "Coffee"]) == [
        "Clean sentences: C ×1 in A, D ×1 and not marked by itself ×1 in B."
    ]
    assert explanation(a, b, ["tea"]) == []
