"""The text that a student learns from, with its teacher's probabilities (Hinton et al. 2015)."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from weaktag.datasets.corpus import Sentences, Span
from weaktag.errors import WeaktagError
from weaktag.models.distillation.variations import variations
from weaktag.models.inputs.features import Report, cached_rows, identity_of, is_cached
from weaktag.models.structure.decoding import combine, marginals
from weaktag.models.structure.tags import OUTSIDE, TagSet
from weaktag.models.tagger import Tagger

log = logging.getLogger(__name__)

_HELD_OUT_SHARE, _MOST_HELD_OUT_WORDS = 0.08, 12_000
_LONGEST_PASSAGE = 20
"""Sentences are held out in passages, since neighbours share their names."""
_BLOCK_WORDS = 50_000
"""Variations are labelled and cached in blocks, so a student that wants more reuses those of one that wanted fewer."""
_SECONDS_BETWEEN_LINES = 15


@dataclass(frozen=True, eq=False)
class TransferSet:
    sentences: Sentences
    probabilities: np.ndarray
    """[words, the teacher's tags], float16, after the teacher's bias towards O."""
    held_out: Sentences
    """Given text that is not among `sentences`, not even varied."""


def transfer_set(teacher: Tagger, digest: str, texts: Sequence[Sentences], varied_words: int, seed: int) -> TransferSet:
    """From `texts` and `varied_words` of their variations. What the teacher with this `digest` finds is cached."""
    random, given = np.random.default_rng(seed), Sentences.joined(texts)
    if len(given) < 2 or (held := _held_out(given, random)).all():
        raise WeaktagError("The text has too few different sentences to teach a student. Give more with --text.")
    log.info(f"The run's tagger labels {given.word_count:,} words, and {varied_words:,} in variations of them.")
    kept, held_out = given.select(np.flatnonzero(~held)), given.select(np.flatnonzero(held))
    known = np.concatenate([_probabilities(teacher, digest, text) for text in texts])[np.repeat(~held, given.lengths)]
    parts, tables = [kept], [known]
    varied = variations(kept, _runs(known, kept, teacher), teacher.pretrained, random)
    for done in range(0, varied_words, _BLOCK_WORDS):
        parts.append(_next_words(varied, min(_BLOCK_WORDS, varied_words - done)))
        tables.append(_probabilities(teacher, digest, parts[-1]))
    return TransferSet(Sentences.joined(parts), np.concatenate(tables), held_out)


def _next_words(sentences: Iterator[list[str]], words: int) -> Sentences:
    taken = []
    while words > 0:
        taken.append(next(sentences))
        words -= len(taken[-1])
    return Sentences.of(taken)


def _held_out(text: Sentences, random: np.random.Generator) -> np.ndarray:
    """[sentences]: true for at least one, and for all its copies, which would flatter the student."""
    passages = np.arange(len(text)) // int(np.clip(len(text) // 100, 1, _LONGEST_PASSAGE))
    count = int(passages[-1]) + 1
    share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT_WORDS / text.word_count)
    drawn = np.isin(passages, random.choice(count, max(1, round(share * count)), replace=False))
    held = {tuple(text[index]) for index in np.flatnonzero(drawn).tolist()}
    return np.array([tuple(text[index]) in held for index in range(len(text))])


def _probabilities(teacher: Tagger, digest: str, text: Sentences) -> np.ndarray:
    tags, network = TagSet.of(teacher.architecture), teacher.networks[0]
    bias = teacher.outside_bias * (np.arange(len(tags)) == OUTSIDE)

    def of(sentences: Sentences, cache: bool) -> np.ndarray:
        combined = combine(teacher.predictions(sentences, cache), sentences, tags)
        return marginals(combined, sentences, bias).astype(np.float16)

    # Training left the frozen encoder's features of its text, and without the encoder a tagger takes no time.
    features = identity_of(teacher.architecture, network.device, network.precision, text)
    if teacher.architecture.layers == 0 and is_cached(features):
        return of(text, cache=True)
    identity = ["probabilities", digest, network.device, network.precision, text]
    rows = cached_rows(identity, len(tags), lambda: text.bounds, lambda some: of(text.select(some), False), _reporter())
    return rows[np.arange(text.word_count)]


def _runs(probabilities: np.ndarray, text: Sentences, teacher: Tagger) -> list[Span]:
    """The runs of words whose likeliest type is the same, which is near enough to the entities for varying them."""
    path = TagSet.of(teacher.architecture).by_class(probabilities).argmax(1)
    starts, ends = TagSet(teacher.types, bioes=False).edges(path, text.bounds)
    return [Span(start, end, teacher.types[path[start] - 1]) for start, end in zip(starts, ends, strict=True)]


def _reporter() -> Report:
    said = time.monotonic()

    def report(activity: str, done: int, total: int) -> None:
        nonlocal said
        if time.monotonic() - said >= _SECONDS_BETWEEN_LINES:
            said = time.monotonic()
            log.info(f"  labelling {done / total:.0%}")

    return report
