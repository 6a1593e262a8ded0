"""Which tagger a folder holds: a run's, or an ONNX export. Only loading the first imports torch."""

from pathlib import Path

from weaktag.datasets.words import Splitter
from weaktag.models.exports.exported import ExportedTagger
from weaktag.models.exports.settings import Settings, is_export
from weaktag.models.saved import Description
from weaktag.models.text_tagger import TextTagger


def load_tagger(folder: Path) -> TextTagger:
    if is_export(folder):
        return ExportedTagger(folder)
    from weaktag.models.tagger import Tagger

    return Tagger.load(folder)


def splitter_of(folder: Path) -> Splitter:
    """The rules by which text is to be split for the tagger in `folder`."""
    return (Settings if is_export(folder) else Description).read(folder).splitter


def types_of(folder: Path) -> tuple[str, ...]:
    return Settings.read(folder).types if is_export(folder) else Description.read(folder).architecture.types
