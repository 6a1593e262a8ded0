import datetime
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from weaktag.datasets.files import read_records, record_json, write_records
from weaktag.datasets.spans import Span
from weaktag.datasets.tags import tags_of
from weaktag.datasets.words import segment
from weaktag.errors import WeaktagError

LABELS = {"names": ["O", "B-LOC"], "_type": "ClassLabel"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.parquet"


@pytest.mark.parametrize("feature", [{"feature": LABELS, "_type": "Sequence"}, [LABELS]])
def test_hugging_face_label_names_are_used(path, feature):
    table = pa.table({"tokens": [["in", "Oslo", "now"]], "pos_tags": [[4, 5, 6]], "ner_tags": [[0, 1, -1]]})
    metadata = {"huggingface": json.dumps({"info": {"features": {"ner_tags": feature}}})}
    pq.write_table(table.replace_schema_metadata(metadata), path)
    assert [tags_of(record) for record in read_records(path)] == [["O", "B-LOC", "?"]]
    pq.write_table(table, path)
    with pytest.raises(WeaktagError, match=r"row 1.*id with no name"):
        list(read_records(path))


def test_an_ordinary_table_keeps_its_rows_and_other_columns(path):
    pq.write_table(pa.table({"text": ["in Oslo", None], "day": [datetime.date(2024, 5, 1), None]}), path)
    assert [record_json(record) for record in read_records(path)] == [
        {"text": "in Oslo", "spans": [], "day": "2024-05-01"},
        {"text": "", "spans": [], "day": None},
    ]


def test_a_newer_version_is_refused(path):
    write_records([segment("Oslo")], path)
    table = pq.read_table(path)
    assert table.schema.metadata[b"weaktag.version"] == b"1"
    pq.write_table(table.replace_schema_metadata({"weaktag.version": "2"}), path)
    with pytest.raises(WeaktagError, match=r"format 2.*Upgrade"):
        list(read_records(path))


def test_a_table_whose_text_was_edited_is_refused(path):
    write_records([segment("in Oslo", [Span(3, 7, "LOC")])], path)
    pq.write_table(pq.read_table(path).set_column(0, "text", pa.array(["Oslo"])), path)
    with pytest.raises(WeaktagError, match=r"row 1.*do not fit"):
        list(read_records(path))


@pytest.mark.parametrize(("text", "rows"), [("", 600_000), ("a " * 50_000, 100)], ids=["rows", "bytes"])
def test_a_small_file_that_holds_a_huge_table_is_refused_before_its_first_record(path, text, rows):
    pq.write_table(pa.table({"text": pa.repeat(text, rows)}), path, compression="zstd")
    with pytest.raises(WeaktagError, match="unpack"):
        next(read_records(path))
