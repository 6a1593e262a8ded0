"""A fit: one unit of training, whose fields are all of its inputs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from weaktag.datasets.corpus import Sentences
from weaktag.models.architecture import Architecture, Device, Precision
from weaktag.models.digests import ADDED_LATER, digest_of

if TYPE_CHECKING:
    from torch import Tensor

    from weaktag.models.structure.output_layers import Scores

FIT_VERSION = 1
"""Part of every key. Raise it when the same fields would train a different model."""

SCORING = "scoring"
"""The role of a fit that takes no step, and only predicts a text from another's weights."""
REPLAY = "replay"
"""The role of a fit that repeats another, only to watch a text that the other did not."""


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
    seed: int
    subset: np.ndarray | None = None
    """The sentences to train on, if not all of them."""
    start: Checkpoint | None = None
    outside_bias: float = field(default=0.0, metadata={ADDED_LATER: True})
    """Added to the head's bias for O before the first step."""
    predict: np.ndarray | None = None
    """The sentences of `text` to predict at the end."""
    watch: Sentences | None = None
    """Sentences to predict after each stage, so that the caller can score them. Their labels stay with the caller.

    They change nothing that is learnt, so they are not part of the key.
    """
    keep_weights: bool = False
    cuda_graphs: bool = field(default=True, metadata={ADDED_LATER: True})
    """Whether a GPU replays the step as a graph. It is not part of the key either."""

    @property
    def steps(self) -> int:
        return sum(stage.steps for stage in self.stages)

    @property
    def leaves_weights(self) -> bool:
        """A head on a frozen encoder is small, so it is kept for later dev sets, unless no run scores it."""
        return self.keep_weights or (self.architecture.layers == 0 and self.role not in ("fold", SCORING, REPLAY))

    @cached_property
    def key(self) -> str:
        if self.watch is None or self.role == REPLAY:
            return self.key_with_watch
        return replace(self, watch=None).key

    @cached_property
    def key_with_watch(self) -> str:
        """The key under which the first release stored this fit."""
        return digest_of([FIT_VERSION, replace(self, cuda_graphs=True)])

    def usable_keys(self) -> Iterator[str]:
        """Of the results that can stand for this fit: the first release's, its own, and a voter's that kept weights."""
        if self.watch is not None:
            yield self.key_with_watch
        yield self.key
        if self.role == "voter" and not self.leaves_weights:
            yield replace(self, keep_weights=True).key


@dataclass(frozen=True, eq=False)
class Prediction:
    """A network's scores for some sentences."""

    emissions: np.ndarray
    """[words, tags]."""
    transitions: np.ndarray | None
    """[tags, tags] for a CRF."""


@dataclass(frozen=True, eq=False)
class FitResult:
    """What a fit leaves in the store, apart from its weights."""

    key: str
    facts: dict[str, Any]
    """JSON values: `role`, `stages` (each one's `name`, `steps` and `seconds`), `curve` (pairs of step and mean
    loss), `started` and `ended` (the clock at the first and the last step), `weights` (their digest, if kept),
    `watch` (the digest of that text), `resumed_at` (the step, if it went on from a snapshot), `notices` and whatever
    the runner adds."""
    arrays: dict[str, np.ndarray]
    replay: Callable[[], "FitResult"] | None = None
    """Trains the fit again, if it was trained while it watched another text."""

    @property
    def checkpoint(self) -> Checkpoint:
        if self.facts["weights"] is None:
            raise ValueError("This fit kept no weights: make it with keep_weights=True.")
        return Checkpoint(self.key, self.facts["weights"])

    @property
    def predicted(self) -> Prediction:
        """For the sentences in `Fit.predict`, in that order."""
        return self._prediction("predicted")

    def watched(self, stage: int = -1) -> Prediction:
        """For `Fit.watch`, after a stage. Unless `has_watched(stage)`, this has the runner train the fit again."""
        if self.replay is not None and not self.has_watched(stage):
            return self.replay().watched(stage)
        return self._prediction(self._watched_name(stage))

    def has_watched(self, stage: int = -1) -> bool:
        return f"{self._watched_name(stage)}.emissions" in self.arrays

    def _watched_name(self, stage: int) -> str:
        return f"watched.{range(len(self.facts['stages']))[stage]}"

    def _prediction(self, name: str) -> Prediction:
        return prediction_in(self.arrays, name)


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
    watched: Prediction | None


Event = Progress | StageEnded
Listener = Callable[[Event], None]
Weights = dict[str, np.ndarray]
