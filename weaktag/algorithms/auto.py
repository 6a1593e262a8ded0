"""One recipe that needs no tuning. docs/algorithms.md has the same steps as `Auto.train`.

Its constants were chosen by the mean validation F1 of experiments/suite.yaml, which is how to judge a change.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from weaktag.algorithms import forecast
from weaktag.algorithms.algorithm import LEARNING_RATES, Algorithm, Length, Mode, mode_of
from weaktag.algorithms.catalogue import setting
from weaktag.algorithms.corrections import with_corrected_spans
from weaktag.algorithms.forgiving import ForgivingLoss, forgiving_loss, student_loss
from weaktag.algorithms.task import Outcome, Runner, Task, WeightedPaths, labels_as_given
from weaktag.algorithms.voters import LEAST_ENTITIES, DevUse, Voters, tuning_fits, usual_use
from weaktag.datasets.corpus import Corpus
from weaktag.evaluation.coverage import coverage_notices, string_folds
from weaktag.models.architecture import Architecture, Decoder, Device, Layers
from weaktag.models.inference import Calibration
from weaktag.models.networks.pretrained import Located
from weaktag.models.training.fit import Fit, FitResult, Objective, Stage

_ENTITY_RATE = 0.16
"""The share of entity words that `gamma` assumes, as in CuPUL."""
_LABELLED_WEIGHT = 0.5
"""Of all labelled words together, as a share of the unlabelled ones'."""
_OPEN_EDGES_AFTER = 0.3
"""The share of a fit's steps after which its doubts about a label's edges are heeded."""
_LEAST_STEPS_IF_READ = 60
_LEAST_STUDENT_TUNING = 20
_STUDENT_RATES: Mapping[Mode, float] = {**LEARNING_RATES, "full": 6e-5}
_OUTPUT_RATE = 2e-3
"""For the student's output layer. At the encoder's rate, it learns too slowly to find the rare types."""


@dataclass(frozen=True, kw_only=True)
class Auto(Algorithm):
    """`layers`, `decoder` and `learning_rate` are the student's. With `layers=0` the voters are the tagger."""

    decoder: Decoder | None = None
    batch_size: int | None = setting(None, least=1, most=65_536)
    student_batch_size: int | None = setting(None, least=1, most=65_536)
    voters: int = setting(3, least=1, most=100)
    gamma: float | None = setting(None, above=0, search={"choices": [1.5, 3.0, 6.0]})
    dev_use: DevUse | None = None
    effort: Literal["quick", "normal", "best"] = "normal"
    """Only `best` has a student, unless `layers` is set."""
    outside_bias: float | None = setting(None, least=-50, most=50)
    """Added to the tagger's score of O. By default it follows from the estimated coverage, unless `gamma` is set."""
    mend_labels: bool = True
    """Whether to label defined abbreviations, and to doubt ordinary words that open a sentence and spans' edges."""

    learns_spans: ClassVar[bool] = True
    flat_decoder: ClassVar[Decoder] = "bioes"
    FROZEN_NETWORK: ClassVar[Mapping[str, Any]] = {"hidden_units": 128, "feature_dropout": 0.5}
    """Small, and with much dropout, so that a voter learns what the terms are like and not the terms by heart."""
    KEPT_LAYERS: ClassVar[float] = 2 / 3
    """A student is as accurate without the top third, and half again as fast."""
    LENGTHS: ClassVar[Mapping[Mode, Length]] = {
        "frozen": Length(3, 120, 600),
        "top": Length(1, 150, 4000),
        "full": Length(2, 400, 10_000),
        "bilstm": Length(10, 600, 20_000),
    }

    def train(self, task: Task, runner: Runner) -> Outcome:
        task, notices = self._corrected(task)
        voters = self._voters(task, runner)
        if (use := self.use_of(task.dev)) != "none":
            assert task.dev is not None
            voters = voters.tuned_on(task.dev, use)
        elif task.dev is not None and self.uses_dev:
            notices.append(f"Clean sentences are trained on if they are complete and have {LEAST_ENTITIES} entities.")
        has_student = len(self.networks_for(task)) > 1
        members, bias = self._student(task, runner, voters) if has_student else (voters.members(), voters.bias)
        calibration = _calibration(voters)
        details = {"dev_use": use, "gamma": self._gamma, "outside_bias": bias, "gold_priors": False}
        return Outcome(
            members=members,
            outside_bias=bias,
            details=details | {"calibration": asdict(calibration)},
            trained_on_dev=use != "none",
            notices=[*notices, *coverage_notices(task.corpus, voters.coverage)],
            coverage=voters.coverage,
            calibration=calibration,
        )

    def train_voters(self, task: Task, runner: Runner) -> Voters:
        """The first half of `train`: the voters, before they see any clean sentence."""
        return self._voters(self._corrected(task)[0], runner)

    def first_fits(self, task: Task) -> Sequence[Fit]:
        return self._voting(self._corrected(task)[0])[1]

    @property
    def uses_dev(self) -> bool:
        return self.dev_use != "none"

    def use_of(self, clean: Corpus | None) -> DevUse:
        """Which voters tag, given these clean sentences. Partial ones are never trained on."""
        return self.dev_use if self.dev_use and clean is not None and clean.complete else usual_use(clean)

    def types_for(self, corpus: Corpus, dev: Corpus | None) -> tuple[str, ...]:
        """A type that only the clean sentences have is learnt from them."""
        taught = dev.types if dev is not None and self.use_of(dev) != "none" else ()
        return tuple(sorted({*corpus.types, *taught}))

    def fine_tunes_fully(self, device: Device) -> bool:
        """The recipe is the same on every device."""
        return False

    def default_layers(self, located: Located, corpus: Corpus, dev: Corpus | None, device: Device) -> Layers:
        return "all" if self.effort == "best" else 0

    def length(self, task: Task, sentences: int | None = None) -> int:
        """A voter stops sooner on a small text that a language model has read in full, or it learns the mistakes."""
        steps, corpus = super().length(task, sentences), task.corpus
        if self.steps or self.epochs or mode_of(task.architecture) != "frozen" or not corpus.outside:
            return steps
        by_epochs = replace(self, epochs=self.LENGTHS["frozen"].epochs).length(task, sentences)
        return min(steps, max(_LEAST_STEPS_IF_READ, by_epochs)) if corpus.known.all() else steps

    def networks_for(self, task: Task) -> Sequence[Architecture]:
        """The voters', and then the student's if there is one."""
        student = task.architecture
        if mode_of(student) not in ("top", "full"):
            return [student]
        decoder: Decoder = "spans" if student.decoder == "spans" else "bioes"
        return [replace(student, layers=0, depth=task.encoder_depth or student.depth, decoder=decoder), student]

    def expected_seconds(self, task: Task) -> float | None:
        network, *students = self.networks_for(task)
        if task.device != "cpu" or mode_of(network) != "frozen":
            return None
        voting, student = replace(task, architecture=network), self._sized(task)
        work = forecast.operations(voting, self.voters * self.length(voting) * self.batch_of(voting))
        if students:
            work += forecast.operations(task, student.length(task) * student.batch_of(task))
        return forecast.seconds_for(work, task)

    def _corrected(self, task: Task) -> tuple[Task, list[str]]:
        return with_corrected_spans(task) if self._corrects(task) else (task, [])

    def _corrects(self, task: Task) -> bool:
        return self.mend_labels and not task.corpus.complete

    @property
    def _gamma(self) -> float:
        return self.gamma or _LABELLED_WEIGHT / _ENTITY_RATE

    def _loss(self, task: Task, steps: int, held_out: np.ndarray | None = None) -> Objective:
        if task.corpus.complete:
            return WeightedPaths(labels_as_given(task))
        opening = round(_OPEN_EDGES_AFTER * steps) if self._corrects(task) else None
        return forgiving_loss(task, self._gamma * _ENTITY_RATE, held_out, opening)

    def _voters(self, task: Task, runner: Runner) -> Voters:
        voting, fits, folds = self._voting(task)
        bias = self.outside_bias if self.gamma is None else self.outside_bias or 0.0
        return Voters.train(voting, runner, fits, len(fits), folds, bias).with_read_sentences()

    def _voting(self, task: Task) -> tuple[Task, list[Fit], list[np.ndarray]]:
        """The voters' task, their fits, and the words that each holds out."""
        network, *students = self.networks_for(task)
        own = replace(self, learning_rate=None) if students else self
        task = replace(task, architecture=network)
        steps, folds = self.length(task), string_folds(task.corpus, self.voters)

        def voter(index: int) -> Fit:
            stage = Stage("training", self._loss(task, steps, folds[index] if folds else None), steps)
            return own.fit(task, "voter", stage, index=index, predict=task.all_sentences, keep_weights=True)

        return task, [voter(index) for index in range(self.voters)], folds

    def _sized(self, task: Task) -> "Auto":
        """With the student's batches, which are half of the voters'."""
        return replace(self, batch_size=self.student_batch_size or math.ceil(self.batch_of(task) / 2))

    def _student(self, task: Task, runner: Runner, voters: Voters) -> tuple[Sequence[FitResult], float]:
        """It learns from the voters and the labels, and then from the clean sentences. Gives it with its bias."""
        sized, rate = self._sized(task), self.learning_rate or _STUDENT_RATES[mode_of(task.architecture)]
        steps = sized.length(task)
        objective = self._loss(task, steps)
        if isinstance(objective, ForgivingLoss):
            objective = student_loss(task, objective, voters.probabilities())
        stage = Stage("student", objective, steps)
        student = sized.fit(task, "final", stage, learning_rate=rate, output_learning_rate=_OUTPUT_RATE)
        if voters.use == "none":
            [result] = runner.run([replace(student, predict=task.all_sentences if voters.coverage else None)])
            return [result], voters.bias_for(task, result)
        assert task.dev is not None
        steps = max(_LEAST_STUDENT_TUNING, voters.tuning[0].steps)
        [last] = tuning_fits(task, task.dev, [student], runner.run([student]), steps=steps)
        last = replace(last, role="final", learning_rate=rate / 3, output_learning_rate=None)
        return runner.run([last]), voters.bias


def _calibration(voters: Voters) -> Calibration:
    """The less the labels cover, the more often a sure voter is wrong, unless it has seen complete labels too."""
    coverage = voters.coverage if voters.use == "none" else None
    return Calibration(0.5, round(coverage.share - 1, 2) if coverage else -0.3, rise=1e-4)
