"""A fit: one unit of training, whose fields are all of its inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from weaktag.datasets.corpus import Corpus, Sentences
from weaktag.errors import WeaktagError
from weaktag.models.architecture import Architecture, Device, Precision
from weaktag.models.digests import digest_of
from weaktag.models.inference import Prediction

if TYPE_CHECKING:
    from torch import Tensor

    from weaktag.models.objectives import Scores

FIT_VERSION = 2
"""Part of every key. Raise it when the same fields would train a different model, or a snapshot's layout changes."""

SCORING = "scoring"
"""The role of a fit that takes no step, and only predicts a text from another's weights."""


class Objective(Protocol):
    """A frozen dataclass whose tensor and `SparseRows` fields have one row for each word of the fit's text.

    `loss` is called on a copy in which those fields hold only the batch's rows.
    """

    def loss(self, scores: "Scores") -> "Tensor": ...


@runtime_checkable
class Renewable(Protocol):
    """An objective made from the network's own predictions at the start of each stage that uses it."""

    def renewed(self, probabilities: "Tensor") -> Objective:
        """`probabilities` is [words, tags], and zero for the words that the stage will not see."""
        ...


@dataclass(frozen=True, eq=False)
class Stage:
    """Some steps on one objective. The stages of a fit share an optimiser and a learning-rate schedule."""

    name: str
    objective: Objective | Renewable
    steps: int
    augment: bool = False
    """Also train on a copy of each sentence in which the language model has replaced some pieces."""

    def split(self, period: int) -> list["Stage"]:
        """The same steps as numbered stages of `period` steps, so that a `Renewable` is renewed that often."""
        return [
            replace(self, name=f"{self.name} {number}", steps=min(period, self.steps - done))
            for number, done in enumerate(range(0, self.steps, period), 1)
        ]


@dataclass(frozen=True)
class Checkpoint:
    """The weights that a finished fit left in the store."""

    key: str
    digest: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    role: str
    """On Ray, a `voter` trains through Ray Train, a `fold` through Ray Tune and any other role in a task."""
    architecture: Architecture
    device: Device
    precision: Precision
    text: Sentences
    stages: tuple[Stage, ...]
    batch_size: int
    learning_rate: float
    output_learning_rate: float | None = None
    """For the output layer, if it has its own. That layer starts from nothing, while an encoder is only adjusted."""
    seed: int
    subset: np.ndarray | None = None
    """The sentences to train on, if not all of them."""
    start: Checkpoint | None = None
    outside_bias: float = 0.0
    """A bias towards O that is added to the weights before the first step."""
    teacher_momentum: float = 0.0
    """Above 0, a `Renewable` is given the predictions of a moving average of the weights, which keeps this share of
    itself at each step."""
    best_on: Corpus | None = None
    """Completely labelled sentences. The fit ends with the weights of the stage that scored best on them."""
    predict: np.ndarray | None = None
    """The sentences of `text` to predict at the end."""
    evaluate_on: Sentences | None = None
    """Sentences to predict after each stage, so that the caller can score them. Their labels stay with the caller.

    They change nothing that is learnt, so they are not part of the key.
    """
    keep_weights: bool = False
    cuda_graphs: bool = True
    """Whether a GPU replays the step as a graph. It is not part of the key either."""

    def __post_init__(self) -> None:
        if self.best_on is not None and not self.best_on.complete:
            raise WeaktagError("Only complete labels can choose a checkpoint, since partial ones give no F1.")

    @property
    def steps(self) -> int:
        return sum(stage.steps for stage in self.stages)

    @property
    def leaves_weights(self) -> bool:
        """A head on a frozen encoder is small, so it is kept for later dev sets, unless no run scores it."""
        return self.keep_weights or (self.architecture.layers == 0 and self.role not in ("fold", SCORING))

    @cached_property
    def key(self) -> str:
        return digest_of([FIT_VERSION, replace(self, evaluate_on=None, cuda_graphs=True)])


@dataclass(frozen=True, eq=False)
class FitResult:
    """What a fit leaves in the store, apart from its weights."""

    key: str
    facts: dict[str, Any]
    """JSON values: `role`, `stages` (each one's `name`, `steps`, `seconds` and, with `best_on`, `dev_f1`), `curve`
    (pairs of step and mean loss), `started` and `ended` (the clock at the first and the last step), `weights`
    (their digest, if kept), `evaluate_on` (the digest of that text), `resumed_at` (the step, if it went on from a
    snapshot), `notices` and whatever the runner adds."""
    arrays: dict[str, np.ndarray]

    @property
    def checkpoint(self) -> Checkpoint:
        if self.facts["weights"] is None:
            raise ValueError("This fit kept no weights: make it with keep_weights=True.")
        return Checkpoint(self.key, self.facts["weights"])

    @property
    def chose_on_dev(self) -> bool:
        return any("dev_f1" in stage for stage in self.facts["stages"])

    @property
    def predicted(self) -> Prediction:
        """For the sentences in `Fit.predict`, in that order."""
        return prediction_in(self.arrays, "predicted")

    def evaluated(self, stage: int = -1) -> Prediction:
        """The predictions for `Fit.evaluate_on` after a stage.

        A stored fit may have been evaluated on another text. It then has only the last stage's, from its weights.
        """
        if not self.has_evaluated(stage):
            raise ValueError("The fit has no such predictions. Set its evaluate_on and keep_weights.")
        return prediction_in(self.arrays, self._evaluation_name(stage))

    def has_evaluated(self, stage: int = -1) -> bool:
        return f"{self._evaluation_name(stage)}.emissions" in self.arrays

    def _evaluation_name(self, stage: int) -> str:
        return f"evaluated.{range(len(self.facts['stages']))[stage]}"


def arrays_of(name: str, prediction: Prediction) -> dict[str, np.ndarray]:
    transitions = {} if prediction.transitions is None else {f"{name}.transitions": prediction.transitions}
    return {f"{name}.emissions": prediction.emissions} | transitions


def prediction_in(arrays: dict[str, np.ndarray], name: str) -> Prediction:
    return Prediction(arrays[f"{name}.emissions"], arrays.get(f"{name}.transitions"))


@dataclass(frozen=True)
class Progress:
    """Sent a few times a second at most, while a fit computes features, trains or predicts."""

    key: str
    activity: str
    done: int
    total: int


@dataclass(frozen=True, eq=False)
class StageEnded:
    key: str
    stage: int
    evaluated: Prediction | None


Event = Progress | StageEnded
Listener = Callable[[Event], None]
Weights = dict[str, np.ndarray]


def scoring_fit(
    checkpoint: Checkpoint, text: Sentences, architecture: Architecture, device: Device, precision: Precision
) -> Fit:
    """Predicts a text from stored weights. As a fit of no steps, it runs wherever fits do, on a GPU that is its own."""
    return Fit(
        role=SCORING,
        architecture=architecture,
        device=device,
        precision=precision,
        text=text,
        stages=(),
        batch_size=1,
        learning_rate=0.0,
        seed=0,
        start=checkpoint,
        predict=np.arange(len(text)),
    )


def with_evaluations(
    fits: Sequence[Fit], stored: Sequence[FitResult], run: Callable[[Sequence[Fit]], list[FitResult]]
) -> list[FitResult]:
    """Each stored result, with predictions for the text that its fit asks for now and for no other.

    That text is not part of a fit's key. If the stored fit saw another one, its weights predict the new one.
    """
    results, scoring = list(stored), {}
    for index, (fit, result) in enumerate(zip(fits, stored, strict=True)):
        text = fit.evaluate_on
        if text is not None and result.facts["evaluate_on"] == text.digest:
            continue
        arrays = {name: array for name, array in result.arrays.items() if not name.startswith("evaluated.")}
        results[index] = replace(result, arrays=arrays)
        if text is not None and result.facts["weights"] is not None:
            scoring[index] = scoring_fit(result.checkpoint, text, fit.architecture, fit.device, fit.precision)
    for index, scored in zip(scoring, run(list(scoring.values())) if scoring else (), strict=True):
        last = arrays_of(f"evaluated.{len(fits[index].stages) - 1}", scored.predicted)
        results[index] = replace(results[index], arrays=results[index].arrays | last)
    return results
