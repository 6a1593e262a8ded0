import pytest

from weaktag.errors import WeaktagError

CLEAN = 'id,text\n007,"Oslo, Bergen"\n2,"He said ""NA""\nand left"\n'
SEMICOLONS = CLEAN.replace("d,t", "d;t").replace(',"', ';"')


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
