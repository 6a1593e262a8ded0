"""The missing-label CRF (Bellare and McCallum 2007): every completion of the labels is as good as any other."""

from dataclasses import dataclass

from weaktag.algorithms.algorithm import Algorithm, sparse_known_tags
from weaktag.algorithms.paths import WeightedPaths, only, unknown_as_anything
from weaktag.algorithms.protocols import Outcome, Runner, Task
from weaktag.models.architecture import Decoder
from weaktag.models.training.fit import Stage


@dataclass(frozen=True, kw_only=True)
class MCRF(Algorithm):
    decoder: Decoder = "crf"

    def train(self, task: Task, runner: Runner) -> Outcome:
        objective = WeightedPaths(sparse_known_tags(task).map(unknown_as_anything).map(only))
        return Outcome(members=runner.run([self.fit(task, "final", Stage("training", objective, self.length(task)))]))
