import json
from dataclasses import replace

from weaktag.datasets.files import write_records
from weaktag.datasets.spans import Span
from weaktag.datasets.words import segment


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
