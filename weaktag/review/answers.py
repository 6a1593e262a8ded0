"""The user's answers, and the review's folder that keeps them.

answers.jsonl    every answer; all else can be made again from it. It only grows: its first line names the format,
                 and each further line is an answer or takes one back
review.json      digests of the input, and of the three files below
clean.jsonl      the answered sentences to train on
scoring.jsonl    the answered random sentences, which are only scored
dictionary.tsv   the dictionary with the answers about terms
rounds.jsonl     what each round's model found in the scoring sentences
run/             after Finish, an ordinary run; model, result.json and report.html are links into it
"""

import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args

from filelock import FileLock, Timeout

from weaktag import migrations, outputs
from weaktag.errors import WeaktagError
from weaktag.models.digests import digest_of_files
from weaktag.platform.run_folder import MODEL, REPORT, RESULT

log = logging.getLogger(__name__)

ANSWERS, DESCRIPTION, ROUNDS, RUN = "answers.jsonl", "review.json", "rounds.jsonl", "run"
CLEAN, SCORING, DICTIONARY = "clean.jsonl", "scoring.jsonl", "dictionary.tsv"
LINKS = (MODEL, RESULT, REPORT)
FILES = (ANSWERS, DESCRIPTION, ROUNDS, RUN, CLEAN, SCORING, DICTIONARY, *LINKS)
_LOCK = ".lock"

Kind = Literal["sentence", "scoring", "term"]
"""A sentence to learn from, a random sentence that is only scored, or a term."""
Subject = tuple[bool, str]
"""What a question is about: whether it is a term, and its text."""


class NotSavedError(WeaktagError):
    """The disk did not take an answer. The log is as it was before."""


@dataclass(frozen=True, kw_only=True)
class Answer:
    """It quotes its sentence or term, so it keeps its meaning when the input changes."""

    kind: Kind
    text: str
    spans: tuple[tuple[int, int, str], ...] = ()
    """A sentence's entities: the start and the end in code points, and the type."""
    type: str | None = None
    """A term's type, which is O for no entity and None for "it depends"."""
    skipped: bool = False

    def __post_init__(self) -> None:
        edges = [0, *(edge for start, end, _ in self.spans for edge in (start, end)), len(self.text)]
        strings = [self.text, *(label for _, _, label in self.spans), *(() if self.type is None else [self.type])]
        typed = all(type(it) is int for it in edges) and all(isinstance(it, str) for it in strings)
        if not (typed and self.kind in get_args(Kind) and isinstance(self.skipped, bool)):
            raise TypeError("a field has a value of the wrong type")
        if any(left > right for left, right in pairwise(edges)) or any(start == end for start, end, _ in self.spans):
            raise ValueError("the spans overlap, are empty or lie outside the text")

    @property
    def subject(self) -> Subject:
        return self.kind == "term", self.text


@dataclass(frozen=True)
class Saved:
    line: int
    """Where the log has it, counted from 1."""
    answer: Answer


class AnswerLog:
    """One process may have it open, and one thread at a time may write."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._standing: dict[int, Answer] = {}
        self._size = self.lines = 0
        path.touch()
        self._read()
        if not self.lines:
            self._append(migrations.ANSWERS.stamp({}))
            for folder in (path.parent, path.parent.parent):
                _sync_folder(folder)
        self.current = self._latest()
        """The latest answer on each subject, the oldest first. It is replaced, not changed, so threads can read it."""

    def add(self, answer: Answer) -> Saved:
        """Returns once the answer is on the disk."""
        self._append({name: value for name, value in asdict(answer).items() if value not in ((), None, False)})
        self._standing[self.lines] = answer
        self.current = self._latest()
        return Saved(self.lines, answer)

    def undo(self, line: int) -> Answer:
        """Take an answer back. An earlier one on the same subject then counts again."""
        if line not in self._standing:
            raise WeaktagError("That answer has already been taken back.")
        self._append({"undo": line})
        answer = self._standing.pop(line)
        self.current = self._latest()
        return answer

    def _latest(self) -> dict[Subject, Saved]:
        lines = {answer.subject: line for line, answer in self._standing.items()}
        return {self._standing[line].subject: Saved(line, self._standing[line]) for line in sorted(lines.values())}

    def _append(self, entry: dict[str, Any]) -> None:
        self._write((json.dumps(entry, ensure_ascii=False) + "\n").encode())
        self.lines += 1

    def _write(self, content: bytes) -> None:
        try:
            # Opened afresh, so that a file which has been removed is an error and not a place where answers vanish.
            with self._path.open("r+b", buffering=0) as file:
                if file.seek(0, os.SEEK_END) != self._size:
                    raise NotSavedError(f"{self._path} was changed by another program. Start the review again.")
                try:
                    rest = content
                    while rest:
                        rest = rest[file.write(rest) :]
                    os.fsync(file.fileno())
                except OSError:
                    file.truncate(self._size)
                    raise
        except OSError as error:
            raise NotSavedError(f"Cannot write {self._path}: {error.strerror}.") from error
        self._size += len(content)

    def _read(self) -> None:
        content = self._path.read_bytes()
        *lines, rest = content.split(b"\n")
        whole = _is_json(rest)
        for self.lines, line in enumerate([*lines, rest] if whole else lines, 1):
            try:
                if line.strip() or self.lines == 1:
                    self._replay(json.loads(line))
            except (ValueError, KeyError, TypeError):
                raise WeaktagError(
                    f"{self._path}, line {self.lines}: this is not a line that weaktag wrote. Nothing was changed. "
                    "Correct the line, or empty it without removing it."
                ) from None
        self._size = len(content)
        if whole:
            self._write(b"\n")
        elif rest:
            log.warning("%s ends in half a line, which was never shown as saved. It is dropped.", self._path)
            self._size -= len(rest)
            os.truncate(self._path, self._size)

    def _replay(self, entry: Any) -> None:
        if self.lines > 1 and "undo" in entry:
            self._standing.pop(entry["undo"], None)
        elif self.lines > 1:
            fields: dict[str, Any] = {"spans": (), **entry}
            fields["spans"] = tuple(map(tuple, fields["spans"]))
            self._standing[self.lines] = Answer(**fields)
        else:
            migrations.ANSWERS.upgrade(entry, self._path)


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return True


def _sync_folder(folder: Path) -> None:
    """A new file outlives a power cut only once its folder is on the disk too."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Make the folder if need be, and keep other processes out, even those with another `WEAKTAG_HOME`."""
    if path.exists() and not (path / ANSWERS).is_file() and any(it.name != _LOCK for it in path.iterdir()):
        raise WeaktagError(f"{path} holds files and is not a weaktag review. Choose a new or an empty folder with -o.")
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / _LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise WeaktagError(f"Another weaktag review is using {path}. Go on in its page, or end it first.") from None
    try:
        with outputs.locked(path):
            yield
    finally:
        lock.release()


class ReviewFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        described = migrations.REVIEW.read(path / DESCRIPTION) or {}
        self.input: Mapping[str, str] = described.get("input", {})
        """Digests of the `text` and the `labels` when the review last ran."""
        self._written: dict[str, str] = described.get("written", {})

    def remember(self, digests: Mapping[str, str]) -> None:
        self.input = digests
        self._describe()

    def write(self, name: str, writer: Callable[[Path], None] | None) -> None:
        """Replace a file all at once, or with None remove it. An edited one stays under another name."""
        path, draft = self.path / name, self.path / f".new-{name}"
        try:
            if writer:
                writer(draft)
            new, old = digest_of_files([draft]) if writer else None, digest_of_files([path]) if path.exists() else None
            if old and old not in (new, self._written.get(name)):
                kept = path.rename(path.with_stem(f"{path.stem}-edited-{old[:8]}"))
                log.warning("%s is made from the answers, so your edited copy is now %s.", path, kept.name)
            if new:
                draft.replace(path)
                self._written[name] = new
                self._describe()
            else:
                path.unlink(missing_ok=True)
        except OSError as error:
            raise WeaktagError(f"Cannot write {path}: {error.strerror}.") from error
        finally:
            draft.unlink(missing_ok=True)

    @contextmanager
    def linked_run(self) -> Iterator[Path]:
        """The folder for Finish's run, which gets its links afterwards.

        A run replaces its whole folder, so that cannot be the one with the answers.
        """
        links = [self.path / name for name in LINKS]
        for link in links:
            if link.exists() and not link.is_symlink():
                raise WeaktagError(f"{link} was not written by this review, and is in the way. Move it elsewhere.")
        with outputs.reserved(self.path / RUN):
            yield self.path / RUN
        for link in links:
            link.unlink(missing_ok=True)
            if (self.path / RUN / link.name).exists():
                link.symlink_to(Path(RUN, link.name))

    def _describe(self) -> None:
        described = migrations.REVIEW.stamp({"input": self.input, "written": self._written})
        outputs.write_text(self.path / DESCRIPTION, json.dumps(described, indent=2))
