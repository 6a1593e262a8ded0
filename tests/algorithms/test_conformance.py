import random
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

from weaktag.algorithms.catalogue import NAMES, make_algorithm
from weaktag.errors import WeaktagError
from weaktag.plugin import Algorithm, Outcome, Stage, WeightedPaths, check_algorithm, known_tags, only

FEW_FITS = {"auto": {"voters": 1}, "cupul": {"voters": 2}, "kfold-hard": {"rounds": 2}, "kfold-soft": {"rounds": 2}}


@pytest.mark.parametrize("name", NAMES)
def test_every_built_in_algorithm_conforms(name):
    check_algorithm(make_algorithm(name, FEW_FITS.get(name, {})))


@pytest.mark.parametrize(("name", "decoder"), [("cupul", "crf"), ("transductive-perceptron", "softmax")])
def test_algorithms_conform_with_the_other_decoder(name, decoder):
    check_algorithm(make_algorithm(name, {"decoder": decoder} | FEW_FITS.get(name, {})))


@dataclass(frozen=True)
class CountsPadding:
    def loss(self, scores):
        return -scores.log_probabilities()[:, 0].sum()


@dataclass(frozen=True, kw_only=True)
class Faulty(Algorithm):
    fault: str

    def train(self, task, runner):
        log_q = only(known_tags(task))
        objective = {"padding": CountsPadding(), "rows": WeightedPaths(torch.cat([log_q, log_q]))}
        changes = {
            "unseeded": {"seed": random.getrandbits(32)},
            "fixed seed": {"seed": 1},
            "no weights": {"keep_weights": False},
            "peeks": {"index": len(task.dev.entities) if task.dev else 0},
        }
        stage = Stage("training", objective.get(self.fault, WeightedPaths(log_q)), 1)
        return Outcome(members=runner.run([self.fit(task, "final", stage, **changes.get(self.fault, {}))]))


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ("padding", "only the words in scores.real"),
        ("rows", "one row for each word"),
        ("unseeded", "the same fits"),
        ("fixed seed", "another seed"),
        ("no weights", "keep their weights"),
        ("peeks", "dev labels must change nothing"),
    ],
)
def test_a_faulty_algorithm_is_told_the_rule(fault, rule):
    with pytest.raises(WeaktagError, match=rule):
        check_algorithm(Faulty(fault=fault))


def test_the_example_in_the_docs_conforms_and_beats_simple_on_recall(tmp_path, monkeypatch, trained):
    page = (Path(__file__).parents[2] / "docs/plugins.md").read_text(encoding="utf-8")
    (tmp_path / "discounted.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    check_algorithm(make_algorithm("discounted:Discounted"))
    assert trained("discounted:Discounted")[2]["strict"]["recall"] > trained("simple")[2]["strict"]["recall"]
