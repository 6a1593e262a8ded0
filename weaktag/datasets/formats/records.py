"""From rows with named fields, as JSON, tables, Parquet and Python data have them, to records."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats import conll
from weaktag.datasets.formats.dialects import WORD_COLUMNS, WORD_FIELDS, id_key, key_of
from weaktag.datasets.formats.grouping import one_row_each, text_key
from weaktag.datasets.formats.input_file import InputFile, Unit, shown
from weaktag.datasets.formats.jsonl import Placed, is_pair
from weaktag.datasets.formats.labels import Labels, annotations_of, are_tags, find_labels, refuse_unread_labels
from weaktag.datasets.formats.offsets import Annotation, checked_spans, whole_number
from weaktag.datasets.formats.replies import answer_of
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

_NAME_THE_UNIT = (
    "Give --format spert if they count words and the end is excluded, --format gliner if it is included, or "
    "--format prodigy if they count characters."
)
_RESPELT = "replaced by its tokens, which do not spell it out"
_MANY_MISSES = 10


class _Text(NamedTuple):
    """A record's text, and its tokens if it lists them."""

    text: str
    key: str | None
    """The field that it came from. None if it is the tokens, joined."""
    word_key: str | None
    tokens: Sequence[str]
    words: Sequence[tuple[int, int]] | None
    """The tokens' offsets, if they spell out the text."""
    one_sentence: bool
    """The tokens are strings. Prodigy's are objects, and cover a whole document."""
    utf16: bool = False
    """Offsets into it count UTF-16 units."""

    def split(self) -> tuple[str, Sequence[tuple[int, int]]]:
        """The text and the tokens' offsets. Tokens that do not spell it out take its place."""
        return join_words(self.tokens) if self.words is None else (self.text, self.words)


def read_rows(
    rows: Iterable[Placed], file: InputFile, tag_names: Mapping[str, Sequence[str]] | None = None
) -> Iterator[Record]:
    """`tag_names` gives, for a field of tag numbers, the tag that each number stands for."""
    # spaCy's training pairs are [text, {"entities": [...]}].
    rows = ((place, {**row[1], "text": row[0]} if is_pair(row) else row) for place, row in rows)
    for first in rows:
        rows = chain([first], rows)
        if _is_a_word(first[1], file):
            yield from conll.read_rows(_cells(rows, list(first[1]), file), file)
        else:
            yield from _Reader(file, tag_names or {}).read(one_row_each(rows, file))
        return


def _is_a_word(row: Any, file: InputFile) -> bool:
    """As in a DataFrame with the columns `sentence_id, words, labels`."""
    if not isinstance(row, dict) or any(isinstance(value, list | dict) for value in row.values()):
        return False
    word = row.get(key_of(row, str(file.options.word_column or WORD_COLUMNS)) or "")
    return isinstance(word, str) and not word.startswith(('["', "['")) and conll.names_words_and_tags(list(row), file)


def _cells(rows: Iterable[Placed], names: list[str], file: InputFile) -> Iterator[tuple[int, list[str]]]:
    """The rows as the same table's CSV would have them."""
    yield 1, names.copy()
    for number, (place, row) in enumerate(rows, 2):
        if not isinstance(row, dict):
            raise file.error(place, f"{shown(row)} is not a row like those before it. Correct or remove it.")
        yield number, [it if isinstance(it, str) else "" if it is None else id_key(it) for it in map(row.get, names)]


class _Reader:
    """Reads one file's rows, and keeps what must hold for the file as a whole."""

    def __init__(self, file: InputFile, tag_names: Mapping[str, Sequence[str]]) -> None:
        self._file, self._tag_names = file, tag_names
        self._unit: Unit | None = None
        self._has_labels = False
        self._has_marked_tags = False
        self._bare_tags: tuple[str, Labels] | None = None
        """The first record whose tags are all bare types, and its place."""
        self._fitted = Counter[bool]()
        """Of the answers that have spans and no text: whether any span fits the text that has their id."""

    def read(self, rows: Iterable[Placed]) -> Iterator[Record]:
        file, first, count = self._file, None, 0
        for place, row in rows:
            record, first = None, first or (row if isinstance(row, dict) else None)
            if isinstance(row, str):
                file.check_length(place, len(row))
                record = file.segment(row)
            elif not isinstance(row, dict):
                raise file.error(place, f'{shown(row)} is not a record. Write an object such as {{"text": "..."}}.')
            elif file.labels and row.get("answer") in ("ignore", "reject"):
                file.count("record", f'skipped for the answer "{row["answer"]}"')
            elif file.options.texts is None:
                record = self._record(row, place)
            elif answer := answer_of(row, file.options.texts, file, place):
                record = self._record(answer.row, place, answer.labels)
                if answer.by_id and answer.labels is None:  # It was read only to refuse labels of another shape.
                    file.count("record", "skipped for having neither text nor labels")
                    continue
                self._fitted[bool(record.spans)] += bool(answer.by_id and answer.labels and answer.labels.values)
            if record is not None:
                count += 1
                yield record
        self._check_file(first or {}, count)

    def _check_file(self, first: Mapping[str, Any], count: int) -> None:
        file, chosen = self._file, self._file.options.tag_column
        if file.labels and chosen is not None and first and count and not self._has_labels:
            names = ", ".join(list(first)[:12])
            raise file.error(None, f"--tag-column {chosen} names no field. The first record has {names}.")
        if self._bare_tags and not self._has_marked_tags and chosen is None:
            place, labels = self._bare_tags
            raise file.error(
                place,
                f"the tags in {shown(labels.path)}, such as {shown(labels.values[:3])}, have no O and no prefix, "
                f"so they may be parts of speech. If they are types of entities, give --tag-column {labels.path}. "
                "--tag-column none reads only the text.",
            )
        if file.is_source and not count and file.notices():
            example = next((f", such as {key!r}" for key in file.options.texts or ()), "")
            raise file.error(
                None,
                f"none of its records can be used: {'; '.join(file.notices())}. The first is {shown(first)}. Each "
                f"needs an answer, and the text or the id of one of the input's records{example}.",
            )
        if self._fitted[False] >= max(_MANY_MISSES, 2 * self._fitted[True]):
            raise file.error(
                None,
                f"in {self._fitted[False]:,} of its {self._fitted.total():,} records with spans, no span fits the text "
                "that has that id. Check that it numbers the records as the input does, and that each span has a text "
                "and a label.",
            )

    def _record(self, row: Mapping[str, Any], place: str, labels: Labels | None = None) -> Record:
        """`labels` are the row's, if they have been looked up already."""
        file = self._file
        found = _text_of(row, file, place)
        fields = {key: value for key, value in row.items() if key not in (found.key, UTF16_MARK)}
        if file.labels and labels is None:
            labels = find_labels(fields, file, place, has_words=found.word_key is not None)
        if labels and labels.values and found.tokens and not isinstance(labels.values[0], list | dict):
            record = self._tagged(found, labels, place)
        else:
            record = self._spanned(found, labels, row, place)
        if labels:
            self._has_labels = True
            file.note(f"labels in {labels.path!r}")
            _remove(fields, labels.path)
        if _is_ranges(row.get("unknown")):
            ranges = fields.pop("unknown")
            record = with_unknown(record, ranges) if file.labels else record
        if file.labels and fields:
            others = {key: value for key, value in fields.items() if key != found.word_key}
            if not labels and found.tokens and not found.one_sentence:  # Tags may be kept in the tokens' objects.
                tokens = [token for token in row[str(found.word_key)] if isinstance(token, dict)]
                by_key = ([token.get(key) for token in tokens] for key in tokens[0] if key != "text")
                others[str(found.word_key)] = next(filter(are_tags, by_key), None)
            refuse_unread_labels(others, found.text, found.tokens, labels, file, place)
        document = row.get("document")
        document = document if type(document) is int and abs(document) < 2**62 else None
        fields = _kept(fields)
        return replace(record, fields=fields, document=document) if fields or document is not None else record

    def _tagged(self, found: _Text, labels: Labels, place: str) -> Record:
        file = self._file
        if len(labels.values) != len(found.tokens):
            problem = f"there are {len(found.tokens)} tokens and {len(labels.values)} tags. Give each token one tag."
            raise file.error(place, problem)
        tags = [_tag(value, self._tag_names.get(labels.path), file, place) for value in labels.values]
        if not self._has_marked_tags:
            self._has_marked_tags = any(tag.position and tag is not UNKNOWN for tag in tags)
            self._bare_tags = self._bare_tags or ((place, labels) if any(tag.labels for tag in tags) else None)
        file.count("text", _RESPELT, found.words is None)
        file.count("span", CONTRADICTED, contradictions(tags))
        return tagged_record(*found.split(), tags)

    def _spanned(self, found: _Text, labels: Labels | None, row: Mapping[str, Any], place: str) -> Record:
        file, text, words = self._file, found.text, found.words
        utf16: bool | None = found.utf16
        annotations = annotations_of(labels.values, text, file, place) if labels else []
        unit = self._unit_of(annotations, found, labels, place) if labels and annotations else Unit.CHARACTERS
        if unit != Unit.CHARACTERS:
            file.count("text", _RESPELT, not words)
            text, words = found.split()
            if (counted := _in_characters(annotations, words, unit)) is None:
                given = shown([[annotation.start, annotation.end] for annotation in annotations])
                problem = f"the spans {given} do not all lie within its {len(words)} words. {_NAME_THE_UNIT}"
                raise file.error(place, problem)
            # The quotation may have other spaces between its words than the text has.
            annotations, utf16 = [it._replace(quote=None) if _is_quoted_right(it, text) else it for it in counted], None
        spans = checked_spans(text, annotations, file, place, utf16=utf16)
        # For a source, the input's words count, so these are not split.
        if (file.is_source or not (file.options.split or (words and found.one_sentence))) and "unknown" not in row:
            return Record(text, (), (), spans)
        return assemble(text, words, (), spans) if words and found.one_sentence else file.segment(text, spans)

    def _unit_of(self, annotations: Sequence[Annotation], found: _Text, labels: Labels, place: str) -> Unit:
        """What the offsets count: what --format or the dialect says, or else the one unit that fits. A file has one."""
        file, first = self._file, labels.values[0]
        if file.unit:
            if file.unit != Unit.CHARACTERS and not found.tokens:
                raise file.error(place, "its offsets count words, and it lists none. Name the list with --word-column.")
            return file.unit
        usual = [unit for unit in labels.shape.units if found.key or unit != Unit.CHARACTERS]
        if not found.one_sentence or found.utf16 or (not found.words and usual == [Unit.CHARACTERS]):
            return Unit.CHARACTERS
        # Names such as `start_char` leave no doubt.
        if isinstance(first, dict) and not any(key.lower() in ("start", "begin") for key in first):
            return Unit.CHARACTERS
        fits = partial(_fit, annotations, *found.split())
        expected = [self._unit] if self._unit else usual
        unit = next(filter(fits, expected), None)
        if unit is None and (fitting := list(filter(fits, Unit))):
            # Only quotations are evidence enough to overrule the dialect.
            quoted = all(isinstance(one.quote, str) for one in annotations)
            if self._unit or len(fitting) > 1 or (usual and not quoted):
                cause = "count otherwise than those before" if self._unit else "may count words or characters"
                raise file.error(place, f"its offsets {cause}. {_NAME_THE_UNIT}")
            unit = fitting[0]
        self._unit = unit or (*expected, Unit.CHARACTERS)[0]
        file.note(self._unit)
        return self._unit


def _fit(annotations: Sequence[Annotation], text: str, words: Sequence[tuple[int, int]], unit: Unit) -> bool:
    """Whether, counted in that unit, each span is its quotation, or without one is whole words."""
    starts, ends = {start for start, _ in words}, {end for _, end in words}

    def fits(one: Annotation) -> bool:
        at_edges = one.start < one.end and one.start in starts and one.end in ends
        return _is_quoted_right(one, text) if isinstance(one.quote, str) else at_edges

    counted = _in_characters(annotations, words, unit)
    return counted is not None and all(map(fits, counted))


def _in_characters(
    annotations: Sequence[Annotation], words: Sequence[tuple[int, int]], unit: Unit
) -> list[Annotation] | None:
    """None if the offsets cannot count that unit."""
    read = []
    for annotation in annotations:
        start, end = whole_number(annotation.start), whole_number(annotation.end)
        if start is None or end is None:
            return None
        if unit != Unit.CHARACTERS:
            last = end - (unit == Unit.WORDS)
            if not 0 <= start <= last < len(words):
                return None
            start, end = words[start][0], words[last][1]
        read.append(annotation._replace(start=start, end=end))
    return read


def _is_quoted_right(annotation: Annotation, text: str) -> bool:
    quote = annotation.quote
    return isinstance(quote, str) and "".join(quote.split()) == "".join(text[annotation.start : annotation.end].split())


def _text_of(row: Mapping[str, Any], file: InputFile, place: str) -> _Text:
    chosen = file.options.word_column
    word_key = key_of(row, WORD_FIELDS if chosen is None else str(chosen).replace(" ", ""), list)
    key = text_key(row, file)
    if key is None and word_key is None and row.get(name := file.text_field or "text", "") is None:
        return _Text("", name, None, (), None, False)
    for option, given, wanted in ((chosen, word_key, "a list"), (file.text_field, key, "text")):
        if option is not None and given is None:
            raise file.error(place, f"no field {option!r} holds {wanted}. Its fields: {', '.join(list(row)[:12])}.")
    if key is None and word_key is None:
        raise file.error(place, _why_no_text(row))
    tokens = _tokens(row[word_key], row[key] if key else "", file, place) if word_key else []
    text, words = (row[key], _locate(tokens, row[key]) if tokens else None) if key else join_words(tokens)
    file.check_length(place, len(text))
    for what, field in (("text", key), ("words", word_key)):
        if field:
            file.note(f"{what} in {field!r}")
    one_sentence = bool(tokens) and isinstance(row[str(word_key)][0], str)
    return _Text(text, key, word_key, tokens, words, one_sentence, row.get(UTF16_MARK) is True or file.options.utf16)


def _why_no_text(row: Mapping[str, Any]) -> str:
    if any(str(row.get(name)).startswith("['") for name in WORD_FIELDS.split()):
        return "its words are a list as Python prints it, not JSON. Write it with json.dumps."
    if row and all(name.isdecimal() and isinstance(value, dict) for name, value in row.items()):
        return (
            "it is one object with a record under each number, as WRENCH saves them. Write a record on each line, "
            "with its text and spans. For WRENCH's own data, give the benchmark bc5cdr-wrench or ncbi-wrench."
        )
    names = ", ".join(map(shown, list(row)[:12])) or "none"
    return f"no field holds text or tokens (fields: {names}). Name it with --text-column."


def _tokens(values: Sequence[Any], text: str, file: InputFile, place: str) -> list[str]:
    tokens = []
    for token in values:
        if isinstance(token, dict) and "text" in token:
            token = token["text"]
        elif isinstance(token, dict) and text and type(token.get("start")) is type(token.get("end")) is int:
            token = text[token["start"] : token["end"]]  # spaCy's `Doc.to_json` gives only the offsets.
        if not isinstance(token, str):
            raise file.error(place, f"the token {shown(token)} is not text. Put it in quotes.")
        tokens.append(token or " ")
    return tokens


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


def _tag(value: Any, names: Sequence[str] | None, file: InputFile, place: str) -> Tag:
    if type(value) is int and value >= 0:
        if names is None or value >= len(names):
            raise file.error(place, f"the tag {value} is an id with no name. Write tags as text, such as B-LOC.")
        value = names[value]
    if value is None or type(value) is int:
        return UNKNOWN
    if isinstance(value, str) and ((tag := parse_tag(value.strip())).position or any(map(str.isalpha, value))):
        return tag
    raise file.error(place, f"{shown(value)} is not a tag. Write O, null or a tag such as B-LOC.")


def _is_ranges(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(pair, list) and [type(edge) for edge in pair] == [int, int] for pair in value
    )


def _remove(fields: dict[str, Any], path: str) -> None:
    """Take the labels out of the fields. Of those that lie deep, as in `responses.0.value`, the rest stays."""
    key, _, inner = (path, "", "") if path in fields else path.partition(".")
    if inner == "entities" and isinstance(fields.get(key), dict) and len(fields[key]) > 1:
        fields[key] = {name: value for name, value in fields[key].items() if name != inner}
    elif inner in ("", "entities"):
        fields.pop(key, None)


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
