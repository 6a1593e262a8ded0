"""The store of finished fits, in a folder or an object store.

fits/KEY/DIGEST.arrays.safetensors     predictions
fits/KEY/DIGEST.weights.safetensors    if the fit kept its weights
fits/KEY/fit.json                      written last: an entry exists once this file does
fits/KEY/snapshot.safetensors          a long fit's progress, until it is finished
"""

import errno
import hashlib
import json
import logging
import os
import re
import shutil
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.numpy
from filelock import FileLock, Timeout
from pyarrow import fs

from weaktag.errors import WeaktagError
from weaktag.home import home
from weaktag.models.inputs.batches import Arrays
from weaktag.models.training.fit import Checkpoint, Fit, FitResult, Weights

FORMAT = 1
_COMMIT = "fit.json"
_SNAPSHOT = "snapshot.safetensors"
_WRITING_TIME = timedelta(hours=1)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    key: str
    role: str
    """The fit's role, or else `features`, `snapshot`, `unfinished` or `unreadable`."""
    size: int
    """In bytes."""
    written: datetime


class Store:
    """Finished fits by key. It can be pickled, and then means the same place."""

    def __init__(self, uri: str | Path | None = None) -> None:
        """`uri` is a folder or a `pyarrow.fs` URI. The default is `WEAKTAG_STORE`, or `store` under `WEAKTAG_HOME`."""
        given = str(uri or os.environ.get("WEAKTAG_STORE") or home() / "store")
        self.uri = re.sub("://.*@", "://", given) if "://" in given else str(Path(given).expanduser().resolve())
        """For messages and records: without any credentials."""
        try:
            self._files, root = fs.FileSystem.from_uri(given) if "://" in given else (fs.LocalFileSystem(), self.uri)
        except (pa.ArrowException, OSError) as error:
            raise WeaktagError(
                f"Cannot open the store {self.uri}: {str(error).replace(given, self.uri)}. "
                "Set WEAKTAG_STORE to a folder or to s3://BUCKET/PREFIX."
            ) from error
        self._fits = f"{root.rstrip('/')}/fits"
        self._local = isinstance(self._files, fs.LocalFileSystem)
        self._claims = Path(root) / "claims" if self._local else home() / "claims"

    def has(self, key: str) -> bool:
        with self._explained("read"):
            return self._files.get_file_info(f"{self._fits}/{key}/{_COMMIT}").is_file

    def holds(self, fit: Fit) -> bool:
        """Whether the store has everything that this fit asks for, so that `train_into` has nothing to do."""
        return self.has(self.key_of(fit))

    def key_of(self, fit: Fit) -> str:
        """Where the fit's entry is, or else where it will be."""
        return next(filter(self.has, fit.usable_keys()), fit.key)

    def result(self, key: str) -> FitResult:
        commit = self._commit(key)
        return FitResult(key, commit["facts"], self._read(key, commit["arrays"], safetensors.numpy.load))

    def weights(self, checkpoint: Checkpoint) -> Weights:
        return self._read(checkpoint.key, f"{checkpoint.digest}.weights.safetensors", safetensors.numpy.load)

    def publish(self, result: FitResult, weights: Weights | None) -> None:
        """Add a finished fit. Readers see all of it or none of it, and an entry that is already there stays."""
        if self.has(result.key):
            return
        arrays = _serialised(result.arrays)
        name = f"{hashlib.sha256(arrays).hexdigest()}.arrays.safetensors"
        with self._explained("write to"):
            self._write(result.key, name, arrays)
            if weights is not None:
                self._write(result.key, f"{result.checkpoint.digest}.weights.safetensors", _serialised(weights))
            commit = {"format": FORMAT, "arrays": name, "facts": result.facts}
            self._write(result.key, _COMMIT, json.dumps(commit).encode())
            self._remove_files(result.key, _SNAPSHOT)

    def load_snapshot(self, key: str) -> Arrays | None:
        """A damaged snapshot counts as none: the fit starts again."""
        with suppress(WeaktagError):
            return self._read(key, _SNAPSHOT, safetensors.numpy.load)
        return None

    def save_snapshot(self, key: str, arrays: Arrays) -> None:
        """Replace the fit's snapshot. If that fails, the earlier one stays and the fit goes on."""
        try:
            self._remove_files(key, f"{_SNAPSHOT}.")  # What a process left when it was killed while saving.
            self._write(key, _SNAPSHOT, _serialised(arrays))
        except OSError as error:
            log.warning("A fit's progress could not be saved in the store %s: %s", self.uri, error)

    def claim(self, key: str) -> Callable[[], None] | None:
        """Take the right to train a fit, and return the function that gives it up; None if another has it.

        A claim is a lock of the operating system, so it ends with its process. It binds the processes of one
        machine, which is why all that ask for fits, a sweep's trials too, run on the driver's.
        """
        lock = FileLock(self._claims / key, blocking=False, thread_local=False)
        with self._explained("write to"):
            try:
                lock.acquire()
            except Timeout:
                return None
        return lock.release

    def reaches(self, key: str) -> bool:
        """Whether this machine sees the same store as the one that holds the claim on `key`."""
        return not self._local or (self._claims / key).exists()

    def entries(self) -> list[Entry]:
        """Every fit, and this machine's cached features, oldest first."""
        with self._explained("read"):
            found = [
                _entry(key, self._role(key, files), files) for key, files in _grouped(self._files, self._fits).items()
            ]
            cached = _grouped(fs.LocalFileSystem(), str(home() / "features"))
        found += [_entry(name, "features", files) for name, files in cached.items()]
        return sorted(found, key=lambda entry: entry.written)

    def prune(
        self, *, older_than: timedelta = timedelta(0), role: str | None = None, dry_run: bool = False
    ) -> list[Entry]:
        """Remove the entries of at least that age, of one role or of all, and return them.

        A saved model does not depend on the store: what is removed is only trained again when next needed.
        """
        now = datetime.now(UTC)
        chosen = [
            entry
            for entry in self.entries()
            if role in (None, entry.role)
            and now - entry.written >= (max(older_than, _WRITING_TIME) if entry.role == "unfinished" else older_than)
        ]
        for entry in [] if dry_run else chosen:
            with self._explained("write to"):
                self._remove(entry)
        return chosen

    def _remove(self, entry: Entry) -> None:
        if entry.role == "features":
            shutil.rmtree(home() / "features" / entry.key)
            return
        if self.has(entry.key):  # First, so that an interrupted removal leaves no entry with parts missing.
            self._files.delete_file(f"{self._fits}/{entry.key}/{_COMMIT}")
        self._files.delete_dir(f"{self._fits}/{entry.key}")

    def _remove_files(self, key: str, prefix: str) -> None:
        for file in self._files.get_file_info(fs.FileSelector(f"{self._fits}/{key}", allow_not_found=True)):
            if file.base_name.startswith(prefix):
                with suppress(FileNotFoundError):
                    self._files.delete_file(file.path)

    def _role(self, key: str, files: list[fs.FileInfo]) -> str:
        if _COMMIT not in (names := {file.base_name for file in files}):
            return "snapshot" if _SNAPSHOT in names else "unfinished"
        try:
            return self._commit(key)["facts"]["role"]
        except WeaktagError:
            return "unreadable"

    def _commit(self, key: str) -> dict[str, Any]:
        commit = self._read(key, _COMMIT, json.loads)
        if commit["format"] > FORMAT:
            raise WeaktagError(
                f"The store {self.uri} has a fit in format {commit['format']}, and this weaktag reads format {FORMAT}. "
                "Upgrade weaktag, or set WEAKTAG_STORE to another place."
            )
        return commit

    def _read(self, key: str, name: str, parse: Callable[[bytes], Any]) -> Any:
        path = f"{self._fits}/{key}/{name}"
        with self._explained("read"):
            try:
                with self._files.open_input_stream(path) as file:
                    return parse(file.read())
            except (FileNotFoundError, ValueError, safetensors.SafetensorError) as error:
                raise WeaktagError(
                    f"The store's file {path} is missing or damaged. "
                    "Delete its folder and run the command again to train that fit anew."
                ) from error

    def _write(self, key: str, name: str, content: bytes) -> None:
        partial = f"{self._fits}/{key}/{name}.{uuid.uuid4().hex}.partial"
        if self._local:  # Object stores have no folders to make.
            self._files.create_dir(f"{self._fits}/{key}")
        try:
            with self._files.open_output_stream(partial) as file:
                file.write(content)
            self._files.move(partial, f"{self._fits}/{key}/{name}")
        except BaseException:
            with suppress(OSError):
                self._files.delete_file(partial)
            raise

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise WeaktagError(
                    f"The disk that holds the store {self.uri} is full. Finished fits are safe: free some space "
                    "(see `weaktag store prune`) or set WEAKTAG_STORE, and run the same command again."
                ) from error
            raise WeaktagError(
                f"Cannot {action} the store {self.uri}: {error}. Check it, or set WEAKTAG_STORE to another place."
            ) from error


def _serialised(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def _grouped(files: fs.FileSystem, folder: str) -> dict[str, list[fs.FileInfo]]:
    """The files under a folder, by the first part of their path."""
    groups = defaultdict(list)
    for file in files.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=True)):
        if file.is_file:
            groups[file.path.removeprefix(f"{folder}/").split("/")[0]].append(file)
    return groups


def _entry(key: str, role: str, files: list[fs.FileInfo]) -> Entry:
    return Entry(key, role, sum(file.size for file in files), max(file.mtime for file in files).astimezone(UTC))
