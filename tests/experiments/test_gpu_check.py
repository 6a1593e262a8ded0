import importlib
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from weaktag.algorithms import conformance
from weaktag.algorithms.catalogue import NAMES


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    return importlib.import_module("gpu_check")


@pytest.mark.parametrize(
    "device",
    ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"))],
)
def test_every_algorithm_agrees_with_the_cpu_captured_and_uncaptured(script, device, capsys):
    assert script.check(device) == []
    printed = capsys.readouterr().out
    assert all(f"| {row} " in printed for row in [*NAMES, "plain loop", "weaktag, captured"])


def test_a_device_that_trains_differently_is_a_fault(script, monkeypatch):
    execute = conformance.execute

    def never_updating_uncaptured(fit, *others):
        return execute(fit if fit.cuda_graphs else replace(fit, learning_rate=0.0), *others)

    monkeypatch.setattr(conformance, "execute", never_updating_uncaptured)
    (fault,) = script.check("cpu", [("simple", {"layers": "all"})])
    assert fault.startswith("simple layers=all, uncaptured")
