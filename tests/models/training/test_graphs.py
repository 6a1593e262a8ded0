"""The bookkeeping of graph capture, on a CPU: a stand-in records the work by keeping it."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from weaktag.algorithms.cupul.risks import ConfMPU, SoftTargets
from weaktag.algorithms.perceptron import PartialLoss, TransductiveLoss
from weaktag.models.hardware import to_device
from weaktag.models.training import graphs
from weaktag.models.training.graphs import CapturedStep
from weaktag.models.training.step import Step, tensors_of, with_tensors


class Faithful:
    def __init__(self):
        self.replays = self.recordings = 0

    def warm_up(self, work):
        work()

    def record(self, work):
        self.recordings += 1
        return lambda: self.replay(work)

    def replay(self, work):
        self.replays += 1
        work()


class Idle(Faithful):
    def replay(self, work):
        pass


class Twice(Faithful):
    def replay(self, work):
        work()
        work()


class Waiting(Faithful):
    def warm_up(self, work):
        raise RuntimeError("called a synchronizing CUDA operation\nand more")


class WaitingLater(Faithful):
    def warm_up(self, work):
        if self.recordings:
            raise RuntimeError("called a synchronizing CUDA operation")
        work()


class FailingLater(Faithful):
    def record(self, work):
        if self.recordings:
            raise RuntimeError("operation failed during capture")
        return super().record(work)


@dataclass(frozen=True)
class Scaled:
    log_q: torch.Tensor
    factor: float

    def loss(self, scores):
        return -self.factor * scores.log_likelihood(self.log_q) / scores.real.sum()


@pytest.fixture
def train(fit_of, network_of):
    """Twelve steps with dropout, on two shapes of batch and, half way, another constant in the objective."""
    fit = fit_of(layers=0)

    def run(recorder):
        network, feed = network_of(fit)
        step = Step(network.train())
        captured = recorder and CapturedStep(step, recorder)
        for number in range(12):
            chosen = np.arange(number, number + 8) if number % 3 else np.tile(np.arange(number, number + 10), 4)
            batch = to_device(feed.batch(chosen, fixed=True), "cpu")
            step.rate.fill_(1e-3 * (1 + number))
            (captured or step)(batch, Scaled(fit.stages[0].objective.log_q[batch["word"]], 1.0 if number < 6 else 0.1))
        return captured, [network.state_dict(), step.memory()]

    return run


def test_replayed_steps_train_the_same_weights_as_plain_ones(train):
    recorder = Faithful()
    captured, state = train(recorder)
    torch.testing.assert_close(state, train(None)[1], atol=0, rtol=0)
    assert not captured.notices
    assert (recorder.recordings, recorder.replays) == (2 + 4, 2 + 6)  # A check for each constant, and two shapes.


@pytest.mark.parametrize(
    ("recorder", "cause"),
    [
        (Idle, "differed from the step itself."),
        (Twice, "differed from the step itself."),
        (Waiting, "synchronizing CUDA operation"),
        (WaitingLater, "synchronizing CUDA operation"),
        (FailingLater, "during capture"),
    ],
)
def test_after_a_fault_training_goes_on_uncaptured_and_says_so(train, recorder, cause):
    captured, state = train(recorder())
    torch.testing.assert_close(state, train(None)[1], atol=0, rtol=0)
    assert captured.notices[0].startswith("Scaled trains without CUDA graphs")
    assert captured.notices[0].endswith(cause)


def test_old_graphs_make_room_for_new_ones(train, monkeypatch):
    monkeypatch.setattr(graphs, "_MOST_GRAPHS", 2)
    recorder = Faithful()
    captured, _ = train(recorder)
    assert (len(captured._graphs), recorder.replays) == (2, 2 + 6)


def test_running_out_of_memory_is_not_taken_for_a_fault(train):
    class Full(Faithful):
        def record(self, work):
            raise torch.OutOfMemoryError

    with pytest.raises(torch.OutOfMemoryError):
        train(Full())


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        by_mask = "aten.index" in str(operation) and isinstance(args[1], list)
        by_mask = by_mask and any(index is not None and index.dtype == torch.bool for index in args[1])
        self.seen.append("nonzero" if by_mask else operation.overloadpacket.__name__)
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize(("layers", "decoder"), [("all", "softmax"), (0, "crf")])
def test_a_step_never_reads_a_value_or_copies_one_from_the_host(layers, decoder, fit_of, network_of):
    fit = fit_of(layers=layers, decoder=decoder)
    network, feed = network_of(fit)
    step, batch = Step(network.train()), to_device(feed.batch(np.arange(4), fixed=True), "cpu")
    paths = fit.stages[0].objective
    known, ones = paths.log_q == 0, torch.ones(fit.text.word_count)
    for objective in (
        paths,
        PartialLoss(known),
        TransductiveLoss(known, 1.0, 0.2),
        SoftTargets(known.float()),
        ConfMPU(known, (~known[:, 0]).long(), ones, 0.7, 80, ones / 2, 0.5, "batch"),
    ):
        rows = with_tensors(objective, {name: table[batch["word"]] for name, table in tensors_of(objective).items()})
        with Operations() as operations:
            step(batch, rows)
        assert "_fused_adamw_" in operations.seen
        waiting = {"_local_scalar_dense", "item", "nonzero", "masked_select", "_unique2", "lift_fresh", "equal"}
        assert not waiting & set(operations.seen), type(objective)
