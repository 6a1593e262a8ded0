"""BOND (Liang et al. 2020, KDD): train on the weak labels and stop early, then learn from a teacher's soft labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from weaktag.plugin import (
    Algorithm,
    Fit,
    Length,
    Outcome,
    Runner,
    SoftTargets,
    Stage,
    Task,
    WeightedPaths,
    known_tags,
    only,
    setting,
    sharpened,
    unknown_as_outside,
)


def confident(targets: Tensor, threshold: float) -> Tensor:
    """[words, tags]: only the rows whose likeliest tag passes the threshold. The others are zero."""
    return targets * (targets.amax(1, keepdim=True) > threshold)


@dataclass(frozen=True)
class PseudoLabels:
    """The teacher's probabilities, squared and divided by each tag's frequency, at the words that it is sure of."""

    threshold: float

    def renewed(self, probabilities: Tensor) -> SoftTargets:
        return SoftTargets(confident(sharpened(probabilities), self.threshold))


@dataclass(frozen=True, kw_only=True)
class BOND(Algorithm):
    """`steps` or `epochs` is the length of the first stage."""

    self_training_steps: int | None = setting(None, least=0, most=10_000_000)
    period: int | None = setting(None, least=1)
    """The steps after which the student becomes the teacher."""
    threshold: float = setting(0.9, least=0, below=1, search={"low": 0.5, "high": 0.99})
    """ε."""
    teacher_momentum: float = setting(0.0, least=0, below=1)
    """Above 0, the teacher is a moving average of the student. The paper's is a copy."""
    best_on_dev: bool = True

    # The authors' scripts train for 50 and 100 epochs in all.
    PRESETS: ClassVar = {
        "wikigold": {"layers": "all", "batch_size": 16, "learning_rate": 1e-5}
        | {"steps": 350, "self_training_steps": 3250, "period": 700},
        "webpage": {"layers": "all", "batch_size": 16, "learning_rate": 1e-5}
        | {"steps": 300, "self_training_steps": 2200, "period": 200},
    }
    LENGTHS: ClassVar = {**Algorithm.LENGTHS, "frozen": Length(1, 100, 2000)}

    @property
    def uses_dev(self) -> bool:
        return self.best_on_dev

    def resolved(self, task: Task) -> dict[str, Any]:
        steps = self.length(task)
        return super().resolved(task) | {
            "self_training_steps": steps if self.self_training_steps is None else self.self_training_steps,
            "period": self.period or max(1, steps // 2),
            "best_on_dev": self.best_on_dev and task.dev is not None and task.dev.complete,
        }

    def first_fits(self, task: Task) -> Sequence[Fit]:
        settings = self.resolved(task)
        early = Stage("weak labels", WeightedPaths(only(unknown_as_outside(known_tags(task)))), settings["steps"])
        later = Stage("self-training", PseudoLabels(self.threshold), settings["self_training_steps"])
        stages = early, *later.split(settings["period"])
        dev = task.dev if settings["best_on_dev"] else None
        return [self.fit(task, "final", *stages, teacher_momentum=self.teacher_momentum, best_on=dev)]

    def train(self, task: Task, runner: Runner) -> Outcome:
        return Outcome(members=runner.run(self.first_fits(task)))
