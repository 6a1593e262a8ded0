"""Commands that read one corpus and write another, or score it."""

import json
import logging
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from weaktag.cli import options as o
from weaktag.cli.tables import print_scores, print_sources
from weaktag.datasets.overwriting import check_apart
from weaktag.errors import WeaktagError, check_system, unknown_name

if TYPE_CHECKING:
    from weaktag.datasets.corpus import Corpus, Record
    from weaktag.datasets.formats.input_file import ReadOptions
    from weaktag.sources.gathering import Gathered

log = logging.getLogger(__name__)

_ONLY_LOCAL = (
    "--runner ray takes one tagger, or dictionaries of terms. Other sources are weighed over the whole text, in one "
    "process: leave out --runner ray."
)


def tag(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a run, a sweep or an ONNX export.")],
    source: o.Input,
    output: o.Output = None,
    to: o.OutputFormat = None,
    threshold: Annotated[float, typer.Option(metavar="P", help="Leave out entities with a lower score.")] = 0.0,
    runner: o.FileRunner = "local",
    dictionary: o.Dictionary = None,
    case: o.Case = "smart",
    type: o.Type = None,
    pattern: o.Patterns = None,
    labels: o.Labels = None,
    tagger: o.Taggers = None,
    map: o.Map = None,
    trust: o.Trust = None,
    combine: o.Combine = "estimate",
    format: o.Format = None,
    word_column: o.WordColumn = None,
    text_column: o.TextColumn = None,
    record: o.Record = None,
    language: o.Language = None,
) -> None:
    """Find the entities in text with a trained tagger. With sources, their spans are weighed with the tagger's."""
    from weaktag.datasets.files import ReadOptions, read_records
    from weaktag.datasets.languages import language_code
    from weaktag.models.loading import splitter_of
    from weaktag.options import Matching
    from weaktag.platform.run_folder import RESULT, load, model_folder

    if not 0 <= threshold <= 1:
        raise WeaktagError(f"--threshold is {threshold:g}, but scores lie between 0 and 1. Try --threshold 0.9.")
    matching = Matching.of(locals())
    folder = model_folder(run)
    if not (on_ray := _on_ray(runner, source, output)):
        check_apart([source, folder, folder.parent / RESULT, *matching.files], output)
    elif matching.given:
        raise WeaktagError(_ONLY_LOCAL)
    splitter = splitter_of(folder)
    if language is not None:
        splitter = replace(splitter, language=language_code(language))
    options = ReadOptions(format, word_column, text_column=text_column, record=record, splitter=splitter)
    if on_ray:
        from weaktag.platform.ray.shards.input import LargeInput
        from weaktag.platform.ray.tagging import Labeller, write_shards

        large = LargeInput.open(source, options, labels=False)
        write_shards(Labeller.of_tagger(folder, threshold), large, str(output), to)
        return
    records = read_records(source, options, labels=False)
    first = list(islice(records, 1))  # A wrong input is refused before the model loads.

    if matching.given:
        from weaktag.sources.existing import find_tagger
        from weaktag.sources.gathering import Gatherer, read_dictionaries
        from weaktag.sources.labelling import MODEL
        from weaktag.sources.text import Text

        gatherer = Gatherer(matching, read_dictionaries(matching), splitter, find_tagger)

        def gather() -> "Gathered":
            return gatherer.gather(Text(load(folder).tag_records(chain(first, records))), own=MODEL)

        _write(_combined(gather, threshold), output, to)
        return

    def tagged() -> Iterable["Record"]:  # So is a wrong output, as this starts when the writer asks for a record.
        yield from load(folder).tag_records(chain(first, records), threshold)

    _write(tagged(), output, to)


def label(
    source: o.Input,
    output: o.Output = None,
    to: o.OutputFormat = None,
    dictionary: o.Dictionary = None,
    case: o.Case = "smart",
    type: o.Type = None,
    pattern: o.Patterns = None,
    labels: o.Labels = None,
    tagger: o.Taggers = None,
    map: o.Map = None,
    trust: o.Trust = None,
    combine: o.Combine = "estimate",
    clean: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Annotated sentences to check the sources on.", rich_help_panel=o.MATCHING),
    ] = None,
    keep_labels: Annotated[
        bool, typer.Option("--keep-labels", help="Keep the input's own labels, as `train` does, and add to them.")
    ] = False,
    runner: o.FileRunner = "local",
    format: o.Format = None,
    word_column: o.WordColumn = None,
    tag_column: o.TagColumn = None,
    text_column: o.TextColumn = None,
    utf16: o.Utf16 = False,
    record: o.Record = None,
    language: o.Language = None,
) -> None:
    """Label text with dictionaries, patterns, files of spans and taggers, and say what each gave."""
    from weaktag.datasets.files import ReadOptions, read_records
    from weaktag.datasets.words import Splitter
    from weaktag.options import SOURCE_OPTIONS, Matching
    from weaktag.sources.dictionaries.dictionary import merged
    from weaktag.sources.dictionaries.matching import Matcher
    from weaktag.sources.gathering import Gatherer, lone_dictionary, read_dictionaries
    from weaktag.sources.preparation import options_for
    from weaktag.sources.text import Text

    matching = Matching.of(locals())
    if not matching.given:
        raise WeaktagError(f"There is nothing to label with. Give {SOURCE_OPTIONS}.")
    if not (on_ray := _on_ray(runner, source, output)):
        check_apart([source, *matching.files, *filter(None, [clean])], output)
    elif clean:
        raise WeaktagError("--clean checks the sources in one process. Leave out --clean or --runner ray.")
    dictionaries = read_dictionaries(matching)
    options = ReadOptions(
        format, word_column, tag_column, text_column, utf16, record=record, splitter=Splitter.of(language)
    )
    if on_ray:
        if not (terms := lone_dictionary(matching, {"": merged(dictionaries)} if dictionaries else {})):
            raise WeaktagError(_ONLY_LOCAL)
        from weaktag.platform.ray.shards.input import LargeInput
        from weaktag.platform.ray.tagging import Labeller, write_shards

        large = LargeInput.open(source, options, labels=keep_labels)
        write_shards(Labeller.of_dictionary(terms, case, matching.dictionary), large, str(output), to)
    elif not clean and (terms := lone_dictionary(matching, dictionaries)):
        matcher = Matcher(terms, case)
        _write(matcher.label(read_records(source, options, labels=keep_labels)), output, to)
        for line in matcher.summary.lines():
            log.log(logging.INFO if matcher.summary.spans else logging.WARNING, line)
    else:
        from weaktag.sources.existing import find_tagger

        gatherer = Gatherer(matching, dictionaries, options.splitter, find_tagger)
        gold = _read_clean(clean, options_for(clean, source, options, None)) if clean else None
        records = read_records(source, options, labels=keep_labels)
        _write(_combined(lambda: gatherer.gather(Text(records), clean=gold)), output, to)


def convert(
    source: o.Input,
    output: o.Output = None,
    to: o.OutputFormat = None,
    seed: o.Seed = 0,
    keep_share: o.KeepShare = None,
    partial: Annotated[bool, typer.Option("--partial", help="Mark the words outside all spans as unknown.")] = False,
    format: o.Format = None,
    word_column: o.WordColumn = None,
    tag_column: o.TagColumn = None,
    text_column: o.TextColumn = None,
    utf16: o.Utf16 = False,
    record: o.Record = None,
    language: o.Language = None,
) -> None:
    """Write a corpus in another format."""
    from weaktag.datasets.files import ReadOptions, read_records
    from weaktag.datasets.words import Splitter
    from weaktag.sources.preparation import incomplete_copy

    options = ReadOptions(format, word_column, tag_column, text_column, utf16, partial, record, Splitter.of(language))
    check_apart([source], output)
    if keep_share is None:
        _write(read_records(source, options), output, to)
    else:
        _write(incomplete_copy(source, options, keep_share, seed)[0].records(), output, to)


def score(
    gold: Annotated[str, typer.Argument(metavar="GOLD", help="The right labels: a file, or such as wikigold:test.")],
    predicted: Annotated[str, typer.Argument(metavar="PREDICTED", help="The same text with the labels to score.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print fractions as JSON.")] = False,
    partial: Annotated[bool, typer.Option("--partial", help="GOLD lacks some entities: give recall only.")] = False,
    gold_column: Annotated[str | None, typer.Option(metavar="COLUMN", help="GOLD's column of tags.")] = None,
    tag_column: Annotated[str | None, typer.Option(metavar="COLUMN", help="PREDICTED's column of tags.")] = None,
    format: o.Format = None,
    word_column: o.WordColumn = None,
    utf16: o.Utf16 = False,
) -> None:
    """Precision, recall and F1 of one file's entities against another's: strict, relaxed and by type."""
    from weaktag.datasets.files import ReadOptions, read_corpus
    from weaktag.evaluation.scores import score_corpora
    from weaktag.sources.preparation import options_for, read_gold

    check_apart([gold, predicted], None)
    options = ReadOptions(format, word_column, gold_column, utf16=utf16, partial=partial)
    truth = read_gold(gold, options)
    found = read_corpus(predicted, options_for(predicted, gold, options, tag_column), complete=True)
    scores = score_corpora(truth, found)
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        print_scores(scores)


def _read_clean(source: str, options: "ReadOptions") -> "Corpus":
    from weaktag.datasets.files import read_corpus

    try:
        return read_corpus(source, options, complete=True).for_scoring()
    except WeaktagError as error:
        hint = " Here that option applies to INPUT, so give this file to `weaktag convert` with it first."
        raise WeaktagError(f"{error}{hint if '--tag-column' in str(error) else ''}") from None


def _combined(gather: Callable[[], "Gathered"], threshold: float = 0.0) -> Iterable["Record"]:
    """It starts when the writer asks for a record, so a wrong output is refused before any source runs."""
    from weaktag.sources.summary import source_warnings

    gathered = gather()
    spans = [span for span in gathered.combined.entities if span.score is None or span.score >= threshold]
    yield from gathered.text.labelled(spans)
    for line in gathered.lines():
        log.info(line)
    with redirect_stdout(sys.stderr):  # The records may be on standard output.
        print_sources(gathered.sources)
    for warning in source_warnings(gathered.sources):
        log.warning(warning)


def _on_ray(runner: str, source: str, output: str | None) -> bool:
    if runner not in ("local", "ray"):
        raise unknown_name("--runner", runner, ("local", "ray"))
    if runner == "ray" and output in (None, "", "-"):
        raise WeaktagError("--runner ray writes a folder of shards. Name it with -o.")
    if runner == "local" and any(str(place).startswith("s3://") for place in (source, output)):
        raise WeaktagError("Only Ray reads and writes s3:// addresses. Add --runner ray, and name a folder with -o.")
    if runner == "ray":
        check_system("--runner ray")
    return runner == "ray"


def _write(records: Iterable["Record"], output: str | None, format: str | None) -> None:
    from weaktag.datasets.files import write_records

    write_records(records, output, format)
    sys.stdout.flush()  # Here a closed pipe ends the command quietly; at exit, Python would complain.
