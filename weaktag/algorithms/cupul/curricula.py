"""How hard each labelled word is, and which curriculum it joins."""

from collections.abc import Iterable

import torch
from torch import Tensor


def difficulty(voters: Iterable[Tensor]) -> Tensor:
    """Eq. 6-7: the mean over pairs of voters of the symmetric KL divergence. Each is [words, classes]; gives [words].

    The sum over pairs of (p_i - p_j)(log p_i - log p_j) is V Σ p log p - Σ p · Σ log p, so no pair is ever formed.
    """
    count = 0
    total = logs = products = torch.zeros((), dtype=torch.float64)
    for voter in voters:
        probabilities = voter.double().clamp(min=1e-12)
        count += 1
        total, logs = total + probabilities, logs + probabilities.log()
        products = products + probabilities * probabilities.log()
    return ((count * products - total * logs).sum(1) / (count * (count - 1))).clamp(min=0).float()


def curriculum_ends(labelled: int, tau: float, curricula: int) -> list[int]:
    """§4.2: how many labelled words the curricula hold up to each one: shares τ, τ², ..., and the last the rest."""
    shares = [tau * (1 - tau**number) / (1 - tau) for number in range(1, curricula)]
    return [min(labelled, max(1, round(share * labelled))) for share in shares] + [labelled]


def assign_curricula(hardness: Tensor, group: Tensor, tau: float, curricula: int) -> Tensor:
    """[words]: each word's curriculum, from 0. Group 0, the unlabelled words, is all in the first.

    Every other group is cut by itself, easiest first.
    """
    assigned = torch.zeros_like(group)
    for number in group[group > 0].unique():
        words = (group == number).nonzero().squeeze(1)
        ends = torch.tensor(curriculum_ends(len(words), tau, curricula))
        assigned[words[hardness[words].argsort(stable=True)]] = torch.bucketize(
            torch.arange(len(words)), ends, right=True
        )
    return assigned
