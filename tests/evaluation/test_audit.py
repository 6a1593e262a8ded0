import pytest

from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import Span
from weaktag.datasets.words import segment
from weaktag.evaluation.audit import examine
from weaktag.evaluation.excerpts import Excerpts
from weaktag.evaluation.reports import audit_page
from weaktag.sources.dictionaries.dictionary import Dictionary, read_dictionary, write_dictionary
from weaktag.sources.dictionaries.linking import Linker

TERMS = Dictionary.of([("Oslo", "LOC"), ("the", "LOC"), ("Atlantis", "LOC"), ("Zed", "UNUSED")])
ROWS = [
    "we saw [Oslo]LOC",
    ("at [the]LOC end", "at [the]LOC end", "at the end"),
    ("to Bergen now", "to [Bergen]LOC now"),
    ("see =SUM(A1) here", "see [=SUM(A1)]LOC here"),
]


def written(findings, path):
    write_dictionary(findings.advice.rows(findings.excerpts), path)
    return path


def test_advice_changes_nothing_until_it_is_accepted(votes, tmp_path):
    file = written(examine(votes(*ROWS), 1, dictionary=TERMS), tmp_path / "terms.tsv")
    assert read_dictionary(file).digest == TERMS.digest
    file.write_text(file.read_text().replace("\t\tremove", "\tremove\tremove"))
    file.write_text(file.read_text().replace("\tproposed\t", "\tadd\t"))
    terms = read_dictionary(file).terms
    assert terms == dict.fromkeys(["=SUM(A1)", "Atlantis", "Bergen", "Oslo"], ("LOC",)) | {"Zed": ("UNUSED",)}
    assert not any(cell.startswith("=") for line in file.read_text().splitlines() for cell in line.split("\t"))


def test_what_the_user_kept_or_removed_is_not_asked_again(votes, tmp_path):
    file = written(examine(votes(*ROWS), 1, dictionary=TERMS), tmp_path / "terms.tsv")
    text = file.read_text().replace("the\tLOC\t", "the\tLOC\tkeep")
    file.write_text(text.replace("Bergen\tLOC\tproposed", "Bergen\tLOC\tremove"))
    edited = read_dictionary(file)
    again = examine(votes(*ROWS), 1, dictionary=edited)
    assert (again.advice.harmful, [term.term for term in again.advice.new]) == ([], ["=SUM(A1)"])  # Left undecided.
    assert edited.decisions == {("the", "LOC"): "keep", ("Bergen", "LOC"): "remove"}
    assert read_dictionary(written(again, tmp_path / "next.tsv")).decisions == edited.decisions


def test_a_new_term_comes_with_the_id_of_the_nearest_term_or_of_its_long_form(votes, tmp_path):
    (tmp_path / "in.tsv").write_text("term\ttype\tid\nOslo\tLOC\tQ1\nBergen City\tLOC\tQ2\nNew Delhi\tLOC\tQ3\n")
    terms = read_dictionary(tmp_path / "in.tsv")
    made = votes(ROWS[0], ROWS[2], ROWS[3], ("in New Delhi ( ND )", "in New Delhi ( [ND]LOC )"))
    findings = examine(made, 1, dictionary=terms, linker=Linker([(terms, {})]))
    suggested = {term["term"]: (term["id"], term["id_score"]) for term in findings.as_json()["new_terms"]}
    assert suggested == {"Bergen": ("Q2", 0.6667), "ND": ("Q3", 1), "=SUM(A1)": (None, None)}
    file = written(findings, tmp_path / "terms.tsv")
    assert read_dictionary(file).ids == terms.ids
    file.write_text(file.read_text().replace("\tproposed\t", "\tadd\t"))
    assert read_dictionary(file).ids == {**terms.ids, "Bergen": "Q2", "ND": "Q3"}


def test_voters_that_failed_recommend_no_change(votes):
    findings = examine(votes(*ROWS), 1, dictionary=TERMS, trusted=False)
    assert [term["advice"] for term in findings.as_json()["harmful_terms"]] == ["check"]
    assert findings.advice.new == []


def test_a_new_term_is_judged_by_all_that_it_would_match(votes):
    made = votes(ROWS[0], ("a bath trip", "a [bath]LOC trip"), "a hot bath", "one bath a day", ROWS[2])
    assert [term.term for term in examine(made, 1, dictionary=TERMS).advice.new] == ["Bergen"]


def test_without_a_dictionary_the_strings_that_are_usually_labelled_stand_for_one(votes):
    made = votes("in [Oslo]LOC", "in [Oslo]LOC too", ("[in]LOC time", "in time"))
    assert examine(made, 1).advice.dictionary.terms == {"Oslo": ("LOC",)}


def test_the_chosen_sentences_cover_different_doubts_and_are_new(votes, corpus):
    bergen, bodo = ("to Bergen or Rome", "to [Bergen]LOC or [Rome]LOC"), ("to Bodo", "to [Bodo]LOC")
    made = votes(ROWS[0], bergen, bergen, ("by Bergen", "by [Bergen]LOC"), bodo)
    assert examine(made, 2).sentences == [1, 4]
    assert sorted(examine(made, 99).sentences) == [0, 1, 3, 4]
    assert examine(made, 1, annotated=corpus(bergen[0]).sentences).sentences == [4]


def test_pre_annotations_are_the_sound_labels_and_the_voters_entities(votes):
    made = votes(("[Will]LOC [Oslo]LOC beat New [York]LOC or Rome", "Will [Oslo]LOC beat [New York]LOC or [Rome]LOC"))
    [record] = examine(made, 1).to_annotate
    assert [record.text[span.start : span.end] for span in record.spans] == ["Oslo", "New York", "Rome"]


def test_a_finding_is_placed_in_the_untouched_text_of_its_record():
    text = "It rains. \U0001f6a2  to New  York, today. Bye."
    corpus = Corpus.of([segment(""), segment(text, [Span(16, 25, "LOC")], {"id": 7, "note": "x"})], complete=False)
    excerpts = Excerpts(corpus)
    assert excerpts.describe(corpus.entities[0], reach=2) == {
        **{"record": 2, "id": 7, "start": 16, "end": 25, "label": "LOC", "text": "New  York"},
        **{"before": "\U0001f6a2  to ", "after": ", today\u00a0…"},
    }
    record = excerpts.record(1, corpus.entities)
    assert (record.text, record.spans) == ("\U0001f6a2  to New  York, today.", [Span(6, 15, "LOC")])


@pytest.mark.parametrize("markup", ["<script>alert(1)</script>", '"><img/src=//example.org>', "{{7*7}}&amp;"])
def test_markup_in_text_terms_types_and_names_stays_text(votes, page, markup):
    made = votes(f"in [Oslo]{markup}", (f"{markup} [the]{markup} x{markup}", f"{markup} the [x{markup}]{markup}"))
    train = {"types": [markup], "sentences": 2, "entities": 2}
    described = {"name": markup, "annotate": "annotate.jsonl", "warnings": [markup], "settings": {"voters": 2}}
    described |= {"model": {"encoder": markup}, "data": {"train": train, "dictionary": None}}
    shown = page(audit_page(described | examine(made, 2).as_json()))
    assert f"{markup} the {markup} x{markup}" in shown.text
    assert not shown.tags & {"script", "img"}
    assert all(address.startswith(("#", "data:")) for address in shown.addresses)
