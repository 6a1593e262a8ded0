import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weaktag.datasets.words import DEFAULT_SPLITTER, FIRST_SPLITTER
from weaktag.example import FOLDER
from weaktag.models.exports.tag import finder
from weaktag.models.exports.tokenizer import for_text, for_words, word_pattern
from weaktag.models.networks.pretrained import Pretrained

FINDERS = {splitter: finder(word_pattern(splitter)) for splitter in (FIRST_SPLITTER, DEFAULT_SPLITTER)}
PARTS = [
    *("Oslo", "é", "e\u0301", "1", "10", "km", "北", "カー", "ที่", "नमस्ते", "🇳🇴", "👩‍🔬"),
    *(
        "https://",
        "www.",
        ".org",
        ".no/",
        "a@b",
        "10.1000/",
        "&amp;",
        "&eacute;",
        "&#39;",
        "amp;",
        ".COM",
        ".it",
        "[]=",
    ),
    *("서울", "부산", "대구", "에서", "로", "으로", "이", "가", "\u1100\u1161"),
    *".,-_'’ \n\t\u00a0\u200b\u00ad\ufeff/?=()|@&¹²⁺⁻ᵃ①",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PARTS), max_size=12).map("".join))
def test_the_exported_pattern_finds_weaktags_words(text):
    for splitter, find in FINDERS.items():
        assert [offsets for _, offsets in find(text)] == splitter.words(text)


@pytest.mark.parametrize("encoder", ["tiny_roberta", "tiny_encoder"])
def test_text_gives_the_pieces_of_its_split_words(encoder, request):
    own = Pretrained(request.getfixturevalue(encoder), None, "cpu").tokenizer
    tokenizer, added = for_text(own, DEFAULT_SPLITTER)
    text = (FOLDER / "abstracts.txt").read_text(encoding="utf-8")[:30_000].encode("ascii", "ignore").decode()
    text += " (Zürich), 0003 erythema 北京 CD4+"
    words = [text[start:end] for start, end in DEFAULT_SPLITTER.words(text)]
    ids = [old for new in tokenizer.encode(text).ids for old in (added[new - len(own)] if new >= len(own) else [new])]
    assert ids == for_words(own).encode(words, is_pretokenized=True).ids
