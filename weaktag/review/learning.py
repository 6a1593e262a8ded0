"""All of a review's training. A round is `auto` without its student, and Finish is `train` with the same settings."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from weaktag.algorithms.auto import Auto
from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.checks import collapse_warnings
from weaktag.algorithms.voters import DevUse, Voters, usual_use
from weaktag.commands.train import train_on
from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import Spans
from weaktag.datasets.words import Splitter
from weaktag.errors import WeaktagError
from weaktag.evaluation.audit import advise
from weaktag.evaluation.excerpts import Excerpts
from weaktag.evaluation.votes import Suspect, Votes, choose_sentences, missed_entities, pre_annotations, suspect_labels
from weaktag.models.architecture import BILSTM
from weaktag.models.features import Sample
from weaktag.models.hardware import default_device
from weaktag.models.tagger import Tagger
from weaktag.models.training.fit import Event, Fit, FitResult, Progress
from weaktag.options import TrainingOptions
from weaktag.platform.run_folder import Run
from weaktag.platform.runners import Observer, StoreRunner, open_runner
from weaktag.platform.store import Store
from weaktag.review.questions import Lessons, Model, Report
from weaktag.review.text import ReviewText, Types
from weaktag.sources.preparation import Data

_QUEUED_SENTENCES = 60
_WORTH_ASKING = 0.5
"""A new term's least support. It is below an audit's, because here a wrong proposal costs one key."""


class Learner:
    """Making one checks the settings and finds the encoder. `tag` may be called from another thread."""

    def __init__(self, text: ReviewText, recipe: TrainingOptions, splitter: Splitter) -> None:
        auto = make_algorithm("auto", recipe.settings)
        assert isinstance(auto, Auto)
        if (auto.encoder or "").lower() == BILSTM:
            raise WeaktagError("A review retrains on a frozen transformer, so --encoder cannot be bilstm.")
        self._text, self._recipe, self._splitter = text, recipe, splitter
        # Capturing a CUDA graph fails if `tag` uses the GPU meanwhile, so rounds do without unless asked.
        self._auto = replace(auto, cuda_graphs=auto.cuda_graphs and "cuda_graphs" in recipe.settings)
        self._task = auto.task(text.whole, None, recipe.seed, default_device(), announce=False)
        """As for Finish, the whole text decides the encoder and the precision."""
        self._first: Voters | None = None
        self._relabelled: tuple[list[tuple[str, str]], Corpus, Voters] | None = None
        self.tagger: Tagger | None = None
        """The latest round's."""

    def learn(self, lessons: Lessons, report: Report) -> Model:
        """Train a round, and choose the next questions from a fresh draw of the text."""
        text, store, numbers = self._text, Store(), np.array(sorted(lessons.clean), dtype=np.int64)
        clean = Corpus.of((text.record(number, lessons.clean[number]) for number in numbers), complete=True)
        with open_runner("local", store, observer=_Progress(report)) as runner:
            corpus, voters = self._weak_voters(lessons.types, runner)
            if (use := self._dev_use(clean)) != "none":
                voters = voters.tuned_on(clean, use, places=numbers)
            tagger = voters.tagger(store.weights, self._splitter)
        tagger.tag("Ready.")  # Loads the encoder now: in another thread, that could draw on a fit's random numbers.
        pool = Sample(corpus, text.pool(corpus.entities, len(lessons.types) + len(numbers)))
        feed = tagger.networks[0].feed(corpus.sentences, cache=True)
        votes = voters.votes([network.predict(feed, pool.sentences) for network in tagger.networks], pool)
        suspects = suspect_labels(votes)
        barred = np.flatnonzero(np.isin(pool.sentences, list(lessons.barred))).tolist()
        chosen = choose_sentences(votes, _QUEUED_SENTENCES, clean.sentences if len(clean) else None, barred=barred)
        self.tagger = tagger
        return Model(
            predicted=text.in_scoring_sentences(pool.in_whole(votes.predicted)),
            guesses=Spans(pool.in_whole(pre_annotations(votes, [suspect.span for suspect in suspects]))),
            labels=corpus.entities,
            sentences=pool.sentences[chosen].tolist(),
            terms=self._terms(votes, suspects),
            coverage=voters.coverage,
            warnings=[*self._task.notices, *collapse_warnings(votes.corpus, votes.predicted, votes.corpus.sentences)],
        )

    def tag(self, text: str) -> Record:
        """With the latest round's tagger."""
        assert self.tagger is not None
        [record] = self.tagger.tag_records([self._splitter.segment(text)])
        return record

    def finishing_recipe(self, data: Data) -> TrainingOptions:
        """The user's recipe, with the use of the clean sentences that a round makes."""
        settings = {**self._recipe.settings, "dev_use": self._dev_use(data.clean)}
        return TrainingOptions.of(settings=settings, seed=self._recipe.seed, runner="local")

    def finish(self, data: Data, folder: Path, extra: Mapping[str, Any], report: Report) -> Run:
        """Train the run `folder` on `data`, whose dev set is only scored. `extra` goes into its `result.json`."""
        recipe = self.finishing_recipe(data)
        auto = make_algorithm("auto", recipe.settings)
        task = auto.task(data.train, data.clean, recipe.seed, self._task.device, announce=False)
        if (minutes := round((auto.expected_seconds(task) or 0) / 60)) >= 2:
            report({"minutes": minutes})
        data = data if auto.uses_dev else replace(data, clean=None)
        return train_on(data, recipe, folder, observer=_Progress(report), extra=extra)

    def _dev_use(self, clean: Corpus | None) -> DevUse:
        """The user's `dev_use` counts only once there are enough clean sentences."""
        use = usual_use(clean)
        return use if use == "none" else self._auto.dev_use or use

    def _weak_voters(self, types: Types, runner: StoreRunner) -> tuple[Corpus, Voters]:
        """The labels after the answers about terms, and voters that have learnt them.

        The voters are trained once, on the labels as given, and each change of those takes a few further steps.
        Only if the answers add or remove a whole type do they start again, since their heads no longer fit.
        """
        if self._relabelled is None or self._relabelled[0] != list(types.items()):
            given, corpus = self._text.corpus, self._text.occurrences.corrected_corpus(types)
            if not corpus.entities:
                raise WeaktagError("Your answers about terms leave no labelled entity to learn from. Change one.")
            start = given if given.types == corpus.types else corpus
            if self._first is None or self._first.task.architecture.types != corpus.types:
                network = replace(self._task.architecture, types=corpus.types)
                self._first = self._auto.train_voters(replace(self._task, corpus=start, architecture=network), runner)
            voters = replace(self._first, runner=runner)
            voters = self._auto.relabel_voters(voters, corpus) if corpus is not given else voters
            self._relabelled = list(types.items()), corpus, voters
        return self._relabelled[1], replace(self._relabelled[2], runner=runner)

    def _terms(self, votes: Votes, suspects: Sequence[Suspect]) -> list[tuple[str, str]]:
        """By the number of labels that an answer is expected to change. A term that occurs once is not worth it."""
        excerpts, case = Excerpts(votes.corpus), self._text.occurrences.case
        found = [*missed_entities(votes), *(suspect.suggestion for suspect in suspects if suspect.suggestion)]
        advice = advise(votes, excerpts, None, case, found, trusted=True, least_support=_WORTH_ASKING)
        changes = [(term.matches * (1 - term.support), term) for term in advice.harmful]
        changes += [(term.matches * term.support, term) for term in advice.new]
        return [(term.term, term.type) for _, term in sorted(changes, key=lambda it: -it[0]) if term.matches > 1]


class _Progress(Observer):
    """Reports what the fits are doing, and the share of it that is done."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._shares: dict[str, float] = {}

    def planned(self, fits: Sequence[Fit], missing_keys: Collection[str]) -> None:
        self._shares = dict.fromkeys(missing_keys, 0.0)
        self._report({})

    def event(self, fit: Fit, event: Event) -> None:
        if isinstance(event, Progress) and event.activity == "features":
            self._report({"activity": "features", "share": event.done / max(event.total, 1)})
        elif isinstance(event, Progress) and event.activity == "training":
            self._advance(fit, event.done / max(event.total, 1))

    def finished(self, fit: Fit, result: FitResult, reused: bool) -> None:
        self._advance(fit, 1.0)

    def _advance(self, fit: Fit, share: float) -> None:
        if fit.key in self._shares:
            self._shares[fit.key] = share
            self._report({"activity": fit.role, "share": sum(self._shares.values()) / len(self._shares)})
