"""Abbreviations that the text defines, as in "Wilson disease (WD)". Dictionaries seldom have them."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weaktag.datasets.corpus import Corpus, Sentences, Span, covered

_LONGEST = 10
"""Characters."""


def definitions(text: Sentences) -> Iterator[tuple[int, int, str]]:
    """Where each long form starts and ends, and its abbreviation, after Schwartz and Hearst (2003).

    The long form is the fewest words before the bracket that start with the first letter and have the others in order.
    """
    brackets = np.flatnonzero(pc.equal(text.words, "(").to_numpy(zero_copy_only=False))
    for bracket, sentence in zip(brackets.tolist(), np.searchsorted(text.bounds, brackets, "right") - 1, strict=True):
        first, end = text.bounds[sentence : sentence + 2]
        if bracket + 2 >= end:
            continue
        short, after = text.words[bracket + 1 : bracket + 3].to_pylist()
        if after not in (")", ",", ";") or len(short) > _LONGEST or sum(map(str.isupper, short)) < 2:
            continue
        letters = [letter for letter in short.lower() if letter.isalnum()]
        reach = min(len(letters) + 5, 2 * len(letters) + 2, bracket - first)
        before = text.words[bracket - reach : bracket].to_pylist()
        for length in range(1, reach + 1):
            rest = iter("".join(before[-length:]).lower())
            if [next(rest)] == letters[:1] and all(letter in rest for letter in letters[1:]):
                yield bracket - length, bracket, short
                break


def unlabelled_abbreviations(corpus: Corpus) -> list[Span]:
    """Every unlabelled use of an abbreviation whose long form is mostly within a label, with that label's types.

    Sentences in capitals are passed over: there "WAS" is a verb.
    """
    text, ending_at = corpus.sentences, {span.end: span for span in corpus.entities}
    meanings: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for start, end, short in definitions(text):
        span = ending_at.get(end)
        meanings[short][span.labels if span and span.start <= start else ()] += 1
    types = {short: labels for short, counts in meanings.items() if (labels := counts.most_common(1)[0][0])}
    if not types:
        return []
    uses = pc.is_in(text.words, pa.array(list(types), text.words.type)).to_numpy(zero_copy_only=False)
    lower = pc.utf8_is_lower(text.words).to_numpy(zero_copy_only=False)
    in_prose = np.repeat(np.logical_or.reduceat(lower, text.bounds[:-1]), text.lengths)
    places = np.flatnonzero(uses & in_prose & ~covered(corpus.entities, text.word_count) & ~corpus.known_outside)
    found = zip(places.tolist(), map(types.__getitem__, text.words.take(places).to_pylist()), strict=True)
    return [Span(place, place + 1, labels[0], labels[1:]) for place, labels in found]
