"""CuPUL's equations, each against plain Python written from the paper."""

import math
from itertools import combinations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from weaktag.algorithms.cupul import assign_curricula, curriculum_ends, difficulty
from weaktag.algorithms.risks import (
    ClassRisk,
    ConfMPU,
    SoftTargets,
    assumed_priors,
    generalised_cross_entropy,
    given_priors,
    ramped,
    sharpened,
)
from weaktag.errors import WeaktagError
from weaktag.models.objectives import Scores

seeds = st.integers(0, 10_000)
PRIORS, GAMMA = [0.05, 0.02], 10.0


def scores_of(probabilities, step=0.0):
    emissions = torch.as_tensor(probabilities).log().requires_grad_()
    return Scores(emissions, torch.ones(len(emissions), dtype=torch.bool), torch.tensor(step))


def random_batch(seed, words=12):
    torch.manual_seed(seed)
    return (
        (2 * torch.randn(words, 3)).softmax(1),
        torch.randint(3, (words,)),
        torch.rand(words),
        torch.rand(words) < 0.8,
    )


def tables(labels, included, outside):
    weight = torch.tensor([outside, *(GAMMA * prior for prior in PRIORS)])[labels] * included
    return labels.unsqueeze(1) == torch.arange(3), labels, weight


def mean(values):
    return sum(values) / len(values) if values else 0.0


def test_the_loss_runs_from_cross_entropy_to_the_absolute_error():
    def loss(exponent):
        return generalised_cross_entropy(torch.tensor(0.25).log(), torch.tensor(exponent)).item()

    assert [loss(0.0), loss(0.5), loss(1.0)] == pytest.approx([math.log(4), 1.0, 0.75], abs=1e-5)


def test_the_exponent_rises_to_its_value_and_stays():
    assert [ramped(1.0, 80, torch.tensor(step)).item() for step in (0, 40, 80, 500)] == pytest.approx([0.3, 0.65, 1, 1])
    assert ramped(1.0, 0, torch.tensor(0)) == 1
    assert ramped(0.0, 80, torch.tensor(0)) == 0


@given(seeds)
def test_the_voters_risk_is_equation_5(seed):
    probabilities, labels, _, included = random_batch(seed)
    errors = [
        [
            1 - row[i]
            for row, label, kept in zip(probabilities.tolist(), labels, included, strict=True)
            if kept and label == i
        ]
        for i in range(3)
    ]
    expected = (1 - sum(PRIORS)) * mean(errors[0]) + GAMMA * (PRIORS[0] * mean(errors[1]) + PRIORS[1] * mean(errors[2]))
    risk = ClassRisk(*tables(labels, included, 1 - sum(PRIORS)), exponent=1.0, ramp=0)
    assert risk.loss(scores_of(probabilities)).item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("clamp", ["word", "batch", "none"])
@given(seed=seeds)
def test_conf_mpu_is_equation_9(clamp, seed):
    probabilities, labels, confidence, included = random_batch(seed)
    terms = [[], [], []]
    for row, label, sure, kept in zip(probabilities.tolist(), labels, confidence.tolist(), included, strict=True):
        as_outside = -math.log(row[0])
        if kept and label == 0:
            terms[0].append(as_outside if sure <= 0.5 else 0.0)
        elif kept:
            term = -math.log(row[label]) + (as_outside / sure if sure > 0.5 else 0.0) - as_outside
            terms[label].append(max(0.0, term) if clamp == "word" else term)
    positive = GAMMA * (PRIORS[0] * mean(terms[1]) + PRIORS[1] * mean(terms[2]))
    expected = (max(0.0, positive) if clamp == "batch" else positive) + mean(terms[0])
    risk = ConfMPU(*tables(labels, included, 1.0), 0.0, 0, confidence, 0.5, clamp)
    assert risk.loss(scores_of(probabilities)).item() == pytest.approx(expected, abs=1e-3)


def test_either_type_of_an_ambiguous_word_is_right():
    risk = ClassRisk(torch.tensor([[False, True, True]]), torch.tensor([1]), torch.tensor([1.0]), 1.0, 0)
    assert risk.loss(scores_of([[0.1, 0.3, 0.6]])).item() == pytest.approx(0.1)


def test_a_batch_with_no_word_in_the_loss_gives_zero_and_finite_gradients():
    probabilities, labels, confidence, _ = random_batch(0)
    nothing = tables(labels, torch.zeros(len(labels)), 1.0)
    for risk in (
        ClassRisk(*nothing, 0.7, 0),
        ConfMPU(*nothing, 0.7, 0, confidence * 0, 0.5, "word"),
        SoftTargets(probabilities * 0),
    ):
        scores = scores_of(probabilities)
        loss = risk.loss(scores)
        loss.backward()
        assert loss == 0
        assert scores.emissions.grad.isfinite().all()


def test_soft_targets_cost_their_kl_divergence():
    loss = SoftTargets(torch.tensor([[0.5, 0.5], [0.0, 0.0], [1.0, 0.0]])).loss(scores_of([[0.25, 0.75]] * 3))
    assert loss.item() == pytest.approx((0.5 * math.log(2) + 0.5 * math.log(2 / 3) + math.log(4)) / 2)


def test_self_training_squares_and_divides_by_frequency():
    # The totals are 1.4 and 0.6, so the first row is 0.64 / 1.4 against 0.04 / 0.6.
    targets = sharpened(torch.tensor([[0.8, 0.2], [0.6, 0.4], [0.0, 0.0]]))
    assert targets.flatten().tolist() == pytest.approx([48 / 55, 7 / 55, 27 / 55, 28 / 55, 0, 0])


@given(seeds, st.integers(2, 6))
def test_difficulty_is_the_mean_symmetric_divergence_of_all_pairs(seed, voters):
    torch.manual_seed(seed)
    votes = (3 * torch.randn(voters, 4, 3)).softmax(2)

    def divergence(p, q):
        return sum(a * math.log(a / b) for a, b in zip(p, q, strict=True))

    expected = [
        mean([(divergence(p, q) + divergence(q, p)) / 2 for p, q in combinations(word, 2)])
        for word in votes.transpose(0, 1).tolist()
    ]
    assert difficulty(votes).tolist() == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_the_papers_example_has_curricula_of_90_5_and_5():
    group = torch.tensor([0] * 80 + [1] * 20)
    curriculum = assign_curricula(torch.arange(100.0).flip(0), group, 0.5, 3)
    assert curriculum.tolist() == [0] * 80 + [2] * 5 + [1] * 5 + [0] * 10


def test_shares_that_pass_one_leave_the_late_curricula_empty():
    assert curriculum_ends(1000, 0.6, 5) == [600, 960, 1000, 1000, 1000]


def test_each_type_has_words_in_the_first_curriculum_however_hard_it_is():
    hardness, group = torch.tensor([1.0, 2, 3, 4, 9, 8]), torch.tensor([1, 1, 1, 1, 2, 2])
    assert assign_curricula(hardness, group, 0.5, 2).tolist() == [0, 0, 1, 1, 1, 0]


def test_the_entity_rate_is_shared_by_the_roots_of_the_counts():
    assert assumed_priors(torch.tensor([0] * 50 + [1] * 9 + [2]), 2, 0.16).tolist() == pytest.approx([0.12, 0.04])


def test_given_priors_follow_the_order_of_the_types():
    assert given_priors("B:0.2, A:0.1", ("A", "B")).tolist() == pytest.approx([0.1, 0.2])


@pytest.mark.parametrize("text", ["A:0.1", "0.1,0.2", "A:0.6,B:0.6", "A:0,B:0.1", "A:nan,B:0.1"])
def test_priors_that_are_no_shares_are_refused(text):
    with pytest.raises(WeaktagError, match="priors="):
        given_priors(text, ("A", "B"))
