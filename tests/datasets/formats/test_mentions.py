import csv

import pytest

from weaktag.datasets.files import read_records, write_records
from weaktag.datasets.spans import Span
from weaktag.datasets.words import segment
from weaktag.errors import WeaktagError


@pytest.fixture
def rows(tmp_path):
    def rows(*records, separator=","):
        write_records(records, tmp_path / "out.csv")
        with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file, delimiter=separator))

    return rows


def test_each_mention_has_a_row_with_its_record_and_its_sentence(rows):
    spans = [Span(11, 24, "ORG", score=0.5), Span(19, 24, "LOC", id="Q117", id_score=1.0)]
    record = segment('It rained. Bank of Ghana, "é", shut. So.', spans, {"ID": "a7"})
    assert rows(segment("Nothing"), record) == [
        ["record", "record_id", "file", "start", "end", "label", "text", "score", "id", "id_score", "sentence"],
        ["2", "a7", "", "11", "24", "ORG", "Bank of Ghana", "0.5", "", "", 'Bank of Ghana, "é", shut.'],
        ["2", "a7", "", "19", "24", "LOC", "Ghana", "", "Q117", "1.0", 'Bank of Ghana, "é", shut.'],
    ]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("text", ["=1+1", "+1", "-A1", "@SUM(A1)", "\t=1", "a\r=1", "a;=1;", 'a;"=1', "a\t=1", "a,=1"])
def test_no_cell_is_a_formula_whichever_separator_a_spreadsheet_assumes(rows, text, separator):
    record = segment(text, [Span(len(text) - len(text.lstrip()), len(text), text, id=text)], {"id": text, "file": text})
    [_, row] = rows(record, separator=separator)
    assert not [cell for cell in row if cell.lstrip().startswith(("=", "+", "-", "@"))]


def test_a_table_of_mentions_is_not_taken_for_a_corpus(rows, tmp_path):
    rows(segment("Oslo is cold", [Span(0, 4, "LOC")]))
    with pytest.raises(WeaktagError, match="lists mentions"):
        list(read_records(tmp_path / "out.csv"))
