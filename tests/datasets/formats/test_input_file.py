import gzip

import pytest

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


def test_an_archive_that_unpacks_too_far_is_refused(read, monkeypatch):
    monkeypatch.setattr(input_file, "FREE_EXPANSION", 1000)
    with pytest.raises(WeaktagError, match="200 times its size"):
        read("a.json.gz", gzip.compress(b" " * 1_000_000))
