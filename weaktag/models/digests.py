"""Digests of values: equal inputs give equal digests, in any process."""

import dataclasses
import hashlib
import inspect
import json
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from weaktag.datasets.corpus import Corpus, Sentences


def digest_of(value: Any) -> str:
    """SHA-256 of the value's canonical JSON, in which text and arrays stand as their own digests."""
    return hashlib.sha256(json.dumps(value, default=_describe, sort_keys=True).encode()).hexdigest()


def digest_of_files(paths: Iterable[Path]) -> str:
    digests = []
    for path in sorted(paths):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest_of(digests)


def derive_seed(seed: int, role: str, index: int = 0) -> int:
    """Independent of how many others are drawn, so that three voters are a prefix of seven."""
    return int(digest_of([seed, role, index])[:8], 16)


@cache
def source_digest(kind: type) -> str | None:
    """Identifies the code of a class from outside weaktag, so that an edited plugin does not meet its old results."""
    if kind.__module__.split(".")[0] == "weaktag":
        return None
    try:
        return digest_of(Path(inspect.getfile(kind)).read_text(encoding="utf-8"))
    except (OSError, TypeError):  # Defined at a prompt: there is no file to read.
        return None


def _describe(value: Any) -> Any:
    if isinstance(value, Sentences | Corpus):
        return value.digest
    if dataclasses.is_dataclass(value):
        kind: type = type(value)
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return [kind.__qualname__, source_digest(kind), fields]
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "__array__"):
        array = np.ascontiguousarray(value if isinstance(value, np.ndarray) else value.numpy())
        return [array.dtype.name, array.shape, hashlib.sha256(array.data).hexdigest()]
    raise TypeError(f"A fit's fields are JSON values, dataclasses and tensors, not {type(value).__name__}.")
