"""When the span head is chosen, what it is given, and that it learns entities within entities."""

import logging
from dataclasses import dataclass

import pytest

import weaktag
from weaktag.algorithms.baselines import Simple
from weaktag.algorithms.catalogue import NAMES, algorithm_class, make_algorithm
from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import Span
from weaktag.datasets.tags import join_words
from weaktag.errors import WeaktagError
from weaktag.options import DataOptions
from weaktag.sources.preparation import prepare

NEST = [Span(0, 3, "ORG"), Span(2, 3, "LOC")]


@dataclass(frozen=True, kw_only=True)
class Tuning(Simple):
    uses_dev = True


def corpus(*sentences, complete=True):
    """Each sentence has 50 words, and is given as its spans."""
    text, words = join_words(["w"] * 50)
    spans = ([it.moved(2 * it.start, 2 * it.end - 1) for it in each] for each in sentences)
    return Corpus.of([Record(text, words, [50], each) for each in spans], complete=complete)


def task(train, dev=None, kind=Simple, **settings):
    return kind(encoder="bilstm", **settings).task(train, dev, 0, "cpu")


def test_nested_annotations_choose_the_span_head_and_the_run_says_so():
    chosen = task(corpus(NEST, NEST))
    assert (chosen.architecture.decoder, chosen.architecture.nested, len(chosen.corpus.entities)) == ("spans", True, 4)
    assert "so the decoder is spans" in chosen.notices[0]


def test_a_few_slips_among_flat_annotations_do_not_choose_it(caplog):
    chosen = task(corpus(NEST, NEST, *[NEST[:1]] * 200))
    assert chosen.architecture.decoder == "softmax"
    assert "Left 2 overlapping spans out of the training labels" in caplog.text


def test_it_is_not_chosen_where_it_would_lose_more_long_entities_than_it_finds_inner_ones():
    assert task(corpus(NEST, NEST, *[[Span(0, 40, "CLAUSE")]] * 3)).architecture.decoder == "softmax"


def test_nested_sentences_choose_it_only_if_they_are_trained_on():
    flat, nested = corpus(NEST[:1], NEST[1:]), corpus(NEST, NEST)
    assert task(flat, nested, Tuning).architecture.nested
    assert task(flat, nested).architecture.decoder == "softmax"


def test_flat_labels_give_flat_spans():
    assert not task(corpus(NEST[:1]), decoder="spans").architecture.nested


def test_of_crossing_spans_the_first_is_learnt(caplog):
    assert list(task(corpus([*NEST, Span(2, 5, "LOC")], NEST)).corpus.entities[:3]) == [*NEST, NEST[0].moved(50, 53)]
    assert "Left 1 overlapping span out of the training labels, where spans cannot cross" in caplog.text


def test_the_width_holds_the_entities_of_a_rare_type_but_no_outlier_of_a_common_one(caplog):
    caplog.set_level(logging.INFO)
    common = [[Span(0, 2, "LOC")]] * 250
    assert task(corpus(*common, [Span(0, 14, "ADDRESS")]), decoder="spans").architecture.longest == 14
    assert task(corpus(*common, [Span(0, 14, "LOC")]), decoder="spans").architecture.longest == 8
    assert "finds up to 8 words, which is too few for 1 label" in caplog.text


@pytest.mark.parametrize("name", [name for name in NAMES if not algorithm_class(name).learns_spans])
def test_an_algorithm_that_needs_a_tag_for_each_word_refuses_before_training(name):
    with pytest.raises(WeaktagError, match="decoder"):
        make_algorithm(name, {"decoder": "spans"})


@pytest.mark.parametrize("settings", [{"layers": 0}, {"layers": 1, "learning_rate": 2e-3}], ids=["frozen", "tuned"])
def test_simple_learns_entities_within_entities(nested_records, tiny_encoder, tmp_path, settings):
    options = {"algorithm": "simple", "encoder": tiny_encoder, "runner": "local", "test": nested_records(20, seed=1)}
    options["settings"] = {"steps": 60, "batch_size": 8, "learning_rate": 3e-3} | settings
    run = weaktag.train(nested_records(60), tmp_path / "run", **options)
    assert run.result["scores"]["test"]["strict"]["f1"] > 0.95
    assert run.result["scores"]["test"]["inner"]["recall"] > 0.9
    assert "Within another entity" in (run.folder / "report.html").read_text()
    [record] = weaktag.load(run.folder).tag(["Today Bank of New York sells bread ."])
    assert [(it["text"], it["label"]) for it in record["spans"]] == [("Bank of New York", "ORG"), ("New York", "LOC")]


TEXT = ["The Bank of New York opened .", "A bank in York ."]
TERMS = {"ORG": ["Bank of New York"], "LOC": ["New York", "York"]}
ALL_DEPTHS = [(1, 5, "ORG"), (3, 5, "LOC"), (4, 5, "LOC"), (10, 11, "LOC")]


def labels(clean=None, decoder="spans", **sources):
    train = prepare(DataOptions.of(TEXT, **sources)).train
    return [(*span.edges, span.label) for span in task(train, clean, Tuning, decoder=decoder).corpus.entities]


def test_a_dictionary_labels_inner_matches_only_for_the_span_head(caplog):
    assert labels(dictionary=TERMS) == labels(corpus(NEST, NEST), decoder=None, dictionary=TERMS) == ALL_DEPTHS
    assert labels(decoder=None, dictionary=TERMS) == [(1, 5, "ORG"), (10, 11, "LOC")]
    assert "Left" not in caplog.text


def test_flat_clean_sentences_rule_out_inner_matches():
    assert labels(corpus(NEST[:1]), dictionary=TERMS) == [(1, 5, "ORG"), (10, 11, "LOC")]


def test_inner_matches_take_the_types_that_they_are_mapped_to():
    assert [label for *_, label in labels(dictionary=TERMS, map="LOC=CITY")] == ["ORG", "CITY", "CITY", "CITY"]


def test_the_spans_of_several_sources_nest_whichever_wins_their_vote(tmp_path):
    (tmp_path / "places.tsv").write_text("New York\tLOC\nYork\tLOC\n")
    sources = {"dictionary": tmp_path / "places.tsv", "pattern": r"ORG=Bank of New \w+"}
    assert labels(**sources) == labels(**sources, trust="places.tsv") == ALL_DEPTHS
    soft = task(prepare(DataOptions.of(TEXT, **sources)).train, decoder="spans").corpus.soft
    assert [(*span.edges, span.label) for span in soft if span.score == 1 and span.start < 5] == ALL_DEPTHS[:3]


def test_auto_learns_from_clean_sentences_what_a_dictionary_lacks(nested_records, tiny_encoder, tmp_path):
    terms = {"LOC": ["Oslo", "Paris", "Berlin", "New York"], "ORG": ["Bank of Oslo", "Paris City Council"]}
    run = weaktag.train(
        [record["text"] for record in nested_records(100)],
        tmp_path / "run",
        dictionary=terms,
        clean=nested_records(80, seed=2),
        test=nested_records(20, seed=1),
        encoder=tiny_encoder,
        settings={"steps": 40},
        runner="local",
    )
    assert any("the decoder is spans" in notice for notice in run.result["notices"])
    scores = run.result["scores"]["test"]
    assert scores["strict"]["f1"] > 0.85 and scores["inner"]["recall"] > 0.7


def test_a_type_that_only_inner_matches_have_is_learnt():
    train = prepare(DataOptions.of(TEXT[:1], dictionary=TERMS)).train
    assert task(train, decoder="spans").architecture.types == ("LOC", "ORG")
