"""What a saved tagger or an ONNX export says about itself. Nothing here imports torch or ONNX Runtime."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, get_args

from safetensors import SafetensorError, safe_open

from weaktag.datasets.word_patterns import WORD_PATTERNS
from weaktag.datasets.words import Splitter
from weaktag.errors import WeaktagError
from weaktag.migrations import EXPORT, TAGGER, Format
from weaktag.models.architecture import BILSTM, Architecture, Decoder, Precision
from weaktag.models.inference import Calibration

DESCRIPTION = "tagger.json"
SETTINGS, STUDENT_REPORT = "tagging.json", "student.json"
EXPORT_FILES = ("model.onnx", "model.onnx.data", "tokenizer.json", SETTINGS, "tag.py")
_ENCODER_FILES = ("config.json", "tokenizer_config.json")


@dataclass(frozen=True)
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

    def write(self, folder: Path) -> None:
        (folder / DESCRIPTION).write_text(json.dumps(TAGGER.stamp(asdict(self)), indent=2), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> "Description":
        if not (folder / DESCRIPTION).is_file():
            raise WeaktagError(f"{folder} holds no tagger. Give the folder that `weaktag train -o` wrote.")
        try:
            return _parsed(folder)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise damaged(folder, error) from error


def member_file(index: int) -> str:
    return f"member-{index}.safetensors"


def damage(folder: Path) -> str | None:
    """Which of the tagger's files is missing or cut short, if any. Of the weights, only the headers are read."""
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
    return None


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
class Settings:
    """An export's `tagging.json`."""

    types: tuple[str, ...]
    splitter: Splitter
    content: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "Settings":
        try:
            saved = _upgraded(EXPORT, folder / SETTINGS)
            return cls(tuple(dict.fromkeys(label[2:] for label in saved["labels"][1:])), _splitter(saved), saved)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise damaged(folder, error) from error
