"""A sweep's data, and the task that each algorithm gets from it."""

from copy import copy
from dataclasses import replace

from weaktag.algorithms.algorithm import Algorithm
from weaktag.algorithms.protocols import Task
from weaktag.datasets.corpus import Corpus
from weaktag.errors import WeaktagError
from weaktag.models.architecture import Device
from weaktag.platform.attempts import task_for
from weaktag.platform.sweeps.config.spec import Dataset, Point, Spec
from weaktag.sources.existing import find_tagger
from weaktag.sources.preparation import Data, prepare


class SweepData:
    """Reads every data set at once, so that a mistake in the last does not wait for the trials of the first."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._first = {label: self._read(dataset, spec.seeds[0]) for label, dataset in spec.datasets.items()}
        self._latest: dict[tuple[str, int], Data] = {}

    def get(self, label: str, seed: int) -> Data:
        dataset = self._spec.datasets[label]
        if seed == self._spec.seeds[0] or not (dataset.sources.keep_share or dataset.sources.dictionary_share):
            return self._first[label]
        if (label, seed) not in self._latest:  # Trials come in this order, so one is enough to keep.
            self._latest = {(label, seed): self._read(dataset, seed)}
        return self._latest[label, seed]

    def task(self, algorithm: Algorithm, point: Point, device: Device) -> Task:
        """An algorithm that trains on its dev set never gets the sentences that it is ranked on."""
        data, apart = self.get(point.data, point.seed), algorithm.uses_dev and self._spec.searching
        return task_for(algorithm, replace(data, dev=None) if apart else data, point.seed, device)

    def without_test(self) -> "SweepData":
        """For the trials of a search, which all have the first seed."""
        sweep_data = copy(self)
        sweep_data._first = {
            label: replace(data, test=None, alone={"dev": data.alone["dev"]}) for label, data in self._first.items()
        }
        return sweep_data

    @property
    def digests(self) -> dict[str, dict[str, str]]:
        return {label: data.digests for label, data in self._first.items()}

    def _read(self, dataset: Dataset, seed: int) -> Data:
        data = prepare(dataset.sources, seed, find_tagger=find_tagger)
        if self._spec.searching and data.dev is None:
            raise WeaktagError(f"A search chooses on a dev set, and {dataset.label} has none. Add `dev:` to its data.")
        if self._spec.searching and data.dev is not None and not data.dev.complete:
            raise WeaktagError(
                f"The dev set of {dataset.label} is partial, so it gives no F1 to choose by, and recall alone would "
                "favour the tagger that marks most words. Give a dev set in which every entity is labelled."
            )
        if data.dev is None and data.test is None:
            raise WeaktagError(f"{dataset.label} has nothing to score on. Add `dev:` or `test:` to its data.")
        for split in ("dev", "test"):
            if data.clean is not None and split in data.corpora and _mostly_shared(data.clean, data.corpora[split]):
                raise WeaktagError(
                    f"The clean sentences of {dataset.label} are in its {split} set too, so an algorithm would be "
                    "scored on what it was trained on. Keep them apart, as NAME:dev and NAME:holdout are."
                )
        return data


def _mostly_shared(one: Corpus, other: Corpus) -> bool:
    """Separate sets may well share a few sentences, such as datelines."""
    first, second = ({tuple(c.sentences[i]) for i in range(len(c.sentences))} for c in (one, other))
    return len(first & second) > min(len(first), len(second)) / 5
