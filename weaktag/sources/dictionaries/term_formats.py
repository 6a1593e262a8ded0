"""Dictionaries as JSON, as spaCy's patterns, and as OBO ontologies."""

import json
import logging
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from typing import Any

from weaktag.datasets.formats.delimited import plain_name
from weaktag.errors import WeaktagError
from weaktag.sources.dictionaries.layouts import (
    TOKENS,
    Term,
    are_ids,
    are_too_many,
    are_well_known_types,
    ids_as_types,
    named_parts,
    named_term,
    paired_terms,
    refuse_repeated,
    split_aliases,
)

log = logging.getLogger(__name__)

_LISTS = ("terms", "patterns", "entries", "dictionary")
"""The keys under which an object may hold its entries, beside such things as a version."""
_MAX_PATTERN_TERMS = 1000
_OBO_TAGS = ("id", "name", "synonym", "exact_synonym", "is_obsolete")
_OBO_SYNONYM = re.compile(r'"((?:[^"\\]|\\.)*)" ?(\w*)')


class _Object(tuple[tuple[str, Any], ...]):
    """A JSON object as its pairs, so that no value of a repeated key is lost."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple([name for name, _ in self])


def json_terms(text: str, name: str, *, types_needed: bool, number: Callable[[str], str] = str) -> Iterator[Term]:
    """JSON or JSON Lines: terms by type, types by term, or a list of terms, pairs, entries or spaCy patterns."""
    # Numbers stay text, so that 1.50 is not 1.5.
    decoder = json.JSONDecoder(object_pairs_hook=_Object, parse_int=number, parse_float=number, strict=False)
    values, position, content = [], 0, re.compile(r"\S")
    try:
        while found := content.search(text, position):
            value, position = decoder.raw_decode(text, found.start())
            values.append(value)
        yield from _terms(values[0] if len(values) == 1 else values, name, None, types_needed)
    except json.JSONDecodeError as error:
        raise WeaktagError(f"{name}, line {error.lineno}: this is not valid JSON ({error.msg}). Correct it.") from None
    except RecursionError:
        raise WeaktagError(f"{name}: the JSON is nested too deeply to be a dictionary.") from None


def _terms(value: Any, name: str, label: str | None, types_needed: bool) -> Iterator[Term]:
    """`label` is the type that an enclosing object gives to the terms that have none of their own."""
    if isinstance(value, _Object) and not _is_entry(value) and not _lists(value):
        yield from _mapping_terms(value, name, types_needed)
        return
    items, pairs = value if isinstance(value, list) else [value], []
    for number, item in enumerate(items, 1):
        place = f"{name}, entry {number}"
        match item:
            case _Object() if lists := _lists(item):
                kind = named_parts(item.names).get("type")
                own = label if kind is None or not isinstance(item[kind][1], str) else item[kind][1]
                for each in lists:
                    yield from _terms(each, name if len(items) == 1 else place, own, types_needed)
            case _Object():
                yield from _entry_terms(item, place, label)
            case str():
                yield Term(place, item, label)
            case [str(first), str(second)]:
                pairs.append((place, first, second))
            case _:
                raise _no_term(place)
    if pairs:
        yield from paired_terms(pairs, types_needed=types_needed)


def _mapping_terms(mapping: _Object, place: str, types_needed: bool) -> Iterable[Term]:
    """Terms by type, types by term, or terms by id."""
    if all(isinstance(value, str) for _, value in mapping):
        return _terms([list(pair) for pair in mapping], place, None, types_needed)
    terms: list[Term] = []
    for key, value in mapping:
        if not isinstance(value, list | str):
            raise WeaktagError(f'{place}: {key!r} holds neither terms nor a type. Write {{"TYPE": ["term", ...]}}.')
        terms += _terms(value, f"{place}, {key!r}", key, types_needed)
    values, keys = {term.term for term in terms}, set(mapping.names)
    if not are_well_known_types(keys) and (are_well_known_types(values) or 2 * len(values) <= len(keys)):
        terms = [Term(term.place, term.type or "", term.term) for term in terms]
    types = list(dict.fromkeys(term.type for term in terms if term.type))
    if not are_ids(types, codes_too=are_too_many(types, len(terms))):
        return terms
    if types_needed:
        raise ids_as_types(place, types[0])
    return (term._replace(type=None, id=term.id or term.type or "") for term in terms)


def _entry_terms(item: _Object, place: str, label: str | None) -> list[Term]:
    """The term and the aliases of an object with named parts, once for each of its types."""
    parts = named_parts(item.names)
    if "term" not in parts:
        raise _no_term(place)
    if len(parts) < len(item):
        refuse_repeated(item.names, parts.values(), place)
    values = {part: item[at][1] for part, at in parts.items() if item[at][1] is not None}
    texts = {part: str(value) for part, value in values.items() if isinstance(value, str | bool)}
    if isinstance(values.get("id"), list):
        texts["id"] = "|".join(sorted(_strings(values["id"], place, "ids")))
    term_name, given = plain_name(item[parts["term"]][0]), values.get("term")
    terms = [term := named_term(place, texts, term_name)]
    if isinstance(given, list) and term_name == "pattern":
        terms = [term._replace(term=it, regex="") for it in _spellings(given)] or [
            term._replace(term=json.dumps(_as_dicts(given, place), ensure_ascii=False), regex=TOKENS)
        ]
    elif not isinstance(given, str) and "regex" not in texts:
        raise _no_term(place)
    aliases = values.get("aliases", [])
    aliases = split_aliases(aliases) if isinstance(aliases, str) else _strings(aliases, place, "aliases")
    terms += [term._replace(term=alias, regex="") for alias in aliases]
    if term.type is not None:
        return terms
    types = _strings(values["type"], place, "types") or [""] if "type" in values else [label]
    return [term._replace(type=kind) for term in terms for kind in types]


def _is_entry(item: _Object) -> bool:
    """Whether an object is one entry, as `{"term": "Oslo", "type": "LOC"}` is, and not a whole dictionary."""
    parts = named_parts(item.names)
    if "term" not in parts or not {"type", "aliases"} & parts.keys():
        return False
    name, value = item[parts["term"]]
    return isinstance(value, str) or plain_name(name) == "pattern"


def _lists(item: _Object) -> list[Any]:
    return [value for name, value in item if isinstance(value, list | _Object) and name.lower() in _LISTS]


def _strings(value: Any, place: str, what: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise WeaktagError(f"{place}: its {what} are neither a string nor a list of strings. Write them as one.")
    return value


def _no_term(place: str) -> WeaktagError:
    return WeaktagError(f'{place}: found no term. Write {{"term": "Oslo", "type": "LOC"}}.')


def _as_dicts(value: Any, place: str, depth: int = 4) -> Any:
    """A token pattern as spaCy takes it."""
    if not depth or not isinstance(value, list | _Object):
        return value
    if isinstance(value, list):
        return [_as_dicts(part, place, depth - 1) for part in value]
    if len(set(map(str.upper, value.names))) < len(value):
        refuse_repeated(value.names, range(len(value)), place)
    return {name.upper(): _as_dicts(part, place, depth - 1) for name, part in value}


def _spellings(tokens: Sequence[Any]) -> list[str]:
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


def obo_terms(lines: Iterable[str], name: str) -> Iterator[Term]:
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
            yield Term(place, plain, None, id=tags.get("id", ""))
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
