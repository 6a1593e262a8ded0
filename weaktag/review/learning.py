"""All of a review's training. A round is `auto` without its student, and Finish is `train` with the same settings."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from weaktag.algorithms.auto import Auto
from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.task import Runner
from weaktag.algorithms.voters import Voters
from weaktag.commands.train import train_on
from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import Span, Spans
from weaktag.datasets.words import Splitter
from weaktag.errors import WeaktagError
from weaktag.evaluation.scores import score
from weaktag.models.architecture import BILSTM
from weaktag.models.features import Sample
from weaktag.models.hardware import default_device
from weaktag.models.networks.transformer import FeatureFeed
from weaktag.models.tagger import Tagger
from weaktag.models.training.fit import Event, Fit, FitResult, Progress
from weaktag.options import TrainingOptions
from weaktag.platform.run_folder import MODEL, Run
from weaktag.platform.runners import Observer, open_runner
from weaktag.platform.store import Store
from weaktag.review.choice import choose, doubt_of, doubtful_terms
from weaktag.review.questions import DoubtfulTerm, Lessons, Model, Report
from weaktag.review.terms import Terms, Types
from weaktag.sources.preparation import Data

_QUEUED_SENTENCES = 25


class Learner:
    """Making one checks the settings. `tag` may be called from another thread."""

    def __init__(self, corpus: Corpus, case: str, recipe: TrainingOptions, splitter: Splitter) -> None:
        auto = make_algorithm("auto", recipe.settings)
        assert isinstance(auto, Auto)
        if (auto.encoder or "").lower() == BILSTM:
            raise WeaktagError("A review retrains on a frozen transformer, so --encoder cannot be bilstm.")
        self._terms, self._recipe, self._splitter = Terms(corpus, case), recipe, splitter
        # Capturing a CUDA graph fails if `tag` uses the GPU meanwhile, so rounds do without unless asked.
        self._auto = replace(auto, cuda_graphs=auto.cuda_graphs and "cuda_graphs" in recipe.settings)
        if corpus.entities:
            auto.task(corpus, None, recipe.seed, default_device(), announce=False)
        self._corrected: tuple[Types, Corpus] = {}, corpus
        self._trained: tuple[object, Voters] | None = None
        self._doubtful: tuple[Corpus, list[DoubtfulTerm]] | None = None
        self.tagger: Tagger | None = None
        """The latest round's."""

    def learn(self, lessons: Lessons, report: Report) -> Model:
        """Train a round, and choose the next questions from the pool."""
        store, corpus = Store(), self._corpus(lessons.types)
        with open_runner("local", store, observer=_Progress(report)) as runner:
            voters = self.voters(lessons, runner)
            tagger = voters.tagger(store.weights, self._splitter)
        tuned = voters.use != "none" or voters.task.corpus.complete

        numbers, head = lessons.pool, tagger.head
        pool, words = corpus.sentences.select(numbers), corpus.sentences.positions(numbers)
        feed = tagger.networks[0].feed(corpus.sentences, cache=True)
        assert isinstance(feed, FeatureFeed)
        predictions = [network.predict(feed, numbers) for network in tagger.networks]
        found = head.decode(predictions, pool, voters.bias)
        chosen = choose(
            pool,
            doubt_of(head.as_bio(head.probabilities(predictions, pool), pool.bounds)),
            lambda positions: feed.features[words[positions]],
            _QUEUED_SENTENCES,
            answered=np.flatnonzero(np.isin(numbers, list(lessons.clean))).tolist(),
            barred=np.flatnonzero(np.isin(numbers, list(lessons.barred))).tolist(),
            seed=self._recipe.seed + len(lessons.clean),
        )
        has_learnt_pool = (
            voters.task.corpus.sentences.digest == corpus.sentences.digest and not voters.task.corpus.complete
        )
        if has_learnt_pool and (self._doubtful is None or self._doubtful[0] is not corpus):
            votes = voters.votes(predictions, Sample(corpus, numbers))
            self._doubtful = corpus, doubtful_terms(votes, corpus.sentences.word_count)
        self.tagger = tagger
        return Model(
            pool=frozenset(numbers.tolist()),
            predicted=Spans(Span(int(words[it.start]), int(words[it.end - 1]) + 1, it.label) for it in found),
            tuned=tuned,
            sentences=numbers[chosen].tolist(),
            terms=self._doubtful[1] if self._doubtful else [],
        )

    def tag(self, text: str) -> Record:
        """With the latest round's tagger."""
        assert self.tagger is not None
        [record] = self.tagger.tag_records([self._splitter.segment(text)])
        return record

    def finish(self, data: Data, folder: Path, extra: Mapping[str, Any], report: Report) -> Run:
        """Train the run `folder` on `data`, whose dev set is only scored. `extra` goes into its `result.json`."""
        # Without clean sentences, `auto` would train on the dev set.
        settings = self._recipe.settings | ({"dev_use": "none"} if data.clean is None else {})
        recipe = TrainingOptions.of(settings=settings, seed=self._recipe.seed, runner="local")
        auto = make_algorithm("auto", recipe.settings)
        if data.train.entities:
            task = auto.task(data.train, data.clean, recipe.seed, default_device(), announce=False)
            if (minutes := round((auto.expected_seconds(task) or 0) / 60)) >= 2:
                report({"minutes": minutes})
            data = data if auto.uses_dev else replace(data, clean=None)
        return train_on(data, recipe, folder, observer=_Progress(report), extra=extra)

    def score(self, run: Path, test: Corpus, report: Report) -> float:
        """A finished tagger's F1."""
        return score(test, Tagger.load(run / MODEL).entities(test.sentences))["strict"]["f1"]

    def _corpus(self, types: Types) -> Corpus:
        if list(self._corrected[0].items()) != list(types.items()):
            self._corrected = types, self._terms.corrected_corpus(types)
        return self._corrected[1]

    def voters(self, lessons: Lessons, runner: Runner) -> Voters:
        """The steps of `Auto.train`. The untuned voters are kept while their labels and their network stay the same."""
        corpus, numbers = self._corpus(lessons.types), np.array(sorted(lessons.clean), dtype=np.int64)
        clean = Corpus.of((self._terms.excerpts.record(it, lessons.clean[it]) for it in numbers), complete=True)
        weak = corpus if lessons.seen is None else Sample(corpus, lessons.seen).corpus
        if not (weak.entities or clean.entities):
            raise WeaktagError("Your answers leave no labelled entity to learn from. Mark some in a sentence.")
        text, tuning = (weak, clean if clean.entities else None) if weak.entities else (clean, None)
        task = self._auto.task(text, tuning, self._recipe.seed, default_device(), announce=False)
        identity = text.digest, task.architecture
        if self._trained is None or self._trained[0] != identity:
            self._trained = identity, self._auto.train_voters(replace(task, dev=None), runner)
        voters, use = replace(self._trained[1], runner=runner), self._auto.use_of(tuning)
        return voters if use == "none" else voters.tuned_on(clean, use, places=numbers if text is corpus else None)


class _Progress(Observer):
    """Reports a job as one share that only grows.

    Nobody knows how many batches of fits will follow, so each takes a part of what is left, and the final one most.
    """

    def __init__(self, report: Report) -> None:
        self._report = report
        self._shares: dict[str, float] = {}
        self._start = self._end = self._reached = 0.0

    def planned(self, fits: Sequence[Fit], missing_keys: Collection[str]) -> None:
        self._shares = dict.fromkeys(missing_keys, 0.0)
        part = 0.8 if any(fit.role == "final" for fit in fits) else 0.4
        self._start, self._end = self._reached, self._reached + part * (1 - self._reached)
        self._report({})

    def event(self, fit: Fit, event: Event) -> None:
        if isinstance(event, Progress) and event.activity == "features":
            self._reach("features", self._start + (self._end - self._start) * 0.7 * event.done / max(event.total, 1))
        elif isinstance(event, Progress) and event.activity == "training":
            self._advance(fit, event.done / max(event.total, 1))

    def finished(self, fit: Fit, result: FitResult, reused: bool) -> None:
        self._advance(fit, 1.0)

    def _advance(self, fit: Fit, share: float) -> None:
        if fit.key in self._shares:
            self._start = self._start if any(self._shares.values()) else self._reached
            self._shares[fit.key] = share
            done = sum(self._shares.values()) / len(self._shares)
            self._reach("training", self._start + (self._end - self._start) * done)

    def _reach(self, activity: str, share: float) -> None:
        self._reached = max(self._reached, share)
        self._report({"activity": activity, "share": self._reached})
