"""What `weaktag.load` returns, a run's tagger or an ONNX export, and what their folders say about themselves.

torch and ONNX Runtime are imported only when a model that needs them is loaded.
"""

import json
import shutil
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from itertools import chain, pairwise, repeat
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from safetensors import SafetensorError, safe_open

from weaktag.datasets.corpus import Record, Sentences, attach, in_blocks
from weaktag.datasets.files import ReadOptions, read_records, record_json
from weaktag.datasets.formats.output import Records
from weaktag.datasets.in_memory import is_table, texts_input
from weaktag.datasets.spans import Span
from weaktag.datasets.word_patterns import WORD_PATTERNS
from weaktag.datasets.words import Splitter
from weaktag.errors import WeaktagError
from weaktag.garbage import collecting_garbage_seldom
from weaktag.migrations import DICTIONARIES, EXPORT, TAGGER, Format
from weaktag.models.architecture import BILSTM, Architecture, Decoder, Precision
from weaktag.models.exports.standalone import PACKAGE, script, write_package
from weaktag.models.inference import Calibration
from weaktag.outputs import replaced

if TYPE_CHECKING:
    from weaktag.sources.overrides import Overrides

DESCRIPTION = "tagger.json"
SETTINGS, STUDENT_REPORT = "tagging.json", "student.json"
EXPORT_FILES = ("model.onnx", "model.onnx.data", "tokenizer.json", SETTINGS, "tag.py")
PACKED = "dictionaries.json"
PACKED_FILES = (PACKED, PACKAGE)
_ENCODER_FILES = ("config.json", "tokenizer_config.json")


@dataclass(frozen=True, kw_only=True)
class Description:
    """The content of `tagger.json`."""

    architecture: Architecture
    members: int
    outside_bias: float
    splitter: Splitter
    precision: Precision | None
    """The user's choice. Without one, each machine tags in its usual precision."""
    calibration: Calibration | None
    trained_in: Precision | None

    @property
    def types(self) -> tuple[str, ...]:
        return self.architecture.types

    @property
    def nested(self) -> bool:
        return self.architecture.nested

    def write(self, folder: Path) -> None:
        """Write it beside the weights, with their checksums."""
        sums = {path.relative_to(folder).as_posix(): _checksum(path) for path in sorted(folder.rglob("*.safetensors"))}
        content = TAGGER.stamp({**asdict(self), "checksums": sums})
        (folder / DESCRIPTION).write_text(json.dumps(content, indent=2), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> "Description":
        if not (folder / DESCRIPTION).is_file():
            raise WeaktagError(f"{folder} holds no tagger. Give the folder that `weaktag train -o` wrote.")
        try:
            return _parsed(folder)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise damaged(folder, error) from error


def member_file(index: int | str) -> str:
    return f"member-{index}.safetensors"


def damage(folder: Path) -> str | None:
    """Which of the tagger's files is missing, cut short or altered, if any."""
    name = DESCRIPTION
    try:
        described = _parsed(folder)
        names = [member_file(index) for index in range(described.members)]
        if described.architecture.encoder != BILSTM:
            names += _encoder_files(folder / "encoder")
        for name in names:
            if name.endswith(".json"):
                json.loads((folder / name).read_bytes())
            else:
                # safetensors compares the header with the file's length.
                with safe_open(folder / name, "numpy"):
                    pass
    except (OSError, ValueError, KeyError, TypeError, SafetensorError):
        return f"{name} is {'cut short or damaged' if (folder / name).exists() else 'missing'}"
    return altered_weights(folder)


def altered_weights(folder: Path) -> str | None:
    """Which file of weights differs from what was saved, if any. Such a file would load, and tag wrongly."""
    for name, saved in _upgraded(TAGGER, folder / DESCRIPTION)["checksums"].items():
        if (folder / name).is_file() and _checksum(folder / name) != saved:
            return f"{name} has changed since it was saved"
    return None


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def damaged(folder: Path, error: Exception) -> WeaktagError:
    cause = f"{error} is missing" if isinstance(error, KeyError) else error
    return WeaktagError(f"The model in {folder} is damaged ({cause}). Copy the whole folder again.")


def _upgraded(kind: Format, path: Path) -> dict[str, Any]:
    return kind.upgrade(json.loads(path.read_text(encoding="utf-8")), path)


def _parsed(folder: Path) -> Description:
    described = _upgraded(TAGGER, folder / DESCRIPTION)
    settings, line = described["architecture"], described["calibration"]
    if not isinstance(described["members"], int) or described["members"] < 1:
        raise ValueError("it has no member")
    if described["precision"] not in (None, *get_args(Precision)):
        raise ValueError("its precision is unknown")
    architecture = Architecture(**settings | {"types": tuple(settings["types"])})
    if architecture.decoder not in get_args(Decoder):
        raise ValueError("its decoder is unknown")
    return Description(
        architecture=architecture,
        members=described["members"],
        outside_bias=float(described["outside_bias"]),
        splitter=_splitter(described),
        precision=described["precision"],
        calibration=None if line is None else Calibration(**{name: float(line[name]) for name in line}),
        trained_in=described["trained_in"],
    )


def _splitter(content: dict[str, Any]) -> Splitter:
    splitter = Splitter(**content["splitter"])
    if splitter.version not in WORD_PATTERNS or not isinstance(splitter.language, str | None):
        raise ValueError("its rules for splitting text are unknown")
    return splitter


def _encoder_files(folder: Path) -> list[str]:
    present = {path.name for path in folder.glob("[!.]*") if path.suffix in (".json", ".safetensors")}
    needed = set(_ENCODER_FILES)
    if "model.safetensors.index.json" not in present:
        needed.add("model.safetensors")
    # A tokenizer that is written in Python keeps its vocabulary in files of other kinds.
    if not any(path.suffix in (".txt", ".model", ".spm") for path in folder.glob("*")):
        needed.add("tokenizer.json")
    return [f"encoder/{name}" for name in sorted(present | needed)]


def is_export(folder: Path) -> bool:
    return (folder / SETTINGS).is_file()


@dataclass(frozen=True)
class ExportDescription:
    """The content of an export's `tagging.json`."""

    types: tuple[str, ...]
    splitter: Splitter
    content: dict[str, Any]

    @property
    def nested(self) -> bool:
        return bool(self.content.get("spans", {}).get("nested"))

    @classmethod
    def read(cls, folder: Path) -> "ExportDescription":
        try:
            saved = _upgraded(EXPORT, folder / SETTINGS)
            return cls(
                tuple(dict.fromkeys(label.partition("-")[2] for label in saved["labels"][1:])), _splitter(saved), saved
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise damaged(folder, error) from error


def description_of(folder: Path) -> Description | ExportDescription:
    """The types of the tagger or export in `folder`, and its rules for splitting text, without loading it."""
    return (ExportDescription if is_export(folder) else Description).read(folder)


class TextTagger:
    """What `weaktag.load` returns."""

    description: Description | ExportDescription
    overrides: "Overrides | None" = None
    """The dictionaries that it carries."""

    @property
    def types(self) -> tuple[str, ...]:
        return self.description.types

    @property
    def splitter(self) -> Splitter:
        return self.description.splitter

    def entities(self, sentences: Sentences) -> list[Span]:
        """The network's own spans, without the dictionaries, counted in words."""
        raise NotImplementedError

    def entities_of_words(self, sentences: Sequence[Sequence[str]]) -> list[Span]:
        return self.entities(Sentences.of(sentences))

    def block_sizes(self, streamed: bool) -> Iterator[int]:
        """How many words to tag at a time, without end: enough to fill batches of like lengths, in bounded memory."""
        raise NotImplementedError

    def add(self, overrides: "Overrides") -> None:
        """Apply these too, ahead of those that it carries."""
        self.overrides = overrides.over(self.overrides)

    def save(self, folder: str | Path) -> None:
        """Write a folder that `weaktag.load` reads, with the tagger's dictionaries.

        A tagger that was saved there is replaced once the new one is whole. A folder with other content is refused,
        since `weaktag.load` might go on to read that, as it would a run's `model`.
        """
        place = Path(folder).expanduser().resolve()
        has_tagger = (place / DESCRIPTION).is_file() or is_export(place)
        if not has_tagger and (place.is_file() or any(place.glob("[!.]*"))):
            raise WeaktagError(f"{folder} is neither empty nor a saved tagger's own folder. Save to a new folder.")
        own = [DESCRIPTION, "encoder", *EXPORT_FILES, *PACKED_FILES, *(it.name for it in place.glob(member_file("*")))]
        with replaced(place, own) if has_tagger else nullcontext(place) as staged:
            self._save_network(staged)
            pack(staged, self.overrides)

    def _save_network(self, folder: Path) -> None:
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
        return Records(map(record_json, self.tag_records(records, float(threshold), streamed=False)))

    def tag_records(self, records: Iterable[Record], threshold: float = 0.0, streamed: bool = True) -> Iterator[Record]:
        """The records with their final spans. If `streamed`, the first come as early as they can."""
        tagged = self._predicted(records, threshold, streamed)
        return (
            self.overrides.applied(tagged, self.types, threshold, self.description.nested) if self.overrides else tagged
        )

    def _predicted(self, records: Iterable[Record], threshold: float, streamed: bool) -> Iterator[Record]:
        for block in in_blocks(records, self.block_sizes(streamed)):
            found = self.entities_of_words([sentence for record in block for sentence in record.sentences()])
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


class ExportedTagger(TextTagger):
    description: ExportDescription

    def __init__(self, folder: Path) -> None:
        self._folder, self.description = folder.resolve(), ExportDescription.read(folder)
        if find_spec("onnxruntime") is None:
            raise WeaktagError(f"{folder} is an ONNX export, which needs ONNX Runtime: pip install onnxruntime.")
        from weaktag.models.exports.tag import Model

        try:
            self._model = Model(folder, self.description.content)
        except Exception as error:  # onnxruntime's errors share no other class, and tokenizers raises this one.
            raise damaged(folder, error) from error

    def block_sizes(self, streamed: bool) -> Iterator[int]:
        return chain([1, 256, 2048] if streamed else [], repeat(16_384))

    def entities(self, sentences: Sentences) -> list[Span]:
        words = sentences.words.to_pylist()
        return self.entities_of_words([words[start:end] for start, end in pairwise(sentences.bounds.tolist())])

    def entities_of_words(self, sentences: Sequence[Sequence[str]]) -> list[Span]:
        return [Span(start, end, label, score=score) for start, end, label, score in self._model.entities(sentences)]

    def _save_network(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name in EXPORT_FILES:
            if (self._folder / name).exists():
                shutil.copyfile(self._folder / name, folder / name)


@collecting_garbage_seldom()  # Collecting takes a quarter of the time of importing torch and transformers.
def load_tagger(folder: Path) -> TextTagger:
    tagger: TextTagger
    if is_export(folder):
        tagger = ExportedTagger(folder)
    else:
        if find_spec("torch") is None:
            Description.read(folder)
            raise WeaktagError(f"{folder} needs torch, which is not installed. Use what `weaktag export` makes of it.")
        from weaktag.models.tagger import Tagger

        tagger = Tagger.load(folder)
    tagger.overrides = packed_in(folder)
    return tagger


def pack(folder: Path, overrides: "Overrides | None") -> None:
    """Add dictionaries to a saved tagger or export. Its description says so, so that their loss is noticed."""
    if overrides is None or not overrides.sources:
        return
    (folder / PACKED).write_text(json.dumps(DICTIONARIES.stamp(overrides.as_json())), encoding="utf-8")
    kind, path = _described_in(folder)
    path.write_text(json.dumps(_upgraded(kind, path) | {"dictionaries": True}), encoding="utf-8")
    if is_export(folder):
        (folder / "tag.py").write_text(script(), encoding="utf-8")
        write_package(folder)


def packed_in(folder: Path) -> "Overrides | None":
    """The dictionaries of a saved tagger or export, if it has any."""
    try:
        if not _upgraded(*_described_in(folder)).get("dictionaries"):
            return None
        from weaktag.sources.overrides import Overrides

        return Overrides.of_json(_upgraded(DICTIONARIES, folder / PACKED))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(folder, ValueError(f"{PACKED} is missing, cut short or altered")) from error


def _described_in(folder: Path) -> tuple[Format, Path]:
    return (EXPORT, folder / SETTINGS) if is_export(folder) else (TAGGER, folder / DESCRIPTION)
