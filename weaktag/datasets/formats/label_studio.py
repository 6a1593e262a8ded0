"""Label Studio's tasks: the text under `data`, with annotations by people and predictions by models."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from weaktag.datasets.corpus import Record
from weaktag.datasets.formats.objects import read_object, record_for_annotation
from weaktag.datasets.formats.source import Source


def is_task(row: Mapping[str, Any]) -> bool:
    return isinstance(row.get("data"), dict) and "text" not in row


def read_task(task: Mapping[str, Any], source: Source, place: str) -> Record | None:
    """None for a task that nobody annotated: it must not pass for a text without entities."""
    row = dict(task["data"])
    if "id" in task:
        row.setdefault("id", task["id"])
    if not source.labels:
        return read_object(row, source, place)
    # Versions before 1.0 say "completions".
    key = next((key for key in ("annotations", "completions") if key in task), "predictions")
    attempts = [
        attempt
        for attempt in _objects(task.get(key), key, source, place)
        if not attempt.get("was_cancelled") and not attempt.get("skipped")
    ]
    if not attempts and key != "predictions":
        source.count("task", "skipped for having no annotation")
        return None
    source.count("task", "read from predictions, for want of annotations", key == "predictions" and bool(attempts))
    source.count("task", f"with several {key}: the ground truth or else the last one is used", len(attempts) > 1)
    chosen = ([attempt for attempt in attempts if attempt.get("ground_truth")] or attempts or [{}])[-1]
    results = _objects(chosen.get("result"), "result", source, place)
    spans = [
        {"score": result.get("score"), **result["value"]}
        for result in results
        if isinstance(result.get("value"), dict) and result["value"].keys() & {"labels", "start"}
    ]
    source.count("result", "passed over for not being a labelled span", len(results) - len(spans))
    return read_object(row | {"spans": spans}, source, place)


def _objects(value: Any, name: str, source: Source, place: str) -> list[dict[str, Any]]:
    if value is None or (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        return value or []
    raise source.error(place, f'"{name}" is not a list of objects. Export the project again, as JSON.')


def tasks(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    """Pre-annotations for Label Studio's named-entity template, whose controls are `label` and `text`."""
    for record in records:
        results = [
            {
                "id": f"span{number}",
                "from_name": "label",
                "to_name": "text",
                "type": "labels",
                "value": {
                    "start": span.start,
                    "end": span.end,
                    "text": record.text[span.start : span.end],
                    "labels": list(span.labels),
                },
            }
            | ({} if span.score is None else {"score": float(span.score)})
            for number, span in enumerate(record.spans, 1)
        ]
        yield {"data": record_for_annotation(record), "predictions": [{"model_version": "weaktag", "result": results}]}
