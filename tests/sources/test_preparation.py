import os
from pathlib import Path

import pytest

from weaktag.datasets.benchmarks import load
from weaktag.errors import WeaktagError
from weaktag.options import DataOptions
from weaktag.sources.preparation import prepare

mirrored = pytest.mark.skipif(
    not os.environ.get("WEAKTAG_MIRROR"), reason="WEAKTAG_MIRROR names no copy of the corpora"
)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {
        "text.txt": "We sail to Oslo.\nIt rains in Bergen.\n",
        "dry.txt": "it rains\nit pours\n",
        "empty.txt": "",
        "terms.tsv": "Oslo\tLOC\nParis\tLOC\n",
        "dev.conll": "Paris\tB-LOC\nhas\tO\nAcme\tB-ORG\n\nOslo\tB-LOC\n",
        "two.conll": "Oslo B-LOC O\nand O O\nBergen B-LOC B-LOC\n",
    }.items():
        Path(name).write_text(text)


def spans(entities):
    return [(span.start, span.label) for span in entities]


def test_the_dictionary_labels_the_text_and_is_the_baseline():
    data = prepare(DataOptions.of("text.txt", dictionary="terms.tsv", dev="dev.conll"))
    assert spans(data.train.entities) == [(3, "LOC")]
    assert (data.train.complete, data.dev.complete) == (False, True)
    assert spans(data.alone["dev"]) == [(0, "LOC"), (3, "LOC")]
    assert data.dictionary["sentences"] == 2


def test_without_a_dictionary_the_baseline_looks_up_the_training_labels():
    assert spans(prepare(DataOptions.of("two.conll", tag_column=2, test="dev.conll")).alone["test"]) == [(3, "LOC")]


def test_a_type_that_only_dev_has_gets_a_warning():
    [warning] = prepare(DataOptions.of("text.txt", dictionary="terms.tsv", dev="dev.conll")).warnings
    assert "ORG is in the dev set but not in the training labels" in warning


def test_a_type_that_the_clean_sentences_teach_gets_no_warning():
    assert not prepare(DataOptions.of("text.txt", dictionary="terms.tsv", clean="dev.conll", test="dev.conll")).warnings


def test_the_inputs_column_of_weak_labels_is_never_taken_for_gold():
    with pytest.raises(WeaktagError, match="--gold-column"):
        prepare(DataOptions.of("two.conll", tag_column=3, dev="two.conll"))
    data = prepare(DataOptions.of("two.conll", tag_column=3, dev="two.conll", gold_column=2))
    assert (len(data.train.entities), len(data.dev.entities)) == (1, 2)


@pytest.mark.parametrize(
    ("columns", "entities"), [({"tag_column": 2}, 2), ({"tag_column": 3}, 1), ({"gold_column": 3}, 1)]
)
def test_clean_sentences_that_are_the_only_input_take_its_column_of_tags(columns, entities):
    assert len(prepare(DataOptions.of("two.conll", clean="two.conll", **columns)).train.entities) == entities


def test_keep_share_hides_entities_by_the_seed(toy):
    first, again, other = (
        prepare(DataOptions.of(str(toy.folder / "dev.conll"), keep_share=0.5), seed) for seed in (0, 0, 1)
    )
    assert first.hidden == toy.dev.entities
    assert set(first.train.entities) < set(first.hidden)
    assert first.digests == again.digests != other.digests


@pytest.mark.parametrize(
    ("sources", "cause"),
    [
        ({"input": "dry.txt", "dictionary": "terms.tsv"}, "matched 0 spans in 2 sentences"),
        ({"input": "dev.conll", "dictionary": {"LOC": ["Lima"]}}, "matched 0 spans"),
        ({"input": "empty.txt", "dictionary": "terms.tsv"}, "empty.txt"),
        ({"input": "text.txt"}, "no labelled entity.*--dictionary"),
        ({"input": "dev.conll", "dev": "text.txt"}, "dev set text.txt has no labelled entity"),
        ({"input": "dev.conll", "partial": True}, "marked as partial, but there is none"),
        ({"input": "dev.conll", "type": "LOC"}, "--type applies to a dictionary"),
        ({"input": "dev.conll", "keep_share": 1.5}, "less than or equal to 1"),
        ({"input": "text.txt", "keep_share": 0.5}, "text.txt is not one"),
        ({"input": "text.txt", "dictionary": "terms.tsv", "dictionary_share": 0}, "greater than 0"),
        ({"input": "text.txt", "dictionary": "terms.tsv", "case": "lower"}, "case is 'lower'. It should be"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(sources, cause):
    with pytest.raises(WeaktagError, match=cause):
        prepare(DataOptions.of(**sources))


@mirrored
def test_a_benchmark_brings_its_dev_and_test_and_keeps_its_gold_aside():
    data = prepare(DataOptions.of("wikigold"))
    assert (len(data.dev.sentences), data.test.digest) == (20, load("wikigold:test").digest)
    assert data.hidden == load("wikigold:gold").entities != data.train.entities
    assert prepare(DataOptions.of("wikigold", dev="none", test="None")).corpora.keys() == {"train"}
    with pytest.raises(WeaktagError, match="Use wikigold:gold"):
        prepare(DataOptions.of("wikigold", keep_share=0.5))


@mirrored
def test_a_benchmark_with_a_dictionary_is_labelled_afresh():
    data = prepare(DataOptions.of("wikigold", dictionary="terms.tsv", test="none"))
    words = data.train.sentences.words
    assert {words[span.start].as_py() for span in data.train.entities} <= {"Oslo", "Paris"}
