"""What an algorithm is given, what it may ask for, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import Span
from weaktag.evaluation.coverage import Coverage
from weaktag.models.architecture import Architecture, Device, Precision
from weaktag.models.heads import Head, head_of
from weaktag.models.inference import Calibration
from weaktag.models.inputs.sampling import Sample
from weaktag.models.training.fit import Fit, FitResult


@dataclass(frozen=True, kw_only=True)
class Task:
    """All that an algorithm may know. Test labels and hidden gold are not here."""

    corpus: Corpus
    """The training text with its known spans."""
    dev: Corpus | None
    seed: int
    architecture: Architecture
    device: Device
    precision: Precision
    sample: Sample | None = None
    """Set if `corpus` is only a sample of the training text."""
    notices: Sequence[str] = ()
    """What was chosen for the user and is worth a line in the run's report."""

    @property
    def head(self) -> Head:
        return head_of(self.architecture)


class Runner(Protocol):
    def run(self, fits: Sequence[Fit]) -> list[FitResult]:
        """Train the fits that the store lacks, side by side where possible, and return all results in order."""
        ...


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A tagger, as the fits that it is made of, and what the algorithm learnt on the way."""

    members: Sequence[FitResult]
    """Fits that kept their weights and evaluated the dev set. The tagger averages their probabilities."""
    outside_bias: float = 0.0
    """Added to the score of O when tagging."""
    steps: Mapping[str, Sequence[FitResult]] = field(default_factory=dict)
    """Earlier ensembles that are worth a dev score, by name, such as the voters."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON values for `result.json`."""
    completed: Sequence[Span] | None = None
    """The known and the recovered entities of the training text, as in `Corpus.entities`, with confidences."""
    trained_on_dev: bool = False
    """If so, no score on the dev set may be shown as a validation score."""
    notices: Sequence[str] = ()
    coverage: Coverage | None = None
    """How much of the entities the labels cover, if the algorithm estimated it."""
    calibration: Calibration | None = None
    """Turns the spans' confidences into the scores that the tagger gives."""
