"""Choose a file's format: by the name that the user gives, by its extension, or by its first lines."""

import csv
import re

from weaktag.datasets.formats.columns import split_cells
from weaktag.datasets.formats.conllu import looks_like_conllu
from weaktag.datasets.formats.layout import looks_like_columns
from weaktag.datasets.formats.pubtator import PASSAGE
from weaktag.datasets.formats.source import Source
from weaktag.errors import unknown_name

FORMATS = (
    *("text", "conll", "conllu", "jsonl", "json", "parquet", "csv", "tsv"),
    *("doccano", "label-studio", "prodigy", "brat", "pubtator", "spacy"),
)
EXTENSIONS = {
    **dict.fromkeys((".conll", ".iob", ".iob2", ".bio", ".bmes"), "conll"),
    **dict.fromkeys((".conllu", ".conllup"), "conllu"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **{f".{name}": name for name in ("json", "parquet", "csv", "tsv", "pubtator", "spacy")},
    ".ann": "brat",
    ".txt": "text",
}

_JSON = re.compile(r'\s*\[?\s*\{\s*"[^"]*"\s*:')
_ALIASES = {"txt": "text", "columns": "conll", "huggingface": "parquet", "docbin": "spacy"}
_UNREAD = (".xlsx", ".xls", ".ods", ".docx", ".doc", ".rtf", ".pdf", ".html", ".htm", ".xml", ".zip", ".tar", ".tgz")


def named_format(name: str) -> str:
    """The format that the user means, whatever the letter case and hyphens."""
    spellings = {known.replace("-", ""): known for known in FORMATS} | _ALIASES
    spelt = re.sub(r"[-_. ]", "", name.lower())
    if spelt not in spellings:
        raise unknown_name("format", name, FORMATS)
    return spellings[spelt]


def format_of(source: Source) -> str:
    if source.options.format:
        return named_format(source.options.format)
    if source.suffix in _UNREAD:
        raise source.error(None, f"{source.suffix} files are not read. Unpack it, or save it as text or CSV.")
    usual = EXTENSIONS.get(source.suffix, "text")
    if usual not in ("text", "conll"):
        return usual
    filled = [line for line in source.head() if line.strip()]
    if usual == "text" and _JSON.match("".join(filled[:3])):
        return "jsonl"
    if any((passage := PASSAGE.match(line)) and passage[2] in "tT" for line in filled[:5]):
        return "pubtator"
    if looks_like_conllu(filled):
        return "conllu"
    if source.options.text_column is not None and usual == "text":
        return "csv"
    starts = [line[:1000].rstrip("\r\n") for line in filled]
    if looks_like_columns(list(map(split_cells, starts))):
        return "conll"
    # Columns that went through a spreadsheet come back with other separators, or with quotes.
    for separator in ",;\t":
        if looks_like_columns([next(csv.reader([line], delimiter=separator), []) for line in starts[:200]]):
            return "csv"
    return usual if source.options.word_column is None and source.options.tag_column is None else "conll"
