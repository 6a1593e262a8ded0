"""The command that writes a tagger for other programs."""

from pathlib import Path
from typing import Annotated

import typer

import weaktag

_HOW_TO_USE = {
    "onnx": "python {folder}/tag.py < texts.txt",
    "huggingface": 'pipeline("token-classification", "{folder}", aggregation_strategy="first")',
}


def export(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run, or a sweep's folder.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="Gets a folder for each format.")],
    format: Annotated[
        str | None, typer.Option("--format", "--to", metavar="onnx|huggingface", help="Write only this format.")
    ] = None,
    small: Annotated[
        bool, typer.Option("--small", help="Train a student with a third of the layers, in int8.")
    ] = False,
    tiny: Annotated[bool, typer.Option("--tiny", help="Train a far faster, less accurate student.")] = False,
    text: Annotated[
        str | None, typer.Option(metavar="INPUT", help="More unlabelled text for a student: a file or a folder.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier export.")] = False,
) -> None:
    """Write a tagger, or a faster student of it, as ONNX or as a Hugging Face folder."""
    for name in weaktag.export(run, output, format=format, small=small, tiny=tiny, text=text, overwrite=overwrite):
        print(f"{name}: {_HOW_TO_USE[name].format(folder=output / name)}")
