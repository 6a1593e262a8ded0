"""The arguments and options that several commands share."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from weaktag.errors import WeaktagError

READING, MATCHING, TRAINING = "Reading the input", "The sources of labels", "Training"


def _option(panel: str, name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel)


Input = Annotated[str, typer.Argument(metavar="INPUT", help="A file, a folder, a benchmark's name, or - for stdin.")]
Output = Annotated[
    str | None,  # A Path would spoil the // of s3://.
    typer.Option("-o", "--output", metavar="OUT", help="A file to write. Without it, JSON Lines on standard output."),
]
OutputFormat = Annotated[
    str | None, typer.Option("--to", metavar="FORMAT", help="The output's format, if its extension does not say.")
]
FileRunner = Annotated[
    str, typer.Option("--runner", metavar="local|ray", help="ray shares out a large INPUT, and OUT is then a folder.")
]

Format = Annotated[str | None, _option(READING, "--format", "NAME", "The format, if the extension does not say.")]
WordColumn = Annotated[
    str | None, _option(READING, "--word-column", "COLUMN", "The words: a name, or a number from 1.")
]
TagColumn = Annotated[str | None, _option(READING, "--tag-column", "COLUMN", "The labels: a name, a number, or none.")]
TextColumn = Annotated[str | None, _option(READING, "--text-column", "COLUMN", "The text in a table or in JSON.")]
Utf16 = Annotated[bool, _option(READING, "--utf16", None, "Offsets count UTF-16 units, as JavaScript does.")]
Record = Annotated[
    str | None,
    _option(READING, "--record", "line|paragraph|file", "A record of plain text; a line by default."),
]
Language = Annotated[
    str | None, _option(READING, "--language", "CODE", "Whose rules end sentences, such as de; by default by script.")
]
KeepShare = Annotated[
    float | None,
    _option(READING, "--keep-share", "RHO", "Keep only this random share of a complete corpus's entities."),
]

Dictionary = Annotated[
    list[str] | None,
    _option(MATCHING, "--dictionary", "PATH", "term<TAB>type lines, or a folder with a TYPE.txt for each. Repeat it."),
]
Case = Annotated[str, _option(MATCHING, "--case", "smart|exact|ignore", "smart keeps the capitals of short terms.")]
Type = Annotated[str | None, _option(MATCHING, "--type", "TYPE", "The type of every term, for a plain list.")]
Patterns = Annotated[list[str] | None, _option(MATCHING, "--pattern", "TYPE=REGEX", "A regular expression. Repeat it.")]
Labels = Annotated[
    list[str] | None, _option(MATCHING, "--labels", "FILE", "Another labelling of the same records. Repeat it.")
]
Taggers = Annotated[
    list[str] | None,
    _option(MATCHING, "--tagger", "NAME", "A Hugging Face model, a spaCy pipeline or a weaktag run. Repeat it."),
]
Map = Annotated[list[str] | None, _option(MATCHING, "--map", "OLD=NEW", "Renames a type; MISC=O drops one. Repeat it.")]
Trust = Annotated[list[str] | None, _option(MATCHING, "--trust", "SOURCE", "Its spans always win. Repeat it.")]
Combine = Annotated[str, _option(MATCHING, "--combine", "estimate|vote|union", "How the sources' spans become one.")]

Algorithm = Annotated[
    str | None, _option(TRAINING, "--algorithm", "NAME", "cupul, simple, kfold-soft, auto, ..., or module:Class.")
]
Encoder = Annotated[str | None, _option(TRAINING, "--encoder", "NAME", "A model hub name, a folder, or bilstm.")]
Settings = Annotated[
    list[str] | None,
    _option(TRAINING, "--set", "KEY=VALUE", "A setting of the algorithm, such as layers=all. Repeat it."),
]
Runner = Annotated[
    str, _option(TRAINING, "--runner", "auto|ray|local", "auto uses Ray with a cluster or with several GPUs.")
]
Seed = Annotated[int, typer.Option("--seed", min=0, metavar="N", help="Decides every random choice.")]


class Command(TyperCommand):
    """Refuses an option that takes one value and is given two, of which Click would silently keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            if isinstance(option, TyperOption) and not (option.multiple or option.is_flag) and given.count(option) > 1:
                raise WeaktagError(f"{'/'.join(option.opts)} is given more than once, and takes one value. Keep one.")
        return super().parse_args(ctx, args)


def parse_settings(pairs: list[str] | None) -> dict[str, str]:
    """`--set` options as a mapping. Of two for one key, the later wins."""
    settings = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise WeaktagError(f"--set {pair} is not KEY=VALUE. Write it without spaces, as in --set voters=3.")
        settings[key.strip()] = value.strip()
    return settings
