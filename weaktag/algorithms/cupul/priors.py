"""The share of words that each type has: π."""

import torch
from torch import Tensor

from weaktag.algorithms.cupul.presets import PRESETS
from weaktag.errors import WeaktagError


def assumed_priors(group: Tensor, types: int, entity_rate: float) -> Tensor:
    """[types]: an assumed total, shared by the square root of the label counts.

    The counts themselves say more about the dictionary than about the text, and starve the rare types.
    """
    roots = torch.bincount(group, minlength=types + 1)[1:].sqrt()
    return entity_rate * roots / roots.sum()


def given_priors(text: str, types: tuple[str, ...]) -> Tensor:
    """[types], from text such as `PER:0.04,LOC:0.03`."""
    example = ",".join(f"{name}:0.03" for name in types)
    try:
        given = {name.strip(): float(value) for name, _, value in (item.rpartition(":") for item in text.split(","))}
        priors = torch.tensor([given[name] for name in types])
    except (ValueError, KeyError):
        problem = f"priors={text} must give a share for each type, as in priors={example}."
        if any(text == preset["priors"] for preset in PRESETS.values()):
            problem += " A preset has the priors of its own corpus. Set priors=auto to derive them from your labels."
        raise WeaktagError(problem) from None
    if not (priors.min() > 0 and priors.sum() < 1):
        raise WeaktagError(f"priors={text} must be above 0, and add up to less than 1.")
    return priors
