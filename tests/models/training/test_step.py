import copy
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from weaktag.models.hardware import dropout, to_device
from weaktag.models.objectives import Scores
from weaktag.models.training.step import Step


@dataclass(frozen=True)
class Squares:
    factor: float

    def loss(self, scores):
        return self.factor * scores.emissions.square().mean()


@pytest.mark.parametrize("path", ["cpu", "mps"])
def test_the_step_is_adamw_on_gradients_clipped_to_norm_one(path, fit_of, network_of, monkeypatch):
    network, feed = network_of(fit_of(layers=0))
    plain = copy.deepcopy(network, {id(network.pretrained): None})
    decays = ((2, 0.01), (1, 0.0))
    optimiser = torch.optim.AdamW(
        {"params": [p for p in plain.parameters() if p.dim() == rank], "weight_decay": decay} for rank, decay in decays
    )
    step, batch = Step(network), to_device(feed.batch(np.arange(8), fixed=False), "cpu")
    if path == "mps":
        monkeypatch.setattr(network, "forward", lambda batch, count: Scores(network.emissions(batch), batch["real"], 0))
        monkeypatch.setattr(network, "device", "mps")
    step.rates.fill_(1e-3)
    norms = []
    for objective in (Squares(1000.0), Squares(0.001), Squares(50.0)):
        step(batch, objective)
        objective.loss(plain(batch, None)).backward()
        norms.append(torch.nn.utils.clip_grad_norm_(plain.parameters(), 1.0))
        optimiser.step()
        optimiser.zero_grad()
    assert norms[0] > 100 and norms[1] < 1
    for ours, theirs in zip(network.parameters(), plain.parameters(), strict=True):
        moments = step.optimiser.state[ours]["exp_avg"], optimiser.state[theirs]["exp_avg"]
        torch.testing.assert_close(*moments, atol=1e-5, rtol=1e-3)
        assert (ours - theirs).abs().mean() < 1e-6


def test_cheap_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(301, 333), 0.3, training=True)
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
    assert dropout(torch.ones(9), 0.3, training=False).tolist() == [1] * 9
