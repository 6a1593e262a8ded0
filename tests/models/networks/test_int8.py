import numpy as np
import pytest

from weaktag.errors import WeaktagError
from weaktag.models import hardware
from weaktag.models.tagger import Tagger

pytestmark = pytest.mark.skipif(not hardware.has_int8("cpu"), reason="needs an x86-64 CPU")


def features(tagger, text, precision):
    tagger.networks[0].precision = precision
    return tagger.networks[0].feed(text, cache=False).features.astype(float)


def test_int8_features_are_near_float32s_whatever_else_is_in_the_batch(tagger_of, tiny_roberta, toy):
    tagger, text = tagger_of(layers=0, encoder=tiny_roberta, steps=1), toy.dev.sentences
    exact, rough = features(tagger, text, "float32"), features(tagger, text, "int8")
    error = np.abs(rough - exact).mean()
    assert 0.001 < error / exact.std(0).mean() < 0.08
    alone = features(tagger, text.select(np.array([0])), "int8")
    assert np.abs(alone - rough[: len(alone)]).mean() < error / 3


def test_a_tagger_keeps_int8_only_where_the_hardware_has_it(tagger_of, toy, tmp_path, monkeypatch):
    tagger = tagger_of(layers=0, precision="int8")
    tagger.chosen_precision = "int8"
    tagger.save(tmp_path)
    loaded = Tagger.load(tmp_path, "cpu")
    assert loaded.networks[0].precision == "int8"
    assert [span.label for span in loaded.entities(toy.dev.sentences)] == [span.label for span in toy.dev.entities]
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    assert Tagger.load(tmp_path, "cpu").networks[0].precision != "int8"


@pytest.mark.parametrize(
    ("usual", "asked", "packable", "words", "expected"),
    [
        ("float32", None, True, 100_000, "int8"),
        ("float32", None, True, 1000, "float32"),
        ("float32", None, False, 100_000, "float32"),
        ("float32", "float32", True, 100_000, "float32"),
        ("bfloat16", None, True, 100_000, "bfloat16"),
    ],
)
def test_int8_is_the_default_for_much_text_without_bfloat16(usual, asked, packable, words, expected, monkeypatch):
    monkeypatch.setattr(hardware, "default_precision", lambda device: usual)
    assert hardware.training_precision(asked, "cpu", packable, words) == expected


def test_int8_is_refused_for_an_encoder_that_cannot_be_packed(fit_of, tiny_distilbert):
    with pytest.raises(WeaktagError, match="precision=int8 needs"):
        fit_of(encoder=tiny_distilbert, layers=0, precision="int8")
