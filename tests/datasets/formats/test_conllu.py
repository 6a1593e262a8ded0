import pytest

from weaktag.errors import WeaktagError


def row(number, word, misc="_"):
    return "\t".join([number, word, *"_______", misc]) + "\n"


@pytest.mark.parametrize("name", ["a.conllu", "a.conll", "a.txt"])
@pytest.mark.parametrize("misc", ["NE=B-LOC", "SpaceAfter=No|name=B-LOC", "B-LOC"])
def test_comments_contractions_and_elided_words_are_not_words(read, spans, name, misc):
    rows = [row("1-2", "al"), row("1", "a"), row("2", "el"), row("2.1", "va"), row("3", "Perú", misc), row("4", "#")]
    records = read(name, "# newdoc\n# sent_id = s1\n" + "".join(rows) + "\n# newdoc id = 2\n" + row("1", "No"))
    assert [(record.text, record.document) for record in records] == [("a el Perú #", 0), ("No", 1)]
    assert (spans(records), records[0].fields) == ([(5, 9, "LOC")], {"id": "s1"})


def test_a_plus_header_names_the_columns(read, spans):
    content = "# global.columns = ID FORM NE UPOS\n1\tOslo\tB-LOC\tPROPN\n2\twins\t*\tVERB\n"
    assert spans(read("a.conllu", content)) == [(0, 4, "LOC")]


@pytest.mark.parametrize("content", ["Oslo\tB-LOC\n", row("1", "Oslo", "Entity=(1-place)")])
def test_what_is_not_understood_is_refused(read, content):
    with pytest.raises(WeaktagError, match="line 1"):
        read("a.conllu", content)
