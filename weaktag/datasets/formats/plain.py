"""Plain text: a document on each line."""

from collections.abc import Iterator

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.source import Source
from weaktag.datasets.words import segment


def read(source: Source) -> Iterator[Record]:
    for number, line in enumerate(source.lines(), 1):
        text = line.rstrip("\r\n")
        source.check_length(f"line {number}", len(text))
        yield segment(text)
