"""Replays the training step as a CUDA graph, one for each shape of batch."""

import dataclasses
import time
import warnings
from collections.abc import Callable, Hashable
from typing import Any, Protocol

import torch
from torch import Tensor

from weaktag.models.hardware import out_of_memory
from weaktag.models.inputs.batches import Batch
from weaktag.models.training.fit import Objective
from weaktag.models.training.step import Step, tensors_of, with_tensors

Work = Callable[[], None]

_MOST_GRAPHS = 128
_TOLERANCE = 0.05
"""For the relative difference of gradients, which bfloat16 and atomic additions blur."""

warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")


class Recorder(Protocol):
    def warm_up(self, work: Work) -> None:
        """Do the work, raising RuntimeError if it could not be recorded."""

    def record(self, work: Work) -> Work:
        """Do nothing yet, and return what repeats the work on the same tensors."""


class CudaRecorder:
    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()
        # No step leaves a tensor for a later one in the pool, so all graphs can share it in any order.
        self._pool = torch.cuda.graph_pool_handle()

    def warm_up(self, work: Work) -> None:
        mode = torch.cuda.get_sync_debug_mode()
        self._stream.wait_stream(torch.cuda.current_stream())
        torch.cuda.set_sync_debug_mode("error")
        try:
            with torch.cuda.stream(self._stream):
                work()
        finally:
            torch.cuda.set_sync_debug_mode(mode)
            torch.cuda.current_stream().wait_stream(self._stream)

    def record(self, work: Work) -> Work:
        graph = torch.cuda.CUDAGraph()
        capture = torch.cuda.graph(graph, pool=self._pool, stream=self._stream, capture_error_mode="thread_local")
        # When a capture fails, `torch.cuda.graph` does not put the current stream back.
        with torch.cuda.stream(torch.cuda.current_stream()), capture:
            work()
        return graph.replay


class CapturedStep:
    """Behaves as the step does. An objective is replayed only after a replay has matched the step itself."""

    def __init__(self, step: Step, recorder: Recorder) -> None:
        self._step = step
        self._recorder = recorder
        self._graphs: dict[Hashable, tuple[Work, list[Tensor]]] = {}
        self._trusted: dict[Hashable, bool] = {}
        self._probe: Work | None = None
        """Kept, because a pool must not lose its last graph."""
        self.notices: list[str] = []
        self.capture_seconds = 0.0

    def __call__(self, batch: Batch, objective: Objective) -> None:
        kind = _kind(objective)
        inputs = [*batch.values(), *tensors_of(objective).values()]
        key = (kind, *batch, *((tensor.shape, tensor.dtype) for tensor in inputs))
        if key in self._graphs:
            replay, buffers = self._graphs[key]
            for buffer, tensor in zip(buffers, inputs, strict=True):
                buffer.copy_(tensor)
            replay()
        elif not self._trusted.get(kind, True):
            self._step(batch, objective)
        else:
            started = time.perf_counter()
            self._capture(kind, key, batch, objective)
            self.capture_seconds += time.perf_counter() - started

    def _capture(self, kind: Hashable, key: Hashable, batch: Batch, objective: Objective) -> None:
        """Take this step uncaptured, which is the warm-up that capture needs, and record it for the next time."""
        own_batch = {name: tensor.clone() for name, tensor in batch.items()}
        own_rows = {name: tensor.clone() for name, tensor in tensors_of(objective).items()}
        own_objective = with_tensors(objective, own_rows)

        def work() -> None:
            self._step(own_batch, own_objective)

        if kind not in self._trusted:
            work()
            fault = _fault_in(lambda: self._compare(work))
        else:
            fault = self._keep(key, work, [*own_batch.values(), *own_rows.values()])
        self._trusted[kind] = fault is None
        if fault is not None:
            self.notices.append(f"{type(objective).__name__} trains without CUDA graphs, more slowly: {fault}")

    def _keep(self, key: Hashable, work: Work, buffers: list[Tensor]) -> str | None:
        """Do the work once, and keep its graph or say why not."""

        def record() -> None:
            self._graphs[key] = self._recorder.record(work), buffers

        if fault := _fault_in(lambda: self._recorder.warm_up(work)):
            self._step.optimiser.zero_grad()
            work()
        elif fault := _fault_in(record):
            self._step.optimiser.zero_grad()
        elif len(self._graphs) > _MOST_GRAPHS:  # A long sweep meets ever new objectives.
            del self._graphs[next(iter(self._graphs))]
        return fault

    def _compare(self, work: Work) -> None:
        """Take a step and its replay, from the same weights and without dropout, and then undo both."""
        step = self._step
        state = [*(parameter.data for parameter in step.parameters), *step.memory()]
        saved = [tensor.clone() for tensor in state]

        def undo() -> None:
            step.optimiser.zero_grad()
            for tensor, value in zip(state, saved, strict=True):
                tensor.copy_(value)

        def effect(of: Work) -> list[Tensor]:
            """The loss, the gradients as the first moments hold them, and how far the weights moved."""
            undo()
            step.restart()  # Earlier steps' sums would drown this one's.
            of()
            moments = torch.cat([values["exp_avg"].flatten() for values in step.optimiser.state.values()])
            moved = torch.stack([(p.data - before).norm() for p, before in zip(step.parameters, saved, strict=False)])
            return [step.loss.clone(), moments, moved]

        step.network.eval()
        try:
            expected = effect(lambda: self._recorder.warm_up(work))
            self._probe = self._recorder.record(work)
            pairs = zip(expected, effect(self._probe), strict=True)
            if not all((a - b).norm() <= _TOLERANCE * a.norm() for a, b in pairs):
                raise RuntimeError("a replayed step differed from the step itself.")
        finally:
            undo()
            step.network.train()


def _fault_in(attempt: Work) -> str | None:
    try:
        attempt()
    except RuntimeError as error:
        if out_of_memory(error):
            raise
        return str(error).partition("\n")[0] or type(error).__name__
    return None


def _kind(objective: Any) -> Hashable:
    """What a graph holds as constants: the objective's code, and its fields that are not tensors."""
    tensors = tensors_of(objective)
    fields = (field.name for field in dataclasses.fields(objective) if field.name not in tensors)
    return type(objective), *(repr(getattr(objective, name)) for name in fields)
