"""The one training loop."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch

from weaktag.errors import WeaktagError
from weaktag.models.architecture import BILSTM, Architecture, Device, Precision
from weaktag.models.digests import digest_of
from weaktag.models.hardware import out_of_memory, to_device
from weaktag.models.inputs.augmentation import refilled
from weaktag.models.inputs.batches import Arrays, Feed, shuffled
from weaktag.models.inputs.features import Report
from weaktag.models.networks import pretrained
from weaktag.models.networks.bilstm import tables_for
from weaktag.models.networks.building import build
from weaktag.models.networks.network import Network
from weaktag.models.networks.tuned import PieceFeed, TunedNetwork
from weaktag.models.structure.decoding import marginals
from weaktag.models.training.fit import (
    Fit,
    FitResult,
    Listener,
    Objective,
    Prediction,
    Progress,
    Renewable,
    StageEnded,
    Weights,
)
from weaktag.models.training.graphs import CapturedStep, CudaRecorder
from weaktag.models.training.step import Step, tensors_of, with_tensors

WARM_UP = 0.1
_CURVE_POINTS = 50
_SECONDS_BETWEEN_REPORTS = 0.5


def execute(fit: Fit, start: Weights | None, listener: Listener) -> tuple[FitResult, Weights | None]:
    """Train a fit in this process. `start` holds the weights that `fit.start` names."""
    try:
        return _execute(fit, start, listener)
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


def _execute(fit: Fit, start: Weights | None, listener: Listener) -> tuple[FitResult, Weights | None]:
    if fit.architecture.encoder == BILSTM:
        tables = start or tables_for(fit.text, fit.architecture.vectors)
        trainer = _Trainer.of(fit.architecture, fit.device, fit.precision, tables)
    else:
        trainer = _kept_trainer(fit.architecture, fit.device, fit.precision)
    network, report = trainer.network, _reporter(fit.key, listener)
    feed = network.feed(fit.text, cache=True, report=report)
    watch = None if fit.watch is None else network.feed(fit.watch, cache=True, report=report)
    loop = _Loop(fit, trainer, feed, report)

    # Seeded only now: whether an encoder had to be loaded above must not change the result.
    torch.manual_seed(fit.seed)
    network.restart(feed)
    trainer.step.restart()
    if start is not None:
        network.restore(start)

    arrays: Arrays = {}
    stages = []
    capturing = trainer.captured.capture_seconds if trainer.captured else 0.0
    started = ended = time.time()
    for index, stage in enumerate(fit.stages):
        began = time.time()
        loop.run(stage.objective, stage.steps, stage.augment)
        ended = time.time()
        stages.append({"name": stage.name, "steps": stage.steps, "seconds": ended - began})
        watched = None if watch is None else network.predict(watch)
        arrays |= _named(f"watched.{index}", watched)
        listener(StageEnded(fit.key, index, watched))
    if fit.predict is not None:
        arrays |= _named("predicted", network.predict(feed, fit.predict, report))
    weights = network.weights() if fit.keep_weights else None
    facts: dict[str, Any] = {
        "role": fit.role,
        "stages": stages,
        "curve": loop.curve,
        "started": started,
        "ended": ended,
        "capture_seconds": trainer.captured.capture_seconds - capturing if trainer.captured else 0.0,
        "weights": None if weights is None else digest_of(weights),
        "notices": loop.notices + (trainer.captured.notices if trainer.captured else []),
    }
    return FitResult(fit.key, facts, arrays), weights


class _Loop:
    """Takes a fit's steps, a stage at a time."""

    def __init__(self, fit: Fit, trainer: _Trainer, feed: Feed, report: Report) -> None:
        self._fit, self._trainer, self._feed, self._report = fit, trainer, feed, report
        self._random = np.random.default_rng(fit.seed)
        self._batches = shuffled(feed.windows_of(fit.subset), fit.batch_size, self._random)
        self._done = 0
        self.curve: list[tuple[int, float]] = []
        self.notices: list[str] = []
        self._with_copies = self._augmenter() if any(stage.augment for stage in fit.stages) else None

    def run(self, objective: Objective | Renewable, steps: int, augment: bool) -> None:
        fit, step, captured = self._fit, self._trainer.step, self._trainer.captured
        total, every = fit.steps, -(-fit.steps // _CURVE_POINTS)
        batches = list(islice(self._batches, steps))
        if isinstance(objective, Renewable):
            objective = objective.renewed(self._own_predictions(batches))
        tables = {name: table.to(fit.device) for name, table in tensors_of(objective).items()}
        assemble = self._with_copies if augment and self._with_copies else self._feed.batch
        marks, sums = [self._done], []
        step.network.train()
        for number, chosen in enumerate(batches, 1):
            self._report("training", self._done, total)
            batch = to_device(assemble(chosen, captured is not None), fit.device)
            rows = {name: table[batch["word"]] for name, table in tables.items()}
            step.rate.fill_(fit.learning_rate * rate_share(self._done, total))
            (captured or step)(batch, with_tensors(objective, rows))
            self._done += 1
            if self._done % every == 0 or number == steps:
                marks.append(self._done)
                sums.append(step.loss.clone())  # Read after the stage: reading now would wait for the device.
                step.loss.zero_()
        losses = np.array([float(value) for value in sums]) / np.diff(marks)
        if not np.isfinite(losses).all():
            raise WeaktagError(f"Training diverged: the loss is not finite. Lower learning_rate ({fit.learning_rate}).")
        self.curve += zip(marks[1:], losses.tolist(), strict=True)

    def _own_predictions(self, batches: list[np.ndarray]) -> torch.Tensor:
        text, network = self._fit.text, self._trainer.network
        coming = np.unique(np.searchsorted(text.bounds, self._feed.windows[np.concatenate(batches)], "right") - 1)
        probabilities = np.zeros((text.word_count, len(network.tags)), dtype=np.float32)
        probabilities[text.positions(coming)] = marginals(network.predict(self._feed, coming), text.select(coming))
        return torch.from_numpy(probabilities)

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


def _named(name: str, prediction: Prediction | None) -> Arrays:
    if prediction is None:
        return {}
    transitions = {} if prediction.transitions is None else {f"{name}.transitions": prediction.transitions}
    return {f"{name}.emissions": prediction.emissions} | transitions


def _reporter(key: str, listener: Listener) -> Report:
    last = 0.0

    def report(activity: str, done: int, total: int) -> None:
        nonlocal last
        if done == 0 or time.monotonic() - last >= _SECONDS_BETWEEN_REPORTS:
            last = time.monotonic()
            listener(Progress(key, activity, done, total))

    return report
