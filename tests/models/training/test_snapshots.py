from dataclasses import replace

import numpy as np
import pytest
import torch

from weaktag.algorithms.cupul.risks import OwnTypes
from weaktag.models.training import loop, snapshots
from weaktag.models.training.fit import Stage, StageEnded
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


def with_self_training(fit):
    objective = OwnTypes(torch.full((fit.text.word_count,), 0.5))
    stages = (replace(fit.stages[0], steps=2), Stage("self-training", objective, 3, augment=True))
    return replace(fit, stages=stages, watch=fit.text, predict=np.arange(3))


@pytest.mark.parametrize("network", ["frozen", "tuned", "bilstm"])
def test_a_resumed_fit_ends_as_an_uninterrupted_one(network, fit_of, after_each_step, monkeypatch):
    monkeypatch.setattr(loop, "_CURVE_POINTS", 2)  # So that some snapshots fall between two points of the curve.
    settings = {"layers": 0, "decoder": "crf"} if network == "frozen" else {"encoder": "bilstm"}
    if network == "tuned":
        settings = {"layers": "all", "attention_dropout": True}
    fit, kept = with_self_training(fit_of(**settings)), Kept()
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


def test_a_fit_resumed_with_another_dev_set_keeps_no_prediction_of_the_earlier_one(fit_of, toy, after_each_step):
    fit, kept = with_self_training(fit_of(layers=0)), Kept()
    whole, _ = execute(fit, None, id, kept)
    resumed, _ = execute(replace(fit, watch=toy.train.sentences), None, id, Kept(kept.all[3]))
    assert resumed.facts["weights"] == whole.facts["weights"]
    assert not resumed.has_watched(0)
    assert len(resumed.watched().emissions) == toy.train.sentences.word_count


def test_a_short_fit_saves_no_snapshot(fit_of):
    kept = Kept()
    result, _ = execute(fit_of(layers=0), None, id, kept)
    assert (kept.all, result.facts["resumed_at"]) == ([], None)
