"""The run folder.

model/                  the tagger, which needs nothing else
result.json             settings, versions, data digests, scores and times
report.html             the scores, mistakes and plots, to read
completed.jsonl         the training text with the entities that the algorithm recovered, if it does that
training-text.parquet   the training text without labels, for `export` to distil on
training-labels.json    the terms, the labelled strings and the clean sentences, for `compare`
"""

import json
import logging
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from weaktag.datasets.corpus import Corpus, Record, attach
from weaktag.datasets.files import write_records
from weaktag.errors import WeaktagError
from weaktag.evaluation.provenance import training_labels
from weaktag.migrations import RUN, TRAINING_LABELS
from weaktag.models.loading import TextTagger, is_export, load_tagger
from weaktag.outputs import digest_of_path, replaced

if TYPE_CHECKING:
    from weaktag.platform.attempts import Attempt

log = logging.getLogger(__name__)

MODEL, RESULT, REPORT, COMPLETED = "model", "result.json", "report.html", "completed.jsonl"
TEXT, LABELS = "training-text.parquet", "training-labels.json"
FILES = (MODEL, RESULT, REPORT, COMPLETED, TEXT, LABELS)
BEST = "best"
"""The run inside a sweep's folder."""
ONNX = "onnx"
"""The tagger inside an export's folder."""
TAGGER_FOLDER = "artifacts/tagger"
"""The tagger inside an MLflow model."""
_MOST_WORDS_KEPT = 1_000_000


@dataclass(frozen=True)
class Run:
    folder: Path
    result: dict[str, Any]
    """The content of `result.json`."""

    def _repr_html_(self) -> str:
        from weaktag.evaluation.reports import run_html

        return run_html(self.folder, self.result)


def publish(folder: Path, attempt: "Attempt", result: Mapping[str, Any], keep_other_model: bool = False) -> Run:
    """Write a run. An older one in the same place stays until the new one is whole.

    With `keep_other_model`, a tagger that is there and differs from the new one stays under another name.
    """
    text = result_text(RUN.stamp(result))
    with replaced(folder, own=FILES) as staged:
        attempt.tagger.save(staged / MODEL)
        if keep_other_model and digest_of_path(folder / MODEL) != digest_of_path(staged / MODEL):
            kept = shutil.copytree(folder / MODEL, staged / f"model-{digest_of_path(folder / MODEL)[:8]}")
            log.warning("The tagger that was in %s is not this one, so it is kept there as %s.", folder, kept.name)
        if (completed := attempt.outcome.completed) is not None:
            write_records(attach(attempt.data.train.records(), completed), staged / COMPLETED)
        write_records(_text_of(attempt.data.unlabelled or attempt.task.corpus), staged / TEXT)
        labels = TRAINING_LABELS.stamp(training_labels(attempt.data.train, attempt.clean, attempt.data.terms))
        (staged / LABELS).write_text(json.dumps(labels, ensure_ascii=False), encoding="utf-8")
        (staged / REPORT).write_text(_report(attempt, result), encoding="utf-8")
        (staged / RESULT).write_text(text, encoding="utf-8")
    return Run(folder, json.loads(text))


def result_text(result: Mapping[str, Any]) -> str:
    return json.dumps(result, indent=2, ensure_ascii=False) + "\n"


def _report(attempt: "Attempt", result: Mapping[str, Any]) -> str:
    from weaktag.evaluation.reports import Tagged, opening_of, report_page  # Here, so that `tag` starts sooner.

    data = attempt.data
    found = {"test": attempt.test_entities, "dev": attempt.dev_entities}
    scored = {name: Tagged(data.corpora[name], it, data.alone[name]) for name, it in found.items() if it is not None}
    sample = None
    if not scored:
        text = opening_of(data.unlabelled or data.train)
        sample = Tagged(text, attempt.entities(text.sentences), text.entities)
    return report_page(data.options.name, result, attempt.trained_on, scored, sample)


def _text_of(corpus: Corpus) -> Iterator[Record]:
    """Its words and sentences as they were trained on. Of a large corpus, records spread evenly through it."""
    every = max(1, -(-corpus.sentences.word_count // _MOST_WORDS_KEPT))
    for record in Corpus(corpus.table.take(np.arange(0, len(corpus), every)), complete=False).records():
        yield Record(record.text, record.words, record.sentence_ends)


def read_run(folder: Path) -> Run | None:
    """The run in a folder, or None if it holds something else."""
    result = RUN.read(folder / RESULT)
    return None if result is None else Run(folder, result)


def model_folder(path: str | Path) -> Path:
    """The saved tagger that a path means: a run, a sweep's folder, an export, or the tagger's own folder."""
    if not isinstance(path, str | PathLike):
        raise WeaktagError(f"The run's path is {path!r:.60}. Give the folder that `weaktag train -o` wrote.")
    folder = Path(path).expanduser()
    if not folder.is_dir():
        cause = "is a file" if folder.exists() else "does not exist"
        raise WeaktagError(f"{path} {cause}. Give the folder of a run, as written by `weaktag train ... -o RUN`.")
    for run in (folder, folder / BEST):
        if (run / MODEL).is_dir():
            return run / MODEL
    if is_export(folder / ONNX):
        return folder / ONNX
    return next((it / TAGGER_FOLDER for it in (folder, folder / "mlflow") if (it / TAGGER_FOLDER).is_dir()), folder)


def load(path: str | Path) -> TextTagger:
    return load_tagger(model_folder(path))
