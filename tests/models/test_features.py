import os
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from weaktag.algorithms.algorithm import within_feature_limit
from weaktag.algorithms.baselines import Simple
from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import Span
from weaktag.errors import WeaktagError
from weaktag.models.features import LIMIT, cache_folder, cached_rows, computed_rows, is_cached, sample_within_limit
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


MB = 10**6


@pytest.fixture(scope="module")
def corpus():
    """100 records of four sentences of two words. The second of each has a label, which is RARE only once."""
    records = []
    for number in range(100):
        text = " ".join(f"{number:02}{index}" for index in range(8))
        words = [(4 * index, 4 * index + 3) for index in range(8)]
        records.append(Record(text, words, [2, 4, 6, 8], [Span(8, 15, "RARE" if number == 99 else "X")]))
    return Corpus.of(records, complete=False)


def mentions(corpus, entities):
    return [(corpus.sentences.words[span.start : span.end].to_pylist(), span.label) for span in entities]


def test_a_sample_fills_the_limit_and_keeps_every_labelled_sentence(corpus, monkeypatch):
    monkeypatch.setenv(LIMIT, "0.8")
    assert sample_within_limit(corpus, MB) is None
    monkeypatch.setenv(LIMIT, "0.301")
    sample = sample_within_limit(corpus, MB)
    assert sample.corpus.sentences.word_count == sample.as_json()["words"] == 300
    assert sample.corpus.sentences.digest == corpus.sentences.select(sample.sentences).digest
    assert mentions(sample.corpus, sample.corpus.entities) == mentions(corpus, corpus.entities)


def test_where_the_labelled_sentences_are_too_many_a_rare_type_stays(corpus, monkeypatch):
    monkeypatch.setenv(LIMIT, "0.044")
    sample = sample_within_limit(corpus, MB)
    assert (sample.corpus.types, len(sample.corpus.entities)) == (("RARE", "X"), 22)
    assert "22 of the 100 labelled sentences" in sample.notice
    assert mentions(corpus, sample.in_whole(sample.corpus.entities)) == mentions(corpus, corpus.entities)


def test_a_small_disk_is_refused_with_a_limit_that_works_and_leaves_no_trace(
    toy, tiny_encoder, runner, tmp_path, monkeypatch
):
    monkeypatch.setenv("WEAKTAG_HOME", str(tmp_path / "home"))

    algorithm = Simple(encoder=tiny_encoder, layers=0, steps=1)

    def words_trained_on():
        task = within_feature_limit(algorithm, algorithm.task(toy.train, None, 0, "cpu"))
        algorithm.train(task, runner)
        return task.corpus.sentences.word_count

    with monkeypatch.context() as small_disk:
        small_disk.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=MB))
        with pytest.raises(WeaktagError, match="WEAKTAG_HOME") as refused:
            words_trained_on()
        small_disk.setenv(LIMIT, re.search(rf"{LIMIT}=(\S+),", str(refused.value))[1])
        assert words_trained_on() < toy.train.sentences.word_count
    assert words_trained_on() == toy.train.sentences.word_count


@pytest.mark.parametrize("limit", ["50GB", "0", "-1", "nan", "inf", "0.001"])
def test_an_unusable_limit_is_refused(limit, corpus, monkeypatch):
    monkeypatch.setenv(LIMIT, limit)
    with pytest.raises(WeaktagError, match=LIMIT):
        sample_within_limit(corpus, MB)
