import re

import pytest

import weaktag
from weaktag.datasets.files import read_corpus, read_records, write_records
from weaktag.datasets.spans import Span
from weaktag.datasets.words import segment
from weaktag.errors import WeaktagError

SAMPLE = (
    "7|t|Aspirin use.\n7|a|It eases pain.\n7\t0\t7\tAspirin\tChemical\tD1\n7\t22\t26\tpain\tDisease\n7\tCID\tD1\tD2\n"
)


def test_either_file_or_the_folder_names_a_document(read, spans, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"Hi\r\nto Oslo\r\n")
    standoff = "\ufeffT1\tLOC 7 11\tOslo\r\n\r\nR1\tIn Arg1:T1 Arg2:T1\r\n#1\tAnnotatorNotes T1\tType: sure?\r\n"
    assert spans(read("a.ann", standoff)) == [(7, 11, "LOC")]
    assert spans(read_records(tmp_path / "a.txt")) == spans(read_records(tmp_path)) == [(7, 11, "LOC")]


@pytest.mark.parametrize(
    ("other", "expected", "notice"),
    [
        ("", [(0, 25, "D")], "extended over its gaps"),
        ("T2\tD 11 25\tovarian cancer", [(0, 6, "D"), (11, 25, "D")], "cut to its longest part"),
        ("T2\tA 0 6\tbreast\nT3\tD 11 25\tovarian cancer", [(0, 6, "A"), (11, 25, "D")], "left out"),
    ],
)
def test_a_span_with_a_gap_displaces_no_other(read, spans, tmp_path, caplog, other, expected, notice):
    (tmp_path / "a.txt").write_text("breast and ovarian cancer")
    assert spans(read("a.ann", f"T1\tD 0 6;19 25\tbreast cancer\n{other}")) == expected
    assert f"1 discontinuous span {notice}" in caplog.text


def test_a_text_without_annotations_is_not_scored_but_is_trained_on(tmp_path, caplog):
    for name, content in {"a.txt": "to Oslo", "a.ann": "T1\tLOC 3 7\tOslo", "b.txt": "Oslo", "c.txt": "no"}.items():
        (tmp_path / name).write_text(content)
    (tmp_path / "c.ann").touch()
    gold = read_corpus(tmp_path, complete=True)
    assert ([record.text for record in gold.records()], gold.complete) == (["to Oslo", "no"], True)
    assert "1 text skipped for having no .ann file" in caplog.text
    assert [record.unknown for record in read_corpus(tmp_path, complete=False).records()] == [(), (0,), ()]
    found = weaktag.label(tmp_path, dictionary={"LOC": ["Oslo"]})
    assert (len(found), weaktag.score(tmp_path, found)["strict"]["f1"]) == (3, 1)


@pytest.mark.parametrize(
    ("standoff", "message"), [("T1\tLOC 6 10\tOslo\n", r"a\.ann.*' Osl'.*CRLF"), ("T1\tLOC 7\tOslo\n", "line 1")]
)
def test_annotations_that_do_not_fit_are_refused(read, tmp_path, standoff, message):
    (tmp_path / "a.txt").write_bytes(b"Hi\r\nto Oslo")
    with pytest.raises(WeaktagError, match=message):
        read("a.ann", standoff)


def test_annotations_without_their_text_are_refused(tmp_path):
    (tmp_path / "a.ann").write_text("T1\tLOC 0 4\tOslo\n")
    with pytest.raises(WeaktagError, match=r"a\.txt, is missing"):
        list(read_records(tmp_path))


def test_a_span_across_lines_is_written_in_fragments(tmp_path):
    write_records([segment("New\nYork", [Span(0, 8, "big city")])], tmp_path / "out", "brat")
    assert (tmp_path / "out/0000001.ann").read_text().startswith("T1\tbig_city 0 3;4 8\tNew York\n")
    assert "[entities]\nbig_city\n" in (tmp_path / "out/annotation.conf").read_text()


def test_a_folder_with_work_in_it_is_never_replaced(tmp_path):
    (tmp_path / "a.ann").write_text("mine")
    with pytest.raises(WeaktagError, match="already exists"):
        write_records([segment("Oslo")], tmp_path, "brat")
    assert [path.name for path in tmp_path.iterdir()] == ["a.ann"]


def test_brats_own_example_is_read(public, spans):
    folder = public("nlplab/brat/example-data/corpora/CoNLL-ST_2002/esp")
    found = spans(read_records(folder / "esp.train-doc-100.ann"))
    assert (len(found), found[0]) == (75, (4, 17, "PER"))


def test_types_get_names_that_brat_accepts_and_are_restored(tmp_path):
    types = ["Städte", "Stadte", "病", "big city"]
    write_records([segment("Oslo", [Span(0, 4, name)]) for name in types], tmp_path / "out", "brat")
    configured = (tmp_path / "out/annotation.conf").read_text().split("[entities]")[1].split("[")[0].split()
    used = [path.read_text().split()[1] for path in sorted(tmp_path.glob("out/*.ann"))]
    assert sorted(set(used)) == configured
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]+", name) for name in used)
    (tmp_path / "out/0000003.ann").write_text(f"T9\t{used[2]} 0 2\tOs\n")  # An annotator's own span has no note.
    assert [record.spans[0].label for record in read_records(tmp_path / "out")] == types


@pytest.mark.parametrize(
    "content", [SAMPLE, SAMPLE.replace("\n", " \n"), "\ufeff\n" + SAMPLE.replace("\n", "\r\n\r\n")]
)
def test_offsets_index_the_title_a_space_and_the_abstract(read, spans, content):
    records = read("a.txt", content)
    assert [(record.text, record.fields) for record in records] == [("Aspirin use. It eases pain.", {"id": "7"})]
    assert spans(records) == [(0, 7, "Chemical"), (22, 26, "Disease")]
    assert [span.id for span in records[0].spans] == ["D1", None]


@pytest.mark.parametrize("line", ["8\t0\t7\tAspirin\tChemical", "7 0 7 Aspirin Chemical", "7\t0\t7\tAspirin"])
def test_a_stray_or_cut_mention_is_refused(read, line):
    with pytest.raises(WeaktagError, match="line 6"):
        read("a.txt", SAMPLE + line)


def test_every_mention_of_the_cdr_sample_is_kept(public):
    corpus = read_corpus(public("JHnlp/BioCreative-V-CDR-Corpus/CDR_sample.txt"), complete=True)
    assert (len(corpus), len(corpus.entities)) == (50, 925)
