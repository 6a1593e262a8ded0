import csv
import io
import random

import pytest

from weaktag.datasets.formats.delimited import find_separator, find_table, plain_name, split_rows
from weaktag.datasets.formats.input_file import InputFile, ReadOptions
from weaktag.errors import WeaktagError


def test_a_quotation_mark_is_a_word_in_a_column_file(read, words, spans):
    records = read("a.tsv", '1\t"\tO\tO\n2\tOslo\tB-LOC\tO\n3\twins\tO\tO\n4\t"\tO\tO\n')
    assert (words(records), spans(records)) == ([['"', "Oslo", "wins", '"']], [(2, 6, "LOC")])


@pytest.mark.parametrize("row", ["{word}\t{tag}", "{number}\t{word}\t{tag}\tO"])
def test_no_quotation_mark_costs_a_column_file_a_word(read, words, row):
    draw = random.Random(0)
    for _ in range(80):
        vocabulary = ["wins"] * draw.choice([2, 40]) + ['"', '"', '"Big', 'Apple"', "''", '12"']
        sentences = [["Oslo", *draw.choices(vocabulary, k=draw.randint(1, 6))] for _ in range(draw.choice([1, 3, 60]))]
        lines = [
            "".join(
                row.format(number=number, word=word, tag="B-LOC" if word == "Oslo" else "O") + "\n"
                for number, word in enumerate(sentence, 1)
            )
            for sentence in sentences
        ]
        assert words(read("a.tsv", "\n".join(lines))) == sentences


def test_a_quotation_that_runs_over_rows_does_not_join_them(read):
    records = read("a.tsv", 'id\ttext\n1\t"We grew maize.\n2\tThen wheat.\n3\tThen rice."\n')
    assert [record.text for record in records] == ['"We grew maize.', "Then wheat.", 'Then rice."']


@pytest.mark.parametrize(
    "content",
    [
        'id,text\n1,"We grew maize.\n2,Then wheat.\n3,Then rice."\n',
        'id;text\nd9;"We grew maize.\nd10;Then rice."\n',
        'text,id\n"We grew maize.,1\nThen rice.",2\n',
        'word,tag\n",O\nOslo,B-LOC\n",O\n',
    ],
)
def test_a_csv_whose_quotation_swallows_rows_is_refused(read, content):
    with pytest.raises(WeaktagError, match=r"line 2.*quotation mark"):
        read("a.csv", content)


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t")])
def test_what_a_spreadsheet_quotes_is_read_as_typed(read, name, separator):
    draw = random.Random(0)
    for _ in range(40):
        pieces = ["we grew maize", '"', ", ", "; ", "\n", " and ", "7"]
        texts = ["It " + "".join(draw.choices(pieces, k=draw.randint(1, 6))) for _ in range(3)]
        content = io.StringIO()
        csv.writer(content, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
        assert [record.text for record in read(name, content.getvalue())] == texts


@pytest.fixture
def table(tmp_path):
    def is_header(cells):
        return "term" in map(plain_name, cells)

    def table(content):
        (tmp_path / "a.csv").write_text(content, newline="")
        with InputFile(tmp_path / "a.csv", ReadOptions()) as file:
            rows = split_rows(file, find_separator(file.head(), is_header), by_hand=True)
            header, _, rows = find_table(rows, is_header, file)
            return header, list(rows)

    return table


def test_titles_empty_rows_and_a_repeated_header_are_no_rows(table):
    content = "\ufeffTerm\r\nsep=;\r\n;\r\nTERM ; type;\r\n2,4-D;X;\r\n;;\r\nTERM;type\r\nrye;Y\r\n"
    assert table(content) == (["TERM", "type"], [(5, ["2,4-D", "X"]), (8, ["rye", "Y"])])


@pytest.mark.parametrize("header", ["", "term\n"])
def test_a_comma_on_a_few_lines_is_no_separator(table, header):
    assert [cells for _, cells in table(f"{header}rye\n2,4-D\noats\n")[1]] == [["rye"], ["2,4-D"], ["oats"]]


def test_a_stray_quotation_mark_that_was_typed_by_hand_is_text(table):
    content = '"rye\ngrass",X\n"Big" Apple,"X"\n"open,X\n"Paris, Texas",X\n'
    assert table(content)[1] == [
        (1, ["rye\ngrass", "X"]),
        (3, ['"Big" Apple', "X"]),
        (4, ['"open', "X"]),
        (5, ["Paris, Texas", "X"]),
    ]
