"""A file or folder on this machine or in an object store. This is the only module that opens a `pyarrow.fs` URI."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from weaktag.errors import WeaktagError
from weaktag.outputs import written


@dataclass(frozen=True)
class Location:
    """Its methods raise a `WeaktagError` that names the place. It can be pickled, and then means the same place."""

    filesystem: fs.FileSystem
    path: str
    shown: str
    """For messages: as the user named it, without any credentials."""
    advice: str = ""
    """What the user can do if the place fails, as a sentence."""

    @classmethod
    def of(cls, given: str | Path, advice: str = "") -> "Location":
        """From a path, or from a URI such as `s3://bucket/prefix`."""
        if "://" not in (given := str(given)):
            return cls(fs.LocalFileSystem(), str(Path(given).expanduser().absolute()), given, advice)
        shown = re.sub("://.*@", "://", given).partition("?")[0].rstrip("/")
        try:
            filesystem, path = fs.FileSystem.from_uri(given)
        except (pa.ArrowException, OSError) as error:
            raise WeaktagError(f"Cannot open {shown}: {str(error).replace(given, shown)}. {advice}".strip()) from None
        return cls(filesystem, path.rstrip("/"), shown, advice)

    def __truediv__(self, name: str) -> "Location":
        return replace(self, path=f"{self.path}/{name}", shown=f"{self.shown.rstrip('/')}/{name}")

    @property
    def local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    @property
    def address(self) -> str:
        """An absolute path or a URI, for comparing it with other places."""
        return self.path if self.local else self.shown

    def info(self) -> fs.FileInfo:
        with self._explained("read"):
            return self.filesystem.get_file_info(self.path)

    def listing(self) -> dict[str, fs.FileInfo]:
        """Every file under this folder, by its relative name. A folder that does not exist has none."""
        with self._explained("read"):
            found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True, recursive=True))
        return {info.path[len(self.path) + 1 :]: info for info in found if info.is_file}

    def read(self) -> bytes | None:
        """None if there is no such file."""
        with self._explained("read"), suppress(FileNotFoundError), self.filesystem.open_input_file(self.path) as file:
            return file.read()
        return None

    def download(self, destination: Path) -> None:
        with self._explained("read"):
            fs.copy_files(self.path, str(destination), self.filesystem, fs.LocalFileSystem())

    def write(self, content: bytes) -> None:
        """Readers see all of the new file or none of it."""
        with self._explained("write"):
            if self.local:
                with written(Path(self.path)) as draft:
                    draft.write_bytes(content)
            else:
                # An object appears only once it is whole. Renaming would copy it, which S3 refuses above 5 GiB.
                with self.filesystem.open_output_stream(self.path, compression=None) as file:
                    file.write(content)

    def delete(self) -> None:
        """Remove this file, if it exists."""
        with self._explained("remove"), suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path)

    def delete_folder(self) -> None:
        with self._explained("remove"), suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path)

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self.failure(action, error) from error

    def failure(self, action: str, error: OSError) -> WeaktagError:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        cause = "the disk is full" if full else (error.strerror or str(error)).rstrip(".")
        return WeaktagError(f"Cannot {action} {self.shown}: {cause}. {self.advice}".strip())
