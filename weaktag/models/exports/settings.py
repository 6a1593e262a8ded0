"""What an ONNX export's `tagging.json` says about it. Nothing here needs torch or ONNX Runtime."""

import json
from dataclasses import dataclass
from pathlib import Path

from weaktag.datasets.word_patterns import WORD_PATTERNS
from weaktag.datasets.words import FIRST_SPLITTER, Splitter
from weaktag.errors import WeaktagError
from weaktag.models.saved import damaged

FORMAT_VERSION = 3
"""Version 2 added `sentences`, and version 3 `splitter`."""
SETTINGS, STUDENT_REPORT = "tagging.json", "student.json"
FILES = ("model.onnx", "model.onnx.data", "tokenizer.json", SETTINGS, "tag.py")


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
            if saved["version"] > FORMAT_VERSION:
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
