from itertools import count, islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import weaktag
from weaktag.datasets.corpus import Corpus
from weaktag.datasets.words import segment
from weaktag.options import SourceOptions
from weaktag.sources.catalogue import SourceSet
from weaktag.sources.labelling import Labels

words = st.sampled_from("abcd")
texts = st.lists(st.lists(words, min_size=1, max_size=8).map(" ".join), min_size=1, max_size=3)
entries = st.fixed_dictionaries(
    {"term": st.lists(words, min_size=1, max_size=3).map(" ".join), "type": st.sampled_from(["A", "B", "O"])}
)


def sources(**options):
    return SourceSet(SourceOptions.of(**options))


def spans(records):
    return [[(span["text"], span["label"]) for span in record["spans"]] for record in records]


@settings(max_examples=50)
@given(texts, st.lists(entries, min_size=1, max_size=6))
def test_one_dictionary_gives_the_same_labels_streamed_and_combined(lines, terms):
    streamed, combined = (
        Labels(map(segment, lines), chosen).corpus()
        for chosen in (sources(dictionary=terms), sources(dictionary=terms, map="A=A"))
    )
    assert streamed.digest == combined.digest


def test_one_dictionary_streams_with_o_terms_and_clean_sentences_too():
    numbers, clean = count(), Corpus.of([segment("in Oslo")], complete=True)
    endless = (segment("to Oslo") for _ in numbers)
    labels = Labels(endless, sources(dictionary={"LOC": ["Oslo"], "O": ["to"]}), clean=clean)
    assert len(list(islice(labels.records(), 3))) == 3 == next(numbers)


@pytest.mark.parametrize("more", [{}, {"pattern": "X=opened"}])
def test_the_inputs_own_nested_spans_are_kept(more):
    record = {"text": "Bank of Ghana opened in Accra", "spans": [[0, 13, "ORG"], [0, 13, "BANK"], [8, 13, "LOC"]]}
    records = weaktag.label([record], keep_labels=True, dictionary={"LOC": ["Accra"]}, **more)
    assert spans(records)[0][:3] == [("Bank of Ghana", "ORG"), ("Bank of Ghana", "BANK"), ("Ghana", "LOC")]
    assert records[0]["spans"][0].get("score", 1) == 1


def test_a_trusted_span_has_the_score_1_though_its_source_nests_another_in_it():
    rows = [{"text": "Bank of Ghana opened in Accra", "spans": [[0, 13, "ORG"], [8, 13, "LOC"]]}]
    [record] = weaktag.label([rows[0]["text"]], labels=rows, trust="<labels>", dictionary={"LOC": ["Accra"]})
    assert (record["spans"][0]["text"], record["spans"][0]["score"]) == ("Bank of Ghana", 1)


ROWS = [{"text": "Oslo and Lima", "spans": [{"text": name, "label": "LOC"}]} for name in ("Oslo", "Lima")]


def test_rows_with_one_text_are_merged():
    assert spans(weaktag.label(["Oslo and Lima"], labels=ROWS)) == [[("Oslo", "LOC"), ("Lima", "LOC")]]
    assert spans(weaktag.label(["Oslo and Lima"] * 2, labels=ROWS * 2)) == [[("Oslo", "LOC"), ("Lima", "LOC")]] * 2


def test_a_text_that_the_input_repeats_as_often_pairs_in_order():
    assert spans(weaktag.label(["Oslo and Lima"] * 2, labels=ROWS)) == [[("Oslo", "LOC")], [("Lima", "LOC")]]
