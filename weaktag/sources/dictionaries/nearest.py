"""Finding the term that is most like a string, by soft TF-IDF (Cohen, Ravikumar and Fienberg 2003).

A string and a term are sets of words, and rare words weigh more. Each word counts by its similarity to the most
similar word on the other side. The score is the share of both sides' weight that is matched so, from 0 to 1.

Words are similar if they share trigrams of letters, or if the dictionary's own synonyms exchange them: `renal failure`
and `kidney failure` with one id, and `renal stone` and `kidney stone` with another, make `renal` like `kidney`.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import chain, permutations

import numpy as np

_LEAST_SIMILARITY, _MOST_SIMILAR_WORDS = 0.3, 12
_SYNONYM = 0.9
"""The similarity of words that many ids exchange. With n such ids it is n / (n + 1) of this."""
_MOST_SYNONYMS = 30
"""The most terms of one id that are compared with each other."""
_MOST_TRIED = 20
"""The most near terms that are tried for one whose numbers agree with the string's."""
_LEAST_PART = 4
"""The fewest letters in a compound's first part. Its last part needs more."""
_VARIANT = 0.8
"""With this similarity to a term's word, a word is a variant of it, and is not split as a compound."""
_LONGEST = 30
"""The most words in a name, and the most letters in a compound's first part."""

_IGNORED = re.compile(r"' s |[-,.'\"()\[\]/:;_] ")
_ACCENT = re.compile(r"(?<=[a-z])[\u0300-\u036f]+")
_GAP = re.compile(r" (?!\d)")
_RUN = re.compile(r"\d+|[^\d ]+")
_NUMBER = re.compile(r"\d+|[a-z+#]|[ivx]+")
"""What tells the members of a series apart: `BRCA1` is not `BRCA2`, nor `hepatitis B` `hepatitis C`."""
_ENDING = re.compile(r"(?<=....)(?:ies|es|is|s|y|e)$")
_BRITISH = re.compile(r"[ao](?=e[^sl])|(?<=..[^aeiou]o)u(?=rs?$)")

_Words = frozenset[str]


class NearestTerms:
    """An index of terms, each given as its folded spelling and its id."""

    def __init__(self, terms: Iterable[tuple[str, str]]) -> None:
        by_id: dict[str, list[_Words]] = defaultdict(list)
        self._run_together: dict[str, str] = {}
        for spelling, identifier in terms:
            plain = _plain(spelling)
            by_id[identifier].append(_words(plain))
            self._run_together.setdefault(_GAP.sub("", plain), identifier)
        # A tie goes to the earlier row, and an id with many terms is likely to be a common one.
        names = {it: list(dict.fromkeys(by_id[it])) for it in sorted(by_id, key=lambda it: (-len(by_id[it]), it))}
        self._names = list(chain.from_iterable(names.values()))
        self._ids = [identifier for identifier, own in names.items() for _ in own]
        self._rows = _postings(self._names)
        ids_with = Counter(word for own in names.values() for word in frozenset().union(*own))
        self._weights = {word: float(np.log1p(len(names) / count)) for word, count in ids_with.items()}
        self._rarest = float(np.log1p(len(names)))
        self._totals = np.array([sum(map(self._weights.__getitem__, sorted(name))) for name in self._names])
        self._synonyms = _synonyms(names.values())
        self._vocabulary = sorted(word for word in ids_with if not _NUMBER.fullmatch(word))
        grams = list(map(_grams, self._vocabulary))
        self._words_with, self._gram_counts = _postings(grams), np.array(list(map(len, grams)))
        self._similar = lru_cache(1 << 15)(self._similar_words)

    def nearest(self, spelling: str) -> tuple[str, float] | None:
        """The id and the score of the term that is most like a folded spelling, if any is at all."""
        plain = _plain(spelling)
        if plain and (identifier := self._run_together.get(_GAP.sub("", plain))):  # `Walmart` is `Wal-Mart`.
            return identifier, 1.0
        words = sorted({part for word in _words(plain) for part in self._parts(word)})
        if len(words) > _LONGEST or not any(similar := list(map(self._similar, words))):
            return None
        weights = [self._weights.get(word, self._rarest) for word in words]
        matched, best = np.zeros(len(self._names)), dict[str, float]()
        for weight, own in zip(weights, similar, strict=True):
            if own:
                rows, values = self._spread(own)
                matched[rows] += weight * values  # Of a row's repeats numpy keeps the last, which is the most similar.
                best |= {word: value for word, value in own.items() if value > best.get(word, 0)}
        rows, values = self._spread({word: value * self._weights[word] for word, value in best.items()})
        np.add.at(matched, rows, values)
        scores = matched[rows] / (self._totals[rows] + sum(weights))
        numbers = set(filter(_NUMBER.fullmatch, words))
        for _ in range(_MOST_TRIED):
            score = scores.max()
            row = rows[scores > score - 1e-9].min()
            theirs = set(filter(_NUMBER.fullmatch, self._names[row]))
            if score and (numbers <= theirs or theirs <= numbers):
                return self._ids[row], float(score)
            scores[rows == row] = 0
        return None

    def _parts(self, word: str) -> list[str]:
        """A compound that no term has is read as two words, if its last part is a term's word: `hepato|toxicity`."""
        if word not in self._rows and max(self._similar(word).values(), default=0) < _VARIANT:
            for cut in range(_LEAST_PART, min(len(word) - _LEAST_PART, _LONGEST)):
                if word[cut:] in self._rows:
                    return [_stem(word[:cut]), word[cut:]]
        return [word]

    def _spread(self, values: dict[str, float]) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have each of the words in turn, and beside them that word's value."""
        rows = [self._rows[word] for word in values]
        return np.concatenate(rows), np.repeat(list(values.values()), list(map(len, rows)))

    def _similar_words(self, word: str) -> dict[str, float]:
        """The terms' words that are like this one, the least similar first."""
        similar = dict(self._synonyms.get(word, {}))
        grams = _grams(word)
        if not _NUMBER.fullmatch(word) and (lists := [self._words_with[it] for it in grams if it in self._words_with]):
            numbers, shared = np.unique(np.concatenate(lists), return_counts=True)
            dice = 2 * shared / (self._gram_counts[numbers] + len(grams))
            near = np.flatnonzero(dice > _LEAST_SIMILARITY)
            near = near[np.argsort(-dice[near], kind="stable")[:_MOST_SIMILAR_WORDS]]
            for number, value in zip(numbers[near].tolist(), dice[near].tolist(), strict=True):
                similar[self._vocabulary[number]] = max(value, similar.get(self._vocabulary[number], 0))
        if word in self._rows:
            similar[word] = 1.0
        return dict(sorted(similar.items(), key=lambda item: (item[1], item[0])))


def _plain(spelling: str) -> str:
    """Without punctuation, and without the accents of Latin letters."""
    if not spelling.isascii():
        spelling = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", spelling)))
    return _IGNORED.sub("", spelling)


def _words(plain: str) -> _Words:
    return frozenset(map(_stem, _RUN.findall(plain)))


@lru_cache(1 << 16)
def _stem(word: str) -> str:
    """Equal for most singulars and plurals, and for British and American spellings such as `anaemia` and `tumor`."""
    return _ENDING.sub("", _BRITISH.sub("", word))


def _grams(word: str) -> set[str]:
    """Its trigrams, and its openings, since related words differ mostly at their ends."""
    padded = f" {word} "
    return {padded[start : start + 3] for start in range(len(word))} | {padded[:end] for end in (4, 5, 6)}


def _postings(sets: Sequence[Collection[str]]) -> dict[str, np.ndarray]:
    """For each member, the numbers of the sets that have it."""
    numbers = defaultdict(list)
    for number, members in enumerate(sets):
        for member in members:
            numbers[member].append(number)
    return {member: np.array(own) for member, own in numbers.items()}


def _synonyms(ids: Iterable[Sequence[_Words]]) -> dict[str, dict[str, float]]:
    """For each word, the similarity of those that replace it, alone or as two, in the terms of several ids."""
    exchanges: Counter[tuple[str, str]] = Counter()
    for names in ids:
        pairs = set()
        for one, other in permutations(names[:_MOST_SYNONYMS], 2):
            if len(one) > 1 and len(old := one - other) == 1 and len(new := other - one) <= 2:
                pairs |= {(word, replacement) for word in old for replacement in new}
        exchanges.update(pairs)
    synonyms: dict[str, dict[str, float]] = defaultdict(dict)
    for (word, replacement), count in exchanges.items():
        if count > 1 and not _NUMBER.fullmatch(word) and not _NUMBER.fullmatch(replacement):
            synonyms[word][replacement] = _SYNONYM * count / (count + 1)
    return synonyms
