"""The linear-chain CRF as losses need it: batched, differentiable and on any device. `inference.py` decodes with it.

Throughout, `emissions` is [sentences, positions, tags], `transitions` is [previous tag, tag] and `mask` is
[sentences, positions], true on a prefix of each row. Constraints and weights are added to the scores: a weight q
as log q, and a forbidden choice as `FORBIDDEN`. So one recursion gives the free, constrained and weighted forms.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from weaktag.models.inference import SCORE_RANGE


def log_partition(emissions: Tensor, transitions: Tensor, mask: Tensor) -> Tensor:
    """[sentences]: the log of the summed exponentiated scores of all paths; 0 for an empty row."""
    return _LogPartition.apply(emissions, transitions, mask)


def log_marginals(emissions: Tensor, transitions: Tensor, mask: Tensor) -> Tensor:
    """[sentences, positions, tags]: the log probability of each tag at each position. Differentiable."""
    messages = _messages(emissions, transitions, mask)
    joint = (messages.before * messages.emitted * messages.after).log()
    return joint.log_softmax(2).to(emissions.dtype).to(emissions.device)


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


class _Messages(NamedTuple):
    """Exponentiated scores and their sums, each word's scaled by itself. Only `log_partition` is on the true scale."""

    before: Tensor
    """[sentences, positions, tags]: the sum over all that comes before a tag."""
    emitted: Tensor
    after: Tensor
    moves: Tensor
    log_partition: Tensor


def _messages(emissions: Tensor, transitions: Tensor, mask: Tensor) -> _Messages:
    """Forward-backward as products of matrices, which is several times as fast as `logsumexp`.

    That needs the range of float64, which Apple's GPUs lack. The backward recursion is the forward one on the
    mirrored sentence, so both run in one loop.
    """
    if emissions.is_mps:
        emissions, transitions, mask = emissions.cpu(), transitions.cpu(), mask.cpu()
    emissions, transitions = emissions.double(), transitions.double()
    top, peak = emissions.detach().amax(2, keepdim=True), transitions.detach().max()
    emitted, moves = (
        (scores - best).clamp(min=-SCORE_RANGE).exp() for scores, best in ((emissions, top), (transitions, peak))
    )
    both_ways = torch.stack([moves, moves.T])
    messages = [emitted.new_ones(2, len(emitted), len(moves))]
    for factors in torch.stack([emitted, mirror(emitted, mask)]).unbind(2)[:-1]:
        reached = messages[-1] * factors
        messages.append(torch.bmm(reached / reached.sum(2, keepdim=True), both_ways))
    before, mirrored = torch.stack(messages, dim=2)
    scales = (before * emitted).sum(2).log() + top.squeeze(2) + peak
    return _Messages(before, emitted, mirror(mirrored, mask), moves, (scales * mask).sum(1) - peak * mask[:, 0])


class _LogPartition(torch.autograd.Function):
    """The gradient is the marginals, so autograd need not record the loop."""

    @staticmethod
    def forward(ctx: Any, emissions: Tensor, transitions: Tensor, mask: Tensor) -> Tensor:
        messages = _messages(emissions, transitions, mask)
        ctx.save_for_backward(mask, *messages[:4])
        return messages.log_partition.to(emissions.dtype).to(emissions.device)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        mask, before, emitted, after, moves = ctx.saved_tensors
        reached = before * emitted
        reached /= reached.sum(2, keepdim=True)
        marginals = reached * after
        marginals *= (gradient.unsqueeze(1) * mask).to(before.device).unsqueeze(2) / marginals.sum(2, keepdim=True)
        # A pair's marginal is its second tag's, times the share of the way into that tag that the first tag has.
        pairs = moves * (reached[:, :-1].flatten(0, 1).T @ (marginals / before)[:, 1:].flatten(0, 1))
        return marginals.to(gradient.dtype).to(gradient.device), pairs.to(gradient.dtype).to(gradient.device), None
