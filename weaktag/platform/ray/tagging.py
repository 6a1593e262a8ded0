"""`weaktag tag` and `weaktag label` on Ray Data: tasks read the files, and a pool of actors labels the shards."""

import logging
import os
import pickle
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import ray.data

from weaktag.datasets.corpus import Record
from weaktag.datasets.overwriting import check_apart
from weaktag.errors import WeaktagError
from weaktag.models.digests import digest_of, digest_of_files
from weaktag.outputs import claimed, output_folder
from weaktag.platform.ray.capacity import Capacity
from weaktag.platform.ray.session import on_this_node, ray_session
from weaktag.platform.ray.shards.input import FileRead, LargeInput, Reading, Shard
from weaktag.platform.ray.shards.location import Location
from weaktag.platform.ray.shards.output import Labelled, ShardFolder
from weaktag.sources.dictionaries.dictionary import Dictionary
from weaktag.sources.dictionaries.matching import Matcher

_WORKER_BYTES = 700_000_000
"""The memory that a worker needs beside its model."""
_PROGRESS_SECONDS = 30
Label = Callable[[Iterable[Record]], Iterable[Record]]
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labeller:
    identity: Mapping[str, Any]
    inputs: Sequence[str | Path]
    content: Callable[[], Any]
    """Read by the driver and sent through Ray's object store, since workers may not see the driver's disk."""
    load: Callable[[Any], Label]
    model_bytes: int = 0

    @classmethod
    def of_tagger(cls, model: Path, threshold: float) -> "Labeller":
        paths = [path for path in model.rglob("*") if path.is_file()]

        def content() -> dict[Path, bytes]:
            return {path.relative_to(model): path.read_bytes() for path in paths}

        def load(files: Mapping[Path, bytes]) -> Label:
            from weaktag.models.loading import load_tagger

            with tempfile.TemporaryDirectory() as folder:
                for name, data in files.items():
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / name).write_bytes(data)
                tagger = load_tagger(Path(folder))
            return lambda records: tagger.tag_records(records, threshold)

        identity = {"model or dictionary": digest_of_files(paths), "--threshold": threshold}
        return cls(identity, [model], content, load, sum(path.stat().st_size for path in paths))

    @classmethod
    def of_dictionary(cls, terms: Dictionary, case: str, paths: Sequence[str]) -> "Labeller":
        Matcher(Dictionary({}), case)  # A wrong --case is refused before Ray starts.
        identity = {"model or dictionary": terms.digest, "--case": case}
        return cls(identity, paths, lambda: terms, lambda sent: Matcher(sent, case).label)


def write_shards(labeller: Labeller, given: tuple[LargeInput, dict[str, Any]], output: str, to: str | None) -> None:
    """Label what `output` does not hold yet of an input, which is given as `LargeInput.open` returns it."""
    source, files = given
    folder = ShardFolder(Location.of(output if "://" in output else output_folder(output, "dataset")), to or "jsonl")
    check_apart([source.place.name, *labeller.inputs], folder.place.name)
    with claimed(Path(folder.place.name)):
        if gone := folder.begin({**labeller.identity, "way of reading": digest_of(source.manner)}, files):
            log.warning("The shards of files that have left the input stay, such as those of %s.", min(gone))
        errors: list[str] = []
        if left := folder.unfinished(list(files)):
            log.info("%d of %d files to do.", len(left), len(files))
            with ray_session():
                # Again only for files with documents, whose numbers depend on the files before them.
                for _ in range(2):
                    if left and not errors:
                        size = sum(files[reading.name].size for reading in left)
                        errors = _collect(_pipeline(labeller, source, left, size, folder), folder)
                        left = folder.unfinished(list(files))
        if errors or left:
            raise WeaktagError(
                f"{min(errors, default='The input changed while it was read.')} Not finished: {len(left)} of "
                f"{len(files)} files. The same command does only those."
            )
    log.info("%s holds the records of %d file%s.", folder.place.shown, len(files), "s" * (len(files) > 1))


def _pipeline(labeller: Labeller, source: LargeInput, left: list[Reading], size: int, folder: ShardFolder) -> Any:
    """Each row is one pickled value, since records have whatever fields the input had and fit no one schema."""

    def read(batch: Mapping[str, Iterable[bytes]]) -> Iterator[dict[str, list[bytes]]]:
        for reading in batch["item"]:
            for item in source.shards(pickle.loads(reading)):
                yield {"item": [pickle.dumps(item)]}

    capacity = Capacity.now()
    gpus = int(bool(labeller.model_bytes and capacity.most_gpus))
    workers = sum(machine.slots(1, gpus) for machine in capacity.scalable or capacity.nodes)
    if not gpus and not capacity.scalable:
        workers = min(workers, ray.cluster_resources()["memory"] // (_WORKER_BYTES + 2 * labeller.model_bytes))
    workers = max(1, int(min(workers, len(left) + size // source.shard_words)))
    log.info("Starting up to %d worker%s on %s.", workers, "s" * (workers > 1), "GPUs" if gpus else "CPUs")
    # Or Ray Data starts an actor for usage statistics, and polls port 9090 for a Prometheus server.
    os.environ["RAY_DATA_USAGE_DISABLED"] = "1"
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # Only after its import, which sets the level.
    rows = ray.data.from_items([pickle.dumps(reading) for reading in left])
    rows.context.enable_progress_bars = rows.context.print_on_execution_start = False
    rows.context.target_max_block_size = 1  # Each shard goes to the actors as soon as it is read.
    return rows.map_batches(
        read,
        batch_size=None,
        compute=ray.data.TaskPoolStrategy(size=min(workers, os.cpu_count() or 1) if source.place.local else workers),
        num_cpus=0,  # The actors hold every core.
        label_selector=on_this_node() if source.place.local else None,
    ).map_batches(
        _Worker,
        batch_size=None,
        fn_constructor_args=(labeller.load, [ray.put(labeller.content())], folder),
        compute=ray.data.ActorPoolStrategy(
            min_size=1, initial_size=workers, max_size=workers, max_tasks_in_flight_per_actor=2
        ),
        num_cpus=1,
        num_gpus=gpus,
    )


class _Worker:
    def __init__(self, load: Callable[[Any], Label], content: list[Any], folder: ShardFolder) -> None:
        self._load, [self._content], self._folder = load, content, folder

    @cached_property
    def _label(self) -> Label:
        return self._load(ray.get(self._content))

    def __call__(self, batch: Mapping[str, Iterable[bytes]]) -> dict[str, list[bytes]]:
        return {"item": [pickle.dumps(self._done(pickle.loads(item))) for item in batch["item"]]}

    def _done(self, item: Shard | FileRead) -> Labelled | FileRead | WeaktagError:
        if isinstance(item, FileRead):
            return item
        try:
            labelled = self._folder.encode(Shard(item.name, item.number, list(self._label(item.records))))
            # Only the driver is sure to see a folder.
            return labelled if self._folder.place.local else self._folder.add_shard(labelled)
        except WeaktagError as error:
            return error


def _collect(results: Any, folder: ShardFolder) -> list[str]:
    """Take in the results as they come, and give the errors of the files that could not be read."""
    errors, words, spans, said = [], 0, 0, time.monotonic()
    for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
        for result in map(pickle.loads, batch["item"]):
            if isinstance(result, WeaktagError):
                raise result
            if isinstance(result, Labelled):
                folder.add_shard(result)
                words, spans = words + result.words, spans + result.spans
            elif result.error:
                log.warning("%s", result.error)
                errors.append(result.error)
            else:
                folder.add_end(result)
                for warning in result.warnings:
                    log.warning("%s", warning)
        if time.monotonic() - said > _PROGRESS_SECONDS:
            said = time.monotonic()
            log.info("%s words so far.", f"{words:,}")
    log.info("Wrote %s words with %s entities.", f"{words:,}", f"{spans:,}")
    return errors
