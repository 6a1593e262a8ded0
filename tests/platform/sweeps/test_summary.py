from dataclasses import replace

import pytest
import yaml

from weaktag.platform.sweeps.folder import SweepFolder, Trial
from weaktag.platform.sweeps.reading import read_spec
from weaktag.platform.sweeps.summary import leaderboard, over_seeds, pictures, plot_effects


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


def test_a_swept_dictionary_has_the_curve_of_clean_sentences_alone_beside_it(tmp_path):
    data = [
        {"input": "genia", "gold_terms": [5, 15], "clean_sentences": 0},
        {"input": "genia", "clean_sentences": [10, 50], "clean_only": True},
        {"input": "wikigold", "clean_sentences": 50},
    ]
    (tmp_path / "spec.yaml").write_text(
        yaml.safe_dump({"mode": "table", "seeds": 1, "algorithms": "auto", "data": data})
    )
    spec = read_spec(tmp_path / "spec.yaml")
    trials = [spec.trial(number, point) for number, point in enumerate(spec.grid_points(), 1)]
    trials = [replace(trial, scores={"dev": {"strict": {"f1": trial.trial / 8}}}) for trial in trials]
    panels = pictures(spec, trials, "dev")["curves-genia"]
    assert panels["gold_terms"] == {"auto on genia clean_sentences=0": [(5, 12.5), (15, 25)]}
    assert panels["clean_sentences"] == {"auto on genia clean_only": [(10, 37.5), (50, 50)]}
    plot_effects(spec, trials, tmp_path / "plots")
    assert [path.name for path in (tmp_path / "plots").iterdir()] == ["curves-genia.png"]
