"""An ONNX export as a tagger, without torch. It runs weaktag's own `tag.py`, never the folder's copy."""

import shutil
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import chain, pairwise, repeat
from pathlib import Path

from weaktag.datasets.corpus import Sentences, Span
from weaktag.errors import WeaktagError
from weaktag.models.exports.settings import FILES, Settings
from weaktag.models.saved import damaged
from weaktag.models.text_tagger import TextTagger


class ExportedTagger(TextTagger):
    def __init__(self, folder: Path) -> None:
        self._folder, self._settings = folder.resolve(), Settings.read(folder)
        self.splitter = self._settings.splitter
        if find_spec("onnxruntime") is None:
            raise WeaktagError(f"{folder} is an ONNX export, which needs ONNX Runtime: pip install onnxruntime.")
        from weaktag.models.exports.tag import Model

        try:
            self._model = Model(folder)
        except Exception as error:  # onnxruntime's errors share no other class, and tokenizers raises this one.
            raise damaged(folder, error) from error

    @property
    def types(self) -> tuple[str, ...]:
        return self._settings.types

    def block_sizes(self) -> Iterator[int]:
        """The first are small, so that the first records come at once."""
        return chain([1, 256, 2048], repeat(16_384))

    def entities(self, sentences: Sentences) -> list[Span]:
        words = sentences.words.to_pylist()
        found = self._model.entities([words[start:end] for start, end in pairwise(sentences.bounds.tolist())])
        return [Span(start, end, label, score=score) for start, end, label, score in found]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name in FILES:
            if (self._folder / name).exists():
                shutil.copyfile(self._folder / name, folder / name)
