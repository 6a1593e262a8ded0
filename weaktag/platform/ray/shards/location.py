"""A place on this machine or in an object store."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from weaktag.errors import WeaktagError


@dataclass(frozen=True)
class Location:
    """A file or folder that is named by a path or by a `pyarrow.fs` URI."""

    files: fs.FileSystem
    root: str
    shown: str
    """Without any credentials."""

    @classmethod
    def of(cls, given: str | Path) -> "Location":
        if "://" not in (given := str(given)):
            return cls(fs.LocalFileSystem(), str(Path(given).expanduser().absolute()), given)
        shown = re.sub("://.*@", "://", given.partition("?")[0]).rstrip("/")
        try:
            files, root = fs.FileSystem.from_uri(given)
        except (pa.ArrowException, OSError) as error:
            raise WeaktagError(f"Cannot open {shown}: {str(error).replace(given, shown)}.") from None
        return cls(files, root.rstrip("/"), shown)

    @property
    def local(self) -> bool:
        return isinstance(self.files, fs.LocalFileSystem)

    @property
    def name(self) -> str:
        """For comparing it with other places."""
        return self.root if self.local else self.shown

    def listing(self) -> dict[str, fs.FileInfo]:
        """Every file under it, by its relative name."""
        found = self.files.get_file_info(fs.FileSelector(self.root, allow_not_found=True, recursive=True))
        return {info.path[len(self.root) + 1 :]: info for info in found if info.is_file}

    @contextmanager
    def explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise WeaktagError(f"Cannot {action} {self.shown}: {error.strerror or error}.") from None
