import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Regex, pre_tokenizers

from weaktag.datasets.words import split_words
from weaktag.example import FOLDER
from weaktag.models.exports.tokenizer import WORD_PATTERN, for_text, for_words
from weaktag.models.networks.pretrained import Pretrained

SPLITTER = pre_tokenizers.Split(Regex(WORD_PATTERN), "removed", invert=True)
PARTS = [
    "Oslo",
    "é",
    "e\u0301",
    "1",
    "5",
    *".,-_'’ \n\t\u00a0\u200b\u00ad\ufeff",
    "北",
    "カー",
    "ที่",
    "नमस्ते",
    "🇳🇴",
    "👩‍🔬",
]


@given(st.lists(st.sampled_from(PARTS), max_size=12).map("".join))
def test_the_exported_pattern_finds_weaktags_words(text):
    assert [offsets for _, offsets in SPLITTER.pre_tokenize_str(text)] == split_words(text)


@pytest.mark.parametrize("encoder", ["tiny_roberta", "tiny_encoder"])
def test_text_gives_the_pieces_of_its_split_words(encoder, request):
    own = Pretrained(request.getfixturevalue(encoder), None, "cpu").tokenizer
    tokenizer, added = for_text(own)
    text = (FOLDER / "abstracts.txt").read_text(encoding="utf-8")[:30_000].encode("ascii", "ignore").decode()
    text += " (Zürich), 0003 erythema 北京 CD4+"
    words = [text[start:end] for start, end in split_words(text)]
    ids = [old for new in tokenizer.encode(text).ids for old in (added[new - len(own)] if new >= len(own) else [new])]
    assert ids == for_words(own).encode(words, is_pretokenized=True).ids
