"""`weaktag tag` and `weaktag label` on Ray Data: tasks read the files, and a pool of actors labels the shards.

Ray Data's own readers and writers will not do. Its readers know none of weaktag's formats and give no line numbers,
and its writers cannot say which part of the input a file holds, which resuming needs.
"""

import json
import logging
import os
import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from weaktag.datasets.corpus import Record
from weaktag.datasets.files import ReadOptions
from weaktag.datasets.overwriting import check_apart
from weaktag.errors import WeaktagError
from weaktag.models.digests import digest_of_files
from weaktag.models.loading import is_export, load_tagger
from weaktag.outputs import locked, output_folder
from weaktag.platform.location import Location
from weaktag.platform.ray.session import ATTEMPTS, Capacity, on_this_node, ray_session
from weaktag.platform.ray.shards import EncodedShard, FileEnd, LargeInput, Shard, ShardFolder, UnfinishedFile
from weaktag.sources.dictionaries.dictionary import Dictionary
from weaktag.sources.dictionaries.linking import Linker
from weaktag.sources.dictionaries.matching import Matcher
from weaktag.sources.overrides import Overrides
from weaktag.throttle import Throttle

_WORKER_BYTES = 700_000_000
"""The memory that a worker needs beside its model."""
_PROGRESS_SECONDS = 30
_Label = Callable[[Iterable[Record]], Iterable[Record]]
_Result = EncodedShard | FileEnd | WeaktagError
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class _Labeller:
    """A tagger or a dictionary, with all of its content, since workers may not see the driver's disk."""

    load: Callable[[], _Label]
    identity: Mapping[str, Any]
    files: Sequence[str | Path]
    """Where it came from, so that the output does not replace it."""
    model_bytes: int = 0
    can_use_gpu: bool = False


def tag_to_shards(
    model: Path,
    source: str,
    output: str,
    options: ReadOptions,
    *,
    to: str | None = None,
    threshold: float = 0.0,
    overrides: Overrides | None = None,
    dictionary_files: Sequence[str | Path] = (),
) -> None:
    """Tag a file, folder or S3 prefix with the tagger or export in `model`. Called again, it does what is missing.

    `output` is a folder or an S3 prefix, and `to` the format of its shards: `jsonl`, as by default, or `parquet`.
    `overrides` are terms and patterns, read from `dictionary_files`, to add to those that the model carries.
    """
    paths = [path for path in model.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    content = {path.relative_to(model): path.read_bytes() for path in paths}
    added = json.dumps(overrides.as_json()) if overrides else ""
    labeller = _Labeller(
        load=partial(_load_tagger, content, added, threshold),
        identity={
            "model or dictionary": digest_of_files(paths),
            "--threshold": threshold,
            "--dictionary, --pattern or an option of theirs": sha256(added.encode()).hexdigest() if added else None,
        },
        files=[model, *dictionary_files],
        model_bytes=sum(map(len, content.values())) + len(added),
        can_use_gpu=not is_export(model),
    )
    _write_shards(labeller, source, output, options, to, keep_labels=False)


def label_to_shards(
    terms: Dictionary,
    source: str,
    output: str,
    options: ReadOptions,
    *,
    to: str | None = None,
    case: str = "smart",
    id_threshold: float | None = None,
    keep_labels: bool = False,
    dictionary_files: Sequence[str | Path] = (),
) -> None:
    """As `tag_to_shards`, with a dictionary of terms that was read from `dictionary_files`."""
    identity = {"model or dictionary": terms.digest, "--case": case, "--id-threshold": id_threshold}
    labeller = _Labeller(
        load=partial(_load_terms, terms, case, id_threshold), identity=identity, files=dictionary_files
    )
    _write_shards(labeller, source, output, options, to, keep_labels)


def _load_terms(terms: Dictionary, case: str, id_threshold: float | None) -> _Label:
    matcher, linker = Matcher(terms, case), Linker([(terms, {})], id_threshold)
    return lambda records: linker.linked(matcher.label(records))


def _load_tagger(content: Mapping[Path, bytes], added: str, threshold: float) -> _Label:
    with tempfile.TemporaryDirectory() as folder:
        for name, data in content.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        tagger = load_tagger(Path(folder))
    if added:
        tagger.add(Overrides.of_json(json.loads(added)))
    return lambda records: tagger.tag_records(records, threshold, streamed=False)


def _write_shards(
    labeller: _Labeller, given: str, output: str, options: ReadOptions, to: str | None, keep_labels: bool
) -> None:
    source, files = LargeInput.open(given, options, keep_labels)
    folder = ShardFolder(Location.of(output if "://" in output else output_folder(output, "dataset")), to or "jsonl")
    check_apart([source.place.address, *labeller.files], folder.place.address)
    with locked(Path(folder.place.address)):
        if gone := folder.begin({**labeller.identity, "way of reading": source.settings()}, files):
            log.warning("The shards of files that have left the input stay, such as those of %s.", min(gone))
        errors: list[str] = []
        if left := folder.unfinished(files):
            log.info("%d of %d files to do.", len(left), len(files))
            with ray_session():
                # The second pass is for files with documents, whose numbers depend on the files before them.
                for _ in range(2):
                    if left and not errors:
                        size = sum(files[file.name].size for file in left)
                        errors = _collect(_results(labeller, source, left, size, folder), folder)
                        left = folder.unfinished(files)
        if errors or left:
            raise WeaktagError(
                f"{min(errors, default='The input changed while it was read.')} Not finished: {len(left)} of "
                f"{len(files)} files. The same command does only those."
            )
    log.info("%s holds the records of %d file%s.", folder.place.shown, len(files), "s" * (len(files) > 1))


def _results(
    labeller: _Labeller, source: LargeInput, left: list[UnfinishedFile], size: int, folder: ShardFolder
) -> Iterator[_Result]:
    """Run the pipeline. Each row is one pickled value, since records keep the input's own fields and fit no schema."""
    import ray.data

    def read(batch: Mapping[str, Iterable[bytes]]) -> Iterator[dict[str, list[bytes]]]:
        for file in batch["item"]:
            for item in source.shards(pickle.loads(file)):
                yield {"item": [pickle.dumps(item)]}

    workers, gpus = _pool(labeller, Capacity.now(), shards=len(left) + size // source.shard_words)
    log.info("Starting up to %d worker%s on %s.", workers, "s" * (workers > 1), "GPUs" if gpus else "CPUs")
    # Or Ray Data starts an actor for usage statistics, and polls port 9090 for a Prometheus server.
    os.environ["RAY_DATA_USAGE_DISABLED"] = "1"
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # Only after its import, which sets the level.
    load = ray.put(labeller.load)  # The model is sent to each node once.
    rows = ray.data.from_items([pickle.dumps(file) for file in left])
    rows.context.enable_progress_bars = rows.context.print_on_execution_start = False
    rows.context.target_max_block_size = 1  # Each shard goes to the actors as soon as it is read.
    with warnings.catch_warnings():
        # Ray Data retries without limit by default, and has no other way yet to be given one.
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
        rows = rows.map_batches(
            read,
            batch_size=None,
            compute=ray.data.TaskPoolStrategy(
                size=min(workers, os.cpu_count() or 1) if source.place.local else workers
            ),
            num_cpus=0,  # The actors hold every core.
            label_selector=on_this_node() if source.place.local else None,
            max_retries=ATTEMPTS - 1,
        ).map_batches(
            _Worker,
            batch_size=1,
            fn_constructor_args=(lambda: ray.get(load)(), folder),
            compute=ray.data.ActorPoolStrategy(
                min_size=1, initial_size=workers, max_size=workers, max_tasks_in_flight_per_actor=2
            ),
            num_cpus=1,
            num_gpus=gpus,
            max_task_retries=ATTEMPTS - 1,  # For each shard. An actor may be restarted any number of times.
        )
    try:
        for batch in rows.iter_batches(batch_size=None, prefetch_batches=0):
            yield from map(pickle.loads, batch["item"])
    except ray.exceptions.RayTaskError:
        raise
    except ray.exceptions.RayError as error:
        raise WeaktagError(
            f"Ray gave up on a shard after {ATTEMPTS} attempts. If its workers died, the likely cause is lack of "
            "memory: use larger nodes, or split very large files and records. Finished shards are kept, and the same "
            f"command does the rest. Ray said: {str(error).strip()[-400:]}"
        ) from error


def _pool(labeller: _Labeller, capacity: Capacity, shards: int) -> tuple[int, int]:
    """How many actors to start, and the GPUs of each."""
    gpus = int(labeller.can_use_gpu and capacity.most_gpus > 0)
    workers = min(capacity.slots(1, gpus), shards)
    if not gpus and not capacity.scalable:
        memory = sum(node.memory for node in capacity.nodes)
        workers = min(workers, int(memory // (_WORKER_BYTES + 2 * labeller.model_bytes)))
    return max(1, workers), gpus


class _Worker:
    """Labels shards. It loads the model with its first one, so that a failure to load counts among its attempts."""

    def __init__(self, load: Callable[[], _Label], folder: ShardFolder) -> None:
        self._load, self._folder = cache(load), folder

    def __call__(self, batch: Mapping[str, Iterable[bytes]]) -> dict[str, list[bytes]]:
        return {"item": [pickle.dumps(self.labelled(pickle.loads(item))) for item in batch["item"]]}

    def labelled(self, item: Shard | FileEnd) -> _Result:
        """A user's mistake is returned and not raised, so that it reaches the driver as its one message."""
        if isinstance(item, FileEnd):
            return item
        try:
            records = list(self._load()([*item.earlier, *item.records]))[len(item.earlier) :]
            encoded = self._folder.encode(Shard(item.name, item.number, records))
            # Only the driver is sure to see a local folder.
            return encoded if self._folder.place.local else self._folder.add_shard(encoded)
        except WeaktagError as error:
            return error


def _collect(results: Iterable[_Result], folder: ShardFolder) -> list[str]:
    """Write the results as they come, and give the errors of the files that could not be read."""
    errors, words, spans, progress = [], 0, 0, Throttle(_PROGRESS_SECONDS)
    for result in results:
        if isinstance(result, WeaktagError):
            raise result
        if isinstance(result, EncodedShard):
            folder.add_shard(result)
            words, spans = words + result.words, spans + result.spans
        elif result.error:
            log.warning("%s", result.error)
            errors.append(result.error)
        else:
            folder.add_end(result)
            for warning in result.warnings:
                log.warning("%s", warning)
        if progress.due():
            log.info("%s words so far.", f"{words:,}")
    log.info("Wrote %s words with %s entities.", f"{words:,}", f"{spans:,}")
    return errors
