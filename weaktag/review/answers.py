"""The user's answers, and `answers.jsonl`, which keeps them.

The file only grows. Its first line names the format. Each further line is an answer or a change to the types, or it
undoes or redoes such a line.
"""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any, Literal, get_args

from weaktag import migrations
from weaktag.errors import WeaktagError

log = logging.getLogger(__name__)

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
    """A sentence's entities: the start and the end in code points, and the type. One may lie inside another."""
    type: str | None = None
    """A term's type, which is O for no entity and None for "it depends"."""
    skipped: bool = False

    def __post_init__(self) -> None:
        edges = sorted((start, end) for start, end, _ in self.spans)
        typed = all(type(it) is int for pair in edges for it in pair) and isinstance(self.skipped, bool)
        if not (typed and self.kind in get_args(Kind) and all(isinstance(it, str) for it in (self.text, *self.labels))):
            raise TypeError("a field has a value of the wrong type")
        if not all(0 <= start < end <= len(self.text) for start, end in edges):
            raise ValueError("a span is empty or lies outside the sentence")
        if any(one == other or one[0] < other[0] < one[1] < other[1] for one, other in combinations(edges, 2)):
            raise ValueError("two spans overlap, and neither lies inside the other")

    @property
    def subject(self) -> Subject:
        return self.kind == "term", self.text

    @property
    def labels(self) -> list[str]:
        return [*(label for _, _, label in self.spans), *(() if self.type is None else [self.type])]


@dataclass(frozen=True, kw_only=True)
class TypeChange:
    """Renames a type in all earlier answers. Without an old name it adds a type, and without a new one removes it."""

    old_type: str | None = None
    new_type: str | None = None

    def __post_init__(self) -> None:
        if not all(isinstance(name, str | None) for name in (self.old_type, self.new_type)):
            raise TypeError("a type's name is not text")

    def applied_to(self, answer: Answer) -> Answer | None:
        """None for a term whose type is removed."""
        old, new = self.old_type, self.new_type
        if old is None or old not in answer.labels:
            return answer
        if answer.kind == "term":
            return None if new is None else replace(answer, type=new)
        renamed = ((start, end, new if label == old else label) for start, end, label in answer.spans)
        return replace(answer, spans=tuple((start, end, label) for start, end, label in renamed if label is not None))


@dataclass(frozen=True)
class Saved:
    line: int
    """Where the log has it, counted from 1."""
    answer: Answer


@dataclass(frozen=True, eq=False)
class Answers:
    """What the log amounts to at one time. It never changes, so any thread can read it."""

    current: Mapping[Subject, Saved]
    """The latest answer on each subject, the oldest first."""
    taken_back: Mapping[Subject, Saved]
    """The undone answers on subjects that now have none."""
    added_types: Sequence[str]
    type_lines: Sequence[int]

    @classmethod
    def of(cls, entries: Mapping[int, Answer | TypeChange], undone: set[int]) -> "Answers":
        current: dict[Subject, Saved] = {}
        taken_back: dict[Subject, Saved] = {}
        added, type_lines = list[str](), []
        for line, entry in entries.items():
            if isinstance(entry, Answer):
                answers = taken_back if line in undone else current
                answers.pop(entry.subject, None)
                answers[entry.subject] = Saved(line, entry)
            elif line not in undone:
                current, taken_back = (
                    {key: Saved(it.line, new) for key, it in answers.items() if (new := entry.applied_to(it.answer))}
                    for answers in (current, taken_back)
                )
                added = [name for name in (*added, entry.new_type) if name is not None and name != entry.old_type]
                type_lines.append(line)
        return cls(current, {key: it for key, it in taken_back.items() if key not in current}, added, type_lines)

    @property
    def lines(self) -> list[int]:
        """The lines that count, in order."""
        return sorted([*self.type_lines, *(saved.line for saved in self.current.values())])

    def given(self, *kinds: Kind) -> list[Answer]:
        """The answers of those kinds, without skips."""
        return [it.answer for it in self.current.values() if it.answer.kind in kinds and not it.answer.skipped]

    def clash(self, kind: Kind, text: str) -> bool:
        """Whether a sentence to learn from would share its text with a scoring sentence, or the reverse.

        One may be part of the other, because a label across a sentence's end joins two sentences.
        """
        others = self.given("sentence" if kind == "scoring" else "scoring")
        return any(it.text in text or text in it.text for it in others)

    @property
    def terms(self) -> dict[str, str]:
        """The answered terms, each with its type or O."""
        return {it.text: it.type for it in self.given("term") if it.type is not None}


class AnswerLog:
    """One process may have it open, and one thread at a time may write. A write returns once it is on the disk."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries: dict[int, Answer | TypeChange] = {}
        self._undone: set[int] = set()
        self._size = self.lines = 0
        path.touch()
        self._read()
        if not self.lines:
            self._append(migrations.ANSWERS.stamp({}))
            for folder in (path.parent, path.parent.parent):
                _sync_folder(folder)
        self.answers = Answers.of(self._entries, self._undone)

    def add(self, entry: Answer | TypeChange) -> int:
        """Gives the entry's line."""
        self._record({name: value for name, value in asdict(entry).items() if value not in ((), None, False)})
        return self.lines

    def undo(self, line: int) -> Answer | TypeChange:
        """Take a line back, unless that is done. An earlier answer on the same subject then counts again."""
        entry = self._entry(line)
        if line not in self._undone:
            self._record({"undo": line})
        return entry

    def redo(self, line: int) -> None:
        self._entry(line)
        if line in self._undone:
            self._record({"redo": line})

    def _entry(self, line: int) -> Answer | TypeChange:
        if line not in self._entries:
            raise WeaktagError(f"{self._path} has no answer on line {line}.")
        return self._entries[line]

    def _record(self, entry: dict[str, Any]) -> None:
        self._append(entry)
        self._replay(entry)
        self.answers = Answers.of(self._entries, self._undone)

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
        if self.lines == 1:
            migrations.ANSWERS.upgrade(entry, self._path)
        elif "undo" in entry:
            self._undone.add(entry["undo"])
        elif "redo" in entry:
            self._undone.discard(entry["redo"])
        elif "kind" in entry:
            fields: dict[str, Any] = {"spans": (), **entry}
            fields["spans"] = tuple(map(tuple, fields["spans"]))
            self._entries[self.lines] = Answer(**fields)
        else:
            self._entries[self.lines] = TypeChange(**entry)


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
