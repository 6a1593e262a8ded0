import pytest

from weaktag.platform.sweeps.folder import SweepFolder, Trial
from weaktag.platform.sweeps.summary import leaderboard, over_seeds


def test_leaders_are_told_apart_only_where_the_dev_set_can(tmp_path):
    folder = SweepFolder.start(tmp_path)
    for number, right in enumerate((4, 15, 14, 15), 1):
        scores = {"dev": {"strict": {"f1": right / 20}}}
        given = {"algorithm": "a", "label": "a", "data": "d", "seed": 0, "varied": {}, "settings": {}}
        counts = [[int(sentence < right), 1, 1] for sentence in range(20)]
        folder.record(Trial(trial=number, status="finished", scores=scores, **given), {"counts": {"dev": counts}})
    board = leaderboard(folder)
    assert [(row["trial"], row["tied"]) for row in board] == [(2, False), (4, True), (3, True), (1, False)]
    assert board[0]["interval"] == pytest.approx((0.55, 0.9), abs=0.051)  # The binomial's, for 15 of 20.


def test_seeds_give_a_mean_and_a_sample_deviation():
    runs = [{"test": {"strict": {"precision": 1, "recall": 0.4, "f1": f1}}, "dictionary": {}} for f1 in (0.5, 0.6, 0.7)]
    assert over_seeds(runs)["test"]["f1"] == pytest.approx({"mean": 0.6, "std": 0.1})
    assert over_seeds(runs[:1])["test"]["f1"]["std"] is None
