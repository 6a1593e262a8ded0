"""One algorithm with one seed: trained on a runner, scored and described, with nothing written but the store."""

import hashlib
import logging
import platform
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any, cast

import weaktag
from weaktag.algorithms.algorithm import Algorithm, mode_of, predictions_of, within_feature_limit
from weaktag.algorithms.auto import Auto
from weaktag.algorithms.checks import collapse_warnings, sentences_to_check
from weaktag.algorithms.task import Outcome, Task
from weaktag.datasets.corpus import Corpus, Sentences
from weaktag.datasets.spans import Span
from weaktag.errors import WeaktagError, counted
from weaktag.evaluation.coverage import coverage_json
from weaktag.evaluation.fit_scores import recovered, stage_scores, step_scores, unscored_notices
from weaktag.evaluation.scores import score, was_seen
from weaktag.models.architecture import Device
from weaktag.models.digests import digest_of, source_digest
from weaktag.models.tagger import Tagger
from weaktag.models.training.fit import FitResult, Prediction
from weaktag.platform.runners import StoreRunner
from weaktag.platform.store import Store
from weaktag.sources.preparation import Data

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, kw_only=True)
class Attempt:
    """What came of training. Get one from `attempt`."""

    name: str
    algorithm: Algorithm
    data: Data
    task: Task
    outcome: Outcome
    fits: Sequence[FitResult]
    """Every fit that the algorithm asked for, once each."""
    trained: frozenset[str]
    """The keys of those that the store did not have."""
    runner: StoreRunner
    store: Store
    seconds: float

    @cached_property
    def tagger(self) -> Tagger:
        weights = [self.store.weights(member.checkpoint) for member in self.outcome.members]
        return Tagger.of(
            self.task.architecture,
            weights,
            self.outcome.outside_bias,
            device="cpu" if self._gpu_is_rays else self.task.device,
            precision=self.algorithm.precision,
            trained_in=self.task.precision,
            splitter=self.data.options.reading.splitter,
            calibration=self.outcome.calibration,
        )

    def entities(self, text: Sentences) -> list[Span]:
        """What the tagger finds, on the device and in the precision of its training. The runner must be open."""
        if not self._gpu_is_rays or not len(text):
            return self.tagger.entities(text, cache=True)
        return self._decoded(predictions_of(self.task, self.runner, self.outcome.members, text), text)

    def _decoded(self, predictions: Sequence[Prediction], text: Sentences) -> list[Span]:
        return self.task.head.decode(predictions, text, self.outcome.outside_bias, self.outcome.calibration)

    @cached_property
    def dev_entities(self) -> Sequence[Span] | None:
        """The tagger's entities in the dev set, unless there is none or the tagger has seen its labels."""
        dev = self.data.dev
        if dev is None or (self._evaluated_on is not None and self.outcome.trained_on_dev):
            return None
        if self._evaluated_on is None:
            return self.entities(dev.sentences)
        return self._decoded([member.evaluated() for member in self.outcome.members], dev.sentences)

    @cached_property
    def test_entities(self) -> Sequence[Span] | None:
        return None if self.data.test is None else self.entities(self.data.test.sentences)

    def result(self, *, final: bool = True) -> dict[str, Any]:
        """The content of `result.json`. Unless `final`, the test set is left alone and no encoder has to load."""
        began = time.monotonic()
        scores = self._scores(final)
        warnings = self._collapses(final)
        for warning in warnings:
            log.warning(warning)
        fits = [{"key": fit.key, "reused": fit.key not in self.trained, **_fit_facts(fit)} for fit in self.fits]
        task = self.task
        return {
            "identity": run_identity(self.algorithm, self.data, task.seed),
            "algorithm": self.name,
            "algorithm_code": source_digest(cast(type, type(self.algorithm))),
            "settings": asdict(self.algorithm),
            "resolved": self.algorithm.resolved(task),
            "seed": task.seed,
            "model": {**asdict(task.architecture), "device": task.device, "precision": task.precision},
            "runner": self.runner.name,
            "versions": versions(),
            "data": self.data.as_json(),
            "sample": None if task.sample is None else task.sample.as_json(),
            "labels": {**coverage_json(task.corpus, self.outcome.coverage), "sources": list(self.data.labelled_by)},
            "scores": scores,
            "trained_on_dev": self.outcome.trained_on_dev and self._evaluated_on is not None,
            "seen_in_training": [
                split
                for split in ("dev", "test")
                if split in scores and was_seen(self.data.corpora[split].sentences, self.trained_on)
            ],
            "trained_on_gold": self.algorithm.uses_gold,
            "warnings": [*self.data.warnings, *([task.sample.notice] if task.sample else []), *warnings],
            "notices": [*task.notices, *self.notices],
            "details": dict(self.outcome.details),
            "metrics": {name: float(value) for name, value in self.outcome.metrics.items()},
            "fits_trained": len(self.trained),
            "fits_reused": len(self.fits) - len(self.trained),
            "fits": fits,
            "seconds": {"train": self.seconds, "score": time.monotonic() - began},
            "train_seconds": self._train_seconds(),
        }

    def clean_alone_scores(self) -> dict[str, Any]:
        """On each scored set, the same algorithm's score from the clean sentences alone. Empty without either.

        To cost little beside the run, that tagger has a frozen encoder, and `auto` has one voter.
        """
        data = self.data
        if self._evaluated_on is not None and self.outcome.trained_on_dev and self.algorithm.uses_dev:
            data = replace(data, clean=data.dev, dev=None)
        scored = {name: corpus for name, corpus in data.corpora.items() if name in ("dev", "test")}
        if data.clean is None or not data.clean.entities or not scored:
            return {}
        log.info("For comparison, training on the %s alone.", counted(len(data.clean.sentences), "clean sentence"))
        data, algorithm = data.clean_alone(), self._cheap_algorithm()
        try:
            task = algorithm.task(data.train, None, self.task.seed, self.task.device, announce=False)
            outcome = algorithm.train(task, self.runner)
        except WeaktagError as error:  # A comparison must not cost the user her run.
            log.info("%s cannot train on them alone: %s", self.name, error)
            return {}
        alone = replace(self, algorithm=algorithm, data=data, task=task, outcome=outcome)
        return {name: score(corpus, alone.entities(corpus.sentences)) for name, corpus in scored.items()}

    def _cheap_algorithm(self) -> Algorithm:
        """It has the run's encoder and precision, so that it finds the features of the scored sets in the cache."""
        changes: dict[str, Any] = {"encoder": self.task.architecture.encoder, "precision": self.task.precision}
        if mode_of(self.task.architecture) in ("top", "full"):
            changes |= {"layers": 0, "learning_rate": None, "steps": None, "epochs": None}
        elif mode_of(self.task.architecture) == "frozen":
            changes["layers"] = 0
        if isinstance(self.algorithm, Auto):
            changes["voters"] = 1
        return replace(self.algorithm, **changes)

    @property
    def clean(self) -> Corpus | None:
        """The annotated sentences that the tagger has learnt from."""
        if self.data.unlabelled is not None:
            return self.data.train
        return self.task.dev if self.outcome.trained_on_dev else None

    @property
    def trained_on(self) -> list[Corpus]:
        return [self.data.train, *([self.task.dev] if self.task.dev and self.outcome.trained_on_dev else [])]

    @property
    def notices(self) -> list[str]:
        of_fits = (notice for fit in self.fits for notice in fit.facts["notices"])
        scored = self._evaluated_on is not None and not self.outcome.trained_on_dev
        unscored = unscored_notices(self.outcome.steps, self.outcome.members) if scored else []
        return list(dict.fromkeys([*self.outcome.notices, *of_fits, *unscored]))

    @property
    def _gpu_is_rays(self) -> bool:
        """Then this process has reserved none, and only fits may use one."""
        return self.runner.name == "ray" and self.task.device == "cuda"

    @property
    def _evaluated_on(self) -> Corpus | None:
        """The dev set, if it is the one that the algorithm was given, so that its fits have predicted it."""
        return self.data.dev if self.task.dev is self.data.dev else None

    def _scores(self, final: bool) -> dict[str, Any]:
        data = self.data
        predicted = {"dev": self.dev_entities, "test": self.test_entities if final else None}
        splits = {name: entities for name, entities in predicted.items() if entities is not None}
        scores: dict[str, Any] = {name: score(data.corpora[name], entities) for name, entities in splits.items()}
        scores["dictionary"] = {name: score(data.corpora[name], data.alone[name]) for name in splits}
        if (dev := self._evaluated_on) is not None and not self.outcome.trained_on_dev:
            scores["steps"] = step_scores(self.outcome.steps, dev, self.task.architecture)
            scores["stages"] = stage_scores(self.outcome.members, dev, self.task.architecture)
        if self.outcome.completed is not None and data.hidden is not None:
            scores["recovered"] = recovered(data.hidden, data.train.entities, self.outcome.completed)
        return scores

    def _collapses(self, final: bool) -> list[str]:
        train = self.task.corpus
        if final:  # A small dev set may well lack a type, and the training text cannot.
            sample = sentences_to_check(train)
            return collapse_warnings(train, self.entities(sample), sample)
        if self.data.dev is None or self.dev_entities is None:
            return []
        return collapse_warnings(train, self.dev_entities, self.data.dev.sentences)

    def _train_seconds(self) -> float:
        """From the first step to the last, and for fits of an earlier command the time that they took then."""
        times = {fit.key: (fit.facts["started"], fit.facts["ended"]) for fit in self.fits}
        periods = [period for key, period in times.items() if key not in self.trained]
        if now := [times[key] for key in self.trained]:
            periods.append((min(start for start, _ in now), max(end for _, end in now)))
        total = reached = 0.0
        for start, end in sorted(periods):
            total += max(0.0, end - max(start, reached))
            reached = max(reached, end)
        return total


def task_for(algorithm: Algorithm, data: Data, seed: int, device: Device) -> Task:
    """All that the algorithm gets to see. Only an upper bound or a simulated user is given the hidden gold."""
    corpus = data.train
    if algorithm.uses_gold and data.hidden is not None:
        corpus = corpus.with_entities(data.hidden, complete=True)
    elif algorithm.uses_gold and data.distant:
        raise WeaktagError(
            f"This algorithm trains on complete labels, and {data.options.name} has only weak ones. "
            "Give fully annotated text, or use --algorithm simple."
        )
    annotated = data.clean if algorithm.uses_dev and data.dev_is_only_scored else data.dev
    task = algorithm.task(corpus, annotated, seed, device)
    return replace(task, gold=data.hidden) if algorithm.simulates_user else within_feature_limit(algorithm, task)


def attempt(name: str, algorithm: Algorithm, task: Task, data: Data, runner: StoreRunner, store: Store) -> Attempt:
    """Train on `task_for(algorithm, data, seed, runner.device)`, or on such a task with another dev set.

    A runner may serve many attempts, one after another.
    """
    began, results, trained = time.monotonic(), len(runner.results), len(runner.trained)
    if task.sample is not None:
        log.warning(task.sample.notice)
    outcome = algorithm.train(task, runner)
    if any(result.chose_on_dev for result in runner.results[results:]):
        outcome = replace(outcome, trained_on_dev=True)
    if task.sample is not None and outcome.completed is not None:
        outcome = replace(outcome, completed=task.sample.in_whole(outcome.completed))
    made = Attempt(
        name=name,
        algorithm=algorithm,
        data=data,
        task=task,
        outcome=outcome,
        fits=list({result.key: result for result in runner.results[results:]}.values()),
        trained=frozenset(key for _, key in runner.trained[trained:]),
        runner=runner,
        store=store,
        seconds=time.monotonic() - began,
    )
    for notice in made.notices:
        log.info(notice)
    return made


def run_identity(algorithm: Algorithm, data: Data, seed: int) -> str:
    """The same for two commands that ask for the same run, on whichever runner."""
    return digest_of([algorithm, data.digests, seed])


@cache
def versions() -> dict[str, str]:
    """`code` is a digest of weaktag's source, since an installed or uploaded copy has no commit."""
    source = b"".join(path.read_bytes() for path in sorted(Path(weaktag.__file__).parent.rglob("*.py")))
    found = {
        "weaktag": weaktag.__version__,
        "code": hashlib.sha256(source).hexdigest()[:12],
        "python": platform.python_version(),
    }
    for library in ("torch", "transformers", "ray"):
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found


def _fit_facts(fit: FitResult) -> dict[str, Any]:
    return {name: fit.facts.get(name) for name in ("role", "stages", "curve", "resumed_at", "via", "host", "node")}
