"""Everything that weaktag writes appears whole or not at all. This module says where, by whom, and how."""

import hashlib
import json
import logging
import os
import re
import shutil
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from weaktag.errors import WeaktagError, check_system
from weaktag.home import home
from weaktag.migrations import Content, Format

log = logging.getLogger(__name__)

_DRAFT = re.compile(r"\..*\.(\d{1,9})-\d+\.part", re.DOTALL)


def in_upload(path: Path) -> bool:
    """Whether a path lies in the temporary copy that `ray job submit --working-dir` runs in."""
    return "/runtime_resources/working_dir_files/" in path.resolve().as_posix()


def lasting(given: str | Path, kind: str) -> Path:
    """The place for an output, such as a `run`. One that would vanish with its Ray job goes under `WEAKTAG_HOME`."""
    path = Path(given).expanduser()
    if in_upload(path):
        path = path.resolve()
        path = home() / f"{kind}s" / (path.relative_to(Path.cwd()) if Path.cwd() in path.parents else path.name)
        log.warning("Ray deletes a job's working directory when the job ends, so the %s goes to %s.", kind, path)
    return path


def relative(path: Path) -> Path:
    """As the user would type it."""
    return path.relative_to(Path.cwd()) if Path.cwd() in path.parents else path


def output_folder(given: str | Path, kind: str) -> Path:
    """The absolute, lasting place for a folder that training writes."""
    check_system(f"A {kind}")
    folder = lasting(given, kind).resolve()
    if folder.exists() and not folder.is_dir():
        raise WeaktagError(f"{given} is a file, and a {kind} is a folder. Choose another name with -o.")
    return folder


def earlier_output(folder: Path, marker: str, format: Format, *, evidence: str | None = None) -> Content | None:
    """What the file `marker` says of the output in a folder, or None if the folder is missing or empty.

    The result is empty if that file is cut short, and the file `evidence` shows that the folder is weaktag's.

    Raises:
        WeaktagError: The folder holds something else.
    """
    if not folder.exists() or all(_DRAFT.fullmatch(path.name) for path in folder.iterdir()):
        return None
    if (content := format.read(folder / marker)) is not None:
        return content
    if evidence and (folder / evidence).is_file() and _is_cut_short(folder / marker, format):
        return {}
    raise WeaktagError(
        f"{folder} holds files and is not a {format.kind}, so not even --overwrite writes there. "
        "Choose a new or an empty folder with -o."
    )


def _is_cut_short(path: Path, format: Format) -> bool:
    """Whether a file is not JSON, and starts as one of this format does for as far as it goes."""
    try:
        content = path.read_bytes()
        json.loads(content)
    except OSError:
        return False
    except ValueError:
        opening = json.dumps({format.kind_key: format.kind}, indent=2).encode()[:-2]
        return opening.startswith(content.rstrip(b"\0")[: len(opening)])
    return False


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other commands from writing there. The lock is the operating system's, so it ends with this process."""
    from filelock import FileLock, Timeout  # Here, so that the commands that lock nothing start sooner.

    lock = FileLock(home() / "locks" / hashlib.sha256(os.fsencode(path)).hexdigest(), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise WeaktagError(f"Another weaktag command is writing {path}. Wait for it, or choose another -o.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def written(path: Path) -> Iterator[Path]:
    """A name beside `path`, under which the block makes a file or a folder. That then becomes `path` in one step.

    A folder can take the place only of an empty one: see `replaced`. Drafts that killed processes left are removed.
    Several processes may write one path at once, and the last wins. Failures are left as `OSError`.
    """
    path = path.resolve()
    with _draft(path) as draft:
        yield draft
        if path.is_file():
            shutil.copymode(path, draft)
        draft.replace(path)


def write_text(path: Path, text: str) -> None:
    with written(path) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def reserved(folder: Path) -> Iterator[None]:
    """Lock a folder that will be `replaced`, finish what a killed command left, and find out now that it can work."""
    if Path.cwd().is_relative_to(folder) or os.path.ismount(folder):
        raise WeaktagError(
            f"{folder} cannot be replaced as a whole: it is a mount point or the current folder is in it. "
            f"Name a new folder, such as -o {folder / 'run'}."
        )
    with locked(folder):
        try:
            _settle(folder)
            with _draft(next(path for path in (folder, *folder.parents) if path.parent.exists())) as draft:
                draft.mkdir()
        except OSError as error:
            raise WeaktagError(f"Cannot write {folder}: {error.strerror}. Choose another place with -o.") from error
        yield


@contextmanager
def replaced(folder: Path, own: Collection[str]) -> Iterator[Path]:
    """An empty folder that takes the place of `folder` once the block has filled it.

    Whatever the user has put beside weaktag's `own` files is carried over.
    """
    _settle(folder)
    try:
        with _draft(folder) as draft:
            draft.mkdir()
            yield draft
            if folder.exists():
                folder.rename(_earlier(folder))
            draft.rename(folder)
    finally:
        _settle(folder, own)


def _earlier(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.old")


def _settle(folder: Path, own: Collection[str] | None = None) -> None:
    """Put back the folder that was moved aside or, if the new one is in place, carry over the user's files.

    After a kill nobody knows which files were weaktag's `own`, so all that the new folder lacks are carried over.
    """
    if not (earlier := _earlier(folder)).exists():
        return
    if not folder.exists():
        earlier.rename(folder)
        return
    for path in earlier.iterdir():
        if not (folder / path.name).exists() if own is None else path.name not in own:
            path.replace(folder / path.name)
    shutil.rmtree(earlier)


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    """The name holds the writer's process id, by which a later writer knows that the draft is abandoned."""
    prefix = f".{path.name[:50]}."  # A file's name has at most 255 bytes.
    path.parent.mkdir(parents=True, exist_ok=True)
    for name in (entry.name for entry in os.scandir(path.parent) if entry.name.startswith(prefix)):
        if (writer := _DRAFT.fullmatch(name)) and not _alive(int(writer[1])):
            _remove(path.with_name(name))
    draft = path.with_name(f"{prefix}{os.getpid()}-{threading.get_native_id()}.part")
    _remove(draft)  # In a container, each command has the same process id.
    try:
        yield draft
    finally:
        _remove(draft)


def _alive(process: int) -> bool:
    import psutil

    return psutil.pid_exists(process)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def digest_of_path(path: Path) -> str:
    """Of a file, or of all the files in a folder. An audit stores it, to tell later whether the user has edited one."""
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
        digest.update(os.fsencode(file.name) + file.read_bytes())
    return digest.hexdigest()
