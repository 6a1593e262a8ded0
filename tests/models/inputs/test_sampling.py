import re
import shutil
from types import SimpleNamespace

import pytest

from weaktag.algorithms.algorithm import within_feature_limit
from weaktag.algorithms.baselines import Simple
from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import Span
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
