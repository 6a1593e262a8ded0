"""What a run takes from the store when its dev set has changed."""

from dataclasses import dataclass, replace

import pytest

from weaktag.algorithms.baselines import Simple
from weaktag.algorithms.catalogue import make_algorithm
from weaktag.options import DataOptions
from weaktag.platform.attempts import attempt, task_for
from weaktag.platform.runners import open_runner
from weaktag.platform.store import Store
from weaktag.plugin import Outcome, Stage, WeightedPaths, known_tags, only, unknown_as_outside
from weaktag.sources.preparation import prepare


@pytest.fixture(scope="module")
def data(toy):
    return prepare(DataOptions.of(toy.folder / "train.conll", dev=toy.folder / "dev.conll"))


def with_dev(data, sentences):
    """With the first few dev sentences, or with none."""
    if not sentences:
        return replace(data, dev=None)
    dev = data.dev.slice(0, sentences)
    alone = [span for span in data.alone["dev"] if span.end <= dev.sentences.word_count]
    return replace(data, dev=dev, alone={"dev": alone})


def result_of(algorithm, data, store):
    with open_runner("local", store) as runner:
        return attempt("name", algorithm, task_for(algorithm, data, 0, "cpu"), data, runner, store).result(final=False)


@pytest.mark.parametrize(
    ("name", "settings", "unscored"),
    [
        ("cupul", {"voters": 2, "curricula": 2, "self_training": True, "layers": 0}, ""),
        ("cupul", {"voters": 2, "curricula": 2, "encoder": "bilstm"}, "voters, earlier stages"),
        ("kfold-soft", {"rounds": 1, "layers": 1}, ""),
    ],
)
def test_another_dev_set_trains_nothing_and_gets_true_scores(name, settings, unscored, data, tiny_encoder, tmp_path):
    algorithm = make_algorithm(name, {"encoder": tiny_encoder, "steps": 12, "batch_size": 8} | settings)
    store = Store(tmp_path / "shared")
    result_of(algorithm, with_dev(data, 20), store)
    reused, without = (result_of(algorithm, with_dev(data, sentences), store) for sentences in (30, 0))
    fresh = result_of(algorithm, data, Store(tmp_path / "fresh"))

    assert (reused["fits_trained"], without["fits_trained"]) == (0, 0)
    assert reused["fits_reused"] == fresh["fits_trained"]
    assert reused["scores"] == fresh["scores"] | ({"steps": {}, "stages": []} if unscored else {})
    notices = [notice for notice in reused["notices"] if "no dev score" in notice]
    assert [notice.split(".")[0] for notice in notices] == [f"There is no dev score for: {unscored}"] * bool(unscored)


def test_auto_reuses_its_voters_and_tunes_them_on_the_new_dev_set(data, tiny_encoder, tmp_path):
    algorithm = make_algorithm("auto", {"encoder": tiny_encoder, "steps": 8, "voters": 1, "layers": 0})
    store = Store(tmp_path / "shared")
    result_of(algorithm, with_dev(data, 0), store)
    reused, fresh = (result_of(algorithm, data, each) for each in (store, Store(tmp_path / "fresh")))
    assert [fit["reused"] for fit in reused["fits"] if fit["role"] == "voter"] == [True]
    assert [fit["curve"] for fit in reused["fits"]] == [fit["curve"] for fit in fresh["fits"]]
    assert fresh["details"]["dev_use"] == "mixed"


@dataclass(frozen=True, kw_only=True)
class Evaluating(Simple):
    """Reads what no stored weights can give: a prediction after the first of two stages."""

    def train(self, task, runner):
        stage = Stage("training", WeightedPaths(only(unknown_as_outside(known_tags(task)))), 2)
        [model] = runner.run([self.fit(task, "final", stage, stage)])
        return Outcome(members=[model], details={"early": model.evaluated(0).emissions.tolist()})


def test_a_plugin_never_gets_the_predictions_that_a_stored_fit_made_for_another_text(data, tmp_path):
    algorithm, store = Evaluating(encoder="bilstm"), Store(tmp_path / "shared")
    assert result_of(algorithm, with_dev(data, 20), store)["details"]["early"]
    with pytest.raises(ValueError, match="no such predictions"):
        result_of(algorithm, data, store)
