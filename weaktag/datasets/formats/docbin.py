"""spaCy's DocBin. Its arrays are read directly, which bounds the unpacking and builds no Doc from a damaged file."""

import logging
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, chain, pairwise, repeat
from typing import IO, Any

import numpy as np

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.input_file import FREE_EXPANSION, MAX_EXPANSION, MAX_WHOLE, InputFile, shown
from weaktag.datasets.formats.offsets import Annotation, checked_spans
from weaktag.datasets.spans import Span, Spans, warn_left_out
from weaktag.datasets.tags import OUTSIDE, UNKNOWN, Tag, spans_of_tags, with_unknown
from weaktag.errors import WeaktagError

log = logging.getLogger(__name__)

_ALL_SPANS = "sc"
"""The key in `doc.spans` that spaCy's span categorizer reads. It gets every span if some overlap."""
_PACKED_SPAN = struct.Struct(">QQQllll")
"""A span of a group: the hashes of its id, knowledge-base id and label, then its edges in tokens and in characters."""
_ENTITY_COLUMNS = ("ENT_IOB", "ENT_TYPE", "ENT_KB_ID", "ENT_ID")
_DAMAGE = (zlib.error, struct.error, ValueError, TypeError, LookupError, OverflowError)
_NEEDS_SPACY = "needs spaCy. In weaktag's checkout: pip install '.[spacy]'."


@dataclass(frozen=True)
class _Document:
    """Spans count tokens."""

    words: list[str]
    spaces: list[bool]
    ents: list[Span]
    missing: list[int]
    """The tokens that `doc.ents` says nothing about."""
    groups: dict[str, list[Span]]


def read(file: InputFile) -> Iterator[Record]:
    """The labels are `doc.ents`, or the group in `doc.spans` that `--tag-column` names."""
    documents = _unpacked(file)
    key = _group_to_read(documents(), file) if file.labels else None
    for number, document in enumerate(documents(), 1):
        place, words = f"document {number}", document.words
        file.check_length(place, sum(map(len, words)) + sum(document.spaces))
        pieces = [word + " " * space for word, space in zip(words, document.spaces, strict=True)]
        text, starts = "".join(pieces), [0, *accumulate(map(len, pieces))]
        if not file.labels:
            yield file.segment(text)
            continue
        spans, missing = document.ents, document.missing
        if key in document.groups:
            spans = document.groups[key]
            if file.options.tag_column is not None or len(missing) == len(words):
                missing = []
        elif key and file.options.tag_column is not None:
            spans, missing = [], list(range(len(words)))
        file.count("document", f"with no annotation in {_field(key)}", 0 < len(missing) == len(words))
        annotations = [
            Annotation(starts[span.start], starts[span.end - 1] + len(words[span.end - 1]), span.labels, id=span.id)
            for span in spans
        ]
        record = file.segment(text, checked_spans(text, annotations, file, place, utf16=None))
        yield with_unknown(record, [(starts[index], starts[index + 1]) for index in missing])


def _group_to_read(documents: Iterable[_Document], file: InputFile) -> str | None:
    """The user's choice. Otherwise the group `sc` if it has all that `doc.ents` has, or else None for `doc.ents`."""
    keys, complete = set[str](), True
    for document in documents:
        keys.update(document.groups)
        grouped = {(span.edges, span.label) for span in document.groups.get(_ALL_SPANS, ())}
        complete = complete and all((span.edges, span.label) in grouped for span in document.ents)
    if file.options.tag_column is None:
        key = _ALL_SPANS if _ALL_SPANS in keys and complete else None
        for other in sorted(keys - {key}):
            file.count("file", f"with labels in {_field(other)} too, which were not read (see --tag-column)")
    elif (key := str(file.options.tag_column)) not in keys:
        if key != "ents":
            choices = ", ".join(["ents", *sorted(keys)[:12]])
            raise file.error(None, f"no document has {_field(key)}. Give --tag-column one of: {choices}.")
        key = None
    file.note(f"labels in {_field(key)}")
    return key


def _field(key: str | None) -> str:
    return "doc.ents" if key is None else f"doc.spans[{shown(key)}]"


def _unpacked(file: InputFile) -> Callable[[], Iterator[_Document]]:
    """A function that goes through the file's documents, as often as it is called."""
    try:
        import srsly
        from spacy.attrs import IDS
        from spacy.strings import StringStore
    except ImportError:
        raise file.error(None, f"reading a DocBin {_NEEDS_SPACY}") from None

    @contextmanager
    def refusing_damage() -> Iterator[None]:
        try:
            yield
        except (*_DAMAGE, srsly.msgpack.UnpackException):
            raise file.error(None, "it is not a spaCy DocBin, or is damaged. Save it again with to_disk.") from None

    packed = file.content()
    limit = min(MAX_WHOLE, max(FREE_EXPANSION, MAX_EXPANSION * len(packed)))
    with refusing_damage():
        unpacker = zlib.decompressobj()
        unpacked = unpacker.decompress(packed, limit)
        if unpacker.unconsumed_tail:
            raise file.error(None, f"it unpacks to more than {limit:,} bytes. Split it into several files.")
        content: Any = srsly.msgpack_loads(unpacked)
        strings = StringStore(content["strings"])
        attributes = list(content["attrs"])
        tokens = np.frombuffer(content["tokens"], np.uint64).reshape(-1, len(attributes))
        spaces = np.frombuffer(content["spaces"], bool)
        lengths = np.frombuffer(content["lengths"], np.int32).tolist()
        if not unpacker.eof or min(lengths, default=0) < 0 or not sum(lengths) == len(tokens) == len(spaces):
            raise ValueError("its parts differ in length")

    def groups_in(data: bytes | None, length: int) -> Iterator[tuple[str, list[Span]]]:
        groups = srsly.msgpack_loads(data) if data else ()
        for serialised in groups:
            group, spans = srsly.msgpack_loads(serialised), []
            for own_id, kb_id, label, start, end, _, _ in map(_PACKED_SPAN.unpack, group["spans"]):
                if not 0 <= start <= end <= length:
                    raise ValueError("a span lies outside its document")
                if start < end:
                    spans.append(Span(start, end, strings[label], id=strings[kb_id or own_id] or None))
            # Before spaCy 3.3.1 the groups are a list, and each goes by its own name.
            for key in groups[serialised] if isinstance(groups, dict) else [group["name"]]:
                yield str(key), spans

    def documents() -> Iterator[_Document]:
        with refusing_damage():
            edges, groups = pairwise([0, *accumulate(lengths)]), chain(content.get("span_groups", ()), repeat(None))
            for (start, end), data in zip(edges, groups, strict=False):
                columns = dict(zip(attributes, tokens[start:end].T.tolist(), strict=True))
                iob, types, kb_ids, own_ids = (columns.get(IDS[name], [0] * (end - start)) for name in _ENTITY_COLUMNS)
                tags = [_tag(code, strings[label]) for code, label in zip(iob, types, strict=True)]
                yield _Document(
                    words=[strings[word] for word in columns[IDS["ORTH"]]],
                    spaces=spaces[start:end].tolist(),
                    ents=[
                        replace(span, id=strings[kb_ids[span.start] or own_ids[span.start]] or None)
                        for span in spans_of_tags(tags)
                    ],
                    missing=[index for index, tag in enumerate(tags) if tag is UNKNOWN],
                    groups=dict(groups_in(data, end - start)) if file.labels else {},
                )

    return documents


def _tag(iob: int, label: str) -> Tag:
    """ENT_IOB is 0 for missing, 1 for I, 2 for O and 3 for B. A B without a type is blocked: not an entity."""
    if iob == 0:
        return UNKNOWN
    return Tag("B" if iob == 3 else "I", (label,)) if label and iob != 2 else OUTSIDE


def write(records: Iterable[Record], output: IO[bytes]) -> None:
    """Flattened spans go to `doc.ents`. If that leaves any out, `doc.spans["sc"]` has them all."""
    try:
        from spacy import tokens as spacy
        from spacy.vocab import Vocab
    except ImportError:
        raise WeaktagError(f"Writing a DocBin {_NEEDS_SPACY}") from None
    records = list(records)  # spaCy builds the file in memory anyway.
    left_out = sum(len(record.spans) - len(Spans(record.spans).flat()) for record in records)
    vocabulary, docs = Vocab(), spacy.DocBin(attrs=["ENT_IOB", "ENT_TYPE", "ENT_KB_ID", "SENT_START"])
    for record in records:
        tokens = _tokens(record)
        places = {start: index for index, (start, _, _) in enumerate(tokens)}
        ends = {end: index + 1 for index, (_, end, _) in enumerate(tokens)}
        opening = {0, *(places[start] for start in record.sentence_breaks())}
        doc = spacy.Doc(
            vocabulary,
            [record.text[start:end] for start, end, _ in tokens],
            [space for _, _, space in tokens],
            sent_starts=[index in opening for index in range(len(tokens))],
        )
        every, flat = (
            [spacy.Span(doc, places[span.start], ends[span.end], span.label, kb_id=span.id or "") for span in spans]
            for spans in (record.spans, Spans(record.spans).flat())
        )
        unknown = [places[record.words[index][0]] for index in record.unknown]
        missing = set(unknown)
        if unknown:  # As in `flat_record`: the words of a span that is left out must not become known O.
            missing |= {token.i for span in every for token in span} - {token.i for span in flat for token in span}
        doc.set_ents(flat, missing=[doc[index : index + 1] for index in missing], default="outside")
        if left_out and len(unknown) < len(record.words):  # An empty group would say that there is no entity.
            doc.spans[_ALL_SPANS] = every
        docs.add(doc)
    output.write(docs.to_bytes())
    warn_left_out(left_out, f"doc.ents ({_field(_ALL_SPANS)} has them all)")
    if ambiguous := sum(bool(span.alternatives) for record in records for span in record.spans):
        log.warning("A spaCy span has one type, so %d with alternatives keep only the first.", ambiguous)


def _tokens(record: Record) -> list[tuple[int, int, bool]]:
    """Each token's start and end, and whether a space follows. In a Doc, any other gap between words is a token."""
    tokens: list[tuple[int, int, bool]] = []
    reached = 0
    for start, end in (*record.words, (len(record.text), len(record.text))):
        if tokens and reached < start and record.text[reached] == " ":
            tokens[-1] = (*tokens[-1][:2], True)
            reached += 1
        tokens.extend((first, last, False) for first, last in ((reached, start), (start, end)) if first < last)
        reached = end
    return tokens
