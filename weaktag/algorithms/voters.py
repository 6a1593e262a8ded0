"""Voters: a few models that learn the same weak labels with different seeds, and whose mean is a tagger.

`auto`, `cupul`, the audit and the review all train them here. Voters also estimate how many entities the labels miss,
which sets their bias towards O, and they can go on to learn from clean sentences.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
import torch

from weaktag.algorithms.risks import ClassRisk
from weaktag.algorithms.task import Runner, Task, WeightedPaths, complete_labels
from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import Span, covered
from weaktag.datasets.words import Splitter
from weaktag.evaluation.coverage import Coverage, HeldOut, estimate_coverage, estimated_bias
from weaktag.evaluation.scores import paired_p_value, sentence_counts, total_f1
from weaktag.evaluation.votes import Votes, string_folds
from weaktag.models.digests import derive_seed
from weaktag.models.features import Sample
from weaktag.models.objectives import SparseRows
from weaktag.models.tagger import Tagger
from weaktag.models.training.fit import Checkpoint, Fit, FitResult, Prediction, Stage, Weights

if TYPE_CHECKING:
    from weaktag.algorithms.cupul import CuPUL

DevUse = Literal["none", "mixed", "tuned"]
"""Which voters tag: those that learnt only the weak labels, those tuned on clean sentences, or both together."""

STRING_FOLDS = 3
LEAST_ENTITIES = 15
_CLEAN_FOLDS = 4
_TUNED_WINS, _NONE_WINS = 0.15, 0.02
"""The p-values that they need."""
_FURTHER_STEPS, _FURTHER_SLOWDOWN = 30, 3
"""A trained voter goes on for at least this many steps, with its learning rate divided by this."""
_LEAST_UNCHANGED = 200
_SHIFTS = (0, 0.5, -0.5, 1, -1, 2, -2, 3, -3, 4, -4)
_BREAK_EVEN = 0.35
"""Half of a usual F1: a span that is right more often than that raises it."""
_SHRINKAGE = 0.25


@dataclass(frozen=True, eq=False, kw_only=True)
class Voters:
    """Get them from `Voters.train`. The methods that train further return new voters, and leave these as they are."""

    settings: "CuPUL"
    task: Task
    runner: Runner
    fits: Sequence[Fit]
    results: Sequence[FitResult]
    """The untuned voters."""
    held_out: Sequence[HeldOut]
    coverage: Coverage | None
    probabilities: np.ndarray
    """[words, 1 + types], with O first: what the voters made of the training text when they were first trained."""
    given_bias: float | None
    """The user's bias towards O, which goes for every ensemble. With None, the bias is estimated."""
    untuned_bias: float
    """The estimated bias. It is for the untuned voters only, since tuned ones have seen how many entities there are."""
    use: DevUse = "none"
    tuning: Sequence[Fit] = ()
    """The fits that tune each voter on the clean sentences."""

    @classmethod
    def train(
        cls, settings: "CuPUL", task: Task, runner: Runner, *, bias: float | None, hold_out: bool = True
    ) -> "Voters":
        """With `hold_out`, further voters each go without the labels of a fold of the strings, to estimate coverage."""
        folds = _held_out_words(task) if hold_out else []
        fits, count = _fits(settings, task, folds), settings.voters
        results = runner.run(fits)
        held_out = [
            HeldOut(words, _probabilities(task, [result])) for words, result in zip(folds, results[count:], strict=True)
        ]
        coverage, probabilities = estimate_coverage(task.corpus, held_out), _probabilities(task, results[:count])
        return cls(
            settings=settings,
            task=task,
            runner=runner,
            fits=fits[:count],
            results=results[:count],
            held_out=held_out,
            coverage=coverage,
            probabilities=probabilities,
            given_bias=bias,
            untuned_bias=estimated_bias(coverage, probabilities) if coverage and bias is None else 0.0,
        )

    @staticmethod
    def first_fits(settings: "CuPUL", task: Task, *, hold_out: bool = True) -> list[Fit]:
        """The fits that `train` asks for."""
        return _fits(settings, task, _held_out_words(task) if hold_out else [])

    @property
    def bias(self) -> float:
        """What the ensemble as a whole adds to the score of O."""
        return (self.given_bias or 0.0) + (self.untuned_bias if self.use == "none" else 0.0)

    def bias_for(self, model: FitResult) -> float:
        """The bias, by the same rule, for another model that has predicted the training text."""
        if self.coverage is None or self.given_bias is not None:
            return self.given_bias or 0.0
        return estimated_bias(self.coverage, _probabilities(self.task, [model]))

    def retrained(self, risk: ClassRisk) -> "Voters":
        """Trained from the start on another risk. The bias stays, so words that they mark more readily are a gain."""
        fits = [self.settings.voter(self.task, risk, index) for index in range(len(self.fits))]
        return replace(self, fits=fits, results=self.runner.run(fits))

    def relabelled(self, task: Task, risk: ClassRisk) -> "Voters":
        """After a few more steps on the sentences whose labels differ in `task`, which has the same text and types.

        This is a quick stand-in for training on `task` from the start. The voters do not predict the text again.
        """
        if not len(changed := _differing_sentences(self.task.corpus, task.corpus)):
            return self
        # Unchanged sentences among them keep the voters from forgetting the rest.
        others = np.random.default_rng(task.seed).permutation(len(task.corpus.sentences))
        subset = np.union1d(changed, others[: max(len(changed), _LEAST_UNCHANGED)])
        fits = [self.settings.voter(task, risk, index) for index in range(len(self.fits))]
        further = [
            _continued(fit, result, "correction", fit.stages[0], epochs=1, subset=subset)
            for fit, result in zip(fits, self.results, strict=True)
        ]
        coverage = estimate_coverage(task.corpus, self.held_out)
        return replace(self, task=task, fits=fits, results=self.runner.run(further), coverage=coverage)

    def tuned_on(self, clean: Corpus, use: DevUse, places: np.ndarray | None = None) -> "Voters":
        """The ensemble that `use` names. The tuning itself runs when its members or predictions are asked for.

        `places` are the numbers of the clean sentences in the training text, if it has them. Their features are then
        not computed again.
        """
        return replace(self, use=use, tuning=tuning_fits(self.task, clean, self.fits, self.results, places))

    def members(self) -> Sequence[FitResult]:
        """The fits whose mean, with `bias`, is the tagger."""
        if self.use == "none":
            return self.results
        tuned = [replace(fit, keep_weights=True) for fit in self.tuning]
        # A tagger has one bias for all members, so an untuned one gets its own into its weights, in a fit of no steps.
        untuned = [
            replace(fit, stages=(replace(fit.stages[0], name="bias", steps=0),), outside_bias=self.untuned_bias)
            for fit in tuned
            if self.use == "mixed"
        ]
        return self.runner.run(untuned + tuned)

    def tagger(self, weights: Callable[[Checkpoint], Weights], splitter: Splitter) -> Tagger:
        """`weights` reads a fit's weights, as `Store.weights` does."""
        task, members = self.task, [weights(member.checkpoint) for member in self.members()]
        return Tagger.of(
            task.architecture, members, self.bias, device=task.device, precision=task.precision, splitter=splitter
        )

    def predictions(self) -> list[Prediction]:
        """Each member's, for the training text."""
        untuned = [voter.predicted for voter in self.results]
        if self.use == "none":
            return untuned
        tuned = self.runner.run([replace(fit, evaluate_on=self.task.corpus.sentences) for fit in self.tuning])
        return self._ensemble(self.use, untuned, [voter.evaluated() for voter in tuned])

    def entities(self) -> list[Span]:
        """What the ensemble finds in the training text."""
        return self.task.head.decode(self.predictions(), self.task.corpus.sentences, self.bias)

    def votes(self, predictions: Sequence[Prediction], sample: Sample | None = None) -> Votes:
        """The evidence for an audit, from the members' `predictions` for the training text or for a sample of it."""
        corpus = self.task.corpus if sample is None else sample.corpus
        words = slice(None) if sample is None else sample.whole.sentences.positions(sample.sentences)
        probabilities = self.task.head.type_probabilities(predictions, corpus.sentences)
        # The bias is about entities that the labels miss. It is no reason to doubt a label.
        probabilities[~covered(corpus.entities, corpus.sentences.word_count), 0] *= np.exp(self.bias)
        probabilities /= probabilities.sum(1, keepdims=True)
        unseen = probabilities.copy()
        for voter in self.held_out:
            unseen[voter.words[words]] = voter.probabilities[words][voter.words[words]]
        found = self.task.head.decode(predictions, corpus.sentences, self.bias)
        return Votes(corpus, probabilities, unseen, found, self.coverage, tuned=self.use != "none")

    def validated(self) -> "Validation":
        """Let cross-validation within the task's dev set, which must be complete, decide how to use that set."""
        clean = self.task.dev
        assert clean is not None
        found = {"none": self._dev_entities(self.bias)}
        if not enough(clean):
            notice = f"Too few clean sentences to train on: that takes {LEAST_ENTITIES} entities."
            return self._refined(Validation(self, found["none"], [notice]))
        found |= self.tuned_on(clean, "mixed")._cross_validated(clean)
        counts = {use: sentence_counts(clean, found[use]) for use in get_args(DevUse)}
        use, f1 = choose_dev_use(counts), {name: total_f1(count) for name, count in counts.items()}
        notice = (
            f"The clean sentences are {'not ' * (use == 'none')}trained on: cross-validated within them, the voters' "
            f"F1 is {100 * f1['none']:.1f} without and {100 * f1['mixed' if use == 'none' else use]:.1f} with them."
        )
        validation = Validation(self.tuned_on(clean, use), found[use], [notice], f1)
        return self._refined(validation) if use == "none" else validation

    def _ensemble(self, use: DevUse, untuned: Sequence[Prediction], tuned: Sequence[Prediction]) -> list[Prediction]:
        return [*(self.task.head.biased(voter, self.untuned_bias) for voter in untuned if use == "mixed"), *tuned]

    def _dev_entities(self, bias: float) -> list[Span]:
        assert self.task.dev is not None
        untuned = [voter.evaluated() for voter in self.results]
        return self.task.head.decode(untuned, self.task.dev.sentences, bias)

    def _cross_validated(self, clean: Corpus) -> dict[str, list[Span]]:
        """What each tuned ensemble finds in the clean sentences, each sentence by voters that were not tuned on it."""
        text, count = clean.sentences, len(self.tuning)
        everything = np.arange(len(text))
        # Folds are runs of neighbours, because sentences of one document share their entities.
        folds = np.array_split(everything, _CLEAN_FOLDS)
        fits = [replace(fit, subset=np.setdiff1d(everything, fold)) for fold in folds for fit in self.tuning]
        tuned = [result.evaluated() for result in self.runner.run(fits)]
        untuned = [voter.evaluated() for voter in self.results]
        found: dict[str, list[Span]] = {"mixed": [], "tuned": []}
        for number, fold in enumerate(folds):
            words = range(text.bounds[fold[0]], text.bounds[fold[-1] + 1])
            for use in ("mixed", "tuned"):
                ensemble = self._ensemble(use, untuned, tuned[number * count : (number + 1) * count])
                spans = self.task.head.decode(ensemble, text, self.bias)
                found[use] += [span for span in spans if span.start in words]
        return found

    def _refined(self, validation: "Validation") -> "Validation":
        """Clean sentences that are not trained on may still move the estimated bias."""
        assert self.task.dev is not None
        if self.given_bias is not None or not validation.entities:
            return validation
        if (bias := refined_bias(self.task.dev, self._dev_entities, self.bias)) == self.bias:
            return validation
        notice = (
            f"The clean sentences moved the bias towards O from {self.bias:.1f} to {bias:.1f}, so a score on them "
            "is a little too high."
        )
        voters = replace(self, untuned_bias=bias)
        return Validation(voters, self._dev_entities(bias), [*validation.notices, notice], validation.f1)


@dataclass(frozen=True)
class Validation:
    """The voters to tag with, and what the clean sentences showed of them."""

    voters: Voters
    entities: Sequence[Span] = ()
    """What such voters find in clean sentences that they have not been tuned on."""
    notices: Sequence[str] = ()
    f1: Mapping[str, float] = field(default_factory=dict)
    """The cross-validated F1 of each `DevUse`."""


def enough(clean: Corpus) -> bool:
    """Whether there are enough clean sentences to tune on."""
    return clean.complete and len(clean.entities) >= LEAST_ENTITIES and len(clean.sentences) >= _CLEAN_FOLDS


def usual_use(clean: Corpus | None) -> DevUse:
    """How an audit and a review use clean sentences, without the cross-validation that takes five times the fits.

    The tuned voters tag alone, because untuned ones would outvote the user's corrections.
    """
    return "tuned" if clean is not None and enough(clean) else "none"


def tuning_fits(
    task: Task, clean: Corpus, fits: Sequence[Fit], results: Sequence[FitResult], places: np.ndarray | None = None
) -> list[Fit]:
    """Each trained fit goes on for five epochs of the clean sentences. `places` is as in `Voters.tuned_on`."""
    text, labels = clean.sentences, complete_labels(task, clean.gold, clean.sentences)
    if places is not None:
        text = task.corpus.sentences
        codes = np.zeros(text.word_count, dtype=np.int32)
        codes[text.positions(places)] = labels.codes.numpy()
        labels = SparseRows.of(labels.rows.numpy(), codes)
    stage = Stage("clean sentences", WeightedPaths(labels), fits[0].steps)
    return [
        _continued(replace(fit, text=text), result, "tuning", stage, epochs=5, subset=places)
        for fit, result in zip(fits, results, strict=True)
    ]


def choose_dev_use(counts: Mapping[DevUse, np.ndarray]) -> DevUse:
    """`mixed`, which is seldom worse than `none`, unless another clearly wins. `counts` are as `sentence_counts`.

    A few sentences often share their names, and cross-validation within them then flatters `tuned`.
    """
    if all(paired_p_value(counts["tuned"], counts[other]) < _TUNED_WINS for other in ("mixed", "none")):
        return "tuned"
    return "none" if paired_p_value(counts["none"], counts["mixed"]) < _NONE_WINS else "mixed"


def refined_bias(clean: Corpus, entities_at: Callable[[float], Sequence[Span]], bias: float) -> float:
    """The bias that does best on the clean sentences, held near the given one unless many spans speak against it.

    A span is worth keeping if it is right more often than `_BREAK_EVEN`. F1 itself would put that point lower in
    sentences that were chosen for being hard.
    """

    def worth(shift: float) -> float:
        correct, made, _ = sentence_counts(clean, entities_at(bias + shift)).sum(0)
        return correct - _BREAK_EVEN * made - _SHRINKAGE * shift**2

    return bias + max(_SHIFTS, key=worth)


def _continued(fit: Fit, result: FitResult, role: str, stage: Stage, *, epochs: int, subset: np.ndarray | None) -> Fit:
    """A fit that goes on gently from a trained one, for those epochs but no longer than the stage's own steps."""
    sentences = len(fit.text if subset is None else subset)
    steps = min(stage.steps, max(_FURTHER_STEPS, epochs * sentences // fit.batch_size))
    return replace(
        fit,
        role=role,
        subset=subset,
        stages=(replace(stage, steps=steps),),
        learning_rate=fit.learning_rate / _FURTHER_SLOWDOWN,
        seed=derive_seed(fit.seed, role),
        start=result.checkpoint,
        predict=None,
        keep_weights=False,
    )


def _held_out_words(task: Task) -> list[np.ndarray]:
    """[words] for each fold of the labelled strings: whether the word is in it."""
    fold_of = string_folds(task.corpus, STRING_FOLDS)
    return [fold_of == fold for fold in np.unique(fold_of[fold_of >= 0])]


def _fits(settings: "CuPUL", task: Task, folds: Sequence[np.ndarray]) -> list[Fit]:
    risk = settings.voters_risk(task)
    # A held-out word leaves the loss. Were it trained as O, the voter would learn that instead.
    held_out = [replace(risk, weight=risk.weight * torch.from_numpy(~words)) for words in folds]
    return [
        *(settings.voter(task, risk, index) for index in range(settings.voters)),
        *(replace(settings.voter(task, each, index), keep_weights=False) for index, each in enumerate(held_out)),
    ]


def _probabilities(task: Task, members: Sequence[FitResult]) -> np.ndarray:
    return task.head.type_probabilities([member.predicted for member in members], task.corpus.sentences)


def _differing_sentences(one: Corpus, other: Corpus) -> np.ndarray:
    """Those in which two labellings of one text differ."""
    first, second = ({(it.start, it.end, it.labels) for it in (*each.entities, *each.outside)} for each in (one, other))
    return np.unique(one.sentences.bounds.searchsorted([start for start, _, _ in first ^ second], side="right") - 1)
