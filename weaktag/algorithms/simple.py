"""The baseline that takes every unlabelled word for O, and the upper bound that is right to."""

from dataclasses import dataclass
from typing import ClassVar

from weaktag.algorithms.algorithm import Algorithm, sparse_known_tags
from weaktag.algorithms.paths import WeightedPaths, only, unknown_as_outside
from weaktag.algorithms.protocols import Outcome, Runner, Task
from weaktag.models.architecture import Decoder
from weaktag.models.training.fit import Stage


@dataclass(frozen=True, kw_only=True)
class Simple(Algorithm):
    def train(self, task: Task, runner: Runner) -> Outcome:
        objective = WeightedPaths(sparse_known_tags(task).map(unknown_as_outside).map(only))
        return Outcome(members=runner.run([self.fit(task, "final", Stage("training", objective, self.length(task)))]))


@dataclass(frozen=True, kw_only=True)
class Complete(Simple):
    """Simple on the full labels."""

    decoder: Decoder = "crf"
    uses_gold: ClassVar[bool] = True
