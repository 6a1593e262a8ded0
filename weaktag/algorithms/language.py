"""Whether a text is English, which decides the default encoder."""

from functools import lru_cache

import numpy as np

from weaktag.datasets.corpus import Sentences

_PASSAGES, _PASSAGE_WORDS = 60, 70
_UNLIKELY = 1e-3
"""A passage is foreign below this probability of English. Lists of names or chemicals are ambiguous, and stay above."""
_MOST_FOREIGN = 1 / 3


def is_english(text: Sentences) -> bool:
    """False if over a third of some passages from all over the text are clearly in other languages."""
    count = min(_PASSAGES, max(1, text.word_count // _PASSAGE_WORDS))
    starts = np.linspace(0, text.word_count, count, endpoint=False, dtype=np.int64)
    passages = (text.words[start : start + _PASSAGE_WORDS].to_pylist() for start in starts)
    return _foreign_share(tuple(" ".join(filter(_is_word, words)).lower() for words in passages)) <= _MOST_FOREIGN


def _is_word(word: str) -> bool:
    """Numbers, codes and punctuation belong to no language."""
    return any(map(str.isalpha, word)) and not (word.isascii() and any(map(str.isdigit, word)))


@lru_cache(maxsize=16)  # The answer is kept and not the identifier, which takes 100 MB.
def _foreign_share(passages: tuple[str, ...]) -> float:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    return sum(dict(identifier.rank(passage))["en"] < _UNLIKELY for passage in passages) / len(passages)
