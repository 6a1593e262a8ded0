"""CuPUL's rivals: their equations on numbers worked by hand, and the fits that they ask for."""

import ast
import inspect
import math
import sys

import numpy as np
import pytest
import torch

from weaktag.algorithms import bond, conf_mpu, negative_sampling, roster
from weaktag.plugin import Scores


def scores_of(probabilities):
    return Scores(torch.tensor(probabilities).log(), torch.ones(len(probabilities), dtype=torch.bool), torch.zeros(()))


def close(tensor, expected):
    np.testing.assert_allclose(tensor, expected, atol=1e-5)


def lengths(fit):
    return [stage.steps for stage in fit.stages]


@pytest.mark.parametrize("module", [bond, roster, conf_mpu, negative_sampling])
def test_a_rival_imports_only_what_a_plugin_may(module):
    nodes = list(ast.walk(ast.parse(inspect.getsource(module))))
    names = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    names |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert {name for name in names if name.split(".")[0] not in sys.stdlib_module_names} == {"torch", "weaktag.plugin"}


def test_roster_has_a_lower_exponent_on_a_frozen_encoder(ask):
    cases = [{"layers": "all"}, {"layers": 0}, {"layers": 0, "exponent": 1}]
    assert [ask("roster", "A . B", **case).fits[0].stages[0].objective.exponent for case in cases] == [0.7, 0.3, 1]


def test_only_conf_mpus_first_model_has_a_lower_gamma_on_a_frozen_encoder(ask):
    cases = [{"layers": "all", "gamma": 28}, {"layers": 0}, {"layers": 0, "confidence_gamma": 1}]
    gammas = [[fit.stages[0].objective.gamma for fit in ask("conf-mpu", "A . B", **case).fits] for case in cases]
    assert gammas == [[28, 28], [2.5, 15], [1, 15]]


def test_bond_squares_divides_by_frequency_and_keeps_the_confident_words():
    # The tags' totals are 1.6 and 0.4, so the first word has 0.81 / 1.6 against 0.01 / 0.4, and the second 0.58 for O.
    targets = bond.PseudoLabels(0.9).renewed(torch.tensor([[0.9, 0.1], [0.7, 0.3], [0.0, 0.0]])).targets
    close(targets, [[81 / 85, 4 / 85], [0, 0], [0, 0]])


def test_bond_takes_unlabelled_words_for_outside_and_then_renews_its_teacher(ask):
    asked = ask("bond", "A . B", steps=7, self_training_steps=5, period=2, teacher_momentum=0.9)
    [fit] = asked.fits
    assert (asked.favoured(), lengths(fit), fit.teacher_momentum) == ("A . B", [7, 2, 2, 1], 0.9)
    assert lengths(ask("bond", "A . B", steps=7, self_training_steps=0).fits[0]) == [7]


@pytest.mark.parametrize(
    ("given", "chooses"), [({}, True), ({"best_on_dev": False}, False), ({"dev_complete": False}, False)]
)
def test_bond_chooses_its_checkpoint_on_a_complete_dev_set(ask, given, chooses):
    assert (ask("bond", "A . B", dev="A .", **given).fits[0].best_on is not None) == chooses


PROBABILITIES = [[0.2, 0.6, 0.2], [0.5, 0.1, 0.4], [0.9, 0.05, 0.05], [0.4, 0.3, 0.3]]
TYPES = torch.tensor([1, 1, 0, 0])
ALLOWED = TYPES.unsqueeze(1) == torch.tensor([1, 2])


def test_rosters_loss_is_the_generalised_cross_entropy_of_entity_and_of_type():
    def mean_loss(*probabilities):
        return np.mean([(1 - p**0.7) / 0.7 for p in probabilities])

    objective = roster.RobustLoss(ALLOWED, torch.tensor([True, True, True, False]), TYPES > 0, 0.7)
    close(objective.loss(scores_of(PROBABILITIES)), mean_loss(0.8, 0.5, 0.9) + mean_loss(0.75, 0.2))


def test_roster_removes_doubted_types_and_doubted_outside_but_no_entity():
    whole = roster.RobustLoss(ALLOWED, torch.ones(4, dtype=torch.bool), TYPES > 0, 0.7)
    renewed = roster.NoisyLabelRemoval(whole, TYPES, 0.7).renewed(torch.tensor(PROBABILITIES))
    assert renewed.for_entity.tolist() == [True, True, True, False]
    assert renewed.for_type.tolist() == [True, False, False, False]


def test_roster_keeps_a_type_that_it_would_lose():
    trusted = roster.trusted_types(torch.tensor([0.9, 0.1, 0.1, 0.1, 0.9]), torch.tensor([1, 1, 2, 2, 0]), 0.7)
    assert trusted.tolist() == [True, False, True, True, False]


def test_words_that_a_stage_does_not_see_do_not_count_as_removed():
    types = torch.ones(30, dtype=torch.long)
    whole = roster.RobustLoss(types.unsqueeze(1) == torch.tensor([1, 2]), types > 0, types > 0, 0.7)
    probabilities = torch.cat([torch.tensor(PROBABILITIES[:2]), torch.zeros(28, 3)])
    assert roster.NoisyLabelRemoval(whole, types, 0.7).renewed(probabilities).for_type[:2].tolist() == [True, False]


def test_rosters_soft_loss_is_a_cross_entropy_for_entity_and_a_divergence_for_type():
    objective = roster.SoftLoss(torch.tensor([1.0, 0.25]), torch.tensor([[0.5, 0.5], [0.0, 0.0]]))
    divergence = 0.5 * math.log(0.5 / 0.75) + 0.5 * math.log(0.5 / 0.25)
    close(objective.loss(scores_of(PROBABILITIES[:2])), -(math.log(0.8) + math.log(0.5)) / 2 + divergence)


def test_rosters_self_training_sharpens_the_types_of_sure_entities_only():
    entity = torch.tensor([0.3, 0.4, 0.5])
    renewed = roster.SelfTraining(entity).renewed(torch.tensor([[0.0, 0.75, 0.25], [0.0, 0.25, 0.75], [0.5, 0.5, 0]]))
    close(renewed.tags, [[0.9, 0.1], [0.1, 0.9], [0, 0]])
    assert renewed.entity is entity


def test_roster_distils_its_voters_mean_and_goes_on_with_augmentation(ask):
    def answer(number, fit, text):
        return np.log([[[0.1, 0.8, 0.1], [0.3, 0.4, 0.3]][number % 2]] * text.word_count)

    *voters, student, last = ask("roster", "A B" + " ." * 200, answer, voters=2, steps=6, learning_rate=0.06).fits
    first, second = (voter.stages[0].objective.for_entity for voter in voters)
    assert first[:2].all() and 80 < first.sum() < 120 and not first.equal(second)
    assert [type(stage.objective) for stage in voters[0].stages] == [roster.RobustLoss, *[roster.NoisyLabelRemoval] * 2]
    close(student.stages[0].objective.entity[0], 0.8)
    close(student.stages[0].objective.tags[0], [0.75, 0.25])
    assert (lengths(student), student.start, lengths(last), last.start.key) == ([12], None, [2, 2, 2], "2")
    assert [student.learning_rate, last.learning_rate] == pytest.approx([0.02, 0.001])
    assert all(stage.augment for stage in last.stages)


@pytest.mark.parametrize(("prior", "negative"), [(0.2, 0.35 - 0.2 * 0.65), (0.8, 0.0)])
def test_the_binary_risk_is_never_negative_on_the_unlabelled_words(prior, negative):
    close(conf_mpu.BinaryRisk(TYPES > 0, prior, 3.0).loss(scores_of(PROBABILITIES)), 3 * prior * 0.35 + negative)


def test_conf_mpus_risk_follows_the_confidence():
    types, confidence = torch.tensor([1, 1, 0, 0, 2]), torch.tensor([0.8, 0.4, 0.3, 0.6, 0.2])
    risk = conf_mpu.ConfidentRisk(types.unsqueeze(1) == torch.arange(3), types, confidence, (0.1, 0.2), 3.0, 0.5)
    confident, doubted = 0.4 + 0.8 / 0.8 - 0.8, 0.9 - 0.5  # The last word's 0.3 - 0.9 is clamped.
    close(risk.loss(scores_of([*PROBABILITIES, [0.1, 0.2, 0.7]])), 3 * 0.1 * (confident + doubted) / 2 + 0.1 / 2)


def test_conf_mpu_leaves_out_the_unlabelled_words_that_its_first_model_takes_for_entities(ask):
    asked = ask("conf-mpu", "A . .", lambda number, fit, text: np.log([[0.1, 0.9], [0.2, 0.8], [0.9, 0.1]]))
    assert (asked.counted(0), asked.counted(1)) == ([0, 1, 2], [0, 2])
    assert asked.outcome.metrics == {"unlabelled_words_left_out": 1}


def test_negative_sampling_takes_every_label_and_a_new_few_of_the_other_spans(ask):
    asked = ask("negative-sampling", "A" + " ." * 19)
    taken = []
    for step in range(300):
        emissions = torch.zeros(20, len(asked.task.head), requires_grad=True)
        [gradient] = torch.autograd.grad(asked.loss(emissions, step=step), emissions)
        assert gradient[0, 2] < 0
        taken.append(gradient[:, 2:] > 0)
    counts = torch.stack(taken).sum(0)
    assert counts.sum() / 300 == pytest.approx(7, abs=0.3)  # ⌈0.35 × 20⌉
    assert (counts > 0).sum() == 20 + 19 + 18 - 1
