"""Train a student for an export, and compare it with the run's tagger."""

import json
import logging
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from weaktag import migrations
from weaktag.datasets.corpus import Sentences
from weaktag.datasets.spans import Span, Spans
from weaktag.models.architecture import Convolutional
from weaktag.models.digests import digest_of_files
from weaktag.models.distillation import Student, TransferSet, transfer_set
from weaktag.models.loading import STUDENT_REPORT
from weaktag.models.networks.transformer import ConvolutionalNetwork
from weaktag.models.tagger import Tagger
from weaktag.platform.runners import ProgressObserver, open_runner
from weaktag.platform.store import Store

log = logging.getLogger(__name__)

POOR_AGREEMENT = 0.75
_FEWEST_ENTITIES = 30
_SEED = 0

Finder = Callable[[Sentences], Sequence[Span]]


class Distillation:
    """Of the tagger in `folder`. What it labels is cached and the student is kept in the store, so this resumes."""

    def __init__(self, folder: Path, teacher: Tagger, student: Student, texts: Sequence[Sentences]) -> None:
        self._files = [path for path in folder.rglob("*") if path.is_file()]
        self._teacher, self._student, self._texts = teacher, student, texts
        self._digest = digest_of_files(self._files)
        self._given = sum(text.word_count for text in texts)

    @cached_property
    def text(self) -> TransferSet:
        return transfer_set(self._teacher, self._digest, self._texts, self._student.varied_words(self._given), _SEED)

    def train(self, bio: bool) -> Tagger:
        """The student, on the CPU. It has learnt the teacher's bias towards O, and takes over its calibration."""
        teacher, store = self._teacher, Store()
        fit = self._student.fit(teacher, self._digest, self.text, bio, _SEED)
        with ProgressObserver() as progress, open_runner("local", store, observer=progress) as runner:
            weights = [store.weights(result.checkpoint) for result in runner.run([fit])]
        student = Tagger.of(
            fit.architecture,
            weights,
            device="cpu",
            splitter=teacher.splitter,
            calibration=teacher.description.calibration,
        )
        if isinstance(network := student.networks[0], ConvolutionalNetwork):
            network.tabulate()
        return student

    def report(self, exported: Finder, folder: Path, bio: bool = False) -> dict[str, Any]:
        """Compare the export in `folder` with the teacher on the held-out text. Say the result, and write it there."""
        held_out, architecture = self.text.held_out, self._student.architecture(self._teacher, self._digest)
        expected, teachers_speed = _timed(self._teacher.entities, held_out)
        found, speed = _timed(exported, held_out)
        if bio and self._teacher.architecture.nested:
            inner = {(*span.edges, span.label) for span in Spans(Span(*each) for each in expected).inner()}
            log.warning(
                f"A Hugging Face model gives each word one tag, so it leaves out inner entities: {len(inner):,} of "
                f"the {len(expected):,} in the held-out text. The ONNX export keeps them."
            )
            expected -= inner
        report = {
            "network": "convolutions" if isinstance(architecture, Convolutional) else "transformer",
            "layers": architecture.depth,
            "words": {"given": self._given, "trained_on": self.text.sentences.word_count},
            "held_out": {"words": held_out.word_count, "entities": len(expected)},
            "agreement": 2 * len(expected & found) / (len(expected) + len(found)) if expected else None,
            "bytes": {"student": _size(list(folder.iterdir())), "teacher": _size(self._files)},
            "words_per_second": {"student": speed, "teacher": teachers_speed},
        }
        (folder / STUDENT_REPORT).write_text(
            json.dumps(migrations.STUDENT_REPORT.stamp(report), indent=2) + "\n", encoding="utf-8"
        )
        _say(report)
        return report


def _timed(find: Finder, text: Sentences) -> tuple[set[tuple[int, int, str]], int]:
    began = time.perf_counter()
    spans = find(text)
    speed = text.word_count / (time.perf_counter() - began)
    return {(span.start, span.end, span.label) for span in spans}, round(speed)


def _size(files: Sequence[Path]) -> int:
    return sum(path.stat().st_size for path in files)


def _say(report: dict[str, Any]) -> None:
    size, speed, held_out = report["bytes"], report["words_per_second"], report["held_out"]
    log.info(f"Size: {size['student'] / 1e6:,.0f} MB, against {size['teacher'] / 1e6:,.0f} MB for the run's tagger.")
    log.info(f"Speed here: {speed['student']:,} words a second, against {speed['teacher']:,}.")
    if (agreement := report["agreement"]) is not None:
        log.info(
            f"Agreement: F1 {100 * agreement:.1f} against the {held_out['entities']:,} entities that the run's tagger "
            f"finds in {held_out['words']:,} held-out words."
        )
    more = "Give more text of the same kind with --text, which needs no labels"
    if held_out["entities"] < _FEWEST_ENTITIES:
        log.warning(f"The held-out text has too few entities to tell how well the student agrees. {more}.")
    elif agreement < POOR_AGREEMENT:
        larger = ", or use --small" if report["network"] == "convolutions" else ""
        log.warning(f"The student agrees poorly with the run's tagger. {more}{larger}.")
