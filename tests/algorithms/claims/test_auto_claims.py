"""What docs/algorithms.md says that `auto` does, seen in the fits that it asks for."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from weaktag.algorithms import voters
from weaktag.algorithms.catalogue import make_algorithm
from weaktag.datasets.spans import Span
from weaktag.evaluation.coverage import Coverage
from weaktag.models.inference import SINGLE

TRAIN, DEV = "|".join(["A . ."] * 170), "|".join([". A"] * 16)


@pytest.fixture
def ask(ask):
    """With one round of voters. `test_correction_claims.py` has the second."""
    return partial(ask, mend_labels=False)


def marking(before, after):
    """The voters mark the word at this place in each sentence, and more surely that one once they are tuned."""

    def answer(number, fit, text):
        place, sureness = (before, 4) if fit.role == "voter" else (after, 8)
        emissions = np.zeros((text.word_count, 5 if fit.architecture.decoder == "crf" else 2))
        emissions[:, 0] = sureness
        emissions[text.bounds[:-1] + place % text.lengths, min(1 + SINGLE, emissions.shape[1] - 1)] = 2 * sureness
        return emissions

    return answer


@pytest.mark.parametrize(("labels", "weight"), [("A B C D E", 0.5), ("A B C D E F", 0.25)])
def test_three_voters_with_the_crf_and_a_low_gamma_are_the_frozen_tagger(ask, labels, weight):
    asked = ask("auto", labels, layers=0, learning_rate=0.5)
    assert [(fit.role, fit.architecture.decoder, fit.learning_rate) for fit in asked.fits] == [
        ("voter", "crf", 0.5)
    ] * 3
    assert [member.checkpoint.key for member in asked.outcome.members] == ["0", "1", "2"]
    assert (0.16 * asked.outcome.details["gamma"], asked.outcome.trained_on_dev) == (pytest.approx(weight), False)


@pytest.mark.parametrize(("use", "steps"), [("none", [120]), ("mixed", [0, 30]), ("tuned", [30])])
def test_dev_use_chooses_the_voters_that_tag(ask, use, steps):
    asked = ask("auto", TRAIN, dev=DEV, layers=0, voters=1, dev_use=use)
    assert [asked.fits[int(member.checkpoint.key)].steps for member in asked.outcome.members] == steps
    assert asked.outcome.trained_on_dev == (use != "none")


def test_each_voter_goes_on_for_a_few_gentle_steps_on_the_clean_labels(ask):
    asked = ask("auto", TRAIN, dev=DEV, layers=0, voters=2, dev_use="tuned", learning_rate=0.3)
    tuning = [(fit.start.key, fit.steps, fit.learning_rate) for fit in asked.fits[2:]]
    assert tuning == [("0", 30, pytest.approx(0.1)), ("1", 30, pytest.approx(0.1))]
    assert asked.favoured() == " ".join([". A"] * 16)


@pytest.mark.parametrize(("before", "after", "use"), [(0, 1, "mixed"), (1, 0, "none"), (1, 1, "mixed")])
def test_the_dev_set_is_trained_on_unless_that_clearly_harms(ask, before, after, use):
    details = ask("auto", TRAIN, marking(before, after), dev=DEV, layers=0, voters=1).outcome.details
    assert (details["dev_use"], details["cross_validated_f1"]) == (
        use,
        {"none": before, "mixed": after, "tuned": after},
    )


def test_a_voter_that_only_memorises_the_dev_set_gains_nothing_in_cross_validation(ask):
    def memorising(number, fit, text):
        seen = np.arange(len(text)) if fit.subset is None else fit.subset
        return marking(0, np.isin(np.arange(len(text)), seen))(number, fit, text)

    asked = ask("auto", TRAIN, memorising, dev=DEV, layers=0, voters=2)
    assert asked.outcome.details["cross_validated_f1"] == {"none": 0, "mixed": 0, "tuned": 0}
    held_out = [sorted(set(range(16)) - set(fit.subset)) for fit in asked.fits[2:10:2]]
    assert held_out == np.arange(16).reshape(4, 4).tolist()


@pytest.mark.parametrize(("entities", "used"), [(14, False), (15, True)])
def test_the_dev_set_needs_15_entities(ask, entities, used):
    asked = ask("auto", TRAIN, marking(0, 1), dev="|".join([". A"] * entities), layers=0, voters=1)
    assert asked.outcome.trained_on_dev == used


def test_the_student_learns_the_voters_entities_and_not_the_weak_labels(ask):
    asked = ask("auto", TRAIN, marking(2, 2), layers="all", voters=1, decoder="softmax")
    student = asked.fits[-1]
    assert asked.favoured() == " ".join([". . A"] * 170)
    assert (student.batch_size, student.learning_rate, student.start) == (16, 5e-5, None)
    assert [member.key for member in asked.outcome.members] == ["1"]


@pytest.mark.parametrize("on", ["cpu", "cuda"])
def test_the_teachers_are_frozen_on_every_device_and_keep_their_own_learning_rate(ask, on):
    voter, student = ask("auto", "A .", layers="all", voters=1, learning_rate=0.5, on=on).fits
    assert (voter.architecture.layers, student.architecture.layers, student.learning_rate) == (0, "all", 0.5)
    assert voter.learning_rate < 0.5


@pytest.mark.parametrize("use", ["mixed", "tuned"])
def test_tuned_voters_teach_the_student_who_also_sees_the_clean_sentences_as_a_tenth(ask, use):
    asked = ask("auto", TRAIN, marking(0, 2), dev=DEV, layers="all", voters=1, dev_use=use)
    student = [fit.role for fit in asked.fits].index("final")
    assert asked.favoured(student) == " ".join([". . A"] * 170 + [". A"] * 16)
    assert np.bincount(asked.fits[student].subset).tolist() == [1] * 170 + [2] * 16
    after = [(fit.start.key, len(fit.text)) for fit in asked.fits[student + 1 :]]
    assert after == ([("2", 16)] if use == "tuned" else [])
    assert [int(member.checkpoint.key) for member in asked.outcome.members] == [len(asked.fits) - 1]


@pytest.mark.parametrize(
    ("none_beats_mixed", "tuned_beats_none", "tuned_beats_mixed", "use"),
    [(0.03, 0.16, 0, "mixed"), (0.01, 0.16, 0, "none"), (1, 0, 0.16, "mixed"), (0, 0.14, 0.14, "tuned")],
)
def test_the_p_values_that_a_use_of_the_dev_set_needs(
    monkeypatch, none_beats_mixed, tuned_beats_none, tuned_beats_mixed, use
):
    p = {("n", "m"): none_beats_mixed, ("t", "n"): tuned_beats_none, ("t", "m"): tuned_beats_mixed}
    monkeypatch.setattr(voters, "paired_p_value", lambda better, worse: p[better, worse])
    assert voters.choose_dev_use({"none": "n", "mixed": "m", "tuned": "t"}) == use


def outvoting(number, fit, text):
    """Sure voters mark each sentence's first word. Tuned, they just prefer its second."""
    return marking(0, 1)(number, fit, text) * (1 if fit.role == "voter" else 0.01)


def test_the_mixed_ensemble_has_the_untuned_voters_too(ask):
    details = ask("auto", TRAIN, outvoting, dev=DEV, layers=0, voters=1).outcome.details
    assert (details["dev_use"], details["cross_validated_f1"]) == ("tuned", {"none": 0, "mixed": 0, "tuned": 1})
    asked = ask("auto", TRAIN, outvoting, dev=DEV, layers="all", voters=1, dev_use="mixed")
    assert asked.favoured().startswith("A . . A . .")


def test_in_the_mixed_ensemble_only_the_untuned_voters_have_the_estimated_bias(ask, monkeypatch):
    monkeypatch.setattr("weaktag.algorithms.voters.estimate_coverage", lambda *_: Coverage(("A",), *np.ones((2, 1))))
    monkeypatch.setattr("weaktag.algorithms.voters.estimated_bias", lambda *_: 9.0)

    def answer(number, fit, text):
        """All mark each sentence's second word. Voters also mark the first, unless biased; tuned, they nearly do."""
        emissions = np.full((text.word_count, 5), -30.0)
        emissions[:, 0] = 0
        emissions[text.bounds[:-1], 1 + SINGLE] = 5 if fit.role == "voter" else -1
        emissions[text.bounds[:-1] + 1, 1 + SINGLE] = 20 if fit.role == "voter" else 5
        return emissions

    asked = ask("auto", TRAIN, answer, dev=DEV, layers=0, voters=1)
    members = [asked.fits[int(member.key)] for member in asked.outcome.members]
    assert [(fit.steps, fit.outside_bias) for fit in members] == [(0, 9), (30, 0)]
    assert (asked.outcome.outside_bias, asked.outcome.details["cross_validated_f1"]["mixed"]) == (0, 1)

    favoured = ask("auto", TRAIN, answer, dev=DEV, layers="all", voters=1, dev_use="mixed").favoured()
    assert favoured.startswith(". A . . A .")

    given = ask("auto", TRAIN, answer, dev=DEV, layers=0, voters=1, dev_use="mixed", outside_bias=2)
    assert (given.outcome.outside_bias, {fit.outside_bias for fit in given.fits}) == (2, {0})


def test_relabelled_voters_go_on_for_a_few_steps_on_the_new_labels(ask, scripted):
    asked, runner = ask("auto", "|".join(["A . ."] * 500), layers=0, voters=1), scripted(None)
    auto, corpus = make_algorithm("auto", {"layers": 0, "voters": 1, "mend_labels": False}), asked.task.corpus
    voters = auto.train_voters(asked.task, runner)
    assert auto.relabel_voters(voters, corpus) is voters
    auto.relabel_voters(voters, corpus.with_entities([Span(1, 2, "A"), *corpus.entities[1:]], complete=False))
    first, further = runner.fits
    assert (further.start.key, further.steps, further.learning_rate) == ("0", 30, first.learning_rate / 3)
    assert 0 in further.subset and len(further.subset) <= 201
    assert replace(asked, fits=runner.fits).favoured().startswith(". A . A . .")


def test_a_partial_dev_set_is_never_trained_on(ask):
    outcome = ask("auto", TRAIN, dev=DEV, dev_complete=False, layers=0, voters=1, dev_use="tuned").outcome
    assert not outcome.trained_on_dev and "partial" in outcome.notices[0]


def test_auto_declares_that_it_may_train_on_the_dev_set():
    assert [make_algorithm("auto", {"dev_use": use}).uses_dev for use in (None, "tuned", "none")] == [True, True, False]


def test_tuning_takes_five_epochs_of_a_larger_dev_set_and_a_seed_for_each_voter(ask):
    asked = ask("auto", TRAIN, dev=DEV, layers=0, voters=2, dev_use="tuned", batch_size=2)
    assert ([fit.steps for fit in asked.fits[2:]], len({fit.seed for fit in asked.fits})) == ([40, 40], 4)


@pytest.mark.parametrize(("settings", "size"), [({"batch_size": 4}, 4), ({"student_batch_size": 50}, 50)])
def test_gamma_and_the_students_batch_size_can_be_given(ask, settings, size):
    asked = ask("auto", "A .", layers="all", voters=1, gamma=7, **settings)
    assert (asked.outcome.details["gamma"], asked.fits[-1].batch_size) == (7, size)


@pytest.mark.parametrize(("words", "layers"), [(30_000, 4), (30_001, 0)])
def test_the_student_tunes_the_top_third_up_to_30_000_words(words, layers):
    located = SimpleNamespace(packable=True, depth=12)
    corpus = SimpleNamespace(sentences=SimpleNamespace(word_count=words))
    assert make_algorithm("auto").default_layers(located, corpus, None, "cpu") == layers
