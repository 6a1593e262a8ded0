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

CLEAN = 'id,text\n007,"Oslo, Bergen"\n2,"He said ""NA""\nand left"\n'
SEMICOLONS = CLEAN.replace("d,t", "d;t").replace(',"', ';"')

LABELS = {"names": ["O", "B-LOC"], "_type": "ClassLabel"}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace('"\n2', '"\r\n\r\n,\r\n2'),
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        "Data\nExported 1 May, 2024\n\n" + CLEAN,
        CLEAN.replace("id,text", "id, TEXT "),
    ],
)
@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_a_table_reads_the_same_however_it_was_saved(read, name, content):
    assert [(record.text, record.fields) for record in read(name, content)] == [
        ("Oslo, Bergen", {"id": "007"}),
        ('He said "NA"\nand left', {"id": "2"}),
    ]


def test_commas_are_text_in_a_table_of_one_column(read):
    assert [record.text for record in read("a.csv", 'text\nOslo, then Bergen\n"a, b"\n')] == [
        "Oslo, then Bergen",
        "a, b",
    ]


def test_a_quotation_mark_in_a_raw_tsv_swallows_no_rows(read):
    assert [record.text for record in read("a.tsv", 'id\ttext\n1\t"Hi" he said\n2\t"Bye\n3\tso\n')] == [
        '"Hi" he said',
        '"Bye',
        "so",
    ]


def test_the_text_column_can_be_named_or_numbered(read):
    with pytest.raises(WeaktagError, match=r"'id', 'note'.*--text-column"):
        read("a.csv", "id,note\n1,in Oslo\n")
    assert [record.text for record in read("a.csv", "id,note\n1,in Oslo\n", text_column="Note")] == ["in Oslo"]
    assert [record.text for record in read("a.csv", "1,in Oslo\n2,so\n", text_column="2")] == ["in Oslo", "so"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,Oslo, Bergen,\n2,a,b,c\n", "line 3.*quotes"),
        ('1,"Oslo\n2,b\n', "line 2.*malformed"),
        ("1,a b,O B-X", "labels"),
    ],
)
def test_a_row_that_would_be_misread_is_refused(read, rows, message):
    with pytest.raises(WeaktagError, match=message):
        read("a.csv", "id,text,tags\n" + rows)


def test_a_column_of_spans_holds_json(read, spans):
    content = 'text,label\nin Oslo,"[{""start"": 3, ""end"": 7, ""labels"": [""LOC""]}]"\nnothing,\n'
    assert spans(read("a.csv", content)) == [(3, 7, "LOC")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", 'Oslo\tB-LOC\n"\tO\n\nwins\tO\n'),
        ("a.csv", 'Word;Tag\nOslo;B-LOC\n"""";O\n;\nwins;O\n'),
        ("a.csv", 'Sentence #,Word,POS,Tag\nSentence: 1,Oslo,N,B-LOC\n,"""",P,O\nSentence: 2,wins,V,O\n'),
    ],
)
def test_a_table_with_a_word_on_each_row_is_a_column_file(read, words, spans, name, content):
    records = read(name, content)
    assert (words(records), spans(records)) == ([["Oslo", '"'], ["wins"]], [(0, 4, "LOC")])


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_the_header_of_a_second_table_in_the_file_is_no_record(read, caplog, mark):
    records = read("a.csv", f"{mark}id,text\n1,in Oslo\n{mark}id,text\n2,in Rome\n")
    assert [record.text for record in records] == ["in Oslo", "in Rome"]
    assert "1 row skipped for repeating the header" in caplog.text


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
