"""New sentences for the teacher to label, so that a student meets names that its text lacks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
import torch

from weaktag.datasets.corpus import Sentences, Span
from weaktag.models.networks.pretrained import Pretrained

SWAPPED = 0.5
"""The share of the entities that give way to another of their type."""
RESPELT_INSIDE, RESPELT_OUTSIDE = 0.5, 0.1
"""The share of the words that get other pieces, in entities and outside them."""
NEIGHBOURS = 100
_PIECES_AT_ONCE = 1024


def variations(
    text: Sentences, entities: Sequence[Span], pretrained: Pretrained, random: np.random.Generator
) -> Iterator[list[str]]:
    """Changed copies of the text's sentences, without end. `entities` only say where to change most."""
    spelt: list[str] = text.words.to_pylist()
    by_type, by_sentence = defaultdict(list), defaultdict(list)
    for span in entities:
        by_type[span.label].append(span)
        by_sentence[int(np.searchsorted(text.bounds, span.start, "right")) - 1].append(span)
    respelt = _respeller(sorted(set(spelt)), pretrained, random)

    def changed(start: int, end: int, share: float) -> list[str]:
        return [respelt(word) if random.random() < share else word for word in spelt[start:end]]

    while True:
        for index in random.permutation(len(text)).tolist():
            (done, end), sentence = text.bounds[index : index + 2], []
            for span in by_sentence[index]:
                alike = by_type[span.label]
                name = alike[random.integers(len(alike))] if random.random() < SWAPPED else span
                sentence += changed(done, span.start, RESPELT_OUTSIDE) + changed(name.start, name.end, RESPELT_INSIDE)
                done = span.end
            yield sentence + changed(done, end, RESPELT_OUTSIDE)


def _respeller(words: list[str], pretrained: Pretrained, random: np.random.Generator) -> Callable[[str], str]:
    """Replaces one of a word's pieces by a piece with a similar embedding, which needs no knowledge of the language."""
    tokenizer = pretrained.tokenizer
    encoded = tokenizer([[word] for word in words], is_split_into_words=True, add_special_tokens=False)["input_ids"]
    pieces = dict(zip(words, encoded, strict=True))
    near = _neighbours(sorted({piece for ids in encoded for piece in ids}), pretrained)

    @cache
    def decoded(ids: tuple[int, ...]) -> list[str]:
        return tokenizer.decode(list(ids), skip_special_tokens=True).split()

    def respelt(word: str) -> str:
        ids = list(pieces[word])
        if not ids or not any(map(str.isalpha, word)):
            return word
        place = random.integers(len(ids))
        ids[place] = int(near[ids[place]][random.integers(len(near[ids[place]]))])
        parts = decoded(tuple(ids))
        # A part of a character's bytes, or the mark of a piece that cannot begin a word, is not text.
        return "".join(parts) if parts and "\ufffd" not in "".join(parts) and "##" not in parts[0] else word

    return respelt


def _neighbours(pieces: list[int], pretrained: Pretrained) -> dict[int, np.ndarray]:
    table = pretrained.model.get_input_embeddings().weight[: len(pretrained.tokenizer)]
    unit = torch.nn.functional.normalize(table - table.mean(0), dim=1)
    found = [
        (unit[some] @ unit.T).topk(min(NEIGHBOURS + 1, len(unit))).indices[:, 1:].cpu().numpy()
        for some in torch.tensor(pieces, dtype=torch.int64, device=unit.device).split(_PIECES_AT_ONCE)
    ]
    return dict(zip(pieces, np.concatenate(found), strict=True))
