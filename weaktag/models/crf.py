"""The linear-chain CRF, batched.

Throughout, `emissions` is [sentences, positions, tags], `transitions` is [previous tag, tag] and `mask` is
[sentences, positions], true on a prefix of each row. Constraints and weights are added to the scores: a weight q
as log q, and a forbidden choice as `FORBIDDEN`. So one recursion gives the free, constrained and weighted forms.
"""

from typing import Any

import torch
from torch import Tensor

FORBIDDEN = -1e4
"""As good as minus infinity after `exp`, without its NaN gradients."""


def log_partition(emissions: Tensor, transitions: Tensor, mask: Tensor) -> Tensor:
    """[sentences]: the log of the summed exponentiated scores of all paths; 0 for an empty row."""
    return _LogPartition.apply(emissions, transitions, mask)


def log_marginals(emissions: Tensor, transitions: Tensor, mask: Tensor) -> Tensor:
    """[sentences, positions, tags]: the log probability of each tag at each position. Differentiable."""
    before, after = _messages(emissions, transitions, mask)
    return (before + emissions + after).log_softmax(-1)


@torch.no_grad()
def best_path(emissions: Tensor, transitions: Tensor, mask: Tensor) -> Tensor:
    """[sentences, positions]: the tags of the best path (Viterbi). Padding repeats the last tag."""
    stay = torch.arange(emissions.shape[2], device=emissions.device)
    best, pointers = emissions[:, 0], []
    for position in range(1, emissions.shape[1]):
        extended, previous = (best.unsqueeze(2) + transitions).max(1)
        real = mask[:, position, None]
        best = torch.where(real, extended + emissions[:, position], best)
        pointers.append(torch.where(real, previous, stay))
    path = [best.argmax(1, keepdim=True)]
    for previous in reversed(pointers):
        path.append(previous.gather(1, path[-1]))
    return torch.cat(path[::-1], dim=1)


def path_score(emissions: Tensor, transitions: Tensor, path: Tensor, counted: Tensor) -> Tensor:
    """[sentences]: the emissions at `counted` positions, and the transitions between two of them."""
    emitted = emissions.gather(2, path.unsqueeze(2)).squeeze(2) * counted
    pairs = path[:, :-1] * len(transitions) + path[:, 1:]
    moved = transitions.flatten().gather(0, pairs.flatten()).view_as(pairs) * (counted[:, :-1] & counted[:, 1:])
    return emitted.sum(1) + moved.sum(1)


def mirror(values: Tensor, mask: Tensor) -> Tensor:
    """Reverse the real positions of each row of [sentences, positions, n], leaving the padding at the end."""
    positions = torch.arange(mask.shape[1], device=mask.device)
    source = torch.where(mask, mask.sum(1, keepdim=True) - 1 - positions, positions)
    return values.gather(1, source.unsqueeze(2).expand_as(values))


def _messages(emissions: Tensor, transitions: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """For each position and tag, the log sum over all that comes before it, and over all that comes after it.

    The backward recursion is the forward one on the mirrored sentence, so both run in one loop.
    """
    both = torch.stack([emissions, mirror(emissions, mask)])
    moves = torch.stack([transitions, transitions.T]).unsqueeze(1)
    messages = [torch.zeros_like(both[:, :, 0])]
    for emitted in both.unbind(2)[:-1]:
        messages.append(_log_sum((messages[-1] + emitted).unsqueeze(3) + moves))
    before, mirrored = torch.stack(messages, dim=2)
    return before, mirror(mirrored, mask)


def _log_sum(scores: Tensor) -> Tensor:
    """`logsumexp` over the previous tag. The floor keeps `exp` off its slow path for results that underflow."""
    top = scores.detach().amax(2, keepdim=True)
    return (scores - top).clamp(min=-60).exp().sum(2).log() + top.squeeze(2)


class _LogPartition(torch.autograd.Function):
    """The gradient is the marginals, so autograd need not record the loop."""

    @staticmethod
    def forward(ctx: Any, emissions: Tensor, transitions: Tensor, mask: Tensor) -> Tensor:
        before, after = _messages(emissions, transitions, mask)
        ctx.save_for_backward(emissions, transitions, mask, before, after)
        return (emissions[:, 0] + after[:, 0]).logsumexp(1) * mask[:, 0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        emissions, transitions, mask, before, after = ctx.saved_tensors
        weights = gradient.unsqueeze(1) * mask
        reached = before + emissions
        marginals = (reached + after).softmax(2) * weights.unsqueeze(2)
        # A pair's marginal is its second tag's, times the share of the way into that tag that the first tag has.
        shares = (reached[:, :-1].unsqueeze(3) + transitions).sub_(before[:, 1:].unsqueeze(2)).clamp_(-60, 0).exp_()
        return marginals, shares.mul_(marginals[:, 1:].unsqueeze(2)).sum((0, 1)), None
