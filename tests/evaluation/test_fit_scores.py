from weaktag.datasets.spans import Span
from weaktag.evaluation.fit_scores import recovered


def test_recovery_counts_only_what_the_labels_lacked():
    gold = [Span(i, i + 1, "A") for i in range(5)]
    completed = [gold[0], Span(1, 2, "A", score=0.9), Span(2, 3, "B"), Span(8, 9, "A")]
    expected = {"hidden": 4, "added": 3, "share": 1 / 4, "precision": 1 / 3, "share_of_all": 2 / 5}
    assert recovered(gold, gold[:1], completed) == expected
