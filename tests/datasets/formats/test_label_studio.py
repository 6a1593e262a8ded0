import csv
import io
import json

import pytest

from weaktag.datasets.files import read_records, write_records
from weaktag.errors import WeaktagError


def attempt(label, **more):
    value = {"start": 3, "end": 7, "text": "Oslo", "labels": [label]}
    return {"result": [{"type": "labels", "value": value}, {"type": "choices", "value": {"choices": ["a"]}}], **more}


def task(**more):
    return {"data": {"text": "in Oslo"}, **more}


def test_annotations_win_over_predictions_and_ground_truth_over_others(read, spans):
    tasks = [
        task(annotations=[attempt("A"), attempt("B", was_cancelled=True)], predictions=[attempt("C")]),
        task(annotations=[attempt("D", ground_truth=True), attempt("E")]),
        task(predictions=[attempt("F")]),
    ]
    assert spans(read("a.json", json.dumps(tasks))) == [(3, 7, "A"), (3, 7, "D"), (3, 7, "F")]


def test_a_task_that_nobody_annotated_is_not_a_text_without_entities(read, caplog):
    content = json.dumps([task(annotations=[], predictions=[attempt("A")]), task(id=2, annotations=[{"result": []}])])
    assert [record.fields for record in read("a.json", content)] == [{"id": 2}]
    assert "1 task skipped" in caplog.text
    assert len(read("a.json", content, labels=False)) == 2


def test_the_short_export_is_read(read, spans):
    row = {"text": "in Oslo", "label": [{"start": 3, "end": 7, "text": "Oslo", "labels": ["LOC"]}]}
    assert spans(read("a.json", json.dumps([row]))) == [(3, 7, "LOC")]


def test_spans_are_written_as_predictions(read, tmp_path):
    row = {"text": "in Oslo", "spans": [{"start": 3, "end": 7, "label": "LOC", "score": 0.5}]}
    write_records(read("a.jsonl", json.dumps(row)), tmp_path / "b.json", "Label Studio")
    (written,) = json.loads((tmp_path / "b.json").read_text())
    (result,) = written["predictions"][0]["result"]
    assert written["data"] == {"text": "in Oslo"}
    assert (result["from_name"], result["to_name"], result["type"], result["score"]) == ("label", "text", "labels", 0.5)
    assert result["value"] == {"start": 3, "end": 7, "text": "Oslo", "labels": ["LOC"]}


def test_label_studios_own_example_is_read(public, spans):
    path = public("HumanSignal/label-studio-frontend/examples/named_entity/annotations/1.json")
    assert spans(read_records(path)) == [(343, 354, "Date")]


REGION = {"start": 3, "end": 7, "text": "Oslo", "labels": ["LOC"]}
UPLOAD = "/data/upload/3/a1b2-ferry-notes.txt"


def test_a_note_on_a_region_is_passed_over(read, spans):
    note = {"id": "a", "type": "textarea", "value": {"start": 3, "end": 7, "text": ["a capital"]}}
    task = {"data": {"text": "in Oslo"}, "annotations": [{"result": [note, {"id": "a", "value": REGION}]}]}
    assert spans(read("a.json", json.dumps([task]))) == [(3, 7, "LOC")]


@pytest.mark.parametrize("task", [{"data": {"text": UPLOAD}}, {"text": UPLOAD, "annotation_id": 1, "annotator": 1}])
def test_an_export_that_has_only_the_texts_address_is_refused(read, task):
    with pytest.raises(WeaktagError, match="the export lacks the text"):
        read("a.json", json.dumps([task]), labels=False)


@pytest.mark.parametrize("name", ["a.json", "a.csv"])
def test_a_row_for_each_annotation_gives_a_record_for_each_annotated_task(read, caplog, name):
    rows = [
        {"id": 1, "text": "not seen"},
        {"id": 2, "text": "in Oslo", "annotator": 1, "annotation_id": 8, "label": [REGION]},
        {"id": 2, "text": "in Oslo", "annotator": 2, "annotation_id": 5, "label": [REGION | {"labels": ["ORG"]}]},
        {"id": 3, "text": "no entity", "annotator": 1, "annotation_id": 9},
    ]
    table = io.StringIO()
    writer = csv.DictWriter(table, list(rows[1]))
    writer.writeheader()
    writer.writerows(row | ({"label": json.dumps(row["label"])} if "label" in row else {}) for row in rows)
    records = read(name, json.dumps(rows) if name == "a.json" else table.getvalue())
    assert [(it.text, [span.label for span in it.spans]) for it in records] == [("in Oslo", ["LOC"]), ("no entity", [])]
    assert "1 task skipped for having no annotation" in caplog.text
    assert "1 task with several annotations" in caplog.text


def test_annotations_that_are_spans_themselves_are_not_an_empty_result(read, spans):
    row = task(annotations=[{"start": 3, "end": 7, "label": "LOC"}])
    assert spans(read("a.jsonl", json.dumps(row))) == [(3, 7, "LOC")]
