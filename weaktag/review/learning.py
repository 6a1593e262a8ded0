"""One round of a review: `auto`'s voters learn from the answers, and choose the next questions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from weaktag.algorithms.algorithm import LEARNING_RATES
from weaktag.algorithms.auto import Auto
from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.checks import collapse_warnings
from weaktag.algorithms.clean_sentences import LEAST_ENTITIES, DevUse, complete_labels
from weaktag.algorithms.cupul.algorithm import ensemble_probabilities
from weaktag.algorithms.cupul.poll import votes_of
from weaktag.algorithms.paths import WeightedPaths
from weaktag.algorithms.protocols import Runner, Task
from weaktag.datasets.corpus import Corpus, Span, covered
from weaktag.datasets.words import Splitter
from weaktag.errors import WeaktagError
from weaktag.evaluation.audit import advise
from weaktag.evaluation.coverage import Coverage, HeldOut, bias_to_mark, estimate_coverage, estimated_bias
from weaktag.evaluation.excerpts import Excerpts, overlapping
from weaktag.evaluation.votes import Suspect, Votes, choose_sentences, missed_entities, pre_annotations, suspect_labels
from weaktag.models.architecture import BILSTM
from weaktag.models.hardware import default_device
from weaktag.models.heads import type_probabilities
from weaktag.models.inputs.sampling import Sample
from weaktag.models.tagger import Tagger
from weaktag.models.training.fit import Fit, FitResult, Objective, Prediction, Renewable, Stage
from weaktag.options import TrainingOptions
from weaktag.platform.runners import open_runner
from weaktag.platform.store import Store
from weaktag.platform.work import Observer
from weaktag.review.terms import Types
from weaktag.review.text import ReviewText

ALGORITHM = "auto"
_QUEUED_SENTENCES = 60
_STEPS, _BATCH, _LEAST_OTHERS = 30, 32, 200
_LEAST_MISTAKES, _POOR_F1 = 20, 0.6
_MIXED_BIAS = 0.25
"""The share of the bias towards O that stays beside tuned voters, which need none."""
_WORTH_ASKING = 0.5
"""A new term's least support. It is below an audit's, because here a wrong proposal costs one key."""

Clean = Mapping[int, Sequence[Span]]
"""The answered sentences' entities, by the sentence's number."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """Spans count the words of the review's text."""

    tagger: Tagger
    predicted: Sequence[Span]
    """The tagger's entities in the round's pool, and elsewhere the labels."""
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


@dataclass(frozen=True, eq=False)
class _Start:
    """The voters that every round starts from."""

    task: Task
    voters: Sequence[FitResult]
    held_out: Sequence[HeldOut]
    bias: float


class Learner:
    """Making one checks the settings and finds the encoder."""

    def __init__(self, text: ReviewText, recipe: TrainingOptions, splitter: Splitter) -> None:
        algorithm = make_algorithm(ALGORITHM, recipe.settings)
        assert isinstance(algorithm, Auto)
        if (algorithm.encoder or "").lower() == BILSTM:
            raise WeaktagError("A review retrains on a frozen transformer, so --encoder cannot be bilstm.")
        self._text, self._seed, self._splitter = text, recipe.seed, splitter
        # CUDA graphs only if asked for: their capture fails if another thread uses the GPU meanwhile, as Try it does.
        self._auto = replace(algorithm, cuda_graphs="cuda_graphs" in recipe.settings and algorithm.cuda_graphs)
        if algorithm.layers != 0:  # These settings are then the student's, which only Finish trains.
            self._auto = replace(self._auto, layers=0, decoder="crf", learning_rate=None)
        # The whole text decides the encoder, as it will for Finish.
        self._notices = self._auto.task(text.whole, None, self._seed, default_device()).notices
        self._auto = replace(self._auto, encoder=self._auto.encoder_for(text.whole))
        self._given = self._auto.task(text.corpus, None, self._seed, default_device())
        self._start: _Start | None = None
        self._mended: tuple[Types, Task, Sequence[FitResult]] | None = None

    def learn(self, types: Types, clean: Clean, barred: Collection[int], observer: Observer, *, terms: bool) -> Model:
        """Answers about terms change the voters' labels, and `clean` tunes them.

        `barred` sentences are not chosen, and without `terms` no term is.
        """
        store = Store()
        with open_runner("local", store, observer=observer) as runner:
            task, voters = self._weak_voters(types, runner)
            use, bias = self._use(task.corpus, clean)
            tuned = [] if use == "none" else self._tuned(task, runner, voters, clean)
        assert self._start is not None
        corpus, held_out = task.corpus, self._start.held_out
        # Even where the labels are poor, a few untuned voters make the tuned ones steadier.
        untuned = voters if use != "tuned" else () if self._auto.dev_use else voters[: len(voters) // 3]
        weights = [store.weights(member.checkpoint) for member in (*untuned, *tuned)]
        tagger = Tagger.of(
            task.architecture, weights, bias, device=task.device, precision=task.precision, splitter=self._splitter
        )
        tagger.tag("Ready.")  # The encoder loads in this thread: in another, that could draw on a fit's random numbers.
        pool = Sample(corpus, self._text.pool(corpus.entities, len(types) + len(clean)), 0, 0)
        feed, words = tagger.networks[0].feed(corpus.sentences, cache=True), corpus.sentences.positions(pool.sentences)
        predictions = [network.predict(feed, pool.sentences) for network in tagger.networks]
        if not tuned and voters is not self._start.voters and self._auto.chooses_bias:
            tagger.outside_bias = self._steady_bias(predictions, pool, types)
        unseen = [HeldOut(voter.words[words], voter.probabilities[words]) for voter in held_out]
        votes = votes_of(replace(task, corpus=pool.corpus), predictions, unseen, tagger.outside_bias)
        votes = replace(votes, tuned=bool(tuned))
        suspects = suspect_labels(votes) if terms or not tuned else []
        annotated = corpus.sentences.select(np.array(list(clean))) if clean else None
        passed_over = np.flatnonzero(np.isin(pool.sentences, list(barred))).tolist()
        chosen = choose_sentences(votes, _QUEUED_SENTENCES, annotated, barred=passed_over)
        return Model(
            tagger=tagger,
            predicted=pool.in_whole(votes.predicted),
            guesses=pool.in_whole(pre_annotations(votes, [suspect.span for suspect in suspects])),
            labels=corpus.entities,
            sentences=pool.sentences[chosen].tolist(),
            terms=self._terms(votes, suspects) if terms else [],
            coverage=estimate_coverage(corpus, held_out),
            warnings=[
                *self._notices,
                *collapse_warnings(votes.corpus, votes.predicted, votes.corpus.sentences),
            ],
        )

    def finishing_settings(self, types: Types, clean: Clean, observer: Observer) -> dict[str, Any]:
        """What makes `auto` keep all untuned voters where a round does.

        Its own cross-validation undervalues them, because the sentences were chosen for being hard for them.
        """
        if not clean:
            return {}
        with open_runner("local", Store(), observer=observer) as runner:
            use, bias = self._use(self._weak_voters(types, runner)[0].corpus, clean)
        return {"dev_use": use, "outside_bias": bias} if use == "mixed" else {}

    def _use(self, corpus: Corpus, clean: Clean) -> tuple[DevUse, float]:
        """Which voters tag, and their bias towards O. Tuning forgets some of what good labels have taught."""
        assert self._start is not None
        auto, bias = self._auto, self._start.bias
        use = auto.dev_use or ("tuned" if labels_are_poor(corpus, clean) else "mixed")
        if use == "none" or sum(map(len, clean.values())) < LEAST_ENTITIES:
            return "none", bias
        return use, bias * (_MIXED_BIAS if use == "mixed" else 0.0) if auto.chooses_bias else bias

    def _steady_bias(self, mended: Sequence[Prediction], pool: Sample, types: Types) -> float:
        """At which the mended voters mark as many of the pool's words as the first did, apart from the answered terms.

        A few answers would otherwise make them bolder or shyer about all other words.
        """
        assert self._start is not None
        start, text = self._start, self._text.corpus.sentences
        words = text.positions(pool.sentences)
        others = ~covered((span for term in types for span in self._text.occurrences.of(term)), text.word_count)
        first = [replace(voter.predicted, emissions=voter.predicted.emissions[words]) for voter in start.voters]
        before, now = (
            type_probabilities(each, pool.corpus.sentences, start.task.architecture)[others[words]]
            for each in (first, mended)
        )
        marked = before[:, 1:].max(1) > before[:, 0] * np.exp(start.bias)
        return bias_to_mark(marked.sum(), now) if len(now) else start.bias

    def _weak_voters(self, types: Types, runner: Runner) -> tuple[Task, Sequence[FitResult]]:
        if self._mended is None or list(self._mended[0].items()) != list(types.items()):
            self._mended = types, *self._after_terms(types, runner)
        return self._mended[1:]

    def _after_terms(self, types: Types, runner: Runner) -> tuple[Task, Sequence[FitResult]]:
        """The voters are trained once, on the labels as given, and go on for a few steps where answers mend those.

        If the answers add or remove a whole type, the heads no longer fit, and the voters start again.
        """
        corpus = self._text.occurrences.mended_corpus(types)
        if not corpus.entities:
            raise WeaktagError("Your answers about terms leave no labelled entity to learn from. Change one of them.")
        task = self._auto.task(corpus, None, self._seed, self._given.device)
        if self._start is None or self._start.task.architecture != task.architecture:
            self._start = self._voted(self._given if task.architecture == self._given.architecture else task, runner)
        if not len(mended := _differing_sentences(self._start.task.corpus, corpus)):
            return task, self._start.voters
        # Other sentences among them keep the voters from forgetting the rest.
        others = np.random.default_rng(self._seed).permutation(len(corpus.sentences))
        subset = np.union1d(mended, others[: max(len(mended), _LEAST_OTHERS)])
        cupul = self._auto.voting(task, own_rate=True)
        risk = cupul.voters_risk(task)
        fits = [
            self._continued(task, "mending", index, voter, cupul.voter(task, risk, index).stages[0].objective, subset)
            for index, voter in enumerate(self._start.voters)
        ]
        return task, runner.run(fits)

    def _voted(self, task: Task, runner: Runner) -> _Start:
        auto = self._auto
        voters, held_out = auto.voting(task, own_rate=True).vote(task, runner, hold_out=True)
        coverage = estimate_coverage(task.corpus, held_out)
        if coverage is None or not auto.chooses_bias:
            return _Start(task, voters, held_out, auto.outside_bias or 0.0)
        return _Start(task, voters, held_out, estimated_bias(coverage, ensemble_probabilities(task, voters)))

    def _tuned(self, task: Task, runner: Runner, voters: Sequence[FitResult], clean: Clean) -> list[FitResult]:
        numbers = np.array(sorted(clean))
        entities = [span for number in numbers for span in clean[number]]
        labels = WeightedPaths(complete_labels(task, entities, task.corpus.sentences))
        return runner.run(
            [self._continued(task, "tuning", index, voter, labels, numbers) for index, voter in enumerate(voters)]
        )

    def _continued(
        self, task: Task, role: str, index: int, voter: FitResult, objective: Objective | Renewable, subset: np.ndarray
    ) -> Fit:
        """A few more steps on some sentences, where they stand in the text, whose features are on the disk."""
        auto = self._auto
        size = min(auto.batch_size, _BATCH)
        stage = Stage(role, objective, min(auto.length(task), max(_STEPS, len(subset) // 32)))
        rate = (auto.learning_rate or LEARNING_RATES["frozen"]) / 3
        return auto.fit(
            task, role, stage, index=index, subset=subset, start=voter.checkpoint, batch_size=size, learning_rate=rate
        )

    def _terms(self, votes: Votes, suspects: Sequence[Suspect]) -> list[tuple[str, str]]:
        """By the number of labels that an answer is expected to change. A term that occurs once is not worth it."""
        excerpts, case = Excerpts(votes.corpus), self._text.occurrences.case
        found = [*missed_entities(votes), *(suspect.suggestion for suspect in suspects if suspect.suggestion)]
        advice = advise(votes, excerpts, None, case, found, trusted=True, least_support=_WORTH_ASKING)
        changes = [(term.matches * (1 - term.support), term) for term in advice.harmful]
        changes += [(term.matches * term.support, term) for term in advice.new]
        return [(term.term, term.type) for _, term in sorted(changes, key=lambda it: -it[0]) if term.matches > 1]


def labels_are_poor(corpus: Corpus, clean: Clean) -> bool:
    """Whether the answered sentences show that the weak labels are often wrong, or miss much."""
    bounds = corpus.sentences.bounds
    answered = {(span.start, span.end, span.label) for spans in clean.values() for span in spans}
    labels = [span for number in clean for span in overlapping(corpus.entities, bounds[number], bounds[number + 1])]
    right = sum(any((span.start, span.end, label) in answered for label in span.labels) for span in labels)
    mistakes = len(labels) + len(answered) - 2 * right
    return mistakes >= _LEAST_MISTAKES and 2 * right < _POOR_F1 * (len(labels) + len(answered))


def _differing_sentences(one: Corpus, other: Corpus) -> np.ndarray:
    """Those in which two labellings of one text differ."""
    first, second = ({(it.start, it.end, it.labels) for it in (*each.entities, *each.outside)} for each in (one, other))
    return np.unique(one.sentences.bounds.searchsorted([start for start, _, _ in first ^ second], side="right") - 1)
