"""All of a review's training. A round is `auto` without its student, and Finish is `train` with the same settings."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from weaktag.algorithms.auto import Auto
from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.voters import DevUse, Voters, usual_use
from weaktag.commands.train import train_on
from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.words import Splitter
from weaktag.errors import WeaktagError
from weaktag.evaluation.audit import advise
from weaktag.evaluation.excerpts import Excerpts
from weaktag.evaluation.scores import score
from weaktag.evaluation.votes import Votes, choose_sentences, missed_entities, pre_annotations, suspect_labels
from weaktag.models.architecture import BILSTM
from weaktag.models.features import Sample, examples_of_each_type
from weaktag.models.hardware import default_device
from weaktag.models.tagger import Tagger
from weaktag.models.training.fit import Event, Fit, FitResult, Progress
from weaktag.options import TrainingOptions
from weaktag.platform.run_folder import MODEL, Run
from weaktag.platform.runners import Observer, StoreRunner, open_runner
from weaktag.platform.store import Store
from weaktag.review.questions import DoubtfulTerm, Lessons, Model, Report
from weaktag.review.terms import Terms
from weaktag.sources.preparation import Data

_QUEUED_SENTENCES = 30
_WORTH_ASKING = 0.5
"""A new term's least support. It is below an audit's, because here a wrong proposal costs one key."""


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
        self._weak: tuple[object, Voters] | None = None
        self.tagger: Tagger | None = None
        """The latest round's."""

    def learn(self, lessons: Lessons, report: Report) -> Model:
        """Train a round, and choose the next questions from the pool."""
        store, numbers = Store(), np.array(sorted(lessons.clean), dtype=np.int64)
        clean = Corpus.of((self._terms.excerpts.record(it, lessons.clean[it]) for it in numbers), complete=True)
        corpus = self._terms.corrected_corpus(lessons.types)
        weak = corpus if lessons.seen is None else Sample(corpus, lessons.seen).corpus
        if not (weak.entities or clean.entities):
            raise WeaktagError("Your answers leave no labelled entity to learn from. Mark some in a sentence.")
        with open_runner("local", store, observer=_Progress(report)) as runner:
            voters = self._voters(weak if weak.entities else clean, runner)
            if weak.entities and (use := self._dev_use(clean)) != "none":
                voters = voters.tuned_on(clean, use, places=numbers if weak is corpus else None)
            tagger = voters.tagger(store.weights, self._splitter)
        tagger.tag("Ready.")  # Loads the encoder now: in another thread, that could draw on a fit's random numbers.
        pool = Sample(corpus, np.union1d(lessons.pool, examples_of_each_type(corpus)).astype(np.int64))
        feed = tagger.networks[0].feed(corpus.sentences, cache=True)
        predictions = [network.predict(feed, pool.sentences) for network in tagger.networks]
        if learnt_pool := bool(weak is corpus and corpus.entities):
            votes = voters.votes(predictions, pool)
        else:
            rows = tagger.head.type_probabilities(predictions, pool.corpus.sentences)
            found = tagger.head.decode(predictions, pool.corpus.sentences, voters.bias)
            votes = Votes(pool.corpus, tagger.architecture.types, rows, rows, found, tuned=True)
        suspects = suspect_labels(votes) if learnt_pool else []
        barred = np.flatnonzero(np.isin(pool.sentences, list(lessons.barred))).tolist()
        chosen = choose_sentences(votes, _QUEUED_SENTENCES, clean.sentences if len(clean) else None, barred=barred)
        self.tagger = tagger
        return Model(
            predicted=pool.in_whole(votes.predicted),
            guesses=pool.in_whole(pre_annotations(votes, [suspect.span for suspect in suspects])),
            tuned=voters.use != "none" or not weak.entities,
            sentences=pool.sentences[chosen].tolist(),
            terms=self._doubtful_terms(votes, suspects) if learnt_pool else [],
        )

    def tag(self, text: str) -> Record:
        """With the latest round's tagger."""
        assert self.tagger is not None
        [record] = self.tagger.tag_records([self._splitter.segment(text)])
        return record

    def finish(self, data: Data, folder: Path, extra: Mapping[str, Any], report: Report) -> Run:
        """Train the run `folder` on `data`, whose dev set is only scored. `extra` goes into its `result.json`."""
        settings = {**self._recipe.settings, "dev_use": self._dev_use(data.clean)}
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

    def _dev_use(self, clean: Corpus | None) -> DevUse:
        """The user's `dev_use` counts only once there are enough clean sentences."""
        use = usual_use(clean)
        return use if use == "none" else self._auto.dev_use or use

    def _voters(self, corpus: Corpus, runner: StoreRunner) -> Voters:
        """They are kept while the labels stay the same."""
        if self._weak is None or self._weak[0] != corpus.digest:
            task = self._auto.task(corpus, None, self._recipe.seed, runner.device, announce=False)
            self._weak = corpus.digest, self._auto.train_voters(task, runner)
        return replace(self._weak[1], runner=runner)

    def _doubtful_terms(self, votes: Votes, suspects: Any) -> list[DoubtfulTerm]:
        """By the number of labels that an answer is expected to change."""
        found = [*missed_entities(votes), *(suspect.suggestion for suspect in suspects if suspect.suggestion)]
        excerpts, case = Excerpts(votes.corpus), self._terms.case
        advice = advise(votes, excerpts, None, case, found, trusted=True, least_support=_WORTH_ASKING)
        scale = self._terms.corpus.sentences.word_count / votes.corpus.sentences.word_count
        terms = [DoubtfulTerm(it.term, it.type, scale * it.matches * (1 - it.support)) for it in advice.harmful]
        terms += [DoubtfulTerm(it.term, it.type, scale * it.matches * it.support) for it in advice.new]
        return sorted(terms, key=lambda term: -term.changes)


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
