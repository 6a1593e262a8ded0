"""What a saved tagger or an ONNX export says about itself. Nothing here imports torch or ONNX Runtime."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import get_args

from safetensors import SafetensorError, safe_open

from weaktag.datasets.word_patterns import WORD_PATTERNS
from weaktag.datasets.words import FIRST_SPLITTER, Splitter
from weaktag.errors import WeaktagError
from weaktag.models.architecture import BILSTM, Architecture, Precision
from weaktag.models.inference import Calibration

FORMAT_VERSION = 2
"""Version 2 added `splitter`, `precision` and `calibration`."""
DESCRIPTION = "tagger.json"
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
        described = {"format": "weaktag-tagger", "version": FORMAT_VERSION, **asdict(self)}
        (folder / DESCRIPTION).write_text(json.dumps(described, indent=2), encoding="utf-8")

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


def _parsed(folder: Path) -> Description:
    described = json.loads((folder / DESCRIPTION).read_text(encoding="utf-8"))
    if described["version"] > FORMAT_VERSION:
        raise WeaktagError(f"{folder} has model format {described['version']}. Upgrade weaktag to read it.")
    settings = described["architecture"]
    architecture = Architecture(**settings | {"types": tuple(settings["types"])})
    if not isinstance(described["members"], int) or described["members"] < 1:
        raise ValueError("it has no member")
    splitter = FIRST_SPLITTER if described["version"] == 1 else Splitter(**described["splitter"])
    if splitter.version not in WORD_PATTERNS or not isinstance(splitter.language, str | None):
        raise ValueError("its rules for splitting text are unknown")
    if (precision := described.get("precision")) not in (None, *get_args(Precision)):
        raise ValueError("its precision is unknown")
    line = described.get("calibration")
    calibration = None if line is None else Calibration(float(line["slope"]), float(line["intercept"]))
    bias = float(described["outside_bias"])
    return Description(
        architecture, described["members"], bias, splitter, precision, calibration, described.get("trained_in")
    )


def _encoder_files(folder: Path) -> list[str]:
    present = {path.name for path in folder.glob("[!.]*") if path.suffix in (".json", ".safetensors")}
    needed = set(_ENCODER_FILES)
    if "model.safetensors.index.json" not in present:
        needed.add("model.safetensors")
    # A tokenizer that is written in Python keeps its vocabulary in files of other kinds.
    if not any(path.suffix in (".txt", ".model", ".spm") for path in folder.glob("*")):
        needed.add("tokenizer.json")
    return [f"encoder/{name}" for name in sorted(present | needed)]


EXPORT_VERSION = 3
"""Version 2 added `sentences`, and version 3 `splitter`."""
SETTINGS, STUDENT_REPORT = "tagging.json", "student.json"
EXPORT_FILES = ("model.onnx", "model.onnx.data", "tokenizer.json", SETTINGS, "tag.py")


def is_export(folder: Path) -> bool:
    return (folder / SETTINGS).is_file()


@dataclass(frozen=True)
class Settings:
    types: tuple[str, ...]
    splitter: Splitter

    @classmethod
    def read(cls, folder: Path) -> "Settings":
        try:
            saved = json.loads((folder / SETTINGS).read_text(encoding="utf-8"))
            if saved["version"] > EXPORT_VERSION:
                raise WeaktagError(f"{folder} has export format {saved['version']}. Upgrade weaktag to read it.")
            if saved["version"] == 1:
                splitter = FIRST_SPLITTER
            elif saved["version"] == 2:
                rules = saved["sentences"]
                splitter = Splitter(None if rules["scripts"] else rules["language"], 1 if rules["inside_words"] else 2)
            else:
                splitter = Splitter(**saved["splitter"])
            if splitter.version not in WORD_PATTERNS:
                raise ValueError("its rules for splitting text are unknown")
            return cls(tuple(dict.fromkeys(label[2:] for label in saved["labels"][1:])), splitter)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise damaged(folder, error) from error
