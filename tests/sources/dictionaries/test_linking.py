import json
from pathlib import Path

import pytest

import weaktag
from weaktag.datasets.record import Record
from weaktag.sources.dictionaries.abbreviations import Abbreviations

CONCEPTS = {
    "D1": ["myocardial infarction", "heart attack", "MI"],
    "D2": ["anemia"],
    "D3": ["hepatitis B"],
    "D4": ["mitral insufficiency"],
    "D5": ["Alzheimer disease", "AD"],
    "D6": ["kidney failure", "renal failure"],
    "D7": ["kidney stone", "renal stone"],
    "D8": ["kidney cancer"],
    "D9": ["lung cancer"],
    "D10": ["cold"],
    "D11": ["COMA"],
    "D12": ["coma"],
    "D13": ["San Filippo"],
}
TERMS = [{"term": term, "type": "DISEASE", "id": it} for it, terms in CONCEPTS.items() for term in terms]
TERMS += [{"term": "cold", "type": "WEATHER", "id": "W1"}, {"term": "aspirin", "type": "DRUG", "id": "C1"}]


def marked(text, label="DISEASE", **fields):
    """A record whose spans stand between stars."""
    parts, spans = text.split("*"), []
    for number in range(1, len(parts), 2):
        start = len("".join(parts[:number]))
        spans.append({"start": start, "end": start + len(parts[number]), "label": label})
    return {"text": "".join(parts), "spans": spans, **fields}


def links(*records, dictionary=TERMS, **options):
    labelled = weaktag.label(list(records), dictionary=dictionary, keep_labels=True, **options)
    return [(span.get("id"), span.get("id_score")) for record in labelled for span in record["spans"]]


def ids(*records, **options):
    return [identifier for identifier, _ in links(*records, **options)]


@pytest.mark.parametrize(
    ("text", "identifier"),
    [
        ("myocardial infarctions", "D1"),
        ("infarction, myocardial", "D1"),
        ("acute myocardial infarction", "D1"),
        ("myocardal infarction", "D1"),
        ("anaemia", "D2"),
        ("anémia", "D2"),
        ("Sanfilippo", "D13"),
        ("Alzheimer's disease", "D5"),
        ("renal cancer", "D8"),
        ("hepatitis", "D3"),
    ],
)
def test_a_span_that_is_no_term_gets_the_nearest_terms_id_and_a_score_below_one(text, identifier):
    [(found, score)] = links(marked(f"*{text}*"))
    assert found == identifier
    assert 0.5 < score < 1


@pytest.mark.parametrize(
    "text", ["gout", "aspirin", "hepatitis C", "San Joaquin", "skin cancer", "...", "猫", "a " * 99 + "b"]
)
def test_a_span_that_is_like_no_term_of_its_type_gets_no_id(text):
    assert links(marked(f"*{text}*")) == [(None, None)]


def test_a_term_has_its_own_id_for_its_type_and_its_case():
    records = [marked("*cold*"), marked("*cold*", "weather"), marked("*coma* *COMA* *ANEMIA*")]
    assert links(*records) == [("D10", 1), ("W1", 1), ("D12", 1), ("D11", 1), ("D2", 1)]


def test_the_threshold_is_an_option_and_one_leaves_only_terms():
    record = marked("*skin cancer* *anaemia* *anemia*")
    assert all(ids(record, id_threshold=0.1))
    assert ids(record, id_threshold=1) == [None, None, "D2"]


def test_a_term_with_another_number_or_letter_is_never_the_nearest():
    assert ids(marked("*hepatitis C* *hepatitis 2* *viral hepatitis*"), id_threshold=0.1) == [None, None, "D3"]


def test_an_annotators_id_stays():
    record = marked("*anemia*")
    record["spans"][0]["id"] = "mine"
    assert links(record) == [("mine", None)]


def test_map_renames_the_types_that_are_linked():
    assert ids(marked("*anaemia*", "ILLNESS"), marked("*anaemia*"), map="disease=ILLNESS") == ["D2", None]


def test_a_trusted_dictionary_gives_the_id_of_a_term_that_two_have(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.tsv").write_text(f"term\ttype\tid\ngout\tDISEASE\t{name}\n")
    both, record = [tmp_path / "a.tsv", tmp_path / "b.tsv"], marked("*gout* or gout")
    assert (ids(record, dictionary=both), ids(record, dictionary=both, trust="b.tsv")) == (["a", "a"], ["b", "b"])


def test_an_abbreviation_takes_its_long_forms_id_though_it_is_a_term_itself():
    defining = marked("*MI* is common. *Mitral insufficiency* (MI) and *severe MI* differ.")
    assert ids(defining, marked("MI")) == ["D4", "D4", "D4", "D4", "D1"]


def test_an_abbreviation_that_is_a_term_keeps_its_id_if_no_term_is_its_long_form():
    assert ids(marked("the Alois disorder (AD)")) == ["D5"]


def test_a_definition_holds_for_the_later_records_of_its_document_only(tmp_path):
    rows = [
        "-DOCSTART- O\n",
        "lung O\ncancer O\n( O\nLC O\n) O\n",
        "LC B-DISEASE\n",
        "-DOCSTART- O\n",
        "LC B-DISEASE\n",
    ]
    (tmp_path / "in.conll").write_text("\n".join(rows))
    records = weaktag.label(tmp_path / "in.conll", dictionary=TERMS, keep_labels=True)
    assert [span.get("id") for record in records for span in record["spans"]] == ["D9", "D9", None]


@pytest.mark.parametrize(
    ("text", "defined"),
    [
        ("in Thai women with overactive bladder (OAB).", {"OAB": "overactive bladder"}),
        ("ventricular septal\ndefects (VSDs; n = 3)", {"VSD": "ventricular septal defects"}),
        ("the WHO (World Health Organization) said", {"WHO": "World Health Organization"}),
        ("type 2 diabetes [T2D]", {"T2D": "type 2 diabetes"}),
        ("in Oslo (Norway), for one week (n = 3), as others (see above) (2019) (a)", {}),
        pytest.param("a form (" + " " * 100_000, {}, id="a bracket before much white space"),
        ("It was acute. Renal failure (ARF)", {}),
    ],
)
def test_definitions_are_found_and_survive_being_passed_on(text, defined):
    first, second = Abbreviations(), Abbreviations()
    first.read(Record(text, (), (), document=0))
    second.read(first.as_record())
    assert first.long_forms == second.long_forms == defined


def test_score_scores_ids_when_the_gold_has_them(command):
    gold, predicted = marked("*a* *b* *c* *d* *e* f"), marked("*a* *b* *c* d *e* *f*")
    assert "ids" not in weaktag.score([gold], [predicted])
    for record, own in ((gold, ["1", "2", "3", "4", None]), (predicted, ["MESH:1|7", "8", None, "5", "6"])):
        record["spans"] = [span | {"id": it} for span, it in zip(record["spans"], own, strict=True)]
    counts = {"support": 4, "found": 3, "predicted": 3, "accuracy": 1 / 3, "recall": 1 / 4}
    assert weaktag.score([gold], [predicted])["ids"] == counts | {"precision": 1 / 3, "f1": 2 / 7}
    assert weaktag.score([gold], [predicted], partial=True)["ids"] == counts
    Path("gold.jsonl").write_text(json.dumps(gold))
    Path("predicted.jsonl").write_text(json.dumps(predicted))
    assert "33.33% of those got the right id" in command("score", "gold.jsonl", "predicted.jsonl").out


def test_ids_and_their_scores_survive_a_conversion(command):
    [record] = weaktag.label([marked("*anaemia*")], dictionary=TERMS, keep_labels=True)
    Path("in.jsonl").write_text(json.dumps(record))
    command("convert", "in.jsonl", "-o", "out.parquet")
    assert command("convert", "out.parquet").records == [record]
