"""Graph capture: its bookkeeping on a CPU, where a stand-in records the work by keeping it, and the real thing."""

import weakref
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from weaktag.algorithms.baselines import PartialLoss, TransductiveLoss
from weaktag.algorithms.risks import ConfMPU, SoftTargets
from weaktag.algorithms.task import WeightedPaths
from weaktag.models.hardware import to_device
from weaktag.models.networks import build
from weaktag.models.networks.pretrained import shared
from weaktag.models.objectives import tensors_of
from weaktag.models.training import step as step_module
from weaktag.models.training.step import CapturedStep, CudaRecorder, Step

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class Faithful:
    """As in torch, a graph cannot be replayed once another of its pool has been destroyed."""

    def __init__(self):
        self.replays = self.recordings = 0
        self.pool = []

    def warm_up(self, work):
        work()

    def record(self, work):
        def graph():
            assert all(other() for other in self.pool)
            self.replay(work)

        self.recordings += 1
        self.pool.append(weakref.ref(graph))
        return graph

    def replay(self, work):
        self.replays += 1
        work()

    def release(self):
        assert not any(graph() for graph in self.pool)
        self.pool = []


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


class FailingOddly(Faithful):
    def record(self, work):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")


class Full(Faithful):
    """Runs out of memory at the given call of one of its methods."""

    def __init__(self, method, call):
        super().__init__()
        self.method, self.left = method, call

    def allocate(self, method):
        self.left -= method == self.method
        if self.left <= 0:
            raise torch.OutOfMemoryError

    def warm_up(self, work):
        self.allocate("warm_up")
        work()

    def record(self, work):
        self.allocate("record")
        return super().record(work)


@dataclass(frozen=True)
class Scaled:
    log_q: torch.Tensor
    factor: float

    def loss(self, scores):
        return -self.factor * scores.log_likelihood(self.log_q) / scores.real.sum()


def untrained(fit, device):
    network = build(
        fit.architecture, shared(fit.architecture.encoder, fit.architecture.revision, device), "float32", {}
    )
    feed = network.feed(fit.text, cache=False)
    torch.manual_seed(0)
    network.restart(feed)
    return Step(network.train()), feed


@pytest.fixture(scope="module")
def train(fit_of):
    """Twelve steps with dropout, on two shapes of batch. The middle four have another constant in the objective."""
    fit = fit_of(layers=0)

    def run(recorder, objective=Scaled, device="cpu"):
        step, feed = untrained(fit, device)
        captured = recorder and CapturedStep(step, recorder)
        log_q = fit.stages[0].objective.log_q[:].to(device)
        for number in range(12):
            chosen = np.arange(number, number + 8) if number % 3 else np.tile(np.arange(number, number + 10), 4)
            batch = to_device(feed.batch(chosen, fixed=True), device)
            step.rates.fill_(1e-3 * (1 + number))
            (captured or step)(batch, objective(log_q[batch["word"]], 0.1 if 4 <= number < 8 else 1.0))
        return captured, [step.network.state_dict(), step.memory()]

    return run


@pytest.fixture(scope="module")
def uncaptured(train):
    return train(None)[1]


def test_replayed_steps_train_the_same_weights_as_plain_ones(train, uncaptured):
    recorder = Faithful()
    captured, state = train(recorder)
    torch.testing.assert_close(state, uncaptured, atol=0, rtol=0)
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
        (FailingOddly, "to numpy"),
    ],
)
def test_after_a_fault_training_goes_on_uncaptured_and_says_so(train, uncaptured, recorder, cause):
    captured, state = train(recorder())
    torch.testing.assert_close(state, uncaptured, atol=0, rtol=0)
    assert captured.notices[0].startswith("Scaled trains without CUDA graphs")
    assert captured.notices[0].endswith(cause)


@pytest.mark.parametrize(("method", "call"), [("warm_up", 1), ("record", 1), ("warm_up", 3), ("record", 3)])
def test_without_memory_for_graphs_all_are_dropped_and_training_goes_on(train, uncaptured, method, call):
    recorder = Full(method, call)
    captured, state = train(recorder)
    torch.testing.assert_close(state, uncaptured, atol=0, rtol=0)
    assert ["too little memory" in notice for notice in captured.notices] == [True]
    assert not recorder.pool


def test_graphs_make_way_for_a_step_that_needs_their_memory_and_only_then_is_it_an_error(train):
    recorder = Faithful()

    class Large(Scaled):
        def loss(self, scores):
            if self.factor < 1 and recorder.pool:
                raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")
            return super().loss(scores)

    captured, _ = train(recorder, Large)
    assert (len(captured.notices), captured._step.count.item()) == (1, 12)
    recorder.pool = ["held by another fit"]
    with pytest.raises(RuntimeError, match="ALLOC_FAILED"):
        train(Faithful(), Large)


def test_old_graphs_make_room_for_new_ones(train, uncaptured, monkeypatch):
    monkeypatch.setattr(step_module, "_MOST_GRAPHS", 4)
    recorder = Faithful()
    captured, state = train(recorder)
    torch.testing.assert_close(state, uncaptured, atol=0, rtol=0)
    assert not captured.notices
    assert len(recorder.pool) <= 4 < recorder.recordings


class Reading(Scaled):
    def loss(self, scores):
        return super().loss(scores) * bool(scores.real.any())


class Synchronising(Scaled):
    """The warm-up does not notice this wait, so the capture itself breaks."""

    def loss(self, scores):
        if torch.cuda.is_current_stream_capturing():
            torch.cuda.synchronize()
        return super().loss(scores)


@needs_gpu
@pytest.mark.parametrize(("objective", "most"), [(Scaled, 128), (Scaled, 4), (Reading, 128), (Synchronising, 128)])
def test_on_a_gpu_capture_or_its_failure_gives_the_losses_of_plain_steps(train, monkeypatch, objective, most):
    monkeypatch.setattr(step_module, "_MOST_GRAPHS", most)
    captured, (_, (count, loss, *_)) = train(CudaRecorder(), objective, "cuda")
    _, (_, (_, plain_loss, *_)) = train(None, objective, "cuda")
    assert bool(captured.notices) == (objective is not Scaled), captured.notices
    assert (count.item(), loss.item()) == (12, pytest.approx(plain_loss.item(), rel=0.05))


@needs_gpu
def test_on_a_gpu_the_self_check_holds_no_copy_of_the_weights(fit_of):
    fit = fit_of(layers="all", train_embeddings=True)
    step, feed = untrained(fit, "cuda")
    batch = to_device(feed.batch(np.arange(4), fixed=True), "cuda")
    objective = Scaled(fit.stages[0].objective.log_q[:].cuda()[batch["word"]], 1.0)
    recorder, peaks = CudaRecorder(), []
    recorder.warm_up(lambda: step(batch, objective))  # Adam's moments and cuBLAS's workspaces are allocated once.
    step(batch, objective)
    for take in (step, captured := CapturedStep(step, recorder)):
        torch.cuda.reset_peak_memory_stats()
        take(batch, objective)
        peaks.append(torch.cuda.max_memory_allocated())
    assert not captured.notices
    assert peaks[1] - peaks[0] < sum(parameter.nbytes for parameter in step.parameters)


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
    paths = WeightedPaths(fit.stages[0].objective.log_q[:])
    known, ones = paths.log_q == 0, torch.ones(fit.text.word_count)
    for objective in (
        paths,
        PartialLoss(known),
        TransductiveLoss(known, 1.0, 0.2),
        SoftTargets(known.float()),
        ConfMPU(known, (~known[:, 0]).long(), ones, 0.7, 80, ones / 2, 0.5, "batch"),
    ):
        rows = replace(objective, **{name: table[batch["word"]] for name, table in tensors_of(objective).items()})
        with Operations() as operations:
            step(batch, rows)
        assert "_fused_adamw_" in operations.seen
        waiting = {"_local_scalar_dense", "item", "nonzero", "masked_select", "_unique2", "lift_fresh", "equal"}
        assert not waiting & set(operations.seen), type(objective)
