"""What docs/algorithms.md says that `auto` does, seen in the fits that it asks for."""

import math
from dataclasses import replace

import numpy as np
import pytest

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import Span
from weaktag.datasets.words import DEFAULT_SPLITTER
from weaktag.models.inference import SINGLE

TRAIN, DEV = "|".join(["A . ."] * 170), "|".join([". A"] * 16)


def marking(before, after):
    """The voters mark the word at this place in each sentence, and more surely that one once they are tuned."""

    def answer(number, fit, text):
        place, sureness = (before, 4) if fit.role == "voter" else (after, 8)
        emissions = np.zeros((text.word_count, 2 if fit.architecture.decoder == "softmax" else 5))
        emissions[:, 0] = sureness
        emissions[text.bounds[:-1] + place % text.lengths, min(1 + SINGLE, emissions.shape[1] - 1)] = 2 * sureness
        return emissions

    return answer


def test_three_voters_each_hold_out_a_third_of_the_strings_and_are_the_tagger(ask, scripted):
    records = [
        replace(DEFAULT_SPLITTER.segment(f"N{letter} left"), spans=[Span(0, 2, "A")]) for letter in "abcdefghijkl"
    ]
    asked, runner = ask("auto", "A ."), scripted(None)
    task = replace(asked.task, corpus=Corpus.of(records, complete=False))
    outcome = make_algorithm("auto").train(task, runner)
    assert [member.key for member in outcome.members] == ["0", "1", "2"] and len(runner.fits) == 3
    left_out = [set(range(24)) - set(replace(asked, fits=runner.fits).counted(voter)) for voter in range(3)]
    assert left_out == [set(range(2 * voter, 24, 6)) for voter in range(3)]


def test_the_loss_by_hand(ask):
    """Four words of A and one of B share half of the weight as 2 to 1. Each of nine tags is equally likely."""
    asked = ask("auto", "A . A . A . A . B . . .")
    labelled, unlabelled = ((1 - (1 / 9) ** exponent) / exponent for exponent in (0.3, 0.7))
    assert asked.loss(np.zeros((12, 9))).item() == pytest.approx(0.5 * labelled + unlabelled)
    pull = asked.pull().max(1)
    assert pull[8] / pull[0] == pytest.approx(math.sqrt(4))


@pytest.mark.parametrize(("sentences", "length", "batch", "steps"), [(9, 3, 200, 120), (900, 40, 15, 180)])
def test_a_voter_takes_three_epochs_in_batches_of_600_words(ask, sentences, length, batch, steps):
    [fit] = ask("auto", "|".join(["A" + " ." * (length - 1)] * sentences), voters=1).fits
    assert (fit.batch_size, fit.steps) == (batch, steps)


@pytest.mark.parametrize(
    ("use", "steps"), [("none", [120] * 3), ("auto", [0, 8, 8, 8]), ("mixed", [0, 8, 8, 8]), ("tuned", [8] * 3)]
)
def test_dev_use_chooses_the_voters_that_tag(ask, use, steps):
    asked = ask("auto", TRAIN, dev=DEV, dev_use=use)
    assert [asked.fits[int(member.checkpoint.key)].steps for member in asked.outcome.members] == steps
    assert asked.outcome.trained_on_dev == (use != "none")


def test_each_voter_goes_on_for_a_step_for_every_four_clean_entities(ask):
    asked = ask("auto", TRAIN, dev="|".join([". A"] * 48), voters=2, dev_use="tuned")
    assert [(fit.start.key, fit.steps) for fit in asked.fits[2:]] == [("0", 12), ("1", 12)]
    assert asked.favoured() == " ".join([". A"] * 48)
    assert len({fit.seed for fit in asked.fits}) == 4


@pytest.mark.parametrize(("entities", "used"), [(14, False), (15, True)])
def test_the_dev_set_needs_15_entities(ask, entities, used):
    outcome = ask("auto", TRAIN, dev="|".join([". A"] * entities), voters=1).outcome
    assert (outcome.trained_on_dev, any("15 entities" in notice for notice in outcome.notices)) == (used, not used)


def test_a_partial_dev_set_is_never_trained_on(ask):
    outcome = ask("auto", TRAIN, dev=DEV, dev_complete=False, voters=1, dev_use="tuned").outcome
    assert not outcome.trained_on_dev and "complete" in outcome.notices[0]


def test_auto_declares_that_it_may_train_on_the_dev_set():
    assert [make_algorithm("auto", {"dev_use": use}).uses_dev for use in (None, "tuned", "none")] == [True, True, False]


@pytest.mark.parametrize("decoder", ["softmax", "bioes"])
def test_the_student_learns_the_voters_entities_and_with_less_weight_the_labels(ask, decoder):
    asked = ask("auto", TRAIN, marking(2, 2), layers="all", voters=1, decoder=decoder)
    student = asked.fits[-1]
    pull = asked.pull()[:3]
    assert pull.argmax(1).tolist() == [0, 0, 1 if decoder == "softmax" else 1 + SINGLE]
    assert pull[0, 0] < pull[1, 0]
    assert (student.batch_size, student.steps, student.start) == (100, 400, None)
    assert (student.learning_rate, student.output_learning_rate) == (6e-5, 2e-3)
    assert [member.key for member in asked.outcome.members] == ["1"]


def test_the_students_loss_by_hand(ask):
    """Each of five tags is equally likely. Of the two unlabelled words, the voters take only one for O."""
    asked = ask("auto", "A . .", marking(2, 2), layers="all", voters=1)
    outside = asked.fits[-1].stages[0].objective.taught[1:, 0].tolist()
    assert outside == pytest.approx([1, 0], abs=0.03)
    labelled, unlabelled = ((1 - (1 / 5) ** exponent) / exponent for exponent in (0.3, 0.7))
    own = 0.5 * labelled + np.mean(outside) * unlabelled
    assert asked.loss(np.zeros((3, 5))).item() == pytest.approx(math.log(5) + own / 2, abs=1e-3)


@pytest.mark.parametrize("dev", [None, DEV])
def test_a_users_bias_is_applied_once_to_the_student(ask, dev):
    asked = ask("auto", TRAIN, marking(2, 2), dev=dev, layers="all", voters=1, outside_bias=20)
    student = [fit.role for fit in asked.fits].index("final")
    assert asked.pull(student)[2].argmax() == 1 + SINGLE
    assert asked.outcome.outside_bias == asked.outcome.details["outside_bias"] == 20


@pytest.mark.parametrize("on", ["cpu", "cuda"])
def test_the_teachers_are_frozen_on_every_device_and_keep_their_own_learning_rate(ask, on):
    voter, student = ask("auto", "A .", layers="all", voters=1, learning_rate=0.5, on=on).fits
    assert (voter.architecture.layers, student.architecture.layers, student.learning_rate) == (0, "all", 0.5)
    assert voter.learning_rate < 0.5


def test_tuned_voters_teach_the_student_who_then_learns_the_clean_sentences(ask):
    asked = ask("auto", TRAIN, marking(0, 2), dev=DEV, layers="all", decoder="softmax", dev_use="tuned")
    student, last = asked.fits[-2:]
    assert asked.favoured(-2) == " ".join([". . A"] * 170)
    assert asked.favoured() == " ".join([". A"] * 16)
    assert (asked.fits[int(last.start.key)], last.steps, last.learning_rate) == (student, 20, pytest.approx(2e-5))
    assert [asked.fits[int(member.checkpoint.key)] for member in asked.outcome.members] == [last]


@pytest.mark.parametrize(("settings", "size"), [({"batch_size": 4}, 2), ({"student_batch_size": 50}, 50)])
def test_gamma_and_the_students_batch_size_can_be_given(ask, settings, size):
    asked = ask("auto", "A .", layers="all", voters=1, gamma=7, **settings)
    assert (asked.outcome.details["gamma"], asked.fits[-1].batch_size) == (7, size)
    assert asked.fits[0].stages[0].objective.weight.tolist() == pytest.approx([2 * 7 * 0.16, 2])
