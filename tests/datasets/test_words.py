from itertools import pairwise

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from weaktag.datasets.corpus import Sentences
from weaktag.datasets.spans import Span
from weaktag.datasets.word_patterns import WORD_PATTERNS
from weaktag.datasets.words import DEFAULT_SPLITTER, FIRST_SPLITTER, Splitter, segment
from weaktag.errors import WeaktagError


def sentences(record):
    split = Sentences.of_records([record])
    return [" ".join(split[index]) for index in range(len(split))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We use Alfa-Tek, daily", "We use Alfa - Tek , daily"),
        ("p<0.05, 1,200.5mg in 1984.", "p < 0.05 , 1,200.5mg in 1984 ."),
        ("iPhone在北京です。", "iPhone 在 北 京 で す 。"),
        ("น้ำดี", "น้ำ ดี"),
        ("서울에서 हिन्दी می\u200cخواهم", "서울 에서 हिन्दी می\u200cخواهم"),
        ("Zu\u0308rich\xa0\u200bnow", "Zu\u0308rich now"),
        ("go👩🏽\u200d🚀🇳🇴🇸🇪❤\ufe0f", "go 👩🏽\u200d🚀 🇳🇴 🇸🇪 ❤\ufe0f"),
    ],
)
def test_words(text, expected):
    assert [text[start:end] for start, end in DEFAULT_SPLITTER.words(text)] == expected.split(" ")


@pytest.mark.parametrize(
    "address",
    [
        "https://example.org/oslo/map",
        "http://example.org:8080/a?city[]=oslo&b=1,2|3#top",
        "https://no.wikipedia.org/wiki/Tromsø_(by)",
        "https://example.org/wiki/北京",
        "www.oslo.kommune.no",
        "oslo.no",
        "visit-oslo.co.uk/map",
        "EXAMPLE.COM",
        "first.last+oslo@mail.example.org",
        "10.1000/j.issn.1-2",
        "&amp;",
        "&amp;quot;",
        "&#8217;",
    ],
)
@pytest.mark.parametrize(("before", "after"), [("(", ")"), ("“", ","), ("见", "。"), ("<", "."), ("[", "]")])
def test_an_address_is_one_word_without_the_punctuation_around_it(address, before, after):
    text = before + address + after
    assert [text[start:end] for start, end in DEFAULT_SPLITTER.words(text)] == [before, address, after]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("5 mg.kg/day, rain.it stopped.No", "5 mg . kg / day , rain . it stopped . No"),
        ("R&D; @oslo caf&eacute;", "R & D ; @ oslo caf&eacute;"),
        ("aspirin¹ aspirin¹⁻³ ²Department", "aspirin ¹ aspirin ¹⁻³ ² Department"),
        ("km² 10⁶ ¹³C N⁶-methyl Ca²⁺", "km² 10⁶ ¹³C N⁶ - methyl Ca² ⁺"),
        ("서울에서는 IBM이 국가 나이", "서울 에서 는 IBM 이 국가 나이"),
    ],
)
def test_what_only_looks_like_an_address_a_footnote_mark_or_a_particle_is_not_one(text, expected):
    assert [text[start:end] for start, end in DEFAULT_SPLITTER.words(text)] == expected.split(" ")


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*"a1 ./:@&;#-¹é에", "oslo", "www", "org", "no", "it", "amp", "10.1000"])).map("".join))
def test_the_shortcut_for_plain_text_changes_no_word(text):
    assert DEFAULT_SPLITTER.words(text) == [
        match.span() for match in regex.finditer(WORD_PATTERNS[2], text, flags=regex.V1)
    ]


@given(st.text(st.characters(codec="ascii")) | st.text("a1., "))
def test_the_shortcut_for_ascii_changes_no_word(text):
    expected = regex.finditer(WORD_PATTERNS[1], text, flags=regex.V1)
    assert FIRST_SPLITTER.words(text) == [match.span() for match in expected]


def test_a_question_mark_in_an_address_ends_no_sentence():
    assert sentences(segment("See https://example.org/?Oslo now. Go")) == ["See https://example.org/?Oslo now .", "Go"]


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("de", "Sie kam am 3. Oktober an. Er blieb."),
        ("de_AT.UTF-8", "Sie kam am 3. Oktober an. Er blieb."),
        (None, "Он жил на ул. Ленина в г. Москве. Потом уехал."),
        (None, "Τι κάνεις; Καλά."),
    ],
)
def test_sentences_follow_the_named_language_or_else_the_script(language, text):
    assert len(Splitter.of(language).segment(text).sentence_ends) == 2
    assert len(FIRST_SPLITTER.segment(text).sentence_ends) != 2


def test_a_language_is_named_by_its_code(caplog):
    with pytest.raises(WeaktagError, match=r"'German'\. Give a language's code.* de,"):
        Splitter.of("German")
    assert Splitter.of("sv").language == "sv"
    assert "sv has no sentence rules of its own" in caplog.text


def test_sentence_offsets_count_code_points():
    text = "🚢🚢 Åse met Dr. Berg.  They left!\n\n你好。再见"
    assert sentences(segment(text)) == ["🚢 🚢 Åse met Dr . Berg .", "They left !", "你 好 。", "再 见"]


def test_a_span_joins_the_sentences_that_it_crosses():
    text = "We saw Oh! Calcutta today. It was long."
    assert len(sentences(segment(text))) == 3
    assert sentences(segment(text, [Span(7, 19, "PLAY")])) == ["We saw Oh ! Calcutta today .", "It was long ."]


def test_a_long_line_has_the_same_sentences_as_its_parts():
    found = sentences(segment("Dr. Berg sailed to Oslo at 3.30 today. " * 1500))
    assert found == ["Dr . Berg sailed to Oslo at 3.30 today ."] * 1500


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.text(st.sampled_from("aA1. .!?\n\r\"'()é\u0301\u200b\u200d北。🚢\0"), max_size=40), st.data())
def test_any_span_lies_on_the_words_of_one_sentence(text, data):
    edges = sorted(data.draw(st.sets(st.integers(0, len(text)), max_size=5)))
    record = segment(text, [Span(start, end, "X") for start, end in pairwise(edges)])
    flat = [edge for word in record.words for edge in word]
    assert flat == sorted(flat)
    starts, ends = flat[::2], flat[1::2]
    for span in record.spans:
        assert not any(starts.index(span.start) < end <= ends.index(span.end) for end in record.sentence_ends)
    assert all(one < other for one, other in pairwise((0, *record.sentence_ends)))
    assert (0, *record.sentence_ends)[-1] == len(record.words)


def test_a_wide_space_between_a_capital_and_a_full_stop_splits_as_a_plain_one_does():
    text = "Take vitamin C{}. It helps."
    assert segment(text.format("\xa0")).sentence_ends == segment(text.format(" ")).sentence_ends
