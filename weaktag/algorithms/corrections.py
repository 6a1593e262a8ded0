"""Corrections of weak labels from the text itself: "The" taken for a name, and a missed abbreviation."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weaktag.algorithms.task import Task
from weaktag.datasets.corpus import Corpus, Sentences
from weaktag.datasets.spans import Span, covered

_CAPITALISED = 0.8
_LONGEST_ABBREVIATION = 10


def ordinary_openers(corpus: Corpus) -> list[Span]:
    """One-word labels that have a capital only because they open a sentence, judged by the word's other uses.

    Only types of names have any: most of their labels are capitalised, and most are not such openers.
    """
    text, spans = corpus.sentences, corpus.entities
    starts = np.array([span.start for span in spans], dtype=np.int64)
    firsts = text.words.take(starts).to_pylist()
    candidates = [
        (span, word.lower())
        for span, word, opens in zip(spans, firsts, np.isin(starts, text.bounds), strict=True)
        if opens and span.end - span.start == 1 and word.istitle()
    ]
    lowered = pa.array({word for _, word in candidates}, text.words.type)
    labelled = covered(spans, text.word_count)
    unlabelled = pc.and_(pc.is_in(text.words, lowered), pa.array(~labelled))
    as_word = Counter(text.words.filter(unlabelled).to_pylist())
    as_name = Counter(word.lower() for word in text.words.filter(labelled).to_pylist())
    found = [span for span, word in candidates if as_word[word] > as_name[word]]

    every, doubted = Counter(span.label for span in spans), Counter(span.label for span in found)
    capitals = Counter(span.label for span, word in zip(spans, firsts, strict=True) if word != word.lower())
    names = {name for name in every if capitals[name] >= _CAPITALISED * every[name] and 2 * doubted[name] < every[name]}
    return [span for span in found if span.label in names]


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
        if after not in (")", ",", ";") or len(short) > _LONGEST_ABBREVIATION or sum(map(str.isupper, short)) < 2:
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


def with_corrected_spans(task: Task) -> tuple[Task, list[str]]:
    """The task less its `ordinary_openers` and with its `unlabelled_abbreviations`, and a notice of each."""
    corpus, notices = task.corpus, []
    if openers := ordinary_openers(corpus):
        notices.append(
            f"{len(openers):,} of the {len(corpus.entities):,} labels are left out as ordinary words that open a "
            f"sentence, such as {_commonest(corpus, openers)}. --set mend_labels=false keeps them."
        )
        left_out = set(openers)
        corpus = _with_spans(corpus, [span for span in corpus.entities if span not in left_out])
    if added := unlabelled_abbreviations(corpus):
        notices.append(
            f"Abbreviations that the text defines for labelled terms, such as {_commonest(corpus, added)}, add "
            f"{len(added):,} to the {len(corpus.entities):,} labels. --set mend_labels=false leaves them out."
        )
        corpus = _with_spans(corpus, sorted([*corpus.entities, *added], key=lambda span: span.start))
    return replace(task, corpus=corpus), notices


def _with_spans(corpus: Corpus, spans: Sequence[Span]) -> Corpus:
    return corpus.with_entities(spans, complete=False, outside=corpus.outside, soft=corpus.soft)


def _commonest(corpus: Corpus, spans: Sequence[Span]) -> str:
    words = Counter(corpus.sentences.words.take([span.start for span in spans]).to_pylist())
    return ", ".join(repr(word) for word, _ in words.most_common(3))
