from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import Misfit, Span
from weaktag.datasets.words import DEFAULT_SPLITTER

PLACE_ENDINGS = ("ton", "ford", "ham", "wick", "bury", "dale", "port", "field")
QUICK = {"voters": 1, "layers": 0}


def only_places(corpus):
    return corpus.with_entities([span for span in corpus.entities if span.label == "LOC"], complete=corpus.complete)


def test_the_untuned_member_of_the_mixed_ensemble_is_a_voter_with_the_bias(trained, places, toy):
    none, mixed = (
        trained("auto", corpus=places, dev=only_places(toy.dev), steps=3, dev_use=use)[1] for use in ("none", "mixed")
    )
    moved = mixed.members[0].evaluated().emissions - none.members[0].evaluated().emissions
    assert abs(none.outside_bias) > 0.2 and mixed.outside_bias == 0
    assert moved == pytest.approx(np.tile([none.outside_bias] + [0] * 4, (len(moved), 1)), abs=0.05)


def test_a_type_that_only_the_clean_sentences_have_is_learnt(trained, toy):
    task, _, scores = trained("auto", corpus=only_places(toy.train), learning_rate=1e-2, dev_use="tuned", voters=1)
    assert task.architecture.types == ("FOOD", "LOC")
    assert scores["types"]["FOOD"]["recall"] > 0.5


def test_frozen_voters_teach_one_fine_tuned_student(trained, runner, toy):
    _, outcome, scores = trained("auto", voters=1, layers=1, decoder="softmax", learning_rate=1e-3, dev_use="mixed")
    student = runner.fits[-1]
    assert [member.key for member in outcome.members] == [student.key]
    assert (student.architecture.layers, student.architecture.decoder) == (1, "softmax")
    assert {(fit.architecture.layers, fit.architecture.decoder) for fit in runner.fits[:-2]} == {(0, "bioes")}
    assert scores["strict"]["f1"] > 0.7


@pytest.mark.parametrize(
    ("settings", "layers"),
    [({}, 0), ({"effort": "quick"}, 0), ({"effort": "best"}, "all"), ({"effort": "best", "layers": 1}, 1)],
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
    [
        ("auto", {"dev_use": "none"}),
        ("auto", {"dev_use": "none", "layers": 1}),
        ("cupul", {"curricula": 1}),
        ("cupul", {"ensemble": True}),
    ],
)
def test_the_tagger_marks_as_many_words_as_the_coverage_asks_for(trained, places, name, settings):
    task, outcome, _ = trained(name, corpus=places, steps=25, voters=3, **{"layers": 0} | settings)
    low, high = outcome.coverage.range
    assert 0.25 < low <= high < 0.75  # It is 0.4.
    assert f"{high:.0%} of the entities" in outcome.notices[-1]
    found = task.head.decode([member.predicted for member in outcome.members], places.sentences, outcome.outside_bias)
    assert len(found) == pytest.approx(len(places.entities) / outcome.coverage.share, rel=0.15)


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
    outcome = trained(name, corpus=places, steps=2, layers=0, voters=2, **own, **settings)[1]
    assert outcome.outside_bias == settings.get("outside_bias", 0)


def test_without_clean_sentences_a_threshold_of_nine_tenths_keeps_the_surest_spans(trained, toy):
    task, outcome, _ = trained("auto", dev_use="none", steps=20, **QUICK)
    predictions = [member.evaluated() for member in outcome.members]
    found = task.head.decode(predictions, toy.dev.sentences, outcome.outside_bias, outcome.calibration)
    sure = [replace(span, score=None) for span in found if span.score >= 0.9]
    assert 0 < len(sure) < len(found) and set(sure) <= set(toy.dev.entities)


def test_the_words_of_an_entity_that_fits_no_word_edges_are_not_learnt_as_outside(trained, runner, toy):
    free = next(i for i in range(99) if all(not s.start <= i < s.end for s in toy.dev.entities))
    trained("auto", dev=replace(toy.dev, misfits=(Misfit(free, free + 1, "LOC"),)), dev_use="tuned", steps=2, **QUICK)
    allowed = (runner.fits[-1].stages[0].objective.log_q[:] == 0).sum(1)
    assert allowed[free] == 9
    assert allowed.sum() == len(allowed) + 8


def test_the_forecast_grows_with_the_work(toy, tiny_encoder, monkeypatch):
    monkeypatch.setattr("weaktag.algorithms.forecast.seconds_for", lambda operations, _: operations)

    def work(device="cpu", **settings):
        algorithm = make_algorithm("auto", {"encoder": tiny_encoder, "precision": "float32", **settings})
        return algorithm.expected_seconds(algorithm.task(toy.train, None, 0, device))

    assert work(layers=0) < work(layers=0, voters=6)
    assert work(layers=0) < work(layers=1) < work(layers="all")
    assert work("cuda") is None


def test_sentences_that_a_language_model_has_read_teach_a_type_that_the_other_labels_lack(trained, runner, toy):
    whole, read = toy.dev, np.arange(20)
    end, few = whole.sentences.bounds[len(read)], {"voters": 1, "steps": 1, "learning_rate": 1e-2, "dev_use": "none"}
    entities = [span for span in whole.entities if span.label == "LOC" or span.start < end]
    outside = [Span(word, word + 1, "O") for word in range(end) if not whole.known[word]]
    _, outcome, scores = trained("auto", corpus=whole.with_entities(entities, complete=False, outside=outside), **few)
    assert [member.key for member in outcome.members] == [runner.fits[-1].key]
    assert runner.fits[-1].subset.tolist() == read.tolist()
    without = trained("auto", corpus=whole.with_entities(entities, complete=False), **few)[2]
    assert scores["types"]["FOOD"]["f1"] > without["types"]["FOOD"]["f1"] + 0.2


def test_voters_stop_sooner_on_text_that_a_language_model_has_read_in_full(toy, tiny_encoder):
    def steps(outside_words, **settings):
        outside = [Span(word, word + 1, "O") for word in np.flatnonzero(~toy.dev.known)[:outside_words].tolist()]
        auto = make_algorithm("auto", {"encoder": tiny_encoder, **settings})
        return auto.length(auto.task(replace(toy.dev, complete=False, outside=tuple(outside)), None, 0, "cpu"))

    assert [steps(None), steps(50), steps(None, steps=200)] == [60, 120, 200]
