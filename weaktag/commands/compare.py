"""`weaktag compare`: tag one text with two taggers, and say what changed and why."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

from weaktag.commands.options import CompareOptions
from weaktag.datasets.corpus import Corpus, Sentences
from weaktag.datasets.files import ReadOptions, checked_records, may_be_complete
from weaktag.datasets.formats.input_file import InputFile
from weaktag.datasets.formats.output import text_output
from weaktag.datasets.formats.tables import read_parquet
from weaktag.datasets.in_memory import Texts
from weaktag.datasets.overwriting import check_apart
from weaktag.datasets.record import Record
from weaktag.datasets.spans import Span
from weaktag.datasets.tags import join_words
from weaktag.datasets.words import Splitter
from weaktag.errors import WeaktagError
from weaktag.evaluation.changes import Changes
from weaktag.evaluation.provenance import Provenance, differences, explanation, gaps
from weaktag.evaluation.reports import compare_page
from weaktag.evaluation.scores import was_seen
from weaktag.migrations import RUN, TRAINING_LABELS
from weaktag.models.loading import description_of
from weaktag.outputs import lasting
from weaktag.platform.run_folder import FILES, LABELS, MODEL, RESULT, TEXT, load, model_folder
from weaktag.sources.preparation import reading_gold

log = logging.getLogger(__name__)

_OWN_PAGE = b'<meta name="generator" content="weaktag compare">'


class Comparison(dict[str, Any]):
    """What `weaktag compare --json` prints. A notebook shows it as the page."""

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{escape(compare_page(self))}" width="100%" height="600"></iframe>'


def compare(run_a: str | Path, run_b: str | Path, input: Texts, **options: Any) -> Comparison:
    """Tag a text with two taggers, and find the entities that the second has won, lost and retyped.

    Args:
        run_a: The earlier tagger: the folder of a run, a sweep or an ONNX export.
        run_b: The later one.
        input: A path, a benchmark's name, a list of strings or of records, or a table. Its spans, if any, are the gold.
        options: Those of `weaktag compare`, with underscores. `output` is a file for the page.

    Returns:
        What `weaktag compare --json` prints, such as `f1_a`, `f1_b`, `won` and `lost`. A notebook shows the page.

    Raises:
        WeaktagError: A folder holds no tagger, the input is wrong, or `output` holds something else.
    """
    given = CompareOptions.of(run_a, run_b, input, **options)
    folders = [model_folder(run) for run in (given.run_a, given.run_b)]
    page = None if given.output is None else lasting(given.output, "page")
    check_apart([given.input, *folders, *(folder.parent / name for folder in folders for name in FILES)], page)
    if page:
        _check_free(page)
    splitters = [description_of(folder).splitter for folder in folders]
    reading = replace(given.reading, splitter=splitters[0], tag_column=given.gold_column, partial=given.partial)
    with reading_gold():
        records = list(checked_records(given.input, reading, labels=True, gold=True))
    changes = Changes(records, *(_found(folder, records, splitters[0]) for folder in folders))
    complete = may_be_complete(given.input, reading) and not any(record.unknown for record in records)
    runs = list(map(_provenance, (given.run_a, given.run_b), folders))
    text = Sentences.of_records(records)
    warnings = [*_scoring_warnings(runs, folders, text, {span.label for span in changes.gold})] if changes.gold else []
    result = {
        "run_a": runs[0].name,
        "run_b": runs[1].name,
        "input": str(given.input),
        "sentences": len(text),
        "gold": ("complete" if complete else "partial") if changes.gold else None,
        **changes.scores(complete),
        **changes.groups(partial(explanation, runs[0], runs[1])),
        "differences": differences(*runs),
        "notices": list(gaps(*runs)),
        "warnings": warnings,
    }
    for warning in warnings:
        log.warning(warning)
    if page:
        _check_free(page)
        with text_output(page) as file:
            file.write(compare_page(result))
    return Comparison(result)


def _check_free(page: Path) -> None:
    """Only an earlier comparison is replaced."""
    if page.suffix.lower() not in (".html", ".htm"):
        raise WeaktagError(f"-o names the page, so {page} should end in .html. For JSON, give --json.")
    if page.exists() and (page.is_dir() or _OWN_PAGE not in (page.read_bytes() or _OWN_PAGE)):
        raise WeaktagError(f"{page} exists, and is no comparison. Choose another name with -o.")


def _found(folder: Path, records: Sequence[Record], read_with: Splitter) -> list[Sequence[Span]]:
    """Each record's spans, as `weaktag tag` finds them: raw text is split by the tagger's own rules."""
    tagger = load(folder)
    resplit = tagger.splitter != read_with
    plain = (tagger.splitter.segment(it.text) if resplit and not it.presplit else it.without_labels() for it in records)
    return [record.spans for record in tagger.tag_records(plain)]


def _provenance(given: Path, model: Path) -> Provenance:
    run = model.resolve().parent  # A review links to the model of its latest run.
    if model.resolve().name != MODEL:
        return Provenance(str(given), None, None)
    return Provenance(str(given), RUN.read(run / RESULT), TRAINING_LABELS.read(run / LABELS))


def _scoring_warnings(
    runs: Sequence[Provenance], folders: Sequence[Path], text: Sentences, types: set[str]
) -> Iterator[str]:
    for run, folder in zip(runs, folders, strict=True):
        if types.isdisjoint(own := description_of(folder).types):
            yield f"{run.name} has none of the gold's types: {', '.join(own)} against {', '.join(sorted(types))}."
        if run.result and was_seen(text, [Corpus.of(_trained_on(run, folder.resolve().parent / TEXT), complete=False)]):
            yield f"{run.name} was trained on many of these sentences, so its score is no validation score."


def _trained_on(run: Provenance, text: Path) -> Iterator[Record]:
    for sentence in run.labels["clean"] if run.labels else ():
        words = sentence["text"].split(" ")
        yield Record(*join_words(words), (len(words),))
    # A tagger of clean sentences alone keeps a text that it has not learnt from.
    if text.is_file() and not (run.labels and run.labels["clean"] and not run.labels["strings"]):
        with suppress(WeaktagError), InputFile(text, ReadOptions()) as file:
            yield from read_parquet(file)
