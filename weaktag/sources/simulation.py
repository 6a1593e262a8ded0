"""What an experiment takes from a corpus with gold labels: samples, clean sentences and a dictionary."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from weaktag.datasets.corpus import Corpus
from weaktag.errors import WeaktagError, counted
from weaktag.sources.dictionaries.dictionary import Dictionary

_LEAST_REGULAR = 0.6
"""A string that is an entity in a smaller share of its occurrences is no term: nobody would list "in" or "May"."""


def sample(corpus: Corpus, sentences: int | None, rows: Iterable[int] | None = None, seed: int = -1) -> list[int]:
    """Random records, of `rows` or of all, until they have that many sentences. A smaller sample lies within a larger.

    The default `seed` is no run's, so all runs have the same sample and share its cached features.
    """
    rows = range(len(corpus)) if rows is None else rows
    if sentences is None:
        return list(rows)
    counts, taken = _sentence_counts(corpus), []
    for row in sorted(rows, key=lambda row: hashlib.sha256(f"{seed} {row}".encode()).digest()):
        if sentences <= 0:
            break
        taken.append(row)
        sentences -= counts[row]
    return sorted(taken)


def text_and_clean(
    corpus: Corpus, text_sentences: int | None, clean_sentences: int, seed: int, scored: Iterable[Corpus]
) -> tuple[list[int], list[int]]:
    """The records to label weakly, and the clean ones, whose texts are neither among those nor in a `scored` set.

    With `text_sentences`, the text is the same whatever the clean sentences are. Without, it is all that they leave.
    """
    texts = corpus.table["text"].to_pylist()
    reserved = sample(corpus, text_sentences or 0)
    used = {texts[row] for row in reserved}.union(*(other.table["text"].to_pylist() for other in scored))
    free = {text: row for row, text in enumerate(texts) if text not in used}.values()
    counts = _sentence_counts(corpus)
    if (left := sum(counts[row] for row in free)) < clean_sentences:
        raise WeaktagError(
            f"--clean-sentences is {clean_sentences:,}, but the input has {counted(left, 'sentence')} apart from those "
            f"in use. Lower it{', or --text-sentences' if reserved else ''}."
        )
    clean = sample(corpus, clean_sentences, free, seed)
    annotated = {texts[row] for row in clean}
    return reserved or [row for row, text in enumerate(texts) if text not in annotated], clean


def records_at(corpus: Corpus, rows: Sequence[int]) -> Corpus:
    """`rows` are sorted, and none is there twice."""
    if len(rows) == len(corpus):
        return corpus
    return Corpus(corpus.table.take(rows), corpus.complete) if rows else corpus.slice(0, 0)


def gold_dictionary(gold: Corpus, terms: int | None, share: float | None, seed: int) -> Dictionary:
    """Each type's `terms` most frequent strings, or a random `share` of all. A string has its most frequent type."""
    words = tuple(gold.sentences.words.to_pylist())
    types: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for span in gold.entities:
        types[words[span.start : span.end]][span.label] += 1
    lengths, bounds = {len(string) for string in types}, gold.sentences.bounds.tolist()
    occurrences = Counter(
        string
        for first, last in pairwise(bounds)
        for length in lengths
        for start in range(first, last - length + 1)
        if (string := words[start : start + length]) in types
    )
    by_type = defaultdict(list)
    for string, counts in sorted(types.items(), key=lambda item: -item[1].total()):
        if counts.total() / occurrences[string] >= _LEAST_REGULAR:
            by_type[counts.most_common(1)[0][0]].append(" ".join(string))
    if not by_type:
        raise WeaktagError(
            "No string of the text is regularly a gold entity, so it gives no dictionary. Use more text."
        )
    dictionary = Dictionary.of((term, label) for label, strings in by_type.items() for term in strings[:terms])
    return dictionary.sample(share, seed) if share else dictionary


def _sentence_counts(corpus: Corpus) -> list[int]:
    return [len(ends) for ends in corpus.table["sentence_ends"].to_pylist()]
