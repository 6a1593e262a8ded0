import json
import sys

import pytest
import yaml

PLUGINS = '''
import time
from dataclasses import dataclass, replace
from pathlib import Path

from weaktag.plugin import Algorithm
from weaktag.plugin import Outcome
from weaktag.plugin import Stage
from weaktag.plugin import WeightedPaths
from weaktag.plugin import known_tags
from weaktag.plugin import only
from weaktag.plugin import unknown_as_outside

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Held(WeightedPaths):
    """Stays in its stage until it is cancelled."""

    def loss(self, scores):
        while True:
            time.sleep(0.1)


@dataclass(frozen=True, kw_only=True)
class Scripted(Algorithm):
    act: str = "learn"

    def train(self, task, runner):
        if self.act == "raise" and not (HERE / "mended").exists():
            raise ZeroDivisionError("a bug")
        paths = only(unknown_as_outside(known_tags(task)))
        stages = [Stage(f"stage {number}", WeightedPaths(paths), self.steps) for number in (1, 2, 3)]
        changes = {"index": sum(map(ord, self.act))}
        if self.act == "idle":
            stages[-1] = Stage("stage 3", Held(paths), 1)
            changes["learning_rate"] = 1e-9
        members = runner.run([self.fit(task, "final", *stages, **changes)])
        if self.act == "wait":
            (HERE / "waiting").touch()
            while not (HERE / "go").exists():
                time.sleep(0.1)
        return Outcome(members=members)


@dataclass(frozen=True, kw_only=True)
class Peeking(Scripted):
    uses_dev = True

    def train(self, task, runner):
        return replace(super().train(task, runner), trained_on_dev=True, details={"saw": task.dev.digest})
'''


@pytest.fixture
def write_spec(tmp_path, toy, tiny_encoder, monkeypatch):
    """Writes a sweep of the toy corpus, with the plugins `scripted:Scripted` and `scripted:Peeking` beside it."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "scripted.py").write_text(PLUGINS)

    def write(data=(), settings=(), **keys):
        files = {"input": str(toy.folder / "train.conll"), "dev": str(toy.folder / "dev.conll"), **dict(data)}
        spec = {
            "data": files,
            "set": {"encoder": tiny_encoder, "steps": 30, **dict(settings)},
            "cpus_per_fit": 1,
            **keys,
        }
        (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
        return tmp_path / "spec.yaml"

    yield write
    sys.modules.pop("scripted", None)


@pytest.fixture
def trials():
    return lambda folder: [json.loads(line) for line in (folder / "trials.jsonl").read_text().splitlines()]
