"""The table of formats, and how a file's format is chosen: by the user, by its extension, or by its first lines.

A new format is one row of `FORMATS`. The first lines overrule "plain text" only where prose cannot look the same by
chance. In doubt, the file is refused.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats import conll, docbin, jsonl, output, plain, standoff, tables, webanno
from weaktag.datasets.formats.delimited import find_separator
from weaktag.datasets.formats.input_file import InputFile, Unit, shown
from weaktag.datasets.formats.mentions import write_mentions
from weaktag.datasets.formats.output import record_json, write_lines, write_list
from weaktag.datasets.formats.records import read_rows
from weaktag.errors import unknown_name


@dataclass(frozen=True)
class Format:
    read: Callable[[InputFile], Iterator[Record]]
    extensions: str = ""
    """With spaces between them. Of formats that share one, it means the first unless another's `looks_like` holds."""
    write: Callable[[Iterable[Record], Any], None] | None = None
    open: Callable[[Any], AbstractContextManager[Any]] = output.text_output
    """From the destination's path to what `write` writes to."""
    looks_like: Callable[[Sequence[str]], bool] | None = None
    """Whether the first lines that are not blank show this format, where the extension does not settle it."""
    unit: Unit | None = None
    """What its offsets count, if naming the format is meant to say so."""


def _read_json(file: InputFile) -> Iterator[Record]:
    return read_rows(jsonl.read_values(file), file)


FORMATS = {
    "text": Format(plain.read, ".txt"),
    "conll": Format(conll.read, ".conll .iob .iob2 .bio .bmes", output.write_conll),
    "csv": Format(tables.read_csv, ".csv", partial(write_mentions, ",")),
    "tsv": Format(tables.read_csv, ".tsv", partial(write_mentions, "\t")),
    "webanno": Format(webanno.read, ".tsv", looks_like=webanno.looks_like_webanno),
    "jsonl": Format(_read_json, ".jsonl .ndjson", partial(write_lines, record_json), looks_like=jsonl.looks_like_json),
    "json": Format(_read_json, ".json", partial(write_list, record_json)),
    "pubtator": Format(standoff.read_pubtator, ".pubtator", looks_like=standoff.looks_like_pubtator),
    "conllu": Format(conll.read_conllu, ".conllu .conllup", looks_like=conll.looks_like_conllu),
    "parquet": Format(tables.read_parquet, ".parquet", tables.write_parquet, output.binary_output),
    "spacy": Format(docbin.read, ".spacy", docbin.write, output.binary_output),
    "brat": Format(standoff.read_brat, ".ann", standoff.write_brat, output.folder_output),
    "doccano": Format(_read_json, write=output.write_doccano, unit=Unit.CHARACTERS),
    "label-studio": Format(_read_json, write=partial(write_list, output.label_studio_task), unit=Unit.CHARACTERS),
    "prodigy": Format(_read_json, write=partial(write_lines, output.prodigy_task), unit=Unit.CHARACTERS),
    "spert": Format(_read_json, unit=Unit.WORDS),
    "gliner": Format(_read_json, unit=Unit.WORDS_WITH_END),
}
EXTENSIONS = {suffix: name for name, format in reversed(FORMATS.items()) for suffix in format.extensions.split()}

_HEADER = re.compile(r'"?[\w .#:-]*"?([,;\t])(?:(?! )"?[\w .#:-]*"?\1)*(?! )"?[\w .#:-]*"?')
_UNREAD = re.compile(r"\.(xlsx?|ods|docx?|rtf|pdf|html?|xml|xmi|zip|tar|tgz)")


def named_format(name: str) -> str:
    """The format that the user means, whatever the letter case and hyphens."""
    spelt = re.sub(r"[-_. ]", "", name.lower())
    found = next((known for known in FORMATS if known.replace("-", "") == spelt), None)
    if found is None:
        raise unknown_name("format", name, FORMATS)
    return found


def format_of(file: InputFile) -> str:
    options = file.options
    if options.format:
        return named_format(options.format)
    if _UNREAD.fullmatch(file.suffix):
        raise file.error(None, f"{file.suffix} files are not read. Unpack it, or save it as text or CSV.")
    if file.path and file.suffix == ".txt" and standoff.partner(file.path, ".ann"):
        return "brat"
    usual = EXTENSIONS.get(file.suffix, "text")
    if usual not in ("text", "conll", "tsv") or (usual == "text" and options.record):
        return usual
    filled = [line for line in file.head() if line.strip()]
    for name, known in FORMATS.items():
        if known.looks_like and (usual != "tsv" or ".tsv" in known.extensions) and known.looks_like(filled):
            return name
    if usual == "tsv":
        return usual
    if usual == "text" and options.text_column is not None:
        return "csv"
    starts = [line[:1000].rstrip("\r\n") for line in filled]
    found, format = _columns(starts, file)
    if found or usual == "conll" or (options.word_column, options.tag_column) != (None, None):
        return format
    if _has_a_header(starts):
        return "csv"
    if found is None:
        raise file.error(
            None,
            f"lines such as {shown(starts[0])} may be prose, or words with their tags. Say which, with "
            f"--format text or --format {format}.",
        )
    return "text"


def _columns(lines: Sequence[str], file: InputFile) -> tuple[bool | None, str]:
    """Whether the lines are words with tags, as `are_columns` answers, and the format that reads them so."""
    tabs = sum("\t" in line.strip() for line in lines) > len(lines) / 2
    found = conll.are_columns(list(map(conll.split_cells, lines)), file, delimited=tabs)
    if not found:  # Columns that went through a spreadsheet come back with other separators, or with quotes.
        separator = find_separator(lines, lambda cells: False)
        rows = [next(csv.reader([line], delimiter=separator), []) for line in lines[:200]]
        if (saved := conll.are_columns(rows, file, delimited=separator == "\t")) or (saved is None and found is False):
            return saved, "csv"
    return found, "conll"


def _has_a_header(lines: Sequence[str]) -> bool:
    """Such as `id,text`. Prose has a space after a comma."""
    header = _HEADER.fullmatch(lines[0]) if len(lines) > 1 else None
    return bool(header and header[1] in lines[1] and "text" in lines[0].lower().replace('"', "").split(header[1]))
