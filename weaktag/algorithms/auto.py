"""One recipe that needs no tuning: voters on a frozen encoder teach a student.

How many entities the voters mark follows from the labels' estimated coverage, or from clean sentences where those help.
"""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import ClassVar, Literal

import numpy as np
import torch

from weaktag.algorithms.algorithm import LEARNING_RATES, Algorithm, Length, Mode, mode_of
from weaktag.algorithms.catalogue import setting
from weaktag.algorithms.corrections import with_corrected_spans, with_open_edges
from weaktag.algorithms.cupul import MANY_TYPES, CuPUL
from weaktag.algorithms.risks import ClassRisk
from weaktag.algorithms.task import Outcome, Runner, Task, WeightedPaths, complete_labels
from weaktag.algorithms.voters import STRING_FOLDS, DevUse, Validation, Voters, enough, tuning_fits
from weaktag.datasets.corpus import Corpus, Sentences
from weaktag.datasets.spans import Span
from weaktag.evaluation.coverage import coverage_notice
from weaktag.evaluation.scores import fit_calibration, judged
from weaktag.models.architecture import Architecture, Decoder, Device, Layers
from weaktag.models.features import cache_folder, identity_of, tapped_layers
from weaktag.models.inference import Calibration
from weaktag.models.networks.pretrained import Located
from weaktag.models.networks.transformer import HEAD_UNITS
from weaktag.models.training.fit import Fit, FitResult, Stage

SMALL_CORPUS = 30_000
"""Up to this many words there is a student. On more text it has mostly scored below its voters."""
_CLEAN_SHARE = 0.1
_STUDENT_BATCH = 16
_WEIGHT, _MANY_TYPES_WEIGHT = 0.5, 0.25
"""γ Σπ. Half of CuPUL's and less, since the voters predict too many entities at CuPUL's."""
_STUDENT_RATES: Mapping[Mode, float] = {**LEARNING_RATES, "full": 5e-5}
_CALIBRATIONS: Mapping[DevUse, Calibration] = {
    "none": Calibration(0.45, -0.6),
    "mixed": Calibration(0.45, -0.45),
    "tuned": Calibration(0.45, -0.3),
}
"""Where a calibration starts: typical of Webpage's, Wikigold's and Twitter's validation text. `mixed` is midway."""
_PIECES_PER_WORD = 1.3
_HEAD_COST = 1.5
"""A frozen encoder's head is so small that dropout, the CRF and the optimiser add to its time."""
_EFFICIENCY = 0.5
"""The share of the speed of one large matrix product that a whole network reaches."""


@dataclass(frozen=True, kw_only=True)
class Auto(Algorithm):
    """`layers`, `decoder` and `learning_rate` are the student's. With `layers=0` the voters are the tagger."""

    decoder: Decoder = "crf"
    student_batch_size: int | None = setting(None, least=1, most=65_536)
    voters: int = setting(3, least=1, most=100)
    gamma: float | None = setting(None, above=0, search={"choices": [1.5, 3.0, 6.0]})
    dev_use: DevUse | None = None
    """By default, cross-validation within the dev set decides."""
    effort: Literal["quick", "normal", "best"] = "normal"
    """Decides `layers`, unless that is set: no student, one where that takes minutes, or always one."""
    outside_bias: float | None = setting(None, least=-50, most=50)
    """Added to the voters' score of O. By default it follows from the estimated coverage, unless `gamma` is set."""
    mend_labels: bool = True
    """Whether to label defined abbreviations, and to doubt ordinary words that open a sentence and spans' edges."""

    LENGTHS: ClassVar[Mapping[Mode, Length]] = {
        "frozen": Length(1, 120, 300),
        "top": Length(1, 150, 4000),
        "full": Length(2, 150, 10_000),
        "bilstm": Length(10, 600, 20_000),
    }

    @property
    def uses_dev(self) -> bool:
        return self.dev_use != "none"

    def fine_tunes_fully(self, device: Device) -> bool:
        """The recipe is the same on every device."""
        return False

    def default_layers(self, located: Located, corpus: Corpus, dev: Corpus | None, device: Device) -> Layers:
        if self.effort == "quick":
            return 0
        if self.effort == "best":
            return "all"
        if not located.packable or corpus.sentences.word_count > SMALL_CORPUS:
            return 0
        return "all" if self.uses_dev and dev is not None and dev.complete and enough(dev) else located.depth // 3

    def networks_for(self, task: Task) -> Sequence[Architecture]:
        """The voters', and then the student's if there is one."""
        student = task.architecture
        if mode_of(student) not in ("top", "full"):
            return [student]
        return [replace(student, layers=0, decoder="crf"), student]

    def expected_seconds(self, task: Task) -> float | None:
        voters, *students = self.networks_for(task)
        if task.device != "cpu" or mode_of(voters) != "frozen":
            return None
        rounds = 2 if self._corrects(task) else 1
        steps = self.length(replace(task, architecture=voters)) * (rounds * self.voters + STRING_FOLDS)
        work = _feature_operations(task, voters) + _training_operations(task, voters, steps * self.batch_size)
        for student in students:
            sized = self._sized()
            work += _feature_operations(task, student)
            work += _training_operations(task, student, sized.length(task) * sized.batch_size)
        return _seconds_for(work, task)

    def train(self, task: Task, runner: Runner) -> Outcome:
        task, notices = self._corrected(task)
        validation = self._validated(self._voters(task, runner))
        voters, has_student = validation.voters, len(self.networks_for(task)) > 1
        calibration = _CALIBRATIONS[voters.use]
        if task.dev is not None and validation.entities:
            calibration = fit_calibration(*judged(task.dev, validation.entities), calibration)
        details = {
            **({"cross_validated_f1": validation.f1} if validation.f1 else {}),
            "dev_use": voters.use,
            "gamma": self._gamma(task),
            "outside_bias": voters.bias,
            "gold_priors": False,
            "calibration": asdict(calibration),
        }
        return Outcome(
            members=self._distilled(task, runner, voters) if has_student else voters.members(),
            outside_bias=0.0 if has_student else voters.bias,
            details=details,
            trained_on_dev=voters.use != "none",
            notices=[*notices, *validation.notices, coverage_notice(voters.coverage)],
            coverage=voters.coverage,
            calibration=calibration,
        )

    def first_fits(self, task: Task) -> Sequence[Fit]:
        return Voters.first_fits(*self._voting(self._corrected(task)[0]))

    def train_voters(self, task: Task, runner: Runner) -> Voters:
        """The first half of `train`: the voters, before they see any clean sentence."""
        return self._voters(self._corrected(task)[0], runner)

    def relabel_voters(self, voters: Voters, corpus: Corpus) -> Voters:
        """A quick stand-in for `train_voters` after a few of the labels have changed, for the review."""
        task = self._corrected(replace(voters.task, corpus=corpus))[0]
        return voters.relabelled(task, self._open_edges(task, voters) or voters.settings.voters_risk(task))

    def _corrects(self, task: Task) -> bool:
        """Soft labels already say how far each span is to be doubted."""
        return self.mend_labels and not task.corpus.complete and not task.corpus.soft

    def _corrected(self, task: Task) -> tuple[Task, list[str]]:
        return with_corrected_spans(task) if self._corrects(task) else (task, [])

    def _gamma(self, task: Task) -> float:
        weight = _MANY_TYPES_WEIGHT if len(task.architecture.types) > MANY_TYPES else _WEIGHT
        return self.gamma or weight / CuPUL.entity_rate

    def _voting(self, task: Task) -> tuple[CuPUL, Task]:
        """The voters' settings and task. `learning_rate` is theirs only where there is no student."""
        network, *students = self.networks_for(task)
        task = replace(task, architecture=network)
        shared = {each.name: getattr(self, each.name) for each in fields(Algorithm)}
        shared |= {
            "steps": self.length(task),
            "epochs": None,
            "learning_rate": None if students else self.learning_rate,
        }
        return CuPUL(**shared, voters=self.voters, ensemble=True, gamma=self._gamma(task)), task

    def _voters(self, task: Task, runner: Runner) -> Voters:
        bias = self.outside_bias if self.gamma is None else self.outside_bias or 0.0
        voters = Voters.train(*self._voting(task), runner, bias=bias)
        risk = self._open_edges(voters.task, voters)
        return voters if risk is None else voters.retrained(risk)

    def _open_edges(self, task: Task, voters: Voters) -> ClassRisk | None:
        if not self._corrects(task):
            return None
        return with_open_edges(task, voters.settings.voters_risk(task), 1 - voters.probabilities[:, 0])

    def _validated(self, voters: Voters) -> Validation:
        dev = voters.task.dev
        if dev is None or self.dev_use == "none":
            return Validation(voters)
        if not dev.complete:
            return Validation(voters, notices=["The dev set is partial, so it is not trained on."])
        return voters.validated() if self.dev_use is None else Validation(voters.tuned_on(dev, self.dev_use))

    def _distilled(self, task: Task, runner: Runner, voters: Voters) -> Sequence[FitResult]:
        """The student, which learns the voters' entities."""
        outside, clean = task.corpus.known_outside, None if voters.use == "none" else task.dev
        entities = [span for span in voters.entities() if not outside[span.start : span.end].all()]
        student = self._student(task, entities, clean)
        results = runner.run([student])
        if clean is None or voters.use != "tuned":
            return results
        [last] = tuning_fits(task, clean, [student], results)
        return runner.run([replace(last, role="final", keep_weights=True)])

    def _sized(self) -> "Auto":
        """With the student's batches."""
        return replace(self, batch_size=self.student_batch_size or min(self.batch_size, _STUDENT_BATCH))

    def _student(self, task: Task, entities: Sequence[Span], clean: Corpus | None) -> Fit:
        """Learns the voters' entities, with the clean sentences repeated among them."""
        sized, text = self._sized(), task.corpus.sentences
        subset = np.arange(len(text))
        if clean is not None:
            repeats = math.ceil(_CLEAN_SHARE * len(text) / len(clean.sentences))
            subset = np.append(subset, np.tile(len(text) + np.arange(len(clean.sentences)), repeats))
            shift = text.word_count
            entities = [*entities, *(replace(s, start=s.start + shift, end=s.end + shift) for s in clean.gold)]
            text = Sentences.joined([text, clean.sentences])
        rate = self.learning_rate or _STUDENT_RATES[mode_of(task.architecture)]
        stage = Stage("student", WeightedPaths(complete_labels(task, entities, text)), sized.length(task))
        return sized.fit(task, "final", stage, text=text, subset=subset, learning_rate=rate)


def _feature_operations(task: Task, network: Architecture) -> float:
    """Of the frozen layers, over the training text. Nothing if the cache has begun on them."""
    text = task.corpus.sentences
    if network.layers == "all" or cache_folder(identity_of(network, task.device, task.precision, text)).exists():
        return 0.0
    layers = network.depth - network.layers if network.layers else tapped_layers(network)[1]
    return 2 * _weights_per_word(network, layers) * text.word_count / (2 if task.precision == "int8" else 1)


def _training_operations(task: Task, network: Architecture, sentences: int) -> float:
    """Of the forward and backward passes over that many sentences."""
    text, layers = task.corpus.sentences, network.depth if network.layers == "all" else network.layers
    weights = _weights_per_word(network, layers) or (2 * network.width + 3 * HEAD_UNITS) * HEAD_UNITS * _HEAD_COST
    return 6 * weights * sentences * text.word_count / len(text)


def _seconds_for(operations: float, task: Task) -> float:
    """A rough forecast for this CPU, from a short test of its speed."""
    matrix, times = torch.ones(768, 768, dtype=torch.bfloat16 if task.precision == "bfloat16" else torch.float32), []
    for _ in range(5):
        began = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - began)
    return operations * min(times) / (2 * 768**3) / _EFFICIENCY


def _weights_per_word(network: Architecture, layers: int) -> float:
    return _PIECES_PER_WORD * layers * 12 * network.width**2
