"""What CuPUL's paper and our docs say that it does, seen in the fits that it asks for."""

import math

import numpy as np
import pytest
import torch

LABELS = "A . B A | B A . B | A . B ."
UNLABELLED = [1, 6, 9, 11]
EASIEST_FIRST = [5, 0, 8, 2, 3, 10, 4, 7]
"""The first four are A, A, A and B."""


def disagreeing(number, fit, text):
    """Voters that take the unlabelled words for O, and differ on the labelled ones more and more."""
    emissions = np.zeros((12, 3))
    emissions[UNLABELLED] = [9, 4 * (-1) ** number, 0]
    emissions[EASIEST_FIRST, 1] = (-1) ** number * np.linspace(0.1, 1, 8)
    return emissions


def voting(*voters):
    return lambda number, fit, text: np.log(voters[number % len(voters)])


@pytest.mark.parametrize("risk", ["conf-mpu", "plain", "soft-labels"])
def test_each_stage_adds_the_easiest_labelled_words_left_to_all_the_unlabelled(ask, risk):
    asked = ask("cupul", LABELS, disagreeing, voters=2, curricula=4, cut="overall", risk=risk)
    assert len(asked.fits[-1].stages) == 4
    for stage, count in enumerate([4, 6, 7, 8]):
        assert asked.counted(stage=stage) == sorted(UNLABELLED + EASIEST_FIRST[:count])


def test_by_default_each_type_gives_its_own_easiest_half(ask):
    assert ask("cupul", LABELS, disagreeing, voters=2).counted() == sorted([*UNLABELLED, 5, 0, 2, 10])


def test_tau_is_the_share_of_the_first_curriculum_and_no_type_is_left_out_of_it(ask):
    assert ask("cupul", LABELS, disagreeing, tau=0.25, cut="overall").counted() == sorted([*UNLABELLED, 5, 0])
    assert ask("cupul", LABELS, disagreeing, tau=0.05).counted() == sorted([*UNLABELLED, 5, 2])


def test_every_voter_has_a_say_in_the_difficulty(ask):
    agreed, doubted = [[0.2, 0.8], [0.2, 0.8]], [[0.9, 0.1], [0.2, 0.8]]
    assert ask("cupul", "A A", voting(agreed, agreed, doubted), voters=3).counted() == [1]


def test_the_run_describes_its_curricula(ask):
    outcome = ask("cupul", LABELS, disagreeing, voters=2, curricula=3, cut="overall", outside_bias=0).outcome
    words, difficulties = zip(*(part.values() for part in outcome.details["curricula"]), strict=True)
    assert (words, sum(outcome.details["difficulty"]["counts"]), outcome.notices) == ((4, 2, 2), 8, [])
    assert difficulties[0] < difficulties[1] < difficulties[2]


def test_without_curricula_one_stage_has_every_word_and_one_voter_is_enough(ask):
    asked = ask("cupul", LABELS, disagreeing, voters=1, curricula=1)
    assert (len(asked.fits[-1].stages), asked.counted()) == (1, list(range(12)))


PREDICTED = [[0.5, 0.3, 0.2], [0.6, 0.3, 0.1], [0.2, 0.1, 0.7], [0.9, 0.05, 0.05], [0.4, 0.4, 0.2]]
EXPLICIT = {"gamma": 10, "priors": "B:0.02,A:0.05", "exponent": 1, "ramp": 0, "drop_outside": 0, "curricula": 1}


def test_a_voters_risk_and_the_plain_ablation_are_equation_5(ask):
    asked = ask("cupul", "A A B . .", risk="plain", **EXPLICIT)
    expected = 10 * (0.05 * (0.7 + 0.7) / 2 + 0.02 * 0.3) + 0.93 * (0.1 + 0.6) / 2
    assert [asked.loss(np.log(PREDICTED), fit).item() for fit in (0, -1)] == pytest.approx([expected] * 2)
    assert (asked.outcome.details["gamma"], asked.outcome.details["priors"]) == (
        10,
        pytest.approx({"A": 0.05, "B": 0.02}),
    )


@pytest.mark.parametrize(
    ("settings", "first", "second", "last"),
    [
        ({}, 0.7 + 0.5 / 0.8 - 0.5, 0.3 - 0.8, 0),
        ({"clamp": "word"}, 0.7 + 0.5 / 0.8 - 0.5, 0, 0),
        ({"threshold": 0.9}, 0.7 - 0.5, 0.3 - 0.8, 0.6),
    ],
)
def test_the_final_model_has_equation_9_with_the_voters_mean_confidence(ask, settings, first, second, last):
    def voter(entity):
        return [[1 - share, share / 2, share / 2] for share in entity]

    voters = voting(voter([0.9, 0.6, 0.6, 0.1, 0.3]), voter([0.7, 0.2, 0.2, 0.1, 0.9]))
    asked = ask("cupul", "A A B . .", voters, voters=2, **EXPLICIT | settings)
    expected = 10 * (0.05 * (first + 0.7 - 0.4) / 2 + 0.02 * second) + (0.1 + last) / 2
    assert asked.loss(np.log(PREDICTED)).item() == pytest.approx(expected)


def test_a_batch_whose_positive_risk_is_negative_keeps_only_the_unlabelled_term(ask):
    asked = ask("cupul", "A .", voting([[0.9, 0.1]] * 2), clamp="batch", **EXPLICIT)
    assert asked.loss(np.log([[0.2, 0.8], [0.7, 0.3]])).item() == pytest.approx(0.3)


def test_soft_labels_are_the_voters_mean(ask):
    asked = ask("cupul", "A", voting([[0.1, 0.9]], [[0.5, 0.5]]), voters=2, risk="soft-labels")
    assert asked.pull()[0] == pytest.approx([0.3 - 0.5, 0.7 - 0.5])


def test_an_ambiguous_word_counts_with_the_first_of_its_types(ask):
    asked = ask("cupul", "A+B B .", **EXPLICIT)
    assert asked.loss(np.log(PREDICTED[:3]), 0).item() == pytest.approx(0.5 * 0.5 + 0.2 * 0.9 + 0.93 * 0.8)


def test_with_the_crf_the_tags_of_a_type_share_its_prior(ask):
    asked = ask("cupul", "A | B | .", decoder="crf", **EXPLICIT)  # A sentence of one word is O, S-A or S-B.
    assert asked.loss(np.zeros((3, 9)), 0).item() == pytest.approx((0.5 + 0.2 + 0.93) * 2 / 3)


def test_voters_differ_in_seed_and_in_the_unlabelled_words_that_they_drop(ask):
    asked, reseeded = (ask("cupul", "|".join(["A . . . ."] * 100), voters=3, drop_outside=0.3, seed=s) for s in (0, 1))
    kept = [set(run.counted(fit)) for run, fit in ((asked, 0), (asked, 1), (asked, 2), (reseeded, 0))]
    assert all(words >= set(range(0, 500, 5)) and 250 < len(words) - 100 < 310 for words in kept)
    assert len({frozenset(words) for words in kept}) == 4
    assert len({fit.seed for fit in asked.fits + reseeded.fits}) == 8


@pytest.mark.parametrize(
    ("layers", "types", "weight", "exponent"),
    [(0, 5, 0.8, 0.7), (2, 1, 1.2, 0.7), ("all", 1, 1.6, 1), ("all", 6, 0.35 * 1.6, 0)],
)
def test_gamma_and_the_exponent_follow_the_layers_and_the_number_of_types(ask, layers, types, weight, exponent):
    asked = ask("cupul", " ".join("ABCDEF"[:types]), layers=layers)

    def loss(r):
        return weight * ((1 - (types + 1) ** -r) / r if r else math.log(types + 1))

    ramp = [asked.loss(np.zeros((types, types + 1)), 0, step=step).item() for step in (0, 40, 80, 999)]
    first = min(exponent, 0.3)
    assert ramp == pytest.approx([*map(loss, (first, (first + exponent) / 2, exponent, exponent))], rel=1e-4)
    assert sum(asked.outcome.details["priors"].values()) == pytest.approx(0.16)


def test_the_final_models_exponent_is_ramped_too(ask):
    asked = ask("cupul", "A", voting([[1e-9, 1]]), gamma=1, entity_rate=0.5, exponent=1)
    losses = [asked.loss(np.zeros((1, 2)), step=step).item() for step in (0, 80)]
    assert losses == pytest.approx([0.5 * (1 - 0.5**0.3) / 0.3, 0.25])


def test_given_priors_leave_the_weight_of_the_labelled_words_as_it_is(ask):
    assert ask("cupul", "A B", priors="A:0.01,B:0.03").outcome.details["gamma"] == pytest.approx(0.8 / 0.04)


def test_the_stages_together_are_as_long_as_a_voter_unless_stage_epochs_is_given(ask):
    def steps(**settings):
        fits = ask("cupul", "|".join("A" * 9), batch_size=2, voters=2, curricula=3, **settings).fits
        return [[stage.steps for stage in fit.stages] for fit in fits]

    assert steps(epochs=4) == [[20], [20], [7, 7, 7]]
    assert steps(steps=30, stage_epochs=0.5) == [[30], [30], [3, 3, 3]]


def test_the_final_model_is_fresh_and_has_its_own_learning_rate(ask):
    asked = ask("cupul", LABELS, voters=2, learning_rate=0.01, voter_learning_rate=0.5)
    assert [(fit.learning_rate, fit.start, fit.keep_weights) for fit in asked.fits] == [
        (0.5, None, False),
        (0.5, None, False),
        (0.01, None, True),
    ]
    assert [member.key for member in asked.outcome.members] == ["2"]


def test_the_ensemble_ablation_tags_with_all_the_voters(ask):
    asked = ask("cupul", LABELS, ensemble=True)
    assert [member.checkpoint.key for member in asked.outcome.members] == list("01234") and len(asked.fits) == 5


def test_self_training_goes_on_from_the_model_in_stages_with_augmented_copies(ask):
    asked = ask("cupul", LABELS, voters=2, steps=250, learning_rate=0.01, self_training=True)
    last = asked.fits[-1]
    assert (last.start.key, last.learning_rate, asked.outcome.members[0].key) == ("2", pytest.approx(0.001), "4")
    assert [(stage.steps, stage.augment) for stage in last.stages] == [(100, True), (100, True), (50, True)]


def test_self_training_renews_the_types_but_not_how_likely_a_word_is_an_entity(ask):
    def answer(number, fit, text):
        return np.log([[0.5, 0.3, 0.2], [0.9, 0.05, 0.05]] if fit.role == "final" else np.ones((2, 3)))

    asked = ask("cupul", "A B", answer, voters=2, outside_bias=0, self_training=True, self_training_steps=110)
    # The types' totals are 0.7 and 0.3, so the first word is 0.16 / 0.7 against 0.01 / 0.3.
    targets = asked.fits[-1].stages[1].objective.renewed(torch.tensor([[0.5, 0.4, 0.1], [0.5, 0.3, 0.2]])).targets
    assert targets.numpy() == pytest.approx(np.array([[0.5, 24 / 55, 3.5 / 55], [0.9, 2.7 / 55, 2.8 / 55]]))


def test_self_training_has_its_own_length_and_seed_and_the_models_before_it_are_scored(ask):
    asked = ask("cupul", LABELS, voters=2, self_training=True, self_training_steps=130)
    assert (asked.fits[-1].steps, len({fit.seed for fit in asked.fits if fit.steps})) == (130, 4)
    steps = {name: [fit.key for fit in fits] for name, fits in asked.outcome.steps.items()}
    assert steps == {"voters": ["0", "1"], "before self-training": ["2"]}


def test_shares_that_pass_1_leave_late_curricula_empty_and_the_run_says_so(ask):
    [notice] = ask("cupul", LABELS, disagreeing, tau=0.9, cut="overall", outside_bias=0).outcome.notices
    assert notice.startswith("3 of the 5 curricula are empty")


def test_the_bilstm_weights_labelled_words_as_a_frozen_encoder_does(ask):
    assert ask("cupul", "A .", encoder="bilstm").outcome.details["gamma"] == pytest.approx(0.8 / 0.16)


def test_a_threshold_of_1_keeps_every_unlabelled_word_in_the_loss(ask):
    assert ask("cupul", "A .", voting([[1e-30, 1]] * 2), threshold=1, curricula=1).counted() == [0, 1]
