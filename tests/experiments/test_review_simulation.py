import importlib
import json
from dataclasses import asdict
from pathlib import Path

import pytest

from weaktag.options import DataOptions, TrainingOptions
from weaktag.sources.preparation import prepare


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    return importlib.import_module("review")


def test_a_simulated_users_sentences_improve_the_tagger(script, toy, tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("weaktag.review.text.POOL_WORDS", 300)
    data = prepare(DataOptions.of(toy.folder / "dev.conll", keep_share=0.3))
    settings = {"encoder": tiny_encoder, "voters": 1, "steps": 30, "batch_size": 8, "learning_rate": 0.003}
    recipe = TrainingOptions.of(settings=settings | {"layers": 0, "dev_use": "tuned"})
    points = list(script.simulate(data, recipe, toy.dev, ["alone", "random"], [14]))
    before, after, alone, _, random = points
    assert (before.words, after.answers) == (0, 14)
    assert after.words <= random.words < after.words + data.train.sentences.lengths.max()
    assert after.f1 > before.f1 + 10
    assert alone.f1 > 0
    about = {"corpus": "wikigold", "split": "valid", "seed": 0}
    (tmp_path / "points.jsonl").write_text("".join(json.dumps(about | asdict(it)) + "\n" for it in points))
    script.report(tmp_path / "points.jsonl", tmp_path / "curves.png")
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
