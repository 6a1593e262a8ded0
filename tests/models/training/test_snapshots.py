from dataclasses import replace

import numpy as np
import pytest
import torch

from weaktag.models.training import loop, snapshots
from weaktag.models.training.fit import StageEnded
from weaktag.models.training.loop import execute


class Kept:
    """Keeps every snapshot, and offers `latest` to a fit that starts."""

    def __init__(self, latest=None):
        self.latest, self.all = latest, []

    def load_snapshot(self, key):
        return self.latest

    def save_snapshot(self, key, arrays):
        self.all.append({name: array.copy() for name, array in arrays.items()})


@pytest.fixture
def after_each_step(monkeypatch):
    monkeypatch.setattr(snapshots.Saver, "due", True)


@pytest.fixture
def two_stages(fit_of, self_training_of):
    def make(**settings):
        fit = fit_of(**settings)
        stages = (replace(fit.stages[0], steps=2), self_training_of(fit, 3))
        return replace(fit, stages=stages, evaluate_on=fit.text, predict=np.arange(3))

    return make


@pytest.mark.parametrize("network", ["frozen", "tuned", "bilstm"])
def test_a_resumed_fit_ends_as_an_uninterrupted_one(network, two_stages, after_each_step, monkeypatch):
    monkeypatch.setattr(loop, "_CURVE_POINTS", 2)  # So that some snapshots fall between two points of the curve.
    settings = {"layers": 0, "decoder": "crf"} if network == "frozen" else {"encoder": "bilstm"}
    if network == "tuned":
        settings = {"layers": "all", "attention_dropout": True}
    fit, kept = two_stages(**settings), Kept()
    whole, _ = execute(fit, None, id, kept)
    assert len(kept.all) == fit.steps

    for done in (1, 2, 4):
        if done == 1:
            loop._kept.clear()  # As in a new process, where the optimiser has no state yet.
        torch.manual_seed(done)
        later, events = Kept(kept.all[done - 1]), []
        resumed, _ = execute(fit, None, events.append, later)
        assert (resumed.facts["resumed_at"], len(later.all)) == (done, fit.steps - done)
        assert (resumed.facts["weights"], resumed.facts["curve"]) == (whole.facts["weights"], whole.facts["curve"])
        np.testing.assert_equal(resumed.arrays, whole.arrays)
        assert [event.stage for event in events if isinstance(event, StageEnded)] == [0, 1]


def test_a_fit_resumed_with_another_dev_set_keeps_no_prediction_of_the_earlier_one(two_stages, toy, after_each_step):
    fit, kept = two_stages(layers=0), Kept()
    whole, _ = execute(fit, None, id, kept)
    resumed, _ = execute(replace(fit, evaluate_on=toy.train.sentences), None, id, Kept(kept.all[3]))
    assert resumed.facts["weights"] == whole.facts["weights"]
    assert not resumed.has_evaluated(0)
    assert len(resumed.evaluated().emissions) == toy.train.sentences.word_count


def test_a_short_fit_saves_no_snapshot(fit_of):
    kept = Kept()
    result, _ = execute(fit_of(layers=0), None, id, kept)
    assert (kept.all, result.facts["resumed_at"]) == ([], None)
