"""spaCy's DocBin. Its arrays are read directly, which bounds the unpacking and builds no Doc from a damaged file."""

import logging
import zlib
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import IO, Any

import numpy as np

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.input_file import FREE_EXPANSION, MAX_EXPANSION, MAX_WHOLE, InputFile
from weaktag.datasets.formats.offsets import Annotation, checked_spans
from weaktag.datasets.tags import OUTSIDE, UNKNOWN, Tag, flat_records, spans_of_tags, with_unknown
from weaktag.errors import WeaktagError

log = logging.getLogger(__name__)


def read(source: InputFile) -> Iterator[Record]:
    for number, (words, spaces, tags) in enumerate(_documents(source), 1):
        place = f"document {number}"
        source.check_length(place, sum(map(len, words)) + sum(spaces))
        pieces = [word + " " * space for word, space in zip(words, spaces, strict=True)]
        text = "".join(pieces)
        starts = [0, *accumulate(map(len, pieces))]
        if not source.labels:
            yield source.segment(text)
            continue
        annotations = [
            Annotation(starts[span.start], starts[span.end - 1] + len(words[span.end - 1]), span.labels)
            for span in spans_of_tags(tags)
        ]
        missing = [(starts[index], starts[index + 1]) for index, tag in enumerate(tags) if tag is UNKNOWN]
        source.count("document", "with no entity annotation in doc.ents", 0 < len(missing) == len(tags))
        yield with_unknown(source.segment(text, checked_spans(text, annotations, source, place, utf16=None)), missing)


def _documents(source: InputFile) -> Iterator[tuple[list[str], list[bool], list[Tag]]]:
    try:
        import srsly
        from spacy.attrs import IDS
        from spacy.strings import StringStore
    except ImportError:
        raise source.error(
            None, "reading a DocBin needs spaCy. In weaktag's checkout: pip install '.[spacy]'."
        ) from None
    packed = source.content()
    limit = min(MAX_WHOLE, max(FREE_EXPANSION, MAX_EXPANSION * len(packed)))
    try:
        unpacker = zlib.decompressobj()
        unpacked = unpacker.decompress(packed, limit)
        if unpacker.unconsumed_tail:
            raise source.error(None, f"it unpacks to more than {limit:,} bytes. Split it into several files.")
        content: Any = srsly.msgpack_loads(unpacked)
        strings = StringStore(content["strings"])
        attributes = list(content["attrs"])
        tokens = np.frombuffer(content["tokens"], np.uint64).reshape(-1, len(attributes))
        spaces = np.frombuffer(content["spaces"], bool)
        lengths = np.frombuffer(content["lengths"], np.int32).tolist()
        if not unpacker.eof or min(lengths, default=0) < 0 or not sum(lengths) == len(tokens) == len(spaces):
            raise ValueError("its parts differ in length")
        if source.labels:
            grouped = sum(bool(groups and srsly.msgpack_loads(groups)) for groups in content.get("span_groups", ()))
            source.count("document", "with doc.spans, which were not read: only doc.ents is", grouped)
        for start, end in pairwise([0, *accumulate(lengths)]):
            columns = dict(zip(attributes, tokens[start:end].T.tolist(), strict=True))
            blank = [0] * (end - start)
            entities = zip(columns.get(IDS["ENT_IOB"], blank), columns.get(IDS["ENT_TYPE"], blank), strict=True)
            tags = [_tag(iob, strings[label]) for iob, label in entities]
            yield [strings[word] for word in columns[IDS["ORTH"]]], spaces[start:end].tolist(), tags
    except (zlib.error, ValueError, TypeError, LookupError, OverflowError, srsly.msgpack.UnpackException):
        raise source.error(None, "it is not a spaCy DocBin, or is damaged. Save it again with to_disk.") from None


def _tag(iob: int, label: str) -> Tag:
    """ENT_IOB is 0 for missing, 1 for I, 2 for O and 3 for B. A B without a type is blocked: not an entity."""
    if iob == 0:
        return UNKNOWN
    return Tag("B" if iob == 3 else "I", (label,)) if label and iob != 2 else OUTSIDE


def write(records: Iterable[Record], output: IO[bytes]) -> None:
    """spaCy builds the file in memory."""
    try:
        from spacy.tokens import Doc, DocBin, Span
        from spacy.vocab import Vocab
    except ImportError:
        raise WeaktagError("Writing a DocBin needs spaCy. In weaktag's checkout: pip install '.[spacy]'.") from None
    vocabulary, docs = Vocab(), DocBin(attrs=["ENT_IOB", "ENT_TYPE", "SENT_START"])
    ambiguous = 0
    for record in flat_records(records, "doc.ents"):
        tokens = _tokens(record)
        places = {start: index for index, (start, _, _) in enumerate(tokens)}
        ends = {end: index + 1 for index, (_, end, _) in enumerate(tokens)}
        opening = {0, *(places[record.words[count][0]] for count in record.sentence_ends[:-1])}
        doc = Doc(
            vocabulary,
            [record.text[start:end] for start, end, _ in tokens],
            [space for _, _, space in tokens],
            sent_starts=[index in opening for index in range(len(tokens))],
        )
        entities = [Span(doc, places[span.start], ends[span.end], span.label) for span in record.spans]
        unknown = [places[record.words[index][0]] for index in record.unknown]
        doc.set_ents(entities, missing=[doc[index : index + 1] for index in unknown], default="outside")
        docs.add(doc)
        ambiguous += sum(bool(span.alternatives) for span in record.spans)
    output.write(docs.to_bytes())
    if ambiguous:
        log.warning("doc.ents has one type for a span, so %d with several keep only the first.", ambiguous)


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
