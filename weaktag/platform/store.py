"""The store of finished fits, in a folder or an object store. It is a cache: what is damaged is trained again.

fits/KEY/DIGEST.arrays.safetensors     predictions
fits/KEY/DIGEST.weights.safetensors    if the fit kept its weights
fits/KEY/fit.json                      written last: a fit is in the store once this file is
fits/KEY/snapshot.safetensors          a long fit's progress and its digest, until the fit is finished
"""

import hashlib
import json
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from filelock import FileLock, Timeout
from pyarrow import fs

from weaktag.errors import WeaktagError
from weaktag.home import home
from weaktag.models.digests import digest_of
from weaktag.models.training.fit import Checkpoint, Fit, FitResult, Weights
from weaktag.platform.location import Location

FORMAT = 1
_COMMIT = "fit.json"
_SNAPSHOT = "snapshot.safetensors"
_WRITING_TIME = timedelta(hours=1)
_ADVICE = (
    "Finished fits are safe. Check the store, free some space with `weaktag store prune`, or set WEAKTAG_STORE to "
    "another folder or s3://BUCKET/PREFIX. Then run the same command again."
)
Arrays = dict[str, np.ndarray]
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredItem:
    """A row of `weaktag store list`: a fit, or the cached features of a text."""

    key: str
    role: str
    """The fit's role, or else `features`, `snapshot`, `unfinished` or `unreadable`."""
    size: int
    """In bytes."""
    written: datetime


class _DamagedError(WeaktagError):
    def __init__(self, file: Location) -> None:
        super().__init__(f"{file.shown} is missing or damaged. Run the same command again to train that fit anew.")


class Store:
    """Finished fits by key. It can be pickled, and then means the same place."""

    def __init__(self, uri: str | Path | None = None) -> None:
        """`uri` is a folder or a `pyarrow.fs` URI. The default is `WEAKTAG_STORE`, or `store` under `WEAKTAG_HOME`."""
        given = str(uri or os.environ.get("WEAKTAG_STORE") or home() / "store")
        root = Location.of(given if "://" in given else Path(given).expanduser().resolve(), _ADVICE)
        self.uri = root.shown
        """For messages and records: without any credentials."""
        self._fits = root / "fits"
        self._locks = (root if root.local else Location.of(home(), _ADVICE)) / "locks"

    def has(self, key: str) -> bool:
        """Whether a fit was published under this key. Its files are not read."""
        return (self._fits / key / _COMMIT).info().is_file

    def find(self, fit: Fit) -> FitResult | None:
        """The fit's result, if the store has it and all of its files match their digests. A damaged one is dropped."""
        for key in filter(self.has, _keys_for(fit)):
            try:
                result = self.result(key)
                if result.facts["weights"] is not None:
                    self.weights(result.checkpoint)
            except _DamagedError:
                log.warning("A %s fit in the store %s is damaged, so it is trained again.", fit.role, self.uri)
                (self._fits / key / _COMMIT).delete()
            else:
                return result
        return None

    def result(self, key: str) -> FitResult:
        commit = self._commit(key)
        file = self._fits / key / commit["arrays"]
        content = file.read()
        if content is None or _arrays_name(content) != commit["arrays"]:
            raise _DamagedError(file)
        return FitResult(key, commit["facts"], safetensors.numpy.load(content))

    def weights(self, checkpoint: Checkpoint) -> Weights:
        file = self._weights_file(checkpoint)
        weights = _parsed(file.read())
        if weights is None or digest_of(weights) != checkpoint.digest:
            raise _DamagedError(file)
        return weights

    def publish(self, result: FitResult, weights: Weights | None) -> None:
        """Add a finished fit. Readers see all of it or none of it, and a fit that is already there stays."""
        if self.has(result.key):
            return
        folder, arrays = self._fits / result.key, _serialised(result.arrays)
        commit = {"format": FORMAT, "arrays": (name := _arrays_name(arrays)), "facts": result.facts}
        (folder / name).write(arrays)
        if weights is not None:
            self._weights_file(result.checkpoint).write(_serialised(weights))
        (folder / _COMMIT).write(json.dumps(commit).encode())
        for name in folder.listing():
            if _SNAPSHOT in name:  # Also the draft of one, which a killed process may have left.
                (folder / name).delete()

    def load_snapshot(self, key: str) -> Arrays | None:
        """A snapshot that is damaged or cannot be read counts as none: the fit starts again."""
        with suppress(WeaktagError):
            arrays = _parsed((self._fits / key / _SNAPSHOT).read()) or {}
            if "digest" in arrays and arrays.pop("digest").tobytes() == digest_of(arrays).encode():
                return arrays
        return None

    def save_snapshot(self, key: str, arrays: Arrays) -> None:
        """Replace the fit's snapshot. If that fails, the earlier one stays and the fit goes on."""
        folder, digest = self._fits / key, np.frombuffer(digest_of(arrays).encode(), np.uint8)
        try:
            (folder / _SNAPSHOT).write(_serialised({**arrays, "digest": digest}))
        except WeaktagError as error:
            log.warning("A fit's progress could not be saved: %s", error.__cause__ or error)

    def lock(self, key: str) -> Callable[[], None] | None:
        """Take the right to train a fit, and return the function that gives it up; None if another has it.

        The lock is the operating system's, so it ends with its process. It binds the processes of one machine,
        which is why all that ask for fits, a sweep's trials too, run on the driver's.
        """
        lock = FileLock((self._locks / key).path, blocking=False, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            return None
        except OSError as error:
            raise self._locks.failure("write", error) from error
        return lock.release

    def is_shared(self, key: str) -> bool:
        """Whether this machine sees the same store as the one that has locked `key`."""
        return not self._fits.local or (self._locks / key).info().is_file

    def entries(self) -> list[StoredItem]:
        """Every fit, and this machine's cached features, oldest first."""
        fits = [_item(key, self._role(key, files), files) for key, files in _subfolders(self._fits).items()]
        features = [_item(key, "features", files) for key, files in _subfolders(_features()).items()]
        return sorted(fits + features, key=lambda item: item.written)

    def prune(
        self, *, older_than: timedelta = timedelta(0), role: str | None = None, dry_run: bool = False
    ) -> list[StoredItem]:
        """Remove the items of at least that age, of one role or of all, and return them.

        A saved model does not depend on the store: what is removed is only trained again when next needed.
        """
        now = datetime.now(UTC)
        chosen = [
            item
            for item in self.entries()
            if role in (None, item.role)
            and now - item.written >= (max(older_than, _WRITING_TIME) if item.role == "unfinished" else older_than)
        ]
        for item in [] if dry_run else chosen:
            ((_features() if item.role == "features" else self._fits) / item.key).delete_folder()
        return chosen

    def _weights_file(self, checkpoint: Checkpoint) -> Location:
        return self._fits / checkpoint.key / f"{checkpoint.digest}.weights.safetensors"

    def _role(self, key: str, files: list[fs.FileInfo]) -> str:
        if _COMMIT not in (names := {file.base_name for file in files}):
            return "snapshot" if _SNAPSHOT in names else "unfinished"
        try:
            return self._commit(key)["facts"]["role"]
        except WeaktagError:
            return "unreadable"

    def _commit(self, key: str) -> dict[str, Any]:
        file = self._fits / key / _COMMIT
        try:
            commit = json.loads(file.read() or b"")
        except ValueError:
            raise _DamagedError(file) from None
        if commit["format"] > FORMAT:
            raise WeaktagError(
                f"The store {self.uri} has a fit in format {commit['format']}, and this weaktag reads format {FORMAT}. "
                "Upgrade weaktag, or set WEAKTAG_STORE to another place."
            )
        return commit


def _keys_for(fit: Fit) -> Iterator[str]:
    """A voter that kept its weights also serves a caller who needs only its predictions."""
    yield fit.key
    if fit.role == "voter" and not fit.leaves_weights:
        yield replace(fit, keep_weights=True).key


def _arrays_name(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}.arrays.safetensors"


def _serialised(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def _parsed(content: bytes | None) -> Arrays | None:
    try:
        return safetensors.numpy.load(content or b"")
    except (ValueError, safetensors.SafetensorError):
        return None


def _features() -> Location:
    return Location.of(home() / "features")


def _subfolders(folder: Location) -> dict[str, list[fs.FileInfo]]:
    """The files under a folder, by the first part of their path."""
    groups = defaultdict(list)
    for name, file in folder.listing().items():
        groups[name.split("/")[0]].append(file)
    return groups


def _item(key: str, role: str, files: list[fs.FileInfo]) -> StoredItem:
    return StoredItem(key, role, sum(file.size for file in files), max(file.mtime for file in files).astimezone(UTC))
