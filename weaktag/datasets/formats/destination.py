"""Where output goes. A file or folder appears whole or not at all."""

import gzip
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from weaktag.errors import WeaktagError
from weaktag.outputs import written


@contextmanager
def binary_output(path: Path) -> Iterator[Any]:
    with _replacing(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                yield packed
        else:
            yield file


@contextmanager
def text_output(path: Path | None) -> Iterator[IO[str]]:
    """UTF-8 with LF line ends. None is standard output."""
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
        sys.stdout.flush()
    else:
        with binary_output(path) as file, io.TextIOWrapper(file, encoding="utf-8", newline="") as text:
            yield text


@contextmanager
def folder_output(path: Path) -> Iterator[Path]:
    # People annotate in place in such a folder, so replacing it could cost them their work.
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise WeaktagError(f"{path} already exists. Name a new or empty folder.")
    with _replacing(path) as draft:
        draft.mkdir()
        yield draft


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    if path.is_fifo() or path.is_char_device():
        yield path
        return
    try:
        with written(path) as draft:
            yield draft
    except OSError as error:
        raise WeaktagError(f"Cannot write {path}: {error.strerror or error}.") from None
