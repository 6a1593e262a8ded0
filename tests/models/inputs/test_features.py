import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from weaktag.errors import WeaktagError
from weaktag.models.inputs.features import cache_folder, cached_rows, computed_rows, is_cached
from weaktag.models.networks.network import silent

BOUNDS = np.arange(0, 30_001, 1000)


def compute(windows):
    return np.repeat(windows, 2000).reshape(-1, 2).astype(np.float16)


def test_an_interrupted_computation_goes_on_where_it_stopped_and_is_never_repeated():
    asked = []

    def once_failing(windows):
        asked.append(windows[0])
        if len(asked) == 3:
            raise KeyboardInterrupt
        return compute(windows)

    with pytest.raises(KeyboardInterrupt):
        cached_rows("interrupted", 2, lambda: BOUNDS, once_failing, silent)
    cached_rows("interrupted", 2, lambda: BOUNDS, once_failing, silent)
    rows = cached_rows("interrupted", 2, None, None, silent)
    assert asked == [0, 9, 17, 17, 25]
    assert np.array_equal(rows[np.arange(30_000)], computed_rows(BOUNDS, 2, compute))


def test_a_full_disk_is_refused_before_any_work(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=1000))
    with pytest.raises(WeaktagError, match="WEAKTAG_HOME"):
        cached_rows("too large", 2, lambda: BOUNDS, None, silent)


@pytest.mark.parametrize(("left", "again"), [(0, [0, 9, 17, 25]), (80_000, [17, 25]), (None, [0, 9, 17, 25])])
def test_what_a_cache_has_lost_is_computed_again(left, again):
    asked, said = [], []
    cached_rows(["cut", left], 2, lambda: BOUNDS, compute, silent)
    path = cache_folder(["cut", left]) / "rows.f16"
    path.unlink() if left is None else os.truncate(path, left)

    def noting(windows):
        asked.append(windows[0])
        return compute(windows)

    rows = cached_rows(["cut", left], 2, lambda: BOUNDS, noting, lambda _, done, total: said.append(done))
    assert (asked, said) == (again, list(range(4 - len(again), 4)))
    assert np.array_equal(rows[np.arange(30_000)], computed_rows(BOUNDS, 2, compute))


@pytest.mark.parametrize("finished", [True, False])
def test_a_chunk_that_was_zeroed_in_part_is_computed_again_and_no_other(finished):
    identity, asked = ["zeroed", finished], []
    cached_rows(identity, 2, lambda: BOUNDS, compute, silent)
    with (cache_folder(identity) / "rows.f16").open("r+b") as file:
        file.seek(40_000)
        file.write(bytes(2))
    if not finished:
        (cache_folder(identity) / "whole.json").unlink()
    assert not is_cached(identity)
    rows = cached_rows(identity, 2, lambda: BOUNDS, lambda some: asked.append(some[0]) or compute(some), silent)
    assert (asked, is_cached(identity)) == ([9], True)
    assert np.array_equal(rows[np.arange(30_000)], computed_rows(BOUNDS, 2, compute))


@pytest.mark.parametrize("left", [0, 80_000, 80_001, None])
def test_a_cache_that_is_lost_while_in_use_gives_a_clear_error(left):
    rows = cached_rows(["in use", left], 2, lambda: BOUNDS, compute, silent)
    path = cache_folder(["in use", left]) / "rows.f16"
    path.unlink() if left is None else os.truncate(path, left)
    with pytest.raises(WeaktagError, match="Run the same command again"):
        rows[np.arange(30_000)]
