"""What an algorithm is given, what it may ask for and what it returns, and its labels as tensors for a loss."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from weaktag.datasets.corpus import Corpus, Sentences
from weaktag.datasets.spans import Misfit, Span
from weaktag.evaluation.coverage import Coverage
from weaktag.models.architecture import Architecture, Device, Precision
from weaktag.models.features import Sample
from weaktag.models.heads import Head, head_of
from weaktag.models.inference import FORBIDDEN, OUTSIDE, Calibration, Prediction
from weaktag.models.objectives import Scores, SparseRows, WordRows
from weaktag.models.training.fit import Fit, FitResult


@dataclass(frozen=True, kw_only=True)
class Task:
    """All that an algorithm may know. Test labels are not here."""

    corpus: Corpus
    """The training text with its known spans."""
    dev: Corpus | None
    seed: int
    architecture: Architecture
    device: Device
    precision: Precision
    encoder_depth: int | None = None
    """The pretrained encoder's number of layers, of which the architecture may keep fewer."""
    gold: Sequence[Span] | None = None
    """The training text's gold entities, only for an algorithm that `simulates_user`."""
    sample: Sample | None = None
    """Set if `corpus` is only a sample of the training text."""
    notices: Sequence[str] = ()
    """What was chosen for the user and is worth a line in the run's report."""

    @property
    def head(self) -> Head:
        return head_of(self.architecture)

    @property
    def all_sentences(self) -> np.ndarray:
        """The numbers of the training sentences, for a fit's `predict`."""
        return np.arange(len(self.corpus.sentences))


class Runner(Protocol):
    def run(self, fits: Sequence[Fit]) -> list[FitResult]:
        """Train the fits that the store lacks, side by side where possible, and return all results in order."""
        ...


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A tagger, as the fits that it is made of, and what the algorithm learnt on the way."""

    members: Sequence[FitResult]
    """Fits that kept their weights and evaluated the dev set. The tagger averages their probabilities."""
    outside_bias: float = 0.0
    """Added to the score of O when tagging."""
    steps: Mapping[str, Sequence[FitResult]] = field(default_factory=dict)
    """Earlier ensembles that are worth a dev score, by name, such as the voters."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON values for `result.json`."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    """Numbers of the algorithm's own, for `result.json` and MLflow."""
    completed: Sequence[Span] | None = None
    """The known and the recovered entities of the training text, as in `Corpus.entities`, with confidences."""
    trained_on_dev: bool = False
    """If so, no score on the dev set may be shown as a validation score. A fit's `best_on` implies it."""
    notices: Sequence[str] = ()
    coverage: Coverage | None = None
    """How much of the entities the labels cover, if the algorithm estimated it."""
    calibration: Calibration | None = None
    """Turns the spans' confidences into the scores that the tagger gives."""


def known_tags(task: Task) -> torch.Tensor:
    """[words, tags]: the tags that the labels allow. An unknown word's row is all False; an O term's allows O."""
    return sparse_known_tags(task)[:]


def sparse_known_tags(task: Task) -> SparseRows:
    """`known_tags`, in about a byte for each word."""
    rows, codes = task.head.known_rows(task.corpus.entities, task.corpus.sentences.word_count)
    if task.corpus.outside:
        codes[task.corpus.known_outside] = len(rows)
        rows = np.vstack([rows, np.arange(len(task.head)) == OUTSIDE])
    return SparseRows.of(rows, codes)


def known_types(task: Task) -> Tensor:
    """[words]: 0 if unlabelled, else the type's number from 1. An ambiguous word counts with the first of its types."""
    classes = torch.from_numpy(task.head.classes)
    return sparse_known_tags(task).map(lambda known: classes[known.byte().argmax(1)])[:]


def marginals(prediction: Prediction, sentences: Sentences, bias: Tensor | np.ndarray | float = 0.0) -> Tensor:
    """[words, tags]: each tag's probability, after adding `bias` to the emissions."""
    return torch.from_numpy(prediction.plus(np.asarray(bias, dtype=np.float32)).marginals(sentences.bounds))


def soft_tags(task: Task) -> SparseRows | None:
    """[words, tags]: each tag's probability, if several sources were weighed. A word that none marks is O."""
    corpus = task.corpus
    return SparseRows.of(*task.head.soft_rows(corpus.soft, corpus.sentences.word_count)) if corpus.soft else None


def labels_as_given(task: Task) -> SparseRows:
    """[words, tags]: the log q that takes every unlabelled word for O, and follows soft labels where there are any."""
    if (soft := soft_tags(task)) is not None:
        return soft.map(lambda rows: rows.log().clamp(min=FORBIDDEN))
    return hard_labels(task)


def hard_labels(task: Task) -> SparseRows:
    """[words, tags]: the log q of the corpus's entities, which takes every other word for O."""
    return sparse_known_tags(task).map(unknown_as_outside).map(only)


def complete_labels(task: Task, entities: Sequence[Span], sentences: Sentences) -> SparseRows:
    """[words, tags]: the log q of labels that miss nothing. The words of a `Misfit` may have any tag."""
    rows, codes = task.head.known_rows((span for span in entities if type(span) is Span), sentences.word_count)
    for span in entities:
        if isinstance(span, Misfit):
            words = codes[span.start : span.end]
            words[words == 0] = len(rows)
    rows = np.vstack([rows, np.ones_like(rows[0])])
    return SparseRows.of(rows, codes).map(unknown_as_outside).map(only)


@dataclass(frozen=True)
class WeightedPaths:
    """log Z - log Σ_y exp(score(y) + Σ_t log q_t(y_t)), for each word of the batch.

    Simple, M-CRF and both k-fold methods share this loss (Jie et al. 2019, §3), and differ only in q.
    """

    log_q: WordRows
    """[words, tags]."""

    def loss(self, scores: Scores) -> Tensor:
        return -scores.log_likelihood(self.log_q) / scores.real.sum()


def only(allowed: Tensor) -> Tensor:
    """[words, tags]: the log q that is 1 for allowed tags and 0 for the others."""
    return torch.where(allowed, 0.0, FORBIDDEN)


def unknown_as_outside(known: Tensor) -> Tensor:
    allowed = known.clone()
    allowed[:, OUTSIDE] |= ~known.any(1)
    return allowed


def unknown_as_anything(known: Tensor) -> Tensor:
    return known | ~known.any(1, keepdim=True)
