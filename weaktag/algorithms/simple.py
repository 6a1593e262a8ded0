"""The baseline that takes every unlabelled word for O, and the upper bound that is right to."""

from dataclasses import dataclass
from typing import ClassVar

from weaktag.algorithms.algorithm import Algorithm, labels_as_given
from weaktag.algorithms.paths import WeightedPaths
from weaktag.algorithms.protocols import Outcome, Runner, Task
from weaktag.models.architecture import Decoder
from weaktag.models.training.fit import Stage


@dataclass(frozen=True, kw_only=True)
class Simple(Algorithm):
    def train(self, task: Task, runner: Runner) -> Outcome:
        objective = WeightedPaths(labels_as_given(task))
        return Outcome(members=runner.run([self.fit(task, "final", Stage("training", objective, self.length(task)))]))


@dataclass(frozen=True, kw_only=True)
class Complete(Simple):
    """Simple on the full labels."""

    decoder: Decoder = "crf"
    uses_gold: ClassVar[bool] = True
