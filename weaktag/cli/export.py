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
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier export.")] = False,
) -> None:
    """Write a tagger as ONNX and as a Hugging Face folder, to run without weaktag."""
    for name in weaktag.export(run, output, format=format, overwrite=overwrite):
        print(f"{name}: {_HOW_TO_USE[name].format(folder=output / name)}")
