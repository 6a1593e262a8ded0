"""How well predicted entities are linked to the ids of the gold ones."""

from collections.abc import Sequence
from itertools import product

from weaktag.datasets.spans import Span
from weaktag.evaluation.scores import strict_matches


def id_scores(known: Sequence[Span], found: Sequence[Span], complete: bool) -> dict[str, float]:
    """`accuracy` is the share of right ids on the gold entities that were `found`. The others judge the span too.

    Only gold entities with an id count. So a predicted id is not judged if its gold entity has none, or if no gold
    entity of its type has one. Gold that is not `complete` gives no precision and no F1.
    """
    pairs = [(known[true], found[number]) for true, number in strict_matches(known, found).items()]
    right = sum(_share_an_id(true.id, span.id) for true, span in pairs if true.id and span.id)
    support, matched = sum(bool(span.id) for span in known), sum(bool(true.id) for true, _ in pairs)
    types = {label for span in known if span.id for label in span.labels}
    predicted = sum(span.label in types for span in found if span.id)
    predicted -= sum(span.label in types for true, span in pairs if span.id and not true.id)
    scores = {"accuracy": right / max(1, matched), "recall": right / support}
    if complete:
        scores |= {"precision": right / max(1, predicted), "f1": 2 * right / (predicted + support)}
    return scores | {"support": support, "found": matched, "predicted": predicted}


def _share_an_id(ours: str, theirs: str) -> bool:
    """Each may hold several, joined by bars. One side may leave out a prefix, as `D003920` does of `MESH:D003920`."""
    return any(
        one == other or one == other.partition(":")[2] or other == one.partition(":")[2]
        for one, other in product(filter(None, ours.split("|")), filter(None, theirs.split("|")))
    )
