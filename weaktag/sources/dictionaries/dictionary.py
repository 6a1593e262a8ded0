"""Read a dictionary from a file or a folder, and write one for a spreadsheet."""

import csv
import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any

from weaktag.datasets import benchmarks
from weaktag.datasets.formats.delimited import protect
from weaktag.datasets.formats.input_file import InputFile, ReadOptions
from weaktag.datasets.in_memory import InMemory, Input
from weaktag.datasets.spans import NOT_AN_ENTITY, joined_ids
from weaktag.errors import WeaktagError, counted
from weaktag.outputs import written
from weaktag.sources.dictionaries import term_formats, term_tables
from weaktag.sources.dictionaries.cache import cached
from weaktag.sources.dictionaries.layouts import Term
from weaktag.sources.dictionaries.patterns import TOKENS, Pattern, can_match_tokens, check_patterns
from weaktag.sources.dictionaries.spelling import type_key
from weaktag.sources.dictionaries.term_tables import SEPARATORS
from weaktag.sources.dictionaries.terms import Dictionary

log = logging.getLogger(__name__)

MAX_TERM_CHARACTERS = 1000
PROPOSED = "proposed"
"""The action of a row that an audit suggests. It is not used until the user makes it `add`."""
_SUFFIXES = (*SEPARATORS, ".txt", ".xlsx", ".xlsm", ".json", ".jsonl", ".ndjson", ".obo")
_UNREADABLE = (".xls", ".xlsb", ".ods", ".numbers", ".owl", ".rdf", ".ttl", ".xml", ".yaml", ".yml", ".zip")
_NOT_CHARACTERS = re.compile("[\0-\x08\x0e-\x1b\ud800-\udfff]")


@dataclass
class _Entries:
    """What has been read for one dictionary so far."""

    pairs: list[tuple[str, str]] = field(default_factory=list)
    decisions: dict[tuple[str, str], str] = field(default_factory=dict)
    ids: list[str | None] = field(default_factory=list)
    """One for each pair."""
    patterns: list[Pattern] = field(default_factory=list)

    def dictionary(self, place: str) -> Dictionary:
        """`LOC` and `Loc` become one type, spelt in its most frequent way."""
        counts = Counter(name for _, name in self.pairs) + Counter(pattern.label for pattern in self.patterns)
        by_key: dict[str, str] = {}
        names = {it: by_key.setdefault(type_key(it), it) for it in sorted(counts, key=lambda it: (-counts[it], it))}
        for name, chosen in names.items():
            if name != chosen:
                log.warning("%s: read the type %r as %r.", place, name, chosen)
        dictionary = Dictionary.of((term, names[name]) for term, name in self.pairs)
        ids: dict[str, str] = {}
        typed_ids: dict[str, dict[str, str]] = {}
        for (term, name), identifier in zip(self.pairs, self.ids, strict=True):
            if identifier:
                ids[term] = joined_ids(ids.get(term), identifier)
                if len(dictionary.terms[term]) > 1:
                    own = typed_ids.setdefault(term, {})
                    own[names[name]] = joined_ids(own.get(names[name]), identifier)
        return replace(
            dictionary,
            decisions={(term, names.get(name, name)): action for (term, name), action in self.decisions.items()},
            ids=ids,
            typed_ids=typed_ids,
            patterns=tuple(replace(pattern, label=names[pattern.label]) for pattern in self.patterns),
        )


def read_dictionary(given: Input | Path, *, label: str | None = None) -> Dictionary:
    """Read a file, a folder with a file for each type, or a benchmark's dictionary.

    `label` replaces every type but O. Without it, a plain list takes its file's name as the type.
    """
    if label is not None and not label.strip():
        raise WeaktagError("--type is empty. Give the name of the terms' type, such as --type DRUG.")
    parts: Sequence[Path | str]
    if isinstance(given, InMemory):
        path, parts = Path(given.name), [json.dumps(given.content)]
    else:
        parts = _files(path := _locate(given))
    in_folder = not isinstance(given, InMemory) and path.is_dir()
    return cached(partial(_parsed, path, parts, label, in_folder), parts, [str(path), label])


def _parsed(path: Path, parts: Sequence[Path | str], label: str | None, in_folder: bool) -> Dictionary:
    """Each part is a file, or the JSON of terms that a Python caller gave."""
    read, types_needed = _Entries(), label is None
    for part in parts:
        if isinstance(part, Path):
            _add(read, _file_terms(part, types_needed, in_folder), part, label, in_folder=in_folder)
        else:
            # pandas holds whole numbers as floats once one is missing, and the id 7 must not become `7.0`.
            whole = methodcaller("removesuffix", ".0")
            _add(read, term_formats.json_terms(part, str(path), types_needed=types_needed, number=whole), path, label)
    entries = read.pairs + [(pattern.expression, pattern.label) for pattern in read.patterns]
    if not entries:
        raise WeaktagError(f"{path} holds no terms. A dictionary has a term, a tab and its type on each line.")
    check_patterns(read.patterns)
    # The first entry shows which column was taken for what.
    amounts = " and ".join(
        counted(len(it), noun) for it, noun in ((read.pairs, "term"), (read.patterns, "pattern")) if it
    )
    types, (first, name) = counted(len({name for _, name in entries}), "type"), entries[0]
    log.info("Read %s as a dictionary: %s of %s, such as %r of the type %s.", path, amounts, types, first[:60], name)
    return read.dictionary(str(path))


def merged(dictionaries: Mapping[str, Dictionary]) -> Dictionary:
    """Several dictionaries, by their paths, as one. A term that has a different type in each keeps all of them."""
    if len(dictionaries) == 1:
        return next(iter(dictionaries.values()))
    read = _Entries()
    for dictionary in dictionaries.values():
        read.pairs += [(term, name) for term, types in dictionary.terms.items() for name in types]
        read.decisions |= dictionary.decisions
        read.patterns += dictionary.patterns
        read.ids += [dictionary.id_of(term, name) for term, types in dictionary.terms.items() for name in types]
    return read.dictionary(" and ".join(dictionaries))


def write_dictionary(rows: Iterable[Mapping[str, Any]], path: str | Path) -> None:
    """Write rows with a `term`, a `type` and any further columns, as a TSV or CSV that a spreadsheet opens safely."""
    path = Path(path)
    if path.suffix.lower() not in SEPARATORS:
        raise WeaktagError(f"{path}: a dictionary is written as .tsv or .csv. Use one of these endings.")
    table = list(map(_cells, rows))
    columns = list(dict.fromkeys(["term", "type", *(column for row in table for column in row)]))
    # The byte-order mark tells Excel that the file is UTF-8.
    with written(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, columns, delimiter=SEPARATORS[path.suffix.lower()], lineterminator="\n")
        writer.writeheader()
        writer.writerows(table)


def _cells(row: Mapping[str, Any]) -> dict[str, Any]:
    cells = {_cell(column): _cell(value) for column, value in row.items()}
    if row.get("regex"):  # Space matters in an expression. An empty group keeps that at its edges from being stripped.
        cells["term"] = protect(re.sub(r"\A(?=\s)|(?<=\s)\Z", "(?:)", row["term"]))
    return cells


def _cell(value: Any) -> Any:
    return value if value is None or isinstance(value, int | float) else protect(" ".join(str(value).split()))


def _locate(given: str | Path) -> Path:
    if given == "":  # As from a shell variable that is not set. It would be the current folder.
        raise WeaktagError("--dictionary is empty. Give the path of a file or a folder.")
    path = Path(given).expanduser()
    if path.exists():
        return path
    if found := benchmarks.find(given):
        return found[0].dictionary()
    raise WeaktagError(f"The dictionary {given} does not exist. Give the path of a file or a folder.")


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = []
    for file in sorted(path.iterdir()):
        name, suffix = _name_and_suffix(file)
        if file.is_file() and suffix in _SUFFIXES and not re.match(r"[.~]|(readme|licen[cs]e)$", name, re.I):
            files.append(file)
        elif not name.startswith((".", "~")):
            log.warning("%s: skipped, as it is not a list of terms such as DRUG.txt.", file)
    if not files:
        raise WeaktagError(f"{path} holds no dictionary files. Put a list in it for each type, such as DRUG.txt.")
    return files


def _name_and_suffix(path: Path) -> tuple[str, str]:
    plain = Path(path.stem) if path.suffix.lower() == ".gz" else path
    return plain.stem, plain.suffix.lower()


def _file_terms(path: Path, types_needed: bool, in_folder: bool) -> Iterator[Term]:
    """The extension picks the format."""
    with InputFile(path, ReadOptions()) as file:
        if file.suffix in _UNREADABLE:
            raise file.error(None, f"a dictionary cannot be a {file.suffix} file. Save it as {', '.join(_SUFFIXES)}.")
        if file.suffix in (".xlsx", ".xlsm"):
            yield from term_tables.excel_terms(file, types_needed=types_needed)
        elif file.suffix == ".obo":
            yield from term_formats.obo_terms(file.lines(), file.name)
        elif file.suffix in (".json", ".jsonl", ".ndjson"):
            yield from term_formats.json_terms(file.text(), file.name, types_needed=types_needed)
        elif in_folder and file.suffix not in SEPARATORS:
            yield from term_tables.list_terms(file)
        else:
            yield from term_tables.text_terms(file, types_needed=types_needed)


def _add(read: _Entries, entries: Iterable[Term], path: Path, label: str | None, *, in_folder: bool = False) -> None:
    """Check one file's entries, and add them to what has been `read`."""
    default = " ".join((label or _name_and_suffix(path)[0]).split())
    counts: Counter[str] = Counter()
    first: dict[str, str] = {}
    typed, untyped = False, None

    def note(place: str, what: str) -> None:
        counts[what] += 1
        first.setdefault(what, place)

    for entry in entries:
        term, place = " ".join(entry.term.split()), entry.place
        replaced = entry.type is None or (label and entry.type != NOT_AN_ENTITY)
        name = default if replaced else " ".join(str(entry.type).split())
        if odd := _NOT_CHARACTERS.search(term + name + entry.id):
            raise WeaktagError(f"{place}: the entry {term[:60]!r} holds {odd[0]!r}, which is not text. Remove it.")
        if entry.action in ("keep", "remove") and term and name and not entry.regex:
            read.decisions[term, name] = entry.action
        if reason := _why_skipped(entry, term):
            note(place, f"skipped, as {reason}")
            continue
        if entry.type is None or not name:
            untyped = untyped or entry
        typed = typed or entry.type is not None
        if untyped and not label and (typed or not name):
            raise WeaktagError(f"{untyped.place}: the term {untyped.term[:60]!r} has no type. Add one.")
        if entry.action not in ("", "add", "keep"):
            note(place, "kept, as its action is none of 'add', 'keep' and 'remove'")
        if entry.type is None and not (label or in_folder):
            note(place, "no type is given, so the file's name is the type; --type gives another")
        elif label and entry.type not in (None, "", name):
            note(place, "--type replaces the type that the file gives")
        if entry.regex:
            read.patterns.append(Pattern(entry.term, name, place, entry.regex == TOKENS, entry.id.strip() or None))
        else:
            read.pairs.append((term, name))
            read.ids.append(entry.id.strip())
    for what, count in counts.items():
        log.warning("%s: %s (%s in all).", first[what], what, counted(count, "row"))


def _why_skipped(entry: Term, term: str) -> str | None:
    if entry.action == "remove":
        return "its action is 'remove'"
    if entry.action == PROPOSED:
        return f"it is only '{PROPOSED}'; the action 'add' accepts it"
    if not term:
        return "it has no term"
    if entry.regex == TOKENS:
        return None if can_match_tokens(entry.term) else "only ORTH, TEXT, LOWER and REGEX say how a term is spelt"
    return f"the term is longer than {MAX_TERM_CHARACTERS:,} characters" if len(term) > MAX_TERM_CHARACTERS else None
