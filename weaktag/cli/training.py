"""Commands that train."""

import json
from pathlib import Path
from typing import Annotated

import typer

import weaktag
from weaktag.cli import options as o
from weaktag.cli.tables import print_run, print_sweep

_SCORING = "Scoring"


def train(
    source: o.Input,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="RUN", help="The folder for the tagger.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a run that has other settings.")] = False,
    seed: o.Seed = 0,
    dictionary: o.Dictionary = None,
    case: o.Case = "smart",
    type: o.Type = None,
    pattern: o.Patterns = None,
    labels: o.Labels = None,
    tagger: o.Taggers = None,
    map: o.Map = None,
    trust: o.Trust = None,
    combine: o.Combine = "estimate",
    dictionary_share: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Use a random share of the terms.", rich_help_panel=o.MATCHING)
    ] = None,
    clean: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Fully annotated sentences to train on.", rich_help_panel=o.TRAINING),
    ] = None,
    dev: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Annotated text to validate on, or none.", rich_help_panel=_SCORING),
    ] = None,
    test: Annotated[
        str | None, typer.Option(metavar="FILE", help="Annotated text to score on, or none.", rich_help_panel=_SCORING)
    ] = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="The dev set lacks some entities.", rich_help_panel=_SCORING)
    ] = False,
    partial_test: Annotated[
        bool, typer.Option("--partial-test", help="The test set lacks some entities.", rich_help_panel=_SCORING)
    ] = False,
    gold_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The tags of the dev and test sets.", rich_help_panel=_SCORING)
    ] = None,
    algorithm: o.Algorithm = None,
    encoder: o.Encoder = None,
    settings: o.Settings = None,
    runner: o.Runner = "auto",
    gpus_per_fit: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="On Ray, 0.25 puts four fits on a GPU.", rich_help_panel=o.TRAINING),
    ] = None,
    cpus_per_fit: Annotated[
        int | None, typer.Option(metavar="N", help="Each fit's number of threads.", rich_help_panel=o.TRAINING)
    ] = None,
    format: o.Format = None,
    word_column: o.WordColumn = None,
    tag_column: o.TagColumn = None,
    text_column: o.TextColumn = None,
    utf16: o.Utf16 = False,
    record: o.Record = None,
    language: o.Language = None,
    keep_share: o.KeepShare = None,
) -> None:
    """Train a tagger from text and sources of labels, or from incomplete annotations. Run it again to resume."""
    from weaktag.commands.train import Placement, Recipe, train_run
    from weaktag.datasets.words import Splitter
    from weaktag.options import Matching, ReadOptions, Scoring, Sources

    reading = ReadOptions(
        format, word_column, tag_column, text_column, utf16, record=record, splitter=Splitter.of(language)
    )
    matching = Matching.of(locals())
    scoring = Scoring(dev, test, partial, partial_test, gold_column, clean)
    sources = Sources(source, reading, matching, scoring, keep_share)
    recipe = Recipe.of(algorithm, encoder, o.parse_settings(settings), seed)
    print_run(train_run(sources, recipe, Placement(runner, gpus_per_fit, cpus_per_fit), output, overwrite))


def sweep(
    spec: Annotated[
        Path | None, typer.Argument(metavar="SPEC.yaml", help="Without it, a sweep of the packaged example.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="DIR", help="By default, sweeps/NAME under WEAKTAG_HOME.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Start afresh, though DIR holds a sweep.")] = False,
    schema: Annotated[bool, typer.Option("--schema", help="Only print a sweep file's JSON Schema.")] = False,
) -> None:
    """Search for the best settings on Ray Tune, or fill in a table of results. Run it again to resume."""
    if schema:
        from weaktag.platform.sweeps.config.schema import SweepFile

        print(json.dumps(SweepFile.model_json_schema(), indent=2))
    else:
        print_sweep(weaktag.sweep(spec, output, overwrite=overwrite))


def check(
    algorithm: Annotated[str, typer.Argument(metavar="ALGORITHM", help="A name, or module:Class.")],
    settings: o.Settings = None,
) -> None:
    """Check on a toy corpus that an algorithm keeps the rules that runs and sweeps rely on."""
    from weaktag.algorithms.catalogue import make_algorithm
    from weaktag.algorithms.conformance import check_algorithm

    check_algorithm(make_algorithm(algorithm, o.parse_settings(settings)))
    print(f"{algorithm} passes the conformance check.")
