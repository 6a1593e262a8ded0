"""A run's result as parameters, tags and metrics, under the same names for every algorithm."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from weaktag.evaluation.scores import headline

Point = tuple[str, int, float]
"""A metric's name, a step and its value there."""


def params_of(result: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in result["data"]["sources"].items() if value not in (None, False)}
    used = {name: result["model"][name] for name in ("encoder", "layers", "decoder", "device", "precision")}
    return {"algorithm": result["algorithm"], "seed": result["seed"], **result["settings"], **used, "data": given}


def tags_of(result: Mapping[str, Any]) -> dict[str, Any]:
    tags = {"digest": result["data"]["digests"], "version": result["versions"], "runner": result["runner"]}
    for name, joint in (("seen_in_training", " and "), ("warnings", " ")):
        if result[name]:
            tags[name] = joint.join(result[name])
    return tags


def points_of(result: Mapping[str, Any]) -> list[Point]:
    scores = result["scores"]
    points = at_step(
        {
            **{split: _all(scores[split]) for split in ("dev", "test") if split in scores},
            "dictionary": {split: headline(alone) for split, alone in scores["dictionary"].items()},
            "steps": {name: {"dev": headline(step)} for name, step in scores.get("steps", {}).items()},
            "labels": result.get("labels", {}),
            "recovered": scores.get("recovered", {}),
            **{name: result[name] for name in ("fits_trained", "fits_reused", "train_seconds")},
        }
    )
    for number, stage in enumerate(scores.get("stages", ()), 1):
        points += at_step({"stage/dev": headline(stage)}, number)
    seen: Counter[str] = Counter()
    for fit in result["fits"]:
        seen[role := fit["role"]] += 1
        points += [(f"loss/{role}/{seen[role]}", step, loss) for step, loss in fit.get("curve") or ()]
    return points


def at_step(values: Mapping[str, Any], step: int = 0) -> list[Point]:
    """Values that are not numbers are left out."""
    return [(name, step, value) for name, value in flat(values) if isinstance(value, int | float)]


def flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """`{"dev": {"f1": 1}}` gives `("dev/f1", 1)`."""
    for name, value in values.items():
        yield from flat(value, f"{prefix}{name}/") if isinstance(value, Mapping) else [(f"{prefix}{name}", value)]


def _all(scores: Mapping[str, Any]) -> dict[str, Any]:
    return headline(scores) | {name: scores[name] for name in ("relaxed", "types", "entity_rate") if name in scores}
