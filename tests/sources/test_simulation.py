import os
from pathlib import Path

import pytest

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.datasets.benchmarks import load
from weaktag.datasets.files import read_corpus
from weaktag.errors import WeaktagError
from weaktag.options import DataOptions
from weaktag.platform.attempts import task_for
from weaktag.sources.preparation import prepare
from weaktag.sources.simulation import gold_dictionary

mirrored = pytest.mark.skipif(not os.environ.get("WEAKTAG_MIRROR"), reason="needs the public corpora in WEAKTAG_MIRROR")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Sentence i names Town{i}. Each is twice in the gold file, and the first ten are the dev set too."""
    monkeypatch.chdir(tmp_path)
    sentences = [f"in O\nTown{number} B-LOC\n\n" for number in range(40)]
    Path("gold.conll").write_text("".join(sentences * 2))
    Path("dev.conll").write_text("".join(sentences[:10]))
    Path("text.txt").write_text("It rains in Town1.\n")


def simulated(seed=0, **options):
    return prepare(DataOptions.of("gold.conll", **{"dev": "dev.conll", "gold_share": 0.5, **options}), seed)


def towns(corpus):
    return {corpus.sentences[index][1] for index in range(len(corpus.sentences))}


def test_a_dictionary_has_each_types_most_frequent_strings_that_are_mostly_entities():
    counts = {"May B-PER": 5, "May O": 4, "Ann B-PER": 3, "Ann O": 2, "Bo B-PER": 1}
    counts |= {"Rome B-LOC": 1, "New B-LOC\nYork I-LOC": 2, "Oslo B-ORG": 1, "Oslo B-LOC": 2}
    Path("names.conll").write_text("".join(f"{rows}\n\n" * count for rows, count in counts.items()))
    gold = read_corpus("names.conll", complete=True)
    assert gold_dictionary(gold, 1, None, 0).terms == {"Ann": ("PER",), "Oslo": ("LOC",)}
    assert gold_dictionary(gold, 2, None, 0).terms.keys() == {"Ann", "Bo", "Oslo", "New York"}


def test_the_text_has_the_dictionarys_labels_and_no_others():
    data, other = simulated(gold_share=0.25), simulated(1, gold_share=0.25)
    assert (len(data.train.entities), len(data.hidden), data.train.complete) == (20, 80, False)
    assert data.train.entities != other.train.entities
    assert set(data.train.entities) < set(simulated().train.entities)


@pytest.mark.parametrize("text_sentences", [None, 20])
def test_clean_sentences_are_in_neither_the_text_nor_the_dev_set(text_sentences):
    data = simulated(clean_sentences=12, text_sentences=text_sentences)
    assert (len(towns(data.clean)), len(data.clean.entities), data.clean.complete) == (12, 12, True)
    assert towns(data.clean).isdisjoint(towns(data.train) | towns(data.dev))
    assert len(data.train) == len(data.hidden) == (text_sentences or 80 - 2 * 12)


def test_the_samples_are_the_same_whatever_the_seed_and_the_clean_sentences():
    none, few, more, other = (
        simulated(seed, clean_sentences=count, text_sentences=20, dev_sentences=4)
        for seed, count in ((0, 0), (0, 3), (0, 6), (1, 6))
    )
    assert none.train.digest == more.train.digest
    assert (more.train.sentences.digest, more.dev.digest) == (other.train.sentences.digest, other.dev.digest)
    assert len(more.dev) == 4
    assert towns(few.clean) < towns(more.clean) != towns(other.clean)


def test_clean_only_trains_on_the_same_clean_sentences_and_nothing_else():
    both, alone = (simulated(clean_sentences=6, text_sentences=20, clean_only=only) for only in (False, True))
    assert alone.train.digest == both.clean.digest
    assert (alone.clean, alone.hidden, alone.dictionary) == (None, None, None)


def test_once_clean_sentences_are_counted_no_algorithm_trains_on_the_dev_set(tiny_encoder):
    auto = make_algorithm("auto", {"encoder": tiny_encoder})
    usual, none, some = (simulated(clean_sentences=count) for count in (None, 0, 5))
    alone = simulated(clean_sentences=5, clean_only=True)
    given = [task_for(auto, data, 0, "cpu").dev for data in (usual, none, some, alone)]
    assert given == [usual.dev, None, some.clean, None]
    assert usual.digests != none.digests


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"clean_sentences": 31}, "has 30 sentences apart from those in use"),
        ({"clean_sentences": 1, "text_sentences": 80}, "has 0 sentences.*--text-sentences"),
        ({"clean_sentences": 5, "clean": "dev.conll"}, "Keep one"),
        ({"clean_sentences": 0, "clean_only": True}, "nothing to train on"),
        ({"keep_share": 0.5}, "Keep one"),
        ({"dev": None, "dev_sentences": 5}, "there is none"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(options, cause):
    with pytest.raises(WeaktagError, match=cause):
        simulated(**options)


@pytest.mark.parametrize("name", ["text.txt", pytest.param("webpage", marks=mirrored)])
def test_an_input_without_gold_labels_is_refused(name):
    with pytest.raises(WeaktagError, match="need gold training labels"):
        prepare(DataOptions.of(name, gold_terms=5))


@mirrored
def test_a_benchmark_keeps_its_weak_labels_and_its_clean_sentences_have_gold_ones():
    data = prepare(DataOptions.of("wikigold", text_sentences=100, clean_sentences=20, dev_sentences=50, test="none"))
    for part, name in ((data.train, "wikigold"), (data.clean, "wikigold:gold")):
        assert {(it.text, it.spans) for it in part.records()} < {(it.text, it.spans) for it in load(name).records()}
    assert (len(data.train), len(data.clean), len(data.dev)) == (100, 20, 50)
