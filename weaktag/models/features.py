"""A frozen encoder's outputs, computed once for each text and kept on disk.

If the user limits their size, training takes a `Sample` of the text.
"""

import json
import math
import os
import shutil
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from weaktag.datasets.corpus import Corpus, Record, Sentences
from weaktag.datasets.spans import Span, Spans
from weaktag.errors import WeaktagError
from weaktag.home import home
from weaktag.models.architecture import Architecture, Device, Precision
from weaktag.models.digests import digest_of

Report = Callable[[str, int, int], None]
"""Takes an activity, how much of it is done, and the total."""

LIMIT = "WEAKTAG_FEATURES_GB"
_FIRST_FOR_EACH_TYPE = 20
_VERSION = 2
_CHUNK_ROWS = 8192
_ROWS, _WHOLE = "rows.f16", "whole.json"


class CachedRows:
    """A float16 matrix in a file."""

    def __init__(self, path: Path, width: int) -> None:
        self._path = path
        self._width = width

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        # Mapped afresh for each read, so that the pages of a large corpus do not pile up in this process.
        try:
            return np.asarray(np.memmap(self._path, np.float16, "r").reshape(-1, self._width)[rows])
        except (FileNotFoundError, ValueError, IndexError) as error:
            raise WeaktagError(
                f"The cached features in {self._path} were removed or cut short while in use. "
                "Run the same command again, which computes what is missing."
            ) from error


Rows = CachedRows | np.ndarray


def tapped_layers(architecture: Architecture) -> tuple[int, int]:
    """The layers of a frozen encoder that a head reads: those half and three quarters of the way up."""
    return -(-architecture.depth // 2), -(-3 * architecture.depth // 4)


def bytes_per_word(architecture: Architecture) -> int:
    """Of the cache. A frozen encoder has two layers for each word; below tuned layers, about two pieces have one."""
    return 0 if architecture.layers == "all" else 2 * architecture.width * 2


def identity_of(architecture: Architecture, device: Device, precision: Precision, sentences: Sentences) -> object:
    """All that the cached features of a text depend on."""
    if architecture.layers == 0:
        return ["words", architecture.revision, tapped_layers(architecture), device, precision, sentences]
    frozen = 0 if architecture.layers == "all" else architecture.depth - architecture.layers
    return ["pieces", architecture.revision, frozen, device, precision, sentences]


def cache_folder(identity: object) -> Path:
    return home() / "features" / digest_of([_VERSION, identity])


def is_cached(identity: object) -> bool:
    return _is_whole(cache_folder(identity))


def computed_rows(bounds: np.ndarray, width: int, compute: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The same values as `cached_rows`, in memory."""
    rows = np.empty((bounds[-1], width), dtype=np.float16)
    for first, last in pairwise(_chunks(bounds)):
        rows[bounds[first] : bounds[last]] = compute(np.arange(first, last))
    return rows


def cached_rows(
    identity: object,
    width: int,
    bounds: Callable[[], np.ndarray],
    compute: Callable[[np.ndarray], np.ndarray],
    report: Report,
) -> CachedRows:
    """Window `i` has the rows from `bounds()[i]` up to the next, and `compute` gives those of consecutive windows.

    Neither is called while the cache is whole. Processes that want the same rows share the chunks out between them.
    Each chunk's checksum is written after it, so a chunk that is missing or damaged is computed again, and no other.
    """
    folder = cache_folder(identity)
    path = folder / _ROWS
    if _is_whole(folder):
        (folder / _WHOLE).touch()  # Pruning goes by the time of the last use.
        return CachedRows(path, width)

    edges = bounds()
    chunks = _chunks(edges)
    offsets = [int(row) * width * 2 for row in edges[chunks]]
    folder.mkdir(parents=True, exist_ok=True)
    path.open("ab").close()
    _check_room(path, offsets[-1])
    checksums: dict[int, int] = {}
    count = len(chunks) - 1
    for patience in (0, -1):  # First the chunks that nobody else is at, then wait for the others.
        for index in sorted(set(range(count)) - set(checksums)):
            mark, (start, end) = folder / f"{index}.crc", offsets[index : index + 2]
            with suppress(Timeout), FileLock(mark.with_suffix(".lock"), timeout=patience):
                checksum = _checksum(path, start, end) if mark.exists() else None
                if checksum is None or mark.read_bytes() != b"%d" % checksum:
                    report("features", len(checksums), count)
                    rows = compute(np.arange(*chunks[index : index + 2]))
                    with path.open("r+b") as file:
                        file.seek(start)
                        file.write(rows.data)
                    checksum = zlib.crc32(rows.data)
                    mark.write_bytes(b"%d" % checksum)
                checksums[index] = checksum
    (folder / _WHOLE).write_text(json.dumps([[*offsets[i : i + 2], checksums[i]] for i in range(count)]))
    return CachedRows(path, width)


def _check_room(path: Path, needed: int) -> None:
    """A small disk is refused. Taking a sample instead would make the result depend on the free space."""
    free = shutil.disk_usage(path.parent).free
    if free < needed - path.stat().st_size:
        raise WeaktagError(
            f"The encoder's features need {needed / 1e9:.3g} GB in {path.parent.parent}, and its disk has "
            f"{free / 1e9:.3g} GB free. Run `weaktag store prune`, or set WEAKTAG_HOME to a larger disk. Or set "
            f"{LIMIT}={0.8 * free / 1e9:.2g}, with which `train` and `sweep` use a sample of the text."
        )


def _is_whole(folder: Path) -> bool:
    try:
        stat = (folder / _ROWS).stat()
        return _has_checksums(folder / _ROWS, (folder / _WHOLE).read_bytes(), stat.st_size, stat.st_ctime_ns)
    except (FileNotFoundError, ValueError):
        return False


@lru_cache
def _has_checksums(path: Path, listed: bytes, size: int, changed: int) -> bool:
    """The size and the time are arguments so that a process reads an unchanged file once, not for each fit."""
    return all(_checksum(path, start, end) == checksum for start, end, checksum in json.loads(listed))


def _checksum(path: Path, start: int, end: int) -> int:
    with path.open("rb") as file:
        file.seek(start)
        return zlib.crc32(file.read(end - start))


def _chunks(bounds: np.ndarray) -> np.ndarray:
    return np.unique(np.append(np.searchsorted(bounds, np.arange(0, bounds[-1], _CHUNK_ROWS)), len(bounds) - 1))


@dataclass(frozen=True, eq=False)
class Sample:
    """Some sentences of a corpus, in their order."""

    whole: Corpus
    sentences: np.ndarray
    bytes_per_word: int = 0
    limit: int = 0
    """In bytes, if the size of the features is the reason for the sample."""

    @cached_property
    def corpus(self) -> Corpus:
        corpus = Corpus.of(self._records(), complete=self.whole.complete)
        return replace(corpus, outside=self._in_sample(self.whole.outside), soft=self._in_sample(self.whole.soft))

    def _in_sample(self, spans: Sequence[Span]) -> tuple[Span, ...]:
        """What the sample has of each span, at its place there."""
        if not spans:
            return ()
        words = self.whole.sentences.positions(self.sentences)
        edges = np.searchsorted(words, [(span.start, span.end) for span in spans]).tolist()
        return tuple(span.moved(start, end) for span, (start, end) in zip(spans, edges, strict=True) if start < end)

    def _records(self) -> Iterator[Record]:
        kept = iter(np.isin(np.arange(len(self.whole.sentences)), self.sentences).tolist())
        for record in self.whole.records():
            parts = [range(*ends) for ends in pairwise((0, *record.sentence_ends)) if next(kept)]
            if parts:
                words = [record.words[index] for part in parts for index in part]
                starts, unknown = {start for start, _ in words}, {record.words[index] for index in record.unknown}
                yield replace(
                    record,
                    words=words,
                    sentence_ends=np.cumsum([len(part) for part in parts]).tolist(),
                    spans=[span for span in record.spans if span.start in starts],
                    unknown=[index for index, word in enumerate(words) if word in unknown],
                )

    def in_whole(self, entities: Sequence[Span]) -> Spans:
        """The sample's entities at their places in the whole corpus, with the known ones of the other sentences."""
        words = self.whole.sentences.positions(self.sentences)
        moved = [replace(span, start=int(words[span.start]), end=int(words[span.end - 1]) + 1) for span in entities]
        sampled = np.isin(_sentences_of(self.whole), self.sentences)
        others = [replace(span, score=1.0) for span, has in zip(self.whole.entities, sampled, strict=True) if not has]
        return Spans([*moved, *others])

    def as_json(self) -> dict[str, Any]:
        labelled = np.unique(_sentences_of(self.whole))
        return {
            "words": int(self.whole.sentences.lengths[self.sentences].sum()),
            "of_words": self.whole.sentences.word_count,
            "sentences": len(self.sentences),
            "of_sentences": len(self.whole.sentences),
            "labelled_sentences": int(np.isin(labelled, self.sentences).sum()),
            "of_labelled_sentences": len(labelled),
            "limit_gb": self.limit / 1e9,
        }

    @cached_property
    def notice(self) -> str:
        counts = self.as_json()
        return (
            f"Training on a sample: {counts['words']:,} of the {counts['of_words']:,} words, with "
            f"{counts['labelled_sentences']:,} of the {counts['of_labelled_sentences']:,} labelled sentences. The "
            f"encoder's features for the whole text need {counts['of_words'] * self.bytes_per_word / 1e9:.3g} GB, and "
            f"may take {counts['limit_gb']:.3g} GB, as {LIMIT} says."
        )


def sample_within_limit(corpus: Corpus, bytes_per_word: int) -> Sample | None:
    """None if no limit is set, or if the features of the whole corpus are within it.

    Labelled sentences are taken first. The order does not depend on a run's seed, so that seeds share their features.
    """
    text, limit = corpus.sentences, _stated_limit()
    if limit is None or text.word_count * bytes_per_word <= limit:
        return None
    order = np.random.default_rng(0).permutation(len(text))
    priority, sentence_of = np.full(len(text), 2), _sentences_of(corpus)
    priority[sentence_of] = 1
    labels = np.array([span.label for span in corpus.entities])
    for label in corpus.types:  # However rare a type is, the sample has it.
        priority[np.unique(sentence_of[labels == label])[:_FIRST_FOR_EACH_TYPE]] = 0
    order = order[np.argsort(priority[order], kind="stable")]
    count = np.searchsorted(np.cumsum(text.lengths[order]), limit // bytes_per_word, side="right")
    if count < np.sum(priority == 0):
        raise WeaktagError(
            f"The encoder's features may take {limit / 1e9:.3g} GB, which is too little for even a few sentences of "
            f"each type. Raise {LIMIT}."
        )
    return Sample(corpus, np.sort(order[:count]), bytes_per_word, limit)


def examples_of_each_type(corpus: Corpus) -> np.ndarray:
    """The sentences with each type's first few entities, for a sample that must have even the rarest type."""
    seen, early = Counter[str](), []
    for span in corpus.entities:
        seen.update(span.labels)
        early.append(any(seen[label] <= _FIRST_FOR_EACH_TYPE for label in span.labels))
    return np.unique(_sentences_of(corpus)[np.array(early, dtype=bool)])


def _sentences_of(corpus: Corpus) -> np.ndarray:
    """[entities]: the sentence that each is in."""
    return np.searchsorted(corpus.sentences.bounds, [span.start for span in corpus.entities], side="right") - 1


def _stated_limit() -> int | None:
    if not (stated := os.environ.get(LIMIT)):
        return None
    try:
        if float(stated) > 0:
            return math.ceil(float(stated) * 1e9)
    except (ValueError, OverflowError):
        pass
    raise WeaktagError(f"{LIMIT} is {stated!r}. Give a number of gigabytes above 0, such as 50.")
