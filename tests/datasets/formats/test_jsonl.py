import json

import pytest

from weaktag.datasets.files import read_corpus, record_json, write_records
from weaktag.datasets.tags import tags_of
from weaktag.errors import WeaktagError


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_white_space_at_a_spans_edge_is_trimmed(read, spans, caplog):
    assert spans(read("a.jsonl", '{"text":"go to Oslo now","label":[[5,11,"LOC"]]}')) == [(6, 10, "LOC")]
    assert "1 span trimmed" in caplog.text


def test_a_word_is_split_at_a_spans_edge(read, spans, words):
    records = read("a.jsonl", '{"text":"Oslofjord ferry","label":[[0,4,"LOC"]]}')
    assert (words(records), spans(records)) == ([["Oslo", "fjord", "ferry"]], [(0, 4, "LOC")])


@pytest.mark.parametrize("text", ["\U0001f6a2 to Oslo", "\U0001f6a2 to Oslo today"])
def test_utf16_offsets_need_the_option(read, spans, text):
    content = lines({"text": text, "label": [[6, 10, "LOC"]]})
    with pytest.raises(WeaktagError, match=r"line 1.*UTF-16.*--utf16"):
        read("a.jsonl", content)
    assert spans(read("a.jsonl", content, utf16=True)) == [(5, 9, "LOC")]


def test_code_points_after_an_emoji_are_not_taken_for_utf16(read, spans):
    assert spans(read("a.jsonl", lines({"text": "🚢 to Oslo today", "label": [[5, 9, "LOC"]]}))) == [(5, 9, "LOC")]
    assert spans(read("a.jsonl", lines({"text": "🚢去北京玩", "label": [[2, 4, "LOC"]]}))) == [(2, 4, "LOC")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"text": "Hi\r\nto Oslo", "spans": [{"start": 6, "end": 10, "label": "L", "text": "Oslo"}]}, "' Osl'.*CRLF"),
        ({"text": "in Oslo", "annotations": [{"label": 3, "start_offset": 3, "end_offset": 7}]}, "label 3 is an id"),
        ({"text": "in Oslo", "label": [[3, 9, "LOC"]]}, "ends past the text"),
        ({"text": "in Oslo", "label": [[7, 3, "LOC"]]}, "end after its start"),
        ({"text": "in Oslo", "spans": [{"start": 3, "end": 7}]}, "lacks a label"),
        ({"text": "in Oslo", "mentions": [[3, 7, "LOC"]]}, "'mentions'.*--tag-column"),
        ({"text": "in Oslo", "tags": ["O", "B-LOC"]}, "'tags'.*--word-column"),
        ({"tokens": ["in", "Oslo"], "tags": ["O"]}, "2 tokens and 1 tags"),
        ({"tokens": ["in", "Oslo"], "ner_tags": [0, 5]}, "id with no name"),
        ({"note": "in Oslo"}, "'note'.*--text-column"),
        ({"text": "cut \ud83d"}, "half of a character"),
    ],
)
def test_a_record_that_cannot_be_trusted_is_refused(read, row, message):
    with pytest.raises(WeaktagError, match=f"a.jsonl, line 2.*{message}"):
        read("a.jsonl", lines({"text": "fine"}, row))


def test_fields_can_be_named(read, spans):
    content = lines({"note": "in Oslo", "mentions": [[3, 7, "LOC"]]})
    assert spans(read("a.jsonl", content, text_column="note", tag_column="mentions")) == [(3, 7, "LOC")]


def test_a_null_tag_is_unknown(read):
    (record,) = read("a.jsonl", '{"tokens":["in","Oslo"],"tags":[null,"B-LOC"]}')
    assert tags_of(record) == ["?", "B-LOC"]


def test_prodigy_rows_that_were_not_accepted_are_skipped_and_counted(read, spans, caplog):
    tokens = [{"text": "New"}, {"text": "York"}, {"text": "wins"}]
    content = lines(
        {"text": "nothing", "answer": "accept"},
        {"text": "Oslo", "spans": [{"start": 0, "end": 4, "label": "PER"}], "answer": "reject"},
        {"text": "Oslo", "answer": "ignore"},
        {"text": "New York wins", "tokens": tokens, "spans": [{"start": 0, "end": 8, "label": "LOC"}]},
    )
    records = read("a.jsonl", content)
    assert (len(records), spans(records)) == (2, [(0, 8, "LOC")])
    assert '1 record skipped for the answer "reject"' in caplog.text
    assert len(read("a.jsonl", content, labels=False)) == 4


def test_overlapping_spans_are_all_kept_and_a_repeated_one_counts_once(read, spans):
    labels = [[8, 12, "LOC"], [0, 4, "X"], [0, 12, "ORG"], [8, 17, "Y"], [0, 12, "FAC"], [0, 4, "X"]]
    found = spans(read("a.jsonl", lines({"text": "Bank of Oslo town", "label": labels})))
    assert found == [(0, 12, "ORG"), (0, 12, "FAC"), (0, 4, "X"), (8, 17, "Y"), (8, 12, "LOC")]


def test_the_output_keeps_other_fields(read):
    row = {"id": 7, "text": "go  to Oslo", "label": "travel", "spans": [{"start": 7, "end": 11, "label": "LOC"}]}
    assert record_json(read("a.jsonl", lines(row), labels=False)[0]) == row | {"spans": []}
    assert record_json(read("a.jsonl", lines(row))[0])["spans"] == [row["spans"][0] | {"text": "Oslo"}]


def test_words_that_came_split_stay_so_in_json(read, words):
    records = read("a.conll", "U.S. B-LOC\nco-op O\n\nit O\nrains O\n")
    assert ["tokens" in record_json(record) for record in records] == [True, False]
    assert words(read("b.jsonl", lines(*map(record_json, records)))) == words(records)


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.txt", "A.JSONL"])
@pytest.mark.parametrize(
    "shape",
    [
        lambda rows: "\ufeff\r\n" + "\r\n\r\n".join(map(json.dumps, rows)),
        lambda rows: json.dumps(rows),
        lambda rows: json.dumps(rows, indent=2),
        lambda rows: "\n".join(json.dumps(row, indent=2) for row in rows),
    ],
)
def test_lines_lists_and_indented_json_read_alike(read, spans, name, shape):
    rows = [{"text": "in Oslo", "label": [[3, 7, "LOC"]]}, {"Text": "Bergen", "Label": [[0, 6, "LOC"]]}]
    assert spans(read(name, shape(rows))) == [(3, 7, "LOC"), (0, 6, "LOC")]


@pytest.mark.parametrize("content", ['{"text": "a"}\n{"text": "b', '{"text": "a"}\n' + '{"a":' * 100_000])
def test_broken_json_names_its_line(read, content):
    with pytest.raises(WeaktagError, match="line 2"):
        read("a.jsonl", content)


def test_doccano_gets_utf16_offsets(read, tmp_path):
    records = read("a.jsonl", lines({"text": "🚢 to Oslo", "spans": [[5, 9, "LOC"]], "id": 1}))
    write_records(records, tmp_path / "b.jsonl", "doccano")
    assert json.loads((tmp_path / "b.jsonl").read_text("utf-8"))["label"] == [[6, 10, "LOC"]]


@pytest.mark.parametrize(
    ("path", "records", "entities"),
    [
        ("doccano/doccano/backend/data_export/pipeline/examples/sequence_labeling/example.jsonl", 3, 4),
        ("doccano/doccano/backend/data_export/pipeline/examples/relation_extraction/example.jsonl", 1, 4),
        ("explosion/projects/tutorials/ner_drugs/assets/drugs_eval.jsonl", 500, 362),
    ],
)
def test_the_tools_own_files_are_read(public, path, records, entities):
    corpus = read_corpus(public(path), complete=True)
    assert (len(corpus), len(corpus.entities)) == (records, entities)


def test_spans_whose_types_are_tags_are_counted(read, caplog):
    given = [[0, 3, "B-LOC"], [4, 8, "I-LOC"], [9, 12, "O"], [13, 18, "B-cell"]]
    read("a.jsonl", json.dumps({"text": "New York has cells", "spans": given}))
    assert "3 spans with a tag such as O or B-LOC for a type" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "in Oslo", "spans": [[3, 7, "LOC"]], "spans": []}', "line 1.*'spans' twice"),
        ('{"text": "in Oslo", "LOC": ["Oslo"]}', "'LOC' seems to hold labels"),
        ('{"0": {"data": {"text": ["Oslo"]}, "label": ["B-LOC"]}}', "as WRENCH saves them"),
    ],
)
def test_labels_that_would_be_lost_or_misread_are_refused(read, content, message):
    with pytest.raises(WeaktagError, match=message):
        read("a.jsonl", content)


def test_joined_files_may_each_bring_a_byte_order_mark(read):
    assert [record.text for record in read("a.txt", "\ufeffOslo wins.\n" * 2)] == ["Oslo wins."] * 2
    assert [record.text for record in read("a.jsonl", '\ufeff{"text": "Oslo"}\n' * 2)] == ["Oslo"] * 2
