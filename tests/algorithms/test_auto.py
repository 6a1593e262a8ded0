from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.voters import choose_dev_use, refined_bias
from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import Misfit, Span
from weaktag.datasets.words import DEFAULT_SPLITTER
from weaktag.evaluation import coverage

PLACE_ENDINGS = ("ton", "ford", "ham", "wick", "bury", "dale", "port", "field")
QUICK = {"voters": 1, "layers": 0}


def counts(correct):
    return np.array([[hits, 4, 4] for hits in correct])


@pytest.mark.parametrize(
    ("mixed", "tuned", "use"),
    [
        ([1] * 20, [1] * 20, "none"),
        ([2] * 19 + [1], [1] * 20, "mixed"),
        ([3] * 20, [3] * 18 + [4, 2], "mixed"),
        ([3] * 20, [4] * 20, "tuned"),
    ],
)
def test_another_use_of_the_dev_set_than_mixed_must_clearly_win(mixed, tuned, use):
    assert choose_dev_use({"none": counts([2] * 20), "mixed": counts(mixed), "tuned": counts(tuned)}) == use


def test_an_untuned_member_of_the_mixed_ensemble_is_its_voter_with_the_bias(trained, monkeypatch):
    estimate = coverage.Coverage(("LOC",), *np.ones((2, 1)))
    monkeypatch.setattr("weaktag.algorithms.voters.estimate_coverage", lambda *_: estimate)
    monkeypatch.setattr("weaktag.algorithms.voters.estimated_bias", lambda *_: 2.5)
    voters, mixed = (trained("auto", steps=3, dev_use=use, **QUICK)[1].members for use in ("none", "mixed"))
    for voter, member in zip(voters, mixed, strict=False):
        moved = member.evaluated().emissions - voter.evaluated().emissions
        assert moved == pytest.approx(np.tile([2.5] + [0] * 8, (len(moved), 1)), abs=0.05)
        assert np.array_equal(member.evaluated().transitions, voter.evaluated().transitions)


def test_frozen_voters_teach_one_fine_tuned_student(trained, runner, toy):
    _, outcome, scores = trained("auto", voters=1, layers=1, decoder="softmax", learning_rate=1e-3, dev_use="mixed")
    student = runner.fits[-1]
    assert [member.key for member in outcome.members] == [student.key]
    assert (student.architecture.layers, student.architecture.decoder) == (1, "softmax")
    assert {(fit.architecture.layers, fit.architecture.decoder) for fit in runner.fits[:-1]} == {(0, "crf")}
    assert len(student.text) == len(toy.train.sentences) + len(toy.dev.sentences)
    assert scores["strict"]["f1"] > 0.7


@pytest.mark.parametrize(
    ("copies", "clean", "dev_use", "layers"),
    [(1, 0, "auto", 2), (1, 3, "auto", 2), (1, 30, "none", 2), (1, 30, "auto", "all"), (40, 30, "auto", 0)],
)
def test_on_every_device_only_a_small_corpus_gets_a_student_and_only_clean_sentences_a_whole_one(
    toy, copies, clean, dev_use, layers
):
    algorithm = make_algorithm("auto", {"encoder": "sentence-transformers/all-MiniLM-L6-v2", "dev_use": dev_use})
    corpus = Corpus.of([*toy.train.records()] * copies, complete=False)
    dev = toy.dev.slice(0, clean) if clean else None
    on_cpu, on_cuda, on_mps = (algorithm.task(corpus, dev, 0, on).architecture for on in ("cpu", "cuda", "mps"))
    assert on_cpu.layers == layers
    assert on_cpu == on_cuda == on_mps


@pytest.mark.parametrize(
    ("settings", "layers"),
    [({"effort": "quick"}, 0), ({"effort": "best"}, "all"), ({"effort": "best", "layers": 1}, 1)],
)
def test_effort_decides_the_student_and_the_voters_stay_frozen(toy, tiny_encoder, settings, layers):
    algorithm = make_algorithm("auto", {"encoder": tiny_encoder, "precision": "float32", **settings})
    task = algorithm.task(toy.train, None, 0, "cuda")
    assert (task.architecture.layers, algorithm.networks_for(task)[0].layers) == (layers, 0)


@pytest.fixture(scope="module")
def places():
    """40 names, of which 16 are labelled, so that strings can be held out."""
    names = [f"{first}{last}" for first in ("Nor", "Sun", "Ash", "Kel", "Bram") for last in PLACE_ENDINGS]
    frames = ["The ferry to {} leaves at noon .", "It rained in {} all week .", "She moved to {} last year ."]
    records = []
    for number, (frame, name) in enumerate(product(frames, names)):
        record = DEFAULT_SPLITTER.segment(frame.format(name))
        start = frame.index("{")
        records.append(replace(record, spans=[Span(start, start + len(name), "LOC")] * (number % 5 < 2)))
    return Corpus.of(records, complete=False)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("auto", {"dev_use": "none"}), ("cupul", {"curricula": 1}), ("cupul", {"ensemble": True})],
)
def test_the_tagger_marks_as_many_words_as_the_coverage_asks_for(trained, places, monkeypatch, name, settings):
    monkeypatch.setattr(coverage, "_MARGIN", 0.5)  # The tiny encoder's voters mark too few to need a bias otherwise.
    task, outcome, _ = trained(name, corpus=places, steps=25, **settings, **QUICK)
    assert 0.25 < outcome.coverage.share < 0.75  # It is 0.4.
    assert f"cover about {outcome.coverage.share:.0%}" in outcome.notices[-1]
    predictions = [member.predicted for member in outcome.members]
    found = task.head.decode(predictions, places.sentences, outcome.outside_bias)
    assert outcome.outside_bias > 0
    assert len(found) == pytest.approx(outcome.coverage.words_to_mark, rel=0.15)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("auto", {"outside_bias": 2.5}),
        ("auto", {"gamma": 3}),
        ("cupul", {"outside_bias": 2.5}),
        ("cupul", {"gamma": 5}),
        ("cupul", {"entity_rate": 0.1}),
        ("cupul", {"priors": "LOC:0.1"}),
    ],
)
def test_a_setting_wins_over_the_estimate(trained, places, monkeypatch, name, settings):
    monkeypatch.setattr("weaktag.algorithms.voters.estimated_bias", lambda *_: 7.0)
    own = {"dev_use": "none"} if name == "auto" else {"ensemble": True}
    outcome = trained(name, corpus=places, steps=2, **own, **settings, **QUICK)[1]
    assert outcome.outside_bias == settings.get("outside_bias", 0)


def test_without_clean_sentences_a_threshold_of_nine_tenths_keeps_the_surest_spans(trained, toy):
    task, outcome, _ = trained("auto", dev_use="none", learning_rate=3e-3, **QUICK)
    predictions = [member.evaluated() for member in outcome.members]
    found = task.head.decode(predictions, toy.dev.sentences, outcome.outside_bias, outcome.calibration)
    sure = [replace(span, score=None) for span in found if span.score >= 0.9]
    assert 0 < len(sure) < len(found) and set(sure) <= set(toy.dev.entities)


def test_clean_sentences_that_show_the_voters_wrong_lower_the_scores(trained, toy):
    few = toy.dev.slice(0, 9)
    swapped = [replace(span, label="LOC" if span.label == "FOOD" else "FOOD") for span in few.entities]
    right, wrong, without = (
        trained("auto", dev=dev, learning_rate=3e-3, **settings, **QUICK)[1].calibration.of(np.array(0.95))
        for dev, settings in ((few, {}), (few.with_entities(swapped, complete=True), {}), (few, {"dev_use": "none"}))
    )
    assert wrong < without < right


def test_the_words_of_an_entity_that_fits_no_word_edges_are_not_learnt_as_outside(trained, runner, toy):
    free = next(i for i in range(99) if all(not s.start <= i < s.end for s in toy.dev.entities))
    trained("auto", dev=replace(toy.dev, misfits=(Misfit(free, free + 1, "LOC"),)), dev_use="tuned", steps=2, **QUICK)
    allowed = (runner.fits[-1].stages[0].objective.log_q[:] == 0).sum(1)
    assert allowed[free] == 9
    assert allowed.sum() == len(allowed) + 8


@pytest.mark.parametrize(("sentences", "share_right", "bias"), [(1, 1, 2.5), (30, 1, -0.5), (30, 0.3, 2.5)])
def test_the_bias_moves_only_for_many_spans_that_are_often_right(toy, sentences, share_right, bias):
    clean = toy.dev.slice(0, sentences)
    right = int(share_right * len(clean.entities))
    found = [*clean.entities[:right], *(replace(span, label="OTHER") for span in clean.entities[right:])]
    assert refined_bias(clean, lambda tried: found if tried < 0 else [], 2.5) == bias


@pytest.mark.parametrize(("settings", "bias"), [({}, 1.5), ({"outside_bias": 0.5}, 0.5), ({"dev_use": "none"}, 0)])
def test_the_refined_bias_is_the_taggers_unless_a_setting_says_otherwise(trained, toy, monkeypatch, settings, bias):
    monkeypatch.setattr("weaktag.algorithms.voters.refined_bias", lambda *_: 1.5)
    outcome = trained("auto", dev=toy.dev.slice(0, 3), learning_rate=3e-3, **settings, **QUICK)[1]
    assert outcome.outside_bias == bias
    assert any("moved the bias" in notice for notice in outcome.notices) == (bias == 1.5)


def test_the_forecast_grows_with_the_work(toy, tiny_encoder, monkeypatch):
    monkeypatch.setattr("weaktag.algorithms.auto._seconds_for", lambda operations, _: operations)

    def work(device="cpu", **settings):
        algorithm = make_algorithm("auto", {"encoder": tiny_encoder, "precision": "float32", **settings})
        return algorithm.expected_seconds(algorithm.task(toy.train, None, 0, device))

    assert work(layers=0) < work(layers=0, voters=6)
    assert work(layers=0) < work(layers=1) < work(layers="all")
    assert work("cuda") is None
