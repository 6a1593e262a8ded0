"""The dictionary: terms with their types, read from a file or a folder and written for a spreadsheet."""

import csv
import hashlib
import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from weaktag.datasets import benchmarks
from weaktag.datasets.formats.input_file import InputFile, ReadOptions
from weaktag.datasets.in_memory import InMemory, Input
from weaktag.datasets.spans import NOT_AN_ENTITY
from weaktag.errors import WeaktagError
from weaktag.outputs import written
from weaktag.sources.dictionaries import term_formats, term_tables
from weaktag.sources.dictionaries.layouts import Term
from weaktag.sources.dictionaries.patterns import Pattern, check_patterns
from weaktag.sources.dictionaries.spelling import type_key

log = logging.getLogger(__name__)

MAX_TERM_CHARACTERS = 1000
PROPOSED = "proposed"
"""The action of a row that an audit suggests. It is not used until the user makes it `add`."""
_SEPARATORS = {".tsv": "\t", ".tab": "\t", ".csv": ","}
_SUFFIXES = (*_SEPARATORS, ".txt", ".xlsx", ".xlsm", ".json", ".jsonl", ".ndjson", ".obo")
_UNREADABLE = (".xls", ".xlsb", ".ods", ".numbers", ".owl", ".rdf", ".ttl", ".xml", ".yaml", ".yml", ".zip")
_NOT_CHARACTERS = re.compile("[\0-\x08\x0e-\x1b\ud800-\udfff]")


@dataclass(frozen=True, eq=False)
class Dictionary:
    """Each term as it was typed, with its types. Both are sorted, so the order of a file's lines never matters."""

    terms: Mapping[str, tuple[str, ...]]
    decisions: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """The terms and types whose row says `keep` or `remove`, so that an audit does not ask about them again."""
    ids: Mapping[str, str] = field(default_factory=dict)
    """For the terms that have one. Several are sorted and joined by `|`."""
    patterns: Sequence[Pattern] = ()

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]]) -> "Dictionary":
        """From (term, type) pairs."""
        terms: dict[str, tuple[str, ...]] = {}
        shared: dict[tuple[str, ...], tuple[str, ...]] = {}
        for term, label in pairs:
            types = tuple(sorted({label, *terms[term]})) if term in terms else (label,)
            terms[term] = shared.setdefault(types, types)
        return cls({term: terms[term] for term in sorted(terms)})

    @cached_property
    def digest(self) -> str:
        patterns = sorted((pattern.expression, pattern.label, pattern.tokens) for pattern in self.patterns)
        return hashlib.sha256(json.dumps([*self.terms.items(), *patterns]).encode()).hexdigest()

    @cached_property
    def has_non_entities(self) -> bool:
        return any(NOT_AN_ENTITY in types for types in set(self.terms.values()))

    def pattern_rows(self) -> Iterator[dict[str, Any]]:
        """The patterns as rows for `write_dictionary`."""
        for pattern in self.patterns:
            regex = "tokens" if pattern.tokens else "true"
            yield {"term": pattern.expression, "type": pattern.label, "regex": regex, "id": pattern.id}

    def sample(self, share: float, seed: int) -> "Dictionary":
        """A random share of the terms. With one seed, a smaller sample lies within a larger."""
        shuffled = sorted(self.terms, key=lambda term: hashlib.sha256(f"{seed} {term}".encode()).digest())
        kept = sorted(shuffled[: max(1, round(share * len(shuffled)))])
        return replace(self, terms={term: self.terms[term] for term in kept}, decisions={})


@dataclass
class _Extras:
    """What the rows of a dictionary hold beside terms and types."""

    decisions: dict[tuple[str, str], str] = field(default_factory=dict)
    ids: dict[str, str] = field(default_factory=dict)
    patterns: list[Pattern] = field(default_factory=list)

    def add_id(self, term: str, identifier: str) -> None:
        if (known := self.ids.setdefault(term, identifier)) != identifier:
            self.ids[term] = "|".join(sorted({*known.split("|"), *identifier.split("|")}))

    def with_terms(self, pairs: Sequence[tuple[str, str]], place: str) -> Dictionary:
        counts = Counter(name for _, name in pairs) + Counter(pattern.label for pattern in self.patterns)
        names = _one_spelling_for_each(counts, place)
        return replace(
            Dictionary.of((term, names[name]) for term, name in pairs),
            decisions={(term, names.get(name, name)): action for (term, name), action in self.decisions.items()},
            ids=self.ids,
            patterns=tuple(replace(pattern, label=names[pattern.label]) for pattern in self.patterns),
        )


def read_dictionary(given: Input | Path, *, label: str | None = None) -> Dictionary:
    """Read a file, a folder with a file for each type, or a benchmark's dictionary.

    `label` replaces every type but O. Without it, a plain list takes its file's name as the type.
    """
    if label is not None and not label.strip():
        raise WeaktagError("--type is empty. Give the name of the terms' type, such as --type DRUG.")
    extras = _Extras()
    if isinstance(given, InMemory):
        path = Path(str(given))
        lists = [(path, term_formats.json_terms(json.dumps(given.content), str(given), types_needed=label is None))]
    else:
        path = _locate(given)
        lists = [(file, _file_terms(file, label is None, path.is_dir())) for file in _files(path)]
    pairs = [pair for file, entries in lists for pair in _pairs(file, entries, label, path.is_dir(), extras)]
    if not pairs and not extras.patterns:
        raise WeaktagError(f"{path} holds no terms. A dictionary has a term, a tab and its type on each line.")
    check_patterns(extras.patterns)
    _say_how_read(path, pairs, extras.patterns)
    return extras.with_terms(pairs, str(path))


def merged(dictionaries: Mapping[str, Dictionary]) -> Dictionary:
    """Several dictionaries, by their paths, as one. A term that has a different type in each keeps all of them."""
    if len(dictionaries) == 1:
        return next(iter(dictionaries.values()))
    extras = _Extras()
    for dictionary in dictionaries.values():
        extras.decisions |= dictionary.decisions
        extras.patterns += dictionary.patterns
        for term, identifier in dictionary.ids.items():
            extras.add_id(term, identifier)
    pairs = [(term, name) for each in dictionaries.values() for term, types in each.terms.items() for name in types]
    return extras.with_terms(pairs, " and ".join(dictionaries))


def write_dictionary(rows: Iterable[Mapping[str, Any]], path: str | Path) -> None:
    """Write rows with a `term`, a `type` and any further columns, as a TSV or CSV that a spreadsheet opens safely."""
    path = Path(path)
    if path.suffix.lower() not in _SEPARATORS:
        raise WeaktagError(f"{path}: a dictionary is written as .tsv or .csv. Use one of these endings.")
    table = list(map(_cells, rows))
    columns = list(dict.fromkeys(["term", "type", *(column for row in table for column in row)]))
    # The byte-order mark tells Excel that the file is UTF-8.
    with written(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, columns, delimiter=_SEPARATORS[path.suffix.lower()], lineterminator="\n")
        writer.writeheader()
        writer.writerows(table)


def _say_how_read(path: Path, pairs: Sequence[tuple[str, str]], patterns: Sequence[Pattern]) -> None:
    """The first entry shows which column was taken for what."""
    types = len({name for _, name in pairs} | {pattern.label for pattern in patterns})
    amounts = {"term": len(pairs), "pattern": len(patterns)}
    counts = " and ".join(f"{count:,} {noun}{'s' * (count > 1)}" for noun, count in amounts.items() if count)
    counts += f" of {types:,} type{'s' * (types > 1)}"
    first, name = pairs[0] if pairs else (patterns[0].expression, patterns[0].label)
    log.info("Read %s as a dictionary: %s, such as %r of the type %s.", path, counts, first[:60], name)


def _cells(row: Mapping[str, Any]) -> dict[str, Any]:
    cells = {_cell(column): _cell(value) for column, value in row.items()}
    if row.get("regex"):  # Space matters in an expression. An empty group keeps that at its edges from being stripped.
        cells["term"] = term_tables.protect(re.sub(r"\A(?=\s)|(?<=\s)\Z", "(?:)", row["term"]))
    return cells


def _cell(value: Any) -> Any:
    return (
        value if value is None or isinstance(value, int | float) else term_tables.protect(" ".join(str(value).split()))
    )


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
        elif file.suffix in _SEPARATORS:
            yield from term_tables.delimited_terms(file, _SEPARATORS[file.suffix], types_needed=types_needed)
        elif in_folder:
            yield from term_tables.list_terms(file)
        else:
            yield from term_tables.text_terms(file, types_needed=types_needed)


def _pairs(
    path: Path, entries: Iterable[Term], label: str | None, in_folder: bool, extras: _Extras
) -> Iterator[tuple[str, str]]:
    """The file's checked (term, type) pairs. Its patterns, ids and decisions are entered in `extras`."""
    default = " ".join((label or _name_and_suffix(path)[0]).split())
    counts: Counter[str] = Counter()
    first: dict[str, str] = {}
    typed, untyped = False, None

    def note(entry: Term, what: str) -> None:
        counts[what] += 1
        first.setdefault(what, entry.place)

    for entry in entries:
        term = " ".join(entry.term.split())
        replaced = entry.type is None or (label and entry.type != NOT_AN_ENTITY)
        name = default if replaced else " ".join(str(entry.type).split())
        if odd := _NOT_CHARACTERS.search(term + name + entry.id):
            raise WeaktagError(
                f"{entry.place}: the entry {term[:60]!r} holds {odd[0]!r}, which is not text. Remove it."
            )
        if entry.type is None:
            untyped = untyped or entry
        typed = typed or entry.type is not None
        if typed and untyped and not label:
            raise WeaktagError(f"{untyped.place}: the term {untyped.term[:60]!r} has no type. Add one.")
        if entry.action in ("keep", "remove") and term and name and not entry.regex:
            extras.decisions[term, name] = entry.action
        if entry.action == "remove":
            note(entry, "skipped, as its action is 'remove'")
        elif entry.action == PROPOSED:
            note(entry, f"skipped, as it is only '{PROPOSED}'; the action 'add' accepts it")
        elif not term:
            note(entry, "skipped, as it has no term")
        elif len(term) > MAX_TERM_CHARACTERS:
            note(entry, f"skipped, as the term is longer than {MAX_TERM_CHARACTERS:,} characters")
        elif not name:
            raise WeaktagError(f"{entry.place}: the term {term[:60]!r} has no type. Add one.")
        else:
            if entry.action not in ("", "add", "keep"):
                note(entry, "kept, as its action is none of 'add', 'keep' and 'remove'")
            if entry.type is None and not (label or in_folder):
                note(entry, "no type is given, so the file's name is the type; --type gives another")
            elif label and entry.type not in (None, "", name):
                note(entry, "--type replaces the type that the file gives")
            if entry.regex or entry.tokens:
                expression, tokens = entry.tokens or entry.term, bool(entry.tokens)
                extras.patterns.append(Pattern(expression, name, entry.place, tokens, entry.id.strip() or None))
                continue
            if identifier := entry.id.strip():
                extras.add_id(term, identifier)
            yield term, name
    for what, count in counts.items():
        log.warning("%s: %s (%d %s in all).", first[what], what, count, "row" if count == 1 else "rows")


def _one_spelling_for_each(counts: Counter[str], path: str) -> dict[str, str]:
    """`LOC` and `Loc` are one type, spelt in its most frequent way."""
    keys = {name: type_key(name) for name in counts}
    chosen: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        if chosen.setdefault(keys[name], name) != name:
            log.warning("%s: read the type %r as %r.", path, name, chosen[keys[name]])
    return {name: chosen[keys[name]] for name in counts}
