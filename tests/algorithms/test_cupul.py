from dataclasses import replace
from types import SimpleNamespace

import pytest

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.cupul import PRESETS, audit_votes
from weaktag.errors import WeaktagError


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


def test_self_training_continues_the_model_and_says_when_it_cannot_augment(trained, runner, caplog):
    caplog.set_level("INFO", "weaktag")
    _, outcome, scores = trained("cupul", voters=2, self_training=True, self_training_steps=110)
    assert "Self-training goes on" in caplog.text
    assert runner.fits[-1].start == outcome.steps["before self-training"][0].checkpoint
    assert [stage.steps for stage in runner.fits[-1].stages] == [100, 10]
    assert "skips its augmentation" in outcome.members[0].facts["notices"][0]
    assert scores["strict"]["recall"] > 0.85


def test_an_audits_voters_are_frozen_on_a_gpu_too(toy, tiny_encoder, runner):
    class OnCpu:
        def run(self, fits):
            return runner.run([replace(fit, device="cpu", precision="float32") for fit in fits])

    data = SimpleNamespace(train=toy.train, dev=None, clean=toy.dev)
    made = audit_votes({"encoder": tiny_encoder, "voters": 2, "steps": 2}, data, 0, OnCpu(), "cuda")
    assert {fit.architecture.layers for fit in runner.fits} == {0}
    assert (made.votes.tuned, made.tuned.tuned) == (False, True)


def test_a_preset_for_other_types_says_how_to_do_without_its_priors(toy):
    def voters_risk(**settings):
        algorithm = make_algorithm("cupul", {"preset": "wikigold", "encoder": "bilstm"} | settings)
        return algorithm.voters_risk(algorithm.task(toy.train, None, 0, "cpu"))

    with pytest.raises(WeaktagError, match=r"priors=auto .* under the preset"):
        voters_risk()
    with pytest.raises(WeaktagError, match=r"as in priors=FOOD:0.03,LOC:0.03\."):
        voters_risk(priors="LOC:0.1")
    assert voters_risk(priors="auto").weight.min() > 0


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_has_the_papers_shared_settings_and_yields_to_explicit_ones(preset):
    algorithm = make_algorithm("cupul", {"preset": preset, "layers": "0", "steps": "7"})
    assert (algorithm.voters, algorithm.curricula, algorithm.tau, algorithm.cut) == (5, 5, 0.5, "type")
    assert (algorithm.layers, algorithm.steps, algorithm.epochs) == (0, 7, None)
