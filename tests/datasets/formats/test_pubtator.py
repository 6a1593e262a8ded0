import pytest

from weaktag.datasets.files import read_corpus
from weaktag.errors import WeaktagError

SAMPLE = (
    "7|t|Aspirin use.\n7|a|It eases pain.\n7\t0\t7\tAspirin\tChemical\tD1\n7\t22\t26\tpain\tDisease\n7\tCID\tD1\tD2\n"
)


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
