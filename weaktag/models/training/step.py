"""One training step, in which nothing waits for the device, and its replay as a CUDA graph for each shape of batch."""

import dataclasses
import time
import warnings
from collections.abc import Callable, Hashable
from itertools import product
from typing import Any, Protocol

import torch
from torch import Tensor

from weaktag.models.batches import Batch
from weaktag.models.hardware import out_of_memory
from weaktag.models.networks.network import Network
from weaktag.models.objectives import tensors_of
from weaktag.models.training.fit import Objective

_WEIGHT_DECAY = 0.01
_LARGEST_NORM = 1.0
_MOST_GRAPHS = 128
_TOLERANCE = 0.05
"""For the relative difference between a step's gradients and its replay's, which bfloat16 and atomic additions blur."""
_SAMPLE_STRIDE = 13
"""The self-check compares every 13th value. A prime, so that the sample is not a few columns of a matrix."""

Work = Callable[[], None]

# The advice is not for the fused optimiser, which is as fast either way.
warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")


class Step:
    """All that changes from step to step is a tensor on the device, so the same code can be captured as a graph."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self.rates = torch.zeros(2, device=network.device)
        """The learning rates: of all but the output layer, and of that."""
        self.count, self.loss = (torch.zeros((), device=network.device) for _ in range(2))
        """`loss` is a running sum, which the caller reads and clears when it likes."""
        output = set(network.output.parameters())
        groups = [
            {
                "params": [p for p in self.parameters if (p in output, p.dim() > 1) == (is_output, is_matrix)],
                "lr": self.rates[int(is_output)],
                "weight_decay": _WEIGHT_DECAY * is_matrix,
            }
            for is_output, is_matrix in product((False, True), repeat=2)
        ]
        self.optimiser = torch.optim.AdamW(groups, fused=True, capturable=network.device == "cuda")

    def memory(self) -> list[Tensor]:
        """What the step keeps between calls, apart from the weights."""
        moments = [value for state in self.optimiser.state.values() for value in state.values()]
        return [self.count, self.loss, *moments]

    def restart(self) -> None:
        self.optimiser.zero_grad()  # A step that failed half way left its gradients.
        for tensor in self.memory():
            tensor.zero_()

    def __call__(self, batch: Batch, objective: Objective) -> None:
        loss = objective.loss(self.network(batch, self.count))
        loss.backward()
        self._clip()
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.loss += loss.detach()
        self.count += 1

    def _clip(self) -> None:
        if self.network.device == "mps":  # There, older versions of torch take `grad_scale` and ignore it.
            torch.nn.utils.clip_grad_norm_(self.parameters, _LARGEST_NORM)
            return
        # The fused optimiser divides gradients by this attribute as it reads them, which spares clipping a pass.
        norm = torch.nn.utils.get_total_norm([p.grad for p in self.parameters if p.grad is not None])
        self.optimiser.grad_scale = (norm / _LARGEST_NORM).clamp(min=1.0)  # type: ignore[attr-defined]


class Recorder(Protocol):
    def warm_up(self, work: Work) -> None:
        """Do the work, raising RuntimeError if it could not be recorded."""

    def record(self, work: Work) -> Work:
        """Do nothing yet, and return what repeats the work on the same tensors."""

    def release(self) -> None:
        """Give back the memory of all that was recorded, none of which is still held."""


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

    def release(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()  # A pool that has lost its last graph cannot be used again.
        torch.cuda.empty_cache()


class CapturedStep:
    """Behaves as the step does. An objective is replayed only after a replay has matched the step itself.

    Graphs are only ever dropped all together: destroying one frees the cuBLAS workspace that the others write to
    (github.com/pytorch/pytorch/issues/193402).
    """

    def __init__(self, step: Step, recorder: Recorder) -> None:
        self._step = step
        self._recorder = recorder
        self._graphs: dict[Hashable, tuple[Work, list[Tensor]]] = {}
        self._checks: list[Work] = []
        """The graphs that the self-check recorded, which are not replayed again."""
        self._trusted: dict[Hashable, bool] = {}
        self._short_of_memory = False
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
        elif self._short_of_memory or not self._trusted.get(kind, True):
            self._uncaptured(lambda: self._step(batch, objective))
        else:
            started = time.perf_counter()
            self._capture(kind, key, batch, objective)
            self.capture_seconds += time.perf_counter() - started

    def _uncaptured(self, work: Work) -> None:
        """Do the work. The graphs' memory is of no use to it, so they make way if it runs short."""
        if self._graphs or self._checks:
            try:
                return work()
            except RuntimeError as error:
                if not out_of_memory(error):
                    raise
            self._run_short()
            self._drop_graphs()
        return work()

    def _capture(self, kind: Hashable, key: Hashable, batch: Batch, objective: Any) -> None:
        """Take this step uncaptured, which is the warm-up that capture needs, and record it for the next time."""
        own_batch = {name: tensor.clone() for name, tensor in batch.items()}
        own_rows = {name: tensor.clone() for name, tensor in tensors_of(objective).items()}
        own_objective = dataclasses.replace(objective, **own_rows)

        def work() -> None:
            self._step(own_batch, own_objective)

        def record() -> None:
            self._graphs[key] = self._recorder.record(work), [*own_batch.values(), *own_rows.values()]

        if len(self._graphs) + len(self._checks) >= _MOST_GRAPHS:  # A long sweep meets ever new objectives.
            self._drop_graphs()
        if kind not in self._trusted:
            self._uncaptured(work)
            self._trusted[kind] = not self._short_of_memory and self._passes_check(objective, work)
        elif self._succeeds(objective, lambda: self._recorder.warm_up(work)):
            self._succeeds(objective, record)
        else:
            work()

    def _passes_check(self, objective: Objective, work: Work) -> bool:
        """Take a step and its replay, from the same weights and without dropout, and then undo both."""
        step = self._step
        state = [*(parameter.data for parameter in step.parameters), *step.memory()]
        saved: list[Tensor] = []

        def undo() -> None:
            for tensor, value in zip(state, saved, strict=False):
                tensor.copy_(value)

        def effect(of: Work) -> list[Tensor]:
            """The loss, the gradients as the first moments hold them, and how far the weights moved."""
            step.restart()  # Earlier steps' sums would drown this one's.
            of()
            moments = torch.cat([_sample(values["exp_avg"]) for values in step.optimiser.state.values()])
            weights = zip(step.parameters, saved, strict=False)
            moved = [(_sample(parameter.data) - _sample(before)).norm() for parameter, before in weights]
            return [_sample(step.loss), moments, torch.stack(moved)]

        def compare() -> None:
            # On the host, since it is three times the size of the weights.
            saved.extend(tensor.to("cpu", copy=True) for tensor in state)
            expected = effect(lambda: self._recorder.warm_up(work))
            undo()
            self._checks.append(self._recorder.record(work))
            pairs = zip(expected, effect(self._checks[-1]), strict=True)
            if not all((a - b).norm() <= _TOLERANCE * a.norm() for a, b in pairs):
                raise RuntimeError("a replayed step differed from the step itself.")

        step.network.eval()
        try:
            return self._succeeds(objective, compare)
        finally:
            undo()
            step.network.train()

    def _succeeds(self, objective: Objective, attempt: Work) -> bool:
        """If not, this objective trains uncaptured from now on, or after lack of memory every objective."""
        try:
            attempt()
        except Exception as error:  # If capture was not the cause, the uncaptured step raises it again.
            if out_of_memory(error):
                self._run_short()
            else:
                cause = str(error).partition("\n")[0] or type(error).__name__
                self.notices.append(f"{type(objective).__name__} trains without CUDA graphs, more slowly: {cause}")
        else:
            return True
        # Out here, because the error's traceback holds the failed graph and the tensors that filled the memory.
        self._trusted[_kind(objective)] = False
        self._drop_graphs()
        return False

    def _run_short(self) -> None:
        self._short_of_memory = True
        self.notices.append("Training goes on without CUDA graphs, more slowly: there is too little memory for them.")

    def _drop_graphs(self) -> None:
        self._step.optimiser.zero_grad()  # A step that failed half way left its gradients.
        self._graphs.clear()
        self._checks.clear()
        self._recorder.release()


def _sample(tensor: Tensor) -> Tensor:
    """Some of its values, copied to the host."""
    return tensor.flatten()[::_SAMPLE_STRIDE].to("cpu", copy=True)


def _kind(objective: Any) -> Hashable:
    """What a graph holds as constants: the objective's code, and its fields that are not tensors."""
    tensors = tensors_of(objective)
    fields = (field.name for field in dataclasses.fields(objective) if field.name not in tensors)
    return type(objective), *(repr(getattr(objective, name)) for name in fields)
