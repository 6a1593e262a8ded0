"""All that an algorithm or a source of your own needs, under names that later releases keep."""

from weaktag.algorithms.algorithm import Algorithm
from weaktag.algorithms.catalogue import setting
from weaktag.algorithms.conformance import check_algorithm
from weaktag.algorithms.task import (
    Outcome,
    Runner,
    Task,
    WeightedPaths,
    known_tags,
    only,
    unknown_as_anything,
    unknown_as_outside,
)
from weaktag.datasets.corpus import Record
from weaktag.datasets.spans import Span
from weaktag.errors import WeaktagError
from weaktag.models.heads import marginals
from weaktag.models.objectives import Scores
from weaktag.models.training.fit import Stage
from weaktag.sources.source import Found, Source, SourceContext

__all__ = [
    "Algorithm",
    "Found",
    "Outcome",
    "Record",
    "Runner",
    "Scores",
    "Source",
    "SourceContext",
    "Span",
    "Stage",
    "Task",
    "WeaktagError",
    "WeightedPaths",
    "check_algorithm",
    "known_tags",
    "marginals",
    "only",
    "setting",
    "unknown_as_anything",
    "unknown_as_outside",
]
