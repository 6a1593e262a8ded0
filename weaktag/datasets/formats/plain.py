"""Plain text. A record is a line, a paragraph or the whole file."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.input_file import InputFile

RECORDS = ("line", "paragraph", "file")


def read(file: InputFile) -> Iterator[Record]:
    unit = file.options.record or "line"
    file.note(f"a record for each {unit}")
    if unit == "file":
        yield file.segment(file.document())
    elif unit == "paragraph":
        yield from map(file.segment, _paragraphs(file))
    else:
        if file.options.record is None and _is_wrapped(file.head()):
            file.count("file", "with wrapped lines, which cut its sentences: give --record paragraph or --record file")
        for number, line in enumerate(file.lines(), 1):
            text = line.rstrip("\r\n")
            file.check_length(f"line {number}", len(text))
            yield file.segment(text)


def _paragraphs(file: InputFile) -> Iterator[str]:
    """The runs of lines between blank ones, with their line breaks."""
    lines: list[str] = []
    length = 0
    for number, line in enumerate(chain(file.lines(), [""]), 1):
        if line.strip():
            lines.append(line)
            length += len(line)
            file.check_length(f"line {number}", length)
        elif lines:
            yield "".join(lines).rstrip("\r\n")
            lines, length = [], 0


def _is_wrapped(head: Sequence[str]) -> bool:
    """Whether many lines run to a common margin and stop there in the middle of a sentence."""
    lines = [line.strip() for line in head[:200]]
    margin = max(map(len, lines), default=0)
    if margin > 135 or not any(line.endswith(".") for line in lines):
        return False
    cut = sum(
        len(line) > 0.7 * margin and line[-1] not in ".!?" and following[:1].islower()
        for line, following in pairwise(lines)
    )
    return cut > sum(map(bool, lines)) / 4
