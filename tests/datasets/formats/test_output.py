"""What each format keeps of overlapping spans and of ids."""

import json
from dataclasses import replace

import pytest

from weaktag.datasets.files import read_records, write_records
from weaktag.datasets.formats.output import Records, record_json
from weaktag.datasets.spans import Span
from weaktag.datasets.tags import mark_partial
from weaktag.datasets.words import segment

TEXT = "Bank of Ghana opened."
OVERLAPPING = (Span(0, 13, "ORG"), Span(5, 20, "ODD"), Span(8, 13, "LOC"), Span(8, 13, "TEAM"), Span(8, 10, "PART"))
HOLD_IDS = {"jsonl": "a.jsonl", "json": "a.json", "parquet": "a.parquet", "spacy": "a.spacy", "brat": "folder"}
HOLD_IDS |= {"prodigy": "a.jsonl", "label-studio": "a.json"}
HOLD_OVERLAPS = HOLD_IDS | {"doccano": "a.jsonl"}


@pytest.fixture
def round_trip(tmp_path):
    def round_trip(records, format):
        if format == "spacy":
            pytest.importorskip("spacy", reason="needs the spacy extra")
        path = tmp_path / HOLD_OVERLAPS.get(format, "a.conll")
        write_records(records, path, format)
        return list(read_records(path))

    return round_trip


@pytest.mark.parametrize("format", HOLD_OVERLAPS)
def test_overlapping_spans_are_kept(round_trip, format):
    records = [segment(TEXT, OVERLAPPING), segment("Oslo", [Span(0, 4, "LOC")]), segment("Nothing")]
    assert [record.spans for record in round_trip(records, format)] == [record.spans for record in records]


def test_a_docbin_with_overlapping_spans_keeps_its_unknown_words(round_trip, caplog):
    records = [mark_partial(segment(TEXT, OVERLAPPING)), mark_partial(segment("Not annotated"))]
    assert round_trip(records, "spacy") == records
    assert "Left 4 overlapping spans out of doc.ents" in caplog.text


def test_conll_says_how_many_spans_it_left_out(round_trip, words, caplog):
    [record] = round_trip([segment(TEXT, OVERLAPPING)], "conll")
    assert (record.spans, words([record])) == (OVERLAPPING[:1], [["Bank", "of", "Ghana", "opened", "."]])
    assert "Left 4 overlapping spans out of CoNLL" in caplog.text


@pytest.mark.parametrize("format", HOLD_IDS)
def test_ids_are_kept(round_trip, format):
    ids = ["MESH:D001", "D1|D2", "id:a b%20", None]
    spans = [Span(start, start + 1, "X", id=name) for start, name in zip((0, 2, 4, 6), ids, strict=True)]
    assert [span.id for span in round_trip([segment("a b c d", spans)], format)[0].spans] == ids


@pytest.mark.parametrize("format", ["conll", "doccano"])
def test_a_format_without_ids_says_so(round_trip, format, caplog):
    round_trip([segment("Oslo", [Span(0, 4, "LOC", id="Q585")])], format)
    assert "has no place for a span's id, so 1 was left out" in caplog.text


def test_a_notebook_marks_every_span():
    assert Records([record_json(segment(TEXT, OVERLAPPING))])._repr_html_().count("<mark") == len(OVERLAPPING)


def test_every_row_has_the_same_keys_and_no_null(tmp_path):
    """doccano's importer would turn either into NaN, which its database refuses."""
    records = [
        segment("in Oslo", [Span(3, 7, "LOC")], {"id": 1, "note": None}),
        replace(segment("🚢 sails", fields={"filename": "a.txt"}), document=2),
    ]
    write_records(records, tmp_path / "a.jsonl", "doccano")
    first, second = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())
    assert first.keys() == second.keys() >= {"text", "label", "id", "document", "original_filename"}
    assert None not in (*first.values(), *second.values())


def test_a_task_has_token_objects_that_its_spans_fit(tmp_path):
    record = segment("To New Yorkers", [Span(3, 11, "LOC")], {"answer": "reject", "_task_hash": 1, "id": 7})
    write_records([record], tmp_path / "a.jsonl", "prodigy")
    assert json.loads((tmp_path / "a.jsonl").read_text()) == {
        "id": 7,
        "text": "To New Yorkers",
        "tokens": [
            {"text": "To", "start": 0, "end": 2, "id": 0, "ws": True},
            {"text": "New", "start": 3, "end": 6, "id": 1, "ws": True},
            {"text": "York", "start": 7, "end": 11, "id": 2, "ws": False},
            {"text": "ers", "start": 11, "end": 14, "id": 3, "ws": False},
        ],
        "spans": [{"start": 3, "end": 11, "label": "LOC", "text": "New York", "token_start": 1, "token_end": 2}],
    }
