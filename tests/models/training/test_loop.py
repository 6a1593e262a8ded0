from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest
import torch

from weaktag.errors import WeaktagError
from weaktag.models.heads import head_of
from weaktag.models.networks import pretrained
from weaktag.models.training import loop
from weaktag.models.training.fit import Stage, StageEnded
from weaktag.models.training.loop import execute, rate_share
from weaktag.plugin import WeightedPaths, only, unknown_as_outside


def run(fit, start=None):
    return execute(fit, start, lambda event: None)


@dataclass(frozen=True)
class Failing:
    """Fails in the backward pass, when the head has its gradients already."""

    message: str

    def loss(self, scores):
        def fail(gradient):
            raise torch.OutOfMemoryError(self.message) if "CUDA" in self.message else RuntimeError(self.message)

        scores.emissions.sum().backward(retain_graph=True)
        scores.emissions.register_hook(fail)
        return scores.emissions.sum()


@pytest.mark.parametrize("settings", [{"layers": 0, "decoder": "crf"}, {"layers": "all"}, {"encoder": "bilstm"}])
def test_a_fit_gives_the_same_weights_whatever_ran_before_it(settings, fit_of, toy, monkeypatch, tmp_path):
    fit = fit_of(steps=3, **settings)
    monkeypatch.setenv("WEAKTAG_HOME", str(tmp_path))
    loop._kept.clear()
    pretrained.shared.cache_clear()
    first, _ = run(fit)

    other, _ = run(replace(fit, seed=1))
    run(fit_of(toy.train, steps=2, **settings))
    with pytest.raises(RuntimeError, match="a bug"):
        run(replace(fit, stages=(Stage("failing", Failing("a bug"), 1),)))
    again, _ = run(fit)
    assert first.facts["weights"] == again.facts["weights"] != other.facts["weights"]


@pytest.mark.parametrize("layers", ["all", 1, 0])
def test_an_encoder_that_cannot_be_packed_trains_on_padded_batches(layers, fit_of, tiny_distilbert, toy):
    fit = fit_of(encoder=tiny_distilbert, layers=layers, steps=60, learning_rate=1e-2)
    result, weights = run(replace(fit, evaluate_on=toy.dev.sentences))
    found = {
        (s.start, s.end, s.label) for s in head_of(fit.architecture).decode([result.evaluated()], toy.dev.sentences)
    }
    assert len(found & {(s.start, s.end, s.label) for s in toy.dev.entities}) >= 0.8 * len(toy.dev.entities)
    tuned = [any(f".layer.{number}." in name for name in weights) for number in (0, 1)]
    assert tuned == {"all": [True, True], 1: [False, True], 0: [False, False]}[layers]


@pytest.mark.parametrize("layers", ["all", 1, 0])
def test_bfloat16_follows_the_losses_of_float32(layers, fit_of):
    fit = fit_of(layers=layers, decoder="crf", steps=3)
    single, half = (run(replace(fit, precision=each))[0].facts["curve"] for each in ("float32", "bfloat16"))
    assert single != half
    np.testing.assert_allclose(half, single, rtol=0.03)


@pytest.mark.parametrize("message", ["CUDA out of memory. Tried to allocate", "MPS backend out of memory"])
def test_running_out_of_memory_names_the_setting_to_lower(message, fit_of):
    with pytest.raises(WeaktagError, match=r"ran out of memory.*--set batch_size=4") as raised:
        run(replace(fit_of(layers=0), stages=(Stage("failing", Failing(message), 1),)))
    assert raised.value.__context__ is None
    assert not loop._kept


def test_a_loss_that_is_not_finite_names_the_learning_rate(fit_of):
    fit = fit_of(layers=0)
    broken = replace(fit.stages[0].objective, log_q=fit.stages[0].objective.log_q[:] * torch.nan)
    with pytest.raises(WeaktagError, match="Lower learning_rate"):
        run(replace(fit, stages=(Stage("training", broken, 2),)))


def test_labels_outside_the_subset_do_not_reach_the_weights(fit_of):
    fit = replace(fit_of(layers=0), subset=np.arange(10))
    objective, digests = fit.stages[0].objective, []
    for changed_from in (30, 10, 9):
        log_q = objective.log_q[:]
        log_q[fit.text.bounds[changed_from] :] = 0
        stages = (Stage("training", replace(objective, log_q=log_q), 4),)
        digests.append(run(replace(fit, stages=stages))[0].facts["weights"])
    assert digests[0] == digests[1] != digests[2]


def test_predictions_come_in_the_order_asked_for_and_after_each_stage(fit_of):
    fit, order, events = fit_of(layers=0, decoder="crf"), np.array([7, 0, 3]), []
    fit = replace(fit, stages=fit.stages * 2, predict=order, evaluate_on=fit.text)
    result, _ = execute(fit, None, events.append)
    expected = result.evaluated().emissions[fit.text.positions(order)]
    np.testing.assert_allclose(result.predicted.emissions, expected, atol=1e-4)
    assert not np.allclose(result.evaluated(0).emissions, result.evaluated(1).emissions)
    assert [event.stage for event in events if isinstance(event, StageEnded)] == [0, 1]


@pytest.mark.parametrize(("layers", "notice"), [(0, "needs a transformer"), ("all", "no language-model head")])
def test_self_training_goes_on_from_a_checkpoint_and_says_why_it_cannot_augment(
    layers, notice, fit_of, self_training_of
):
    fit = fit_of(layers=layers, steps=2)
    result, weights = run(fit)
    stages = (self_training_of(fit, 2),)
    later, later_weights = run(
        replace(fit, stages=stages, start=result.checkpoint, seed=1, learning_rate=1e-6), weights
    )
    assert 0 < np.abs(later_weights["output.weight"] - weights["output.weight"]).max() < 1e-5
    assert notice in later.facts["notices"][0]


@dataclass(frozen=True)
class Recording:
    """Notes the probabilities that it is given, and trains on a fixed objective."""

    objective: WeightedPaths
    given: ClassVar[list] = []

    def renewed(self, probabilities):
        self.given.append(probabilities)
        return self.objective


def test_an_averaged_teacher_predicts_from_the_moving_average_and_leaves_the_student_alone(fit_of, after_each_step):
    fit, kept = fit_of(layers=0, steps=2, batch_size=64, learning_rate=0.05), Kept()
    fit = replace(fit, stages=(*fit.stages, Stage("renewed", Recording(fit.stages[0].objective), 1)))
    plain, _ = execute(fit, None, id, kept)
    averaged, _ = run(replace(fit, teacher_momentum=0.75))
    assert averaged.facts["weights"] == plain.facts["weights"]

    _, start = run(replace(fit, stages=()))
    first, second = ({name: step[f"weights.{name}"] for name in start} for step in kept.all[:2])
    average = {name: 0.75**2 * start[name] + 0.75 * 0.25 * first[name] + 0.25 * second[name] for name in start}
    for weights, given in zip((second, average), Recording.given[-2:], strict=True):
        result, _ = run(replace(fit, stages=(), predict=np.arange(len(fit.text))), weights)
        np.testing.assert_allclose(given, result.predicted.marginals(fit.text.bounds), atol=1e-4)


@pytest.fixture
def spoilt(fit_of, toy):
    """A fit that learns the labels, and then that every word is O."""
    fit = fit_of(layers=0, steps=20, learning_rate=0.02)
    nothing = WeightedPaths(only(unknown_as_outside(fit.stages[0].objective.log_q[:] > 0)))
    stages = (*fit.stages, Stage("forgetting", nothing, 8))
    return replace(fit, stages=stages, evaluate_on=toy.dev.sentences, predict=np.arange(len(fit.text)))


def test_a_fit_ends_with_the_weights_of_its_best_stage(spoilt, toy):
    last, _ = run(spoilt)
    best, weights = run(replace(spoilt, best_on=toy.dev))
    learnt, forgotten = (stage["dev_f1"] for stage in best.facts["stages"])
    assert learnt > forgotten and best.chose_on_dev and not last.chose_on_dev
    stored, _ = run(replace(spoilt, stages=()), weights)
    for prediction in (best.evaluated(), best.predicted, stored.predicted):
        np.testing.assert_allclose(prediction.emissions, last.evaluated(0).emissions, atol=1e-4)
    assert best.arrays.keys() == last.arrays.keys()


def test_partial_labels_cannot_choose_a_checkpoint(fit_of, toy):
    with pytest.raises(WeaktagError, match="complete labels"):
        replace(fit_of(layers=0), best_on=replace(toy.dev, complete=False))


def test_a_resumed_fit_has_its_best_stage_still(spoilt, toy, after_each_step):
    fit, kept = replace(spoilt, best_on=toy.dev), Kept()
    whole, _ = execute(fit, None, id, kept)
    resumed, _ = execute(replace(fit, evaluate_on=None), None, id, Kept(kept.all[-2]))
    assert resumed.facts["weights"] == whole.facts["weights"]


@pytest.mark.parametrize("steps", [1, 2, 10, 333])
def test_the_rate_rises_for_a_tenth_then_falls_and_is_never_zero(steps):
    shares = [rate_share(step, steps) for step in range(steps)]
    peak = shares.index(1)
    assert peak == max(1, round(steps / 10)) - 1
    assert shares[:peak] == sorted(shares[:peak]) and shares[peak:] == sorted(shares[peak:], reverse=True)
    assert min(shares) > 0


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
    monkeypatch.setattr(loop.Saver, "due", True)


@pytest.fixture
def two_stages(fit_of, self_training_of):
    def make(**settings):
        fit = fit_of(**settings)
        stages = (replace(fit.stages[0], steps=2), self_training_of(fit, 3))
        return replace(fit, stages=stages, evaluate_on=fit.text, predict=np.arange(3), teacher_momentum=0.5)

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


def test_the_output_layer_can_have_its_own_learning_rate(fit_of):
    def weights(**rates):
        return execute(replace(fit_of(layers=1, steps=1), **rates), None, lambda event: None)[1]

    start, trained = weights(learning_rate=0.0), weights(learning_rate=1e-4, output_learning_rate=1e-2)
    moved = {name: np.abs(trained[name] - start[name]).max() for name in start}
    # Adam's first step is as long as the rate.
    assert [moved.pop("output.weight"), moved.pop("output.bias")] == pytest.approx([1e-2, 1e-2], rel=0.01)
    assert max(moved.values()) == pytest.approx(1e-4, rel=0.1)
