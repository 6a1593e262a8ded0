import random
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest
import torch

from weaktag.algorithms.catalogue import NAMES, make_algorithm
from weaktag.errors import WeaktagError
from weaktag.plugin import (
    Algorithm,
    Outcome,
    SoftTargets,
    Stage,
    WeightedPaths,
    check_algorithm,
    known_tags,
    known_types,
    only,
)

FEW_FITS = {"auto": {"voters": 1}, "cupul": {"voters": 2}, "kfold-hard": {"rounds": 2}, "kfold-soft": {"rounds": 2}}
FEW_FITS |= {"roster": {"voters": 1, "period": 2, "student_steps": 1}, "bond": {"period": 2}}


@pytest.mark.parametrize("name", NAMES)
def test_every_built_in_algorithm_conforms(name):
    check_algorithm(make_algorithm(name, FEW_FITS.get(name, {})))


@dataclass(frozen=True, kw_only=True)
class OneTagForEachType(Algorithm):
    def train(self, task, runner):
        targets = torch.eye(1 + len(task.architecture.types))[known_types(task)]
        return Outcome(members=runner.run([self.fit(task, "final", Stage("training", SoftTargets(targets), 1))]))


@dataclass(frozen=True, kw_only=True)
class SoftmaxOnly(OneTagForEachType):
    decoder: Literal["softmax"] = "softmax"


def test_an_algorithm_that_would_crash_under_the_crf_fails_unless_it_refuses_the_crf():
    with pytest.raises(WeaktagError, match=r'fails with decoder=crf: RuntimeError.*Literal\["softmax"\]'):
        check_algorithm(OneTagForEachType())
    check_algorithm(SoftmaxOnly())
    with pytest.raises(WeaktagError, match="softmax"):
        make_algorithm(f"{__name__}:SoftmaxOnly", {"decoder": "crf"})


@dataclass(frozen=True)
class RenewsBadly:
    def renewed(self, probabilities):
        return CountsPadding()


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
        objective["renewed padding"] = RenewsBadly()
        changes = {
            "chooses": {"best_on": task.dev},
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
        ("renewed padding", "only the words in scores.real"),
        ("chooses", "must set uses_dev"),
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


def test_the_example_of_several_fits_in_the_docs_conforms(tmp_path, monkeypatch):
    section = (Path(__file__).parents[2] / "docs/plugins.md").read_text(encoding="utf-8").split("### Several fits")[1]
    (tmp_path / "student.py").write_text(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    check_algorithm(make_algorithm("student:Student"))


def test_the_example_in_the_docs_conforms_and_beats_simple_on_recall(tmp_path, monkeypatch, trained):
    page = (Path(__file__).parents[2] / "docs/plugins.md").read_text(encoding="utf-8")
    (tmp_path / "discounted.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    check_algorithm(make_algorithm("discounted:Discounted"))
    assert trained("discounted:Discounted")[2]["strict"]["recall"] > trained("simple")[2]["strict"]["recall"]
