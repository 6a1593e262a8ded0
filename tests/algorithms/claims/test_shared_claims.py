"""What holds for every algorithm: its defaults for each kind of network, and that padding changes no loss."""

import numpy as np
import pytest

from weaktag.algorithms.catalogue import NAMES, make_algorithm

TAGGING = [name for name in NAMES if name != "negative-sampling"]
NETWORKS = [{"layers": 0}, {"layers": 2}, {"layers": "all"}, {"encoder": "bilstm"}]


@pytest.mark.parametrize(("decoder", "tags"), [("softmax", 3), ("crf", 9)])
@pytest.mark.parametrize(
    ("name", "settings"), [*((name, {}) for name in TAGGING), ("cupul", {"risk": "soft-labels", "voters": 2})]
)
def test_the_padding_that_a_gpu_adds_changes_no_loss(ask, name, settings, decoder, tags):
    asked = ask(name, "A . B | . B", decoder=decoder, **settings)
    emissions = np.random.default_rng(1).normal(size=(5, tags)) - 3 * (np.arange(tags) > 0)
    for fit in (0, -1):
        plain, padded = (asked.loss(emissions, fit, capacity=capacity).item() for capacity in (None, 16))
        assert padded == pytest.approx(plain, rel=1e-4) and plain != 0


@pytest.mark.parametrize("name", NAMES)
def test_first_fits_are_those_that_train_asks_for_first(ask, name):
    asked = ask(name, "A . B | . B", dev="A . B")
    first = make_algorithm(name).first_fits(asked.task)
    assert first and [fit.key for fit in first] == [fit.key for fit in asked.fits[: len(first)]]


def test_the_learning_rate_follows_the_network(ask):
    assert [ask("simple", "A", **network).fits[0].learning_rate for network in NETWORKS] == [1e-3, 1e-4, 2e-5, 4e-3]


@pytest.mark.parametrize(
    ("name", "floors"), [("simple", [300, 200, 150, 600]), ("cupul", [120, 150, 150, 400]), ("auto", [120] * 3 + [600])]
)
def test_a_small_corpus_gets_more_steps_than_its_epochs(ask, name, floors):
    assert [ask(name, "A", **network).fits[0].steps for network in NETWORKS] == floors


def test_a_larger_corpus_gets_its_epochs_up_to_a_ceiling(ask):
    steps = [ask("auto", "|".join("A" * size), batch_size=1, voters=1).fits[0].steps for size in (100, 400)]
    assert steps == [300, 600]
