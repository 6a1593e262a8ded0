"""What the page says of the tagger: how good it is, whether it has enough to learn from, and what to do next."""

from collections import Counter
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from weaktag.datasets.spans import Spans
from weaktag.errors import listed
from weaktag.platform.run_folder import Run
from weaktag.review.derived import Derived
from weaktag.review.progress import GOALS, LEAST_ENTITIES, Curve
from weaktag.review.terms import Terms, labels_of, without_outside

_LEAST_NAMES = 20
"""With fewer different ones, a tagger learns little more of a type than those names."""


def describe_progress(derived: Derived, curve: Curve, described: Collection[str]) -> dict[str, Any]:
    """`described` are the types of the guidelines, which are wanted even if nothing has them yet."""
    text, answers = derived.text, derived.answers
    sentences, scored = answers.given("sentence"), {text.sentence(number): spans for number, spans in derived.scored}
    entities = [span for spans in scored.values() for span in spans]
    labels, names = _labels(text.terms, tuple(answers.terms.items()))
    marked = {(label, it.text[start:end].lower()) for it in sentences for start, end, label in it.spans}
    examples = Counter(dict.fromkeys(described, 0))
    examples.update(label for label, _ in names | marked)
    left = sum((False, text.texts[number]) not in answers.current for number in text.others)
    # The advice does not follow F1, which on so few sentences swings by more than 50 further ones add.
    goal = min(next((goal for goal in GOALS if goal > len(sentences)), 0), len(sentences) + left)
    done = goal <= len(sentences)
    go_on = f"Give the tagger {goal} sentences to learn from. It has {len(sentences)}."
    return {
        "points": curve.points(scored),
        "entities": len(entities),
        "least_entities": LEAST_ENTITIES,
        "labelled": sum(it.label in labels_of(it, labels) for it in entities) if labels else None,
        "done": done,
        "advice": "Train the tagger under Finish." if done else go_on,
        "shortage": _shortage(examples, goal) if len(sentences) < GOALS[0] else None,
    }


@lru_cache(maxsize=1)
def _labels(terms: Terms, answered: tuple[tuple[str, str], ...]) -> tuple[Spans, set[tuple[str, str]]]:
    """The labels after the answers about terms, and their different types and strings."""
    labels = Spans(without_outside(terms.corrected(terms.corpus.entities, dict(answered))))
    return labels, {(label, terms.written(span).lower()) for span in labels for label in span.labels}


def _shortage(examples: Counter[str], goal: int) -> str | None:
    if not (few := [f"{name} ({count})" for name, count in examples.items() if count < _LEAST_NAMES]):
        return None
    action = f"Answer {goal} sentences under Review" if goal == GOALS[0] else "Start the review again with more text"
    cause = f"there are few different examples of {listed(few)}"
    return f"This is too little to learn from: {cause}. {action}, and then train."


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
        # The rest of a warning is advice on the command line's settings.
        "warnings": [warning.partition(". ")[0].rstrip(".") + "." for warning in result["warnings"]],
    }
