"""Give each record one row, where a tool nests it in a task or spreads it over several rows."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from weaktag.datasets.formats.dialects import TEXT_FIELDS, at_path, key_of, span_keys
from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.formats.jsonl import Placed
from weaktag.datasets.formats.offsets import whole_number

Object = tuple[str, dict[str, Any]]

_SAMPLE = 1000
"""A table whose first rows have times or dates for a start and an end is streamed like any other."""
_UNANNOTATED = "skipped for having no annotation"
_LABEL_STUDIO_FIELDS = ("annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")
_ADDRESS = re.compile(
    r"(https?://[^\s/]+)?/(data/(upload|local-files)|storage-data|tasks/\d+)/.+|(s3|gs|azure-blob)://.+"
    r"|(https?://|upload/)\S+\.txt(\?\S*)?"
)
_ANSWERS = ("accept", "reject", "ignore")
_BINARY_VIEWS = ("ner", "spans")
"""Prodigy's interfaces that ask yes or no about the spans that they show."""


def one_row_each(rows: Iterator[Placed], file: InputFile) -> Iterator[Placed]:
    """Rows that belong together may lie anywhere, so from the first such row on the file is held in memory."""
    if file.suffix == ".json":  # It is in memory anyway. A task without annotations may lack the telling fields.
        rows = iter(every := list(rows))
        if any(isinstance(row, dict) and _is_annotation_row(row) for _, row in every):
            yield from _last_annotations(_objects(rows, file), file)
    may_be_binary = True
    for place, row in rows:
        rest = chain([(place, row)], rows)
        if not isinstance(row, dict):
            yield place, row
        elif isinstance(row.get("data"), dict) and "text" not in row:
            yield from _task(row, file, place)
        elif _is_annotation_row(row):
            yield from _last_annotations(_objects(rest, file), file)
        elif row.get("answer") in _ANSWERS:
            may_be_binary = may_be_binary and _has_one_span(row)
            is_binary = row["_view_id"] in _BINARY_VIEWS if "_view_id" in row else may_be_binary
            yield from _binary_answers(_objects(rest, file), file) if is_binary else [(place, row)]
        elif keys := _span_columns(row, file, place):
            yield from _span_rows(rest, keys, file)
        else:
            yield place, row


def text_key(row: Mapping[str, Any], file: InputFile) -> str | None:
    """The field with the text: the one that the user or a table's header names, or else one with a usual name."""
    chosen = file.text_field
    if chosen is not None and isinstance(row.get(chosen), str):
        return chosen
    return key_of(row, TEXT_FIELDS if chosen is None else chosen.replace(" ", ""), str)


def _objects(rows: Iterable[Placed], file: InputFile) -> list[Object]:
    held = []
    for place, row in rows:
        if not isinstance(row, dict):
            raise file.error(place, f"{shown(row)} is not a record like those before it. Correct or remove it.")
        file.check_whole()
        held.append((place, row))
    return held


def _task(task: Mapping[str, Any], file: InputFile, place: str) -> Iterator[Object]:
    """A Label Studio task. Nothing if nobody annotated it: it must not pass for a text without entities."""
    file.note("Label Studio's tasks")
    row = dict(task["data"])
    _refuse_address(row, file, place)
    if "id" in task:
        row.setdefault("id", task["id"])
    if not file.labels:
        yield place, row
        return
    # Versions before 1.0 say "completions".
    key = next((key for key in ("annotations", "completions") if key in task), "predictions")
    attempts = [it for it in _listed(task, key, file, place) if not it.get("was_cancelled") and not it.get("skipped")]
    if key not in task or any("result" not in attempt for attempt in attempts):  # Another tool's record.
        yield place, {name: value for name, value in task.items() if name != "data"} | row
        return
    if not attempts and key != "predictions":
        file.count("task", _UNANNOTATED)
        return
    file.count("task", "read from predictions, for want of annotations", key == "predictions" and bool(attempts))
    file.count("task", f"with several {key}: the ground truth or else the last one is used", len(attempts) > 1)
    chosen = ([attempt for attempt in attempts if attempt.get("ground_truth")] or attempts or [{}])[-1]
    results = _listed(chosen, "result", file, place)
    regions = [result for result in results if isinstance(result.get("value"), dict)]
    spans = [
        {"score": it.get("score"), "id": at_path(it, "meta.text.0"), **it["value"]}
        for it in regions
        if "labels" in it["value"]
    ]
    # A note or a rating of a labelled region is a result of its own, with the region's offsets.
    places = {str([it["value"]["start"], it["value"].get("end")]) for it in regions if "start" in it["value"]}
    unlabelled = places - {str([span.get("start"), span.get("end")]) for span in spans}
    file.count("region", "passed over for having no result of the type labels", len(unlabelled))
    file.pass_over("other result", len(results) - len(spans) - len(unlabelled))
    yield place, row | {str(file.options.tag_column or "spans"): spans}


def _listed(parent: Mapping[str, Any], key: str, file: InputFile, place: str) -> list[dict[str, Any]]:
    value = parent.get(key)
    if value is None or (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        return value or []
    raise file.error(place, f'"{key}" is not a list of objects. Export the project again, as JSON.')


def _is_annotation_row(row: Mapping[str, Any]) -> bool:
    """Label Studio's JSON-MIN and CSV have a row for each annotation, and one for each task that has none."""
    if "annotation_id" not in row or not row.keys() & {"annotator", "lead_time"}:
        return False
    spans = row.get("spans")  # What weaktag wrote from such rows may have kept their fields.
    return not isinstance(spans, list) or any(isinstance(span, dict) and "labels" in span for span in spans)


def _last_annotations(rows: Sequence[Object], file: InputFile) -> Iterator[Object]:
    file.note("Label Studio's rows")
    tasks: dict[str, list[Object]] = {}
    for place, row in rows:
        _refuse_address(row, file, place)
        tasks.setdefault(str([row.get("id") or place, row.get(text_key(row, file) or "")]), []).append((place, row))
    for attempts in tasks.values():
        place, row = max(attempts, key=lambda attempt: whole_number(attempt[1].get("annotation_id")) or 0)
        if file.labels and row.get("annotation_id") in (None, ""):
            file.count("task", _UNANNOTATED)
        else:
            file.count("task", "with several annotations: the last one is used", file.labels and len(attempts) > 1)
            yield place, {key: value for key, value in row.items() if key not in _LABEL_STUDIO_FIELDS}


def _refuse_address(row: Mapping[str, Any], file: InputFile, place: str) -> None:
    text = row.get(text_key(row, file) or "")
    if isinstance(text, str) and _ADDRESS.fullmatch(text):
        raise file.error(
            place,
            f"the export lacks the text: {shown(text)} is only its address. Put the file's content in its place, "
            "or import the texts into Label Studio as tasks, not as files.",
        )


def _has_one_span(row: Mapping[str, Any]) -> bool:
    return isinstance(row.get("spans"), list) and len(row["spans"]) == 1


def _binary_answers(rows: Sequence[Object], file: InputFile) -> Iterator[Object]:
    """Prodigy's yes or no to a span says nothing of the other words. So a text's rows are one partial record.

    Rows that do not name their interface are binary if each has one span, and some text comes with different ones.
    """
    unnamed = [row for _, row in rows if "_view_id" not in row]
    asked = {(str(row.get("text")), str(row.get("spans"))) for row in unnamed}
    unnamed_are_binary = all(map(_has_one_span, unnamed)) and len(asked) > len(dict(asked))
    groups: dict[object, list[Object]] = {}
    for place, row in rows:
        binary = row["_view_id"] in _BINARY_VIEWS if "_view_id" in row else unnamed_are_binary
        answered = row.get("answer") in (("accept",) if file.labels else _ANSWERS)
        fits = isinstance(row.get("text"), str) and isinstance(row.get("spans", []), list)
        groups.setdefault(row["text"] if binary and answered and fits else object(), []).append((place, row))
    for text, group in groups.items():
        place, row = group[0]
        if isinstance(text, str):
            file.note("Prodigy's binary answers, which leave the other words unknown")
            row = {key: value for key, value in row.items() if key not in ("answer", "_view_id", "_task_hash")}
            row |= {"spans": [span for _, part in group for span in part.get("spans", [])], "unknown": [[0, len(text)]]}
        yield place, row


def _span_columns(row: Mapping[str, Any], file: InputFile, place: str) -> dict[str, str] | None:
    """In a row such as `text,start,end,label`: the keys of the span's parts, and of the `whole` text."""
    if len(row) < 4 or not (whole := text_key(row, file)):
        return None
    chosen = key_of(row, str(file.options.tag_column or "").replace(" ", ""))
    found = span_keys(tuple("label" if key == chosen else key for key in row if key != whole))
    if not found or found.start not in row or found.end not in row:
        return None
    keys = {"start": str(found.start), "end": str(found.end), "label": chosen or found.labels[0], "whole": whole}
    if any(isinstance(row.get(key), list | dict) for key in ("spans", keys["start"], keys["label"])):
        return None
    start, end = whole_number(row[keys["start"]]), whole_number(row[keys["end"]])
    for key, value in row.items():
        if start and row[whole] and isinstance(value, str) and row[whole] == value[start:end]:
            raise file.error(place, f"{whole!r} holds the span, and {key!r} the text. Give --text-column {key}.")
    quotes = found.quote and found.quote.lower() not in ("name", "value")  # These may as well be the record's.
    return keys | ({"text": str(found.quote)} if quotes else {})


def _have_offsets(rows: Sequence[Object], keys: Mapping[str, str], file: InputFile) -> bool | None:
    """None if every start and end is blank. They may as well be times or dates.

    Where labels are read, one number that could be an offset is enough, so that flawed offsets are refused.
    """
    edges = [
        (whole_number(row.get(keys[part])), len(str(row.get(keys["whole"]))))
        for _, row in rows
        if not _is_blank(row, keys)
        for part in ("start", "end")
    ]
    if not edges:
        return None
    if file.labels:
        return any(edge is not None and edge <= 4 * length for edge, length in edges)
    return all(edge is not None and edge <= length for edge, length in edges)


def _is_blank(row: Mapping[str, Any], keys: Mapping[str, str]) -> bool:
    return all(row.get(keys[part]) in (None, "") for part in ("start", "end"))


def _span_rows(given: Iterator[Placed], keys: Mapping[str, str], file: InputFile) -> Iterator[Placed]:
    """A row for each text, with a list of spans. If the rows turn out not to hold offsets, they stay as they are."""
    rows = _objects(islice(given, _SAMPLE), file)
    if _have_offsets(rows, keys, file) is not False:
        rows += _objects(given, file)
    if not _have_offsets(rows, keys, file):
        yield from chain(rows, given)
        return
    file.note("a span on each row")
    texts: dict[str, list[Object]] = {}
    for place, row in rows:
        if not isinstance(row.get(keys["whole"]), str):
            raise file.error(place, f"the field {keys['whole']!r} holds no text. Give each row its text.")
        if file.labels and _is_blank(row, keys) and row.get(keys["label"]) not in (None, "", "O"):
            raise file.error(place, f"the label {shown(row[keys['label']])} has no start and end. Add them.")
        texts.setdefault(row[keys["whole"]], []).append((place, row))
    parts = {part: key for part, key in keys.items() if part != "whole"}
    for group in texts.values():
        place, first = group[0]
        names = [key for key in first if key not in parts.values()]
        shared = {key: first[key] for key in names if all(row.get(key) == first[key] for _, row in group)}
        for key in names:
            file.count("record", f"without the field {shown(key)}, which differs between its rows", key not in shared)
        spans = [{part: row.get(key) for part, key in parts.items()} for _, row in group if not _is_blank(row, keys)]
        yield place, shared | {str(file.options.tag_column or "spans") if file.labels else "spans": spans}
