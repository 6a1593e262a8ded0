import json

import pytest

from weaktag.datasets.files import json_text, record_json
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
