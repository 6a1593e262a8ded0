"""The formats of what users store, and the steps that upgrade an older file as it is read.

Readers get the newest format from here, so no other module knows an older one. The file on disk is never changed.
To change a format, append a step to its `upgrades`, which also raises its version. Caches are not listed: they are
rebuilt. `tests/released/` has what each release wrote.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from weaktag.errors import WeaktagError

Content = dict[str, Any]


@dataclass(frozen=True)
class Format:
    """One kind of stored JSON object."""

    kind: str
    upgrades: tuple[Callable[[Content], Content], ...] = ()
    """The first turns version 1 into version 2, and so on."""
    kind_key: str = "kind"
    version_key: str = "format"

    @property
    def version(self) -> int:
        """The version that this weaktag writes."""
        return len(self.upgrades) + 1

    def stamp(self, content: Mapping[str, Any]) -> Content:
        """`content` as it is to be written, with the kind and the version in front."""
        marks = {self.kind_key: self.kind, self.version_key: self.version}
        return {**marks, **content, **marks}

    def read(self, path: Path) -> Content | None:
        """A JSON file in the newest format, or None if it is missing, is not JSON or is of another kind."""
        try:
            content = json.loads(path.read_text(encoding="utf-8-sig"))
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
            return None
        return self.upgrade(content, path) if self.matches(content) else None

    def matches(self, content: object) -> bool:
        """Whether parsed JSON is of this kind, in any version."""
        if not isinstance(content, dict) or content.get(self.kind_key) != self.kind:
            return False
        return type(version := content.get(self.version_key)) is int and version >= 1

    def upgrade(self, content: Any, where: object) -> Content:
        """Parsed JSON in the newest format. `where` names its file in messages.

        Raises:
            ValueError: It is of another kind.
            WeaktagError: A newer weaktag wrote it, or it lacks something that an upgrade needs.
        """
        if not self.matches(content):
            raise ValueError(f"it is not marked as {self.kind!r}")
        self.check(version := content[self.version_key], where)
        try:
            for upgrade in self.upgrades[version - 1 :]:
                content = upgrade(content)
        except (KeyError, TypeError, AttributeError) as error:
            raise WeaktagError(f"{where} is damaged ({error!r}). Copy it again.") from error
        return self.stamp(content)

    def check(self, version: int, where: object) -> None:
        """Refuse a version that is newer than this weaktag's."""
        if version > self.version:
            raise WeaktagError(
                f"{where} is in format {version}, and this weaktag reads format {self.version}. Upgrade weaktag."
            )


def upgraded_settings(algorithm: str, settings: Mapping[str, Any]) -> Content:
    """The settings that a run or a trial stored, with those that its release lacked set as that release behaved."""
    lacking: Content = {"cuda_graphs": True}
    # 9bd89fe had no bias towards O. None now has one estimated, unless a setting says how many entities there are.
    given = (settings.get("gamma"), settings.get("priors"), settings.get("entity_rate", 0.16))
    bias = 0.0 if given == (None, None, 0.16) else None
    if algorithm == "cupul":
        lacking |= {"outside_bias": bias}
    elif algorithm == "auto":
        lacking |= {"outside_bias": bias, "effort": "normal", "mend_labels": False}
    return {**settings, **{name: value for name, value in lacking.items() if name not in settings}}


def upgraded_corpus_row(row: Mapping[str, Any]) -> Content:
    """A row of a Parquet corpus, with what the first release did not store: `uncut`, and a span's id and sources.

    It goes by the row and not by a version, since other programs drop the metadata when they rewrite a table.
    """
    spans = [{"id": None, **span, "sources": span.get("sources") or []} for span in row["spans"]]
    return {"uncut": None, **row, "spans": spans}


def _run_2(run: Content) -> Content:
    labels: Content = {"coverage": None, "coverage_by_type": {}, "sources": []}
    settings = upgraded_settings(run["algorithm"], run["settings"])
    return {"sample": None, "labels": labels, **run, "settings": settings}


def _sweep_2(sweep: Content) -> Content:
    """Format 1 had only a digest of its definition, and e37006e named every sweep after the study's file."""
    name = None if sweep["name"] == "optuna.db" else sweep["name"]
    kept = {key: value for key, value in sweep.items() if key != "identity"}
    return {**kept, "name": name, "definition": None, "device": None}


def completed_sweep(folder: Path, sweep: Content, trials: Sequence[Content], asked: Content) -> Content:
    """A sweep with the `definition` and the `device` that format 1 lacks, as far as its results show them.

    The rest of its definition is taken to be the one that is now `asked` for.
    """
    if sweep["definition"] is not None:
        return sweep
    found: Content = {"data": {}, "name": {}, "set": {}}
    device = "cpu"
    for trial in trials:
        fixed = {key: value for key, value in trial["settings"].items() if key not in trial["varied"]}
        found["name"][trial["label"]] = trial["algorithm"]
        found["set"].setdefault(trial["label"], {}).setdefault(trial["data"], fixed)
        if trial["status"] == "finished":
            with suppress(OSError, ValueError):  # Whoever needs that result will say that it is damaged.
                result = json.loads((folder / f"trials/{trial['trial']}.json").read_text(encoding="utf-8-sig"))
                if trial["seed"] == trials[0]["seed"]:
                    found["data"].setdefault(trial["data"], result["data"]["digests"])
                if result["model"]["device"] != "cpu":  # Other trials may have fallen back to a CPU.
                    device = result["model"]["device"]
    if summary := sweep["summary"]:
        seeds = [each["seed"] for each in (summary["best"]["runs"] if "best" in summary else trials)]
        found["mode"] = summary["mode"]
        if summary["budget"]["minutes"] is None:  # Otherwise it may have ended before it had run everything.
            found |= {"algorithms": sorted(found["name"]), "seeds": list(dict.fromkeys(seeds))}
        if "best" in summary and (best := RUN.read(folder / "best/result.json")):  # Only the winner had the test set.
            found["data"][trials[0]["data"]] = best["data"]["digests"]
    return {**sweep, "definition": _overlaid(asked, found), "device": device}


def _overlaid(base: Any, found: Any) -> Any:
    """`base` with the values of `found` under the keys that both have."""
    if isinstance(base, dict) and isinstance(found, dict):
        return {key: _overlaid(value, found.get(key, value)) for key, value in base.items()}
    return found


def _tagger_2(tagger: Content) -> Content:
    return {**tagger, "splitter": {"language": "en", "version": 1}, "precision": None, "calibration": None}


def _tagger_3(tagger: Content) -> Content:
    # bfloat16 was stored only by machines that lack it, and mostly for fits from a GPU, not as a choice.
    precision = None if tagger.get("precision") == "bfloat16" else tagger.get("precision")
    return {**_with_its_old_scores(tagger), "precision": precision, "trained_in": None, "checksums": {}}


def _with_its_old_scores(model: Content) -> Content:
    """Its user may have chosen a threshold for them."""
    line = model.get("calibration")
    return {**model, "calibration": line and {**line, "rise": 0.0}}


def upgraded_weights(weights: Mapping[str, Any]) -> Content:
    """The weights of a tagger's member under their present names. Before format 3, the head's had others."""
    names = {"head.weight": "output.weight", "head.bias": "output.bias", "decoder.transitions": "output.transitions"}
    return {names.get(name, name): array for name, array in weights.items()}


def _export_2(export: Content) -> Content:
    rules: Content = {"language": "en", "scripts": {}, "opening": 0, "window": None, "inside_words": True}
    return {**export, "sentences": rules}


def _export_3(export: Content) -> Content:
    rules = export["sentences"]
    language = None if rules["scripts"] else rules["language"]
    return {**export, "splitter": {"language": language, "version": 1 if rules["inside_words"] else 2}}


def _shards_2(command: Content) -> Content:
    return {**command, "way of reading": None, "digest of reading": command["way of reading"]}


def shard_command(content: Any, reading: Content, where: object) -> Content:
    """The parsed `.weaktag/command` of a folder of shards, in the newest format. It raises as `Format.upgrade` does.

    Version 1 held only a digest of the way of reading. If that is the digest of `reading`, it is filled in.
    """
    command = SHARDS.upgrade({"kind": SHARDS.kind, **content} if isinstance(content, dict) else content, where)
    if digest := command.pop("digest of reading", None):
        options = dict.fromkeys(("format", "word_column", "tag_column", "text_column", "record"))
        options |= {"utf16": False, "partial": False, **reading["options"]}
        options["splitter"] = ["Splitter", None, options["splitter"]]
        described = [reading["folder"], ["ReadOptions", None, options], reading["labels"], reading["shard_words"]]
        if digest == hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest():
            command["way of reading"] = reading
    return command


TAGGER = Format("weaktag-tagger", (_tagger_2, _tagger_3), "format", "version")
"""`tagger.json`."""
EXPORT = Format("weaktag-onnx", (_export_2, _export_3, _with_its_old_scores), "format", "version")
"""`tagging.json` of an ONNX export."""
DICTIONARIES = Format("weaktag-dictionaries", (), "format", "version")
"""`dictionaries.json` of a tagger or an export."""
STUDENT_REPORT = Format("weaktag-student", (), "format", "version")
"""`student.json`."""
RUN = Format("weaktag run", (_run_2,))
"""`result.json`."""
TRAINING_LABELS = Format("weaktag training labels")
"""A run's `training-labels.json`."""
SWEEP = Format("weaktag sweep", (_sweep_2,))
"""`sweep.json`."""
RESULT = Format("weaktag result")
"""A line of a table's `results.jsonl`."""
AUDIT = Format("weaktag audit")
"""`audit.json`."""
REVIEW = Format("weaktag review")
"""`review.json`."""
ANSWERS = Format("weaktag review answers", (dict,))
"""The first line of a review's `answers.jsonl`. Format 2 only adds kinds of line."""
CORPUS = Format("weaktag corpus")
"""A Parquet corpus. Its schema's metadata has only the version, for `check`."""
SHARDS = Format("weaktag shards", (_shards_2,))
"""`.weaktag/command` in a folder of tagged shards. Read it with `shard_command`."""
