"""Write records as weaktag's own JSON, CoNLL, the tasks of annotation tools, or HTML for a notebook.

A file or folder appears whole or not at all.
"""

import gzip
import io
import json
import logging
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from html import escape
from itertools import cycle, groupby, islice, tee
from pathlib import Path
from typing import IO, Any

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.dialects import LABEL_FIELDS, keys_named
from weaktag.datasets.formats.input_file import suffix_of
from weaktag.datasets.formats.labels import label_path
from weaktag.datasets.formats.offsets import to_utf16
from weaktag.datasets.formats.records import UTF16_MARK
from weaktag.datasets.pieces import Piece, pieces_of
from weaktag.datasets.spans import Span, span_json
from weaktag.datasets.tags import flat_records, tags_of
from weaktag.datasets.words import segment
from weaktag.errors import WeaktagError
from weaktag.outputs import written

log = logging.getLogger(__name__)

RowOf = Callable[[Record], dict[str, Any]]

_CONLL_LOOK_AHEAD = 5000
_BREAKS = re.compile(r"[\t\r\n\0]")
_DOCCANO_RESERVED = ("label", "filename", "upload_name", "example_uuid")
# An earlier annotator's answer and hashes would make Prodigy pass over the task.
_PRODIGY_STALE = ("tokens", "answer", "_input_hash", "_task_hash")

_SHOWN_RECORDS, _SHOWN_CHARACTERS = 50, 2000
# Styles are inline, since a style sheet would apply to the whole notebook.
_FILLS = ("#cfe3fb", "#fddcb9", "#cdeccd", "#ecd5f5", "#faf0ac", "#c5eeec", "#fbd2d8", "#e4dccb")
_PARAGRAPH = "margin: .4em 0; line-height: 1.9; white-space: pre-wrap"
_MARK = "padding: .1em .25em; border-radius: 4px; color: #1b2027"
_TYPE = "margin: 0 .3em; font-size: .7em; font-weight: 700"


def record_json(record: Record) -> dict[str, Any]:
    """The output record: the input's fields, the text, and spans with offsets in code points."""
    row = {**record.fields, "text": record.text, "spans": [span_json(span, record.text) for span in record.spans]}
    if record.unknown:
        runs = [[index for _, index in run] for _, run in groupby(enumerate(record.unknown), lambda p: p[1] - p[0])]
        row["unknown"] = [[record.words[run[0]][0], record.words[run[-1]][1]] for run in runs]
    if record.document is not None:
        row.setdefault("document", record.document)
    if record.presplit and len(record.sentence_ends) == 1 and "tokens" not in row:
        # Words that came already split are listed if reading the text again would split it otherwise.
        words = [record.text[start:end] for start, end in record.words]
        if " ".join(words) == record.text:
            again = segment(record.text, record.spans)
            if (again.words, again.sentence_ends) != (tuple(record.words), tuple(record.sentence_ends)):
                row["tokens"] = words
    return row


def _for_annotation(record: Record) -> dict[str, Any]:
    """The text and its fields, without the labels, old or new, that an annotator's work will replace."""
    row = record_json(replace(record, unknown=()))
    stale = [name for name in keys_named(tuple(row), LABEL_FIELDS) if label_path(name, row.get(name), record.text)]
    return {name: value for name, value in row.items() if name not in ("spans", *stale)}


def write_lines(row_of: RowOf, records: Iterable[Record], output: IO[str]) -> None:
    for record in records:
        output.write(json_text(row_of(record)) + "\n")


def write_list(row_of: RowOf, records: Iterable[Record], output: IO[str]) -> None:
    output.write("[\n")
    for index, record in enumerate(records):
        output.write(",\n" * bool(index) + json_text(row_of(record)))
    output.write("\n]\n")


def json_text(value: Any, indent: int | None = None) -> str:
    """Valid JSON, which has no NaN or Infinity: they become null."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, indent=indent)
    except ValueError:
        text = json.dumps(
            json.loads(json.dumps(value), parse_constant=lambda _: None), ensure_ascii=False, indent=indent
        )
    # JSON allows these three raw, but many readers take them for line ends.
    return text.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")


def write_conll(records: Iterable[Record], output: IO[str]) -> None:
    """A word and its IOB2 tag on each line."""
    previous: int | None = None
    # Marks are needed once any document has several sentences. Look as far ahead as the reader will.
    ahead, records = tee(flat_records(_counting_ids(records, "CoNLL"), "CoNLL"))
    grouped = any(map(_is_grouped, islice((record for record in ahead if record.words), _CONLL_LOOK_AHEAD)))
    del ahead
    for index, record in enumerate(records):
        if not record.words:
            continue
        grouped = grouped or _is_grouped(record)
        if grouped and (record.document is None or record.document != previous):
            output.write("-DOCSTART-\tO\n\n")
        previous = record.document
        if any(_BREAKS.search(label) for span in record.spans for label in span.labels):
            raise WeaktagError(f"Record {index + 1} has a type with a tab or line break. Rename it, or write .jsonl.")
        ends = set(record.sentence_ends)
        for count, ((start, end), tag) in enumerate(zip(record.words, tags_of(record), strict=True), 1):
            output.write(f"{_BREAKS.sub(' ', record.text[start:end])}\t{tag}\n" + "\n" * (count in ends))


def _is_grouped(record: Record) -> bool:
    return record.document is not None or len(record.sentence_ends) > 1


def write_doccano(records: Iterable[Record], output: IO[str]) -> None:
    """doccano loads rows into a DataFrame, where a missing key or a null becomes NaN, which its database refuses.

    So every row has every key. The rows wait on disk until all the keys are known.
    """
    keys: dict[str, str] = {}
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n") as waiting:
        for row in map(_doccano_row, _counting_ids(records, "doccano")):
            keys |= dict.fromkeys(row, "")
            waiting.write(json_text(row) + "\n")
        waiting.seek(0)
        for line in waiting:
            row = keys | {key: value for key, value in json.loads(line).items() if value is not None}
            output.write(json_text(row) + "\n")


def _doccano_row(record: Record) -> dict[str, Any]:
    given = _for_annotation(record)
    row = {f"original_{key}" if key in _DOCCANO_RESERVED else key: value for key, value in given.items()}
    if not given.get("label"):
        row.pop("original_label", None)
    units = to_utf16(record.text)
    row["label"] = [[units(span.start), units(span.end), label] for span in record.spans for label in span.labels]
    if units(len(record.text)) != len(record.text):
        # doccano keeps extra fields, so its export will still say how to read the offsets.
        row[UTF16_MARK] = True
    return row


def label_studio_task(record: Record) -> dict[str, Any]:
    """Pre-annotations for Label Studio's named-entity template, whose controls are `label` and `text`."""
    results = []
    for number, span in enumerate(record.spans, 1):
        quote = record.text[span.start : span.end]
        result: dict[str, Any] = {"id": f"span{number}", "from_name": "label", "to_name": "text", "type": "labels"}
        result["value"] = {"start": span.start, "end": span.end, "text": quote, "labels": list(span.labels)}
        if span.score is not None:
            result["score"] = float(span.score)
        if span.id is not None:
            result["meta"] = {"text": [span.id]}
        results.append(result)
    return {"data": _for_annotation(record), "predictions": [{"model_version": "weaktag", "result": results}]}


def prodigy_task(record: Record) -> dict[str, Any]:
    """With tokens of our own, since Prodigy refuses a span that does not fit those that it would make."""
    text = record.text
    tokens = [
        {"text": text[start:end], "start": start, "end": end, "id": index, "ws": text[end : end + 1].isspace()}
        for index, (start, end) in enumerate(record.words)
    ]
    spans = [
        span_json(span, text) | {"token_start": covered[0], "token_end": covered[-1]}
        for span, covered in zip(record.spans, record.covered_words(), strict=True)
    ]
    row = {key: value for key, value in _for_annotation(record).items() if key not in _PRODIGY_STALE}
    return row | {"tokens": tokens, "spans": spans}


def _counting_ids(records: Iterable[Record], format: str) -> Iterator[Record]:
    """The records, and then a warning if the format cannot hold the ids that they had."""
    count = 0
    for record in records:
        count += sum(span.id is not None for span in record.spans)
        yield record
    if count:
        amount = "1 was" if count == 1 else f"{count:,} were"
        log.warning("%s has no place for a span's id, so %s left out. JSON Lines keeps ids.", format, amount)


class Records(list[dict[str, Any]]):
    """A list of output records, which a notebook shows with their entities highlighted."""

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # So that a pickle opens without weaktag.

    def _repr_html_(self) -> str:
        shown = self[:_SHOWN_RECORDS]
        types = sorted({span["label"] for record in shown for span in record["spans"]})
        fills = dict(zip(types, cycle(_FILLS)))
        lines = [f'<p dir="auto" style="{_PARAGRAPH}">{_highlighted(record, fills)}</p>' for record in shown]
        if more := len(self) - len(shown):
            lines.append(f"<p><i>and {more:,} more</i></p>")
        # The classes keep MathJax off "$5 and $6".
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(lines) or "<p>No records.</p>"}</div>'


def _highlighted(record: Mapping[str, Any], fills: Mapping[str, str]) -> str:
    """The opening of a record's text as HTML, with its spans marked."""
    text = record["text"]
    spans = (Span(span["start"], span["end"], span["label"], score=span.get("score")) for span in record["spans"])
    end = min(len(text), _SHOWN_CHARACTERS)
    return "".join(_html(piece, fills) for piece in pieces_of(text, spans, end=end)) + "…" * (len(text) > end)


def _html(piece: Piece, fills: Mapping[str, str]) -> str:
    inside, span = piece
    if span is None:
        return escape(inside)
    title = "" if span.score is None else f' title="score {span.score:.2f}"'
    return (
        f'<mark style="{_MARK}; background: {fills[span.label]}"{title}>{"".join(_html(it, fills) for it in inside)}'
        f'<small style="{_TYPE}"><bdi>{escape(span.label)}</bdi></small></mark>'
    )


@contextmanager
def binary_output(path: Path) -> Iterator[Any]:
    if path.is_dir():
        raise WeaktagError(f"{path} is a folder. Name a file in it.")
    with _replacing(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                yield packed
        else:
            yield file


@contextmanager
def text_output(path: Path | None) -> Iterator[IO[str]]:
    """UTF-8 with LF line ends. None is standard output."""
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
        sys.stdout.flush()
    else:
        with binary_output(path) as file, io.TextIOWrapper(file, encoding="utf-8", newline="") as text:
            yield text


@contextmanager
def folder_output(path: Path) -> Iterator[Path]:
    if suffix_of(path) == ".ann":
        raise WeaktagError(f"brat is a folder of .txt and .ann files. Name a new folder, not {path}.")
    # People annotate in place in such a folder, so replacing it could cost them their work.
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise WeaktagError(f"{path} already exists, and a brat folder is never replaced. Name a new or empty one.")
    with _replacing(path) as draft:
        draft.mkdir()
        yield draft


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    if path.is_fifo() or path.is_char_device():
        yield path
        return
    try:
        with written(path) as draft:
            yield draft
    except OSError as error:
        raise WeaktagError(f"Cannot write {path}: {error.strerror or error}.") from None
