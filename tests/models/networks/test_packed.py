from dataclasses import replace

import numpy as np
import pytest
import torch

from weaktag.datasets.corpus import Sentences
from weaktag.errors import WeaktagError
from weaktag.models import hardware
from weaktag.models.hardware import to_device
from weaktag.models.objectives import tensors_of
from weaktag.models.tagger import Tagger

TEXT = [
    "Ferry to Oslofjord , then Bergen .",
    "No",
    "They sell unpasteurised cheese and apple pie at the market in San Diego all week .",
    "It rained .",
]


def words_of(network, feed, chosen):
    return network.emissions(to_device(feed.batch(np.array(chosen), fixed=False), "cpu"))


def gradients(network, value):
    trained = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    return dict(zip(trained, torch.autograd.grad(value, list(trained.values())), strict=True))


@pytest.mark.parametrize("encoder", ["tiny_roberta", "tiny_encoder"])
def test_packed_rows_give_the_outputs_and_gradients_of_the_padded_hugging_face_forward(
    encoder, request, fit_of, network_of
):
    network, _ = network_of(fit_of(encoder=request.getfixturevalue(encoder), layers="all", train_embeddings=True))
    sentences = [sentence.split() for sentence in TEXT]
    feed = network.feed(Sentences.of(sentences), cache=False)
    assert len(feed.batch(np.arange(4), fixed=False)["ids"]) == 1
    packed = words_of(network, feed, range(4))

    inputs = network.pretrained.tokenizer(sentences, is_split_into_words=True, padding=True, return_tensors="pt")
    states = network.encoder(**inputs).last_hidden_state
    firsts = [(i, inputs.word_ids(i).index(word)) for i, words in enumerate(sentences) for word in range(len(words))]
    padded = network.output(torch.stack([states[place] for place in firsts]))

    torch.testing.assert_close(packed, padded, atol=1e-4, rtol=1e-4)
    ours, theirs = (gradients(network, output.sin().mean()) for output in (packed, padded))
    assert ours["encoder.embeddings.word_embeddings.weight"].any()
    for name in ours:
        assert (ours[name] - theirs[name]).norm() <= 1e-4 * theirs[name].norm() + 1e-7, name


@pytest.mark.parametrize("layers", ["all", 0])
def test_no_sentence_attends_to_another(layers, fit_of, network_of):
    network, _ = network_of(fit_of(layers=layers))
    outputs = []
    for neighbour in ("We ate soup", "Rome is old", "A much longer sentence stands beside it this time"):
        feed = network.feed(Sentences.of([neighbour.split(), TEXT[0].split(), neighbour.split()]), cache=False)
        outputs.append(network.predict(feed, np.arange(3)).emissions[len(neighbour.split()) :][:7])
    assert np.array_equal(outputs[0], outputs[1])
    np.testing.assert_allclose(outputs[0], outputs[2], atol=2e-3)  # Another shape rounds otherwise.


@pytest.mark.parametrize("decoder", ["softmax", "crf"])
@pytest.mark.parametrize("layers", ["all", 1, 0])
def test_batches_of_fixed_shape_give_the_loss_and_gradients_of_tight_ones(layers, decoder, fit_of, network_of):
    fit = fit_of(layers=layers, decoder=decoder)
    network, feed = network_of(fit, cache=True)
    objective, results = fit.stages[0].objective, []
    for fixed in (False, True):
        batch = to_device(feed.batch(np.arange(3, 12), fixed), "cpu")
        assert batch["real"].all() != fixed
        rows = {name: table[batch["word"]] for name, table in tensors_of(objective).items()}
        loss = replace(objective, **rows).loss(network(batch, torch.zeros(())))
        results.append((loss, gradients(network, loss)))
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-3)


def test_top_layers_over_cached_activations_equal_the_whole_forward(fit_of, network_of):
    fit = fit_of(layers=1)
    network, cached = network_of(fit, cache=True)
    whole = network.feed(fit.text, cache=False)
    assert "activations" in cached.batch(np.arange(2), False)
    assert "activations" not in whole.batch(np.arange(2), False)
    outputs = [words_of(network, feed, range(10)) for feed in (cached, whole)]
    torch.testing.assert_close(*outputs, atol=3e-3, rtol=0)  # The cache is float16.
    ours, theirs = (gradients(network, output.sin().mean()) for output in outputs)
    assert all(name.startswith(("output.", "encoder.encoder.layer.1.")) for name in ours)
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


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
    tagger.description = replace(tagger.description, precision="int8")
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
