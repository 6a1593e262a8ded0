"""The CRF's loss and backward pass beside pytorch-crf's, on the same batches with CoNLL03's sentence lengths."""

import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torchcrf import CRF

from weaktag.algorithms.task import only
from weaktag.datasets.benchmarks import load
from weaktag.models import crf

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]


def compare(tags: int, lengths: np.ndarray) -> None:
    theirs = CRF(tags, batch_first=True)
    theirs.start_transitions.data.zero_()
    theirs.end_transitions.data.zero_()
    transitions = theirs.transitions

    def ours_with_a_path(emissions: Tensor, path: Tensor, mask: Tensor) -> Tensor:
        return (
            crf.log_partition(emissions, transitions, mask) - crf.path_score(emissions, transitions, path, mask)
        ).sum()

    def ours_with_q(emissions: Tensor, path: Tensor, mask: Tensor) -> Tensor:
        weighted = emissions + only(path.unsqueeze(2) == torch.arange(tags))
        labelled, free = crf.log_partition(torch.cat([weighted, emissions]), transitions, mask.repeat(2, 1)).chunk(2)
        return (free - labelled).sum()

    losses: dict[str, Loss] = {
        "pytorch-crf": lambda emissions, path, mask: -theirs(emissions, path, mask),
        "weaktag, one path": ours_with_a_path,
        "weaktag, any q (as in training)": ours_with_q,
    }
    seconds = dict.fromkeys(losses, 0.0)
    for batch in torch.from_numpy(lengths).split(32):
        mask = torch.arange(int(batch.max())) < batch.unsqueeze(1)
        emissions, path = torch.randn(*mask.shape, tags, requires_grad=True), torch.randint(tags, mask.shape)
        values = []
        for name, loss in losses.items():
            started = time.perf_counter()
            values.append(loss(emissions, path, mask))
            values[-1].backward()
            seconds[name] += time.perf_counter() - started
        torch.testing.assert_close(torch.stack(values), values[0].expand(len(values)), rtol=1e-4, atol=0)
    for name, taken in seconds.items():
        print(f"| {tags} | {name} | {32_000 * taken / len(lengths):.1f} ms | {seconds['pytorch-crf'] / taken:.2f}× |")


if __name__ == "__main__":
    torch.manual_seed(0)
    sample = np.random.default_rng(0).choice(load("conll03").sentences.lengths, 32 * 60)
    print("| Tags | CRF | A batch of 32 | Speed |\n|---|---|---|---|")
    for count in (17, 41):
        compare(count, sample)
