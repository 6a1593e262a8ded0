import gzip

import pytest

from weaktag.datasets.files import read_records
from weaktag.datasets.formats import input_file
from weaktag.errors import WeaktagError


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("name", ["a.txt", "a.conll", "a.csv", "a.json"])
def test_another_encoding_is_named_as_the_cause(read, name, encoding):
    with pytest.raises(WeaktagError, match=f"{name}.*Save it as UTF-8"):
        read(name, "Tromsø B-LOC\n".encode(encoding))


def test_gzip_is_read_and_a_cut_one_refused(read, spans):
    packed = gzip.compress(b"Oslo B-LOC\n")
    assert spans(read("a.conll.GZ", packed)) == [(0, 4, "LOC")]
    with pytest.raises(WeaktagError, match="gzip file is damaged"):
        read("a.conll.gz", packed[:-9])


def test_a_line_past_the_limit_is_refused(read):
    with pytest.raises(WeaktagError, match="line 2: the line is longer than 20,000,000"):
        read("a.jsonl", '"a"\n' + "x" * (input_file.MAX_LINE + 1))


@pytest.mark.parametrize(("name", "shape"), [("a.txt", "{}"), ("a.jsonl", '{{"text": "{}"}}'), ("a.conll", "{} O")])
def test_a_document_past_the_limit_is_refused(read, name, shape):
    with pytest.raises(WeaktagError, match=r"line 1.*longer than 5,000,000"):
        read(name, shape.format("x" * (input_file.MAX_DOCUMENT + 1)))


@pytest.mark.parametrize(
    ("name", "unit", "count"),
    [
        ("a.txt.gz", b"\n", 4_000_000),
        ("a.csv.gz", b"\r", 4_000_000),
        ("a.conll.gz", b"a O\n\n", 800_000),
        ("a.txt.gz", b"a " * 5000 + b"\n", 1000),
        ("a.json.gz", b'"" ', 3_000_000),
    ],
    ids=["newlines", "returns", "sentences", "words", "records"],
)
@pytest.mark.parametrize("padding", [0, 20_000])
def test_a_gzip_bomb_is_refused_before_its_first_record(tmp_path, name, unit, count, padding):
    (tmp_path / name).write_bytes(gzip.compress(unit * count) + bytes(padding))
    with pytest.raises(WeaktagError, match="unpack it first"):
        next(read_records(tmp_path / name))
