import errno
import json
import sys
from contextlib import contextmanager

import pytest
import yaml

from weaktag.outputs import write_text
from weaktag.platform.tracking.tracker import open_experiment

PLUGINS = """
import os
import signal
import time
from dataclasses import dataclass, replace
from pathlib import Path

from weaktag.plugin import Algorithm, Outcome, Stage, WeightedPaths, known_tags, only, unknown_as_outside

HERE = Path(__file__).parent


@dataclass(frozen=True, kw_only=True)
class Scripted(Algorithm):
    act: str = "learn"

    def train(self, task, runner):
        if self.act == "raise" and not (HERE / "fixed").exists():
            raise ZeroDivisionError("a bug")
        paths = only(unknown_as_outside(known_tags(task)))
        stages = [Stage(f"stage {number}", WeightedPaths(paths), self.steps) for number in (1, 2, 3)]
        changes = {"index": sum(map(ord, self.act))}
        if self.act == "idle":  # It learns nothing, and goes on until it is stopped.
            stages[-1] = Stage("stage 3", WeightedPaths(paths), 1_000_000)
            changes["learning_rate"] = 1e-9
        members = runner.run([self.fit(task, "final", *stages, **changes)])
        if self.act == "signal" and (HERE / "signal").exists():
            os.kill(os.getpid(), getattr(signal, (HERE / "signal").read_text()))
            time.sleep(60)
        return Outcome(members=members)


@dataclass(frozen=True, kw_only=True)
class Peeking(Scripted):
    uses_dev = True

    def train(self, task, runner):
        return replace(super().train(task, runner), trained_on_dev=True, details={"saw": task.dev.digest})


@dataclass(frozen=True, kw_only=True)
class Undeclared(Peeking):
    uses_dev = False
"""


@pytest.fixture
def write_spec(tmp_path, toy, tiny_encoder, monkeypatch):
    """Writes a sweep of the toy corpus, with `PLUGINS` beside it as the module `scripted`."""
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


@pytest.fixture(autouse=True)
def own_store(monkeypatch, tmp_path):
    monkeypatch.setenv("WEAKTAG_STORE", str(tmp_path / "store"))


@pytest.fixture
def unlogged(monkeypatch):
    """Logging a winner's model to MLflow takes longer than these sweeps."""
    monkeypatch.setattr("weaktag.commands.sweep.log_folder", lambda *paths: None)


@pytest.fixture
def logged(monkeypatch, tmp_path):
    """Gives MLflow's run of the test's sweep, and then the runs of its trials."""
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", tmp_path.name)

    def runs():
        with open_experiment() as experiment:
            found = experiment.client.search_runs([experiment.id])
        return sorted(found, key=lambda run: int(run.data.tags.get("trial", 0)))

    return runs


@pytest.fixture
def full_disk(monkeypatch):
    """Within `with full_disk(name)`, a sweep's file of that name cannot be written."""

    @contextmanager
    def fill(name):
        def write(path, text):
            if path.name == name:
                raise OSError(errno.ENOSPC, "No space left on device")
            write_text(path, text)

        with monkeypatch.context() as patch:
            patch.setattr("weaktag.platform.sweeps.folder.write_text", write)
            yield

    return fill


@pytest.fixture
def trials():
    return lambda folder: [json.loads(line) for line in (folder / "trials.jsonl").read_text().splitlines()]
