"""spaCy's DocBin. Its arrays are read directly, which bounds the unpacking and builds no Doc from a damaged file."""

import zlib
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.objects import with_unknown
from weaktag.datasets.formats.offsets import Annotation, checked_spans
from weaktag.datasets.formats.source import FREE_EXPANSION, MAX_EXPANSION, MAX_WHOLE, Source
from weaktag.datasets.tags import OUTSIDE, UNKNOWN, Tag, spans_of_tags
from weaktag.datasets.words import segment


def read(source: Source) -> Iterator[Record]:
    for number, (words, spaces, tags) in enumerate(_documents(source), 1):
        place = f"document {number}"
        source.check_length(place, sum(map(len, words)) + sum(spaces))
        pieces = [word + " " * space for word, space in zip(words, spaces, strict=True)]
        text = "".join(pieces)
        starts = [0, *accumulate(map(len, pieces))]
        if not source.labels:
            yield segment(text)
            continue
        annotations = [
            Annotation(starts[span.start], starts[span.end - 1] + len(words[span.end - 1]), span.labels)
            for span in spans_of_tags(tags)
        ]
        missing = [(starts[index], starts[index + 1]) for index, tag in enumerate(tags) if tag is UNKNOWN]
        source.count("document", "with no entity annotation in doc.ents", 0 < len(missing) == len(tags))
        yield with_unknown(segment(text, checked_spans(text, annotations, source, place, utf16=None)), missing)


def _documents(source: Source) -> Iterator[tuple[list[str], list[bool], list[Tag]]]:
    try:
        import srsly
        from spacy.attrs import IDS
        from spacy.strings import StringStore
    except ImportError:
        raise source.error(None, "reading a DocBin needs spaCy: pip install 'weaktag[spacy]'.") from None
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
