import importlib
from pathlib import Path

import pytest

from weaktag.datasets.options import sources_of
from weaktag.platform.runs.train import Recipe
from weaktag.review.session import open_session


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    return importlib.import_module("review")


def test_a_simulated_users_sentences_improve_the_tagger(script, toy, tiny_encoder, tmp_path):
    sources = sources_of(toy.folder / "dev.conll", keep_share=0.3)
    settings = {"encoder": tiny_encoder, "voters": 1, "steps": 30, "batch_size": 8, "learning_rate": 0.003}
    with open_session(sources, Recipe(None, settings | {"layers": 0, "dev_use": "tuned"}), tmp_path / "r") as session:
        before, after = script.simulate(session, session.data.hidden, toy.dev, "chosen", answers=14, every=14)
        [alone] = script.simulate(session, session.data.hidden, toy.dev, "alone", answers=0, every=1)
    assert (before.words, after.answers) == (0, 14)
    assert after.words == sum(len(answer["words"]) for answer in session.history())
    assert after.f1 > before.f1 + 10
    assert alone.f1 > 0
    script.report([before, after], "toy", tmp_path / "curves.png")
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
