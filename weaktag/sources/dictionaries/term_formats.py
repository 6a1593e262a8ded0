"""Dictionaries as JSON, as spaCy's patterns, and as OBO ontologies."""

import json
import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

from weaktag.datasets.formats.delimited import plain_name
from weaktag.errors import WeaktagError
from weaktag.sources.dictionaries.layouts import (
    Term,
    are_ids,
    are_too_many,
    are_well_known_types,
    ids_as_types,
    named_parts,
    named_term,
    paired_terms,
    repeated_name,
    split_aliases,
)
from weaktag.sources.dictionaries.patterns import can_match_tokens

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


def json_terms(text: str, name: str, *, types_needed: bool) -> Iterator[Term]:
    """JSON or JSON Lines: terms by type, types by term, or a list of terms, pairs, entries or spaCy patterns."""
    # Numbers stay text, so that 1.50 is not 1.5.
    decoder = json.JSONDecoder(object_pairs_hook=_Object, parse_int=str, parse_float=str, strict=False)
    values, position, content = [], 0, re.compile(r"\S")
    try:
        while found := content.search(text, position):
            value, position = decoder.raw_decode(text, found.start())
            values.append(value)
        reader = _JsonReader(types_needed)
        yield from reader.terms(values[0] if len(values) == 1 else values, name, None)
    except json.JSONDecodeError as error:
        raise WeaktagError(f"{name}, line {error.lineno}: this is not valid JSON ({error.msg}). Correct it.") from None
    except RecursionError:
        raise WeaktagError(f"{name}: the JSON is nested too deeply to be a dictionary.") from None
    if reader.skipped:
        message = "%s: skipped %d of the patterns: only ORTH, TEXT and LOWER say how a term is spelt."
        log.warning(message, name, reader.skipped)


class _JsonReader:
    """In each method, `label` is the type that an enclosing object gives to the terms that have none of their own."""

    def __init__(self, types_needed: bool) -> None:
        self._types_needed = types_needed
        self.skipped = 0

    def terms(self, value: Any, place: str, label: str | None) -> Iterator[Term]:
        if isinstance(value, _Object) and not _is_entry(value) and not _lists(value):
            return self._of_mapping(value, place)
        return self._of_items(value if isinstance(value, list) else [value], place, label)

    def _of_mapping(self, mapping: _Object, place: str) -> Iterator[Term]:
        if all(isinstance(value, str) for _, value in mapping):
            return self._of_items([list(pair) for pair in mapping], place, None)
        terms: list[Term] = []
        for key, value in mapping:
            if not isinstance(value, list | str):
                raise WeaktagError(f'{place}: {key!r} holds neither terms nor a type. Write {{"TYPE": ["term", ...]}}.')
            terms += self._of_items([value] if isinstance(value, str) else value, f"{place}, {key!r}", key)
        values, keys = {term.term for term in terms}, set(mapping.names)
        if not are_well_known_types(keys) and (are_well_known_types(values) or 2 * len(values) <= len(keys)):
            terms = [Term(term.place, term.type or "", term.term) for term in terms]
        types = list(dict.fromkeys(term.type for term in terms if term.type))
        if not are_ids(types, codes_too=are_too_many(types, len(terms))):
            return iter(terms)
        if self._types_needed:
            raise ids_as_types(place, types[0])
        return (term._replace(type=None, id=term.id or term.type or "") for term in terms)

    def _of_items(self, items: Sequence[Any], name: str, label: str | None) -> Iterator[Term]:
        pairs = []
        for number, item in enumerate(items, 1):
            place = f"{name}, entry {number}"
            match item:
                case _Object() if lists := _lists(item):
                    kind = named_parts(item.names).get("type")
                    own = label if kind is None or not isinstance(item[kind][1], str) else item[kind][1]
                    for each in lists:
                        yield from self.terms(each, name if len(items) == 1 else place, own)
                case _Object():
                    yield from self._of_entry(item, place, label)
                case str():
                    yield Term(place, item, label)
                case [str(first), str(second)]:
                    pairs.append((place, first, second))
                case _:
                    raise _no_term(place)
        if pairs:
            yield from paired_terms(pairs, types_needed=self._types_needed)

    def _of_entry(self, item: _Object, place: str, label: str | None) -> Iterator[Term]:
        parts = named_parts(item.names)
        if "term" not in parts:
            raise _no_term(place)
        if len(parts) < len(item) and (name := repeated_name(item.names)):
            raise _repeated(place, name)
        values = {part: item[at][1] for part, at in parts.items() if item[at][1] is not None}
        term_name, given, kinds = plain_name(item[parts["term"]][0]), values.get("term"), values.get("type")
        tokens = given if isinstance(given, list) and term_name == "pattern" else None
        if not (isinstance(given, str) or tokens is not None or "regex" in values):
            raise _no_term(place)
        texts = {part: str(value) for part, value in values.items() if isinstance(value, str | bool)}
        if isinstance(values.get("id"), list):
            texts["id"] = "|".join(sorted(_strings(values["id"], place, "ids")))
        term = named_term(place, texts, term_name)
        aliases = values.get("aliases", [])
        aliases = split_aliases(aliases) if isinstance(aliases, str) else _strings(aliases, place, "aliases")
        terms = [term] if tokens is None else self._of_tokens(tokens, term)
        terms += [term._replace(term=alias, regex=False) for alias in aliases]
        if term.type is not None:
            return iter(terms)
        types = [label] if kinds is None else _strings(kinds, place, "types") or [""]
        return (term._replace(type=kind) for term in terms for kind in types)

    def _of_tokens(self, tokens: Sequence[Any], blank: Term) -> list[Term]:
        if spellings := _spellings(tokens):
            return [blank._replace(term=term, regex=False) for term in spellings]
        if not can_match_tokens(plain := _as_dicts(tokens, blank.place)):
            self.skipped += 1
            return []
        written = json.dumps(plain, ensure_ascii=False)
        return [blank._replace(term=written[:200], tokens=written, regex=False)]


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


def _repeated(place: str, name: str) -> WeaktagError:
    return WeaktagError(f"{place}: the key {name!r} stands twice in one object. Give each value an entry of its own.")


def _as_dicts(value: Any, place: str, depth: int = 4) -> Any:
    """A token pattern as spaCy takes it."""
    if not depth or not isinstance(value, list | _Object):
        return value
    if isinstance(value, list):
        return [_as_dicts(part, place, depth - 1) for part in value]
    for name, count in Counter(map(str.upper, value.names)).items():
        if count > 1:
            raise _repeated(place, name)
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
