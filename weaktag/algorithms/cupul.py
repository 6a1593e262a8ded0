"""CuPUL, curriculum-based positive-unlabelled learning: voters, difficulty, curricula, baby steps, self-training.

Its losses are in `risks.py`.
"""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from weaktag.algorithms.algorithm import Algorithm, Length, Mode, mode_of, predictions_of
from weaktag.algorithms.catalogue import make_algorithm, setting
from weaktag.algorithms.risks import Clamp, ClassRisk, ConfMPU, OwnTypes, SoftTargets, type_priors
from weaktag.algorithms.task import (
    Outcome,
    Runner,
    Task,
    known_types,
    marginals,
    soft_tags,
    sparse_known_tags,
    unknown_as_outside,
)
from weaktag.algorithms.voters import Voters, usual_use
from weaktag.errors import OptionError
from weaktag.evaluation.coverage import coverage_notices, string_folds
from weaktag.evaluation.votes import Votes
from weaktag.models.architecture import BILSTM, Device
from weaktag.models.digests import derive_seed
from weaktag.models.inference import OUTSIDE
from weaktag.models.training.fit import Fit, FitResult, Objective, Stage
from weaktag.sources.preparation import Data

log = logging.getLogger(__name__)

_MANY_TYPES = 5
"""With more types than this, a bounded loss lets every word become O."""
_STRING_FOLDS = 3
_REFRESH_STEPS = 100
_CONTESTED = 0.1
_POSITIVE_WEIGHT: Mapping[Mode, float] = {"frozen": 0.8, "top": 1.2, "full": 1.6, "bilstm": 0.8}
"""γ Σπ, which is all that the risks see of γ and the priors' total."""
_MANY_TYPES_WEIGHT = 0.35

# The paper's settings for each of its corpora (Table 4 and Appendix D), with the priors of its authors' code. That
# code has no BC5CDR, whose priors are the estimates of Conf-MPU's authors. The paper has `cut=overall` and
# `clamp=word`, which scored lower on validation sentences.
_WIKIGOLD_PRIORS = "PER:0.0417,LOC:0.0379,ORG:0.0456,MISC:0.0346"
_TWITTER_PRIORS = (
    "company:0.0046,facility:0.0047,geo_loc:0.0072,movie:0.0018,musicartist:0.0026,"
    "other:0.0123,person:0.0148,product:0.0040,sportsteam:0.0017,tvshow:0.0015"
)
_ONTONOTES_PRIORS = (
    "CARDINAL:0.0075,DATE:0.0220,EVENT:0.0017,FAC:0.0012,GPE:0.0149,LANGUAGE:0.0001,"
    "LAW:0.0008,LOC:0.0020,MONEY:0.0076,NORP:0.0044,ORDINAL:0.0011,ORG:0.0294,"
    "PERCENT:0.0051,PERSON:0.0176,PRODUCT:0.0015,QUANTITY:0.0017,TIME:0.0025,WORK_OF_ART:0.0021"
)
"""The validation set's frequencies. The authors' code has those of the test set."""
_SHARED = {
    "layers": "all",
    "batch_size": 32,
    "voters": 5,
    "curricula": 5,
    "tau": 0.5,
    "cut": "type",
    "clamp": "none",
    "ramp": 0,
    "voter_learning_rate": 1e-5,
}
_COLUMNS = ("drop_outside", "epochs", "gamma", "stage_epochs", "learning_rate", "exponent", "priors")
_ROWS = {
    "conll03": (0.3, 1, 20, 1, 1e-5, 1, "PER:0.0315,LOC:0.0377,ORG:0.0354,MISC:0.0155"),
    "twitter": (0.1, 5, 10, 2, 7e-5, 0, _TWITTER_PRIORS),
    # Table 4 prints a γ of 20, but Appendix D calls it small, and the authors' script has 0.6.
    "ontonotes": (0.3, 1, 0.6, 1, 3e-5, 0, _ONTONOTES_PRIORS),
    "wikigold": (0.1, 10, 10, 2, 1e-5, 1, _WIKIGOLD_PRIORS),
    "webpage": (0.1, 15, 10, 2, 5e-5, 1, _WIKIGOLD_PRIORS),
    "bc5cdr": (0.3, 5, 20, 1, 1e-5, 1, "Chemical:0.0503,Disease:0.0504"),
    "qtl": (0.3, 1, 20, 1, 5e-5, 1, "Trait:0.0382,Gene:0.0099"),
}

PRESETS: dict[str, dict[str, Any]] = {
    name: _SHARED | dict(zip(_COLUMNS, row, strict=True)) for name, row in _ROWS.items()
}
# With the absolute error from the first step, as in the paper, the model loses the rare type MISC.
PRESETS["conll03"]["ramp"] = 400
PRESETS["conll03-kb"] = PRESETS["conll03"]

GOLD_PRIORS = (_WIKIGOLD_PRIORS, _TWITTER_PRIORS, _ONTONOTES_PRIORS)
"""These are frequencies of gold labels, which a user would not have."""


@dataclass(frozen=True, kw_only=True)
class CuPUL(Algorithm):
    """`epochs` and `steps` are a voter's. Unless `stage_epochs` is set, all stages together are as long."""

    voters: int = setting(5, least=1, most=100, search={"low": 2, "high": 7})
    """V."""
    curricula: int = setting(5, least=1, most=100, search={"low": 2, "high": 8})
    """η. 1 is the ablation without a curriculum."""
    tau: float = setting(0.5, above=0, below=1, search={"low": 0.3, "high": 0.9})
    gamma: float | None = setting(None, above=0, search={"choices": [2.5, 5.0, 10.0]})
    entity_rate: float = setting(0.16, above=0, below=1)
    """Σπ, unless `priors` gives each π."""
    priors: str | None = None
    drop_outside: float = setting(0.1, least=0, below=1)
    exponent: float | None = setting(None, least=0, most=1)
    ramp: int = setting(80, least=0)
    threshold: float = setting(0.5, above=0, most=1)
    """ε."""
    clamp: Clamp = "none"
    cut: Literal["type", "overall"] = "type"
    stage_epochs: float | None = setting(None, above=0, most=10_000)
    voter_learning_rate: float | None = setting(None, above=0, most=1)
    risk: Literal["conf-mpu", "plain", "soft-labels"] = "conf-mpu"
    ensemble: bool = False
    """Stop after the voters, and tag with their mean."""
    self_training: bool = False
    self_training_steps: int | None = setting(None, least=1, most=10_000_000)
    outside_bias: float | None = setting(None, least=-50, most=50)
    """Added to the score of O. It follows from the estimated coverage, unless γ or the priors are given."""

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = PRESETS
    LENGTHS: ClassVar[Mapping[Mode, Length]] = {
        "frozen": Length(0.5, 120, 1000),
        "top": Length(1, 150, 2000),
        "full": Length(1, 150, 5000),
        "bilstm": Length(5, 400, 10_000),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.voters < 2 and self.curricula > 1 and not self.ensemble:
            raise OptionError(
                ("voters",), "Difficulty is the disagreement between voters: use voters=2 or more, or curricula=1."
            )
        if self.ensemble and self.self_training:
            raise OptionError(
                ("self_training",), "self_training continues the curriculum's model, which ensemble=true leaves out."
            )

    def train(self, task: Task, runner: Runner) -> Outcome:
        risk = self.voters_risk(task)
        estimates = self.given_bias is None
        ensemble = self.train_voters(task, runner, hold_out=estimates)
        voters, coverage = ensemble.results, ensemble.coverage
        details: dict[str, Any] = {
            "gamma": self._gamma(task),
            "priors": dict(zip(task.architecture.types, self._priors(task).tolist(), strict=True)),
            "gold_priors": self.priors in GOLD_PRIORS,
        }
        notices = ["The priors are frequencies of gold labels."] if details["gold_priors"] else []
        notices += coverage_notices(task.corpus, coverage) if estimates else []

        def outcome(members: Sequence[FitResult], bias: float, steps: Mapping[str, Sequence[FitResult]]) -> Outcome:
            described = details | {"outside_bias": bias}
            return Outcome(
                members=members, outside_bias=bias, steps=steps, details=described, notices=notices, coverage=coverage
            )

        if self.ensemble:
            return outcome(voters, ensemble.bias, {})

        hardness, curriculum = self.curricula_of(task, risk.group, voters)
        details |= _describe(hardness[risk.group > 0], curriculum[risk.group > 0], self.curricula)
        if empty := sum(not part["words"] for part in details["curricula"]):
            notices.append(
                f"{empty} of the {self.curricula} curricula are empty: with tau={self.tau}, few words are left."
            )

        predict = None if coverage is None else task.all_sentences
        fit = self.fit(task, "final", *self.baby_steps(task, risk, curriculum, voters), predict=predict)
        (model,) = runner.run([fit])
        steps = {"voters": voters}
        if self.self_training:
            steps["before self-training"] = [model]
            log.info("Self-training goes on from that model, as a second final fit.")
            (model,) = runner.run([self._self_training(task, runner, fit, model)])
        return outcome([model], ensemble.bias_for(task, model), steps)

    def first_fits(self, task: Task) -> Sequence[Fit]:
        return self._voting(task, hold_out=self.given_bias is None)[0]

    def train_voters(self, task: Task, runner: Runner, *, hold_out: bool = True) -> Voters:
        """With `hold_out`, further voters each go without the labels of a fold of the strings, to estimate coverage."""
        fits, folds = self._voting(task, hold_out=hold_out)
        return Voters.train(task, runner, fits, self.voters, folds, self.given_bias)

    def _voting(self, task: Task, *, hold_out: bool) -> tuple[list[Fit], list[np.ndarray]]:
        risk, folds = self.voters_risk(task), string_folds(task.corpus, _STRING_FOLDS) if hold_out else []
        fits = [self.voter(task, risk, index) for index in range(self.voters)]
        for index, words in enumerate(folds):
            # A held-out word leaves the loss. Were it trained as O, the voter would learn that instead.
            without = replace(risk, weight=risk.weight * torch.from_numpy(~words))
            fits.append(replace(self.voter(task, without, index), keep_weights=False))
        return fits, folds

    @property
    def given_bias(self) -> float | None:
        """The bias towards O if a setting says how many entities there are, and otherwise None."""
        if (self.gamma, self.priors, self.entity_rate) == (None, None, CuPUL.entity_rate):
            return self.outside_bias
        return self.outside_bias or 0.0

    def voters_risk(self, task: Task) -> ClassRisk:
        target = soft_tags(task) or sparse_known_tags(task).map(unknown_as_outside)
        group, priors = known_types(task), self._priors(task)
        weights = torch.cat([1 - priors.sum(0, keepdim=True), self._gamma(task) * priors])
        many = len(task.architecture.types) > _MANY_TYPES
        derived = 0.0 if many or _is_contested(task) else 1.0 if mode_of(task.architecture) == "full" else 0.7
        weight = weights[group]
        if task.corpus.outside:  # Each of those words counts as much as a labelled one, unless they are more.
            outside, labelled = task.corpus.known_outside, int((group > 0).sum())
            scale = (len(group) - labelled) / max(labelled, int(outside.sum()))
            weight[outside] = torch.maximum(weights[0], weights[1:].sum() * scale)
        return ClassRisk(target, group, weight, derived if self.exponent is None else self.exponent, self.ramp)

    def voter(self, task: Task, risk: ClassRisk, index: int) -> Fit:
        """§4.1.1: each has its own seed, order and sample of the unlabelled words."""
        draws = np.random.default_rng(derive_seed(task.seed, "dropped", index)).random(len(risk.group))
        kept = (risk.group > 0) | torch.from_numpy((draws >= self.drop_outside) | task.corpus.known_outside)
        stage = Stage("training", replace(risk, weight=risk.weight * kept), self.length(task))
        fit = self.fit(task, "voter", stage, index=index, predict=task.all_sentences, keep_weights=self.ensemble)
        return replace(fit, learning_rate=self.voter_learning_rate or fit.learning_rate)

    def curricula_of(self, task: Task, group: Tensor, voters: Sequence[FitResult]) -> tuple[Tensor, Tensor]:
        """[words] each: the difficulty (§4.1.2), and the curriculum counted from 0 (§4.2)."""
        text = task.corpus.sentences
        votes = (marginals(voter.predicted, text) for voter in voters)
        hardness = difficulty(votes) if len(voters) > 1 else torch.zeros(len(group))
        cut_within = group if self.cut == "type" else group.clamp(max=1)
        return hardness, assign_curricula(hardness, cut_within, self.tau, self.curricula)

    def baby_steps(self, task: Task, risk: ClassRisk, curriculum: Tensor, voters: Sequence[FitResult]) -> list[Stage]:
        """§4.3: stage s trains on curricula 1 to s. The other words stay as context, and leave the loss."""
        ensemble = torch.from_numpy(
            task.head.probabilities([voter.predicted for voter in voters], task.corpus.sentences)
        )
        outside = torch.from_numpy(task.corpus.known_outside)
        ensemble[outside] = (torch.arange(len(task.head)) == OUTSIDE).to(ensemble.dtype)
        confidence = 1 - ensemble[:, OUTSIDE]  # Eq. 10-11
        steps = math.ceil(self.length(task) / self.curricula)
        if self.stage_epochs is not None:
            steps = replace(self, steps=None, epochs=self.stage_epochs).length(task)

        def objective(included: Tensor) -> Objective:
            if self.risk == "soft-labels":
                return SoftTargets(ensemble * included.unsqueeze(1))
            if self.risk == "plain":
                return replace(risk, weight=risk.weight * included)
            weight = torch.where((risk.group > 0) | outside, risk.weight, 1.0) * included
            return ConfMPU(
                risk.target, risk.group, weight, risk.exponent, risk.ramp, confidence, self.threshold, self.clamp
            )

        return [Stage(f"curriculum {last + 1}", objective(curriculum <= last), steps) for last in range(self.curricula)]

    def _self_training(self, task: Task, runner: Runner, fit: Fit, model: FitResult) -> Fit:
        """§4.5: at a tenth of the learning rate, with targets that are renewed at each stage."""
        text, total = task.corpus.sentences, self.self_training_steps or fit.steps
        before = predictions_of(task, runner, [model], text)[0] if fit.predict is None else model.predicted
        objective = OwnTypes(marginals(before, text)[:, OUTSIDE].clone())
        stages = Stage("self-training", objective, total, augment=True).split(_REFRESH_STEPS)
        rate = fit.learning_rate / 10
        return self.fit(
            task, "final", *stages, index=1, start=model.checkpoint, learning_rate=rate, predict=fit.predict
        )

    def _priors(self, task: Task) -> Tensor:
        return type_priors(task, self.priors, self.entity_rate)

    def _gamma(self, task: Task) -> float:
        if self.gamma is not None:
            return self.gamma
        share = _MANY_TYPES_WEIGHT if len(task.architecture.types) > _MANY_TYPES else 1.0
        total = self.entity_rate if self.priors is None else float(self._priors(task).sum())
        return round(share * _POSITIVE_WEIGHT[mode_of(task.architecture)] / total, 6)


def difficulty(voters: Iterable[Tensor]) -> Tensor:
    """Eq. 6-7: the mean over pairs of voters of the symmetric KL divergence. Each is [words, classes]; gives [words].

    The sum over pairs of (p_i - p_j)(log p_i - log p_j) is V Σ p log p - Σ p · Σ log p, so no pair is ever formed.
    """
    count = 0
    total = logs = products = torch.zeros((), dtype=torch.float64)
    for voter in voters:
        probabilities = voter.double().clamp(min=1e-12)
        count += 1
        total, logs = total + probabilities, logs + probabilities.log()
        products = products + probabilities * probabilities.log()
    return ((count * products - total * logs).sum(1) / (count * (count - 1))).clamp(min=0).float()


def curriculum_ends(labelled: int, tau: float, curricula: int) -> list[int]:
    """§4.2: how many labelled words the curricula hold up to each one: shares τ, τ², ..., and the last the rest."""
    shares = [tau * (1 - tau**number) / (1 - tau) for number in range(1, curricula)]
    return [min(labelled, max(1, round(share * labelled))) for share in shares] + [labelled]


def assign_curricula(hardness: Tensor, group: Tensor, tau: float, curricula: int) -> Tensor:
    """[words]: each word's curriculum, from 0. Group 0, the unlabelled words, is all in the first.

    Every other group is cut by itself, easiest first.
    """
    assigned = torch.zeros_like(group)
    for number in group[group > 0].unique():
        words = (group == number).nonzero().squeeze(1)
        ends = torch.tensor(curriculum_ends(len(words), tau, curricula))
        assigned[words[hardness[words].argsort(stable=True)]] = torch.bucketize(
            torch.arange(len(words)), ends, right=True
        )
    return assigned


def _is_contested(task: Task) -> bool:
    """Whether the sources dispute many spans. Soft labels then allow for the noise, so the loss need not."""
    soft = task.corpus.soft
    return sum((span.score or 0) < 0.5 for span in soft) > _CONTESTED * len(soft)


def _describe(hardness: Tensor, curriculum: Tensor, curricula: int) -> dict[str, Any]:
    parts = [hardness[curriculum == number] for number in range(curricula)]
    counts, edges = np.histogram(hardness.numpy(), bins=20, range=(0, max(float(hardness.max()), 1e-3)))
    return {
        "curricula": [{"words": len(part), "difficulty": float(part.mean()) if len(part) else None} for part in parts],
        "difficulty": {"counts": counts.tolist(), "edges": edges.tolist()},
    }


@dataclass(frozen=True)
class AuditVotes:
    algorithm: CuPUL
    task: Task
    votes: Votes
    tuned: Votes | None
    """The votes after tuning on the clean sentences. None if those are too few, or the voters kept no weights."""


def audit_votes(settings: Mapping[str, Any], data: Data, seed: int, runner: Runner, device: Device) -> AuditVotes:
    """Train CuPUL's voters, which are frozen on every device unless `settings` give `layers`."""
    algorithm = make_algorithm("cupul", settings)
    assert isinstance(algorithm, CuPUL)
    if algorithm.layers is None and (algorithm.encoder or "").lower() != BILSTM:
        algorithm = replace(algorithm, layers=0)
    task = algorithm.task(data.train, data.dev, seed, device)
    voters = algorithm.train_voters(task, runner)
    tuned = None
    if data.clean is not None and usual_use(data.clean) != "none" and voters.fits[0].leaves_weights:
        further = voters.tuned_on(data.clean, "tuned")
        tuned = further.votes(further.predictions())
    return AuditVotes(algorithm, task, voters.votes(voters.predictions()), tuned)
