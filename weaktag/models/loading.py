"""What `weaktag.load` returns: a run's tagger or an ONNX export. Only the first imports torch."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from itertools import chain, pairwise, repeat
from numbers import Real
from pathlib import Path
from typing import Any

from weaktag.datasets.corpus import Record, Sentences, attach
from weaktag.datasets.files import ReadOptions, read_records, record_json
from weaktag.datasets.formats.output import Records
from weaktag.datasets.in_memory import is_table, texts_input
from weaktag.datasets.spans import Span
from weaktag.datasets.words import Splitter
from weaktag.errors import WeaktagError
from weaktag.models.saved import EXPORT_FILES, Description, Settings, damaged, is_export


class TextTagger:
    """What `weaktag.load` returns."""

    splitter: Splitter

    @property
    def types(self) -> tuple[str, ...]:
        raise NotImplementedError

    def entities(self, sentences: Sentences) -> list[Span]:
        """Spans counted in words."""
        raise NotImplementedError

    def block_sizes(self) -> Iterator[int]:
        """How many words to tag at a time, without end: enough to fill batches of like lengths, in bounded memory."""
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        """Write a folder that `weaktag.load` reads."""
        raise NotImplementedError

    def tag(self, texts: str | Iterable[Any], threshold: float = 0.0) -> Records:
        """Find the entities in raw text.

        Args:
            texts: A string, a list of strings or of records, or a table with a column named `text`.
            threshold: Spans with a lower score are left out.

        Returns:
            A list with a record for each text, as `weaktag tag` writes them. A given record keeps its other fields.

        Raises:
            WeaktagError: A value is not text, or the threshold is outside 0 to 1.
        """
        if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
            raise WeaktagError(f"The threshold is {threshold!r}, but scores lie between 0 and 1. Try threshold=0.9.")
        if isinstance(texts, Sequence) and texts and isinstance(texts[0], Mapping):
            records = read_records(texts_input("texts", texts), ReadOptions(splitter=self.splitter), labels=False)
        else:
            records = map(self.splitter.segment, _texts(texts))
        return Records(map(record_json, self.tag_records(records, float(threshold))))

    def tag_records(self, records: Iterable[Record], threshold: float = 0.0) -> Iterator[Record]:
        for block in _blocks(records, self.block_sizes()):
            found = self.entities(Sentences.of_records(block))
            yield from attach(block, (span for span in found if (span.score or 0.0) >= threshold))


def _texts(given: Any) -> Iterator[str]:
    """The strings in `tag`'s argument. Iterating over a table or a mapping would give its column names or keys."""
    kind = type(given)
    if is_table(given):
        names = list(given.column_names if hasattr(kind, "column_names") else given.columns)
        found = [name for name in names if str(name).strip().lower() == "text"]
        if len(found) != 1:
            raise WeaktagError(
                f"tag() needs one column named 'text', and the table has {', '.join(map(repr, names[:12])) or 'none'}. "
                "Give the column itself, as in tag(table['abstract'])."
            )
        given = given[found[0]]
    elif isinstance(given, Mapping | bytes | bytearray) or not isinstance(given, Iterable):
        raise WeaktagError(f"tag() got a value of type {kind.__name__}. Give it a string or a list of strings.")
    if hasattr(given, "to_pylist"):
        given = given.to_pylist()
    for number, text in enumerate([given] if isinstance(given, str) else given, 1):
        if not isinstance(text, str):
            raise WeaktagError(f"Text {number} is {text!r:.60}, not a string. Give tag() only strings.")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise WeaktagError(f"Text {number} holds {text[error.start]!a}, half of a character. Remove it.") from None
        yield text


def _blocks(records: Iterable[Record], sizes: Iterator[int]) -> Iterator[list[Record]]:
    block: list[Record] = []
    words, size = 0, next(sizes)
    for record in records:
        block.append(record)
        words += len(record.words) + 1
        if words >= size:
            yield block
            block, words, size = [], 0, next(sizes)
    if block:
        yield block


class ExportedTagger(TextTagger):
    def __init__(self, folder: Path) -> None:
        self._folder, self._settings = folder.resolve(), Settings.read(folder)
        self.splitter = self._settings.splitter
        if find_spec("onnxruntime") is None:
            raise WeaktagError(f"{folder} is an ONNX export, which needs ONNX Runtime: pip install onnxruntime.")
        from weaktag.models.exports.tag import Model

        try:
            self._model = Model(folder, self._settings.content)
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
        for name in EXPORT_FILES:
            if (self._folder / name).exists():
                shutil.copyfile(self._folder / name, folder / name)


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
