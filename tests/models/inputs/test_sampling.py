import shutil
from types import SimpleNamespace

import pytest

from weaktag.datasets.corpus import Corpus, Record, Span
from weaktag.errors import WeaktagError
from weaktag.models.inputs.sampling import LIMIT, sample_within_limit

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


def with_free(monkeypatch, megabytes):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=megabytes * MB))


def test_a_sample_fills_the_limit_and_keeps_every_labelled_sentence(corpus, tmp_path, monkeypatch):
    monkeypatch.setenv(LIMIT, "0.8")
    assert sample_within_limit(corpus, MB, tmp_path) is None
    monkeypatch.setenv(LIMIT, "0.301")
    sample = sample_within_limit(corpus, MB, tmp_path)
    assert sample.corpus.sentences.word_count == sample.as_json()["words"] == 300
    assert sample.corpus.sentences.digest == corpus.sentences.select(sample.sentences).digest
    assert mentions(sample.corpus, sample.corpus.entities) == mentions(corpus, corpus.entities)


def test_where_the_labelled_sentences_are_too_many_a_rare_type_stays(corpus, tmp_path, monkeypatch):
    monkeypatch.setenv(LIMIT, "0.044")
    sample = sample_within_limit(corpus, MB, tmp_path)
    assert (sample.corpus.types, len(sample.corpus.entities)) == (("RARE", "X"), 22)
    assert "22 of the 100 labelled sentences" in sample.notice
    assert mentions(corpus, sample.in_whole(sample.corpus.entities)) == mentions(corpus, corpus.entities)


@pytest.mark.parametrize(("first", "words"), [(1000, None), (400, 268)])
def test_the_choice_stays_when_the_free_disk_changes(first, words, corpus, tmp_path, monkeypatch):
    for free in (first, 100, 5000):
        with_free(monkeypatch, free)
        sample = sample_within_limit(corpus, MB, tmp_path / "text")
        assert (sample and sample.corpus.sentences.word_count) == words


def test_features_that_are_cached_already_need_no_more_room(corpus, tmp_path, monkeypatch):
    with_free(monkeypatch, 0)
    (tmp_path / "rows.f16").write_bytes(bytes(8000))
    assert sample_within_limit(corpus, 10, tmp_path) is None


@pytest.mark.parametrize("limit", ["50GB", "0", "-1", "nan", "inf", "0.001"])
def test_an_unusable_limit_is_refused(limit, corpus, tmp_path, monkeypatch):
    monkeypatch.setenv(LIMIT, limit)
    with pytest.raises(WeaktagError, match=LIMIT):
        sample_within_limit(corpus, MB, tmp_path)
