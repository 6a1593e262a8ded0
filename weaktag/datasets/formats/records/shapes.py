"""The names that tools give to the parts of a span, and a search for whatever is shaped like one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from weaktag.datasets.formats.offsets import covers_words, whole_number
from weaktag.datasets.tags import parse_tag

TEXT_FIELDS = ("text", "data", "content", "sentence", "abstract", "body")
WORD_FIELDS = ("tokens", "words", "tokenized_text")
TAG_FIELDS = ("ner_tags", "ner", "tags", "labels", "label")
SPAN_FIELDS = ("spans", "label", "labels", "entities", "ents", "annotations", "ner")

# As `plain_name` spells them.
STARTS = ("start", "startoffset", "startchar", "charstart", "begin", "beginoffset")
ENDS = ("end", "endoffset", "endchar", "charend")
LABELS = ("label", "labels", "type", "entitytype", "entitylabel", "entitygroup", "entity", "tag", "category", "class")
MENTIONS = ("mention", "entity", "entitytext", "span", "spantext", "surface", "text", "word")

# Only to notice spans: what these count, and whether the end is included, differs from tool to tool.
_ANY_START = re.compile(r".*(start|begin).*|from|offset")
_ANY_END = re.compile(r"(.*(token|word|span|entity|char))?end.*|to|stop|length")
_PLACES = frozenset({"offsets", "offset", "span", "position", "points", "range"})
_IN_A_STRING = re.compile(
    r"""[\[(]\s*\d+\s*,\s*\d+\s*,\s*["']|["']\s*,\s*\d+\s*,\s*\d+\s*[\])]|["'](?i:start|begin)\w*["']\s*:\s*\d"""
)
_SPELT_OUT = re.compile(r"\d+[ ,:-]+\d+[ ,:|]+[A-Z]{3}|[A-Z]{3,}[ ,:(]+\d+[ ,:-]+\d")
_PART_OF_SPEECH = re.compile(
    r"NNP?S?|VB[DGNPZ]?|(JJ|RB)[RS]?|(PRP|WP)\$?|[PW]?DT|CC|CD|EX|FW|IN|LS|MD|POS|RP|SYM|TO|UH|WRB|HYPH|-[LR]RB-"
    r"|AD[JPV]|AUX|[CS]?CONJ|DET|INTJ|NOUN|NUM|PART|PRON|PROPN|PUNCT|SPACE|VERB|X"
)
_RANGE = re.compile(r"[\[(]?\d+[ ,:-]+\d+[\])]?")
_OTHER_OFFSETS = frozenset({"sents", "sentences", "offset_mapping"})
_NOT_TYPES = frozenset({*WORD_FIELDS, *TAG_FIELDS, *SPAN_FIELDS, *_OTHER_OFFSETS, "keywords", "lemmas", "pos"})
_DEEPEST = 8


@lru_cache(maxsize=1024)
def plain_name(key: str) -> str:
    """`startOffset`, `Start offset` and `start_offset` are one name."""
    return re.sub(r"[\s_-]", "", key.lower())


def first_key(item: Mapping[str, Any], names: Sequence[str]) -> str | None:
    """The key with the earliest of the names, preferring one that has a value."""
    present = _keys_named(tuple(item), tuple(names))
    for key in present:
        if item[key] is not None:
            return key
    return present[0] if present else None


@lru_cache(maxsize=256)  # The objects of a file mostly have the same keys.
def _keys_named(given: tuple[str, ...], names: tuple[str, ...]) -> tuple[str, ...]:
    keys = {plain_name(key): key for key in given}
    return tuple(keys[name] for name in names if name in keys)


def is_type_name(key: str) -> bool:
    """Whether a field is named as a type is, as in `"PER": ["Ann"]`."""
    return len(key) > 2 and key.isupper() and key.lower() not in _NOT_TYPES


def at_path(row: Mapping[str, Any], path: str) -> Any:
    """The value that a path such as `responses.0.value` leads to, or None."""
    value: Any = row
    for step in path.split("."):
        if isinstance(value, list) and step.isdecimal() and len(step) < 9 and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, dict):
            value = value.get(step)
        else:
            return None
    return value


def label_paths(name: str, value: Any, text: str, depth: int = 0) -> Iterator[str]:
    """The path of each span or list of tags in a field's value. A span in a list has the path of the list."""
    if isinstance(value, str):
        listed = value[:1] in "[({" and (_IN_A_STRING.search(value) or are_tags(value))
        if listed or (name.lower() in (*TAG_FIELDS, *SPAN_FIELDS) and (are_tags(value) or _SPELT_OUT.match(value))):
            yield name
    elif depth > _DEEPEST or not isinstance(value, list | dict) or name.lower() in _OTHER_OFFSETS:
        return
    elif is_span(value, text) or are_tags(value) or _quotes_a_type(name.rpartition(".")[2], value, text):
        yield name
    else:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(value, list) and (is_span(item, text) or _is_bare_span(item, text)):
                yield name
            elif isinstance(item, list | dict | str):
                yield from label_paths(f"{name}.{key}", item, text, depth + 1)


def is_span(value: Any, text: str) -> bool:
    """Offsets that could lie in the text, or a piece of it, with something to call them. Or offsets of its words."""
    if isinstance(value, list):
        kinds = "".join(map(_kind, value[:6]))
        at = kinds.find("nn")
        return kinds in ("nns", "snn", "nnss", "snns", "ssnn", "nns?", "nnsn") and _fit(*value[at : at + 2], text=text)
    if not isinstance(value, dict):
        return False
    item = {plain_name(key): part for key, part in value.items()}
    labels = [name for name in LABELS if item.get(name)]
    starts, ends = ([part for name, part in item.items() if edge.fullmatch(name)] for edge in (_ANY_START, _ANY_END))
    if any(_fit(start, end, text=text, words=not labels) for start in starts for end in ends):
        return True
    if labels and any(
        isinstance(item[name], list) or _RANGE.fullmatch(str(item[name])) for name in item.keys() & _PLACES
    ):
        return True
    quoted = (name for name in MENTIONS if isinstance(item.get(name), str) and item[name] not in ("", text))
    return any(item[name] in text and set(labels) - {name} for name in quoted)


def are_tags(value: Any) -> bool:
    items = re.split(r"""[\s,'"\[\]]+""", value) if isinstance(value, str) else value
    if not isinstance(items, list):
        return False
    tags = [item for item in items if isinstance(item, str) and item]
    if "O" in tags and all(tag.isupper() for tag in tags):
        return any(len(tag) > 2 for tag in tags)
    return any(tag[:2] in ("B-", "I-") for tag in tags) and all(parse_tag(tag).position for tag in tags)


def are_parts_of_speech(values: Sequence[Any]) -> bool:
    """Penn's or Universal Dependencies', of more than one kind: `NUM` alone may be a type of entity."""
    tags = {value for value in values if isinstance(value, str) and any(map(str.isalpha, value))}
    return len(tags) > 1 and all(map(_PART_OF_SPEECH.fullmatch, tags))


def tags_each_word(value: Any, words: Sequence[str]) -> bool:
    """A number or a string for each word, which is 0 or O for some of them and not for all."""
    if not isinstance(value, list) or len(value) != len(words) or not set(map(type, value)) <= {int, str}:
        return False
    # A list of lemmas has these too, but only at a word that is spelt so.
    outside = [
        tag in (0, "0", "O", "o") and str(tag).lower() != word.lower() for tag, word in zip(value, words, strict=True)
    ]
    return any(outside) and not all(outside)


def _quotes_a_type(key: str, value: Any, text: str) -> bool:
    listed = isinstance(value, list) and bool(value) and is_type_name(key)
    return listed and all(isinstance(item, str) and item and item in text for item in value)


def _is_bare_span(item: Any, text: str) -> bool:
    """An item of a list, such as `[3, 7]` under its type's name, `[3, 7, 2]` or `{"from": 2, "to": 4, "is": "LOC"}`."""
    if isinstance(item, dict):
        return {"n", "s"} <= set(map(_kind, item.values())) and is_span({**item, "label": True}, text)
    if isinstance(item, list) and list(map(_kind, item)) == ["s", "s"]:  # A quotation and its type, in either order.
        return any(
            len(name) > 2 and name.isupper() and quoted and quoted in text for name, quoted in (item, item[::-1])
        )
    return isinstance(item, list) and len(item) in (2, 3) and _fit(*item[:2], text=text, words=True)


def _kind(value: Any) -> str:
    """`n` for a whole number, and `s` for any other string."""
    return "n" if whole_number(value) is not None else "s" if isinstance(value, str) else "?"


def _fit(*edges: Any, text: str, words: bool = False) -> bool:
    """With `words`, the two must enclose some of the text's words, and not all."""
    start, end = (whole_number(edge[0] if isinstance(edge, list) and edge else edge) for edge in edges)
    if start is None or end is None:
        return False
    if words:
        return covers_words(text, start, end) and end - start < len(text)
    # Offsets in bytes run to four times the length. Dates and times run further.
    return min(start, end) >= 0 and max(start, end) <= 4 * len(text)
