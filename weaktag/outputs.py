"""Output folders: where one goes, who may write it, and how it is replaced all at once."""

import hashlib
import logging
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from weaktag.errors import WeaktagError, check_system
from weaktag.home import home
from weaktag.models.digests import digest_of

log = logging.getLogger(__name__)


def in_upload(path: Path) -> bool:
    """Whether a path lies in the temporary copy that `ray job submit --working-dir` runs in."""
    return "/runtime_resources/working_dir_files/" in path.resolve().as_posix()


def output_folder(given: str | Path, kind: str) -> Path:
    """The absolute place for a `run` or a `sweep`. One that would vanish with its job goes under `WEAKTAG_HOME`."""
    check_system(f"A {kind}")
    folder = Path(given).expanduser().resolve()
    if in_upload(folder):
        folder = home() / f"{kind}s" / (folder.relative_to(Path.cwd()) if Path.cwd() in folder.parents else folder.name)
        log.warning("Ray deletes a job's working directory when the job ends, so the %s goes to %s.", kind, folder)
    if folder.exists() and not folder.is_dir():
        raise WeaktagError(f"{given} is a file, and a {kind} is a folder. Choose another name with -o.")
    return folder


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other commands out of a folder. The lock is the operating system's, so it ends with this process."""
    lock = FileLock(home() / "claims" / digest_of(str(folder)), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise WeaktagError(f"Another weaktag command is writing {folder}. Wait for it, or choose another -o.") from None
    try:
        yield
    finally:
        lock.release()


def check_replaceable(folder: Path) -> None:
    """Find out before training that `replaced` can work, and undo what a killed one left."""
    if Path.cwd().is_relative_to(folder) or os.path.ismount(folder):
        raise WeaktagError(
            f"{folder} cannot be replaced as a whole: it is a mount point or the current folder is in it. "
            f"Name a new folder, such as -o {folder / 'run'}."
        )
    staged, old = _beside(folder)
    if old.exists() and not folder.exists():
        old.rename(folder)
    shutil.rmtree(staged, ignore_errors=True)
    try:
        staged.mkdir(parents=True)
        staged.rmdir()
    except OSError as error:
        raise WeaktagError(f"Cannot write {folder}: {error.strerror}. Choose another place with -o.") from error


@contextmanager
def replaced(folder: Path, own: Collection[str]) -> Iterator[Path]:
    """An empty folder that takes the place of `folder` once the block has filled it.

    Whatever the user has put beside our `own` files is carried over.
    """
    staged, old = _beside(folder)
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir(parents=True)
    try:
        yield staged
        if folder.exists():
            shutil.rmtree(old, ignore_errors=True)
            folder.rename(old)
        staged.rename(folder)
    except BaseException:
        shutil.rmtree(staged, ignore_errors=True)
        if old.exists() and not folder.exists():
            old.rename(folder)
        raise
    if old.exists():
        for path in old.iterdir():
            if path.name not in own:
                path.rename(folder / path.name)
        shutil.rmtree(old)


def digest_of_files(path: Path) -> str:
    """Of a file, or of all the files in a folder."""
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
        digest.update(os.fsencode(file.name) + file.read_bytes())
    return digest.hexdigest()


def _beside(folder: Path) -> tuple[Path, Path]:
    return folder.with_name(f".{folder.name}.partial"), folder.with_name(f".{folder.name}.old")
