"""All that an algorithm of your own needs, under names that later releases keep."""

from weaktag.algorithms.algorithm import Algorithm, known_tags
from weaktag.algorithms.conformance import check_algorithm
from weaktag.algorithms.paths import WeightedPaths, only, unknown_as_anything, unknown_as_outside
from weaktag.algorithms.protocols import Outcome, Runner, Task
from weaktag.algorithms.settings import setting
from weaktag.models.heads import marginals
from weaktag.models.objectives import Scores
from weaktag.models.training.fit import Stage

__all__ = [
    "Algorithm",
    "Outcome",
    "Runner",
    "Scores",
    "Stage",
    "Task",
    "WeightedPaths",
    "check_algorithm",
    "known_tags",
    "marginals",
    "only",
    "setting",
    "unknown_as_anything",
    "unknown_as_outside",
]
