"""All that an algorithm or a source of your own needs, under names that later releases keep."""

from weaktag.algorithms.algorithm import Algorithm, Length
from weaktag.algorithms.catalogue import setting
from weaktag.algorithms.conformance import check_algorithm
from weaktag.algorithms.risks import SoftTargets, generalised_cross_entropy, sharpened, type_priors
from weaktag.algorithms.task import (
    Outcome,
    Runner,
    Task,
    WeightedPaths,
    known_tags,
    known_types,
    marginals,
    only,
    unknown_as_anything,
    unknown_as_outside,
)
from weaktag.datasets.corpus import Record
from weaktag.datasets.spans import Span
from weaktag.errors import WeaktagError
from weaktag.models.objectives import Scores
from weaktag.models.span_scores import SpanScores
from weaktag.models.training.fit import Fit, Stage
from weaktag.sources.source import Found, Source, SourceContext

__all__ = [
    "Algorithm",
    "Fit",
    "Found",
    "Length",
    "Outcome",
    "Record",
    "Runner",
    "Scores",
    "SoftTargets",
    "Source",
    "SourceContext",
    "Span",
    "SpanScores",
    "Stage",
    "Task",
    "WeaktagError",
    "WeightedPaths",
    "check_algorithm",
    "generalised_cross_entropy",
    "known_tags",
    "known_types",
    "marginals",
    "only",
    "setting",
    "sharpened",
    "type_priors",
    "unknown_as_anything",
    "unknown_as_outside",
]
