"""What the page says under Finish: whether there is enough to train on, and how good the finished tagger is."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from weaktag.datasets.spans import Span
from weaktag.platform.run_folder import Run
from weaktag.review.answers import Answer
from weaktag.review.progress import GOAL, LEAST_ENTITIES
from weaktag.review.terms import Terms

_LEAST_NAMES = 10
"""With fewer different ones, a tagger learns little more of a type than those names."""
_LISTED_TYPES = 5


def shortage(types: Sequence[str], terms: Terms, labels: Sequence[Span], sentences: Sequence[Answer]) -> str | None:
    """A warning if the labels and the answered sentences have too few examples of some types."""
    names = {(label, terms.written(span).lower()) for span in labels for label in span.labels}
    names |= {(label, it.text[start:end].lower()) for it in sentences for start, end, label in it.spans}
    counts = Counter(label for label, _ in names)
    if not (few := [f"{name} ({counts[name]})" for name in types if counts[name] < _LEAST_NAMES]):
        return None
    listed = ", ".join(few[:_LISTED_TYPES]) + f" and {len(few) - _LISTED_TYPES} more" * (len(few) > _LISTED_TYPES)
    if len(sentences) < GOAL:
        return (
            f"This is too little to learn from: there are few different examples of {listed}. "
            f"Answer {GOAL} sentences under Review, and then train."
        )
    return f"There are few different examples of {listed}. Add some under Terms, or the tagger will miss most others."


def describe_run(run: Run, digest: str | None, test_f1: float | None) -> dict[str, Any]:
    """`digest` is that of the answers, the input and the settings now, once they are known.

    `test_f1` is on a test set that the run did not have.
    """
    result = run.result
    f1 = {split: result["scores"][split]["strict"]["f1"] for split in ("dev", "test") if split in result["scores"]}
    if result["data"].get("dev", {}).get("entities", 0) < LEAST_ENTITIES:
        f1.pop("dev", None)
    return {
        "current": digest in (None, result.get("review", {}).get("digest")),
        "f1": f1 | ({} if test_f1 is None else {"test": test_f1}),
        "warnings": result["warnings"],
    }
