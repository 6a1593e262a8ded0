import json
import os
import re
import unicodedata
from dataclasses import replace
from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weaktag.datasets import benchmarks
from weaktag.datasets.corpus import Corpus, Record, Sentences
from weaktag.datasets.spans import Span
from weaktag.datasets.words import segment
from weaktag.evaluation.scores import score
from weaktag.sources.dictionaries.dictionary import Dictionary, read_dictionary
from weaktag.sources.dictionaries.matching import Lookup, Matcher

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=80)


def matcher_of(*terms, case="smart"):
    return Matcher(Dictionary.of(term if isinstance(term, tuple) else (term, "X") for term in terms), case)


def found(matcher, text):
    (record,) = matcher.label([segment(text)])
    return [(span.start, span.end) for span in record.spans]


def found_in_words(finder, *sentences):
    return [(span.start, span.end) for span in finder.entities(Sentences.of(sentences))]


@pytest.mark.parametrize(
    ("term", "text", "spans"),
    [
        ("oslo", "\u0130zmir to Oslo today", [(9, 13)]),
        ("izmir", "\u0130zmir to Oslo today", [(0, 5)]),
        ("Diyarbak\u0131r", "DIYARBAKIR", [(0, 10)]),
        ("STRASSE 5", "Große Straße 5", [(6, 14)]),
        ("Rich", "Z\u00fcrich is calm", []),
        ("Rich", "Zu\u0308rich is calm", []),
        ("cafe", "a cafe\u0301", []),
    ],
)
def test_ignoring_case_moves_no_offset_and_splits_no_word(term, text, spans):
    assert found(matcher_of(term, case="ignore"), text) == spans


@pytest.mark.parametrize("case", ["smart", "exact", "ignore"])
@pytest.mark.parametrize(
    ("term", "written"),
    [
        ("Z\u00fcrich", "Zu\u0308rich"),
        ("Zu\u0308rich", "Z\u00fcrich"),
        ("New York", "New\u00a0 York"),
        ("New\u202fYork", "New York"),
        ("fibrosis", "\ufb01bro\u00adsis"),
        ("Crohn's disease", "Crohn\u2019s disease"),
        ("Alfa-Tek", "Alfa\u2011Tek"),
        ("Alfa\u2122", "Alfa \u2122"),
        ("IBM", "\uff29\uff22\uff2d"),
        ("CO2", "CO\u2082"),
    ],
)
def test_a_term_matches_text_that_is_encoded_otherwise(term, written, case):
    assert found(matcher_of(term, case=case), f"see {written} now") == [(4, 4 + len(written))]


def test_raw_text_and_words_split_either_way_give_the_same_match():
    matcher = matcher_of("Alfa-Tek")
    assert found(matcher, "We use Alfa-Tek, daily") == [(7, 15)]
    assert found_in_words(matcher, ["use", "Alfa", "-", "Tek"], ["use", "Alfa-Tek"]) == [(1, 4), (5, 6)]


def test_part_of_a_given_word_is_no_match_and_hides_no_shorter_one():
    assert found_in_words(matcher_of("Alfa", "Tek", "big Alfa", "big"), ["big", "Alfa-Tek"]) == [(0, 1)]


def test_scripts_without_spaces_match_by_character_and_by_word():
    matcher = matcher_of("北京", "กรุงเทพ")
    assert found(matcher, "我去北京了") == [(2, 4)]
    assert found(matcher, "ไปกรุงเทพวันนี้") == [(2, 9)]
    assert found_in_words(matcher, ["去", "北京"], ["北", "京"]) == [(1, 2), (2, 4)]


@pytest.mark.parametrize("lookup", [False, True])
def test_invisible_words_stay_outside_a_match_and_do_not_break_one(lookup):
    corpus = Corpus.of([segment("New York", [Span(0, 8, "X")])], complete=False)
    finder = Lookup(corpus) if lookup else matcher_of("New York", "\u200b")
    assert found_in_words(finder, ["\u200b", "New", " ", "York", "\u200b"]) == [(1, 4)]


@pytest.mark.parametrize(
    ("term", "marked"),
    [
        ("Bact. Wilt No. 2", "We saw {Bact. Wilt No. 2} today."),
        ("Yahoo! Japan", "We use {Yahoo! Japan} now."),
        ("diabetes (type 2)", "She has {diabetes (type 2)} now."),
        ("New York", "In {New\r\nYork}, not New\n\nYork. It is New. York is old."),
        ("oslo", "See https://example.org/oslo/map or oslo@example.org in {Oslo}."),
        ("oslo", "[{Oslo}](https://example.org/?to[]=oslo), www.oslo.no and oslo.no"),
        ("amp", "this &amp; that &amp;amp; an {amp}"),
        ("AT&T", "{AT&amp;T} and {AT&amp;amp;T}"),
        ("Amazon.com", "at {Amazon.com}."),
        ("aspirin", "{aspirin}¹ {aspirin}¹²,³ {aspirin}¹⁻³ {aspirin}ᵃ {aspirin}[1] {aspirin}† ¹{Aspirin} aspirin1"),
        ("acetic acid", "{acetic¹ acid}"),
        ("CO2", "{CO²}"),
        ("Ca", "Ca²⁺"),
        ("aspirin", "{aspi-\nrin} {aspi- \r\n rin} {aspi\xad\nrin} {aspi-\n\frin} {Aspi¬\nrin}¹ aspi- rin"),
        ("beta-blocker", "{beta-\nblocker} {beta-block-\ner}"),
        ("서울", "{서울}에서 비가 온다 {서울}은 {서울}로 {서울}에서는 {서울}이고 {서울}엔 서울대학교 서울시"),
        ("제주도", "{제주도} {제주도}에서"),
        ("IBM", "{IBM}은"),
        ("은", "서울은 {은}"),
        ("مصر", "{مِصْرَ} {مـصر}"),
        ("مِصْر", "{مصر} {مِصْرُ} مُصِرّ"),
        ("ירושלים", "{יְרוּשָׁלַיִם}"),
        ("Москва", "{Москва\u0301}"),
        ("कम", "काम {कम}"),
    ],
)
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_term_is_found_across_typesetting_and_not_inside_an_address(term, marked, form):
    parts = re.split("[{}]", unicodedata.normalize(form, marked))
    edges = list(accumulate(map(len, parts)))
    assert found(matcher_of(term), "".join(parts)) == list(zip(edges[:-1:2], edges[1::2], strict=True))


def test_a_match_joins_sentences_for_training_but_not_for_a_tagger():
    plain = segment("We saw Oh! Calcutta today. It was long.")
    (record,) = matcher_of("Oh! Calcutta").label([plain])
    assert (plain.sentence_ends, record.sentence_ends) == ((4, 7, 11), (7, 11))
    assert record.without_labels() == plain


def test_a_match_never_crosses_a_sentence_end_that_no_punctuation_caused():
    record = Record("Red River", [(0, 3), (4, 9)], [1, 2])
    assert next(matcher_of("Red River").label([record])).spans == ()


@pytest.mark.parametrize("order", [1, -1])
def test_an_ambiguous_term_allows_each_type_whatever_the_order(order):
    matcher = matcher_of(*[("Amazon", "ORG"), ("Amazon", "LOC")][::order])
    assert next(matcher.label([segment("the Amazon floods")])).spans == (Span(4, 10, "LOC", ("ORG",)),)
    assert "1 ambiguous term: Amazon (LOC or ORG)." in matcher.summary.lines()


def test_the_leftmost_then_longest_match_wins_and_only_a_crossing_one_is_a_conflict():
    matcher = matcher_of("Red", "River", "Red River", "River Bank Group")
    assert found(matcher, "Red River Bank Group") == [(0, 9)]
    assert matcher.summary.conflicts == 1
    assert any(line.startswith("1 conflict ") for line in matcher.summary.lines())


def test_a_dictionary_that_matches_nothing_says_so():
    matcher = matcher_of("Oslo")
    list(matcher.label([segment("it rains"), segment("it pours"), segment("")]))
    assert matcher.summary.lines() == ["The dictionary matched 0 spans in 2 sentences."]


@pytest.mark.parametrize(
    ("term", "text", "matches"),
    [
        ("US", "us", False),
        ("US", "Us", False),
        ("AIDS", "aids", False),
        ("Will", "will", False),
        ("Apple", "apple", False),
        ("The Who", "the who", False),
        ("Apple", "APPLE", True),
        ("oslo", "Oslo", True),
        ("Gum Arabic", "gum arabic", True),
        ("ASPIRIN", "aspirin", True),
    ],
)
def test_smart_case_requires_only_the_capitals_of_short_terms(term, text, matches):
    assert bool(found(matcher_of(term), text)) == matches
    assert found(matcher_of(term, case="ignore"), text)
    assert not found(matcher_of(term, case="exact"), text)


def test_smart_case_prefers_the_term_that_is_spelt_as_the_text():
    terms, words = [("Apple", "ORG"), ("apple", "FOOD")], Sentences.of([["Apple", "apple", "APPLE"]])
    assert [span.labels for span in matcher_of(*terms).entities(words)] == [("ORG",), ("FOOD",), ("FOOD", "ORG")]
    assert {span.labels for span in matcher_of(*terms, case="ignore").entities(words)} == {("FOOD", "ORG")}


def test_the_summary_counts_types_terms_and_what_smart_case_passed_over():
    matcher = matcher_of(("Wheat", "CROP"), ("rice", "CROP"), ("aphid", "PEST"), ("slug", "PEST"))
    found(matcher, "Rice, rice, wheat and an aphid")
    facts = json.loads(json.dumps(matcher.summary.as_json()))
    assert (facts["spans"], facts["terms"], facts["matched_terms"]) == (3, 4, 2)
    assert facts["types"] == {"CROP": 2, "PEST": 1}
    assert facts["most_frequent"][0] == {"term": "rice", "types": ["CROP"], "count": 2}
    assert "Wheat (1)" in matcher.summary.lines()[-1]


def test_a_records_own_spans_win_and_the_rest_of_it_is_kept():
    record = replace(segment("Red River Bank in Oslo", [Span(10, 14, "ORG")], {"id": 7}), unknown=(3, 4))
    matcher = matcher_of("Red River Bank", "Red River", "Bank", "Oslo")
    (labelled,) = matcher.label([record])
    assert labelled.spans == (Span(0, 9, "X"), Span(10, 14, "ORG"), Span(18, 22, "X"))
    assert (labelled.unknown, labelled.fields, matcher.summary.overruled) == ((3,), {"id": 7}, 1)


def test_records_are_labelled_as_they_arrive():
    records = iter([segment("Oslo"), segment("Bergen")])
    assert next(matcher_of("Oslo").label(records)).spans
    assert next(records).text == "Bergen"


def test_lookup_gives_a_string_its_most_frequent_type():
    records = [segment("Jordan", [Span(0, 6, label)]) for label in ("LOC", "PER", "PER")]
    lookup = Lookup(Corpus.of(records, complete=False))
    assert lookup.entities(Sentences.of([["jordan"], ["to", "Jordan"]])) == [Span(2, 3, "PER")]


@pytest.mark.parametrize(("labelled_oslos", "found"), [(20, ["LOC"]), (2, ["PER", "LOC"])])
def test_lookup_leaves_out_a_string_that_is_labelled_far_less_regularly_than_the_others(labelled_oslos, found):
    records = [segment("Oslo", [Span(0, 4, "LOC")] if number < labelled_oslos else []) for number in range(20)]
    records += [segment("the", [Span(0, 3, "PER")] if number == 0 else []) for number in range(20)]
    lookup = Lookup(Corpus.of(records, complete=False))
    assert [span.label for span in lookup.entities(Sentences.of([["the", "Oslo"]]))] == found


def brute_force(terms, sentences, same):
    spans = []
    for offset, words in zip(accumulate(map(len, sentences), initial=0), sentences, strict=False):
        start = 0
        while start < len(words):
            hits = [(len(term), label) for term, label in terms if same(term) == same(words[start : start + len(term)])]
            length = max((length for length, _ in hits), default=1)
            if labels := sorted({label for size, label in hits if size == length}):
                spans.append(Span(offset + start, offset + start + length, labels[0], tuple(labels[1:])))
            start += length
    return spans


words = st.sampled_from(["a", "A", "ab", "b", "é", "É", "-", "1", "北"])


@seeded
@given(
    st.lists(st.tuples(st.lists(words, min_size=1, max_size=3), st.sampled_from("XY")), max_size=12),
    st.lists(st.lists(words, min_size=1, max_size=20), max_size=3),
)
def test_matching_agrees_with_brute_force(terms, sentences):
    pairs = [(" ".join(term), label) for term, label in terms]
    for case, same in (("exact", list), ("ignore", lambda phrase: [word.lower() for word in phrase])):
        assert matcher_of(*pairs, case=case).entities(Sentences.of(sentences)) == brute_force(terms, sentences, same)
    records = [segment(term, [Span(0, len(term), "X")]) for term, _ in pairs]
    expected = brute_force([(term, "X") for term, _ in terms], sentences, list)
    assert Lookup(Corpus.of(records, complete=False)).entities(Sentences.of(sentences)) == expected


@seeded
@given(st.text("aZß1.,-' \u00a0\u00ad\u200b\u0301İΣςﬁ²½™北ーกั한🚢", min_size=1, max_size=12))
def test_any_term_is_found_in_its_own_text(term):
    record = segment(f"x {term}y")
    record = replace(record, sentence_ends=(len(record.words),))
    for case in ("smart", "exact", "ignore"):
        assert next(matcher_of(record.text, case=case).label([record])).spans == (Span(0, len(record.text), "X"),)


@pytest.mark.skipif("WEAKTAG_MIRROR" not in os.environ, reason="BC5CDR is read through WEAKTAG_MIRROR")
def test_the_bc5cdr_dictionary_reaches_its_known_score():
    dictionary, gold = read_dictionary("bc5cdr"), benchmarks.load("bc5cdr:valid")
    assert score(gold, Matcher(dictionary).entities(gold.sentences))["strict"]["f1"] >= 0.73
