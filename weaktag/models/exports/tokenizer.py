"""Tokenizers for programs that have no weaktag to split the words for them."""

import json
from typing import Any

import regex
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from weaktag.datasets.word_patterns import SOUTHEAST_ASIAN, WORD_PATTERNS
from weaktag.datasets.words import Splitter

_SPACE = "Ġ"
_GOES_ON = "‿"
"""Outside the byte-level alphabet, so that no piece begins with it."""
_PLAIN_MARKS = {"[‘’]": "'", "[“”„«»]": '"', "[‐‑–—]": "-"}
"""The pipeline takes a first piece that has more bytes than characters for a part of the word before."""


def word_pattern(splitter: Splitter) -> str:
    """The splitter's words, for the tokenizers library (Oniguruma)."""
    if splitter.version == 1:  # Whole scripts, digits and all, as the exports of such taggers have always had.
        southeast_asian = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
    else:
        runs = regex.findall(f"{SOUTHEAST_ASIAN}+", "".join(map(chr, range(0x20000))))
        southeast_asian = "".join(f"{run[0]}-{run[-1]}" for run in runs)
    return WORD_PATTERNS[splitter.version].replace(SOUTHEAST_ASIAN, southeast_asian)


def for_words(tokenizer: Any) -> Tokenizer:
    """A copy that is to be given split words, and makes the pieces that weaktag does."""
    copy = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    copy.no_padding()
    copy.no_truncation()
    return copy


def for_text(tokenizer: Any, splitter: Splitter) -> tuple[Tokenizer, list[tuple[int, int]]]:
    """A copy that splits text into words itself, and the pairs of ids that its new ids, if any, stand for."""
    copy, added = for_words(tokenizer), []
    if isinstance(copy.model, models.BPE) and isinstance(copy.pre_tokenizer, pre_tokenizers.ByteLevel):
        added = _mark_continuations(copy, set(tokenizer.get_added_vocab()))
        plain = [normalizers.Replace(Regex(marks), mark) for marks, mark in _PLAIN_MARKS.items()]
        copy.normalizer = normalizers.Sequence([*filter(None, [copy.normalizer]), *plain])
    words = pre_tokenizers.Split(Regex(word_pattern(splitter)), "removed", invert=True)
    copy.pre_tokenizer = pre_tokenizers.Sequence([words, copy.pre_tokenizer]) if copy.pre_tokenizer else words
    return copy, added


def _mark_continuations(tokenizer: Tokenizer, special: set[str]) -> list[tuple[int, int]]:
    """Respell a byte-level vocabulary as BERT's is spelt, `ĠOs lo` as `Os ‿lo`, with the same ids.

    The transformers pipeline knows a word's start only by such a spelling. Otherwise it goes by spaces, so that
    `Oslo,` is one word, and so is `(Oslo`.

    A word's first symbol now stands for the space and that symbol, whether or not they have merged yet. Where they
    never do, the word began with two pieces, and a new id stands for both.
    """
    model = json.loads(tokenizer.to_str())["model"]
    ids: dict[str, int] = model["vocab"]

    def respelt(piece: str) -> str:
        return piece[1:] if piece.startswith(_SPACE) and piece != _SPACE else _GOES_ON + piece

    apart = set(pre_tokenizers.ByteLevel.alphabet()) & set(ids) - {_SPACE}
    firsts = set(apart)
    merges = []
    for left, right in model["merges"]:
        if left == _SPACE:
            apart.discard(right)
        elif _SPACE not in right:  # No word holds a space.
            if left in apart:  # First, because of two equal pairs the left one merges.
                merges.append((left, _GOES_ON + right))
                apart.add(left + right)
                firsts.add(left + right)
            merges.append((respelt(left), _GOES_ON + right))
    vocabulary = {piece if piece in special else respelt(piece): index for piece, index in ids.items()}
    new = sorted(firsts - set(vocabulary))
    vocabulary |= {piece: tokenizer.get_vocab_size() + number for number, piece in enumerate(new)}
    tokenizer.model = models.BPE(vocabulary, list(dict.fromkeys(merges)), continuing_subword_prefix=_GOES_ON)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    spelt_as_before = [decoders.WordPiece(_GOES_ON, cleanup=False), decoders.Replace(" ", _SPACE)]
    tokenizer.decoder = decoders.Sequence([*spelt_as_before, decoders.ByteLevel()])
    return [(ids[_SPACE], ids[piece]) for piece in new]
