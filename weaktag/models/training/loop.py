"""The one training loop, and the snapshots from which a long fit goes on after its process is lost."""

import errno
import json
import logging
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, Protocol

import numpy as np
import torch

from weaktag.datasets.corpus import Corpus
from weaktag.errors import WeaktagError
from weaktag.evaluation.scores import score
from weaktag.home import home
from weaktag.models.architecture import BILSTM, Architecture, Device, Precision
from weaktag.models.batches import Arrays, Feed, shuffled
from weaktag.models.digests import digest_of
from weaktag.models.features import Report
from weaktag.models.hardware import out_of_memory, to_device
from weaktag.models.networks import build, pretrained
from weaktag.models.networks.bilstm import tables_for
from weaktag.models.networks.network import Network
from weaktag.models.networks.pretrained import refilled
from weaktag.models.networks.transformer import PieceFeed, TunedNetwork
from weaktag.models.objectives import tensors_of
from weaktag.models.training.fit import (
    Fit,
    FitResult,
    Listener,
    Objective,
    Progress,
    Renewable,
    Stage,
    StageEnded,
    Weights,
    arrays_of,
    prediction_in,
)
from weaktag.models.training.step import CapturedStep, CudaRecorder, Step
from weaktag.throttle import Throttle

WARM_UP = 0.1
_CURVE_POINTS = 50
_SECONDS_BETWEEN_REPORTS = 0.5
SECONDS_BETWEEN_SNAPSHOTS = 180.0
_LARGEST_SHARE_OF_TIME = 0.05
"""Where saving is slow, as 1.5 GB to a distant store may be, it is done less often."""

log = logging.getLogger(__name__)


class Snapshots(Protocol):
    """Keeps the latest snapshot of each fit, by its key."""

    def load_snapshot(self, key: str) -> Arrays | None: ...

    def save_snapshot(self, key: str, arrays: Arrays) -> None: ...


def execute(
    fit: Fit, start: Weights | None, listener: Listener, snapshots: Snapshots | None = None
) -> tuple[FitResult, Weights | None]:
    """Train a fit in this process. `start` holds the weights that `fit.start` names.

    With `snapshots`, it goes on from the one that is there, and saves another every few minutes.
    """
    try:
        return _execute(fit, start, listener, snapshots)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise WeaktagError(
            f"The disk that holds {home()} on {socket.gethostname()} is full. Finished fits are safe: free some space "
            "(see `weaktag store prune`) and run the same command again."
        ) from error
    except RuntimeError as error:
        if not out_of_memory(error):
            raise
    # Raised out here, because the first error's traceback holds the tensors that filled the memory.
    _kept.clear()
    place = "machine" if fit.device == "cpu" else "GPU"
    raise WeaktagError(
        f"The {place} ran out of memory. Lower batch_size (now {fit.batch_size}), as with --set batch_size="
        f"{max(1, fit.batch_size // 2)}, tune fewer layers, or let fewer fits share a {place}."
    )


def rate_share(step: int, steps: int) -> float:
    """The learning rate as a share of its peak: a linear warm-up, then a linear decay."""
    rising = max(1, round(WARM_UP * steps))
    return (step + 1) / rising if step < rising else (steps - step) / (steps - rising + 1)


@dataclass(frozen=True)
class _Trainer:
    network: Network
    step: Step
    captured: CapturedStep | None

    @classmethod
    def of(cls, architecture: Architecture, device: Device, precision: Precision, tables: Weights) -> "_Trainer":
        encoder = pretrained.shared(architecture.encoder, architecture.revision, device)
        network = build(architecture, encoder, precision, tables)
        step = Step(network)
        captured = CapturedStep(step, CudaRecorder()) if device == "cuda" and network.fixed_shapes else None
        return cls(network, step, captured)


_kept: dict[tuple[Architecture, Device, Precision], _Trainer] = {}


def _kept_trainer(architecture: Architecture, device: Device, precision: Precision) -> _Trainer:
    """Fits of one architecture restart the same network and optimiser, and so share the captured graphs."""
    key = architecture, device, precision
    if key not in _kept:
        _kept.clear()  # First, so that the device never holds two.
        _kept[key] = _Trainer.of(*key, {})
    return _kept[key]


def _execute(
    fit: Fit, start: Weights | None, listener: Listener, snapshots: Snapshots | None
) -> tuple[FitResult, Weights | None]:
    if fit.architecture.encoder == BILSTM:
        tables = start or tables_for(fit.text, fit.architecture.vectors)
        trainer = _Trainer.of(fit.architecture, fit.device, fit.precision, tables)
    else:
        trainer = _kept_trainer(fit.architecture, fit.device, fit.precision)
    network, report = trainer.network, _reporter(fit.key, listener)
    feed = network.feed(fit.text, cache=True, report=report)
    evaluation = None if fit.evaluate_on is None else network.feed(fit.evaluate_on, cache=True, report=report)
    loop = _Loop(fit, trainer, feed, report)

    # Seeded only now: whether an encoder had to be loaded above must not change the result.
    torch.manual_seed(fit.seed)
    network.restart(feed)
    trainer.step.restart()
    if start is not None:
        network.restore(start)
    if fit.outside_bias:
        network.head.add_bias(network.output, fit.outside_bias)
    if snapshots is not None:
        loop.resume(snapshots)

    position, resumed_at = loop.position, loop.position.done
    captured = loop.captured
    capturing = captured.capture_seconds if captured else 0.0
    started = ended = time.time() - position.seconds - sum(stage["seconds"] for stage in position.stages)
    for index, stage in enumerate(fit.stages):
        name = f"evaluated.{index}"
        if index == len(position.stages):
            loop.run(stage)
            ended = time.time()
            position.arrays |= {} if evaluation is None else arrays_of(name, network.predict(evaluation))
        evaluated = prediction_in(position.arrays, name) if f"{name}.emissions" in position.arrays else None
        listener(StageEnded(fit.key, index, evaluated))
    predicted = {} if fit.predict is None else arrays_of("predicted", network.predict(feed, fit.predict, report))
    weights = network.weights() if fit.leaves_weights else None
    facts: dict[str, Any] = {
        "role": fit.role,
        "stages": position.stages,
        "curve": position.curve,
        "started": started,
        "ended": ended,
        "capture_seconds": captured.capture_seconds - capturing if captured else 0.0,
        "weights": None if weights is None else digest_of(weights),
        "evaluate_on": position.evaluate_on,
        "resumed_at": resumed_at or None,
        "notices": loop.notices + (captured.notices if captured else []),
    }
    return FitResult(fit.key, facts, position.arrays | predicted), weights


@dataclass
class Position:
    """How far a fit has come, and all that it has recorded on the way. The order of batches follows from its seed."""

    done: int = 0
    seconds: float = 0.0
    """Spent in the current stage."""
    stages: list[dict[str, Any]] = field(default_factory=list)
    """The finished ones, as in `FitResult.facts`."""
    curve: list[tuple[int, float]] = field(default_factory=list)
    evaluate_on: str | None = None
    """The digest of the text that the `evaluated` arrays predict."""
    arrays: Arrays = field(default_factory=dict)
    """The `evaluated` predictions so far, the `own` predictions that the current stage's objective is made of, and
    the weights of the `best` stage. A snapshot adds those of the `teacher`."""

    def take(self, prefix: str) -> Arrays:
        """Remove the arrays with that prefix, and give them without it."""
        names = [name for name in self.arrays if name.startswith(prefix)]
        return {name.removeprefix(prefix): self.arrays.pop(name) for name in names}


class _Teacher:
    """A moving average of the weights that train. With a momentum of 0 it is those weights, and holds nothing."""

    def __init__(self, parameters: Sequence[torch.Tensor], momentum: float, saved: Arrays) -> None:
        self._student, self._momentum = [parameter.detach() for parameter in parameters if momentum], momentum
        self._average = [weights.clone() for weights in self._student]
        for index, array in saved.items():
            self._average[int(index)].copy_(torch.tensor(array))

    def update(self) -> None:
        for average, weights in zip(self._average, self._student, strict=True):
            average.lerp_(weights, 1 - self._momentum)

    def arrays(self) -> Arrays:
        return {f"teacher.{index}": average.cpu().numpy() for index, average in enumerate(self._average)}

    @contextmanager
    def in_network(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        """In place, so that captured steps stay valid."""
        for average, weights in zip(self._average, self._student, strict=True):
            own = weights.clone()
            weights.copy_(average)
            average.copy_(own)


class Saver:
    """Saves a fit's state every few minutes, so a short fit never saves it, and restores it."""

    def __init__(self, snapshots: Snapshots, key: str, step: Step) -> None:
        self._snapshots, self._key, self._step = snapshots, key, step
        self._next = time.monotonic() + SECONDS_BETWEEN_SNAPSHOTS

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def save(self, position: Position) -> None:
        step, began = self._step, time.monotonic()
        tensors = {"count": step.count, "loss": step.loss, "random.cpu": torch.get_rng_state()}
        if (device := step.network.device) != "cpu":
            tensors["random.device"] = torch.get_device_module(device).get_rng_state()
        tensors |= {f"weights.{name}": tensor for name, tensor in step.network.learnt().items()}
        for index, parameter in enumerate(step.parameters):
            state = step.optimiser.state.get(parameter, {})
            tensors |= {f"optimiser.{index}.{name}": tensor for name, tensor in state.items()}
        arrays = {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
        arrays |= {f"position.{name}": array for name, array in position.arrays.items()}
        arrays["json"] = np.frombuffer(json.dumps(vars(position) | {"arrays": {}}).encode(), np.uint8)
        self._snapshots.save_snapshot(self._key, arrays)
        ended = time.monotonic()
        self._next = ended + max(SECONDS_BETWEEN_SNAPSHOTS, (ended - began) / _LARGEST_SHARE_OF_TIME)

    @torch.no_grad()
    def restore(self) -> Position | None:
        """None if nothing was saved. Tensors are restored in place, so that captured steps stay valid."""
        step, device = self._step, self._step.network.device
        if (arrays := self._snapshots.load_snapshot(self._key)) is None:
            return None

        def part(prefix: str) -> Arrays:
            return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

        step.network.restore(part("weights."))
        step.count.copy_(torch.tensor(arrays["count"]))
        step.loss.copy_(torch.tensor(arrays["loss"]))
        for index, parameter in enumerate(step.parameters):
            for name, array in part(f"optimiser.{index}.").items():
                state, saved = step.optimiser.state[parameter], torch.tensor(array, device=device)
                state.setdefault(name, saved).copy_(saved)
        torch.set_rng_state(torch.tensor(arrays["random.cpu"]))
        if device != "cpu":
            torch.get_device_module(device).set_rng_state(torch.tensor(arrays["random.device"]))
        described = json.loads(arrays["json"].tobytes())
        curve = [tuple(point) for point in described["curve"]]
        return Position(**described | {"curve": curve, "arrays": part("position.")})


class _Loop:
    """Takes a fit's steps, a stage at a time."""

    def __init__(self, fit: Fit, trainer: _Trainer, feed: Feed, report: Report) -> None:
        self._fit, self._trainer, self._feed, self._report = fit, trainer, feed, report
        self._random = np.random.default_rng(fit.seed)
        self._batches = shuffled(feed.windows_of(fit.subset), fit.batch_size, self._random)
        self._saver: Saver | None = None
        self._unread: list[tuple[int, torch.Tensor]] = []
        """Steps and sums of losses for the curve, left on the device because reading one would wait for it."""
        self.captured = trainer.captured if fit.cuda_graphs else None
        self.position = Position(evaluate_on=None if fit.evaluate_on is None else fit.evaluate_on.digest)
        self.notices: list[str] = []
        self._with_copies = self._augmenter() if any(stage.augment for stage in fit.stages) else None

    def resume(self, snapshots: Snapshots) -> None:
        """Go to where the snapshot was saved, if there is one, and save new ones from now on."""
        self._saver = Saver(snapshots, self._fit.key, self._trainer.step)
        if (position := self._saver.restore()) is None:
            return
        log.info(f"Resuming a {self._fit.role} fit from step {position.done:,} of {self._fit.steps:,}.")
        if position.evaluate_on != self.position.evaluate_on:
            position.evaluate_on = self.position.evaluate_on
            position.take("evaluated.")
        self.position = position
        for _ in range(sum(stage["steps"] for stage in position.stages)):
            next(self._batches)

    @cached_property
    def _teacher(self) -> _Teacher:
        """Made at the first stage, when the weights have been restored."""
        return _Teacher(self._trainer.step.parameters, self._fit.teacher_momentum, self.position.take("teacher."))

    def run(self, stage: Stage) -> None:
        """Take the steps that the stage has left."""
        fit, step, captured, position = self._fit, self._trainer.step, self.captured, self.position
        total, every = fit.steps, -(-fit.steps // _CURVE_POINTS)
        first, began = sum(earlier["steps"] for earlier in position.stages), time.time() - position.seconds
        batches, teacher = list(islice(self._batches, stage.steps)), self._teacher
        objective: Any = stage.objective
        if isinstance(objective, Renewable):
            objective = self._renewed(objective, batches)
        tables = {name: table.to(fit.device) for name, table in tensors_of(objective).items()}
        assemble = self._with_copies if stage.augment and self._with_copies else self._feed.batch
        peaks = fit.learning_rate, fit.output_learning_rate or fit.learning_rate
        step.network.train()
        for chosen in batches[position.done - first :]:
            self._report("training", position.done, total)
            batch = to_device(assemble(chosen, captured is not None), fit.device)
            rows = {name: table[batch["word"]] for name, table in tables.items()}
            for rate, peak in zip(step.rates, peaks, strict=True):
                rate.fill_(peak * rate_share(position.done, total))
            (captured or step)(batch, replace(objective, **rows))
            teacher.update()
            position.done += 1
            if position.done % every == 0 or position.done == first + stage.steps:
                self._unread.append((position.done, step.loss.clone()))
                step.loss.zero_()
            if self._saver is not None and self._saver.due:
                self._extend_curve()
                position.seconds = time.time() - began
                self._saver.save(replace(position, arrays=position.arrays | teacher.arrays()))
        self._extend_curve()
        position.stages.append({"name": stage.name, "steps": stage.steps, "seconds": time.time() - began})
        position.seconds = 0.0
        position.arrays.pop("own", None)
        if fit.best_on is not None:
            self._keep_best(fit.best_on)

    def _keep_best(self, dev: Corpus) -> None:
        """Score the stage that has ended. After the last one, go back to the best; of equals, to the latest."""
        network, position = self._trainer.network, self.position
        prediction = network.predict(network.feed(dev.sentences, cache=True, report=self._report))
        position.stages[-1]["dev_f1"] = f1 = score(dev, network.head.decode([prediction], dev.sentences))["strict"][
            "f1"
        ]
        if f1 == max(stage["dev_f1"] for stage in position.stages):
            position.arrays |= {f"best.{name}": array for name, array in network.weights().items()}
        if len(position.stages) == len(self._fit.stages):
            network.restore(position.take("best."))

    def _extend_curve(self) -> None:
        curve = self.position.curve
        for done, summed in self._unread:
            curve.append((done, float(summed) / (done - (curve[-1][0] if curve else 0))))
            if not np.isfinite(curve[-1][1]):
                rate = self._fit.learning_rate
                raise WeaktagError(f"Training diverged: the loss is not finite. Lower learning_rate ({rate}).")
        self._unread.clear()

    def _renewed(self, objective: Renewable, batches: list[np.ndarray]) -> Objective:
        """From the network's predictions at the start of the stage, which a resumed fit has in its snapshot."""
        text, network, arrays = self._fit.text, self._trainer.network, self.position.arrays
        coming = np.unique(np.searchsorted(text.bounds, self._feed.windows[np.concatenate(batches)], "right") - 1)
        if "own" not in arrays:
            with self._teacher.in_network():
                arrays["own"] = network.head.probabilities([network.predict(self._feed, coming)], text.select(coming))
        probabilities = np.zeros((text.word_count, len(network.head)), dtype=np.float32)
        probabilities[text.positions(coming)] = arrays["own"]
        return objective.renewed(torch.from_numpy(probabilities))

    def _augmenter(self) -> Callable[[np.ndarray, bool], Arrays] | None:
        network, feed = self._trainer.network, self._feed
        if not isinstance(network, TunedNetwork) or not isinstance(feed, PieceFeed) or feed.below is not None:
            self.notices.append("Self-training skips its augmentation, which needs a transformer with layers=all.")
            return None
        other_ids = refilled(feed.pieces, network.pretrained, self._fit.precision, self._random, self._report)
        if other_ids is None:
            self.notices.append("Self-training skips its augmentation: the encoder has no language-model head.")
            return None
        return partial(feed.batch_with_copies, other_ids=other_ids)


def _reporter(key: str, listener: Listener) -> Report:
    throttle = Throttle(_SECONDS_BETWEEN_REPORTS)

    def report(activity: str, done: int, total: int) -> None:
        if throttle.due() or done == 0:
            listener(Progress(key, activity, done, total))

    return report
