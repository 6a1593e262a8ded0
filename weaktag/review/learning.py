"""One round of a review: `auto`'s voters learn from the answers, and choose the next questions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from weaktag.algorithms.auto import Auto
from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.checks import collapse_warnings, language_warnings
from weaktag.algorithms.clean_sentences import DevUse, complete_labels, enough, tuning
from weaktag.algorithms.cupul.algorithm import CuPUL, estimated_bias
from weaktag.algorithms.cupul.poll import votes_of
from weaktag.algorithms.paths import WeightedPaths
from weaktag.algorithms.protocols import Runner, Task
from weaktag.datasets.corpus import Corpus, Span
from weaktag.datasets.words import Splitter
from weaktag.errors import WeaktagError
from weaktag.evaluation.audit.labels import Suspect, missed_entities, suspect_labels
from weaktag.evaluation.audit.selection import choose_sentences, pre_annotations
from weaktag.evaluation.audit.terms import advise
from weaktag.evaluation.audit.votes import Votes
from weaktag.evaluation.coverage import Coverage, HeldOut, estimate_coverage
from weaktag.models.architecture import BILSTM
from weaktag.models.hardware import default_device
from weaktag.models.tagger import Tagger
from weaktag.models.training.fit import Fit, FitResult
from weaktag.platform.execution.runners import open_runner
from weaktag.platform.execution.store import Store
from weaktag.platform.execution.work import Observer
from weaktag.platform.runs.train import Recipe
from weaktag.review.terms import Types
from weaktag.review.text import ReviewText

ALGORITHM = "auto"
_QUEUED_SENTENCES = 60
_LEAST_STEPS, _LEAST_OTHERS = 30, 200
_TUNED_ALONE = 40
"""With fewer clean sentences than this, the voters from before tuning keep half of the say."""
_WORTH_ASKING = 0.5
"""A new term's least support. It is below an audit's, because here a wrong proposal costs one key."""

Clean = Mapping[int, Sequence[Span]]
"""The answered sentences' entities, by the sentence's number."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """Spans count the words of the review's text."""

    tagger: Tagger
    predicted: Sequence[Span]
    guesses: Sequence[Span]
    """What the page marks: until the voters are tuned, the labels that they do not doubt come first."""
    labels: Sequence[Span]
    """The weak labels after the answers about terms."""
    sentences: Sequence[int]
    """To ask about, the most useful first."""
    terms: Sequence[tuple[str, str]]
    """The same for terms, each with its likely type."""
    coverage: Coverage | None
    warnings: Sequence[str]


class Learner:
    """Making one checks the settings and finds the encoder."""

    def __init__(self, text: ReviewText, recipe: Recipe, splitter: Splitter) -> None:
        algorithm = make_algorithm(ALGORITHM, recipe.settings)
        assert isinstance(algorithm, Auto)
        if algorithm.encoder.lower() == BILSTM:
            raise WeaktagError("A review retrains on a frozen transformer, so --encoder cannot be bilstm.")
        self._text, self._seed, self._splitter = text, recipe.seed, splitter
        # No CUDA graphs: their capture fails if another thread uses the GPU meanwhile, as Try it does.
        self._auto = replace(algorithm, cuda_graphs=False)
        if algorithm.layers != 0:  # These settings are then the student's, which only Finish trains.
            self._auto = replace(self._auto, layers=0, decoder="crf", learning_rate=None)
        self._first = self._task(text.corpus)
        self._voted: tuple[Task, list[FitResult], list[HeldOut]] | None = None

    def learn(self, types: Types, clean: Clean, barred: Collection[int], observer: Observer) -> Model:
        """Answers about terms change the voters' labels, and `clean` tunes them. `barred` sentences are not chosen."""
        corpus = self._text.occurrences.mended_corpus(types)
        if not corpus.entities:
            raise WeaktagError("Your answers about terms leave no labelled entity to learn from. Change one of them.")
        task, auto, store = self._task(corpus), self._auto, Store()
        cupul = auto.voting(task, own_rate=True)
        with open_runner("local", store, observer=observer) as runner:
            voters, held_out = self._voters(cupul, task, runner)
            use, tuned = self._tuned(cupul, task, runner, voters, clean)
        coverage, bias = estimate_coverage(corpus, held_out), auto.outside_bias or 0.0
        if use == "none" and coverage and auto.chooses_bias:
            bias = estimated_bias(task, voters, coverage)
        members = [*(voters if use != "tuned" else ()), *tuned]
        votes = replace(votes_of(task, [it.predicted for it in members], held_out, bias), tuned=bool(tuned))
        suspects = suspect_labels(votes)
        annotated = corpus.sentences.select(np.array(list(clean))) if clean else None
        weights = [store.weights(member.checkpoint) for member in members]
        tagger = Tagger.of(
            task.architecture, weights, bias, device=task.device, precision=task.precision, splitter=self._splitter
        )
        tagger.tag("Ready.")  # The encoder loads in this thread: in another, that could draw on a fit's random numbers.
        return Model(
            tagger=tagger,
            predicted=votes.predicted,
            guesses=pre_annotations(votes, [suspect.span for suspect in suspects]),
            labels=corpus.entities,
            sentences=choose_sentences(votes, _QUEUED_SENTENCES, annotated, barred=barred),
            terms=self._terms(votes, suspects),
            coverage=coverage,
            warnings=[
                *language_warnings(corpus, auto.encoder),
                *collapse_warnings(corpus, votes.predicted, corpus.sentences),
            ],
        )

    def _task(self, corpus: Corpus) -> Task:
        return self._auto.task(corpus, None, self._seed, default_device())

    def _voters(self, cupul: CuPUL, task: Task, runner: Runner) -> tuple[list[FitResult], list[HeldOut]]:
        """They are trained once, on the labels as given, and go on for a few steps where answers have mended those.

        If the answers remove a whole type, the heads no longer fit, and they start again.
        """
        basis = self._first if task.architecture == self._first.architecture else task
        if self._voted is None or self._voted[0] is not basis:
            self._voted = basis, *cupul.vote(basis, runner, hold_out=True)
        _, voters, held_out = self._voted
        if not len(mended := _differing_sentences(basis.corpus, task.corpus)):
            return voters, held_out
        # Other sentences among them keep the voters from forgetting the rest.
        others = np.random.default_rng(self._seed).permutation(len(task.corpus.sentences))
        subset, risk = np.union1d(mended, others[: max(len(mended), _LEAST_OTHERS)]), cupul.voters_risk(task)

        def continued(fit: Fit, voter: FitResult) -> Fit:
            stage = replace(fit.stages[0], steps=min(fit.steps, max(_LEAST_STEPS, len(subset) // fit.batch_size)))
            rate = fit.learning_rate / 3
            return replace(
                fit, role="mending", stages=(stage,), subset=subset, start=voter.checkpoint, learning_rate=rate
            )

        return runner.run([continued(cupul.voter(task, risk, index), it) for index, it in enumerate(voters)]), held_out

    def _tuned(
        self, cupul: CuPUL, task: Task, runner: Runner, voters: Sequence[FitResult], clean: Clean
    ) -> tuple[DevUse, list[FitResult]]:
        numbers, text = sorted(clean), task.corpus.sentences
        entities = [span for number in numbers for span in clean[number]]
        dev = Corpus.of((self._text.record(number, entities) for number in numbers), complete=True)
        use = self._auto.dev_use or ("mixed" if len(clean) < _TUNED_ALONE else "tuned")
        if use == "none" or not enough(dev):
            return "none", []
        risk = cupul.voters_risk(task)
        fits = tuning(replace(task, dev=dev), [cupul.voter(task, risk, it) for it in range(len(voters))], voters)
        # The sentences are trained on where they stand in the text, whose features are already on the disk.
        stage = replace(fits[0].stages[0], objective=WeightedPaths(complete_labels(task, entities, text)))
        subset, everything = np.array(numbers), np.arange(len(text))
        return use, runner.run(
            [replace(it, text=text, subset=subset, stages=(stage,), predict=everything) for it in fits]
        )

    def _terms(self, votes: Votes, suspects: Sequence[Suspect]) -> list[tuple[str, str]]:
        """By the number of labels that an answer is expected to change. A term that occurs once is not worth it."""
        occurrences = self._text.occurrences
        found = [*missed_entities(votes), *(suspect.suggestion for suspect in suspects if suspect.suggestion)]
        advice = advise(
            votes, occurrences.excerpts, None, occurrences.case, found, trusted=True, least_support=_WORTH_ASKING
        )
        changes = [(term.matches * (1 - term.support), term) for term in advice.harmful]
        changes += [(term.matches * term.support, term) for term in advice.new]
        return [(term.term, term.type) for _, term in sorted(changes, key=lambda it: -it[0]) if term.matches > 1]


def _differing_sentences(one: Corpus, other: Corpus) -> np.ndarray:
    """Those in which two labellings of one text differ."""
    first, second = ({(it.start, it.end, it.labels) for it in (*each.entities, *each.outside)} for each in (one, other))
    return np.unique(one.sentences.bounds.searchsorted([start for start, _, _ in first ^ second], side="right") - 1)
