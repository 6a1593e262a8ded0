from dataclasses import replace
from pathlib import Path

import yaml

from weaktag.platform.sweeps.folder import Trial
from weaktag.platform.sweeps.plots import pictures, plot_effects
from weaktag.platform.sweeps.reading import read_spec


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
    trials = [Trial.at(number, point, spec) for number, point in enumerate(spec.grid_points(), 1)]
    trials = [replace(trial, scores={"dev": {"strict": {"f1": trial.trial / 8}}}) for trial in trials]
    panels = pictures(spec, trials, "dev")["curves-genia"]
    assert panels["gold_terms"] == {"auto on genia clean_sentences=0": [(5, 12.5), (15, 25)]}
    assert panels["clean_sentences"]["auto on genia clean_only"] == [(10, 37.5), (50, 50)]
    plot_effects(spec, trials, tmp_path / "plots")
    assert [path.name for path in (tmp_path / "plots").iterdir()] == ["curves-genia.png"]


def test_the_suite_has_13_label_sets_with_0_and_50_clean_sentences_and_no_test_set():
    suite = [it.options for it in read_spec(Path(__file__).parents[3] / "experiments/suite.yaml").datasets.values()]
    assert [(options.clean_sentences, options.test) for options in suite] == [(0, "none"), (50, "none")] * 13
