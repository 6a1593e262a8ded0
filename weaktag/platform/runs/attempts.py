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
from typing import Any

import numpy as np

import weaktag
from weaktag.algorithms.algorithm import Algorithm, within_feature_limit
from weaktag.algorithms.checks import collapse_warnings
from weaktag.algorithms.protocols import Outcome, Task
from weaktag.datasets.corpus import Corpus, Sentences, Span
from weaktag.datasets.preparation import Data
from weaktag.errors import WeaktagError
from weaktag.evaluation.overlap import was_seen
from weaktag.evaluation.scores import score
from weaktag.models.architecture import Device
from weaktag.models.digests import digest_of
from weaktag.models.structure.decoding import decode
from weaktag.models.tagger import Tagger
from weaktag.models.training.fit import FitResult
from weaktag.platform.execution.runners import StoreRunner
from weaktag.platform.execution.store import Store

_CHECKED_SENTENCES = 300
_CHECKED_FOR_EACH_TYPE = 20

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
    runner: str
    store: Store
    seconds: float

    @cached_property
    def tagger(self) -> Tagger:
        weights = [self.store.weights(member.checkpoint) for member in self.outcome.members]
        return Tagger.of(self.task.architecture, weights, self.outcome.outside_bias)

    @cached_property
    def dev_entities(self) -> Sequence[Span] | None:
        """The tagger's entities in the dev set, unless there is none or the tagger has seen its labels."""
        dev = self.data.dev
        if dev is None or (self._watched is not None and self.outcome.trained_on_dev):
            return None
        if self._watched is None:
            return self.tagger.entities(dev.sentences, cache=True)
        return self._decode(self.outcome.members, dev, outside_bias=self.outcome.outside_bias)

    @cached_property
    def test_entities(self) -> Sequence[Span] | None:
        return None if self.data.test is None else self.tagger.entities(self.data.test.sentences, cache=True)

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
            "settings": asdict(self.algorithm),
            "seed": task.seed,
            "model": {**asdict(task.architecture), "device": task.device, "precision": task.precision},
            "runner": self.runner,
            "versions": versions(),
            "data": self.data.as_json(),
            "sample": None if task.sample is None else task.sample.as_json(),
            "scores": scores,
            "trained_on_dev": self.outcome.trained_on_dev and self._watched is not None,
            "seen_in_training": [
                split
                for split in ("dev", "test")
                if split in scores and was_seen(self.data.corpora[split].sentences, self.trained_on)
            ],
            "trained_on_gold": self.algorithm.uses_gold,
            "warnings": [*self.data.warnings, *([task.sample.notice] if task.sample else []), *warnings],
            "notices": self.notices,
            "details": dict(self.outcome.details),
            "fits_trained": len(self.trained),
            "fits_reused": len(self.fits) - len(self.trained),
            "fits": fits,
            "seconds": {"train": self.seconds, "score": time.monotonic() - began},
            "train_seconds": self._train_seconds(),
        }

    @property
    def trained_on(self) -> list[Corpus]:
        return [self.data.train, *([self.task.dev] if self.task.dev and self.outcome.trained_on_dev else [])]

    @property
    def notices(self) -> list[str]:
        of_fits = (notice for fit in self.fits for notice in fit.facts["notices"])
        return list(dict.fromkeys([*self.outcome.notices, *of_fits, *self._unscored_notices()]))

    @property
    def _watched(self) -> Corpus | None:
        """The dev set, if it is the one that the algorithm was given, so that its fits have predicted it."""
        return self.data.dev if self.task.dev is self.data.dev else None

    def _unscored_notices(self) -> list[str]:
        if self._watched is None or self.outcome.trained_on_dev:
            return []
        lacking = [name for name, fits in self.outcome.steps.items() if not all(fit.has_watched() for fit in fits)]
        lacking += [] if all(member.has_watched(0) for member in self.outcome.members) else ["earlier stages"]
        if not lacking:
            return []
        return [
            f"There is no dev score for: {', '.join(lacking)}. Those fits were trained before this dev set was given, "
            "and were not trained again. The tagger's own scores are not affected."
        ]

    def _decode(self, fits: Sequence[FitResult], dev: Corpus, stage: int = -1, outside_bias: float = 0) -> list[Span]:
        return decode([fit.watched(stage) for fit in fits], dev.sentences, self.task.architecture, outside_bias)

    def _scores(self, final: bool) -> dict[str, Any]:
        data = self.data
        predicted = {"dev": self.dev_entities, "test": self.test_entities if final else None}
        splits = {name: entities for name, entities in predicted.items() if entities is not None}
        scores: dict[str, Any] = {name: score(data.corpora[name], entities) for name, entities in splits.items()}
        scores["dictionary"] = {name: score(data.corpora[name], data.alone[name]) for name in splits}
        if (dev := self._watched) is not None and not self.outcome.trained_on_dev:
            members = self.outcome.members
            steps = {name: fits for name, fits in self.outcome.steps.items() if all(fit.has_watched() for fit in fits)}
            scores["steps"] = {name: score(dev, self._decode(fits, dev)) for name, fits in steps.items()}
            stages = [[stage["name"] for stage in member.facts["stages"]] for member in members]
            scored = all(names == stages[0] for names in stages) and all(member.has_watched(0) for member in members)
            scores["stages"] = [
                {"name": name, **score(dev, self._decode(members, dev, index))}
                for index, name in enumerate(stages[0] if scored else ())
            ]
        if self.outcome.completed is not None and data.hidden is not None:
            scores["recovered"] = recovered(data.hidden, data.train.entities, self.outcome.completed)
        return scores

    def _collapses(self, final: bool) -> list[str]:
        train = self.task.corpus
        if final:  # A small dev set may well lack a type, and the training text cannot.
            sample = _sample(train)
            return collapse_warnings(train, self.tagger.entities(sample, cache=True), sample)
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
    """All that the algorithm gets to see. Only one that declares itself an upper bound is given the hidden gold."""
    corpus = data.train
    if algorithm.uses_gold and data.hidden is not None:
        corpus = corpus.with_entities(data.hidden, complete=True)
    elif algorithm.uses_gold and data.distant:
        raise WeaktagError(
            f"This algorithm trains on complete labels, and {data.sources.name} has only a dictionary's. "
            "Give fully annotated text, or use --algorithm simple."
        )
    return within_feature_limit(algorithm, algorithm.task(corpus, data.dev, seed, device))


def attempt(name: str, algorithm: Algorithm, task: Task, data: Data, runner: StoreRunner, store: Store) -> Attempt:
    """Train on `task_for(algorithm, data, seed, runner.device)`, or on such a task with another dev set.

    A runner may serve many attempts, one after another.
    """
    began, results, trained = time.monotonic(), len(runner.results), len(runner.trained)
    if task.sample is not None:
        log.warning(task.sample.notice)
    outcome = algorithm.train(task, runner)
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
        runner=runner.name,
        store=store,
        seconds=time.monotonic() - began,
    )
    for notice in made.notices:
        log.info(notice)
    return made


def run_identity(algorithm: Algorithm, data: Data, seed: int) -> str:
    """The same for two commands that ask for the same run, on whichever runner."""
    return digest_of([algorithm, data.digests, seed])


def recovered(gold: Sequence[Span], known: Sequence[Span], completed: Sequence[Span]) -> dict[str, Any]:
    """How much of the gold that the training labels lacked is in the completed corpus, and how much else is."""
    true, given, found = ({(span.start, span.end, span.label) for span in spans} for spans in (gold, known, completed))
    hidden, added = true - given, found - given
    return {
        "hidden": len(hidden),
        "added": len(added),
        "share": len(hidden & added) / len(hidden) if hidden else None,
        "precision": len(hidden & added) / len(added) if added else None,
        "share_of_all": len(true & found) / len(true) if true else None,
    }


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


def _sample(corpus: Corpus) -> Sentences:
    """Sentences from all over the corpus, and some with each type, however rare."""
    count = len(corpus.sentences)
    chosen = [np.linspace(0, count - 1, min(count, _CHECKED_SENTENCES), dtype=np.int64)]
    for label in corpus.types:
        starts = [span.start for span in corpus.entities if label in span.labels][:_CHECKED_FOR_EACH_TYPE]
        chosen.append(np.searchsorted(corpus.sentences.bounds, starts, side="right") - 1)
    return corpus.sentences.select(np.unique(np.concatenate(chosen)))
