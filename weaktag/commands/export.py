"""`weaktag.export`: a run's tagger, or a student of it, for programs that have no weaktag."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weaktag.commands.options import ExportOptions
from weaktag.datasets.corpus import Sentences
from weaktag.datasets.files import ReadOptions, read_corpus
from weaktag.datasets.in_memory import Input
from weaktag.datasets.overwriting import check_apart
from weaktag.errors import WeaktagError
from weaktag.models.loading import (
    EXPORT_FILES,
    PACKED_FILES,
    STUDENT_REPORT,
    Description,
    ExportedTagger,
    description_of,
    is_export,
    pack,
    packed_in,
)
from weaktag.outputs import lasting, replaced, reserved
from weaktag.platform.run_folder import MODEL, TAGGER_FOLDER, TEXT, model_folder, read_run
from weaktag.platform.tracking import saved_model
from weaktag.sources.catalogue import SourceSet
from weaktag.sources.overrides import Overrides

if TYPE_CHECKING:
    from weaktag.commands.distillation import Distillation
    from weaktag.models.distillation import Student
    from weaktag.models.tagger import Tagger

log = logging.getLogger(__name__)

FORMATS = ("onnx", "huggingface")
_ONNX_FILES = (*EXPORT_FILES, *PACKED_FILES, STUDENT_REPORT, "__pycache__")


def export(run: str | Path, output: str | Path, **options: Any) -> dict[str, Path]:
    """Write `output/onnx` and `output/huggingface`, or only the one that `format` names, which may be `mlflow` too.

    Args:
        run: The folder of a run or of a sweep, or an ONNX export that is to take dictionaries.
        output: The folder to write in.
        options: Those of `weaktag export`. Without `format`, one that cannot express the model is left out with a
            warning. With `format="huggingface"`, such a model is distilled into the `small` student.
            Each `dictionary` is packed with the model, which a Hugging Face folder cannot do.

    Returns:
        The folder of each format that was written. A student's has `student.json`, with its agreement, size and speed.

    Raises:
        WeaktagError: `run` holds no tagger, the export exists, no format can express the model, or a student has no
            text.
    """
    given = ExportOptions.of(run, output=output, **options)
    source, parent = model_folder(given.run), lasting(given.output, "export").resolve()
    student, repacks = given.small or given.tiny, given.given or given.format == "mlflow"
    if is_export(source) and (student or given.text or given.format == "huggingface" or not repacks):
        raise WeaktagError(
            f"{run} is an export already, which can only take dictionaries or become an MLflow model. Give the folder "
            "that `weaktag train -o` wrote."
        )
    description_of(source)  # It refuses a folder that holds no tagger.
    overrides = SourceSet(given).overrides(given.id_threshold).over(packed_in(source))
    if overrides.sources and given.format == "huggingface":
        raise WeaktagError("A Hugging Face pipeline cannot apply dictionaries. Use --format onnx or --format mlflow.")
    names = (given.format,) if given.format else ("onnx",) if student or overrides.sources else FORMATS
    more = [] if given.text is None else [given.text]
    folders = {name: parent / name for name in names}
    check_apart([source, *more, *given.files], *folders.values())
    with ExitStack() as stack:
        for folder in folders.values():
            if folder.is_file() or parent.is_file():
                raise WeaktagError(f"A file is in the way of the folder {folder}. Choose another place with -o.")
            stack.enter_context(reserved(folder))
            if folder.exists() and not given.overwrite:
                raise WeaktagError(f"{folder} exists. Replace it with --overwrite, or choose another place with -o.")
        if is_export(source):
            return {name: _repack(source, name, folder, overrides) for name, folder in folders.items()}
        return _write(source, folders, more, overrides, given)


def _repack(source: Path, name: str, folder: Path, overrides: Overrides) -> Path:
    """A copy of an ONNX export with these dictionaries. It needs no torch."""
    tagger = ExportedTagger(source)
    tagger.overrides = overrides
    with _mlflow_model(folder, onnx=True) if name == "mlflow" else replaced(folder, own=_ONNX_FILES) as staged:
        tagger.save(staged)
    return folder


@contextmanager
def _mlflow_model(folder: Path, onnx: bool) -> Iterator[Path]:
    """The place for the tagger in a model that replaces `folder` once the block has filled it."""
    with replaced(folder, own=saved_model.FILES) as staged:
        saved_model.save_model(staged, {}, onnx)
        yield staged / TAGGER_FOLDER


def _write(
    source: Path, folders: Mapping[str, Path], more: Sequence[Input], overrides: Overrides, given: ExportOptions
) -> dict[str, Path]:
    reading = ReadOptions(splitter=Description.read(source).splitter)
    texts = [read_corpus(text, reading, complete=False, labels=False).sentences for text in more]

    from weaktag.models.distillation import SMALL, TINY
    from weaktag.models.exports import huggingface
    from weaktag.models.tagger import Tagger

    tagger = Tagger.load(source, "cpu")
    needs_student = given.format == "huggingface" and huggingface.obstacles(tagger)
    student = TINY if given.tiny else SMALL if given.small or needs_student else None
    if texts and student is None:
        raise WeaktagError("--text is for a student, and this export trains none. Add --small, or leave out --text.")
    exporter, written, refusals = _Exporter(source, tagger, student, texts, overrides), {}, []
    for name, folder in folders.items():
        try:
            getattr(exporter, name)(folder)
            written[name] = folder
        except WeaktagError as error:
            refusals.append(str(error) + (f" {folder} is still the earlier export." if folder.exists() else ""))
    if not written:
        raise WeaktagError("\n".join(refusals))
    for refusal in refusals:
        log.warning(refusal)
    return written


@dataclass(frozen=True)
class _Exporter:
    """Each format is checked before a student is trained for it, and replaces its folder only once it is whole."""

    source: Path
    tagger: "Tagger"
    student: "Student | None"
    more_text: Sequence[Sentences]
    overrides: Overrides

    def onnx(self, folder: Path, shown: Path | None = None) -> None:
        from weaktag.models.exports import onnx

        onnx.check(self.tagger)
        distillation = self._distillation()
        tagger = distillation.train(bio=False) if distillation else self.tagger
        log.info(f"Writing {shown or folder}.")
        with replaced(folder, own=_ONNX_FILES) as staged:
            onnx.write(tagger, staged, int8_on=distillation.text.sentences if distillation else None)
            if distillation:
                distillation.report(ExportedTagger(staged).entities, staged)
            pack(staged, self.overrides)

    def mlflow(self, folder: Path) -> None:
        """The run's own tagger, or a student as ONNX."""
        with _mlflow_model(folder, onnx=self.student is not None) as place:
            if self.student:
                self.onnx(place, shown=folder)
            else:
                log.info(f"Writing {folder}.")
                self.tagger.save(place)
                pack(place, self.overrides)

    def huggingface(self, folder: Path) -> None:
        from weaktag.models.exports import huggingface

        huggingface.check(self.tagger, as_teacher=self.student is not None)
        distillation = self._distillation()
        tagger = distillation.train(bio=True) if distillation else self.tagger
        log.info(f"Writing {folder}.")
        own = [*huggingface.FILES, STUDENT_REPORT]
        if huggingface.card_is_edited(folder):
            log.warning(f"{folder / huggingface.CARD} has been edited, so it is kept. See that it still holds.")
        else:
            own.append(huggingface.CARD)
        with replaced(folder, own) as staged:
            huggingface.write(tagger, staged, bio=distillation is not None)
            found = partial(huggingface.bio_entities, tagger)
            report = distillation.report(found, staged, bio=True) if distillation else None
            run = read_run(self.source.parent) if self.source.name == MODEL else None
            result = run.result if run else None
            huggingface.write_card(staged, self.tagger.architecture.encoder, self.tagger.types, result, report)

    def _distillation(self) -> "Distillation | None":
        from weaktag.commands.distillation import Distillation
        from weaktag.models.hardware import default_device
        from weaktag.models.tagger import Tagger

        texts = list(self.more_text)
        # A review's `model` is a link into its run.
        kept = (model.with_name(TEXT) for model in (self.source, self.source.resolve()) if model.name == MODEL)
        if self.student and (own := next(filter(Path.is_file, kept), None)):
            texts.insert(0, read_corpus(own, complete=False, labels=False).sentences)
        if self.student and not texts:
            raise WeaktagError(
                f"A student learns from text, and there is no {TEXT} beside {self.source}. Give the text that the "
                "tagger was trained on, or other text of that kind, with --text. It needs no labels."
            )
        if self.student is None:
            return None
        teacher = self.tagger if default_device() == "cpu" else Tagger.load(self.source)
        return Distillation(self.source, teacher, self.student, texts)
