"""Voters: a few models that learn the same weak labels with different seeds, and whose mean is a tagger.

`auto`, `cupul`, the audit and the review all train them here. Voters also estimate how many entities the labels miss,
which sets their bias towards O, and they can go on to learn from clean sentences.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from weaktag.algorithms.task import Runner, Task, WeightedPaths, complete_labels
from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import covered
from weaktag.datasets.words import Splitter
from weaktag.evaluation.coverage import Coverage, HeldOut, estimate_coverage, estimated_bias, types_with_few_strings
from weaktag.evaluation.votes import Votes
from weaktag.models.digests import derive_seed
from weaktag.models.features import Sample
from weaktag.models.inference import OUTSIDE
from weaktag.models.objectives import SparseRows
from weaktag.models.tagger import Tagger
from weaktag.models.training.fit import Checkpoint, Fit, FitResult, Prediction, Stage, Weights

DevUse = Literal["none", "mixed", "tuned"]
"""Which voters tag: the untuned ones, those that were tuned on clean sentences, or those and one untuned."""

LEAST_ENTITIES = 15
"""Fewer clean ones are not trained on."""
_ENTITIES_PER_STEP, _LEAST_STEPS, _MOST_STEPS = 4, 8, 300
"""Tuning goes further the more the clean sentences have to teach. On few, a voter would forget the weak labels."""
_READ_PER_STEP = 10
"""Sentences that a language model has read."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Voters:
    """Get them from `Voters.train`. `tuned_on` returns new voters, and leaves these as they are."""

    task: Task
    runner: Runner
    fits: Sequence[Fit]
    results: Sequence[FitResult]
    """The untuned voters."""
    held_out: Sequence[HeldOut]
    coverage: Coverage | None
    given_bias: float | None
    """The user's bias towards O, which goes for every ensemble. With None, the bias is estimated."""
    untuned_bias: float
    """The estimated bias. It is for the untuned voters only, since tuned ones have seen how many entities there are."""
    use: DevUse = "none"
    tuning: Sequence[Fit] = ()
    """The fits that tune each voter on the clean sentences."""

    @classmethod
    def train(
        cls,
        task: Task,
        runner: Runner,
        fits: Sequence[Fit],
        count: int,
        folds: Sequence[np.ndarray],
        bias: float | None,
    ) -> "Voters":
        """The first `count` fits are the voters. The last ones, which may be the same, each hold out one of `folds`."""
        results = runner.run(fits)
        unseen = zip(folds, results[len(fits) - len(folds) :], strict=True)
        held_out = [HeldOut.of(words, _probabilities(task, [result])) for words, result in unseen]
        coverage = estimate_coverage(task.corpus, task.architecture.types, held_out)
        return cls(
            task=task,
            runner=runner,
            fits=fits[:count],
            results=results[:count],
            held_out=held_out,
            coverage=coverage,
            given_bias=bias,
            untuned_bias=_estimated_bias(task, results[:count], coverage, bias),
        )

    @property
    def bias(self) -> float:
        """What the ensemble as a whole adds to the score of O."""
        return (self.given_bias or 0.0) + (self.untuned_bias if self.use == "none" else 0.0)

    def bias_for(self, task: Task, model: FitResult) -> float:
        """The bias, by the same rule, for a model of another task that has predicted the same training text."""
        return self.given_bias or _estimated_bias(task, [model], self.coverage, self.given_bias)

    def with_read_sentences(self) -> "Voters":
        """Where a language model has read some of the text in full, the voters go on with just those sentences.

        That is brief, since the model errs too. It may also miss much, so the bias is estimated again.
        """
        corpus, starts = self.task.corpus, self.task.corpus.sentences.bounds[:-1]
        if not corpus.outside or corpus.known.all():
            return self
        read = np.logical_and.reduceat(corpus.known, starts) & np.logical_or.reduceat(corpus.known_outside, starts)
        labelled = Sample(corpus, places := np.flatnonzero(read)).corpus
        if len(labelled.entities) < LEAST_ENTITIES:
            return self
        fits = tuning_fits(self.task, labelled, self.fits, self.results, places, len(places) // _READ_PER_STEP)
        results = self.runner.run([replace(fit, role="reading", predict=self.task.all_sentences) for fit in fits])
        estimated = _estimated_bias(self.task, results, self.coverage, self.given_bias)
        return replace(self, results=results, untuned_bias=estimated)

    def tuned_on(self, clean: Corpus, use: DevUse, places: np.ndarray | None = None) -> "Voters":
        """The ensemble that `use` names. The tuning itself runs when its members or predictions are asked for.

        `places` are the numbers of the clean sentences in the training text, if it has them. Their features are then
        not computed again.
        """
        fits = tuning_fits(self.task, clean, self.fits, self.results, places)
        return replace(self, use=use, tuning=[replace(fit, outside_bias=self.untuned_bias) for fit in fits])

    def members(self) -> Sequence[FitResult]:
        """The fits whose mean, with `bias`, is the tagger."""
        return self.results if self.use == "none" else self.runner.run(self._tuned_members())

    def tagger(self, weights: Callable[[Checkpoint], Weights], splitter: Splitter) -> Tagger:
        """`weights` reads a fit's weights, as `Store.weights` does."""
        task, members = self.task, [weights(member.checkpoint) for member in self.members()]
        return Tagger.of(
            task.architecture, members, self.bias, device=task.device, precision=task.precision, splitter=splitter
        )

    def predictions(self) -> list[Prediction]:
        """Each member's, for the training text."""
        if self.use == "none":
            return [voter.predicted for voter in self.results]
        fits = [replace(fit, evaluate_on=self.task.corpus.sentences) for fit in self._tuned_members()]
        return [member.evaluated() for member in self.runner.run(fits)]

    def probabilities(self) -> np.ndarray:
        """[words, tags]: the ensemble's for the training text. A user's bias is left to the tagger that learns them."""
        head, text = self.task.head, self.task.corpus.sentences
        bias = self.bias - (self.given_bias or 0.0)
        return head.probabilities([head.combined(self.predictions(), text, bias)], text)

    def votes(self, predictions: Sequence[Prediction], sample: Sample | None = None) -> Votes:
        """The evidence for an audit, from the members' `predictions` for the training text or for a sample of it."""
        whole = self.task.corpus
        corpus = whole if sample is None else sample.corpus
        words = np.arange(whole.sentences.word_count) if sample is None else whole.sentences.positions(sample.sentences)
        probabilities = self.task.head.type_probabilities(predictions, corpus.sentences)
        # The bias is about entities that the labels miss. It is no reason to doubt a label.
        probabilities[~covered(corpus.entities, len(words)), OUTSIDE] *= np.exp(self.bias)
        probabilities /= probabilities.sum(1, keepdims=True)
        # Nor is it one that a voter misses a held-out string, if it had few others of that type to learn from.
        few = types_with_few_strings(whole)
        judged = covered((span for span in corpus.entities if span.label not in few), len(words))
        unseen = probabilities.copy()
        for voter in self.held_out:
            own = voter.words[words] & judged
            unseen[own] = voter.probabilities[(voter.words.cumsum() - 1)[words[own]]]
        found = self.task.head.decode(predictions, corpus.sentences, self.bias)
        return Votes(
            corpus, self.task.architecture.types, probabilities, unseen, found, self.coverage, self.use != "none"
        )

    def _tuned_members(self) -> list[Fit]:
        # A tagger has one bias for all members, so the untuned one gets its own into its weights, in a fit of no steps.
        first = self.tuning[0]
        untuned = replace(first, stages=(replace(first.stages[0], name="bias", steps=0),))
        return [untuned, *self.tuning] if self.use == "mixed" else list(self.tuning)


def usual_use(clean: Corpus | None) -> DevUse:
    """How clean sentences are used, unless a setting says otherwise."""
    return "mixed" if clean is not None and clean.complete and len(clean.entities) >= LEAST_ENTITIES else "none"


def tuning_fits(
    task: Task,
    clean: Corpus,
    fits: Sequence[Fit],
    results: Sequence[FitResult],
    places: np.ndarray | None = None,
    steps: int | None = None,
) -> list[Fit]:
    """Each trained fit goes on with the clean sentences. `places` is as in `Voters.tuned_on`."""
    text, labels = clean.sentences, complete_labels(task, clean.gold, clean.sentences)
    if places is not None:
        text = task.corpus.sentences
        codes = np.zeros(text.word_count, dtype=np.int32)
        codes[text.positions(places)] = labels.codes.numpy()
        labels = SparseRows.of(labels.rows.numpy(), codes)
    steps = int(
        np.clip(len(clean.entities) // _ENTITIES_PER_STEP if steps is None else steps, _LEAST_STEPS, _MOST_STEPS)
    )
    return [
        replace(
            fit,
            role="tuning",
            text=text,
            subset=places,
            stages=(Stage("clean sentences", WeightedPaths(labels), steps),),
            seed=derive_seed(fit.seed, "tuning"),
            start=result.checkpoint,
            predict=None,
            keep_weights=True,
        )
        for fit, result in zip(fits, results, strict=True)
    ]


def _estimated_bias(task: Task, members: Sequence[FitResult], coverage: Coverage | None, given: float | None) -> float:
    """For models that have predicted the training text. It is 0 without a coverage, or if the user gave a bias."""
    if coverage is None or given is not None:
        return 0.0
    return estimated_bias(coverage, _probabilities(task, members)[:, OUTSIDE])


def _probabilities(task: Task, members: Sequence[FitResult]) -> np.ndarray:
    return task.head.type_probabilities([member.predicted for member in members], task.corpus.sentences)
