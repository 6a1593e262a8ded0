import pytest

from weaktag.errors import WeaktagError

NAMED_ENTITY = "#T_SP=de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity|identifier|value\n"
HEADER = f"#FORMAT=WebAnno TSV 3.3\n{NAMED_ENTITY}\n\n"
ROWS = "1-1\t0-2\tTo\t_\t_\t\n1-2\t3-6\tNew\t*[1]\tLOC[1]\t\n1-3\t7-11\tYork\t*[1]\tLOC[1]\t\n"
FILE = f"{HEADER}#Text=To New York\n{ROWS}"


def found(records):
    return [(record.text[span.start : span.end], span.label) for record in records for span in record.spans]


@pytest.mark.parametrize("name", ["a.tsv", "a.txt"])
@pytest.mark.parametrize("content", [FILE, "\ufeff" + FILE.replace("\n", "\r\n"), FILE.replace("\t\n", "\n")])
def test_the_rows_with_one_number_are_one_span(read, name, content):
    assert found(read(name, content)) == [("New York", "LOC")]


def test_offsets_count_utf16_units_from_the_start_of_the_document(read):
    rows = "2-1\t13-15\t🚢\t_\t_\t\n2-2\t16-20\tOslo\t*\tbig\\_city\t\n2-3\t21-25\tRome\t*\tbig\\_city\t\n"
    records = read("a.tsv", f"{FILE}\n#Text=🚢 Oslo Rome\n{rows}")
    assert [(record.text, record.document) for record in records] == [("To New York", 0), ("🚢 Oslo Rome", 0)]
    assert found(records[1:]) == [("Oslo", "big_city"), ("Rome", "big_city")]


def test_a_part_of_a_token_can_be_a_span(read):
    rows = "1-1\t0-9\tOslofjord\t_\t_\t\n1-1.1\t0-4\tOslo\t*\tLOC\t\n"
    assert found(read("a.tsv", f"{HEADER}#Text=Oslofjord\n{rows}")) == [("Oslo", "LOC")]


def test_a_stacked_span_is_kept_and_one_without_a_label_is_counted(read, caplog):
    content = FILE.replace("York\t*[1]\tLOC[1]", "York\t*[1]|*[2]\tLOC[1]|PER[2]").replace("To\t_\t_", "To\t*\t*")
    assert found(read("a.tsv", content)) == [("New York", "LOC"), ("York", "PER")]
    assert "1 span passed over for having no text or no label" in caplog.text


def test_of_two_custom_layers_the_user_chooses_one(read):
    layers = "#T_SP=webanno.custom.Place|kind\n#T_SP=webanno.custom.Role|kind\n"
    content = HEADER.replace(NAMED_ENTITY, layers) + "#Text=Oslo\n1-1\t0-4\tOslo\tCITY\tGOAL\t\n"
    with pytest.raises(WeaktagError, match=r"Place\.kind, Role\.kind.*--tag-column"):
        read("a.tsv", content)
    assert found(read("a.tsv", content, tag_column="Role")) == [("Oslo", "GOAL")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ROWS, "does not start with #FORMAT"),
        (FILE.replace("#Text=To New", "#Text=To Old"), "its offsets give 'Old'"),
        (FILE + "\n#Text=More\n", "cut short"),
    ],
)
def test_a_damaged_file_is_refused(read, content, cause):
    with pytest.raises(WeaktagError, match=cause):
        read("a.tsv", content)


def test_the_identifier_of_a_named_entity_is_its_id(read):
    rows = "1-1\t0-4\tOslo\tQ585[1]|*[2]\tLOC[1]|ORG[2]\t\n"
    [record] = read("a.tsv", f"{HEADER}#Text=Oslo\n{rows}")
    assert [(span.label, span.id) for span in record.spans] == [("LOC", "Q585"), ("ORG", None)]
