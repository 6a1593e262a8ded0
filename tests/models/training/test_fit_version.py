"""The store reuses a fit by its key, so the same fit must give the same numbers until FIT_VERSION is raised.

After raising it, or adding a case, renew the reference values with `python tests/models/training/test_fit_version.py`.
"""

import json
import os
import string
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.conformance import InMemoryRunner
from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import Span
from weaktag.models.training.fit import FIT_VERSION

REFERENCE = Path(__file__).with_name("fit_numbers.json")
RENEW = "python tests/models/training/test_fit_version.py"
TOLERANCES = {"losses": 2e-4, "scores": 5e-4, "weights": 1e-5}
"""Relative to each kind's largest value. They allow for another CPU's order of float32 sums."""

# Every setting that has a derived default is given, since a new default is a new fit and needs no new version.
SHARED = {"steps": 4, "batch_size": 4, "learning_rate": 0.01, "precision": "float32"}
NETWORKS = {
    "frozen": {"layers": 0, "train_embeddings": False, "attention_dropout": False},
    "top": {"layers": 1, "train_embeddings": False, "attention_dropout": False},
    "tuned": {"layers": "all", "train_embeddings": True, "attention_dropout": True},
    "bilstm": {"encoder": "bilstm"},
}
CUPUL = {"voters": 2, "curricula": 2, "tau": 0.5, "gamma": 4, "priors": "A:0.1,B:0.05", "drop_outside": 0.1}
CUPUL |= {"exponent": 0.7, "ramp": 2, "threshold": 0.6, "cut": "type", "clamp": "none", "risk": "conf-mpu"}
OBJECTIVES = {
    "mcrf": ("mcrf", "frozen", {}),
    "partial": ("partial-perceptron", "frozen", {}),
    "transductive": ("transductive-perceptron", "frozen", {"labelled_cost": 1, "unlabelled_cost": 0.2}),
    "soft-q": ("kfold-soft", "frozen", {"folds": 2, "rounds": 1}),
    "class-risk": ("cupul", "frozen", CUPUL | {"risk": "plain", "exponent": 0}),
    "conf-mpu": ("cupul", "frozen", CUPUL),
    "conf-mpu-word": ("cupul", "top", CUPUL | {"clamp": "word", "exponent": 1, "ramp": 0}),
    "conf-mpu-batch": ("cupul", "top", CUPUL | {"clamp": "batch", "threshold": 1}),
    "soft-labels": ("cupul", "frozen", CUPUL | {"risk": "soft-labels"}),
    "own-types": ("cupul", "tuned", CUPUL | {"self_training": True, "self_training_steps": 3}),
}
CASES = {
    f"{name} {decoder}": (algorithm, SHARED | NETWORKS[network] | settings | {"decoder": decoder})
    for name, (algorithm, network, settings) in ({name: ("simple", name, {}) for name in NETWORKS} | OBJECTIVES).items()
    for decoder in ("softmax", "crf")
}


def write_encoder(folder):
    """A BERT with its language-model head, whose weights depend on no download and no library's initialisation."""
    from transformers import BertConfig, BertForMaskedLM, BertTokenizer

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    pieces += [mark + letter for mark in ("", "##") for letter in string.ascii_letters]
    BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)}, do_lower_case=False).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = BertForMaskedLM(BertConfig(vocab_size=len(pieces), max_position_embeddings=34, **sizes))
    random = np.random.RandomState(0)
    for name, parameter in sorted(model.named_parameters()):
        values = random.normal(name.endswith("LayerNorm.weight"), 0.2, parameter.shape)
        parameter.data.copy_(torch.from_numpy(values))
    model.save_pretrained(folder)
    return str(folder)


def corpus():
    """The last sentence needs several of the encoder's windows."""
    random, records = np.random.RandomState(0), []
    for length in [*range(4, 11), 30]:
        text = " ".join("".join(random.choice(list("abcDE"), 2)) for _ in range(length))
        spans = [Span(0, 2, "A"), Span(6, 11, "B")] if length % 2 else [Span(3, 11, "A", ("B",) * (length == 6))]
        records.append(Record(text, [(3 * i, 3 * i + 2) for i in range(length)], [length], spans))
    return Corpus.of(records, complete=False)


class Predicting(InMemoryRunner):
    def run(self, fits):
        everything = np.arange(len(fits[0].text))
        return super().run([replace(fit, predict=everything) if fit.role == "final" else fit for fit in fits])


def numbers(case, encoder):
    """The last fit's losses, four mixtures of its scores, and the length of its weights."""
    name, settings = CASES[case]
    algorithm, runner = make_algorithm(name, {"encoder": encoder} | settings), Predicting()
    (result,) = algorithm.train(algorithm.task(corpus(), None, 0, "cpu"), runner).members
    scores = result.predicted.emissions.astype(np.float64)
    scores = (scores * (scores > -1000)).ravel()
    # The gradient of attention's key bias is rounding error, which Adam scales up to whole steps.
    weights = [w for name, w in runner.weights[result.key].items() if w.dtype.kind == "f" and "key.bias" not in name]
    found = {
        "losses": [loss for _, loss in result.facts["curve"]],
        "scores": np.random.RandomState(0).normal(size=(4, len(scores))) @ scores,
        "weights": [sum(np.square(array, dtype=np.float64).sum() for array in weights) ** 0.5],
    }
    return {kind: [float(f"{value:.8g}") for value in values] for kind, values in found.items()}


def differences(found, expected):
    return [
        f"{kind} {found[kind]} instead of {expected[kind]}"
        for kind, tolerance in TOLERANCES.items()
        if found[kind] != pytest.approx(expected[kind], abs=tolerance * max(map(abs, expected[kind])))
    ]


def renew(path, found, version):
    reference = json.loads(path.read_text())
    if version <= reference["version"]:
        kept = {case: values for case, values in reference["cases"].items() if case in found}
        if changed := [case for case in kept if differences(found[case], kept[case])]:
            raise SystemExit(f"Not renewed: {', '.join(changed)} changed. First raise FIT_VERSION in fit.py.")
        found, version = found | kept, reference["version"]
    lines = ",\n".join(f"{json.dumps(case)}: {json.dumps(values)}" for case, values in found.items())
    path.write_text(f'{{"version": {version}, "cases": {{\n{lines}\n}}}}\n')


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("random-bert"))


def test_the_reference_values_are_those_of_this_version():
    reference = json.loads(REFERENCE.read_text())
    assert (reference["version"], list(reference["cases"])) == (FIT_VERSION, list(CASES)), f"Run: {RENEW}"


@pytest.mark.parametrize("case", CASES)
def test_a_fit_gives_the_numbers_of_its_version(case, encoder):
    changed = differences(numbers(case, encoder), json.loads(REFERENCE.read_text())["cases"][case])
    assert not changed, f"If this change is meant, raise FIT_VERSION and run: {RENEW}"


def test_changed_numbers_are_renewed_only_under_a_higher_version(tmp_path):
    path, old = tmp_path / "numbers.json", {kind: [1.0] for kind in TOLERANCES}
    new = old | {"scores": [1.01]}
    path.write_text(json.dumps({"version": 3, "cases": {"a": old}}))
    with pytest.raises(SystemExit, match="raise FIT_VERSION"):
        renew(path, {"a": new}, 3)
    renew(path, {"a": old | {"scores": [1.00001]}, "b": new}, 3)
    assert json.loads(path.read_text()) == {"version": 3, "cases": {"a": old, "b": new}}
    renew(path, {"a": new}, 4)
    assert json.loads(path.read_text()) == {"version": 4, "cases": {"a": new}}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WEAKTAG_HOME"] = scratch
        folder = write_encoder(Path(scratch) / "encoder")
        renew(REFERENCE, {case: numbers(case, folder) for case in CASES}, FIT_VERSION)
    print(f"{REFERENCE} holds the numbers of FIT_VERSION {FIT_VERSION}.")
