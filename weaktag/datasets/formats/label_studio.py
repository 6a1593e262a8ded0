"""Label Studio's tasks: the text under `data`, with annotations by people and predictions by models."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.formats.offsets import whole_number
from weaktag.datasets.formats.records.objects import text_key_of

Row = tuple[str, dict[str, Any]]

_UNANNOTATED = "skipped for having no annotation"
_BOOKKEEPING = ("annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")
_ADDRESS = re.compile(
    r"(https?://[^\s/]+)?/(data/(upload|local-files)|storage-data|tasks/\d+)/.+|(s3|gs|azure-blob)://.+"
    r"|(https?://|upload/)\S+\.txt(\?\S*)?"
)


def is_task(row: Mapping[str, Any]) -> bool:
    return isinstance(row.get("data"), dict) and "text" not in row


def is_flat(row: Mapping[str, Any]) -> bool:
    """JSON-MIN and CSV have a row for each annotation, and one for each task that has none."""
    if "annotation_id" not in row or not row.keys() & {"annotator", "lead_time"}:
        return False
    spans = row.get("spans")  # What weaktag wrote from such rows may have kept their fields.
    return not isinstance(spans, list) or any(isinstance(span, dict) and "labels" in span for span in spans)


def flat_rows(rows: Iterable[Row], source: InputFile, text_field: str | None) -> Iterator[Row]:
    """A row for each task, with its last annotation."""
    source.note("Label Studio's rows")
    tasks: dict[str, list[Row]] = {}
    for place, row in rows:
        _check_text(row, source, place, text_field)
        task = [row.get("id") or place, row.get(text_key_of(row, source, place, text_field) or "")]
        tasks.setdefault(str(task), []).append((place, row))
    for attempts in tasks.values():
        place, row = max(attempts, key=lambda attempt: whole_number(attempt[1].get("annotation_id")) or 0)
        if source.labels and row.get("annotation_id") in (None, ""):
            source.count("task", _UNANNOTATED)
        else:
            source.count("task", "with several annotations: the last one is used", source.labels and len(attempts) > 1)
            yield place, {key: value for key, value in row.items() if key not in _BOOKKEEPING}


def task_rows(task: Mapping[str, Any], source: InputFile, place: str) -> Iterator[Row]:
    """The task's data and spans. Nothing if nobody annotated it: it must not pass for a text without entities."""
    source.note("Label Studio's tasks")
    row = dict(task["data"])
    _check_text(row, source, place, None)
    if "id" in task:
        row.setdefault("id", task["id"])
    if not source.labels:
        yield place, row
        return
    # Versions before 1.0 say "completions".
    key = next((key for key in ("annotations", "completions") if key in task), "predictions")
    attempts = [
        attempt
        for attempt in _objects(task.get(key), key, source, place)
        if not attempt.get("was_cancelled") and not attempt.get("skipped")
    ]
    if key not in task or any("result" not in attempt for attempt in attempts):  # Another tool's record.
        yield place, {name: value for name, value in task.items() if name != "data"} | row
        return
    if not attempts and key != "predictions":
        source.count("task", _UNANNOTATED)
        return
    source.count("task", "read from predictions, for want of annotations", key == "predictions" and bool(attempts))
    source.count("task", f"with several {key}: the ground truth or else the last one is used", len(attempts) > 1)
    chosen = ([attempt for attempt in attempts if attempt.get("ground_truth")] or attempts or [{}])[-1]
    results = _objects(chosen.get("result"), "result", source, place)
    regions = [result for result in results if isinstance(result.get("value"), dict)]
    labelled = [result for result in regions if "labels" in result["value"]]
    # A note or a rating of a labelled region is a result of its own, with the region's offsets.
    places = {str([result["value"].get("start"), result["value"].get("end")]) for result in labelled}
    unlabelled = {
        str([it["value"]["start"], it["value"].get("end")]) for it in regions if "start" in it["value"]
    } - places
    source.count("region", "passed over for having no result of the type labels", len(unlabelled))
    source.pass_over("other result", len(results) - len(labelled) - len(unlabelled))
    spans = [{"score": result.get("score"), **result["value"]} for result in labelled]
    yield place, row | {str(source.options.tag_column or "spans"): spans}


def _check_text(row: Mapping[str, Any], source: InputFile, place: str, text_field: str | None) -> None:
    text = row.get(text_key_of(row, source, place, text_field) or "")
    if isinstance(text, str) and _ADDRESS.fullmatch(text):
        raise source.error(
            place,
            f"the export lacks the text: {shown(text)} is only its address. Put the file's content in its place, "
            "or import the texts into Label Studio as tasks, not as files.",
        )


def _objects(value: Any, name: str, source: InputFile, place: str) -> list[dict[str, Any]]:
    if value is None or (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        return value or []
    raise source.error(place, f'"{name}" is not a list of objects. Export the project again, as JSON.')
