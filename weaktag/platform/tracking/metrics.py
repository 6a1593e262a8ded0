"""A result as MLflow parameters and metrics, under the same names for every algorithm, run and trial."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from weaktag.models.training.fit import FitResult
from weaktag.platform.tracking.tracker import TrackedRun


def headline(scores: Mapping[str, Any]) -> dict[str, float]:
    """Strict precision, recall and F1; for a partial set, which has no F1, the recall on its known spans."""
    if "strict" not in scores:
        return {"known_recall": scores["known"]["recall"]}
    # MLflow's comparison opens on the metric that was logged first.
    return {name: scores["strict"][name] for name in ("f1", "precision", "recall")}


def log_result(run: TrackedRun, result: Mapping[str, Any]) -> None:
    data, scores = result["data"], result["scores"]
    given = {name: value for name, value in data["sources"].items() if value not in (None, False)}
    used = {name: result["model"][name] for name in ("encoder", "layers", "decoder", "device", "precision")}
    run.params({"algorithm": result["algorithm"], "seed": result["seed"], **result["settings"], **used, "data": given})
    run.tags({"digest": data["digests"], "version": result["versions"], "runner": result["runner"]})
    if result["seen_in_training"]:
        run.tags({"seen_in_training": " and ".join(result["seen_in_training"])})
    if result["warnings"]:
        run.tags({"warnings": " ".join(result["warnings"])})
    run.metrics(
        {
            **{split: _all(scores[split]) for split in ("dev", "test") if split in scores},
            "dictionary": {split: headline(alone) for split, alone in scores["dictionary"].items()},
            "steps": {name: {"dev": headline(step)} for name, step in scores.get("steps", {}).items()},
            "recovered": scores.get("recovered", {}),
            **{name: result[name] for name in ("fits_trained", "fits_reused", "train_seconds")},
        }
    )
    for number, stage in enumerate(scores.get("stages", ()), 1):
        run.metrics({"stage": {"dev": headline(stage)}}, step=number)


def log_curves(run: TrackedRun, fits: Sequence[FitResult]) -> None:
    seen: Counter[str] = Counter()
    for fit in fits:
        role = fit.facts["role"]
        seen[role] += 1
        run.curve(f"loss/{role}/{seen[role]}", fit.facts["curve"])


def _all(scores: Mapping[str, Any]) -> dict[str, Any]:
    return {
        **headline(scores),
        **{name: scores[name] for name in ("relaxed", "types", "entity_rate") if name in scores},
    }
