"""The formats of dictionary files. Each reader gives entries, which `dictionaries` checks and gathers."""

import io
import json
import logging
import math
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, product
from typing import Any

from weaktag.errors import WeaktagError
from weaktag.sources.dictionaries.patterns import can_match_tokens
from weaktag.sources.dictionaries.term_tables import (
    ID_HEADERS,
    LOST,
    Entry,
    Row,
    are_usual_types,
    column_named,
    find_separator,
    header_columns,
    split_rows,
    table_entries,
    type_column,
    with_regex,
)

log = logging.getLogger(__name__)

MAX_WORKBOOK_BYTES = 250_000_000
_EXCEL_ROWS = 1 << 20
_MAX_PATTERN_TERMS = 1000
_OBO_TAGS = ("id", "name", "synonym", "exact_synonym", "is_obsolete")
_OBO_SYNONYM = re.compile(r'"((?:[^"\\]|\\.)*)" ?(\w*)')
_LAST_FIELD = re.compile(r"(?:[,;|:=] *| (?=[A-Z_]{3,}$))([^\W\d]\w*)$")


def list_entries(lines: Sequence[str], name: str) -> Iterator[Entry]:
    """A term on each line, exactly as typed."""
    for number, line in enumerate(lines, 1):
        if "\t" in line.strip():
            raise WeaktagError(f"{name}, line {number}: found a tab in a list of terms. Put one term on each line.")
        if line.strip():
            yield Entry(f"{name}, line {number}", line, None)


def text_entries(lines: Sequence[str], name: str, *, types_needed: bool) -> Iterator[Entry]:
    """A table if it has tabs or a header, and otherwise a list: commas are common in terms."""
    tabs = any("\t" in line.strip() for line in lines)
    separator = "\t" if tabs else find_separator(lines, "\t")
    if tabs or any(None not in header_columns(cells) for _, cells in islice(split_rows(lines, separator), 20)):
        return table_entries(split_rows(lines, separator), f"{name}, line", types_needed=types_needed)
    if types_needed:
        _refuse_hidden_types(lines, name)
    return list_entries(lines, name)


def delimited_entries(lines: Sequence[str], name: str, default: str, *, types_needed: bool) -> Iterator[Entry]:
    """CSV or TSV. `default` is the separator that the file's name promises."""
    separator = find_separator(lines, default)
    filled = [line for line in lines if line.strip()]
    if separator != default and 2 * sum(separator in line for line in filled) < len(filled) - 2:
        separator = default
    if types_needed and not any(separator in line.strip() for line in filled):
        _refuse_hidden_types(lines, name)
    return table_entries(split_rows(lines, separator), f"{name}, line", types_needed=types_needed)


def _refuse_hidden_types(lines: Sequence[str], name: str) -> None:
    """`Oslo LOC` on every line is a table with the wrong separator, and would match nothing as a list."""
    filled = [line.strip() for line in islice(filter(str.strip, lines), 200)]
    ends = [(line, match[1]) for line in filled if (match := _LAST_FIELD.search(line[-80:]))]
    if ends and len(ends) >= 0.7 * len(filled):
        line, last = ends[0]
        raise WeaktagError(
            f"{name}: lines such as {line[:80]!r} seem to end in a type, {last!r}. Put a tab between term and type, "
            "or name a file with commas .csv. If each whole line is a term, give their type with --type."
        )


def excel_entries(content: bytes, name: str, *, types_needed: bool) -> Iterator[Entry]:
    """Every visible sheet. In a workbook of several plain lists, each sheet's name is its type."""
    sheets = {
        title: entries
        for title, rows in _sheets(content, name).items()
        if (entries := list(table_entries(rows, f"{name}, sheet {title!r}, row", types_needed=types_needed)))
    }
    any_typed = any(entries[0].type is not None for entries in sheets.values())
    for title, entries in sheets.items():
        if entries[0].type is not None or len(sheets) == 1:
            yield from entries
        elif any_typed:
            log.warning("%s: skipped the sheet %r, which has no column of types.", name, title)
        else:
            yield from (entry._replace(type=title) for entry in entries)


def _sheets(content: bytes, name: str) -> dict[str, list[Row]]:
    from openpyxl import load_workbook

    try:
        # zipfile never unpacks more than a member declares, so the declared sizes can be trusted.
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_WORKBOOK_BYTES:
            raise WeaktagError(f"{name}: it unpacks to more than {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV.")
        with warnings.catch_warnings(action="ignore"):
            workbook = load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
            return {sheet.title: _rows(sheet) for sheet in workbook.worksheets if sheet.sheet_state == "visible"}
    except (WeaktagError, MemoryError):
        raise
    except Exception as error:  # openpyxl has no error of its own: damage surfaces as whatever it breaks first.
        raise WeaktagError(f"{name}: it is not a readable Excel workbook ({error}). Save it again as .xlsx.") from None


def _rows(sheet: Any) -> list[Row]:
    sheet.reset_dimensions()  # Some programs record too small a size, which would cut the sheet short.
    rows = enumerate(islice(sheet.iter_rows(), _EXCEL_ROWS), 1)
    return [(number, [_cell_text(cell) for cell in row[:256]]) for number, row in rows if row]


def _cell_text(cell: Any) -> str:
    match cell.value:
        case None:
            return ""
        case str(text):
            return text.strip()
        case bool(flag):
            return str(flag).upper()
        case int(number) if re.fullmatch("0+", cell.number_format):
            return str(number).zfill(len(cell.number_format))
        case int(number) | float(number):
            return str(number)
    return LOST


class _Object(list[tuple[str, Any]]):
    """A JSON object as its pairs, so that a term that is given twice keeps both of its types."""


def json_entries(text: str, name: str) -> Iterator[Entry]:
    """JSON or JSON Lines: terms by type, types by term, or a list of terms, pairs, records or spaCy patterns."""
    # Numbers stay text, so that 1.50 is not 1.5.
    decoder = json.JSONDecoder(object_pairs_hook=_Object, parse_int=str, parse_float=str, strict=False)
    values, position, content = [], 0, re.compile(r"\S")
    try:
        while found := content.search(text, position):
            value, position = decoder.raw_decode(text, found.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise WeaktagError(f"{name}, line {error.lineno}: this is not valid JSON ({error.msg}). Mend it.") from None
    except RecursionError:
        raise WeaktagError(f"{name}: the JSON is nested too deeply to be a dictionary.") from None
    match values:
        case [_Object() as mapping] if (_record(mapping) or (None, None))[1] is None:
            return _mapping_entries(mapping, name)
        case [list() as items] if not isinstance(items, _Object):
            return _item_entries(items, name, None)
    return _item_entries(values, name, None)


def _record(item: _Object) -> tuple[Any, Any] | None:
    """The term and the type of an object such as {"term": ..., "type": ...}."""
    term, kind = header_columns([key for key, _ in item])
    if term is None:
        return None
    (key, value), found = item[term], None if kind is None else item[kind][1]
    return (value, found) if isinstance(value, str) or key.lower() == "pattern" else None


def _mapping_entries(mapping: _Object, name: str) -> Iterator[Entry]:
    for key, value in mapping:
        if key.lower() in ("terms", "patterns", "entries", "dictionary") and isinstance(value, list):
            yield from _mapping_entries(value, name) if isinstance(value, _Object) else _item_entries(value, name, None)
            return
    if all(isinstance(value, str) for _, value in mapping):
        yield from _item_entries([list(pair) for pair in mapping], name, None)
        return
    entries: list[Entry] = []
    for key, value in mapping:
        if isinstance(value, _Object) or not isinstance(value, list | str):
            raise WeaktagError(f'{name}: {key!r} holds neither terms nor a type. Write {{"TYPE": ["term", ...]}}.')
        entries += _item_entries([value] if isinstance(value, str) else value, f"{name}, {key!r}", key)
    terms, types = {entry.term for entry in entries}, {key for key, _ in mapping}
    if not are_usual_types(types) and (are_usual_types(terms) or 2 * len(terms) <= len(types)):
        entries = [Entry(entry.place, entry.type or "", entry.term) for entry in entries]
    yield from entries


def _item_entries(items: Sequence[Any], name: str, label: str | None) -> Iterator[Entry]:
    pairs = [item for item in items if type(item) is list and [type(cell) for cell in item] == [str, str]]
    kind = type_column(pairs, name) if pairs else 1
    skipped = 0
    for number, item in enumerate(items, 1):
        place = f"{name}, entry {number}"
        match _record(item) if isinstance(item, _Object) else item:
            case str(term):
                yield Entry(place, term, label)
            case [str(), str()] if not isinstance(item, _Object):
                yield Entry(place, item[1 - kind], item[kind])
            case (str() | list() as pattern, str() | None as found) if isinstance(item, _Object):
                entries = _record_entries(item, pattern, Entry(place, "", label if found is None else found))
                skipped += not entries
                yield from entries
            case _:
                raise WeaktagError(f'{place}: found no term. Write {{"term": "Oslo", "type": "LOC"}}.')
    if skipped:
        log.warning("%s: skipped %d of the patterns: only ORTH, TEXT and LOWER say how a term is spelt.", name, skipped)


def _record_entries(item: _Object, pattern: str | list[Any], blank: Entry) -> list[Entry]:
    def field(names: Sequence[str]) -> str:
        column = column_named([key for key, _ in item], names)
        return str(item[column][1]) if column is not None and isinstance(item[column][1], str | bool) else ""

    blank = blank._replace(id=field(ID_HEADERS))
    if isinstance(pattern, str):
        return [with_regex(blank._replace(term=pattern), field(("regex",)))]
    if terms := _pattern_terms(pattern):
        return [blank._replace(term=term) for term in terms]
    if not can_match_tokens(tokens := _as_dicts(pattern)):
        return []
    written = json.dumps(tokens, ensure_ascii=False)
    return [blank._replace(term=written[:200], tokens=written)]


def _as_dicts(value: Any, depth: int = 4) -> Any:
    if not depth or not isinstance(value, list):
        return value
    if isinstance(value, _Object):
        return {key.upper(): _as_dicts(part, depth - 1) for key, part in value}
    return [_as_dicts(part, depth - 1) for part in value]


def _pattern_terms(tokens: Sequence[Any]) -> list[str]:
    """The strings that a spaCy token pattern spells out; none if it needs a parser, a wildcard or an operator."""
    choices = []
    for token in tokens:
        match token:
            case [(str(key), str(word))] if key.upper() in ("ORTH", "TEXT", "LOWER"):
                choices.append([word])
            case [(str(key), [("IN" | "in", list(words))])] if key.upper() in ("ORTH", "TEXT", "LOWER"):
                choices.append([word for word in words if isinstance(word, str)])
            case _:
                return []
    if not choices or math.prod(map(len, choices)) > _MAX_PATTERN_TERMS:
        return []
    return [" ".join(words) for words in product(*choices)]


def obo_entries(lines: Iterable[str], name: str) -> Iterator[Entry]:
    """The names and exact synonyms of an ontology's terms, except the obsolete ones."""
    from obonet.read import parse_stanza, term_tag_singularity

    counts: Counter[str] = Counter()
    for place, stanza in _term_stanzas(lines, name):
        # obonet is handed lines, never a path: it would download a path that looks like a URL.
        tags = parse_stanza(stanza, term_tag_singularity)
        if tags.get("is_obsolete", "").lower() == "true":
            counts["obsolete"] += 1
            continue
        terms = [tags["name"]] if "name" in tags else []
        for tag in ("synonym", "exact_synonym"):
            for value in tags.get(tag, ()):
                if not (synonym := _OBO_SYNONYM.match(value)):
                    raise WeaktagError(f"{place}: the synonym {value[:60]!r} is not in double quotes. Add them.")
                if tag == "exact_synonym" or synonym[2].upper() == "EXACT":
                    terms.append(synonym[1])
                else:
                    counts["inexact"] += 1
        for term in terms:
            plain = re.sub(r"\\(.)", lambda found: " " if found[1] in "ntW" else found[1], term)
            yield Entry(place, plain, None, id=tags.get("id", ""))
    if counts:
        log.info("%s: left out %d obsolete terms and %d inexact synonyms.", name, counts["obsolete"], counts["inexact"])


def _term_stanzas(lines: Iterable[str], name: str) -> Iterator[tuple[str, list[str]]]:
    """The lines that matter of each [Term]. obonet's own splitting depends on where the blank lines are."""
    place, stanza = None, list[str]()
    for number, raw in enumerate(lines, 1):
        line = " ".join(raw.split())
        tag, colon, value = line.partition(":")
        if line.startswith("["):
            if place:
                yield place, stanza
            place, stanza = f"{name}, line {number}" if line.lower().startswith("[term]") else None, []
        elif place and line and not colon and not line.startswith("!"):
            raise WeaktagError(f"{name}, line {number}: {line[:60]!r} is not an OBO line. Write it as 'tag: value'.")
        elif place and tag.strip().lower() in _OBO_TAGS:
            # obonet takes " !" for a comment even inside quotes.
            value = re.sub(r'^ ?"(?:[^"\\]|\\.)*"', lambda quoted: quoted[0].replace(" !", r" \!"), value)
            stanza.append(f"{tag.strip().lower()}:{value}")
    if place:
        yield place, stanza
