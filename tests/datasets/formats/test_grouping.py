import json

import pandas as pd
import pytest

from weaktag.datasets.files import read_records
from weaktag.datasets.formats.output import json_text, record_json
from weaktag.datasets.in_memory import texts_input
from weaktag.datasets.tags import tags_of
from weaktag.errors import WeaktagError

PAIR = ["in Oslo", {"entities": [[3, 7, "LOC"]]}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", PAIR),
        ("a.json", [PAIR]),
        ("a.json", {"classes": ["LOC"], "annotations": [PAIR, None]}),
        ("a.jsonl", {"text": PAIR[0], "annotations": PAIR[1]}),
        ("a.jsonl", {"text": PAIR[0], "label": '[[3,7,"LOC"]]'}),
        ("a.jsonl", {"text": PAIR[0], "start": 3, "end": 7, "label": "LOC"}),
    ],
)
def test_spacys_pairs_and_their_like_are_read(read, spans, name, content):
    assert spans(read(name, json.dumps(content))) == [(3, 7, "LOC")]


def test_rows_with_a_span_each_are_one_record_for_each_text(read, spans):
    content = "text,start,end,label\nin Oslo or Rome,3,7,LOC\nnowhere,,,\nin Oslo or Rome,11,15,LOC\n"
    for labels in (False, True):
        records = read("a.csv", content, labels=labels)
        assert [record.text for record in records] == ["in Oslo or Rome", "nowhere"]
    assert spans(records) == [(3, 7, "LOC"), (11, 15, "LOC")]


@pytest.mark.parametrize("offsets", ["n/a,7", ",7", "#REF!,#REF!", "3.5,7"])
def test_a_flawed_first_row_is_not_a_text_without_entities(read, offsets):
    with pytest.raises(WeaktagError, match="line 2"):
        read("a.csv", f"text,start,end,label\nin Oslo,{offsets},LOC\nto Rome,3.00E+00,7.0,LOC\n")


def test_a_start_and_an_end_that_are_dates_stay_fields(read):
    content = "text,start,end,label\nin Oslo,2020-01-01,2020-02-01,trip\nin Oslo,,,trip\n"
    assert [record.fields["label"] for record in read("a.csv", content)] == ["trip", "trip"]


def test_offsets_below_many_rows_of_dates_are_refused(read):
    with pytest.raises(WeaktagError, match=r"line 1002.*seem to describe a span"):
        read("a.csv", "text,start,end,label\n" + "in Oslo,2020-01-01,2020-02-01,trip\n" * 1000 + "in Oslo,3,7,LOC\n")


def test_a_column_named_text_that_holds_the_span_is_noticed(read, spans):
    content = "sentence,text,start,end,label\nin Oslo,Oslo,3,7,LOC\n"
    with pytest.raises(WeaktagError, match="--text-column sentence"):
        read("a.csv", content)
    assert spans(read("a.csv", content, text_column="sentence")) == [(3, 7, "LOC")]


def test_columns_with_one_name_or_none_are_all_kept(read):
    [record] = read("a.csv", "id,note,note,,text\n1,a,b,c,in Oslo\n")
    assert record.fields == {"id": "1", "note": "a", "note_2": "b", "column_4": "c"}
    assert read("a.csv", "spans,text\nthree arches,a bridge\n", labels=False)[0].fields == {
        "original_spans": "three arches"
    }


def test_a_number_that_no_float_holds_is_written_as_valid_json(read):
    [record] = read("a.jsonl", '{"text": "a", "large": 1e400, "inside": [-1e400, NaN]}')
    written = json.loads(json_text(record_json(record)), parse_constant=pytest.fail)
    assert (written["large"], written["inside"]) == ("1e400", ["-1e400", None])


def asked(text, start, end, answer="accept", **more):
    return json.dumps({"text": text, "spans": [{"start": start, "end": end, "label": "LOC"}], "answer": answer, **more})


@pytest.mark.parametrize("view", [{"_view_id": "ner"}, {}])
def test_prodigys_binary_rows_for_one_text_are_one_partial_record(read, view):
    both = "Oslo or Rome"
    rows = [(both, 0, 4), ("in Bern", 3, 7), (both, 5, 7, "reject"), (both, 8, 12), (both, 0, 4)]
    content = "\n".join(asked(*row, **view) for row in rows)
    records = read("a.jsonl", content)
    assert [tags_of(record) for record in records] == [["B-LOC", "?", "B-LOC"], ["?", "B-LOC"]]
    assert read("b.jsonl", "\n".join(json_text(record_json(record)) for record in records)) == records
    assert [record.text for record in read("a.jsonl", content, labels=False)] == [both, "in Bern"]


@pytest.mark.parametrize(("view", "second"), [({"_view_id": "ner_manual"}, "to Oslo"), ({}, "in Bern")])
def test_prodigys_manual_rows_stay_complete(read, view, second):
    records = read("a.jsonl", asked("to Oslo", 0, 2, **view) + "\n" + asked(second, 3, 7, **view))
    assert [tags_of(record) for record in records] == [["B-LOC", "O"], ["O", "B-LOC"]]


@pytest.mark.parametrize("labels", [True, False])
def test_a_data_frame_with_a_word_on_each_row_reads_as_its_csv(read, labels):
    frame = pd.DataFrame({"sentence_id": [0, 0, 1], "words": ["in", "Oslo", "Go"], "labels": ["O", "B-LOC", "O"]})
    records = list(read_records(texts_input("input", frame), labels=labels))
    assert [record.text for record in records] == ["in Oslo", "Go"]
    assert records == read("a.csv", frame.to_csv(index=False), labels) == read("a.parquet", frame.to_parquet(), labels)


def test_a_field_named_words_or_form_does_not_make_a_document_a_word(read):
    assert read("a.jsonl", '{"body": "in Oslo", "form": "letter", "label": "news"}')[0].text == "in Oslo"
