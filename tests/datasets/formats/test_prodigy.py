import json

from weaktag.datasets.files import write_records
from weaktag.datasets.spans import Span
from weaktag.datasets.words import segment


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
