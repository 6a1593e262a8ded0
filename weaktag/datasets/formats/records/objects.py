"""A record as an object with named fields: weaktag's own, Prodigy's, doccano's, or tokens and tags."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.formats.offsets import checked_spans
from weaktag.datasets.formats.records import units
from weaktag.datasets.formats.records.shapes import TEXT_FIELDS, WORD_FIELDS, are_parts_of_speech, are_tags
from weaktag.datasets.formats.records.spans import NAMED_FIELD, account_for, annotation_of, labels_of
from weaktag.datasets.tags import (
    CONTRADICTED,
    UNKNOWN,
    Tag,
    contradictions,
    join_words,
    parse_tag,
    tagged_record,
    with_unknown,
)
from weaktag.datasets.words import assemble

UTF16_MARK = "utf16_offsets"


@dataclass(frozen=True)
class _Text:
    """A record's text, and its tokens if it lists them."""

    text: str
    key: str | None
    """The field that it came from. None if it is the tokens, joined."""
    word_key: str | None
    tokens: Sequence[str]
    words: Sequence[tuple[int, int]] | None
    """The tokens' offsets, if they spell out the text."""
    plain: bool
    """The tokens are strings, and stand for one sentence. Prodigy's are objects, and cover a whole document."""


def read_object(
    row: Mapping[str, Any],
    source: InputFile,
    place: str,
    tag_names: Mapping[str, Sequence[str]] | None = None,
    text_field: str | None = None,
) -> Record:
    """`tag_names` gives, for a field of tag numbers, the tag that each number stands for.

    `text_field` is the text's field, where a table's header has settled that.
    """
    choice = str(text_field or source.options.text_column or "text")
    if row.get(choice, "") is None and not any(row.get(name) for name in WORD_FIELDS):
        row = {**row, choice: ""}
    found = _text_of(row, source, place, text_field)
    fields = {key: value for key, value in row.items() if key not in (found.key, UTF16_MARK)}
    path, values = labels_of(fields, found.word_key is not None, source, place) if source.labels else (None, [])
    if found.tokens and values and not isinstance(values[0], list | dict):
        if source.options.tag_column is None and are_parts_of_speech(values):
            raise source.error(
                place,
                f"the field {shown(path)} holds parts of speech, such as {shown(values[:3])}. --tag-column names the "
                "field with the entities' tags, and --tag-column none reads only the text.",
            )
        tags = _tags(values, (tag_names or {}).get(str(path)), len(found.tokens), source, place)
        source.count("text", "replaced by its tokens, which do not spell it out", found.words is None)
        source.count("span", CONTRADICTED, contradictions(tags))
        text, words = join_words(found.tokens) if found.words is None else (found.text, found.words)
        record = tagged_record(text, words, tags)
    else:
        record = _spanned(found, values, str(path), row, source, place)
    if path:
        source.note(f"labels in {path!r}" if source.options.tag_column is None else NAMED_FIELD)
        _remove(fields, path)
    if _is_ranges(row.get("unknown")):
        ranges = fields.pop("unknown")
        record = with_unknown(record, ranges) if source.labels else record
    if source.labels:
        others = {key: value for key, value in fields.items() if key != found.word_key}
        if not path and found.tokens and not found.plain:
            others |= _token_tags(row, str(found.word_key))
        read = bool(values) or path == "spans" or source.options.tag_column is not None
        account_for(others, found.text, None if path else found.tokens, source, place, others_read=read)
    document = row.get("document")
    document = document if type(document) is int and abs(document) < 2**62 else None
    fields = _kept(fields)
    return replace(record, fields=fields, document=document) if fields or document is not None else record


def text_key_of(row: Mapping[str, Any], source: InputFile, place: str, text_field: str | None) -> str | None:
    return _key(row, text_field or source.options.text_column, TEXT_FIELDS, str, source, place)


def _text_of(row: Mapping[str, Any], source: InputFile, place: str, text_field: str | None) -> _Text:
    word_key = _key(row, source.options.word_column, WORD_FIELDS, list, source, place)
    key = text_key_of(row, source, place, text_field)
    if key is None and word_key is None:
        if any(str(row.get(name)).startswith("['") for name in WORD_FIELDS):
            raise source.error(place, "its words are a list as Python prints it, not JSON. Write it with json.dumps.")
        if row and all(name.isdecimal() and isinstance(value, dict) for name, value in row.items()):
            raise source.error(
                place,
                "it is one object with a record under each number, as WRENCH saves them. Write a record on each line, "
                "with its text and spans. For WRENCH's own data, give the benchmark bc5cdr-wrench or ncbi-wrench.",
            )
        names = ", ".join(map(shown, list(row)[:12])) or "none"
        raise source.error(place, f"no field holds text or tokens (fields: {names}). Name it with --text-column.")
    tokens = _tokens(row[word_key], row[key] if key else "", source, place) if word_key else []
    text, words = (row[key], _locate(tokens, row[key]) if tokens else None) if key else join_words(tokens)
    source.check_length(place, len(text))
    for what, name in (("text", key), ("words", word_key)):
        if name:
            source.note(f"{what} in {name!r}")
    return _Text(
        text, key, word_key, tokens, words, bool(word_key and tokens) and isinstance(row[word_key or ""][0], str)
    )


def _spanned(
    found: _Text, values: Sequence[Any], path: str, row: Mapping[str, Any], source: InputFile, place: str
) -> Record:
    accepted = [item for item in values if not (isinstance(item, dict) and item.get("answer") in ("ignore", "reject"))]
    source.count("span", "skipped for not being accepted", len(values) - len(accepted))
    annotations = [annotation_of(item, found.words, source, place) for item in accepted]
    text, words, utf16 = found.text, found.words, row.get(UTF16_MARK) is True or source.options.utf16
    counted = None
    if annotations and not found.tokens and units.counts_words(source):
        raise source.error(place, "its offsets count words, and it lists none. Name the list with --word-column.")
    if annotations and (units.counts_words(source) or (found.plain and not utf16 and _may_count_words(accepted[0]))):
        joined = (text, words) if words else join_words(found.tokens)
        usual = _usual_units(found, path, accepted[0])
        if words or usual != [units.CHARACTERS] or units.counts_words(source):
            counted = units.in_characters(annotations, *joined, usual, source, place)
        if counted:
            source.count("text", "replaced by its tokens, which do not spell it out", not words)
            text, words = joined
    spans = checked_spans(text, counted or annotations, source, place, utf16=None if counted else utf16)
    if source.options.texts is not None and "unknown" not in row:  # The input's words count, so these are not split.
        return Record(text, (), (), spans)
    return assemble(text, words, (), spans) if words and found.plain else source.segment(text, spans)


def _may_count_words(item: Any) -> bool:
    """Names such as `start_char` and `token_start` leave no doubt."""
    return isinstance(item, list) or any(key.lower() in ("start", "begin") for key in item)


def _usual_units(found: _Text, path: str, item: Any) -> list[str]:
    if found.word_key == "tokenized_text":
        return [units.GLINER]
    spert = path == "entities" and isinstance(item, dict) and "type" in item
    return [units.CHARACTERS] * bool(found.key) + [units.SPERT] * spert


def _token_tags(row: Mapping[str, Any], word_key: str) -> dict[str, list[Any]]:
    """Tags that are kept in the tokens' objects."""
    tokens = [token for token in row[word_key] if isinstance(token, dict)]
    columns = ([token.get(key) for token in tokens] for key in tokens[0] if key != "text")
    return next(({word_key: column} for column in columns if are_tags(column)), {})


def _remove(fields: dict[str, Any], path: str) -> None:
    """Take the labels out of the fields. Of those that lie deep, as in `responses.0.value`, the rest stays."""
    key, _, inner = (path, "", "") if path in fields else path.partition(".")
    if inner == "entities" and isinstance(fields[key], dict) and len(fields[key]) > 1:
        fields[key] = {name: value for name, value in fields[key].items() if name != inner}
    elif inner in ("", "entities"):
        del fields[key]


def _kept(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields, without those whose names the output needs."""
    if isinstance(other := fields.pop("spans", None), str) and other[:1] not in ("", "["):
        fields.setdefault("original_spans", other)
    if (other := fields.pop("text", None)) is not None:
        fields.setdefault("original_text", other)
    for name in ("tokens", "document"):  # Blank where a table has the column for the sake of other rows.
        if fields.get(name) == "":
            del fields[name]
    return fields


def _key(
    row: Mapping[str, Any], chosen: int | str | None, usual: Sequence[str], kind: type, source: InputFile, place: str
) -> str | None:
    """The field, in any letter case, that the user chose or else that has a usual name."""
    for name in usual if chosen is None else [str(chosen)]:
        if isinstance(row.get(name), kind):
            return name
        for key, value in row.items():
            if key.strip().lower() == name.lower() and isinstance(value, kind):
                return key
    if chosen is not None:
        wanted = "text" if kind is str else "a list"
        raise source.error(place, f"no field {chosen!r} holds {wanted}. Its fields: {', '.join(list(row)[:12])}.")
    return None


def _tokens(values: list[Any], text: str, source: InputFile, place: str) -> list[str]:
    tokens = [_spelling(value, text) if isinstance(value, dict) else value for value in values]
    for token in tokens:
        if not isinstance(token, str):
            raise source.error(place, f"the token {shown(token)} is not text. Put it in quotes.")
    return [str(token) or " " for token in tokens]


def _spelling(token: Mapping[str, Any], text: str) -> Any:
    """spaCy's `Doc.to_json` gives only the offsets."""
    start, end = token.get("start"), token.get("end")
    return token.get("text", text[start:end] if text and type(start) is type(end) is int else token)


def _locate(tokens: Sequence[str], text: str) -> tuple[tuple[int, int], ...] | None:
    """The tokens' offsets, if they spell out the text."""
    offsets = []
    end = 0
    for token in tokens:
        start = text.find(token, end)
        if start < 0 or text[end:start].strip():
            return None
        end = start + len(token)
        offsets.append((start, end))
    return None if text[end:].strip() else tuple(offsets)


def _tags(values: list[Any], names: Sequence[str] | None, count: int, source: InputFile, place: str) -> list[Tag]:
    if len(values) != count:
        raise source.error(place, f"there are {count} tokens and {len(values)} tags. Give each token one tag.")
    tags = []
    for value in values:
        if type(value) is int and value >= 0:
            if names is None or value >= len(names):
                raise source.error(place, f"the tag {value} is an id with no name. Write tags as text, such as B-LOC.")
            value = names[value]
        if value is None or (type(value) is int and value < 0):
            tags.append(UNKNOWN)
        elif isinstance(value, str) and (parse_tag(value.strip()).position or any(map(str.isalpha, value))):
            tags.append(parse_tag(value.strip()))
        else:
            raise source.error(place, f"{shown(value)} is not a tag. Write O, null or a tag such as B-LOC.")
    return tags


def _is_ranges(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(pair, list) and [type(edge) for edge in pair] == [int, int] for pair in value
    )
