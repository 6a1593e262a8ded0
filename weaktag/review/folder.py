"""The review's folder.

answers.jsonl    every answer; all else can be made again from it
review.json      digests of the input and of the three files below, and the order of the types
clean.jsonl      the answered sentences to train on
scoring.jsonl    the answered random sentences, which are only scored
dictionary.tsv   the dictionary with the answers about terms
rounds.jsonl     what each round's model found in the scoring sentences
run/             after Finish, an ordinary run; model, result.json and report.html are links into it
"""

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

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
        self.opening: str | None = described.get("opening")
        """The digest of the text's first records."""
        self.types: Sequence[str] = described.get("types", [])
        """In the order of their keys. One that is no longer in use leaves a gap."""
        self._written: dict[str, str] = described.get("written", {})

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
                self.describe()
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

    def describe(self) -> None:
        """Write `review.json`."""
        described = {"input": self.input, "opening": self.opening, "types": self.types, "written": self._written}
        outputs.write_text(self.path / DESCRIPTION, json.dumps(migrations.REVIEW.stamp(described), indent=2))
