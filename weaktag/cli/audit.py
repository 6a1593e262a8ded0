"""The command that asks what is wrong with the labels."""

from pathlib import Path
from typing import Annotated

import typer

from weaktag.cli import options as o
from weaktag.cli.tables import print_audit

_ANNOTATING = "The sentences to annotate"


def audit(
    source: o.Input,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The folder for the findings.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files in DIR that you have edited.")] = False,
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
    sentences: Annotated[int, typer.Option(metavar="N", help="How many to choose.", rich_help_panel=_ANNOTATING)] = 30,
    to: Annotated[
        str,
        typer.Option(
            metavar="FORMAT", help="jsonl, doccano, label-studio, prodigy, brat or conll.", rich_help_panel=_ANNOTATING
        ),
    ] = "jsonl",
    clean: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Annotated ones, to learn from first.", rich_help_panel=_ANNOTATING),
    ] = None,
    dev: Annotated[
        str | None, typer.Option(metavar="FILE", help="Others that must not be chosen.", rich_help_panel=_ANNOTATING)
    ] = None,
    gold_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The tags of those files.", rich_help_panel=_ANNOTATING)
    ] = None,
    encoder: o.Encoder = None,
    settings: o.Settings = None,
    runner: o.Runner = "auto",
    format: o.Format = None,
    word_column: o.WordColumn = None,
    tag_column: o.TagColumn = None,
    text_column: o.TextColumn = None,
    utf16: o.Utf16 = False,
    record: o.Record = None,
    language: o.Language = None,
) -> None:
    """Find wrong labels, missed entities, harmful and missing terms, and the sentences to annotate next."""
    from weaktag.commands.audit import audit_labels
    from weaktag.commands.train import Placement, Recipe
    from weaktag.datasets.words import Splitter
    from weaktag.options import NONE, Matching, ReadOptions, Scoring, Sources

    reading = ReadOptions(
        format, word_column, tag_column, text_column, utf16, record=record, splitter=Splitter.of(language)
    )
    matching = Matching.of(locals())
    sources = Sources(source, reading, matching, Scoring(dev, NONE, gold_column=gold_column, clean=clean))
    recipe = Recipe.of(None, encoder, o.parse_settings(settings), seed)
    print_audit(audit_labels(sources, recipe, Placement(runner), output, overwrite, sentences=sentences, to=to))
