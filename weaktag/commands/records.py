"""The commands that read records and train nothing: `label`, `tag`, `convert` and `score`."""

import logging
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from weaktag.commands.options import ConvertOptions, LabelOptions, ScoreOptions, TagOptions, WritingOptions
from weaktag.datasets.corpus import Record
from weaktag.datasets.files import (
    ReadOptions,
    read_records,
    record_json,
    write_records,
)
from weaktag.datasets.formats.output import Records
from weaktag.datasets.in_memory import Input, Texts
from weaktag.datasets.overwriting import check_apart
from weaktag.errors import WeaktagError, check_system
from weaktag.evaluation.alignment import Labelled, score_files
from weaktag.garbage import collecting_garbage_seldom
from weaktag.models.loading import description_of
from weaktag.options import SOURCE_OPTIONS
from weaktag.outputs import lasting
from weaktag.platform.run_folder import RESULT, load, model_folder
from weaktag.sources.catalogue import SourceSet
from weaktag.sources.labelling import Labels
from weaktag.sources.preparation import incomplete_copy, options_for, read_scoring_set, reading_gold

log = logging.getLogger(__name__)

_ONLY_LOCAL = "Here --runner ray takes only {}. Other sources run in one process: leave out --runner ray."


def label(input: Texts, **options: Any) -> Records:
    """Label text with dictionaries, patterns, files of spans, taggers and a language model, without training anything.

    Args:
        input: A path, a benchmark's name, a list of strings or of records, or a table.
        options: Those of `weaktag label`, with underscores, such as `dictionary={"CROP": ["maize"]}`.

    Returns:
        A list with a record for each text, as `weaktag label` writes them.

    Raises:
        WeaktagError: An argument or an input is wrong, or there is no source.
    """
    for name in sorted(options.keys() & {*WritingOptions.model_fields, "runner"}):
        raise WeaktagError(f"label returns its records, so it has no option {name!r}. The command writes files.")
    return Records(map(record_json, _labelled(LabelOptions.of(input, **options), [])))


def write_labels(options: LabelOptions) -> list[dict[str, Any]]:
    """`weaktag label`. Returns what each source gave, if several were combined."""
    sources: list[dict[str, Any]] = []
    if options.runner == "local":
        _write(_labelled(options, sources), options, options.files)
        return sources
    check_system("--runner ray")
    if options.clean:
        raise WeaktagError("--clean checks the sources in one process. Leave out --clean or --runner ray.")
    chosen = SourceSet(options)
    if not (chosen.only_terms and (terms := chosen.dictionary)):
        raise WeaktagError(_ONLY_LOCAL.format("dictionaries of terms"))
    from weaktag.platform.ray.tagging import label_to_shards

    label_to_shards(
        terms,
        str(options.input),
        str(options.output),
        options.reading,
        to=options.to,
        case=options.case,
        id_threshold=options.id_threshold,
        keep_labels=options.keep_labels,
        dictionary_files=list(map(str, options.dictionary)),
    )
    return sources


def _labelled(options: LabelOptions, sources: list[dict[str, Any]]) -> Iterator[Record]:
    if not options.given:
        raise WeaktagError(f"There is nothing to label with. Give {SOURCE_OPTIONS}, or a language model with --llm.")
    chosen, clean = SourceSet(options, options.reading.splitter), read_scoring_set(options, "clean", options.clean)
    records = read_records(options.input, options.reading, labels=options.keep_labels)
    labels = Labels(records, chosen, keep_labels=options.keep_labels, clean=clean)
    yield from chosen.overrides(options.id_threshold).linker.linked(labels.records())
    sources += labels.sources


def tag(options: TagOptions) -> None:
    """`weaktag tag`. In Python, `weaktag.load` gives the tagger itself."""
    folder = model_folder(options.run)

    def tagged() -> Iterator[Record]:
        reading = _reading_for(folder, options)
        records = read_records(options.input, reading, labels=False)
        records = chain(list(islice(records, 1)), records)  # A wrong input is refused before the model loads.
        chosen, tagger = SourceSet(options, reading.splitter), load(folder)
        overrides, found, kept = chosen.overrides(options.id_threshold), False, Counter[str]()
        tagger.add(overrides)
        for record in tagger.tag_records(records, options.threshold):
            found = found or bool(record.spans)
            kept.update(name for span in record.spans for name in span.sources)
            yield record
        for named in chosen:
            named.finish()
            name, given = named.name, overrides.found[named.name]
            level = logging.INFO if given else logging.WARNING
            log.log(level, "%s: spans found: %d; among the entities: %d.", name, given, kept[name])
        if options.threshold and not found:
            log.warning("No entity has a score of %g or more. Leave out --threshold to see all.", options.threshold)

    if options.runner == "local":
        _write(tagged(), options, [options.input, folder, folder.parent / RESULT, *options.files])
        return
    check_system("--runner ray")
    if options.labels or options.tagger or options.source:
        raise WeaktagError(_ONLY_LOCAL.format("dictionaries and patterns"))
    from weaktag.platform.ray.tagging import tag_to_shards

    reading = _reading_for(folder, options)
    changed = options.given or options.id_threshold is not None
    tag_to_shards(
        folder,
        str(options.input),
        str(options.output),
        reading,
        to=options.to,
        threshold=options.threshold,
        overrides=SourceSet(options).overrides(options.id_threshold) if changed else None,
        dictionary_files=list(map(str, options.dictionary)),
    )


def _reading_for(tagger: Path, options: TagOptions) -> ReadOptions:
    """Text is split by the rules that the tagger was trained with, in another language only if one is named."""
    splitter = description_of(tagger).splitter
    return replace(options.reading, splitter=replace(splitter, language=options.language or splitter.language))


def convert(options: ConvertOptions) -> None:
    """`weaktag convert`."""
    reading = replace(options.reading, partial=options.partial)

    def converted() -> Iterator[Record]:
        if options.keep_share is None:
            yield from read_records(options.input, reading)
        else:
            yield from incomplete_copy(options.input, reading, options.keep_share, options.seed)[0].records()

    _write(converted(), options, [options.input])


def score(gold: Texts, predicted: Texts, **options: Any) -> dict[str, Any]:
    """Score one labelling of a text against another.

    Args:
        gold: The right labels: a path, a name such as `wikigold:test`, a list of records, or a table.
        predicted: The same text with the labels to score, such as the result of `tag` or `label`.
        options: Those of `weaktag score`, with underscores. With `partial=True`, only recall is measured.

    Returns:
        What `weaktag score --json` prints: `precision`, `recall` and `f1` under `strict`, under `relaxed`, and under
        each type in `types`. All are fractions.

    Raises:
        WeaktagError: An argument is wrong, or the two have different text.
    """
    given = ScoreOptions.of(gold, predicted, **options)
    with collecting_garbage_seldom():
        with reading_gold():
            truth = Labelled.read(
                given.gold, replace(given.reading, tag_column=given.gold_column, partial=given.partial)
            )
        reading = options_for(given.predicted, given.gold, given.reading, given.tag_column)
        return score_files(truth, Labelled.read(given.predicted, reading))


def _write(records: Iterable[Record], options: WritingOptions, inputs: Sequence[Input | Path]) -> None:
    """`records` is lazy, so a wrong output is refused before any work is done."""
    path = None if options.output in (None, "-") else lasting(str(options.output), "output")
    check_apart(inputs, path)
    write_records(records if path is None or options.overwrite else _unless_taken(path, records), path, options.to)
    sys.stdout.flush()  # Here a closed pipe ends the command quietly; at exit, Python would complain.


def _unless_taken(path: Path, records: Iterable[Record]) -> Iterator[Record]:
    """A file may hold a user's corrections. It is looked for again at the end, as the records may have taken hours."""
    for part in (records, ()):
        if path.is_file() and path.stat().st_size:
            raise WeaktagError(f"{path} exists. Replace it with --overwrite, or choose another name with -o.")
        yield from part
