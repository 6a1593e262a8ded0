"""A plugin for the first release, whose rows are dense tensors."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from weaktag import plugin


@dataclass(frozen=True)
class Weighted:
    allowed: Tensor
    weight: Tensor

    def loss(self, scores):
        right = (scores.log_probabilities() + plugin.only(self.allowed)).logsumexp(1)
        return scores.mean(-self.weight * right)


@dataclass(frozen=True, kw_only=True)
class TwoPasses(plugin.Algorithm):
    discount: float = plugin.setting(0.2, above=0, most=1)

    def train(self, task, runner):
        known, text, steps = plugin.known_tags(task), task.corpus.sentences, self.length(task)
        weight = torch.where(known.any(1), 1.0, self.discount)
        stage = plugin.Stage("weighted", Weighted(plugin.unknown_as_outside(known), weight), steps)
        [first] = runner.run([self.fit(task, "voter", stage, predict=np.arange(len(text)), keep_weights=True)])
        likeliest = torch.from_numpy(plugin.marginals(first.predicted, text)).argmax(1)
        allowed = plugin.unknown_as_outside(known)
        allowed[torch.arange(len(known)), likeliest] = True
        allowed &= plugin.unknown_as_anything(known)
        stage = plugin.Stage("paths", plugin.WeightedPaths(plugin.only(allowed)), steps)
        members = runner.run([self.fit(task, "final", stage, start=first.checkpoint)])
        return plugin.Outcome(members=members, steps={"first pass": [first]})
