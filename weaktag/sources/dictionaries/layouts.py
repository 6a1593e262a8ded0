"""The layouts of a dictionary's entries, in a table's rows or in JSON: which name or column holds what.

An entry with names is read by `NAMES`. Without names, it is a term alone or a pair of a term and a type.
"""

import ast
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from weaktag.datasets.formats.delimited import plain_name
from weaktag.errors import WeaktagError
from weaktag.sources.dictionaries.patterns import REGEX, TOKENS
from weaktag.sources.dictionaries.spelling import type_key

log = logging.getLogger(__name__)

NAMES = {
    "type": ("type", "types", "entity type", "category", "class", "label", "tag", "entity"),
    "term": (
        *("term", "terms", "pattern", "name", "canonical name", "text", "phrase", "word", "keyword", "mention"),
        *("entity", "label", "regex"),
    ),
    "id": ("id", "term id", "concept id", "kb id", "identifier", "cui"),
    "aliases": ("aliases", "alias", "synonyms", "synonym", "variants", "alt labels", "alternate names"),
    "regex": ("regex",),
    "action": ("action",),
}
"""For each part of an entry, the names that it may have. Of those that an entry has, the first counts."""
ADD_HEADER = "Add a first row that names the columns 'term' and 'type'."

_WAYS_TO_MATCH = ("fuzzy", "regex", "token", "phrase", "exact")
"""In spaczz's patterns `label` is the type, and `type` is one of these."""
_WELL_KNOWN_TYPE = re.compile(
    r"per|person|loc|location|gpe|org|organi[sz]ation|misc|product|event|chemical|disease|drug|gene|species", re.I
)
_ID = re.compile(r"[\d.,%+-]+|\S*(\d{4}|:\w*\d|://)\S*")
"""A number, `D001241`, `HGNC:5` or an address."""
_CODE = re.compile(r"(?!.*[^\W\d_]{4})\S*\d\S*")
"""`Q60` or `T047`, which may be an id, a type or a term."""
_MOST_TYPES = 50
_YES = ("true", "yes", "y", "x", "1")
_NO = ("", "false", "no", "n", "-", "0")


class Term(NamedTuple):
    """A term as a file gives it, before any check."""

    place: str
    term: str
    type: str | None
    """None where the file names no types."""
    action: str = ""
    id: str = ""
    regex: str = ""
    """`REGEX` or `TOKENS` if `term` is a pattern."""


@lru_cache(maxsize=1024)
def named_parts(names: tuple[str, ...]) -> Mapping[str, int]:
    """For each part in `NAMES` that a header or a JSON object has, its position among the `names`.

    Where both `label` and `type` could be the type, the result also has `label`.
    """
    plain = [plain_name(name) for name in names]
    if plain == ["entity"]:
        return {"term": 0}
    parts: dict[str, int] = {}
    for part, choices in NAMES.items():
        present = [plain.index(name) for name in map(plain_name, choices) if name in plain]
        if free := [position for position in present if position != parts.get("type")]:
            parts[part] = free[0]
    if "label" in plain and "term" in parts and plain.index("label") not in parts.values():
        parts["label"] = plain.index("label")
    if "aliases" in parts and "term" not in parts:
        parts["term"] = parts.pop("aliases")
    return parts


def refuse_repeated(names: Sequence[str], read: Iterable[int], place: str) -> None:
    """Refuse a name that stands twice, if it is at one of the positions that are `read`: a value would be lost."""
    plain = [plain_name(name) for name in names]
    for at in read:
        if plain.count(plain[at]) > 1:
            raise WeaktagError(f"{place}: {names[at].strip()!r} stands twice. Give each value an entry of its own.")


def named_term(place: str, values: Mapping[str, str], term_name: str) -> Term:
    """The term of an entry with names. `values` has the text of each part, and `term_name` is the name of its term."""
    term, kind, expression, regex = values.get("term", ""), values.get("type"), values.get("regex", ""), ""
    if values.get("label") and (term_name == "pattern" or (kind or "").lower() in _WAYS_TO_MATCH):
        kind, regex = values["label"], REGEX if (kind or "").lower() == "regex" else ""
    # `regex` holds the expression of an entry that has no term, or says whether the term is one.
    if expression and term in ("", expression):
        term, regex = expression, REGEX
    elif expression.lower() in _YES:
        regex = REGEX
    elif expression.lower() == TOKENS:
        regex = TOKENS
    elif expression.lower() not in _NO:
        raise WeaktagError(
            f"{place}: it has both the term {term[:60]!r} and the expression {expression[:60]!r}. "
            "Give each a row of its own, or write true or false under 'regex'."
        )
    return Term(place, term, kind, values.get("action", "").lower(), values.get("id", ""), regex)


def split_aliases(cell: str) -> list[str]:
    """Aliases in one string: a list as JSON or Python writes it, or names between bars, semicolons or line breaks."""
    if re.fullmatch(r"""\[\s*(['"].*['"]\s*)?\]""", cell, re.DOTALL):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return [str(alias) for alias in ast.literal_eval(cell)]
    return [alias.strip() for alias in re.split(r"\|" if "|" in cell else r";|\n", cell) if alias.strip()]


def paired_terms(pairs: Sequence[tuple[str, str, str]], *, types_needed: bool) -> Iterator[Term]:
    """The terms of entries that have a place and two unnamed cells. With `--type`, one of the two may be an id."""
    place, *example = next((pair for pair in pairs if pair[2]), pairs[0])
    columns = [[pair[at] for pair in pairs if pair[at] and pair[2]] for at in (1, 2)]
    kind = _type_column(columns[0], columns[1], place)
    terms, types, counts = columns[1 - kind], columns[kind], Counter(columns[kind])
    seldom_shared = 2 * len(counts) > len(types)
    id_column = None
    if are_ids(counts, codes_too=3 * len(counts) > 2 * len(types)):
        id_column = kind
    elif (
        seldom_shared and len(counts) > 1 and all(map(_ID.fullmatch, terms)) and not any(map(looks_like_a_type, counts))
    ):
        id_column = 1 - kind
    if types_needed and (id_column is not None or are_too_many(counts, len(types))):
        raise ids_as_types(place, example[kind if id_column is None else id_column])
    if id_column is not None:
        return (Term(pair[0], pair[2 - id_column], None, id=pair[1 + id_column]) for pair in pairs)

    term, name = example[1 - kind], example[kind]
    if types_needed and seldom_shared and not (all(map(str.isupper, counts)) or are_well_known_types(set(counts))):
        log.warning("%s: read %r as a term and %r as its type. If that is wrong: %s", place, term, name, ADD_HEADER)
    elif types_needed and len(counts) > 1 and counts[name] == 1 and len(types) > 2 * len(counts):
        message = "%s: only %r has the type %r. If this is a header, name the columns 'term' and 'type'."
        log.warning(message, place, term, name)
    return (Term(pair[0], pair[2 - kind], pair[1 + kind]) for pair in pairs)


def are_ids(values: Collection[str], *, codes_too: bool) -> bool:
    """Whether most of some distinct values are plainly ids or counts. A short code may be a type, as `T047` is."""
    ids = (_ID.fullmatch(it) or (codes_too and (_CODE.fullmatch(it) or not it[0].isalpha())) for it in values)
    return 2 * sum(map(bool, ids)) > len(values)


def are_too_many(types: Collection[str], terms: int) -> bool:
    """Whether there are too many distinct types for that many terms."""
    return len(types) > max(_MOST_TYPES, terms // 2)


def ids_as_types(place: str, value: str) -> WeaktagError:
    return WeaktagError(
        f"{place}: values such as {value[:40]!r} look like ids or counts, not types. Give every term one type with "
        "--type. If they are types, say so: name the columns, or each JSON entry's keys, 'term' and 'type'."
    )


def is_well_known_type(value: str) -> bool:
    return bool(_WELL_KNOWN_TYPE.fullmatch(value))


def are_well_known_types(values: set[str]) -> bool:
    return 2 * sum(map(is_well_known_type, values)) > len(values)


def looks_like_a_type(value: str) -> bool:
    """A well-known type, or a name in capitals."""
    return is_well_known_type(value) or bool(re.fullmatch(r"[A-Z][A-Z_ -]{2,}", value))


def _type_column(first: Sequence[str], second: Sequence[str], place: str) -> int:
    """The second of two unnamed columns, unless the first has well-known types or fewer distinct values."""
    distinct = set(first), set(second)
    if len(distinct[0]) > max(len(distinct[1]), _MOST_TYPES) or not all(value[:1].isalpha() for value in distinct[0]):
        return 1
    known = [are_well_known_types(values) for values in distinct]
    if known[0] != known[1]:
        return known.index(True)
    capitals = [all(map(str.isupper, values)) for values in distinct]
    left, right = (len(set(map(type_key, values))) for values in distinct)
    if first and left == right and capitals == [True, False] and not all(map(_ID.fullmatch, first)):
        raise WeaktagError(f"{place}: either of {first[0]!r} and {second[0]!r} could be the type. {ADD_HEADER}")
    return 0 if 3 * left < right or (left < right and capitals != [False, True]) else 1
