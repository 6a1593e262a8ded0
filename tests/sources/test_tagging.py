from dataclasses import replace
from itertools import count, islice, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weaktag.datasets.spans import Span
from weaktag.datasets.words import segment
from weaktag.options import SourceOptions
from weaktag.sources.catalogue import SourceSet

TYPES = ("LOC", "ORG")
METHODS = ["estimate", "vote", "union"]
TEXT = "The New York Times left Oslo for Lima by the bank"


def tagged(text, *entities, **fields):
    """A record as a tagger gives it. An entity is its string, type and score."""
    spans = [Span(text.index(it), text.index(it) + len(it), label, score=score) for it, label, score in entities]
    return replace(segment(text, fields=fields), spans=tuple(spans))


RECORD = tagged(TEXT, ("New York Times", "ORG", 0.9), ("Oslo", "LOC", 0.7), ("Lima", "LOC", 0.3))


def run(records, threshold=0.0, nested=False, **options):
    return list(SourceSet(SourceOptions.of(**options)).overrides().applied(records, TYPES, threshold, nested))


def entities(threshold=0.0, **options):
    [record] = run([RECORD], threshold, **options)
    return {record.text[span.start : span.end]: "|".join(span.labels) for span in record.spans}


def answers(*pairs, text=TEXT):
    return [{"text": text, "spans": [{"text": it, "label": label} for it, label in pairs]}]


@pytest.mark.parametrize("combine", METHODS)
@pytest.mark.parametrize("threshold", [0, 0.6])
def test_the_spans_that_no_source_touches_stay_exactly_as_they_are(combine, threshold):
    sources = {"dictionary": {"ORG": ["bank"]}, "pattern": "X=left", "labels": [answers(), answers()]}
    [record] = run([RECORD], threshold, combine=combine, trust="<dictionary>", **sources)
    assert [span for span in record.spans if not span.sources] == [it for it in RECORD.spans if it.score >= threshold]
    assert [(span.label, span.score) for span in record.spans if span.sources] == [("X", 1), ("ORG", 1)]


def test_the_longer_span_wins_and_a_source_decides_the_type_of_the_same_words():
    terms = {"LOC": ["New York", "Lima by the bank"], "ORG": ["Oslo"]}
    assert entities(dictionary=terms) == {"New York Times": "ORG", "Oslo": "ORG", "Lima by the bank": "LOC"}


def test_a_trusted_span_wins_though_it_is_shorter_and_the_first_trusted_source_wins():
    found = entities(
        dictionary={"LOC": ["New York"]}, pattern="ORG=York Times left", trust=["<dictionary>", "ORG=York Times left"]
    )
    assert found == {"New York": "LOC", "Oslo": "LOC", "Lima": "LOC"}


def test_a_span_below_the_threshold_displaces_nothing():
    assert entities(0.95, dictionary={"LOC": ["New York"]}) == {"New York": "LOC"}


def test_an_o_term_removes_what_lies_within_it_unless_that_is_trusted():
    terms = {"O": ["York", "left Oslo", "bank"]}
    assert entities(dictionary=terms, pattern="ORG=bank").keys() == {"New York Times", "Lima"}
    assert "bank" in entities(dictionary=terms, pattern="ORG=bank", trust="ORG=bank")


def test_a_trusted_o_term_removes_the_span_of_a_later_trusted_source():
    both = {"dictionary": {"O": ["bank"]}, "pattern": "ORG=bank", "trust": ["<dictionary>", "ORG=bank"]}
    assert "bank" not in entities(**both)


def test_the_tagger_chooses_among_a_terms_types_and_gets_its_id():
    terms = [{"term": term, "type": label, "id": term.upper()} for term in ("Oslo", "bank") for label in ("loc", "ORG")]
    [record] = run([RECORD], dictionary=terms)
    _, oslo, _, bank = record.spans
    assert (oslo.labels, oslo.id, oslo.sources) == (("LOC",), "OSLO", ("model", "<dictionary>"))
    assert set(bank.labels) == {"LOC", "ORG"}


NESTED = tagged(
    TEXT, ("New York Times", "ORG", 0.9), ("New York", "LOC", 0.8), ("Oslo", "LOC", 0.7), ("Oslo", "ORG", 0.6)
)
OWN = {("New York Times", "ORG"), ("New York", "LOC"), ("Oslo", "LOC"), ("Oslo", "ORG")}


@pytest.mark.parametrize("trust", [(), "<dictionary>"])
@pytest.mark.parametrize(
    ("terms", "won", "lost"),
    [
        ({"LOC": ["New York", "Oslo"]}, [], []),
        ({"ORG": ["New York Times"]}, [], []),
        ({"DAY": ["Times"]}, [("Times", "DAY")], []),
        ({"LOC": ["Oslo for Lima"]}, [("Oslo for Lima", "LOC")], [("Oslo", "LOC"), ("Oslo", "ORG")]),
        ({"LAW": ["The New York Times"]}, [("The New York Times", "LAW")], []),
        ({"LAW": ["Times left Oslo for"]}, [("Times left Oslo for", "LAW")], [("New York Times", "ORG")]),
        ({"O": ["New York"]}, [], [("New York", "LOC")]),
    ],
)
def test_with_a_nested_tagger_only_spans_that_cross_or_share_a_type_compete(terms, won, lost, trust):
    [record] = run([NESTED], nested=True, dictionary=terms, trust=trust)
    assert sorted((TEXT[it.start : it.end], it.label) for it in record.spans) == sorted({*OWN, *won} - {*lost})


def test_map_renames_a_sources_types_and_not_the_taggers():
    found = entities(pattern=["GPE=bank", "LOC=left", "MISC=The"], map={"gpe": "ORG", "LOC": "X", "MISC": "O"})
    assert found == {"New York Times": "ORG", "left": "X", "Oslo": "LOC", "Lima": "LOC", "bank": "ORG"}


def test_by_vote_a_sources_span_needs_half_and_the_one_with_most_votes_wins():
    one = answers(("bank", "ORG"), ("left", "LOC"), ("New York", "LOC"), ("by", "OTHER"))
    other = answers(("bank", "ORG"), ("New York", "LOC"))
    assert entities(labels=[one, other], combine="vote").keys() == {"New York", "Oslo", "Lima", "by", "bank"}
    assert "left" in entities(labels=[one, other], combine="union")


words = st.sampled_from(["a", "b", "c", "d"])
texts = st.lists(words, min_size=2, max_size=5).map(" ".join)
phrases = st.lists(words, min_size=1, max_size=2).map(" ".join)
pairs = st.lists(st.tuples(phrases, st.sampled_from(["LOC", "loc", "NEW", "new", "O"])), min_size=1, max_size=4)


@settings(max_examples=30)
@given(
    st.lists(texts, min_size=2, max_size=4), pairs, st.lists(pairs, min_size=4, max_size=4), st.sampled_from(METHODS)
)
def test_a_records_entities_do_not_depend_on_other_records(lines, terms, quoted, combine):
    records = [tagged(line, (line[:1], "LOC", 0.4)) for line in [*lines, lines[0]]]
    options = {
        "dictionary": [{"term": term, "type": label} for term, label in terms],
        "labels": [
            row
            for line, own in zip([lines[0], *lines], [*quoted, []], strict=False)
            for row in answers(*own, text=line)
        ],
        "pattern": "New=d",
        "combine": combine,
    }
    together = run(records, **options)
    assert together == [alone for record in records for alone in run([record], **options)]
    assert all(one.end <= other.start for record in together for one, other in pairwise(record.spans))


def test_the_text_is_streamed():
    numbers = count()
    endless = (RECORD for _ in numbers)
    sources = SourceSet(SourceOptions.of(dictionary={"ORG": ["bank"]}, pattern="X=left"))
    assert len(list(islice(sources.overrides().applied(endless, TYPES), 3))) == 3 == next(numbers)


def test_the_command_adds_a_dictionary_to_a_run_and_a_run_is_a_source(command, toy_run, tmp_path):
    (tmp_path / "in.txt").write_text("We ate bread in Oslo last night .\nIt rained in Paris all week .\n")
    (tmp_path / "t.tsv").write_text("term\ttype\tid\nOslo\tLOC\tQ585\nParis\tO\nlast night\tTIME\n")

    def spans(*arguments):
        return [span for record in command(*arguments).records for span in record["spans"]]

    plain = spans("tag", toy_run.folder, "in.txt")
    assert [span["text"] for span in plain] == ["bread", "Oslo", "Paris"]
    assert [it["text"] for it in spans("label", "in.txt", "--tagger", toy_run.folder)] == ["bread", "Oslo", "Paris"]
    bread, oslo, night = spans("tag", toy_run.folder, "in.txt", "--dictionary", "t.tsv", "--trust", "t.tsv")
    assert bread == plain[0]
    assert (oslo["id"], oslo["sources"], night["label"]) == ("Q585", ["model", "t.tsv"], "TIME")


def test_answers_by_id_label_a_record_alone_as_they_do_among_others():
    records = [tagged(f"We saw town{number}", id=number) for number in range(30)]
    rows = [{"id": number, "spans": [{"text": f"town{number}", "label": "LOC"}]} for number in range(1, 30)]
    together = run(records, labels=rows)
    assert [len(record.spans) for record in together[:2]] == [0, 1]
    assert together[1:2] == run(records[1:2], labels=rows)
