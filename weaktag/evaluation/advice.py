"""The one step that would help a tagger most, chosen from a few plain facts about it.

The order follows what each step added on the quick suite: the first 50 clean sentences add more than anything else,
and each doubling after them less.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from weaktag.errors import listed

Kind = Literal["annotate", "score", "clean_alone", "terms", "fine_tune", "ship"]

_FIRST_SENTENCES, _ENOUGH_SENTENCES, _SCORING_SENTENCES = 50, 200, 100
_ROUND = 10
"""Numbers of sentences are given in tens, and fewer than this are not worth asking for."""
_CLEAR_LEAD = 0.02
"""A smaller difference in F1 may well come from the seed."""


@dataclass(frozen=True)
class Step:
    kind: Kind
    text: str
    """What to do and why, without a command."""
    sentences: int = 0
    """How many more to annotate."""


def next_step(
    *,
    clean: int,
    scored: bool,
    few_terms: Sequence[str] = (),
    f1: float | None = None,
    clean_alone_f1: float | None = None,
    frozen: bool = False,
) -> Step:
    """Choose the step.

    Args:
        clean: How many fully annotated sentences the tagger has learnt from.
        scored: Whether it has a score on other annotated sentences.
        few_terms: The types that have too few terms.
        f1: Its score.
        clean_alone_f1: The score of a tagger that has learnt only the clean sentences.
        frozen: Whether fine-tuning the encoder is still to be tried.
    """
    if clean <= _FIRST_SENTENCES - _ROUND:
        return _annotate(clean, _FIRST_SENTENCES, f"The first {_FIRST_SENTENCES} usually help more than any setting.")
    if not scored:
        text = f"Annotate {_SCORING_SENTENCES} other sentences to score on. Until then, the tagger's worth is unknown."
        return Step("score", text, _SCORING_SENTENCES)
    if f1 is not None and clean_alone_f1 is not None and clean_alone_f1 >= f1 + _CLEAR_LEAD:
        lead = f"{100 * clean_alone_f1:.1f} by themselves, and {100 * f1:.1f} with the weak labels"
        return Step("clean_alone", f"Train on the annotated sentences alone. They score {lead}.")
    if few_terms:
        return Step("terms", f"Add terms for {listed(few_terms)}. There are too few to learn the rest from.")
    if clean <= _ENOUGH_SENTENCES - _ROUND:
        return _annotate(clean, min(2 * clean, _ENOUGH_SENTENCES), "At this size, more still add a few points.")
    if frozen:
        return Step("fine_tune", "Fine-tune the encoder. It takes much longer, and may be more accurate.")
    return Step("ship", "Export the tagger. Only many more annotated sentences are likely to improve it.")


def _annotate(clean: int, wanted: int, reason: str) -> Step:
    more = _ROUND * round((wanted - clean) / _ROUND)
    return Step("annotate", f"Annotate {more} {'more ' * bool(clean)}sentences. {reason}", more)
