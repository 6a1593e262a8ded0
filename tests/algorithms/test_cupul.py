import pytest
import torch

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.cupul.presets import PRESETS
from weaktag.algorithms.cupul.risks import ClassRisk, ConfMPU, SoftTargets
from weaktag.errors import WeaktagError
from weaktag.models.heads import marginals


def test_cupul_finds_the_entities_that_the_labels_miss(trained):
    _, _, simple = trained("simple")
    _, outcome, cupul = trained("cupul", voters=2)
    assert cupul["strict"]["f1"] > 0.85
    assert cupul["strict"]["recall"] > simple["strict"]["recall"]
    assert len(outcome.steps["voters"]) == 2


def test_voters_are_shared_across_tau_curricula_and_their_number_but_not_gamma(trained, runner):
    def voters(**settings):
        return [voter.key for voter in trained("cupul", steps=4, **settings)[1].steps["voters"]]

    three = voters(voters=3)
    assert len(set(three)) == 3
    assert voters(voters=2, tau=0.3, curricula=2) == three[:2]
    assert not set(voters(voters=2, gamma=1)) & set(three)
    assert not any(fit.keep_weights for fit in runner.fits if fit.role == "voter")


def test_each_stage_adds_labelled_words_and_has_all_the_unlabelled(trained, runner):
    trained("cupul", voters=2, curricula=3, steps=6)
    risks = [stage.objective for stage in runner.fits[-1].stages]
    labelled = risks[0].group > 0
    shares = [(risk.weight[labelled] > 0).float().mean().item() for risk in risks]
    assert shares == pytest.approx([0.5, 0.75, 1.0], abs=0.02)
    assert all((risk.weight[~labelled] == 1).all() for risk in risks)


def test_confidence_is_the_voters_mean_probability_of_any_entity(trained, runner):
    task, outcome, _ = trained("cupul", voters=2, steps=4)
    first, second = (marginals(voter.predicted, task.corpus.sentences) for voter in outcome.steps["voters"])
    expected = torch.from_numpy((first[:, 1:].sum(1) + second[:, 1:].sum(1)) / 2)
    torch.testing.assert_close(runner.fits[-1].stages[0].objective.confidence, expected)


def test_each_voter_drops_its_own_share_of_unlabelled_words(trained, runner):
    trained("cupul", voters=2, steps=4, drop_outside=0.3)
    first, second = (fit.stages[0].objective for fit in runner.fits[:2])
    dropped = first.weight == 0
    assert dropped[first.group == 0].float().mean().item() == pytest.approx(0.3, abs=0.05)
    assert not dropped[first.group > 0].any()
    assert not torch.equal(dropped, second.weight == 0)


@pytest.mark.parametrize(
    ("settings", "stages", "objective"),
    [({"curricula": 1}, 1, ConfMPU), ({"risk": "plain"}, 5, ClassRisk), ({"risk": "soft-labels"}, 5, SoftTargets)],
)
def test_an_ablation_changes_its_own_part_and_still_learns(trained, runner, settings, stages, objective):
    _, _, scores = trained("cupul", voters=2, **settings)
    assert [type(stage.objective) for stage in runner.fits[-1].stages] == [objective] * stages
    assert scores["strict"]["f1"] > 0.7


def test_the_ensemble_ablation_trains_only_voters(trained, runner):
    _, outcome, _ = trained("cupul", voters=2, ensemble=True, steps=4)
    assert [fit.role for fit in runner.fits] == ["voter", "voter"]
    assert len(outcome.members) == 2


def test_self_training_continues_the_model_and_says_when_it_cannot_augment(trained, runner, caplog):
    caplog.set_level("INFO", "weaktag")
    _, outcome, scores = trained("cupul", voters=2, self_training=True, self_training_steps=110)
    assert "Self-training goes on" in caplog.text
    assert runner.fits[-1].start == outcome.steps["before self-training"][0].checkpoint
    assert [stage.steps for stage in runner.fits[-1].stages] == [100, 10]
    assert "skips its augmentation" in outcome.members[0].facts["notices"][0]
    assert scores["strict"]["recall"] > 0.85


def test_a_preset_for_other_types_says_how_to_do_without_its_priors(toy):
    def voters_risk(**settings):
        algorithm = make_algorithm("cupul", {"preset": "wikigold", "encoder": "bilstm"} | settings)
        return algorithm.voters_risk(algorithm.task(toy.train, None, 0, "cpu"))

    with pytest.raises(WeaktagError, match=r"A preset has the priors .* priors=auto"):
        voters_risk()
    with pytest.raises(WeaktagError, match=r"as in priors=FOOD:0.03,LOC:0.03\.$"):
        voters_risk(priors="LOC:0.1")
    assert voters_risk(priors="auto").weight.min() > 0


def test_empty_curricula_are_said(trained):
    assert "2 of the 5 curricula are empty" in trained("cupul", voters=2, tau=0.6, steps=4)[1].notices[-1]


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_has_the_papers_shared_settings_and_yields_to_explicit_ones(preset):
    algorithm = make_algorithm("cupul", {"preset": preset, "layers": "0", "steps": "7"})
    assert (algorithm.voters, algorithm.curricula, algorithm.tau, algorithm.cut) == (5, 5, 0.5, "type")
    assert (algorithm.layers, algorithm.steps, algorithm.epochs) == (0, 7, None)
