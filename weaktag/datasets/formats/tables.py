"""Corpora in CSV and TSV: a document on each row, or else a word on each row, as in a column file."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats import conll, jsonl
from weaktag.datasets.formats.delimited import (
    TOP_ROWS,
    Row,
    find_separator,
    find_table,
    plain_name,
    split_rows,
    unique_names,
)
from weaktag.datasets.formats.dialects import ID_FIELDS, LABEL_FIELDS, TEXT_FIELDS, WORD_FIELDS, column_of, plain_names
from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.formats.records import read_rows


def read(file: InputFile) -> Iterator[Record]:
    separator = find_separator(file.head(), lambda cells: _is_header(cells, file) or conll.is_header(cells, file))
    rows = split_rows(file, separator)
    sample = list(islice(rows, 200))
    if _has_a_word_on_each_row([cells for _, cells in sample], file):
        return conll.read_rows(_words(chain(sample, rows), file), file)
    header, _, body = find_table(chain(sample, rows), lambda cells: _is_header(cells, file), file)
    top = list(islice(body, TOP_ROWS))
    if not header and not top:
        return iter(())
    names = _names(header, [cells for _, cells in top], file)
    return read_rows(_named(chain(top, body), names, separator, file), file)


def _is_header(cells: Sequence[str], file: InputFile) -> bool:
    chosen = str(file.options.text_column or "").replace(" ", "")
    names = chosen if chosen and not chosen.isdecimal() else f"{TEXT_FIELDS} {WORD_FIELDS}"
    if file.options.texts is not None and len(cells) > 1:  # A source's record may give its id in place of its text.
        names += f" {ID_FIELDS}"
    return column_of(cells, names) is not None


def _has_a_word_on_each_row(rows: Sequence[list[str]], file: InputFile) -> bool:
    rows = [[cell.strip(" ") for cell in row] for row in rows if any(map(str.strip, row))]
    if file.options.text_column is not None or any(cell[:1] == "[" != cell for row in rows[-1:] for cell in row):
        return False
    has_header = any(_is_header(row, file) for row in rows[:TOP_ROWS])
    is_answer = file.options.texts is not None and any(column_of(row, ID_FIELDS) is not None for row in rows[:TOP_ROWS])
    if not is_answer and any(conll.names_words_and_tags(row, file) for row in rows[:TOP_ROWS]):
        return True
    if has_header and sum(any(" " in cell for cell in row) for row in rows) > len(rows) / 2:
        return False
    # Without a column of text, the table can be nothing else.
    found = conll.are_columns(rows, file, delimited=not has_header)
    return file.options.word_column is not None or (found is True if has_header else found is not False)


def _words(rows: Iterable[Row], file: InputFile) -> Iterator[Row]:
    for number, cells in rows:
        if any("\n" in cell.strip() for cell in cells):
            problem = 'a quotation mark opens a cell that swallows the next rows. Write a word that is one as """".'
            raise file.error(f"line {number}", problem)
        yield number, [cell.strip(" ") for cell in cells]


def _names(header: Sequence[str], top: Sequence[list[str]], file: InputFile) -> list[str]:
    """The columns' names. This settles which of them holds the text."""
    chosen = file.options.text_column
    names = list(header) or [f"column_{number}" for number in range(1, max(map(len, top)) + 1)]
    index = column_of(names, TEXT_FIELDS) if chosen is None else conll.column_index(chosen, names, len(names))
    if index is None and header and chosen is None:  # It has a column of words, or of ids.
        return names
    if index is None:
        cause = "no column is named text" if chosen is None else f"--text-column {chosen} names no column"
        listed = ", ".join(map(shown, (header or max(top[:5], key=len))[:12]))
        raise file.error(None, f"{cause} (it starts with {listed}). Give its name or number with --text-column.")
    if not header:
        file.count("first row", "read as data: if it is a header, give --text-column the column's name")
    file.text_field = names[index] = names[index] or "text"
    if [name.lower() for name in names].count(names[index].lower()) > 1:
        raise file.error(None, f"two columns are named {names[index]!r}. Rename one.")
    return names


def _named(rows: Iterable[Row], header: Sequence[str], separator: str, file: InputFile) -> Iterator[jsonl.Placed]:
    """A column of spans, tokens or tags holds JSON. Any other cell stays as it was typed."""
    names = unique_names(header)
    chosen = (plain_name(str(column)) for column in (file.options.word_column, file.options.tag_column))
    listed = {*plain_names(f"{WORD_FIELDS} {LABEL_FIELDS}"), *chosen}
    lists = [name for name in names if plain_name(name) in listed]
    unnamed = [name for name, given in zip(names, header, strict=True) if not given]
    for number, cells in rows:
        place = f"line {number}"
        if len(cells) > len(names):
            problem = f"the row has {len(cells)} cells, not {len(names)}. Put quotes around a text with {separator!r}."
            raise file.error(place, problem)
        row: dict[str, Any] = dict(zip(names, cells + [""] * (len(names) - len(cells)), strict=True))
        for name in unnamed:  # Spreadsheets add columns that have neither a name nor a value.
            if not row[name]:
                del row[name]
        for name in lists:
            if (cell := row.get(name, "").lstrip()).startswith("["):
                row[name] = jsonl.decode_cell(row[name], file, place)
                # In a source's file it may be a reply, which is read or skipped later.
                is_cut = isinstance(row[name], str) and cell.startswith(("[[", "[{", "[("))
                if is_cut and file.labels and file.options.texts is None:
                    raise file.error(place, f"the column {name!r} is not JSON. Write it with json.dumps.")
        yield place, row
