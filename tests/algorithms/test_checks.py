from weaktag.algorithms.checks import collapse_warnings
from weaktag.datasets.spans import Span


def test_plausible_predictions_get_no_warning(toy):
    assert collapse_warnings(toy.train, toy.dev.entities, toy.dev.sentences) == []


def test_no_entity_is_said_with_the_likely_setting(toy):
    (warning,) = collapse_warnings(toy.train, [], toy.dev.sentences)
    assert "no entity" in warning
    assert "gamma" in warning


def test_a_lost_type_is_named(toy):
    (warning,) = collapse_warnings(toy.train, [s for s in toy.dev.entities if s.label != "LOC"], toy.dev.sentences)
    assert "never predicts LOC" in warning


def test_several_lost_types_share_one_warning(toy):
    (warning,) = collapse_warnings(toy.train, [Span(0, 1, "OTHER")], toy.dev.sentences)
    assert all(words in warning for words in ("never predicts FOOD (", "labels), LOC (", "weaktag review"))


def test_nearly_nothing_but_entities_is_said(toy):
    everything = [Span(i, i + 1, ("LOC", "FOOD")[i % 2]) for i in range(toy.dev.sentences.word_count)]
    (warning,) = collapse_warnings(toy.train, everything, toy.dev.sentences)
    assert "100% of all words" in warning
    assert not collapse_warnings(toy.dev.with_entities(everything, complete=False), everything, toy.dev.sentences)
