"""One recipe that needs no tuning: voters on a frozen encoder teach a student.

How many entities the voters mark follows from the labels' estimated coverage, or from clean sentences where those help.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa

from weaktag.algorithms.algorithm import LEARNING_RATES, Algorithm, Length, Mode, mode_of
from weaktag.algorithms.cupul.algorithm import MANY_TYPES, CuPUL
from weaktag.algorithms.held_out import with_held_out
from weaktag.algorithms.paths import WeightedPaths, only, unknown_as_outside
from weaktag.algorithms.protocols import Outcome, Runner, Task
from weaktag.algorithms.settings import setting
from weaktag.datasets.corpus import Corpus, Misfit, Sentences, Span
from weaktag.evaluation.bootstrap import paired_p_value
from weaktag.evaluation.coverage import Coverage, bias_to_mark, coverage_notice, estimate_coverage
from weaktag.evaluation.scores import sentence_counts
from weaktag.models.architecture import Architecture, Decoder, Device, Layers
from weaktag.models.digests import derive_seed
from weaktag.models.inputs.sparse_rows import SparseRows
from weaktag.models.networks.pretrained import Located
from weaktag.models.structure.decoding import decode, type_probabilities
from weaktag.models.training.fit import Fit, FitResult, Prediction, Stage

DevUse = Literal["none", "mixed", "tuned"]
"""Which voters teach: those from the weak labels, those after tuning on the dev set, or both."""

SMALL_CORPUS = 30_000
"""Up to this many words, a CPU fine-tunes the student."""
LEAST_CLEAN_ENTITIES = 15
_FOLDS = 4
_CLEAN_SHARE = 0.1
_STUDENT_BATCH = 16
_WEIGHT, _MANY_TYPES_WEIGHT = 0.5, 0.25
"""γ Σπ. Half of CuPUL's and less, since the voters predict too many entities at CuPUL's."""
_STUDENT_RATES: Mapping[Mode, float] = {**LEARNING_RATES, "full": 5e-5}


def choose_dev_use(counts: Mapping[DevUse, np.ndarray]) -> DevUse:
    """The most cautious use that no bolder one clearly beats. `counts` are cross-validated, as `sentence_counts`."""
    chosen: DevUse = "none"
    bolder: tuple[DevUse, ...] = ("mixed", "tuned")
    for use in bolder:
        if paired_p_value(counts[use], counts[chosen]) < (0.15 if chosen == "none" else 0.3):
            chosen = use
    return chosen


@dataclass(frozen=True, kw_only=True)
class Auto(Algorithm):
    """`layers`, `decoder` and `learning_rate` are the student's. With `layers=0` the voters are the tagger."""

    decoder: Decoder = "crf"
    student_batch_size: int | None = setting(None, least=1, most=65_536)
    voters: int = setting(3, least=1, most=100)
    gamma: float | None = setting(None, above=0, search={"choices": [1.5, 3.0, 6.0]})
    dev_use: DevUse | None = None
    """By default, cross-validation within the dev set decides."""
    effort: Literal["quick", "normal", "best"] = setting("normal", added_later=True)
    """Decides `layers`, unless that is set: no student, one where that takes minutes, or always one."""
    outside_bias: float | None = setting(None, least=-50, most=50, added_later=True)
    """Added to the voters' score of O. By default it follows from the estimated coverage, unless `gamma` is set."""

    LENGTHS: ClassVar[Mapping[Mode, Length]] = {
        "frozen": Length(1, 120, 300),
        "top": Length(1, 150, 4000),
        "full": Length(2, 150, 10_000),
        "bilstm": Length(10, 600, 20_000),
    }

    @property
    def uses_dev(self) -> bool:
        return self.dev_use != "none"

    def default_layers(self, located: Located, corpus: Corpus, dev: Corpus | None, device: Device) -> Layers:
        if self.effort == "quick":
            return 0
        if self.effort == "best" or device != "cpu":
            return "all"
        if not located.packable or corpus.sentences.word_count > SMALL_CORPUS:
            return 0
        return "all" if self.uses_dev and dev is not None and dev.complete and _enough(dev) else located.depth // 3

    def networks_for(self, task: Task) -> Sequence[Architecture]:
        """The voters', and then the student's if there is one."""
        student = task.architecture
        if mode_of(student) not in ("top", "full"):
            return [student]
        return [replace(student, layers=0, decoder="crf"), student]

    def train(self, task: Task, runner: Runner) -> Outcome:
        networks = self.networks_for(task)
        teaching, distil = replace(task, architecture=networks[0]), len(networks) > 1
        cupul = self._voting(teaching, own_rate=not distil)
        risk = cupul.voters_risk(teaching)
        fits = [cupul.voter(teaching, risk, index) for index in range(self.voters)]
        voters, held_out = with_held_out(cupul, teaching, runner, fits)
        coverage = estimate_coverage(task.corpus, held_out)
        bias = self._bias(teaching, voters, coverage)

        use, details, notice = self._dev_use(teaching, runner, fits, voters, bias)
        untuned, tuned = voters if use != "tuned" else [], []
        if use != "none":
            bias = self.outside_bias or 0.0  # Clean sentences show the voters how many entities there are.
            watch = task.corpus.sentences if distil else fits[0].watch
            tuned = runner.run(
                [replace(fit, watch=watch, keep_weights=not distil) for fit in _tuning(teaching, fits, voters)]
            )
        members = [*untuned, *tuned]
        if distil:
            votes = [*(voter.predicted for voter in untuned), *(voter.watched() for voter in tuned)]
            entities = decode(votes, task.corpus.sentences, teaching.architecture, bias)
            student = self._student(task, entities, clean=task.dev if use != "none" else None)
            members = runner.run([student])
            if use == "tuned":
                [last] = _tuning(task, [student], members)
                members = runner.run([replace(last, role="final", keep_weights=True)])
        return Outcome(
            members=members,
            outside_bias=0.0 if distil else bias,
            details=details | {"dev_use": use, "gamma": cupul.gamma, "outside_bias": bias, "gold_priors": False},
            trained_on_dev=use != "none",
            notices=[*([notice] if notice else []), coverage_notice(coverage)],
            coverage=coverage,
        )

    def _bias(self, task: Task, voters: Sequence[FitResult], coverage: Coverage | None) -> float:
        """At which the untuned voters mark as many words of the training text as it is estimated to have."""
        if self.outside_bias is not None or self.gamma is not None or coverage is None:
            return self.outside_bias or 0.0
        predictions = [voter.predicted for voter in voters]
        probabilities = type_probabilities(predictions, task.corpus.sentences, task.architecture)
        return bias_to_mark(coverage.words_to_mark, probabilities)

    def _voting(self, task: Task, own_rate: bool) -> CuPUL:
        weight = _MANY_TYPES_WEIGHT if len(task.architecture.types) > MANY_TYPES else _WEIGHT
        shared = {field.name: getattr(self, field.name) for field in fields(Algorithm)}
        shared |= {
            "steps": self.length(task),
            "epochs": None,
            "learning_rate": self.learning_rate if own_rate else None,
        }
        return CuPUL(**shared, ensemble=True, gamma=self.gamma or weight / CuPUL.entity_rate)

    def _dev_use(
        self, task: Task, runner: Runner, fits: Sequence[Fit], voters: Sequence[FitResult], bias: float
    ) -> tuple[DevUse, dict[str, Any], str | None]:
        dev = task.dev
        if dev is None or self.dev_use == "none":
            return "none", {}, None
        if not dev.complete:
            return "none", {}, "The dev set is partial, so it is not trained on."
        if self.dev_use is not None:
            return self.dev_use, {}, None
        if not _enough(dev):
            return (
                "none",
                {},
                f"Too few clean sentences to train on: that takes {LEAST_CLEAN_ENTITIES} entities.",
            )

        def counted(predictions: Sequence[Prediction], bias: float = self.outside_bias or 0.0) -> np.ndarray:
            return sentence_counts(dev, decode(predictions, dev.sentences, task.architecture, bias))

        # Folds are runs of neighbours, because sentences of one document share their entities.
        everything = np.arange(len(dev.sentences))
        folds = np.array_split(everything, _FOLDS)
        tuning = _tuning(task, fits, voters)
        results = runner.run([replace(fit, subset=np.setdiff1d(everything, fold)) for fold in folds for fit in tuning])
        before = [voter.watched() for voter in voters]
        untuned = counted(before, bias)
        counts: dict[DevUse, np.ndarray] = {"none": untuned, "mixed": untuned.copy(), "tuned": untuned.copy()}
        for number, fold in enumerate(folds):
            after = [result.watched() for result in results[number * len(tuning) : (number + 1) * len(tuning)]]
            counts["mixed"][fold], counts["tuned"][fold] = counted(before + after)[fold], counted(after)[fold]
        use = choose_dev_use(counts)
        f1 = {name: float(2 * count[:, 0].sum() / count[:, 1:].sum()) for name, count in counts.items()}
        verdict = "are not trained on" if use == "none" else "are trained on"
        notice = (
            f"The clean sentences {verdict}: cross-validated within them, the voters' F1 is {100 * f1['none']:.1f} "
            f"without and {100 * max(f1['mixed'], f1['tuned']):.1f} with them."
        )
        return use, {"cross_validated_f1": f1}, notice

    def _student(self, task: Task, entities: Sequence[Span], clean: Corpus | None) -> Fit:
        """Learns the teachers' entities, with the clean sentences repeated among them."""
        sized = replace(self, batch_size=self.student_batch_size or min(self.batch_size, _STUDENT_BATCH))
        text = task.corpus.sentences
        subset = np.arange(len(text))
        if clean is not None:
            repeats = math.ceil(_CLEAN_SHARE * len(text) / len(clean.sentences))
            subset = np.append(subset, np.tile(len(text) + np.arange(len(clean.sentences)), repeats))
            shift = text.word_count
            entities = [*entities, *(replace(s, start=s.start + shift, end=s.end + shift) for s in clean.gold)]
            bounds = np.append(text.bounds, shift + clean.sentences.bounds[1:])
            text = Sentences(pa.concat_arrays([text.words, clean.sentences.words]), bounds)
        rate = self.learning_rate or _STUDENT_RATES[mode_of(task.architecture)]
        stage = Stage("student", WeightedPaths(_complete(task, entities, text)), sized.length(task))
        return sized.fit(task, "final", stage, text=text, subset=subset, learning_rate=rate)


def _enough(dev: Corpus) -> bool:
    return len(dev.entities) >= LEAST_CLEAN_ENTITIES and len(dev.sentences) >= _FOLDS


def _tuning(task: Task, fits: Sequence[Fit], results: Sequence[FitResult]) -> list[Fit]:
    """Each fit goes on for a few steps on the dev set, at a third of its learning rate."""
    assert task.dev is not None
    clean = task.dev.sentences
    steps = min(fits[0].steps, max(30, 5 * len(clean) // fits[0].batch_size))
    stage = Stage("clean sentences", WeightedPaths(_complete(task, task.dev.gold, clean)), steps)
    return [
        replace(
            fit,
            role="tuning",
            text=clean,
            subset=None,
            stages=(stage,),
            learning_rate=fit.learning_rate / 3,
            seed=derive_seed(task.seed, "tuning", index),
            start=result.checkpoint,
            predict=None,
            keep_weights=False,
        )
        for index, (fit, result) in enumerate(zip(fits, results, strict=True))
    ]


def _complete(task: Task, entities: Sequence[Span], sentences: Sentences) -> SparseRows:
    """[words, tags]: the log q of labels that miss nothing. The words of a `Misfit` may have any tag."""
    rows, codes = task.tags.known_rows((span for span in entities if type(span) is Span), sentences.word_count)
    for span in entities:
        if isinstance(span, Misfit):
            words = codes[span.start : span.end]
            words[words == 0] = len(rows)
    rows = np.vstack([rows, np.ones_like(rows[0])])
    return SparseRows.of(rows, codes).map(unknown_as_outside).map(only)
