"""More encoders, and short ways to a fit, a network and a tagger on the toy corpus."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch

from weaktag.algorithms.baselines import Simple
from weaktag.algorithms.risks import OwnTypes
from weaktag.models.networks import build
from weaktag.models.networks.pretrained import shared
from weaktag.models.tagger import Tagger
from weaktag.models.training.fit import Stage
from weaktag.models.training.loop import execute


@pytest.fixture(scope="session")
def tiny_roberta(tmp_path_factory):
    """Two layers of DistilRoBERTa, with its language-model head."""
    from transformers import AutoModelForMaskedLM, AutoTokenizer

    name, folder = "distilbert/distilroberta-base", tmp_path_factory.mktemp("roberta")
    AutoModelForMaskedLM.from_pretrained(name, num_hidden_layers=2).save_pretrained(folder)
    AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def tiny_distilbert(tmp_path_factory, tiny_encoder):
    """Cannot be packed, and reads only 64 pieces at a time."""
    from transformers import AutoTokenizer, DistilBertConfig, DistilBertModel

    folder = tmp_path_factory.mktemp("distilbert")
    torch.manual_seed(0)
    config = DistilBertConfig(dim=32, hidden_dim=64, n_layers=2, n_heads=2, max_position_embeddings=66)
    DistilBertModel(config).save_pretrained(folder)
    AutoTokenizer.from_pretrained(tiny_encoder).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def released_tagger():
    """`model` is a tiny tagger as the first release saved it. `tagged.jsonl` has what it and its exports then gave."""
    return Path(__file__).parents[1] / "released" / "9bd89fe" / "tagger"


class Asked(Exception):
    pass


class FirstFit:
    def run(self, fits):
        raise Asked(fits[0])


@pytest.fixture(scope="session")
def fit_of(toy, tiny_encoder):
    """The fit that Simple asks for on the complete toy corpus."""

    def make(corpus=toy.dev, seed=0, **settings):
        algorithm = Simple(**{"encoder": tiny_encoder, "steps": 4, "batch_size": 8, "precision": "float32"} | settings)
        with pytest.raises(Asked) as asked:
            algorithm.train(algorithm.task(corpus, None, seed, "cpu"), FirstFit())
        return asked.value.args[0]

    return make


@pytest.fixture(scope="session")
def self_training_of():
    """A stage of self-training on a fit's text."""

    def make(fit, steps, augment=True):
        return Stage("self-training", OwnTypes(torch.full((fit.text.word_count,), 0.5)), steps, augment)

    return make


@pytest.fixture(scope="session")
def network_of():
    """A fit's untrained network and its feed."""

    def make(fit, cache=False):
        architecture = fit.architecture
        network = build(architecture, shared(architecture.encoder, architecture.revision, "cpu"), "float32", {})
        feed = network.feed(fit.text, cache)
        torch.manual_seed(0)
        network.restart(feed)
        return network.eval(), feed

    return make


@pytest.fixture(scope="session")
def tagger_of(fit_of):
    """A tagger that has learnt the toy corpus well enough to find entities. Each is trained once."""
    known = {}

    def make(members=1, outside_bias=0.0, calibration=None, **settings):
        rate = 1e-2 if settings.get("encoder") == "bilstm" else 3e-3 if settings.get("layers") else 2e-3
        fit = fit_of(**{"steps": 40, "learning_rate": rate} | settings)
        fits = [replace(fit, seed=seed) for seed in range(members)]
        for member in fits:
            if member.key not in known:
                known[member.key] = execute(member, None, lambda event: None)[1]
        return Tagger.of(
            fit.architecture, [known[member.key] for member in fits], outside_bias, calibration=calibration
        )

    return make
