"""Distillation (Hinton et al. 2015): a tagger labels text for a smaller network, which an export then holds."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from weaktag.datasets.corpus import Sentences
from weaktag.datasets.spans import Span
from weaktag.errors import WeaktagError
from weaktag.models.architecture import Architecture, Convolutional
from weaktag.models.features import Report, cached_rows, identity_of, is_cached
from weaktag.models.hardware import default_precision
from weaktag.models.inference import TagSet
from weaktag.models.networks.pretrained import Pretrained
from weaktag.models.objectives import Scores
from weaktag.models.tagger import Tagger
from weaktag.models.training.fit import Fit, Stage
from weaktag.throttle import Throttle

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
        raise WeaktagError("The text has too few different sentences to distil a student. Give more with --text.")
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
    head, network = teacher.head, teacher.networks[0]

    def of(sentences: Sentences, cache: bool) -> np.ndarray:
        combined = head.combined(teacher.predictions(sentences, cache), sentences, teacher.description.outside_bias)
        return head.probabilities([combined], sentences).astype(np.float16)

    # Training left the frozen encoder's features of its text, and without the encoder a tagger takes no time.
    features = identity_of(teacher.architecture, network.device, network.precision, text)
    if teacher.architecture.layers == 0 and is_cached(features):
        return of(text, cache=True)
    identity = ["probabilities", digest, network.device, network.precision, text]
    rows = cached_rows(identity, len(head), lambda: text.bounds, lambda some: of(text.select(some), False), _reporter())
    return rows[np.arange(text.word_count)]


def _runs(probabilities: np.ndarray, text: Sentences, teacher: Tagger) -> list[Span]:
    """The runs of words whose likeliest type is the same, which is near enough to the entities for varying them."""
    path = teacher.head.by_class(probabilities).argmax(1)
    starts, ends = TagSet(teacher.types, bioes=False).edges(path, text.bounds)
    return [Span(start, end, teacher.types[path[start] - 1]) for start, end in zip(starts, ends, strict=True)]


def _reporter() -> Report:
    throttle = Throttle(_SECONDS_BETWEEN_LINES)

    def report(activity: str, done: int, total: int) -> None:
        if throttle.due():
            log.info(f"  labelling {done / total:.0%}")

    return report


_BATCH = 32
_MOST_VARIATIONS = 20
"""Of each sentence. Only a very short text reaches this."""


@dataclass(frozen=True, kw_only=True)
class Student:
    """A network, and how it is trained."""

    layers: float = 0.0
    """The share of the encoder's layers that it keeps, from the bottom."""
    convolutions: int = 0
    """If any, they take the place of all the layers."""
    units: int = 0
    words: int
    """A text with fewer is filled up with variations."""
    epochs: float
    learning_rate: float

    def varied_words(self, given: int) -> int:
        return min(max(0, self.words - given), _MOST_VARIATIONS * given)

    def architecture(self, teacher: Tagger, digest: str) -> Architecture:
        own = teacher.architecture
        shared = replace(
            own,
            encoder=teacher.pretrained.encoder,
            revision=digest,
            depth=self.convolutions or max(1, round(self.layers * own.depth)),
            layers="all",
            train_embeddings=False,
            attention_dropout=False,
        )
        return Convolutional(**asdict(shared), units=self.units) if self.convolutions else shared

    def fit(self, teacher: Tagger, digest: str, text: TransferSet, bio: bool, seed: int) -> Fit:
        """With `bio`, it has no CRF, and its types are the tags `B-X` and `I-X`."""
        architecture, targets, device = (
            self.architecture(teacher, digest),
            text.probabilities,
            teacher.pretrained.device,
        )
        if bio:
            targets = teacher.head.as_bio(targets, text.sentences.bounds)
            types = tuple(f"{part}-{name}" for name in architecture.types for part in "BI")
            architecture = replace(architecture, decoder="softmax", types=types, longest=0, nested=False)
        steps = math.ceil(self.epochs * len(text.sentences) / _BATCH)
        return Fit(
            role="student",
            architecture=architecture,
            device=device,
            precision=default_precision(device),
            text=text.sentences,
            stages=(Stage("distillation", TeacherProbabilities(torch.from_numpy(targets)), steps),),
            batch_size=_BATCH,
            learning_rate=self.learning_rate,
            seed=seed,
            keep_weights=True,
        )


SMALL = Student(layers=1 / 3, words=150_000, epochs=1, learning_rate=2e-4)
TINY = Student(convolutions=3, units=128, words=150_000, epochs=8, learning_rate=3e-3)


@dataclass(frozen=True)
class TeacherProbabilities:
    """Cross-entropy with the teacher, word by word.

    A student with a CRF learns no transitions from it, and so decodes as an ensemble does: by its probabilities, with
    the illegal paths ruled out.
    """

    probabilities: Tensor
    """[words, tags]."""

    def loss(self, scores: Scores) -> Tensor:
        return scores.mean(scores.cross_entropy(self.probabilities))
