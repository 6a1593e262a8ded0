from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weaktag.datasets.corpus import Sentences, ranges
from weaktag.models.batches import pack, shuffled, split_into_pieces
from weaktag.models.inference import by_size
from weaktag.models.networks.pretrained import Pretrained

sizes = st.lists(st.integers(1, 256), min_size=1, max_size=40).map(np.array)


@given(sizes, st.booleans())
def test_packed_windows_stay_within_a_row_and_never_overlap(sizes, fixed):
    starts, (rows, width) = pack(sizes, fixed)
    assert (starts % width + sizes <= width).all()
    assert (starts // width < rows).all()
    assert len(set(ranges(starts, sizes))) == sizes.sum()


def test_fixed_batches_come_in_few_shapes():
    random = np.random.default_rng(0)
    assert len({pack(random.integers(3, 60, 32), fixed=True)[1] for _ in range(200)}) <= 5


@given(sizes)
def test_batches_by_size_hold_everything_once_and_keep_to_the_budget(sizes):
    batches = list(by_size(np.arange(len(sizes)), sizes, 200))
    assert sorted(np.concatenate(batches)) == list(range(len(sizes)))
    assert all(len(batch) == 1 or len(batch) * sizes[batch].max() <= 200 for batch in batches)


def test_each_epoch_sees_every_window_once():
    batches = list(islice(shuffled(np.arange(10), 4, np.random.default_rng(0)), 5))
    first, second = np.concatenate(batches).reshape(2, 10).tolist()
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second


@pytest.fixture(scope="module")
def tokenizers(tiny_encoder, tiny_roberta):
    return [Pretrained(folder, None, "cpu").tokenizer for folder in (tiny_encoder, tiny_roberta)]


WORDS = ["to", "Oslo", "Oslofjorden", "\u200b", " ", "北", "é", "1.5", "x9" * 40]


@settings(max_examples=30)
@given(st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=50), min_size=1, max_size=3), st.integers(0, 1))
def test_every_word_has_its_first_and_last_piece_in_one_window_of_bounded_size(tokenizers, sentences, which):
    tokenizer, text = tokenizers[which], Sentences.of(sentences)
    pieces = split_into_pieces(text, tokenizer, limit=32)
    assert pieces.sizes.max() <= 32
    assert set(text.bounds) <= set(pieces.windows)
    assert set(pieces.ids[pieces.starts[:-1]]) == {tokenizer.cls_token_id}
    assert set(pieces.ids[pieces.starts[1:] - 1]) == {tokenizer.sep_token_id}
    own = {w: tokenizer([w], is_split_into_words=True)["input_ids"][1:-1] or [tokenizer.unk_token_id] for w in WORDS}
    for packed in (True, False):
        arranged = pieces.arrange(np.arange(len(pieces.sizes)), packed=packed)
        for name, end in (("first_piece", 0), ("last_piece", -1)):
            assert arranged["ids"].ravel()[arranged[name]].tolist() == [own[w][end] for w in text.words.to_pylist()]


def test_the_names_of_special_pieces_are_only_text(tokenizers):
    text = Sentences.of([["<s>", "[SEP]", "</s>", "[CLS]", "<pad>", "[MASK]", "a<mask>b", "[PAD]"]])
    for tokenizer in tokenizers:
        pieces = split_into_pieces(text, tokenizer, limit=256)
        assert not set(pieces.ids[1:-1].tolist()) & set(tokenizer.all_special_ids)


def test_sentencepiece_does_not_find_a_special_piece_in_a_word():
    from transformers import XLMRobertaTokenizer

    vocabulary = [(piece, 0.0) for piece in ("<s>", "<pad>", "</s>", "<unk>", "▁", "▁a", "<mask>")]
    pieces = split_into_pieces(Sentences.of([["</s>", "<pad>"]]), XLMRobertaTokenizer(vocab=vocabulary), limit=256)
    assert pieces.ids.tolist() == [0, 4, 3, 4, 3, 2]
