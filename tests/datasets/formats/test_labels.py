import json

import pytest

from weaktag.errors import WeaktagError

ARGILLA = {"responses": {"span_label": [{"value": [{"start": 3, "end": 7, "label": "LOC"}]}]}}


@pytest.mark.parametrize(
    "fields",
    [
        ARGILLA,
        {"label": "[(3, 7, 'LOC')]"},
        {"label": "3,7,LOC"},
        {"label": {"LOC": {"Oslo": [[3, 6]]}}},
        {"entities": {"LOC": ["Oslo"]}},
        {"found": {"LOC": [[3, 7]]}},
        {"found": [["3", "7", "LOC"]]},
        {"found": [[3.0, 7.0, "LOC"]]},
        {"found": [[3, 7, 2]]},
        {"found": [["Oslo", "LOC"]]},
        {"found": [["LOC", "Oslo"]]},
        {"found": [["Oslo", "location"]]},
        {"found": {"entities": [["Oslo", "LOC"]]}},
        {"output": {"entities": ["Oslo"]}},
        {"ner": ["Oslo"]},
        {"tags": [["Oslo", "LOC"]]},
        {"output": {"tags": {"LOC": ["Oslo"]}}},
        {"spans": [{"token_start": 1, "token_end": 1, "label": "LOC"}]},
        {"found": [{"start": 3, "end": 7, "label_id": 2}]},
        {"found": [{"from": 1, "to": 2, "is": "LOC"}]},
        {"found": [{"offset": 3, "length": 4, "type": "LOC"}]},
        {"found": [{"mention": "Oslo", "type": "LOC"}]},
        {"denotations": [{"span": {"begin": 3, "end": 7}, "obj": "LOC"}]},
        {"annotation": [{"label": ["LOC"], "points": [{"start": 3, "end": 6, "text": "Oslo"}]}]},
        {"starts": [3], "ends": [7], "types": ["LOC"]},
        {"from": 3, "to": 7, "kind": "LOC"},
        {"offsets": "3-7", "label": "LOC"},
        {"tags": "O B-LOC"},
        {"tags": ["O", "LOC"]},
    ],
    ids=json.dumps,
)
def test_what_is_shaped_like_a_span_never_passes_for_no_entity(read, fields):
    content = json.dumps({"text": "in Oslo", **fields})
    with pytest.raises(WeaktagError, match=r"a\.jsonl, line 1.*--tag-column none"):
        read("a.jsonl", content)
    assert read("a.jsonl", content, tag_column="none")[0].text == "in Oslo"


@pytest.mark.parametrize(
    "fields",
    [
        {"label": "news", "start": "2020-01-01", "end": "2020-02-01"},
        {"labels": ["news", "travel"]},
        {"tags": ["Oslo"], "keywords": [["Oslo", 0.5]], "meta": {"towns": ["Oslo"]}},
        {"meta": {"box": [1, 2, 3, 4], "pages": [3, 7]}},
        {"start": 1, "end": 4, "speaker": "A"},
        {"ents": [], "sents": [{"start": 0, "end": 2}, {"start": 3, "end": 7}]},
    ],
    ids=json.dumps,
)
def test_other_fields_are_not_taken_for_spans(read, caplog, fields):
    assert read("a.jsonl", json.dumps({"text": "in Oslo", **fields}))[0].spans == ()
    assert not caplog.text


def test_the_path_that_the_refusal_names_reads_the_spans(read, spans):
    content = json.dumps({"text": "in Oslo", **ARGILLA})
    with pytest.raises(WeaktagError, match=r"--tag-column responses\.span_label\.0\.value"):
        read("a.jsonl", content)
    assert spans(read("a.jsonl", content, tag_column="responses.span_label.0.value")) == [(3, 7, "LOC")]


def test_a_second_field_of_spans_is_counted(read, spans, caplog):
    content = json.dumps({"text": "in Oslo", "spans": [[3, 7, "LOC"]], "guesses": [[0, 2, "ORG"]]})
    assert spans(read("a.jsonl", content)) == [(3, 7, "LOC")]
    assert "1 record with labels in the field 'guesses' too" in caplog.text


@pytest.mark.parametrize(
    "row",
    [
        {"tokens": ["in", "Oslo"], "ner_ids": [0, 3]},
        {"tokens": ["in", "Oslo"], "ner_ids": "[0, 3]"},
        {"tokens": ["in", "Oslo"], "y": ["0", "3"]},
        {"tokens": ["in", "Oslo"], "y": ["O", "location"]},
        {"tokens": ["in", "Oslo"], "y": ["o", "b-loc"]},
        {"tokens": ["in", "Oslo"], "tags": "0 3"},
        {"text": "in Oslo", "ner_tags": [0, 3]},
    ],
    ids=json.dumps,
)
def test_a_tag_for_each_word_never_passes_for_no_entity(read, row):
    with pytest.raises(WeaktagError, match=f"the field '{list(row)[1]}' seems to hold labels"):
        read("a.jsonl", json.dumps(row))
    assert read("a.jsonl", json.dumps(row), tag_column="none")[0].text == "in Oslo"


@pytest.mark.parametrize(
    "row",
    [
        {"tokens": ["O", "Porto"], "lemmas": ["o", "Porto"], "attention_mask": [1, 1], "box": [0, 1, 2]},
        {"tokens": ["in", "Oslo"], "ner_tags": ["O", "O"], "pos_tags": [0, 3]},
        {"text": "in Oslo", "tokens": ["in", "Oslo"], "label": [], "chunk_tags": [0, 3]},
        {"text": "in Oslo", "votes": [0, 3]},
    ],
    ids=json.dumps,
)
def test_other_lists_are_not_taken_for_tags(read, caplog, row):
    assert read("a.jsonl", json.dumps(row))[0].spans == ()
    assert not caplog.text


@pytest.mark.parametrize(
    "other", [{"spans": ["LOC: Oslo"]}, {"spans": ["MISC: in", "LOC: Oslo"]}, {"tags": ["IN", "NNP"]}], ids=json.dumps
)
def test_entity_tags_win_over_a_list_of_names_or_parts_of_speech(read, spans, other):
    row = {"tokens": ["in", "Oslo"], "ner": ["O", "B-LOC"], **other}
    assert spans(read("a.jsonl", json.dumps(row))) == [(3, 7, "LOC")]
