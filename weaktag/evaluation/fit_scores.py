"""Scores from the course of a run: of earlier ensembles, of each training stage, and of the recovered labels."""

from collections.abc import Mapping, Sequence
from typing import Any

from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import Span
from weaktag.evaluation.scores import score
from weaktag.models.architecture import Architecture
from weaktag.models.heads import head_of
from weaktag.models.training.fit import FitResult


def step_scores(steps: Mapping[str, Sequence[FitResult]], dev: Corpus, architecture: Architecture) -> dict[str, Any]:
    """By name, the score of each ensemble whose fits have all predicted `dev`."""
    evaluated = {name: fits for name, fits in steps.items() if all(fit.has_evaluated() for fit in fits)}
    return {name: _score(fits, dev, architecture) for name, fits in evaluated.items()}


def stage_scores(members: Sequence[FitResult], dev: Corpus, architecture: Architecture) -> list[dict[str, Any]]:
    """The ensemble's score after each stage, if its fits have the same stages and predicted `dev` after each."""
    stages = [[stage["name"] for stage in member.facts["stages"]] for member in members]
    if any(names != stages[0] for names in stages) or not all(member.has_evaluated(0) for member in members):
        return []
    return [{"name": name, **_score(members, dev, architecture, index)} for index, name in enumerate(stages[0])]


def unscored_notices(steps: Mapping[str, Sequence[FitResult]], members: Sequence[FitResult]) -> list[str]:
    """Says what `step_scores` and `stage_scores` had to leave out."""
    lacking = [name for name, fits in steps.items() if not all(fit.has_evaluated() for fit in fits)]
    lacking += [] if all(member.has_evaluated(0) for member in members) else ["earlier stages"]
    if not lacking:
        return []
    return [
        f"There is no dev score for: {', '.join(lacking)}. Those fits were trained before this dev set was given, "
        "and were not trained again. The tagger's own scores are not affected."
    ]


def recovered(gold: Sequence[Span], known: Sequence[Span], completed: Sequence[Span]) -> dict[str, Any]:
    """How much of the gold that the training labels lacked is in the completed corpus, and how much else is."""
    true, given, found = ({(span.start, span.end, span.label) for span in spans} for spans in (gold, known, completed))
    hidden, added = true - given, found - given
    return {
        "hidden": len(hidden),
        "added": len(added),
        "share": len(hidden & added) / len(hidden) if hidden else None,
        "precision": len(hidden & added) / len(added) if added else None,
        "share_of_all": len(true & found) / len(true) if true else None,
    }


def _score(fits: Sequence[FitResult], dev: Corpus, architecture: Architecture, stage: int = -1) -> dict[str, Any]:
    return score(dev, head_of(architecture).decode([fit.evaluated(stage) for fit in fits], dev.sentences))
