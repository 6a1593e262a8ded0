"""One recipe that needs no tuning: voters on a frozen encoder teach a student.

How many entities the voters mark follows from the labels' estimated coverage, or from clean sentences where those help.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, ClassVar, Literal, get_args

import numpy as np
import pyarrow as pa

from weaktag.algorithms.algorithm import LEARNING_RATES, Algorithm, Length, Mode, mode_of
from weaktag.algorithms.clean_sentences import (
    LEAST_ENTITIES,
    DevUse,
    choose_dev_use,
    complete_labels,
    cross_validated,
    enough,
    refined_bias,
    tuning,
    without_steps,
)
from weaktag.algorithms.cupul.algorithm import MANY_TYPES, STRING_FOLDS, CuPUL, ensemble_probabilities
from weaktag.algorithms.duration import feature_operations, seconds_for, training_operations
from weaktag.algorithms.mending import with_mended_spans, with_open_edges
from weaktag.algorithms.paths import WeightedPaths
from weaktag.algorithms.protocols import Outcome, Runner, Task
from weaktag.algorithms.settings import setting
from weaktag.datasets.corpus import Corpus, Sentences, Span
from weaktag.evaluation.bootstrap import total_f1
from weaktag.evaluation.confidence import fit_calibration, judged
from weaktag.evaluation.coverage import Coverage, coverage_notice, estimate_coverage, estimated_bias
from weaktag.evaluation.scores import sentence_counts
from weaktag.models.architecture import Architecture, Decoder, Device, Layers
from weaktag.models.heads import decode, with_outside_bias
from weaktag.models.inference import Calibration
from weaktag.models.networks.pretrained import Located
from weaktag.models.training.fit import Fit, FitResult, Stage

SMALL_CORPUS = 30_000
"""Up to this many words there is a student. On more text it has mostly scored below its voters."""
_CLEAN_SHARE = 0.1
_STUDENT_BATCH = 16
_WEIGHT, _MANY_TYPES_WEIGHT = 0.5, 0.25
"""γ Σπ. Half of CuPUL's and less, since the voters predict too many entities at CuPUL's."""
_STUDENT_RATES: Mapping[Mode, float] = {**LEARNING_RATES, "full": 5e-5}
_CALIBRATIONS: Mapping[DevUse, Calibration] = {
    "none": Calibration(0.3, -0.8),
    "mixed": Calibration(0.35, -0.55),
    "tuned": Calibration(0.4, -0.3),
}
"""Where a calibration starts: typical of Webpage's, Wikigold's and Twitter's validation text. `mixed` is midway."""


@dataclass(frozen=True)
class _Voters:
    """Those that learnt the weak labels alone."""

    fits: Sequence[Fit]
    results: Sequence[FitResult]
    coverage: Coverage | None
    estimate: float
    """The bias towards O that follows from the coverage. It is 0 where a setting decides."""


@dataclass(frozen=True)
class _Verdict:
    """What is to be done with the clean sentences."""

    use: DevUse
    bias: float
    """Of that whole ensemble. Tuned voters have seen how many entities there are, so the estimate is not for them."""
    held_out: Sequence[Span] = ()
    """What such voters find in clean sentences that they have not seen."""
    details: Mapping[str, Any] = field(default_factory=dict)
    notices: Sequence[str] = ()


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
    mend_labels: bool = setting(True, added_later=True)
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

    @property
    def chooses_bias(self) -> bool:
        return self.outside_bias is None and self.gamma is None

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
        rounds = 2 if self._mends(task) else 1
        steps = self.length(replace(task, architecture=voters)) * (rounds * self.voters + STRING_FOLDS)
        work = feature_operations(task, voters) + training_operations(task, voters, steps * self.batch_size)
        for student in students:
            sized = self._sized()
            work += feature_operations(task, student)
            work += training_operations(task, student, sized.length(task) * sized.batch_size)
        return seconds_for(work, task)

    def train(self, task: Task, runner: Runner) -> Outcome:
        task, notices = with_mended_spans(task) if self._mends(task) else (task, [])
        networks = self.networks_for(task)
        teaching, distil = replace(task, architecture=networks[0]), len(networks) > 1
        cupul = self.voting(teaching, own_rate=not distil)
        voters = self._voters(teaching, runner, cupul)
        verdict = self._verdict(teaching, runner, voters)
        if verdict.use == "none" and verdict.held_out and self.chooses_bias:
            verdict = _with_refined_bias(teaching, voters, verdict)
        use, bias = verdict.use, verdict.bias
        if distil:
            members = self._taught(task, runner, _teachers_entities(teaching, runner, voters, verdict), use)
        else:
            members = _ensemble(teaching, runner, voters, use)
        calibration = _CALIBRATIONS[use]
        if task.dev is not None and verdict.held_out:
            calibration = fit_calibration(*judged(task.dev, verdict.held_out), calibration)
        details = {"dev_use": use, "gamma": cupul.gamma, "outside_bias": bias, "gold_priors": False}
        return Outcome(
            members=members,
            outside_bias=0.0 if distil else bias,
            details={**verdict.details, **details, "calibration": asdict(calibration)},
            trained_on_dev=use != "none",
            notices=[*notices, *verdict.notices, coverage_notice(voters.coverage)],
            coverage=voters.coverage,
            calibration=calibration,
        )

    def voting(self, task: Task, own_rate: bool) -> CuPUL:
        """The settings of its voters. With `own_rate`, they take `learning_rate`, as there is no student."""
        weight = _MANY_TYPES_WEIGHT if len(task.architecture.types) > MANY_TYPES else _WEIGHT
        shared = {each.name: getattr(self, each.name) for each in fields(Algorithm)}
        shared |= {
            "steps": self.length(task),
            "epochs": None,
            "learning_rate": self.learning_rate if own_rate else None,
        }
        return CuPUL(**shared, voters=self.voters, ensemble=True, gamma=self.gamma or weight / CuPUL.entity_rate)

    def _mends(self, task: Task) -> bool:
        """Soft labels already say how far each span is to be doubted."""
        return self.mend_labels and not task.corpus.complete and not task.corpus.soft

    def _voters(self, task: Task, runner: Runner, cupul: CuPUL) -> _Voters:
        results, held_out = cupul.vote(task, runner, hold_out=True)
        coverage, probabilities = estimate_coverage(task.corpus, held_out), ensemble_probabilities(task, results)
        estimate = estimated_bias(coverage, probabilities) if coverage and self.chooses_bias else 0.0
        risk = cupul.voters_risk(task)
        opened = with_open_edges(task, risk, 1 - probabilities[:, 0]) if self._mends(task) else None
        fits = [cupul.voter(task, opened or risk, index) for index in range(self.voters)]
        # The bias stays, so the words that longer spans gain come on top of its count.
        return _Voters(fits, runner.run(fits) if opened else results, coverage, estimate)

    def _verdict(self, task: Task, runner: Runner, voters: _Voters) -> _Verdict:
        dev, given = task.dev, self.outside_bias or 0.0
        unused = _Verdict("none", given + voters.estimate)
        if dev is None or self.dev_use == "none":
            return unused
        if not dev.complete:
            return replace(unused, notices=["The dev set is partial, so it is not trained on."])
        if self.dev_use is not None:
            return _Verdict(self.dev_use, given)
        untuned = decode([voter.evaluated() for voter in voters.results], dev.sentences, task.architecture, unused.bias)
        if not enough(dev):
            notice = f"Too few clean sentences to train on: that takes {LEAST_ENTITIES} entities."
            return replace(unused, held_out=untuned, notices=[notice])
        found = cross_validated(task, runner, voters.fits, voters.results, voters.estimate, given)
        found["none"] = untuned
        counts = {use: sentence_counts(dev, found[use]) for use in get_args(DevUse)}
        use = choose_dev_use(counts)
        f1 = {name: total_f1(count) for name, count in counts.items()}
        with_them = f1["mixed" if use == "none" else use]
        notice = (
            f"The clean sentences are {'not ' * (use == 'none')}trained on: cross-validated within them, the voters' "
            f"F1 is {100 * f1['none']:.1f} without and {100 * with_them:.1f} with them."
        )
        bias = unused.bias if use == "none" else given
        return _Verdict(use, bias, found[use], {"cross_validated_f1": f1}, [notice])

    def _taught(self, task: Task, runner: Runner, entities: Sequence[Span], use: DevUse) -> Sequence[FitResult]:
        student = self._student(task, entities, clean=task.dev if use != "none" else None)
        results = runner.run([student])
        if use != "tuned":
            return results
        [last] = tuning(task, [student], results)
        return runner.run([replace(last, role="final", keep_weights=True)])

    def _sized(self) -> "Auto":
        """With the student's batches."""
        return replace(self, batch_size=self.student_batch_size or min(self.batch_size, _STUDENT_BATCH))

    def _student(self, task: Task, entities: Sequence[Span], clean: Corpus | None) -> Fit:
        """Learns the teachers' entities, with the clean sentences repeated among them."""
        sized, text = self._sized(), task.corpus.sentences
        subset = np.arange(len(text))
        if clean is not None:
            repeats = math.ceil(_CLEAN_SHARE * len(text) / len(clean.sentences))
            subset = np.append(subset, np.tile(len(text) + np.arange(len(clean.sentences)), repeats))
            shift = text.word_count
            entities = [*entities, *(replace(s, start=s.start + shift, end=s.end + shift) for s in clean.gold)]
            bounds = np.append(text.bounds, shift + clean.sentences.bounds[1:])
            text = Sentences(pa.concat_arrays([text.words, clean.sentences.words]), bounds)
        rate = self.learning_rate or _STUDENT_RATES[mode_of(task.architecture)]
        stage = Stage("student", WeightedPaths(complete_labels(task, entities, text)), sized.length(task))
        return sized.fit(task, "final", stage, text=text, subset=subset, learning_rate=rate)


def _with_refined_bias(task: Task, voters: _Voters, verdict: _Verdict) -> _Verdict:
    assert task.dev is not None
    bias = refined_bias(task, voters.results, voters.estimate)
    if bias == voters.estimate:
        return verdict
    found = decode([voter.evaluated() for voter in voters.results], task.dev.sentences, task.architecture, bias)
    notice = (
        f"The clean sentences moved the bias towards O from {voters.estimate:.1f} to {bias:.1f}, so a score on them "
        "is a little too high."
    )
    return replace(verdict, bias=bias, held_out=found, notices=[*verdict.notices, notice])


def _ensemble(task: Task, runner: Runner, voters: _Voters, use: DevUse) -> Sequence[FitResult]:
    """The voters that tag, where there is no student."""
    if use == "none":
        return voters.results
    tuned = [replace(fit, keep_weights=True) for fit in tuning(task, voters.fits, voters.results)]
    untuned = [without_steps(fit, voters.estimate) for fit in tuned] if use == "mixed" else []
    return runner.run(untuned + tuned)


def _teachers_entities(task: Task, runner: Runner, voters: _Voters, verdict: _Verdict) -> list[Span]:
    """In the training text."""
    corpus, votes = task.corpus, [voter.predicted for voter in voters.results]
    if verdict.use != "none":
        untuned = [with_outside_bias(vote, voters.estimate) for vote in votes] if verdict.use == "mixed" else []
        tuned = runner.run(
            [replace(fit, evaluate_on=corpus.sentences) for fit in tuning(task, voters.fits, voters.results)]
        )
        votes = untuned + [voter.evaluated() for voter in tuned]
    found = decode(votes, corpus.sentences, task.architecture, verdict.bias)
    return [span for span in found if not corpus.known_outside[span.start : span.end].all()]
