"""Choose a file's format: by the name that the user gives, by its extension, or by its first lines.

The first lines overrule "plain text" only where prose cannot look the same by chance. In doubt, the file is refused.
"""

import csv
import re
from collections.abc import Sequence

from weaktag.datasets.formats.conll import are_columns, split_cells
from weaktag.datasets.formats.conllu import looks_like_conllu
from weaktag.datasets.formats.delimited import find_separator
from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.formats.pubtator import looks_like_pubtator
from weaktag.datasets.formats.webanno import looks_like_webanno
from weaktag.errors import unknown_name

FORMATS = (
    *("text", "conll", "conllu", "jsonl", "json", "parquet", "csv", "tsv"),
    *("doccano", "label-studio", "prodigy", "brat", "pubtator", "spacy", "webanno", "spert", "gliner"),
)
EXTENSIONS = {
    **dict.fromkeys((".conll", ".iob", ".iob2", ".bio", ".bmes"), "conll"),
    **dict.fromkeys((".conllu", ".conllup"), "conllu"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **{f".{name}": name for name in ("json", "parquet", "csv", "tsv", "pubtator", "spacy")},
    ".ann": "brat",
    ".txt": "text",
}

# An object, or one of spaCy's pairs. Python's spelling of them counts too, so that it is refused and not tagged.
_JSON = re.compile(r"""\s*(\[\s*)?(\{\s*["'][^"']*["']\s*:|[\[(]\s*["'].*["']\s*,\s*\{\s*["']entities["'])""")
_HEADER = re.compile(r'"?[\w .#:-]*"?([,;\t])(?:(?! )"?[\w .#:-]*"?\1)*(?! )"?[\w .#:-]*"?')
_ALIASES = {"txt": "text", "columns": "conll", "huggingface": "parquet", "docbin": "spacy"}
_ALIASES |= dict.fromkeys(("inception", "webannotsv", "webannotsv3", "tsv3"), "webanno")
_UNREAD = (
    *(".xlsx", ".xls", ".ods", ".docx", ".doc", ".rtf", ".pdf"),
    *(".html", ".htm", ".xml", ".xmi", ".zip", ".tar", ".tgz"),
)


def named_format(name: str) -> str:
    """The format that the user means, whatever the letter case and hyphens."""
    spellings = {known.replace("-", ""): known for known in FORMATS} | _ALIASES
    spelt = re.sub(r"[-_. ]", "", name.lower())
    if spelt not in spellings:
        raise unknown_name("format", name, FORMATS)
    return spellings[spelt]


def format_of(file: InputFile) -> str:
    options = file.options
    if options.format:
        return named_format(options.format)
    if file.suffix in _UNREAD:
        raise file.error(None, f"{file.suffix} files are not read. Unpack it, or save it as text or CSV.")
    usual = EXTENSIONS.get(file.suffix, "text")
    if usual not in ("text", "conll", "tsv") or (usual == "text" and options.record):
        return usual
    filled = [line for line in file.head() if line.strip()]
    if looks_like_webanno(filled):
        return "webanno"
    if usual == "tsv":
        return usual
    if usual == "text" and _JSON.match("".join(line.strip() for line in filled[:6])[:100_000]):
        return "jsonl"
    if looks_like_pubtator(filled):
        return "pubtator"
    if looks_like_conllu(filled):
        return "conllu"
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
    found = are_columns(list(map(split_cells, lines)), file, delimited=tabs)
    if not found:  # Columns that went through a spreadsheet come back with other separators, or with quotes.
        separator = find_separator(lines, lambda cells: False)
        rows = [next(csv.reader([line], delimiter=separator), []) for line in lines[:200]]
        if (saved := are_columns(rows, file, delimited=separator == "\t")) or (saved is None and found is False):
            return saved, "csv"
    return found, "conll"


def _has_a_header(lines: Sequence[str]) -> bool:
    """Such as `id,text`. Prose has a space after a comma."""
    header = _HEADER.fullmatch(lines[0]) if len(lines) > 1 else None
    return bool(header and header[1] in lines[1] and "text" in lines[0].lower().replace('"', "").split(header[1]))
