import numpy as np
import pytest

from weaktag.models.training.fit import FitResult
from weaktag.platform.store import Store


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("WEAKTAG_HOME", str(tmp_path / "home"))
    store = Store()
    for key, role in (("a1", "voter"), ("b2", "voter"), ("c3", "final")):
        store.publish(FitResult(key, {"role": role, "weights": None}, {"x": np.zeros(3)}), None)
    return store


def test_the_store_is_listed_by_role_or_by_key(command, store):
    rows = [line.split()[:2] for line in command("store", "list").out.splitlines()]
    assert ["voter", "2"] in rows
    assert ["final", "1"] in rows
    assert "c3" in command("store", "list", "--keys").out


def test_prune_removes_only_what_it_is_told_to(command, refusal, store):
    assert "Say what to prune" in refusal("store", "prune")
    assert "Did you mean voter" in refusal("store", "prune", "--role", "voters")
    assert "Would remove 3 entries" in command("store", "prune", "--all", "--dry-run").out
    assert "Removed 0 entries" in command("store", "prune", "--older-than", 1).out
    assert "Removed 2 entries" in command("store", "prune", "--role", "voter").out
    assert [entry.key for entry in store.entries()] == ["c3"]
